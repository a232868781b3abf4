//! Puts log lines that were saved newest first in the order in which they were written, so that lines of the same
//! instant keep their true order.

use std::ops::Range;

use super::Segments;
use crate::facts::{Action, Fact, Observation};
use crate::time::Time;

/// Tables and JSON have an order of their own.
fn is_in_line_order(observation: &Observation) -> bool {
    match &observation.fact {
        Fact::TaskEvent(event) => event.channel.is_log(),
        Fact::Mark(_) | Fact::Notice(_) | Fact::Neighbour(_) | Fact::Agent(_) => true,
        Fact::Action(action) => matches!(**action, Action::Requested { .. }),
        Fact::Deploy(_) => observation.time.is_some(),
        _ => false,
    }
}

/// Another program's lines are turned with Nomad's, but their clock says nothing of the direction.
fn telling_time(observation: &Observation) -> Option<Time> {
    observation.time.filter(|_| is_in_line_order(observation) && !matches!(observation.fact, Fact::Neighbour(_)))
}

/// Watches the observations of an input as they come.
#[derive(Default)]
pub(super) struct Direction {
    last_time: Option<Time>,
    ever_goes_back: bool,
    /// The positions at which text that is not Nomad's came between. One paste can hold blocks of both directions.
    breaks: Vec<usize>,
}

impl Direction {
    pub fn see(&mut self, observation: &Observation) {
        if let Some(time) = telling_time(observation) {
            self.ever_goes_back |= self.last_time.replace(time).is_some_and(|last| time.nanos < last.nanos);
        }
    }

    /// It has taken the place of an earlier one.
    pub fn see_out_of_turn(&mut self) {
        self.ever_goes_back = true;
    }

    pub fn break_at(&mut self, position: usize) {
        if self.breaks.last() != Some(&position) {
            self.breaks.push(position);
        }
    }

    pub fn put_oldest_first(self, observations: &mut Segments<Observation>) {
        let mut start = 0;
        while self.ever_goes_back && start < observations.len() {
            let end = start + observations.within(start..usize::MAX).take_while(|line| is_in_line_order(line)).count();
            self.turn_blocks(observations, start..end);
            start = end + 1;
        }
    }

    fn turn_blocks(&self, lines: &mut Segments<Observation>, stretch: Range<usize>) {
        let after_start = &self.breaks[self.breaks.partition_point(|at| *at <= stretch.start)..];
        let inside = &after_start[..after_start.partition_point(|at| *at < stretch.end)];
        let overall = trend(lines, stretch.clone());
        let (mut block_start, mut backwards_from) = (stretch.start, None);
        for block_end in inside.iter().copied().chain([stretch.end]) {
            // A block too short to tell goes the way of the rest.
            let own = if inside.is_empty() { overall } else { trend(lines, block_start..block_end) };
            if own < 0 || own == 0 && overall < 0 {
                backwards_from.get_or_insert(block_start);
            } else if let Some(from) = backwards_from.take() {
                lines.reverse(from..block_start);
            }
            block_start = block_end;
        }
        backwards_from.into_iter().for_each(|from| lines.reverse(from..stretch.end));
    }
}

/// Above zero if time mostly goes forward from one line to the next, below zero if it goes back.
fn trend(lines: &Segments<Observation>, range: Range<usize>) -> i64 {
    let times = lines.within(range).filter_map(telling_time);
    times.clone().zip(times.skip(1)).filter_map(|(time, next)| next.since(time)).map(|gap| gap.nanos.signum()).sum()
}
