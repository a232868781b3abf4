//! Service and batch jobs, which want a number of allocations in each group.

use std::collections::BTreeMap;

use nforensics_parsers::facts::{
    ClientStatus, DeploymentStatus, DesiredStatus, GroupSpec, JobKind, JobSpec, KnownEvent,
};
use nforensics_parsers::time::format_duration;
use rustc_hash::FxHashMap;

use super::Scene;
use crate::history::{Alloc, Deployment, Job};
use crate::model::Severity;
use crate::rules::scheduling::standing::{
    EVALS, ONE_MOMENT, RESCHEDULED, current_version, evals_of, group_sets, is_stream, is_triggered_by, job_arguments,
    name_index,
};
use crate::rules::shared::{is_live, stopped_as};
use crate::rules::{Answer, Finding, Need, Subject};
use crate::words::count;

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

/// Whether the group asks Nomad not to replace a lost allocation.
fn keeps_lost(job: &JobSpec, group: &str) -> bool {
    group_sets(job, group, "PreventRescheduleOnLost")
        || group_sets(job, group, "Disconnect.") && !group_sets(job, group, "Disconnect.Replace")
}

/// Why Nomad does not try again, if that is by design.
fn explanation(alloc: &Alloc<'_>, group: &GroupSpec, deployment: Option<&Deployment<'_>>) -> Option<String> {
    let state = &alloc.latest()?.value.state;
    let policy = group.reschedule.filter(|policy| policy.unlimited == Some(false));
    let attempts = policy.and_then(|policy| policy.attempts).filter(|_| state.followup_eval.is_none());
    let halted = deployment.filter(|deployment| alloc.deployment_id == Some(deployment.id)).map(Deployment::status);
    match (attempts, halted) {
        _ if state.client_status != Some(ClientStatus::Failed) => None,
        (Some(0), _) => Some("the group allows no rescheduling".into()),
        (Some(attempts), _) if state.reschedules >= attempts => {
            Some(format!("the group has used up its {}", count(attempts, "reschedule attempt")))
        }
        (_, Some(DeploymentStatus::Failed)) => Some("its deployment has failed".into()),
        (_, Some(DeploymentStatus::Paused)) => Some("its deployment is paused".into()),
        _ => None,
    }
}

impl<'h> Scene<'h> {
    pub(super) fn judge_groups(&self, job: &'h Job<'h>, kind: Option<JobKind>) -> Vec<Answer<'h>> {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        self.history.allocs_at(&job.allocs).for_each(|alloc| groups.entry(alloc.group).or_default().push(alloc));
        groups.values().map(|allocs| self.judge_group(job, kind, allocs)).collect()
    }

    fn judge_group(&self, job: &'h Job<'h>, kind: Option<JobKind>, allocs: &[&'h Alloc<'h>]) -> Answer<'h> {
        let history = self.history;
        let mut gone: Vec<_> = allocs.iter().filter_map(|alloc| Some((*alloc, loss(alloc, kind)?))).collect();
        let deployment = job.deployments.last().map(|at| &history.deployments[*at]);
        if gone.is_empty()
            || deployment
                .is_some_and(|latest| !latest.status().is_terminal() && latest.status() != DeploymentStatus::Paused)
        {
            return Ok(None);
        }
        let holds_place = |alloc: &Alloc<'_>| {
            is_live(alloc)
                || alloc.client_status() == Some(ClientStatus::Unknown)
                || kind == Some(JobKind::Batch)
                    && alloc.client_status() == Some(ClientStatus::Complete)
                    && alloc.stop_order().is_none()
        };
        // Not every source links an allocation to its replacement, which always takes over the name.
        let mut newest = FxHashMap::default();
        for alloc in allocs {
            let known = newest.entry(alloc.name).or_insert(*alloc);
            if (holds_place(alloc), alloc.create_index) >= (holds_place(known), known.create_index) {
                *known = alloc;
            }
        }
        gone.retain(|(alloc, _)| newest.get(&alloc.name).is_some_and(|newest| newest.id == alloc.id));
        let Some((sample, _)) = gone.last() else { return Ok(None) };

        let lacks_job = Need::Job(job.namespace, job.id);
        let state = job.states.last().filter(|state| state.stop.is_some() && kind.is_some()).ok_or(lacks_job)?;
        let from_file = || sample.spec().filter(|_| job.versions.is_empty());
        let (spec, doubt) = match current_version(job) {
            Some(spec) => (spec, None),
            None => from_file().map(|spec| (spec.job, spec.doubt())).ok_or(lacks_job)?,
        };
        let Some(group) = spec.value.groups.iter().find(|group| Some(&*group.name) == sample.group) else {
            return Ok(None);
        };
        let wanted = group.count.ok_or(lacks_job)?;
        let live = allocs.iter().filter(|alloc| holds_place(alloc)).count();
        let keeps_lost = keeps_lost(&spec, &group.name);
        gone.retain(|(alloc, _)| {
            let is_of_purged_job = alloc.create_index.is_some_and(|created| Some(created) < state.create_index);
            name_index(alloc).is_none_or(|index| index < wanted)
                && !is_of_purged_job
                && !(keeps_lost && alloc.client_status() == Some(ClientStatus::Lost))
        });
        let Some(&(alloc, how)) = gone.last().filter(|_| live < wanted as usize) else { return Ok(None) };
        let latest = alloc.latest().ok_or(Need::Allocs)?;

        let why = explanation(alloc, group, deployment);
        let is_dead = state.status.as_deref() == Some("dead");
        // A job file has no version, so a later submission may have changed the count.
        let was_resubmitted =
            state.submitted.zip(alloc.first_time()).is_none_or(|(submitted, placed)| placed.surely_before(submitted));
        if latest.index.is_none() && (!is_dead || why.is_none()) || doubt.is_some() && was_resubmitted {
            return Err(ONE_MOMENT);
        }
        let followup =
            latest.value.state.followup_eval.as_deref().map(|id| history.eval(id).ok_or(EVALS)).transpose()?;
        let last_eval = evals_of(history, job).filter_map(|eval| eval.latest().index).max();
        let wait = if why.is_some() && is_dead {
            None
        } else {
            if why.is_none() && last_eval.is_none() {
                return Err(EVALS);
            }
            if last_eval > self.allocs_until
                && why.is_none()
                && !alloc.revisions.iter().any(|seen| is_stream(seen.source))
            {
                return Err(ONE_MOMENT);
            }
            Some(self.watch.at_least(self.wait, latest.time, &alloc.revisions)?)
        };

        let why_not = why.clone().unwrap_or_else(|| {
            let waited =
                wait.as_ref().map_or_else(String::new, |wait| format!(" after {}", format_duration(wait.length)));
            format!("nothing is scheduled{waited}")
        });
        let message = format!("allocation {} {how} and is not replaced: {why_not}", alloc.short_id());
        let reconnected = latest.state.was_disconnected
            || alloc.tasks.iter().any(|task| task.events_of(KnownEvent::Reconnected).next().is_some());
        let timer = followup.map(|eval| eval.latest()).filter(|eval| is_triggered_by(eval, "max-disconnect-timeout"));
        let short = gone.len().min(wanted as usize - live);
        let finding = Finding::new(Severity::Error, Subject { group: alloc.group, ..Subject::job(job) }, message)
            .on_servers(history, latest.time.or_else(|| alloc.last_time()))
            .lasting_until(None)
            .impact(format!(
                "Until someone acts, the group runs at most {} of {}.",
                wanted as usize - short,
                count(wanted, "allocation")
            ))
            .advice(format!(
                "mend the cause, then: nomad job eval -force-reschedule {}",
                job_arguments(job.namespace, job.id)
            ))
            .cause(why.as_deref().unwrap_or_default())
            .doubt(doubt)
            .doubt(wait.and_then(|wait| wait.doubt))
            .sign("waits_on_disconnect_timer", why.is_none() && reconnected && timer.is_some())
            .sign(
                "evicted_batch",
                kind == Some(JobKind::Batch) && latest.state.desired_status == Some(DesiredStatus::Evict),
            )
            .concerning(gone.iter().map(|(alloc, _)| *alloc))
            .record(latest.time, [latest.source], format!("{} {how}, and has no successor", alloc.short_id()))
            .record(
                None,
                timer.map(|timer| timer.source),
                "its follow-up is only the timer of an earlier disconnection",
            )
            .record(None, [state.source], "the job is not stopped");
        Ok(Some(finding))
    }
}
