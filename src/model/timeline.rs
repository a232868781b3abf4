//! The result of `timeline`. These names are the JSON's, and a promise: add to them, never rename or remove.

use schemars::JsonSchema;
use serde::Serialize;

use super::{ClientRestart, Delay, Evidence, Input, Note, Settings, Summary, Timestamp};

/// What happened to every allocation.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Timeline {
    /// The version of this format: 1.
    pub schema_version: u32,
    /// Oldest first.
    pub allocations: Vec<Allocation>,
    /// Oldest first.
    pub deployments: Vec<Deployment>,
    /// The settings that allocations refer to by position.
    pub settings: Vec<Settings>,
    /// What the evidence holds as a whole.
    pub summary: Summary,
    /// What the reader should know about the evidence.
    pub notes: Vec<Note>,
    /// Each file or archive member that was read, by path.
    pub inputs: Vec<Input>,
}

impl Timeline {
    /// False if an input could not be read or a filter matched nothing.
    pub fn is_complete(&self) -> bool {
        !self.notes.iter().any(|note| note.incomplete)
    }
}

/// One allocation. What is unknown is `null`.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Allocation {
    /// Its id, or a prefix if that is all that is known.
    pub id: Option<String>,
    /// The job's namespace.
    pub namespace: Option<String>,
    /// The job's id.
    pub job: Option<String>,
    /// The job version that it ran last.
    pub job_version: Option<u64>,
    /// The task group.
    pub group: Option<String>,
    /// The node's id or a prefix of it.
    pub node_id: Option<String>,
    /// The node's name.
    pub node_name: Option<String>,
    /// The release of its client.
    pub nomad_version: Option<String>,
    /// Its last known client status.
    pub status: Option<String>,
    /// Why the servers stopped it.
    pub stop_reason: Option<String>,
    /// The deployment that it was last part of.
    pub deployment_id: Option<String>,
    /// The allocation that it replaced.
    pub replaces: Option<String>,
    /// The allocation that replaced it.
    pub replaced_by: Option<String>,
    /// The allocation that preempted it.
    pub evicted_by: Option<String>,
    /// The job of that allocation.
    pub evicted_by_job: Option<String>,
    /// When the servers marked it as lost. Its type is `Lost`, and its time is on a server's clock.
    pub lost: Option<Event>,
    /// The position of the settings that it ran under last, in the list of settings.
    pub settings: Option<usize>,
    /// The first ten restarts of its client during its life; `null` if no log of that client covers it.
    pub client_restarts: Option<Vec<ClientRestart>>,
    /// The shutdown delays that its client announced, oldest first.
    pub delays: Vec<Delay>,
    /// The verdicts on its health, oldest first.
    pub health: Vec<Health>,
    /// In lifecycle order, then by name.
    pub tasks: Vec<Task>,
}

/// A verdict on an allocation's health.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Health {
    /// The verdict.
    pub healthy: bool,
    /// On the client's clock.
    pub time: Option<Timestamp>,
    /// The deployment that it counted for.
    pub deployment_id: Option<String>,
    /// Its first sighting in each input.
    pub evidence: Vec<Evidence>,
}

/// One task of an allocation.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Task {
    /// Its name.
    pub name: Option<String>,
    /// `main`, `prestart`, `prestart sidecar`, `poststart`, `poststart sidecar` or `poststop`.
    pub lifecycle: Option<String>,
    /// How often Nomad restarted it. More than the events show, if Nomad has forgotten some.
    pub restarts: u64,
    /// The events reach back to its beginning, with no restart missing.
    pub complete: bool,
    /// In time order, each once.
    pub events: Vec<Event>,
    /// Each attempt to run its process.
    pub runs: Vec<Run>,
    /// The end of its own standard error log, if that was among the inputs and the task exited with an error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stderr: Option<Stderr>,
}

/// A task event, or the loss of an allocation.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Event {
    /// On the client's clock.
    pub time: Option<Timestamp>,
    /// Nomad's own type, also when it was read from a log line.
    #[serde(rename = "type")]
    pub kind: String,
    /// Nomad's message; empty if no source has it.
    pub message: String,
    /// Its first sighting in each input.
    pub evidence: Vec<Evidence>,
    /// Where it belongs among the events of all the allocation's tasks.
    #[serde(skip)]
    pub(crate) rank: usize,
}

/// One attempt to run a task's process.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Run {
    /// When the process started.
    pub started: Option<Timestamp>,
    /// When Nomad was asked to stop or restart it.
    pub requested: Option<Timestamp>,
    /// When it was gone.
    pub exited: Option<Timestamp>,
    /// When the servers marked its allocation as lost, if no exit is known. The process may have run on.
    pub lost_at: Option<Timestamp>,
    /// Its exit code.
    pub exit_code: Option<i64>,
    /// Why it ended, in a few words.
    pub cause: Option<String>,
    /// Nomad then decided to run it again.
    pub restarted: bool,
}

/// The end of a task's own log.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Stderr {
    /// The input that it is from.
    pub path: String,
    /// Its last lines.
    pub lines: Vec<String>,
}

/// A deployment's course.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Deployment {
    /// Its id, or a prefix if that is all that is known.
    pub id: String,
    /// The job's namespace.
    pub namespace: Option<String>,
    /// The job's id.
    pub job: Option<String>,
    /// The job version that it rolled out.
    pub job_version: Option<u64>,
    /// When the first allocation known to be made for it was created, on a server's clock.
    pub first_placement: Option<Timestamp>,
    /// Each state in which it was seen, oldest first.
    pub states: Vec<DeploymentState>,
}

/// A deployment at one moment, with its counts summed over the groups.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct DeploymentState {
    /// On a server's clock. Before Nomad 1.9.2 it is the time of the last known write before.
    pub time: Option<Timestamp>,
    /// Nomad's status.
    pub status: String,
    /// Nomad's description of it.
    pub description: String,
    /// Allocations wanted.
    pub desired: u64,
    /// Allocations placed.
    pub placed: u64,
    /// Allocations marked healthy.
    pub healthy: u64,
    /// Allocations marked unhealthy.
    pub unhealthy: u64,
    /// Canaries wanted.
    pub canaries: u64,
    /// The canaries were promoted.
    pub promoted: bool,
    /// Where it was seen.
    pub evidence: Vec<Evidence>,
}
