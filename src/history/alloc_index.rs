//! Which observations are about which allocation. All are listed at once, so they share one list of small entries.

use std::ptr;

use nforensics_parsers::facts::{AllocSnapshot, Fact, Mark, MarkKind, Text};
use rustc_hash::FxHashMap;

use super::align::Candidate;
use super::seen::{AgentAt, Seen};
use crate::evidence::Input;

/// Events that name no allocation are never joined to one by their position. They are told apart by what they say
/// first, so that the same table in two inputs is one timeline.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum AllocKey<'a> {
    Named(&'a str),
    Unnamed(Text),
}

/// What a stretch of observations has in common.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Origin {
    pub input: u32,
    pub agent: Option<AgentAt>,
    /// For a log line with no time, the order of the line whose time it stays behind.
    pub behind: Option<u32>,
}

/// An observation, by positions: in its input, among the origins, and of the entry before it of its allocation.
#[derive(Clone, Copy)]
struct Entry {
    order: u32,
    origin: u32,
    /// The first points to itself.
    before: u32,
}

/// In the order of the inputs.
#[derive(Default)]
pub(super) struct AllocFacts<'a> {
    pub id: Option<&'a str>,
    pub snapshots: Vec<Seen<'a, AllocSnapshot>>,
    pub candidates: Vec<Candidate<'a>>,
    pub marks: Vec<Seen<'a, Mark>>,
}

#[derive(Default)]
pub(super) struct AllocIndex<'a> {
    inputs: &'a [Input],
    positions: FxHashMap<AllocKey<'a>, usize>,
    /// Each allocation's id, and where its last entry is.
    allocs: Vec<(Option<&'a str>, u32)>,
    entries: Vec<Entry>,
    origins: Vec<Origin>,
    /// The allocation of the last entry.
    last: usize,
}

impl<'a> AllocIndex<'a> {
    pub fn new(inputs: &'a [Input]) -> Self {
        let most = inputs.iter().map(|input| input.observations.len()).sum();
        Self { inputs, entries: Vec::with_capacity(most), ..Self::default() }
    }

    pub fn add(&mut self, key: AllocKey<'a>, order: u32, origin: Origin) {
        let (id, next) = (if let AllocKey::Named(id) = key { Some(id) } else { None }, self.entries.len() as u32);
        // Consecutive facts mostly share the very text of their id.
        let same = |at: &usize| {
            self.allocs.get(*at).and_then(|(last, _)| last.zip(id)).is_some_and(|(last, id)| ptr::eq(last, id))
        };
        let at =
            Some(self.last).filter(same).unwrap_or_else(|| *self.positions.entry(key).or_insert(self.allocs.len()));
        self.last = at;
        if at == self.allocs.len() {
            self.allocs.push((id, next));
        }
        if self.origins.last() != Some(&origin) {
            self.origins.push(origin);
        }
        let before = std::mem::replace(&mut self.allocs[at].1, next);
        self.entries.push(Entry { order, origin: self.origins.len() as u32 - 1, before });
    }

    pub fn ids(&self) -> impl Iterator<Item = &'a str> {
        self.allocs.iter().filter_map(|(id, _)| *id)
    }

    pub fn len(&self) -> usize {
        self.allocs.len()
    }

    /// Allocations are numbered as they first appear.
    pub fn facts_of(&self, number: usize) -> AllocFacts<'a> {
        let (id, last) = self.allocs[number];
        let before = |at: &u32| Some(self.entries[*at as usize].before).filter(|before| before != at);
        let chain: Vec<_> = std::iter::successors(Some(last), before).collect();
        let mut facts = AllocFacts { id, candidates: Vec::with_capacity(chain.len()), ..AllocFacts::default() };
        for Entry { order, origin, .. } in chain.iter().rev().map(|at| self.entries[*at as usize]) {
            let Origin { input, agent, behind } = self.origins[origin as usize];
            let input = &self.inputs[input as usize];
            let observation = &input.observations[order as usize];
            let near = observation.time.or_else(|| input.observations.get(behind? as usize)?.time);
            let candidate = Candidate { input, observation, near, order, agent };
            match &observation.fact {
                Fact::Alloc(value) => facts.snapshots.push(Seen::of(value, input, observation, agent)),
                Fact::Mark(value) => {
                    if matches!(value.kind, MarkKind::RestartRequested { .. } | MarkKind::CheckRestart { .. }) {
                        facts.candidates.push(candidate);
                    }
                    facts.marks.push(Seen::of(value, input, observation, agent));
                }
                _ => facts.candidates.push(candidate),
            }
        }
        facts
    }
}
