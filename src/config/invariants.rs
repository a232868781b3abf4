//! The `[[invariant]]` tables.

use serde::Deserialize;
use toml::Spanned;

use super::value::Pattern;
use crate::catalog::{Duration, Mistake, line_at};
use crate::rules::Promise;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Table {
    job: Pattern,
    namespace: Option<Pattern>,
    group: Option<Pattern>,
    min_running: Option<Number>,
    grace: Option<Duration>,
    max_outage: Option<Duration>,
    max_time_to_healthy: Option<Duration>,
    max_restarts: Option<Number>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "toml::Value")]
struct Number(u32);

impl TryFrom<toml::Value> for Number {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let number = value.as_integer().and_then(|number| number.try_into().ok());
        number.map(Self).ok_or("expected a whole number without quotes, such as 2")
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Invariant {
    pub job: Pattern,
    pub namespace: Option<Pattern>,
    pub group: Option<Pattern>,
    /// Never empty.
    pub promises: Vec<Promise>,
    /// Where it starts in the file.
    pub line: usize,
}

pub(super) fn checked(tables: Vec<Spanned<Table>>, text: &str) -> Result<Vec<Invariant>, Mistake> {
    let check = |table: Spanned<Table>| {
        let Table { min_running, grace, max_outage, max_time_to_healthy, max_restarts, .. } = *table.get_ref();
        let promises = [
            min_running.map(|least| Promise::Running { least: least.0, grace: grace.map_or(0, |grace| grace.0) }),
            max_outage.map(|longest| Promise::Outage(longest.0)),
            max_time_to_healthy.map(|longest| Promise::TimeToHealthy(longest.0)),
            max_restarts.map(|most| Promise::Restarts(most.0)),
        ];
        let mistake = match min_running {
            Some(Number(0)) => "min_running = 0 always holds; give 1 or more",
            None if grace.is_some() => "grace belongs to min_running, which this invariant lacks",
            _ if promises.iter().all(Option::is_none) => {
                "an invariant needs min_running, max_outage, max_time_to_healthy or max_restarts"
            }
            _ => {
                let line = line_at(text, table.span().start);
                let Table { job, namespace, group, .. } = table.into_inner();
                return Ok(Invariant {
                    job,
                    namespace,
                    group,
                    promises: promises.into_iter().flatten().collect(),
                    line,
                });
            }
        };
        Err(Mistake::at(&table, mistake))
    };
    tables.into_iter().map(check).collect()
}
