use std::collections::BTreeMap;

use nforensics_parsers::facts::{ClientStatus, NodeStatus, Notice};
use nforensics_parsers::time::{DAY, MINUTE, SECOND, Time, format_duration};

use super::records::{self, DRAIN_COMPLETE, HEARTBEAT_MISSED, NODE, node_events, notices};
use crate::history::{Alloc, History, Node, Seen, Source};
use crate::model::Severity;
use crate::rules::shared::{densest, nanos_between, near, stopped_as};
use crate::rules::{Finding, Limit, Need, Outcomes, Page, Rule, Threshold};
use crate::words::{count, short_id};

pub(super) static RULE: Rule = Rule {
    id: "node-heartbeat-missed",
    page: Page(include_str!("node_heartbeat_missed.md")),
    thresholds: &[&MISSES, &WINDOW, &RECENT],
    caused_by: &["agent-panic", "leadership-churn"],
    check,
};

static MISSES: Threshold =
    Threshold { name: "misses", default: Limit::Count(3), meaning: "so many misses within the window are an error" };
static WINDOW: Threshold = Threshold {
    name: "window",
    default: Limit::Duration(30 * MINUTE),
    meaning: "the time in which misses are counted",
};
static RECENT: Threshold = Threshold {
    name: "recent",
    default: Limit::Duration(DAY),
    meaning: "a node's own record of a miss longer than this before the evidence ends is only context",
};

struct Miss<'h> {
    time: Option<Time>,
    sources: Vec<Source<'h>>,
    logged: bool,
}

/// What the evidence says of one node.
#[derive(Default)]
struct Trouble<'h> {
    expiries: Vec<Seen<'h, Notice>>,
    /// When the leader logged that a drain of it had completed.
    drained: Vec<Option<Time>>,
    /// The allocations that the servers gave up on.
    allocs: Vec<&'h Alloc<'h>>,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let mut nodes: BTreeMap<&str, Trouble<'h>> =
        history.nodes.iter().map(|node| (node.id, Trouble::default())).collect();
    let node_of =
        |notice: &Seen<'h, Notice>| notice.value.field("node_id").map(|id| history.node(id).map_or(id, |node| node.id));
    for notice in notices(history, "node TTL expired") {
        node_of(&notice).into_iter().for_each(|id| nodes.entry(id).or_default().expiries.push(notice));
    }
    for alloc in history.allocs.iter().filter(|alloc| was_lost(alloc) || records::was_disconnected(alloc)) {
        match alloc.node_id {
            Some(id) => nodes.entry(id).or_default().allocs.push(alloc),
            None => out.cannot_tell(Need::AllocJson(alloc)),
        }
    }
    for notice in notices(history, "node completed draining") {
        node_of(&notice).and_then(|id| nodes.get_mut(id)).into_iter().for_each(|node| node.drained.push(notice.time));
    }
    let would_show = records::has_server_log(history) || records::has_stream(history);
    let refusals = Refusals::of(history);
    let mut found = Vec::new();
    for (id, trouble) in &nodes {
        let node = history.node(id);
        let misses = misses(node, trouble);
        if !misses.is_empty() || !trouble.allocs.is_empty() {
            found.push(refusals.mark(describe(history, out, id, trouble, &misses)));
        } else if node.is_some_and(|node| node.events.is_empty() && (!would_show || is_away(node))) {
            out.cannot_tell(NODE);
        } else {
            out.clear();
        }
    }
    found.sort_by_key(|finding| finding.time);
    for together in found.chunk_by_mut(|a, b| near(a.time, b.time, MINUTE)) {
        let (cause, nodes) = (together[0].subject.node_id.unwrap_or(""), together.len());
        for finding in together {
            finding.cause = cause.into();
            if nodes > 1 {
                finding.advice = format!("{nodes} nodes went at once, so look at the servers and the network first");
            }
        }
    }
    found.into_iter().for_each(|finding| out.found(finding));
    match nodes.len() {
        0 if would_show => out.clear(),
        0 => out.cannot_tell(NODE),
        _ => {}
    }
}

fn was_lost(alloc: &Alloc<'_>) -> bool {
    alloc.first_with(|state| state.client_status == Some(ClientStatus::Lost)).is_some()
        || stopped_as(alloc, "is lost since")
}

fn is_away(node: &Node<'_>) -> bool {
    matches!(node.latest().state.status, Some(NodeStatus::Down | NodeStatus::Disconnected))
}

/// Each miss once, oldest first, less those of a node that had been emptied on purpose.
fn misses<'h>(node: Option<&'h Node<'h>>, trouble: &Trouble<'h>) -> Vec<Miss<'h>> {
    let recorded = node.into_iter().flat_map(|node| node_events(node, HEARTBEAT_MISSED));
    let mut misses: Vec<_> =
        recorded.map(|event| Miss { time: event.time, sources: vec![event.source], logged: false }).collect();
    // A log whose times cannot be matched with the node's events would count each miss twice.
    let first = misses.first().map(|miss| miss.time);
    let comparable =
        trouble.expiries.iter().filter(|expiry| first.is_none_or(|first| nanos_between(first, expiry.time).is_some()));
    misses.extend(comparable.map(|expiry| Miss { time: expiry.time, sources: vec![expiry.source], logged: true }));
    misses.sort_by_key(|miss| miss.time);
    misses.dedup_by(|later, earlier| {
        let is_same = near(later.time, earlier.time, 3 * SECOND);
        if is_same {
            earlier.sources.append(&mut later.sources);
            earlier.logged |= later.logged;
        }
        is_same
    });
    if trouble.allocs.is_empty() {
        misses.retain(|miss| !was_drained(node, trouble, miss.time));
    }
    misses
}

fn was_drained(node: Option<&Node<'_>>, trouble: &Trouble<'_>, missed: Option<Time>) -> bool {
    let is_earlier = |time: Option<Time>| nanos_between(time, missed).is_some_and(|gap| gap >= 0);
    match node.filter(|node| !node.events.is_empty()) {
        Some(node) => node.events[..node.events.partition_point(|event| is_earlier(event.time))]
            .iter()
            .rfind(|event| event.message.contains("drain") || event.message.contains("as eligible"))
            .is_some_and(|event| &*event.message == DRAIN_COMPLETE),
        // The log does not show a node made eligible again, so only a drain shortly before counts.
        None => trouble.drained.iter().any(|drained| is_earlier(*drained) && near(*drained, missed, 60 * MINUTE)),
    }
}

fn describe<'h>(
    history: &'h History<'h>,
    out: &Outcomes<'h>,
    id: &'h str,
    trouble: &Trouble<'h>,
    misses: &[Miss<'h>],
) -> Finding<'h> {
    let (node, mut subject) = (history.node(id), records::node_subject(history, id));
    subject.node_name = subject.node_name.or_else(|| trouble.allocs.iter().find_map(|alloc| alloc.node_name));
    let lost = trouble.allocs.iter().filter(|alloc| was_lost(alloc)).count();
    let burst = densest(misses, out.duration(&WINDOW), |miss| miss.time);
    let shown = if burst.len() > 1 { burst } else { &misses[misses.len().saturating_sub(1)..] };
    let is_history = trouble.allocs.is_empty()
        && misses.iter().all(|miss| {
            !miss.logged && nanos_between(miss.time, history.servers_observed_until()) > Some(out.duration(&RECENT))
        });
    // The servers go on recording misses for as long as a node stays disconnected.
    let is_one_outage = trouble.allocs.iter().any(|alloc| records::was_disconnected(alloc));
    let severity = match () {
        () if is_history && !node.is_some_and(is_away) => Severity::Info,
        () if lost > 0 || burst.len() >= out.count(&MISSES) && !is_one_outage => Severity::Error,
        () => Severity::Warning,
    };
    let often = match shown {
        [first, .., last] => {
            format!(" {} times in {}", shown.len(), format_duration(nanos_between(first.time, last.time).unwrap_or(0)))
        }
        _ => String::new(),
    };
    let (toll, impact) = match (lost, trouble.allocs.len()) {
        (0, 0) => (String::new(), "The servers replace whatever a node runs once they give up on it."),
        (0, unknown) => (
            format!(", which left {} unknown", count(unknown, "allocation")),
            "Its tasks go on running, and replacements may run beside them until it returns.",
        ),
        (lost, _) => (
            format!(", and the servers gave up {} as lost", count(lost, "allocation")),
            "Lost allocations are replaced at once. If the host was alive, their tasks ran on beside the replacements.",
        ),
    };
    let given_up = |alloc: &&'h Alloc<'h>| {
        let marked = alloc
            .first_with(|state| matches!(state.client_status, Some(ClientStatus::Lost | ClientStatus::Unknown)))
            .map(|revision| (revision.time, revision.source, revision.state.client_status == Some(ClientStatus::Lost)));
        let (time, source, is_lost) = marked.or_else(|| Some((None, alloc.latest()?.source, was_lost(alloc))))?;
        let job = alloc.job_id.map_or_else(String::new, |job| format!(" of {job}"));
        Some((time, source, format!("alloc {}{job} {}", alloc.short_id(), if is_lost { "lost" } else { "unknown" })))
    };
    let marked: Vec<_> = trouble.allocs.iter().filter_map(given_up).take(3).collect();
    let time = shown.first().and_then(|miss| miss.time).or_else(|| marked.iter().find_map(|(time, ..)| *time));
    let message = format!("node {} missed its heartbeat{often}{toll}", records::node_label(&subject));
    let mut finding = Finding::new(severity, subject, message)
        .on_servers(history, time)
        .impact(impact)
        .advice(format!(
            "look at that host's agent, load and network at this time: nomad node status -verbose {}",
            short_id(id)
        ))
        .concerning(
            trouble.allocs.iter().copied().chain(node.into_iter().flat_map(|node| deregistered(history, node))),
        );
    for miss in shown.iter().take(5) {
        finding = finding.record(miss.time, miss.sources.iter().copied(), "heartbeat missed");
    }
    for (time, source, note) in marked {
        finding = finding.record(time, [source], note);
    }
    finding.also_at = misses.iter().map(|miss| miss.time).filter(|other| *other != time).collect();
    let last = shown.last().and_then(|miss| miss.time);
    let is_after = |time| nanos_between(last, time).is_some_and(|gap| gap >= 0);
    let events = node.into_iter().flat_map(|node| &node.events).filter(|event| event.message.starts_with("Node re"));
    let ready =
        node.into_iter().flat_map(|node| &node.revisions).filter(|node| node.state.status == Some(NodeStatus::Ready));
    let mut returns = events.map(|event| (event.time, event.source)).chain(ready.map(|node| (node.time, node.source)));
    match returns.find(|(time, _)| is_after(*time)) {
        Some((time, source)) => finding.record(time, [source], "the node is back").lasting_until(time),
        None if node.is_some_and(is_away) => finding.lasting_until(None),
        None => finding,
    }
}

/// The allocations whose services were deleted by the write that marked their node down.
fn deregistered<'h>(history: &'h History<'h>, node: &'h Node<'h>) -> impl Iterator<Item = &'h Alloc<'h>> {
    let downs = node.revisions.iter().filter(|revision| revision.state.status == Some(NodeStatus::Down));
    let entries = downs.flat_map(|down| {
        let later = &history.services[history.services.partition_point(|entry| entry.index < down.index)..];
        later.iter().take_while(|entry| entry.index == down.index)
    });
    entries.filter_map(|entry| history.alloc(&entry.alloc)).filter(|alloc| !was_lost(alloc))
}

/// Requests about nodes that the servers turned down for want of permission.
struct Refusals<'h> {
    status_updates: Vec<Seen<'h, Notice>>,
    self_drains: BTreeMap<&'h str, Seen<'h, Notice>>,
}

impl<'h> Refusals<'h> {
    fn of(history: &'h History<'h>) -> Self {
        let is_denied =
            |notice: &Seen<'h, Notice>| notice.field("error").is_some_and(|e| e.contains("Permission denied"));
        let drains = history.notices.iter().filter(|notice| notice.field("rpc") == Some("Node.UpdateDrain"));
        let of_node = |notice: Seen<'h, Notice>| Some((records::agent_of(history, &notice)?.node_id?, notice));
        Self {
            status_updates: notices(history, "update node status failed").filter(is_denied).collect(),
            self_drains: drains.copied().filter(is_denied).filter_map(of_node).collect(),
        }
    }

    fn mark(&self, finding: Finding<'h>) -> Finding<'h> {
        let update = self.status_updates.iter().find(|update| near(update.time, finding.time, 2 * SECOND));
        let drain = finding.subject.node_id.and_then(|id| self.self_drains.get(id));
        match (update, drain.filter(|drain| near(drain.time, finding.time, 5 * MINUTE))) {
            (Some(line), _) => finding.sign("denied", "status-update").record(
                line.time,
                [line.source],
                "the leader was denied marking it down",
            ),
            (None, Some(line)) => finding.sign("denied", "self-drain").record(
                line.time,
                [line.source],
                "the node was denied draining itself",
            ),
            (None, None) => finding,
        }
    }
}
