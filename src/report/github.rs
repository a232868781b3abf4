//! Annotations for GitHub Actions: one for the verdict and the problems, one for each incident, and one for the unexplained lines.

use std::io::{self, Write};

use nforensics_parsers::gather::clip;

use super::causes::{Leftovers, unexplained_lines};
use super::text::{printable, printable_line};
use super::{problems, standing, wording};
use crate::model::{Evidence, Finding, Incident, Outcome, Report, Severity, Standing};
use crate::words::count;

/// GitHub shows ten annotations of each level for a step. The list of the rest takes one, and so does the verdict
/// or, among the warnings, the list of unexplained lines.
const INCIDENTS_OF_A_LEVEL: usize = 8;
/// The runner cuts a message at 4096 characters.
const LONGEST_MESSAGE: usize = 4000;
const LONGEST_PROPERTY: usize = 1000;
const UNEXPLAINED_SHOWN: usize = 10;

pub(crate) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let verdict = &report.verdict;
    let level = if verdict.outcome == Outcome::Pass { "notice" } else { "error" };
    let lines =
        [verdict.reason.clone()].into_iter().chain(standing::grounds(report)).chain(problems::plain_lines(report));
    annotate(out, level, &format!("gate {}", verdict.outcome.word()), None, lines)?;

    let mut incidents: Vec<_> =
        report.incidents.iter().filter_map(|incident| Some((incident, example(report, incident)?))).collect();
    incidents.sort_by_key(|(_, finding)| std::cmp::Reverse(finding.severity));
    for level in ["error", "warning", "notice"] {
        let mut rest = incidents.iter().filter(|(_, finding)| level_of(finding) == level);
        for (incident, finding) in rest.by_ref().take(INCIDENTS_OF_A_LEVEL) {
            let mut lines = standing::details(finding, standing::of_incident(report, incident).as_deref());
            if let Some(others) = wording::others(report, incident).filter(|_| incident.findings.len() > 1) {
                lines.insert(1, format!("also: {others}"));
            }
            annotate(out, level, &finding.rule, finding.evidence.first(), lines)?;
        }
        let more = rest.clone().count();
        if more > 0 {
            let lines = rest.map(|(_, finding)| format!("{}: {}", finding.rule, wording::subject(finding)));
            annotate(out, level, &count(more, "more incident"), None, lines)?;
        }
    }
    let Some(leftovers) = Leftovers::of(report, UNEXPLAINED_SHOWN) else { return Ok(()) };
    let lines = leftovers.shown.iter().flat_map(unexplained_lines).chain(leftovers.rest());
    annotate(out, "warning", "unexplained", None, [leftovers.introduction()].into_iter().chain(lines))
}

/// The best example among the findings that fail the gate, or else among all.
fn example<'r>(report: &'r Report, incident: &Incident) -> Option<&'r Finding> {
    incident.findings.iter().map(|at| &report.findings[*at]).min_by_key(|finding| finding.standing != Standing::Failing)
}

fn level_of(finding: &Finding) -> &'static str {
    match finding.standing {
        Standing::Failing => "error",
        Standing::BelowSeverity | Standing::BelowConfidence if finding.severity > Severity::Info => "warning",
        _ => "notice",
    }
}

fn annotate(
    out: &mut dyn Write,
    level: &str,
    title: &str,
    place: Option<&Evidence>,
    lines: impl IntoIterator<Item = String>,
) -> io::Result<()> {
    let place = place.filter(|place| place.path != "-");
    let place = place.map_or_else(String::new, |place| format!(",file={},line={}", property(&place.path), place.line));
    // The runner unescapes the message into the job's log, where each line could start a command.
    let message = standing::within(lines.into_iter().map(|line| printable_line(&line).into_owned()), LONGEST_MESSAGE);
    writeln!(out, "::{level} title={}{place}::{}", property(&format!("nforensics: {title}")), data(&message))
}

fn data(text: &str) -> String {
    text.replace('%', "%25").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(clip(&printable(text), LONGEST_PROPERTY)).replace(':', "%3A").replace(',', "%2C")
}
