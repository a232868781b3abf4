use nforensics_parsers::facts::{KnownEvent, Role};

use super::progress::{is_during_stop, may_have_succeeded};
use super::subjects::{TaskCase, judge_tasks};
use super::wording::{ending, is_start_failure, stderr_command};
use crate::history::{Event, Run, Trigger};
use crate::model::Severity;
use crate::rules::{Answer, Finding, Need, Page, Rule};
use crate::words::{count, list};

pub(super) static RULE: Rule = Rule {
    id: "restarts-exhausted",
    page: Page(include_str!("restarts_exhausted.md")),
    thresholds: &[],
    caused_by: &[
        "vault-failure",
        "task-start-failure",
        "oom-killed",
        "check-restart-loop",
        "executor-lost",
        "crash-loop",
    ],
    check: |history, out| judge_tasks(history, out, |case| [judge(case)]),
};

fn judge(case: TaskCase<'_>) -> Answer<'_> {
    let Some(run) = case.task.runs().next_back() else { return Err(Need::AllocJson(case.alloc)) };
    let Some(refusal) = run.find(KnownEvent::NotRestarting).filter(|event| !is_during_stop(&run, event)) else {
        return Ok(None);
    };
    if !is_failure(case, &run, refusal)? {
        return Ok(None);
    }
    let shown = case.task.events_of(KnownEvent::Restarting).count() as u64;
    let restarts = case.task.state.and_then(|state| state.restarts).unwrap_or(0).max(shown);
    let outcome = match refusal.message {
        reason if reason.starts_with("Policy allows no") => "its policy allows no restarts".into(),
        reason if reason.starts_with("Error was unrecoverable") => "Nomad does not retry such an error".into(),
        _ if restarts == 0 => "had no restart left".into(),
        _ => format!("had no restart left after {}", count(restarts, "restart")),
    };
    let ending = ending(&run).unwrap_or_else(|| "failed".into());
    let start_failure = run.events.iter().find(|event| is_start_failure(event)).filter(|_| run.exit.is_none());
    let advice = match (start_failure, run.trigger()) {
        (Some(_), _) => "mend what keeps the task from starting, then run the job again".into(),
        (None, Some(Trigger::Check)) => "find out why the check fails, or give it a longer check_restart grace".into(),
        (None, _) => format!("read why it ended: {}", stderr_command(case)),
    };
    let mut finding = Finding::new(Severity::Error, case.subject(), format!("{} {ending}, and {outcome}", case.name()))
        .on_client(case.history, refusal.time)
        .impact(impact(case))
        .advice(advice)
        .cause(ending);
    for event in [run.restart_request(), run.exit, start_failure].into_iter().flatten() {
        finding = finding.event(case.task, event);
    }
    Ok(Some(finding.event(case.task, refusal)))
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

fn impact(case: TaskCase<'_>) -> String {
    let victims = case.alloc.tasks.iter().filter(|task| task.events_of(KnownEvent::SiblingTaskFailed).next().is_some());
    let victims = list(victims.map(|task| task.label()), 3);
    let killed = if victims.is_empty() { String::new() } else { format!(", and Nomad stopped {victims} with it") };
    let replaced = case.alloc.replaced_by.map(crate::words::short_id);
    format!(
        "The allocation failed{killed}.{}",
        replaced.map_or_else(String::new, |id| format!(" It was replaced by {id}."))
    )
}
