//! Puts log lines that were saved newest first in the order in which they were written, so that lines of the same
//! instant keep their true order.

use crate::facts::{Fact, Observation};

/// Tables and JSON have an order of their own.
fn is_log_line(observation: &Observation) -> bool {
    match &observation.fact {
        Fact::TaskEvent(event) => event.channel.is_log(),
        Fact::Mark(_) | Fact::Notice(_) | Fact::Agent(_) => true,
        Fact::Deploy(_) => observation.time.is_some(),
        _ => false,
    }
}

/// Above zero if time mostly goes forward from one line to the next, below zero if it goes back.
fn direction(lines: &[Observation]) -> i64 {
    let times = || lines.iter().filter_map(|line| line.time);
    times().zip(times().skip(1)).filter_map(|(time, next)| next.since(time)).map(|gap| gap.nanos.signum()).sum()
}

/// `breaks` are the positions, in order, at which other text came between. One paste can hold blocks of both directions.
pub(super) fn put_oldest_first(observations: &mut [Observation], breaks: &[usize]) {
    let mut start = 0;
    for stretch in observations.chunk_by_mut(|a, b| is_log_line(a) && is_log_line(b)) {
        let end = start + stretch.len();
        let inside = &breaks[breaks.partition_point(|at| *at <= start)..breaks.partition_point(|at| *at < end)];
        let overall = direction(stretch);
        let (mut block_start, mut backwards_from) = (0, None);
        for block_end in inside.iter().map(|at| at - start).chain([stretch.len()]) {
            // A block too short to tell goes the way of the rest.
            let own = if inside.is_empty() { overall } else { direction(&stretch[block_start..block_end]) };
            if own < 0 || own == 0 && overall < 0 {
                backwards_from.get_or_insert(block_start);
            } else if let Some(from) = backwards_from.take() {
                stretch[from..block_start].reverse();
            }
            block_start = block_end;
        }
        backwards_from.into_iter().for_each(|from| stretch[from..].reverse());
        start = end;
    }
}
