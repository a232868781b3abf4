//! The part of reading that depends on the lines before: records of several lines, pretty JSON, tables and prose.

use super::lines::Lines;
use super::pending::MAX_CONTINUED;
use super::records::Records;
use super::sink::Sink;
use super::without_ending;
use crate::Limits;
use crate::api::Splitter;
use crate::gather::{Flaw, Gather, clip};
use crate::log;
use crate::neighbours::Tag;
use crate::wrap::{self, Peeled, Row, Table};

/// Reads one input, a line at a time.
pub(crate) struct Sequence<S> {
    limits: Limits,
    lines: Lines,
    records: Records<S>,
    table: Option<Table>,
    /// The number of the line on which a row of the table began, and its lines so far.
    open_row: Option<(u64, String)>,
    long_line: Option<LongLine>,
}

/// A line that arrives in pieces.
struct LongLine {
    len: usize,
    is_json: bool,
}

impl<S: Sink> Sequence<S> {
    pub fn new(limits: Limits, sink: S) -> Self {
        let (lines, records) = (Lines::new(limits, 0), Records::new(sink));
        Self { limits, lines, records, table: None, open_row: None, long_line: None }
    }

    pub fn sink(&mut self) -> &mut S {
        &mut self.records.sink
    }

    pub fn out(&mut self) -> &mut Gather {
        &mut self.records.out
    }

    /// Whether the input is an export whose header says how to read each line.
    pub fn has_table(&self) -> bool {
        self.table.is_some()
    }

    /// Takes the next line, less its line feed.
    pub fn line(&mut self, number: u64, written: &str) {
        let written = without_ending(written);
        if written.len() > self.limits.max_record && Splitter::find_start(written).is_none() {
            return self.records.out.tally.flaw(Flaw::RecordTooLong, number);
        }
        if self.table.is_some() {
            self.row(number, written);
        } else if let Some(table) = Table::starting_at(number, written) {
            self.table = Some(table);
        } else {
            self.plain_line(number, written);
        }
        self.records.hand_on();
    }

    fn plain_line(&mut self, number: u64, written: &str) {
        // As in the scan, a record that the agent wrote has no wrapper, whatever its message looks like.
        let peeled = if log::is_bare_record(written, &mut self.records.times) {
            Peeled { text: written.into(), ..Peeled::default() }
        } else {
            wrap::peel(written, &mut self.records.times)
        };
        self.lines.peeled(number, written, peeled, &mut self.records);
    }

    fn row(&mut self, number: u64, written: &str) {
        let (first, row) =
            self.open_row.take().map_or_else(|| (number, written.into()), |(first, row)| (first, row + "\n" + written));
        match self.table.as_ref().map(|table| table.row(&row)) {
            Some(Row::Whole(text, labels)) => {
                let written = row.split('\n').next().unwrap_or("");
                self.lines.decoded(first, written, text.trim_end_matches(['\r', '\n']), &labels, &mut self.records);
            }
            Some(Row::Open) if row.len() <= MAX_CONTINUED => self.open_row = Some((first, row)),
            _ => self.plain_lines(first, &row),
        }
    }

    fn plain_lines(&mut self, first: u64, text: &str) {
        text.split('\n').zip(first..).for_each(|(written, number)| self.plain_line(number, written));
    }

    /// Takes the next piece of a line too long to hold whole. JSON is split into its records as it goes by; of any
    /// other line only the first piece is read.
    pub fn piece(&mut self, number: u64, piece: &str, is_last: bool) {
        let mut long = self.long_line.take().unwrap_or_else(|| {
            let (head, splitter) = (clip(piece, 4096), &self.lines.splitter);
            let is_json = splitter.is_open() && splitter.accepts(head)
                || Splitter::find_start(head).is_some()
                    && !["{\"@level", "{\"@caller"].iter().any(|it| head.contains(it));
            if is_json {
                self.lines.flush_pending(&mut self.records);
            } else {
                self.line(number, clip(piece, MAX_CONTINUED));
            }
            LongLine { len: 0, is_json }
        });
        if long.is_json {
            self.lines.feed_json(piece, (number, long.len), long.len > 0, &mut self.records);
        } else if long.len <= self.limits.max_record && long.len + piece.len() > self.limits.max_record {
            self.records.out.tally.flaw(Flaw::RecordTooLong, number);
        }
        long.len += piece.len();
        self.long_line = (!is_last).then_some(long);
        self.records.hand_on();
    }

    /// The next lines are records, and were read elsewhere.
    pub fn pass_over_records(&mut self, some_are_nomads: bool) {
        self.lines.interrupt(&mut self.records);
        if some_are_nomads {
            self.records.written_by(Tag::Nomad);
        }
        self.records.out.forget_last_hints();
        self.records.hand_on();
    }

    pub fn finish(mut self) -> (S, Gather) {
        if let Some((first, row)) = self.open_row.take() {
            self.plain_lines(first, &row);
        }
        self.lines.interrupt(&mut self.records);
        self.records.written_by(Tag::Unknown);
        self.lines.prose.finish(&mut self.records.out);
        self.records.hand_on();
        (self.records.sink, self.records.out)
    }
}
