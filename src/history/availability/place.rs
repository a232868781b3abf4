//! One place in a group, which its allocations hold in turn: a number, or for a system job a node.

use nforensics_parsers::facts::PlacementFailure;
use nforensics_parsers::time::{MINUTE, Nanos, SECOND};

use super::curve::{Curve, FOR_EVER, Stretch, nanos};
use super::life::{Life, Moment};
use super::recovery::{self, Wait};
use super::wanted::Term;
use crate::history::{Alloc, History, Seen};

/// A process that fails within its group's `min_healthy_time`, held to these bounds, was of no use.
const USEFUL: (Nanos, Nanos) = (2 * SECOND, 10 * SECOND);
/// How long a first start may take, or one new allocation of several in an update: the default `healthy_deadline`.
const SLOW_ROLLOUT: Nanos = 5 * MINUTE;
/// How long any other planned replacement may take, or a first start that waits for a node.
const SLOW_REPLACEMENT: Nanos = MINUTE;
/// How long a replacement may wait for a node.
const SLOW_PLACEMENT: Nanos = 5 * SECOND;

/// A time at which the scheduler found no node for the group.
pub(super) type Refusal<'h> = (Nanos, Seen<'h, PlacementFailure>);

pub(super) struct Place<'h> {
    /// Oldest first.
    pub lives: Vec<Life<'h>>,
    /// By their starts.
    pub runs: Vec<Stretch>,
    /// In order, as are the waits.
    pub moments: Vec<Moment<'h>>,
    pub waits: Vec<(Nanos, Wait<'h>)>,
}

/// A time in which a place should have been filled and was not, by a fault or for too long.
#[derive(Clone, Copy)]
pub(super) struct Vacancy {
    pub place: usize,
    pub from: Nanos,
    pub to: Nanos,
}

/// The number in `job.group[2]`.
pub(super) fn index_of(alloc: &Alloc<'_>) -> Option<u32> {
    alloc.name?.strip_suffix(']')?.rsplit_once('[')?.1.parse().ok()
}

impl<'h> Place<'h> {
    /// The evidence shows the group up to `until`.
    pub fn of(history: &'h History<'h>, lives: Vec<Life<'h>>, refusals: &[Refusal<'h>], until: Nanos) -> Self {
        let mut moments: Vec<_> = lives.iter().flat_map(|life| life.moments(history)).collect();
        moments.sort_by_key(|moment| (moment.at, !moment.is_fault));
        let mut place = Self { waits: recovery::waits(&lives, refusals), lives, moments, runs: Vec::new() };
        let mut runs = Vec::new();
        for life in &place.lives {
            let healthy = life.alloc.spec().and_then(|spec| spec.group.update.as_ref()?.min_healthy_time.value);
            let useful = healthy.unwrap_or(0).clamp(USEFUL.0, USEFUL.1);
            let until = if life.is_watched_to_the_end() { until } else { FOR_EVER };
            let is_short = |run: &Stretch| run.count.sure > 0 && run.to.min(until).saturating_sub(run.from) < useful;
            runs.extend(life.runs().into_iter().map(|run| (run, is_short(&run))));
            runs.extend(unseen_successor(history, life).map(|run| (run, false)));
        }
        runs.sort_by_key(|(run, _)| run.from);
        // After one useless start, a short one that was stopped or is not over proves no recovery either.
        let mut is_failing = false;
        runs.retain(|(run, is_short)| {
            is_failing = *is_short && (is_failing || place.has_fault(run.to, run.to));
            !is_failing
        });
        place.runs = runs.into_iter().map(|(run, _)| run).collect();
        place
    }

    /// From `from` to `to`, both included.
    pub fn moments_in(&self, from: Nanos, to: Nanos) -> &[Moment<'h>] {
        let later = &self.moments[self.moments.partition_point(|moment| moment.at < from)..];
        &later[..later.partition_point(|moment| moment.at <= to)]
    }

    fn has_fault(&self, from: Nanos, to: Nanos) -> bool {
        self.moments_in(from, to).iter().any(|moment| moment.is_fault)
    }

    /// Up to when an allocation that the evidence does not show may have held it.
    pub fn unknown_until(&self) -> Nanos {
        let Some(first) = self.lives.first() else { return FOR_EVER };
        match first.alloc {
            // A canary runs beside the allocation that it is to replace.
            alloc if alloc.revisions.iter().any(|revision| revision.state.canary) => FOR_EVER,
            alloc if alloc.replaces.is_some() || alloc.job_version != Some(0) => {
                if first.created == Nanos::MIN {
                    nanos(alloc.first_time()).unwrap_or(FOR_EVER)
                } else {
                    first.created
                }
            }
            _ => Nanos::MIN,
        }
    }

    /// When a system job should have run on this node. Nomad does not replace an allocation of one that fails.
    pub fn wanted_on_node(&self, history: &History<'_>, terms: &[Term]) -> Vec<Stretch> {
        let held = self.lives.iter().enumerate().map(|(at, life)| {
            if !life.has_failed() && life.alloc.evicted_by.is_none() {
                return Stretch::sure(life.created, life.released);
            }
            let events = life.alloc.node_id.and_then(|id| history.node(id)).into_iter().flat_map(|node| &node.events);
            let leaves = ["Node heartbeat missed", "Node drain strategy set"];
            let left = events.filter(|event| leaves.iter().any(|words| event.message.starts_with(words)));
            let version_ends = terms.get(terms.partition_point(|term| term.to <= life.released)).map(|term| term.to);
            let ends = left.filter_map(|event| nanos(event.time)).filter(|left| *left > life.released);
            let next = self.lives.get(at + 1).map(|next| next.created);
            // The next version may not want this node, unless it places an allocation there at once.
            let end = version_ends.filter(|end| next.is_none_or(|next| next > end.saturating_add(SLOW_PLACEMENT)));
            Stretch::sure(life.created, ends.chain(end).chain(next).min().unwrap_or(FOR_EVER))
        });
        let (held, submitted) =
            (Curve::of(held), terms.iter().filter(|term| term.count.is_some_and(|count| count > 0)));
        let held = held.stretches().filter(|stretch| stretch.count.sure > 0).map(|own| Stretch::sure(own.from, own.to));
        let both = Curve::of(held.chain(submitted.map(|term| Stretch::sure(term.from, term.to))));
        both.stretches().filter(|own| own.count.sure == 2).map(|own| Stretch::sure(own.from, own.to)).collect()
    }

    /// The times in `wanted` at which nothing ran here and that were no sound start or replacement.
    pub fn vacancies(&self, wanted: &[Stretch], group: &Scene<'_, '_>) -> Vec<(Nanos, Nanos)> {
        let unwanted = Curve::of(wanted.iter().copied());
        let unwanted =
            unwanted.stretches().filter(|own| own.count.sure == 0).map(|own| Stretch::sure(own.from, own.to));
        let filled = Curve::of(self.runs.iter().copied().chain(unwanted));
        let held = Curve::of(self.lives.iter().map(|life| Stretch::sure(life.created, life.released)));
        let gaps = filled.stretches().filter(|gap| gap.count.possible == 0);
        gaps.filter_map(|gap| Some((self.vacant_from(gap, &held, group)?, gap.to))).collect()
    }

    fn vacant_from(&self, Stretch { from, to, .. }: Stretch, held: &Curve, group: &Scene<'_, '_>) -> Option<Nanos> {
        if self.has_fault(from, from) {
            return Some(from);
        }
        // Without an allocation or a search for a node, nothing shows that the place was still wanted.
        let next = self.lives.partition_point(|life| life.created <= from);
        let placed = if held.at(from).sure > 0 { from } else { self.lives.get(next).map_or(to, |life| life.created) };
        let is_first = self.moments_in(from, from).is_empty();
        let earliest = if is_first { from } else { from.saturating_sub(SLOW_REPLACEMENT) };
        let refused = group.refusals.get(group.refusals.partition_point(|(at, _)| *at < earliest));
        let refused = refused.map(|(at, _)| from.max(*at)).filter(|at| *at < placed);
        let due = Some(refused.unwrap_or(placed)).filter(|due| *due < to && *due > Nanos::MIN)?;
        let newest = self.lives[..self.lives.partition_point(|life| life.created < to)].last();
        let is_update = group.has_several && newest.is_some_and(|life| life.alloc.deployment_id.is_some());
        let allowed = match (refused, is_first) {
            (Some(_), false) => SLOW_PLACEMENT,
            (Some(_), true) => SLOW_REPLACEMENT,
            (None, _) if is_first || is_update => SLOW_ROLLOUT,
            (None, _) => SLOW_REPLACEMENT,
        };
        let waits = refused.is_some() && placed >= to || matches!(self.waits.last(), Some((_, Wait::Template)));
        let is_unsound = self.has_fault(due, to.saturating_sub(1))
            || to.min(group.until).saturating_sub(due) > allowed
            || to == FOR_EVER && waits;
        is_unsound.then_some(due)
    }
}

/// What a place needs to know of its group.
pub(super) struct Scene<'s, 'h> {
    pub refusals: &'s [Refusal<'h>],
    pub until: Nanos,
    pub has_several: bool,
}

fn unseen_successor(history: &History<'_>, life: &Life<'_>) -> Option<Stretch> {
    let alloc = life.alloc;
    let is_unseen = history.alloc(alloc.replaced_by?).is_none_or(|next| next.job != alloc.job || next.name.is_none());
    // The last write to a failed allocation is the one that names its replacement.
    let named = alloc.first_with(|state| state.next.is_some()).filter(|_| life.has_failed());
    let from =
        named.and_then(|named| nanos(named.time)).or(nanos(alloc.last_time()).map(|last| last.min(life.released)));
    is_unseen.then(|| Stretch::unknown(from.unwrap_or(Nanos::MIN), FOR_EVER))
}
