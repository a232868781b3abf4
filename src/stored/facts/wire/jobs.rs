//! The stored form of what is known of jobs.

use nforensics_parsers::facts;
use serde::{Deserialize, Serialize};

use super::facts::PlacementFailure;
use super::shapes::record;
use super::values::*;
use super::{Loaded, Loader, Shape, Wire};
use crate::privacy::redact::Redactor;

/// The value, and where it is written.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Setting<W>(Option<W>, Option<Cite>);

impl<W> Shape for Setting<W> {}

impl<T, W: Wire<T>> Wire<facts::Setting<T>> for Setting<W> {
    fn store(facts::Setting { value, cite }: &facts::Setting<T>) -> Self {
        Self(Wire::store(value), Wire::store(cite))
    }

    fn load(self, loader: &mut Loader<'_>) -> Loaded<facts::Setting<T>> {
        Ok(facts::Setting { value: self.0.load(loader)?, cite: self.1.load(loader)? })
    }
}

impl Wire<facts::FieldHashes> for Vec<(String, u16)> {
    fn store(fields: &facts::FieldHashes) -> Self {
        fields.iter().map(|(path, hash)| (path.into(), hash)).collect()
    }

    fn load(self, loader: &mut Loader<'_>) -> Loaded<facts::FieldHashes> {
        let mut draft = facts::FieldHashesDraft::default();
        for (path, hash) in &self {
            draft.push(&loader.redacted(path, Redactor::text), loader.field_hash(*hash));
        }
        Ok(draft.finish(|paths| loader.as_it_is(paths)))
    }
}

impl Shape for String {}

record!(JobSpec = facts::JobSpec {
    namespace: Option<Subject>,
    id: Subject,
    kind: Option<Word>,
    stored: Option<StoredJob>,
    parent: Option<Subject>,
    idempotency_hash: Option<Hash>,
    periodic: bool,
    prohibit_overlap: bool,
    parameterized: bool,
    datacenters: Vec<Name>,
    priority: Option<u32>,
    groups: Vec<GroupSpec>,
    field_hashes: Vec<(String, u16)>,
});

record!(StoredJob = facts::StoredJob { version: u64, create_index: u64, spec_index: u64, submitted: Option<Time> });

record!(GroupSpec = facts::GroupSpec {
    name: Subject,
    count: Option<u32>,
    shutdown_delay: Setting<Duration>,
    update: Option<UpdateSpec>,
    migrate_max_parallel: Option<u32>,
    reschedule: Option<RescheduleSpec>,
    stop_on_client_after: Setting<Duration>,
    has_old_stop_setting: bool,
    uses_cni: bool,
    services: Vec<ServiceSpec>,
    tasks: Vec<TaskSpec>,
    needs: Vec<Requirement>,
    incomplete: bool,
});

record!(Requirement = facts::Requirement { kind: Word, name: Subject });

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
    delay: Option<Duration>,
    delay_function: Option<Word>,
    max_delay: Option<Duration>,
    unlimited: Option<bool>,
});

record!(RestartSpec = facts::RestartSpec {
    attempts: Option<u32>,
    interval: Option<Duration>,
    delay: Option<Duration>,
    mode: Option<Word>,
});

record!(TaskSpec = facts::TaskSpec {
    name: Subject,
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
    reads: Vec<Requirement>,
    csi_plugin: Option<Name>,
});

record!(ServiceSpec = facts::ServiceSpec {
    name: Subject,
    native: bool,
    checks: u32,
    check_has_query: bool,
    check_restart_grace: Option<Duration>,
});

record!(JobState = facts::JobState {
    namespace: Option<Subject>,
    id: Subject,
    kind: Option<Word>,
    parent: Option<Subject>,
    create_index: Option<u64>,
    index: Option<u64>,
    version: Option<u64>,
    submitted: Option<Time>,
    status: Option<Phrase>,
    stop: Option<bool>,
    stable: Option<bool>,
    launcher: bool,
    queued: Vec<(Subject, u32)>,
    placement_failures: Vec<PlacementFailure>,
});
