//! Finds records that one cluster cannot have written both.

use std::collections::BTreeMap;

use nforensics_parsers::time::{MINUTE, Nanos, Time};

use super::{Alloc, History, Source};

/// One Raft entry carries the times of one server, taken within moments.
const WITHIN_ONE_WRITE: Nanos = MINUTE;
/// The leader dates allocations. A new leader's clock may lag, but hardly by this much.
const BETWEEN_LEADERS: Nanos = 10 * MINUTE;

pub(crate) struct Clash<'a> {
    pub why: &'static str,
    pub sources: [Source<'a>; 2],
}

/// The Raft write that created an object.
#[derive(Clone, Copy)]
struct Creation<'a> {
    index: u64,
    time: Time,
    source: Source<'a>,
}

impl<'a> Creation<'a> {
    fn of_alloc(alloc: &Alloc<'a>) -> Option<Self> {
        Some(Self { index: alloc.create_index?, time: alloc.created?, source: alloc.revisions.last()?.source })
    }
}

impl<'a> History<'a> {
    pub fn two_clusters(&self) -> Option<Clash<'a>> {
        let clash = |why, sources: Option<_>| sources.map(|sources| Clash { why, sources });
        clash("the servers name different cluster ids", self.inputs_with_other_ids())
            .or_else(|| clash("one version of a job was submitted at two times", self.submitted_twice()))
            .or_else(|| clash("one Raft index stands for two different writes", self.index_used_twice()))
            .or_else(|| clash("a later allocation has a lower Raft index", self.index_going_back()))
    }

    /// Where one log goes on with another cluster id, as after the servers' data was deleted.
    pub fn rebuilt_cluster(&self) -> Option<Source<'a>> {
        let by_input = self.cluster_ids();
        by_input.values().find_map(|ids| ids.iter().find(|(id, _)| *id != ids[0].0)).map(|(_, source)| *source)
    }

    fn cluster_ids(&self) -> BTreeMap<&'a str, Vec<(&'a str, Source<'a>)>> {
        let mut by_input = BTreeMap::<_, Vec<_>>::new();
        for notice in &self.notices {
            if let Some(id) = notice.value.field("cluster_id") {
                by_input.entry(&*notice.source.input.path).or_default().push((id, notice.source));
            }
        }
        by_input
    }

    fn inputs_with_other_ids(&self) -> Option<[Source<'a>; 2]> {
        let by_input = self.cluster_ids();
        let first = by_input.values().next()?;
        let shares_none = |ids: &&Vec<(&str, _)>| ids.iter().all(|(id, _)| first.iter().all(|(known, _)| known != id));
        by_input.values().find(shares_none).map(|other| [first[0].1, other[0].1])
    }

    fn submitted_twice(&self) -> Option<[Source<'a>; 2]> {
        let mut pairs = self.jobs.iter().flat_map(|job| job.versions.array_windows());
        let twice = pairs.find(|[(a, _), (b, _)]| (a.create_index, a.version) == (b.create_index, b.version));
        twice.map(|[(_, a), (_, b)]| [a.source, b.source])
    }

    fn index_used_twice(&self) -> Option<[Source<'a>; 2]> {
        let of_evals =
            self.evals.iter().map(|eval| eval.latest()).filter_map(|eval| {
                Some(Creation { index: eval.create_index?, time: eval.created?, source: eval.source })
            });
        let mut all = Vec::from_iter(self.allocs.iter().filter_map(Creation::of_alloc).chain(of_evals));
        all.sort_by_key(|creation| (creation.index, creation.time));
        let twice = all.array_windows().find(|[a, b]| {
            a.index == b.index && a.time.plus(WITHIN_ONE_WRITE) < b.time && !a.source.same_input(&b.source)
        });
        twice.map(|[a, b]| [a.source, b.source])
    }

    fn index_going_back(&self) -> Option<[Source<'a>; 2]> {
        let mut all = Vec::from_iter(self.allocs.iter().filter_map(|alloc| Some((Creation::of_alloc(alloc)?, alloc))));
        all.sort_by_key(|(creation, _)| (creation.index, creation.time));
        // A reply or a stream that lists both, or a node that ran both, shows one cluster with a wrong clock.
        let are_related = |a: &Alloc<'_>, b: &Alloc<'_>| {
            a.node_id == b.node_id
                || a.revisions.iter().any(|a| b.revisions.iter().any(|b| a.source.same_input(&b.source)))
        };
        let back = all
            .array_windows()
            .find(|[(a, of_a), (b, of_b)]| b.time.plus(BETWEEN_LEADERS) < a.time && !are_related(of_a, of_b));
        back.map(|[(a, _), (b, _)]| [a.source, b.source])
    }
}
