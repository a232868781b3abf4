//! Causes and unexplained lines in words, which every format for people shares.

use rustc_hash::FxHashMap;

use super::wording::{location, stretch};
use crate::model::{Cause, Finding, Incident, Report, Unexplained};
use crate::words::{count, list};

/// More would no longer say what to do first.
const OF_AN_INCIDENT: usize = 3;

/// A cause, less what the reader has just read.
pub(super) struct Told<'r> {
    pub cause: &'r Cause,
    /// `None` if the headline says it.
    pub summary: Option<&'r str>,
    /// `None` if the headline has it.
    pub quote: Option<&'r str>,
    /// The id of an earlier incident that has the same cause and quote.
    pub earlier: Option<usize>,
}

impl<'r> Told<'r> {
    fn of(cause: &'r Cause, finding: &Finding) -> Self {
        let unless_said = |text: &'r String| Some(&**text).filter(|text| !finding.headline.contains(text));
        Self { cause, summary: unless_said(&cause.summary), quote: unless_said(&cause.quote), earlier: None }
    }

    /// `The registry has no such image (docker-image-not-found, proven)`.
    pub fn title(&self) -> String {
        let (id, confidence) = (&self.cause.id, self.cause.confidence.word());
        self.summary.map_or_else(|| format!("{id} ({confidence})"), |summary| format!("{summary} ({id}, {confidence})"))
    }

    pub fn place(&self) -> String {
        self.cause.evidence.first().map(location).unwrap_or_default()
    }

    /// The first link that is safe to put into a page. A user's catalogue can give any text.
    pub fn link(&self) -> Option<&'r str> {
        let is_plain =
            |link: &str| link.bytes().all(|byte| byte.is_ascii_alphanumeric() || b":/.-_#?=&%".contains(&byte));
        self.cause.links.iter().map(String::as_str).find(|link| link.starts_with("https://") && is_plain(link))
    }
}

/// Goes through the incidents of a report, and remembers the causes that it has told.
#[derive(Default)]
pub(super) struct Teller<'r>(FxHashMap<(&'r str, &'r str), usize>);

impl<'r> Teller<'r> {
    /// Those of the incident's example, and then any other that its findings have.
    pub fn causes(&mut self, report: &'r Report, incident: &Incident) -> Vec<Told<'r>> {
        let example = &report.findings[incident.findings[0]];
        let mut told: Vec<Told<'r>> = Vec::new();
        for cause in incident.findings.iter().flat_map(|at| &report.findings[*at].causes) {
            if told.len() < OF_AN_INCIDENT && told.iter().all(|known| known.cause.id != cause.id) {
                let first = *self.0.entry((&cause.id, &cause.quote)).or_insert(incident.id);
                told.push(Told {
                    earlier: Some(first).filter(|first| *first != incident.id),
                    ..Told::of(cause, example)
                });
            }
        }
        told
    }
}

/// A finding's own advice, unless it is the action of one of its causes.
pub(super) fn advice(finding: &Finding) -> Option<&str> {
    finding.causes.iter().all(|cause| cause.action != finding.advice).then_some(&finding.advice)
}

/// A finding's causes and all that there is to do, as lines that stand alone in a CI system.
pub(super) fn plain_lines(finding: &Finding) -> Vec<String> {
    let mut lines = Vec::new();
    for told in finding.causes.iter().map(|cause| Told::of(cause, finding)) {
        lines.push(format!("cause: {}", told.title()));
        lines.extend(told.quote.map(|quote| format!("  \"{quote}\" ({})", told.place())));
        lines.push(format!("do: {}", told.cause.action));
    }
    let label = if lines.is_empty() { "do" } else { "next" };
    lines.extend(advice(finding).map(|advice| format!("{label}: {advice}")));
    lines
}

/// The unexplained lines that a format lists.
pub(super) struct Leftovers<'r> {
    pub shown: &'r [Unexplained],
    all: &'r [Unexplained],
}

impl<'r> Leftovers<'r> {
    /// `None` if every warning and error is explained.
    pub fn of(report: &'r Report, most: usize) -> Option<Self> {
        let all = &report.unexplained[..];
        (!all.is_empty()).then(|| Self { shown: &all[..all.len().min(most)], all })
    }

    /// `3 errors and 1 warning in the logs have no known cause. They do not fail the gate.`
    pub fn introduction(&self) -> String {
        let lines_of = |level| {
            self.all
                .iter()
                .filter(|group| group.level == level)
                .fold(0, |sum: u64, group| sum.saturating_add(group.count))
        };
        let counts = ["error", "warning"].map(|level| (lines_of(level), level));
        let what = list(counts.iter().filter(|(lines, _)| *lines > 0).map(|(lines, level)| count(*lines, level)), 2);
        match counts.map(|(lines, _)| lines) {
            [1, 0] | [0, 1] => format!("{what} in the logs has no known cause. It does not fail the gate."),
            _ => format!("{what} in the logs have no known cause. They do not fail the gate."),
        }
    }

    pub fn rest(&self) -> Option<String> {
        let more = self.all.len() - self.shown.len();
        (more > 0).then(|| format!("and {}; --format json lists them all", count(more, "more message")))
    }
}

/// `12 errors from nomad on client-1, 2024-06-11 07:14:02.118 to 07:14:09.004 UTC`.
pub(super) fn origin(group: &Unexplained) -> String {
    let mut text = format!("{} from {}", count(group.count, &group.level), group.program);
    text.extend((!group.hosts.is_empty()).then(|| format!(" on {}", list(&group.hosts, 3))));
    text.extend(
        group.time.map(|from| format!(", {}", group.until.map_or_else(|| from.to_string(), |to| stretch(from, to)))),
    );
    text
}

/// Where the first of them is.
pub(super) fn first_place(group: &Unexplained) -> String {
    group.evidence.first().map(location).unwrap_or_default()
}

pub(super) fn unexplained_lines(group: &Unexplained) -> [String; 2] {
    [format!("{} ({})", origin(group), first_place(group)), format!("  | {}", group.template)]
}
