//! The stored form of what is known of jobs.

use nforensics_parsers::facts;
use serde::{Deserialize, Serialize};

use super::facts::PlacementFailure;
use super::shapes::record;
use super::values::*;
use super::{Loaded, Shape, Texts, Wire};

/// The value, and where it is written.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Setting<W>(Option<W>, Option<Cite>);

impl<W> Shape for Setting<W> {}

impl<T, W: Wire<T>> Wire<facts::Setting<T>> for Setting<W> {
    fn store(facts::Setting { value, cite }: &facts::Setting<T>) -> Self {
        Self(Wire::store(value), Wire::store(cite))
    }

    fn load(self, texts: &mut Texts) -> Loaded<facts::Setting<T>> {
        Ok(facts::Setting { value: self.0.load(texts)?, cite: self.1.load(texts)? })
    }
}

record!(JobSpec = facts::JobSpec {
    namespace: Option<Name>,
    id: Name,
    kind: Option<Word>,
    stored: Option<StoredJob>,
    parent: Option<Name>,
    idempotency_hash: Option<u64>,
    periodic: bool,
    prohibit_overlap: bool,
    parameterized: bool,
    datacenters: Vec<Name>,
    groups: Vec<GroupSpec>,
    field_hashes: Vec<(Name, u16)>,
});

record!(StoredJob = facts::StoredJob { version: u64, create_index: u64, spec_index: u64, submitted: Option<Time> });

record!(GroupSpec = facts::GroupSpec {
    name: Name,
    count: Option<u32>,
    shutdown_delay: Setting<Duration>,
    update: Option<UpdateSpec>,
    migrate_max_parallel: Option<u32>,
    reschedule: Option<RescheduleSpec>,
    stop_on_client_after: Setting<Duration>,
    services: Vec<ServiceSpec>,
    tasks: Vec<TaskSpec>,
    incomplete: bool,
});

record!(UpdateSpec = facts::UpdateSpec {
    max_parallel: Option<u32>,
    health_check: Option<Word>,
    min_healthy_time: Setting<Duration>,
    healthy_deadline: Setting<Duration>,
    progress_deadline: Option<Duration>,
    canary: Option<u32>,
    auto_revert: Option<bool>,
    auto_promote: Option<bool>,
});

record!(RescheduleSpec = facts::RescheduleSpec {
    attempts: Option<u32>,
    interval: Option<Duration>,
    unlimited: Option<bool>,
});

record!(RestartSpec = facts::RestartSpec {
    attempts: Option<u32>,
    interval: Option<Duration>,
    delay: Option<Duration>,
    mode: Option<Word>,
});

record!(TaskSpec = facts::TaskSpec {
    name: Name,
    driver: Option<Name>,
    role: Setting<Word>,
    leader: Setting<bool>,
    shutdown_delay: Setting<Duration>,
    kill_timeout: Setting<Duration>,
    kill_signal: Option<Name>,
    memory_mb: Option<u32>,
    restart: RestartSpec,
    services: Vec<ServiceSpec>,
    restarts_on_template: bool,
});

record!(ServiceSpec = facts::ServiceSpec {
    name: Name,
    native: bool,
    checks: u32,
    check_has_query: bool,
    check_restart_grace: Option<Duration>,
});

record!(JobState = facts::JobState {
    namespace: Option<Name>,
    id: Name,
    kind: Option<Word>,
    parent: Option<Name>,
    create_index: Option<u64>,
    index: Option<u64>,
    version: Option<u64>,
    submitted: Option<Time>,
    status: Option<Name>,
    stop: Option<bool>,
    stable: Option<bool>,
    launcher: bool,
    queued: Vec<(Name, u32)>,
    placement_failures: Vec<PlacementFailure>,
});
