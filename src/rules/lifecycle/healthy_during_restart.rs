use nforensics_parsers::facts::{KnownEvent, MarkKind, Role};
use nforensics_parsers::time::{Gap, MILLISECOND, MINUTE, Nanos, Time, format_duration};

use super::hook_health::{hides_verdicts, is_manual};
use crate::history::{Alloc, Event, History, Run, Spec, Task, Verdict};
use crate::model::Severity;
use crate::rules::shared::{Detected, Lack, Unjudged, Unseen, nanos_between, report_it, surely_before};
use crate::rules::{Finding, Need, Outcomes, Rule, Subject};

pub(super) static RULE: Rule = Rule::new("healthy-during-restart", include_str!("healthy_during_restart.md"), check);

/// The health watch learns of a change in a task a moment after its event.
const TOLERANCE: Nanos = 250 * MILLISECOND;

/// The default of `healthy_deadline`.
const DEFAULT_DEADLINE: Nanos = 5 * MINUTE;

/// Why a healthy verdict was not earned.
#[derive(Clone, Copy)]
pub(super) enum Lapse<'h> {
    /// The task was down, from this `Restarting` to this start, as far as those are known.
    Down(Option<&'h Event<'h>>, Option<&'h Event<'h>>),
    /// The task had been back only for so long.
    TooSoon(&'h Event<'h>, Gap),
    /// The restart was requested, but the process still ran.
    Signalled(&'h Event<'h>),
}

impl Lapse<'_> {
    pub(super) fn is_false_verdict(&self) -> bool {
        !matches!(self, Self::Signalled(_))
    }
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    out.for_each_alloc(history, move |alloc, out| {
        if hides_verdicts(alloc)
            && !logs_its_watch(alloc)
            && alloc.tasks.iter().any(|task| task.has(KnownEvent::Restarting))
        {
            out.cannot_see(Need::AllocJson(alloc));
        }
        for task in &alloc.tasks {
            let judged = alloc.verdicts.iter().filter(|verdict| verdict.healthy && !verdict.outside_deployment);
            let lapses = judged.map(|verdict| Ok(lapse(alloc, task, verdict)?.map(|lapse| (verdict, lapse))));
            out.conclude(lapses, |(verdict, lapse)| describe(history, alloc, task, verdict, lapse));
        }
    });
}

fn logs_its_watch(alloc: &Alloc<'_>) -> bool {
    alloc.marks.iter().any(|mark| matches!(mark.kind, MarkKind::HealthWatch { .. }))
}

fn min_healthy_time<'h>(alloc: &'h Alloc<'h>, spec: Option<Spec<'h>>, verdict: Time) -> Option<Nanos> {
    let mut earlier =
        alloc.marks.iter().rev().filter(|mark| mark.time.is_some_and(|time| !verdict.surely_before(time)));
    let watched = earlier.find_map(|mark| match mark.kind {
        MarkKind::HealthWatch { min_healthy_time, .. } => min_healthy_time,
        _ => None,
    });
    watched.or_else(|| spec?.group.update.as_ref()?.min_healthy_time.value)
}

/// How one task stood at a healthy verdict.
pub(super) fn lapse<'h>(alloc: &'h Alloc<'h>, task: &'h Task<'h>, verdict: &Verdict<'h>) -> Detected<'h, Lapse<'h>> {
    let was_disturbed =
        task.stated_restarts() > 0 || task.has(KnownEvent::Restarting) || task.has(KnownEvent::RestartSignaled);
    let spec = alloc.spec_at(verdict.time);
    // The client watches neither a manual group nor a task that is meant to finish.
    let is_watched = !spec.is_some_and(|spec| is_manual(spec.group)) && task.role.is_none_or(Role::is_long_lived);
    if !was_disturbed || !is_watched {
        return Ok(None);
    }
    let time = verdict.time.ok_or_else(|| undated(alloc, task, spec))?;
    let min_time = min_healthy_time(alloc, spec, time);
    // Such a job asks for a verdict the moment that its tasks run.
    if min_time == Some(0) {
        return Ok(None);
    }
    let since = |event: &Event<'_>| time.since(event.time?);
    let had_happened = |event: &&Event<'_>| since(event).is_some_and(|gap| gap.at_least > 0);
    // The events have no zone, and cannot be compared with the verdict.
    if task.events.iter().all(|event| since(event).is_none()) {
        return Err(Unjudged(Need::AllocJson(alloc)));
    }
    // The run under way at the verdict, and the decision to restart that led to it.
    let current = task.runs().rfind(|run| run.events.first().is_some_and(|first| had_happened(&first)));
    let Some(run) = current else { return before_known_events(task, time, spec) };
    let restarting = run.restarting.filter(had_happened).map(|event| (event, run.next_start));
    let pending = || {
        let previous = task.run(run.number.checked_sub(1)?).restarting?;
        run.start.is_none_or(|start| !had_happened(&start)).then_some((previous, run.start))
    };
    match restarting.or_else(pending) {
        Some((event, _)) if since(event).is_some_and(|gap| gap.at_least <= TOLERANCE) => {
            Ok(Some(Lapse::Signalled(event)))
        }
        Some((event, start)) => is_down(alloc, task, event, start, time),
        None => while_running(alloc, task, run, time, min_time),
    }
}

/// CLI text does not date a verdict. It comes before healthy_deadline, so only a restart that early is a reason to ask.
fn undated<'h>(alloc: &'h Alloc<'h>, task: &Task<'_>, spec: Option<Spec<'_>>) -> Lack<'h> {
    let deadline = spec.and_then(|spec| spec.group.update.as_ref()?.healthy_deadline.value).unwrap_or(DEFAULT_DEADLINE);
    let restart = task.runs().find_map(|run| run.restart_request().or(run.restarting)?.time);
    let is_late = nanos_between(alloc.first_time(), restart).is_some_and(|after| after > deadline);
    if is_late { Unseen(Need::AllocJson(alloc)) } else { Unjudged(Need::AllocJson(alloc)) }
}

fn is_down<'h>(
    alloc: &'h Alloc<'h>,
    task: &Task<'h>,
    restarting: &'h Event<'h>,
    start: Option<&'h Event<'h>>,
    time: Time,
) -> Detected<'h, Lapse<'h>> {
    let back_off_end = restarting.time.zip(restarting.details.duration).map(|(from, delay)| from.plus(delay));
    // With no start in sight, it was down if the source would show one, or if its back-off was not over.
    let is_sure = match start {
        Some(start) => start.time.is_some_and(|start| time.surely_before(start)),
        None => {
            task.state.is_some() && restarting.is_direct() || back_off_end.is_some_and(|end| time.surely_before(end))
        }
    };
    if is_sure { Ok(Some(Lapse::Down(Some(restarting), start))) } else { Err(Unjudged(Need::AllocJson(alloc))) }
}

fn while_running<'h>(
    alloc: &'h Alloc<'h>,
    task: &Task<'h>,
    run: Run<'h>,
    time: Time,
    min_time: Option<Nanos>,
) -> Detected<'h, Lapse<'h>> {
    let is_restart = run.number > 0
        || task.events.first().is_some_and(|first| first.is(KnownEvent::Started))
            && !task.has_whole_history()
            && task.state.is_some();
    if let Some((start, ran)) =
        run.start.filter(|_| is_restart).and_then(|start| Some((start, time.since(start.time?)?)))
        && ran.at_most + TOLERANCE < min_time.ok_or(Need::Spec(alloc))?
    {
        return Ok(Some(Lapse::TooSoon(start, ran)));
    }
    Ok(run.restart_request().filter(|request| surely_before(request.time, Some(time))).map(Lapse::Signalled))
}

/// Nomad keeps ten events. If the oldest is a start, the back-off before it still says that the task was down.
fn before_known_events<'h>(task: &'h Task<'h>, time: Time, spec: Option<Spec<'h>>) -> Detected<'h, Lapse<'h>> {
    let Some(first) = task.events.first().filter(|_| !task.has_whole_history()) else { return Ok(None) };
    // The forgotten events held no restart.
    if task.state.is_some() && !task.misses_runs() {
        return Ok(None);
    }
    let delay = spec.and_then(|spec| spec.task(task)?.restart.delay).unwrap_or(0);
    let in_back_off =
        first.time.and_then(|start| start.since(time)).is_some_and(|gap| gap.at_least > 0 && gap.at_most < delay);
    if first.is(KnownEvent::Started) && in_back_off {
        Ok(Some(Lapse::Down(None, Some(first))))
    } else {
        Err(Unseen(Need::EventHistory))
    }
}

fn describe<'h>(
    history: &'h History<'h>,
    alloc: &'h Alloc<'h>,
    task: &'h Task<'h>,
    verdict: &Verdict<'h>,
    lapse: Lapse<'h>,
) -> Finding<'h> {
    let spec = alloc.spec_at(verdict.time);
    let min_time = verdict.time.and_then(|time| min_healthy_time(alloc, spec, time)).unwrap_or(0);
    let when = match lapse {
        Lapse::Down(..) => format!("while {} was down, waiting to restart", task.title()),
        Lapse::TooSoon(_, ran) => {
            format!("{ran} after {} restarted, but min_healthy_time is {}", task.title(), format_duration(min_time))
        }
        Lapse::Signalled(_) => format!("just as {} was being restarted", task.title()),
    };
    let is_false = lapse.is_false_verdict();
    let (severity, advice) = match history.client_release(alloc, verdict.time).at_least(0, 11, 0) {
        _ if !is_false => (Severity::Info, "check that the task came back and passes its checks".into()),
        Some(true) => (Severity::Error, report_it("from 0.11.0 a restart should reset the health timer")),
        _ => (
            Severity::Error,
            "upgrade the client to Nomad 0.11.0 or later; until then set min_healthy_time above 1.25 times the restart delay".into(),
        ),
    };
    let message = format!("an allocation was marked healthy {when}");
    let finding = Finding::in_job(severity, Subject::task(alloc, task), message)
        .on_client(history, verdict.time)
        .impact("A deployment does not check an allocation again, so it went on as if this one worked.")
        .advice(advice)
        .cause(if is_false { "down" } else { "signalled" })
        .sign("task_was_down", is_false)
        .doubt_if(verdict.deployment_id.is_none(), "nothing shows that the allocation was part of a deployment")
        .doubt_if(task.role.is_none() && task.state.is_none(), "the task is assumed to be a main task");
    let marked = |finding: Finding<'h>| finding.cite_verdict(verdict, "marked healthy");
    match lapse {
        Lapse::Down(restarting, start) => {
            let run = task.runs().find(|run| run.restarting.zip(restarting).is_some_and(|(a, b)| std::ptr::eq(a, b)));
            let before = run.and_then(|run| run.request.or(run.exit)).into_iter().chain(restarting);
            marked(finding.events(task, before))
                .doubt_if(restarting.is_none(), "Nomad has forgotten the restart, so it is dated by its delay")
                .event_noted(task, start, "running again only now")
        }
        Lapse::TooSoon(start, _) => {
            let finding =
                marked(finding.event(task, start)).instead_of_waiting("min_healthy_time", start.time, min_time);
            match spec.and_then(|spec| Some((spec, &spec.group.update.as_ref()?.min_healthy_time))) {
                Some((spec, setting)) => finding.setting(&spec, setting, "how long each task must have run"),
                None => finding,
            }
        }
        Lapse::Signalled(event) => marked(finding.event(task, event)),
    }
}
