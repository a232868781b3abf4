//! Finds where an event stream was not listened to, as between two streams that `cat` joined.
//!
//! A live stream has a heartbeat at least every 30 seconds. The events that it replays at its start have none between
//! them, and neither has a stream that was filtered. So a silence counts only after a heartbeat
//! has come between two events.

use crate::facts::{Fact, Observation};
use crate::gather::{Break, STREAM_HEARTBEAT};
use crate::time::{MINUTE, Nanos, Time};

/// Writes are dated a little out of order, and a new leader has another clock.
const SLACK: Nanos = MINUTE;

/// Writes that one connection showed.
#[derive(Clone, Copy)]
struct Stretch {
    first: (u64, Time),
    last: (u64, Time),
    /// After the last write.
    heartbeats: Nanos,
    is_live: bool,
}

impl Stretch {
    fn could_have_seen(&self, (index, time): (u64, Time)) -> bool {
        index <= self.last.0.saturating_add(1)
            || time <= self.last.1.plus((self.heartbeats + 1) * STREAM_HEARTBEAT + SLACK)
    }
}

#[derive(Default)]
pub(super) struct Breaks {
    has_heartbeats: bool,
    stretches: Vec<Stretch>,
}

impl Breaks {
    pub fn see(&mut self, observation: &Observation) {
        let index = match &observation.fact {
            Fact::Heartbeat => return self.see_heartbeat(),
            Fact::Alloc(alloc) => alloc.index,
            Fact::Eval(eval) => eval.index,
            _ => None,
        };
        let Some(write) = index.zip(observation.time).filter(|_| self.has_heartbeats) else { return };
        let goes_on = |last: &&mut Stretch| {
            let goes_back = write.0 < last.last.0 && write.1.plus(SLACK) < last.last.1;
            !goes_back && (!last.is_live || last.could_have_seen(write))
        };
        match self.stretches.last_mut().filter(goes_on) {
            Some(last) => {
                last.is_live |= last.heartbeats > 0;
                (last.last, last.heartbeats) = (last.last.max(write), 0);
            }
            None => self.stretches.push(Stretch { first: write, last: write, heartbeats: 0, is_live: false }),
        }
    }

    fn see_heartbeat(&mut self) {
        self.has_heartbeats = true;
        if let Some(last) = self.stretches.last_mut() {
            last.heartbeats += 1;
        }
    }

    pub fn finish(mut self) -> Vec<Break> {
        self.stretches.sort_by_key(|stretch| stretch.first);
        // A client that connects again gets the last events once more.
        self.stretches.dedup_by(|later, earlier| {
            let overlaps = earlier.could_have_seen(later.first);
            if overlaps && later.last >= earlier.last {
                (earlier.last, earlier.heartbeats) = (later.last, later.heartbeats);
            }
            overlaps
        });
        // The first heartbeat can follow the last write at once, and the last one opens the next stream.
        let end = |stretch: &Stretch| stretch.last.1.plus((stretch.heartbeats - 2).max(0) * STREAM_HEARTBEAT);
        self.stretches.array_windows().map(|[a, b]| Break { began: end(a), next_index: b.first.0 }).collect()
    }
}
