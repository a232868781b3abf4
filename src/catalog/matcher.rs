//! Finds the rows that a text fits, in one pass over it.

use aho_corasick::AhoCorasick;

use super::row::{Entry, Origin, Row};

/// The program of a text that is not a neighbour's.
pub(crate) const NOMAD: &str = "nomad";

/// A scrap does not show the type of its event. Texts that are this long together tell the cause without it.
const TELLING_LENGTH: usize = 20;

/// So many bytes of a text are rare enough to search for, and keep the automaton quick to build.
const SIGN_LENGTH: usize = 12;

/// A text that may name a cause.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Candidate<'t> {
    pub origin: Origin,
    pub program: &'t str,
    /// The type of a task event, or a logger's name.
    pub kind: &'t str,
    /// On one line, with single spaces. A log line reads `logger: message: key=value key=value`, without quotes.
    pub text: &'t str,
}

impl Entry {
    pub fn fits(&self, candidate: &Candidate<'_>) -> bool {
        self.looks_in(candidate) && self.weigh(candidate.text).is_some()
    }

    fn looks_in(&self, candidate: &Candidate<'_>) -> bool {
        let is_of_kind = |kind: &str| match candidate.origin {
            Origin::Scrap => candidate.text.contains(kind) || self.length() >= TELLING_LENGTH,
            Origin::Log => {
                candidate.kind.strip_prefix(kind).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            }
            _ => candidate.kind == kind,
        };
        let is_of_origin = match (self.origin, candidate.origin) {
            (Some(Origin::Stderr), _) | (_, Origin::Stderr) => self.origin == Some(candidate.origin),
            (None, _) | (_, Origin::Scrap) => true,
            (Some(wanted), origin) => wanted == origin,
        };
        is_of_origin
            && self.program.as_deref().unwrap_or(NOMAD) == candidate.program
            && self.kind.as_deref().is_none_or(is_of_kind)
    }

    fn length(&self) -> usize {
        self.all.iter().map(String::len).sum()
    }

    /// How specific it is, if the text fits: the length of its texts, and one more for each further condition.
    pub(super) fn weigh(&self, text: &str) -> Option<usize> {
        let has = |part: &String| text.contains(part);
        let fits = self.all.iter().all(has)
            && !self.none.iter().any(has)
            && self.regex().is_none_or(|regex| regex.as_ref().is_ok_and(|regex| regex.is_match(text)));
        fits.then(|| self.length() + usize::from(self.kind.is_some()) + usize::from(self.regex().is_some()))
    }

    /// The one of its texts that comes last, and so lies nearest to the innermost cause.
    pub(super) fn innermost(&self, text: &str) -> &str {
        self.all.iter().max_by_key(|part| text.rfind(*part)).map_or("", String::as_str)
    }
}

impl Row {
    /// One text of each entry. Whatever fits the entry has that text.
    pub(super) fn signs(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().filter_map(|entry| entry.get_ref().all.first()).map(String::as_str)
    }
}

#[derive(Debug)]
pub(super) struct Matcher {
    /// Of the end of each sign.
    automaton: AhoCorasick,
    /// For each sign, the position of its row.
    rows: Vec<usize>,
}

/// A row that a text fits.
pub(super) struct Fit<'c> {
    pub position: usize,
    pub weight: usize,
    pub entry: &'c Entry,
}

impl Matcher {
    /// Takes the [signs](Row::signs) of each row.
    pub fn new<'c>(signs: impl Iterator<Item = Vec<&'c str>>) -> Self {
        let end = |sign: &'c str| &sign.as_bytes()[sign.len().saturating_sub(SIGN_LENGTH)..];
        let signs = signs.enumerate().flat_map(|(row, signs)| signs.into_iter().map(move |sign| (row, end(sign))));
        let (rows, texts): (Vec<_>, Vec<_>) = signs.unzip();
        // The other kinds search faster, but take longer to build than most runs search.
        let automaton = AhoCorasick::builder().kind(Some(aho_corasick::AhoCorasickKind::NoncontiguousNFA)).build(texts);
        Self { automaton: automaton.expect("a catalogue is far smaller than the automaton's limit"), rows }
    }

    /// `row` gives the rows by the positions that they had in [`new`](Self::new).
    pub fn fits<'c>(&self, candidate: &Candidate<'_>, row: impl Fn(usize) -> &'c Row) -> Vec<Fit<'c>> {
        let found = self.automaton.find_overlapping_iter(candidate.text);
        let mut named: Vec<_> = found.map(|sign| self.rows[sign.pattern().as_usize()]).collect();
        named.sort_unstable();
        named.dedup();
        let entries = |position: usize| row(position).entries.iter().map(move |entry| (position, entry.get_ref()));
        let apt = named.into_iter().flat_map(entries).filter(|(_, entry)| entry.looks_in(candidate));
        apt.filter_map(|(position, entry)| Some(Fit { position, weight: entry.weigh(candidate.text)?, entry }))
            .collect()
    }
}
