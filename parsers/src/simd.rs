//! Searches of short texts, sixteen bytes at a time. They are inlined, since a call to memchr costs more than they do.

use wide::u8x16;

/// The offset of the first byte that is `one` or `other`.
#[inline(always)]
pub(crate) fn find_either(bytes: &[u8], one: u8, other: u8) -> Option<usize> {
    let mut at = 0;
    while let Some(block) = bytes[at..].first_chunk() {
        let block = u8x16::from_array(*block);
        let found = (block.simd_eq(u8x16::splat(one)) | block.simd_eq(u8x16::splat(other))).to_bitmask();
        if found != 0 {
            return Some(at + found.trailing_zeros() as usize);
        }
        at += 16;
    }
    bytes[at..].iter().position(|byte| *byte == one || *byte == other).map(|found| at + found)
}

#[inline(always)]
pub(crate) fn find(bytes: &[u8], wanted: u8) -> Option<usize> {
    find_either(bytes, wanted, wanted)
}

/// One bit for each of the 64 bytes that is `wanted`.
#[inline(always)]
pub(crate) fn positions_in(bytes: &[u8; 64], wanted: u8) -> u64 {
    marks(bytes, |part| part.simd_eq(u8x16::splat(wanted)))
}

/// One bit for each of the 64 bytes that passes the test.
#[inline(always)]
pub(crate) fn marks(bytes: &[u8; 64], test: impl Fn(u8x16) -> u8x16) -> u64 {
    let parts = bytes.as_chunks().0;
    let bits = |part: usize| u64::from(test(u8x16::from_array(parts[part])).to_bitmask()) << (16 * part);
    bits(0) | bits(1) | bits(2) | bits(3)
}

/// The slice's own `strip_prefix`, with no call to memcmp for a short one.
#[inline(always)]
pub(crate) fn strip_prefix<'a>(bytes: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    #[inline(always)]
    fn same_ends<const N: usize>(one: &[u8], other: &[u8]) -> bool {
        one.first_chunk::<N>() == other.first_chunk() && one.last_chunk::<N>() == other.last_chunk()
    }
    let (start, rest) = bytes.split_at_checked(prefix.len())?;
    let is_same = match prefix.len() {
        0 => true,
        4..8 => same_ends::<4>(start, prefix),
        8..16 => same_ends::<8>(start, prefix),
        16..=32 => same_ends::<16>(start, prefix),
        _ => start == prefix,
    };
    is_same.then_some(rest)
}

/// How many of the first sixteen bytes in a row are lower-case letters or `_`. Zero if there are fewer.
#[inline(always)]
pub(crate) fn lower_case_prefix(bytes: &[u8]) -> usize {
    let Some(block) = bytes.first_chunk().copied().map(u8x16::from_array) else { return 0 };
    let letters = block.max(u8x16::splat(b'a')).min(u8x16::splat(b'z')).simd_eq(block);
    (letters | block.simd_eq(u8x16::splat(b'_'))).to_bitmask().trailing_ones() as usize
}
