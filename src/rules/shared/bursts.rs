//! Things that happen again and again within a short time.

use std::ops::Range;

use nforensics_parsers::time::{Nanos, Time};

use super::near;

/// The last stretch of `items`, which are in time order, in which `least` of them keep falling within `window`.
pub(crate) fn last_burst<T>(items: &[T], nanos: impl Fn(&T) -> Nanos, least: usize, window: Nanos) -> Option<&[T]> {
    let least = least.max(1);
    let mut burst: Option<Range<usize>> = None;
    for (from, together) in items.windows(least).enumerate() {
        if nanos(&together[least - 1]) - nanos(&together[0]) <= window {
            let goes_on = |burst: &Range<usize>| from < burst.end || least == 1;
            burst = Some(burst.filter(goes_on).map_or(from, |burst| burst.start)..from + least);
        }
    }
    burst.map(|burst| &items[burst])
}

/// The longest stretch of `items`, which are in time order, that fits into `window`.
pub(crate) fn densest<T>(items: &[T], window: Nanos, time: impl Fn(&T) -> Option<Time>) -> &[T] {
    let (mut best, mut from) = (0..0, 0);
    for (at, item) in items.iter().enumerate() {
        while from < at && !near(time(&items[from]), time(item), window) {
            from += 1;
        }
        if at + 1 - from > best.len() {
            best = from..at + 1;
        }
    }
    &items[best]
}

/// The few of a long series that are worth citing: the first and the last two.
pub(crate) fn sample<T>(items: &[T]) -> impl Iterator<Item = &T> {
    items.iter().take(1).chain(items.iter().skip(items.len().saturating_sub(2).max(1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_needs_enough_items_within_the_window() {
        let burst = |times: &[Nanos]| last_burst(times, |time| *time, 3, 10).map(<[_]>::to_vec);
        assert_eq!(burst(&[0, 6, 11, 17]), None);
        assert_eq!(burst(&[0, 5, 10, 15, 40]), Some(vec![0, 5, 10, 15]));
        assert_eq!(burst(&[0, 1, 2, 50, 51, 52]), Some(vec![50, 51, 52]));
    }

    #[test]
    fn a_sample_repeats_nothing() {
        let of = |items: &[u8]| sample(items).copied().collect::<Vec<_>>();
        assert_eq!([of(&[1]), of(&[1, 2]), of(&[1, 2, 3, 4, 5])], [vec![1], vec![1, 2], vec![1, 4, 5]]);
    }
}
