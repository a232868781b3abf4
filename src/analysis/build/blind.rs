//! A report that judged nothing must not read as a pass.

use super::recording;
use crate::analysis::Case;
use crate::model::{Note, Report};

pub(super) fn note(case: &Case<'_>, report: &Report) -> Option<Note> {
    let (kind, message) = if !report.findings.is_empty() && report.coverage.iter().all(|row| row.checked == 0) {
        // A known cause is an answer, although no rule gave it.
        return None;
    } else if recording::nothing_ran(case.history) && report.is_complete() {
        (
            "nothing-ran",
            "nothing ran during the recording; check that NOMAD_ADDR and the namespace are those of your jobs",
        )
    } else if report.coverage.iter().all(|row| row.checked == 0) {
        (
            "nothing-judged",
            "the evidence shows nothing that a rule can judge; record the cluster: nforensics collect -o evidence --duration 2m",
        )
    } else {
        return None;
    };
    let incomplete = !case.options.gate.may_pass_blind();
    Some(Note { kind: kind.into(), message: message.into(), inputs: Vec::new(), incomplete })
}
