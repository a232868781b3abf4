//! The result of `timeline --cluster`. These names are the JSON's, and a promise: add to them, never rename or remove.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Evidence, Input, Note, Summary, Timestamp};

/// What happened in the cluster, as one list by time.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ClusterTimeline {
    /// The version of this format: 1.
    pub schema_version: u32,
    /// Oldest first. Those with no time come last.
    pub entries: Vec<Entry>,
    /// What the evidence holds as a whole.
    pub summary: Summary,
    /// What the reader should know about the evidence.
    pub notes: Vec<Note>,
    /// Each file or archive member that was read, by path.
    pub inputs: Vec<Input>,
}

impl ClusterTimeline {
    /// False if an input could not be read or a filter matched nothing.
    pub fn is_complete(&self) -> bool {
        !self.notes.iter().any(|note| note.incomplete)
    }
}

/// One line of the list. What is unknown or does not apply is `null`.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Entry {
    /// When it happened; for several alike, the first time.
    pub time: Option<Timestamp>,
    /// What sort of thing it is.
    pub kind: EntryKind,
    /// The job's namespace.
    pub namespace: Option<String>,
    /// The job's id.
    pub job: Option<String>,
    /// The task group.
    pub group: Option<String>,
    /// The task.
    pub task: Option<String>,
    /// The node's id or a prefix of it.
    pub node_id: Option<String>,
    /// The name of that node or agent.
    pub node_name: Option<String>,
    /// What happened.
    pub summary: String,
    /// How many like ones it stands for, itself included.
    pub count: usize,
    /// The records that show it.
    pub evidence: Vec<Evidence>,
}

/// Entries of one time are in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum EntryKind {
    /// A change to a job or a variable.
    Change,
    /// An event of a node or an agent.
    Node,
    /// A finding that is about no single job, such as a lost quorum.
    Cluster,
    /// A task failed, or a job has a finding.
    Failure,
    /// A group began to run too few allocations.
    Outage,
    /// It ran more again.
    Recovery,
}
