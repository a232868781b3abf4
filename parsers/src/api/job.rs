//! Jobs: stored versions, which have every default filled in, and submissions, which have none.

use std::hash::BuildHasher;

use serde::Deserialize;

use super::lenient::{Int, Members, Raw, Str, or_default};
use super::seen::Key;
use super::{Reading, field_hashes, quick};
use crate::facts::{
    DEFAULT_KILL_TIMEOUT, DEFAULT_PRIORITY, DelayFunction, Fact, GroupSpec, HealthCheck, JobKind, JobSpec, JobState,
    Needed, Requirement, RescheduleSpec, RestartMode, RestartSpec, Role, ServiceSpec, Setting, StoredJob, TaskSpec,
    UpdateSpec,
};
use crate::template_reads;
use crate::time::{Nanos, SECOND};

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct Job<'a> {
    #[serde(rename = "ID")]
    id: Str<'a>,
    name: Str<'a>,
    namespace: Str<'a>,
    #[serde(rename = "Type")]
    kind: Str<'a>,
    #[serde(rename = "ParentID")]
    parent_id: Str<'a>,
    dispatch_idempotency_token: Str<'a>,
    dispatched: Option<bool>,
    priority: Int,
    #[serde(deserialize_with = "or_default")]
    datacenters: Vec<Str<'a>>,
    /// An object in a job, a flag in a list entry.
    periodic: Option<Raw<'a>>,
    parameterized_job: Option<Raw<'a>>,
    update: Option<Update<'a>>,
    reschedule: Option<Reschedule<'a>>,
    migrate: Option<Migrate>,
    /// Parsed only for a version that is new.
    task_groups: Option<Raw<'a>>,
    #[serde(deserialize_with = "or_default")]
    job_summary: Summary<'a>,
    status: Str<'a>,
    stop: Option<bool>,
    stable: Option<bool>,
    version: Int,
    submit_time: Int,
    create_index: Int,
    modify_index: Int,
    job_modify_index: Int,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct Summary<'a> {
    namespace: Str<'a>,
    summary: Members<'a, Members<'a, Int>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct Periodic {
    prohibit_overlap: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct Disconnect<'a> {
    stop_on_client_after: Option<Raw<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct Group<'a> {
    name: Str<'a>,
    count: Int,
    shutdown_delay: Option<Raw<'a>>,
    stop_after_client_disconnect: Option<Raw<'a>>,
    #[serde(deserialize_with = "or_default")]
    disconnect: Disconnect<'a>,
    #[serde(deserialize_with = "or_default")]
    networks: Vec<Network<'a>>,
    update: Option<Update<'a>>,
    migrate: Option<Migrate>,
    reschedule_policy: Option<Reschedule<'a>>,
    restart_policy: Option<Restart<'a>>,
    #[serde(deserialize_with = "or_default")]
    services: Vec<Service<'a>>,
    #[serde(deserialize_with = "or_default")]
    tasks: Vec<Task<'a>>,
    #[serde(deserialize_with = "or_default")]
    volumes: Members<'a, Option<Volume<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct Volume<'a> {
    #[serde(rename = "Type")]
    kind: Str<'a>,
    source: Str<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct Update<'a> {
    max_parallel: Int,
    health_check: Str<'a>,
    min_healthy_time: Option<Raw<'a>>,
    healthy_deadline: Option<Raw<'a>>,
    progress_deadline: Int,
    canary: Int,
    auto_revert: Option<bool>,
    auto_promote: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct Network<'a> {
    mode: Str<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct Migrate {
    max_parallel: Int,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct Reschedule<'a> {
    attempts: Int,
    interval: Int,
    delay: Int,
    delay_function: Str<'a>,
    max_delay: Int,
    unlimited: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct Restart<'a> {
    attempts: Int,
    interval: Int,
    delay: Int,
    mode: Str<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct Task<'a> {
    name: Str<'a>,
    driver: Str<'a>,
    lifecycle: Option<Lifecycle<'a>>,
    leader: Option<Raw<'a>>,
    shutdown_delay: Option<Raw<'a>>,
    kill_timeout: Option<Raw<'a>>,
    kill_signal: Str<'a>,
    #[serde(deserialize_with = "or_default")]
    resources: Resources,
    restart_policy: Option<Restart<'a>>,
    #[serde(deserialize_with = "or_default")]
    services: Vec<Service<'a>>,
    #[serde(deserialize_with = "or_default")]
    templates: Vec<Template<'a>>,
    #[serde(rename = "CSIPluginConfig")]
    csi_plugin: Option<Plugin<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct Plugin<'a> {
    #[serde(rename = "ID")]
    id: Str<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
pub(super) struct Lifecycle<'a> {
    hook: Str<'a>,
    sidecar: Option<bool>,
}

impl Lifecycle<'_> {
    pub(super) fn role(lifecycle: Option<&Self>) -> Option<Role> {
        lifecycle.map_or(Some(Role::Main), |lifecycle| {
            Role::from_lifecycle(&lifecycle.hook, lifecycle.sidecar == Some(true))
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    #[serde(rename = "MemoryMB")]
    memory: Int,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct Template<'a> {
    change_mode: Str<'a>,
    /// Only the names that it reads are kept.
    embedded_tmpl: Str<'a>,
    left_delim: Str<'a>,
    right_delim: Str<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct Service<'a> {
    name: Str<'a>,
    provider: Str<'a>,
    connect: Option<Connect<'a>>,
    check_restart: Option<CheckRestart>,
    #[serde(deserialize_with = "or_default")]
    checks: Vec<Check<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct Connect<'a> {
    #[serde(deserialize_with = "or_default")]
    sidecar_service: Sidecar<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct Sidecar<'a> {
    #[serde(deserialize_with = "or_default")]
    proxy: Proxy<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct Proxy<'a> {
    #[serde(deserialize_with = "or_default")]
    upstreams: Vec<Upstream<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct Upstream<'a> {
    destination_name: Str<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct Check<'a> {
    path: Str<'a>,
    check_restart: Option<CheckRestart>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct CheckRestart {
    limit: Int,
    grace: Int,
}

impl Template<'_> {
    fn reads(&self) -> Vec<Requirement> {
        template_reads::in_template(&self.embedded_tmpl, &self.left_delim, &self.right_delim)
    }
}

/// The first of the blocks, innermost first, that sets a field.
fn inherited<B, T>(blocks: [Option<&B>; 2], field: impl Fn(&B) -> Option<T>) -> Option<T> {
    blocks.into_iter().flatten().find_map(field)
}

fn is_set(value: Option<Raw<'_>>) -> bool {
    value.is_some_and(|value| value.get() != "false")
}

impl<'a> Job<'a> {
    fn stored(&self) -> Option<StoredJob> {
        Some(StoredJob {
            version: self.version.get()?,
            create_index: self.create_index.index()?,
            spec_index: self.job_modify_index.get().unwrap_or(0),
            submitted: self.submit_time.time(),
        })
    }

    fn id(&self) -> &Str<'a> {
        if self.id.is_empty() { &self.name } else { &self.id }
    }

    fn parameterized(&self) -> bool {
        is_set(self.parameterized_job) && self.dispatched != Some(true)
    }
}

impl<'a> Reading<'_, 'a> {
    /// A job, or an entry of the job list.
    pub(super) fn job(&mut self, text: &'a str) -> serde_json::Result<()> {
        let job: Job<'a> = quick::from_str(text)?;
        self.job_spec(&job, text)?;
        if let Some(id) = self.text(job.id()).filter(|_| job.create_index.index().is_some()) {
            let queued =
                job.job_summary.summary.0.iter().map(|(group, counts)| {
                    (self.out.text(group), counts.get("Queued").map_or(0, |queued| queued.count()))
                });
            let mut state = JobState {
                queued: queued.collect(),
                namespace: self.text(&job.namespace).or_else(|| self.text(&job.job_summary.namespace)),
                id,
                kind: JobKind::parse(&job.kind),
                parent: self.text(&job.parent_id),
                create_index: job.create_index.index(),
                index: job.modify_index.index(),
                version: job.version.get(),
                submitted: job.submit_time.time(),
                status: self.text(&job.status),
                stop: job.stop,
                stable: job.stable,
                launcher: is_set(job.periodic) || job.parameterized(),
                placement_failures: Vec::new(),
            };
            state.queued.sort();
            let cite = self.cite(&job.status);
            self.out.observe_at(cite, None, Fact::JobState(Box::new(state)));
        }
        Ok(())
    }

    /// A job inside a frame, whose other events stand even if it is damaged.
    pub(super) fn inner_job(&mut self, job: Raw<'a>) {
        self.read_skimmed(job, |reading, text| reading.job(text));
    }

    /// The copy that an allocation carries. Its status is that of long ago, so only the specification counts.
    pub(super) fn embedded_job(&mut self, job: Raw<'a>) -> Option<StoredJob> {
        let read = self.read_skimmed(job, |reading, text| {
            let job = quick::from_str(text)?;
            reading.job_spec(&job, text).map(|()| job.stored())
        });
        read.flatten()
    }

    fn job_spec(&mut self, job: &Job<'a>, text: &'a str) -> serde_json::Result<()> {
        let (Some(id), Some(groups)) = (self.text(job.id()), job.task_groups) else { return Ok(()) };
        let stored = job.stored();
        // A copy of another length may be damaged, which must show whether or not this reader has met a sound one.
        let copy = (&*job.namespace, &**job.id(), groups.get().len());
        let version = stored.map(|stored| Key::of((copy, stored.create_index), stored.version as i64));
        let line = self.first_line();
        if version.is_some_and(|version| self.seen.has(version, line)) {
            return Ok(());
        }
        let groups: Vec<Group<'a>> = quick::from_str(groups.get())?;
        let field_hashes = if stored.is_some() { field_hashes::of_job(text, self.out)? } else { Default::default() };
        // Only now, so that each damaged copy is counted, and a sound one still read.
        version.into_iter().for_each(|version| self.seen.add(version, line));
        let kind = JobKind::parse(job.kind.set().unwrap_or("service"));
        let periodic: Periodic =
            job.periodic.and_then(|periodic| quick::from_str(periodic.get()).ok()).unwrap_or_default();
        let spec = JobSpec {
            namespace: self.text(&job.namespace),
            id,
            kind,
            stored,
            parent: self.text(&job.parent_id),
            idempotency_hash: job
                .dispatch_idempotency_token
                .set()
                .map(|token| rustc_hash::FxBuildHasher.hash_one(token)),
            periodic: is_set(job.periodic),
            prohibit_overlap: periodic.prohibit_overlap == Some(true),
            parameterized: job.parameterized(),
            datacenters: job.datacenters.iter().map(|name| self.out.text(name)).collect(),
            priority: Some(job.priority.get().unwrap_or(DEFAULT_PRIORITY)),
            groups: groups.iter().map(|group| self.group(job, kind.unwrap_or(JobKind::Service), group)).collect(),
            field_hashes,
        };
        let cite = self.cite(job.id());
        self.out.observe_at(cite, None, Fact::JobSpec(Box::new(spec)));
        Ok(())
    }

    fn group(&mut self, job: &Job<'a>, kind: JobKind, group: &Group<'a>) -> GroupSpec {
        // A stored job has merged its own blocks into the groups, and keeps only zeros.
        let submission = job.stored().is_none().then_some(job);
        let updates = [group.update.as_ref(), submission.and_then(|job| job.update.as_ref())];
        let has_update = updates.iter().any(Option::is_some) || submission.is_some() && !kind.runs_to_completion();
        let reschedules = [group.reschedule_policy.as_ref(), job.reschedule.as_ref()];
        let reschedule = RescheduleSpec::default_for(kind);
        GroupSpec {
            name: self.out.text(&group.name),
            count: Some(group.count.get().unwrap_or(1)),
            shutdown_delay: self.duration(group.shutdown_delay, 0),
            stop_on_client_after: self
                .duration(group.disconnect.stop_on_client_after.or(group.stop_after_client_disconnect), 0),
            has_old_stop_setting: submission.is_some()
                && group.disconnect.stop_on_client_after.is_none()
                && group.stop_after_client_disconnect.is_some(),
            uses_cni: group.networks.iter().any(|network| crate::facts::is_cni_mode(&network.mode)),
            update: has_update.then(|| self.update(updates)),
            migrate_max_parallel: inherited([group.migrate.as_ref(), job.migrate.as_ref()], |block| {
                block.max_parallel.get()
            })
            .or(Some(1)),
            reschedule: Some(RescheduleSpec {
                attempts: inherited(reschedules, |block| block.attempts.get()).or(reschedule.attempts),
                interval: inherited(reschedules, |block| block.interval.duration()).or(reschedule.interval),
                delay: inherited(reschedules, |block| block.delay.duration()).or(reschedule.delay),
                delay_function: inherited(reschedules, |block| DelayFunction::parse(&block.delay_function))
                    .or(reschedule.delay_function),
                max_delay: inherited(reschedules, |block| block.max_delay.duration()).or(reschedule.max_delay),
                unlimited: inherited(reschedules, |block| block.unlimited).or(reschedule.unlimited),
            }),
            services: self.services(&group.services),
            tasks: group.tasks.iter().map(|task| self.task(kind, group, task)).collect(),
            needs: self.needs(group),
            incomplete: submission.is_some() && group.services.iter().any(|service| service.connect.is_some()),
        }
    }

    fn needs(&mut self, group: &Group<'a>) -> Vec<Requirement> {
        let connects = group.services.iter().filter_map(|service| service.connect.as_ref());
        let upstreams = connects.flat_map(|connect| &connect.sidecar_service.proxy.upstreams);
        let mut volumes: Vec<_> = group.volumes.0.iter().filter_map(|(_, volume)| volume.as_ref()).collect();
        volumes.sort_by_key(|volume| &*volume.source);
        let named = upstreams
            .map(|upstream| (Needed::Upstream, &upstream.destination_name))
            .chain(volumes.into_iter().map(|volume| (Needed::of_volume(&volume.kind), &volume.source)));
        named.filter_map(|(kind, name)| Some(Requirement { kind, name: self.text(name)? })).collect()
    }

    fn update(&mut self, blocks: [Option<&Update<'a>>; 2]) -> UpdateSpec {
        let default = UpdateSpec::default();
        let mut duration =
            |raw: Option<Raw<'_>>, default: Setting<Nanos>| self.duration(raw, default.value.unwrap_or(0));
        UpdateSpec {
            max_parallel: inherited(blocks, |block| block.max_parallel.get()).or(default.max_parallel),
            health_check: inherited(blocks, |block| HealthCheck::parse(&block.health_check)).or(default.health_check),
            min_healthy_time: duration(inherited(blocks, |block| block.min_healthy_time), default.min_healthy_time),
            healthy_deadline: duration(inherited(blocks, |block| block.healthy_deadline), default.healthy_deadline),
            progress_deadline: inherited(blocks, |block| block.progress_deadline.duration())
                .or(default.progress_deadline),
            canary: inherited(blocks, |block| block.canary.get()).or(default.canary),
            auto_revert: inherited(blocks, |block| block.auto_revert).or(default.auto_revert),
            auto_promote: inherited(blocks, |block| block.auto_promote).or(default.auto_promote),
        }
    }

    fn task(&mut self, kind: JobKind, group: &Group<'a>, task: &Task<'a>) -> TaskSpec {
        let restarts = [task.restart_policy.as_ref(), group.restart_policy.as_ref()];
        let restart = RestartSpec::default_for(kind);
        let leader = task.leader.filter(|leader| leader.get() == "true");
        TaskSpec {
            name: self.out.text(&task.name),
            driver: self.text(&task.driver),
            role: Setting {
                value: Lifecycle::role(task.lifecycle.as_ref()),
                cite: task.lifecycle.as_ref().map(|lifecycle| self.cite(&lifecycle.hook)),
            },
            leader: Setting { value: Some(leader.is_some()), cite: leader.map(|leader| self.cite(leader.get())) },
            shutdown_delay: self.duration(task.shutdown_delay, 0),
            kill_timeout: self.duration(task.kill_timeout, DEFAULT_KILL_TIMEOUT),
            kill_signal: self.text(&task.kill_signal),
            memory_mb: task.resources.memory.get(),
            restart: RestartSpec {
                attempts: inherited(restarts, |block| block.attempts.get()).or(restart.attempts),
                interval: inherited(restarts, |block| block.interval.duration()).or(restart.interval),
                delay: inherited(restarts, |block| block.delay.duration()).or(restart.delay),
                mode: inherited(restarts, |block| RestartMode::parse(&block.mode)).or(restart.mode),
            },
            services: self.services(&task.services),
            restarts_on_template: task
                .templates
                .iter()
                .any(|template| matches!(&*template.change_mode, "" | "restart")),
            reads: task.templates.iter().flat_map(Template::reads).collect(),
            csi_plugin: task.csi_plugin.as_ref().and_then(|plugin| self.text(&plugin.id)),
        }
    }

    fn services(&mut self, services: &[Service<'a>]) -> Vec<ServiceSpec> {
        let spec = |service: &Service<'a>| {
            // A check takes from its service what it leaves out, and a limit of 0 counts as left out.
            let grace = |of_check: Option<&CheckRestart>| {
                let blocks = || of_check.into_iter().chain(&service.check_restart);
                let grace = || blocks().find_map(|block| block.grace.duration()).unwrap_or(SECOND);
                blocks().any(|block| block.limit.count() > 0).then(grace)
            };
            let of_checks = service.checks.iter().filter_map(|check| grace(check.check_restart.as_ref()));
            ServiceSpec {
                name: self.out.text(&service.name),
                native: &*service.provider == "nomad",
                checks: service.checks.len() as u32,
                check_has_query: service.checks.iter().any(|check| check.path.contains('?')),
                check_restart_grace: of_checks.min().or_else(|| grace(None)),
            }
        };
        services.iter().map(spec).collect()
    }

    fn duration(&mut self, raw: Option<Raw<'_>>, default: Nanos) -> Setting<Nanos> {
        let Some(raw) = raw else { return Setting::by_default(default) };
        Setting {
            value: serde_json::from_str::<Int>(raw.get()).ok().and_then(Int::duration),
            cite: Some(self.cite(raw.get())),
        }
    }
}
