//! The group's delay. It has no task event: on a stop it lies before the first `Killing`, and on an allocation-wide
//! restart between the stored request and the exit.

use nforensics_parsers::facts::{AllocSnapshot, KnownEvent, MarkKind};
use nforensics_parsers::time::{Gap, Nanos, format_duration};

use super::task_delay::exit_note;
use super::{Ending, Skip, TOLERANCE};
use crate::history::{Basis, Event, Seen, Spec, Trigger};
use crate::rules::shared::{Detected, Unjudged, between, stopped_as};
use crate::rules::{Finding, Need};

pub(super) struct GroupSkip<'h> {
    start: Start<'h>,
    /// From there to the exit on a restart, and to `Killing` on a stop.
    gap: Gap,
    delay: Nanos,
    spec: Spec<'h>,
}

/// Where the delay should have begun.
#[derive(Clone, Copy)]
enum Start<'h> {
    /// The request to restart, or the end of another task that ends this one.
    Event(&'h Event<'h>),
    Order(Seen<'h, AllocSnapshot>),
}

pub(super) fn detect<'h>(ending: &Ending<'h>) -> Detected<'h, Skip<'h>> {
    let setting = ending.spec.and_then(|spec| Some((spec, spec.group.shutdown_delay.value?)));
    match setting.ok_or(Need::Spec(ending.alloc))? {
        (_, 0) => Ok(None),
        (spec, delay) if ending.trigger.is_some() => on_restart(ending, spec, delay),
        (spec, delay) => on_stop(ending, spec, delay),
    }
}

/// Whether the client's log shows that the delay began, and that its time had passed before this event.
fn was_logged(ending: &Ending<'_>, before: &Event<'_>) -> bool {
    ending.alloc.marks.iter().any(|mark| {
        let MarkKind::GroupDelay { delay, .. } = mark.kind else { return false };
        between(mark.time, before.time).is_some_and(|gap| gap.at_most + TOLERANCE >= delay)
    })
}

fn on_restart<'h>(ending: &Ending<'h>, spec: Spec<'h>, delay: Nanos) -> Detected<'h, Skip<'h>> {
    let request = ending.run.request.filter(|request| request.has_stored_time);
    let gap = request.and_then(|_| ending.run.request_to_exit());
    let too_soon = gap.filter(|gap| gap.at_most + TOLERANCE < delay);
    // A restart of one task does not wait for the group's delay.
    if ending.turn.is_none() {
        // Old releases word a restart of the only task and of its allocation alike.
        let may_be_either =
            matches!(ending.trigger, Some(Trigger::User | Trigger::Unknown)) && spec.group.tasks.len() == 1;
        let is_open = may_be_either && (gap.is_none() || too_soon.is_some());
        return if is_open { Err(Unjudged(Need::ClientLog("TRACE"))) } else { Ok(None) };
    }
    match request.zip(too_soon) {
        // These releases wait, so the job file is more likely another version.
        Some(_) if spec.basis != Basis::Stored && ending.release().at_least(1, 0, 4) == Some(true) => {
            Err(Unjudged(Need::Spec(ending.alloc)))
        }
        Some((request, gap)) => Ok(Some(Skip::Group(GroupSkip { start: Start::Event(request), gap, delay, spec }))),
        None if gap.is_some() || was_logged(ending, ending.end) => Ok(None),
        None => Err(Unjudged(Need::AllocJson(ending.alloc))),
    }
}

/// The end of another task that began this stop. The delay is the whole allocation's, and passes once. So a leader
/// that ends because of the stop tells its followers, but begins nothing.
fn beginning<'h>(ending: &Ending<'h>) -> Option<&'h Event<'h>> {
    let ends = [KnownEvent::SiblingTaskFailed, KnownEvent::LeaderTaskDead, KnownEvent::MainTasksDead];
    let end = ends.into_iter().filter_map(|kind| ending.run.find(kind)).min_by_key(|end| end.place)?;
    let mut kills = ending.alloc.tasks.iter().filter_map(|task| task.last_run()?.stop_request());
    (!kills.any(|kill| !kill.fails_task() && kill.place < end.place)).then_some(end)
}

fn on_stop<'h>(ending: &Ending<'h>, spec: Spec<'h>, delay: Nanos) -> Detected<'h, Skip<'h>> {
    let alloc = ending.alloc;
    // A task that fails itself is killed alone, with no group delay.
    let Some(killing) = ending.run.stop_request().filter(|killing| !killing.fails_task()) else { return Ok(None) };
    let clear_if_logged = || if was_logged(ending, killing) { Ok(None) } else { Err(Unjudged(Need::EventHistory)) };
    // Only the write that ordered the stop has its time. Measuring to the write that reported `Killing` stays on one clock.
    let order = alloc.stop_order().filter(|order| order.index.is_some() && order.index == order.state.plan_index);
    let after_order = order.and_then(|order| Some((Start::Order(order), between(order.time, killing.reported)?)));
    let after_end = beginning(ending).and_then(|end| Some((Start::Event(end), between(end.time, killing.time)?)));
    let starts = after_order.filter(|(_, gap)| gap.nanos > 0).into_iter().chain(after_end);
    let Some((start, gap)) = starts.max_by_key(|(_, gap)| gap.nanos) else { return clear_if_logged() };
    if gap.at_most + TOLERANCE >= delay {
        return Ok(None);
    }
    if let Some(waiver) = ending.waiver() {
        return Ok(Some(Skip::Waived(waiver, delay)));
    }
    match start {
        // The task may have ended by itself during the delay of an order that has no time.
        Start::Event(_) if after_order.is_none() && alloc.stop_order().is_some() && !stopped_as(alloc, "it failed") => {
            clear_if_logged()
        }
        Start::Order(_) if ending.may_be_waived_unseen() => Err(Unjudged(Need::AllocJson(alloc))),
        // A quick stop more likely shows a job version without the delay.
        _ if spec.basis != Basis::Stored => Err(Unjudged(Need::AllocJson(alloc))),
        _ => Ok(Some(Skip::Group(GroupSkip { start, gap, delay, spec }))),
    }
}

impl<'h> GroupSkip<'h> {
    pub fn describe(self, ending: &Ending<'h>) -> Finding<'h> {
        let (Self { start, gap, delay, spec }, task) = (self, ending.task);
        let (name, occasion, length) = (task.title(), ending.occasion(), format_duration(delay));
        let message = format!(
            "{name} was stopped {gap} after the {occasion} request, but the group's shutdown_delay is {length}"
        );
        let last = ending.run.stop_request().unwrap_or(ending.end);
        let finding = ending
            .skipped("group", message)
            .instead_of_waiting("shutdown_delay", last.time.map(|time| time.plus(-gap.nanos)), delay)
            .doubt(ending.turn.and_then(|(restart, _)| restart.doubt));
        let finding = match start {
            Start::Event(event) => finding.event(task, event),
            Start::Order(order) => {
                let source = order.value.desired_cite.as_ref().map(|cite| order.at(cite));
                finding.record(order.time, source, "the servers order the stop")
            }
        };
        let note = if ending.trigger.is_some() { exit_note(last, Some(gap)) } else { format!("{gap} later") };
        let setting = format!("the group's delay is {length}");
        finding.event_noted(task, last, note).setting(&spec, &spec.group.shutdown_delay, setting)
    }
}
