//! Passes over the log lines that say nothing, which are nine in ten at TRACE, without parsing them.
//!
//! Such a line begins like the record before it but for its seconds, and its head is one that the parser has judged
//! before. So it is a record too, and adds only to the counts.

use std::ops::Range;

use super::heads::{self, Heads, head_of};
use super::messages::Says;
use super::{Body, Record, Writer, messages, requests};
use crate::gather::{Format, Gather};
use crate::line::{Line, offset_in};
use crate::neighbours::Tag;
use crate::simd;
use crate::time::{MILLISECOND, MINUTE, Nanos, Time};

#[derive(Default)]
pub struct QuietLines {
    heads: Heads<(Says, Writer)>,
    /// The last run stopped at a head that is not known.
    wants_next: bool,
}

/// Quiet lines in a row. Their times rise from the record's before them, so the last one's stands for all.
pub struct Run {
    pub lines: u64,
    /// How many of them any HashiCorp agent could have written.
    unattributed: u64,
    /// The next line may continue this one, so it is counted by itself.
    pub last: QuietLine,
    pub last_range: Range<usize>,
}

#[derive(Clone, Copy)]
pub struct QuietLine {
    time: Time,
    is_unattributed: bool,
}

impl Run {
    pub fn count_all_but_last(&self, out: &mut Gather) {
        let unattributed = self.unattributed - u64::from(self.last.is_unattributed);
        out.tally.unattributed += unattributed;
        out.tally.count(Format::AgentLog, self.lines - 1 - unattributed);
    }
}

impl QuietLine {
    pub fn count(self, out: &mut Gather) {
        out.tally.unattributed += u64::from(self.is_unattributed);
        out.tally.count(Format::AgentLog, u64::from(!self.is_unattributed));
        out.tally.cover(self.time);
    }
}

impl QuietLines {
    /// The quiet lines of `text` from `start` on, which follows the line of `record`.
    pub fn after(
        &mut self,
        record: &Record<'_>,
        line: &Line<'_>,
        (text, mut start): (&str, usize),
        max_record: usize,
        out: &mut Gather,
    ) -> Option<Run> {
        let (opening, first) = Opening::of(record, line)?;
        if std::mem::take(&mut self.wants_next) {
            self.learn(record, line, opening.len);
        }
        let (mut lines, mut unattributed, mut last) = (0, 0, (start, first, false));
        while let Some(rest) = text.as_bytes().get(start..)
            && let Some(seconds) = opening.seconds_in(rest).filter(|seconds| *seconds >= last.1)
            && let Some(head) = rest.get(opening.len..).and_then(<[u8]>::first_chunk).and_then(head_of)
            && let Some((says @ (Says::Nothing | Says::Seldom), writer)) = self.judged(head)
            && let Some(len) = line_len(rest, opening.len + head.len()).filter(|len| *len <= max_record)
            && (says == Says::Nothing || requests::only_reads(&text[start..start + len]))
        {
            last = (start, seconds, writer == Writer::Unknown);
            (lines, unattributed, start) = (lines + 1, unattributed + u64::from(last.2), start + len + 1);
        }
        if lines == 0 || may_reveal_zone(record, line, out) {
            return None;
        }
        let (last_start, seconds, is_unattributed) = last;
        let time = record.time?.plus(seconds.nanos() - first.nanos());
        Some(Run { lines, unattributed, last: QuietLine { time, is_unattributed }, last_range: last_start..start - 1 })
    }

    #[inline(always)]
    fn judged(&mut self, head: &[u8]) -> Option<(Says, Writer)> {
        self.heads.get(head).or_else(|| {
            self.wants_next = true;
            None
        })
    }

    #[inline(never)]
    fn learn(&mut self, record: &Record<'_>, line: &Line<'_>, head_start: usize) {
        let mut padded = [0; heads::LONGEST];
        padded.iter_mut().zip(&line.written.as_bytes()[head_start..]).for_each(|(place, byte)| *place = *byte);
        let Some(head) = head_of(&padded) else { return };
        // With a source location in it, a head stops short of the message.
        let headline = record.headline();
        let is_whole =
            offset_in(line.written, headline).is_some_and(|at| at + headline.len() == head_start + head.len());
        let writer = record.writer(Tag::Unknown);
        // A neighbour's line shows who wrote the lines after it.
        let may_be_quiet = is_whole && !matches!(writer, Writer::Neighbour(_));
        self.heads.insert(head, (if may_be_quiet { messages::says(record) } else { Says::Something }, writer));
    }
}

/// What comes before the head of a line, such as `    2024-06-11T09:14:02.118+0200 [`.
struct Opening<'a> {
    len: usize,
    /// The indentation and any wrapper.
    prefix: &'a [u8],
    minute: &'a [u8; 16],
    /// The rest, as in `:00.000+0200 [`, with its first byte lowest.
    end: u128,
    /// The bits of `end` that no line may differ in.
    fixed: u128,
}

/// The digits of `:02.118`, with the first byte highest so that they compare as times do.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Seconds(u64);

impl Seconds {
    /// The bits that hold the value of a digit.
    const VALUES: u64 = u64::from_le_bytes([0, 0xf, 0xf, 0, 0xf, 0xf, 0xf, 0]);
    /// What makes a digit that is too large overflow those bits.
    const HEADROOM: u64 = u64::from_le_bytes([0, 0xf - 5, 0xf - 9, 0, 0xf - 9, 0xf - 9, 0xf - 9, 0]);

    fn nanos(self) -> Nanos {
        let [_, tens, ones, _, tenths, hundredths, thousandths, _] = self.0.to_be_bytes().map(Nanos::from);
        (tens * 10_000 + ones * 1_000 + tenths * 100 + hundredths * 10 + thousandths) * MILLISECOND
    }
}

impl<'a> Opening<'a> {
    /// Only of a record whose time has hclog's three decimals.
    fn of(record: &Record<'_>, line: &Line<'a>) -> Option<(Self, Seconds)> {
        let (written, stamp) = (line.written.as_bytes(), record.stamp.as_bytes());
        // Behind an unknown prefix, what makes a line a record may depend on all of it.
        let is_plain = matches!(record.body, Body::Text(_)) && line.text.trim_ascii_start().as_ptr() == stamp.as_ptr();
        let (prefix, rest) = written.split_at(offset_in(line.written, record.stamp).filter(|_| is_plain)?);
        let (minute, rest) = rest.split_first_chunk()?;
        let (end, end_len) = (rest.first_chunk::<16>()?, stamp.len() + " [".len() - minute.len());
        if !matches!(
            end,
            [
                b':',
                b'0'..=b'9',
                b'0'..=b'9',
                b'.',
                b'0'..=b'9',
                b'0'..=b'9',
                b'0'..=b'9',
                b'Z' | b'+' | b'-' | b' ',
                ..
            ]
        ) {
            return None;
        }
        let fixed = u128::MAX >> (8 * end.len().checked_sub(end_len)?) & !u128::from(Seconds::VALUES);
        let len = prefix.len() + minute.len() + end_len;
        let opening = Self { len, prefix, minute, end: u128::from_le_bytes(*end) & fixed, fixed };
        opening.seconds_in(written).map(|seconds| (opening, seconds))
    }

    /// If the line opens in this way.
    #[inline(always)]
    fn seconds_in(&self, line: &[u8]) -> Option<Seconds> {
        let (minute, rest) = simd::strip_prefix(line, self.prefix)?.split_first_chunk()?;
        let end = u128::from_le_bytes(*rest.first_chunk()?);
        let digits = end as u64 & Seconds::VALUES;
        let are_digits = (digits + Seconds::HEADROOM) & !Seconds::VALUES == 0;
        (minute == self.minute && end & self.fixed == self.end && are_digits).then_some(Seconds(digits.swap_bytes()))
    }
}

/// The offset of the first line break, which is not before `from`. Nothing is known of a line that lacks it.
#[inline(always)]
fn line_len(text: &[u8], mut from: usize) -> Option<usize> {
    loop {
        let breaks = simd::positions_in(text.get(from..)?.first_chunk()?, b'\n');
        if breaks != 0 {
            return Some(from + breaks.trailing_zeros() as usize);
        }
        from += 64;
    }
}

/// Whether a later line of the same minute could show the zone of a clock where this one does not.
fn may_reveal_zone(record: &Record<'_>, line: &Line<'_>, out: &mut Gather) -> bool {
    let Some((own, outer)) = record.time.zip(line.outer_time) else { return false };
    let mut shows_zone = |own: Time| match record.offset {
        Some(_) => out.zones.offset_between(outer, own).is_some(),
        None => out.zones.offset_between(own, outer).is_some(),
    };
    !shows_zone(own) && shows_zone(own.plus(MINUTE))
}
