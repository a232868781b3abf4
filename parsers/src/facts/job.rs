//! The settings of a job that bear on how its tasks start, stop and become healthy.

use super::{Cite, Requirement, Text, worded};
use crate::simd;
use crate::time::{MINUTE, Nanos, SECOND, Time};

worded!(JobKind { Service = "service", Batch = "batch", System = "system", Sysbatch = "sysbatch" });
worded!(HealthCheck { Checks = "checks", TaskStates = "task_states", Manual = "manual" });
worded!(DelayFunction { Constant = "constant", Exponential = "exponential", Fibonacci = "fibonacci" });
worded!(RestartMode { Fail = "fail", Delay = "delay" });
worded! {
    /// A task's place in the lifecycle, as `nomad alloc status` words it.
    Role {
        Prestart = "prestart",
        PrestartSidecar = "prestart sidecar",
        Main = "main",
        Poststart = "poststart",
        PoststartSidecar = "poststart sidecar",
        Poststop = "poststop",
    }
}

impl JobKind {
    pub fn runs_to_completion(self) -> bool {
        matches!(self, Self::Batch | Self::Sysbatch)
    }
}

impl Role {
    pub fn from_lifecycle(hook: &str, sidecar: bool) -> Option<Self> {
        match (hook, sidecar) {
            ("", _) => Some(Self::Main),
            ("prestart", false) => Some(Self::Prestart),
            ("prestart", true) => Some(Self::PrestartSidecar),
            ("poststart", false) => Some(Self::Poststart),
            ("poststart", true) => Some(Self::PoststartSidecar),
            ("poststop", _) => Some(Self::Poststop),
            _ => None,
        }
    }

    pub fn is_sidecar(self) -> bool {
        matches!(self, Self::PrestartSidecar | Self::PoststartSidecar)
    }

    /// Meant to run for as long as the allocation does.
    pub fn is_long_lived(self) -> bool {
        self == Self::Main || self.is_sidecar()
    }
}

/// A value that a finding may have to prove.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting<T> {
    /// `None` when it hangs on a variable that could not be resolved.
    pub value: Option<T>,
    /// `None` when it is Nomad's default.
    pub cite: Option<Cite>,
}

impl<T> Setting<T> {
    pub fn by_default(value: T) -> Self {
        Self { value: Some(value), cite: None }
    }
}

/// A job with Nomad's defaults and inheritance applied. Throughout, `None` means unknown unless said otherwise.
#[derive(Clone, Debug, PartialEq)]
pub struct JobSpec {
    /// `None` in a job file that leaves it to the submitter.
    pub namespace: Option<Text>,
    pub id: Text,
    pub kind: Option<JobKind>,
    /// `None` for a job file or a submission, which have no version.
    pub stored: Option<StoredJob>,
    /// The job that launched this one, if any.
    pub parent: Option<Text>,
    /// A hash of the dispatch idempotency token, if there is one.
    pub idempotency_hash: Option<u64>,
    pub periodic: bool,
    pub prohibit_overlap: bool,
    pub parameterized: bool,
    pub datacenters: Vec<Text>,
    pub priority: Option<u32>,
    pub groups: Vec<GroupSpec>,
    pub field_hashes: FieldHashes,
}

/// Each field of a stored job that is set: its path, as in `TaskGroups[0].Tasks[1].Env.PORT`, and a hash of its
/// value, too short to recover a secret from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FieldHashes {
    /// Each ends in [`Self::END`]. Most versions of a job have the same ones, and share this.
    paths: Text,
    hashes: Box<[u16]>,
}

impl FieldHashes {
    const END: char = '\0';

    pub fn iter(&self) -> impl Iterator<Item = (&str, u16)> {
        self.paths.split(Self::END).zip(self.hashes.iter().copied())
    }
}

pub struct FieldHashesDraft {
    paths: String,
    hashes: Vec<u16>,
}

impl Default for FieldHashesDraft {
    /// With room for a small job.
    fn default() -> Self {
        Self { paths: String::with_capacity(8 << 10), hashes: Vec::with_capacity(256) }
    }
}

impl FieldHashesDraft {
    pub fn push(&mut self, path: &str, hash: u16) {
        if simd::find(path.as_bytes(), FieldHashes::END as u8).is_some() {
            return self.push(&path.replace(FieldHashes::END, "\u{fffd}"), hash);
        }
        self.paths.push_str(path);
        self.paths.push(FieldHashes::END);
        self.hashes.push(hash);
    }

    pub fn finish(self, intern: impl FnOnce(&str) -> Text) -> FieldHashes {
        FieldHashes { paths: intern(&self.paths), hashes: self.hashes[..].into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StoredJob {
    pub version: u64,
    pub create_index: u64,
    /// The index at which this version was written.
    pub spec_index: u64,
    pub submitted: Option<Time>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GroupSpec {
    pub name: Text,
    pub count: Option<u32>,
    pub shutdown_delay: Setting<Nanos>,
    /// How long a client that has lost the servers keeps the group running; zero for ever.
    pub stop_on_client_after: Setting<Nanos>,
    /// That is written as `stop_after_client_disconnect` in a job as submitted, which Nomad ignores from 1.10 on.
    pub has_old_stop_setting: bool,
    /// Its network mode is `bridge` or `cni/NAME`.
    pub uses_cni: bool,
    /// `None` when the group has no update strategy, as in a batch job.
    pub update: Option<UpdateSpec>,
    pub migrate_max_parallel: Option<u32>,
    pub reschedule: Option<RescheduleSpec>,
    pub services: Vec<ServiceSpec>,
    pub tasks: Vec<TaskSpec>,
    /// Its Connect upstreams and its volumes.
    pub needs: Vec<Requirement>,
    /// Some tasks or services are generated (`dynamic` blocks, templating), so the lists may be short.
    pub incomplete: bool,
}

pub(crate) fn is_cni_mode(network_mode: &str) -> bool {
    network_mode == "bridge" || network_mode.starts_with("cni/")
}

#[derive(Clone, Debug, PartialEq)]
pub struct UpdateSpec {
    pub max_parallel: Option<u32>,
    pub health_check: Option<HealthCheck>,
    pub min_healthy_time: Setting<Nanos>,
    pub healthy_deadline: Setting<Nanos>,
    pub progress_deadline: Option<Nanos>,
    pub canary: Option<u32>,
    pub auto_revert: Option<bool>,
    pub auto_promote: Option<bool>,
}

impl Default for UpdateSpec {
    fn default() -> Self {
        Self {
            max_parallel: Some(1),
            health_check: Some(HealthCheck::Checks),
            min_healthy_time: Setting::by_default(10 * SECOND),
            healthy_deadline: Setting::by_default(5 * MINUTE),
            progress_deadline: Some(10 * MINUTE),
            canary: Some(0),
            auto_revert: Some(false),
            auto_promote: Some(false),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RescheduleSpec {
    pub attempts: Option<u32>,
    pub interval: Option<Nanos>,
    pub delay: Option<Nanos>,
    pub delay_function: Option<DelayFunction>,
    pub max_delay: Option<Nanos>,
    pub unlimited: Option<bool>,
}

impl RescheduleSpec {
    pub fn default_for(kind: JobKind) -> Self {
        let (attempts, interval) = if kind == JobKind::Batch { (1, 24 * 60 * MINUTE) } else { (0, 0) };
        let (delay, delay_function, max_delay) = match kind {
            JobKind::Service => (Some(30 * SECOND), Some(DelayFunction::Exponential), Some(60 * MINUTE)),
            JobKind::Batch => (Some(5 * SECOND), Some(DelayFunction::Constant), None),
            _ => (None, None, None),
        };
        Self {
            attempts: Some(attempts),
            interval: Some(interval),
            delay,
            delay_function,
            max_delay,
            unlimited: Some(kind == JobKind::Service),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RestartSpec {
    pub attempts: Option<u32>,
    pub interval: Option<Nanos>,
    pub delay: Option<Nanos>,
    pub mode: Option<RestartMode>,
}

impl RestartSpec {
    pub fn default_for(kind: JobKind) -> Self {
        let (attempts, interval) = if kind.runs_to_completion() { (3, 24 * 60 * MINUTE) } else { (2, 30 * MINUTE) };
        Self {
            attempts: Some(attempts),
            interval: Some(interval),
            delay: Some(15 * SECOND),
            mode: Some(RestartMode::Fail),
        }
    }
}

pub const DEFAULT_PRIORITY: u32 = 50;
pub const DEFAULT_KILL_TIMEOUT: Nanos = 5 * SECOND;

#[derive(Clone, Debug, PartialEq)]
pub struct TaskSpec {
    pub name: Text,
    pub driver: Option<Text>,
    pub role: Setting<Role>,
    pub leader: Setting<bool>,
    pub shutdown_delay: Setting<Nanos>,
    pub kill_timeout: Setting<Nanos>,
    /// `None` for the driver's default.
    pub kill_signal: Option<Text>,
    pub memory_mb: Option<u32>,
    pub restart: RestartSpec,
    pub services: Vec<ServiceSpec>,
    /// A template of this task restarts it, or may.
    pub restarts_on_template: bool,
    /// What its templates read.
    pub reads: Vec<Requirement>,
    /// The id of the CSI plugin that it runs, if any.
    pub csi_plugin: Option<Text>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ServiceSpec {
    /// As written, interpolations included.
    pub name: Text,
    /// Registered with Nomad itself and not with Consul.
    pub native: bool,
    pub checks: u32,
    /// The path of one of its checks has a query string.
    pub check_has_query: bool,
    /// The grace period of its `check_restart`, if it or a check has one with a limit.
    pub check_restart_grace: Option<Nanos>,
}

/// What is said of a job apart from its specification: by the job itself, a list entry or `nomad job status`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobState {
    pub namespace: Option<Text>,
    pub id: Text,
    pub kind: Option<JobKind>,
    pub parent: Option<Text>,
    pub create_index: Option<u64>,
    pub index: Option<u64>,
    pub version: Option<u64>,
    pub submitted: Option<Time>,
    /// `pending`, `running` or `dead`.
    pub status: Option<Text>,
    pub stop: Option<bool>,
    pub stable: Option<bool>,
    /// Periodic or parameterized: it launches other jobs and runs nothing itself.
    pub launcher: bool,
    /// For each group with a summary, how many allocations wait for a node.
    pub queued: Vec<(Text, u32)>,
    /// The `Placement Failure` section of `nomad job status`.
    pub placement_failures: Vec<super::PlacementFailure>,
}

/// The job that launched a periodic or dispatched one, or else the job itself.
pub fn launcher_id(id: &str) -> &str {
    ["/periodic-", "/dispatch-"].iter().find_map(|suffix| id.split_once(suffix)).map_or(id, |(parent, _)| parent)
}
