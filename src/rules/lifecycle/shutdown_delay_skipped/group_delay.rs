//! The group's delay. It has no task event: on a stop it lies before the first `Killing`, and on an allocation-wide
//! restart between the stored request and the exit.

use nforensics_parsers::facts::{KnownEvent, MarkKind};
use nforensics_parsers::time::{Gap, Nanos, format_duration};

use super::task_delay::exit_note;
use super::{Ending, TOLERANCE};
use crate::history::{Basis, Event, Spec, Trigger};
use crate::rules::{Answer, Finding, Need};

pub(super) fn judge<'h>(ending: &Ending<'h>) -> Answer<'h> {
    let Some((spec, delay)) = ending.spec.and_then(|spec| Some((spec, spec.group.shutdown_delay.value?))) else {
        return ending.lacks_spec();
    };
    if delay == 0 {
        return Ok(None);
    }
    let found =
        if ending.trigger.is_some() { on_restart(ending, &spec, delay)? } else { on_stop(ending, &spec, delay)? };
    let note = format!("the group's delay is {}", format_duration(delay));
    Ok(found.map(|finding| finding.setting(&spec, &spec.group.shutdown_delay, note)))
}

fn skipped<'h>(ending: &Ending<'h>, gap: Gap, delay: Nanos) -> Finding<'h> {
    // The gap ends at the exit on a restart, and at `Killing` on a stop.
    let due = ending.run.stop_request().unwrap_or(ending.end).time.map(|time| time.plus(-gap.nanos));
    let (name, occasion, length) = (ending.task.label(), ending.occasion(), format_duration(delay));
    ending
        .skipped(
            "group",
            format!(
                "{name} was stopped {gap} after the {occasion} request, not after the group's {length} shutdown_delay"
            ),
        )
        .instead_of_waiting("shutdown_delay", due, delay)
}

/// Whether the client's log shows that the delay began, and that its time had passed before this event.
fn was_logged(ending: &Ending<'_>, before: &Event<'_>) -> bool {
    let begun = ending.alloc.marks.iter().filter_map(|mark| {
        if let MarkKind::GroupDelay { delay, .. } = mark.kind { Some((mark.time?, delay)) } else { None }
    });
    begun.into_iter().any(|(time, delay)| {
        before.time.and_then(|event| event.since(time)).is_some_and(|gap| gap.at_most + TOLERANCE >= delay)
    })
}

fn on_restart<'h>(ending: &Ending<'h>, spec: &Spec<'h>, delay: Nanos) -> Answer<'h> {
    let request = ending.run.request.filter(|request| request.has_stored_time);
    let gap = request.and_then(|_| ending.run.request_to_exit());
    let too_soon = gap.filter(|gap| gap.at_most + TOLERANCE < delay);
    let Some((restart, _)) = ending.turn else {
        // Old releases word a restart of the only task and of its allocation alike.
        let may_be_either =
            matches!(ending.trigger, Some(Trigger::User | Trigger::Unknown)) && spec.group.tasks.len() == 1;
        return if may_be_either && (gap.is_none() || too_soon.is_some()) {
            Err(Need::ClientLog("TRACE"))
        } else {
            Ok(None)
        };
    };
    match (request, too_soon) {
        (Some(_), Some(_)) if spec.basis != Basis::Stored && ending.release().at_least(1, 0, 4) == Some(true) => {
            ending.lacks_spec()
        }
        (Some(request), Some(gap)) => {
            let finding = skipped(ending, gap, delay).doubt(restart.doubt);
            Ok(Some(finding.event(ending.task, request).event_noted(
                ending.task,
                ending.end,
                exit_note(ending.end, Some(gap)),
            )))
        }
        _ if gap.is_some() || was_logged(ending, ending.end) => Ok(None),
        _ => Err(Need::AllocJson(ending.alloc)),
    }
}

fn on_stop<'h>(ending: &Ending<'h>, spec: &Spec<'h>, delay: Nanos) -> Answer<'h> {
    // A task that fails itself is killed alone, with no group delay.
    let Some(killing) = ending.run.stop_request().filter(|killing| killing.details.fails_task != Some(true)) else {
        return Ok(None);
    };
    let cause = [KnownEvent::SiblingTaskFailed, KnownEvent::LeaderTaskDead, KnownEvent::MainTasksDead]
        .into_iter()
        .find_map(|kind| ending.run.find(kind));
    // Only the write that ordered the stop has its time. Measuring to the write that reported `Killing` stays on one clock.
    let order =
        ending.alloc.stop_order().filter(|order| order.index.is_some() && order.index == order.state.plan_index);
    let after_order = || killing.reported?.since(order?.time?).filter(|gap| gap.nanos > 0);
    let Some(gap) = cause.map_or_else(after_order, |cause| killing.time?.since(cause.time?)) else {
        return if was_logged(ending, killing) { Ok(None) } else { Err(Need::EventHistory) };
    };
    if gap.at_most + TOLERANCE >= delay {
        return Ok(None);
    }
    if let Some(waiver) = ending.waiver() {
        return Ok(Some(ending.waived(waiver, delay)));
    }
    if spec.basis != Basis::Stored || cause.is_none() && ending.may_be_waived_unseen() {
        return Err(Need::AllocJson(ending.alloc));
    }
    let finding = match (cause, order) {
        (Some(cause), _) => skipped(ending, gap, delay).event(ending.task, cause),
        (None, order) => {
            let source = order.and_then(|order| Some(order.at(order.value.desired_cite.as_ref()?)));
            skipped(ending, gap, delay).record(order.and_then(|order| order.time), source, "the servers order the stop")
        }
    };
    Ok(Some(finding.event_noted(ending.task, killing, format!("{gap} later"))))
}
