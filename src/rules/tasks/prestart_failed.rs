use nforensics_parsers::facts::{Role, TaskPhase};
use nforensics_parsers::time::{MINUTE, Nanos};

use super::progress::{has_ever_run, is_over, own_failure, phase};
use super::subjects::{LONGER_RECORDING, TaskCase, judge_tasks};
use super::wording::{ending, stderr_command, still_so};
use crate::history::{Clock, Event, Task};
use crate::model::Severity;
use crate::rules::{Answer, Finding, Limit, Need, Page, Rule, Threshold};
use crate::words::list;

pub(super) static RULE: Rule = Rule {
    id: "prestart-failed",
    page: Page(include_str!("prestart_failed.md")),
    thresholds: &[&WAIT],
    caused_by: &["restarts-exhausted", "template-killed-task", "vault-failure"],
    check: |history, out| {
        let wait = out.duration(&WAIT);
        judge_tasks(history, out, move |case| judge(case, wait));
    },
};

static WAIT: Threshold = Threshold {
    name: "wait",
    default: Limit::Duration(5 * MINUTE),
    meaning: "how long a prestart task that is no sidecar may run",
};

/// `None` for a task that is known to be no prestart task.
fn judge(case: TaskCase<'_>, wait: Nanos) -> Option<Answer<'_>> {
    let TaskCase { alloc, task, .. } = case;
    let Some(role) = task.role else {
        let holds_up = |other: &Task<'_>| other.name != task.name && !has_ever_run(other);
        let is_suspect = own_failure(task).is_some() || phase(task) == Some(TaskPhase::Running);
        return (is_suspect && alloc.tasks.iter().any(holds_up)).then_some(Err(Need::Spec(alloc)));
    };
    if !matches!(role, Role::Prestart | Role::PrestartSidecar) {
        return None;
    }
    if main_tasks(case).any(has_ever_run) {
        return Some(Ok(None));
    }
    Some(match own_failure(task) {
        // A sidecar can fail at any time, so the evidence must reach back to the beginning.
        Some(_)
            if role.is_sidecar()
                && !main_tasks(case).any(|main| {
                    main.state.is_some()
                        || main.has_whole_history() && task.runs().len() > 0 && task.has_whole_history()
                }) =>
        {
            Err(Need::AllocJson(alloc))
        }
        Some(failure) => Ok(Some(failed(case, failure))),
        None if role.is_sidecar() => Ok(None),
        None => endless(case, wait),
    })
}

fn main_tasks(case: TaskCase<'_>) -> impl Iterator<Item = &Task<'_>> {
    case.alloc.tasks.iter().filter(|task| task.role == Some(Role::Main))
}

fn waiting(case: TaskCase<'_>) -> String {
    Some(list(main_tasks(case).map(Task::label), 3))
        .filter(|names| !names.is_empty())
        .unwrap_or_else(|| "the main tasks".into())
}

fn failed<'h>(case: TaskCase<'h>, failure: &'h Event<'h>) -> Finding<'h> {
    let run = case.task.runs().next_back();
    let ending = run.as_ref().and_then(ending).unwrap_or_else(|| "failed".into());
    let message = format!("{} never ran, because the prestart task {} {ending}", waiting(case), case.name());
    let finding = Finding::new(Severity::Error, case.subject(), message)
        .on_client(case.history, failure.time)
        .impact("The other tasks are not at fault, whatever their events say.")
        .advice(format!("mend the prestart task: {}", stderr_command(case)))
        .cause("failed");
    finding.event(case.task, failure).role(case.alloc, case.task)
}

fn endless(case: TaskCase<'_>, wait: Nanos) -> Answer<'_> {
    let run = case.task.runs().next_back().filter(|run| run.request.is_none());
    let start = run.and_then(|run| run.start).filter(|_| phase(case.task) == Some(TaskPhase::Running));
    let Some(start) = start.filter(|_| !is_over(case.alloc)) else { return case.clear_if_shown() };
    let watched = start
        .time
        .and_then(|time| case.history.alloc_watched_for(case.alloc, time, Clock::Client, wait))
        .ok_or(LONGER_RECORDING)?;
    let message =
        format!("the prestart task {} has run for {}, and holds up {}", case.name(), watched.gap, waiting(case));
    let finding = Finding::new(Severity::Error, case.subject(), message)
        .on_client(case.history, start.time)
        .impact("The allocation counts as running, although its main tasks wait.")
        .advice(format!(
            "set sidecar = true if it is meant to stay up; otherwise see what it waits for: {}",
            stderr_command(case)
        ))
        .cause("endless")
        .event(case.task, start);
    Ok(Some(still_so(finding.role(case.alloc, case.task), Some(watched))))
}
