//! One JSON record and the lines that it came from.

use crate::facts::{Cite, Text};
use crate::gather::{Gather, MAX_EXCERPT, clip};
use crate::line::offset_in;

/// Where a stretch of a record stands in the input.
#[derive(Clone, Copy, Debug)]
pub struct Stretch {
    pub offset: usize,
    pub line: u64,
    /// Counted from 0.
    pub column: usize,
}

#[derive(Clone, Copy)]
pub struct Document<'a> {
    pub text: &'a str,
    /// In order; the first starts at offset 0.
    pub stretches: &'a [Stretch],
    /// It was cut off and closed by force, so what it lacks proves nothing.
    pub truncated: bool,
}

impl<'a> Document<'a> {
    /// Cites `"Key": value`, given the value as a slice of the record, with or without its quotes. Only the member is
    /// cited, since its neighbours may be secrets.
    pub fn cite(&self, value: &str, out: &mut Gather) -> Cite {
        self.cite_range(self.member(value), |excerpt| out.text(excerpt))
    }

    /// Cites a task event by its `Type`, together with the `Time` if that stands next to it.
    pub fn cite_event(&self, kind: &str) -> Cite {
        let (mut start, mut end) = self.member(kind);
        let in_number = |c: char| matches!(c, '0'..='9' | ' ' | ',' | '.' | 'e' | '+');
        let before = self.text[..start].trim_end_matches(in_number);
        if before.ends_with("\"Time\":") {
            start = before.len() - "\"Time\":".len();
        } else if let Some(time) = self.text[end..].trim_start_matches([',', ' ']).strip_prefix("\"Time\":") {
            let number = &time[..time.len() - time.trim_start_matches(in_number).len()];
            end = self.text.len() - time.len() + number.trim_end_matches([',', ' ']).len();
        }
        // With its time it is like no other, so it is not interned.
        self.cite_range((start, end), |excerpt| excerpt.into())
    }

    /// The stretches of a slice of the record, as if it were a record of its own.
    pub fn stretches_of(&self, part: &str) -> Option<Vec<Stretch>> {
        let start = offset_in(self.text, part)?;
        let first = self.stretches.partition_point(|stretch| stretch.offset <= start).checked_sub(1)?;
        let inside = self.stretches[first..].iter().take_while(|stretch| stretch.offset < start + part.len());
        let moved = |&Stretch { offset, line, column }| Stretch {
            offset: offset.saturating_sub(start),
            line,
            column: column + start.saturating_sub(offset),
        };
        Some(inside.map(moved).collect())
    }

    pub fn on_one_line(&self, value: &str) -> bool {
        self.stretches.len() == 1 || !value.contains('\n')
    }

    fn member(&self, value: &str) -> (usize, usize) {
        // A value that had escapes or is missing has no place of its own; the record's first key stands for it.
        let Some(mut start) = offset_in(self.text, value).filter(|_| !value.is_empty()) else {
            let start = self.text.find('"').unwrap_or(0);
            return (start, self.text[start..].find(':').map_or(start, |colon| start + colon + 1));
        };
        let mut end = start + value.len();
        if self.text[..start].ends_with('"') && self.text[end..].starts_with('"') {
            (start, end) = (start - 1, end + 1);
        }
        let key = self.text[..start]
            .trim_end_matches(' ')
            .strip_suffix(':')
            .and_then(|key| key.trim_end_matches(' ').strip_suffix('"'));
        (key.and_then(|key| key.bytes().rposition(|byte| byte == b'"')).unwrap_or(start), end)
    }

    fn cite_range(&self, (start, end): (usize, usize), keep: impl FnOnce(&str) -> Text) -> Cite {
        let next = self.stretches.partition_point(|stretch| stretch.offset <= start).max(1);
        let stretch = self.stretches[next - 1];
        let other_line = self.stretches[next..].iter().find(|later| later.line != stretch.line);
        let end = other_line.map_or(end, |later| end.min(later.offset));
        let column = (stretch.column + start.saturating_sub(stretch.offset) + 1).try_into().unwrap_or(u32::MAX);
        Cite::new(stretch.line, column, keep(clip(&self.text[start..end], MAX_EXCERPT).trim_end()))
    }
}
