//! A deployment's course.

use nforensics_parsers::facts::{AllocShape, DeploymentSnapshot, DeploymentStatus};
use nforensics_parsers::time::Time;
use rustc_hash::FxHashMap;

use super::History;
use super::seen::Seen;

pub(crate) struct Deployment<'a> {
    pub id: &'a str,
    pub namespace: Option<&'a str>,
    pub job_id: Option<&'a str>,
    pub job_version: Option<u64>,
    pub job_create_index: Option<u64>,
    pub create_index: Option<u64>,
    /// Oldest first; never empty.
    pub revisions: Vec<Seen<'a, DeploymentSnapshot>>,
    /// Positions among the history's jobs and allocations.
    pub job: Option<usize>,
    pub allocs: Vec<usize>,
}

impl<'a> Deployment<'a> {
    /// Oldest first.
    pub(super) fn all(revisions: FxHashMap<&'a str, Vec<Seen<'a, DeploymentSnapshot>>>) -> Vec<Self> {
        let mut all: Vec<_> = revisions.into_iter().map(|(id, revisions)| Self::build(id, revisions)).collect();
        all.sort_by_key(|deployment| (deployment.create_index, deployment.job_version, deployment.id));
        all
    }

    fn build(id: &'a str, mut revisions: Vec<Seen<'a, DeploymentSnapshot>>) -> Self {
        // CLI text has no index, but a deployment only moves forward.
        let progress = |snapshot: &DeploymentSnapshot| {
            snapshot
                .groups
                .iter()
                .map(|group| u64::from(group.placed) + u64::from(group.healthy) + u64::from(group.unhealthy))
                .sum::<u64>()
        };
        // Of equal revisions the first is kept. A stream's copy also shows how long an unfinished deployment stayed so.
        revisions.sort_by_key(|revision| {
            let is_over = revision.status.is_terminal();
            (is_over, revision.index, progress(revision), revision.time, is_over || !revision.source.is_streamed())
        });
        revisions.dedup_by(|later, earlier| {
            later.index.is_some() && later.index == earlier.index || later.value == earlier.value
        });
        let newest = || revisions.iter().rev().map(|revision| revision.value);
        Self {
            id,
            namespace: newest().find_map(|revision| revision.namespace.as_deref()),
            job_id: newest().find_map(|revision| revision.job.as_deref()),
            job_version: newest().find_map(|revision| revision.job_version),
            job_create_index: newest().find_map(|revision| revision.job_create_index),
            create_index: newest().find_map(|revision| revision.create_index),
            revisions,
            job: None,
            allocs: Vec::new(),
        }
    }

    pub fn short_id(&self) -> &'a str {
        crate::words::short_id(self.id)
    }

    pub fn latest(&self) -> Seen<'a, DeploymentSnapshot> {
        self.revisions[self.revisions.len() - 1]
    }

    pub fn status(&self) -> DeploymentStatus {
        self.latest().status
    }

    /// The first revision that shows how it ended.
    pub fn ending(&self) -> Option<Seen<'a, DeploymentSnapshot>> {
        let ended = || self.revisions.iter().filter(|revision| revision.status.is_terminal());
        ended().find(|revision| revision.index.is_some()).or_else(|| ended().next_back()).copied()
    }
}

impl<'a> History<'a> {
    /// When a revision was written, or for releases that do not say, the last known time before that.
    pub fn time_of_revision(&self, revision: &Seen<'_, DeploymentSnapshot>) -> Option<Time> {
        revision.time.or_else(|| self.time_at_index(revision.index?))
    }

    pub(super) fn link_deployments(&mut self) {
        let mut of_version: FxHashMap<(usize, u64), Vec<usize>> = FxHashMap::default();
        for (at, deployment) in self.deployments.iter().enumerate() {
            if let Some(key) = deployment.job.zip(deployment.job_version) {
                of_version.entry(key).or_default().push(at);
            }
        }
        for (at, alloc) in self.allocs.iter_mut().enumerate() {
            // A list entry names no deployment, but only one of its job version was active when it was placed.
            let is_listed_only = alloc
                .revisions
                .iter()
                .all(|revision| revision.shape <= AllocShape::Stub && revision.shape != AllocShape::Status);
            let by_version = |version: u64| {
                let fits = |at: &&usize| {
                    let deployment = &self.deployments[**at];
                    let ended_before = deployment
                        .ending()
                        .and_then(|ending| ending.index)
                        .zip(alloc.create_index)
                        .is_some_and(|(end, created)| end < created);
                    let of_later_job =
                        deployment.job_create_index.zip(alloc.create_index).is_some_and(|(job, created)| job > created);
                    !ended_before && !of_later_job
                };
                let mut fitting = of_version.get(&(alloc.job?, version))?.iter().filter(fits);
                fitting.next().filter(|_| fitting.next().is_none()).map(|at| self.deployments[*at].id)
            };
            if is_listed_only {
                alloc.deployment_id = alloc.deployment_id.or_else(|| by_version(alloc.job_version?));
            }
            let is_outside = alloc.deployment_id.is_none()
                && alloc.revisions.iter().any(|revision| revision.shape == AllocShape::Full);
            if let Some(verdict) = alloc.verdicts.last_mut().filter(|verdict| !verdict.outside_deployment) {
                verdict.deployment_id = verdict.deployment_id.or(alloc.deployment_id);
                verdict.outside_deployment = is_outside;
            }
            for id in std::mem::take(&mut alloc.for_linking.deployment_ids).into_iter().chain(alloc.deployment_id) {
                let Some(deployment) =
                    self.deployment_at.get(self.ids.deployments.resolve(id)).map(|at| &mut self.deployments[*at])
                else {
                    continue;
                };
                alloc.job_version = alloc.job_version.max(deployment.job_version);
                if deployment.allocs.last() != Some(&at) {
                    deployment.allocs.push(at);
                }
            }
        }
    }
}
