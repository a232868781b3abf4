//! Task events that were copied without their time, and sometimes without their type.

use crate::facts::{Channel, EventDetails, EventKind, Fact, KnownEvent, TaskEvent};
use crate::gather::{Gather, clip};
use crate::prose::words::reports_failure;

/// Types that no other text begins with.
const FAILURES: [KnownEvent; 6] = [
    KnownEvent::DriverFailure,
    KnownEvent::SetupFailure,
    KnownEvent::FailedArtifactDownload,
    KnownEvent::FailedValidation,
    KnownEvent::TaskHookFailed,
    KnownEvent::FailedRestoringTask,
];

/// How a message begins, and the type of the event that has it.
const MESSAGES: [(&str, KnownEvent); 25] = [
    ("failed to setup alloc: ", KnownEvent::SetupFailure),
    ("pre-run hook \"", KnownEvent::SetupFailure),
    ("Failed to pull `", KnownEvent::DriverFailure),
    ("failed to launch command with executor", KnownEvent::DriverFailure),
    ("Failed to create container configuration", KnownEvent::DriverFailure),
    ("failed to create container: ", KnownEvent::DriverFailure),
    ("Failed to start container ", KnownEvent::DriverFailure),
    ("failed to download artifact \"", KnownEvent::FailedArtifactDownload),
    ("prestart hook \"", KnownEvent::TaskHookFailed),
    ("Template failed: ", KnownEvent::Killing),
    ("Vault: ", KnownEvent::Killing),
    ("Sent interrupt", KnownEvent::Killing),
    ("Missing: ", KnownEvent::Template),
    ("Exit Code: ", KnownEvent::Terminated),
    ("Exceeded allowed attempts ", KnownEvent::NotRestarting),
    ("Error was unrecoverable", KnownEvent::NotRestarting),
    ("Policy allows no restarts", KnownEvent::NotRestarting),
    ("Unhealthy because of failed task", KnownEvent::AllocUnhealthy),
    ("Task not running ", KnownEvent::AllocUnhealthy),
    ("Task restarting in ", KnownEvent::Restarting),
    ("Task successfully killed", KnownEvent::Killed),
    ("Task started by client", KnownEvent::Started),
    ("Downloading image", KnownEvent::Driver),
    ("Building Task Directory", KnownEvent::TaskSetup),
    ("Task received by client", KnownEvent::Received),
];

/// The type and the message of `TYPE: MESSAGE`, or of the same as cells of a table. Unless `in_table`, the message must
/// be one that Nomad gives for that type.
pub fn type_and_message(text: &str, in_table: bool) -> Option<(&str, &str)> {
    // What is left of a time that was masked or cut.
    let text = text.trim_matches('`').trim_start_matches(|c: char| c.is_ascii_digit() || " \t|:-+./xX*Z".contains(c));
    let ends = clip(text, 32).match_indices([' ', '\t', ':', '|']).map(|(at, _)| at);
    let (end, kind) = ends.filter_map(|end| Some((end, KnownEvent::parse(&text[..end])?))).next_back()?;
    let rest = &text[end..];
    let message = rest.trim_start_matches([' ', '\t', ':', '|', '-']).trim_end_matches([' ', '|']);
    let is_cell = rest.starts_with("  ") || rest.starts_with('\t') || rest.trim_start().starts_with('|');
    let is_parted = is_cell || rest.starts_with(':');
    let opens_as_error = || message.split(' ').take(2).any(reports_failure);
    let is_failure = FAILURES.contains(&kind)
        && (is_cell || is_parted && (reports_failure(message) || message.contains(": ")) || opens_as_error());
    let is_usual = MESSAGES.iter().any(|(start, of)| *of == kind && message.starts_with(start));
    (is_failure || is_usual || in_table && is_cell).then_some((&text[..end], message))
}

/// The event that a message alone stands for, if its words show the type.
pub fn event_of_message(message: &str, line: u64, out: &mut Gather) -> Option<Fact> {
    let (_, kind) = MESSAGES.iter().find(|(start, _)| message.starts_with(start))?;
    // A template names what it waits for as a call, such as `kv.block(app/port)`.
    let is_wait = *kind == KnownEvent::Template && message.contains('(');
    if !FAILURES.contains(kind) && !is_wait {
        return None;
    }
    Some(Fact::TaskEvent(Box::new(TaskEvent {
        alloc: None,
        task: None,
        kind: EventKind::Known(*kind),
        message: out.text(message),
        channel: Channel::Table(line as u32),
        details: out.details(EventDetails::default()),
        reported: None,
    })))
}
