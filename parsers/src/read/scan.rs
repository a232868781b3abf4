//! The part of reading that needs no other chunk.

use std::ops::Range;

use super::without_ending;
use crate::Limits;
use crate::api::{ApiReader, Document, Outcome, Stretch};
use crate::gather::{Flaw, Gather};
use crate::line::{Line, offset_in};
use crate::log;
use crate::time::TimeReader;
use crate::wrap::{self, Peeled};

/// A chunk whose self-contained records have been read.
pub struct Scanned {
    /// Valid UTF-8.
    pub(super) bytes: Vec<u8>,
    pub(super) gathered: Gather,
    pub(super) leftovers: Vec<Leftover>,
    /// A record was read after the last leftover.
    pub(super) ends_in_record: bool,
}

/// Consecutive lines that are left to the reader.
pub(super) struct Leftover {
    pub range: Range<usize>,
    pub first_line: u64,
    /// How many observations come before them.
    pub position: usize,
    /// A record was read just before them.
    pub after_record: bool,
}

/// A log record that waits for the next line to show whether it is complete.
struct Held<'a> {
    range: Range<usize>,
    number: u64,
    written: &'a str,
    found: Found<'a>,
    /// The line before it is a record too, and so has nothing to add to it.
    follows_record: bool,
}

enum Found<'a> {
    Bare(log::Record<'a>),
    Wrapped(log::Record<'a>, Peeled<'a>),
    /// The record borrows from the decoded text, so it is parsed again.
    Decoded(Peeled<'a>),
}

#[derive(Default)]
struct Scanner {
    out: Gather,
    api: ApiReader,
    times: TimeReader,
    outer_times: TimeReader,
    leftovers: Vec<Leftover>,
    after_record: bool,
}

/// Reads the self-contained records among whole lines, the first of which has the number `first_line`.
pub fn scan(bytes: Vec<u8>, first_line: u64, limits: Limits) -> Scanned {
    let Ok(text) = simdutf8::basic::from_utf8(&bytes) else {
        return scan(String::from_utf8_lossy(&bytes).into_owned().into_bytes(), first_line, limits);
    };
    let mut scanner = Scanner::default();
    let coloured = memchr::memchr(0x1b, text.as_bytes()).is_some();
    let mut held: Option<Held<'_>> = None;
    let unterminated = (!text.is_empty() && !text.ends_with('\n')).then_some(text.len());
    let mut start = 0;
    for (end, number) in memchr::memchr_iter(b'\n', text.as_bytes()).chain(unterminated).zip(first_line..) {
        let (range, written) = (start..end, without_ending(&text[start..end]));
        start = end + 1;
        let peeled = match log::timed(written, &mut scanner.times) {
            _ if written.len() > limits.max_record => Peeled { partial: true, ..Peeled::default() },
            Some(record) if !coloured || !written.contains('\x1b') => {
                let follows_record = held.is_some();
                scanner.release(held.replace(Held {
                    range,
                    number,
                    written,
                    found: Found::Bare(record),
                    follows_record,
                }));
                continue;
            }
            _ if written.starts_with("{\"Events\"") || written.starts_with("{\"Index\"") => {
                Peeled { text: written.into(), ..Peeled::default() }
            }
            _ => wrap::peel(written, &mut scanner.outer_times),
        };
        if peeled.foreign && held.is_none() {
            scanner.out.tally.skipped += 1;
            continue;
        }
        match scanner.find_record(peeled, number, written) {
            Ok(found) => {
                let follows_record = held.is_some();
                scanner.release(held.replace(Held { range, number, written, found, follows_record }));
            }
            Err(peeled) => {
                if let Some(held) = held.take() {
                    scanner.leave(held.range, held.number);
                }
                if peeled.partial || !scanner.json_line(&peeled, number, written) {
                    scanner.leave(range, number);
                }
            }
        }
    }
    if let Some(held) = held {
        scanner.leave(held.range, held.number);
    }
    Scanned { gathered: scanner.out, leftovers: scanner.leftovers, ends_in_record: scanner.after_record, bytes }
}

impl Scanner {
    /// A log record that has a time, and so needs nothing from the line before it.
    fn find_record<'a>(&mut self, peeled: Peeled<'a>, number: u64, written: &'a str) -> Result<Found<'a>, Peeled<'a>> {
        if peeled.partial || peeled.foreign || peeled.has_several_lines() {
            return Err(peeled);
        }
        let is_timed = |record: &log::Record<'_>| record.time.or(peeled.outer_time).is_some();
        if let std::borrow::Cow::Borrowed(text) = peeled.text {
            let line =
                Line { number, written, text, outer_time: peeled.outer_time, host: peeled.host.as_ref().map(|_| "") };
            match log::find(&line, &mut self.times).filter(is_timed) {
                Some(record) => Ok(Found::Wrapped(record, peeled)),
                None => Err(peeled),
            }
        } else if log::find(&peeled.line(number, written), &mut self.times).filter(is_timed).is_some() {
            Ok(Found::Decoded(peeled))
        } else {
            Err(peeled)
        }
    }

    /// Reads a held record, now that another record follows it.
    fn release(&mut self, held: Option<Held<'_>>) {
        let Some(Held { range, number, written, found, follows_record }) = held else { return };
        if !follows_record {
            return self.leave(range, number);
        }
        let (record, peeled) = match &found {
            Found::Bare(record) => (Some(*record), None),
            Found::Wrapped(record, peeled) => (Some(*record), Some(peeled)),
            Found::Decoded(peeled) => (log::find(&peeled.line(number, written), &mut self.times), Some(peeled)),
        };
        if peeled.is_some_and(|peeled| peeled.filtered) {
            self.out.tally.flaw(Flaw::Filtered, number);
        }
        if let Some(record) = record {
            record.read(
                &peeled.map_or(Line::bare(number, written), |peeled| peeled.line(number, written)),
                &mut self.out,
            );
        }
        self.after_record = true;
    }

    fn json_line(&mut self, peeled: &Peeled<'_>, number: u64, written: &str) -> bool {
        let read = !peeled.foreign
            && !peeled.filtered
            && !peeled.has_several_lines()
            && read_json_line(&peeled.line(number, written), &mut self.api, &mut self.out);
        self.after_record |= read;
        read
    }

    fn leave(&mut self, range: Range<usize>, number: u64) {
        self.out.forget_last_hints();
        match self.leftovers.last_mut() {
            Some(last) if last.range.end + 1 == range.start => last.range.end = range.end,
            _ => {
                let (position, after_record) = (self.out.observations.len(), std::mem::take(&mut self.after_record));
                self.leftovers.push(Leftover { range, first_line: number, position, after_record });
            }
        }
    }
}

/// Reads a line that is one of Nomad's objects and nothing else. An indented one may be part of something larger.
pub(super) fn read_json_line(line: &Line<'_>, api: &mut ApiReader, out: &mut Gather) -> bool {
    let text = line.text.trim_ascii_end();
    let stretches = &[Stretch { offset: 0, line: line.number, column: offset_in(line.written, text).unwrap_or(0) }];
    text.starts_with('{')
        && text.ends_with('}')
        && api.read(Document { text, stretches, truncated: false }, out) == Outcome::Read
}
