//! Job files, in HCL2 or HCL1, templated or with parts left out. They are read line by line and without
//! recursion, so that one that is broken is given up at the first line that cannot be HCL.

mod lexer;
mod outline;
mod spec;
mod syntax;
mod tree;

use super::words::{indentation, is_fence};
use crate::Limits;
use crate::facts::{Cite, Fact};
use crate::gather::{Flaw, Format, Gather};
use crate::line::{Line, offset_in};
use crate::time::Time;
use lexer::{Kind, Lexer};
pub use outline::outline;
use syntax::Syntax;
pub use tree::Block;

/// No header is longer, so the rest of a long line need not be looked at to find one.
const LONGEST_HEADER: usize = 400;

pub enum Progress {
    Open,
    Closed(Block),
}

pub struct JobFile {
    header: Cite,
    indentation: usize,
    syntax: Syntax,
    held: Vec<HeldLine>,
    /// How many more bytes it may take.
    room: usize,
}

struct HeldLine {
    number: u64,
    written: Box<str>,
    text: HeldText,
    outer_time: Option<Time>,
    host: Option<Box<str>>,
}

enum HeldText {
    Within(std::ops::Range<usize>),
    Decoded(Box<str>),
}

impl JobFile {
    /// A reader for the job file that this line opens, if it opens one. The line is still to be given to it.
    pub fn starting_at(line: &Line<'_>, limits: Limits) -> Option<Self> {
        Some(Self {
            header: cite_only(line, header(line.text)?),
            indentation: indentation(line.text),
            syntax: Syntax::new(limits),
            held: Vec::new(),
            room: limits.max_record,
        })
    }

    /// An error means that the line was not taken and the job file cannot be read.
    pub fn line(&mut self, line: &Line<'_>, out: &mut Gather) -> Result<Progress, Flaw> {
        self.room = self.room.checked_sub(line.written.len() + 1).ok_or(Flaw::RecordTooLong)?;
        let text = if self.held.is_empty() { without_backticks(line.text) } else { line.text };
        if !self.held.is_empty() && self.is_ended_by(text) {
            return Err(Flaw::Damaged);
        }
        let Some(job) = self.syntax.line(&Line { text, ..*line })? else {
            self.held.push(HeldLine::of(line));
            return Ok(Progress::Open);
        };
        out.tally.count(Format::JobFile, 1);
        out.observe_at(self.header.clone(), None, Fact::JobSpec(Box::new(spec::job_spec(&job))));
        Ok(Progress::Closed(job))
    }

    pub fn first_line(&self) -> u64 {
        self.header.line
    }

    pub fn lines(&self) -> impl Iterator<Item = Line<'_>> {
        self.held.iter().map(HeldLine::line)
    }

    fn is_ended_by(&self, text: &str) -> bool {
        let outermost = indentation(text) <= self.indentation;
        let text = text.trim();
        let begins_other_text = is_fence(text) || header(text).is_some();
        if self.syntax.in_free_text() {
            begins_other_text && outermost
        } else {
            begins_other_text || text.starts_with("$ ") || (outermost && text.starts_with("{\""))
        }
    }
}

fn without_backticks(text: &str) -> &str {
    text.trim_start().trim_start_matches('`')
}

/// The `job "name" {` that the text starts with.
fn header(text: &str) -> Option<&str> {
    let text = without_backticks(text);
    if !text.strip_prefix("job")?.starts_with([' ', '\t', '"']) {
        return None;
    }
    let text = crate::gather::clip(text, LONGEST_HEADER);
    let mut tokens = Vec::new();
    // What follows the brace is judged later.
    let _ = Lexer::new(LONGEST_HEADER).line(text, &mut tokens);
    match tokens[..] {
        [_, name, brace, ..] if name.is_label() && brace.is(Kind::Open, "{") => {
            // `job failed {"error": …}` is a log line.
            let is_json = name.kind == Kind::Word && text[brace.end_in(text)..].starts_with('"');
            (!is_json).then(|| &text[..brace.end_in(text)])
        }
        _ => None,
    }
}

/// Cites a part of a line and never the rest, which may hold a secret.
fn cite_only(line: &Line<'_>, part: &str) -> Cite {
    match offset_in(line.written, part).or_else(|| line.written.find(part)) {
        Some(at) => Cite::of_part(line, &line.written[at..at + part.len()]),
        None => Cite::of_line(&Line::bare(line.number, part)),
    }
}

impl HeldLine {
    fn of(line: &Line<'_>) -> Self {
        let text = match offset_in(line.written, line.text) {
            Some(at) => HeldText::Within(at..at + line.text.len()),
            None => HeldText::Decoded(line.text.into()),
        };
        let host = line.host.map(Box::from);
        Self { number: line.number, written: line.written.into(), text, outer_time: line.outer_time, host }
    }

    fn line(&self) -> Line<'_> {
        let text = match &self.text {
            HeldText::Within(range) => &self.written[range.clone()],
            HeldText::Decoded(text) => text,
        };
        let host = self.host.as_deref();
        Line { number: self.number, written: &self.written, text, outer_time: self.outer_time, host }
    }
}
