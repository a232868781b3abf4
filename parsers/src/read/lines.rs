//! Offers each line to the readers in turn, and keeps what is open from one line to the next.

use super::carried::{self, Receiver};
use super::pending::PendingRecord;
use super::records::Records;
use super::scan::read_json_line;
use super::sink::{Json, Sink};
use crate::Limits;
use crate::api::{Document, Outcome, Split, Splitter};
use crate::gather::{Flaw, Format, Reply};
use crate::line::{Line, offset_in};
use crate::log::{self, UnstampedReader, Wrapping};
use crate::neighbours::{Recogniser, Tag};
use crate::prose::ProseReader;
use crate::time::Time;
use crate::wrap::envelope::Labels;
use crate::wrap::{self, Margin, Peeled};

/// How often JSON may be carried in other JSON.
const MAX_CARRIERS: usize = 2;

pub(super) struct Lines {
    limits: Limits,
    pub splitter: Splitter,
    /// Where the JSON value began that is being split.
    reply: Reply,
    unstamped: UnstampedReader,
    pub prose: ProseReader,
    neighbours: Recogniser,
    margin: Margin,
    pending: Option<PendingRecord>,
    wrapping: Wrapping,
    /// The start of a line that its carrier split.
    partial: Option<String>,
    /// A time that stood on a line of its own, for the record after it.
    time_above: Option<Time>,
    carried: Carried,
}

/// The lines that are carried in JSON, which is still open while they are read.
struct Carried {
    limits: Limits,
    depth: usize,
    lines: Option<Box<Lines>>,
}

impl Lines {
    pub fn new(limits: Limits, depth: usize) -> Self {
        Self {
            limits,
            splitter: Splitter::new(limits),
            reply: Reply { line: 0, column: 0, last_line: 0, is_list: false },
            unstamped: UnstampedReader::default(),
            prose: ProseReader::new(limits),
            neighbours: Recogniser::default(),
            margin: Margin::default(),
            pending: None,
            wrapping: Wrapping::default(),
            partial: None,
            time_above: None,
            carried: Carried { limits, depth, lines: None },
        }
    }

    /// Ends whatever is open, because a record of its own or the end of the input came.
    pub fn interrupt(&mut self, to: &mut Records<impl Sink>) {
        (self.partial, self.time_above) = (None, None);
        self.flush_pending(to);
        self.end_json(to);
        self.margin.forget();
        self.unstamped.interrupt(&mut to.out);
        to.sink.end_prose(&mut self.prose);
        self.prose.interrupt(&mut to.out);
        to.hand_on();
    }

    /// Takes a line that was decoded from `written`, which says `labels` of it.
    pub fn decoded(&mut self, number: u64, written: &str, text: &str, labels: &Labels, to: &mut Records<impl Sink>) {
        for text in text.split('\n') {
            let peeled = wrap::peel_within(text.trim_end_matches('\r'), labels, &mut to.times);
            self.peeled(number, written, peeled, to);
        }
    }

    pub fn peeled(&mut self, number: u64, written: &str, mut peeled: Peeled<'_>, to: &mut Records<impl Sink>) {
        if peeled.tag.pass_over(&peeled.text, &mut to.times, &mut to.out) {
            return;
        }
        if !peeled.tag.is_foreign() {
            let is_object = peeled.text.starts_with('{') && peeled.text.trim_end().ends_with('}');
            let mut goes_on = |_: &String| !is_object && log::timed(&peeled.text, &mut to.times).is_none();
            if let Some(start) = self.partial.take().filter(&mut goes_on) {
                peeled.text = (start + &peeled.text).into();
            }
            if peeled.partial && peeled.text.len() < self.limits.max_record {
                self.partial = Some(peeled.text.into_owned());
                return;
            }
            if peeled.filtered {
                to.out.tally.flaw(Flaw::Filtered, number);
            }
            let stands_alone = peeled.text.trim().is_empty() && peeled.host.is_none();
            let time_above = std::mem::replace(&mut self.time_above, peeled.outer_time.filter(|_| stands_alone));
            peeled.outer_time = peeled.outer_time.or(time_above);
        }
        // An envelope can hold a record of several lines.
        let line = peeled.line(number, written);
        line.text.split('\n').for_each(|text| self.line(&Line { text, ..line }, peeled.tag, to));
    }

    fn line(&mut self, line: &Line<'_>, tag: Tag, to: &mut Records<impl Sink>) {
        to.out.tally.empty_list |= line.number == 1 && line.text.trim() == "[]";
        let named = if let Tag::Neighbour(program) = tag { Some(program) } else { None };
        let record = log::find(line, &mut to.times).filter(|_| named.is_none_or(|program| program.writes_hclog()));
        // What follows a break after the level looks like a record that has lost its time.
        let mut is_rest = || self.pending.as_ref().is_some_and(|pending| pending.lacks_message(&mut to.times));
        if record.is_some_and(|record| record.time.or(line.outer_time).is_some() || !is_rest()) {
            // A neighbour's line in a journal may fall in the middle of Nomad's panic.
            if named.is_some() {
                self.flush_pending(to)
            } else {
                self.interrupt(to)
            }
            self.pending = Some(PendingRecord::new(line, tag));
            return;
        }
        let is_free = tag == Tag::Unknown && !self.prose.in_job_file();
        let recognised = is_free.then(|| self.neighbours.program_of(line)).flatten();
        if recognised.is_none()
            && self.pending.as_mut().is_some_and(|pending| pending.extend(line, tag, self.wrapping, &mut to.times))
        {
            return;
        }
        self.flush_pending(to);
        match recognised.or(named) {
            Some(program) => to.neighbours_line(program, line, tag),
            None => self.outside_record(line, to),
        }
    }

    pub fn flush_pending(&mut self, to: &mut Records<impl Sink>) {
        let Some(pending) = self.pending.take() else { return };
        let (whole, others) = pending.finish(&mut self.wrapping);
        to.log_record(whole);
        for other in others {
            match other.tag {
                Tag::Neighbour(program) => to.neighbours_line(program, &other.line(), other.tag),
                _ => self.outside_record(&other.line(), to),
            }
        }
    }

    fn outside_record(&mut self, line: &Line<'_>, to: &mut Records<impl Sink>) {
        if line.text.len() <= self.limits.max_record && self.json_line(line, to) {
            return;
        }
        let column = offset_in(line.written, line.text).unwrap_or(0);
        if self.splitter.is_open() && self.splitter.accepts(line.text) {
            self.feed_json(line.text, (line.number, column), false, to);
            return;
        }
        self.abandon_json(to);
        // The next block of a paste may be wrapped in another way.
        if line.text.trim().is_empty() || line.text.starts_with("```") {
            self.wrapping = Wrapping::default();
        }
        if !self.prose.in_job_file() && self.unstamped_line(line, to) {
            return;
        }
        let text = if self.prose.in_job_file() { line.text } else { self.margin.strip(line.text) };
        let is_read = to.sink.prose(&mut self.prose, line, text, &mut to.out)
            || self.feed_json(line.text, (line.number, column), column > 0, to);
        if !is_read && !line.text.trim().is_empty() {
            to.sink.unread(line, &mut to.out);
        }
    }

    fn unstamped_line(&mut self, line: &Line<'_>, to: &mut Records<impl Sink>) -> bool {
        let nomads = to.out.tally.records_of(Format::AgentLog);
        if !self.unstamped.line(line, &mut to.out) {
            return false;
        }
        if to.out.tally.records_of(Format::AgentLog) > nomads {
            to.written_by(Tag::Nomad);
        }
        to.sink.end_prose(&mut self.prose);
        to.sink.unstamped(line);
        true
    }

    fn json_line(&mut self, line: &Line<'_>, to: &mut Records<impl Sink>) -> bool {
        let before = to.out.observations.len();
        if !line.text.starts_with('{') || !read_json_line(line, &mut to.api, &mut to.out) {
            return false;
        }
        // What was open comes first, as it does when the scan reads this line.
        let read = to.out.observations.split_off(before);
        self.interrupt(to);
        to.written_by(Tag::Nomad);
        to.out.observations.extend(read);
        to.sink.json(Json { text: line.text, start: (line.number, usize::MAX), in_list: false, truncated: false });
        true
    }

    /// False if the text holds no JSON. `may_open` says that a brace at its very start is enough to show a record.
    pub fn feed_json(
        &mut self,
        text: &str,
        (line, column): (u64, usize),
        may_open: bool,
        to: &mut Records<impl Sink>,
    ) -> bool {
        let (mut at, mut found) = (0, false);
        while at < text.len() || !found && self.splitter.is_open() {
            if !self.splitter.is_open() {
                // Between the records of one line there may be nothing to tell that more follow.
                let follows = (found || may_open) && text[at..].starts_with('{');
                let Some(start) = Splitter::find_start(&text[at..]).or(follows.then_some(0)) else { break };
                at += start;
                let is_list = text[at..].starts_with('[');
                self.reply = Reply { line, column: (column + at) as u64, last_line: line, is_list };
                to.sink.end_prose(&mut self.prose);
            }
            let (carried, reply) = (&mut self.carried, self.reply);
            at += self.splitter.feed(&text[at..], line, column + at, &mut |split| carried.split(split, reply, to));
            found = true;
        }
        found
    }

    fn abandon_json(&mut self, to: &mut Records<impl Sink>) {
        if self.splitter.is_open() {
            self.splitter.abandon(&mut |split| self.carried.split(split, self.reply, to));
        }
    }

    fn end_json(&mut self, to: &mut Records<impl Sink>) {
        self.abandon_json(to);
        if let Some(mut lines) = self.carried.lines.take() {
            lines.interrupt(to);
        }
    }
}

impl Carried {
    fn split(&mut self, split: Split<'_>, reply: Reply, to: &mut Records<impl Sink>) {
        let document = match split {
            Split::Refused(flaw, line) => return to.out.tally.flaw(flaw, line),
            Split::Record(document) => document,
        };
        let is_read = match to.object(document, reply) {
            _ if document.truncated => false,
            Outcome::Read => true,
            _ if self.depth >= MAX_CARRIERS => false,
            _ => {
                let lines = self.lines.get_or_insert_with(|| Lines::new(self.limits, self.depth + 1).into());
                carried::unpack(document.text, &mut Unpacked { document, reply, lines, to })
            }
        };
        to.out.tally.skipped += u64::from(!is_read);
    }
}

struct Unpacked<'a, S> {
    document: Document<'a>,
    reply: Reply,
    lines: &'a mut Lines,
    to: &'a mut Records<S>,
}

impl<S: Sink> Receiver for Unpacked<'_, S> {
    fn line(&mut self, written: &str, text: &str, labels: &Labels) {
        let (offset, stretches) = (offset_in(self.document.text, written).unwrap_or(0), self.document.stretches);
        let before = &stretches[..stretches.partition_point(|stretch| stretch.offset <= offset)];
        self.lines.decoded(
            before.last().map_or(self.reply.line, |stretch| stretch.line),
            written,
            text,
            labels,
            self.to,
        );
        self.to.hand_on();
    }

    fn object(&mut self, text: &str) -> bool {
        self.document.stretches_of(text).is_some_and(|stretches| {
            let document = Document { text, stretches: &stretches, truncated: false };
            self.to.object(document, self.reply) == Outcome::Read
        })
    }
}
