//! Errors that stand by themselves: what the CLI answered, why an agent did not start, or a message that someone copied.
//!
//! Text in Nomad's own wording is read wherever it stands. Any other error could be anyone's, so it is read only from an
//! input that shows nothing else of a cluster.

mod wording;

use super::cli::{after_time, event_of_message};
use super::words::{is_fence, reports_failure};
use crate::facts::{Cite, Fact, Notice, Observation, Scrap};
use crate::gather::{Format, Gather, clip};
use crate::line::Line;
use wording::Command;

const LONGEST: usize = 8 << 10;
/// How many lines after a command its error may come. Warnings and blank lines stand between them.
const ANSWER_WITHIN: u64 = 3;
/// An input this short, or half of whose lines are errors, is itself the paste. In any other, only quoted errors count.
const SHORT_INPUT: u64 = 8;
/// More than a ticket has. What is longer is some program's log or source.
const LONGEST_TICKET: u64 = 1000;
const MOST_DOUBTFUL: usize = 50;

#[derive(Default)]
pub struct ScrapReader {
    open: Option<Open>,
    /// The last `nomad` command, and its line.
    command: Option<(Command, u64)>,
    in_fence: bool,
    names_nomad: bool,
    /// Those that are not blank, and that nothing else has read.
    unread_lines: u64,
    doubtful: Vec<Open>,
}

/// An error that the next line may continue.
struct Open {
    scrap: Scrap,
    standing: Standing,
    first: Observation,
    message: String,
    lines: u64,
    last_line: u64,
    after_blank: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Nomads,
    /// In a code block or between backticks.
    Quoted,
    Bare,
}

impl ScrapReader {
    /// Sees every line first. `Some` if the line goes on with the open error, and then whether that is Nomad's.
    pub fn continues(&mut self, line: &Line<'_>, out: &mut Gather) -> Option<bool> {
        let text = line.text.trim();
        self.note_surroundings(line, text);
        let open = self.open.as_mut()?;
        // The lines of one envelope share its number.
        let is_next = line.number <= open.last_line + 1;
        if is_next && text.is_empty() {
            (open.last_line, open.after_blank) = (line.number, true);
            return None;
        }
        if !is_next || open.message.len() >= LONGEST || !wording::goes_on(&open.message, line.text, open.after_blank) {
            self.close(out);
            return None;
        }
        open.message.extend(["\n", clip(text.trim_end_matches('`'), LONGEST)]);
        (open.lines, open.last_line, open.after_blank) = (open.lines + 1, line.number, false);
        Some(open.standing == Standing::Nomads)
    }

    fn note_surroundings(&mut self, line: &Line<'_>, text: &str) {
        if self.unread_lines <= LONGEST_TICKET && !self.names_nomad {
            self.names_nomad = ["nomad", "Nomad", "NOMAD"].iter().any(|name| text.contains(name));
        }
        if is_fence(text) && text.matches("```").count() < 2 {
            self.in_fence = !self.in_fence;
            self.command.take_if(|_| !self.in_fence);
        } else if let Some(command) = Command::of(text) {
            self.command = Some((command, line.number));
        } else if text.starts_with("$ ") {
            self.command = None;
        }
    }

    /// Takes a line that nothing else has read. True if it begins an error that is surely Nomad's.
    pub fn begins(&mut self, line: &Line<'_>, out: &mut Gather) -> bool {
        let text = line.text.trim();
        if text.is_empty() || is_fence(text) && text.matches("```").count() < 2 {
            return false;
        }
        self.unread_lines += 1;
        let Some((scrap, standing, message, time)) = self.error_in(line, text) else { return false };
        let first = Observation {
            cite: Cite::of_line(line),
            time: time.or(line.outer_time),
            time_is_outer: time.is_none() && line.outer_time.is_some(),
            host: line.host.map(|host| out.text(host)),
            fact: Fact::Heartbeat,
        };
        let message = clip(message, LONGEST).into();
        self.open =
            Some(Open { scrap, standing, first, message, lines: 1, last_line: line.number, after_blank: false });
        standing == Standing::Nomads
    }

    fn error_in<'a>(
        &self,
        line: &Line<'_>,
        text: &'a str,
    ) -> Option<(Scrap, Standing, &'a str, Option<crate::time::Time>)> {
        let follows = |at: u64, lines: u64| line.number.saturating_sub(at) <= lines;
        let has_arrow = text.starts_with("==> ");
        let (time, said) = after_time(wording::unmarked(text));
        let answers = self.command.filter(|(_, at)| follows(*at, ANSWER_WITHIN)).map(|(command, _)| command);
        if let Some(scrap) = wording::of_nomad(said, has_arrow, answers) {
            return Some((scrap, Standing::Nomads, said, time));
        }
        // A task's own output says nothing of Nomad, and a line with a time or a carrier is part of some program's log.
        let is_output = matches!(self.command, Some((Command::ShowsTask, _)));
        if is_output || time.or(line.outer_time).is_some() || self.unread_lines > LONGEST_TICKET {
            return None;
        }
        let quoted = wording::quoted_error(text).or_else(|| wording::error_in_sentence(said));
        let standing = if self.in_fence || quoted.is_some() { Standing::Quoted } else { Standing::Bare };
        let error = quoted.or(Some(said).filter(|said| reports_failure(said) && wording::is_by_a_program(said)))?;
        Some((Scrap::Paste, standing, error, None))
    }

    /// The open error turned out to be a fact of another kind.
    pub fn discard(&mut self) {
        self.open = None;
    }

    pub fn close(&mut self, out: &mut Gather) {
        let Some(open) = self.open.take() else { return };
        if open.standing == Standing::Nomads {
            out.tally.count(if open.scrap == Scrap::Startup { Format::AgentLog } else { Format::CliText }, 1);
            open.observe(out);
        } else if self.doubtful.len() < MOST_DOUBTFUL {
            self.doubtful.push(open);
        }
    }

    /// At the end of an input. Errors that could be anyone's count as no record: see [`crate::gather::Tally::has_only_job_files`].
    pub fn finish(&mut self, out: &mut Gather) {
        let is_ticket = self.names_nomad && self.unread_lines <= LONGEST_TICKET;
        let is_all_errors = self.unread_lines <= SHORT_INPUT.max(2 * self.doubtful.len() as u64);
        if !out.tally.has_only_job_files() {
            return;
        }
        for open in
            self.doubtful.drain(..).filter(|open| is_all_errors || is_ticket && open.standing == Standing::Quoted)
        {
            out.tally.skipped = out.tally.skipped.saturating_sub(open.lines);
            open.observe(out);
        }
    }
}

impl Open {
    fn observe(self, out: &mut Gather) {
        let event = (self.scrap == Scrap::Paste).then(|| event_of_message(&self.message, self.first.cite.line, out));
        let fact = event.flatten().unwrap_or_else(|| Notice::of_scrap(self.scrap, out.text(&self.message)).into());
        out.observations.push(Observation { fact, ..self.first });
    }
}
