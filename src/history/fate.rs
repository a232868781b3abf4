//! What became of an allocation that its own tasks' events do not tell: replaced, evicted, lost or purged.

use nforensics_parsers::facts::{AllocState, ClientStatus, MarkKind};
use nforensics_parsers::time::{Nanos, SECOND, Time};

use super::{Alloc, History, Job, Source};

/// The servers mark a node's allocations as lost this soon after they mark it down.
const LOSS_LAG: Nanos = 5 * SECOND;
/// How long templates and restarts take to pass a fault on to another job.
const CAUSE_LEAD: Nanos = 30 * SECOND;

/// The servers gave up on an allocation because its node was down.
#[derive(Clone, Copy)]
pub(crate) struct Loss<'a> {
    /// On a server's clock. CLI text does not show it.
    pub time: Option<Time>,
    pub source: Source<'a>,
}

/// A client that comes back overwrites the status, but not the reason for the stop.
fn is_lost(state: &AllocState) -> bool {
    state.client_status == Some(ClientStatus::Lost)
        || state.desired_description.as_ref().is_some_and(|reason| reason.contains("is lost since"))
}

impl Alloc<'_> {
    pub fn was_lost(&self) -> bool {
        self.revisions.iter().any(|revision| is_lost(&revision.state))
    }

    pub fn is_only_streamed(&self) -> bool {
        !self.revisions.is_empty() && self.revisions.iter().all(|revision| revision.source.is_streamed())
    }

    pub fn was_disconnected(&self) -> bool {
        let mut states = self.revisions.iter().map(|revision| &revision.state);
        states.any(|state| state.was_disconnected || state.client_status == Some(ClientStatus::Unknown))
    }
}

impl<'a> History<'a> {
    pub fn loss_of(&self, alloc: &Alloc<'a>) -> Option<Loss<'a>> {
        let marked = alloc.first_with(is_lost)?;
        let own = Loss { time: marked.time, source: marked.source };
        // A stream shows the very write, and a disconnected allocation is lost long after its node went.
        if marked.source.is_streamed() || alloc.was_disconnected() {
            return Some(own);
        }
        // A reply shows only the last write, which may be that of a late replacement or of the node's return.
        let events = alloc.node_id.and_then(|id| self.node(id)).into_iter().flat_map(|node| &node.events);
        let mut misses = events.filter(|event| event.message.starts_with("Node heartbeat missed"));
        let miss = misses.find(|miss| alloc.created.is_some() && miss.time > alloc.created);
        let lag = if marked.state.client_status == Some(ClientStatus::Lost) { LOSS_LAG } else { 0 };
        let is_closer = |missed: Time| own.time.is_none_or(|written| missed.plus(lag).surely_before(written));
        Some(miss.filter(|miss| miss.time.is_some_and(is_closer)).map_or(own, |miss| Loss { time: miss.time, ..own }))
    }

    /// Only an event stream shows it, and that began too late to show the allocation that it replaces.
    pub fn replaces_unseen(&self, alloc: &Alloc<'_>) -> bool {
        alloc.is_only_streamed() && alloc.replaces.is_some_and(|id| self.alloc(id).is_none())
    }

    /// Whether the stream may have missed the cause of what befell an allocation at this time. The API's replies would
    /// show what else was wrong before it.
    pub fn stream_starts_too_late(&self, alloc: &Alloc<'_>, time: Time) -> bool {
        let Some(start) = self.time_from_index(0) else { return false };
        let was_placed_before =
            alloc.is_only_streamed() && alloc.created.is_some_and(|created| created.surely_before(start));
        (was_placed_before || self.replaces_unseen(alloc)) && time.surely_before(start.plus(CAUSE_LEAD))
    }

    /// Completes each link between an allocation and its replacement, of which a source may show only one side.
    pub(super) fn link_replacements(&mut self) {
        for at in 0..self.allocs.len() {
            let id = self.allocs[at].id;
            for mark in self.allocs[at].marks.clone() {
                if let MarkKind::Evicts(other) = &mark.value.kind
                    && let Some(other) = self.alloc_at.get(self.ids.allocs.resolve(other))
                {
                    self.allocs[*other].evicted_by = self.allocs[*other].evicted_by.or(id);
                }
            }
            let previous = self.allocs[at].replaces.or_else(|| self.awaited_by(&self.allocs[at]));
            self.allocs[at].replaces = previous;
            if let Some(previous) = previous.and_then(|id| self.alloc_at.get(id)) {
                self.allocs[*previous].replaced_by = self.allocs[*previous].replaced_by.or(id);
            }
            if let Some(next) = self.allocs[at].replaced_by.and_then(|id| self.alloc_at.get(id)) {
                self.allocs[*next].replaces = self.allocs[*next].replaces.or(id);
            }
        }
    }

    /// The allocation that it waited for in order to replace it. It waits in the same words for one that it evicts.
    fn awaited_by(&self, alloc: &Alloc<'a>) -> Option<&'a str> {
        alloc.marks.iter().find_map(|mark| {
            let MarkKind::WaitsFor(other) = &mark.value.kind else { return None };
            let evicts = alloc.marks.iter().any(|mark| matches!(&mark.kind, MarkKind::Evicts(id) if id == other))
                || self.alloc(other).is_some_and(|other| other.evicted_by == alloc.id);
            (!evicts).then(|| self.ids.allocs.keep(other))
        })
    }

    /// A purge deletes a job's allocations, and the event stream reports nothing for them.
    pub(super) fn find_removed_allocs(&mut self) {
        for job in &self.jobs {
            let Some(removal) = self.last_removal(job) else { continue };
            let removed = self.time_at_index(removal);
            for at in &job.allocs {
                let alloc = &self.allocs[*at];
                let mut replies = alloc.revisions.iter().filter(|revision| revision.source.is_in_reply());
                let is_listed_later =
                    replies.any(|reply| removed.is_some() && self.observed_until(&reply.source) > removed);
                self.allocs[*at].job_was_removed =
                    !is_listed_later && alloc.last_index().is_some_and(|seen| seen < removal);
            }
        }
    }

    /// The Raft index of the last sign that a job had been stopped: that evaluation, or its creation anew.
    fn last_removal(&self, job: &Job<'_>) -> Option<u64> {
        let evals = job.evals.iter().map(|at| self.evals[*at].latest());
        let stops = evals.filter(|eval| eval.triggered_by.as_deref() == Some("job-deregister"));
        let of_states = job.states.iter().map(|state| state.create_index);
        let of_allocs = self.allocs_at(&job.allocs).map(|alloc| alloc.revisions.last()?.state.job_create_index);
        stops.map(|eval| eval.create_index).chain(of_states).chain(of_allocs).max().flatten()
    }
}
