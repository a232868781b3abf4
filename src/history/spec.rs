//! Which job settings an allocation ran under, and when.

use nforensics_parsers::facts::{DesiredStatus, GroupSpec, JobSpec, KnownEvent, StoredJob, TaskSpec};
use nforensics_parsers::time::Time;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::seen::Seen;
use super::{Alloc, History, Job, Task};
use nforensics_parsers::facts::launcher_id;

/// What ties settings to an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Basis {
    /// The stored job version that it ran.
    Stored,
    /// A file of its job, which has no version.
    JobFile,
    /// The only settings known for tasks of these names.
    TaskNames,
}

#[derive(Clone, Copy)]
pub(crate) struct Spec<'a> {
    pub job: Seen<'a, JobSpec>,
    pub group: &'a GroupSpec,
    pub basis: Basis,
}

impl<'a> Spec<'a> {
    pub fn task(&self, task: &Task<'_>) -> Option<&'a TaskSpec> {
        self.group.tasks.iter().find(|spec| Some(&*spec.name) == task.name)
    }

    /// The step that a finding on these settings has to infer, as a clause.
    pub fn doubt(&self) -> Option<&'static str> {
        match self.basis {
            Basis::Stored => None,
            Basis::JobFile => Some("the settings come from a job file, which may not be the version that ran"),
            Basis::TaskNames => Some("the job was matched to the log by its task names"),
        }
    }

    fn of(job: Seen<'a, JobSpec>, group: &str, basis: Basis) -> Option<Self> {
        Some(Self { job, group: job.value.groups.iter().find(|spec| &*spec.name == group)?, basis })
    }

    /// Whether a rule would judge an allocation the same way under either.
    fn agrees_with(&self, other: &Self) -> bool {
        let settings = |spec: &Self| {
            let update = spec
                .group
                .update
                .as_ref()
                .map(|update| (update.health_check, update.min_healthy_time.value, update.healthy_deadline.value));
            let task = |task: &'a TaskSpec| {
                (
                    &task.name,
                    task.role.value,
                    task.leader.value,
                    task.shutdown_delay.value,
                    task.kill_timeout.value,
                    task.restart,
                    task.services.len(),
                )
            };
            (
                spec.job.kind,
                spec.group.shutdown_delay.value,
                update,
                spec.group.tasks.iter().map(task).collect::<Vec<_>>(),
            )
        };
        settings(self) == settings(other)
    }
}

/// An allocation's settings, oldest first, each with the time from which it held. An in-place update starts a new entry.
#[derive(Default)]
pub(super) struct Binding<'a>(Box<[(Option<Time>, Spec<'a>)]>);

impl<'a> Alloc<'a> {
    /// The settings that it ran under at that time, or at the end.
    pub fn spec_at(&self, time: Option<Time>) -> Option<Spec<'a>> {
        let had_begun = |from: Option<Time>| !from.zip(time).is_some_and(|(from, time)| time.surely_before(from));
        self.binding.0.iter().rev().find(|(from, _)| had_begun(*from)).map(|(_, spec)| *spec)
    }

    pub fn spec(&self) -> Option<Spec<'a>> {
        self.spec_at(None)
    }

    /// When the settings in force at that time replaced earlier ones in place, on a server's clock.
    pub fn updated_before(&self, time: Time) -> Option<Time> {
        self.binding.0.iter().rev().filter_map(|(from, _)| *from).find(|from| !time.surely_before(*from))
    }
}

/// For a set of task names, and whether that is all of them: the settings, and whether they are of one job only.
type NameMatches<'a> = FxHashMap<(Vec<&'a str>, bool), Option<(Spec<'a>, bool)>>;

impl<'a> History<'a> {
    pub(super) fn bind_specs(&mut self) {
        let newest_versions: Vec<_> = self.jobs.iter().map(|job| self.newest_deployed_version(job)).collect();
        let in_job = |alloc: &Alloc<'a>| {
            alloc.job.map(|job| Binding(self.binding_in_job(alloc, &self.jobs[job], newest_versions[job])[..].into()))
        };
        let mut matches = NameMatches::default();
        for (at, binding) in self.allocs.par_iter().map(in_job).collect::<Vec<_>>().into_iter().enumerate() {
            let (binding, names_job) = match binding {
                Some(binding) => (binding, false),
                None if self.jobs.is_empty() => continue,
                None => match self.match_task_names(&self.allocs[at], &mut matches) {
                    Some((spec, is_one_job)) => (Binding([(None, spec)].into()), is_one_job),
                    None => continue,
                },
            };
            let alloc = &mut self.allocs[at];
            alloc.binding = binding;
            let Some(spec) = alloc.spec() else { continue };
            alloc.tasks.iter_mut().for_each(|task| task.role = task.role.or_else(|| spec.task(task)?.role.value));
            alloc.job_version = alloc.job_version.or(spec
                .job
                .stored
                .filter(|_| spec.basis == Basis::Stored)
                .map(|stored| stored.version));
            if names_job {
                (alloc.namespace, alloc.job_id, alloc.group) =
                    (spec.job.value.namespace.as_deref(), Some(&*spec.job.value.id), Some(&*spec.group.name));
            }
        }
    }

    /// Stopping a job makes a new version too, so only versions that placed something count.
    fn newest_deployed_version(&self, job: &Job<'_>) -> Option<u64> {
        let of_deployments = job.deployments.iter().filter_map(|at| self.deployments[*at].job_version);
        self.allocs_at(&job.allocs).filter_map(|alloc| alloc.job_version).chain(of_deployments).max()
    }

    fn binding_in_job(
        &self,
        alloc: &Alloc<'a>,
        job: &Job<'a>,
        newest_version: Option<u64>,
    ) -> Vec<(Option<Time>, Spec<'a>)> {
        let Some(group) = alloc.group else { return Vec::new() };
        let stored = stored_binding(alloc, job, group);
        // A job file is taken for the newest version, and so says nothing of an allocation that is known to be older.
        if !stored.is_empty() || alloc.job_version.is_some() && alloc.job_version < newest_version {
            return stored;
        }
        let files = self.job(job.namespace, launcher_id(job.id)).map_or(&job.files, |launcher| &launcher.files);
        let fitting = files
            .iter()
            .filter_map(|file| Spec::of(*file, group, Basis::JobFile))
            .filter(|spec| has_tasks_of(spec.group, alloc));
        agreeing(fitting).map(|spec| (None, spec)).into_iter().collect()
    }

    fn match_task_names(&self, alloc: &Alloc<'a>, matches: &mut NameMatches<'a>) -> Option<(Spec<'a>, bool)> {
        let names: Vec<_> = alloc
            .tasks
            .iter()
            .map(|task| task.name)
            .collect::<Option<_>>()
            .filter(|names: &Vec<_>| !names.is_empty())?;
        // Every task gets `Received` at once, so a log that shows that names them all.
        let is_all = alloc
            .tasks
            .iter()
            .flat_map(|task| task.events.first())
            .all(|first| first.is(KnownEvent::Received) && !first.sources[0].input.is_lossy())
            && alloc.tasks.iter().all(|task| !task.events.is_empty());
        *matches.entry((names, is_all)).or_insert_with(|| {
            let of_job = |job: &Job<'a>| {
                if job.versions.is_empty() {
                    job.files.clone()
                } else {
                    job.versions.iter().map(|(_, spec)| *spec).collect()
                }
            };
            let groups =
                self.jobs.iter().flat_map(of_job).flat_map(|job| {
                    job.value.groups.iter().map(move |group| Spec { job, group, basis: Basis::TaskNames })
                });
            let fits = |spec: &Spec<'a>| {
                let named = spec.group.tasks.iter().filter(|task| alloc.task(&task.name).is_some()).count();
                named > 0 && has_tasks_of(spec.group, alloc) && (!is_all || named == spec.group.tasks.len())
            };
            let fitting: Vec<_> = groups.filter(fits).collect();
            let spec = agreeing(fitting.iter().copied())?;
            Some((
                spec,
                fitting.iter().all(|other| (&other.job.id, &other.group.name) == (&spec.job.id, &spec.group.name)),
            ))
        })
    }
}

fn has_tasks_of(group: &GroupSpec, alloc: &Alloc<'_>) -> bool {
    group.incomplete
        || alloc
            .tasks
            .iter()
            .filter_map(|task| task.name)
            .all(|name| group.tasks.iter().any(|spec| &*spec.name == name))
}

fn agreeing<'a>(mut specs: impl Iterator<Item = Spec<'a>>) -> Option<Spec<'a>> {
    let first = specs.next()?;
    specs.all(|other| first.agrees_with(&other)).then_some(first)
}

/// The stored versions that an allocation ran: the one it was placed with, and each that updated it in place.
fn stored_binding<'a>(alloc: &Alloc<'a>, job: &Job<'a>, group: &str) -> Vec<(Option<Time>, Spec<'a>)> {
    let existed = |stored: &StoredJob| match (alloc.create_index, stored.submitted.zip(alloc.created)) {
        (Some(index), _) => stored.spec_index <= index,
        (None, times) => times.is_none_or(|(submitted, created)| !created.surely_before(submitted)),
    };
    let stated = alloc.revisions.iter().rev().find_map(|revision| revision.state.job_create_index);
    let create_index = stated.or_else(|| {
        job.versions
            .iter()
            .map(|(stored, _)| stored.create_index)
            .rfind(|index| alloc.create_index.is_none_or(|created| *index <= created))
    });
    let versions: Vec<_> =
        job.versions.iter().filter(|(stored, _)| Some(stored.create_index) == create_index).collect();

    // The event stream gives an allocation no version. Outside deployments, it is the one that its last plan saw.
    let last_plan = || {
        let running = alloc
            .revisions
            .iter()
            .filter(|revision| revision.state.desired_status == Some(DesiredStatus::Run) && revision.index.is_some());
        let mut plans: Vec<_> =
            running.map(|revision| (revision.value.state.eval_id.as_deref(), revision.state.plan_index)).collect();
        plans.dedup_by_key(|(eval, _)| *eval);
        plans.get(1..).and_then(|updates| updates.last()?.1).or(alloc.create_index)
    };
    let by_plan = || {
        last_plan()
            .and_then(|index| versions.iter().rfind(|(stored, _)| stored.spec_index <= index))
            .map(|(stored, _)| stored.version)
    };
    let Some(last) = alloc
        .job_version
        .or_else(by_plan)
        .and_then(|version| versions.iter().rposition(|(stored, _)| stored.version == version))
    else {
        return Vec::new();
    };
    let first = versions[..=last].iter().rposition(|(stored, _)| existed(stored));
    let ran = versions[first.unwrap_or(0)..=last].iter().enumerate();
    ran.filter_map(|(at, (stored, spec))| {
        Some((stored.submitted.filter(|_| at > 0 || first.is_none()), Spec::of(*spec, group, Basis::Stored)?))
    })
    .collect()
}
