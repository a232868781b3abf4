use nforensics_parsers::facts::KnownEvent;

use super::progress::{has_ever_run, is_change_script_failure};
use super::subjects::{TaskCase, judge_tasks};
use crate::history::Event;
use crate::model::Severity;
use crate::rules::shared::{Detected, gist, kind_of_error};
use crate::rules::{Finding, Rule};

pub(super) static RULE: Rule =
    Rule::new("template-killed-task", include_str!("template_killed_task.md"), |history, out| {
        judge_tasks(history, out, |case| [detect(case)], describe)
    });

enum Fault<'h> {
    /// With the failed change script, if that was the reason.
    Kill { kill: &'h Event<'h>, script: Option<&'h Event<'h>> },
    /// The change script failed, and the task was left running.
    Script(&'h Event<'h>),
}

fn detect(case: TaskCase<'_>) -> Detected<'_, Fault<'_>> {
    let script = case.task.events.iter().rfind(|event| is_change_script_failure(event));
    if let Some(kill) = case.task.events_of(KnownEvent::Killing).find(|kill| kill.message.starts_with("Template ")) {
        return Ok(Some(Fault::Kill { kill, script: script.filter(|_| kill.message.starts_with("Template script")) }));
    }
    // A script that Nomad could not even hand to the driver is the client's or the executor's fault.
    let has_run = |script: &&Event<'_>| {
        !script.message.contains("doesn't support the exec") && !script.message.contains("code = Unavailable")
    };
    script.filter(has_run).map_or_else(|| case.clear_if_shown(), |script| Ok(Some(Fault::Script(script))))
}

fn describe<'h>(case: TaskCase<'h>, fault: Fault<'h>) -> Finding<'h> {
    match fault {
        Fault::Kill { kill, script } => describe_kill(case, kill, script),
        Fault::Script(script) => {
            let message =
                format!("a template's change script failed in {}: {}", case.task.title(), gist(script.message));
            case.finding(Severity::Warning, script.time, message)
                .impact("The task still runs, but it may not use the new data.")
                .advice("fix the script, then restart the task or run the script by hand")
                .cause("change script")
                .event(case.task, script)
        }
    }
}

fn describe_kill<'h>(case: TaskCase<'h>, kill: &'h Event<'h>, script: Option<&'h Event<'h>>) -> Finding<'h> {
    let error = script.unwrap_or(kill).message;
    let could_not_signal = error.starts_with("Template failed to send signals");
    let advice = match has_ever_run(case.task) {
        _ if could_not_signal => "find out why the task was down when its template changed",
        _ if script.is_some() => "fix the change script, or set fail_on_error = false",
        true => "check the data that the template reads, and the service that holds it",
        false => "fix what the error names: the template, the task's access, or the service that the template reads",
    };
    let reason = error.strip_prefix("Template failed: ").or_else(|| error.strip_prefix("Template ")).unwrap_or(error);
    let is_refused_by_nomad = (error.contains("nomad.var") || error.contains("nomad.service")) && error.contains("403");
    let backoff = case.task.events_of(KnownEvent::Restarting).next_back().filter(|_| could_not_signal);
    case.finding(Severity::Error, kill.time, format!("a template killed {}: {}", case.task.title(), gist(reason)))
        .impact("Nomad does not restart a task after that, so the allocation failed.")
        .advice(advice)
        .cause(kind_of_error(error))
        .reporting_failure(true)
        .sign("signalled_while_down", could_not_signal && error.contains("Task not running"))
        .sign("refused_by_nomad", is_refused_by_nomad)
        .sign("updated_in_place", kill.time.and_then(|time| case.alloc.updated_before(time)).is_some())
        .events(case.task, [backoff, script, Some(kill)].into_iter().flatten())
}
