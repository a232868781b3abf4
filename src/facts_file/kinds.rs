//! The kinds of fact that an extractor knows. One that it did not know is missing from its files whether or not it
//! happened, so a rule that uses it can neither clear nor accuse on them.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use nforensics_parsers::NOTABLE_MESSAGES;

use super::wire::{self, Shape};
use crate::ingest::Input;

/// Fields and variants, as in `MarkKind.HealthSet`; formats; and the log messages below WARN that are kept.
pub(super) type Kinds = BTreeSet<String>;

/// Listed only by a bundle's slice. It tells a release that cannot read one that the file is newer, and not damaged.
pub(super) const SLICE: &str = "Record.Slice";

pub(super) static KNOWN: LazyLock<Kinds> = LazyLock::new(|| {
    let mut kinds = NOTABLE_MESSAGES.iter().map(|message| format!("Message.{message}")).collect();
    wire::Observation::kinds(&mut kinds);
    wire::Input::kinds(&mut kinds);

    kinds
});

/// The rules that use a kind, or any kind that starts with that name and a dot. A kind that is not listed is taken to
/// be used by every rule, so list each new one: the checked-in files lack it, and must keep their findings.
const USED_BY: &[(&str, &[&str])] = &[
    ("Fact.Recording", &[]),
    ("RecordingEntry", &[]),
    ("RecordingStep", &[]),
    ("LevantStep", &["deploy-reported-early"]),
    ("Message.node completed draining", &["node-heartbeat-missed"]),
    ("Message.node completed draining at index", &["node-heartbeat-missed"]),
    ("Tally.empty_list", &["stale-service-registration"]),
    // These only add to what a finding says, or give one where the rule could otherwise not tell.
    ("ServiceSpec.check_has_query", &[]),
    ("Message.failing deployment because an allocation failed and the deployment is not progress based", &[]),
    (
        "Message.failing deployment because an allocation has failed and the task group has run out of reschedule attempts",
        &[],
    ),
];

fn is_used_by(kind: &str, rule: &str) -> bool {
    let covers = |name: &str| kind.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    USED_BY.iter().find(|(name, _)| covers(name)).is_none_or(|(_, rules)| rules.contains(&rule))
}

/// Whether an input comes from an extractor that did not know a kind of fact that this rule uses.
pub(crate) fn is_too_old_for(input: &Input, rule: &str) -> bool {
    input.origin.as_ref().is_some_and(|origin| origin.lacks.iter().any(|kind| is_used_by(kind, rule)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_names_real_kinds_and_rules() {
        for (name, rules) in USED_BY {
            assert!(KNOWN.iter().any(|kind| kind.starts_with(name)), "{name}");
            assert!(rules.iter().all(|rule| crate::rules::named(rule).is_some()), "{name}");
        }
    }
}
