//! The `[[suppress]]` tables.

use jiff::civil::Date;
use jiff::tz::Offset;
use serde::Deserialize;
use toml::{Spanned, Value};

use super::catalogs::check_id;
use super::value::{Pattern, Text};
use crate::catalog::{Catalog, Mistake, bugs};
use crate::model::{Finding, UpstreamStatus};
use crate::rules::Subject;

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
        let unfixed = finding.upstream.iter().filter(|bug| bug.status != UpstreamStatus::FixedInThisVersion);
        let [job, namespace, node_name, node_id] =
            [&finding.job, &finding.namespace, &finding.node_name, &finding.node_id].map(Option::as_deref);
        let subject = Subject { job, namespace, node_name, node_id, ..Subject::default() };
        self.covers(&finding.rule, &subject, unfixed.map(|bug| &*bug.id))
    }

    pub fn covers<'b>(&self, id: &str, subject: &Subject<'_>, mut bugs: impl Iterator<Item = &'b str>) -> bool {
        self.rule.as_ref().is_none_or(|rule| rule.get_ref().0 == id)
            && self.job.as_ref().is_none_or(|pattern| pattern.names_job(subject.job))
            && self.namespace.as_ref().is_none_or(|pattern| pattern.names_namespace(subject.namespace, subject.job))
            && self.node.as_ref().is_none_or(|pattern| pattern.names_node(subject.node_name, subject.node_id))
            && self.upstream.as_ref().is_none_or(|BugId(wanted)| bugs.any(|bug| bug == wanted))
    }

    pub fn has_expired(&self) -> bool {
        self.expires.is_some_and(|Day(last_day)| last_day < Offset::UTC.to_datetime(jiff::Timestamp::now()).date())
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
