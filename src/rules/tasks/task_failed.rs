use nforensics_parsers::facts::KnownEvent;

use super::progress::{failure, is_during_stop};
use super::subjects::{TaskCase, judge_tasks};
use super::wording::{Ending, quoting, replacement, title};
use crate::history::{Event, History, Run};
use crate::model::Severity;
use crate::rules::shared::{Detected, alloc_command, kind_of_error};
use crate::rules::{Finding, Outcomes, Rule};

pub(super) static RULE: Rule = Rule::new("task-failed", include_str!("task_failed.md"), check).caused_by(&[
    "oom-killed",
    "check-restart-loop",
    "executor-lost",
    "crash-loop",
]);

enum Failure<'h> {
    /// Its run ended, and Nomad did not start it again.
    NotRestarted(Run<'h>, &'h Event<'h>),
    /// The event's message says why, as when a hook kills the task.
    Stated(Run<'h>, &'h Event<'h>),
    /// Only the task's state says that it failed.
    Unexplained,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    judge_tasks(history, out, |case| [detect(case)], describe);
}

fn detect(case: TaskCase<'_>) -> Detected<'_, Failure<'_>> {
    match failure(case.task) {
        Some((run, event)) if event.is(KnownEvent::NotRestarting) => Ok(Some(Failure::NotRestarted(run, event))),
        Some((run, event)) => Ok(Some(Failure::Stated(run, event))),
        None if case.task.state.is_some_and(|state| state.failed == Some(true)) => Ok(Some(Failure::Unexplained)),
        None => case.clear_if_shown(),
    }
}

fn describe<'h>(case: TaskCase<'h>, failure: Failure<'h>) -> Finding<'h> {
    let TaskCase { history, alloc, task } = case;
    let status = alloc_command("status", alloc);
    let finding = match failure {
        Failure::NotRestarted(run, refusal) => {
            let ending = Ending::of(&run);
            let (severity, when) = match is_during_stop(&run, refusal) {
                true => (Severity::Warning, "while Nomad was stopping it"),
                false => (Severity::Error, "and was not restarted"),
            };
            case.finding(severity, refusal.time, format!("{} {ending} {when}", task.title()))
                .advice(ending.advice(case))
                .cause(ending.cause())
                .events(task, run.exit.into_iter().chain([refusal]))
        }
        Failure::Stated(run, event) => {
            let severity = if is_during_stop(&run, event) { Severity::Warning } else { Severity::Error };
            let (subject, time) = case.subject_and_time(event);
            Finding::in_job(severity, subject, format!("{} failed{}", title(&subject), quoting(event.message)))
                .on_client(history, time)
                .advice(format!("fix what the message names; the events before it may say more: {status}"))
                .cause(kind_of_error(event.message))
                .event(task, event)
        }
        Failure::Unexplained => {
            let time = task.state.and_then(|state| state.finished_at);
            let message = format!("{} failed, and its events do not say why", task.title());
            case.finding(Severity::Error, time, message)
                .cite_undated(task.state, "marked as failed")
                .advice(format!("search the client's log for {}", alloc.short_id()))
        }
    };
    finding.impact(format!("A failed task fails its whole allocation.{}", replacement(alloc))).reporting_failure(true)
}
