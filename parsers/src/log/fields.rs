//! The message and `key=value` fields of a record, in every quoting style that hclog has had.

use std::borrow::Cow;

use serde_json::value::RawValue;

use crate::api::Members;
use crate::simd;
use crate::time::{Nanos, checked_duration, parse_duration};

#[derive(Debug, Default)]
pub(crate) struct Fields<'a> {
    pub message: Cow<'a, str>,
    pub pairs: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    /// A quoted value never closed.
    pub open_quote: bool,
    /// The last pair is unquoted, so nothing shows whether it is whole.
    last_is_bare: bool,
    /// An empty value stands without quotes, as it did only before Nomad 1.2.
    pub has_bare_empty: bool,
}

impl<'a> Fields<'a> {
    pub fn only_message(message: &'a str) -> Self {
        Self { message: message.trim_end().into(), ..Self::default() }
    }

    pub fn from_text(text: &'a str) -> Self {
        let mut end = 0;
        loop {
            let Some(colon) = simd::find(&text.as_bytes()[end..], b':') else { return Self::only_message(text) };
            end += colon;
            if starts_field(&text[end + 1..]) {
                break;
            }
            end += 1;
        }
        Self { message: text[..end].trim_end().into(), ..Self::from_pairs(&text[end + 1..]) }
    }

    #[inline(always)]
    pub fn from_pairs(text: &'a str) -> Self {
        let mut fields = Self { pairs: Vec::with_capacity(6), ..Self::default() };
        let mut rest = text.trim_ascii();
        while let Some(key_len) = key_len(rest) {
            let (key, after) = (&rest[..key_len], &rest[key_len + 1..]);
            fields.last_is_bare = !after.starts_with(['"', '\n']);
            let Some((value, after)) = value(after) else {
                (fields.open_quote, fields.last_is_bare) = (true, false);
                fields.pairs.extend(start_of_text(key, &after[1..]).map(|value| (key.into(), value)));
                break;
            };
            fields.has_bare_empty |= value.is_empty() && fields.last_is_bare && !after.is_empty();
            fields.pairs.push((key.into(), value));
            rest = after.trim_ascii_start();
        }
        fields
    }

    pub fn from_json(object: &'a str) -> Self {
        fn text(value: &RawValue) -> Cow<'_, str> {
            let raw = value.get();
            match raw.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
                Some(inner) if inner.contains('\\') => {
                    serde_json::from_str::<String>(raw).map_or(inner.into(), Cow::from)
                }
                inner => inner.unwrap_or(raw).into(),
            }
        }
        let mut fields = Self::default();
        for (key, value) in serde_json::from_str::<Members<'a, &RawValue>>(object).unwrap_or_default().0 {
            if &*key == "@message" {
                fields.message = text(value);
            } else if !key.starts_with('@') {
                fields.pairs.push((key.0, text(value)));
            }
        }
        fields
    }

    /// For a record that should end in `last_key`: whether it was cut short, in which case a value that may be
    /// partial is dropped.
    pub fn drop_cut_value(&mut self, last_key: &str) -> bool {
        let marked = self.last_is_bare
            && self.pairs.last().is_some_and(|(_, value)| value.ends_with('>') && !value.starts_with('<'));
        let cut = marked || self.open_quote || !self.has(last_key);
        if cut && self.last_is_bare {
            self.pairs.pop();
        }
        cut
    }

    pub fn remove(&mut self, key: &str) -> Option<Cow<'a, str>> {
        let at = self.pairs.iter().position(|(name, _)| name == key)?;
        Some(self.pairs.remove(at).1)
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    #[inline]
    pub fn get(&self, key: &str) -> Option<&str> {
        self.pairs.iter().find(|(name, _)| name == key).map(|(_, value)| &**value)
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.get(key)?.parse().ok()
    }

    /// Text has Go's notation, JSON a count of nanoseconds.
    pub fn duration(&self, key: &str) -> Option<Nanos> {
        let text = self.get(key)?;
        parse_duration(text).or_else(|| checked_duration(text.parse().ok().filter(|nanos| *nanos >= 1_000_000)?))
    }
}

/// The length of a leading `key`, if `=` follows it.
#[inline(always)]
fn key_len(text: &str) -> Option<usize> {
    let is_in_key = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.' | b'@');
    let usual = simd::lower_case_prefix(text.as_bytes());
    let len = usual + text.as_bytes()[usual..].iter().position(|byte| *byte == b'=' || !is_in_key(*byte))?;
    (len > 0 && text.as_bytes()[len] == b'=').then_some(len)
}

pub(super) fn starts_with_field(text: &str) -> bool {
    key_len(text).is_some()
}

#[inline]
fn starts_field(text: &str) -> bool {
    text.starts_with([' ', '\n']) && key_len(text.trim_ascii_start()).is_some()
}

/// A value and what follows it; `None` if its quote never closes.
#[inline(always)]
fn value(text: &str) -> Option<(Cow<'_, str>, &str)> {
    match text.as_bytes().first() {
        Some(b'"') => quoted(&text[1..]),
        Some(b'\n') if text.trim_ascii_start().starts_with('|') => Some(block(text)),
        // A slice has spaces and no quotes.
        Some(b'[') => {
            let end =
                text.match_indices(' ').map(|(at, _)| at).find(|at| starts_field(&text[*at..])).unwrap_or(text.len());
            Some((text[..end].into(), &text[end..]))
        }
        _ => {
            let end = simd::find_either(text.as_bytes(), b' ', b'\n').unwrap_or(text.len());
            Some((text[..end].into(), &text[end..]))
        }
    }
}

/// Old releases escape nothing, so a quote closes the value only where the record ends or a field follows.
fn quoted(text: &str) -> Option<(Cow<'_, str>, &str)> {
    let closes = |at: &usize| at + 1 == text.len() || starts_field(&text[at + 1..]);
    let first = simd::find_either(text.as_bytes(), b'"', b'\\')?;
    if text.as_bytes()[first] == b'"' && closes(&first) {
        return Some((text[..first].into(), &text[first + 1..]));
    }
    let mut closers = memchr::memchr_iter(b'"', text.as_bytes()).filter(closes);
    // A value that ends in a backslash looks escaped, since newer releases do not double it.
    let end = closers.clone().find(|at| !text[..*at].ends_with('\\')).or_else(|| closers.next())?;
    Some((unescaped(&text[..end]), &text[end + 1..]))
}

fn unescaped(value: &str) -> Cow<'_, str> {
    match value {
        r#"\"\""# => "".into(),
        _ if value.contains('\\') => value.replace("\\\"", "\"").replace("\\n", "\n").replace("\\t", "\t").into(),
        _ => value.into(),
    }
}

/// What there is of a value whose quote never closes. The start of an error is worth having, while that of a name or
/// of `Exit Code: 137` would mislead.
#[cold]
fn start_of_text<'a>(key: &str, start: &'a str) -> Option<Cow<'a, str>> {
    const SENTENCE: usize = 40;
    (matches!(key, "error" | "err") || start.len() >= SENTENCE).then(|| unescaped(start.trim_end_matches('>')))
}

/// A value of several lines, each behind a bar.
#[cold]
fn block(text: &str) -> (Cow<'_, str>, &str) {
    let (mut lines, mut rest) = (Vec::new(), text);
    while let Some(line) = rest.trim_ascii_start().strip_prefix('|') {
        let (line, after) = line.split_at(line.find('\n').unwrap_or(line.len()));
        lines.push(line.trim().trim_start_matches("\\t"));
        rest = after;
    }
    (lines.join("\n").trim_end().to_owned().into(), rest)
}

/// Whether `next` is a line of the block form: `  key=`, `  | text`, or the fields that resume after those.
pub(super) fn continues_block(record: &str, next: &str) -> bool {
    let trimmed = next.trim();
    let in_block =
        record.ends_with('=') || record.rsplit('\n').next().is_some_and(|last| last.trim_start().starts_with('|'));
    match key_len(trimmed) {
        Some(len) => in_block || len + 1 == trimmed.len(),
        None => in_block && trimmed.starts_with('|'),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoting_of_every_era() {
        for (text, error) in [
            (r#"failed: a=1 error="task "x" failed" code=500"#, r#"task "x" failed"#),
            (r#"failed: a=1 error="task \"x\" b=2" code=500"#, r#"task "x" b=2"#),
            (r#"failed: a=1 error="\"\"" code=500"#, ""),
            ("failed: a=1 error= code=500", ""),
            ("failed: a=1 error=[x, y] code=500", "[x, y]"),
            (r"failed: a=1 error=D:\nomad\nomad.exe code=500", r"D:\nomad\nomad.exe"),
            (
                "failed: a=1\n  error=\n  | 1 error occurred:\n  | \\t* Task not running\n   code=500",
                "1 error occurred:\n* Task not running",
            ),
        ] {
            let fields = Fields::from_text(text);
            assert_eq!(
                (&*fields.message, fields.get("error"), fields.get("code")),
                ("failed", Some(error), Some("500")),
                "{text}"
            );
        }
    }

    #[test]
    fn a_message_may_hold_colons() {
        let fields = Fields::from_text("serf: EventMemberJoin: node: id=7");
        assert_eq!((&*fields.message, fields.get("id")), ("serf: EventMemberJoin: node", Some("7")));
    }

    #[test]
    fn a_cut_value_is_dropped() {
        for text in [
            "Task event: task=cart type=Termin",
            "Task event: task=cart type=Te>",
            "Task event: task=cart type=\"Task Se",
        ] {
            let mut fields = Fields::from_text(text);
            assert!(fields.drop_cut_value("failed"));
            assert_eq!((fields.get("task"), fields.get("type")), (Some("cart"), None), "{text}");
        }
    }
}
