//! A fact together with where and when it was seen.

use std::hash::Hash;
use std::ops::Deref;

use nforensics_parsers::facts::Cite;
use nforensics_parsers::time::{MILLISECOND, Time};
use rustc_hash::FxHashSet;

use crate::ingest::Input;

/// A place in an input.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Source<'a> {
    pub input: &'a Input,
    pub cite: &'a Cite,
}

impl Source<'_> {
    pub fn same_input(&self, other: &Self) -> bool {
        std::ptr::eq(self.input, other.input)
    }
}

#[derive(Debug)]
pub(crate) struct Seen<'a, T> {
    pub value: &'a T,
    pub time: Option<Time>,
    pub source: Source<'a>,
    /// For a log line, the position of its agent among the history's agents.
    pub agent: Option<u32>,
}

impl<T> Clone for Seen<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Seen<'_, T> {}

impl<T> Deref for Seen<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value
    }
}

impl<'a, T> Seen<'a, T> {
    /// Another place in the same input, such as that of one setting in a job.
    pub fn at(&self, cite: &'a Cite) -> Source<'a> {
        Source { input: self.source.input, cite }
    }

    /// A part of this fact, which is written at `cite`.
    pub fn part<U>(&self, value: &'a U, cite: &'a Cite) -> Seen<'a, U> {
        Seen { value, time: self.time, source: self.at(cite), agent: self.agent }
    }
}

/// Log lines in time order, each once however many inputs hold it. Lines without a time are told apart by their number.
pub(super) fn in_time_order<T: Eq + Hash>(mut lines: Vec<Seen<'_, T>>) -> Vec<Seen<'_, T>> {
    if lines.len() > 1 {
        let mut known = FxHashSet::default();
        lines.retain(|line| {
            known.insert((line.value, line.time.map(|time| time.nanos / MILLISECOND).ok_or(line.source.cite.line)))
        });
        lines.sort_by_key(|line| (line.time.map(|time| (time.anchor, time.nanos)), line.source.cite.line));
    }
    lines
}

/// Snapshots of one object, one for each Raft index, oldest first. Those of CLI text have no index and come before.
pub(super) fn by_index<T>(mut snapshots: Vec<Seen<'_, T>>, index: impl Fn(&T) -> Option<u64>) -> Vec<Seen<'_, T>> {
    snapshots.sort_by_key(|snapshot| index(snapshot));
    snapshots.dedup_by(|later, earlier| index(later).is_some() && index(later) == index(earlier));
    snapshots.shrink_to_fit();
    snapshots
}
