//! Which lines go on with the record above them.

use super::fields::{self, Fields};
use super::{Body, Record, has_date, messages};

/// What came between two lines of one record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Break {
    /// The record itself has it.
    Written,
    /// A terminal, an editor or a mail client made it.
    Wrapped,
}

/// How much of a record there is.
#[derive(Clone, Copy)]
pub struct Extent {
    fields: usize,
    is_in_quotes: bool,
}

impl Extent {
    /// Whether what was added to `earlier` is plainly a part of the record.
    pub fn exceeds(self, earlier: Self) -> bool {
        self.fields > earlier.fields || earlier.is_in_quotes && !self.is_in_quotes
    }
}

impl Record<'_> {
    pub fn extent(&self) -> Extent {
        Extent { fields: self.fields().pairs.len(), is_in_quotes: self.is_in_quotes() }
    }

    /// It was broken before its message began.
    pub fn lacks_message(&self) -> bool {
        matches!(self.body, Body::Text(text) | Body::Prose(text) if self.logger.is_empty() && !text.contains(' '))
    }

    fn is_in_quotes(&self) -> bool {
        let Body::Text(text) = self.body else { return false };
        text.match_indices('"').filter(|(at, _)| !text[..*at].ends_with('\\')).count() % 2 == 1
    }

    /// How `next` would join onto this record, and whether it surely does. `is_full` says that the line above it had
    /// no room for its first word.
    pub fn continuation(&self, next: &str, is_full: bool) -> Option<(Break, bool)> {
        let (Body::Text(text) | Body::Prose(text)) = self.body else { return None };
        let (trimmed, is_in_quotes) = (next.trim(), self.is_in_quotes());
        if matches!(self.body, Body::Text(_)) && fields::continues_block(text, next) {
            return Some((Break::Written, true));
        }
        let starts_anew = ["`", "{", "$", "==> ", "panic: ", "fatal error: "].iter().any(|it| trimmed.starts_with(it));
        let is_cut_by_pager = text.ends_with('>') && !text.ends_with("<nil>");
        if starts_anew || has_date(trimmed) || is_cut_by_pager {
            return None;
        }
        if trimmed.is_empty() {
            return (is_in_quotes || text.ends_with(['.', ':'])).then_some((Break::Written, false));
        }
        if is_rest_of_error(text, trimmed) || is_in_quotes && (next.starts_with(['\t', '*']) || trimmed == "\"") {
            return Some((Break::Written, true));
        }
        let lacks_last_key =
            || messages::last_key(self.headline()).is_some_and(|key| !Fields::from_text(text).has(key));
        if self.lacks_message() || !is_in_quotes && messages::starts_with_key(trimmed) && lacks_last_key() {
            return Some((Break::Wrapped, true));
        }
        if is_full { Some((Break::Wrapped, false)) } else { is_in_quotes.then_some((Break::Written, false)) }
    }
}

/// Go lists several errors one to a line, and Vault's client spreads one failed request over several.
fn is_rest_of_error(text: &str, next: &str) -> bool {
    let last_line = text.rsplit('\n').next().unwrap_or(text).trim_start();
    let is_item = next.starts_with("* ") && (last_line.ends_with(':') || last_line.starts_with("* "));
    is_item
        || text.contains("Error making API request")
            && ["URL: ", "Code: ", "Namespace: "].iter().any(|start| next.starts_with(start))
}
