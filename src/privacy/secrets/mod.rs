//! The one masking step: keeps credentials that turn up in free text, such as an error message, out of every output.
//!
//! Masking twice gives the same text as masking once, so a recording, its facts file and its bundle agree.

mod named;
mod shapes;

use std::borrow::Cow;
use std::ops::Range;

pub(super) const MASK: &str = "[masked]";

/// Where the secrets are, in order. They may overlap.
fn spans(text: &str) -> Vec<Range<usize>> {
    let mut spans = shapes::find(text);
    spans.extend(named::find(text));
    spans.retain(|span| !span.is_empty() && !is_placeholder(&text[span.clone()]));
    spans.sort_by_key(|span| span.start);
    spans
}

fn is_placeholder(value: &str) -> bool {
    let number = value.strip_prefix("redacted").map(|rest| rest.trim_start_matches('-'));
    value == MASK || number.is_some_and(|number| number.len() <= 8 && number.bytes().all(|b| b.is_ascii_hexdigit()))
}

/// The text with each secret replaced.
pub(crate) fn mask(text: &str) -> Cow<'_, str> {
    let spans = spans(text);
    if spans.is_empty() {
        return text.into();
    }
    let (mut masked, mut shown) = (String::new(), 0);
    for span in spans {
        if span.start >= shown {
            masked.extend([&text[shown..span.start], MASK]);
        }
        shown = shown.max(span.end);
    }
    (masked + &text[shown..]).into()
}

pub(crate) fn mask_in_place(text: &mut String) {
    if let Cow::Owned(masked) = mask(text) {
        *text = masked;
    }
}

/// An excerpt up to its first secret, so that it stays as written.
pub(crate) fn cut(excerpt: &str) -> &str {
    spans(excerpt).first().map_or(excerpt, |span| &excerpt[..span.start])
}

#[cfg(test)]
mod tests;
