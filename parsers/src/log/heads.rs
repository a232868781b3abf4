//! The heads of log lines (level, logger and message) that one input has shown, each with what was made of it.

use crate::simd;

/// Longer heads are not looked up.
pub(super) const LONGEST: usize = 128;

/// Nomad has a few hundred messages. Two that share a slot only cost time.
const SLOT_BITS: u32 = 12;

pub(super) struct Heads<T> {
    /// For each hash, a position in `known`, counted from 1. Empty until it is needed.
    slots: Vec<u16>,
    known: Vec<(Box<[u8]>, T)>,
}

impl<T> Default for Heads<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), known: Vec::new() }
    }
}

impl<T: Copy> Heads<T> {
    #[inline(always)]
    pub fn get(&self, head: &[u8]) -> Option<T> {
        let position = usize::from(*self.slots.get(slot(head))?);
        self.known.get(position.wrapping_sub(1)).filter(|(known, _)| **known == *head).map(|(_, value)| *value)
    }

    pub fn insert(&mut self, head: &[u8], value: T) {
        self.slots.resize(1 << SLOT_BITS, 0);
        let position = &mut self.slots[slot(head)];
        if let Some(known) = self.known.get_mut(usize::from(*position).wrapping_sub(1)) {
            *known = (head.into(), value);
        } else {
            self.known.push((head.into(), value));
            *position = self.known.len() as u16;
        }
    }
}

/// Heads differ most in their lengths and ends.
#[inline(always)]
fn slot(head: &[u8]) -> usize {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let end = head.last_chunk().map_or(0, |end| u128::from_le_bytes(*end));
    let mixed = (end as u64).wrapping_mul(ODD).rotate_left(32) ^ (end >> 64) as u64 ^ head.len() as u64;
    (mixed.wrapping_mul(ODD) >> (u64::BITS - SLOT_BITS)) as usize
}

/// The text up to its second colon.
#[inline(always)]
pub(super) fn head_of(text: &[u8; LONGEST]) -> Option<&[u8]> {
    let but_first = |bits: u64| bits & bits.wrapping_sub(1);
    let early = simd::positions_in(text.first_chunk()?, b':');
    if but_first(early) != 0 {
        return Some(&text[..but_first(early).trailing_zeros() as usize]);
    }
    let late = simd::positions_in(text.last_chunk()?, b':');
    let late = if early == 0 { but_first(late) } else { late };
    (late != 0).then(|| &text[..64 + late.trailing_zeros() as usize])
}
