use nforensics_parsers::facts::KnownEvent;

use super::progress::has_ever_run;
use super::subjects::{TaskCase, judge_tasks};
use super::wording::is_change_script_failure;
use crate::history::Event;
use crate::model::Severity;
use crate::rules::shared::{gist, kind_of_error};
use crate::rules::{Answer, Finding, Page, Rule};

pub(super) static RULE: Rule = Rule {
    id: "template-killed-task",
    page: Page(include_str!("template_killed_task.md")),
    thresholds: &[],
    caused_by: &[],
    check: |history, out| judge_tasks(history, out, |case| [judge(case)]),
};

fn judge(case: TaskCase<'_>) -> Answer<'_> {
    let is_by_template = |kill: &&Event<'_>| {
        ["Template failed", "Template script failed"].iter().any(|start| kill.message.starts_with(start))
    };
    let script = case.task.events.iter().rfind(|event| is_change_script_failure(event));
    let Some(kill) = case.task.events_of(KnownEvent::Killing).find(is_by_template) else {
        return script
            .and_then(|script| failed_script(case, script))
            .map_or_else(|| case.clear_if_shown(), |finding| Ok(Some(finding)));
    };
    let script = script.filter(|_| kill.message.starts_with("Template script"));
    let error = script.unwrap_or(kill).message;
    let could_not_signal = error.starts_with("Template failed to send signals");
    let advice = match has_ever_run(case.task) {
        _ if could_not_signal => "find out why the task was down when its template changed",
        _ if script.is_some() => "correct the change script, or set fail_on_error = false",
        true => {
            "look at the data that the template reads and at its backend; for outages, raise the client's template retries"
        }
        false => "correct the template, or the task's access to what it reads",
    };
    let reason =
        gist(error.strip_prefix("Template failed: ").or_else(|| error.strip_prefix("Template ")).unwrap_or(error));
    let is_refused_by_nomad = (error.contains("nomad.var") || error.contains("nomad.service")) && error.contains("403");
    let finding = Finding::new(Severity::Error, case.subject(), format!("a template killed {}: {reason}", case.name()))
        .on_client(case.history, kill.time)
        .impact("Nomad does not restart a task after that, so the allocation failed.")
        .advice(advice)
        .cause(kind_of_error(error))
        .sign("signalled_while_down", could_not_signal && error.contains("Task not running"))
        .sign("refused_by_nomad", is_refused_by_nomad)
        .sign("updated_in_place", kill.time.and_then(|time| case.alloc.updated_before(time)).is_some());
    let backoff = case.task.events_of(KnownEvent::Restarting).next_back().filter(|_| could_not_signal);
    Ok(Some(
        [backoff, script, Some(kill)]
            .into_iter()
            .flatten()
            .fold(finding, |finding, event| finding.event(case.task, event)),
    ))
}

/// A script that Nomad could not even hand to the driver is the client's or the executor's fault.
fn failed_script<'h>(case: TaskCase<'h>, script: &'h Event<'h>) -> Option<Finding<'h>> {
    if script.message.contains("doesn't support the exec") || script.message.contains("code = Unavailable") {
        return None;
    }
    let message = format!("the change script of a template of {} failed: {}", case.name(), gist(script.message));
    let finding = Finding::new(Severity::Warning, case.subject(), message)
        .on_client(case.history, script.time)
        .impact("The task was left running, and may not have taken up the change.")
        .advice("correct the script, then restart the task or run the script by hand")
        .cause("change script");
    Some(finding.event(case.task, script))
}
