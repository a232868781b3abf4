//! What a reader would otherwise have to ask for: settings, client restarts, delays and logged warnings. These names are
//! the JSON's, and a promise: add to them, never rename or remove.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Evidence, Timestamp};

/// The settings of one task group that bear on how its tasks start, stop and become healthy.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Settings {
    /// The job's namespace.
    pub namespace: Option<String>,
    /// The job's id.
    pub job: String,
    /// The job's version; `null` for a job file, which may not be what ran.
    pub job_version: Option<u64>,
    /// The task group.
    pub group: String,
    /// The group's own first, then each task's.
    pub blocks: Vec<SettingsBlock>,
}

/// The settings of one block of a job, with Nomad's defaults applied. One that is unknown is left out.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SettingsBlock {
    /// `group`, `update`, `reschedule`, `task`, `restart` or `service`.
    pub kind: String,
    /// The task that it belongs to; `null` for the group.
    pub task: Option<String>,
    /// A service's name.
    pub service: Option<String>,
    /// Each as `name = value`.
    pub values: Vec<String>,
}

/// The time that a delay takes, or should have taken.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Delay {
    /// The setting, such as `shutdown_delay`.
    pub setting: String,
    /// The task that waits; `null` for the whole group.
    pub task: Option<String>,
    /// When it began, or should have.
    pub from: Timestamp,
    /// When it was due to end.
    pub to: Timestamp,
}

/// A client agent starting again.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ClientRestart {
    /// On the client's clock.
    pub time: Option<Timestamp>,
    /// The release that it came back with.
    pub nomad_version: Option<String>,
    /// The record that shows it.
    pub evidence: Vec<Evidence>,
}

/// A warning or an error in an agent's log, with its repetitions.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Notice {
    /// `WARN` or `ERROR`.
    pub level: String,
    /// The logger, message and fields of its first line.
    pub message: String,
    /// When it was first logged.
    pub time: Option<Timestamp>,
    /// When it was last logged, if that is another time.
    pub until: Option<Timestamp>,
    /// How many lines have this logger and message.
    pub occurrences: u64,
    /// Its first line.
    pub evidence: Vec<Evidence>,
}
