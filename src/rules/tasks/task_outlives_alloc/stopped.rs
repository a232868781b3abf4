//! Tasks that run on after an order to stop.

use nforensics_parsers::facts::{ClientStatus, EvalSnapshot, KnownEvent, NodeStatus, Role, TaskPhase, TaskSpec};
use nforensics_parsers::time::{Gap, Nanos, Time, format_duration};

use super::{Survival, outliving};
use crate::history::{Alloc, Clock, Event, History, Job, Seen, Source, Spec};
use crate::rules::shared::{Detected, between, has_status, is_triggered_by, last_order, node_of, stop_record};
use crate::rules::tasks::progress::{is_over, is_stale, phase, was_cut_off};
use crate::rules::tasks::subjects::{TaskCase, ends_too_early};
use crate::rules::tasks::wording::LOG_IS_WHOLE;
use crate::rules::{Finding, Need};

/// The evaluation that carried out the stop of a job.
pub(super) struct JobStop<'h> {
    eval: Seen<'h, EvalSnapshot>,
    /// The groups of which it stopped something.
    stopped_groups: Vec<&'h str>,
}

/// For each job of the history, its stop, if that is the last thing done to it.
pub(super) fn job_stops<'h>(history: &'h History<'h>) -> Vec<Option<JobStop<'h>>> {
    let of_job = |job: &Job<'h>| {
        job.states.last().filter(|state| state.stop == Some(true))?;
        let eval = last_order(history, job)?;
        let is_done = is_triggered_by(&eval, "job-deregister") && has_status(&eval, "complete");
        let by_it = |alloc: &&Alloc<'_>| alloc.stop_order().is_some_and(|order| order.index > eval.create_index);
        let mut stopped_groups: Vec<_> =
            history.allocs_at(&job.allocs).filter(by_it).filter_map(|alloc| alloc.group).collect();
        stopped_groups.sort_unstable();
        stopped_groups.dedup();
        is_done.then_some(JobStop { eval, stopped_groups })
    };
    history.jobs.iter().map(of_job).collect()
}

/// The servers' decision that an allocation is to end.
struct Order<'h> {
    /// On a server's clock, and no earlier than the decision.
    time: Option<Time>,
    source: Source<'h>,
    /// `allocation` or `job`.
    of: &'static str,
    spared_its_group: bool,
}

fn order<'h>(case: TaskCase<'h>, job_stops: &[Option<JobStop<'h>>]) -> Option<Order<'h>> {
    let TaskCase { history, alloc, .. } = case;
    if let Some(order) = stop_record(alloc) {
        // A client that was away learns of the stop only when it is back.
        let heard = if was_cut_off(alloc) { alloc.latest()? } else { order };
        let time = heard.time.max(heard.index.and_then(|index| history.time_at_index(index)));

        return Some(Order { time, source: order.source, of: "allocation", spared_its_group: false });
    }
    let JobStop { eval, stopped_groups } = job_stops[alloc.job?].as_ref()?;
    let spared_its_group =
        !stopped_groups.is_empty() && alloc.group.is_some_and(|group| !stopped_groups.contains(&group));
    let order = Order { time: eval.time, source: eval.source, of: "job", spared_its_group };
    (alloc.create_index? < eval.create_index? && !is_over(alloc)).then_some(order)
}

/// The longest that a stop may take: the group's delay, then the leader, the other tasks and the sidecars in turn.
fn allowance(spec: &Spec<'_>) -> Option<Nanos> {
    let turn = |task: &TaskSpec| {
        if task.leader.value == Some(true) { 0 } else { 1 + usize::from(task.role.value.is_some_and(Role::is_sidecar)) }
    };
    let mut turns = [0; 3];
    for task in spec.group.tasks.iter().filter(|task| task.role.value != Some(Role::Poststop)) {
        turns[turn(task)] = turns[turn(task)].max(task.shutdown_delay.value?.saturating_add(task.kill_timeout.value?));
    }
    Some(turns.into_iter().fold(spec.group.shutdown_delay.value?, Nanos::saturating_add))
}

pub(super) struct AfterOrder<'h> {
    order: Order<'h>,
    /// `None` while it still runs.
    exit: Option<&'h Event<'h>>,
    outlived: Gap,
    allowance: Nanos,
    doubts: [Option<&'static str>; 2],
}

/// The client's log alone: it began to kill the task, and no exit follows.
pub(super) struct AfterKill<'h> {
    kill: &'h Event<'h>,
    outlived: Gap,
    allowance: Nanos,
}

pub(super) fn detect<'h>(
    case: TaskCase<'h>,
    job_stops: &[Option<JobStop<'h>>],
    grace: Nanos,
) -> Detected<'h, Survival<'h>> {
    let TaskCase { history, alloc, task } = case;
    // A poststop task is meant to run after the stop.
    if is_stale(alloc) || task.role == Some(Role::Poststop) {
        return Ok(None);
    }
    let is_running = phase(task) == Some(TaskPhase::Running);
    let Some(order) = order(case, job_stops) else {
        return if is_running { unanswered_kill(case, grace) } else { Ok(None) };
    };
    let exit = task.last_run().and_then(|run| run.exit).filter(|_| !is_running && !was_cut_off(alloc));
    let node_status = node_of(history, alloc).and_then(|node| node.latest().state.status);
    // No exit will be reported by a node that is away, or for an allocation that is complete.
    let is_outdated = matches!(node_status, Some(NodeStatus::Down | NodeStatus::Disconnected))
        || alloc.client_status() == Some(ClientStatus::Complete);
    let seen_running = match exit {
        // Both clocks must say so: one can be wrong, and the other hears of an exit late.
        Some(exit) => exit.time.min(exit.reported),
        None if !is_running || is_outdated => return Ok(None),
        None => history.alloc_observed_until(alloc),
    };
    let presumed =
        order.time.filter(|_| is_running).and_then(|time| history.alloc_presumed(alloc, time, Clock::Server));
    let spans = [between(order.time, seen_running).map(|gap| (gap, None)), presumed.map(|seen| (seen.gap, seen.doubt))];
    let longer_than = |limit: Nanos| spans.into_iter().flatten().find(|(gap, _)| gap.at_least > limit);
    // The job is needed only for a stop that took long.
    if longer_than(grace).is_some() {
        let spec = alloc.spec().ok_or(Need::Spec(alloc))?;
        let allowance = allowance(&spec).ok_or(Need::Spec(alloc))?;
        if let Some((outlived, doubt)) = longer_than(allowance.saturating_add(grace)) {
            let found = AfterOrder { order, exit, outlived, allowance, doubts: [spec.doubt(), doubt] };
            return Ok(Some(Survival::AfterOrder(found)));
        }
    }
    if is_running { unanswered_kill(case, grace)?.map(Some).ok_or_else(|| ends_too_early(alloc)) } else { Ok(None) }
}

fn unanswered_kill(case: TaskCase<'_>, grace: Nanos) -> Detected<'_, Survival<'_>> {
    let Some(run) = case.task.last_run() else { return Ok(None) };
    let Some(kill) = run.stop_request().filter(|kill| kill.is_direct() && kill.logged.is_some()) else {
        return Ok(None);
    };
    let watched = between(kill.time, case.history.alloc_logged_until(case.alloc));
    let longer_than =
        |limit: Nanos| watched.filter(|gap| gap.at_least > limit).ok_or_else(|| ends_too_early(case.alloc));
    longer_than(grace)?;
    let delay = run.find(KnownEvent::WaitingForShutdownDelay).and_then(|event| event.details.duration).unwrap_or(0);
    let timeout = kill.details.duration.or_else(|| case.spec_at(kill.time)?.kill_timeout.value);
    let allowance = delay.saturating_add(timeout.ok_or(Need::Spec(case.alloc))?);
    let outlived = longer_than(allowance.saturating_add(grace))?;
    Ok(Some(Survival::AfterKill(AfterKill { kill, outlived, allowance })))
}

impl<'h> AfterOrder<'h> {
    pub fn describe(self, case: TaskCase<'h>) -> Finding<'h> {
        let Self { order, exit, outlived, allowance, doubts } = self;
        let (name, limit) = (case.task.title(), format_duration(allowance));
        let verb = if exit.is_some() { "kept running for" } else { "is still running" };
        let message = format!("{name} {verb} {outlived} after its {} was stopped; the limit is {limit}", order.of);
        let events = case.task.last_run().into_iter().flat_map(|run| [run.start, run.stop_request(), exit]).flatten();
        let finding = doubts
            .into_iter()
            .fold(outliving(case, message), Finding::doubt)
            .cause(order.of)
            .sign("spared_its_group", order.spared_its_group)
            .record(order.time, [order.source], format!("the {} is stopped", order.of))
            .events(case.task, events)
            .in_time_order();
        let finding = match order.of {
            "job" => finding.on_servers(case.history, order.time),
            _ => finding.on_client(case.history, order.time),
        };
        match exit {
            Some(exit) => finding.lasting_until(exit.time).comparing_clocks(true),
            None => finding.cite_undated(case.task.state, "no exit has been reported").lasting_until(None),
        }
    }
}

impl<'h> AfterKill<'h> {
    pub fn describe(self, case: TaskCase<'h>) -> Finding<'h> {
        let (name, outlived, limit) = (case.task.title(), self.outlived, format_duration(self.allowance));
        let message = format!("{name} is still running {outlived} after Nomad began to kill it; the limit is {limit}");
        outliving(case, message)
            .on_client(case.history, self.kill.time)
            .lasting_until(None)
            .cause("allocation")
            .doubt(LOG_IS_WHOLE)
            .event(case.task, self.kill)
    }
}
