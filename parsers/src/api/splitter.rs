//! Finds JSON records in text that arrives a line or a piece at a time: pretty-printed objects, several on a line,
//! the elements of a list, and the entries of a state dump. Only the record at hand is held in memory.

use super::document::{Document, Stretch};
use crate::Limits;
use crate::gather::Flaw;

/// Top-level keys whose elements are records of their own.
const COLLECTIONS: [&str; 12] = [
    "ACLPolicies",
    "ACLTokens",
    "Allocations",
    "Allocs",
    "Deployments",
    "Evals",
    "JobVersions",
    "Jobs",
    "Nodes",
    "Versions",
    "events",
    "results",
];

/// Keys from which people paste a part of an allocation.
const FRAGMENTS: [&str; 2] = ["\"TaskStates\":", "\"Events\":"];

pub enum Split<'a> {
    Record(Document<'a>),
    /// A record that starts on this line passed a limit, and was dropped.
    Refused(Flaw, u64),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Outer {
    #[default]
    None,
    List,
    /// An object of collections.
    Dump,
    /// A member with no object around it.
    Fragment,
}

pub struct Splitter {
    limits: Limits,
    outer: Outer,
    depth: usize,
    in_string: bool,
    escaped: bool,
    /// The last byte outside strings that is not blank.
    last: u8,
    /// The depth at which the open record began.
    record_depth: Option<usize>,
    /// The open record passed a limit and is only being skipped.
    refused: bool,
    text: String,
    stretches: Vec<Stretch>,
}

impl Splitter {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            outer: Outer::None,
            depth: 0,
            in_string: false,
            escaped: false,
            last: 0,
            record_depth: None,
            refused: false,
            text: String::new(),
            stretches: Vec::new(),
        }
    }

    pub fn is_open(&self) -> bool {
        self.depth > 0
    }

    /// Where JSON begins in a line, if it does.
    pub fn find_start(line: &str) -> Option<usize> {
        let trimmed = line.trim();
        let indent = line.len() - line.trim_start().len();
        let is_fragment = FRAGMENTS
            .iter()
            .any(|key| trimmed.strip_prefix(key).is_some_and(|value| value.trim_start().starts_with(['{', '['])));
        if is_fragment
            || matches!(trimmed, "{" | "[" | "[{")
            || trimmed.starts_with("[[[[")
            || trimmed.starts_with("{}{")
        {
            return Some(indent);
        }
        let opens_member = |rest: &str| {
            let key = rest.trim_start().strip_prefix('"').and_then(|key| key.split_once('"'));
            key.is_some_and(|(_, after)| after.trim_start().starts_with(':'))
        };
        let ends_label = |at: usize| {
            line[at + 1..].trim().is_empty() && [":", "=>"].iter().any(|end| line[..at].trim_end().ends_with(end))
        };
        let at = memchr::memchr_iter(b'{', line.as_bytes())
            .take(8)
            .find(|at| opens_member(&line[at + 1..]) || ends_label(*at))?;
        // An object in the middle of other JSON is a part of a torn record.
        let before = line[..at].trim_end();
        (!before.contains("\":")).then(|| before.strip_suffix('[').map_or(at, str::len))
    }

    /// Whether a new line can be the next one of what is open.
    pub fn accepts(&self, line: &str) -> bool {
        let line = line.trim();
        if self.in_string {
            // Wrapped by a terminal, unless it starts afresh or is other text.
            let is_as_long =
                self.stretches.last().is_some_and(|last| last.column + self.text.len() - last.offset == line.len());
            let has_json = ["\":", "\",\"", "\"}", "\"]"].iter().any(|mark| line.contains(mark));
            return (is_as_long || has_json) && !line.starts_with("{\"") && !line.starts_with("[{");
        }
        match line.as_bytes().first() {
            None | Some(b'"' | b'}' | b']' | b',' | b':') => true,
            Some(b'{' | b'[') => {
                matches!(self.last, b'[' | b',' | b':') || self.last == b'}' && self.record_depth.is_none()
            }
            _ => {
                let word = line.trim_end_matches(',');
                let is_elision = word.chars().all(|c| ".…* ".contains(c))
                    || word.starts_with(['<', '*']) && word.ends_with(['>', '*']);
                is_elision
                    || line.contains("\":")
                    || matches!(word, "true" | "false" | "null")
                    || word.parse::<f64>().is_ok()
            }
        }
    }

    /// Takes text up to the end of a top-level value, and returns how much it took. `column` is where the text
    /// stands on its line, counted from 0.
    pub fn feed(&mut self, text: &str, line: u64, column: usize, emit: &mut dyn FnMut(Split<'_>)) -> usize {
        let bytes = text.as_bytes();
        let place = |offset: usize| Stretch { offset: 0, line, column: column + offset };
        if !self.is_open() && text.starts_with('"') {
            (self.outer, self.depth, self.record_depth) = (Outer::Fragment, 1, Some(0));
            self.hold("{", place(0), emit);
        } else if self.stretches.last().is_some_and(|last| last.line != line) && !self.in_string {
            self.text.push('\n');
        }
        let (mut at, mut held) = (0, 0);
        while at < bytes.len() {
            if self.in_string {
                at = self.skip_string(bytes, at);
                continue;
            }
            let byte = bytes[at];
            match byte {
                b'"' => self.in_string = true,
                b'{' | b'[' => {
                    if self.record_depth == Some(0)
                        && self.depth == 1
                        && self.outer == Outer::None
                        && self.follows_collection_key(&text[held..at])
                    {
                        self.outer = Outer::Dump;
                        self.drop_record();
                    } else if self.depth == 0 && byte == b'[' {
                        self.outer = Outer::List;
                    } else if self.record_depth.is_none()
                        && byte == b'{'
                        && (self.outer != Outer::Dump || self.depth >= 2)
                    {
                        (self.record_depth, held) = (Some(self.depth), at);
                    }
                    self.depth += 1;
                    if self.depth > self.limits.max_nesting {
                        self.refuse(Flaw::NestedTooDeep, line, emit);
                    }
                }
                b'}' | b']' => {
                    self.depth = self.depth.saturating_sub(1);
                    let ends_fragment = self.outer == Outer::Fragment && self.depth == 1;
                    if self.record_depth == Some(self.depth) || ends_fragment {
                        self.hold(&text[held..=at], place(held), emit);
                        self.text.extend(ends_fragment.then_some('}'));
                        self.finish_record(false, emit);
                    }
                    if self.depth == 0 || ends_fragment {
                        self.reset();
                        return at + 1;
                    }
                }
                _ => {}
            }
            if !byte.is_ascii_whitespace() {
                self.last = byte;
            }
            at += 1;
        }
        if self.record_depth.is_some() {
            self.hold(&text[held..], place(held), emit);
        }
        text.len()
    }

    /// Gives up on what is open. A record that had begun in earnest is emitted as truncated.
    pub fn abandon(&mut self, emit: &mut dyn FnMut(Split<'_>)) {
        if self.text.contains("\":") {
            self.finish_record(true, emit);
        }
        self.reset();
    }

    fn skip_string(&mut self, bytes: &[u8], from: usize) -> usize {
        let from = from + usize::from(std::mem::take(&mut self.escaped));
        let Some(at) = bytes.get(from..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) else {
            return bytes.len();
        };
        self.escaped = bytes[from + at] == b'\\';
        self.in_string = self.escaped;
        from + at + 1
    }

    fn follows_collection_key(&self, unheld: &str) -> bool {
        let before = if unheld.trim().is_empty() { &self.text } else { unheld };
        let key = before
            .trim_end()
            .strip_suffix(':')
            .and_then(|key| key.trim_end().strip_suffix('"'))
            .and_then(|key| key.rsplit_once('"'));
        key.is_some_and(|(_, key)| COLLECTIONS.contains(&key))
    }

    fn hold(&mut self, text: &str, place: Stretch, emit: &mut dyn FnMut(Split<'_>)) {
        if self.text.len() + text.len() > self.limits.max_record {
            self.refuse(Flaw::RecordTooLong, place.line, emit);
        }
        if !self.refused && !text.is_empty() {
            self.stretches.push(Stretch { offset: self.text.len(), ..place });
            self.text.push_str(text);
        }
    }

    fn refuse(&mut self, flaw: Flaw, line: u64, emit: &mut dyn FnMut(Split<'_>)) {
        if !std::mem::replace(&mut self.refused, true) {
            emit(Split::Refused(flaw, self.stretches.first().map_or(line, |first| first.line)));
        }
        (self.text, self.stretches) = Default::default();
    }

    fn finish_record(&mut self, truncated: bool, emit: &mut dyn FnMut(Split<'_>)) {
        if !self.refused && !self.stretches.is_empty() {
            emit(Split::Record(Document { text: &self.text, stretches: &self.stretches, truncated }));
        }
        self.drop_record();
    }

    fn drop_record(&mut self) {
        (self.record_depth, self.refused) = (None, false);
        self.text.clear();
        self.stretches.clear();
    }

    fn reset(&mut self) {
        self.drop_record();
        (self.outer, self.depth, self.in_string, self.escaped, self.last) = (Outer::None, 0, false, false, 0);
    }
}
