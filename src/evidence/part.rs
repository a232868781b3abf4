//! The parts of an input. A file only keeps them: `cat` can join replies that were saved hours apart, and what one of
//! them shows says nothing of the other's time.

use nforensics_parsers::gather::Format;

use super::Input;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Part {
    /// One reply of the API, by its position among the input's replies.
    Reply(usize),
    /// All else: the event stream, or CLI text. In a facts file that lists no replies, the whole input.
    Rest,
}

impl Part {
    /// Its position in a list that has the rest first, and then each reply.
    pub fn position(self) -> usize {
        match self {
            Self::Rest => 0,
            Self::Reply(at) => at + 1,
        }
    }
}

impl Input {
    /// `column` is counted from 0.
    pub fn part_at(&self, line: u64, column: u64) -> Part {
        let replies = &self.tally.replies;
        let last_begun = replies.partition_point(|reply| (reply.line, reply.column) <= (line, column)).checked_sub(1);
        last_begun.filter(|at| line <= replies[*at].last_line).map_or(Part::Rest, Part::Reply)
    }

    pub fn is_stream(&self, part: Part) -> bool {
        part == Part::Rest && self.tally.records_of(Format::EventStream) > 0
    }

    pub fn is_reply(&self, part: Part) -> bool {
        let is_undivided = self.tally.replies.is_empty() && self.has_replies();
        part != Part::Rest || is_undivided && !self.is_stream(part)
    }

    pub fn has_replies(&self) -> bool {
        self.tally.records_of(Format::Api) > 0
    }

    pub fn has_several_parts(&self) -> bool {
        let has_rest = self.tally.formats().any(|format| format != Format::Api);
        self.tally.replies.len() + usize::from(has_rest) > 1
    }
}
