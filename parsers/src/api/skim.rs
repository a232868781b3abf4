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

/// One bit for each of 64 bytes: the quotes, and the bytes that may be brackets or backslashes.
#[inline(always)]
fn quotes_and_signs(bytes: &[u8; 64]) -> (u64, u64) {
    // `[\]` differ from `{|}` in this bit only, and each three are neighbours.
    const SQUARE: u8 = 0x20;
    let is_sign = |part: u8x16| {
        let past_opener = (part | u8x16::splat(SQUARE)) - u8x16::splat(b'{');
        past_opener.min(u8x16::splat(2)).simd_eq(past_opener)
    };
    (positions_in(bytes, b'"'), marks(bytes, is_sign))
}

/// How each sign changes the depth, by its last two bits. `|` changes nothing.
const STEPS: [i64; 4] = [0, -1, 0, 1];

/// For an object or array that opens at `from`: the offset after the bracket that closes it.
pub(super) fn container_end(bytes: &[u8], mut from: usize) -> Option<usize> {
    let (mut depth, mut in_string) = (0, 0_u64);
    let mut padded;
    'blocks: while let Some(rest) = bytes.get(from..).filter(|rest| !rest.is_empty()) {
        let block = if let Some(block) = rest.first_chunk() {
            block
        } else {
            std::hint::cold_path();
            padded = [b' '; 64];
            padded[..rest.len()].copy_from_slice(rest);
            &padded
        };
        let (quotes, mut signs) = quotes_and_signs(block);
        // This holds up to the first backslash.
        let inside = [1, 2, 4, 8, 16, 32].iter().fold(quotes, |bits, shift| bits ^ bits << shift) ^ in_string;
        while signs != 0 {
            let at = signs.trailing_zeros() as usize;
            let (sign, is_inside) = (block[at % 64], inside >> at & 1);
            if sign == b'\\' {
                std::hint::cold_path();
                (from, in_string) = (from + at + 2, is_inside.wrapping_neg());
                continue 'blocks;
            }
            depth += STEPS[usize::from(sign % 4)] & (is_inside as i64 - 1);
            if depth <= 0 {
                return Some(from + at + 1);
            }
            signs &= signs - 1;
        }
        (from, in_string) = (from + 64, (inside >> 63).wrapping_neg());
    }
    None
}
