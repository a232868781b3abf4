//! Text from the inputs enters the page only through these.

use crate::report::text::{printable_line, shortened};

/// The most columns of one text, which bounds the page whatever the inputs hold.
pub(super) const WIDEST: usize = 2000;

/// Fit for an element's content or a quoted attribute.
pub(super) fn text(text: &str) -> String {
    html_escape::encode_quoted_attribute(&shortened(&printable_line(text), WIDEST)).into_owned()
}

/// One entry of a `<dl>`.
pub(super) fn fact(label: &str, markup: &str) -> String {
    format!("<dt>{label}</dt><dd>{markup}</dd>")
}

pub(super) fn folded(summary: &str, markup: &str) -> String {
    format!("<details><summary>{summary}</summary>{markup}</details>")
}
