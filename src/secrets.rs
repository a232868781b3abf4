//! Keeps credentials that turn up in free text, such as an error message, out of every output.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// Each pattern's group `secret` is what must not be shown.
const PATTERNS: [&str; 6] = [
    r"driver_cfg.?[=:](?<secret>.*)",
    r"://(?<secret>[^/\s@]+)@",
    r"(?<secret>eyJ[0-9A-Za-z_-]{8,}\.[0-9A-Za-z_.-]+)",
    r"(?<secret>\bhv[sbr]\.[0-9A-Za-z_-]{20,}|\bs\.[0-9A-Za-z]{24})",
    r#"(?i)(?:token|secret|secret_?id|password|passwd|api_?key|signature|credential)\\?"?(?:=|: ?\\?")\\?"?(?<secret>[^\s"&\\,]{4,})"#,
    r"(?i)(?:bearer|x-(?:nomad|vault|consul)-token:) (?<secret>[0-9A-Za-z._~+/=-]{12,})",
];

/// Compiling the patterns costs more than reading a small capture, and nearly no text comes close to one.
fn may_hold_secret(text: &str) -> bool {
    const SIGNS: [&str; 13] = [
        "driver_cfg",
        "://",
        "eyj",
        "hvs.",
        "hvb.",
        "hvr.",
        "token",
        "secret",
        "passw",
        "key=",
        "signature",
        "credential",
        "bearer",
    ];
    let lower = text.to_ascii_lowercase();
    SIGNS.iter().any(|sign| lower.contains(sign))
        || lower.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| word.len() == 24)
}

fn spans(text: &str) -> Vec<std::ops::Range<usize>> {
    static COMPILED: LazyLock<Vec<Regex>> =
        LazyLock::new(|| PATTERNS.iter().filter_map(|pattern| Regex::new(pattern).ok()).collect());
    if !may_hold_secret(text) {
        return Vec::new();
    }
    let mut spans: Vec<_> = COMPILED
        .iter()
        .flat_map(|pattern| pattern.captures_iter(text))
        .filter_map(|found| Some(found.name("secret")?.range()))
        .collect();
    spans.sort_by_key(|span| span.start);
    spans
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
            masked.extend([&text[shown..span.start], "[masked]"]);
        }
        shown = shown.max(span.end);
    }
    (masked + &text[shown..]).into()
}

/// An excerpt up to its first secret, so that it stays as written.
pub(crate) fn cut(excerpt: &str) -> &str {
    spans(excerpt).first().map_or(excerpt, |span| &excerpt[..span.start])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_in_error_messages() {
        assert_eq!(
            mask("GET https://bob:hunter2@host/a?token=abcd1234&b=1 failed"),
            "GET https://[masked]@host/a?token=[masked]&b=1 failed"
        );
        assert_eq!(cut(r#"starting task: driver_cfg="{Args:[x]}""#), "starting task: driver_cfg=");
        assert_eq!(mask("Vault: new Vault token acquired"), "Vault: new Vault token acquired");
        assert!(PATTERNS.iter().all(|pattern| Regex::new(pattern).is_ok()));
    }
}
