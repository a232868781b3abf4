//! How a job, its allocations and its evaluations stand when the evidence ends.

use std::cell::LazyCell;

use nforensics_parsers::facts::{EvalSnapshot, GroupSpec, JobKind, JobSpec, ServiceSpec};
use nforensics_parsers::gather::Format;
use nforensics_parsers::time::{MILLISECOND, Nanos, Time};

use super::{Detected, Unseen};
use crate::history::{Deployment, History, Job, Seen, Watched};
use crate::rules::{Finding, Need, Outcomes};

pub(crate) const EVALS: Need<'static> =
    Need::Other("the evaluations: nomad operator api '/v1/evaluations?namespace=*'");
pub(crate) const ONE_MOMENT: Need<'static> = Need::Other(
    "the job, its deployment and its allocations at one moment: nforensics collect -o evidence --duration 2m",
);
pub(crate) const NODES: Need<'static> = Need::Other("the nodes with their events: nomad node status -json NODE");
pub(crate) const LONGER: Need<'static> =
    Need::Other("a recording that outlasts the wait: nforensics collect -o evidence --duration 10m");

/// Judges each job that the servers' records show. If they show none, `lacking` is what to ask for.
pub(crate) fn judge_jobs<'h, T>(
    history: &'h History<'h>,
    out: &mut Outcomes<'h>,
    lacking: Need<'h>,
    detect: impl Fn(&'h Job<'h>) -> Vec<Detected<'h, T>>,
    describe: impl Fn(&'h Job<'h>, T) -> Finding<'h>,
) {
    let is_shown = |job: &&Job<'_>| {
        !(job.states.is_empty() && job.allocs.is_empty() && job.evals.is_empty() && job.deployments.is_empty())
    };
    let shows_allocs = LazyCell::new(|| history.shows_stored_allocs());
    for job in history.jobs.iter().filter(is_shown) {
        let answers = detect(job);
        match answers[..] {
            // Beside other jobs' allocations, a job without any has none: it is new, scaled to 0, or collected.
            [Err(Unseen(Need::Allocs))] if job.allocs.is_empty() && *shows_allocs => out.clear(),
            _ => out.conclude(answers, |found| describe(job, found)),
        }
    }
    let has_allocs = history.allocs.iter().any(|alloc| alloc.job.is_some() && alloc.latest().is_some());
    if out.checked + out.not_checked == 0 && !has_allocs && !history.has_format(Format::EventStream) {
        out.cannot_see(lacking);
    }
}

/// What shows that one of the servers' objects stayed as it last was for at least `limit` after `since`.
pub(crate) fn waited<T>(
    history: &History<'_>,
    limit: Nanos,
    since: Option<Time>,
    revisions: &[Seen<'_, T>],
) -> Result<Watched, Need<'static>> {
    since.and_then(|since| history.object_watched_for(revisions, since, limit)).ok_or(LONGER)
}

pub(crate) fn job_of<'h>(history: &'h History<'h>, deployment: &Deployment<'_>) -> Option<&'h Job<'h>> {
    deployment.job.map(|at| &history.jobs[at])
}

/// Oldest first.
pub(crate) fn deployments_of<'h>(
    history: &'h History<'h>,
    job: &'h Job<'h>,
) -> impl DoubleEndedIterator<Item = &'h Deployment<'h>> {
    job.deployments.iter().map(|at| &history.deployments[*at])
}

pub(crate) fn last_deployment<'h>(history: &'h History<'h>, job: &Job<'_>) -> Option<&'h Deployment<'h>> {
    job.deployments.last().map(|at| &history.deployments[*at])
}

/// The last state of each evaluation of a job, oldest first.
pub(crate) fn evals_of<'h>(
    history: &History<'h>,
    job: &Job<'_>,
) -> impl DoubleEndedIterator<Item = Seen<'h, EvalSnapshot>> {
    job.evals.iter().map(|at| history.evals[*at].latest())
}

pub(crate) fn has_status(eval: &EvalSnapshot, status: &str) -> bool {
    eval.status.as_deref() == Some(status)
}

pub(crate) fn is_triggered_by(eval: &EvalSnapshot, trigger: &str) -> bool {
    eval.triggered_by.as_deref() == Some(trigger)
}

/// The scheduler has not finished with it.
pub(crate) fn is_open(eval: &EvalSnapshot) -> bool {
    has_status(eval, "pending") || has_status(eval, "blocked")
}

/// Whether the scheduler still has work for the job. The timer of a disconnected node repairs nothing.
pub(crate) fn has_work_ahead(history: &History<'_>, job: &Job<'_>) -> bool {
    let is_work = |eval: &EvalSnapshot| is_open(eval) && !is_triggered_by(eval, "max-disconnect-timeout");
    let is_queued = job.states.last().is_some_and(|state| state.queued.iter().any(|(_, queued)| *queued > 0));
    evals_of(history, job).any(|eval| is_work(&eval)) || job.evals.is_empty() && is_queued
}

/// The evaluation of the last submission or stop.
pub(crate) fn last_order<'h>(history: &History<'h>, job: &Job<'_>) -> Option<Seen<'h, EvalSnapshot>> {
    evals_of(history, job)
        .rfind(|eval| is_triggered_by(eval, "job-deregister") || is_triggered_by(eval, "job-register"))
}

/// Stopped or purged. A purge may leave nothing but its evaluation.
pub(crate) fn is_stopped(history: &History<'_>, job: &Job<'_>) -> bool {
    let last_order = last_order(history, job);
    job.states.last().is_some_and(|state| state.stop == Some(true))
        || last_order.is_some_and(|eval| eval.create_index.is_some() && is_triggered_by(&eval, "job-deregister"))
}

/// From the job, or else from the scheduler that took its evaluations.
pub(crate) fn kind_of(history: &History<'_>, job: &Job<'_>) -> Option<JobKind> {
    job.kind().or_else(|| evals_of(history, job).find_map(|eval| JobKind::parse(eval.scheduler.as_deref()?)))
}

/// The newest stored version, unless the evidence shows that there is a newer one.
pub(crate) fn current_version<'h>(job: &Job<'h>) -> Option<Seen<'h, JobSpec>> {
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
pub(crate) fn group_sets(job: &JobSpec, group: &str, part: &str) -> bool {
    let Some(at) = job.groups.iter().position(|spec| &*spec.name == group) else { return false };
    let lead = format!("TaskGroups[{at}].");
    job.field_hashes.iter().any(|(path, _)| path.starts_with(&lead) && path.contains(part))
}

pub(crate) fn runs_on_every_node(kind: Option<JobKind>) -> bool {
    matches!(kind, Some(JobKind::System | JobKind::Sysbatch))
}

/// Those of a group and of its tasks.
pub(crate) fn services(group: &GroupSpec) -> impl Iterator<Item = &ServiceSpec> {
    group.services.iter().chain(group.tasks.iter().flat_map(|task| &task.services))
}
