use nforensics_parsers::facts::{Channel, KnownEvent, Role};
use nforensics_parsers::time::{Gap, MINUTE, Precision};

use crate::history::{Alloc, AllocRestart, Event, History, Run, Task, Trigger};
use crate::model::Severity;
use crate::rules::shared::{Detected, Unjudged, alloc_command, between, replace_instead, report_it};
use crate::rules::{Finding, Need, Outcomes, Rule, Subject};
use crate::words::list;

pub(super) static RULE: Rule = Rule::new("restart-out-of-order", include_str!("restart_out_of_order.md"), check);

type Member<'h> = (&'h Task<'h>, Run<'h>);

/// A task that started before one that it should have waited for.
#[derive(Clone, Copy)]
struct Inversion<'h> {
    early: Member<'h>,
    started: &'h Event<'h>,
    late: &'h Task<'h>,
    awaited: &'h Event<'h>,
    gap: Gap,
}

struct Disorder<'h> {
    restart: &'h AllocRestart,
    worst: Inversion<'h>,
    /// All tasks that ran without the worst one's late task.
    ahead: Vec<&'h str>,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    out.for_each_alloc(history, move |alloc, out| {
        let restarts = alloc.restarts.iter().map(|restart| detect(alloc, restart));
        out.conclude(restarts.chain(hidden_restart(alloc)), |disorder| describe(history, alloc, disorder));
    });
}

/// No answer if several tasks restarted close together, on a request that the evidence does not show.
pub(super) fn hidden_restart<'h, T>(alloc: &'h Alloc<'h>) -> Option<Detected<'h, T>> {
    if alloc.tasks.len() < 2 || !alloc.restarts.is_empty() {
        return None;
    }
    let unexplained = |run: Run<'_>| {
        run.restarting.filter(|_| run.trigger() == Some(Trigger::Unknown)).map(|event| event.place.nanos)
    };
    let tasks = alloc.tasks.iter().enumerate();
    let mut times: Vec<_> =
        tasks.flat_map(|(at, task)| task.runs().filter_map(unexplained).map(move |time| (time, at))).collect();
    times.sort_unstable();
    let are_close =
        times.array_windows().any(|[(earlier, one), (later, other)]| one != other && later - earlier < MINUTE);
    are_close.then_some(Err(Unjudged(Need::AllocJson(alloc))))
}

/// A later stage must not start before an earlier one.
fn stage((task, _): Member<'_>) -> Option<u8> {
    match task.role? {
        Role::Prestart | Role::PrestartSidecar => Some(0),
        Role::Main => Some(1),
        Role::Poststart | Role::PoststartSidecar => Some(2),
        Role::Poststop => None,
    }
}

/// The event at which a task was running again, or in a log that shows no starts, about to be.
fn back<'h>((_, run): Member<'h>, restart: &AllocRestart) -> Option<&'h Event<'h>> {
    run.next_start.or(run.restarting.filter(|event| restart.serial && event.channel == Channel::Implied))
}

/// The event that later stages have to wait for, or the last one known to come before it.
fn awaited<'h>((task, run): Member<'h>, restart: &AllocRestart) -> Option<&'h Event<'h>> {
    let finished =
        || task.runs().nth(run.number + 1)?.exit.filter(|_| task.role == Some(Role::Prestart) && restart.all_tasks);
    finished().or(run.next_start).or(run.restarting).or(run.exit)
}

fn detect<'h>(alloc: &'h Alloc<'h>, restart: &'h AllocRestart) -> Detected<'h, Disorder<'h>> {
    let members = restart.members(alloc);
    if restart.positions().len() > 1 && members.clone().any(|(task, _)| task.role.is_none()) {
        return Err(Unjudged(Need::Spec(alloc)));
    }
    let (mut inversions, mut is_open) = (Vec::new(), false);
    for first in members.clone().filter(|first| stage(*first).is_some()) {
        for second in members.clone().filter(|second| stage(*second) > stage(first)) {
            let Some(started) = back(second, restart) else { continue };
            match awaited(first, restart).and_then(|awaited| Some((awaited, between(started.time, awaited.time)?))) {
                Some((awaited, gap)) if gap.at_least > 0 => {
                    inversions.push(Inversion { early: second, started, late: first.0, awaited, gap });
                }
                // CLI text cannot order two starts within one second.
                Some((_, gap)) => {
                    is_open |= gap.precision == Precision::Seconds && gap.at_most > 0 && !restart.all_tasks
                }
                None => is_open = true,
            }
        }
    }
    let Some(&worst) = inversions.iter().max_by_key(|inversion| inversion.gap.nanos) else {
        return if is_open { Err(Unjudged(Need::AllocJson(alloc))) } else { Ok(None) };
    };
    let alike = inversions.iter().filter(|inversion| inversion.late.name == worst.late.name);
    Ok(Some(Disorder { restart, worst, ahead: alike.map(|inversion| inversion.early.0.label()).collect() }))
}

fn describe<'h>(history: &'h History<'h>, alloc: &'h Alloc<'h>, disorder: Disorder<'h>) -> Finding<'h> {
    let Disorder { restart, worst: Inversion { early: (early, run), started, late, awaited, gap }, ahead } = disorder;
    let has_to_finish = awaited.is(KnownEvent::Terminated) && late.role == Some(Role::Prestart);
    let role = late.role.map_or("", Role::word);
    let state = if has_to_finish { "had finished" } else { "was back" };
    let message = format!("after a restart, {} started {gap} before {role} {} {state}", early.title(), late.title());
    let (severity, advice) = match history.client_release(alloc, started.time).at_least(1, 3, 4) {
        _ if restart.all_tasks => (Severity::Error, report_it("-all-tasks promises the lifecycle order")),
        Some(false) => (Severity::Warning, replace_instead(alloc)),
        _ => {
            let command = alloc_command("restart -all-tasks", alloc);
            (Severity::Warning, format!("restart in lifecycle order (Nomad 1.3.4 and later): {command}"))
        }
    };
    Finding::in_job(severity, Subject::alloc(alloc), message)
        .on_client(history, started.time)
        .impact(format!("{} ran without {}, which should start first.", list(ahead, 4), late.label()))
        .advice(advice)
        .sign("all_tasks", restart.all_tasks)
        .doubt(restart.doubt)
        .events(early, run.restart_request())
        .event_noted(early, started, "back first")
        .event_noted(late, awaited, format!("{gap} later"))
        .role(alloc, late)
}
