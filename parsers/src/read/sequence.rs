//! The part of reading that depends on the lines before: records of several lines, pretty JSON, tables and prose.

use super::reduce::Reducer;
use super::scan::{Scanned, read_json_line};
use super::{Contents, without_ending};
use crate::Limits;
use crate::api::{ApiReader, Document, Outcome, Split, Splitter, repair};
use crate::facts::Cite;
use crate::gather::{Flaw, Format, Gather, Reply, clip};
use crate::line::{Line, offset_in};
use crate::log::{self, UnstampedReader};
use crate::prose::ProseReader;
use crate::time::{Time, TimeReader};
use crate::wrap::{self, Peeled};

/// A record of several lines grows to this at most; a stack trace fits.
pub(crate) const MAX_CONTINUED: usize = 16 << 10;

pub struct Reader {
    limits: Limits,
    records: Records,
    reducer: Reducer,
    splitter: Splitter,
    unstamped: UnstampedReader,
    prose: ProseReader,
    pending: Option<PendingRecord>,
    /// The start of a line that its carrier split.
    partial: Option<String>,
    /// A time that stood on a line of its own, for the record after it.
    time_above: Option<Time>,
    long_line: Option<LongLine>,
    first_misread: Option<Cite>,
}

/// What it takes to read a complete record.
#[derive(Default)]
struct Records {
    out: Gather,
    api: ApiReader,
    times: TimeReader,
    /// Where the JSON value began that the records are from.
    value: Option<Reply>,
}

/// A log record that the next line may continue.
struct PendingRecord {
    number: u64,
    written: String,
    /// Where `text` starts in `written`, unless it had to be decoded.
    start: Option<usize>,
    text: String,
    first_len: usize,
    outer_time: Option<Time>,
    host: Option<String>,
}

/// A line that arrives in pieces.
struct LongLine {
    len: usize,
    is_json: bool,
}

impl Reader {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            records: Records::default(),
            reducer: Reducer::default(),
            splitter: Splitter::new(limits),
            unstamped: UnstampedReader::default(),
            prose: ProseReader::new(limits),
            pending: None,
            partial: None,
            time_above: None,
            long_line: None,
            first_misread: None,
        }
    }

    /// Takes the next chunk, and gives its buffer back.
    pub fn absorb(&mut self, scanned: Scanned) -> Vec<u8> {
        let Scanned { bytes, observations, tally, leftovers, ends_in_record } = scanned;
        let (mut observations, mut taken) = (observations.into_iter(), 0);
        for leftover in leftovers {
            if leftover.after_record {
                self.pass_over_records();
            }
            self.reducer.extend(observations.by_ref().take(leftover.position - taken));
            taken = leftover.position;
            for (written, number) in
                String::from_utf8_lossy(&bytes[leftover.range]).split('\n').zip(leftover.first_line..)
            {
                self.written_line(number, without_ending(written));
                self.reducer.extend(self.records.out.observations.drain(..));
            }
        }
        if ends_in_record {
            self.pass_over_records();
        }
        self.reducer.extend(observations);
        self.records.out.tally.absorb(tally);
        bytes
    }

    /// Takes the next piece of a line too long to hold whole. JSON is split into its records as it goes by; of any
    /// other line only the first piece is read.
    pub fn absorb_piece(&mut self, piece: &[u8], number: u64, is_last: bool) {
        let piece = String::from_utf8_lossy(piece);
        let mut long = self.long_line.take().unwrap_or_else(|| {
            let head = clip(&piece, 4096);
            let is_json = self.splitter.is_open() && self.splitter.accepts(head)
                || Splitter::find_start(head).is_some() && !head.contains("{\"@");
            if is_json {
                self.flush_pending();
            } else {
                self.written_line(number, without_ending(clip(&piece, MAX_CONTINUED)));
            }
            LongLine { len: 0, is_json }
        });
        if long.is_json {
            self.feed_json(&piece, number, long.len);
        } else if long.len <= self.limits.max_record && long.len + piece.len() > self.limits.max_record {
            self.records.out.tally.flaw(Flaw::RecordTooLong, number);
        }
        long.len += piece.len();
        self.long_line = (!is_last).then_some(long);
        self.reducer.extend(self.records.out.observations.drain(..));
    }

    pub fn finish(mut self) -> Contents {
        self.interrupt();
        self.reducer.finish(self.records.out.tally, self.first_misread)
    }

    /// The scan has read the next lines.
    fn pass_over_records(&mut self) {
        self.interrupt();
        self.records.out.forget_last_hints();
    }

    /// Ends whatever is open, because a record of its own or the end of the input came.
    fn interrupt(&mut self) {
        (self.partial, self.time_above) = (None, None);
        self.flush_pending();
        self.abandon_json();
        self.unstamped.interrupt(&mut self.records.out);
        self.prose.interrupt(&mut self.records.out);
        self.reducer.extend(self.records.out.observations.drain(..));
    }

    fn written_line(&mut self, number: u64, written: &str) {
        if written.len() > self.limits.max_record && Splitter::find_start(written).is_none() {
            return self.records.out.tally.flaw(Flaw::RecordTooLong, number);
        }
        // As in the scan, a record that the agent wrote has no wrapper, whatever its message looks like.
        let mut peeled = if log::is_bare_record(written, &mut self.records.times) {
            Peeled { text: written.into(), ..Peeled::default() }
        } else {
            wrap::peel(written, &mut self.records.times)
        };
        if peeled.foreign {
            self.records.out.tally.skipped += 1;
            return;
        }
        let is_object = peeled.text.starts_with('{') && peeled.text.trim_end().ends_with('}');
        if let Some(start) =
            self.partial.take().filter(|_| !is_object && log::timed(&peeled.text, &mut self.records.times).is_none())
        {
            peeled.text = (start + &peeled.text).into();
        }
        if peeled.partial && peeled.text.len() < self.limits.max_record {
            self.partial = Some(peeled.text.into_owned());
            return;
        }
        if peeled.filtered {
            self.records.out.tally.flaw(Flaw::Filtered, number);
        }
        let stands_alone = peeled.text.trim().is_empty() && peeled.host.is_none();
        let time_above = std::mem::replace(&mut self.time_above, peeled.outer_time.filter(|_| stands_alone));
        peeled.outer_time = peeled.outer_time.or(time_above);
        // An envelope can hold a record of several lines.
        let line = peeled.line(number, written);
        line.text.split('\n').for_each(|text| self.line(&Line { text, ..line }));
    }

    fn line(&mut self, line: &Line<'_>) {
        self.records.out.tally.empty_list |= line.number == 1 && line.text.trim() == "[]";
        if log::find(line, &mut self.records.times).is_some() {
            self.interrupt();
            self.pending = Some(PendingRecord::new(line));
            return;
        }
        if self.pending.as_mut().is_some_and(|pending| pending.extend(line.text, &mut self.records.times)) {
            return;
        }
        self.flush_pending();
        if line.text.len() <= self.limits.max_record && self.json_line(line) {
            return;
        }
        let column = offset_in(line.written, line.text).unwrap_or(0);
        if self.splitter.is_open() && self.splitter.accepts(line.text) {
            self.feed_json(line.text, line.number, column);
            return;
        }
        self.abandon_json();
        let out = &mut self.records.out;
        if !self.prose.in_job_file() && self.unstamped.line(line, out) || self.prose.line(line, out) {
            return;
        }
        if !self.feed_json(line.text, line.number, column) {
            self.skip(line);
        }
    }

    fn json_line(&mut self, line: &Line<'_>) -> bool {
        if !line.text.starts_with('{') {
            return false;
        }
        let before = self.records.out.observations.len();
        if !read_json_line(line, &mut self.records.api, &mut self.records.out) {
            return false;
        }
        // What was open comes first, as it does when the scan reads this line.
        let read = self.records.out.observations.split_off(before);
        self.interrupt();
        self.records.out.observations = read;
        true
    }

    /// False if the text holds no JSON.
    fn feed_json(&mut self, text: &str, number: u64, column: usize) -> bool {
        let (mut at, mut found) = (0, false);
        while at < text.len() || !found && self.splitter.is_open() {
            if !self.splitter.is_open() {
                // Between the records of one line there may be nothing to tell that more follow.
                let follows = (found || column > 0 && self.long_line.is_none()) && text[at..].starts_with('{');
                let Some(start) = Splitter::find_start(&text[at..]).or(follows.then_some(0)) else { break };
                at += start;
                let (column, is_list) = ((column + at) as u64, text[at..].starts_with('['));
                self.records.value = Some(Reply { line: number, column, last_line: number, is_list });
            }
            let records = &mut self.records;
            at += self.splitter.feed(&text[at..], number, column + at, &mut |split| records.split(split));
            found = true;
        }
        found
    }

    fn abandon_json(&mut self) {
        if self.splitter.is_open() {
            self.splitter.abandon(&mut |split| self.records.split(split));
        }
    }

    fn flush_pending(&mut self) {
        let Some(pending) = self.pending.take() else { return };
        let first_text = pending.start.and_then(|start| pending.written.get(start..start + pending.first_len));
        let (written, host) = (&*pending.written, pending.host.as_deref());
        let cited = Line {
            number: pending.number,
            written,
            text: first_text.unwrap_or(&pending.text),
            outer_time: pending.outer_time,
            host,
        };
        if let Some(record) = log::find(&Line { text: &pending.text, ..cited }, &mut self.records.times) {
            record.read(&cited, &mut self.records.out);
        }
    }

    fn skip(&mut self, line: &Line<'_>) {
        let (text, tally) = (line.text.trim(), &mut self.records.out.tally);
        if text.is_empty() {
            return;
        }
        tally.skipped += 1;
        self.reducer.extend(self.records.out.observations.drain(..));
        self.reducer.break_block();
        if matches!(text, "..." | "…" | "[...]" | "--" | "<snip>" | "[snip]") {
            tally.flaw(Flaw::Filtered, line.number);
        } else if ["alloc_id=", "\"alloc_id\"", "client.alloc_runner", "\"TaskStates\"", "\"DisplayMessage\""]
            .iter()
            .any(|sign| text.contains(sign))
        {
            tally.flaw(Flaw::NotUnderstood, line.number);
            // The rest of a line of JSON may hold secrets.
            let shown = text.find("\":").map_or(text, |key_end| &text[..key_end + 2]);
            self.first_misread.get_or_insert_with(|| Cite::of_part(line, clip(shown, 160)));
        }
    }
}

impl Records {
    fn split(&mut self, split: Split<'_>) {
        let document = match split {
            Split::Refused(flaw, line) => return self.out.tally.flaw(flaw, line),
            Split::Record(document) => document,
        };
        let first_line = document.stretches.first().map_or(0, |first| first.line);
        let objects = self.out.tally.records_of(Format::Api);
        let mut outcome = if document.truncated { Outcome::Damaged } else { self.api.read(document, &mut self.out) };
        if outcome == Outcome::Damaged {
            outcome = self.api.read(Document { text: &repair(document.text), ..document }, &mut self.out);
        }
        if let Some(value) = self.value.filter(|_| self.out.tally.records_of(Format::Api) > objects) {
            let replies = &mut self.out.tally.replies;
            replies.pop_if(|known| (known.line, known.column) == (value.line, value.column));
            replies.push(Reply { last_line: document.stretches.last().map_or(first_line, |last| last.line), ..value });
        }
        if outcome == Outcome::Damaged || document.truncated {
            self.out.tally.flaw(Flaw::Damaged, first_line);
        }
        if document.truncated || outcome != Outcome::Read && !self.log_record_in(document, first_line) {
            self.out.tally.skipped += 1;
        }
    }

    /// Reads a `log_json` record or an envelope that was pretty-printed or put in a list.
    fn log_record_in(&mut self, document: Document<'_>, first_line: u64) -> bool {
        let mut envelope = Peeled::default();
        let carried = wrap::json_envelope(document.text, &mut envelope).filter(|_| !envelope.foreign);
        // The line of the message is the one to cite.
        let key = ["\"@message\"", "\"MESSAGE\"", "\"message\"", "\"log\""]
            .iter()
            .find_map(|key| document.text.find(key))
            .unwrap_or(0);
        let number = document
            .stretches
            .iter()
            .take_while(|stretch| stretch.offset <= key)
            .last()
            .map_or(first_line, |stretch| stretch.line);
        let written = document.text[key..].lines().next().unwrap_or("");
        let Some(carried) = carried else {
            let record = log::json_record(document.text, &mut self.times);
            return record.map(|record| record.read(&Line::bare(number, written), &mut self.out)).is_some();
        };
        let inner = wrap::peel(&carried, &mut self.times);
        let line = Line {
            outer_time: inner.outer_time.or(envelope.outer_time),
            host: envelope.host.as_deref(),
            ..inner.line(number, written)
        };
        log::find(&line, &mut self.times).map(|record| record.read(&line, &mut self.out)).is_some()
    }
}

impl PendingRecord {
    fn new(line: &Line<'_>) -> Self {
        Self {
            number: line.number,
            written: line.written.into(),
            start: offset_in(line.written, line.text),
            text: line.text.into(),
            first_len: line.text.len(),
            outer_time: line.outer_time,
            host: line.host.map(Into::into),
        }
    }

    /// Adds the next line if it continues the record.
    fn extend(&mut self, next: &str, times: &mut TimeReader) -> bool {
        if self.text.len() > MAX_CONTINUED {
            return false;
        }
        let line = Line { host: self.host.as_deref(), ..Line::bare(self.number, &self.text) };
        let Some(joint) = log::find(&line, times).and_then(|record| record.continuation(next, self.first_len)) else {
            return false;
        };
        self.text.extend([joint, next]);
        true
    }
}
