//! The part of reading that needs no other chunk.

use std::mem::take;
use std::ops::Range;

use super::without_ending;
use crate::Limits;
use crate::api::{ApiReader, Document, Outcome, SeenByAll, Stretch};
use crate::facts::{Observation, Packer};
use crate::gather::{Flaw, Format, Gather, Reply, Tally};
use crate::line::{Line, offset_in};
use crate::log;
use crate::neighbours::Tag;
use crate::time::TimeReader;
use crate::wrap::{self, Peeled};

/// A chunk whose self-contained records have been read.
pub struct Scanned {
    /// Valid UTF-8.
    pub(super) bytes: Vec<u8>,
    pub(super) first_line: u64,
    pub(super) observations: Vec<Observation>,
    pub(super) tally: Tally,
    pub(super) leftovers: Vec<Leftover>,
    /// What was read after the last leftover.
    pub(super) ends_in: Passed,
}

/// What the scan read between two leftovers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Passed {
    Nothing,
    /// Records that Consul could have written too.
    Records,
    NomadsRecords,
}

/// Consecutive lines that are left to the reader.
pub(super) struct Leftover {
    pub range: Range<usize>,
    pub first_line: u64,
    /// How many observations come before them.
    pub position: usize,
    /// What was read just before them.
    pub after: Passed,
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
    Quiet(log::QuietLine),
}

/// Reads chunks of one input, in their order, though not necessarily all. It leaves out much of what an earlier chunk
/// of its own has said.
#[derive(Default)]
pub struct Scanner {
    out: Gather,
    api: ApiReader,
    quiet: log::QuietLines,
    packer: Packer,
    times: TimeReader,
    outer_times: TimeReader,
    leftovers: Vec<Leftover>,
    after_record: bool,
    after_object: bool,
    /// How many of Nomad's log records the chunk had up to the last leftover.
    nomads_before: u64,
}

impl Scanner {
    /// One of several for an input, which spare one another work.
    pub fn beside(others: SeenByAll) -> Self {
        Self { api: ApiReader::beside(others), ..Self::default() }
    }

    /// Reads the self-contained records among whole lines, the first of which has the number `first_line`.
    pub fn scan(&mut self, bytes: Vec<u8>, first_line: u64, limits: Limits) -> Scanned {
        let Ok(text) = simdutf8::basic::from_utf8(&bytes) else {
            return self.scan(String::from_utf8_lossy(&bytes).into_owned().into_bytes(), first_line, limits);
        };
        self.scan_lines(text, first_line, limits);
        self.out.forget_last_hints();
        self.packer.pack(&mut self.out.observations);
        let ends_in = self.passed();
        self.nomads_before = 0;
        Scanned {
            bytes,
            first_line,
            observations: self.out.observations.drain(..).collect(),
            tally: take(&mut self.out.tally),
            leftovers: take(&mut self.leftovers),
            ends_in,
        }
    }

    fn scan_lines(&mut self, text: &str, first_line: u64, limits: Limits) {
        let mut held: Option<Held<'_>> = None;
        let (mut start, mut number) = (0, first_line - 1);
        while start < text.len() {
            let (len, is_coloured) = line_len(&text.as_bytes()[start..]);
            let (range, written) = (start..start + len, without_ending(&text[start..start + len]));
            (start, number) = (range.end + 1, number + 1);
            let follows_record = held.is_some();
            let found = match log::timed(written, &mut self.times) {
                _ if written.len() > limits.max_record => Err(Peeled { partial: true, ..Peeled::default() }),
                Some(record) if !is_coloured => Ok(Found::Bare(record)),
                _ if written.starts_with("{\"Events\"") || written.starts_with("{\"Index\"") => {
                    Err(Peeled { text: written.into(), ..Peeled::default() })
                }
                _ => {
                    let peeled = wrap::peel(written, &mut self.outer_times);
                    self.find_record(peeled, number, written)
                }
            };
            match found {
                Ok(found) => {
                    self.release(held.as_ref());
                    let record = held.insert(Held { range, number, written, found, follows_record });
                    if let Some(last) = self.pass_quiet_lines(record, text, limits) {
                        (start, number) = (last.range.end + 1, last.number);
                        held = Some(last);
                    }
                }
                Err(peeled)
                    if !follows_record && peeled.tag.pass_over(&peeled.text, &mut self.times, &mut self.out) => {}
                Err(peeled) => {
                    if let Some(held) = held.take() {
                        self.leave(held.range, held.number);
                    }
                    if peeled.partial || !self.json_line(&peeled, number, written) {
                        self.leave(range, number);
                    }
                }
            }
        }
        if let Some(held) = held {
            self.leave(held.range, held.number);
        }
    }

    /// If quiet lines follow the held record: reads it, counts them, and gives the last of them to be held instead.
    fn pass_quiet_lines<'a>(&mut self, held: &Held<'a>, text: &'a str, limits: Limits) -> Option<Held<'a>> {
        let (record, line, tag) = match &held.found {
            Found::Bare(record) => (record, Line::bare(held.number, held.written), Tag::Unknown),
            Found::Wrapped(record, peeled) if !peeled.filtered => {
                (record, peeled.line(held.number, held.written), peeled.tag)
            }
            _ => return None,
        };
        let following = (text, held.range.end + 1);
        let run = self.quiet.after(record, &line, following, limits.max_record, &mut self.out)?;
        // The run counts on the record before it to show the zone, which a neighbour's does not.
        record.own_writer(tag)?;
        self.release(Some(held));
        run.count_all_but_last(&mut self.out);
        self.after_record |= run.lines > 1;
        let (number, found) = (held.number + run.lines, Found::Quiet(run.last));
        Some(Held { range: run.last_range, number, written: "", found, follows_record: true })
    }

    /// A log record that has a time, and so needs nothing from the line before it.
    fn find_record<'a>(&mut self, peeled: Peeled<'a>, number: u64, written: &'a str) -> Result<Found<'a>, Peeled<'a>> {
        if peeled.partial || peeled.tag.is_foreign() || peeled.has_several_lines() {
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
    #[inline(always)]
    fn release(&mut self, held: Option<&Held<'_>>) {
        let Some(held) = held else { return };
        let is_read = match &held.found {
            _ if !held.follows_record => false,
            Found::Bare(record) => {
                record.read_alone(Tag::Unknown, &Line::bare(held.number, held.written), &mut self.out)
            }
            Found::Quiet(line) => {
                line.count(&mut self.out);
                true
            }
            Found::Wrapped(record, peeled) => self.read_peeled(record, peeled, held),
            Found::Decoded(peeled) => log::find(&peeled.line(held.number, held.written), &mut self.times)
                .is_some_and(|record| self.read_peeled(&record, peeled, held)),
        };
        if is_read { self.after_record = true } else { self.leave(held.range.clone(), held.number) }
    }

    fn read_peeled(&mut self, record: &log::Record<'_>, peeled: &Peeled<'_>, held: &Held<'_>) -> bool {
        let is_read = record.read_alone(peeled.tag, &peeled.line(held.number, held.written), &mut self.out);
        if is_read && peeled.filtered {
            self.out.tally.flaw(Flaw::Filtered, held.number);
        }
        is_read
    }

    fn json_line(&mut self, peeled: &Peeled<'_>, number: u64, written: &str) -> bool {
        let read = !peeled.tag.is_foreign()
            && !peeled.filtered
            && !peeled.has_several_lines()
            && read_json_line(&peeled.line(number, written), &mut self.api, &mut self.out);
        self.after_object |= read;
        read
    }

    fn leave(&mut self, range: Range<usize>, number: u64) {
        self.out.forget_last_hints();
        match self.leftovers.last_mut() {
            Some(last) if last.range.end + 1 == range.start => last.range.end = range.end,
            _ => {
                let (position, after) = (self.out.observations.len(), self.passed());
                self.leftovers.push(Leftover { range, first_line: number, position, after });
            }
        }
    }

    fn passed(&mut self) -> Passed {
        let nomads = self.out.tally.records_of(Format::AgentLog);
        let has_nomads = std::mem::replace(&mut self.nomads_before, nomads) < nomads;
        match (has_nomads | take(&mut self.after_object), take(&mut self.after_record)) {
            (true, _) => Passed::NomadsRecords,
            (false, true) => Passed::Records,
            (false, false) => Passed::Nothing,
        }
    }
}

/// The length of the first line, and whether it has a colour code.
fn line_len(text: &[u8]) -> (usize, bool) {
    match memchr::memchr2(b'\n', 0x1b, text) {
        Some(at) if text[at] == b'\n' => (at, false),
        Some(at) => (memchr::memchr(b'\n', &text[at..]).map_or(text.len(), |len| at + len), true),
        None => (text.len(), false),
    }
}

/// Reads a line that is one of Nomad's objects and nothing else. An indented one may be part of something larger.
pub(super) fn read_json_line(line: &Line<'_>, api: &mut ApiReader, out: &mut Gather) -> bool {
    let text = line.text.trim_ascii_end();
    let (column, objects) = (offset_in(line.written, text).unwrap_or(0), out.tally.records_of(Format::Api));
    let stretches = &[Stretch { offset: 0, line: line.number, column }];
    let is_read = text.starts_with('{')
        && text.ends_with('}')
        && api.read(Document { text, stretches, truncated: false }, out) == Outcome::Read;
    if out.tally.records_of(Format::Api) > objects {
        let (line, column) = (line.number, column as u64);
        out.tally.replies.push(Reply { line, column, last_line: line, is_list: false });
    }
    is_read
}
