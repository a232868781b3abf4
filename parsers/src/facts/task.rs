//! What happens to a task.

use std::num::NonZero;
use std::sync::Arc;

use super::{Text, worded};
use crate::time::{Nanos, Time, parse_duration};

worded! {
    /// The task event types that Nomad is known to emit. The set is open: see [`EventKind::Other`].
    KnownEvent {
        Received = "Received",
        TaskSetup = "Task Setup",
        DownloadingArtifacts = "Downloading Artifacts",
        FailedArtifactDownload = "Failed Artifact Download",
        Template = "Template",
        Driver = "Driver",
        Started = "Started",
        Terminated = "Terminated",
        RestartSignaled = "Restart Signaled",
        Restarting = "Restarting",
        NotRestarting = "Not Restarting",
        Killing = "Killing",
        WaitingForShutdownDelay = "Waiting for shutdown delay",
        SkippingShutdownDelay = "Skipping shutdown delay",
        Killed = "Killed",
        Signaling = "Signaling",
        SiblingTaskFailed = "Sibling Task Failed",
        LeaderTaskDead = "Leader Task Dead",
        MainTasksDead = "Main Tasks Dead",
        AllocUnhealthy = "Alloc Unhealthy",
        SetupFailure = "Setup Failure",
        DriverFailure = "Driver Failure",
        FailedValidation = "Failed Validation",
        TaskHookFailed = "Task hook failed",
        TaskHookMessage = "Task hook message",
        FailedRestoringTask = "Failed Restoring Task",
        Reconnected = "Reconnected",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum EventKind {
    Known(KnownEvent),
    Other(Text),
}

impl EventKind {
    pub fn parse(word: &str) -> Self {
        KnownEvent::parse(word).map_or_else(|| Self::Other(word.into()), Self::Known)
    }

    pub fn word(&self) -> &str {
        match self {
            Self::Known(kind) => kind.word(),
            Self::Other(word) => word,
        }
    }
}

impl PartialEq<KnownEvent> for EventKind {
    fn eq(&self, other: &KnownEvent) -> bool {
        matches!(self, Self::Known(kind) if kind == other)
    }
}

/// How an event became known, most trusted first. One channel of one input shows each event once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Channel {
    /// The event object itself, from the API or the event stream.
    Stored,
    /// A `Task event` log line, from Nomad 1.5 on.
    Logged,
    /// A TRACE line that names the event's type.
    Traced,
    /// A log line written as the event happened, such as `restarting task`.
    Implied,
    /// A row of the events table that starts on this line, which only tells tables apart. Rows are observed oldest first.
    Table(u32),
}

impl Channel {
    pub fn is_log(self) -> bool {
        matches!(self, Self::Logged | Self::Traced | Self::Implied)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TaskEvent {
    /// The full id or a prefix; `None` in a table that names no allocation.
    pub alloc: Option<Text>,
    pub task: Option<Text>,
    pub kind: EventKind,
    /// Nomad's display message; empty if the source has none.
    pub message: Text,
    pub channel: Channel,
    /// Shared, since most events have the same few.
    pub details: Arc<EventDetails>,
    /// The server's time on the first write seen to carry this event.
    pub reported: Option<NonZero<Nanos>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct EventDetails {
    pub exit_code: Option<i64>,
    pub signal: Option<u8>,
    pub oom_killed: Option<bool>,
    pub fails_task: Option<bool>,
    /// The start delay of `Restarting`, the kill timeout of `Killing`, or the shutdown delay.
    pub duration: Option<Nanos>,
    /// Why a task restarts. Empty when a user, a template, Vault or an identity asked for it.
    pub restart_reason: Option<Text>,
}

impl EventDetails {
    /// The details that a display message spells out, for sources that have nothing else.
    pub fn from_message(kind: &EventKind, message: &str) -> Self {
        let word_after = |lead: &str| message.split_once(lead).and_then(|(_, rest)| rest.split([' ', ',']).next());
        let duration_after =
            |lead: &str| Self { duration: word_after(lead).and_then(parse_duration), ..Self::default() };
        let EventKind::Known(kind) = kind else { return Self::default() };
        match kind {
            KnownEvent::Terminated => Self {
                exit_code: word_after("Exit Code: ").and_then(|code| code.parse().ok()),
                signal: word_after("Signal: ").and_then(|signal| signal.parse().ok()),
                oom_killed: message.contains("OOM Killed").then_some(true),
                ..Self::default()
            },
            KnownEvent::Restarting => duration_after("restarting in "),
            KnownEvent::Killing => duration_after("Waiting "),
            KnownEvent::WaitingForShutdownDelay | KnownEvent::SkippingShutdownDelay => {
                duration_after("shutdown_delay of ")
            }
            _ => Self::default(),
        }
    }
}

/// A log line about an allocation that is not itself a task event.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mark {
    pub alloc: Text,
    pub task: Option<Text>,
    pub kind: MarkKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum MarkKind {
    /// Logged also for a task that then refuses. `stored` is the event's own time, where the line gives it.
    RestartRequested {
        by_check: bool,
        all_tasks: bool,
        stored: Option<Time>,
    },
    /// The task's `shutdown_delay` began.
    TaskDelay(Nanos),
    /// The task's `shutdown_delay` was waived.
    TaskDelayWaived,
    /// The group's `shutdown_delay` began.
    GroupDelay {
        delay: Nanos,
        group: Option<Text>,
    },
    /// The lifecycle let the task go on to start.
    GateOpened,
    /// The task ended well and is not restarted.
    Completed,
    /// The health watch began.
    HealthWatch {
        min_healthy_time: Option<Nanos>,
        checks: Option<bool>,
    },
    HealthDeadlineReached,
    HealthSet(bool),
    /// `check_restart` fired. For a group service the mark has no task.
    CheckRestart {
        check: Text,
    },
    /// The allocation waits for one that it replaces or evicts.
    WaitsFor(Text),
    /// The allocation has preempted that one.
    Evicts(Text),
    /// The client marked the allocation for garbage collection, so it has ended.
    Ended,
}
