//! How far a task has got, and how its runs ended.

use nforensics_parsers::facts::{Channel, ClientStatus, KnownEvent, MarkKind, TaskPhase};
use nforensics_parsers::time::Time;

use crate::history::{Alloc, Event, Run, Task};
use crate::rules::shared::between;

const SIGKILL: u8 = 9;

/// Where the task stands when the evidence ends. Events win over a snapshot, which may be older than a log, and
/// which calls a task pending while it waits out its shutdown delay.
pub(crate) fn phase(task: &Task<'_>) -> Option<TaskPhase> {
    let stated = task.state.and_then(|state| state.phase);
    let Some(run) = task.last_run().filter(|_| stated != Some(TaskPhase::Dead)) else { return stated };
    let of_event = |event: &Event<'_>| match event.kind {
        kind if *kind == KnownEvent::Started => Some(TaskPhase::Running),
        kind if *kind == KnownEvent::Restarting || *kind == KnownEvent::FailedRestoringTask => Some(TaskPhase::Pending),
        kind => [KnownEvent::Terminated, KnownEvent::Killed, KnownEvent::NotRestarting, KnownEvent::SetupFailure]
            .iter()
            .any(|end| kind == end)
            .then_some(TaskPhase::Dead),
    };
    run.events.iter().rev().find_map(of_event).or(stated)
}

pub(super) fn has_ever_run(task: &Task<'_>) -> bool {
    task.state.is_some_and(|state| state.started_at.is_some())
        || task.has(KnownEvent::Started)
        || task.has(KnownEvent::Terminated)
}

/// Whether the task is known to have started after that time.
pub(super) fn started_after(task: &Task<'_>, time: Option<Time>) -> bool {
    let last_start = task.events_of(KnownEvent::Started).next_back().and_then(|start| start.time);
    let last_start = last_start.or_else(|| task.state?.started_at);
    between(time, last_start).is_some_and(|gap| gap.at_most > 0)
}

/// Whether the allocation has ended or is meant to, so that nothing in it is expected to start.
pub(super) fn is_over(alloc: &Alloc<'_>) -> bool {
    alloc.stop_order().is_some()
        || alloc.client_status().is_some_and(|status| status.is_terminal() || status == ClientStatus::Unknown)
        || alloc.marks.iter().any(|mark| mark.kind == MarkKind::Ended)
}

/// Whether the servers at some time gave up on its client, and so had stale task states.
pub(super) fn was_cut_off(alloc: &Alloc<'_>) -> bool {
    alloc.revisions.iter().any(|revision| {
        let state = &revision.state;
        matches!(state.client_status, Some(ClientStatus::Lost | ClientStatus::Unknown))
            || state.was_disconnected
            || state.desired_description.as_deref().is_some_and(|why| why.starts_with("alloc is lost"))
    })
}

/// Whether the servers no longer hear of its tasks.
pub(super) fn is_stale(alloc: &Alloc<'_>) -> bool {
    matches!(alloc.client_status(), Some(ClientStatus::Lost | ClientStatus::Unknown))
}

/// The events of a run that come before this one.
pub(crate) fn before<'h>(run: &Run<'h>, event: &Event<'_>) -> &'h [Event<'h>] {
    &run.events[..run.events.partition_point(|other| other.place < event.place)]
}

/// Whether Nomad was already stopping the task for good. Nomad 0.8 has `Killing` in a restart too.
pub(crate) fn is_during_stop(run: &Run<'_>, event: &Event<'_>) -> bool {
    let is_request = |event: &&Event<'_>| event.is(KnownEvent::Killing) || event.is(KnownEvent::RestartSignaled);
    before(run, event).iter().find(is_request).is_some_and(|request| request.is(KnownEvent::Killing))
}

/// The exit of a run that Nomad did not ask to end.
pub(crate) fn own_exit<'h>(run: &Run<'h>) -> Option<&'h Event<'h>> {
    let was_asked = run.request.is_some() || run.trigger().is_some() || run.find(KnownEvent::Killed).is_some();
    run.exit.filter(|_| !was_asked)
}

/// Whether the request that led to this exit may lie just before the first event known.
pub(super) fn may_hide_request(run: &Run<'_>, exit: &Event<'_>) -> bool {
    let is_whole_log = exit.channel != Channel::Stored
        && exit.logged.is_some()
        && exit.sources.iter().any(|source| !source.input.is_lossy());
    run.number == 0 && before(run, exit).is_empty() && !is_whole_log
}

pub(super) fn is_sigkill(event: &Event<'_>) -> bool {
    event.details.signal == Some(SIGKILL) || event.details.exit_code == Some(128 + i64::from(SIGKILL))
}

/// The driver could not ask the executor, and made the exit status up.
pub(super) fn lost_executor(exit: &Event<'_>) -> bool {
    exit.message.contains("executor: error waiting on process")
}

/// The event that failed the task for good, and its run.
pub(crate) fn failure<'h>(task: &'h Task<'h>) -> Option<(Run<'h>, &'h Event<'h>)> {
    task.runs().rev().find_map(|run| {
        let fails = |event: &&Event<'_>| match event.is(KnownEvent::NotRestarting) {
            true => !may_have_succeeded(&run, event),
            false => event.fails_task(),
        };
        Some((run, run.events.iter().find(fails)?))
    })
}

/// The same, unless the task was being stopped anyway or its whole allocation failed.
pub(super) fn own_failure<'h>(task: &'h Task<'h>) -> Option<(Run<'h>, &'h Event<'h>)> {
    failure(task).filter(|(run, event)| !event.is(KnownEvent::SetupFailure) && !is_during_stop(run, event))
}

pub(crate) fn is_start_failure(event: &Event<'_>) -> bool {
    Event::FAILED_STEPS.iter().any(|kind| event.is(*kind))
        && !(event.is(KnownEvent::TaskHookFailed) && is_change_script_failure(event))
}

pub(super) fn is_change_script_failure(event: &Event<'_>) -> bool {
    event.is(KnownEvent::TaskHookFailed) && event.message.starts_with("Template ") && event.message.contains(" script")
}

/// What Nomad says of an allocation that it stopped at its time limit, in the status and in `Killing`.
pub(crate) const TIME_LIMIT: &str = "exceeded max_run_duration";

/// Whether a run that is not restarted may have ended well, for all that the log shows.
pub(super) fn may_have_succeeded(run: &Run<'_>, refusal: &Event<'_>) -> bool {
    let shows_failure = |event: &Event<'_>| {
        event.is(KnownEvent::DriverFailure)
            || event.is(KnownEvent::RestartSignaled)
            || event.details.exit_code.is_some_and(|code| code != 0)
    };
    refusal.may_mean_success() && !run.events.iter().any(shows_failure)
}
