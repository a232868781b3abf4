//! Tells whether a resumed event stream carries on from where the last one stopped.
//!
//! A server keeps only its latest frames. Asked for an index that it no longer has, it starts at the nearest one
//! and says nothing, so only a repeat of something already seen shows that nothing lies between.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};

use serde_json::Value;

use super::client::text;

/// Far more than a server keeps.
const REMEMBERED_EVENTS: usize = 200_000;

#[derive(Default)]
pub(super) struct Continuity {
    /// The index of each recent event, and a hash of what it is about.
    seen: BTreeSet<(u64, u64)>,
    hasher: RandomState,
    /// The stream was resumed at this index, and has yet to show that it went back that far.
    unproven_since: Option<u64>,
}

impl Continuity {
    pub(super) fn last_index(&self) -> u64 {
        self.seen.last().map_or(0, |(index, _)| *index)
    }

    /// Gives the index to resume at, so as to get everything from `wanted` on. It is that of a frame already seen.
    pub(super) fn resume(&mut self, wanted: u64) -> u64 {
        let seen = self.seen.range(..=(wanted, u64::MAX)).next_back().map_or(0, |(index, _)| *index);
        *self.unproven_since.insert(self.unproven_since.map_or(seen, |earlier| earlier.min(seen)))
    }

    /// Removes the events of one frame that were seen before. Gives the index after which some may have been lost.
    pub(super) fn admit(&mut self, index: u64, events: &mut Vec<Value>) -> Option<u64> {
        let keys: Vec<_> = events
            .iter()
            .map(|event| ["Topic", "Type", "Namespace", "Key"].map(|field| text(event, field)))
            .map(|subject| (index, self.hasher.hash_one(subject)))
            .collect();
        let mut is_new = keys.iter().map(|key| !self.seen.contains(key));
        events.retain(|_| is_new.next().unwrap_or(true));
        let repeats = events.len() < keys.len();
        self.seen.extend(keys);
        while self.seen.len() > REMEMBERED_EVENTS {
            self.seen.pop_first();
        }
        self.unproven_since.take_if(|since| index > *since || repeats).filter(|since| index > *since)
    }

    /// The index after which events may have been lost, if the stream ends now.
    pub(super) fn unproven_since(&self) -> Option<u64> {
        self.unproven_since
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// How many of the events are new, and the gap before them.
    fn admit(continuity: &mut Continuity, index: u64, keys: &[&str]) -> (usize, Option<u64>) {
        let mut events = keys.iter().map(|key| json!({"Topic": "Allocation", "Key": key})).collect();
        let gap = continuity.admit(index, &mut events);
        (events.len(), gap)
    }

    fn resumed_at(wanted: u64) -> (Continuity, u64) {
        let mut continuity = Continuity::default();
        assert_eq!([10, 20].map(|index| admit(&mut continuity, index, &["a", "a"])), [(2, None); 2]);
        let index = continuity.resume(wanted);
        (continuity, index)
    }

    #[test]
    fn a_repeat_of_the_last_frame_proves_that_nothing_was_lost() {
        let (mut continuity, index) = resumed_at(u64::MAX);
        assert_eq!(index, 20);
        assert_eq!(admit(&mut continuity, 20, &["a"]), (0, None));
        assert_eq!(admit(&mut continuity, 25, &["a"]), (1, None));
        assert_eq!(continuity.unproven_since(), None);
    }

    #[test]
    fn a_later_first_frame_is_one_gap() {
        let (mut continuity, _) = resumed_at(u64::MAX);
        assert_eq!(admit(&mut continuity, 21, &["a"]), (1, Some(20)));
        assert_eq!(admit(&mut continuity, 22, &["a"]), (1, None));
    }

    #[test]
    fn a_wiped_cluster_that_counts_anew_proves_nothing_and_loses_nothing() {
        let (mut continuity, _) = resumed_at(u64::MAX);
        assert_eq!(admit(&mut continuity, 10, &["b"]), (1, None));
        assert_eq!(continuity.unproven_since(), Some(20));
    }

    #[test]
    fn going_back_for_a_new_namespace_keeps_only_what_was_left_out() {
        let (mut continuity, index) = resumed_at(15);
        assert_eq!(index, 10);
        assert_eq!(admit(&mut continuity, 10, &["a"]), (0, None));
        assert_eq!(admit(&mut continuity, 20, &["a", "new"]), (1, None));
    }
}
