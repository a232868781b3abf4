//! The ways in which a running deployment stands still.

use nforensics_parsers::facts::{
    AllocSnapshot, ClientStatus, DeploymentGroup, DeploymentSnapshot, DeploymentStatus, HealthCheck, JobKind,
    UpdateSpec,
};
use nforensics_parsers::time::{Nanos, Time, format_duration};

use crate::history::{Alloc, Deployment, History, Job, Seen, Watched};
use crate::model::Severity;
use crate::rules::scheduling::rollout::{
    awaits_promotion, canaries, cite_state, is_outdated, lacks_if_outdated, stored_group, wanted, with_counters,
    written_by,
};
use crate::rules::shared::{
    Detected, EVALS, Unjudged, Unseen, deployment_command, evals_of, first_found, has_work_ahead, is_live, is_whole,
    job_of, kind_of, of_job, stop_record, waited, was_drained,
};
use crate::rules::{Finding, Need, Subject};
use crate::words::count;

/// One group of a running deployment that is short of healthy allocations.
#[derive(Clone, Copy)]
struct Behind<'h> {
    history: &'h History<'h>,
    job: &'h Job<'h>,
    deployment: &'h Deployment<'h>,
    latest: Seen<'h, DeploymentSnapshot>,
    group: &'h DeploymentGroup,
}

/// A state that is a stall if it lasts.
enum Stall<'h> {
    /// These allocations are healthy, which is more than the deployment counts.
    Miscounted(Vec<(&'h Alloc<'h>, Seen<'h, AllocSnapshot>)>),
    CanariesGone {
        drained: Vec<&'h Alloc<'h>>,
        live: usize,
    },
    /// With the one that has waited longest.
    NoVerdict {
        undecided: Vec<&'h Alloc<'h>>,
        oldest: &'h Alloc<'h>,
        deadline: Nanos,
    },
    PastDeadline,
    NothingPlaced,
}

/// A stall with the time from which it counts.
type Found<'h> = Result<Option<(Stall<'h>, Option<Time>)>, Need<'h>>;

pub(super) struct Stalled<'h> {
    behind: Behind<'h>,
    stall: Stall<'h>,
    since: Option<Time>,
    wait: Watched,
}

pub(super) fn detect<'h>(
    history: &'h History<'h>,
    deployment: &'h Deployment<'h>,
    grace: Nanos,
) -> Detected<'h, Stalled<'h>> {
    if deployment.status() != DeploymentStatus::Running {
        return Ok(None);
    }
    let lacks_deployment = Need::Deployment(deployment.id);
    let (latest, job) = with_counters(deployment).zip(job_of(history, deployment)).ok_or(lacks_deployment)?;
    if is_outdated(history, job, deployment) {
        return lacks_if_outdated(deployment);
    }
    let short = latest.value.groups.iter().filter(|group| group.healthy < wanted(group));
    let mut groups: Vec<_> = short.map(|group| Behind { history, job, deployment, latest, group }).collect();
    // With manual health, the deployment waits for a person.
    groups.retain(|behind| behind.update().is_none_or(|update| update.health_check != Some(HealthCheck::Manual)));
    // CLI text does not show since when it has stood still.
    if latest.index.is_none() && !groups.is_empty() {
        return Err(Unjudged(lacks_deployment));
    }
    let ways =
        [Behind::miscounted, Behind::canaries_gone, Behind::no_verdict, Behind::past_deadline, Behind::nothing_placed];
    first_found(groups.into_iter().flat_map(|behind| ways.map(|way| behind.if_lasting(way(&behind), grace))))
}

impl<'h> Behind<'h> {
    fn if_lasting(self, found: Found<'h>, grace: Nanos) -> Detected<'h, Stalled<'h>> {
        let Some((stall, since)) = found? else { return Ok(None) };
        match waited(self.history, grace, since, &self.deployment.revisions) {
            Ok(wait) => Ok(Some(Stalled { behind: self, stall, since, wait })),
            // The evidence ends before anything was due, as it does in the middle of a healthy rollout.
            Err(need) if since > self.history.servers_observed_until() => Err(Unseen(need)),
            Err(need) => Err(Unjudged(need)),
        }
    }

    fn allocs(&self) -> impl Iterator<Item = &'h Alloc<'h>> {
        let (group, id) = (&*self.group.name, self.deployment.id);
        let is_member = move |alloc: &&Alloc<'_>| alloc.group == Some(group) && alloc.deployment_id == Some(id);
        self.history.allocs_at(&self.deployment.allocs).filter(is_member)
    }

    fn update(&self) -> Option<&'h UpdateSpec> {
        stored_group(self.job, self.deployment, &self.group.name)?.update.as_ref()
    }

    /// When the deployment last changed, or `time` if that is later.
    fn since(&self, time: Option<Time>) -> Option<Time> {
        written_by(self.history, &self.latest).and_then(|written| time.max(Some(written)))
    }

    fn is_unattended(&self) -> Result<bool, Need<'h>> {
        if self.job.evals.is_empty() { Err(EVALS) } else { Ok(!has_work_ahead(self.history, self.job)) }
    }

    fn miscounted(&self) -> Found<'h> {
        // A verdict and the counter are written together, so only a verdict up to the deployment's index contradicts it.
        let verdict = |alloc: &'h Alloc<'h>| {
            let healthy = alloc.first_with(|state| {
                state.healthy == Some(true) && state.deployment_id.as_deref() == Some(self.deployment.id)
            });
            let still = alloc.latest().is_some_and(|latest| latest.state.healthy == Some(true));
            Some((alloc, healthy.filter(|seen| still && seen.index.is_some() && seen.index <= self.latest.index)?))
        };
        let healthy: Vec<_> = self.allocs().filter_map(verdict).collect();
        Ok((healthy.len() > self.group.healthy as usize).then(|| (Stall::Miscounted(healthy), self.since(None))))
    }

    fn canaries_gone(&self) -> Found<'h> {
        let canaries = canaries(self.history, self.group).filter(|_| awaits_promotion(self.group)).unwrap_or_default();
        let (live, mut drained): (Vec<_>, Vec<_>) = canaries.into_iter().partition(|canary| is_live(canary));
        drained.retain(|canary| was_drained(canary));
        let is_stall =
            live.len() < self.group.desired_canaries as usize && !drained.is_empty() && self.is_unattended()?;
        let since = self.since(drained.iter().filter_map(|canary| canary.stop_order()?.time).max());
        Ok(is_stall.then_some((Stall::CanariesGone { drained, live: live.len() }, since)))
    }

    fn no_verdict(&self) -> Found<'h> {
        // Every allocation has its verdict.
        if self.group.healthy.saturating_add(self.group.unhealthy) >= self.group.placed {
            return Ok(None);
        }
        let is_undecided = |seen: Seen<'_, AllocSnapshot>| {
            seen.state.healthy.is_none() && seen.state.client_status == Some(ClientStatus::Running)
        };
        let undecided: Vec<_> =
            self.allocs().filter(|alloc| is_live(alloc) && alloc.latest().is_some_and(is_undecided)).collect();
        let Some(oldest) = undecided.iter().copied().min_by_key(|alloc| last_written(alloc)) else {
            let lacks_allocs = self.allocs().next().is_none() && !self.history.shows_stored_allocs();
            return if lacks_allocs { Err(Need::Allocs) } else { Ok(None) };
        };
        let deadline = self.update().and_then(|update| update.healthy_deadline.value).ok_or(Need::Spec(oldest))?;
        // Each write to an undecided allocation may start its deadline again.
        let due = last_written(oldest).map(|time| time.plus(deadline));
        Ok(Some((Stall::NoVerdict { undecided, oldest, deadline }, due)))
    }

    fn past_deadline(&self) -> Found<'h> {
        // Versions differ in which group's deadline counts, so the latest is taken.
        let due = self.latest.groups.iter().filter_map(|group| group.require_progress_by).max();
        let is_ahead = |due: Time| self.history.servers_observed_until().is_some_and(|until| until.surely_before(due));
        let is_past = self.group.require_progress_by.and(due).is_some_and(|due| !is_ahead(due));
        Ok((is_past && !has_work_ahead(self.history, self.job)).then(|| (Stall::PastDeadline, self.since(due))))
    }

    /// The progress deadline starts with the first placement, so nothing ends this state.
    fn nothing_placed(&self) -> Found<'h> {
        // That is for `placement-blocked`.
        let found_no_node = || evals_of(self.history, self.job).any(|eval| !eval.placement_failures.is_empty());
        let is_stall =
            self.latest.groups.iter().all(|group| group.placed == 0) && self.is_unattended()? && !found_no_node();
        Ok(is_stall.then(|| (Stall::NothingPlaced, self.since(None))))
    }
}

impl<'h> Stalled<'h> {
    pub fn describe(self) -> Finding<'h> {
        let Self { behind: behind @ Behind { history, job, deployment, latest, group }, stall, since, wait } = self;
        let (length, is_system) = (format_duration(wait.gap.nanos), kind_of(history, job) == Some(JobKind::System));
        let subject = Subject { group: Some(&group.name), ..Subject::deployment(deployment) };
        let stuck = |cause: &str, why: String| {
            let message = format!("the deployment{} is stuck: {why}", of_job(subject.job));
            let fail = deployment_command("fail", deployment);
            let finding = Finding::new(Severity::Error, subject, message)
                .on_servers(history, since)
                .lasting_until(None)
                .impact("It neither continues nor fails. Scripts keep waiting for it, and nothing is reverted.")
                .advice(format!("submit the job again, or fail the deployment: {fail}"))
                .cause(cause);
            cite_state(finding, history.time_of_revision(&latest), latest)
        };
        let finding = match stall {
            Stall::Miscounted(healthy) => {
                let allocs = count(healthy.len(), "allocation");
                stuck("miscounted", format!("it counts {} healthy, but {allocs} got healthy", group.healthy))
                    .sign("system_job_miscounted", is_system)
                    .concerning(healthy.iter().map(|(alloc, _)| *alloc))
                    .cite_each(healthy.iter().take(5), |finding, (alloc, seen)| {
                        finding.cite(*seen, format!("{} is healthy", alloc.short_id()))
                    })
            }
            Stall::CanariesGone { drained, live } => {
                let all = group.desired_canaries;
                let why = format!("drained canaries were not replaced, and only {live} of {all} have run for {length}");
                stuck("canaries gone", why)
                    .sign("drained_canaries", true)
                    .cite_each(drained.iter().take(5), |finding, canary| {
                        finding.cite(stop_record(canary), format!("canary {} is drained", canary.short_id()))
                    })
                    .concerning(drained)
            }
            Stall::NoVerdict { undecided, oldest, deadline } => {
                let (id, node, deadline) =
                    (oldest.short_id(), oldest.node_name.unwrap_or("its node"), format_duration(deadline));
                let is_too_old = is_system && history.client_release(oldest, None).at_least(1, 11, 0) == Some(false);
                let why = format!(
                    "alloc {id} is neither healthy nor unhealthy {length} after its healthy_deadline of {deadline}"
                );
                let advice = if is_too_old {
                    format!("upgrade the client on {node}: before 1.11, a client reports no health for a system job")
                } else {
                    format!("check that the client on {node} is up and reaches the servers; it reports the health")
                };
                stuck("no verdict", why)
                    .advice(advice)
                    .sign("system_job_on_old_client", is_too_old)
                    .concerning(undecided)
                    .cite_at(last_written(oldest), oldest.latest(), format!("{id} runs, and its health is not set"))
            }
            Stall::PastDeadline => {
                stuck("past its deadline", format!("its progress deadline has been over for {length}"))
                    .comparing_clocks(true)
                    .concerning(behind.allocs())
                    .doubt_if(!behind.allocs().any(is_whole), "its allocations are not in the evidence")
            }
            Stall::NothingPlaced => {
                stuck("nothing placed", format!("nothing has been placed for {length}, and nothing is scheduled"))
            }
        };
        finding.doubt(wait.doubt)
    }
}

fn last_written(alloc: &Alloc<'_>) -> Option<Time> {
    alloc.latest()?.last_written()
}
