//! Reads records that are complete, each as that of the program which wrote it.

use super::pending::WholeRecord;
use super::sink::{Json, Logged, Sink};
use crate::api::{ApiReader, Document, Outcome, repair};
use crate::gather::{Flaw, Format, Gather, Reply};
use crate::line::Line;
use crate::log::Writer;
use crate::neighbours::{Program, Tag};
use crate::time::TimeReader;

/// After this many, records that wait for a later line to show whose they are count as Nomad's.
const MAX_UNDECIDED: usize = 1_000;

pub(super) struct Records<S> {
    pub sink: S,
    pub out: Gather,
    pub api: ApiReader,
    pub times: TimeReader,
    /// Who wrote the last line that shows it. A line of a logger that several programs have is taken to be theirs too.
    last_writer: Tag,
    undecided: Vec<WholeRecord>,
}

impl<S: Sink> Records<S> {
    pub fn new(sink: S) -> Self {
        let (out, api, times) = Default::default();
        Self { sink, out, api, times, last_writer: Tag::Unknown, undecided: Vec::new() }
    }

    pub fn hand_on(&mut self) {
        self.sink.facts(&mut self.out);
    }

    /// A line has shown who writes here. With [`Tag::Unknown`], none will.
    pub fn written_by(&mut self, writer: Tag) {
        self.last_writer = writer;
        for whole in std::mem::take(&mut self.undecided) {
            // They are read out of turn.
            self.out.forget_last_hints();
            self.read_as(&whole, Writer::Unknown);
            self.out.forget_last_hints();
        }
    }

    pub fn log_record(&mut self, whole: WholeRecord) {
        let Some(record) = whole.parse(&mut self.times) else { return };
        let (writer, is_quiet) = (record.writer(whole.first.tag), record.says_nothing());
        match writer {
            Writer::Unknown if is_quiet => {}
            Writer::Unknown if self.last_writer == Tag::Unknown && self.undecided.len() < MAX_UNDECIDED => {
                return self.undecided.push(whole);
            }
            Writer::Unknown if self.last_writer == Tag::Unknown => self.written_by(Tag::Nomad),
            Writer::Unknown => {}
            // A journal's names say nothing of the lines that have none.
            Writer::Neighbour(_) if whole.first.tag.is_foreign() => {}
            Writer::Neighbour(program) => self.written_by(Tag::Neighbour(program)),
            _ => self.written_by(Tag::Nomad),
        }
        self.read_as(&whole, writer);
    }

    fn read_as(&mut self, whole: &WholeRecord, writer: Writer) {
        let Some(record) = whole.parse(&mut self.times) else { return };
        let writer = match (writer, self.last_writer) {
            (Writer::Unknown, _) if record.says_nothing() => Writer::Unknown,
            // Nomad and Vault's agent render templates, and Consul does not.
            (Writer::Unknown, last) if record.is_of_template() && last != Tag::Neighbour(Program::Vault) => {
                Writer::Vouched
            }
            (Writer::Unknown, Tag::Neighbour(program)) => Writer::Neighbour(program),
            (writer, _) => writer,
        };
        let (line, before) = (whole.first.line(), self.out.observations.len());
        record.read_as(writer, &line, &mut self.out);
        let writer = match writer {
            Writer::Unknown => Tag::Unknown,
            Writer::Neighbour(program) => Tag::Neighbour(program),
            _ => Tag::Nomad,
        };
        let facts = &self.out.observations[before..];
        self.sink.logged(Logged { line: &line, tag: whole.first.tag, text: &whole.text, writer, facts });
    }

    /// A neighbour's line that is not hclog.
    pub fn neighbours_line(&mut self, program: Program, line: &Line<'_>, tag: Tag) {
        if program.writes_hclog() && !tag.is_foreign() {
            self.written_by(Tag::Neighbour(program));
        }
        let before = self.out.observations.len();
        program.read(program.trouble_in(line.text), line, &mut self.out);
        let (writer, facts) = (Tag::Neighbour(program), &self.out.observations[before..]);
        self.sink.logged(Logged { line, tag, text: line.text, writer, facts });
    }

    /// Reads one of Nomad's objects, which is all or part of `reply`.
    pub fn object(&mut self, document: Document<'_>, reply: Reply) -> Outcome {
        let (first, last) = (document.stretches.first(), document.stretches.last());
        let objects = self.out.tally.records_of(Format::Api);
        let mut outcome = if document.truncated { Outcome::Damaged } else { self.api.read(document, &mut self.out) };
        if outcome == Outcome::Damaged {
            outcome = self.api.read(Document { text: &repair(document.text), ..document }, &mut self.out);
        }
        if self.out.tally.records_of(Format::Api) > objects {
            let replies = &mut self.out.tally.replies;
            replies.pop_if(|known| (known.line, known.column) == (reply.line, reply.column));
            replies.push(Reply { last_line: last.map_or(reply.line, |last| last.line), ..reply });
        }
        if outcome == Outcome::Damaged || document.truncated {
            self.out.tally.flaw(Flaw::Damaged, first.map_or(0, |first| first.line));
        }
        if outcome == Outcome::Read {
            let (text, start) = (document.text, (reply.line, reply.column as usize));
            let in_list = first.is_some_and(|first| (first.line, first.column) != start);
            self.sink.json(Json { text, start, in_list, truncated: document.truncated });
        }
        outcome
    }
}
