//! How many allocations a group should have run, over time.

use nforensics_parsers::facts::JobSpec;
use nforensics_parsers::time::Nanos;

use super::curve::{FOR_EVER, nanos};
use super::life::Life;
use super::place::index_of;
use crate::history::changes::is_stopped;
use crate::history::{History, Job};

/// One version of the job, or a time in which it was stopped.
#[derive(Clone, Copy)]
pub(super) struct Term {
    pub from: Nanos,
    pub to: Nanos,
    /// `None` if the evidence does not show it. For a system job it is for each node.
    pub count: Option<u32>,
}

/// They cover all time, in order.
pub(super) fn terms<'h>(history: &History<'h>, job: &Job<'h>, group: &str, lives: &[Life<'_>]) -> Vec<Term> {
    let times_of = |trigger: &'static str| {
        // The follow-up of an evaluation can inherit its trigger.
        let evals = history.evals_triggered_by(job, trigger).filter(|eval| eval.previous_eval.is_none());
        evals.filter_map(|eval| nanos(eval.created))
    };
    let mut steps = if job.versions.is_empty() {
        let count = count_in_files(job, group, lives).filter(|_| times_of("job-scaling").next().is_none());
        [Nanos::MIN].into_iter().chain(times_of("job-register")).map(|from| (from, count)).collect()
    } else {
        of_versions(history, job, group)
    };
    steps.extend(times_of("job-deregister").map(|from| (from, Some(0))));
    steps.sort_by_key(|(from, _)| *from);
    // CLI text shows that a job is stopped, and not since when.
    let is_stopped = job.states.last().is_some_and(|state| state.stop == Some(true));
    if let Some(&(from, count)) = steps.last().filter(|_| is_stopped)
        && count != Some(0)
    {
        let ends = lives.iter().map(|life| life.released).filter(|released| *released < FOR_EVER);
        steps.push((ends.fold(from, Nanos::max), None));
    }
    let ends = steps[1..].iter().map(|(from, _)| *from).chain([FOR_EVER]);
    steps
        .iter()
        .zip(ends)
        .map(|(&(from, count), to)| Term { from, to, count })
        .filter(|term| term.from < term.to)
        .collect()
}

fn count_in(spec: &JobSpec, group: &str) -> Option<u32> {
    spec.groups.iter().find(|own| &*own.name == group).filter(|_| !is_stopped(spec)).map_or(Some(0), |own| own.count)
}

/// A file has no version, so it counts only if the allocations fill just the places that it gives.
fn count_in_files(job: &Job<'_>, group: &str, lives: &[Life<'_>]) -> Option<u32> {
    let count = count_in(job.files.first()?.value, group)?;
    let places = lives.iter().filter_map(|life| index_of(life.alloc)).max()?.saturating_add(1);
    (places == count && job.files.iter().all(|file| count_in(file, group) == Some(count))).then_some(count)
}

fn of_versions(history: &History<'_>, job: &Job<'_>, group: &str) -> Vec<(Nanos, Option<u32>)> {
    let of_specs = job.versions.iter().map(|(stored, spec)| {
        // A stop or a revert may keep the time of an earlier submission.
        let time = stored.submitted.max(history.time_at_index(stored.spec_index));
        (stored.version, time, count_in(spec, group))
    });
    // The list of jobs may name a newer version than any that was saved.
    let newest = job.versions.last().map(|(stored, _)| (Some(stored.create_index), Some(stored.version)));
    let unsaved = job.states.last().filter(|state| Some((state.create_index, state.version)) > newest);
    let unsaved = unsaved.and_then(|state| Some((state.version?, state.submitted, None)));
    let (mut steps, mut next_version) = (vec![(Nanos::MIN, Some(0))], 0);
    for (version, time, count) in of_specs.chain(unsaved) {
        let Some((since, before)) = steps.last_mut() else { continue };
        // A version that is not known changed the count, at a time that is not known.
        if version != 0 && version != next_version && (*before != count || *since == Nanos::MIN) {
            *before = None;
        }
        let from = nanos(time).unwrap_or(*since).max(*since);
        steps.push((from, count));
        next_version = version.saturating_add(1);
    }
    steps
}
