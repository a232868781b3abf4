//! A log record that the next line may continue.

use crate::line::{Line, offset_in};
use crate::log::{self, Break, Extent, Wrapping, may_have_broken};
use crate::neighbours::Tag;
use crate::time::{Time, TimeReader};

/// A record of several lines grows to this at most; a stack trace fits.
pub(super) const MAX_CONTINUED: usize = 16 << 10;

/// How many lines may wait for a later one to show that they are part of a record.
const MAX_DOUBTFUL: usize = 40;

pub(super) struct KeptLine {
    number: u64,
    written: String,
    /// Where `text` starts in `written`, unless it had to be decoded.
    start: Option<usize>,
    text: String,
    outer_time: Option<Time>,
    host: Option<String>,
    pub tag: Tag,
}

impl KeptLine {
    fn new(line: &Line<'_>, tag: Tag) -> Self {
        Self {
            number: line.number,
            written: line.written.into(),
            start: offset_in(line.written, line.text),
            text: line.text.into(),
            outer_time: line.outer_time,
            host: line.host.map(Into::into),
            tag,
        }
    }

    pub fn line(&self) -> Line<'_> {
        let text = self.start.map_or(&*self.text, |start| &self.written[start..start + self.text.len()]);
        let (number, outer_time, host) = (self.number, self.outer_time, self.host.as_deref());
        Line { number, written: &self.written, text, outer_time, host }
    }

    /// A line in an envelope was wrapped, if at all, before it was put there.
    fn width(&self) -> usize {
        if self.start.is_some() { &self.written } else { &self.text }.chars().count()
    }
}

pub(super) struct PendingRecord {
    pub first: KeptLine,
    rest: Vec<(KeptLine, Break)>,
    /// How many of `rest` surely belong to it, and how much of it there is with them.
    sure: (usize, Option<Extent>),
    /// All its lines, joined.
    text: String,
}

/// A record with all its lines.
pub(super) struct WholeRecord {
    pub first: KeptLine,
    pub text: String,
}

impl WholeRecord {
    pub fn parse(&self, times: &mut TimeReader) -> Option<log::Record<'_>> {
        log::find(&Line { text: &self.text, ..self.first.line() }, times)
    }
}

impl PendingRecord {
    pub fn new(line: &Line<'_>, tag: Tag) -> Self {
        Self { first: KeptLine::new(line, tag), rest: Vec::new(), sure: (0, None), text: line.text.into() }
    }

    fn parse(&self, times: &mut TimeReader) -> Option<log::Record<'_>> {
        log::find(&Line { text: &self.text, ..self.first.line() }, times)
    }

    pub fn lacks_message(&self, times: &mut TimeReader) -> bool {
        self.parse(times).is_some_and(|record| record.lacks_message())
    }

    fn lines(&self) -> impl Iterator<Item = &KeptLine> {
        std::iter::once(&self.first).chain(self.rest.iter().map(|(line, _)| line))
    }

    /// Takes the next line if it may continue the record.
    pub fn extend(&mut self, next: &Line<'_>, tag: Tag, wrapping: Wrapping, times: &mut TimeReader) -> bool {
        let last = self.rest.last().map_or(&self.first, |(line, _)| line);
        // The rest of a wrapped line has no wrapper of its own.
        let is_wrapped_alike = (tag, next.host) == (self.first.tag, self.first.host.as_deref());
        // A neighbour's lesser records are passed over unseen, and the line may be the rest of one of those.
        let follows = !self.first.tag.is_foreign() || next.number <= last.number + 1;
        let has_room = self.text.len() <= MAX_CONTINUED && self.rest.len() - self.sure.0 < MAX_DOUBTFUL;
        if !(follows && has_room && (is_wrapped_alike || (tag, next.host) == (Tag::Unknown, None))) {
            return false;
        }
        let (kept, width) = (KeptLine::new(next, tag), last.width());
        let widest =
            self.lines().chain([&kept]).filter(|line| line.text.trim().contains(' ')).map(KeptLine::width).max();
        // A journal repeats its prefix only where the program itself broke the line.
        let is_full = next.host.is_none() && may_have_broken(width, next.text, widest.unwrap_or(0));
        let Some(record) = self.parse(times) else { return false };
        let Some((kind, is_sure)) = record.continuation(next.text, is_full) else { return false };
        let before = self.sure.1.unwrap_or_else(|| record.extent());
        let is_sure = is_sure
            || kind == Break::Wrapped
                && self.sure.0 == self.rest.len()
                && self.seen(wrapping).must_have_broken(width, next.text, kept.width());
        self.rest.push((kept, kind));
        self.text = self.joined(self.seen(wrapping));
        let now = self.parse(times).map_or(before, |record| record.extent());
        self.sure =
            if is_sure || now.exceeds(before) { (self.rest.len(), Some(now)) } else { (self.sure.0, Some(before)) };
        true
    }

    /// The record, and the lines that proved to be no part of it.
    pub fn finish(mut self, wrapping: &mut Wrapping) -> (WholeRecord, impl Iterator<Item = KeptLine> + use<>) {
        let others = self.rest.split_off(self.sure.0);
        *wrapping = self.seen(*wrapping);
        let text = self.joined(*wrapping);
        (WholeRecord { first: self.first, text }, others.into_iter().map(|(line, _)| line))
    }

    fn seen(&self, mut wrapping: Wrapping) -> Wrapping {
        for (before, (next, _)) in self.lines().zip(&self.rest).filter(|(_, (_, kind))| *kind == Break::Wrapped) {
            wrapping.see(before.width(), &next.text, next.width());
        }
        wrapping
    }

    fn joined(&self, wrapping: Wrapping) -> String {
        let mut text = self.first.text.clone();
        for (before, (next, kind)) in self.lines().zip(&self.rest) {
            // More than one space is the indentation of a paste.
            let rest = if next.text.starts_with("  ") { next.text.trim_start() } else { &next.text };
            match kind {
                Break::Written => text.extend(["\n", &next.text]),
                Break::Wrapped => text.extend([wrapping.joint(&text, before.width(), rest), rest]),
            }
        }
        text
    }
}
