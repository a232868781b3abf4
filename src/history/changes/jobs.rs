//! The versions, stops and scalings of jobs.

use std::hash::BuildHasher;

use nforensics_parsers::facts::{Action, EvalSnapshot, JobSpec, Scaling, StoredJob};
use nforensics_parsers::time::Time;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::{Change, Changed, Ledger};
use crate::history::{History, Job, Seen, fields_between};

impl<'a> History<'a> {
    pub(super) fn add_job_changes(&self, ledger: &mut Ledger<'a>) {
        let mut scalings = FxHashMap::<_, Vec<_>>::default();
        for (job, scaling) in self.scalings() {
            scalings.entry(job).or_default().push(scaling);
        }
        let of_job = |at: usize| self.job_changes(at, scalings.get(&at).map_or(&[], Vec::as_slice));
        ledger.changes.par_extend((0..self.jobs.len()).into_par_iter().flat_map_iter(of_job));
    }

    /// The versions, stops and scalings of the job at that position, oldest first.
    pub fn changes_of_job(&self, at: usize) -> Vec<Change<'a>> {
        let scalings = self.scalings().filter(|(job, _)| *job == at).map(|(_, scaling)| scaling);
        let mut changes = self.job_changes(at, &Vec::from_iter(scalings));
        let has_indexes = changes.iter().all(|change| change.index.is_some());
        changes.sort_by_key(|change| (change.index.filter(|_| has_indexes), change.time.map(|time| time.nanos)));
        changes
    }

    /// Each with the position of its job, oldest first.
    fn scalings(&self) -> impl Iterator<Item = (usize, Seen<'a, Scaling>)> {
        self.actions.iter().filter_map(|action| {
            let Action::Scaled(scaling) = action.value else { return None };
            let job = self.job_position(scaling.namespace.as_deref(), &scaling.job)?;
            Some((job, action.part(scaling, action.source.cite)))
        })
    }

    /// Oldest first.
    pub fn evals_triggered_by(
        &self,
        job: &Job<'a>,
        trigger: &str,
    ) -> impl DoubleEndedIterator<Item = Seen<'a, EvalSnapshot>> {
        let evals = job.evals.iter().map(|at| self.evals[*at].latest());
        evals.filter(move |eval| eval.triggered_by.as_deref() == Some(trigger))
    }

    fn job_changes(&self, at: usize, scalings: &[Seen<'a, Scaling>]) -> Vec<Change<'a>> {
        let job = &self.jobs[at];
        let mut changes = Vec::new();
        let mut add = |(time, index), what, source| {
            changes.push(Change { index, job: Some(at), ..Change::new(time, what, source) })
        };
        for scaling in scalings {
            let Scaling { group, from, to, message, .. } = scaling.value;
            let what = Changed::Scale { group, from: *from, to: *to, message: message.as_deref() };
            // The event is written after the version, and may come after the scheduler's plan too.
            let version = job.versions.iter().rfind(|(stored, _)| Some(stored.spec_index) <= scaling.index);
            let version =
                version.filter(|(_, spec)| spec.groups.iter().any(|it| it.name == *group && it.count == Some(*to)));
            add((scaling.time, version.map(|(stored, _)| stored.spec_index)), what, scaling.source);
        }
        // The follow-up of an evaluation can inherit its trigger.
        let stops = self.evals_triggered_by(job, "job-deregister").filter(|eval| eval.previous_eval.is_none());
        let stops: Vec<_> = stops.collect();
        stops
            .iter()
            .for_each(|eval| add((eval.created.or(eval.time), eval.create_index), Changed::JobStop, eval.source));

        let mut alike = FxHashMap::default();
        for (position, (stored, spec)) in job.versions.iter().enumerate() {
            let follows =
                |old: &StoredJob| (old.create_index, old.version + 1) == (stored.create_index, stored.version);
            let before = job.versions[..position].last().filter(|(old, _)| follows(old));
            let next = job.versions.get(position + 1).map_or(u64::MAX, |(next, _)| next.spec_index);
            let made_it = |index: Option<u64>| index.is_some_and(|index| (stored.spec_index..next).contains(&index));
            let when = (self.time_of_version(stored, before.map(|(old, _)| old)), Some(stored.spec_index));
            let fields = before.and_then(|(_, old)| fields_between(old, spec)).unwrap_or_default();
            let same_as = contents(spec).filter(|_| job.versions.len() > 2);
            let same_as = same_as.and_then(|contents| alike.insert((stored.create_index, contents), stored.version));
            let only_counts = !fields.is_empty() && fields.iter().all(|field| field.ends_with("/Count"));
            if is_stopped(spec) {
                if !stops.iter().any(|eval| made_it(eval.create_index)) {
                    add(when, Changed::JobStop, spec.source);
                }
            } else if let Some((_, old)) = before.filter(|_| only_counts) {
                for (old, new) in old.groups.iter().zip(&spec.value.groups).filter(|(old, new)| old.count != new.count)
                {
                    let has_event = scalings.iter().any(|scaling| scaling.group == new.name && made_it(scaling.index));
                    if let Some(to) = new.count.filter(|_| !has_event) {
                        add(when, Changed::Scale { group: &new.name, from: old.count, to, message: None }, spec.source);
                    }
                }
            } else {
                let is_revert = !fields.is_empty() && before.is_some_and(|(_, old)| !is_stopped(old));
                let reverts_to = same_as.filter(|_| is_revert);
                add(when, Changed::JobVersion { version: stored.version, fields, reverts_to }, spec.source);
            }
        }

        // A list entry or CLI text names a version and not its contents.
        let mut known: FxHashSet<_> = job.versions.iter().map(|(stored, _)| stored.version).collect();
        for state in job.states.iter().filter(|state| state.submitted.is_some() && state.stop != Some(true)) {
            if let Some(version) = state.version.filter(|version| known.insert(*version)) {
                add(
                    (state.submitted, None),
                    Changed::JobVersion { version, fields: Vec::new(), reverts_to: None },
                    state.source,
                );
            }
        }
        changes
    }

    /// An automatic revert can keep the old time of submission. So do a stop and a scaling in older releases.
    fn time_of_version(&self, stored: &StoredJob, before: Option<&StoredJob>) -> Option<Time> {
        let own = stored.submitted.filter(|_| before.is_none_or(|before| before.submitted < stored.submitted));
        own.or_else(|| self.time_from_index(stored.spec_index))
    }
}

pub(crate) fn is_stopped(spec: &JobSpec) -> bool {
    spec.field_hashes.iter().any(|(path, _)| path == "Stop")
}

/// Equal for two versions with the same fields, in whatever order they were written.
fn contents(spec: &JobSpec) -> Option<u64> {
    spec.field_hashes.iter().map(|field| FxBuildHasher.hash_one(field)).reduce(u64::wrapping_add)
}
