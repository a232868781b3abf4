use nforensics_parsers::facts::{Channel, KnownEvent, Role};
use nforensics_parsers::time::{MINUTE, Precision};

use crate::history::{Alloc, AllocRestart, Event, History, Run, Task, Trigger};
use crate::model::Severity;
use crate::rules::{Answer, Finding, Need, Outcomes, Page, Rule, Subject};
use crate::words::list;

pub(super) static RULE: Rule = Rule {
    id: "restart-out-of-order",
    page: Page(include_str!("restart_out_of_order.md")),
    thresholds: &[],
    caused_by: &[],
    check,
};

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    out.for_each_alloc(move |alloc, out| {
        let restarts = alloc.restarts.iter().map(|restart| judge(history, alloc, restart));
        out.judge(restarts.chain(may_hide_a_restart(alloc).then_some(Err(Need::AllocJson(alloc)))));
    });
    out.require_task_events(history);
}

/// Several tasks restarted close together, on a request that the evidence does not show.
pub(super) fn may_hide_a_restart(alloc: &Alloc<'_>) -> bool {
    if alloc.tasks.len() < 2 || !alloc.restarts.is_empty() {
        return false;
    }
    let unexplained = |run: Run<'_>| {
        run.restarting.filter(|_| run.trigger() == Some(Trigger::Unknown)).map(|event| event.place.nanos)
    };
    let mut times: Vec<_> = alloc
        .tasks
        .iter()
        .enumerate()
        .flat_map(|(at, task)| task.runs().filter_map(unexplained).map(move |time| (time, at)))
        .collect();
    times.sort_unstable();
    times.array_windows().any(|[(earlier, one), (later, other)]| one != other && later - earlier < MINUTE)
}

/// A later stage must not start before an earlier one.
fn stage(role: Role) -> Option<u8> {
    match role {
        Role::Prestart | Role::PrestartSidecar => Some(0),
        Role::Main => Some(1),
        Role::Poststart | Role::PoststartSidecar => Some(2),
        Role::Poststop => None,
    }
}

type Member<'h> = (&'h Task<'h>, Run<'h>);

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

fn judge<'h>(history: &'h History<'h>, alloc: &'h Alloc<'h>, restart: &'h AllocRestart) -> Answer<'h> {
    let members = restart.members(alloc);
    if restart.positions().len() > 1 && members.clone().any(|(task, _)| task.role.is_none()) {
        return Err(Need::Spec(alloc));
    }
    let (mut inversions, mut undecided) = (Vec::new(), false);
    for first in members.clone() {
        let stage_of = |(task, _): Member<'h>| task.role.and_then(stage);
        for second in members.clone().filter(|second| stage_of(first).is_some() && stage_of(*second) > stage_of(first))
        {
            let Some(started) = back(second, restart) else { continue };
            match awaited(first, restart).and_then(|awaited| Some((awaited, awaited.time?.since(started.time?)?))) {
                Some((awaited, gap)) if gap.at_least > 0 => inversions.push((first, awaited, second, started, gap)),
                Some((_, gap)) => {
                    undecided |= gap.precision == Precision::Seconds && gap.at_most > 0 && !restart.all_tasks
                }
                None => undecided = true,
            }
        }
    }
    let Some(&((late, _), awaited, (early, early_run), started, gap)) =
        inversions.iter().max_by_key(|(.., gap)| gap.nanos)
    else {
        return if undecided { Err(Need::AllocJson(alloc)) } else { Ok(None) };
    };
    let role = late.role.map_or("", Role::word);
    let how_late = if awaited.is(KnownEvent::Terminated) && late.role == Some(Role::Prestart) {
        "had finished"
    } else {
        "was back"
    };
    let message =
        format!("{} came back from a restart {gap} before the {role} task {} {how_late}", early.label(), late.label());
    let ahead =
        inversions.iter().filter(|((task, _), ..)| task.name == late.name).map(|(_, _, (task, _), ..)| task.label());
    let (severity, advice) = match (restart.all_tasks, history.client_release(alloc, started.time).at_least(1, 3, 4)) {
        (true, _) => {
            (Severity::Error, "report it to Nomad's maintainers: -all-tasks promises the lifecycle order".into())
        }
        (false, Some(false)) => (
            Severity::Warning,
            format!("replace the allocation instead of restarting it: nomad alloc stop {}", alloc.short_id()),
        ),
        (false, _) => (
            Severity::Warning,
            format!(
                "restart in lifecycle order (Nomad 1.3.4 and later): nomad alloc restart -all-tasks {}",
                alloc.short_id()
            ),
        ),
    };
    let mut finding = Finding::new(severity, Subject::alloc(alloc), message)
        .on_client(history, started.time)
        .impact(format!("{} ran without {}, which the lifecycle puts first.", list(ahead, 4), late.label()))
        .advice(advice)
        .sign("all_tasks", restart.all_tasks)
        .doubt(restart.doubt);
    if let Some(request) = early_run.restart_request() {
        finding = finding.event(early, request);
    }
    Ok(Some(
        finding
            .event_noted(early, started, "back first")
            .event_noted(late, awaited, format!("{gap} later"))
            .role(alloc, late),
    ))
}
