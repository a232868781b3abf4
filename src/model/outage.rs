//! When a group ran fewer allocations than it should.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Evidence, Timestamp};

/// A stretch in which a group of a service or system job ran fewer allocations than it should. A stop, a scaling and a
/// sound rolling update are no outage.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Outage {
    /// The job's namespace.
    pub namespace: Option<String>,
    /// The job's id.
    pub job: String,
    /// The task group.
    pub group: String,
    /// How many allocations should have run.
    pub desired: u64,
    /// The fewest that ran.
    pub lowest_running: u64,
    /// When it began.
    pub start: Timestamp,
    /// When it ended; `null` while it lasts.
    pub end: Option<Timestamp>,
    /// How long it lasted, up to the end of the evidence if it goes on.
    pub duration_ms: i64,
    /// Where the time to recover went, in order.
    pub recovery: Vec<Phase>,
    /// The records of its start and its end.
    pub evidence: Vec<Evidence>,
}

/// One part of the time to recover.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Phase {
    /// What the time went to, such as `in prestart task restore`.
    pub what: String,
    /// How long it took.
    pub duration_ms: i64,
}
