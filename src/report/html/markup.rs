//! Text from the inputs enters a page only through these.

use std::fmt;

use askama::filters::{Escaper, Html, Safe};

use crate::report::text::{printable_line, shortened};

/// The most columns of one text, which bounds the page whatever the inputs hold.
pub(super) const WIDEST: usize = 2000;

/// What `askama.toml` applies to every `{{ value }}`. The result is fit for an element's content or a quoted attribute,
/// but not for a script.
#[derive(Clone, Copy)]
pub(crate) struct Inert;

impl Escaper for Inert {
    fn write_escaped_str<W: fmt::Write>(&self, page: W, text: &str) -> fmt::Result {
        Html.write_escaped_str(page, &shortened(&printable_line(text), WIDEST))
    }
}

/// The same, with what the text puts between backticks as code.
pub(crate) fn with_code(words: &str) -> Safe<String> {
    let mut escaped = String::new();
    _ = Inert.write_escaped_str(&mut escaped, words);
    if escaped.matches('`').count() % 2 == 1 {
        return Safe(escaped);
    }
    let part = |(at, part): (usize, &str)| if at % 2 == 1 { format!("<code>{part}</code>") } else { part.into() };
    Safe(escaped.split('`').enumerate().map(part).collect())
}
