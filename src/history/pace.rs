//! How long allocations, deployments and drains took. A step that the evidence does not show whole has no length.

use nforensics_parsers::facts::{DeploymentStatus, KnownEvent, MarkKind, Role};
use nforensics_parsers::time::{Nanos, SECOND, Time};

use super::{Alloc, Deployment, Event, History, Run, Task};

/// How long a client takes to act on the servers' order.
const ORDER_LAG: Nanos = 2 * SECOND;

#[derive(Clone, Copy)]
pub(crate) struct Lap {
    pub from: Time,
    pub length: Nanos,
}

impl Lap {
    /// A clock that was set back gives none.
    fn between(from: Time, to: Time) -> Option<Self> {
        let gap = to.since(from).filter(|gap| gap.at_most >= 0)?;
        Some(Self { from, length: gap.nanos.max(0) })
    }
}

impl<'a> Alloc<'a> {
    /// Of several tasks with unknown roles, none can be taken for a main one.
    pub(super) fn main_tasks(&self) -> impl Iterator<Item = &Task<'a>> + Clone {
        self.tasks.iter().filter(|task| task.role.map_or(self.tasks.len() == 1, |role| role == Role::Main))
    }

    fn first_event(&self, kind: KnownEvent) -> Option<Time> {
        self.tasks.iter().filter_map(|task| task.events_of(kind).next()?.time).min()
    }

    /// `None` while any task runs.
    fn last_exit(&self) -> Option<&Event<'_>> {
        let ran = self.tasks.iter().filter_map(|task| task.runs().rfind(|run| run.start.or(run.exit).is_some()));
        ran.map(|run| run.end()).collect::<Option<Vec<_>>>()?.into_iter().max_by_key(|exit| exit.time)
    }

    /// The last runs of the main tasks that Nomad stopped on the servers' order, and not because another task ended.
    pub(super) fn stopped_runs(&self) -> impl Iterator<Item = Run<'_>> {
        let follows_sibling = |run: &Run<'_>| {
            [KnownEvent::LeaderTaskDead, KnownEvent::SiblingTaskFailed].iter().any(|kind| run.find(*kind).is_some())
        };
        let runs = self.main_tasks().filter(|task| !task.has_failed()).filter_map(Task::last_run);
        runs.filter(move |run| run.stop_request().is_some() && !follows_sibling(run))
    }

    pub fn time_to_stop(&self) -> Option<Lap> {
        let asked = |run: Run<'_>| {
            let waits = run.find(KnownEvent::WaitingForShutdownDelay).and_then(|event| event.time);
            [waits, run.stop_request()?.time].into_iter().flatten().min()
        };
        let asked = self.stopped_runs().filter_map(asked).min()?;
        Lap::between(self.group_delay_before(asked).unwrap_or(asked), self.last_exit()?.time?)
    }

    /// When the group's `shutdown_delay` began, of which older releases give no task event.
    fn group_delay_before(&self, killed: Time) -> Option<Time> {
        let delay = self.spec()?.group.shutdown_delay.value.filter(|delay| *delay > 0)?;
        let logged = self.marks.iter().rfind(|mark| matches!(mark.kind, MarkKind::GroupDelay { .. }));
        let fits = |began: &Time| Lap::between(*began, killed).is_some_and(|lap| lap.length <= delay + ORDER_LAG);
        logged.and_then(|mark| mark.time).filter(fits).or(self.stop_order()?.time.filter(fits))
    }
}

impl History<'_> {
    pub fn time_to_start(&self, alloc: &Alloc<'_>) -> Option<Lap> {
        let first_start =
            |task: &Task<'_>| task.events_of(KnownEvent::Started).next().filter(|_| task.has_whole_history())?.time;
        let starts = alloc.main_tasks().map(first_start).collect::<Option<Vec<_>>>()?;
        Lap::between(self.start_began(alloc)?, starts.into_iter().max()?)
    }

    pub fn time_to_healthy(&self, alloc: &Alloc<'_>) -> Option<Lap> {
        let verdict = alloc.verdicts.first().filter(|verdict| verdict.healthy)?;
        // An update in place judges it again, long after its start.
        let judged_in = verdict.deployment_id.and_then(|id| self.deployment(id)?.create_index);
        let is_judged_again = judged_in.zip(alloc.create_index).is_some_and(|(deployment, own)| deployment > own);
        let time = verdict.time.filter(|time| !is_judged_again && alloc.updated_before(*time).is_none())?;
        Lap::between(self.start_began(alloc)?, time)
    }

    /// On the client's clock. The scheduler's time counts, and the time that another allocation took to stop does not.
    fn start_began(&self, alloc: &Alloc<'_>) -> Option<Time> {
        let received = alloc.first_event(KnownEvent::Received)?;
        let set_up = alloc.first_event(KnownEvent::TaskSetup);
        let previous_left = alloc.replaces.and_then(|id| self.alloc(id)?.last_exit()?.time);
        match previous_left.zip(set_up) {
            Some((left, set_up)) if received < left && left <= set_up => Some(left),
            _ => Some(received.plus(-self.time_to_place(alloc).map_or(0, |lap| lap.length))),
        }
    }

    /// Only after a submission. Other evaluations wait on purpose, or for room.
    fn time_to_place(&self, alloc: &Alloc<'_>) -> Option<Lap> {
        let eval = self.eval(alloc.revisions.iter().find_map(|revision| revision.state.eval_id.as_deref())?)?.latest();
        let is_submission = eval.triggered_by.as_deref() == Some("job-register") && eval.previous_eval.is_none();
        Lap::between(eval.created.filter(|_| is_submission)?, alloc.created?)
    }

    pub fn time_to_deploy(&self, deployment: &Deployment<'_>) -> Option<Lap> {
        let ending = deployment.ending().filter(|ending| ending.status == DeploymentStatus::Successful)?;
        let allocs = self.allocs_at(&deployment.allocs);
        let created = deployment.create_index?;
        let first = deployment.revisions.iter().find(|revision| revision.index == Some(created));
        let placed = allocs.clone().find(|alloc| alloc.create_index == Some(created)).and_then(|alloc| alloc.created);
        let from = placed.or_else(|| self.time_of_revision(first?))?;
        // Before Nomad 1.9.2 it has no time of its own, and the last known write can be long before its end.
        let verdicts = allocs.flat_map(|alloc| &alloc.verdicts);
        let last_verdict =
            verdicts.filter(|verdict| verdict.deployment_id == Some(deployment.id)).map(|verdict| verdict.time).max();
        Lap::between(from, ending.time.or(self.time_of_revision(&ending).max(last_verdict.flatten()))?)
    }

    /// From the start of the drain that moved it until it had stopped.
    pub fn time_to_drain(&self, alloc: &Alloc<'_>) -> Option<Lap> {
        alloc.first_with(|state| state.transition.migrate)?;
        let exit = alloc.last_exit()?;
        let asked = alloc.time_to_stop()?.from;
        // `alloc stop` marks an allocation in the same way. A drain is over as soon as its last stop is ordered.
        let events = &self.node(alloc.node_id?)?.events;
        let mut drains = events.iter().filter(|event| event.message.starts_with("Node drain"));
        let is_start = |message: &str| message.ends_with("strategy set");
        let began = drains.clone().rfind(|event| is_start(&event.message) && event.time <= Some(asked.plus(ORDER_LAG)));
        let began = began?.time?;
        let ended = drains.find(|event| event.time > Some(began) && !event.message.contains("strategy"));
        if ended.and_then(|event| event.time).is_some_and(|ended| ended.plus(ORDER_LAG) < asked) {
            return None;
        }
        // The drain's start is on a server's clock, and so is the stream's report of the exit.
        let reported = exit.reported.filter(|_| exit.sources.iter().any(|source| source.is_streamed()));
        Lap::between(began, reported.or(exit.time)?)
    }
}
