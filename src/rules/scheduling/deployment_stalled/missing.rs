//! A job version that was rolled out with no deployment, because an earlier one stood in the way.

use nforensics_parsers::facts::{DeploymentStatus, JobKind};

use crate::history::{Alloc, Deployment, History, Job};
use crate::model::Severity;
use crate::rules::shared::{
    UPDATED, command, current_version, is_live, is_triggered_by, is_whole, last_deployment, stopped_as,
};
use crate::rules::{Finding, Subject};

pub(super) struct Unwatched<'h> {
    version: u64,
    /// Never empty.
    allocs: Vec<&'h Alloc<'h>>,
    /// The job's latest deployment.
    earlier: &'h Deployment<'h>,
    /// That one is of a purged job of the same name. Otherwise it failed, and the job is a system job.
    follows_purge: bool,
}

pub(super) fn detect<'h>(history: &'h History<'h>, job: &'h Job<'h>) -> Option<Unwatched<'h>> {
    let earlier = last_deployment(history, job)?;
    let spec = current_version(job)?;
    let stored = spec.stored?;
    let is_of_purged_job = earlier.job_create_index? < stored.create_index;
    let follows_failure = spec.kind == Some(JobKind::System)
        && !is_of_purged_job
        && earlier.status() == DeploymentStatus::Failed
        && earlier.job_version? < stored.version;
    let follows_purge =
        spec.kind == Some(JobKind::Service) && is_of_purged_job && earlier.job_version == Some(stored.version);
    // In any other case, the deployment may only be missing from the evidence.
    if !follows_failure && !follows_purge {
        return None;
    }
    // Only what a rollout places belongs to a deployment; later replacements do not.
    let is_of_rollout = |alloc: &Alloc<'_>| match alloc.replaces {
        Some(old) => history.alloc(old).is_some_and(|old| stopped_as(old, UPDATED)),
        None => {
            let eval = alloc.revisions.iter().find_map(|seen| history.eval(seen.state.eval_id.as_deref()?));
            follows_purge && eval.is_some_and(|eval| is_triggered_by(&eval.latest(), "job-register"))
        }
    };
    let wants_deployment = |alloc: &Alloc<'_>| {
        let group = spec.groups.iter().find(|group| Some(&*group.name) == alloc.group);
        group.and_then(|group| group.update.as_ref()).is_some_and(|update| update.max_parallel > Some(0))
    };
    let is_unwatched = |alloc: &&Alloc<'_>| {
        alloc.deployment_id.is_none()
            && alloc.create_index > Some(stored.spec_index)
            && is_whole(alloc)
            && is_live(alloc)
            && wants_deployment(alloc)
            && is_of_rollout(alloc)
    };
    let allocs: Vec<_> = history.allocs_at(&job.allocs).filter(is_unwatched).collect();
    (!allocs.is_empty()).then_some(Unwatched { version: stored.version, allocs, earlier, follows_purge })
}

pub(super) fn describe<'h>(history: &'h History<'h>, job: &'h Job<'h>, unwatched: Unwatched<'h>) -> Finding<'h> {
    let Unwatched { version, allocs, earlier, follows_purge } = unwatched;
    let first = allocs[0];
    let (cause, after) = match follows_purge {
        true => ("purge", "the job had been purged"),
        false => ("failed system deployment", "an earlier one had failed"),
    };
    let message = format!("version {version} of job {} was rolled out with no deployment, after {after}", job.id);
    let placed = first.revisions.iter().rfind(|seen| seen.state.plan_index.is_some());
    Finding::new(Severity::Error, Subject { job_version: Some(version), ..Subject::job(job) }, message)
        .on_servers(history, first.created)
        .impact("Nomad does not wait for health, and would not revert. The job's status shows another version's deployment.")
        .advice(format!("check the allocations yourself: {}", command("job status", job.namespace, job.id)))
        .cause(cause)
        .sign("no_deployment_after", cause)
        .cite_revision(history, earlier.latest(), format!("the latest deployment, {}", earlier.short_id()))
        .cite_at(first.created, placed.copied(), format!("{} belongs to no deployment", first.short_id()))
        .concerning(allocs.into_iter().chain(history.allocs_at(&earlier.allocs)))
}
