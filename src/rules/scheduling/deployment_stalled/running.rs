//! The ways in which a running deployment stands still.

use nforensics_parsers::facts::{
    AllocSnapshot, ClientStatus, DeploymentGroup, DeploymentSnapshot, HealthCheck, JobKind, UpdateSpec,
};
use nforensics_parsers::time::{Nanos, Time, format_duration};

use crate::history::{Alloc, Deployment, History, Job, Seen};
use crate::model::Severity;
use crate::rules::scheduling::rollout::{
    awaits_promotion, canaries, cite_state, is_outdated, lacks_if_outdated, stored_group, wanted, with_counters,
    written_by,
};
use crate::rules::scheduling::standing::{
    EVALS, evals_of, has_work_ahead, is_whole, job_of, kind_of, stop_record, waited, was_drained,
};
use crate::rules::scheduling::wording::{deployment_command, of_job};
use crate::rules::shared::is_live;
use crate::rules::{Finding, Need, Outcomes, Subject};
use crate::words::count;

/// One group of a running deployment that is short of healthy allocations.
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

pub(super) fn judge<'h>(
    history: &'h History<'h>,
    grace: Nanos,
    deployment: &'h Deployment<'h>,
    out: &mut Outcomes<'h>,
) {
    let groups = match groups_behind(history, deployment) {
        Ok(groups) => groups.unwrap_or_default(),
        Err(need) => return out.cannot_tell(need),
    };
    let (mut unjudged, mut unseen) = (None, None);
    let ways =
        [Behind::miscounted, Behind::canaries_gone, Behind::no_verdict, Behind::past_deadline, Behind::nothing_placed];
    for (behind, found) in groups.iter().flat_map(|behind| ways.map(|way| (behind, way(behind)))) {
        match found.map(|found| {
            found.map(|(stall, since)| (stall, since, waited(history, grace, since, &deployment.revisions)))
        }) {
            Ok(None) => {}
            Ok(Some((stall, since, Ok(wait)))) => {
                return out.found(behind.describe(stall, wait.gap.nanos).on_servers(history, since).doubt(wait.doubt));
            }
            // The evidence ends before anything was due, as it does in the middle of a healthy rollout.
            Ok(Some((_, since, Err(need)))) if since > history.servers_observed_until() => {
                unseen = unseen.or(Some(need))
            }
            Ok(Some((.., Err(need)))) | Err(need) => unjudged = unjudged.or(Some(need)),
        }
    }
    match (unjudged, unseen) {
        (Some(need), _) => out.cannot_tell(need),
        (None, Some(need)) => out.cannot_see(need),
        (None, None) => out.clear(),
    }
}

fn groups_behind<'h>(
    history: &'h History<'h>,
    deployment: &'h Deployment<'h>,
) -> Result<Option<Vec<Behind<'h>>>, Need<'h>> {
    let lacks_deployment = Need::Deployment(deployment.id);
    let latest = with_counters(deployment).ok_or(lacks_deployment)?;
    let job = job_of(history, deployment)?.ok_or(lacks_deployment)?;
    if is_outdated(history, job, deployment) {
        return lacks_if_outdated(deployment);
    }
    let short = latest.value.groups.iter().filter(|group| group.healthy < wanted(group));
    let mut groups: Vec<_> = short.map(|group| Behind { history, job, deployment, latest, group }).collect();
    // With manual health, the deployment waits for a person.
    groups.retain(|behind| behind.update().is_none_or(|update| update.health_check != Some(HealthCheck::Manual)));
    // CLI text does not show since when it has stood still.
    if latest.index.is_none() && !groups.is_empty() { Err(lacks_deployment) } else { Ok(Some(groups)) }
}

impl<'h> Behind<'h> {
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
        Ok(Some((
            Stall::NoVerdict { undecided, oldest, deadline },
            last_written(oldest).map(|time| time.plus(deadline)),
        )))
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
        let found_no_node =
            || evals_of(self.history, self.job).any(|eval| !eval.latest().placement_failures.is_empty());
        let is_stall =
            self.latest.groups.iter().all(|group| group.placed == 0) && self.is_unattended()? && !found_no_node();
        Ok(is_stall.then(|| (Stall::NothingPlaced, self.since(None))))
    }

    fn stuck(&self, cause: &'static str, why: &str) -> Finding<'h> {
        let subject = Subject { group: Some(&self.group.name), ..Subject::deployment(self.deployment) };
        let finding =
            Finding::new(Severity::Error, subject, format!("the deployment{} is stuck: {why}", of_job(subject.job)))
                .lasting_until(None)
                .impact("It neither continues nor fails. Scripts keep waiting for it, and nothing is reverted.")
                .advice(format!(
                    "submit the job again, or fail the deployment: {}",
                    deployment_command("fail", self.deployment)
                ))
                .cause(cause);
        cite_state(finding, self.history.time_of_revision(&self.latest), self.latest)
    }

    fn describe(&self, stall: Stall<'h>, length: Nanos) -> Finding<'h> {
        let (length, is_system) = (format_duration(length), kind_of(self.history, self.job) == Some(JobKind::System));
        match stall {
            Stall::Miscounted(healthy) => self
                .stuck(
                    "miscounted",
                    &format!(
                        "it counts {} healthy, but {} got healthy",
                        self.group.healthy,
                        count(healthy.len(), "allocation")
                    ),
                )
                .sign("system_job_miscounted", is_system)
                .concerning(healthy.iter().map(|(alloc, _)| *alloc))
                .cite_each(healthy.iter().take(5), |finding, (alloc, seen)| {
                    finding.cite(*seen, format!("{} is healthy", alloc.short_id()))
                }),
            Stall::CanariesGone { drained, live } => self
                .stuck(
                    "canaries gone",
                    &format!(
                        "drained canaries were not replaced, and only {live} of {} have run for {length}",
                        self.group.desired_canaries
                    ),
                )
                .sign("drained_canaries", true)
                .cite_each(drained.iter().take(5), |finding, canary| {
                    finding.cite(stop_record(canary), format!("canary {} is drained", canary.short_id()))
                })
                .concerning(drained),
            Stall::NoVerdict { undecided, oldest, deadline } => {
                let (id, node, deadline) =
                    (oldest.short_id(), oldest.node_name.unwrap_or("its node"), format_duration(deadline));
                let is_too_old =
                    is_system && self.history.client_release(oldest, None).at_least(1, 11, 0) == Some(false);
                self.stuck(
                    "no verdict",
                    &format!(
                        "alloc {id} is neither healthy nor unhealthy {length} after its healthy_deadline of {deadline}"
                    ),
                )
                .advice(match is_too_old {
                    true => format!(
                        "upgrade the client on {node}: before 1.11, a client reports no health for a system job"
                    ),
                    false => {
                        format!("check that the client on {node} is up and reaches the servers; it reports the health")
                    }
                })
                .sign("system_job_on_old_client", is_too_old)
                .concerning(undecided)
                .record(
                    last_written(oldest),
                    oldest.latest().map(|seen| seen.source),
                    format!("{id} runs, and its health is not set"),
                )
            }
            Stall::PastDeadline => self
                .stuck("past its deadline", &format!("its progress deadline has been over for {length}"))
                .comparing_clocks()
                .concerning(self.allocs())
                .doubt((!self.allocs().any(is_whole)).then_some("its allocations are not in the evidence")),
            Stall::NothingPlaced => {
                self.stuck("nothing placed", &format!("nothing has been placed for {length}, and nothing is scheduled"))
            }
        }
    }
}

fn last_written(alloc: &Alloc<'_>) -> Option<Time> {
    alloc.latest()?.last_written()
}
