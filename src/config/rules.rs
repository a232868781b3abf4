//! The `[rules.ID]` tables.

use nforensics_parsers::time::parse_duration;

use super::value::{Key, Mistake, Value, mistake, table, text, unknown, unknown_key, whole_number};
use super::{ALL_RULES, Config, rule_or_cause};
use crate::catalog::Catalog;
use crate::model::Severity;
use crate::rules::{self, Limit, Rule, Threshold};

pub(super) fn read(all: &Value<'_>, catalog: &Catalog, config: &mut Config) -> Result<(), Mistake> {
    for (id, settings) in table(all, "[rules.shutdown-delay-skipped]")? {
        let rule = rule_or_cause(id.get_ref(), catalog).map_err(|why| mistake(id, why))?;
        for (key, value) in table(settings, &format!("{} = {{ enabled = false }}", id.get_ref()))? {
            read_setting(id.get_ref(), rule, key, value, config)?;
        }
    }
    Ok(())
}

/// One rule's id, `all`, or a list of those.
pub(super) fn ids(key: &Key<'_>, value: &Value<'_>) -> Result<Vec<String>, Mistake> {
    let values = value.get_ref().as_array().map_or(std::slice::from_ref(value), |values| &values[..]);
    let id = |value: &Value<'_>| match text(key, value)? {
        ALL_RULES => Ok(ALL_RULES.into()),
        id => rules::lookup(id).map(|_| id.into()).map_err(|why| mistake(value, why)),
    };
    values.iter().map(id).collect()
}

/// A cause has no `rule`, and so no thresholds.
fn read_setting(
    id: &str,
    rule: Option<&Rule>,
    key: &Key<'_>,
    value: &Value<'_>,
    config: &mut Config,
) -> Result<(), Mistake> {
    match &**key.get_ref() {
        "enabled" => {
            let is_on = value.get_ref().as_bool().ok_or_else(|| mistake(value, "enabled: expected true or false"))?;
            config.disabled.extend((!is_on).then(|| id.into()));
        }
        "severity" => _ = config.severities.insert(id.into(), severity(key, value)?),
        name => {
            let known = || rule.iter().flat_map(|rule| rule.thresholds.iter().map(|threshold| (rule.id, threshold)));
            let (rule, threshold) = known().find(|(_, threshold)| threshold.name == name).ok_or_else(|| {
                let thresholds = known().map(|(_, threshold)| threshold.name);
                unknown_key(key, &Vec::from_iter(["enabled", "severity"].into_iter().chain(thresholds)))
            })?;
            config.thresholds.insert((rule, threshold.name), limit(threshold, value)?);
        }
    }
    Ok(())
}

fn severity(key: &Key<'_>, value: &Value<'_>) -> Result<Severity, Mistake> {
    let (word, all) = (text(key, value)?, [Severity::Info, Severity::Warning, Severity::Error, Severity::Critical]);
    let named = all.into_iter().find(|severity| severity.word() == word);
    named.ok_or_else(|| mistake(value, unknown("severity", word, &all.map(Severity::word))))
}

fn limit(threshold: &Threshold, value: &Value<'_>) -> Result<Limit, Mistake> {
    // Rules add thresholds to times, which must not overflow.
    const YEAR: i64 = 365 * 24 * 3600 * nforensics_parsers::time::SECOND;
    let (limit, expected) = match threshold.default {
        Limit::Count(_) => (
            whole_number(value).filter(|count| (1..=1_000_000_000).contains(count)).map(Limit::Count),
            "a whole number from 1 to a billion",
        ),
        Limit::Duration(_) => {
            let duration = value.get_ref().as_str().and_then(parse_duration);
            let duration = duration.filter(|duration| (0..=YEAR).contains(duration));
            (duration.map(Limit::Duration), "a duration of at most a year in quotes, such as \"90s\" or \"10m\"")
        }
    };
    limit.ok_or_else(|| mistake(value, format!("{}: expected {expected}", threshold.name)))
}
