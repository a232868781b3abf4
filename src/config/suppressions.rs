//! The `[[suppress]]` tables.

use jiff::civil::Date;

use super::rule_or_cause;
use super::value::{Mistake, Value, mistake, table, text, unknown_key, whole_number};
use crate::catalog::{Catalog, bugs};
use crate::model::{Finding, UpstreamStatus};
use nforensics_parsers::facts::launcher_id;

const KEYS: [&str; 6] = ["rule", "job", "namespace", "upstream", "reason", "expires"];

/// A finding must meet every condition that is set.
#[derive(Debug)]
pub(crate) struct Suppress {
    pub rule: Option<String>,
    pub job: Option<Wildcard>,
    pub namespace: Option<Wildcard>,
    /// As `hashicorp/nomad#7320`.
    pub upstream: Option<String>,
    pub reason: String,
    pub expires: Option<Date>,
}

/// A name in which `*` stands for any characters and `?` for one.
pub(crate) type Wildcard = wildmatch::WildMatch;

impl Suppress {
    pub fn matches(&self, finding: &Finding) -> bool {
        let names_job = |pattern: &Wildcard| {
            finding.job.iter().any(|job| pattern.matches(job) || pattern.matches(launcher_id(job)))
        };
        // On a release that has the fix, the same trace is a regression or another bug.
        let is_bug = |id: &String| {
            finding.upstream.iter().any(|bug| bug.id == *id && bug.status != UpstreamStatus::FixedInThisVersion)
        };
        let namespace = finding.namespace.as_deref().or(finding.job.as_ref().map(|_| "default"));
        self.rule.as_ref().is_none_or(|rule| *rule == finding.rule)
            && self.job.as_ref().is_none_or(names_job)
            && self.namespace.as_ref().is_none_or(|pattern| namespace.is_some_and(|name| pattern.matches(name)))
            && self.upstream.as_ref().is_none_or(is_bug)
    }
}

pub(super) fn read(all: &Value<'_>, catalog: &Catalog) -> Result<Vec<Suppress>, Mistake> {
    let entries = all.get_ref().as_array();
    entries
        .ok_or_else(|| mistake(all, "each suppression starts with [[suppress]]"))?
        .iter()
        .map(|entry| read_one(entry, catalog))
        .collect()
}

fn read_one(entry: &Value<'_>, catalog: &Catalog) -> Result<Suppress, Mistake> {
    let mut suppress =
        Suppress { rule: None, job: None, namespace: None, upstream: None, reason: String::new(), expires: None };
    for (key, value) in table(entry, "[[suppress]]")? {
        match &**key.get_ref() {
            "rule" => {
                let id = text(key, value)?;
                rule_or_cause(id, catalog).map_err(|why| mistake(value, why))?;
                suppress.rule = Some(id.into());
            }
            "job" => suppress.job = Some(Wildcard::new(text(key, value)?)),
            "namespace" => suppress.namespace = Some(Wildcard::new(text(key, value)?)),
            "upstream" => suppress.upstream = Some(bug_id(value)?),
            "reason" => suppress.reason = text(key, value)?.trim().into(),
            "expires" => suppress.expires = Some(day(value)?),
            _ => return Err(unknown_key(key, &KEYS)),
        }
    }
    match suppress {
        Suppress { rule: None, job: None, namespace: None, upstream: None, .. } => {
            Err(mistake(entry, "a suppression needs a rule, job, namespace or upstream to apply to"))
        }
        _ if suppress.reason.is_empty() => Err(mistake(entry, "a suppression needs a reason")),
        _ => Ok(suppress),
    }
}

/// From an id, a URL, or the number of one of Nomad's own issues.
fn bug_id(value: &Value<'_>) -> Result<String, Mistake> {
    let given = whole_number(value).map(|number| number.to_string()).or(value.get_ref().as_str().map(Into::into));
    let given = given.ok_or_else(|| mistake(value, "upstream: expected a bug such as \"hashicorp/nomad#25289\""))?;
    let of_nomad = format!("hashicorp/nomad#{}", given.trim_start_matches('#'));
    let mut bugs = bugs::all().iter().map(|bug| (bug.id(), bug.url()));
    bugs.find(|(id, url)| *id == given || *id == of_nomad || *url == given).map(|(id, _)| id).ok_or_else(|| {
        mistake(value, format!("no known bug is called {given:?}; `nforensics explain RULE` lists a rule's bugs"))
    })
}

fn day(value: &Value<'_>) -> Result<Date, Mistake> {
    let written = value.get_ref().as_datetime().map(ToString::to_string).or(value.get_ref().as_str().map(Into::into));
    let day = written.and_then(|written| Date::strptime("%Y-%m-%d", written).ok());
    day.ok_or_else(|| mistake(value, "expires: expected a date such as 2027-03-31"))
}
