use nforensics_parsers::facts::{KnownEvent, Role};

use super::progress::{is_during_stop, is_start_failure, may_have_succeeded};
use super::subjects::{TaskCase, judge_tasks};
use super::wording::{Ending, replacement};
use crate::history::{Event, Run, Task};
use crate::model::Severity;
use crate::rules::shared::Detected;
use crate::rules::{Finding, Need, Rule};
use crate::words::{count, list};

pub(super) static RULE: Rule =
    Rule::new("restarts-exhausted", include_str!("restarts_exhausted.md"), |history, out| {
        judge_tasks(history, out, |case| [detect(case)], describe)
    })
    .caused_by(&[
        "vault-failure",
        "task-start-failure",
        "oom-killed",
        "check-restart-loop",
        "executor-lost",
        "crash-loop",
    ]);

struct LastAttempt<'h> {
    run: Run<'h>,
    refusal: &'h Event<'h>,
}

fn detect(case: TaskCase<'_>) -> Detected<'_, LastAttempt<'_>> {
    let Some(run) = case.task.last_run() else { return case.clear_if_shown() };
    // A task that exits while it is being stopped would not be restarted anyway.
    let Some(refusal) = run.find(KnownEvent::NotRestarting).filter(|event| !is_during_stop(&run, event)) else {
        return Ok(None);
    };
    Ok(is_failure(case, &run, refusal)?.then_some(LastAttempt { run, refusal }))
}

/// A log that shows no events has the same line for a task that is done, which only some tasks can be.
fn is_failure<'h>(case: TaskCase<'h>, run: &Run<'h>, refusal: &Event<'_>) -> Result<bool, Need<'h>> {
    if !may_have_succeeded(run, refusal) {
        return Ok(true);
    }
    let kind = case.alloc.spec().and_then(|spec| spec.job.kind);
    let must_run_on = kind
        .zip(case.task.role)
        .is_some_and(|(kind, role)| role.is_sidecar() || role == Role::Main && !kind.runs_to_completion());
    let has_exited_well = kind.is_some() && run.exit.is_some_and(|exit| exit.details.exit_code == Some(0));
    if must_run_on || has_exited_well { Ok(must_run_on) } else { Err(Need::AllocJson(case.alloc)) }
}

fn describe<'h>(case: TaskCase<'h>, LastAttempt { run, refusal }: LastAttempt<'h>) -> Finding<'h> {
    let TaskCase { alloc, task, .. } = case;
    let outcome = match task.stated_restarts().max(task.events_of(KnownEvent::Restarting).count()) {
        _ if refusal.message.starts_with("Policy allows no") => "its restart policy allows no restarts".into(),
        _ if refusal.message.starts_with("Error was unrecoverable") => "Nomad does not retry this error".into(),
        0 => "had no restart left".into(),
        restarts => format!("had no restart left after {}", count(restarts, "restart")),
    };
    let siblings = list(alloc.tasks.iter().filter(|task| task.has(KnownEvent::SiblingTaskFailed)).map(Task::label), 3);
    let siblings = if siblings.is_empty() { siblings } else { format!(" Nomad also stopped {siblings}.") };
    let start_failure = run.events.iter().find(|event| is_start_failure(event)).filter(|_| run.exit.is_none());
    let ending = Ending::of(&run);
    case.finding(Severity::Error, refusal.time, format!("{} {ending}, and {outcome}", task.title()))
        .impact(format!("The allocation failed.{}{siblings}", replacement(alloc)))
        .advice(ending.advice(case))
        .cause(ending.cause())
        .reporting_failure(true)
        .events(task, [run.restart_request(), run.exit, start_failure, Some(refusal)].into_iter().flatten())
}
