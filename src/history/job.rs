//! A job: its versions, its files, and what belongs to it.

use nforensics_parsers::facts::{JobKind, JobSpec, JobState, StoredJob};
use nforensics_parsers::time::SECOND;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::History;
use super::seen::Seen;

#[derive(Default)]
pub(crate) struct Job<'a> {
    /// `None` if no source names it.
    pub namespace: Option<&'a str>,
    pub id: &'a str,
    /// Stored versions, oldest first. A job that was purged and submitted again starts over, with a new create index.
    pub versions: Vec<(StoredJob, Seen<'a, JobSpec>)>,
    /// Job files and submissions, which have no version.
    pub files: Vec<Seen<'a, JobSpec>>,
    /// Oldest first. Those of CLI text have no index and come before.
    pub states: Vec<Seen<'a, JobState>>,
    /// Positions among the history's allocations, deployments and evaluations, oldest first.
    pub allocs: Vec<usize>,
    pub deployments: Vec<usize>,
    pub evals: Vec<usize>,
}

impl<'a> Job<'a> {
    pub fn kind(&self) -> Option<JobKind> {
        self.states.iter().rev().find_map(|state| state.kind).or_else(|| self.newest_spec()?.kind)
    }

    pub fn newest_spec(&self) -> Option<Seen<'a, JobSpec>> {
        self.versions.last().map(|(_, spec)| spec).or(self.files.last()).copied()
    }

    /// A stored version. `create_index` tells a purged job from its namesake; without it the newest is meant.
    pub fn version(&self, version: u64, create_index: Option<u64>) -> Option<Seen<'a, JobSpec>> {
        let fits = |stored: &StoredJob| {
            stored.version == version && create_index.is_none_or(|index| index == stored.create_index)
        };
        self.versions.iter().rfind(|(stored, _)| fits(stored)).map(|(_, spec)| *spec)
    }
}

impl<'a> History<'a> {
    pub fn job(&self, namespace: Option<&str>, id: &str) -> Option<&Job<'a>> {
        self.job_position(namespace, id).map(|at| &self.jobs[at])
    }

    /// A source that names no namespace means the one job of that id, if there is only one.
    pub fn job_position(&self, namespace: Option<&str>, id: &str) -> Option<usize> {
        match self.jobs_named.get(id)?[..] {
            [only] if namespace.is_none() || self.jobs[only].namespace.is_none() => Some(only),
            ref several => several.iter().copied().find(|at| self.jobs[*at].namespace == namespace),
        }
    }

    pub(super) fn gather_jobs(&mut self, specs: Vec<Seen<'a, JobSpec>>, states: Vec<Seen<'a, JobState>>) {
        let eval_job = |eval: &super::Eval<'a>| {
            let eval = eval.latest().value;
            Some((
                eval.job.as_deref().filter(|_| eval.scheduler.as_deref() != Some("_core"))?,
                eval.namespace.as_deref(),
            ))
        };
        let of_evals: Vec<_> = self.evals.par_iter().map(eval_job).collect();
        let mut names = FxHashSet::default();
        names.extend(specs.iter().map(|spec| (&*spec.value.id, spec.value.namespace.as_deref())));
        names.extend(states.iter().map(|state| (&*state.value.id, state.value.namespace.as_deref())));
        names.extend(self.allocs.iter().filter_map(|alloc| Some((alloc.job_id?, alloc.namespace))));
        names.extend(self.deployments.iter().filter_map(|deployment| Some((deployment.job_id?, deployment.namespace))));
        names.extend(of_evals.iter().flatten());
        let mut names = Vec::from_iter(names);
        names.sort_unstable();
        for same_id in names.chunk_by(|a, b| a.0 == b.0) {
            let nameless_joins_named = same_id.len() == 2 && same_id[0].1.is_none();
            for (id, namespace) in &same_id[usize::from(nameless_joins_named)..] {
                self.jobs_named.entry(id).or_default().push(self.jobs.len());
                self.jobs.push(Job { namespace: *namespace, id, ..Job::default() });
            }
        }
        for spec in specs {
            let Some(job) = self.job_position(spec.namespace.as_deref(), &spec.id).map(|at| &mut self.jobs[at]) else {
                continue;
            };
            match spec.stored {
                Some(stored) => job.versions.push((stored, spec)),
                None => job.files.push(spec),
            }
        }
        for state in states {
            if let Some(at) = self.job_position(state.namespace.as_deref(), &state.id) {
                self.jobs[at].states.push(state);
            }
        }
        self.jobs.par_iter_mut().for_each(|job| {
            let submitted = |stored: &StoredJob| stored.submitted.map_or(0, |time| time.nanos);
            job.versions.sort_by_key(|(stored, _)| (stored.create_index, stored.version, submitted(stored)));
            job.versions.dedup_by(|(a, _), (b, _)| {
                (a.create_index, a.version) == (b.create_index, b.version)
                    && (submitted(a) - submitted(b)).abs() < SECOND
            });
            job.states.sort_by_key(|state| (state.index, state.version));
            job.states.dedup_by(|later, earlier| later.value == earlier.value);
        });
        for at in 0..self.allocs.len() {
            let Some(job) = self.allocs[at].job_id.and_then(|id| self.job_position(self.allocs[at].namespace, id))
            else {
                continue;
            };
            (self.allocs[at].job, self.allocs[at].namespace) = (Some(job), self.jobs[job].namespace);
            self.jobs[job].allocs.push(at);
        }
        for at in 0..self.deployments.len() {
            let Some(job) =
                self.deployments[at].job_id.and_then(|id| self.job_position(self.deployments[at].namespace, id))
            else {
                continue;
            };
            (self.deployments[at].job, self.deployments[at].namespace) = (Some(job), self.jobs[job].namespace);
            self.jobs[job].deployments.push(at);
        }
        for (at, name) in of_evals.into_iter().enumerate() {
            if let Some(job) = name.and_then(|(id, namespace)| self.job_position(namespace, id)) {
                self.jobs[job].evals.push(at);
            }
        }
    }
}
