//! How many of an input's warnings and errors are kept.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::facts::{Fact, Notice, Observation};
use crate::gather::Occurrences;
use crate::template;

/// How many lines of one template and subject are kept in full. After that the newest stands for the rest.
const LIKE_LINES: u32 = 200;
/// How many are kept in all, whatever they say.
const ALL_LINES: usize = 100_000;
/// How many more are kept for being unlike the flood, so that it hides no new error.
const RESERVE: usize = 10_000;
const ROUGHLY_LIKE_LINES: u32 = 20;

pub(super) enum Admission {
    Kept,
    /// It replaces the line at this position.
    InPlaceOf(usize),
    Counted,
}

#[derive(Default)]
pub(super) struct Quota {
    /// For each template and subject, how many were kept and where the last one is.
    like: FxHashMap<u64, (u32, usize)>,
    /// How many of the reserve each rough kind of line has taken.
    roughly_like: FxHashMap<u64, u32>,
    kept: usize,
    /// The lines of which nothing is kept.
    pub counted: Option<Occurrences>,
}

impl Quota {
    /// `position` is the one that the line gets if it is kept.
    pub fn admit(&mut self, line: &Observation, position: usize) -> Admission {
        let (program, notice) = match &line.fact {
            Fact::Notice(notice) => (None, &**notice),
            Fact::Neighbour(line) => (Some(&line.program), &line.notice),
            _ => return Admission::Kept,
        };
        let subject = ["alloc_id", "node_id", "deployment_id"].map(|key| notice.field(key));
        let key = FxBuildHasher.hash_one((program, &line.host, template::hash_with_fields(notice), subject));
        let like = self.like.get(&key).copied();
        let is_full = self.kept >= ALL_LINES;
        match like {
            Some((count, last)) if count >= LIKE_LINES || is_full && count > 1 => return Admission::InPlaceOf(last),
            _ if is_full && !self.takes_from_reserve(notice) => {
                self.counted.get_or_insert(Occurrences { count: 0, first_line: line.cite.line }).count += 1;
                return Admission::Counted;
            }
            _ => {}
        }
        self.like.insert(key, (like.map_or(1, |(count, _)| count + 1), position));
        self.kept += 1;
        Admission::Kept
    }

    /// Lines are roughly alike if they begin with one word and their errors end with the same few.
    fn takes_from_reserve(&mut self, notice: &Notice) -> bool {
        if self.kept >= ALL_LINES + RESERVE {
            return false;
        }
        let taken = |key| self.roughly_like.get(&key).copied().unwrap_or(0);
        let start = (notice.level, &notice.logger, notice.message.split(' ').next());
        // The error itself may be what differs each time. Its logger then gets a tenth of the reserve.
        let of_logger = FxBuildHasher.hash_one(start);
        if taken(of_logger) as usize >= RESERVE / 10 {
            return false;
        }
        let error = notice.errors().next().map(template::of).unwrap_or_default();
        let key = FxBuildHasher.hash_one((start, Vec::from_iter(error.rsplit(' ').take(2))));
        if taken(key) >= ROUGHLY_LIKE_LINES {
            return false;
        }
        [key, of_logger].into_iter().for_each(|key| *self.roughly_like.entry(key).or_default() += 1);
        true
    }
}
