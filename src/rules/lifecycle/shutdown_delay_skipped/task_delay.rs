//! The task's own delay, which lies between the request and the signal.

use nforensics_parsers::facts::{KnownEvent, Level, Mark, MarkKind, Role, Setting};
use nforensics_parsers::time::{Gap, Nanos, Time, format_duration};

use super::{Ending, TOLERANCE};
use crate::history::{Basis, Event, Seen, Source, Spec, Task, Trigger};
use crate::rules::{Answer, Finding, Need};

/// The client saying that it begins to wait.
#[derive(Clone, Copy)]
struct Wait<'h> {
    delay: Nanos,
    time: Option<Time>,
    source: Source<'h>,
}

/// What all the runs of a task show of its delay.
pub(super) struct Shown<'h> {
    wait: Option<Wait<'h>>,
    /// The shortest time in which it was stopped with no wait and no waiver.
    quickest_stop: Option<Nanos>,
}

impl<'h> Shown<'h> {
    pub fn by(task: &'h Task<'h>, endings: &[Ending<'h>]) -> Self {
        let plain_stops = endings
            .iter()
            .filter(|ending| ending.trigger.is_none() && wait_in(ending).is_none() && ending.waiver().is_none());
        Self {
            wait: waits(&task.events, &task.marks).next(),
            quickest_stop: plain_stops.filter_map(|ending| Some(ending.run.request_to_exit()?.at_most)).min(),
        }
    }
}

fn waits<'h>(events: &'h [Event<'h>], marks: &'h [Seen<'h, Mark>]) -> impl Iterator<Item = Wait<'h>> {
    let announced = events
        .iter()
        .filter(|event| event.is(KnownEvent::WaitingForShutdownDelay) || event.is(KnownEvent::SkippingShutdownDelay));
    let of_events = announced
        .filter_map(|event| Some(Wait { delay: event.details.duration?, time: event.time, source: event.sources[0] }));
    of_events.chain(marks.iter().filter_map(|mark| match mark.kind {
        MarkKind::TaskDelay(delay) => Some(Wait { delay, time: mark.time, source: mark.source }),
        _ => None,
    }))
}

fn wait_in<'h>(ending: &Ending<'h>) -> Option<Wait<'h>> {
    let before = ending.run.number.checked_sub(1).and_then(|number| ending.task.run(number).restarting);
    let from = ending
        .run
        .start
        .or(before)
        .and_then(|event| event.time)
        .or(ending.end.time.map(|end| Time { nanos: 0, ..end }));
    waits(
        ending.run.events,
        from.zip(ending.end.time).map_or(&ending.task.marks, |(from, to)| ending.task.marks_between(from, to)),
    )
    .next()
}

pub(super) fn judge<'h>(ending: &Ending<'h>, shown: &Shown<'h>) -> Answer<'h> {
    let Ending { alloc, task, run, end, spec, .. } = *ending;
    let setting = spec.and_then(|spec| Some((spec, &spec.task(task)?.shutdown_delay)));
    let stated = setting.and_then(|(_, setting)| setting.value);
    let wait = wait_in(ending);
    // The client's own word outranks a job file, which may be another version.
    let by_job = wait.is_none()
        && stated.is_some()
        && spec.is_some_and(|spec| {
            spec.basis == Basis::Stored || shown.wait.is_none_or(|wait| Some(wait.delay) == stated)
        });
    let announced = wait.or(shown.wait).filter(|_| !by_job);
    let Some(delay) = announced.map(|wait| wait.delay).or(stated) else { return ending.lacks_spec() };
    if delay == 0 {
        return Ok(None);
    }
    let asked = asked(ending);
    let gap = wait.and_then(|wait| wait.time).or(asked.map(|(_, _, time)| time)).and_then(|from| end.time?.since(from));
    let too_soon = gap.filter(|gap| gap.at_most + TOLERANCE < delay);
    if let Some(waiver) = ending.waiver() {
        return Ok((too_soon.is_some() || run.find(KnownEvent::SkippingShutdownDelay).is_some())
            .then(|| ending.waived(waiver, delay)));
    }
    let inference = match (wait, too_soon, ending.trigger) {
        (Some(_), None, _) => return if gap.is_some() { Ok(None) } else { Err(Need::AllocJson(alloc)) },
        // On a restart nothing tells a process that exited during the delay from one that was killed.
        (Some(_), Some(_), Some(_)) => return Ok(None),
        (_, _, None) => match on_stop(ending, wait.is_some(), too_soon.is_some(), gap)? {
            Some(inference) => inference,
            None => return Ok(None),
        },
        (None, _, Some(_)) if may_be_other_version(ending, shown, delay) => return ending.lacks_spec(),
        (None, Some(_), Some(_)) => Inference::None,
        (None, None, Some(_)) => match on_slow_restart(ending)? {
            Some(inference) => inference,
            None => return Ok(None),
        },
    };

    let (name, delay_text, occasion) = (task.label(), format_duration(delay), ending.occasion());
    let has_group_delay = spec.is_some_and(|spec| spec.group.shutdown_delay.value > Some(0));
    let message = match (too_soon, asked) {
        (Some(gap), Some((other, ..))) if other.name != task.name => {
            format!(
                "{name} was stopped {gap} after its turn came in a restart, not after its {delay_text} shutdown_delay"
            )
        }
        (Some(gap), Some((_, request, from)))
            if has_group_delay && request.time.is_some_and(|asked| asked.plus(TOLERANCE) < from) =>
        {
            format!(
                "{name} was stopped {gap} after the group's delay on a {occasion}, not after its own {delay_text} shutdown_delay"
            )
        }
        (Some(gap), _) => {
            format!("{name} was stopped {gap} after the {occasion} request, not after its {delay_text} shutdown_delay")
        }
        (None, _) => {
            format!("{name} was signalled on a {occasion} without waiting for its {delay_text} shutdown_delay")
        }
    };
    let due = wait.and_then(|wait| wait.time).or(asked.map(|(_, _, time)| time)).or(end.time);
    let mut finding =
        ending.skipped("task", message).doubt(inference.doubt()).instead_of_waiting("shutdown_delay", due, delay);
    if let Some(request) = run.request {
        finding = finding.event(task, request);
    }
    if let Some((other, event, _)) = asked.filter(|(other, ..)| other.name != task.name) {
        finding = finding
            .event_noted(other, event, format!("{name} is next"))
            .doubt(ending.turn.and_then(|(restart, _)| restart.doubt));
    }
    finding = finding.event_noted(task, end, exit_note(end, gap));
    Ok(Some(cite_delay(finding, announced, wait.is_some(), setting, &delay_text)))
}

fn cite_delay<'h>(
    finding: Finding<'h>,
    announced: Option<Wait<'h>>,
    in_this_run: bool,
    setting: Option<(Spec<'h>, &'h Setting<Nanos>)>,
    delay: &str,
) -> Finding<'h> {
    let note = format!("the task's delay is {delay}");
    match (announced, setting) {
        (Some(wait), _) => finding
            .record(wait.time, [wait.source], note)
            .doubt((!in_this_run).then_some("the delay is the one that the task waited for at another time")),
        (None, Some((spec, setting))) => finding.setting(&spec, setting, note),
        (None, None) => finding,
    }
}

pub(super) fn exit_note(end: &Event<'_>, gap: Option<Gap>) -> String {
    match (end.message, gap) {
        (_, None) => String::new(),
        (message, Some(gap)) if message.is_empty() || end.is(KnownEvent::Restarting) => format!("{gap} later"),
        (message, Some(gap)) => format!("{message}, {gap} later"),
    }
}

/// The earliest that the task's own delay can have begun, and the event that shows it.
fn asked<'h>(ending: &Ending<'h>) -> Option<(&'h Task<'h>, &'h Event<'h>, Time)> {
    let own = ending.run.request.and_then(|request| {
        // The stored time of an allocation-wide restart is from before the group's delay.
        let waited_for_group = ending.turn.is_some() && ending.release().at_least(1, 0, 4) != Some(false);
        let group_delay =
            ending.spec.and_then(|spec| spec.group.shutdown_delay.value).filter(|_| waited_for_group).unwrap_or(0);
        let after_group = request
            .time
            .map(|time| time.plus(group_delay))
            .filter(|time| ending.end.time.is_some_and(|end| !end.surely_before(*time)));
        let logged =
            request.logged.filter(|logged| request.time.is_none_or(|stored| logged.nanos > stored.nanos + TOLERANCE));
        Some((ending.task, request, logged.or(after_group).or(request.time)?))
    });
    let in_turn = ending.turn.filter(|(restart, _)| restart.serial).and_then(|(restart, turn)| {
        let (task, run) = restart.members(ending.alloc).nth(turn.checked_sub(1)?)?;
        Some((task, run.end()?, run.end()?.time?))
    });
    match (own, in_turn) {
        (Some(own), Some(in_turn)) if in_turn.2.nanos > own.2.nanos + 10 * TOLERANCE => Some(in_turn),
        _ => own.or(in_turn),
    }
}

/// What a finding rests on, where the times alone do not prove it.
enum Inference {
    None,
    NoAnnouncement,
    Release,
    NoWaiver,
}

impl Inference {
    fn doubt(&self) -> Option<&'static str> {
        match self {
            Self::None => None,
            Self::NoAnnouncement => {
                Some("the times leave it open, but the client did not record a wait as it otherwise does")
            }
            Self::Release => Some("the times leave it open, but this release never waits in that case"),
            Self::NoWaiver => Some("CLI text does not show whether an operator waived the delay"),
        }
    }
}

fn has_own_service(ending: &Ending<'_>) -> Option<bool> {
    Some(!ending.spec?.task(ending.task)?.services.is_empty())
}

/// `None` if the delay was kept.
fn on_stop<'h>(
    ending: &Ending<'h>,
    began: bool,
    too_soon: bool,
    gap: Option<Gap>,
) -> Result<Option<Inference>, Need<'h>> {
    let release = ending.release();
    // Nomad 0.8 waits before `Killing`, and leaves no event of it.
    if !began && (release.at_least(0, 9, 0) == Some(false) || ending.end.is(KnownEvent::Killed)) {
        return Err(Need::ClientLog("DEBUG"));
    }
    let known_to_skip = has_own_service(ending) == Some(false) && !began;
    if !too_soon {
        let skips = known_to_skip && release.at_least(0, 11, 1) == Some(false);
        return if gap.is_none() && !skips {
            Err(Need::AllocJson(ending.alloc))
        } else {
            Ok(skips.then_some(Inference::Release))
        };
    }
    let is_sure_of_delay = began || ending.spec.is_some_and(|spec| spec.basis == Basis::Stored);
    let may_be_that_bug = known_to_skip && release.at_least(0, 11, 1) != Some(true);
    match (is_sure_of_delay, ending.may_be_waived_unseen()) {
        (true, false) => Ok(Some(Inference::None)),
        (_, unseen) if may_be_that_bug => Ok(Some(if unseen { Inference::NoWaiver } else { Inference::None })),
        // A quick stop more likely shows a waiver, or a job version without the delay.
        _ => Err(Need::AllocJson(ending.alloc)),
    }
}

/// Whether a job file's delay may not have been the allocation's at the time.
fn may_be_other_version(ending: &Ending<'_>, shown: &Shown<'_>, delay: Nanos) -> bool {
    if ending.spec.is_some_and(|spec| spec.basis == Basis::Stored) {
        return false;
    }
    let stopped_without_it =
        shown.quickest_stop.is_some_and(|took| took + TOLERANCE < delay) && has_own_service(ending) != Some(false);
    let states = ending.alloc.job.map_or(&[][..], |job| &ending.history.jobs[job].states);
    // Stopping a job moves its submit time as well.
    let live = states.iter().filter(|state| state.status.as_deref() != Some("dead"));
    stopped_without_it
        || live
            .filter_map(|state| state.submitted)
            .any(|submitted| ending.end.time.is_some_and(|end| end.surely_before(submitted)))
}

/// A restart whose exit came no sooner than the delay, or whose request is not in the evidence. `None` if it was kept.
fn on_slow_restart<'h>(ending: &Ending<'h>) -> Result<Option<Inference>, Need<'h>> {
    let (release, alloc) = (ending.release(), ending.alloc);
    let request = ending.run.request.filter(|request| request.is_direct());
    let is_whole = request.is_some_and(|request| request.sources.iter().any(|source| !source.input.is_lossy()));
    // These requests are worded so from Nomad 1.3.4, and every release since either skips the delay or announces it.
    let is_recent = release.at_least(1, 3, 4) == Some(true)
        || matches!(ending.trigger, Some(Trigger::UserTask | Trigger::UserAlloc | Trigger::UserAllTasks));
    let was_running = ending.run.request.is_some() || ending.task.role.is_some_and(Role::is_long_lived);
    let has_log = ending.end.logged.is_some() && ending.history.logs_alloc_at(alloc, Level::Debug);
    if is_whole && is_recent || was_running && has_log {
        return Ok(Some(Inference::NoAnnouncement));
    }
    request.ok_or(Need::AllocJson(alloc))?;
    let waits =
        release.at_least(0, 9, 0).zip(release.at_least(0, 11, 1)).ok_or(Need::ClientVersion(alloc))? == (true, false);
    match (waits, has_own_service(ending)) {
        (true, None) => Err(Need::Spec(alloc)),
        (true, Some(true)) => Ok(None),
        _ if release.at_least(2, 0, 6) == Some(true) => Err(Need::AllocJson(alloc)),
        _ => Ok(Some(Inference::Release)),
    }
}
