//! The job settings that a report shows. Only those that the parsers keep can appear, so never `Env` or driver config.

use std::fmt::Display;
use std::ptr;

use nforensics_parsers::facts::{DelayFunction, GroupSpec, JobSpec, Role, ServiceSpec, TaskSpec};
use nforensics_parsers::time::{Nanos, format_duration};
use rustc_hash::FxHashMap;

use super::{masked, owned};
use crate::history::{Alloc, History};
use crate::model::{Settings, SettingsBlock};
use crate::rules::Finding;

/// Lists each group's settings once, however many allocations ran under them.
#[derive(Default)]
pub(super) struct Shelf {
    pub settings: Vec<Settings>,
    positions: FxHashMap<usize, usize>,
}

impl Shelf {
    pub fn of_alloc(&mut self, alloc: &Alloc<'_>) -> Option<usize> {
        alloc.spec().map(|spec| self.position(spec.job.value, spec.group))
    }

    pub fn of_finding(&mut self, history: &History<'_>, finding: &Finding<'_>) -> Option<usize> {
        in_force(history, finding).map(|(job, group)| self.position(job, group))
    }

    fn position(&mut self, job: &JobSpec, group: &GroupSpec) -> usize {
        *self.positions.entry(ptr::from_ref(group).addr()).or_insert_with(|| {
            self.settings.push(settings(job, group));
            self.settings.len() - 1
        })
    }
}

/// The group that a finding concerns, as it was set at that time.
pub(super) fn in_force<'h>(history: &'h History<'h>, finding: &Finding<'h>) -> Option<(&'h JobSpec, &'h GroupSpec)> {
    let subject = &finding.subject;
    if let Some(alloc) = subject.alloc {
        return alloc.spec_at(finding.time).map(|spec| (spec.job.value, spec.group));
    }
    let job = history.job(subject.namespace, subject.job?)?;
    let of_version = |version| job.version(version, None).or(job.files.last().copied());
    let spec = subject.job_version.map_or_else(|| job.newest_spec(), of_version)?.value;
    let group = match subject.group.or_else(|| finding.allocs.first()?.group) {
        Some(name) => spec.groups.iter().find(|group| &*group.name == name),
        None => spec.groups.first().filter(|_| spec.groups.len() == 1),
    };
    Some((spec, group?))
}

fn value(name: &str, value: Option<impl Display>) -> Option<String> {
    value.map(|value| masked(&format!("{name} = {value}")))
}

fn duration(name: &str, nanos: Option<Nanos>) -> Option<String> {
    value(name, nanos.map(format_duration))
}

fn block<const N: usize>(kind: &str, task: Option<&str>, values: [Option<String>; N]) -> SettingsBlock {
    let values = values.into_iter().flatten().collect();
    SettingsBlock { kind: kind.into(), task: owned(task), service: None, values }
}

fn settings(job: &JobSpec, group: &GroupSpec) -> Settings {
    let own = [
        value("type", job.kind.map(|kind| kind.word())),
        value("count", group.count),
        duration("shutdown_delay", group.shutdown_delay.value),
    ];
    let mut blocks = vec![block("group", None, own)];
    blocks.extend(group.update.as_ref().map(|update| {
        let values = [
            value("max_parallel", update.max_parallel),
            value("health_check", update.health_check.map(|check| check.word())),
            duration("min_healthy_time", update.min_healthy_time.value),
            duration("healthy_deadline", update.healthy_deadline.value),
            duration("progress_deadline", update.progress_deadline),
            value("canary", update.canary),
            value("auto_promote", update.auto_promote.filter(|_| update.canary != Some(0))),
            value("auto_revert", update.auto_revert),
        ];
        block("update", None, values)
    }));
    blocks.extend(group.reschedule.map(|policy| {
        let limit = Some(policy).filter(|policy| policy.unlimited != Some(true));
        let values = [
            value("attempts", limit.and_then(|limit| limit.attempts)),
            duration("interval", limit.and_then(|limit| limit.interval)),
            duration("delay", policy.delay),
            value("delay_function", policy.delay_function.map(DelayFunction::word)),
            duration("max_delay", policy.max_delay.filter(|_| policy.delay_function != Some(DelayFunction::Constant))),
            value("unlimited", policy.unlimited),
        ];
        block("reschedule", None, values)
    }));
    blocks.extend(group.services.iter().map(|spec| service(None, spec)));
    blocks.extend(group.tasks.iter().flat_map(task));
    blocks.retain(|block| !block.values.is_empty());
    Settings {
        namespace: owned(job.namespace.as_deref()),
        job: job.id.to_string(),
        job_version: job.stored.map(|stored| stored.version),
        group: group.name.to_string(),
        blocks,
    }
}

fn task(task: &TaskSpec) -> impl Iterator<Item = SettingsBlock> {
    let name = Some(&*task.name);
    let own = [
        value("driver", task.driver.as_deref()),
        value("lifecycle", task.role.value.filter(|role| *role != Role::Main).map(Role::word)),
        value("leader", task.leader.value.filter(|leader| *leader)),
        duration("shutdown_delay", task.shutdown_delay.value),
        duration("kill_timeout", task.kill_timeout.value),
        value("kill_signal", task.kill_signal.as_deref()),
        value("memory", task.memory_mb),
        value("template.change_mode", task.restarts_on_template.then_some("restart")),
    ];
    let restart = [
        value("attempts", task.restart.attempts),
        duration("interval", task.restart.interval),
        duration("delay", task.restart.delay),
        value("mode", task.restart.mode.map(|mode| mode.word())),
    ];
    let services = task.services.iter().map(move |spec| service(name, spec));
    [block("task", name, own), block("restart", name, restart)].into_iter().chain(services)
}

fn service(task: Option<&str>, service: &ServiceSpec) -> SettingsBlock {
    let values = [
        value("provider", Some(if service.native { "nomad" } else { "consul" })),
        value("checks", Some(service.checks)),
        duration("check_restart.grace", service.check_restart_grace),
    ];
    SettingsBlock { service: Some(masked(&service.name)), ..block("service", task, values) }
}
