//! Applies the options and the selection that a bundle's manifest carries.

use std::sync::Arc;

use nforensics_parsers::time::{DAY, parse_duration};
use serde_json::Value;

use super::Options;
use crate::config::{Config, rule_or_cause};
use crate::ingest::Ingested;
use crate::rules::{self, Limit};
use crate::stored::manifest::{Choice, Manifest, Settings};
use crate::words::list;

/// The user's options, completed by those of a bundle that is all the evidence. Beside other evidence they would
/// misread or hide it.
pub(super) fn options_for(Ingested { evidence, bundles, .. }: &Ingested, given: &Options) -> Options {
    let mut options = given.clone();
    let Some((_, first)) = bundles.first() else { return options };
    let is_alone = evidence.inputs.iter().all(|input| input.cut.is_some() || input.tally.records() == 0);
    let agree =
        |same: fn(&Manifest, &Manifest) -> bool| is_alone && bundles.iter().all(|(_, other)| same(first, other));
    let names = list(bundles.iter().map(|(name, _)| name), 3);
    let mut note = format!("{names} is a slice of larger evidence, and says nothing of other subjects");
    if agree(|a, b| a.options == b.options) {
        apply_settings(&first.options, &mut options);
    } else if bundles.iter().any(|(_, manifest)| manifest.options != Settings::default()) {
        note += "; beside other evidence, the options in its manifest are not applied";
    }
    if agree(|a, b| a.selection == b.selection) && apply_choice(&first.selection, &mut options) {
        note += &format!("; shown is what it was cut for ({}), unless you give a filter", first.selection.flags());
    }
    let own_causes = bundles.iter().flat_map(|(_, manifest)| &manifest.own_causes);
    let lacking = Vec::from_iter(own_causes.filter(|id| options.catalog.own().iter().all(|row| row.id != **id)));
    if !lacking.is_empty() {
        note += &format!("; give its maker's catalogue with --catalog to see {}", list(lacking, 5));
    }
    options.bundle_note = Some(note);
    options
}

/// Sets what the user has not. Rules and thresholds that this release lacks are passed over.
fn apply_settings(settings: &Settings, options: &mut Options) {
    options.assumed.timezone = options.assumed.timezone.take().or_else(|| settings.timezone.clone());
    options.assumed.year = options.assumed.year.or(settings.year);
    options.assumed.nomad_version = options.assumed.nomad_version.take().or_else(|| settings.nomad_version.clone());
    for (rule, values) in settings.thresholds.iter().filter_map(|(id, values)| Some((rules::named(id)?, values))) {
        for threshold in rule.thresholds {
            if let Some(limit) = values.get(threshold.name).and_then(|value| limit(threshold.default, value)) {
                options.thresholds.entry((rule.id, threshold.name)).or_insert(limit);
            }
        }
    }
    if options.gate.config.path.is_none() {
        let id = |id: &String| rule_or_cause(id, &options.catalog).ok().map(|_| id.clone());
        // The verdict must not pass a rule that it requires for never having run.
        let disabled = settings.disabled_rules.iter().filter_map(id).filter(|_| options.gate.required.is_empty());
        options.gate.config = Arc::new(Config {
            severities: settings.severities.iter().filter_map(|(rule, to)| Some((id(rule)?, *to))).collect(),
            disabled: disabled.collect(),
            ..Config::default()
        });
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

/// False if there is nothing to set, or the user has made a choice of their own.
fn apply_choice(choice: &Choice, options: &mut Options) -> bool {
    let has_chosen = options.filter.is_set() || options.since.is_some() || options.until.is_some();
    if has_chosen || !options.only_rules.is_empty() || *choice == Choice::default() {
        return false;
    }
    let filter = &mut options.filter;
    (filter.alloc, filter.job) = (choice.alloc.clone(), choice.job.clone());
    (filter.namespace, filter.node) = (choice.namespace.clone(), choice.node.clone());
    (options.since, options.until) = (choice.since.clone(), choice.until.clone());
    if options.gate.required.is_empty() && choice.rules.iter().all(|id| rule_or_cause(id, &options.catalog).is_ok()) {
        options.only_rules.clone_from(&choice.rules);
    }
    true
}
