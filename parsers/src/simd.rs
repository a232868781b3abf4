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

/// The number that these are the digits of.
#[inline(always)]
pub(crate) fn eight_digits(bytes: &[u8; 8]) -> Option<u64> {
    const EACH: u64 = u64::from_le_bytes([1; 8]);
    let digits = u64::from_le_bytes(*bytes) ^ (EACH * u64::from(b'0'));
    let are_digits = (digits | digits.wrapping_add(EACH * 6)) & (EACH * 0xF0) == 0;
    are_digits.then(|| {
        let twos = (digits * 10 + (digits >> 8)) & 0x00FF_00FF_00FF_00FF;
        let fours = (twos * 100 + (twos >> 16)) & 0x0000_FFFF_0000_FFFF;
        (fours & 0xFFFF) * 10_000 + (fours >> 32)
    })
}

#[inline(always)]
fn digits(block: u8x16) -> u8x16 {
    let value = block - u8x16::splat(b'0');
    value.min(u8x16::splat(9)).simd_eq(value)
}

/// Both have the same length.
#[inline]
pub(crate) fn differ_only_in_digits(one: &[u8], other: &[u8]) -> bool {
    let are_alike = |(one, other): (&[u8; 16], &[u8; 16])| {
        let (one, other) = (u8x16::from_array(*one), u8x16::from_array(*other));
        one.simd_eq(other).all() || (one.simd_eq(other) | digits(one) & digits(other)).all()
    };
    match one.last_chunk().zip(other.last_chunk()) {
        Some(ends) => one.as_chunks().0.iter().zip(other.as_chunks().0).all(are_alike) && are_alike(ends),
        None => {
            one.iter().zip(other).all(|(one, other)| one == other || one.is_ascii_digit() && other.is_ascii_digit())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eight_digits_are_read_and_no_other_byte_is_taken_for_one() {
        for (at, byte) in (0..8).flat_map(|at| (0..=u8::MAX).map(move |byte| (at, byte))) {
            let mut bytes = *b"90817263";
            bytes[at] = byte;
            let expected =
                str::from_utf8(&bytes).ok().filter(|_| byte.is_ascii_digit()).and_then(|text| text.parse().ok());
            assert_eq!(eight_digits(&bytes), expected, "{bytes:?}");
        }
    }

    #[test]
    fn only_a_digit_may_take_the_place_of_another() {
        for (len, at) in [3, 16, 37].into_iter().flat_map(|len| (0..len).map(move |at| (len, at))) {
            let (known, mut other) = (vec![b'5'; len], vec![b'5'; len]);
            for byte in 0..=u8::MAX {
                other[at] = byte;
                let alike = [differ_only_in_digits(&known, &other), differ_only_in_digits(&other, &known)];
                assert_eq!(alike, [byte.is_ascii_digit(); 2], "{other:?}");
            }
        }
    }
}
