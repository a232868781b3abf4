//! What stood between the wanted members of the last object of each type. One program wrote them all, so the next
//! object mostly has the same bytes there, and comparing those is far cheaper than parsing them.

use rustc_hash::FxHashMap;

use crate::simd;

/// A longer gap is unlikely to come again.
const LONGEST: usize = 1024;

/// The names of the members that a struct wants. They also tell the structs apart.
pub(super) type Fields = &'static [&'static str];

/// The text from the end of one wanted value, or from the opening brace, to the start of the next or past the closing
/// brace.
#[derive(Default)]
pub(super) struct Gap {
    text: Vec<u8>,
    /// The position among the fields of the member that it leads to.
    next: Option<usize>,
}

impl Gap {
    /// Its length and what it leads to, if `text` starts with it.
    #[inline(always)]
    pub fn at_start_of(&self, text: &[u8]) -> Option<(usize, Option<usize>)> {
        simd::strip_prefix(text, &self.text).filter(|_| !self.text.is_empty()).map(|_| (self.text.len(), self.next))
    }

    pub fn remember(&mut self, text: &[u8], next: Option<usize>) {
        if text.len() <= LONGEST {
            text.clone_into(&mut self.text);
            self.next = next;
        }
    }
}

#[derive(Default)]
pub(super) struct Gaps {
    firsts: FxHashMap<(usize, usize), usize>,
    pub all: Vec<Gap>,
}

impl Gaps {
    /// Where a struct's gaps are in `all`: that after its opening brace, then that after each field.
    #[inline]
    pub fn first_of(&mut self, fields: Fields) -> usize {
        let key = (fields.as_ptr().addr(), fields.len());
        self.firsts.get(&key).copied().unwrap_or_else(|| {
            let first = self.all.len();
            self.all.resize_with(first + 1 + fields.len(), Gap::default);
            self.firsts.insert(key, first);
            first
        })
    }
}
