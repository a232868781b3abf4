//! Which fields differ between two versions of a job.

use std::collections::{BTreeMap, BTreeSet};

use nforensics_parsers::facts::JobSpec;

use super::{Deployment, History};
use crate::evidence::Input;

impl History<'_> {
    /// The paths of the fields that the deployment's job version changed, if it and the one before are known.
    pub fn changed_fields(&self, deployment: &Deployment<'_>) -> Option<Vec<String>> {
        let (job, version) = (&self.jobs[deployment.job?], deployment.job_version?);
        let new = job.version(version, deployment.job_create_index)?;
        let old = job.version(version.checked_sub(1)?, new.stored.map(|stored| stored.create_index))?;
        // A bundle numbers the hashes of facts files, and those numbers mean nothing beside others.
        let is_numbered = |input: &Input| input.origin.is_some() && input.cut.is_some();
        if is_numbered(old.source.input) != is_numbered(new.source.input) {
            return None;
        }
        let (old, new) = (by_name(&old), by_name(&new));
        let changed = old.keys().chain(new.keys()).filter(|path| old.get(*path) != new.get(*path));
        // The elements of a list are one field.
        let fields: BTreeSet<_> = changed
            .map(|path| path.strip_suffix(']').and_then(|path| path.rsplit_once('[')).map_or(&**path, |(list, _)| list))
            .collect();
        Some(fields.into_iter().map(String::from).collect())
    }

    /// Whether the deployment's job version is marked stable, which makes it the target of an automatic revert.
    pub fn became_stable(&self, deployment: &Deployment<'_>) -> bool {
        let states = deployment.job.map_or(&[][..], |job| &self.jobs[job].states);
        let same_job = |index: Option<u64>| index.zip(deployment.job_create_index).is_none_or(|(a, b)| a == b);
        states.iter().any(|state| {
            state.stable == Some(true) && state.version == deployment.job_version && same_job(state.create_index)
        })
    }
}

/// With names for the positions of groups and tasks, so that adding or moving one does not change the others.
fn by_name(spec: &JobSpec) -> BTreeMap<String, u16> {
    fn element<'p>(path: &'p str, list: &str) -> Option<(usize, &'p str)> {
        let (index, rest) = path.strip_prefix(list)?.strip_prefix('[')?.split_once("].")?;
        Some((index.parse().ok()?, rest))
    }
    let named = |path: &str| {
        let (group, rest) = element(path, "TaskGroups")?;
        let group = spec.groups.get(group)?;
        Some(match element(rest, "Tasks") {
            Some((task, rest)) => format!("{}/{}/{rest}", group.name, group.tasks.get(task)?.name),
            None => format!("{}/{rest}", group.name),
        })
    };
    spec.field_hashes.iter().map(|(path, hash)| (named(path).unwrap_or_else(|| path.to_string()), hash)).collect()
}
