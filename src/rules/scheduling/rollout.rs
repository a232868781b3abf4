//! What the rules on deployments share.

use nforensics_parsers::facts::{DeploymentGroup, DeploymentSnapshot, GroupSpec};
use nforensics_parsers::time::Time;

use crate::history::{Alloc, Deployment, History, Job, Seen};
use crate::rules::Finding;
use crate::rules::shared::{Detected, ONE_MOMENT, Unjudged, is_live, is_stopped, is_whole, last_deployment};

/// The newest revision that has the counters; a row of `nomad deployment list` has none.
pub(super) fn with_counters<'h>(deployment: &Deployment<'h>) -> Option<Seen<'h, DeploymentSnapshot>> {
    let status = deployment.status();
    deployment.revisions.iter().rfind(|revision| revision.status == status && !revision.groups.is_empty()).copied()
}

pub(super) fn awaits_promotion(group: &DeploymentGroup) -> bool {
    group.desired_canaries > 0 && !group.promoted
}

/// How many healthy allocations the group needs before it can go on.
pub(super) fn wanted(group: &DeploymentGroup) -> u32 {
    if awaits_promotion(group) { group.desired_canaries } else { group.desired }
}

/// The group's canaries, if the evidence shows them all.
pub(super) fn canaries<'h>(history: &'h History<'h>, group: &DeploymentGroup) -> Option<Vec<&'h Alloc<'h>>> {
    let known = |id: &str| history.alloc(id).filter(|alloc| alloc.latest().is_some());
    group.placed_canaries.iter().map(|id| known(id)).collect::<Option<Vec<_>>>().filter(|canaries| !canaries.is_empty())
}

/// The latest time at which a revision can have been written, so that a wait counted from it is never too long.
pub(super) fn written_by(history: &History<'_>, revision: &Seen<'_, DeploymentSnapshot>) -> Option<Time> {
    revision.time.or_else(|| history.time_from_index(revision.index?))
}

/// The group in the job version that is being rolled out.
pub(super) fn stored_group<'h>(job: &Job<'h>, deployment: &Deployment<'_>, group: &str) -> Option<&'h GroupSpec> {
    let version = job.version(deployment.job_version?, deployment.job_create_index)?;
    version.value.groups.iter().find(|spec| &*spec.name == group)
}

/// Whether other objects show that an unfinished deployment has moved on since it was saved.
pub(super) fn is_outdated(history: &History<'_>, job: &Job<'_>, deployment: &Deployment<'_>) -> bool {
    let latest = deployment.latest();
    let is_superseded = last_deployment(history, job).is_some_and(|last| last.id != deployment.id)
        || deployment.job_version.is_some()
            && job.states.last().is_some_and(|state| state.version > deployment.job_version);
    if is_superseded || is_stopped(history, job) {
        return true;
    }
    let allocs = || history.allocs_at(&deployment.allocs);
    let was_promoted = |canary: &&Alloc<'_>| {
        is_live(canary) && canary.latest().is_some_and(|seen| seen.index > latest.index && !seen.state.canary)
    };
    let is_ahead = |group: &DeploymentGroup| {
        let judged = || {
            let of_group = allocs().filter(|alloc| alloc.group == Some(&group.name));
            of_group.filter_map(|alloc| alloc.first_with(|state| state.healthy.is_some()))
        };
        judged().count() > group.healthy as usize + group.unhealthy as usize
            && judged().any(|seen| seen.index > latest.index)
            || awaits_promotion(group) && canaries(history, group).iter().flatten().any(was_promoted)
    };
    latest.index.is_some()
        && (allocs().any(|alloc| is_whole(alloc) && alloc.create_index > latest.index)
            || latest.groups.iter().any(is_ahead))
}

/// A purge deletes a running deployment, and the event stream reports no end for it. That is nothing to judge.
pub(super) fn lacks_if_outdated<'h, T>(deployment: &Deployment<'_>) -> Detected<'h, T> {
    if deployment.latest().source.is_streamed() { Ok(None) } else { Err(Unjudged(ONE_MOMENT)) }
}

/// Cites a deployment's status with the counters of the groups that are not done.
pub(super) fn cite_state<'h>(
    finding: Finding<'h>,
    time: Option<Time>,
    state: Seen<'h, DeploymentSnapshot>,
) -> Finding<'h> {
    let counters = |group: &DeploymentGroup| {
        let DeploymentGroup { name, placed, healthy, unhealthy, .. } = group;
        format!("{name} has {placed} placed, {healthy} healthy, {unhealthy} unhealthy")
    };
    let unfinished =
        state.value.groups.iter().filter(|group| group.healthy < group.desired || awaits_promotion(group)).take(3);
    // In JSON they are part of the one record; CLI text has a row for each group.
    if state.index.is_some() {
        let notes: Vec<_> = std::iter::once(state.description.to_string()).chain(unfinished.map(counters)).collect();
        return finding.record(time, [state.source], notes.join("; "));
    }
    let finding = finding.record(time, [state.source], &*state.description);
    finding.cite_each(unfinished, |finding, group| finding.record(None, [state.at(&group.cite)], counters(group)))
}
