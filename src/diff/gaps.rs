//! What keeps a comparison from being an all-clear. No gap quotes the evidence, so none needs redacting.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use nforensics_parsers::gather::Format;
use regex::Regex;

use super::{Checks, Side, Terms};
use crate::model::{Diff, Measure, Scope, Trend};
use crate::words::{count, list};

fn named<'s>(old: &'s Side, new: &'s Side) -> impl Iterator<Item = (&'static str, &'s Side)> {
    [("OLD", old), ("NEW", new)].into_iter()
}

/// Placeholders are numbered anew in each report, so the same one can stand for two jobs.
pub(super) fn of_placeholders(old: &Side, new: &Side) -> Vec<String> {
    static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^name(-[0-9]+)+($|/)|(hidden|host)-x[0-9]").expect("the pattern is a valid constant")
    });
    let has_placeholders = |side: &Side| {
        let of_findings =
            side.findings.iter().flat_map(|found| [&found.namespace, &found.job, &found.group, &found.task]);
        let of_jobs = side.workload.iter().flat_map(|workload| &workload.jobs).flat_map(|job| {
            job.timings.iter().filter_map(|timing| timing.group.as_ref()).chain([&job.namespace, &job.job])
        });
        of_findings.flatten().chain(of_jobs).any(|name| PLACEHOLDER.is_match(name))
    };
    let gap = |(name, _)| {
        format!("{name} has placeholders for its jobs' names. Compare the originals, and give --redact to diff")
    };
    named(old, new).filter(|(_, side)| has_placeholders(side)).map(gap).collect()
}

pub(super) fn all(old: &Side, new: &Side, terms: &Terms<'_>, diff: &Diff) -> Vec<String> {
    let is_alike = old.scope() == new.scope() || terms.chooses_jobs;
    let mut gaps = Vec::from_iter(named(old, new).flat_map(|(name, side)| of_side(name, side, is_alike)).flatten());
    let shares_no_job =
        old.jobs().zip(new.jobs()).is_some_and(|(old, new)| !old.keys().any(|job| new.contains_key(job)));
    if shares_no_job {
        let chosen = if terms.chooses_jobs { " that the filters choose" } else { "" };
        gaps.push(format!("The runs share no job{chosen}. Record the same workload in both, with nforensics collect"));
        return gaps;
    }
    let has_objects = |format: &&String| [Format::EventStream, Format::Api].iter().any(|kind| kind.word() == *format);
    if new.jobs().is_some() && !new.formats().iter().any(has_objects) {
        gaps.push("NEW has no event stream or API reply, so it shows no deployment, drain or downtime".into());
    }
    gaps.extend(of_rules(old, new, terms));
    let is_open = |change, counts: bool| counts && change == Trend::NotChecked;
    let open = [
        (diff.findings.iter().filter(|row| is_open(row.change, row.counts)).count(), "finding"),
        (diff.outcomes.iter().filter(|row| is_open(row.change, row.counts)).count(), "outcome"),
        (diff.timings.iter().filter(|row| is_open(row.change, row.counts)).count(), "timing"),
    ];
    let open = list(open.iter().filter(|(number, _)| *number > 0).map(|(number, noun)| count(*number, noun)), 3);
    if !open.is_empty() {
        gaps.push(format!("{open} could not be compared. Record both runs to their end, with nforensics collect"));
    } else if gaps.is_empty()
        && diff.timings.iter().all(|row| row.change == Trend::NotChecked || row.measure == Measure::Downtime)
    {
        gaps.push("Nothing could be timed. Record both runs with nforensics collect".into());
    }
    gaps
}

fn of_side(name: &str, side: &Side, is_alike: bool) -> [Option<String>; 2] {
    let kinds = BTreeSet::from_iter(side.notes.iter().filter(|note| note.incomplete).map(|note| &note.kind));
    let incomplete = (!kinds.is_empty()).then(|| {
        format!("The evidence of {name} is incomplete ({}). nforensics analyze says what it lacks", list(kinds, 3))
    });
    let lack = match (side.scope(), &side.workload) {
        (Scope::Part, _) => Some("is a bundle, or a report that was made with a filter"),
        (Scope::Jobs, _) if !is_alike => Some("is a report of only some jobs"),
        (_, None) => Some("has no timings or outcomes, because it is a baseline or from an earlier nforensics"),
        _ => None,
    };
    [incomplete, lack.map(|lack| format!("{name} {lack}. Give its whole evidence instead"))]
}

/// The rules that could hide a new finding.
fn of_rules(old: &Side, new: &Side, terms: &Terms<'_>) -> Option<String> {
    let is_blind_now = |before: &&Checks| {
        before.checked > 0
            && new.checks(&before.rule).is_none_or(|now| !now.saw_all() && (before.saw_all() || now.checked == 0))
    };
    let rules = old.coverage.iter().filter(is_blind_now).chain(new.coverage.iter().filter(|row| row.left_open()));
    let rules = BTreeSet::from_iter(rules.map(|row| &*row.rule).filter(|rule| !(terms.excuses_rule)(rule)));
    (!rules.is_empty()).then(|| {
        let (number, names) = (count(rules.len(), "rule"), list(rules, 3));
        format!("{number} could not be checked in NEW ({names}). nforensics analyze says what to capture")
    })
}
