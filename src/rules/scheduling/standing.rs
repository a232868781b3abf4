//! How a job, its allocations and its evaluations stand when the evidence ends.

use std::cell::LazyCell;

use nforensics_parsers::facts::{AllocShape, AllocSnapshot, EvalSnapshot, JobKind, JobSpec};
use nforensics_parsers::gather::Format;
use nforensics_parsers::time::{MILLISECOND, Nanos, Time};

use crate::history::{Alloc, Deployment, Eval, History, Job, Seen, Watched};
use crate::rules::shared::stopped_as;
use crate::rules::{Answer, Need, Outcomes};

pub(in crate::rules) const EVALS: Need<'static> =
    Need::Other("the evaluations: nomad operator api '/v1/evaluations?namespace=*'");
pub(in crate::rules) const ONE_MOMENT: Need<'static> = Need::Other(
    "the job, its deployment and its allocations at one moment: nforensics collect -o evidence --duration 2m",
);
pub(in crate::rules) const NODES: Need<'static> =
    Need::Other("the nodes with their events: nomad node status -json NODE");
pub(in crate::rules) const LONGER: Need<'static> =
    Need::Other("a recording that outlasts the wait: nforensics collect -o evidence --duration 10m");
const ONE_CLUSTER: Need<'static> = Need::Other("the evidence of one cluster at a time: nforensics analyze FOLDER");

/// Why the scheduler stopped an allocation, in Nomad's words.
pub(in crate::rules) const UPDATED: &str = "alloc is being updated due to job update";
pub(in crate::rules) const MIGRATED: &str = "alloc is being migrated";
pub(in crate::rules) const RESCHEDULED: &str = "alloc was rescheduled because it failed";

/// Judges each job that the servers' records show. If they show none, `lacking` is what to ask for. The answer
/// [`Need::Allocs`] means that the evidence would not show what happened to a job, and not that something did.
pub(in crate::rules) fn judge_jobs<'h>(
    history: &'h History<'h>,
    out: &mut Outcomes<'h>,
    lacking: Need<'h>,
    judge: impl Fn(&'h Job<'h>) -> Vec<Answer<'h>>,
) {
    let is_shown = |job: &&Job<'_>| {
        !(job.states.is_empty() && job.allocs.is_empty() && job.evals.is_empty() && job.deployments.is_empty())
    };
    let shows_allocs = LazyCell::new(|| history.shows_stored_allocs());
    for job in history.jobs.iter().filter(is_shown) {
        let answers = if job.is_of_two_clusters() { vec![Err(ONE_CLUSTER)] } else { judge(job) };
        match answers[..] {
            // Beside other jobs' allocations, a job without any has none: it is new, scaled to 0, or collected.
            [Err(Need::Allocs)] if job.allocs.is_empty() && *shows_allocs => out.clear(),
            [Err(Need::Allocs)] => out.cannot_see(Need::Allocs),
            _ => out.judge(answers),
        }
    }
    let has_allocs = history.allocs.iter().any(|alloc| alloc.job.is_some() && alloc.latest().is_some());
    if out.checked + out.not_checked == 0 && !has_allocs && !history.has_format(Format::EventStream) {
        out.cannot_see(lacking);
    }
}

/// What shows that one of the servers' objects stayed as it last was for at least `limit` after `since`.
pub(in crate::rules) fn waited<T>(
    history: &History<'_>,
    limit: Nanos,
    since: Option<Time>,
    revisions: &[Seen<'_, T>],
) -> Result<Watched, Need<'static>> {
    since.and_then(|since| history.object_watched_for(revisions, since, limit)).ok_or(LONGER)
}

/// Refuses a deployment whose job's objects cannot be joined.
pub(in crate::rules) fn job_of<'h>(
    history: &'h History<'h>,
    deployment: &Deployment<'_>,
) -> Result<Option<&'h Job<'h>>, Need<'h>> {
    let job = deployment.job.map(|at| &history.jobs[at]);
    if job.is_some_and(Job::is_of_two_clusters) { Err(ONE_CLUSTER) } else { Ok(job) }
}

/// Whether a source shows all its fields, so that one that is missing is unset.
pub(in crate::rules) fn is_whole(alloc: &Alloc<'_>) -> bool {
    alloc.revisions.iter().any(|revision| revision.shape == AllocShape::Full)
}

pub(in crate::rules) fn was_drained(alloc: &Alloc<'_>) -> bool {
    alloc.revisions.iter().any(|revision| revision.state.transition.migrate) || stopped_as(alloc, MIGRATED)
}

/// When and where the servers told it to stop.
pub(in crate::rules) fn stop_record<'h>(alloc: &Alloc<'h>) -> Option<Seen<'h, AllocSnapshot>> {
    let order = alloc.stop_order()?;
    Some(order.value.desired_cite.as_ref().map_or(order, |cite| order.part(order.value, cite)))
}

/// The number in `job.group[3]`.
pub(in crate::rules) fn name_index(alloc: &Alloc<'_>) -> Option<u32> {
    alloc.name?.strip_suffix(']')?.rsplit_once('[')?.1.parse().ok()
}

pub(in crate::rules) fn evals_of<'h>(
    history: &'h History<'h>,
    job: &'h Job<'h>,
) -> impl DoubleEndedIterator<Item = &'h Eval<'h>> + Clone {
    job.evals.iter().map(|at| &history.evals[*at])
}

pub(in crate::rules) fn has_status(eval: &EvalSnapshot, status: &str) -> bool {
    eval.status.as_deref() == Some(status)
}

pub(in crate::rules) fn is_triggered_by(eval: &EvalSnapshot, trigger: &str) -> bool {
    eval.triggered_by.as_deref() == Some(trigger)
}

/// The scheduler has not finished with it.
pub(in crate::rules) fn is_open(eval: &EvalSnapshot) -> bool {
    has_status(eval, "pending") || has_status(eval, "blocked")
}

/// Whether the scheduler still has work for the job. The timer of a disconnected node repairs nothing.
pub(in crate::rules) fn has_work_ahead(history: &History<'_>, job: &Job<'_>) -> bool {
    let is_work = |eval: &EvalSnapshot| is_open(eval) && !is_triggered_by(eval, "max-disconnect-timeout");
    let is_queued = job.states.last().is_some_and(|state| state.queued.iter().any(|(_, queued)| *queued > 0));
    job.evals.iter().any(|at| is_work(&history.evals[*at].latest())) || job.evals.is_empty() && is_queued
}

/// Stopped or purged. A purge may leave nothing but its evaluation.
pub(in crate::rules) fn is_stopped(history: &History<'_>, job: &Job<'_>) -> bool {
    let mut evals = job.evals.iter().rev().map(|at| history.evals[*at].latest());
    let last_order =
        evals.find(|eval| is_triggered_by(eval, "job-deregister") || is_triggered_by(eval, "job-register"));
    job.states.last().is_some_and(|state| state.stop == Some(true))
        || last_order.is_some_and(|eval| eval.create_index.is_some() && is_triggered_by(&eval, "job-deregister"))
}

/// From the job, or else from the scheduler that took its evaluations.
pub(in crate::rules) fn kind_of(history: &History<'_>, job: &Job<'_>) -> Option<JobKind> {
    job.kind()
        .or_else(|| job.evals.iter().find_map(|at| JobKind::parse(history.evals[*at].latest().scheduler.as_deref()?)))
}

/// The newest stored version, unless the evidence shows that there is a newer one.
pub(in crate::rules) fn current_version<'h>(job: &Job<'h>) -> Option<Seen<'h, JobSpec>> {
    let (stored, spec) = job.versions.last()?;
    let is_behind = job.states.last().is_some_and(|state| {
        let resubmitted = stored
            .submitted
            .zip(state.submitted)
            .is_some_and(|(old, new)| new.since(old).is_some_and(|gap| gap.at_least > MILLISECOND));
        resubmitted || (state.create_index, state.version) > (Some(stored.create_index), Some(stored.version))
    });
    (!is_behind).then_some(*spec)
}

/// Whether a stored job sets a field of a group whose path holds `part`.
pub(in crate::rules) fn group_sets(job: &JobSpec, group: &str, part: &str) -> bool {
    let Some(at) = job.groups.iter().position(|spec| &*spec.name == group) else { return false };
    let lead = format!("TaskGroups[{at}].");
    job.field_hashes.iter().any(|(path, _)| path.starts_with(&lead) && path.contains(part))
}
