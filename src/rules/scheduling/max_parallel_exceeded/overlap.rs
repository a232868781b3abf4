//! How many replacements were waiting for their health verdict at one Raft index.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use nforensics_parsers::facts::{AllocSnapshot, DesiredStatus};
use nforensics_parsers::time::{SECOND, Time};

use crate::history::{Alloc, Seen};

/// How far a client's clock may be ahead without making a verdict look late.
const SKEW: i64 = 5 * SECOND;

#[derive(Clone, Copy)]
pub(super) struct Replacement<'h> {
    pub old: &'h Alloc<'h>,
    pub new: &'h Alloc<'h>,
    /// The index of the plan that stopped the one and placed the other.
    pub placed: u64,
}

pub(super) struct Overlap<'h> {
    /// In the order of their placement.
    pub replacements: Vec<Replacement<'h>>,
    pub compares_clocks: bool,
}

/// The last index at which a replacement is known to have been live and without a verdict.
fn undecided_until(replacement: &Replacement<'_>) -> u64 {
    let is_undecided = |seen: &Seen<'_, AllocSnapshot>| {
        seen.state.healthy.is_none()
            && seen.state.desired_status == Some(DesiredStatus::Run)
            && seen.state.client_status.is_some_and(|status| !status.is_terminal())
    };
    let (mut until, mut is_streamed) = (replacement.placed, false);
    for seen in &replacement.new.revisions {
        let Some(index) = seen.index else { continue };
        if !is_undecided(seen) {
            // A stream would have shown any earlier verdict.
            return if is_streamed { until.max(index.saturating_sub(1)) } else { until };
        }
        // An update in place clears the verdict, so a later plan's record proves nothing of the time before it.
        if seen.state.plan_index == Some(replacement.placed) {
            until = until.max(seen.unchanged_until.map_or(index, |(index, _)| index));
            is_streamed |= seen.source.is_streamed();
        }
    }
    if is_streamed { u64::MAX } else { until }
}

/// When its first verdict came, on its client's clock.
fn verdict_time(replacement: &Replacement<'_>) -> Option<Time> {
    let mut revisions = replacement.new.revisions.iter();
    let judged = revisions.find(|seen| seen.state.healthy.is_some() && seen.state.plan_index.is_some())?;
    judged.state.health_time.filter(|_| judged.state.plan_index == Some(replacement.placed))
}

/// The most replacements that were undecided together, if that is more than `limit`.
pub(super) fn beyond<'h>(limit: usize, mut replacements: Vec<Replacement<'h>>) -> Option<Overlap<'h>> {
    if replacements.len() <= limit {
        return None;
    }
    replacements.sort_by_key(|replacement| replacement.placed);
    let by_clock = |replacement: &Replacement<'_>| {
        let judged = verdict_time(replacement)?;
        let came_before =
            |other: &Replacement<'_>| other.new.created.is_some_and(|created| created.plus(SKEW).surely_before(judged));
        Some(replacements[..replacements.partition_point(came_before)].last()?.placed)
    };
    [false, true].into_iter().find_map(|compares_clocks| {
        let end = |replacement| {
            undecided_until(replacement).max(by_clock(replacement).filter(|_| compares_clocks).unwrap_or(0))
        };
        let ends: Vec<_> = replacements.iter().map(end).collect();
        let (mut open, mut peak) = (BinaryHeap::new(), (0, 0));
        for (at, replacement) in replacements.iter().enumerate() {
            open.push(Reverse(ends[at]));
            while open.peek().is_some_and(|Reverse(end)| *end < replacement.placed) {
                open.pop();
            }
            peak = if open.len() > peak.0 { (open.len(), at) } else { peak };
        }
        let (most, last) = peak;
        let together = (0..=last).filter(|at| ends[*at] >= replacements[last].placed).map(|at| replacements[at]);
        (most > limit).then(|| Overlap { replacements: together.collect(), compares_clocks })
    })
}
