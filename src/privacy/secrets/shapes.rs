//! Secrets that are told by their own shape, or by a fixed text before them.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::AhoCorasick;
use nforensics_parsers::secrets::{HARMLESS_PARAMETERS, LOG_FIELDS, TOKEN_PREFIXES, WEBHOOKS};
use regex::Regex;

use crate::privacy::pattern;

/// Too common a sign by itself: it counts only before a word of the token's length.
const LEGACY_VAULT_TOKEN: &str = "s.";

/// Compiling a pattern costs more than reading a small capture, so it waits for a text that has one of its signs.
struct Shape {
    /// Every match has one of these.
    signs: Vec<String>,
    /// The first group that takes part in a match is the secret.
    source: String,
    compiled: OnceLock<Regex>,
}

impl Shape {
    fn new(signs: impl IntoIterator<Item = impl Into<String>>, source: &str) -> Self {
        Self { signs: signs.into_iter().map(Into::into).collect(), source: source.into(), compiled: OnceLock::new() }
    }

    fn pattern(&self) -> &Regex {
        self.compiled.get_or_init(|| pattern(&self.source))
    }
}

fn any_of(texts: &[&str]) -> String {
    format!("(?:{})", Vec::from_iter(texts.iter().map(|text| regex::escape(text))).join("|"))
}

static SHAPES: LazyLock<Vec<Shape>> = LazyLock::new(|| {
    let dumped = [&LOG_FIELDS[..], &["Args", "Env", "Meta", "Config", "EmbeddedTmpl"]].concat();
    vec![
        // Older releases escape nothing inside quotes, so a dump of a task or its settings is cut to the end.
        Shape::new(["driver_cfg"], r"(?s)driver_cfg.?[=:](.+)"),
        Shape::new(["&{", "map["], r#"(?s)=("?&\{.*)|(?: "?&\{|(?:Env|Meta|Config):map\[)(.*)"#),
        Shape::new(
            dumped.iter().flat_map(|key| [format!("{key}\""), format!("{key}\\")]),
            &format!(r#"(?s)[{{,] ?\\?"{}\\?": ?(.+)"#, any_of(&dumped)),
        ),
        Shape::new(
            LOG_FIELDS.map(|key| format!(" {key}=")),
            &format!(r#" {}=(\[masked\]|"(?:\\"|[^"])*"?|\[.*\]|\S+)"#, any_of(&LOG_FIELDS)),
        ),
        // A password may hold a slash. A port before a slash is none: `registry:5000/shop@sha256:…`.
        Shape::new(["://"], r#"://([^/\s]+)@|://([^/\s:@\[]*:(?:[0-9]*[^0-9/\s"]|/)[^\s"]*)@"#),
        Shape::new(["@tcp(", "@unix("], r#"([^\s"'=:]+:[^\s"']+)@(?:tcp|unix)\("#),
        // Signed URLs and artifact sources name their credentials in too many ways to list.
        Shape::new(["://"], r#"://[^\s"'?]+\?([^\s"'\\]*=(?:[^\s"'\\]|\\u0026)*)"#),
        Shape::new(WEBHOOKS, &format!(r#"{}([^\s"'\\]+)"#, any_of(&WEBHOOKS))),
        Shape::new(["eyj"], r"(eyJ[0-9A-Za-z_-]{8,}\.[0-9A-Za-z_.-]+)"),
        Shape::new(TOKEN_PREFIXES, &format!(r"(?:(?-u:\b)|\\[nt])({}[0-9A-Za-z_-]{{20,}})", any_of(&TOKEN_PREFIXES))),
        Shape::new([LEGACY_VAULT_TOKEN, "akia", "asia"], r"(?-u:\b)(s\.[0-9A-Za-z]{24}|A[KS]IA[0-9A-Z]{16})"),
        // Nomad's and Consul's tokens look like any other id.
        Shape::new(["token", "secret"], r#"(?i-u:token|secret ?id):? \\?"?([0-9a-f]{8}-[0-9a-f-]{27})"#),
        Shape::new(["bearer "], r"(?i-u:bearer) ([0-9A-Za-z._~+/=-]{12,})"),
        Shape::new(
            ["authorization"],
            r#"(?i-u:authorization)[\\"]*[:=] ?[\\"\[]*(?i-u:basic|token) ([0-9A-Za-z._+/=-]{8,})"#,
        ),
        Shape::new(["private key"], r"(?s)BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----(.+?)(?:-----END|$)"),
    ]
});

pub(super) fn find(text: &str) -> Vec<Range<usize>> {
    /// Each sign, with the position of its shape.
    static SIGNS: LazyLock<Vec<(&str, usize)>> = LazyLock::new(|| {
        let shapes = SHAPES.iter().enumerate();
        shapes.flat_map(|(at, shape)| shape.signs.iter().map(move |sign| (&**sign, at))).collect()
    });
    static FINDER: LazyLock<AhoCorasick> = LazyLock::new(|| {
        let signs = SIGNS.iter().map(|(sign, _)| sign);
        AhoCorasick::builder().ascii_case_insensitive(true).build(signs).expect("the signs are few and short")
    });
    let mut suspected = 0_u64;
    for found in FINDER.find_overlapping_iter(text) {
        let (sign, shape) = SIGNS[found.pattern().as_usize()];
        let word = || text.as_bytes()[found.end()..].iter().take(24).take_while(|byte| byte.is_ascii_alphanumeric());
        suspected |= u64::from(sign != LEGACY_VAULT_TOKEN || word().count() == 24) << shape;
    }
    let shapes = SHAPES.iter().enumerate().filter(|(at, _)| suspected >> at & 1 == 1);
    let matches = shapes.flat_map(|(_, shape)| shape.pattern().captures_iter(text));
    let spans = matches.filter_map(|found| Some(found.iter().skip(1).flatten().next()?.range()));
    spans.chain(query_values(text)).chain(line_of_a_key(text)).collect()
}

/// The query of a path with no scheme, such as a check's or that of a request to Nomad.
fn query_values(text: &str) -> impl Iterator<Item = Range<usize>> {
    static PARAMETER: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?:[?&]|\\u0026)([0-9A-Za-z_.-]+)=([^&\s"'\\]+)"#));
    let parameters = text.find('?').into_iter().flat_map(move |start| {
        PARAMETER.captures_iter(&text[start..]).filter_map(move |found| Some((start, found.get(1)?, found.get(2)?)))
    });
    parameters.filter_map(|(start, name, value)| {
        let is_setting = value.len() <= 2 || matches!(value.as_str(), "true" | "false");
        let is_masked = value.as_str().starts_with(super::MASK);
        let is_harmless = is_setting || is_masked || HARMLESS_PARAMETERS.contains(&name.as_str());
        (!is_harmless).then(|| start + value.start()..start + value.end())
    })
}

/// A line from the middle of a private key. The line that says what it is may have been cut away.
fn line_of_a_key(text: &str) -> Option<Range<usize>> {
    let line = text.trim_start_matches([' ', '|']);
    let is_base64 = || line.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
    let has_both_cases = || line.contains(char::is_uppercase) && line.contains(char::is_lowercase);
    (matches!(line.len(), 64 | 70 | 76) && is_base64() && has_both_cases()).then(|| text.len() - line.len()..text.len())
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_pattern_compiles_and_has_a_group() {
        assert!(super::SHAPES.len() <= 64 && super::SHAPES.iter().all(|shape| shape.pattern().captures_len() > 1));
    }
}
