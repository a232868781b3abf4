//! Which fields differ between two versions of a job.

use std::collections::BTreeSet;

use nforensics_parsers::facts::JobSpec;
use rustc_hash::FxHashMap;

use super::{Deployment, History, Job, Seen};
use crate::evidence::Input;

impl History<'_> {
    /// The paths of the fields that the deployment's job version changed, if it and the one before are known.
    pub fn changed_fields(&self, deployment: &Deployment<'_>) -> Option<Vec<String>> {
        let (job, version) = (&self.jobs[deployment.job?], deployment.job_version?);
        let new = job.version(version, deployment.job_create_index)?;
        let old = job.version(version.checked_sub(1)?, new.stored.map(|stored| stored.create_index))?;
        fields_between(&old, &new)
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

impl Job<'_> {
    /// The paths without the name of a group or a task that is the only one.
    pub fn short_fields<'f>(&self, fields: &'f [String]) -> Vec<&'f str> {
        let only_group =
            self.newest_spec().and_then(|spec| spec.value.groups.first().filter(|_| spec.groups.len() == 1));
        let only_task = only_group.and_then(|group| group.tasks.first().filter(|_| group.tasks.len() == 1));
        let names = || only_group.map(|group| &*group.name).into_iter().chain(only_task.map(|task| &*task.name));
        let without =
            |path: &'f str, name| path.strip_prefix(name).and_then(|rest| rest.strip_prefix('/')).unwrap_or(path);
        fields.iter().map(|field| names().fold(&**field, without)).collect()
    }
}

/// The paths of the fields that differ, as in `group/task/Config.args`, if the two versions can be compared.
pub(crate) fn fields_between(old: &Seen<'_, JobSpec>, new: &Seen<'_, JobSpec>) -> Option<Vec<String>> {
    // A bundle numbers the hashes of facts files, and those numbers mean nothing beside others.
    let is_numbered = |input: &Input| input.origin.is_some() && input.cut.is_some();
    if is_numbered(old.source.input) != is_numbered(new.source.input) {
        return None;
    }
    let (old, new) = (by_name(old), by_name(new));
    let changed = old.keys().chain(new.keys()).filter(|field| old.get(*field) != new.get(*field));
    let written = |&(group, task, path): &Field<'_>| {
        // The elements of a list are one field.
        let path = path.strip_suffix(']').and_then(|path| path.rsplit_once('[')).map_or(path, |(list, _)| list);
        Vec::from_iter(group.into_iter().chain(task).chain([path])).join("/")
    };
    Some(changed.map(written).collect::<BTreeSet<_>>().into_iter().collect())
}

/// A group, a task, and the path within them.
type Field<'a> = (Option<&'a str>, Option<&'a str>, &'a str);

/// With names for the positions of groups and tasks, so that adding or moving one does not change the others.
fn by_name(spec: &JobSpec) -> FxHashMap<Field<'_>, u16> {
    fn element<'p>(path: &'p str, list: &str) -> Option<(usize, &'p str)> {
        let (index, rest) = path.strip_prefix(list)?.strip_prefix('[')?.split_once(']')?;
        Some((index.parse().ok()?, rest.strip_prefix('.')?))
    }
    let named = |path| {
        let (group, rest) = element(path, "TaskGroups")?;
        let group = spec.groups.get(group)?;
        Some(match element(rest, "Tasks") {
            Some((task, rest)) => (Some(&*group.name), Some(&*group.tasks.get(task)?.name), rest),
            None => (Some(&*group.name), None, rest),
        })
    };
    spec.field_hashes.iter().map(|(path, hash)| (named(path).unwrap_or((None, None, path)), hash)).collect()
}
