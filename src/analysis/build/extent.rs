//! When an incident began and ended, and how few allocations ran meanwhile.

use nforensics_parsers::facts::JobKind;
use nforensics_parsers::time::{MINUTE, Nanos, Time};
use rustc_hash::FxHashMap;

use super::{Found, settings};
use crate::history::availability::{FOR_EVER, nanos};
use crate::history::{Event, History};
use crate::model::{Incident, Timestamp};
use crate::rules::Finding;

/// A step of a proof that lies further from its finding is background, and no part of the incident.
const NEAR: Nanos = 15 * MINUTE;

pub(super) fn measure<'h>(history: &'h History<'h>, found: &[Found<'h>], incidents: &mut [Incident]) {
    let mut availability = FxHashMap::default();
    for incident in incidents {
        let members = || incident.findings.iter().map(|at| &found[*at].1);
        let Some(example) = members().next() else { continue };
        let anchor = members().find_map(|finding| finding.time).map(|time| time.anchor);
        let times = || {
            members()
                .flat_map(|finding| times_of(finding).chain(exits_after(finding)))
                .filter(|time| Some(time.anchor) == anchor)
        };
        let ongoing = members().any(|finding| finding.ongoing);
        let (start, end) = (times().min(), times().max().filter(|_| !ongoing));
        let wanted = settings::in_force(history, example);
        // The count of a system job is for each node, and a batch job is meant to stop running.
        let wanted = wanted.filter(|(job, _)| job.kind.is_none_or(|kind| kind == JobKind::Service));
        let job = example.subject.job.and_then(|id| history.job_position(example.subject.namespace, id));
        incident.lowest_running = wanted.zip(job).and_then(|((_, group), job)| {
            let groups = availability.entry(job).or_insert_with(|| history.availability(job));
            let own = groups.iter().find(|own| own.group == &*group.name)?;
            own.lowest(nanos(start)?, end.map_or(FOR_EVER, |end| end.nanos)).map(u64::from)
        });
        incident.desired = wanted.and_then(|(_, group)| group.count).map(u64::from);
        (incident.start, incident.end, incident.ongoing) = (start.map(Timestamp), end.map(Timestamp), ongoing);
    }
}

/// A state that lasted has its own bounds. An event takes those of its proof.
fn times_of(finding: &Finding<'_>) -> impl Iterator<Item = Time> {
    let is_near =
        |step: &Time| finding.time.and_then(|time| step.since(time)).is_some_and(|gap| gap.nanos.abs() <= NEAR);
    let steps = finding.steps.iter().filter(|_| finding.until.is_none()).filter_map(|step| step.time).filter(is_near);
    steps.chain(finding.time).chain(finding.until).chain(finding.also_at.iter().flatten().copied())
}

/// A request to stop or restart does its harm when the process exits, so an incident that cites one lasts until then.
fn exits_after<'f>(finding: &'f Finding<'_>) -> impl Iterator<Item = Time> + 'f {
    let tasks = finding.subject.alloc.into_iter().flat_map(|alloc| &alloc.tasks);
    tasks.filter_map(|task| {
        let last = finding.steps.iter().rfind(|step| step.event.is_some() && step.task == task.name)?;
        let is_cited = |request: &Event<'_>| request.time == last.time && Some(request.kind.word()) == last.event;
        task.runs().rfind(|run| run.request.is_some_and(is_cited))?.end()?.time
    })
}
