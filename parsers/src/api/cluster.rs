//! Deployments, evaluations, nodes, services and servers.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::Deserialize;

use super::lenient::{Int, Members, Raw, Str, or_default};
use super::{Reading, field_hashes};
use crate::facts::{
    AgentFact, DeploymentGroup, DeploymentSnapshot, DeploymentStatus, Drain, EvalSnapshot, Fact, LastDrain, NodeEvent,
    NodeSnapshot, NodeState, NodeStatus, PlacementFailure, ServiceRegistration, Text, UnhealthyDriver,
};
use crate::time::{Precision, SECOND, Time, parse_time};
use crate::version::Version;

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
pub(super) struct Deployment<'a> {
    #[serde(rename = "ID")]
    id: Str<'a>,
    namespace: Str<'a>,
    #[serde(rename = "JobID")]
    job_id: Str<'a>,
    job_version: Int,
    job_create_index: Int,
    create_index: Int,
    modify_index: Int,
    modify_time: Int,
    status: Str<'a>,
    status_description: Str<'a>,
    /// A group of a system job that fits no node can be `null`.
    task_groups: Members<'a, Option<GroupProgress<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct GroupProgress<'a> {
    auto_revert: Option<bool>,
    auto_promote: Option<bool>,
    promoted: Option<bool>,
    #[serde(deserialize_with = "or_default")]
    placed_canaries: Vec<Str<'a>>,
    desired_canaries: Option<Raw<'a>>,
    desired_total: Int,
    placed_allocs: Int,
    healthy_allocs: Int,
    unhealthy_allocs: Int,
    progress_deadline: Int,
    require_progress_by: Str<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
pub(super) struct Evaluation<'a> {
    #[serde(rename = "ID")]
    id: Str<'a>,
    namespace: Str<'a>,
    #[serde(rename = "JobID")]
    job_id: Str<'a>,
    #[serde(rename = "Type")]
    scheduler: Str<'a>,
    triggered_by: Str<'a>,
    status: Str<'a>,
    status_description: Str<'a>,
    #[serde(rename = "DeploymentID")]
    deployment_id: Str<'a>,
    #[serde(rename = "NodeID")]
    node_id: Str<'a>,
    blocked_eval: Str<'a>,
    previous_eval: Str<'a>,
    wait_until: Str<'a>,
    #[serde(rename = "FailedTGAllocs")]
    failed_groups: Members<'a, Metrics<'a>>,
    create_index: Int,
    modify_index: Int,
    create_time: Int,
    modify_time: Int,
}

/// An evaluation as the web UI shows it in JSON.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, bound(deserialize = "'de: 'a"))]
pub(super) struct UiEvaluation<'a> {
    id: Str<'a>,
    namespace: Str<'a>,
    plain_job_id: Str<'a>,
    #[serde(rename = "type")]
    scheduler: Str<'a>,
    triggered_by: Str<'a>,
    status: Str<'a>,
    status_description: Str<'a>,
    #[serde(rename = "failedTGAllocs", deserialize_with = "or_default")]
    failed_groups: Vec<Metrics<'a>>,
    create_time: Str<'a>,
    modify_time: Str<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct Metrics<'a> {
    /// The group's, in the web UI's form.
    name: Str<'a>,
    coalesced_failures: Int,
    nodes_evaluated: Option<Raw<'a>>,
    class_filtered: Members<'a, Int>,
    constraint_filtered: Members<'a, Int>,
    dimension_exhausted: Members<'a, Int>,
    #[serde(deserialize_with = "or_default")]
    quota_exhausted: Vec<Str<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
pub(super) struct Node<'a> {
    #[serde(rename = "ID")]
    id: Str<'a>,
    name: Str<'a>,
    datacenter: Str<'a>,
    version: Str<'a>,
    /// Many, and in another order each time, so the one that is wanted is searched for.
    attributes: Option<Raw<'a>>,
    status: Str<'a>,
    status_updated_at: Int,
    scheduling_eligibility: Str<'a>,
    drain: Option<bool>,
    drain_strategy: Option<DrainStrategy<'a>>,
    last_drain: Option<DrainMetadata<'a>>,
    meta: Members<'a, Str<'a>>,
    #[serde(deserialize_with = "or_default")]
    events: Vec<StoredNodeEvent<'a>>,
    drivers: Members<'a, Option<Driver<'a>>>,
    modify_index: Int,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct Driver<'a> {
    detected: Option<bool>,
    healthy: Option<bool>,
    health_description: Str<'a>,
    update_time: Str<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct DrainStrategy<'a> {
    deadline: Int,
    force_deadline: Str<'a>,
    started_at: Str<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct DrainMetadata<'a> {
    started_at: Str<'a>,
    updated_at: Str<'a>,
    status: Str<'a>,
    #[serde(rename = "AccessorID")]
    accessor_id: Str<'a>,
    meta: Members<'a, Str<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct StoredNodeEvent<'a> {
    message: Str<'a>,
    timestamp: Str<'a>,
    details: Members<'a, Str<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
pub(super) struct Service<'a> {
    #[serde(rename = "ID")]
    id: Str<'a>,
    service_name: Str<'a>,
    #[serde(rename = "AllocID")]
    alloc_id: Str<'a>,
    modify_index: Int,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
pub(super) struct Member<'a> {
    name: Str<'a>,
    tags: Members<'a, Str<'a>>,
}

/// With no room to spare. `collect` would take over the far larger buffer of what was parsed.
fn exactly<T>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::with_capacity(items.size_hint().1.unwrap_or(0));
    kept.extend(items);
    kept
}

fn nomad_version(attributes: Raw<'_>) -> Option<&str> {
    const KEY: &str = "\"nomad.version\"";
    static FINDER: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(KEY));
    let text = attributes.get();
    let value = |at: usize| text[at + KEY.len()..].trim_ascii_start().strip_prefix(':');
    let version = FINDER.find_iter(text.as_bytes()).find_map(value)?.trim_ascii_start().strip_prefix('"')?;
    version.split('"').next().filter(|version| !version.is_empty())
}

fn in_seconds(time: Time) -> Time {
    Time { precision: Precision::Seconds, ..time }
}

fn number(raw: Option<Raw<'_>>) -> Int {
    raw.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
}

impl<'a> Reading<'_, 'a> {
    pub(super) fn deployment(&mut self, deployment: Deployment<'a>) {
        let (Some(id), Some(status)) = (self.text(&deployment.id), DeploymentStatus::parse(&deployment.status)) else {
            return;
        };
        let groups =
            deployment.task_groups.sorted().0.into_iter().filter_map(|(name, group)| Some((name, group?))).map(
                |(name, group)| DeploymentGroup {
                    name: self.out.text(&name),
                    cite: self.cite(group.desired_canaries.map_or("", Raw::get)),
                    desired: group.desired_total.count(),
                    desired_canaries: number(group.desired_canaries).count(),
                    placed: group.placed_allocs.count(),
                    healthy: group.healthy_allocs.count(),
                    unhealthy: group.unhealthy_allocs.count(),
                    placed_canaries: group.placed_canaries.iter().map(|id| self.out.text(id)).collect(),
                    promoted: group.promoted == Some(true),
                    auto_revert: group.auto_revert == Some(true),
                    auto_promote: Some(group.auto_promote == Some(true)),
                    progress_deadline: group.progress_deadline.duration(),
                    require_progress_by: group.require_progress_by.time(),
                },
            );
        let snapshot = DeploymentSnapshot {
            groups: exactly(groups),
            id,
            namespace: self.text(&deployment.namespace),
            job: self.text(&deployment.job_id),
            job_version: deployment.job_version.get(),
            job_create_index: deployment.job_create_index.index(),
            create_index: deployment.create_index.index(),
            index: deployment.modify_index.index(),
            status,
            description: self.out.text(&deployment.status_description),
        };
        let cite = self.cite(&deployment.status);
        self.out.observe_at(cite, deployment.modify_time.time(), Fact::Deployment(Box::new(snapshot)));
    }

    pub(super) fn evaluation(&mut self, eval: Evaluation<'a>) {
        let id = self.out.text(&eval.id);
        if id.is_empty() && eval.failed_groups.0.is_empty() {
            return;
        }
        let failures =
            eval.failed_groups.sorted().0.into_iter().map(|(group, metrics)| self.placement_failure(&group, metrics));
        let snapshot = EvalSnapshot {
            placement_failures: exactly(failures),
            id,
            namespace: self.text(&eval.namespace),
            job: self.text(&eval.job_id),
            scheduler: self.text(&eval.scheduler),
            triggered_by: self.text(&eval.triggered_by),
            status: self.text(&eval.status),
            description: self.text(&eval.status_description),
            deployment_id: self.text(&eval.deployment_id),
            node_id: self.text(&eval.node_id),
            blocked_eval: self.text(&eval.blocked_eval),
            previous_eval: self.text(&eval.previous_eval),
            wait_until: eval.wait_until.time(),
            created: eval.create_time.time(),
            create_index: eval.create_index.index(),
            index: eval.modify_index.index(),
        };
        let cite = self.cite(&eval.status);
        self.out.observe_at(cite, eval.modify_time.time(), Fact::Eval(Box::new(snapshot)));
    }

    pub(super) fn ui_evaluation(&mut self, eval: UiEvaluation<'a>) {
        let failures = eval.failed_groups.into_iter().map(|mut metrics| {
            let group = std::mem::take(&mut metrics.name);
            self.placement_failure(&group, metrics)
        });
        let snapshot = EvalSnapshot {
            placement_failures: exactly(failures),
            id: self.out.text(&eval.id),
            namespace: self.text(&eval.namespace),
            job: self.text(&eval.plain_job_id),
            scheduler: self.text(&eval.scheduler),
            triggered_by: self.text(&eval.triggered_by),
            status: self.text(&eval.status),
            description: self.text(&eval.status_description),
            created: eval.create_time.time(),
            ..EvalSnapshot::default()
        };
        let (cite, time) = (self.cite(&eval.status), eval.modify_time.time().or(snapshot.created));
        self.out.observe_at(cite, time, Fact::Eval(Box::new(snapshot)));
    }

    fn placement_failure(&mut self, group: &str, metrics: Metrics<'a>) -> PlacementFailure {
        let counted = |reasons: Members<'a, Int>, lead: &str| -> Vec<(Text, u32)> {
            reasons
                .sorted()
                .0
                .into_iter()
                .map(|(reason, nodes)| (format!("{lead}{}", &*reason).into(), nodes.count()))
                .collect()
        };
        let filtered = match metrics.constraint_filtered {
            none if none.0.is_empty() => counted(metrics.class_filtered, "class "),
            constraints => counted(constraints, ""),
        };
        let quotas = metrics.quota_exhausted.iter().map(|quota| (format!("quota {}", &**quota).into(), 0));
        PlacementFailure {
            group: self.out.text(group),
            cite: self.cite(metrics.nodes_evaluated.map_or("", Raw::get)),
            unplaced: Some(metrics.coalesced_failures.count().saturating_add(1)),
            nodes_evaluated: Some(number(metrics.nodes_evaluated).count()),
            filtered,
            exhausted: counted(metrics.dimension_exhausted, "").into_iter().chain(quotas).collect(),
            counts_masked: false,
            remarks: Vec::new(),
        }
    }

    pub(super) fn node(&mut self, node: Node<'a>) {
        let Some(id) = self.text(&node.id) else { return };
        let unhealthy_drivers = (!node.drivers.0.is_empty()).then(|| self.unhealthy_drivers(node.drivers));
        let events = node.events.iter().map(|event| NodeEvent {
            cite: self.cite(&event.message),
            time: parse_time(&event.timestamp),
            message: self.out.text(&event.message),
            deadline_reached: event.details.get("deadline_reached").is_some_and(|flag| &**flag == "true"),
            driver: event.details.get("driver").and_then(|driver| self.text(driver)),
        });
        let drain = node.drain_strategy.as_ref().map(|drain| Drain {
            started: drain.started_at.time(),
            deadline: drain.force_deadline.time(),
            forced: drain.deadline.0.is_some_and(|deadline| deadline < 0),
        });
        let state = NodeState {
            events: events.collect(),
            unhealthy_drivers,
            last_drain: node.last_drain.map(|drain| Box::new(self.last_drain(&drain))),
            meta: field_hashes::of_map(node.meta, self.out),
            name: self.text(&node.name),
            datacenter: self.text(&node.datacenter),
            version: Version::parse(node.attributes.and_then(nomad_version).unwrap_or(&node.version)),
            status: NodeStatus::parse(&node.status),
            eligible: node.scheduling_eligibility.set().map(|eligibility| eligibility == "eligible"),
            drain: drain.or((node.drain == Some(true)).then(Drain::default)),
        };
        let updated = node.status_updated_at.0.and_then(|seconds| Time::from_unix_nanos(seconds.checked_mul(SECOND)?));
        let cite = self.cite(&node.status);
        let fact = Fact::Node(Box::new(NodeSnapshot { id, index: node.modify_index.index(), state }));
        self.out.observe_at(cite, updated.map(in_seconds), fact);
    }

    fn last_drain(&mut self, drain: &DrainMetadata<'a>) -> LastDrain {
        let message = drain.meta.get("message").filter(|message| !message.is_empty());
        LastDrain {
            cite: self.cite(message.unwrap_or(&drain.started_at)),
            started: drain.started_at.time().map(in_seconds),
            updated: drain.updated_at.time().map(in_seconds),
            status: self.text(&drain.status),
            message: message.and_then(|message| self.text(message)),
            accessor: self.text(&drain.accessor_id),
        }
    }

    fn unhealthy_drivers(&mut self, drivers: Members<'a, Option<Driver<'a>>>) -> Vec<UnhealthyDriver> {
        let unhealthy = |(name, driver): (Str<'a>, Option<Driver<'a>>)| {
            let driver = driver.filter(|driver| (driver.detected, driver.healthy) == (Some(true), Some(false)))?;
            Some(UnhealthyDriver {
                name: self.out.text(&name),
                cite: self.cite(&driver.health_description),
                description: self.out.text(&driver.health_description),
                since: driver.update_time.time(),
            })
        };
        drivers.sorted().0.into_iter().filter_map(unhealthy).collect()
    }

    pub(super) fn service(&mut self, service: Service<'a>, registered: bool, index: Option<u64>) {
        let (Some(id), Some(alloc)) = (self.text(&service.id), self.text(&service.alloc_id)) else { return };
        let name = self.out.text(&service.service_name);
        let fact = ServiceRegistration { id, name, alloc, index: index.or(service.modify_index.index()), registered };
        let cite = self.cite(&service.id);
        self.out.observe_at(cite, None, Fact::Service(Box::new(fact)));
    }

    pub(super) fn member(&mut self, member: Member<'a>) {
        let is_nomad = member.tags.get("role").is_some_and(|role| &**role == "nomad");
        let Some(build) = member.tags.get("build").filter(|_| is_nomad) else { return };
        if let Some(version) = Version::parse(build) {
            let (cite, name) = (self.cite(build), self.out.text(&member.name));
            self.out.observe_at(cite, None, AgentFact::ServerVersion { name, version }.into());
        }
    }
}
