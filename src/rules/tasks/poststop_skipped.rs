use nforensics_parsers::facts::{KnownEvent, Role, TaskPhase};
use nforensics_parsers::time::{MINUTE, Nanos};

use super::progress::{TIME_LIMIT, has_ever_run, is_stale, own_failure, phase, was_cut_off};
use super::subjects::{TaskCase, ends_too_early, judge_tasks};
use super::wording::{Ending, LOG_IS_WHOLE, still_so};
use crate::history::{Event, History, Task, Watched};
use crate::model::Severity;
use crate::rules::shared::{Detected, Unjudged, Unseen};
use crate::rules::{Finding, Need, Outcomes, Rule, Threshold};

pub(super) static RULE: Rule =
    Rule::new("poststop-skipped", include_str!("poststop_skipped.md"), check).thresholds(&[&WAIT]).caused_by(&[
        "vault-failure",
        "template-blocked",
        "template-killed-task",
        "restarts-exhausted",
        "task-failed",
        "alloc-failed",
    ]);

static WAIT: Threshold =
    Threshold::duration("wait", MINUTE, "how long a poststop task may stay pending after the other tasks have ended");

enum Undone<'h> {
    Failed(Ending, &'h Event<'h>),
    Skipped(Skip<'h>),
}

struct Skip<'h> {
    received: &'h Event<'h>,
    last_exit: (&'h Task<'h>, &'h Event<'h>),
    /// For how long it has been pending; `None` if it is dead.
    pending: Option<Watched>,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let wait = out.duration(&WAIT);
    judge_tasks(history, out, move |case| detect(case, wait), describe);
}

/// `None` for a task that is no poststop task, or gives no reason to ask.
fn detect(case: TaskCase<'_>, wait: Nanos) -> Option<Detected<'_, Undone<'_>>> {
    match case.task.role {
        Some(Role::Poststop) => Some(match own_failure(case.task) {
            Some((run, failure)) => Ok(Some(Undone::Failed(Ending::of(&run), failure))),
            None => skipped(case, wait),
        }),
        None if !has_ever_run(case.task) && last_exit(case).is_some() => Some(Err(Unjudged(Need::Spec(case.alloc)))),
        _ => None,
    }
}

/// The last exit of the other tasks, once all of them have ended.
fn last_exit(case: TaskCase<'_>) -> Option<(&Task<'_>, &Event<'_>)> {
    let others =
        case.alloc.tasks.iter().filter(|task| task.name != case.task.name && task.role != Some(Role::Poststop));
    if !others.clone().all(|task| phase(task) == Some(TaskPhase::Dead)) {
        return None;
    }
    others
        .filter(|task| task.role != Some(Role::Prestart))
        .filter_map(|task| Some((task, task.runs().rev().find_map(|run| run.exit)?)))
        .max_by_key(|(_, exit)| exit.place)
}

fn skipped(case: TaskCase<'_>, wait: Nanos) -> Detected<'_, Undone<'_>> {
    let TaskCase { alloc, task, .. } = case;
    if has_ever_run(task) || is_stale(alloc) {
        return Ok(None);
    }
    // Garbage collection blanks the state of a task that did run.
    if task.state.is_some_and(|state| state.phase.is_none()) {
        return Err(Unseen(Need::EventHistory));
    }
    // Its turn has not come while another task runs.
    let Some(last_exit) = last_exit(case) else { return case.clear_if_shown() };
    let received = task.events.first().filter(|first| first.is(KnownEvent::Received)).ok_or(Need::AllocJson(alloc))?;
    let mut pending = None;
    if phase(task) != Some(TaskPhase::Dead) {
        let watched = case.watched_for(last_exit.1.time, wait);
        // A task that is being set up has not been skipped, however long that takes.
        pending = Some(watched.filter(|_| !task.has(KnownEvent::TaskSetup)).ok_or_else(|| ends_too_early(alloc))?);
    }
    Ok(Some(Undone::Skipped(Skip { received, last_exit, pending })))
}

fn describe<'h>(case: TaskCase<'h>, undone: Undone<'h>) -> Finding<'h> {
    let finding = match undone {
        Undone::Failed(ending, failure) => case
            .finding(Severity::Error, failure.time, format!("poststop {} {ending}", case.task.title()))
            .impact("Its cleanup was not done. Nomad will not run it again.")
            .advice(format!("do the cleanup by hand, and {}", ending.advice(case)))
            .cause(ending.cause())
            .reporting_failure(true)
            .event(case.task, failure),
        Undone::Skipped(skip) => describe_skip(case, skip),
    };
    finding.role(case.alloc, case.task)
}

fn describe_skip<'h>(
    case: TaskCase<'h>,
    Skip { received, last_exit: (other, exit), pending }: Skip<'h>,
) -> Finding<'h> {
    let task = case.task;
    let why = if task.events_of(KnownEvent::Killing).any(|kill| kill.message.contains(TIME_LIMIT)) {
        " Nomad skips poststop tasks when an allocation runs longer than max_run_duration."
    } else if was_cut_off(case.alloc) {
        " A client skips poststop tasks when the servers have marked the allocation as lost."
    } else {
        ""
    };
    let finding = case
        .finding(Severity::Warning, exit.time, format!("the allocation ended, but poststop {} never ran", task.title()))
        .impact(format!("Its cleanup was not done.{why}"))
        .advice("do the cleanup by hand")
        .cause("skipped")
        .doubt_if(task.state.is_none(), LOG_IS_WHOLE)
        .event_noted(task, received, "received, and never started")
        .event_noted(other, exit, "the last of the other tasks has ended");
    match pending {
        Some(_) => still_so(finding.cite_undated(case.task.state, "still pending"), pending),
        None => finding.cite_undated(case.task.state, "dead, and never started"),
    }
}
