use std::collections::BTreeMap;

use nforensics_parsers::facts::KnownEvent;
use nforensics_parsers::time::{MINUTE, Nanos, SECOND, Time, format_duration};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::records::{self, node_label};
use crate::history::{Alloc, Continuity, Event, History, StepBack, Task};
use crate::model::Severity;
use crate::rules::shared::{nanos_between, task_events};
use crate::rules::{Finding, Need, Outcomes, Rule, Threshold};

pub(super) static RULE: Rule =
    Rule::new("clock-skew", include_str!("clock_skew.md"), check).thresholds(&[&WARNING_SKEW, &ERROR_SKEW]);

static WARNING_SKEW: Threshold = Threshold::duration("skew", 5 * SECOND, "a larger difference is a warning");
static ERROR_SKEW: Threshold = Threshold::duration("error_skew", MINUTE, "a larger difference is an error");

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
    let samples = task_events(alloc).filter(|(_, event)| event.has_stored_time).flat_map(|(task, event)| {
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
    let (least, grave) = (out.duration(&WARNING_SKEW), out.duration(&ERROR_SKEW));
    let severity = |skew: Nanos| if skew > grave { Severity::Error } else { Severity::Warning };
    let mut by_node: BTreeMap<&str, Vec<Sample<'h>>> = BTreeMap::new();
    let samples: Vec<_> =
        history.allocs.par_iter().filter_map(|alloc| Some((alloc.node_id?, sample(alloc)?))).collect();
    for (node, sample) in samples {
        by_node.entry(node).or_default().push(sample);
    }
    // Logs show a clock that is set back, but not one that is wrong all along.
    if by_node.is_empty() {
        out.if_no_subject(history.shows_stored_allocs(), Need::Allocs);
    }
    for (node, samples) in by_node {
        out.conclude([Ok(typical(&samples, least))], |(sample, agreeing)| {
            describe(history, node, severity(sample.skew), sample)
                .doubt_if(agreeing == 1, "only one allocation shows the node's clock")
        });
    }
    out.found_all(history.steps_back(least).iter().map(|step| describe_step(history, severity(step.size), step)));
}

/// The middle one of a node's skewed samples, and how many there are.
fn typical<'s, 'h>(samples: &'s [Sample<'h>], least: Nanos) -> Option<(&'s Sample<'h>, usize)> {
    let (ahead, behind): (Vec<_>, Vec<_>) =
        samples.iter().filter(|sample| sample.skew > least).partition(|sample| sample.is_ahead);
    let mut skewed = if ahead.len() > behind.len() { ahead } else { behind };
    // One odd allocation on a node whose others agree with the servers.
    if skewed.len() < CONVINCING && 2 * skewed.len() <= samples.len() {
        return None;
    }
    skewed.sort_by_key(|sample| sample.skew);
    Some((skewed[skewed.len() / 2], skewed.len()))
}

fn describe<'h>(history: &'h History<'h>, node: &'h str, severity: Severity, sample: &Sample<'h>) -> Finding<'h> {
    let mut subject = records::node_subject(history, node);
    subject.node_name = subject.node_name.or(sample.alloc.node_name);
    let (direction, theirs) = match sample.is_ahead {
        true => ("ahead of", "the servers stored that event"),
        false => ("behind", "the servers created the allocation"),
    };
    let skew = format_duration(sample.skew);
    let message = format!("the clock of node {} is at least {skew} {direction} the servers", node_label(&subject));
    Finding::new(severity, subject, message)
        .on_servers(history, sample.theirs)
        .impact("Reschedule delays and progress deadlines are wrong by the same amount. So are this node's times here.")
        .advice(
            "fix the time synchronization on the node; if all nodes are off by the same amount, fix it on the servers",
        )
        .cause(if sample.is_ahead { "ahead" } else { "behind" })
        .event_noted(sample.task, sample.event, format!("by the node's clock, in alloc {}", sample.alloc.short_id()))
        .cite_at(sample.theirs, sample.alloc.latest(), theirs)
}

fn describe_step<'h>(history: &'h History<'h>, severity: Severity, step: &StepBack<'h>) -> Finding<'h> {
    let (severity, doubt, alloc) = match step.continuity {
        Continuity::Certain(alloc) => (severity, None, Some(alloc)),
        Continuity::Likely(alloc) => {
            (severity, Some("the lines are in the order in which the agent wrote them"), alloc)
        }
        Continuity::Possible => (Severity::Info, Some("the file is one log, and not two that were joined"), None),
    };
    let (subject, [earlier, last, first, second]) = (records::agent_subject(history, step.agent), step.lines);
    let message = format!("the clock of {} went back by at least {}", node_label(&subject), format_duration(step.size));
    Finding::new(severity, subject, message)
        .at(last.time)
        .impact("This agent's events can appear in the wrong order. Deadlines that use its times come early or late.")
        .advice("find out what set the clock, such as NTP or a resumed virtual machine; have it adjust the time slowly")
        .cause("backwards")
        .doubt(doubt)
        .concerning(alloc.and_then(|id| history.alloc(id)))
        .cite(earlier, "before the step")
        .cite(last, "before the step")
        .cite(first, "a later line, with an earlier time")
        .cite(second, "the log goes on from that time")
}

/// Lowers to likely each finding that compares the clock of a skewed node with another.
pub(in crate::rules) fn doubt_compared_clocks(outcomes: &mut [Outcomes<'_>]) {
    let own = outcomes.iter().filter(|outcomes| outcomes.rule.id == RULE.id).flat_map(|outcomes| &outcomes.findings);
    let skewed: FxHashSet<&str> =
        own.filter(|finding| finding.severity > Severity::Info).filter_map(|finding| finding.subject.node_id).collect();
    let findings = outcomes.iter_mut().flat_map(|outcomes| &mut outcomes.findings);
    for finding in findings.filter(|finding| finding.compares_clocks) {
        let mut nodes = finding.allocs.iter().map(|alloc| alloc.node_id).chain([finding.subject.node_id]).flatten();
        if nodes.any(|node| skewed.contains(node)) {
            finding.doubts.push("the node's wrong clock does not explain it");
        }
    }
}
