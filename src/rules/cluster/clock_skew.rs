use std::collections::BTreeMap;

use nforensics_parsers::facts::KnownEvent;
use nforensics_parsers::time::{MINUTE, Nanos, SECOND, Time, format_duration};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::records::{self, node_label};
use crate::history::{Alloc, Event, History, Task};
use crate::model::Severity;
use crate::rules::shared::nanos_between;
use crate::rules::{Finding, Limit, Need, Outcomes, Page, Rule, Threshold};

pub(super) static RULE: Rule = Rule {
    id: "clock-skew",
    page: Page(include_str!("clock_skew.md")),
    thresholds: &[&WARNING_SKEW, &ERROR_SKEW],
    caused_by: &[],
    check,
};

static WARNING_SKEW: Threshold =
    Threshold { name: "skew", default: Limit::Duration(5 * SECOND), meaning: "a larger difference is a warning" };
static ERROR_SKEW: Threshold =
    Threshold { name: "error_skew", default: Limit::Duration(MINUTE), meaning: "a larger difference is an error" };

/// So many allocations that agree are no accident, however many others ran while the clock was right.
const CONVINCING: usize = 3;

/// The event of an allocation that most contradicts the servers' clock.
struct Sample<'h> {
    alloc: &'h Alloc<'h>,
    task: &'h Task<'h>,
    event: &'h Event<'h>,
    /// The servers' time that the event is held against.
    theirs: Option<Time>,
    is_ahead: bool,
    /// The least that the clocks differ by; negative if the times are in their natural order.
    skew: Nanos,
}

fn sample<'h>(alloc: &'h Alloc<'h>) -> Option<Sample<'h>> {
    let events = alloc.tasks.iter().flat_map(|task| task.events.iter().map(move |event| (task, event)));
    let samples = events.filter(|(_, event)| event.has_stored_time).flat_map(|(task, event)| {
        let against = |theirs, is_ahead| {
            let skew = if is_ahead { nanos_between(theirs, event.time) } else { nanos_between(event.time, theirs) }?;
            Some(Sample { alloc, task, event, theirs, is_ahead, skew })
        };
        let created = alloc.created.filter(|_| alloc.create_index.is_some() && event.is(KnownEvent::Received));
        [against(event.reported, true), against(created, false)]
    });
    samples.flatten().max_by_key(|sample| sample.skew)
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let mut by_node: BTreeMap<&str, Vec<Sample<'h>>> = BTreeMap::new();
    let samples: Vec<_> =
        history.allocs.par_iter().filter_map(|alloc| Some((alloc.node_id?, sample(alloc)?))).collect();
    for (node, sample) in samples {
        by_node.entry(node).or_default().push(sample);
    }
    if by_node.is_empty() {
        out.cannot_tell(Need::Allocs);
    }
    let (least, grave) = (out.duration(&WARNING_SKEW), out.duration(&ERROR_SKEW));
    for (node, samples) in by_node {
        let (ahead, behind): (Vec<_>, Vec<_>) =
            samples.iter().filter(|sample| sample.skew > least).partition(|sample| sample.is_ahead);
        let mut skewed = if ahead.len() > behind.len() { ahead } else { behind };
        if skewed.len() < CONVINCING && 2 * skewed.len() <= samples.len() {
            out.clear();
            continue;
        }
        skewed.sort_by_key(|sample| sample.skew);
        let typical = skewed[skewed.len() / 2];
        let severity = if typical.skew > grave { Severity::Error } else { Severity::Warning };
        let alone = (skewed.len() == 1).then_some("the node's one allocation speaks for its clock");
        out.found(describe(history, node, severity, typical).doubt(alone));
    }
}

fn describe<'h>(history: &'h History<'h>, node: &'h str, severity: Severity, sample: &Sample<'h>) -> Finding<'h> {
    let mut subject = records::node_subject(history, node);
    subject.node_name = subject.node_name.or(sample.alloc.node_name);
    let (direction, theirs) = match sample.is_ahead {
        true => ("ahead of", "the servers stored that event"),
        false => ("behind", "the servers created the allocation"),
    };
    let skew = format_duration(sample.skew);
    let message = format!("the clock of node {} is at least {skew} {direction} the servers'", node_label(&subject));
    Finding::new(severity, subject, message)
        .on_servers(history, sample.theirs)
        .impact(
            "Reschedule delays and progress deadlines are off by as much, and so is this node's part of any timeline.",
        )
        .advice("repair time synchronisation on the node, or on the servers if all nodes differ alike")
        .cause(direction)
        .event_noted(sample.task, sample.event, format!("by the node's clock, in alloc {}", sample.alloc.short_id()))
        .record(sample.theirs, sample.alloc.latest().map(|latest| latest.source), theirs)
}

/// Lowers to likely each finding that compares the clock of a skewed node with another.
pub(in crate::rules) fn doubt_compared_clocks(outcomes: &mut [Outcomes<'_>]) {
    let own = outcomes.iter().filter(|outcomes| outcomes.rule.id == RULE.id).flat_map(|outcomes| &outcomes.findings);
    let skewed: FxHashSet<&str> = own.filter_map(|finding| finding.subject.node_id).collect();
    let findings = outcomes.iter_mut().flat_map(|outcomes| &mut outcomes.findings);
    for finding in findings.filter(|finding| finding.compares_clocks) {
        let mut nodes = finding.allocs.iter().map(|alloc| alloc.node_id).chain([finding.subject.node_id]).flatten();
        if nodes.any(|node| skewed.contains(node)) {
            finding.doubts.push("the node's clock, which differs from the servers', does not account for it");
        }
    }
}
