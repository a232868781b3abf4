//! `task-failed` and `alloc-failed` find every failure. They speak only where no other rule that is on has.

use rustc_hash::FxHashSet;

use super::{alloc_failed, task_failed};
use crate::model::Severity;
use crate::rules::shared::address;
use crate::rules::{Finding, Outcomes};

/// Rules of other areas whose findings list the allocations that failed, and those that were lost.
const LIST_FAILED: [&str; 1] = ["reschedule-storm"];
const LIST_LOST: [&str; 1] = ["node-heartbeat-missed"];

/// Drops the fallback findings that another finding already covers. `outcomes` are those of the rules that are on.
pub(crate) fn silence_fallbacks(outcomes: &mut [Outcomes<'_>]) {
    let reported: FxHashSet<_> = alarms(outcomes)
        .filter(|(rule, finding)| finding.reports_failure && *rule != task_failed::RULE.id)
        .filter_map(|(_, finding)| Some((address(finding.subject.alloc?), finding.subject.task)))
        .collect();
    let mut failed: FxHashSet<_> = reported.iter().map(|(alloc, _)| *alloc).collect();
    retain(outcomes, task_failed::RULE.id, |finding, alloc| match finding.subject.task {
        Some(task) => !reported.contains(&(alloc, Some(task))) && !reported.contains(&(alloc, None)),
        None => !failed.contains(&alloc),
    });

    failed.extend(concerned(outcomes, &[task_failed::RULE.id]).chain(concerned(outcomes, &LIST_FAILED)));
    let lost: FxHashSet<_> = concerned(outcomes, &LIST_LOST).collect();
    retain(outcomes, alloc_failed::RULE.id, |finding, alloc| match &*finding.cause {
        alloc_failed::FAILED => !failed.contains(&alloc),
        alloc_failed::LOST => !lost.contains(&alloc),
        _ => true,
    });
}

fn alarms<'o, 'h>(outcomes: &'o [Outcomes<'h>]) -> impl Iterator<Item = (&'static str, &'o Finding<'h>)> {
    let findings = outcomes.iter().flat_map(|of| of.findings.iter().map(|finding| (of.rule.id, finding)));
    findings.filter(|(_, finding)| finding.severity > Severity::Info)
}

/// The allocations that the alarms of these rules are about.
fn concerned(outcomes: &[Outcomes<'_>], rules: &[&str]) -> impl Iterator<Item = usize> {
    let findings = alarms(outcomes).filter(|(rule, _)| rules.contains(rule));
    findings.flat_map(|(_, finding)| finding.concerned()).map(address)
}

fn retain<'h>(outcomes: &mut [Outcomes<'h>], rule: &str, is_news: impl Fn(&Finding<'h>, usize) -> bool) {
    for of in outcomes.iter_mut().filter(|of| of.rule.id == rule) {
        of.findings.retain(|finding| finding.subject.alloc.is_none_or(|alloc| is_news(finding, address(alloc))));
    }
}
