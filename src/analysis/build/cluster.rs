//! One list by time of what changed, failed and recovered in the cluster.

mod failures;
mod outages;

use nforensics_parsers::facts::launcher_id;
use nforensics_parsers::time::{Nanos, SECOND, Time};
use rustc_hash::FxHashSet;

use super::{changes, evidence, inputs, masked, notes, owned, summary};
use crate::analysis::Case;
use crate::history::{Alloc, Change, Changed, History, Source};
use crate::model::{ClusterTimeline, Entry, EntryKind, Evidence, SCHEMA_VERSION, Timestamp};
use crate::rules::Subject;
use crate::words::list;

/// The servers mark a node's allocations as lost this soon after they mark it down.
const LOSS_LAG: Nanos = 10 * SECOND;

pub(crate) fn timeline(case: &Case<'_>) -> ClusterTimeline {
    let changes = case.history.changes();
    let shows_lost_nodes = changes.iter().any(|change| change.what == Changed::NodeDown);
    let mut entries = of_changes(case, &changes);
    entries.extend(failures::entries(case, shows_lost_nodes));
    entries.extend(outages::entries(case));
    entries
        .sort_by_key(|entry| (entry.time.is_none(), entry.time.map(|time| (time.0.anchor, time.0.nanos)), entry.kind));
    ClusterTimeline {
        schema_version: SCHEMA_VERSION,
        entries,
        summary: summary(case),
        notes: notes::notes(case),
        inputs: inputs(case),
    }
}

fn entry(kind: EntryKind, time: Option<Time>, subject: &Subject<'_>, what: &str, source: Option<Source<'_>>) -> Entry {
    let time = time.map(Timestamp);
    Entry {
        time,
        kind,
        namespace: owned(subject.namespace),
        job: owned(subject.job),
        group: owned(subject.group),
        task: owned(subject.task),
        node_id: owned(subject.node_id),
        node_name: owned(subject.node_name),
        summary: masked(what),
        count: 1,
        evidence: Vec::from_iter(source.map(|source| Evidence { time, ..evidence(&source, "") })),
    }
}

/// A filter also lets through the changes to the jobs and nodes of the allocations that it chooses.
fn of_changes(case: &Case<'_>, changes: &[Change<'_>]) -> Vec<Entry> {
    let (history, filter) = (case.history, case.filter);
    let chosen = || history.allocs.iter().filter(|alloc| filter.shows_alloc(alloc));
    let jobs: FxHashSet<_> = chosen().filter_map(|alloc| alloc.job).collect();
    let nodes: FxHashSet<_> = chosen().flat_map(|alloc| [alloc.node_id, alloc.node_name]).flatten().collect();
    let of_change = |change: &Change<'_>| {
        let Change { node_id, node_name, .. } = *change;
        let of_job = change.job.map(|at| Subject::job(&history.jobs[at]));
        let subject = Subject { node_id, node_name, ..of_job.unwrap_or_default() };
        let is_of_node = change.job.is_none() && node_id.or(node_name).is_some();
        let is_shown = filter.names(&subject)
            || change.job.is_some_and(|job| jobs.contains(&job))
            || is_of_node && [node_id, node_name].iter().flatten().any(|node| nodes.contains(node))
            || matches!(change.what, Changed::Variable { .. });
        // Each launch of a periodic or parameterized job is a new job, and no change.
        let is_launch =
            matches!(change.what, Changed::JobVersion { .. }) && subject.job.is_some_and(|id| launcher_id(id) != id);
        (is_shown && !is_launch && filter.shows_time(change.time)).then(|| {
            let kind = if is_of_node { EntryKind::Node } else { EntryKind::Change };
            let what = changes::change(case, change).summary + &losses(history, change).unwrap_or_default();
            entry(kind, change.time, &subject, &what, Some(change.source))
        })
    };
    changes.iter().filter_map(of_change).collect()
}

/// What went with a node that went down.
fn losses(history: &History<'_>, change: &Change<'_>) -> Option<String> {
    let node = history.node(change.node_id.filter(|_| change.what == Changed::NodeDown)?)?;
    let lag = |alloc: &Alloc<'_>| Some(history.loss_of(alloc)?.time?.since(change.time?)?.nanos.abs());
    let lost = history.allocs_at(&node.allocs).filter(|alloc| lag(alloc).is_some_and(|lag| lag <= LOSS_LAG));
    let lost = list(lost.map(|alloc| format!("{} {}", alloc.job_id.unwrap_or("allocation"), alloc.short_id())), 4);
    (!lost.is_empty()).then(|| format!("; lost {lost}"))
}
