//! TOML values with their places, so that every mistake names its line.

use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use crate::words::{list, suggestion};

pub(super) type Key<'t> = Spanned<DeString<'t>>;
pub(super) type Value<'t> = Spanned<DeValue<'t>>;

pub(super) struct Mistake {
    pub offset: usize,
    pub message: String,
}

pub(super) fn mistake<T>(at: &Spanned<T>, message: impl Into<String>) -> Mistake {
    Mistake { offset: at.span().start, message: message.into() }
}

pub(super) fn unknown_key(key: &Key<'_>, known: &[&str]) -> Mistake {
    mistake(key, unknown("key", key.get_ref(), known))
}

/// Suggests the closest known word, or else lists them.
pub(super) fn unknown(kind: &str, word: &str, known: &[&str]) -> String {
    let hint = Some(suggestion(word, known.iter().copied())).filter(|hint| !hint.is_empty());
    format!("unknown {kind} {word:?}{}", hint.unwrap_or_else(|| format!("; known here: {}", list(known, 10))))
}

pub(super) fn table<'v, 't>(value: &'v Value<'t>, example: &str) -> Result<&'v DeTable<'t>, Mistake> {
    value.get_ref().as_table().ok_or_else(|| mistake(value, format!("expected a table, as in {example}")))
}

pub(super) fn text<'v>(key: &Key<'_>, value: &'v Value<'_>) -> Result<&'v str, Mistake> {
    let text = value.get_ref().as_str().filter(|text| !text.trim().is_empty());
    text.ok_or_else(|| mistake(value, format!("{}: expected some text in quotes", key.get_ref())))
}

pub(super) fn whole_number(value: &Value<'_>) -> Option<usize> {
    let number = value.get_ref().as_integer()?;
    usize::from_str_radix(number.as_str(), number.radix()).ok()
}
