//! A fact together with where and when it was seen.

use std::hash::Hash;
use std::num::NonZero;
use std::ops::Deref;

use nforensics_parsers::facts::{Cite, Observation};
use nforensics_parsers::time::{MILLISECOND, Time};
use rustc_hash::FxHashSet;

use crate::evidence::{Input, Part};

/// A place in an input.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Source<'a> {
    pub input: &'a Input,
    pub cite: &'a Cite,
}

/// A list that is never empty. Most events are shown by a log, by the servers or by both, and take no allocation.
#[derive(Debug)]
pub(crate) enum Sources<'a> {
    /// A single source stands twice, which saves the room of a count.
    Few([Source<'a>; 2]),
    More(Vec<Source<'a>>),
}

impl<'a> Sources<'a> {
    pub(super) fn one(source: Source<'a>) -> Self {
        Self::Few([source; 2])
    }

    /// `source` is not among them yet.
    pub(super) fn push(&mut self, source: Source<'a>) {
        match self {
            Self::More(sources) => sources.push(source),
            Self::Few(few) if count(few) == 1 => few[1] = source,
            Self::Few([first, second]) => *self = Self::More(vec![*first, *second, source]),
        }
    }

    pub(super) fn sort_by_path(&mut self) {
        let sources = match self {
            Self::Few(few) if count(few) == 1 => return,
            Self::Few(few) => &mut few[..],
            Self::More(sources) => sources,
        };
        sources.sort_by_key(|source| &source.input.path);
    }
}

fn count([first, second]: &[Source<'_>; 2]) -> usize {
    if std::ptr::eq(first.cite, second.cite) { 1 } else { 2 }
}

impl<'a> Deref for Sources<'a> {
    type Target = [Source<'a>];

    fn deref(&self) -> &[Source<'a>] {
        match self {
            Self::Few(few) => &few[..count(few)],
            Self::More(sources) => sources,
        }
    }
}

impl Source<'_> {
    pub fn same_input(&self, other: &Self) -> bool {
        std::ptr::eq(self.input, other.input)
    }

    pub fn part(&self) -> Part {
        self.input.part_at(self.cite.line, u64::from(self.cite.column().saturating_sub(1)))
    }

    /// It is in an event stream, which would show any later change too.
    pub fn is_streamed(&self) -> bool {
        self.input.is_stream(self.part())
    }

    pub fn is_in_reply(&self) -> bool {
        self.input.is_reply(self.part())
    }
}

/// A position among the history's agents. It is held plus one, so that being optional takes no room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct AgentAt(NonZero<u32>);

impl AgentAt {
    pub(super) fn new(position: u32) -> Self {
        Self(NonZero::<u32>::MIN.saturating_add(position))
    }

    pub fn get(self) -> usize {
        self.0.get() as usize - 1
    }
}

#[derive(Debug)]
pub(crate) struct Seen<'a, T> {
    pub value: &'a T,
    pub time: Option<Time>,
    pub source: Source<'a>,
    /// For a log line, who wrote it.
    pub agent: Option<AgentAt>,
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
    /// `value` is what the observation states.
    pub(super) fn of(value: &'a T, input: &'a Input, observation: &'a Observation, agent: Option<AgentAt>) -> Self {
        Self { value, time: observation.time, source: Source { input, cite: &observation.cite }, agent }
    }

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
        let moment = |line: &Seen<'_, T>| line.time.map(|time| time.nanos / MILLISECOND).ok_or(line.source.cite.line);
        // An allocation has a handful of lines, and comparing their times is cheaper than hashing their texts.
        if lines.len() > 16
            || (1..lines.len()).any(|at| {
                lines[..at]
                    .iter()
                    .any(|earlier| moment(earlier) == moment(&lines[at]) && earlier.value == lines[at].value)
            })
        {
            let mut known = FxHashSet::default();
            lines.retain(|line| known.insert((line.value, moment(line))));
        }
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
