//! The ways in which a running deployment stands still.

use nforensics_parsers::facts::{ClientStatus, DeploymentGroup, DeploymentSnapshot, HealthCheck, JobKind};
use nforensics_parsers::time::{Nanos, Time, format_duration};

use crate::history::{Alloc, Deployment, History, Job, Seen};
use crate::model::Severity;
use crate::rules::scheduling::rollout::{
    awaits_promotion, canaries, cite_state, deployment_arguments, is_outdated, stored_group, wanted, with_counters,
    written_by,
};
use crate::rules::scheduling::standing::{
    EVALS, ONE_MOMENT, evals_of, has_work_ahead, is_whole, job_of, kind_of, stop_source, was_drained,
};
use crate::rules::scheduling::waiting::{Wait, Watch};
use crate::rules::shared::is_live;
use crate::rules::{Answer, Finding, Need, Subject};
use crate::words::count;

/// One group of a running deployment that is short of healthy allocations.
struct Stall<'s, 'h> {
    history: &'h History<'h>,
    watch: &'s Watch<'h>,
    grace: Nanos,
    job: &'h Job<'h>,
    deployment: &'h Deployment<'h>,
    latest: Seen<'h, DeploymentSnapshot>,
    group: &'h DeploymentGroup,
}

pub(super) fn judge<'h>(
    history: &'h History<'h>,
    watch: &Watch<'h>,
    grace: Nanos,
    deployment: &'h Deployment<'h>,
) -> Answer<'h> {
    let latest = with_counters(deployment).ok_or(Need::Deployment(deployment.id))?;
    let job = job_of(history, deployment)?.ok_or(Need::Deployment(deployment.id))?;
    if is_outdated(history, job, deployment) {
        return Err(ONE_MOMENT);
    }
    let mut answer = Ok(None);
    for group in latest.value.groups.iter().filter(|group| group.healthy < wanted(group)) {
        let update = stored_group(job, deployment, &group.name).and_then(|group| group.update.as_ref());
        if update.is_some_and(|update| update.health_check == Some(HealthCheck::Manual)) {
            continue;
        }
        if latest.index.is_none() {
            return Err(Need::Deployment(deployment.id));
        }
        let stall = Stall { history, watch, grace, job, deployment, latest, group };
        for way in [
            Stall::miscounted,
            Stall::canaries_gone,
            Stall::verdict_overdue,
            Stall::past_deadline,
            Stall::nothing_placed,
        ] {
            match way(&stall) {
                Ok(Some(finding)) => return Ok(Some(finding)),
                Ok(None) => {}
                Err(need) => answer = answer.and(Err(need)),
            }
        }
    }
    answer
}

impl<'h> Stall<'_, 'h> {
    fn allocs(&self) -> impl Iterator<Item = &'h Alloc<'h>> {
        let (group, id) = (&*self.group.name, self.deployment.id);
        let is_member = move |alloc: &&Alloc<'_>| alloc.group == Some(group) && alloc.deployment_id == Some(id);
        self.history.allocs_at(&self.deployment.allocs).filter(is_member)
    }

    fn is_system(&self) -> bool {
        kind_of(self.history, self.job) == Some(JobKind::System)
    }

    /// The wait since the deployment last changed, or since `time` if that is later.
    fn wait_since(&self, time: Option<Time>) -> Result<(Option<Time>, Wait), Need<'h>> {
        let since =
            written_by(self.history, &self.latest).map(|written| time.map_or(written, |time| time.max(written)));
        Ok((since, self.watch.at_least(self.grace, since, &self.deployment.revisions)?))
    }

    fn is_unattended(&self) -> Result<bool, Need<'h>> {
        if self.job.evals.is_empty() { Err(EVALS) } else { Ok(!has_work_ahead(self.history, self.job)) }
    }

    fn finding(&self, since: Option<Time>, wait: &Wait, cause: &'static str, why: String) -> Finding<'h> {
        let group = self.group;
        let subject = Subject { group: Some(&group.name), ..Subject::deployment(self.deployment) };
        let finding =
            Finding::new(Severity::Error, subject, format!("the deployment neither goes on nor fails: {why}"))
                .on_servers(self.history, since)
                .lasting_until(None)
                .impact("Whatever waits for this rollout goes on waiting, and nothing is rolled back.")
                .advice(format!(
                    "submit a new version, or give this one up: nomad deployment fail {}",
                    deployment_arguments(self.deployment)
                ))
                .cause(cause)
                .doubt(wait.doubt);
        cite_state(finding, self.history.time_of_revision(&self.latest), self.latest)
    }

    fn miscounted(&self) -> Answer<'h> {
        // A verdict and the counter are written together, so only a verdict up to the deployment's index contradicts it.
        let verdict = |alloc: &'h Alloc<'h>| {
            let healthy = alloc.first_with(|state| {
                state.healthy == Some(true) && state.deployment_id.as_deref() == Some(self.deployment.id)
            });
            let still = alloc.latest().is_some_and(|latest| latest.state.healthy == Some(true));
            Some((alloc, healthy.filter(|seen| still && seen.index.is_some() && seen.index <= self.latest.index)?))
        };
        let healthy: Vec<_> = self.allocs().filter_map(verdict).collect();
        if healthy.len() <= self.group.healthy as usize {
            return Ok(None);
        }
        let (since, wait) = self.wait_since(None)?;
        let why =
            format!("it counts {} healthy, but {} got healthy", self.group.healthy, count(healthy.len(), "allocation"));
        let finding = self
            .finding(since, &wait, "miscounted", why)
            .sign("system_job_miscounted", self.is_system())
            .concerning(healthy.iter().map(|(alloc, _)| *alloc));
        Ok(Some(healthy.iter().take(5).fold(finding, |finding, (alloc, seen)| {
            finding.record(seen.time, [seen.source], format!("{} is healthy", alloc.short_id()))
        })))
    }

    fn canaries_gone(&self) -> Answer<'h> {
        let Some(canaries) = canaries(self.history, self.group).filter(|_| awaits_promotion(self.group)) else {
            return Ok(None);
        };
        let live = canaries.iter().filter(|canary| is_live(canary)).count();
        let drained: Vec<_> = canaries.into_iter().filter(|canary| was_drained(canary) && !is_live(canary)).collect();
        if live >= self.group.desired_canaries as usize || drained.is_empty() || !self.is_unattended()? {
            return Ok(None);
        }
        let (since, wait) = self.wait_since(drained.iter().filter_map(|canary| canary.stop_order()?.time).max())?;
        let why = format!(
            "drained canaries were not replaced, and for {} only {live} of {} have run",
            format_duration(wait.length),
            self.group.desired_canaries
        );
        let finding = self
            .finding(since, &wait, "canaries gone", why)
            .sign("drained_canaries", true)
            .concerning(drained.iter().copied());
        Ok(Some(drained.iter().take(5).fold(finding, |finding, canary| {
            let stop = canary.stop_order();
            finding.record(
                stop.and_then(|stop| stop.time),
                stop.map(stop_source),
                format!("canary {} is moved off its node", canary.short_id()),
            )
        })))
    }

    fn verdict_overdue(&self) -> Answer<'h> {
        if self.group.healthy.saturating_add(self.group.unhealthy) >= self.group.placed {
            return Ok(None);
        }
        let is_undecided = |alloc: &&'h Alloc<'h>| {
            is_live(alloc)
                && alloc.latest().is_some_and(|seen| {
                    seen.state.healthy.is_none() && seen.state.client_status == Some(ClientStatus::Running)
                })
        };
        // Each write to an undecided allocation may start its deadline again.
        let written = |alloc: &Alloc<'_>| {
            alloc.latest().and_then(|seen| seen.unchanged_until.and_then(|(_, time)| time).or(seen.time))
        };
        let undecided: Vec<_> = self.allocs().filter(is_undecided).collect();
        let Some(alloc) = undecided.iter().copied().min_by_key(|alloc| written(alloc)) else {
            return if self.allocs().next().is_none() { Err(Need::Allocs) } else { Ok(None) };
        };
        let update = stored_group(self.job, self.deployment, &self.group.name).and_then(|group| group.update.as_ref());
        let deadline = update.and_then(|update| update.healthy_deadline.value).ok_or(Need::Spec(alloc))?;
        let due = written(alloc).map(|written| written.plus(deadline));
        let wait = self.watch.at_least(self.grace, due, &self.deployment.revisions)?;
        let why = format!(
            "allocation {} has no health verdict {} after its healthy_deadline of {}",
            alloc.short_id(),
            format_duration(wait.length),
            format_duration(deadline)
        );
        let is_too_old = self.is_system() && self.history.client_release(alloc, None).at_least(1, 11, 0) == Some(false);
        let node = alloc.node_name.unwrap_or("its node");
        let finding = self
            .finding(due, &wait, "no verdict", why)
            .advice(if is_too_old {
                format!("upgrade the client on {node}: before 1.11 a client reports no health for a system job")
            } else {
                format!("check that the client on {node} is up and reaches the servers, since it gives the verdict")
            })
            .sign("system_job_on_old_client", is_too_old)
            .concerning(undecided)
            .record(
                written(alloc),
                alloc.latest().map(|seen| seen.source),
                format!("{} runs, with no verdict", alloc.short_id()),
            );
        Ok(Some(finding))
    }

    fn past_deadline(&self) -> Answer<'h> {
        // Releases differ in which group's deadline counts, so the latest is taken.
        let due = self.latest.groups.iter().filter_map(|group| group.require_progress_by).max();
        let Some(due) = due.filter(|_| self.group.require_progress_by.is_some()) else { return Ok(None) };
        if self.history.servers_observed_until().is_some_and(|until| until.surely_before(due))
            || has_work_ahead(self.history, self.job)
        {
            return Ok(None);
        }
        let (since, wait) = self.wait_since(Some(due))?;
        let why = format!("its progress deadline has been over for {}", format_duration(wait.length));
        let is_whole = self.allocs().any(is_whole);
        let finding = self.finding(since, &wait, "past its deadline", why).comparing_clocks().concerning(self.allocs());
        Ok(Some(finding.doubt((!is_whole).then_some("its allocations are not in the evidence"))))
    }

    /// The progress deadline starts with the first placement, so nothing ends this state.
    fn nothing_placed(&self) -> Answer<'h> {
        let found_no_node =
            || evals_of(self.history, self.job).any(|eval| !eval.latest().placement_failures.is_empty());
        if self.latest.groups.iter().any(|group| group.placed > 0) || !self.is_unattended()? || found_no_node() {
            return Ok(None);
        }
        let (since, wait) = self.wait_since(None)?;
        let why = format!("nothing has been placed for {}, and nothing is scheduled", format_duration(wait.length));
        Ok(Some(self.finding(since, &wait, "nothing placed", why)))
    }
}
