//! Why an allocation stopped or restarted, or why a job is not running.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Cause, Confidence, Evidence, Note, Timestamp};

/// The answer for one allocation or job. What is unknown is `null`.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Why {
    /// Raised only by a change that breaks a reader.
    pub schema_version: u32,
    /// The allocation that was asked about, or the one that explains the job.
    pub alloc_id: Option<String>,
    /// The job's namespace.
    pub namespace: Option<String>,
    /// The job's id.
    pub job: Option<String>,
    /// The allocation's node.
    pub node_id: Option<String>,
    /// That node's name.
    pub node_name: Option<String>,
    /// For an allocation, the last thing that stopped or restarted it.
    pub reason: Reason,
    /// `likely` if the reason is inferred from what happened at the same time.
    pub confidence: Confidence,
    /// When it happened.
    pub time: Option<Timestamp>,
    /// The answer in one sentence. Its time is in UTC, or as written if the zone is unknown.
    pub summary: String,
    /// The proof, and what came next.
    pub details: Vec<Detail>,
    /// The known causes of a failure, the most likely first.
    pub causes: Vec<Cause>,
    /// What would tell more: each is a kind of evidence, a colon, and a command.
    pub capture: Vec<String>,
    /// The records that the details cite.
    pub evidence: Vec<Evidence>,
    /// The trouble with the inputs that makes the answer incomplete.
    pub notes: Vec<Note>,
}

impl Why {
    /// Whether every input could be read.
    pub fn is_complete(&self) -> bool {
        self.notes.is_empty()
    }
}

/// One line under the summary.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Detail {
    /// A word for its part in the answer, such as `asked` or `then`.
    pub label: String,
    /// What it says.
    pub text: String,
    /// The position of its record in the answer's `evidence`.
    pub evidence: Option<usize>,
}

/// Why an allocation or a job is as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Reason {
    /// Nothing stopped or restarted the allocation. A job runs all that it should.
    Running,
    /// Its work is done.
    Completed,
    /// `nomad alloc stop`.
    AllocStop,
    /// `nomad alloc restart`.
    AllocRestart,
    /// `nomad alloc signal`.
    AllocSignal,
    /// A new version of the job.
    JobUpdate,
    /// `nomad job stop`.
    JobStop,
    /// A lower count.
    JobScale,
    /// A deployment failed, and was reverted or left as it was.
    DeploymentFailed,
    /// Its node was drained.
    NodeDrain,
    /// Its node went down or was disconnected.
    NodeDown,
    /// A job of higher priority took its place.
    Preempted,
    /// A template rendered again.
    TemplateChange,
    /// A task got a new Vault token or workload identity.
    TokenChange,
    /// `check_restart`.
    CheckRestart,
    /// A task exited or could not start.
    TaskFailed,
    /// No node fits.
    NoPlacement,
    /// A template waits for its data.
    TemplateWaiting,
    /// A failed allocation waits out its reschedule delay.
    RescheduleWaiting,
    /// A failed allocation gets no replacement.
    NotRescheduled,
    /// The evidence does not show it.
    Unknown,
}
