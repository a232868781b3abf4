//! The `[[suppress]]` tables.

use jiff::civil::Date;
use serde::Deserialize;
use toml::{Spanned, Value};

use super::catalogs::check_id;
use super::value::{Pattern, Text};
use crate::catalog::{Catalog, Mistake, bugs};
use crate::model::{Finding, UpstreamStatus};

/// A finding must meet every condition that is set.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Suppress {
    pub rule: Option<Spanned<Text>>,
    pub job: Option<Pattern>,
    pub namespace: Option<Pattern>,
    pub node: Option<Pattern>,
    pub upstream: Option<BugId>,
    pub reason: Text,
    pub expires: Option<Day>,
}

impl Suppress {
    pub fn matches(&self, finding: &Finding) -> bool {
        // On a release that has the fix, the same trace is a regression or another bug.
        let is_bug = |BugId(id): &BugId| {
            finding.upstream.iter().any(|bug| bug.id == *id && bug.status != UpstreamStatus::FixedInThisVersion)
        };
        let [job, namespace, node_name, node_id] =
            [&finding.job, &finding.namespace, &finding.node_name, &finding.node_id].map(Option::as_deref);
        self.rule.as_ref().is_none_or(|rule| rule.get_ref().0 == finding.rule)
            && self.job.as_ref().is_none_or(|pattern| pattern.names_job(job))
            && self.namespace.as_ref().is_none_or(|pattern| pattern.names_namespace(namespace, job))
            && self.node.as_ref().is_none_or(|pattern| pattern.names_node(node_name, node_id))
            && self.upstream.as_ref().is_none_or(is_bug)
    }
}

pub(super) fn checked(tables: Vec<Spanned<Suppress>>, catalog: &Catalog) -> Result<Vec<Suppress>, Mistake> {
    for table in &tables {
        if let Suppress { rule: None, job: None, namespace: None, node: None, upstream: None, .. } = table.get_ref() {
            return Err(Mistake::at(table, "a suppression needs a rule, job, namespace, node or upstream to apply to"));
        }
        table.get_ref().rule.iter().try_for_each(|id| check_id(id, catalog))?;
    }
    Ok(tables.into_iter().map(Spanned::into_inner).collect())
}

/// As `hashicorp/nomad#7320`. It is read from an id, a URL, or the number of one of Nomad's own issues.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct BugId(pub String);

impl TryFrom<Value> for BugId {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let given = value.as_integer().map(|number| number.to_string()).or(value.as_str().map(Into::into));
        let given = given.ok_or("expected a bug such as \"hashicorp/nomad#25289\"")?;
        let of_nomad = format!("hashicorp/nomad#{}", given.trim_start_matches('#'));
        let bug = bugs::all().iter().find(|bug| bug.id() == given || bug.id() == of_nomad || bug.url() == given);
        bug.map(|bug| Self(bug.id()))
            .ok_or_else(|| format!("no known bug is called {given:?}; `nforensics explain RULE` lists a rule's bugs"))
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Day(pub Date);

impl TryFrom<Value> for Day {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let written = value.as_datetime().map(ToString::to_string).or(value.as_str().map(Into::into));
        let day = written.and_then(|written| Date::strptime("%Y-%m-%d", written).ok());
        day.map(Self).ok_or("expected a date such as 2027-03-31")
    }
}
