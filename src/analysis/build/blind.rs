//! A report that judged nothing must not read as a pass.

use nforensics_parsers::gather::Format;

use super::recording;
use crate::analysis::Case;
use crate::history::History;
use crate::model::{Note, Report, Severity, Unexplained};

const NOTHING_RAN: &str = "nothing ran during the recording. Check NOMAD_ADDR and the namespace";
const NOTHING_JUDGED: &str = "the evidence shows no work that a rule can judge. Record the cluster: nforensics collect -o evidence --duration 2m";

pub(super) fn note(case: &Case<'_>, report: &Report) -> Option<Note> {
    // The gap that is already named is the reason.
    if !report.is_complete() {
        return None;
    }
    let has_answer = report.findings.iter().any(|finding| finding.severity > Severity::Info);
    // The rules that `--rule` chose may have seen all they need, and found no subject.
    let may_be_blind = case.options.only_rules.is_empty() || report.unchecked_rules() > 0;
    let judged_nothing =
        may_be_blind && report.coverage.iter().all(|row| row.checked == 0) || !shows_work(case.history, report);
    let (kind, message) = if recording::nothing_ran(case.history) {
        ("nothing-ran", NOTHING_RAN)
    } else if judged_nothing && !has_answer {
        ("nothing-judged", NOTHING_JUDGED)
    } else {
        return None;
    };
    let incomplete = !case.options.gate.may_pass_blind();
    Some(Note { kind: kind.into(), message: message.into(), inputs: Vec::new(), incomplete })
}

/// A list of healthy nodes or of jobs says nothing of what ran. Nor does a log of nothing but unexplained lines.
fn shows_work(history: &History<'_>, report: &Report) -> bool {
    // One pasted event, with no time and no allocation, shows too little for a pass.
    let has_allocs = history.allocs.iter().any(|alloc| alloc.id.is_some() || alloc.first_time().is_some());
    let has_objects = has_allocs || !history.deployments.is_empty() || !history.evals.is_empty();
    let log_lines: u64 = history.inputs.iter().map(|input| input.tally.records_of(Format::AgentLog)).sum();
    has_objects || log_lines > Unexplained::lines_in(&report.unexplained)
}
