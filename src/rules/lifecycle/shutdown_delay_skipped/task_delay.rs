//! The task's own delay, which lies between the request and the signal.

use nforensics_parsers::facts::{KnownEvent, Level, Mark, MarkKind, Role};
use nforensics_parsers::time::{Gap, Nanos, Time, format_duration};

use super::{Ending, Skip, TOLERANCE};
use crate::history::{Event, Seen, Source, Task, Trigger};
use crate::rules::shared::{Detected, Unjudged, between, surely_before};
use crate::rules::{Finding, Need};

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
    let began = ending.run.start.or(before).and_then(|event| event.time);
    let span = ending.end.time.map(|end| (began.unwrap_or(Time { nanos: 0, ..end }), end));
    let marks = span.map_or(&ending.task.marks[..], |(from, to)| ending.task.marks_between(from, to));
    waits(ending.run.events, marks).next()
}

pub(super) struct TaskSkip<'h> {
    delay: Nanos,
    /// The client's own word for the delay, where that counts and not the job.
    announced: Option<Wait<'h>>,
    /// The wait that began in this run.
    wait: Option<Wait<'h>>,
    asked: Option<Asked<'h>>,
    /// From the beginning of the delay to the exit.
    gap: Option<Gap>,
    inference: Inference,
}

/// The earliest that the task's own delay can have begun, and the event that shows it.
#[derive(Clone, Copy)]
struct Asked<'h> {
    task: &'h Task<'h>,
    event: &'h Event<'h>,
    time: Time,
}

pub(super) fn detect<'h>(ending: &Ending<'h>, shown: &Shown<'h>) -> Detected<'h, Skip<'h>> {
    let Ending { alloc, task, run, end, spec, .. } = *ending;
    let stated = spec.and_then(|spec| spec.task(task)?.shutdown_delay.value);
    let wait = wait_in(ending);
    // The client's own word outranks a job file, which may be another version.
    let is_job_right =
        stated.is_some() && (ending.has_stored_spec() || shown.wait.is_none_or(|wait| Some(wait.delay) == stated));
    let announced = wait.or(shown.wait.filter(|_| !is_job_right));
    let delay = announced.map(|wait| wait.delay).or(stated).ok_or(Need::Spec(alloc))?;
    if delay == 0 {
        return Ok(None);
    }
    let asked = asked(ending);
    let gap = between(wait.and_then(|wait| wait.time).or(asked.map(|asked| asked.time)), end.time);
    let too_soon = gap.is_some_and(|gap| gap.at_most + TOLERANCE < delay);
    if let Some(waiver) = ending.waiver() {
        let was_skipped = too_soon || run.find(KnownEvent::SkippingShutdownDelay).is_some();
        return Ok(was_skipped.then_some(Skip::Waived(waiver, delay)));
    }
    let inference = match (wait, ending.trigger) {
        (Some(_), _) if gap.is_none() => return Err(Unjudged(Need::AllocJson(alloc))),
        (Some(_), _) if !too_soon => None,
        // On a restart nothing tells a process that exited during the delay from one that was killed.
        (Some(_), Some(_)) => None,
        (_, None) => on_stop(ending, wait.is_some(), too_soon, gap)?,
        (None, Some(_)) if may_be_other_version(ending, shown, delay) => return Err(Unjudged(Need::Spec(alloc))),
        (None, Some(_)) if too_soon => Some(Inference::None),
        (None, Some(_)) => on_slow_restart(ending)?,
    };
    Ok(inference.map(|inference| Skip::Task(TaskSkip { delay, announced, wait, asked, gap, inference })))
}

impl<'h> TaskSkip<'h> {
    pub fn describe(self, ending: &Ending<'h>) -> Finding<'h> {
        let (task, end) = (ending.task, ending.end);
        let due = self.wait.and_then(|wait| wait.time).or(self.asked.map(|asked| asked.time)).or(end.time);
        let mut finding = ending
            .skipped("task", self.headline(ending))
            .doubt(self.inference.doubt())
            .instead_of_waiting("shutdown_delay", due, self.delay)
            .events(task, ending.run.request);
        if let Some(before) = self.asked.filter(|asked| asked.task.name != task.name) {
            finding = finding
                .event_noted(before.task, before.event, format!("{} is next", task.label()))
                .doubt(ending.turn.and_then(|(restart, _)| restart.doubt));
        }
        let finding = finding.event_noted(task, end, exit_note(end, self.gap));
        let note = format!("the task's delay is {}", format_duration(self.delay));
        match (self.announced, ending.spec.and_then(|spec| Some((spec, spec.task(task)?)))) {
            (Some(wait), _) => finding
                .record(wait.time, [wait.source], note)
                .doubt_if(self.wait.is_none(), "the delay is the one that the task waited for at another time"),
            (None, Some((spec, task))) => finding.setting(&spec, &task.shutdown_delay, note),
            (None, None) => finding,
        }
    }

    fn headline(&self, ending: &Ending<'_>) -> String {
        let (name, delay, occasion) = (ending.task.title(), format_duration(self.delay), ending.occasion());
        let Some(gap) = self.gap.filter(|gap| gap.at_most + TOLERANCE < self.delay) else {
            return format!(
                "{name} got its stop signal on a {occasion} without waiting for its {delay} shutdown_delay"
            );
        };
        let has_group_delay = ending.spec.is_some_and(|spec| spec.group.shutdown_delay.value > Some(0));
        let start = match self.asked {
            Some(asked) if asked.task.name != ending.task.name => "its turn came in a restart".into(),
            Some(asked)
                if has_group_delay && asked.event.time.is_some_and(|time| time.plus(TOLERANCE) < asked.time) =>
            {
                format!("the group's delay on a {occasion}")
            }
            _ => format!("the {occasion} request"),
        };
        format!("{name} was stopped {gap} after {start}, but its shutdown_delay is {delay}")
    }
}

pub(super) fn exit_note(end: &Event<'_>, gap: Option<Gap>) -> String {
    match (end.message, gap) {
        (_, None) => String::new(),
        (message, Some(gap)) if message.is_empty() || end.is(KnownEvent::Restarting) => format!("{gap} later"),
        (message, Some(gap)) => format!("{message}, {gap} later"),
    }
}

fn asked<'h>(ending: &Ending<'h>) -> Option<Asked<'h>> {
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
        Some(Asked { task: ending.task, event: request, time: logged.or(after_group).or(request.time)? })
    });
    let in_turn = ending.turn.filter(|(restart, _)| restart.serial).and_then(|(restart, turn)| {
        let (task, run) = restart.members(ending.alloc).nth(turn.checked_sub(1)?)?;
        Some(Asked { task, event: run.end()?, time: run.end()?.time? })
    });
    match (own, in_turn) {
        (Some(own), Some(in_turn)) if in_turn.time.nanos > own.time.nanos + 10 * TOLERANCE => Some(in_turn),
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
            Self::NoAnnouncement => Some("the times do not prove it, but the client recorded no wait"),
            Self::Release => Some("the times do not prove it, but this version never waits in that case"),
            Self::NoWaiver => Some("CLI text does not show whether an operator passed -no-shutdown-delay"),
        }
    }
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
    let known_to_skip = ending.has_own_service() == Some(false) && !began;
    if !too_soon {
        let skips = known_to_skip && release.at_least(0, 11, 1) == Some(false);
        return if gap.is_none() && !skips {
            Err(Need::AllocJson(ending.alloc))
        } else {
            Ok(skips.then_some(Inference::Release))
        };
    }
    let is_sure_of_delay = began || ending.has_stored_spec();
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
    if ending.has_stored_spec() {
        return false;
    }
    let stopped_without_it =
        shown.quickest_stop.is_some_and(|took| took + TOLERANCE < delay) && ending.has_own_service() != Some(false);
    let states = ending.alloc.job.map_or(&[][..], |job| &ending.history.jobs[job].states);
    // Stopping a job moves its submit time as well.
    let mut live = states.iter().filter(|state| state.status.as_deref() != Some("dead"));
    stopped_without_it || live.any(|state| surely_before(ending.end.time, state.submitted))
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
    match (waits, ending.has_own_service()) {
        (true, None) => Err(Need::Spec(alloc)),
        (true, Some(true)) => Ok(None),
        _ if release.at_least(2, 0, 6) == Some(true) => Err(Need::AllocJson(alloc)),
        _ => Ok(Some(Inference::Release)),
    }
}
