//! A client node, as the servers see it.

use nforensics_parsers::facts::{NodeEvent, NodeSnapshot};
use nforensics_parsers::time::Time;
use nforensics_parsers::version::Version;

use super::agent::only;
use super::seen::{self, Seen};

pub(crate) struct Node<'a> {
    pub id: &'a str,
    pub name: Option<&'a str>,
    /// Oldest first; never empty.
    pub revisions: Vec<Seen<'a, NodeSnapshot>>,
    /// Oldest first, each once, from all revisions.
    pub events: Vec<Seen<'a, NodeEvent>>,
    /// Positions among the history's allocations.
    pub allocs: Vec<usize>,
}

impl<'a> Node<'a> {
    pub(super) fn build(id: &'a str, mut revisions: Vec<Seen<'a, NodeSnapshot>>) -> Self {
        // Of a full node and its list entry at one index, the full one is kept.
        revisions.sort_by_key(|revision| revision.state.events.is_empty());
        let revisions = seen::by_index(revisions, |node| node.index);
        let of_revision = |revision: &Seen<'a, NodeSnapshot>| {
            let revision = *revision;
            revision
                .value
                .state
                .events
                .iter()
                .map(move |event| Seen { time: event.time, ..revision.part(event, &event.cite) })
        };
        // CLI text has only whole seconds, and comes first.
        let has_exact = revisions.iter().any(|revision| revision.index.is_some() && !revision.state.events.is_empty());
        let mut events: Vec<_> =
            revisions.iter().filter(|revision| revision.index.is_some() || !has_exact).flat_map(of_revision).collect();
        events.sort_by_key(|event| (event.time.map(|time| time.nanos), &event.value.message));
        events.dedup_by(|later, earlier| later.value == earlier.value);
        Self {
            id,
            name: revisions.iter().rev().find_map(|revision| revision.value.state.name.as_deref()),
            revisions,
            events,
            allocs: Vec::new(),
        }
    }

    pub fn latest(&self) -> Seen<'a, NodeSnapshot> {
        self.revisions[self.revisions.len() - 1]
    }

    /// The release in its last revision up to `time`. If none is that old, and `or_later` allows, the first one known.
    pub(super) fn version_at(&self, time: Option<Time>, or_later: bool) -> Option<Version> {
        let versions = || self.revisions.iter().filter_map(|revision| Some((revision.time, revision.state.version?)));
        let Some(time) = time else { return only(versions().map(|(_, version)| version)) };
        let before = versions().rfind(|(since, _)| since.is_some_and(|since| !time.surely_before(since)));
        before.or_else(|| versions().next().filter(|_| or_later)).map(|(_, version)| version)
    }
}
