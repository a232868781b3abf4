//! The rules. Each is a file with its thresholds and its check, and a Markdown page beside it.
//! A check sees the history and nothing else,
//! and answers found, clear or cannot-tell for each subject.

mod finding;
pub(crate) mod kinds;
mod need;
mod outcomes;
mod page;
pub(crate) mod shared;
mod sweep;

mod cluster;
mod lifecycle;
pub(crate) mod scheduling;
pub(crate) mod tasks;

use std::sync::LazyLock;

use nforensics_parsers::time::Nanos;
use rayon::prelude::*;

pub(crate) use finding::{Finding, Subject};
pub(crate) use need::{Need, fit_to_release};
pub(crate) use outcomes::{Outcomes, Thresholds};
pub(crate) use page::Page;
pub(crate) use scheduling::invariant_broken::{INVARIANT_BROKEN, Promise, check_invariant};
pub(crate) use tasks::silence_fallbacks;

use crate::history::History;

/// The rules under their titles, in the order in which they are listed.
pub(crate) static AREAS: [(&str, &[&Rule]); 4] = [
    ("Restarts, stops and health", lifecycle::RULES),
    ("Tasks", tasks::RULES),
    ("Scheduling and deployments", scheduling::RULES),
    ("Nodes and servers", cluster::RULES),
];

pub(crate) static ALL: LazyLock<Vec<&Rule>> = LazyLock::new(|| AREAS.map(|(_, rules)| rules).concat());

pub(crate) struct Rule {
    pub id: &'static str,
    pub page: Page,
    pub thresholds: &'static [&'static Threshold],
    /// A finding of this rule is a consequence of a finding of one of those on an allocation that it concerns.
    pub caused_by: &'static [&'static str],
    pub check: for<'h> fn(&'h History<'h>, &mut Outcomes<'h>),
}

impl Rule {
    const fn new(id: &'static str, page: &'static str, check: for<'h> fn(&'h History<'h>, &mut Outcomes<'h>)) -> Self {
        Self { id, page: Page(page), thresholds: &[], caused_by: &[], check }
    }

    const fn thresholds(self, thresholds: &'static [&'static Threshold]) -> Self {
        Self { thresholds, ..self }
    }

    const fn caused_by(self, caused_by: &'static [&'static str]) -> Self {
        Self { caused_by, ..self }
    }
}

/// A number that users may change.
pub(crate) struct Threshold {
    pub name: &'static str,
    pub default: Limit,
    pub meaning: &'static str,
}

impl Threshold {
    const fn count(name: &'static str, default: usize, meaning: &'static str) -> Self {
        Self { name, default: Limit::Count(default), meaning }
    }

    const fn duration(name: &'static str, default: Nanos, meaning: &'static str) -> Self {
        Self { name, default: Limit::Duration(default), meaning }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Limit {
    Count(usize),
    Duration(Nanos),
}

pub(crate) fn named(id: &str) -> Option<&'static Rule> {
    ALL.iter().copied().find(|rule| rule.id == id)
}

/// The outcomes of every rule, in the order of [`ALL`].
pub(crate) fn check_all<'h>(history: &'h History<'h>, thresholds: &'h Thresholds) -> Vec<Outcomes<'h>> {
    let check = |rule: &&'static Rule| {
        let mut outcomes = Outcomes::new(rule, thresholds);
        (rule.check)(history, &mut outcomes);
        outcomes
    };
    let mut outcomes: Vec<_> = ALL.par_iter().map(check).collect();
    sweep::finish(&history.allocs, &mut outcomes);
    outcomes.iter_mut().for_each(|outcomes| outcomes.distrust_old_facts_files(history));
    cluster::doubt_compared_clocks(&mut outcomes);
    outcomes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_has_a_page_and_names_only_real_causes() {
        for rule in ALL.iter() {
            assert!(rule.page.0.starts_with(&format!("# {}\n", rule.id)), "{}", rule.id);
            assert!(rule.page.symptoms().count() >= 2, "{}", rule.id);
            for heading in ["What it is", "Example", "Why it matters", "What to do", "Evidence it needs"] {
                assert!(rule.page.section(heading).is_some_and(|text| text.len() > 15), "{}: {heading}", rule.id);
            }
            assert!(rule.caused_by.iter().all(|id| named(id).is_some()), "{}", rule.id);
            assert_eq!(ALL.iter().filter(|other| other.id == rule.id).count(), 1, "{}", rule.id);
        }
    }
}
