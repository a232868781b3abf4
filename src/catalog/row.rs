//! One known cause, and how a catalogue file is read.

use std::sync::OnceLock;

use nforensics_parsers::time::{DAY, MINUTE, Nanos, parse_duration};
use regex::Regex;
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use crate::model::{Component, Severity};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Row {
    /// Baselines and suppressions name it, so it never changes.
    pub id: String,
    pub summary: String,
    /// `None` for noise: a harmless line.
    #[serde(deserialize_with = "severity")]
    pub severity: Option<Severity>,
    /// Every row of a file has one, unless it is noise.
    pub component: Option<Component>,
    #[serde(default)]
    pub scope: Scope,
    #[serde(default)]
    pub why: String,
    #[serde(default)]
    pub action: String,
    #[serde(default)]
    pub links: Vec<String>,
    /// The ids of rules and rows.
    #[serde(default)]
    pub caused_by: Vec<String>,
    /// How long after the end of such a cause this one can still follow from it.
    #[serde(default = "ten_minutes", deserialize_with = "duration")]
    pub within: Nanos,
    /// Hits that pass sooner than this are harmless. Zero if one hit is enough.
    #[serde(default, deserialize_with = "duration")]
    pub lasting: Nanos,
    /// It names only the step that failed, and yields to any other row.
    #[serde(default)]
    pub fallback: bool,
    #[serde(rename = "match")]
    pub entries: Vec<Spanned<Entry>>,
    #[serde(default)]
    pub samples: Vec<Spanned<String>>,
    #[serde(default)]
    pub near_misses: Vec<Spanned<String>>,
    /// Where it starts in its file, in bytes.
    #[serde(skip)]
    pub offset: usize,
}

/// What a row can be a cause for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Scope {
    #[default]
    Task,
    Node,
    Cluster,
}

/// Where a text was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Origin {
    /// A task event, or a node's.
    Event,
    Log,
    /// A task's own standard error.
    Stderr,
    /// Why no node fits, worded as `nomad job status` does.
    Placement,
    /// An error that was pasted or printed alone, so that nothing says where it is from.
    #[serde(skip)]
    Scrap,
}

/// One way in which a row shows.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Entry {
    /// `None` for anything but a task's standard error.
    #[serde(rename = "in")]
    pub origin: Option<Origin>,
    /// `None` for Nomad.
    pub program: Option<String>,
    /// The type of a task event, or the start of a logger's name.
    pub kind: Option<String>,
    pub all: Vec<String>,
    #[serde(default)]
    pub none: Vec<String>,
    regex: Option<String>,
    #[serde(skip)]
    compiled: OnceLock<Result<Regex, regex::Error>>,
}

impl Entry {
    /// Compiled on first use: most runs need none of the patterns.
    pub fn regex(&self) -> Option<&Result<Regex, regex::Error>> {
        self.regex.as_ref().map(|pattern| self.compiled.get_or_init(|| Regex::new(pattern)))
    }
}

fn ten_minutes() -> Nanos {
    10 * MINUTE
}

/// A length of time in a TOML file. It is added to times, which must not overflow.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
pub(crate) struct Duration(pub Nanos);

impl TryFrom<toml::Value> for Duration {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let duration = value.as_str().and_then(parse_duration).filter(|time| (0..=365 * DAY).contains(time));
        duration.map(Self).ok_or("expected a duration of at most a year in quotes, such as \"90s\" or \"10m\"")
    }
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Nanos, D::Error> {
    Duration::deserialize(deserializer).map(|duration| duration.0)
}

fn severity<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Severity>, D::Error> {
    let word = String::deserialize(deserializer)?;
    let all = [Severity::Info, Severity::Warning, Severity::Error, Severity::Critical];
    match all.into_iter().find(|severity| severity.word() == word) {
        None if word != "noise" => {
            Err(serde::de::Error::unknown_variant(&word, &["info", "warning", "error", "critical", "noise"]))
        }
        severity => Ok(severity),
    }
}

/// What is wrong at a byte of a TOML file.
#[derive(Debug)]
pub(crate) struct Mistake {
    pub offset: usize,
    pub message: String,
}

impl Mistake {
    pub fn at<T>(place: &Spanned<T>, message: impl Into<String>) -> Self {
        Self { offset: place.span().start, message: message.into() }
    }

    /// `FILE:LINE: message`.
    pub fn describe(&self, name: &str, text: &str) -> String {
        format!("{name}:{}: {}", line_at(text, self.offset), self.message)
    }
}

/// The number of the line that holds this byte.
pub(crate) fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
}

/// Reads the rows, and checks only their form.
pub(super) fn parse(text: &str) -> Result<Vec<Row>, Mistake> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct File {
        #[serde(default)]
        cause: Vec<Spanned<Row>>,
    }
    let file: File = toml::from_str(text).map_err(|error| Mistake {
        offset: error.span().map_or(0, |span| span.start),
        message: error.message().trim_end().into(),
    })?;
    Ok(file.cause.into_iter().map(|row| Row { offset: row.span().start, ..row.into_inner() }).collect())
}

impl Row {
    pub fn mistake(&self, offset: usize, message: impl std::fmt::Display) -> Mistake {
        Mistake { offset, message: format!("{}: {message}", self.id) }
    }

    pub(super) fn validate(&self) -> Result<(), Mistake> {
        let is_in_id = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        let is_noise = self.severity.is_none();
        let faults = [
            (
                !self.id.starts_with(|c: char| c.is_ascii_lowercase()) || !self.id.chars().all(is_in_id),
                "an id starts with a letter, and has only lower-case letters, digits and dashes",
            ),
            (self.summary.trim().is_empty(), "it needs a summary"),
            (!is_noise && self.component.is_none(), "it needs a component, such as \"docker\" or \"app\""),
            (!is_noise && self.action.trim().is_empty(), "it needs an action, which says what to do"),
            (self.entries.is_empty(), "`match` needs at least one entry"),
        ];
        if let Some((_, fault)) = faults.iter().find(|(is_so, _)| *is_so) {
            return Err(self.mistake(self.offset, fault));
        }
        for (at, entry) in self.entries.iter().map(|entry| (entry.span().start, entry.get_ref())) {
            if entry.all.is_empty() || entry.all.iter().chain(&entry.none).any(|text| text.trim().is_empty()) {
                return Err(self.mistake(at, "`all` needs at least one text, and no text may be empty"));
            }
            if let Some(Err(error)) = entry.regex() {
                return Err(self.mistake(at, format_args!("the regex is not valid:\n{error}")));
            }
        }
        Ok(())
    }
}
