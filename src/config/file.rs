//! The file as it is written, and words for the mistakes in its form.

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::invariants;
use super::rules::Tables;
use super::severities::SeverityFor;
use super::suppressions::Suppress;
use super::value::Text;
use crate::catalog::Mistake;
use crate::words::{list, suggestion};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct File {
    pub allow_unchecked: Vec<Spanned<Text>>,
    pub catalog: Vec<Spanned<Text>>,
    pub diff: super::jitter::Table,
    pub invariant: Vec<Spanned<invariants::Table>>,
    pub rules: Tables,
    pub severity: Vec<Spanned<SeverityFor>>,
    pub suppress: Vec<Spanned<Suppress>>,
}

/// One text may stand for a list of one.
const LISTS_OF_TEXT: [&str; 2] = ["allow_unchecked", "catalog"];

impl File {
    pub fn parse(text: &str) -> Result<Self, Mistake> {
        let offset = |error: &toml::de::Error| error.span().map_or(0, |span| span.start);
        let mut document = DeTable::parse(text).map_err(|error| Mistake {
            offset: offset(&error),
            message: format!("not valid TOML: {}", error.message()),
        })?;
        for key in LISTS_OF_TEXT {
            if let Some(lone) = document.get_mut().get_mut(key).filter(|value| !value.get_ref().is_array()) {
                *lone.get_mut() = DeValue::Array([lone.clone()].into_iter().collect());
            }
        }
        Self::deserialize(Deserializer::from(document)).map_err(|error| {
            let offset = offset(&error);
            Mistake { offset, message: reworded(error.message(), key_before(&text[..offset])) }
        })
    }
}

/// The key whose value starts where the text ends.
fn key_before(text: &str) -> Option<&str> {
    let key = text.trim_end_matches([' ', '\t']).strip_suffix('=')?.trim_end();
    key.rsplit(['\n', ' ', '\t', '.', '{', ',']).next()
}

/// Serde's message in an operator's words, with the nearest known name.
fn reworded(message: &str, key: Option<&str>) -> String {
    let quoted: Vec<_> = message.split('`').skip(1).step_by(2).collect();
    let expected = message.rsplit_once(", expected ").map(|(_, expected)| expected);
    let plain = match (&quoted[..], expected) {
        ([word, known @ ..], _) if message.starts_with("unknown field") => return unknown("key", word, known),
        ([missing], _) if message.starts_with("missing field") => {
            return format!("this table needs the key {missing:?}");
        }
        (_, Some("a sequence")) => "each such table starts with two brackets, as in [[suppress]]",
        (_, Some("a map")) => "expected a table, as in [rules.crash-loop]",
        (_, Some(expected)) if expected.starts_with("struct") => "expected a table",
        _ => message,
    };
    key.map_or_else(|| plain.into(), |key| format!("{key}: {plain}"))
}

/// Suggests the closest known word, or else lists them.
pub(super) fn unknown(kind: &str, word: &str, known: &[&str]) -> String {
    let hint = Some(suggestion(word, known.iter().copied())).filter(|hint| !hint.is_empty());
    format!("unknown {kind} {word:?}{}", hint.unwrap_or_else(|| format!("; known here: {}", list(known, 10))))
}
