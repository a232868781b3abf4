//! Wrappers that change the line, so that it has to be decoded: colour, a browser's spaces, JSON envelopes and CSV.

use std::sync::LazyLock;

use regex::Regex;

use super::{Peeled, envelope, table};

pub(super) fn decode(text: &str, found: &mut Peeled<'_>) -> Option<String> {
    if text.starts_with('{') {
        let is_log_record = text.starts_with("{\"@level") || text.starts_with("{\"@caller");
        return (!is_log_record).then(|| envelope::decode(text, found)).flatten().or_else(|| colour(text));
    }
    colour(text).or_else(|| plain_spaces(text)).or_else(|| table::decode(text, found))
}

/// A browser or a chat copies some of the spaces in a row as no-break spaces.
fn plain_spaces(text: &str) -> Option<String> {
    (!text.is_ascii() && text.contains('\u{a0}')).then(|| text.replace('\u{a0}', " "))
}

/// Terminal escape sequences, also where a paste turned ESC into `←`, `^[` or nothing.
fn colour(text: &str) -> Option<String> {
    static ESCAPED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:\x1b|←|\^\[|#033)\[[0-9;?]*[A-Za-z]").expect("the pattern is a valid constant")
    });
    static BARE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\[[0-9]{1,2}(?:;[0-9]{1,3})*m").expect("the pattern is a valid constant"));
    let bytes = text.as_bytes();
    let escapes =
        |at: usize| [&b"\x1b"[..], "←".as_bytes(), b"^[", b"#033"].iter().any(|escape| bytes[..at].ends_with(escape));
    let mut brackets = memchr::memchr_iter(b'[', bytes);
    let pattern = brackets.find_map(|at| match bytes[at..].starts_with(b"[0m") {
        _ if escapes(at) => Some(&ESCAPED),
        true => Some(&BARE),
        false => None,
    })?;
    let plain = pattern.replace_all(text, "");
    (plain.len() < text.len()).then(|| plain.into_owned())
}
