//! Cuts an input into the passages that the readers understand, for copying some of them elsewhere. What no reader
//! understands is never handed on, since it can hold anything.

use crate::Limits;
use crate::api::{ApiReader, Document, Outcome, Split, Splitter, Stretch, repair};
use crate::facts::Observation;
use crate::gather::{Format, Gather, clip};
use crate::line::{Line, offset_in};
use crate::log::{self, UnstampedReader};
use crate::prose::{ProseReader, stand_in_for};
use crate::read::{MAX_CONTINUED, without_ending};
use crate::time::{Time, TimeReader};
use crate::wrap::{self, Peeled};

/// After this many lines that are not read, what follows has nothing to do with what came before.
const BLOCK_ENDS_AFTER: usize = 64;

/// What a carrier put in front of a line.
#[derive(Clone, Debug, Default)]
pub struct Wrapper {
    /// As written. A wrapper that had to be decoded is given as a syslog prefix.
    pub prefix: String,
    pub host: Option<String>,
    time: Option<Time>,
}

pub enum Passage<'a> {
    /// An agent's log record, which may have several lines. `is_nomads` is false if Consul could have written it too.
    Log { wrapper: &'a Wrapper, text: &'a str, facts: &'a [Observation], is_nomads: bool },
    /// A line of a banner or a panic.
    Unstamped { wrapper: &'a Wrapper, text: &'a str },
    /// A JSON object, which need not be Nomad's: see [`read_json`]. `start` is the line and column of the
    /// outermost value around it.
    Json { text: &'a str, start: (u64, usize), in_list: bool, truncated: bool },
    /// The settings of a job file that are read, written anew.
    JobFile { outline: &'a str, facts: &'a [Observation] },
    /// The output of one command, or a stretch of a deploy tool's log.
    Prose { lines: &'a [(Wrapper, String)], facts: &'a [Observation] },
}

/// What a JSON object says and its mended text; `None` if it is none of Nomad's.
pub fn read_json(text: &str, truncated: bool) -> Option<(Vec<Observation>, String)> {
    let read = |text: String| {
        let (mut out, stretches) = (Gather::default(), &[Stretch { offset: 0, line: 1, column: 0 }]);
        let outcome = ApiReader::default().read(Document { text: &text, stretches, truncated }, &mut out);
        (outcome == Outcome::Read).then_some((out.observations, text))
    };
    (!truncated).then(|| read(text.into())).flatten().or_else(|| read(repair(text)))
}

/// Takes lines in the order that [`crate::read::Reader`] tries its readers in.
pub struct Passages<'e> {
    emit: &'e mut dyn FnMut(Passage<'_>),
    number: u64,
    times: TimeReader,
    out: Gather,
    /// A log record that the next line may continue, with the length of its first line.
    record: Option<(Wrapper, String, usize)>,
    partial: Option<String>,
    time_above: Option<Time>,
    unstamped: UnstampedReader,
    splitter: Splitter,
    /// The line and column at which the open JSON value began.
    json_start: (u64, usize),
    /// How much of a long line has gone by, if it is JSON.
    long_json: Option<usize>,
    prose: ProseReader,
    block: Vec<(Wrapper, String)>,
    block_has_id: bool,
    unread_lines: usize,
}

impl Wrapper {
    fn of(peeled: &Peeled<'_>, written: &str) -> Self {
        let (time, host) = (peeled.outer_time, peeled.host.as_deref());
        let stamp = || time.map(|time| time.rfc3339().trim_end_matches("-00:00").to_owned());
        let prefix = match offset_in(written, &peeled.text).filter(|at| *at > 0 || time.is_none()) {
            Some(at) => written[..at].into(),
            None => match (stamp(), host) {
                (Some(stamp), Some(host)) => format!("{stamp} {host} nomad: "),
                (Some(stamp), None) => format!("[{stamp}] "),
                (None, Some(host)) => format!("{host}  | "),
                (None, None) => String::new(),
            },
        };
        Self { prefix, host: host.map(Into::into), time }
    }

    fn line<'a>(&'a self, number: u64, text: &'a str) -> Line<'a> {
        Line { outer_time: self.time, host: self.host.as_deref(), ..Line::bare(number, text) }
    }
}

impl<'e> Passages<'e> {
    pub fn new(limits: Limits, emit: &'e mut dyn FnMut(Passage<'_>)) -> Self {
        Self {
            emit,
            number: 0,
            times: TimeReader::default(),
            out: Gather::default(),
            record: None,
            partial: None,
            time_above: None,
            unstamped: UnstampedReader::default(),
            splitter: Splitter::new(limits),
            json_start: (0, 0),
            long_json: None,
            prose: ProseReader::new(limits),
            block: Vec::new(),
            block_has_id: false,
            unread_lines: 0,
        }
    }

    /// Takes the next line, less its line feed.
    pub fn line(&mut self, written: &str) {
        self.number += 1;
        let written = without_ending(written);
        if is_frame(written) {
            self.interrupt();
            return (self.emit)(Passage::Json {
                text: written,
                start: (self.number, 0),
                in_list: false,
                truncated: false,
            });
        }
        if log::is_bare_record(written, &mut self.times) {
            self.interrupt();
            self.record = Some((Wrapper::default(), written.into(), written.len()));
            return;
        }
        let mut peeled = wrap::peel(written, &mut self.times);
        if peeled.foreign {
            return;
        }
        if let Some(start) = self.partial.take().filter(|_| log::timed(&peeled.text, &mut self.times).is_none()) {
            peeled.text = (start + &peeled.text).into();
        }
        if peeled.partial && peeled.text.len() < MAX_CONTINUED << 6 {
            self.partial = Some(peeled.text.into_owned());
            return;
        }
        let stands_alone = peeled.text.trim().is_empty() && peeled.host.is_none();
        let time_above = std::mem::replace(&mut self.time_above, peeled.outer_time.filter(|_| stands_alone));
        peeled.outer_time = peeled.outer_time.or(time_above);
        let wrapper = Wrapper::of(&peeled, written);
        peeled.text.split('\n').for_each(|text| self.text(&wrapper, text));
    }

    /// Takes the next piece of a line too long to hold whole.
    pub fn piece(&mut self, piece: &str, is_first: bool) {
        if is_first {
            let head = clip(piece, 4096);
            let is_json = self.splitter.is_open() && self.splitter.accepts(head)
                || Splitter::find_start(head).is_some() && !head.contains("{\"@");
            self.long_json = is_json.then_some(0);
            if !is_json {
                return self.line(clip(piece, MAX_CONTINUED));
            }
            self.number += 1;
            self.end_record();
        }
        if let Some(column) = self.long_json {
            self.feed_json(piece, column);
            self.long_json = Some(column + piece.len());
        }
    }

    pub fn finish(mut self) {
        self.interrupt();
    }

    fn interrupt(&mut self) {
        (self.partial, self.time_above) = (None, None);
        self.end_record();
        self.abandon_json();
        self.unstamped.interrupt(&mut self.out);
        self.end_block();
    }

    fn text(&mut self, wrapper: &Wrapper, text: &str) {
        let line = wrapper.line(self.number, text);
        if log::find(&line, &mut self.times).is_some() {
            self.interrupt();
            self.record = Some((wrapper.clone(), text.into(), text.len()));
            return;
        }
        if self.continues_record(text) {
            return;
        }
        self.end_record();
        if text.starts_with('{')
            && text.trim_end().ends_with('}')
            && read_json(text, false).is_some_and(|read| read.1 == text)
        {
            self.interrupt();
            return (self.emit)(Passage::Json {
                text,
                start: (self.number, usize::MAX),
                in_list: false,
                truncated: false,
            });
        }
        if self.splitter.is_open() && self.splitter.accepts(text) {
            return self.feed_json(text, 0);
        }
        self.abandon_json();
        if !self.prose.in_job_file() && self.unstamped.line(&line, &mut Gather::default()) {
            self.end_block();
            return (self.emit)(Passage::Unstamped { wrapper, text });
        }
        if !self.prose_line(wrapper, &line) {
            self.feed_json(text, 0);
        }
    }

    fn continues_record(&mut self, next: &str) -> bool {
        let Some((wrapper, text, width)) = self.record.as_mut().filter(|(_, text, _)| text.len() <= MAX_CONTINUED)
        else {
            return false;
        };
        let record = log::find(&wrapper.line(0, text), &mut self.times);
        record.and_then(|record| record.continuation(next, *width)).map(|joint| text.extend([joint, next])).is_some()
    }

    fn end_record(&mut self) {
        let Some((wrapper, text, _)) = self.record.take() else { return };
        let line = wrapper.line(self.number, &text);
        let Some(record) = log::find(&line, &mut self.times) else { return };
        self.out.observations.clear();
        record.read(&line, &mut self.out);
        let is_nomads = std::mem::take(&mut self.out.tally).records_of(Format::AgentLog) > 0;
        (self.emit)(Passage::Log { wrapper: &wrapper, text: &text, facts: &self.out.observations, is_nomads });
        self.out.observations.clear();
    }

    fn prose_line(&mut self, wrapper: &Wrapper, line: &Line<'_>) -> bool {
        let text = line.text.trim();
        let is_id = text.strip_prefix("ID").is_some_and(|rest| rest.trim_start().starts_with('='));
        let follows_heading = || self.block.last().is_some_and(|(_, last)| last.contains("Latest Deployment"));
        if self.block_has_id && (text.starts_with("$ ") || is_id && !follows_heading()) && !self.prose.in_job_file() {
            self.end_block();
        }
        let before = self.out.observations.len();
        let is_read = self.prose.line(line, &mut self.out);
        if let Some(outline) = self.prose.take_outline() {
            let facts = self.out.observations.split_off(before.max(self.out.observations.len().saturating_sub(1)));
            self.end_block();
            (self.emit)(Passage::JobFile { outline: &outline, facts: &facts });
        } else if !self.prose.in_job_file() && !self.prose.passed_over() {
            self.block_has_id |= is_id && is_read;
            let kept = if is_read { line.text } else { stand_in_for(line.text) };
            if is_read || self.block.last().is_none_or(|(_, last)| last != kept) {
                self.unread_lines = if is_read { 0 } else { self.unread_lines + 1 };
                self.block.push((if kept.is_empty() { Wrapper::default() } else { wrapper.clone() }, kept.into()));
            }
        }
        if self.unread_lines > BLOCK_ENDS_AFTER {
            self.end_block();
        }
        is_read
    }

    fn end_block(&mut self) {
        self.prose.interrupt(&mut self.out);
        if !self.block.is_empty() {
            (self.emit)(Passage::Prose { lines: &self.block, facts: &self.out.observations });
        }
        self.block.clear();
        self.out.observations.clear();
        (self.block_has_id, self.unread_lines) = (false, 0);
    }

    fn feed_json(&mut self, text: &str, column: usize) {
        let (mut at, mut found, mut logged) = (0, false, Vec::new());
        while at < text.len() || !found && self.splitter.is_open() {
            if !self.splitter.is_open() {
                let follows = (found || column > 0) && text[at..].starts_with('{');
                let Some(start) = Splitter::find_start(&text[at..]).or(follows.then_some(0)) else { break };
                at += start;
                self.json_start = (self.number, column + at);
                self.end_block();
            }
            let (emit, start) = (&mut *self.emit, self.json_start);
            at += self
                .splitter
                .feed(&text[at..], self.number, column + at, &mut |split| logged.extend(emit_json(split, start, emit)));
            found = true;
        }
        for text in logged {
            let peeled = wrap::peel(&text, &mut self.times);
            if !peeled.foreign {
                self.record = Some((Wrapper::of(&peeled, &text), peeled.text.into_owned(), 0));
                self.end_record();
            }
        }
    }

    fn abandon_json(&mut self) {
        if self.splitter.is_open() {
            self.splitter.abandon(&mut |split| _ = emit_json(split, self.json_start, self.emit));
        }
    }
}

/// A whole line of the event stream, which is the bulk of a large input.
fn is_frame(line: &str) -> bool {
    let is_whole = line.ends_with("]}")
        || line.trim_end_matches(|c: char| c.is_ascii_digit() || c == '}').ends_with("],\"Index\":");
    let is_alone = || !line.contains("}{\"");
    (line.starts_with("{\"Events\"") || line.starts_with("{\"Index\"")) && is_whole && is_alone()
}

/// A log record or an envelope that was pretty-printed or put in a list is given back, on one line.
fn emit_json(split: Split<'_>, start: (u64, usize), emit: &mut dyn FnMut(Passage<'_>)) -> Option<String> {
    let Split::Record(Document { text, stretches, truncated }) = split else { return None };
    if !truncated && (text.contains("\"@message\"") || wrap::json_envelope(text, &mut Peeled::default()).is_some()) {
        return serde_json::from_str::<serde_json::Value>(text).ok().map(|record| record.to_string());
    }
    let in_list = stretches.first().is_some_and(|first| (first.line, first.column) != start);
    emit(Passage::Json { text, start, in_list, truncated });
    None
}
