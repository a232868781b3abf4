//! Questions that several of these rules ask of nodes, allocations and log lines.

use nforensics_parsers::facts::{AllocSnapshot, ClientStatus, JobKind, KnownEvent, Level, NodeEvent, Notice};
use nforensics_parsers::gather::Format;
use nforensics_parsers::time::Time;

use crate::history::{Agent, Alloc, Event, History, Node, Seen, Task};
use crate::rules::Subject;
use crate::rules::shared::{MIGRATED, runs_on_every_node, stopped_as};
use crate::words::short_id;

pub(super) const HEARTBEAT_MISSED: &str = "Node heartbeat missed";
pub(super) const DRAIN_SET: &str = "Node drain strategy";
pub(super) const DRAIN_COMPLETE: &str = "Node drain complete";
pub(super) const LEADERSHIP_ACQUIRED: &str = "cluster leadership acquired";

pub(super) fn notices<'h>(history: &'h History<'h>, start: &'static str) -> impl Iterator<Item = Seen<'h, Notice>> {
    history.notices.iter().filter(move |notice| notice.message.starts_with(start)).copied()
}

pub(super) fn agent_of<'h, T>(history: &'h History<'h>, line: &Seen<'h, T>) -> Option<&'h Agent<'h>> {
    history.agents.get(line.agent?.get())
}

/// Whether a server's log would show every line of this level.
pub(super) fn has_server_log(history: &History<'_>, level: Level) -> bool {
    history.agents.iter().any(|agent| agent.is_server() && agent.logs_whole_at(level))
}

pub(super) fn has_stream(history: &History<'_>) -> bool {
    history.has_format(Format::EventStream)
}

/// A node that may be known only by its id.
pub(super) fn node_subject<'h>(history: &'h History<'h>, id: &'h str) -> Subject<'h> {
    history.node(id).map_or(Subject { node_id: Some(id), ..Subject::default() }, Subject::node)
}

/// An agent, as its node if it is a client.
pub(super) fn agent_subject<'h>(history: &'h History<'h>, agent: &'h Agent<'h>) -> Subject<'h> {
    let node = agent.node_id.map(|id| node_subject(history, id)).unwrap_or_default();
    Subject { node_name: node.node_name.or(Some(agent.name)), ..node }
}

/// How a sentence names the node of a subject.
pub(super) fn node_label<'h>(subject: &Subject<'h>) -> &'h str {
    subject.node_name.or(subject.node_id.map(short_id)).unwrap_or("NODE")
}

pub(super) fn node_events<'h>(
    node: &'h Node<'h>,
    start: &'static str,
) -> impl DoubleEndedIterator<Item = Seen<'h, NodeEvent>> {
    node.events.iter().filter(move |event| event.message.starts_with(start)).copied()
}

/// The newest snapshot of an allocation, if it has a Raft index.
pub(super) fn stored<'h>(alloc: &Alloc<'h>) -> Option<Seen<'h, AllocSnapshot>> {
    alloc.latest().filter(|latest| latest.index.is_some())
}

/// The first snapshot in which it had ended, if it stayed so.
pub(super) fn ending<'h>(alloc: &Alloc<'h>) -> Option<Seen<'h, AllocSnapshot>> {
    alloc.client_status().filter(|status| status.is_terminal())?;
    alloc.first_with(|state| state.client_status.is_some_and(ClientStatus::is_terminal))
}

/// When the servers told it to stop.
pub(super) fn stop_time(alloc: &Alloc<'_>) -> Option<Time> {
    alloc.stop_order()?.time
}

/// A job's newest allocation, through which findings on the job as a whole are linked as cause and consequence.
pub(super) fn newest_alloc<'h>(history: &'h History<'h>, subject: &Subject<'_>) -> Option<&'h Alloc<'h>> {
    history.allocs.get(*history.job(subject.namespace, subject.job?)?.allocs.last()?)
}

/// Stopped so that it could move, by a drain or by `nomad alloc stop`.
pub(super) fn was_migrated(alloc: &Alloc<'_>) -> bool {
    stopped_as(alloc, MIGRATED)
}

pub(super) fn job_kind(history: &History<'_>, alloc: &Alloc<'_>) -> Option<JobKind> {
    alloc.spec().and_then(|spec| spec.job.kind).or_else(|| history.jobs[alloc.job?].kind())
}

/// Whether its job runs on every node, so that a drain does not move it.
pub(super) fn is_of_system_job(history: &History<'_>, alloc: &Alloc<'_>) -> bool {
    runs_on_every_node(job_kind(history, alloc))
}

/// The earliest event of a kind among all tasks of an allocation.
pub(super) fn first_event<'h>(alloc: &'h Alloc<'h>, kind: KnownEvent) -> Option<(&'h Task<'h>, &'h Event<'h>)> {
    let of_tasks = alloc.tasks.iter().filter_map(|task| Some((task, task.events_of(kind).next()?)));
    of_tasks.min_by_key(|(_, event)| event.place)
}

/// The time of the latest event of a kind among all tasks of an allocation.
pub(super) fn last_time_of(alloc: &Alloc<'_>, kind: KnownEvent) -> Option<Time> {
    alloc.tasks.iter().filter_map(|task| task.events_of(kind).next_back()?.time).max()
}
