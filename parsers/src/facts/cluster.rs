//! Deployments, evaluations, nodes and services, each as one record shows it. Ids may be prefixes.

use super::{Cite, FieldHashes, Text, worded};
use crate::time::{Nanos, Time};

worded! {
    DeploymentStatus {
        Initializing = "initializing",
        Pending = "pending",
        Running = "running",
        Paused = "paused",
        Blocked = "blocked",
        Unblocking = "unblocking",
        Successful = "successful",
        Failed = "failed",
        Cancelled = "cancelled",
    }
}

impl DeploymentStatus {
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Successful | Self::Failed | Self::Cancelled)
    }
}

/// The observation cites the status, and has a time only from Nomad 1.9.2 on or where a tool printed one.
#[derive(Clone, Debug, PartialEq)]
pub struct DeploymentSnapshot {
    pub id: Text,
    pub namespace: Option<Text>,
    pub job: Option<Text>,
    pub job_version: Option<u64>,
    pub job_create_index: Option<u64>,
    pub create_index: Option<u64>,
    pub index: Option<u64>,
    pub status: DeploymentStatus,
    pub description: Text,
    /// Empty in `nomad deployment list`.
    pub groups: Vec<DeploymentGroup>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeploymentGroup {
    pub name: Text,
    /// The row of a table, or the canary count in JSON.
    pub cite: Cite,
    pub desired: u32,
    pub desired_canaries: u32,
    pub placed: u32,
    pub healthy: u32,
    pub unhealthy: u32,
    pub placed_canaries: Vec<Text>,
    pub promoted: bool,
    pub auto_revert: bool,
    /// `None` in CLI text, which does not show it.
    pub auto_promote: Option<bool>,
    pub progress_deadline: Option<Nanos>,
    pub require_progress_by: Option<Time>,
}

/// The observation's time is the evaluation's `ModifyTime`, on a server's clock.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EvalSnapshot {
    /// Empty for a dry run, and for a paste that lost it.
    pub id: Text,
    pub namespace: Option<Text>,
    pub job: Option<Text>,
    /// The scheduler: a job type, or `_core`.
    pub scheduler: Option<Text>,
    pub triggered_by: Option<Text>,
    /// `pending`, `blocked`, `complete`, `failed` or `canceled`.
    pub status: Option<Text>,
    pub description: Option<Text>,
    pub deployment_id: Option<Text>,
    pub node_id: Option<Text>,
    pub blocked_eval: Option<Text>,
    pub previous_eval: Option<Text>,
    pub wait_until: Option<Time>,
    pub created: Option<Time>,
    pub create_index: Option<u64>,
    pub index: Option<u64>,
    pub placement_failures: Vec<PlacementFailure>,
}

impl EvalSnapshot {
    /// The status of what `nomad job plan` foresees.
    pub const DRY_RUN: &str = "dry-run";

    pub fn is_dry_run(&self) -> bool {
        self.status.as_deref() == Some(Self::DRY_RUN)
    }
}

/// Why the allocations of one group found no node.
#[derive(Clone, Debug, PartialEq)]
pub struct PlacementFailure {
    /// Empty for a paste that lost it.
    pub group: Text,
    pub cite: Cite,
    pub unplaced: Option<u32>,
    pub nodes_evaluated: Option<u32>,
    /// Each constraint, with the number of nodes that it ruled out. Node classes count the same nodes again, so they
    /// are given only if no constraint is.
    pub filtered: Vec<(Text, u32)>,
    /// Each resource or quota that ran out, with the number of nodes. A quota has 0.
    pub exhausted: Vec<(Text, u32)>,
    /// Someone masked numbers of nodes, which are then given as 1.
    pub counts_masked: bool,
    /// The other lines of the CLI's list of reasons.
    pub remarks: Vec<Text>,
}

worded!(NodeStatus { Initializing = "initializing", Ready = "ready", Down = "down", Disconnected = "disconnected" });

/// The observation cites the status; its time is when that last changed, in whole seconds on a server's clock.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeSnapshot {
    pub id: Text,
    pub index: Option<u64>,
    pub state: NodeState,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeState {
    pub name: Option<Text>,
    pub datacenter: Option<Text>,
    pub version: Option<crate::version::Version>,
    pub status: Option<NodeStatus>,
    pub eligible: Option<bool>,
    pub drain: Option<Drain>,
    /// From Nomad 1.1 on.
    pub last_drain: Option<Box<LastDrain>>,
    /// Each key of its `meta`. Empty if the record does not show them.
    pub meta: FieldHashes,
    /// The last ten. A list entry has none.
    pub events: Vec<NodeEvent>,
    /// Those that are detected and do not work. `None` if the record does not show drivers.
    pub unhealthy_drivers: Option<Vec<UnhealthyDriver>>,
}

#[derive(Clone, Debug)]
pub struct UnhealthyDriver {
    pub name: Text,
    pub cite: Cite,
    /// Empty if the record does not say why.
    pub description: Text,
    pub since: Option<Time>,
}

/// Every later snapshot repeats it, as with a [`NodeEvent`].
impl PartialEq for UnhealthyDriver {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.description) == (&other.name, &other.description)
    }
}

/// A drain that is under way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Drain {
    pub started: Option<Time>,
    pub deadline: Option<Time>,
    /// `-force`: the deadline was negative.
    pub forced: bool,
}

/// The newest drain, also after it has ended. Its times are whole seconds.
#[derive(Clone, Debug)]
pub struct LastDrain {
    /// Its message, or else its start.
    pub cite: Cite,
    pub started: Option<Time>,
    pub updated: Option<Time>,
    /// `draining`, `complete` or `canceled`.
    pub status: Option<Text>,
    pub message: Option<Text>,
    /// Who asked: the accessor id of a token, which is no secret.
    pub accessor: Option<Text>,
}

/// Every later snapshot repeats it, as with a [`NodeEvent`].
impl PartialEq for LastDrain {
    fn eq(&self, other: &Self) -> bool {
        (self.started, self.updated, &self.status) == (other.started, other.updated, &other.status)
    }
}

#[derive(Clone, Debug)]
pub struct NodeEvent {
    pub cite: Cite,
    pub time: Option<Time>,
    pub message: Text,
    pub deadline_reached: bool,
    /// The task driver whose health has changed.
    pub driver: Option<Text>,
}

/// Every later snapshot repeats an event, and it stays the same one wherever it is written.
impl PartialEq for NodeEvent {
    fn eq(&self, other: &Self) -> bool {
        (self.time, &self.message) == (other.time, &other.message)
    }
}

/// An entry of Nomad's own service catalogue.
#[derive(Clone, Debug, PartialEq)]
pub struct ServiceRegistration {
    pub id: Text,
    pub name: Text,
    pub alloc: Text,
    /// The index of the write that the event stream reports, or else the entry's own.
    pub index: Option<u64>,
    /// False for a deregistration.
    pub registered: bool,
}
