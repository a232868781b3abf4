//! Finds the end of a JSON string or container without reading what is in it.

use wide::u8x16;

use crate::simd::{find_either, marks, positions_in};

/// For a string whose text starts at `from`: the offset of its closing quote, and whether it has escapes.
#[inline(always)]
pub(super) fn closing_quote(bytes: &[u8], mut from: usize) -> Option<(usize, bool)> {
    let mut has_escapes = false;
    loop {
        from += find_either(bytes.get(from..)?, b'"', b'\\')?;
        if bytes[from] == b'"' {
            return Some((from, has_escapes));
        }
        (from, has_escapes) = (from + 2, true);
    }
}

/// One bit for each of 64 bytes.
struct Marks {
    quotes: u64,
    escapes: u64,
    openers: u64,
    closers: u64,
}

impl Marks {
    #[inline(always)]
    fn of(bytes: &[u8; 64]) -> Self {
        // `[` and `]` differ from `{` and `}` in this bit only.
        const SQUARE: u8 = 0x20;
        let brackets = |curly| marks(bytes, |part| (part | u8x16::splat(SQUARE)).simd_eq(u8x16::splat(curly)));
        Self {
            quotes: positions_in(bytes, b'"'),
            escapes: positions_in(bytes, b'\\'),
            openers: brackets(b'{'),
            closers: brackets(b'}'),
        }
    }

    #[cold]
    fn of_last(bytes: &[u8]) -> Self {
        let mut padded = [b' '; 64];
        padded[..bytes.len()].copy_from_slice(bytes);
        Self::of(&padded)
    }
}

/// For an object or array that opens at `from`: the offset after the bracket that closes it.
pub(super) fn container_end(bytes: &[u8], mut from: usize) -> Option<usize> {
    let (mut depth, mut in_string) = (0_i64, 0_u64);
    while let Some(rest) = bytes.get(from..).filter(|rest| !rest.is_empty()) {
        let Marks { quotes, escapes, openers, closers } =
            if let Some(block) = rest.first_chunk() { Marks::of(block) } else { Marks::of_last(rest) };
        // The bits hold up to the first backslash. The next block starts after what that escapes.
        let sure = escapes.wrapping_sub(1) & !escapes;
        let inside = [1, 2, 4, 8, 16, 32].iter().fold(quotes & sure, |bits, shift| bits ^ bits << shift) ^ in_string;
        let mut brackets = (openers | closers) & sure & !inside;
        while brackets != 0 {
            let at = brackets.trailing_zeros();
            depth += 2 * (openers >> at & 1) as i64 - 1;
            if depth <= 0 {
                return Some(from + at as usize + 1);
            }
            brackets &= brackets - 1;
        }
        in_string = (inside >> 63).wrapping_neg();
        if escapes == 0 {
            from += 64;
        } else {
            std::hint::cold_path();
            from += escapes.trailing_zeros() as usize + 2;
        }
    }
    None
}
