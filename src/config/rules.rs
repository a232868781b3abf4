//! The `[rules.ID]` tables. Their keys differ by rule, so no struct can list them.

use std::collections::BTreeMap;

use toml::{Spanned, Value};

use super::file::unknown;
use super::severities::Level;
use super::{Config, rule_or_cause};
use crate::catalog::{Catalog, Duration, Mistake};
use crate::rules::{Limit, Rule};

pub(super) type Tables = BTreeMap<Spanned<String>, BTreeMap<Spanned<String>, Value>>;

pub(super) fn read(tables: Tables, catalog: &Catalog, config: &mut Config) -> Result<(), Mistake> {
    for (id, settings) in tables {
        let rule = rule_or_cause(id.get_ref(), catalog).map_err(|why| Mistake::at(&id, why))?;
        for (key, value) in settings {
            set(id.get_ref(), rule, key.get_ref(), value, config).map_err(|why| Mistake::at(&key, why))?;
        }
    }
    Ok(())
}

/// A cause has no `rule`, and so no thresholds.
fn set(id: &str, rule: Option<&Rule>, key: &str, value: Value, config: &mut Config) -> Result<(), String> {
    match key {
        "enabled" => {
            let is_on = value.as_bool().ok_or("enabled: expected true or false")?;
            config.disabled.extend((!is_on).then(|| id.into()));
        }
        "severity" => _ = config.severities.insert(id.into(), Level::try_from(value)?.0),
        _ => {
            let known = || rule.iter().flat_map(|rule| rule.thresholds.iter().map(|threshold| (rule.id, threshold)));
            let (rule, threshold) = known().find(|(_, threshold)| threshold.name == key).ok_or_else(|| {
                let thresholds = known().map(|(_, threshold)| threshold.name);
                unknown("key", key, &Vec::from_iter(["enabled", "severity"].into_iter().chain(thresholds)))
            })?;
            let limit = limit(threshold.default, value).map_err(|why| format!("{key}: {why}"))?;
            config.thresholds.insert((rule, threshold.name), limit);
        }
    }
    Ok(())
}

fn limit(like: Limit, value: Value) -> Result<Limit, &'static str> {
    match like {
        Limit::Count(_) => {
            let count = value.as_integer().filter(|count| (1..=1_000_000_000).contains(count));
            count.map(|count| Limit::Count(count as usize)).ok_or("expected a whole number from 1 to a billion")
        }
        Limit::Duration(_) => Duration::try_from(value).map(|duration| Limit::Duration(duration.0)),
    }
}
