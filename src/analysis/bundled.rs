//! Applies the options and the selection that a bundle's manifest carries.

use std::sync::Arc;

use nforensics_parsers::time::{DAY, parse_duration};
use serde_json::Value;
use wildmatch::WildMatch;

use super::Options;
use crate::config::{Config, rule_or_cause};
use crate::evidence::Failure;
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
    let mut note = vec![format!("{names} is a bundle. It has only the records that its sender chose.")];
    if agree(|a, b| a.selection == b.selection) && apply_choice(&first.selection, &mut options) {
        note.push(format!(
            "It was made with {}, so only that is shown. Give a filter to change this.",
            first.selection.flags()
        ));
    }
    if agree(|a, b| a.options == b.options) {
        apply_assumptions(&first.options, &mut options);
        if let Some(changes) = first.options.changes_to_rules() {
            let use_of_them = if options.uses_bundle_settings {
                apply_changes_to_rules(&first.options, &mut options);
                "They are used here, unless your own settings differ."
            } else {
                "They are not used here. To use them, add --bundle-settings."
            };
            note.push(format!("The sender's settings: {changes}. {use_of_them}"));
        }
    } else if bundles.iter().any(|(_, manifest)| manifest.options != Settings::default()) {
        note.push("The sender's options are not used, because there is other input too.".into());
    }
    options.bundle_note = Some(note.join(" "));
    options
}

/// Without the sender's own causes, the findings that a bundle was made for would be missing with no sign of it.
pub(super) fn missing_causes(bundles: &[(String, Manifest)], options: &Options) -> Vec<Failure> {
    let of_bundle = |(name, manifest): &(String, Manifest)| {
        let is_missing = |id: &&String| options.catalog.own().iter().all(|row| row.id != **id);
        let missing = list(manifest.own_causes.iter().filter(is_missing), 5);
        let cause =
            format!("it needs the sender's own causes ({missing}). Ask for that file, and give it with --catalog");
        (!missing.is_empty()).then(|| Failure { path: name.clone(), cause })
    };
    bundles.iter().filter_map(of_bundle).collect()
}

/// These say how to read the records, and hide nothing. The user's own outrank them.
fn apply_assumptions(settings: &Settings, options: &mut Options) {
    options.assumed.timezone = options.assumed.timezone.take().or_else(|| settings.timezone.clone());
    options.assumed.year = options.assumed.year.or(settings.year);
    options.assumed.nomad_version = options.assumed.nomad_version.take().or_else(|| settings.nomad_version.clone());
}

/// Sets what the user has not. Rules and thresholds that this release lacks are passed over.
fn apply_changes_to_rules(settings: &Settings, options: &mut Options) {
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
    if options.is_filtered() || *choice == Choice::default() {
        return false;
    }
    let filter = &mut options.filter;
    filter.alloc.clone_from(&choice.alloc);
    filter.jobs.extend(choice.job.iter().chain(&choice.jobs).map(|job| WildMatch::new(job)));
    (filter.namespace, filter.node) = (choice.namespace.clone(), choice.node.clone());
    (options.since, options.until) = (choice.since.clone(), choice.until.clone());
    let can_run = |id: &String| rule_or_cause(id, &options.catalog).is_ok() && options.gate.is_on(id);
    if options.gate.required.is_empty() && choice.rules.iter().all(can_run) {
        options.only_rules.clone_from(&choice.rules);
    }
    true
}
