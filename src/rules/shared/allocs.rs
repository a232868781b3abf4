//! What the servers want of an allocation, and what its records show.

use nforensics_parsers::facts::{AllocShape, AllocSnapshot, ClientStatus, DesiredStatus, KnownEvent};
use nforensics_parsers::time::Time;

use crate::history::{Alloc, Event, History, Node, Seen, Task};

/// Why the scheduler stopped an allocation, in Nomad's words.
pub(crate) const UPDATED: &str = "alloc is being updated due to job update";
pub(crate) const MIGRATED: &str = "alloc is being migrated";
pub(crate) const RESCHEDULED: &str = "alloc was rescheduled because it failed";

/// The servers want it to run, and it has not ended.
pub(crate) fn is_live(alloc: &Alloc<'_>) -> bool {
    alloc.stop_order().is_none()
        && !alloc.job_was_removed
        && alloc.latest().is_some_and(|latest| {
            latest.state.desired_status == Some(DesiredStatus::Run)
                && matches!(latest.state.client_status, Some(ClientStatus::Pending | ClientStatus::Running))
        })
}

/// Whether the servers' reason for stopping it holds these words.
pub(crate) fn stopped_as(alloc: &Alloc<'_>, words: &str) -> bool {
    let mut reasons = alloc.revisions.iter().filter_map(|revision| revision.state.desired_description.as_deref());
    reasons.any(|reason| reason.contains(words))
}

pub(crate) fn was_drained(alloc: &Alloc<'_>) -> bool {
    alloc.revisions.iter().any(|revision| revision.state.transition.migrate) || stopped_as(alloc, MIGRATED)
}

/// When and where the servers told it to stop.
pub(crate) fn stop_record<'h>(alloc: &Alloc<'h>) -> Option<Seen<'h, AllocSnapshot>> {
    let order = alloc.stop_order()?;
    Some(order.value.desired_cite.as_ref().map_or(order, |cite| order.part(order.value, cite)))
}

/// Whether a source shows all its fields, so that one that is missing is unset.
pub(crate) fn is_whole(alloc: &Alloc<'_>) -> bool {
    alloc.revisions.iter().any(|revision| revision.shape == AllocShape::Full)
}

pub(crate) fn is_streamed(alloc: &Alloc<'_>) -> bool {
    alloc.revisions.iter().any(|revision| revision.source.is_streamed())
}

/// The number in `job.group[3]`.
pub(crate) fn name_index(alloc: &Alloc<'_>) -> Option<u32> {
    alloc.name?.strip_suffix(']')?.rsplit_once('[')?.1.parse().ok()
}

pub(crate) fn node_of<'h>(history: &'h History<'h>, alloc: &Alloc<'_>) -> Option<&'h Node<'h>> {
    history.node(alloc.node_id?)
}

pub(crate) fn replacement_of<'h>(history: &'h History<'h>, alloc: &Alloc<'_>) -> Option<&'h Alloc<'h>> {
    history.alloc(alloc.replaced_by?)
}

/// The events of all its tasks, task by task.
pub(crate) fn task_events<'h>(alloc: &'h Alloc<'h>) -> impl Iterator<Item = (&'h Task<'h>, &'h Event<'h>)> {
    alloc.tasks.iter().flat_map(|task| task.events.iter().map(move |event| (task, event)))
}

/// The time of the earliest event of a kind among all its tasks.
pub(crate) fn first_time_of(alloc: &Alloc<'_>, kind: KnownEvent) -> Option<Time> {
    alloc.tasks.iter().filter_map(|task| task.events_of(kind).next()?.time).min()
}

/// Tells apart allocations, which may have no id.
pub(crate) fn address(alloc: &Alloc<'_>) -> usize {
    std::ptr::from_ref(alloc).addr()
}
