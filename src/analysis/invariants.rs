//! Finds the groups that the configuration's invariants are about.

use std::collections::BTreeSet;

use super::Case;
use crate::config::Invariant;
use crate::error::Error;
use crate::history::History;
use crate::rules::{INVARIANT_BROKEN, Outcomes, check_invariant};
use crate::words::suggestion;

/// The positions of the jobs that it names, each with its groups that it names. A job may show no group.
fn subjects<'h>(history: &History<'h>, invariant: &Invariant) -> Vec<(usize, BTreeSet<&'h str>)> {
    let named = history.jobs.iter().enumerate().filter(|(_, job)| {
        invariant.job.names_job(Some(job.id))
            && invariant.namespace.as_ref().is_none_or(|pattern| pattern.names_namespace(job.namespace, Some(job.id)))
    });
    let with_groups = named.filter_map(|(at, job)| {
        let of_spec = job.newest_spec().into_iter().flat_map(|spec| &spec.value.groups).map(|group| &*group.name);
        let mut groups: BTreeSet<_> =
            of_spec.chain(history.allocs_at(&job.allocs).filter_map(|own| own.group)).collect();
        let shows_groups = !groups.is_empty();
        groups.retain(|group| invariant.group.as_ref().is_none_or(|pattern| pattern.matches(group)));
        (!groups.is_empty() || !shows_groups).then_some((at, groups))
    });
    with_groups.collect()
}

impl<'h> Case<'h> {
    pub(super) fn check_invariants(&self, outcomes: &mut [Outcomes<'h>]) {
        let Some(out) = outcomes.iter_mut().find(|outcomes| outcomes.rule.id == INVARIANT_BROKEN) else { return };
        for invariant in &self.options.gate.config.invariants {
            check_invariant(self.history, &subjects(self.history, invariant), &invariant.promises, out);
        }
    }

    /// A misspelt job must not pass. Evidence that names no job at all leaves the invariants unjudged instead.
    pub(super) fn refuse_idle_invariants(&self) -> Result<(), Error> {
        let (history, gate) = (self.history, &self.options.gate);
        let invariants =
            gate.config.invariants.iter().filter(|_| gate.is_on(INVARIANT_BROKEN) && !history.jobs.is_empty());
        let Some(idle) = invariants.into_iter().find(|invariant| subjects(history, invariant).is_empty()) else {
            return Ok(());
        };
        let keys = [("job", Some(&idle.job)), ("namespace", idle.namespace.as_ref()), ("group", idle.group.as_ref())];
        let keys =
            Vec::from_iter(keys.iter().filter_map(|(key, pattern)| Some(format!("{key} = {:?}", (*pattern)?.text()))));
        let knows_job = history.jobs.iter().any(|job| idle.job.names_job(Some(job.id)));
        let hint = suggestion(&idle.job.text(), history.jobs.iter().map(|job| job.id).filter(|_| !knows_job));
        let path = gate.config.path.as_deref().unwrap_or_default();
        Err(Error::InvalidConfig(format!(
            "{path}:{}: this invariant matches no job in the evidence ({}){hint}",
            idle.line,
            keys.join(", ")
        )))
    }
}
