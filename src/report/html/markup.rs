//! Text from the inputs enters the page only through these.

use crate::report::text::{printable_line, shortened};

/// The most columns of one text, which bounds the page whatever the inputs hold.
pub(super) const WIDEST: usize = 2000;

/// Fit for an element's content or a quoted attribute.
pub(super) fn text(text: &str) -> String {
    html_escape::encode_quoted_attribute(&shortened(&printable_line(text), WIDEST)).into_owned()
}

/// The same, with what the text puts between backticks as code.
pub(super) fn with_code(words: &str) -> String {
    let escaped = text(words);
    if escaped.matches('`').count() % 2 == 1 {
        return escaped;
    }
    let part = |(at, part): (usize, &str)| if at % 2 == 1 { format!("<code>{part}</code>") } else { part.into() };
    escaped.split('`').enumerate().map(part).collect()
}

/// One entry of a `<dl>`.
pub(super) fn fact(label: &str, markup: &str) -> String {
    format!("<dt>{label}</dt><dd>{markup}</dd>")
}

pub(super) fn folded(summary: &str, markup: &str) -> String {
    format!("<details><summary>{summary}</summary>{markup}</details>")
}
