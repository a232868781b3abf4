//! Compares what became of each job's work.

use std::collections::BTreeSet;

use super::timings::duration;
use super::{Side, Terms};
use crate::model::{JobWork, Measure, OutcomeDiff, Trend, Work};
use crate::words::list;

pub(super) fn compare(old: &Side, new: &Side, terms: &Terms<'_>) -> Vec<OutcomeDiff> {
    let Some((old, new)) = old.jobs().zip(new.jobs()) else { return Vec::new() };
    let row = |key: &(&str, &str)| {
        let (before, now) = (old.get(key), new.get(key));
        let (change, summary) = match (before, now) {
            (Some(before), Some(now)) => of_shared(before, now, terms)?,
            (Some(_), None) => (Trend::NotChecked, "only OLD shows this job".into()),
            (None, _) => (Trend::NotChecked, "only NEW shows this job".into()),
        };
        Some(OutcomeDiff {
            namespace: key.0.into(),
            job: key.1.into(),
            old: before.and_then(|job| job.work),
            new: now.and_then(|job| job.work),
            change,
            summary,
            // A job that was added cannot have got worse.
            counts: before.is_some() && !(terms.excuses_job)(key.0, key.1),
        })
    };
    let mut rows = Vec::from_iter(BTreeSet::from_iter(old.keys().chain(new.keys())).into_iter().filter_map(row));
    rows.sort_by_key(|row| (row.change, !row.counts));
    rows
}

/// `None` for a job that is not meant to finish.
fn of_shared(before: &JobWork, now: &JobWork, terms: &Terms<'_>) -> Option<(Trend, String)> {
    let (old, new) = match (before.work, now.work) {
        (None, None) => return None,
        (Some(old), Some(new)) => (old, new),
        _ => return Some((Trend::NotChecked, "only one run shows that it is a batch job".into())),
    };
    // How often a periodic job is launched depends on when the recording starts and ends.
    let may_be_fewer = before.launcher && new.finished > 0;
    let change = if drops_more(&new, &old) || is_overdue(&new, &old, terms) {
        Trend::Worse
    } else if new.finished < old.finished && !may_be_fewer {
        Trend::NotChecked
    } else if new.finished > 0 && (drops_more(&old, &new) || is_overdue(&old, &new, terms)) {
        Trend::Better
    } else {
        Trend::Same
    };
    Some((change, format!("OLD: {}. NEW: {}", words(&old), words(&new))))
}

/// More runs failed or were lost, and a greater share of them.
fn drops_more(one: &Work, other: &Work) -> bool {
    let dropped = |work: &Work| work.failed.saturating_add(work.lost) as f64;
    let all = |work: &Work| dropped(work) + work.finished as f64 + work.stopped as f64 + work.unfinished as f64;
    dropped(one) > dropped(other) && dropped(one) / all(one) > dropped(other) / all(other).max(1.0)
}

/// A run still goes on, long after any of the other's had finished.
fn is_overdue(one: &Work, other: &Work, terms: &Terms<'_>) -> bool {
    let took = other.longest_finished.map(|finished| finished.max(other.longest_unfinished.unwrap_or(0.0)));
    let lengths = took.zip(one.longest_unfinished);
    lengths.is_some_and(|(took, watched)| terms.jitter.is_passed(Measure::Deployment, 1, [took, took, watched]))
}

fn words(work: &Work) -> String {
    let after = work.longest_unfinished.map_or_else(String::new, |seconds| format!(" after {}", duration(seconds)));
    let parts = [
        (work.finished, "finished"),
        (work.failed, "failed"),
        (work.lost, "ended early and not replaced"),
        (work.stopped, "stopped"),
        (work.unfinished, &format!("still running or waiting{after}")),
    ];
    let parts = parts.iter().filter(|(number, _)| *number > 0).map(|(number, words)| format!("{number} {words}"));
    Some(list(parts, 5)).filter(|parts| !parts.is_empty()).unwrap_or("nothing ran".into())
}
