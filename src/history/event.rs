//! A task event, once, with all its sources.

use std::ops::Deref;

use nforensics_parsers::facts::{Channel, EventDetails, EventKind, KnownEvent};
use nforensics_parsers::time::{Nanos, Time};

use super::seen::Sources;

/// What asked for a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trigger {
    /// A user, for this task alone.
    UserTask,
    /// A user, for the allocation's running tasks.
    UserAlloc,
    /// A user, with `-all-tasks`.
    UserAllTasks,
    /// A user, up to Nomad 1.3.3, which does not say for which tasks.
    User,
    Check,
    Template,
    /// A new Vault token or workload identity.
    Token,
    Unknown,
}

impl Trigger {
    pub(super) fn of_message(message: &str) -> Self {
        match message {
            "User requested task to restart" => Self::UserTask,
            "User requested running tasks to restart" => Self::UserAlloc,
            "User requested all tasks to restart" => Self::UserAllTasks,
            _ if message.starts_with("User requested") => Self::User,
            _ if message.starts_with("healthcheck") => Self::Check,
            _ if message.starts_with("Template") => Self::Template,
            _ if message.starts_with("Vault") || message.starts_with("Identity") => Self::Token,
            _ => Self::Unknown,
        }
    }

    pub fn is_user(self) -> bool {
        matches!(self, Self::UserTask | Self::UserAlloc | Self::UserAllTasks | Self::User)
    }

    /// As a noun: "restarted by ...".
    pub fn words(self) -> &'static str {
        match self {
            Self::UserTask | Self::UserAlloc | Self::UserAllTasks | Self::User => "a user",
            Self::Check => "a failing check",
            Self::Template => "a template change",
            Self::Token => "a new token",
            Self::Unknown => "request",
        }
    }
}

#[derive(Debug)]
pub(crate) struct Event<'a> {
    pub kind: &'a EventKind,
    /// The same, where a search of the events need not follow a pointer for it.
    pub(super) known: Option<KnownEvent>,
    /// On the client's clock, from the most trusted source. For an allocation-wide restart the stored time is the
    /// request's, which comes before any group delay.
    pub time: Option<Time>,
    /// When a log line says that the task acted on it, which for such a restart is after the group delay.
    pub logged: Option<Time>,
    /// The server's time on the first write seen to carry it.
    pub reported: Option<Time>,
    /// `time` is the stored one, and not a log line's.
    pub has_stored_time: bool,
    /// Empty if no source has it.
    pub message: &'a str,
    pub details: Details<'a>,
    /// Only a `Restart Signaled` event has a known one.
    pub trigger: Trigger,
    /// The most trusted way in which it is known.
    pub channel: Channel,
    /// The first sighting in each input, most trusted first. Never empty.
    pub sources: Sources<'a>,
    /// Where it belongs among the events of its allocation, also when it has no time or only whole seconds.
    pub place: Place,
    /// The last witness that saw it, since one witness shows each event once.
    pub(super) witness: u32,
}

/// Those of the most trusted source, unless others add to them.
#[derive(Debug)]
pub(crate) enum Details<'a> {
    Seen(&'a EventDetails),
    Merged(Box<EventDetails>),
}

impl Deref for Details<'_> {
    type Target = EventDetails;

    fn deref(&self) -> &EventDetails {
        match self {
            Self::Seen(details) => details,
            Self::Merged(details) => details,
        }
    }
}

impl Details<'_> {
    pub(super) fn absorb(&mut self, other: &EventDetails) {
        let merged = EventDetails {
            exit_code: self.exit_code.or(other.exit_code),
            signal: self.signal.or(other.signal),
            oom_killed: self.oom_killed.or(other.oom_killed),
            fails_task: self.fails_task.or(other.fails_task),
            duration: self.duration.or(other.duration),
            restart_reason: self.restart_reason.as_ref().or(other.restart_reason.as_ref()).cloned(),
        };
        if merged != **self {
            *self = Self::Merged(Box::new(merged));
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub nanos: Nanos,
    pub(super) from_table: bool,
    /// Of two rotated files, the one that begins first has the earlier line.
    pub(super) log_begins: Nanos,
    pub(super) order: u32,
}

impl Event<'_> {
    /// The types that say that a step before the process's start failed.
    pub const FAILED_STEPS: [KnownEvent; 5] = {
        use KnownEvent::*;
        [DriverFailure, FailedArtifactDownload, SetupFailure, FailedValidation, TaskHookFailed]
    };

    pub fn is(&self, kind: KnownEvent) -> bool {
        self.known == Some(kind)
    }

    /// Whether it fails its task for good. CLI text has no such flag, so there the type and the words decide.
    pub fn fails_task(&self) -> bool {
        /// The hooks that kill a task give their name. The last two are Nomad 0.8's.
        const HOOKS: [&str; 6] = ["Template", "Vault", "Identity[", "CSI plugin", "consul-template: ", "vault: "];
        self.details.fails_task.unwrap_or_else(|| match self.known {
            Some(KnownEvent::NotRestarting | KnownEvent::SetupFailure) => true,
            Some(KnownEvent::Killing) => HOOKS.iter().any(|hook| self.message.starts_with(hook)),
            _ => false,
        })
    }

    /// Whether the driver saw the task run out of memory. Some Docker drivers only guess that from exit code 137.
    pub fn is_oom_kill(&self) -> bool {
        self.details.oom_killed == Some(true) && !self.message.contains("OOM Killed (137)")
    }

    /// A signal that a template, Vault or an identity sends has its reason after a colon, or in place of these words.
    pub fn is_users_signal(&self) -> bool {
        self.is(KnownEvent::Signaling) && self.message.starts_with("Task being sent") && !self.message.contains(": ")
    }

    /// Known only from a log line that a task gets both when it has failed and when it has finished well.
    pub fn may_mean_success(&self) -> bool {
        self.is(KnownEvent::NotRestarting)
            && self.channel == Channel::Implied
            && (self.message.is_empty() || self.message.starts_with("Policy allows no restarts"))
    }

    /// Known from a source that shows every kind of task event.
    pub fn is_direct(&self) -> bool {
        !matches!(self.channel, Channel::Traced | Channel::Implied)
    }
}
