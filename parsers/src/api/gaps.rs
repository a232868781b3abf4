//! What stood between the wanted members of earlier objects of each type. One program wrote them all, so the next
//! object mostly has the same bytes there, and comparing those is far cheaper than parsing them.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::simd;

/// A gap this long holds values, and comes in several forms. Its start tells them apart.
const LONG: usize = 64;
/// A longer one is unlikely to come again.
const LONGEST: usize = 1024;
/// How many long gaps are kept, for all places together.
const LONG_GAPS: usize = 512;

/// The names of the members that a struct wants. They also tell the structs apart.
pub(super) type Fields = &'static [&'static str];

/// The text from the end of one wanted value, or from the opening brace, to the start of the next or past the closing
/// brace.
#[derive(Default)]
struct Gap {
    place: usize,
    text: Vec<u8>,
    /// The position among the fields of the member that it leads to.
    next: Option<usize>,
}

impl Gap {
    #[inline(always)]
    fn at_start_of(&self, text: &[u8]) -> Option<(usize, Option<usize>)> {
        simd::strip_prefix(text, &self.text).filter(|_| !self.text.is_empty()).map(|_| (self.text.len(), self.next))
    }
}

/// A struct has a place for a gap after its opening brace, and one after each field.
#[derive(Default)]
pub(super) struct Gaps {
    first_places: FxHashMap<(usize, usize), usize>,
    /// The last one at each place.
    short: Vec<Gap>,
    long: Vec<Gap>,
}

impl Gaps {
    #[inline]
    pub fn first_place(&mut self, fields: Fields) -> usize {
        let key = (fields.as_ptr().addr(), fields.len());
        self.first_places.get(&key).copied().unwrap_or_else(|| {
            let first = self.short.len();
            self.short.resize_with(first + 1 + fields.len(), Gap::default);
            self.long.resize_with(LONG_GAPS, Gap::default);
            self.first_places.insert(key, first);
            first
        })
    }

    /// The length of a known short gap that `text` starts with, and what it leads to.
    #[inline(always)]
    pub fn short(&self, place: usize, text: &[u8]) -> Option<(usize, Option<usize>)> {
        self.short[place].at_start_of(text)
    }

    pub fn long(&self, place: usize, text: &[u8]) -> Option<(usize, Option<usize>)> {
        Some(&self.long[slot(place, text.first_chunk()?)]).filter(|gap| gap.place == place)?.at_start_of(text)
    }

    pub fn remember(&mut self, place: usize, text: &[u8], next: Option<usize>) {
        let gap = match text.first_chunk() {
            None => &mut self.short[place],
            Some(start) if text.len() <= LONGEST => &mut self.long[slot(place, start)],
            Some(_) => return,
        };
        text.clone_into(&mut gap.text);
        (gap.place, gap.next) = (place, next);
    }
}

#[inline]
fn slot(place: usize, start: &[u8; LONG]) -> usize {
    FxBuildHasher.hash_one((place, start)) as usize % LONG_GAPS
}
