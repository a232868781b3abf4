//! One line for each problem and finding, for grep and editors.

use std::io::{self, Write};

use super::text::printable_line;
use super::{standing, wording};
use crate::model::{Finding, Report};

pub(crate) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let problems = report.problems.iter().map(|problem| format!("problem {}: {}", problem.id, problem.headline));
    let problems = problems.chain(super::problems::unaffected(report).map(|jobs| format!("not affected: {jobs}")));
    let gaps = report.notes.iter().filter(|note| note.incomplete).map(ToString::to_string);
    let gaps = gaps.chain(standing::required_lacks(report)).map(|gap| format!("incomplete: {gap}"));
    let hidden = report.notes.iter().filter(|note| matches!(&*note.kind, "filtered" | "bundle"));
    let verdict = format!("gate {}: {}", report.verdict.outcome.word(), report.verdict.reason);
    let lines = problems.chain(report.findings.iter().map(finding)).chain(gaps);
    let lines = lines.chain(hidden.map(|note| format!("note: {note}"))).chain([verdict]);
    out.write_all(lines.map(|line| format!("{}\n", printable_line(&line))).collect::<String>().as_bytes())
}

fn finding(finding: &Finding) -> String {
    let Finding { severity, rule, headline, .. } = finding;
    let place = finding.evidence.first().map_or_else(|| "-:1".into(), wording::location);
    let about = [wording::subject(finding)].into_iter().chain(finding.standing_reason.clone());
    format!("{place}: {}[{rule}]: {headline} ({})", severity.word(), Vec::from_iter(about).join(" · "))
}
