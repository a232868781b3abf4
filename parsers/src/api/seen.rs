//! What has been read, since each later frame of a stream repeats a task's events and a job's specification.
//! Forgetting only costs a repeat, which is dropped later. So the tables are kept small enough to stay in the cache.

use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

const REMEMBERED: usize = 7_000;

/// A hash of a thing, and its exact time or version.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key(u64, i64);

impl Key {
    pub fn of(thing: impl Hash, moment: i64) -> Self {
        Self(FxBuildHasher.hash_one(thing), moment)
    }
}

/// The earliest line on which any scanner of one input has read each thing.
#[derive(Clone, Default)]
pub struct SeenByAll(Arc<Mutex<FxHashMap<Key, u64>>>);

impl SeenByAll {
    fn lines(&self) -> MutexGuard<'_, FxHashMap<Key, u64>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
pub(super) struct Seen {
    own: FxHashSet<Key>,
    by_all: Option<SeenByAll>,
}

impl Seen {
    pub fn beside(others: SeenByAll) -> Self {
        Self { own: FxHashSet::default(), by_all: Some(others) }
    }

    /// Whether it was read before this line. Another scanner may be further on, and what that read does not count.
    #[inline]
    pub fn has(&mut self, key: Key, line: u64) -> bool {
        self.own.contains(&key) || self.learns_from_others(key, line)
    }

    fn learns_from_others(&mut self, key: Key, line: u64) -> bool {
        let is_known = self.by_all.as_ref().is_some_and(|all| all.lines().get(&key).is_some_and(|first| *first < line));
        if is_known {
            self.remember(key);
        }
        is_known
    }

    pub fn add(&mut self, key: Key, line: u64) {
        self.remember(key);
        if let Some(mut lines) = self.by_all.as_ref().map(SeenByAll::lines) {
            if lines.len() >= REMEMBERED {
                lines.clear();
            }
            lines.entry(key).and_modify(|first| *first = line.min(*first)).or_insert(line);
        }
    }

    fn remember(&mut self, key: Key) {
        if self.own.len() >= REMEMBERED {
            self.own.clear();
        }
        self.own.insert(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_another_scanner_read_on_an_earlier_line_is_known() {
        let (all, key) = (SeenByAll::default(), Key::of("Started", 7));
        Seen::beside(all.clone()).add(key, 50);
        assert_eq!([49, 50, 51].map(|line| Seen::beside(all.clone()).has(key, line)), [false, false, true]);
    }
}
