//! Phrases that several task rules use.

use std::fmt;

use nforensics_parsers::time::Time;

use super::progress::is_start_failure;
use super::subjects::TaskCase;
use crate::history::{Alloc, Run, Trigger, Watched};
use crate::rules::shared::{alloc_command, between, gist};
use crate::rules::{Finding, Subject};
use crate::words::{shell_word, short_id};

pub(super) const LOG_IS_WHOLE: &str = "no line is assumed to be missing from the log";

/// How a run ended. It is displayed to follow the task's name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Restarted(Trigger),
    NotStarted,
    OutOfMemory,
    Signal(u8),
    Code(i64),
    Exited,
    Unknown,
}

impl Ending {
    pub fn of(run: &Run<'_>) -> Self {
        match (run.trigger(), run.exit) {
            (Some(trigger), _) => Self::Restarted(trigger),
            (None, Some(exit)) if exit.is_oom_kill() => Self::OutOfMemory,
            (None, Some(exit)) => {
                exit.details.signal.map(Self::Signal).or(exit.details.exit_code.map(Self::Code)).unwrap_or(Self::Exited)
            }
            (None, None) if run.start.is_none() && run.events.iter().any(is_start_failure) => Self::NotStarted,
            (None, None) => Self::Unknown,
        }
    }

    /// For [`Finding::cause`].
    pub fn cause(self) -> String {
        match self {
            Self::Restarted(Trigger::Check) => "check".into(),
            Self::Restarted(_) => "restart".into(),
            Self::NotStarted => "start".into(),
            Self::OutOfMemory => "oom".into(),
            Self::Signal(signal) => format!("exit {}", 128 + u16::from(signal)),
            Self::Code(code) => format!("exit {code}"),
            Self::Exited | Self::Unknown => String::new(),
        }
    }

    /// Where to learn more. A task that never started has no output.
    pub(super) fn advice(self, case: TaskCase<'_>) -> String {
        match self {
            Self::NotStarted => format!("read why it did not start: {}", alloc_command("status", case.alloc)),
            Self::Restarted(Trigger::Check) => format!("find out why the check fails: {}", stderr_command(case)),
            _ => format!("read the task's error output: {}", stderr_command(case)),
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Restarted(trigger) => write!(f, "was stopped by {}", trigger.words()),
            Self::NotStarted => f.write_str("could not start"),
            Self::OutOfMemory => f.write_str("ran out of memory"),
            Self::Signal(signal) => write!(f, "was killed by signal {signal}"),
            Self::Code(code) => write!(f, "exited with code {code}"),
            Self::Exited => f.write_str("exited"),
            Self::Unknown => f.write_str("failed"),
        }
    }
}

/// `task web`, or `the allocation` for a subject that is no single task.
pub(super) fn title(subject: &Subject<'_>) -> String {
    let is_task = subject.alloc.is_some_and(|alloc| matches!(&alloc.tasks[..], [only] if only.name.is_none()));
    subject
        .task
        .map_or_else(|| if is_task { "the task" } else { "the allocation" }.into(), |task| format!("task {task}"))
}

/// `: the error`, or nothing if the source has no message.
pub(super) fn quoting(error: &str) -> String {
    if error.is_empty() { String::new() } else { format!(": {}", gist(error)) }
}

/// ` in 16s`, or nothing if the times are not known.
pub(super) fn within(first: Option<Time>, last: Option<Time>) -> String {
    between(first, last).map_or_else(String::new, |gap| format!(" in {gap}"))
}

/// A further sentence, if the evidence shows a replacement.
pub(super) fn replacement(alloc: &Alloc<'_>) -> String {
    alloc.replaced_by.map_or_else(String::new, |id| format!(" Allocation {} replaced it.", short_id(id)))
}

pub(super) fn stderr_command(case: TaskCase<'_>) -> String {
    format!("{} {}", alloc_command("logs -stderr", case.alloc), shell_word(case.task.name.unwrap_or("TASK")))
}

/// Marks a state that still held when the evidence ends.
pub(super) fn still_so(finding: Finding<'_>, watched: Option<Watched>) -> Finding<'_> {
    finding
        .lasting_until(None)
        .doubt(watched.and_then(|watched| watched.doubt))
        .comparing_clocks(watched.is_some_and(|watched| watched.compares_clocks))
}
