//! The spells during which a job had an evaluation blocked for want of a node.

use nforensics_parsers::facts::EvalSnapshot;
use nforensics_parsers::time::{SECOND, Time};
use rustc_hash::FxHashMap;

use crate::history::{Eval, History, Job, Seen};
use crate::rules::shared::{evals_of, has_status, is_triggered_by, nanos_between};

/// Each new attempt cancels the blocked evaluation before it, and blocks one of its own within this time.
const HANDOVER: i64 = 2 * SECOND;

pub(super) struct Spell<'h> {
    pub since: Option<Time>,
    /// The last blocked evaluation of the spell.
    pub blocked: &'h Eval<'h>,
    /// The record that says why.
    pub failure: Seen<'h, EvalSnapshot>,
    /// The record that ended it.
    pub end: Option<Seen<'h, EvalSnapshot>>,
}

/// The newest revision that names a group it could not place.
pub(super) fn failure_of<'h>(eval: &Eval<'h>) -> Option<Seen<'h, EvalSnapshot>> {
    eval.revisions.iter().rfind(|revision| !revision.placement_failures.is_empty()).copied()
}

/// Oldest first.
pub(super) fn of_job<'h>(history: &'h History<'h>, job: &'h Job<'h>) -> Vec<Spell<'h>> {
    let evals = || job.evals.iter().map(|at| &history.evals[*at]);
    let parents: FxHashMap<&str, _> = evals()
        .filter_map(|eval| Some((history.eval(eval.latest().blocked_eval.as_deref()?)?.id, failure_of(eval)?)))
        .collect();
    if parents.is_empty() && evals().all(|eval| failure_of(eval).is_none()) {
        return Vec::new();
    }
    // An evaluation that places everything ends the wait, though old releases leave the blocked one as it is.
    let placed_all = |eval: &Seen<'h, EvalSnapshot>| {
        has_status(eval, "complete") && eval.placement_failures.is_empty() && !is_triggered_by(eval, "queued-allocs")
    };
    let successes: Vec<_> = evals_of(history, job).filter(placed_all).collect();
    let mut spells: Vec<Spell<'h>> = Vec::new();
    for eval in evals() {
        let latest = eval.latest();
        let was_blocked = is_triggered_by(&latest, "queued-allocs")
            || parents.contains_key(eval.id)
            || eval.revisions.iter().any(|revision| has_status(revision, "blocked"));
        let of_parent =
            || parents.get(eval.id).copied().or_else(|| failure_of(history.eval(latest.previous_eval.as_deref()?)?));
        let Some(failure) = failure_of(eval).or_else(of_parent).filter(|_| was_blocked) else { continue };
        let own_end = (!has_status(&latest, "blocked") && !has_status(&latest, "pending")).then_some(latest);
        let success = latest.create_index.and_then(|created| {
            successes.get(successes.partition_point(|success| success.create_index <= Some(created))).copied()
        });
        let end = own_end.into_iter().chain(success).min_by_key(|end| end.index);
        let since = latest.created.or(failure.time);
        let goes_on = |last: &mut Spell<'h>| {
            last.end.is_none_or(|end| nanos_between(end.time, since).is_some_and(|pause| pause <= HANDOVER))
        };
        match spells.pop_if(goes_on) {
            // A system job has a blocked evaluation for each node, and waits as long as any does.
            Some(last) if last.end.is_none() && end.is_some() => spells.push(last),
            Some(last) => spells.push(Spell { since: last.since.or(since), blocked: eval, failure, end }),
            None => spells.push(Spell { since, blocked: eval, failure, end }),
        }
    }
    spells
}
