use nforensics_parsers::facts::{Role, TaskPhase};
use nforensics_parsers::time::{MINUTE, Nanos};

use super::progress::{has_ever_run, is_over, own_failure, phase};
use super::subjects::{TaskCase, ends_too_early, judge_tasks};
use super::wording::{Ending, stderr_command, still_so};
use crate::history::{Event, History, Task, Watched};
use crate::model::Severity;
use crate::rules::shared::{Detected, Unjudged, Unseen};
use crate::rules::{Finding, Need, Outcomes, Rule, Threshold};
use crate::words::list;

pub(super) static RULE: Rule = Rule::new("prestart-failed", include_str!("prestart_failed.md"), check)
    .thresholds(&[&WAIT])
    .caused_by(&["restarts-exhausted", "template-killed-task", "vault-failure", "task-failed"]);

static WAIT: Threshold =
    Threshold::duration("wait", 5 * MINUTE, "how long a prestart task may run, unless it is a sidecar");

enum Holdup<'h> {
    Failed(Ending, &'h Event<'h>),
    /// It has run since this start.
    Endless(&'h Event<'h>, Watched),
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let wait = out.duration(&WAIT);
    judge_tasks(history, out, move |case| detect(case, wait), describe);
}

/// `None` for a task that is no prestart task, or gives no reason to ask.
fn detect(case: TaskCase<'_>, wait: Nanos) -> Option<Detected<'_, Holdup<'_>>> {
    let TaskCase { alloc, task, .. } = case;
    match task.role {
        Some(Role::Prestart | Role::PrestartSidecar) => Some(of_prestart(case, wait)),
        Some(_) => None,
        None if alloc.tasks.iter().all(|other| other.name == task.name || has_ever_run(other)) => None,
        None if own_failure(task).is_some() => Some(Err(Unjudged(Need::Spec(alloc)))),
        // A main task beside a waiting poststop task looks the same.
        None => (phase(task) == Some(TaskPhase::Running)).then_some(Err(Unseen(Need::Spec(alloc)))),
    }
}

fn of_prestart(case: TaskCase<'_>, wait: Nanos) -> Detected<'_, Holdup<'_>> {
    if main_tasks(case).any(has_ever_run) {
        return Ok(None);
    }
    let is_sidecar = case.task.role == Some(Role::PrestartSidecar);
    let shows_no_start =
        |main: &Task<'_>| main.state.is_some() || main.has_whole_history() && case.task.has_whole_history();
    match own_failure(case.task) {
        // A sidecar can fail at any time, so the evidence must reach back to the beginning.
        Some(_) if is_sidecar && !main_tasks(case).any(shows_no_start) => Err(Unjudged(Need::AllocJson(case.alloc))),
        Some((run, failure)) => Ok(Some(Holdup::Failed(Ending::of(&run), failure))),
        // A sidecar is meant to keep running.
        None if is_sidecar => Ok(None),
        None => endless(case, wait),
    }
}

fn endless(case: TaskCase<'_>, wait: Nanos) -> Detected<'_, Holdup<'_>> {
    let is_running = phase(case.task) == Some(TaskPhase::Running) && !is_over(case.alloc);
    let run = case.task.last_run().filter(|run| is_running && run.request.is_none());
    let Some(start) = run.and_then(|run| run.start) else { return case.clear_if_shown() };
    let watched = case.watched_for(start.time, wait);
    Ok(Some(Holdup::Endless(start, watched.ok_or_else(|| ends_too_early(case.alloc))?)))
}

fn main_tasks(case: TaskCase<'_>) -> impl Iterator<Item = &Task<'_>> {
    case.alloc.tasks.iter().filter(|task| task.role == Some(Role::Main))
}

fn describe<'h>(case: TaskCase<'h>, holdup: Holdup<'h>) -> Finding<'h> {
    let (task, name) = (case.task, case.task.title());
    let waiting = list(main_tasks(case).map(Task::label), 3);
    let waiting = if waiting.is_empty() { "the main tasks" } else { &waiting };
    let finding = match holdup {
        Holdup::Failed(ending, failure) => case
            .finding(Severity::Error, failure.time, format!("prestart {name} {ending}, so {waiting} never ran"))
            .impact("The main tasks are not the cause, whatever their events say.")
            .advice(ending.advice(case))
            .cause(ending.cause())
            .reporting_failure(true)
            .event(task, failure),
        Holdup::Endless(start, watched) => {
            let message = format!("prestart {name} has run for {}, so {waiting} cannot start", watched.gap);
            still_so(case.finding(Severity::Error, start.time, message), Some(watched))
                .impact("Nomad shows the allocation as running, but its main tasks still wait.")
                .advice(format!(
                    "if it is meant to keep running, set sidecar = true; if not, see what it waits for: {}",
                    stderr_command(case)
                ))
                .cause("endless")
                .event(task, start)
        }
    };
    finding.role(case.alloc, task)
}
