//! How far each part of the evidence reaches, on the servers' clock.

use std::ptr;

use nforensics_parsers::facts::{AllocShape, Fact, Observation};
use nforensics_parsers::gather::STREAM_HEARTBEAT;
use nforensics_parsers::time::{Anchor, Nanos, Time};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{Agent, Recording, Source};
use crate::evidence::{Input, Part};

#[derive(Default)]
pub(super) struct Horizons {
    /// By the address of the input.
    of_inputs: FxHashMap<usize, Reach>,
    /// The last write in any API reply. Logs do not count: they may go on long after the replies were saved.
    pub of_replies: Option<Time>,
    pub of_servers: Option<Time>,
}

/// How far one input reaches.
#[derive(Default)]
pub(super) struct Reach {
    /// By [`Part::position`]. Empty if it is one part.
    parts: Vec<Option<Time>>,
    /// If its event stream has breaks: from each of these lines on, the break that follows the records.
    pub next_breaks: Vec<(u64, Option<Time>)>,
    pub whole: Option<Time>,
    /// Together with the API replies in its folder, if it has replies.
    pub folder: Option<Time>,
}

impl Reach {
    fn of(input: &Input) -> Self {
        if let Some(cut) = &input.cut {
            return Self { parts: cut.parts_until.clone(), whole: cut.observed_until, ..Self::default() };
        }
        // The first heartbeat can follow the last write at once.
        let idle = Nanos::from(input.tally.idle_heartbeats.saturating_sub(1)).saturating_mul(STREAM_HEARTBEAT);
        if !input.has_several_parts() || input.tally.replies.is_empty() {
            let last = input.observations.parts().into_par_iter().flatten_iter().filter_map(written).max();
            return Self { whole: last.map(|last| last.plus(idle)), ..Self::default() };
        }
        let mut parts = last_writes(input);
        parts[Part::Rest.position()] = parts[Part::Rest.position()].map(|last| last.plus(idle));
        Self { whole: parts.iter().copied().max().flatten(), parts, ..Self::default() }
    }

    pub fn of_source(&self, source: &Source<'_>) -> Option<Time> {
        let above = self.next_breaks.partition_point(|(line, _)| *line <= source.cite.line);
        let next_break = self.next_breaks.get(above.saturating_sub(1)).and_then(|(_, began)| *began);
        next_break.filter(|_| source.is_streamed()).or_else(|| self.of_part(source.part()))
    }

    pub fn of_part(&self, part: Part) -> Option<Time> {
        if self.parts.is_empty() { self.whole } else { *self.parts.get(part.position())? }
    }
}

impl Horizons {
    pub fn of(inputs: &[Input], agents: &[Agent<'_>], recordings: &[Recording<'_>]) -> Self {
        let reach = |input| Reach { next_breaks: next_breaks(input), ..Reach::of(input) };
        let mut of_inputs: FxHashMap<_, _> = inputs.iter().map(|input| (address(input), reach(input))).collect();
        for (input, until) in recordings.iter().flat_map(Recording::horizons) {
            let reach = of_inputs.entry(address(input)).or_default();
            // The journal would name any event that was lost.
            reach.next_breaks.clear();
            reach.parts.iter_mut().chain([&mut reach.whole]).for_each(|end| *end = Some(until).max(*end));
        }
        let with_replies = || inputs.iter().filter(|input| input.has_replies());
        let mut folders: FxHashMap<&str, Option<Time>> = FxHashMap::default();
        for input in with_replies() {
            let known = folders.entry(folder_of(input)).or_default();
            *known = of_inputs[&address(input)].whole.max(*known);
        }
        for input in with_replies() {
            of_inputs.entry(address(input)).or_default().folder = folders[folder_of(input)];
        }
        let of_logs = agents.iter().filter(|agent| agent.is_server()).filter_map(Agent::logged_until);
        let before_cut = inputs.iter().filter_map(|input| input.cut.as_ref()?.servers_until);
        let of_servers = latest(of_inputs.values().filter_map(|reach| reach.whole).chain(of_logs).chain(before_cut));
        Self { of_inputs, of_replies: folders.into_values().max().flatten(), of_servers }
    }

    pub fn of_input(&self, input: &Input) -> Option<&Reach> {
        self.of_inputs.get(&address(input))
    }
}

fn address(input: &Input) -> usize {
    ptr::from_ref(input).addr()
}

fn folder_of(input: &Input) -> &str {
    input.path.rsplit_once(['/', '\\', '!']).map_or("", |(folder, _)| folder)
}

/// The latest of the times that are most complete.
pub(super) fn latest(times: impl Iterator<Item = Time>) -> Option<Time> {
    times.max_by_key(|time| (std::cmp::Reverse(time.anchor), *time))
}

/// When the servers last wrote the object that an observation shows.
fn written(observation: &Observation) -> Option<Time> {
    let time = match &observation.fact {
        Fact::Alloc(alloc) => alloc.unchanged_until.and_then(|(_, time)| time).max(observation.time),
        Fact::Eval(_) | Fact::Node(_) => observation.time,
        Fact::Deployment(deployment) => deployment.index.and(observation.time),
        Fact::JobState(job) => job.submitted,
        _ => None,
    };
    time.filter(|time| time.anchor == Anchor::Utc)
}

/// The last write in each part, by [`Part::position`].
fn last_writes(input: &Input) -> Vec<Option<Time>> {
    let mut parts = vec![(None, false); input.tally.replies.len() + 1];
    for observation in &input.observations {
        let part = Source { input, cite: &observation.cite }.part();
        let (last, is_entry) = &mut parts[part.position()];
        *last = written(observation).max(*last);
        *is_entry |= matches!(part, Part::Reply(at) if !input.tally.replies[at].is_list)
            && matches!(&observation.fact, Fact::Alloc(alloc) if alloc.shape == AllocShape::Stub);
    }
    // Entries with no list around them are one list that `jq '.[]'` took apart.
    let lists = parts.chunk_by(|(_, is_entry), (_, is_next_entry)| *is_entry && *is_next_entry);
    lists.flat_map(|list| std::iter::repeat_n(list.iter().filter_map(|(last, _)| *last).max(), list.len())).collect()
}

fn next_breaks(input: &Input) -> Vec<(u64, Option<Time>)> {
    let breaks = &input.tally.breaks;
    if breaks.is_empty() {
        return Vec::new();
    }
    let next_break = |observation: &Observation| {
        let index = match &observation.fact {
            Fact::Alloc(alloc) => alloc.index,
            Fact::Deployment(deployment) => deployment.index,
            Fact::Eval(eval) => eval.index,
            Fact::JobState(job) => job.index,
            Fact::Node(node) => node.index,
            Fact::Service(service) => service.index,
            _ => None,
        }?;
        let next = breaks.get(breaks.partition_point(|gap| gap.next_index <= index));
        Some((observation.cite.line, next.map(|gap| gap.began)))
    };
    let mut last = None;
    input.observations.iter().filter_map(next_break).filter(|(_, began)| last.replace(*began) != Some(*began)).collect()
}
