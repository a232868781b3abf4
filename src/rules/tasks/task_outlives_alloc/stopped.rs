//! Tasks that run on after an order to stop.

use nforensics_parsers::facts::{ClientStatus, EvalSnapshot, KnownEvent, NodeStatus, Role, TaskPhase, TaskSpec};
use nforensics_parsers::time::{Nanos, Time, format_duration};

use super::outliving;
use crate::history::{Alloc, Clock, History, Job, Seen, Source, Spec};
use crate::rules::shared::between;
use crate::rules::tasks::progress::{is_over, phase, was_cut_off};
use crate::rules::tasks::subjects::{LONGER_RECORDING, TaskCase};
use crate::rules::{Answer, Need};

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
        let mut evals = job.evals.iter().map(|at| history.evals[*at].latest());
        let eval =
            evals.rfind(|eval| matches!(eval.triggered_by.as_deref(), Some("job-register" | "job-deregister")))?;
        let is_done =
            eval.triggered_by.as_deref() == Some("job-deregister") && eval.status.as_deref() == Some("complete");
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
    if let Some(order) = alloc.stop_order() {
        // A client that was away learns of the stop only when it is back.
        let heard = if was_cut_off(alloc) { alloc.latest()? } else { order };
        let time = heard.time.max(heard.index.and_then(|index| history.time_at_index(index)));
        let source = order.value.desired_cite.as_ref().map_or(order.source, |cite| order.at(cite));
        return Some(Order { time, source, of: "allocation", spared_its_group: false });
    }
    let JobStop { eval, stopped_groups } = job_stops[alloc.job?].as_ref()?;
    let spared_its_group =
        !stopped_groups.is_empty() && alloc.group.is_some_and(|group| !stopped_groups.contains(&group));
    (alloc.create_index? < eval.create_index? && !is_over(alloc)).then_some(Order {
        time: eval.time,
        source: eval.source,
        of: "job",
        spared_its_group,
    })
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

pub(super) fn judge<'h>(case: TaskCase<'h>, job_stops: &[Option<JobStop<'h>>], grace: Nanos) -> Answer<'h> {
    let TaskCase { history, alloc, task } = case;
    let is_stale = matches!(alloc.client_status(), Some(ClientStatus::Lost | ClientStatus::Unknown));
    if is_stale || task.role == Some(Role::Poststop) {
        return Ok(None);
    }
    let is_running = phase(task) == Some(TaskPhase::Running);
    let Some(order) = order(case, job_stops) else {
        return if is_running { unanswered_kill(case, grace) } else { Ok(None) };
    };
    let run = task.runs().next_back();
    let exit = run.and_then(|run| run.exit).filter(|_| !is_running && !was_cut_off(alloc));
    let node_status = alloc.node_id.and_then(|id| history.node(id)).and_then(|node| node.latest().state.status);
    let seen_running = match exit {
        // Both clocks must say so: one can be wrong, and the other hears of an exit late.
        Some(exit) => exit.time.min(exit.reported),
        None if !is_running || matches!(node_status, Some(NodeStatus::Down | NodeStatus::Disconnected)) => {
            return Ok(None);
        }
        None if alloc.client_status() == Some(ClientStatus::Complete) => return Ok(None),
        None => history.alloc_observed_until(alloc),
    };
    let too_short =
        || if is_running { unanswered_kill(case, grace)?.map(Some).ok_or(LONGER_RECORDING) } else { Ok(None) };
    let presumed =
        order.time.filter(|_| is_running).and_then(|time| history.alloc_presumed(alloc, time, Clock::Server));
    let longer_than = |limit: Nanos| {
        let seen = between(order.time, seen_running).map(|gap| (gap, None));
        seen.into_iter()
            .chain(presumed.map(|watched| (watched.gap, watched.doubt)))
            .find(|(gap, _)| gap.at_least > limit)
    };
    if longer_than(grace).is_none() {
        return too_short();
    }
    let spec = alloc.spec().ok_or(Need::Spec(alloc))?;
    let allowance = allowance(&spec).ok_or(Need::Spec(alloc))?;
    let Some((outlived, doubt)) = longer_than(allowance.saturating_add(grace)) else { return too_short() };

    let tense = if is_running { "is still running" } else { "ran on for" };
    let message = format!(
        "{} {tense} {outlived} after its {} was stopped, which should take at most {}",
        case.name(),
        order.of,
        format_duration(allowance)
    );
    let mut finding = outliving(case, message)
        .cause(order.of)
        .sign("spared_its_group", order.spared_its_group)
        .doubt(spec.doubt())
        .doubt(doubt)
        .record(order.time, [order.source], format!("the {} is stopped", order.of));
    finding = if order.of == "job" {
        finding.on_servers(history, order.time)
    } else {
        finding.on_client(history, order.time)
    };
    for event in run.iter().flat_map(|run| [run.start, run.stop_request(), exit]).flatten() {
        finding = finding.event(task, event);
    }
    finding.steps.sort_by_key(|step| step.time);
    Ok(Some(match exit {
        Some(exit) => finding.lasting_until(exit.time).comparing_clocks(),
        None => case.with_state(finding, "no exit has been reported").lasting_until(None),
    }))
}

/// The client's log alone: it began to kill the task, and no exit follows.
fn unanswered_kill(case: TaskCase<'_>, grace: Nanos) -> Answer<'_> {
    let Some(run) = case.task.runs().next_back() else { return Ok(None) };
    let Some(kill) = run.stop_request().filter(|kill| kill.is_direct() && kill.logged.is_some()) else {
        return Ok(None);
    };
    let delay = run.find(KnownEvent::WaitingForShutdownDelay).and_then(|event| event.details.duration).unwrap_or(0);
    let timeout =
        kill.details.duration.or_else(|| case.spec_at(kill.time)?.kill_timeout.value).ok_or(Need::Spec(case.alloc))?;
    let allowance = delay.saturating_add(timeout);
    let outlived = between(kill.time, case.history.alloc_logged_until(case.alloc));
    let outlived = outlived.filter(|gap| gap.at_least > allowance.saturating_add(grace)).ok_or(LONGER_RECORDING)?;
    let message = format!(
        "{} has not exited {outlived} after its client began to kill it, which should take at most {}",
        case.name(),
        format_duration(allowance)
    );
    let finding = outliving(case, message)
        .on_client(case.history, kill.time)
        .lasting_until(None)
        .cause("kill")
        .doubt("the log shows no exit, and was taken to be whole");
    Ok(Some(finding.event(case.task, kill)))
}
