//! Sums up the standings of the findings and the gaps in the evidence.

use std::collections::BTreeSet;

use super::Gate;

use crate::model::{Outcome, Report, Standing, Suppression, Unexplained, Verdict};
use crate::words::{count, list};

pub(super) fn of(
    gate: &Gate,
    report: &Report,
    suppressions: Vec<Suppression>,
    grown: BTreeSet<String>,
    is_filtered: bool,
) -> Verdict {
    let unchecked = report.coverage.iter().filter(|row| gate.is_held_up_by(row));
    let unchecked_rules: Vec<_> = unchecked.map(|row| row.rule.clone()).collect();
    let failing = standing_as(report, Standing::Failing);
    let outcome = match failing {
        0 if unchecked_rules.is_empty() && report.is_complete() => Outcome::Pass,
        0 => Outcome::Incomplete,
        _ => Outcome::Fail,
    };
    let reasons = [
        Some(about_findings(gate, report)),
        about_gaps(report, &unchecked_rules, outcome),
        excused(report),
        (!grown.is_empty()).then(|| format!("; more often than before: {}", list(grown, 3))),
        unexplained(report),
        blind_spots(report).filter(|_| outcome == Outcome::Pass),
    ];
    Verdict {
        outcome,
        reason: reasons.into_iter().flatten().collect(),
        failing,
        suppressed: standing_as(report, Standing::Suppressed),
        baselined: standing_as(report, Standing::Baselined),
        unchecked_rules,
        config: gate.config.path.clone(),
        disabled_rules: gate.config.disabled.iter().map(ToString::to_string).collect(),
        suppressions,
        baseline: gate.baseline.as_ref().map(|baseline| baseline.path.clone()),
        gone: gate.baseline.as_ref().map_or_else(Vec::new, |baseline| baseline.gone(report, is_filtered)),
    }
}

fn standing_as(report: &Report, standing: Standing) -> usize {
    report.findings.iter().filter(|finding| finding.standing == standing).count()
}

fn about_findings(gate: &Gate, report: &Report) -> String {
    let Some(least) = gate.fail_on.map(|least| least.word()) else {
        return "no finding counts (--fail-on never)".into();
    };
    let noun = if gate.baseline.is_some() { "new finding" } else { "finding" };
    let failing = || report.findings.iter().filter(|finding| finding.standing == Standing::Failing);
    let rules: BTreeSet<_> = failing().map(|finding| &finding.rule).collect();
    match failing().count() {
        0 if excused(report).is_some() => format!("no {noun} fails the gate"),
        0 => format!("no {noun} at or above {least}"),
        failing => format!("{} at or above {least} ({})", count(failing, noun), list(rules, 3)),
    }
}

fn about_gaps(report: &Report, unchecked_rules: &[String], outcome: Outcome) -> Option<String> {
    let kinds: BTreeSet<_> = report.notes.iter().filter(|note| note.incomplete).map(|note| &note.kind).collect();
    let of_evidence = (!kinds.is_empty()).then(|| format!("the evidence is incomplete ({})", list(kinds, 3)));
    let of_rules = (!unchecked_rules.is_empty()).then(|| {
        let (number, names) = (count(unchecked_rules.len(), "rule"), list(unchecked_rules, 3));
        format!("{number} could not be checked ({names})")
    });
    let gaps = list(of_evidence.into_iter().chain(of_rules), 2);
    (!gaps.is_empty()).then(|| format!(", {} {gaps}", if outcome == Outcome::Fail { "and" } else { "but" }))
}

fn unexplained(report: &Report) -> Option<String> {
    let lines = Unexplained::lines_in(&report.unexplained);
    (lines > 0).then(|| format!("; {} with no known cause", count(lines, "warning or error line")))
}

/// A pass must not read as if everything had been checked.
fn blind_spots(report: &Report) -> Option<String> {
    let rules = report.unchecked_rules();
    (rules > 0).then(|| format!("; {} could not run on this kind of evidence", count(rules, "rule")))
}

fn excused(report: &Report) -> Option<String> {
    let kinds = [
        (Standing::Suppressed, "suppressed"),
        (Standing::Baselined, "in the baseline"),
        (Standing::BelowConfidence, "not proven"),
        (Standing::BeforeRecording, "from before the recording"),
    ];
    let counts = kinds.map(|(standing, words)| (standing_as(report, standing), words));
    let parts = counts.iter().filter(|(number, _)| *number > 0).map(|(number, words)| format!("{number} {words}"));
    Some(list(parts, kinds.len())).filter(|parts| !parts.is_empty()).map(|parts| format!("; not counted: {parts}"))
}
