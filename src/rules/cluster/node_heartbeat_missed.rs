use std::collections::BTreeMap;

use nforensics_parsers::facts::{AgentFact, ClientStatus, KnownEvent, Level, NodeStatus, Notice};
use nforensics_parsers::time::{DAY, HOUR, MINUTE, SECOND, Time};

use super::records::{self, DRAIN_COMPLETE, HEARTBEAT_MISSED, is_of_system_job, node_events, node_label, notices};
use crate::history::{Agent, Alloc, History, Node, Seen, Source, Task};
use crate::model::Severity;
use crate::rules::shared::{NODES, alloc_label, densest, is_in_order, nanos_between, near, timed};
use crate::rules::{Finding, Need, Outcomes, Rule, Threshold};
use crate::words::{count, list, short_id};

pub(super) static RULE: Rule = Rule::new("node-heartbeat-missed", include_str!("node_heartbeat_missed.md"), check)
    .thresholds(&[&MISSES, &WINDOW, &RECENT])
    .caused_by(&["agent-panic", "leadership-churn"]);

static MISSES: Threshold = Threshold::count("misses", 3, "so many misses within the window are an error");
static WINDOW: Threshold = Threshold::duration("window", 30 * MINUTE, "the time in which misses are counted");
static RECENT: Threshold = Threshold::duration(
    "recent",
    DAY,
    "a node's own record of a miss longer than this before the evidence ends is only context",
);

#[derive(Clone)]
struct Miss<'h> {
    time: Option<Time>,
    sources: Vec<Source<'h>>,
    logged: bool,
}

/// What the evidence says of one node.
#[derive(Default)]
struct Signs<'h> {
    expiries: Vec<Seen<'h, Notice>>,
    /// When the leader logged that a drain of it had completed.
    drained: Vec<Option<Time>>,
    /// The allocations that the servers gave up on.
    allocs: Vec<&'h Alloc<'h>>,
    logs: Vec<&'h Agent<'h>>,
}

struct Outage<'h> {
    id: &'h str,
    severity: Severity,
    time: Option<Time>,
    misses: Vec<Miss<'h>>,
    /// The densest run of misses, or else the last one.
    worst: Vec<Miss<'h>>,
    allocs: Vec<&'h Alloc<'h>>,
    /// The request to stop that its agent logged just before.
    shutdown: Option<Seen<'h, AgentFact>>,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let would_show = records::has_server_log(history, Level::Warn) || records::has_stream(history);
    let mut outages = Vec::new();
    for (id, signs) in gather(history, out) {
        let listed_only = history.node(id).filter(|node| node.events.is_empty() && signs.expiries.is_empty());
        match detect(history, out, id, signs) {
            Some(outage) => outages.push(outage),
            None if listed_only.is_some_and(is_away) => out.cannot_tell(NODES),
            None if listed_only.is_some() && !would_show => out.cannot_see(NODES),
            None => out.clear(),
        }
    }
    outages.sort_by_key(|outage| outage.time);
    for together in outages.chunk_by(|a, b| near(a.time, b.time, MINUTE)) {
        out.found_all(together.iter().map(|outage| with_refusal(history, describe(history, outage, together))));
    }
    out.if_no_subject(would_show, NODES);
}

fn gather<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) -> BTreeMap<&'h str, Signs<'h>> {
    let mut nodes: BTreeMap<_, _> = history.nodes.iter().map(|node| (node.id, Signs::default())).collect();
    let with_node = |line: Seen<'h, Notice>| {
        let id = line.value.field("node_id")?;
        Some((history.node(id).map_or(id, |node| node.id), line))
    };
    for (id, line) in notices(history, "node TTL expired").filter_map(with_node) {
        nodes.entry(id).or_default().expiries.push(line);
    }
    for alloc in history.allocs.iter().filter(|alloc| alloc.was_lost() || alloc.was_disconnected()) {
        match alloc.node_id {
            Some(id) => nodes.entry(id).or_default().allocs.push(alloc),
            None => out.cannot_tell(Need::AllocJson(alloc)),
        }
    }
    for (id, line) in notices(history, "node completed draining").filter_map(with_node) {
        nodes.entry(id).and_modify(|signs| signs.drained.push(line.time));
    }
    for (id, agent) in history.agents.iter().filter_map(|agent| Some((agent.node_id?, agent))) {
        nodes.entry(id).and_modify(|signs| signs.logs.push(agent));
    }
    nodes
}

fn is_away(node: &Node<'_>) -> bool {
    matches!(node.latest().state.status, Some(NodeStatus::Down | NodeStatus::Disconnected))
}

fn detect<'h>(history: &'h History<'h>, out: &Outcomes<'h>, id: &'h str, signs: Signs<'h>) -> Option<Outage<'h>> {
    let node = history.node(id);
    let mut misses = misses(node, &signs);
    // A node that was emptied on purpose. A drain with `-ignore-system` leaves the system jobs on it.
    if signs.allocs.iter().all(|alloc| is_of_system_job(history, alloc)) {
        let had_misses = !misses.is_empty();
        let was_idle = |miss: &Miss<'_>| signs.allocs.is_empty() && was_stopped_idle(history, &signs, miss.time);
        misses.retain(|miss| !was_drained(node, &signs, miss.time) && !was_idle(miss));
        if misses.is_empty() && (had_misses || signs.allocs.is_empty()) {
            return None;
        }
    }
    let burst = densest(&misses, out.duration(&WINDOW), |miss| miss.time);
    let worst = if burst.len() > 1 { burst } else { &misses[misses.len().saturating_sub(1)..] }.to_vec();
    let is_old = |miss: &Miss<'_>| {
        !miss.logged && nanos_between(miss.time, history.servers_observed_until()) > Some(out.duration(&RECENT))
    };
    // The servers go on recording misses for as long as a node stays disconnected.
    let keeps_happening =
        burst.len() >= out.count(&MISSES) && !signs.allocs.iter().any(|alloc| alloc.was_disconnected());
    let severity = match () {
        () if signs.allocs.is_empty() && misses.iter().all(is_old) && !node.is_some_and(is_away) => Severity::Info,
        () if keeps_happening || signs.allocs.iter().any(|alloc| alloc.was_lost()) => Severity::Error,
        () => Severity::Warning,
    };
    let first_mark = || signs.allocs.iter().find_map(|alloc| given_up(history, alloc)?.0);
    let time = worst.first().and_then(|miss| miss.time).or_else(first_mark);
    let shutdown = signs.logs.iter().find_map(|agent| shutdown_before(agent, time));
    Some(Outage { id, severity, time, misses, worst, allocs: signs.allocs, shutdown })
}

/// Each miss once, oldest first.
fn misses<'h>(node: Option<&'h Node<'h>>, signs: &Signs<'h>) -> Vec<Miss<'h>> {
    let recorded = node.into_iter().flat_map(|node| node_events(node, HEARTBEAT_MISSED));
    let mut misses: Vec<_> =
        recorded.map(|event| Miss { time: event.time, sources: vec![event.source], logged: false }).collect();
    // A log whose times cannot be matched with the node's events would count each miss twice.
    let first = misses.first().map(|miss| miss.time);
    let comparable =
        signs.expiries.iter().filter(|expiry| first.is_none_or(|first| nanos_between(first, expiry.time).is_some()));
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
    misses
}

fn was_drained(node: Option<&Node<'_>>, signs: &Signs<'_>, missed: Option<Time>) -> bool {
    match node.filter(|node| !node.events.is_empty()) {
        Some(node) => node.events[..node.events.partition_point(|event| is_in_order(event.time, missed))]
            .iter()
            .rfind(|event| event.message.contains("drain") || event.message.contains("as eligible"))
            .is_some_and(|event| &*event.message == DRAIN_COMPLETE),
        // The log does not show a node made eligible again, so only a drain shortly before counts.
        None => signs.drained.iter().any(|drained| is_in_order(*drained, missed) && near(*drained, missed, HOUR)),
    }
}

/// The request to stop, if that is the last that an agent logged of itself before a miss.
fn shutdown_before<'h>(agent: &Agent<'h>, missed: Option<Time>) -> Option<Seen<'h, AgentFact>> {
    let last = agent.facts.iter().rfind(|fact| is_in_order(fact.time, missed))?;
    (*last.value == AgentFact::Stopping && near(last.time, missed, HOUR)).then_some(*last)
}

/// No log shows a drain at INFO. But a client's log shows that all its tasks had ended when it was shut down.
fn was_stopped_idle(history: &History<'_>, signs: &Signs<'_>, missed: Option<Time>) -> bool {
    let is_over = |task: &Task<'_>| {
        let last = task.events.iter().rfind(|event| is_in_order(event.time, missed));
        let ends = [KnownEvent::Terminated, KnownEvent::Killed, KnownEvent::NotRestarting];
        last.is_none_or(|last| ends.iter().any(|end| last.is(*end)))
    };
    let is_idle = |agent: &Agent<'_>| {
        let mut allocs = history.allocs.iter().filter(|alloc| alloc.node_id == agent.node_id);
        allocs.all(|alloc| is_of_system_job(history, alloc) || alloc.tasks.iter().all(is_over))
    };
    let mut logs = signs.logs.iter();
    logs.any(|agent| agent.logs_task_events() && shutdown_before(agent, missed).is_some() && is_idle(agent))
}

/// When and where the servers marked an allocation as lost or unknown.
fn given_up<'h>(history: &History<'h>, alloc: &Alloc<'h>) -> Option<(Option<Time>, Source<'h>, &'static str)> {
    let unknown = alloc.first_with(|state| state.client_status == Some(ClientStatus::Unknown));
    let unknown = unknown.map(|seen| (seen.time, seen.source, "unknown"));
    let lost = || history.loss_of(alloc).map(|loss| (loss.time, loss.source, "lost"));
    unknown.or_else(lost).or_else(|| Some((None, alloc.latest()?.source, "unknown")))
}

/// The allocations whose services were deleted by the write that marked their node down.
fn deregistered<'h>(history: &'h History<'h>, node: &'h Node<'h>) -> impl Iterator<Item = &'h Alloc<'h>> {
    let downs = node.revisions.iter().filter(|revision| revision.state.status == Some(NodeStatus::Down));
    let entries = downs.flat_map(|down| {
        let later = &history.services[history.services.partition_point(|entry| entry.index < down.index)..];
        later.iter().take_while(|entry| entry.index == down.index)
    });
    entries.filter_map(|entry| history.alloc(&entry.alloc)).filter(|alloc| !alloc.was_lost())
}

/// The first sign of the node after this time.
fn comeback<'h>(node: &Node<'h>, after: Option<Time>) -> Option<(Option<Time>, Source<'h>)> {
    let events = node.events.iter().filter(|event| event.message.starts_with("Node re"));
    let ready = node.revisions.iter().filter(|node| node.state.status == Some(NodeStatus::Ready));
    let mut signs = events.map(|event| (event.time, event.source)).chain(ready.map(|node| (node.time, node.source)));
    signs.find(|(time, _)| is_in_order(after, *time))
}

/// What the outage did to the allocations: the end of the headline, and the impact.
fn toll(allocs: &[&Alloc<'_>]) -> (String, &'static str) {
    let lost: Vec<_> = allocs.iter().copied().filter(|alloc| alloc.was_lost()).collect();
    let (hit, status) = if lost.is_empty() { (allocs, "unknown") } else { (&lost[..], "lost") };
    let jobs = std::collections::BTreeSet::from_iter(hit.iter().filter_map(|alloc| alloc.job_id));
    let of_jobs = match jobs.len() {
        0 => String::new(),
        1 => format!(" of job {}", list(jobs, 1)),
        _ => format!(" of jobs {}", list(jobs, 3)),
    };
    let marked = format!(", and Nomad marked {}{of_jobs} as {status}", count(hit.len(), "allocation"));
    match (lost.len(), allocs.len()) {
        (0, 0) => (String::new(), "Nomad marks such a node as down, and replaces whatever ran on it."),
        (0, _) => (marked, "The tasks keep running. Replacements may run at the same time until the node is back."),
        _ => (marked, "Nomad replaces lost allocations. If the host was still up, the old tasks kept running too."),
    }
}

fn describe<'h>(history: &'h History<'h>, outage: &Outage<'h>, together: &[Outage<'h>]) -> Finding<'h> {
    let Outage { id, time, worst, allocs, .. } = outage;
    let (node, mut subject) = (history.node(id), records::node_subject(history, id));
    subject.node_name = subject.node_name.or_else(|| allocs.iter().find_map(|alloc| alloc.node_name));
    let often = match &worst[..] {
        [first, .., last] => format!(" {} times{}", worst.len(), timed("in", nanos_between(first.time, last.time))),
        _ => String::new(),
    };
    let advice = match together.len() {
        _ if outage.shutdown.is_some() => {
            format!("its agent was stopped; next time, drain the node first: nomad node drain -enable {}", short_id(id))
        }
        1 => format!("check that host's agent, load and network: nomad node status -verbose {}", short_id(id)),
        nodes => format!("{nodes} nodes went down together, so check the servers and the network first"),
    };
    let (toll, impact) = toll(allocs);
    let marks = allocs.iter().filter_map(|alloc| Some((alloc, given_up(history, alloc)?)));
    let message = format!("node {} missed its heartbeat{often}{toll}", node_label(&subject));
    let mut finding = Finding::new(outage.severity, subject, message)
        .on_servers(history, *time)
        .impact(impact)
        .advice(advice)
        // Nodes that went together are one incident.
        .episode(together[0].id)
        .concerning(allocs.iter().copied().chain(node.into_iter().flat_map(|node| deregistered(history, node))))
        .cite(outage.shutdown, "its agent was told to stop")
        .cite_each(worst.iter().take(5), |finding, miss| {
            finding.record(miss.time, miss.sources.clone(), "heartbeat missed")
        })
        .cite_each(marks.take(3), |finding, (alloc, (time, source, status))| {
            finding.record(time, [source], format!("{} is {status}", alloc_label(alloc)))
        });
    finding.also_at = outage.misses.iter().map(|miss| miss.time).filter(|other| other != time).collect();
    match node.and_then(|node| comeback(node, worst.last()?.time)) {
        Some((time, source)) => finding.record(time, [source], "the node is back").lasting_until(time),
        None if node.is_some_and(is_away) => finding.lasting_until(None),
        None => finding,
    }
}

/// Adds a request about the node that the servers refused with "Permission denied", which two bugs cause.
fn with_refusal<'h>(history: &'h History<'h>, finding: Finding<'h>) -> Finding<'h> {
    // The lines are in time order, with those whose time is most complete first.
    let key = |time: Option<Time>| time.map(|time| (time.anchor, time.nanos));
    let from = key(finding.time.map(|time| time.plus(-5 * MINUTE)));
    let later = &history.notices[history.notices.partition_point(|line| key(line.time) < from)..];
    let nearby = later.iter().take_while(|line| near(line.time, finding.time, 5 * MINUTE));
    let mut denied = nearby.filter(|line| line.field("error").is_some_and(|error| error.contains("Permission denied")));
    let is_update = |line: &&Seen<'h, Notice>| {
        line.message.starts_with("update node status failed") && near(line.time, finding.time, 2 * SECOND)
    };
    let is_own_drain = |line: &&Seen<'h, Notice>| {
        line.field("rpc") == Some("Node.UpdateDrain")
            && records::agent_of(history, line).is_some_and(|agent| agent.node_id == finding.subject.node_id)
    };
    let (line, what, note) = match (denied.clone().find(is_update), denied.find(is_own_drain)) {
        (Some(line), _) => (line, "status-update", "the leader was not allowed to mark it down"),
        (None, Some(line)) => (line, "self-drain", "the node was not allowed to drain itself"),
        (None, None) => return finding,
    };
    finding.sign("denied", what).cite(*line, note)
}
