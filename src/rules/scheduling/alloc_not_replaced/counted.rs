//! Service and batch jobs, which want a number of allocations in each group.

use std::collections::BTreeMap;

use nforensics_parsers::facts::{
    AllocSnapshot, ClientStatus, DeploymentStatus, DesiredStatus, EvalSnapshot, GroupSpec, JobKind, JobSpec, JobState,
    KnownEvent,
};
use rustc_hash::FxHashMap;

use super::{Missing, Scene};
use crate::history::{Alloc, Deployment, History, Job, Seen, Watched};
use crate::model::Severity;
use crate::rules::shared::{
    Detected, EVALS, ONE_MOMENT, RESCHEDULED, Unjudged, alloc_command, command, current_version, evals_of, group_sets,
    is_live, is_streamed, is_triggered_by, kind_of, last_deployment, name_index, stopped_as, timed, waited,
};
use crate::rules::{Finding, Need, Subject};
use crate::words::count;

/// A group that runs fewer allocations than it should.
pub(super) struct Shortage<'h> {
    /// Those without a successor, oldest first.
    gone: Vec<&'h Alloc<'h>>,
    /// The last of them, and its newest snapshot.
    alloc: &'h Alloc<'h>,
    latest: Seen<'h, AllocSnapshot>,
    wanted: usize,
    short: usize,
    state: Seen<'h, JobState>,
    policy: Option<Policy>,
    /// Of the job file, if that gave the count.
    doubt: Option<&'static str>,
    followup: Option<Seen<'h, EvalSnapshot>>,
    wait: Option<Watched>,
}

/// Why Nomad does not try again, where that is by design.
#[derive(Clone, Copy)]
enum Policy {
    NoRescheduling,
    AttemptsUsed(u32),
    DeploymentFailed,
    DeploymentPaused,
}

/// How an allocation went, if it went in a way that calls for a replacement.
fn loss(alloc: &Alloc<'_>, kind: Option<JobKind>) -> Option<&'static str> {
    let state = &alloc.latest()?.value.state;
    let is_wanted = state.desired_status == Some(DesiredStatus::Run) || stopped_as(alloc, RESCHEDULED);
    match state.client_status? {
        _ if alloc.replaced_by.is_some() || state.canary => None,
        _ if state.desired_status == Some(DesiredStatus::Evict) => Some("was evicted"),
        ClientStatus::Lost => Some("was lost"),
        ClientStatus::Failed if is_wanted && kind != Some(JobKind::Batch) => Some("failed"),
        _ => None,
    }
}

/// It runs, may be running, or has done its batch work.
fn holds_place(alloc: &Alloc<'_>, kind: Option<JobKind>) -> bool {
    let is_done = kind == Some(JobKind::Batch) && alloc.client_status() == Some(ClientStatus::Complete);
    is_live(alloc) || alloc.client_status() == Some(ClientStatus::Unknown) || is_done && alloc.stop_order().is_none()
}

/// Not every source links an allocation to its replacement, which always takes over the name.
fn without_successor<'h>(allocs: &[&'h Alloc<'h>], kind: Option<JobKind>) -> Vec<&'h Alloc<'h>> {
    let mut newest = FxHashMap::default();
    for alloc in allocs {
        let known = newest.entry(alloc.name).or_insert(*alloc);
        if (holds_place(alloc, kind), alloc.create_index) >= (holds_place(known, kind), known.create_index) {
            *known = alloc;
        }
    }
    allocs.iter().copied().filter(|alloc| loss(alloc, kind).is_some() && newest[&alloc.name].id == alloc.id).collect()
}

/// Whether the group asks Nomad not to replace a lost allocation.
fn keeps_lost(job: &JobSpec, group: &str) -> bool {
    group_sets(job, group, "PreventRescheduleOnLost")
        || group_sets(job, group, "Disconnect.") && !group_sets(job, group, "Disconnect.Replace")
}

fn policy(alloc: &Alloc<'_>, group: &GroupSpec, deployment: Option<&Deployment<'_>>) -> Option<Policy> {
    let state = &alloc.latest()?.value.state;
    let limited = group.reschedule.filter(|policy| policy.unlimited == Some(false));
    let attempts = limited.and_then(|policy| policy.attempts).filter(|_| state.followup_eval.is_none());
    let halted = deployment.filter(|deployment| alloc.deployment_id == Some(deployment.id)).map(Deployment::status);
    match (attempts, halted) {
        _ if state.client_status != Some(ClientStatus::Failed) => None,
        (Some(0), _) => Some(Policy::NoRescheduling),
        (Some(attempts), _) if state.reschedules >= attempts => Some(Policy::AttemptsUsed(attempts)),
        (_, Some(DeploymentStatus::Failed)) => Some(Policy::DeploymentFailed),
        (_, Some(DeploymentStatus::Paused)) => Some(Policy::DeploymentPaused),
        _ => None,
    }
}

impl<'h> Scene<'h> {
    pub(super) fn in_groups(&self, job: &'h Job<'h>, kind: Option<JobKind>) -> Vec<Detected<'h, Missing<'h>>> {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        self.history.allocs_at(&job.allocs).for_each(|alloc| groups.entry(alloc.group).or_default().push(alloc));
        let detect = |allocs: &Vec<&'h Alloc<'h>>| {
            let Some(shortage) = shortage(self.history, job, kind, allocs)? else { return Ok(None) };
            let followup = shortage.latest.state.followup_eval.as_deref().map(|id| self.history.eval(id).ok_or(EVALS));
            let followup = followup.transpose()?.map(|eval| eval.latest());
            let wait = self.wait_of(job, &shortage)?;
            Ok(Some(Missing::InGroup(Shortage { followup, wait, ..shortage })))
        };
        groups.values().map(detect).collect()
    }

    /// How long nothing was scheduled. A dead job whose policy is spent needs no wait.
    fn wait_of(&self, job: &'h Job<'h>, shortage: &Shortage<'h>) -> Detected<'h, Watched> {
        let Shortage { alloc, latest, state, policy, doubt, .. } = shortage;
        let is_final = policy.is_some() && state.status.as_deref() == Some("dead");
        // A job file has no version, so a later submission may have changed the count.
        let was_resubmitted =
            state.submitted.zip(alloc.first_time()).is_none_or(|(submitted, placed)| placed.surely_before(submitted));
        if latest.index.is_none() && !is_final || doubt.is_some() && was_resubmitted {
            return Err(Unjudged(ONE_MOMENT));
        }
        if is_final {
            return Ok(None);
        }
        if policy.is_none() {
            let last_eval = evals_of(self.history, job).filter_map(|eval| eval.index).max().ok_or(EVALS)?;
            // That evaluation may have placed a replacement after the allocations were saved.
            if Some(last_eval) > self.allocs_until && !is_streamed(alloc) {
                return Err(Unjudged(ONE_MOMENT));
            }
        }
        Ok(Some(waited(self.history, self.wait, latest.time, &alloc.revisions)?))
    }
}

fn shortage<'h>(
    history: &'h History<'h>,
    job: &'h Job<'h>,
    kind: Option<JobKind>,
    allocs: &[&'h Alloc<'h>],
) -> Detected<'h, Shortage<'h>> {
    let deployment = last_deployment(history, job);
    // A deployment that is under way decides on replacements itself.
    let is_rolling =
        deployment.is_some_and(|last| !last.status().is_terminal() && last.status() != DeploymentStatus::Paused);
    let mut gone = without_successor(allocs, kind);
    let Some(sample) = gone.last().copied().filter(|_| !is_rolling) else { return Ok(None) };
    let lacks_job = Need::Job(job.namespace, job.id);
    let state = *job.states.last().filter(|state| state.stop.is_some() && kind.is_some()).ok_or(lacks_job)?;
    let from_file = || sample.spec().filter(|_| job.versions.is_empty()).map(|spec| (spec.job, spec.doubt()));
    let (spec, doubt) = current_version(job).map(|spec| (spec, None)).or_else(from_file).ok_or(lacks_job)?;
    // The job no longer has this group.
    let Some(group) = spec.value.groups.iter().find(|group| Some(&*group.name) == sample.group) else {
        return Ok(None);
    };
    let (wanted, keeps_lost) = (group.count.ok_or(lacks_job)?, keeps_lost(&spec, &group.name));
    gone.retain(|alloc| {
        let is_of_purged_job = alloc.create_index.is_some_and(|created| Some(created) < state.create_index);
        let was_scaled_away = name_index(alloc).is_some_and(|index| index >= wanted);
        !(is_of_purged_job || was_scaled_away || keeps_lost && alloc.client_status() == Some(ClientStatus::Lost))
    });
    let wanted = wanted as usize;
    let short = wanted.saturating_sub(allocs.iter().filter(|alloc| holds_place(alloc, kind)).count()).min(gone.len());
    let Some((alloc, latest)) = gone.last().filter(|_| short > 0).and_then(|alloc| Some((*alloc, alloc.latest()?)))
    else {
        return Ok(None);
    };
    let policy = policy(alloc, group, deployment);
    Ok(Some(Shortage { gone, alloc, latest, wanted, short, state, policy, doubt, followup: None, wait: None }))
}

pub(super) fn describe<'h>(history: &'h History<'h>, job: &'h Job<'h>, shortage: Shortage<'h>) -> Finding<'h> {
    let Shortage { gone, alloc, latest, wanted, short, state, policy, doubt, followup, wait } = shortage;
    let kind = kind_of(history, job);
    let (cause, why) = match policy {
        Some(Policy::NoRescheduling) => ("no rescheduling", "the group allows no rescheduling".into()),
        Some(Policy::AttemptsUsed(all)) => {
            ("attempts used", format!("the group has used up its {}", count(all, "reschedule attempt")))
        }
        Some(Policy::DeploymentFailed) => ("deployment failed", "its deployment has failed".into()),
        Some(Policy::DeploymentPaused) => ("deployment paused", "its deployment is paused".into()),
        None => {
            ("nothing scheduled", format!("nothing is scheduled{}", timed("after", wait.map(|wait| wait.gap.nanos))))
        }
    };
    let (id, how) = (alloc.short_id(), loss(alloc, kind).unwrap_or_default());
    let evaluate = command("job eval -force-reschedule", job.namespace, job.id);
    let reconnected = latest.state.was_disconnected || alloc.tasks.iter().any(|task| task.has(KnownEvent::Reconnected));
    let timer = followup.filter(|eval| is_triggered_by(eval, "max-disconnect-timeout"));
    let message = format!("alloc {id} of job {} {how} and is not replaced: {why}", job.id);
    let (left, all) = (wanted - short, count(wanted, "allocation"));
    let is_evicted = latest.state.desired_status == Some(DesiredStatus::Evict);
    Finding::new(Severity::Error, Subject { group: alloc.group, ..Subject::job(job) }, message)
        .on_servers(history, latest.time.or_else(|| alloc.last_time()))
        .lasting_until(None)
        .impact(format!("Until someone acts, the group runs at most {left} of {all}."))
        .advice(match latest.state.client_status {
            Some(ClientStatus::Failed) => {
                format!("fix what made it fail ({}), then run: {evaluate}", alloc_command("status", alloc))
            }
            _ => format!("run the scheduler again: {evaluate}"),
        })
        .cause(cause)
        .doubt(doubt)
        .doubt(wait.and_then(|wait| wait.doubt))
        .sign("waits_on_disconnect_timer", policy.is_none() && reconnected && timer.is_some())
        .sign("evicted_batch", kind == Some(JobKind::Batch) && is_evicted)
        .concerning(gone)
        .cite(latest, format!("{id} {how}, and has no replacement"))
        .cite_undated(timer, "its follow-up evaluation is only the timer of an earlier disconnect")
        .cite_undated(state, "nobody stopped this job")
}
