//! How a job, its allocations and its evaluations stand when the evidence ends.

use nforensics_parsers::facts::{AllocShape, AllocSnapshot, EvalSnapshot, JobKind, JobSpec};
use nforensics_parsers::gather::Format;
use nforensics_parsers::time::MILLISECOND;

use crate::history::{Alloc, Deployment, Eval, History, Job, Seen, Source};
use crate::rules::need::namespace_flag;
use crate::rules::shared::stopped_as;
use crate::rules::{Answer, Need, Outcomes};
use crate::words::shell_word;

pub(super) const EVALS: Need<'static> =
    Need::Other("the evaluations: nomad operator api '/v1/evaluations?namespace=*'");
pub(super) const ONE_MOMENT: Need<'static> =
    Need::Other("the job's objects as they are at one moment: nforensics collect -o evidence --duration 2m");
pub(super) const NODES: Need<'static> = Need::Other("the nodes with their events: nomad node status -json NODE");
const ONE_CLUSTER: Need<'static> = Need::Other("the evidence of one cluster at a time: nforensics analyze FOLDER");

/// Why the scheduler stopped an allocation, in Nomad's words.
pub(super) const UPDATED: &str = "alloc is being updated due to job update";
pub(super) const MIGRATED: &str = "alloc is being migrated";
pub(super) const RESCHEDULED: &str = "alloc was rescheduled because it failed";

/// Judges each job that the servers' records show. If they show none, `lacking` is what to ask for.
pub(super) fn judge_jobs<'h>(
    history: &'h History<'h>,
    out: &mut Outcomes<'h>,
    lacking: Need<'h>,
    judge: impl Fn(&'h Job<'h>) -> Vec<Answer<'h>>,
) {
    let is_shown = |job: &&Job<'_>| {
        !(job.states.is_empty() && job.allocs.is_empty() && job.evals.is_empty() && job.deployments.is_empty())
    };
    for job in history.jobs.iter().filter(is_shown) {
        if job.is_of_two_clusters() { out.cannot_tell(ONE_CLUSTER) } else { out.judge(judge(job)) }
    }
    let shows_allocs = history.allocs.iter().any(|alloc| alloc.job.is_some() && alloc.latest().is_some());
    if out.checked + out.not_checked == 0 && !shows_allocs && !history.has_format(Format::EventStream) {
        out.cannot_tell(lacking);
    }
}

/// Refuses a deployment whose job's objects cannot be joined.
pub(super) fn job_of<'h>(
    history: &'h History<'h>,
    deployment: &Deployment<'_>,
) -> Result<Option<&'h Job<'h>>, Need<'h>> {
    let job = deployment.job.map(|at| &history.jobs[at]);
    if job.is_some_and(Job::is_of_two_clusters) { Err(ONE_CLUSTER) } else { Ok(job) }
}

pub(super) fn is_stream(source: Source<'_>) -> bool {
    source.input.tally.records_of(Format::EventStream) > 0
}

/// Whether a source shows all its fields, so that one that is missing is unset.
pub(super) fn is_whole(alloc: &Alloc<'_>) -> bool {
    alloc.revisions.iter().any(|revision| revision.shape == AllocShape::Full)
}

pub(super) fn was_drained(alloc: &Alloc<'_>) -> bool {
    alloc.revisions.iter().any(|revision| revision.state.transition.migrate) || stopped_as(alloc, MIGRATED)
}

/// Where a snapshot says that the allocation is to stop.
pub(super) fn stop_source(stop: Seen<'_, AllocSnapshot>) -> Source<'_> {
    stop.value.desired_cite.as_ref().map_or(stop.source, |cite| stop.at(cite))
}

/// The last Raft index at which it was seen.
pub(super) fn last_index(alloc: &Alloc<'_>) -> Option<u64> {
    let seen =
        alloc.revisions.iter().map(|revision| revision.unchanged_until.map(|(index, _)| index).or(revision.index));
    seen.max().flatten()
}

/// The number in `job.group[3]`.
pub(super) fn name_index(alloc: &Alloc<'_>) -> Option<u32> {
    alloc.name?.strip_suffix(']')?.rsplit_once('[')?.1.parse().ok()
}

pub(super) fn evals_of<'h>(
    history: &'h History<'h>,
    job: &'h Job<'h>,
) -> impl DoubleEndedIterator<Item = &'h Eval<'h>> + Clone {
    job.evals.iter().map(|at| &history.evals[*at])
}

pub(super) fn has_status(eval: &EvalSnapshot, status: &str) -> bool {
    eval.status.as_deref() == Some(status)
}

pub(super) fn is_triggered_by(eval: &EvalSnapshot, trigger: &str) -> bool {
    eval.triggered_by.as_deref() == Some(trigger)
}

/// Whether the scheduler still has work for the job. The timer of a disconnected node repairs nothing.
pub(super) fn has_work_ahead(history: &History<'_>, job: &Job<'_>) -> bool {
    let is_open = |eval: &EvalSnapshot| {
        (has_status(eval, "pending") || has_status(eval, "blocked")) && !is_triggered_by(eval, "max-disconnect-timeout")
    };
    let is_queued = job.states.last().is_some_and(|state| state.queued.iter().any(|(_, queued)| *queued > 0));
    job.evals.iter().any(|at| is_open(&history.evals[*at].latest())) || job.evals.is_empty() && is_queued
}

/// Stopped or purged. A purge may leave nothing but its evaluation.
pub(super) fn is_stopped(history: &History<'_>, job: &Job<'_>) -> bool {
    let mut evals = job.evals.iter().rev().map(|at| history.evals[*at].latest());
    let last_order =
        evals.find(|eval| is_triggered_by(eval, "job-deregister") || is_triggered_by(eval, "job-register"));
    job.states.last().is_some_and(|state| state.stop == Some(true))
        || last_order.is_some_and(|eval| eval.create_index.is_some() && is_triggered_by(&eval, "job-deregister"))
}

/// From the job, or else from the scheduler that took its evaluations.
pub(super) fn kind_of(history: &History<'_>, job: &Job<'_>) -> Option<JobKind> {
    job.kind()
        .or_else(|| job.evals.iter().find_map(|at| JobKind::parse(history.evals[*at].latest().scheduler.as_deref()?)))
}

/// The newest stored version, unless the evidence shows that there is a newer one.
pub(super) fn current_version<'h>(job: &Job<'h>) -> Option<Seen<'h, JobSpec>> {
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
pub(super) fn group_sets(job: &JobSpec, group: &str, part: &str) -> bool {
    let Some(at) = job.groups.iter().position(|spec| &*spec.name == group) else { return false };
    let lead = format!("TaskGroups[{at}].");
    job.field_hashes.iter().any(|(path, _)| path.starts_with(&lead) && path.contains(part))
}

/// A job as the arguments of a `nomad` command.
pub(super) fn job_arguments(namespace: Option<&str>, id: &str) -> String {
    format!("{}{}", namespace_flag(namespace), shell_word(id))
}
