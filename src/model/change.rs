//! What people and machines changed in a cluster.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Evidence, Timestamp};

/// One change to a job, a node or a variable.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Change {
    /// A stable word for its kind, such as `job-version`, `node-drain` or `node-down`.
    pub kind: String,
    /// When it happened.
    pub time: Option<Timestamp>,
    /// The job's namespace.
    pub namespace: Option<String>,
    /// The job that changed.
    pub job: Option<String>,
    /// The node that changed.
    pub node_id: Option<String>,
    /// That node's or agent's name.
    pub node_name: Option<String>,
    /// What changed, without its job or node: `v1 submitted: Config.args`.
    pub summary: String,
    /// The records that show it.
    pub evidence: Vec<Evidence>,
}
