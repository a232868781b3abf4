//! The `[[severity]]` tables.

use serde::Deserialize;
use toml::Spanned;

use super::catalogs::check_id;
use super::file::unknown;
use super::value::{Pattern, Text};
use crate::catalog::{Catalog, Mistake};
use crate::model::Severity;
use crate::rules::Subject;

/// A finding must meet every condition that is set.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SeverityFor {
    rule: Option<Spanned<Text>>,
    job: Option<Pattern>,
    namespace: Option<Pattern>,
    node: Option<Pattern>,
    pub(super) level: Level,
}

impl SeverityFor {
    pub(super) fn matches(&self, id: &str, subject: &Subject<'_>) -> bool {
        self.rule.as_ref().is_none_or(|rule| rule.get_ref().0 == id)
            && self.job.as_ref().is_none_or(|pattern| pattern.names_job(subject.job))
            && self.namespace.as_ref().is_none_or(|pattern| pattern.names_namespace(subject.namespace, subject.job))
            && self.node.as_ref().is_none_or(|pattern| pattern.names_node(subject.node_name, subject.node_id))
    }
}

pub(super) fn checked(tables: Vec<Spanned<SeverityFor>>, catalog: &Catalog) -> Result<Vec<SeverityFor>, Mistake> {
    for table in &tables {
        if let SeverityFor { rule: None, job: None, namespace: None, node: None, .. } = table.get_ref() {
            return Err(Mistake::at(table, "a severity needs a rule, job, namespace or node to apply to"));
        }
        table.get_ref().rule.iter().try_for_each(|id| check_id(id, catalog))?;
    }
    Ok(tables.into_iter().map(Spanned::into_inner).collect())
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
pub(super) struct Level(pub Severity);

impl TryFrom<toml::Value> for Level {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let word = value.as_str().ok_or("expected a severity in quotes, such as \"warning\"")?;
        let all = [Severity::Info, Severity::Warning, Severity::Error, Severity::Critical];
        let named = all.into_iter().find(|severity| severity.word() == word);
        named.map(Self).ok_or_else(|| unknown("severity", word, &all.map(Severity::word)))
    }
}
