//! Keeps credentials that turn up in free text, such as an error message, out of every output.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::AhoCorasick;
use regex::Regex;
use serde_json::Value;

use crate::privacy::scrub::LogScrubber;

const MASK: &str = "[masked]";

/// Each pattern, with signs of which every match has one. Its first group is what must not be shown.
///
/// Compiling a pattern costs more than reading a small capture, so it waits for a text that has one of its signs.
const PATTERNS: [(&[&str], &str); 13] = [
    // Older releases escape nothing inside quotes, so a dump of a task or its settings is cut to the end.
    (&["driver_cfg"], r"(?s)driver_cfg.?[=:](.+)"),
    (&["&{", "map["], r#"(?s)(?:[= ]"?&\{|(?:Env|Meta|Config):map\[)(.*)"#),
    (
        &[
            "args\"",
            "args\\",
            "command\"",
            "command\\",
            "env\"",
            "env\\",
            "meta\"",
            "meta\\",
            "config\"",
            "config\\",
            "tmpl",
            "labels",
        ],
        r#"(?s)[{,] ?\\?"(?:args|command|env|labels|Args|Env|Meta|Config|EmbeddedTmpl)\\?": ?(.+)"#,
    ),
    (&[" args=", " command=", " env=", " labels="], r#" (?:args|command|env|labels)=("(?:\\"|[^"])*"?|\[.*\]|\S+)"#),
    (&["://"], r"://([^/\s]+)@"),
    // Signed URLs and artifact sources name their credentials in too many ways to list.
    (&["://"], r#"://[^\s"'?]+\?([^\s"'\\]*=(?:[^\s"'\\]|\\u0026)*)"#),
    (&["eyj"], r"(eyJ[0-9A-Za-z_-]{8,}\.[0-9A-Za-z_.-]+)"),
    (
        &[
            "hvs.",
            "hvb.",
            "hvr.",
            LEGACY_VAULT_TOKEN,
            "akia",
            "asia",
            "ghp_",
            "gho_",
            "ghs_",
            "github_pat_",
            "glpat-",
            "xoxb-",
            "xoxp-",
        ],
        r"(?-u:\b)((?:hv[sbr]\.|gh[pos]_|github_pat_|glpat-|xox[bp]-)[0-9A-Za-z_-]{20,}|s\.[0-9A-Za-z]{24}|A[KS]IA[0-9A-Z]{16})",
    ),
    (
        &["token", "secret", "passw", "key=", "key\"", "key\\", "key =", "signature", "credential"],
        r#"(?i-u:token|secret|secret[_ ]?id|password|passwd|(?:api|access|secret|private|ssh)[_-]?key|signature|credentials?)\\?"?(?: *= *|: ?\\?")\\?["']?([^\s"'&\\,]{4,})"#,
    ),
    (
        &["passw", "token", "secret"],
        r"(?i-u:password:|passwd:|-token|-password) ([^\s\x22\\]{4,})|(?i-u:token|secret ?id):? \\?\x22?([0-9a-f]{8}-[0-9a-f-]{27})",
    ),
    (&["bearer ", "-token:"], r"(?i-u:bearer|x-(?:nomad|vault|consul)-token:) ?([0-9A-Za-z._~+/=-]{12,})"),
    (&[": basic "], r"(?i-u:authorization: basic) ([0-9A-Za-z+/=]{8,})"),
    (&["private key-"], r"(?s)PRIVATE KEY-----(.+)"),
];

/// Too common a sign by itself: it counts only before a word of the token's length.
const LEGACY_VAULT_TOKEN: &str = "s.";

fn spans(text: &str) -> Vec<Range<usize>> {
    /// Each sign, with the position of its pattern.
    static SIGNS: LazyLock<Vec<(&str, usize)>> = LazyLock::new(|| {
        PATTERNS.iter().enumerate().flat_map(|(at, (signs, _))| signs.iter().map(move |sign| (*sign, at))).collect()
    });
    static FINDER: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| {
        AhoCorasick::builder().ascii_case_insensitive(true).build(SIGNS.iter().map(|(sign, _)| sign)).ok()
    });
    static COMPILED: [OnceLock<Option<Regex>>; PATTERNS.len()] = [const { OnceLock::new() }; PATTERNS.len()];
    let mut suspected = [false; PATTERNS.len()];
    for found in FINDER.iter().flat_map(|finder| finder.find_overlapping_iter(text)) {
        let (sign, pattern) = SIGNS[found.pattern().as_usize()];
        let word = || text.as_bytes()[found.end()..].iter().take(24).take_while(|byte| byte.is_ascii_alphanumeric());
        suspected[pattern] |= sign != LEGACY_VAULT_TOKEN || word().count() == 24;
    }
    let patterns = (0..PATTERNS.len()).filter(|at| suspected[*at]);
    let mut spans: Vec<_> = patterns
        .filter_map(|at| COMPILED[at].get_or_init(|| Regex::new(PATTERNS[at].1).ok()).as_ref())
        .flat_map(|pattern| pattern.captures_iter(text))
        .filter_map(|found| Some(found.iter().skip(1).flatten().next()?.range()))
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
            masked.extend([&text[shown..span.start], MASK]);
        }
        shown = shown.max(span.end);
    }
    (masked + &text[shown..]).into()
}

/// An excerpt up to its first secret, so that it stays as written.
pub(crate) fn cut(excerpt: &str) -> &str {
    spans(excerpt).first().map_or(excerpt, |span| &excerpt[..span.start])
}

/// Masks every string of a JSON value.
pub(crate) fn mask_strings(value: &mut Value) {
    match value {
        Value::String(text) => {
            if let Cow::Owned(masked) = mask(text) {
                *text = masked;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(mask_strings),
        Value::Object(fields) => fields.values_mut().for_each(mask_strings),
        _ => {}
    }
}

/// A whole record of a text log, which may have several lines, fit to be copied.
pub(crate) fn scrub_text_log(record: &str) -> String {
    let (mut scrubber, mut lines) = (LogScrubber::default(), Vec::new());
    for line in record.split('\n') {
        let scrubbed = scrubber.line(line);
        lines.push(mask(&scrubbed).into_owned());
        // Before Nomad 1.2 such a value runs on over the next lines with nothing to mark them.
        if ["driver_cfg=\"", "=\"&{", "PRIVATE KEY-----"].iter().any(|start| line.contains(start)) {
            break;
        }
    }
    lines.join("\n")
}

/// Takes command lines, dumps of objects and URL queries out of a `log_json` record.
pub(crate) fn scrub_json_log(record: &mut Value) {
    for (key, value) in record.as_object_mut().into_iter().flatten() {
        // The field is judged as a text log would have written it.
        let field = format!(" {key}={}", value.as_str().unwrap_or("unknown"));
        let is_secret = spans(&field).first().is_some_and(|span| span.start <= key.len() + "\"=&{".len());
        match value {
            Value::Object(_) => *value = MASK.into(),
            Value::String(_) | Value::Array(_) if is_secret => *value = MASK.into(),
            Value::String(text) if text.contains('?') => *text = LogScrubber::default().line(text).into_owned(),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_in_error_messages() {
        assert_eq!(
            mask("GET https://bob:hunter2@host/a?sshkey=abcd1234&b=1 failed"),
            "GET https://[masked]@host/a?[masked] failed"
        );
        assert_eq!(cut(r#"starting task: driver_cfg="{Args:[x]}""#), "starting task: driver_cfg=");
        assert!(PATTERNS.iter().all(|(_, pattern)| Regex::new(pattern).is_ok()));
    }

    #[test]
    fn no_form_of_secret_survives() {
        for text in [
            "https://bob:p@hunter2@host/",
            "path=/v1/x?token=hunter2&b=1",
            r#"{"api_key":"hunter2"}"#,
            r#"password = "hunter2""#,
            "login failed, password: hunter2",
            "Secret ID    = hunter2",
            "nomad status -token hunter2",
            "Authorization: Basic hunter2AAAA==",
            "X-Nomad-Token: hunter2hunter2",
            "bad token s.hunter2hunter2hunter2abc",
            "jwt eyJhunter2abc.def.ghi",
            r#"exec: command=/bin/sh args=["-c", "hunter2"]"#,
            r#"{"@message":"x","args":["hunter2"]}"#,
            r#"{"@message":"x","task":{"Name":"web","Env":{"A":"hunter2"}}}"#,
            r#"waiting: task="&{web exec map[args:[hunter2]]}""#,
            "-----BEGIN RSA PRIVATE KEY-----\nhunter2",
        ] {
            assert!(!mask(text).contains("hunter2") && !cut(text).contains("hunter2"), "{text}");
        }
    }

    #[test]
    fn nomads_own_words_are_left_alone() {
        for text in [
            "Vault: new Vault token acquired",
            "Vault: failed to derive vault token: permission denied",
            "Missing: vault.read(secret/data/shop)",
            "Sent interrupt. Waiting 5s before force killing",
            "path=/v1/allocation/7c1e90aa/stop?no_shutdown_delay=true",
        ] {
            assert_eq!(mask(text), text);
        }
    }
}
