//! Applies Nomad's defaults and inheritance to the tree of a job file.

use super::tree::{Block, Scope, is_templated};
use crate::facts::{
    DEFAULT_KILL_TIMEOUT, DEFAULT_PRIORITY, DelayFunction, GroupSpec, HealthCheck, JobKind, JobSpec, Needed,
    Requirement, RescheduleSpec, RestartMode, RestartSpec, Role, ServiceSpec, Setting, TaskSpec, Text, UpdateSpec,
    is_cni_mode,
};
use crate::time::{Nanos, SECOND, parse_duration};

const DEFAULT_MEMORY_MB: u32 = 300;

fn number(text: &str) -> Option<u32> {
    text.parse().ok()
}

fn boolean(text: &str) -> Option<bool> {
    match text {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    }
}

fn text(text: &str) -> Option<Text> {
    Some(text.into())
}

pub fn job_spec(job: &Block) -> JobSpec {
    let own = Scope::of(job);
    let kind = own.value("type", JobKind::parse, Some(JobKind::Service));
    let groups = job.blocks.iter().filter(|block| !block.label.is_empty()).filter_map(|block| match block.kind {
        "group" => Some(group_spec(job, kind, block, block.all("task").collect())),
        "task" => Some(group_spec(job, kind, &Block { label: block.label.clone(), ..Block::default() }, vec![block])),
        _ => None,
    });
    JobSpec {
        namespace: own.value("namespace", text, None),
        // An id that hangs on a variable stays as written, and so matches no real job.
        id: job.attribute("id").map_or(&job.label, |id| &id.text).as_str().into(),
        kind,
        stored: None,
        parent: None,
        idempotency_hash: None,
        periodic: job.has("periodic"),
        prohibit_overlap: Scope::inherited("periodic", &[job]).value("prohibit_overlap", boolean, None) == Some(true),
        parameterized: job.has("parameterized"),
        datacenters: job
            .attribute("datacenters")
            .iter()
            .flat_map(|list| &list.items)
            .map(|dc| (&**dc).into())
            .collect(),
        priority: own.value("priority", number, Some(DEFAULT_PRIORITY)),
        groups: groups.collect(),
        field_hashes: Default::default(),
    }
}

fn group_spec(job: &Block, kind: Option<JobKind>, group: &Block, tasks: Vec<&Block>) -> GroupSpec {
    let own = Scope::of(group);
    let inherited = |block| Scope::inherited(block, &[group, job]);
    let is_certain = |task: &Block| !task.conditional && !task.label.is_empty();
    let base_name = format!("{}-{}", job.label, group.label);
    let disconnect = Scope::inherited("disconnect", &[group]);
    let has_old_stop_setting = group.attribute("stop_after_client_disconnect").is_some()
        && group.all("disconnect").all(|block| block.attribute("stop_on_client_after").is_none());
    GroupSpec {
        name: group.label.as_str().into(),
        // A scaling policy's minimum stands in for a missing count.
        count: own.value("count", number, (!group.has("scaling")).then_some(1)),
        shutdown_delay: own.setting("shutdown_delay", parse_duration, Some(0)),
        stop_on_client_after: if group.has("disconnect") && !has_old_stop_setting {
            disconnect.setting("stop_on_client_after", parse_duration, Some(0))
        } else {
            own.setting("stop_after_client_disconnect", parse_duration, Some(0))
        },
        has_old_stop_setting,
        uses_cni: Scope::inherited("network", &[group])
            .value("mode", text, None)
            .is_some_and(|mode| is_cni_mode(&mode)),
        update: update_spec(&inherited("update"), kind),
        migrate_max_parallel: inherited("migrate").value(
            "max_parallel",
            number,
            (kind == Some(JobKind::Service)).then_some(1),
        ),
        reschedule: reschedule_spec(&inherited("reschedule"), kind),
        services: services(group, &base_name),
        needs: needs(group),
        incomplete: hides_parts(group)
            || tasks.iter().any(|task| !is_certain(task) || is_templated(&task.label) || hides_parts(task)),
        tasks: tasks
            .iter()
            .filter(|task| is_certain(task))
            .map(|task| task_spec(task, group, kind, &base_name))
            .collect(),
    }
}

fn needs(group: &Block) -> Vec<Requirement> {
    let path = ["service", "connect", "sidecar_service", "proxy", "upstreams"];
    let upstreams = path.iter().fold(vec![group], |owners, kind| owners.iter().flat_map(|own| own.all(kind)).collect());
    let value = |block, key| Scope::of(block).value(key, text, None);
    let upstreams = upstreams.into_iter().map(|upstream| (Needed::Upstream, value(upstream, "destination_name")));
    let volumes = group
        .all("volume")
        .map(|volume| (Needed::of_volume(&value(volume, "type").unwrap_or_default()), value(volume, "source")));
    upstreams.chain(volumes).filter_map(|(kind, name)| Some(Requirement { kind, name: name? })).collect()
}

/// Whether a group or task may have tasks, services or checks that the file does not spell out.
fn hides_parts(owner: &Block) -> bool {
    let adds_task = |connect: &Block| connect.partial || !connect.blocks.is_empty();
    owner.partial
        || owner.all("service").any(|service| {
            service.conditional
                || service.partial
                || service.all("check").any(|check| check.conditional)
                || service.all("connect").any(adds_task)
        })
}

fn update_spec(scope: &Scope<'_>, kind: Option<JobKind>) -> Option<UpdateSpec> {
    // A system job has the default from Nomad 1.11 on. Before, it has no deployment to which that could apply.
    if kind.is_some_and(JobKind::runs_to_completion) {
        return None;
    }
    let default = UpdateSpec::default();
    // With no block and an unknown type, the group may have no strategy at all.
    let applies = kind.is_some() || !scope.is_empty();
    let duration = |key, default: Option<Nanos>| scope.setting(key, parse_duration, default.filter(|_| applies));
    Some(UpdateSpec {
        max_parallel: scope.value("max_parallel", number, default.max_parallel.filter(|_| applies)),
        health_check: scope.value("health_check", HealthCheck::parse, default.health_check.filter(|_| applies)),
        min_healthy_time: duration("min_healthy_time", default.min_healthy_time.value),
        healthy_deadline: duration("healthy_deadline", default.healthy_deadline.value),
        progress_deadline: duration("progress_deadline", default.progress_deadline).value,
        canary: scope.value("canary", number, default.canary),
        auto_revert: scope.value("auto_revert", boolean, default.auto_revert),
        auto_promote: scope.value("auto_promote", boolean, default.auto_promote),
    })
}

fn reschedule_spec(scope: &Scope<'_>, kind: Option<JobKind>) -> Option<RescheduleSpec> {
    if matches!(kind, Some(JobKind::System | JobKind::Sysbatch)) {
        return None;
    }
    let default = kind.map(RescheduleSpec::default_for);
    Some(RescheduleSpec {
        attempts: scope.value("attempts", number, default.and_then(|default| default.attempts)),
        interval: scope.value("interval", parse_duration, default.and_then(|default| default.interval)),
        delay: scope.value("delay", parse_duration, default.and_then(|default| default.delay)),
        delay_function: scope.value(
            "delay_function",
            DelayFunction::parse,
            default.and_then(|default| default.delay_function),
        ),
        max_delay: scope.value("max_delay", parse_duration, default.and_then(|default| default.max_delay)),
        unlimited: scope.value("unlimited", boolean, default.and_then(|default| default.unlimited)),
    })
}

fn restart_spec(scope: &Scope<'_>, kind: Option<JobKind>) -> RestartSpec {
    let for_any_kind = RestartSpec { attempts: None, interval: None, ..RestartSpec::default_for(JobKind::Service) };
    let default = kind.map_or(for_any_kind, RestartSpec::default_for);
    RestartSpec {
        attempts: scope.value("attempts", number, default.attempts),
        interval: scope.value("interval", parse_duration, default.interval),
        delay: scope.value("delay", parse_duration, default.delay),
        mode: scope.value("mode", RestartMode::parse, default.mode),
    }
}

fn task_spec(task: &Block, group: &Block, kind: Option<JobKind>, base_name: &str) -> TaskSpec {
    let own = Scope::of(task);
    let may_restart =
        |template| Scope::of(template).value("change_mode", |mode| Some(mode == "restart"), Some(true)).unwrap_or(true);
    TaskSpec {
        name: task.label.as_str().into(),
        driver: own.value("driver", text, None),
        role: role(task),
        leader: own.setting("leader", boolean, Some(false)),
        shutdown_delay: own.setting("shutdown_delay", parse_duration, Some(0)),
        kill_timeout: own.setting("kill_timeout", parse_duration, Some(DEFAULT_KILL_TIMEOUT)),
        kill_signal: own.value("kill_signal", text, None).filter(|signal| !signal.is_empty()),
        memory_mb: Scope::inherited("resources", &[task]).value("memory", number, Some(DEFAULT_MEMORY_MB)),
        restart: restart_spec(&Scope::inherited("restart", &[task, group]), kind),
        services: services(task, &format!("{base_name}-{}", task.label)),
        restarts_on_template: task.partial || task.all("template").any(may_restart),
        reads: task.all("template").flat_map(|template| template.reads.clone()).collect(),
        csi_plugin: Scope::inherited("csi_plugin", &[task]).value("id", text, None),
    }
}

fn role(task: &Block) -> Setting<Role> {
    let lifecycle = Scope::inherited("lifecycle", &[task]);
    let hook = lifecycle.setting("hook", text, Some("".into()));
    let sidecar = lifecycle.value("sidecar", boolean, Some(false));
    let value = hook.value.and_then(|hook| {
        let [without, with] = [false, true].map(|unknown| Role::from_lifecycle(&hook, sidecar.unwrap_or(unknown)));
        without.filter(|_| without == with)
    });
    Setting { value, cite: hook.cite }
}

fn services(owner: &Block, default_name: &str) -> Vec<ServiceSpec> {
    let service_spec = |service: &Block| ServiceSpec {
        name: service.attribute("name").map_or(default_name, |name| &name.text).into(),
        native: Scope::of(service).value("provider", |provider| Some(provider == "nomad"), None) == Some(true),
        checks: service.all("check").filter(|check| !check.conditional).count().try_into().unwrap_or(u32::MAX),
        check_has_query: service
            .all("check")
            .filter_map(|check| check.attribute("path"))
            .any(|path| path.literal && path.text.contains('?')),
        check_restart_grace: check_restart_grace(service),
    };
    owner.all("service").filter(|service| !service.conditional).map(service_spec).collect()
}

/// The shortest grace period of any check, since that one restarts the task first.
fn check_restart_grace(service: &Block) -> Option<Nanos> {
    let grace = |owners: &[&Block]| {
        // A limit of 0 in a check does not replace that of its service.
        let limit = |owner: &&Block| Scope::inherited("check_restart", &[*owner]).value("limit", number, None);
        owners.iter().filter_map(limit).find(|limit| *limit > 0)?;
        Scope::inherited("check_restart", owners).value("grace", parse_duration, Some(SECOND))
    };
    service.all("check").filter_map(|check| grace(&[check, service])).min().or_else(|| grace(&[service]))
}
