//! An allocation as one record shows it.

use std::ops::Deref;
use std::sync::Arc;

use super::{Cite, Role, Text, worded};
use crate::time::Time;

worded!(ClientStatus { Pending = "pending", Running = "running", Complete = "complete", Failed = "failed", Lost = "lost", Unknown = "unknown" });
worded!(DesiredStatus { Run = "run", Stop = "stop", Evict = "evict" });
worded!(TaskPhase { Pending = "pending", Running = "running", Dead = "dead" });

impl ClientStatus {
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Complete | Self::Failed | Self::Lost)
    }
}

/// Which fields a snapshot is able to show. A field that it cannot show is unknown, not unset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum AllocShape {
    /// A row of a table or a mention in a deploy tool's output.
    #[default]
    Row,
    /// `nomad alloc status` text: no indexes, no desired transition, no time of the health verdict.
    Status,
    /// An entry of a list: no deployment id and no previous allocation.
    Stub,
    Full,
}

/// The observation's time is the allocation's `ModifyTime`, on a server's clock.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AllocSnapshot {
    /// The full id or a prefix, as are the other ids here.
    pub id: Text,
    pub shape: AllocShape,
    pub placement: Arc<Placement>,
    /// The Raft index of this state.
    pub index: Option<u64>,
    /// The index and time of the last write that left `state` as it is, where that is a later one.
    pub unchanged_until: Option<(u64, Option<Time>)>,
    pub state: AllocState,
    /// Where the health verdict and the desired status are written. The observation cites the client status.
    pub health_cite: Option<Cite>,
    pub desired_cite: Option<Cite>,
    /// Of several snapshots in one input, only the newest keeps these.
    pub tasks: Box<[TaskState]>,
}

impl Deref for AllocSnapshot {
    type Target = Placement;

    fn deref(&self) -> &Placement {
        &self.placement
    }
}

/// The part of an allocation that never changes, and that its snapshots share.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    pub namespace: Option<Text>,
    pub job: Option<Text>,
    pub group: Option<Text>,
    /// `job.group[index]`.
    pub name: Option<Text>,
    pub node_id: Option<Text>,
    pub node_name: Option<Text>,
    pub create_index: Option<u64>,
    pub created: Option<Time>,
}

/// The part of an allocation that changes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AllocState {
    pub client_status: Option<ClientStatus>,
    pub client_description: Option<Text>,
    pub desired_status: Option<DesiredStatus>,
    pub desired_description: Option<Text>,
    pub job_version: Option<u64>,
    /// The `CreateIndex` of the job, which tells a purged job from its namesake.
    pub job_create_index: Option<u64>,
    /// The index of the scheduler's last write, which client updates do not move.
    pub plan_index: Option<u64>,
    pub eval_id: Option<Text>,
    pub deployment_id: Option<Text>,
    /// `None` until there is a verdict.
    pub healthy: Option<bool>,
    /// When the verdict was reached, on the client's clock.
    pub health_time: Option<Time>,
    pub canary: bool,
    pub transition: Transition,
    pub previous: Option<Text>,
    pub next: Option<Text>,
    pub followup_eval: Option<Text>,
    /// How many entries its reschedule tracker holds.
    pub reschedules: u32,
    /// The servers once held it to be `unknown`.
    pub was_disconnected: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Transition {
    pub migrate: bool,
    pub reschedule: bool,
    pub force_reschedule: bool,
    pub no_shutdown_delay: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TaskState {
    pub name: Text,
    pub cite: Cite,
    /// `None` when Nomad left it empty.
    pub phase: Option<TaskPhase>,
    pub role: Option<Role>,
    /// `None` in CLI text, which does not show it.
    pub failed: Option<bool>,
    pub restarts: Option<u64>,
    /// The latest start.
    pub started_at: Option<Time>,
    /// The first time it was dead; never cleared.
    pub finished_at: Option<Time>,
    pub last_restart: Option<Time>,
}
