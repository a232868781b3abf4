//! Cuts an input into the passages that the readers understand, for copying some of them elsewhere. What no reader
//! understands is never handed on, since it can hold anything.

use crate::Limits;
use crate::api::{ApiReader, Document, Outcome, Stretch, repair};
use crate::facts::Observation;
use crate::gather::Gather;
use crate::line::{Line, offset_in};
use crate::neighbours::Tag;
use crate::prose::{ProseReader, stand_in_for};
use crate::read::sink::{Json, Logged, Sink};
use crate::read::{Sequence, without_ending};

/// After this many lines that are not read, what follows has nothing to do with what came before.
const BLOCK_ENDS_AFTER: usize = 64;

/// What a carrier put in front of a line.
#[derive(Clone, Debug, Default)]
pub struct Wrapper {
    /// As written. A wrapper that had to be decoded is given as a syslog prefix.
    pub prefix: String,
    pub host: Option<String>,
}

pub enum Passage<'a> {
    /// A log record of an agent or a neighbour, which may have several lines. `is_nomads` is false if Consul could have written it too.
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

/// Reads an input as [`crate::read::Reader`] does, and hands on the text in place of the facts.
pub struct Passages<'e> {
    sequence: Sequence<Cutter<'e>>,
    number: u64,
}

struct Cutter<'e> {
    emit: &'e mut dyn FnMut(Passage<'_>),
    block: Vec<(Wrapper, String)>,
    /// What the block says.
    out: Gather,
    block_has_id: bool,
    unread_lines: usize,
}

impl Wrapper {
    /// `tag` is the program that the line's wrapper names, and `writer` the one that wrote it.
    fn of(line: &Line<'_>, tag: Tag, writer: Tag) -> Self {
        let stamp = line.outer_time.map(|time| time.rfc3339().trim_end_matches("-00:00").to_owned());
        let as_written = offset_in(line.written, line.text).filter(|at| *at > 0 || stamp.is_none());
        let program = writer.word().unwrap_or("nomad");
        let (mut prefix, names_writer) = match (as_written, stamp, line.host) {
            (Some(at), ..) => (line.written[..at].into(), tag == writer),
            (_, Some(stamp), Some(host)) => (format!("{stamp} {host} {program}: "), true),
            (_, Some(stamp), None) => (format!("[{stamp}] "), false),
            (_, None, Some(host)) => (format!("{host}  | "), false),
            (_, None, None) => (String::new(), false),
        };
        // The lines that showed who wrote this one may be left out.
        if !names_writer && (writer.is_foreign() || tag == Tag::Nomad) {
            prefix += &format!("{program}[0]: ");
        }
        Self { prefix, host: line.host.map(Into::into) }
    }

    fn plain(line: &Line<'_>) -> Self {
        Self::of(line, Tag::Unknown, Tag::Unknown)
    }
}

impl<'e> Passages<'e> {
    pub fn new(limits: Limits, emit: &'e mut dyn FnMut(Passage<'_>)) -> Self {
        let cutter = Cutter { emit, block: Vec::new(), out: Gather::default(), block_has_id: false, unread_lines: 0 };
        Self { sequence: Sequence::new(limits, cutter), number: 1 }
    }

    /// Takes the next line, less its line feed.
    pub fn line(&mut self, written: &str) {
        let (text, start) = (without_ending(written), (self.number, 0));
        if is_frame(text) {
            self.sequence.pass_over_records(true);
            self.sequence.sink().json(Json { text, start, in_list: false, truncated: false });
        } else {
            self.sequence.line(self.number, written);
        }
        self.number += 1;
    }

    /// Takes the next piece of a line too long to hold whole.
    pub fn piece(&mut self, piece: &str, is_last: bool) {
        self.sequence.piece(self.number, piece, is_last);
        self.number += u64::from(is_last);
    }

    pub fn finish(self) {
        self.sequence.finish();
    }
}

impl Sink for Cutter<'_> {
    fn facts(&mut self, out: &mut Gather) {
        out.observations.clear();
    }

    fn logged(&mut self, Logged { line, tag, text, writer, facts }: Logged<'_>) {
        let wrapper = &Wrapper::of(line, tag, writer);
        (self.emit)(Passage::Log { wrapper, text, facts, is_nomads: writer == Tag::Nomad });
    }

    fn unstamped(&mut self, line: &Line<'_>) {
        (self.emit)(Passage::Unstamped { wrapper: &Wrapper::plain(line), text: line.text });
    }

    fn json(&mut self, Json { text, start, in_list, truncated }: Json<'_>) {
        (self.emit)(Passage::Json { text, start, in_list, truncated });
    }

    fn prose(&mut self, prose: &mut ProseReader, line: &Line<'_>, text: &str, _: &mut Gather) -> bool {
        let trimmed = text.trim();
        let is_id = trimmed.strip_prefix("ID").is_some_and(|rest| rest.trim_start().starts_with('='));
        let follows_heading = || self.block.last().is_some_and(|(_, last)| last.contains("Latest Deployment"));
        if self.block_has_id && (trimmed.starts_with("$ ") || is_id && !follows_heading()) && !prose.in_job_file() {
            self.end_prose(prose);
        }
        let before = self.out.observations.len();
        let is_read = prose.line(&Line { text, ..*line }, &mut self.out);
        if let Some(outline) = prose.take_outline() {
            let facts = self.out.observations.split_off(before.max(self.out.observations.len().saturating_sub(1)));
            self.end_prose(prose);
            (self.emit)(Passage::JobFile { outline: &outline, facts: &facts });
        } else if !prose.in_job_file() && !prose.passed_over() {
            self.block_has_id |= is_id && is_read;
            let kept = if is_read { text } else { stand_in_for(text) };
            if is_read || self.block.last().is_none_or(|(_, last)| last != kept) {
                self.unread_lines = if is_read { 0 } else { self.unread_lines + 1 };
                self.block.push((if kept.is_empty() { Wrapper::default() } else { Wrapper::plain(line) }, kept.into()));
            }
        }
        if self.unread_lines > BLOCK_ENDS_AFTER {
            self.end_prose(prose);
        }
        is_read
    }

    fn end_prose(&mut self, prose: &mut ProseReader) {
        prose.interrupt(&mut self.out);
        if !self.block.is_empty() {
            (self.emit)(Passage::Prose { lines: &self.block, facts: &self.out.observations });
        }
        self.block.clear();
        self.out.observations.clear();
        (self.block_has_id, self.unread_lines) = (false, 0);
    }
}

/// A whole line of the event stream, which is the bulk of a large input.
fn is_frame(line: &str) -> bool {
    let is_whole = line.ends_with("]}")
        || line.trim_end_matches(|c: char| c.is_ascii_digit() || c == '}').ends_with("],\"Index\":");
    let is_alone = || !line.contains("}{\"");
    (line.starts_with("{\"Events\"") || line.starts_with("{\"Index\"")) && is_whole && is_alone()
}
