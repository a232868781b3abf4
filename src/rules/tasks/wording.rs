//! Phrases that several task rules use.

use nforensics_parsers::facts::KnownEvent;
use nforensics_parsers::time::Time;

use super::subjects::TaskCase;
use crate::history::{Alloc, Event, Run, Watched};
use crate::rules::Finding;
use crate::rules::shared::between;
use crate::words::shell_word;

/// How a run ended, to follow the task's name.
pub(super) fn ending(run: &Run<'_>) -> Option<String> {
    let Some(exit) = run.exit.filter(|_| run.trigger().is_none()) else {
        let failed_to_start = run.start.is_none() && run.events.iter().any(is_start_failure);
        let by_request = run.trigger().map(|trigger| format!("was ended by {}", trigger.words()));
        return by_request.or_else(|| failed_to_start.then(|| "could not be started".into()));
    };
    Some(match (exit.details.oom_killed, exit.details.signal, exit.details.exit_code) {
        (Some(true), ..) => "ran out of memory".into(),
        (_, Some(signal), _) => format!("was killed by signal {signal}"),
        (_, _, Some(code)) => format!("exited with code {code}"),
        _ => "exited".into(),
    })
}

pub(super) fn is_start_failure(event: &Event<'_>) -> bool {
    use KnownEvent::{DriverFailure, FailedArtifactDownload, FailedValidation, SetupFailure, TaskHookFailed};
    [DriverFailure, FailedArtifactDownload, FailedValidation, SetupFailure].iter().any(|kind| event.is(*kind))
        || event.is(TaskHookFailed) && !is_change_script_failure(event)
}

pub(super) fn is_change_script_failure(event: &Event<'_>) -> bool {
    event.is(KnownEvent::TaskHookFailed) && event.message.starts_with("Template ") && event.message.contains(" script")
}

/// ` in 16s`, or nothing if the times are not known.
pub(super) fn within(first: Option<Time>, last: Option<Time>) -> String {
    between(first, last).map_or_else(String::new, |gap| format!(" in {gap}"))
}

/// `nomad alloc VERB`, with the namespace that it needs and the allocation.
pub(super) fn alloc_command(verb: &str, alloc: &Alloc<'_>) -> String {
    let namespace = alloc.namespace.filter(|namespace| *namespace != "default");
    let flag = namespace.map_or_else(String::new, |namespace| format!("-namespace {} ", shell_word(namespace)));
    format!("nomad alloc {verb} {flag}{}", shell_word(alloc.short_id()))
}

pub(super) fn stderr_command(case: TaskCase<'_>) -> String {
    format!("{} {}", alloc_command("logs -stderr", case.alloc), shell_word(case.task.name.unwrap_or("TASK")))
}

/// Marks a state that still held when the evidence ends.
pub(super) fn still_so(finding: Finding<'_>, watched: Option<Watched>) -> Finding<'_> {
    let finding = finding.lasting_until(None).doubt(watched.and_then(|watched| watched.doubt));
    if watched.is_some_and(|watched| watched.compares_clocks) { finding.comparing_clocks() } else { finding }
}
