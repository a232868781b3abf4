//! The options and the selection that a manifest carries.

use std::collections::BTreeMap;
use std::sync::Arc;

use nforensics_parsers::time::{DAY, Time, format_duration, parse_duration};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::analysis::Case;
use crate::config::Config;
use crate::redact::Redactor;
use crate::rules::{self, Limit};
use crate::{Options, Severity};

/// The options that bear on what is found. Suppressions only excuse, and name jobs, so they stay behind.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Settings {
    timezone: Option<String>,
    year: Option<i32>,
    nomad_version: Option<String>,
    /// By rule and name.
    thresholds: BTreeMap<String, BTreeMap<String, Value>>,
    severities: BTreeMap<String, Severity>,
    disabled_rules: Vec<String>,
}

impl Settings {
    pub fn of(options: &Options) -> Self {
        let (config, mut thresholds) = (&options.gate.config, BTreeMap::<_, BTreeMap<_, _>>::new());
        for ((rule, name), limit) in &options.thresholds {
            let value = match limit {
                Limit::Count(count) => Value::from(*count),
                Limit::Duration(duration) => format_duration(*duration).into(),
            };
            thresholds.entry(rule.to_string()).or_default().insert(name.to_string(), value);
        }
        Self {
            timezone: options.timezone.clone(),
            year: options.year,
            nomad_version: options.nomad_version.clone(),
            thresholds,
            severities: config.severities.iter().map(|(rule, severity)| (rule.to_string(), *severity)).collect(),
            disabled_rules: config.disabled.iter().map(ToString::to_string).collect(),
        }
    }

    /// Sets what the user has not. Rules and thresholds that this release lacks are passed over.
    pub fn complete(&self, options: &mut Options) {
        options.timezone = options.timezone.take().or_else(|| self.timezone.clone());
        options.year = options.year.or(self.year);
        options.nomad_version = options.nomad_version.take().or_else(|| self.nomad_version.clone());
        for (rule, values) in self.thresholds.iter().filter_map(|(id, values)| Some((rules::named(id)?, values))) {
            for threshold in rule.thresholds {
                if let Some(limit) = values.get(threshold.name).and_then(|value| limit(threshold.default, value)) {
                    options.thresholds.entry((rule.id, threshold.name)).or_insert(limit);
                }
            }
        }
        if options.gate.config.path.is_none() {
            let id = |id: &String| rules::named(id).map(|rule| rule.id);
            // The verdict must not pass a rule that it requires for never having run.
            let disabled = self.disabled_rules.iter().filter_map(id).filter(|_| options.gate.required.is_empty());
            options.gate.config = Arc::new(Config {
                severities: self.severities.iter().filter_map(|(rule, to)| Some((id(rule)?, *to))).collect(),
                disabled: disabled.collect(),
                ..Config::default()
            });
        }
    }
}

fn limit(like: Limit, value: &Value) -> Option<Limit> {
    match like {
        Limit::Count(_) => {
            value.as_u64().filter(|count| (1..=1 << 30).contains(count)).map(|count| Limit::Count(count as usize))
        }
        Limit::Duration(_) => {
            parse_duration(value.as_str()?).filter(|time| (0..=365 * DAY).contains(time)).map(Limit::Duration)
        }
    }
}

/// What the bundle was cut for, in the names that its records have.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Choice {
    rules: Vec<String>,
    alloc: Option<String>,
    job: Option<String>,
    namespace: Option<String>,
    node: Option<String>,
    since: Option<String>,
    until: Option<String>,
}

impl Choice {
    pub fn of(case: &Case<'_>, redactor: &mut Redactor) -> Self {
        let filter = case.filter;
        let is_id = |node: &str| node.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
        Self {
            rules: case.options.only_rules.clone(),
            alloc: filter.alloc.as_deref().map(|alloc| redactor.text(alloc)),
            job: filter.job.as_deref().map(|job| redactor.name(job)),
            namespace: filter.namespace.as_deref().map(|namespace| redactor.name(namespace)),
            node: filter
                .node
                .as_deref()
                .map(|node| if is_id(node) { redactor.text(node) } else { redactor.host(node) }),
            since: filter.since.map(Time::rfc3339),
            until: filter.until.map(Time::rfc3339),
        }
    }

    /// False if there is nothing to set, or the user has made a choice of their own.
    pub fn complete(&self, options: &mut Options) -> bool {
        let has_chosen = options.filter.is_set() || options.since.is_some() || options.until.is_some();
        if has_chosen || !options.only_rules.is_empty() || *self == Self::default() {
            return false;
        }
        let filter = &mut options.filter;
        (filter.alloc, filter.job) = (self.alloc.clone(), self.job.clone());
        (filter.namespace, filter.node) = (self.namespace.clone(), self.node.clone());
        (options.since, options.until) = (self.since.clone(), self.until.clone());
        if options.gate.required.is_empty() && self.rules.iter().all(|rule| rules::named(rule).is_some()) {
            options.only_rules.clone_from(&self.rules);
        }
        true
    }

    pub fn flags(&self) -> String {
        let filters = [
            ("alloc", &self.alloc),
            ("job", &self.job),
            ("namespace", &self.namespace),
            ("node", &self.node),
            ("since", &self.since),
            ("until", &self.until),
        ];
        let filters = filters.into_iter().filter_map(|(flag, value)| Some((flag, value.as_ref()?)));
        let all = self.rules.iter().map(|rule| ("rule", rule)).chain(filters);
        Vec::from_iter(all.map(|(flag, value)| format!("--{flag} {value}"))).join(" ")
    }
}
