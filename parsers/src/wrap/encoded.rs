//! Wrappers that change the line, so that it has to be decoded: colour, JSON envelopes and CSV.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::{Peeled, is_foreign};
use crate::time::{Time, parse_epoch, parse_time};

pub(super) fn decode(text: &str, found: &mut Peeled<'_>) -> Option<String> {
    let is_json = text.starts_with('{');
    if is_json && !text.starts_with("{\"@level") && !text.starts_with("{\"@caller") {
        return json_envelope(text, found).or_else(|| colour(text));
    }
    colour(text).or_else(|| csv(text, found))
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

/// The keys under which journald, Docker and the log stores keep a line and its time.
#[derive(Deserialize)]
struct Envelope {
    #[serde(rename = "MESSAGE")]
    journal: Option<Value>,
    log: Option<String>,
    message: Option<String>,
    #[serde(alias = "_raw", alias = "textPayload")]
    line: Option<String>,
    /// Datadog and Splunk nest the record.
    #[serde(alias = "attributes", alias = "result", alias = "_source")]
    content: Option<Box<Envelope>>,
    #[serde(rename = "__REALTIME_TIMESTAMP")]
    realtime: Option<Value>,
    #[serde(alias = "_time")]
    time: Option<Value>,
    #[serde(alias = "@timestamp", alias = "date")]
    timestamp: Option<Value>,
    #[serde(rename = "_HOSTNAME")]
    journal_host: Option<String>,
    #[serde(alias = "hostname")]
    host: Option<Value>,
    #[serde(rename = "SYSLOG_IDENTIFIER")]
    program: Option<String>,
}

/// The line inside a JSON envelope.
pub fn json_envelope(text: &str, found: &mut Peeled<'_>) -> Option<String> {
    const KEYS: [&str; 6] = ["\"MESSAGE\"", "\"log\"", "\"message\"", "\"line\"", "\"_raw\"", "\"textPayload\""];
    let is_nomads = ["{\"Events\"", "{\"Index\"", "{\"Topic\""].iter().any(|start| text.starts_with(start));
    if is_nomads || !KEYS.iter().any(|key| text.contains(key)) || text.contains("\"levant/") {
        return None;
    }
    // The journal of a recording has some of those keys too.
    if text.contains("\"nforensics_collect\"") {
        return None;
    }
    let mut envelope: Envelope = serde_json::from_str(text).ok()?;
    if let Some(content) = envelope.content.take() {
        envelope = Envelope { timestamp: content.timestamp.or(envelope.timestamp), ..*content };
    }
    let from_docker = envelope.log.is_some() && text.contains("\"stream\"");
    let mut line = envelope.journal.and_then(journal_message).or(envelope.log).or(envelope.message).or(envelope.line)?;
    found.partial = from_docker && !line.ends_with('\n');
    if !found.partial {
        line.truncate(line.trim_end_matches(['\r', '\n']).len());
    }
    let time =
        [envelope.realtime, envelope.time, envelope.timestamp].into_iter().flatten().find_map(|value| match value {
            Value::String(text) => any_time(&text),
            other => any_time(&other.to_string()),
        });
    found.outer_time = time.or(found.outer_time);
    found.foreign = envelope.program.is_some_and(|program| is_foreign(&program));
    if let Some(host) = envelope.journal_host.or_else(|| envelope.host?.as_str().map(String::from)) {
        found.host = Some(host.into());
    }
    Some(line)
}

/// journald writes a message that holds control characters as an array of bytes.
fn journal_message(message: Value) -> Option<String> {
    match message {
        Value::String(text) => Some(text),
        bytes => Some(String::from_utf8_lossy(&Vec::<u8>::deserialize(bytes).ok()?).into_owned()),
    }
}

fn any_time(text: &str) -> Option<Time> {
    parse_time(text).or_else(|| parse_epoch(text))
}

/// A row of an export that has a time in one of its first cells. The longest cell is the line.
fn csv(text: &str, found: &mut Peeled<'_>) -> Option<String> {
    let (first, _) = crate::gather::clip(text, 64).split_once(',')?;
    if first.contains(['[', '{', '|']) {
        return None;
    }
    let mut cells = cells(text);
    let at = cells.iter().take(3).position(|cell| any_time(cell).is_some())?;
    found.outer_time = any_time(&cells.remove(at));
    cells.into_iter().max_by_key(String::len)
}

/// Rows are split here, one at a time, because the exports of log stores are pasted among other text.
fn cells(row: &str) -> Vec<String> {
    let (mut cells, mut cell, mut quoted) = (Vec::new(), String::new(), false);
    let mut chars = row.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '"' if quoted && chars.next_if_eq(&'"').is_some() => cell.push('"'),
            '"' if quoted || cell.is_empty() => quoted = !quoted,
            ',' if !quoted => cells.push(std::mem::take(&mut cell)),
            _ => cell.push(c),
        }
    }
    cells.push(cell);
    cells
}
