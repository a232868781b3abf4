//! The kinds of value that several tables hold. Each refuses a wrong one, and TOML adds its place.

use nforensics_parsers::facts::launcher_id;
use serde::Deserialize;
use wildmatch::WildMatch;

use crate::words::short_id;

/// Not blank.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
pub(crate) struct Text(pub String);

impl TryFrom<toml::Value> for Text {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let text = value.as_str().filter(|text| !text.trim().is_empty());
        text.map(|text| Self(text.into())).ok_or("expected some text in quotes")
    }
}

/// A name in which `*` stands for any characters and `?` for one.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Text")]
pub(crate) struct Pattern(WildMatch);

impl From<Text> for Pattern {
    fn from(Text(text): Text) -> Self {
        Self(WildMatch::new(&text))
    }
}

impl Pattern {
    pub fn text(&self) -> String {
        self.0.to_string()
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.matches(name)
    }

    /// A job's name also covers the jobs that it launches.
    pub fn names_job(&self, job: Option<&str>) -> bool {
        job.is_some_and(|job| self.0.matches(job) || self.0.matches(launcher_id(job)))
    }

    /// A job whose namespace is unknown counts as in `default`.
    pub fn names_namespace(&self, namespace: Option<&str>, job: Option<&str>) -> bool {
        namespace.or(job.map(|_| "default")).is_some_and(|name| self.0.matches(name))
    }

    /// An id counts from its first eight characters on, or `db*` would name one node in 256 by chance.
    pub fn names_node(&self, name: Option<&str>, id: Option<&str>) -> bool {
        let text = self.text();
        let start = text.trim_end_matches('*');
        // The evidence may hold only the start of the id too.
        let is_id = |id: &str| short_id(id) == short_id(start) && (id.starts_with(start) || start.starts_with(id));
        name.is_some_and(|name| self.0.matches(name)) || id.is_some_and(|id| start.is_empty() || is_id(id))
    }
}
