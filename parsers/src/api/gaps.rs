//! What stood between the wanted members of earlier objects of each type. One program wrote them all, so the next
//! object mostly has the same bytes there, digits aside, and comparing those is far cheaper than parsing them.

use std::hash::BuildHasher;
use std::ptr;

use rustc_hash::FxBuildHasher;

use crate::simd;

/// A gap this long holds values, and comes in several forms. Its start tells them apart.
const LONG: usize = 64;
/// A longer one is unlikely to come again.
const LONGEST: usize = 4096;
/// How many long gaps are kept, for all places together.
const LONG_GAPS: usize = 512;
/// Several times the number of structs.
const SHAPES: usize = 512;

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
        let text = text.get(..self.text.len())?;
        let is_alike = simd::strip_prefix(text, &self.text).is_some() || self.is_alike(text);
        (is_alike && !text.is_empty()).then_some((text.len(), self.next))
    }

    /// No field has a digit in its name, so other digits change neither where a gap ends nor what it leads to. Only in
    /// an escape may they stand for a letter.
    #[inline(never)]
    fn is_alike(&self, text: &[u8]) -> bool {
        simd::differ_only_in_digits(text, &self.text) && simd::find(text, b'\\').is_none()
    }
}

/// What is known of a struct that has been read before.
#[derive(Clone, Copy, Default)]
pub(super) struct Shape {
    pub fields: Fields,
    /// It has a place for a gap after its opening brace, and one after each field.
    pub first_place: usize,
    /// The `sign` of each field.
    signs: u64,
}

impl Shape {
    /// The position of a key among the fields.
    #[inline(always)]
    pub fn position(&self, key: &[u8]) -> Option<usize> {
        (self.signs & sign(key) != 0).then(|| self.fields.iter().position(|field| field.as_bytes() == key))?
    }
}

/// One of 64 bits, which tells most keys apart.
#[inline(always)]
fn sign(key: &[u8]) -> u64 {
    let [first, last] = [key.first(), key.last()].map(|byte| usize::from(*byte.unwrap_or(&0)));
    1 << ((first * 5 + last * 3 + key.len() * 11) % 64)
}

pub(super) struct Gaps {
    /// Each in the first free slot from the one that the address of its fields points to.
    shapes: Box<[Shape; SHAPES]>,
    /// The last one at each place.
    short: Vec<Gap>,
    long: Vec<Gap>,
}

impl Default for Gaps {
    fn default() -> Self {
        Self { shapes: Box::new([Shape::default(); SHAPES]), short: Vec::new(), long: Vec::new() }
    }
}

impl Gaps {
    /// `None` if there is no room for another.
    #[inline(always)]
    pub fn shape(&mut self, fields: Fields) -> Option<Shape> {
        let slot = fields.as_ptr().addr() / size_of::<&str>() % SHAPES;
        Some(self.shapes[slot]).filter(|shape| ptr::eq(shape.fields, fields)).or_else(|| self.shape_after(slot, fields))
    }

    #[inline(never)]
    fn shape_after(&mut self, slot: usize, fields: Fields) -> Option<Shape> {
        let fits = |shape: Shape| shape.signs == 0 || ptr::eq(shape.fields, fields);
        let slot = (slot..slot + SHAPES).map(|slot| slot % SHAPES).find(|slot| fits(self.shapes[*slot]))?;
        if self.shapes[slot].signs == 0 {
            debug_assert!(!fields.concat().contains(|c: char| c.is_ascii_digit()), "{fields:?}");
            let signs = fields.iter().fold(0, |signs, field| signs | sign(field.as_bytes()));
            self.shapes[slot] = Shape { fields, first_place: self.short.len(), signs };
            self.short.resize_with(self.short.len() + 1 + fields.len(), Gap::default);
            self.long.resize_with(LONG_GAPS, Gap::default);
        }
        Some(self.shapes[slot])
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
    // This leaves all digits alike.
    FxBuildHasher.hash_one((place, &start.map(|byte| byte & 0xF0))) as usize % LONG_GAPS
}
