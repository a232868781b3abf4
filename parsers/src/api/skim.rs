//! Finds the end of a JSON string or container without reading what is in it, sixteen bytes at a time.

use wide::u8x16;

/// One bit for each of the next sixteen bytes that is `wanted`, once `ignored_bits` are set in it.
#[inline]
fn positions(block: u8x16, ignored_bits: u8, wanted: u8) -> u32 {
    (block | u8x16::splat(ignored_bits)).simd_eq(u8x16::splat(wanted)).to_bitmask()
}

/// The sixteen bytes from `at`, with spaces past the end.
#[inline]
fn block_at(bytes: &[u8], at: usize) -> u8x16 {
    let rest = bytes.get(at..).unwrap_or_default();
    u8x16::from_array(rest.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [b' '; 16];
        padded[..rest.len()].copy_from_slice(rest);
        padded
    }))
}

/// For a string whose text starts at `from`: the offset of its closing quote, and whether it has escapes.
#[inline]
pub(super) fn closing_quote(bytes: &[u8], mut from: usize) -> Option<(usize, bool)> {
    let mut has_escapes = false;
    while from < bytes.len() {
        let block = block_at(bytes, from);
        let stops = positions(block, 0, b'"') | positions(block, 0, b'\\');
        if stops == 0 {
            from += 16;
            continue;
        }
        from += stops.trailing_zeros() as usize;
        if bytes[from] == b'"' {
            return Some((from, has_escapes));
        }
        (from, has_escapes) = (from + 2, true);
    }
    None
}

/// For an object or array that opens at `from`: the offset after the bracket that closes it.
pub(super) fn container_end(bytes: &[u8], mut from: usize) -> Option<usize> {
    // `[` and `]` differ from `{` and `}` in this bit only.
    const SQUARE: u8 = 0x20;
    let (mut depth, mut in_string) = (0_usize, false);
    while from < bytes.len() {
        let (mut quotes, mut escapes, mut brackets) = (0_u64, 0_u64, 0_u64);
        for part in 0..4 {
            let block = block_at(bytes, from + 16 * part);
            quotes |= u64::from(positions(block, 0, b'"')) << (16 * part);
            escapes |= u64::from(positions(block, 0, b'\\')) << (16 * part);
            brackets |= u64::from(positions(block, SQUARE, b'{') | positions(block, SQUARE, b'}')) << (16 * part);
        }
        // The bits hold up to the first backslash. The next block starts after what that escapes.
        let sure = escapes.wrapping_sub(1) & !escapes;
        let inside = [1, 2, 4, 8, 16, 32].iter().fold(quotes & sure, |bits, shift| bits ^ bits << shift)
            ^ if in_string { u64::MAX } else { 0 };
        brackets &= sure & !inside;
        while brackets != 0 {
            let at = from + brackets.trailing_zeros() as usize;
            depth = if bytes[at] | SQUARE == b'{' { depth + 1 } else { depth.checked_sub(1)? };
            if depth == 0 {
                return Some(at + 1);
            }
            brackets &= brackets - 1;
        }
        in_string = inside >> 63 == 1;
        from += if escapes == 0 { 64 } else { escapes.trailing_zeros() as usize + 2 };
    }
    None
}
