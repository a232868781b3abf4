use std::cell::LazyCell;

use nforensics_parsers::facts::{JobKind, KnownEvent, NodeEvent};
use nforensics_parsers::time::{MINUTE, Nanos, SECOND, Time, format_duration};
use rustc_hash::FxHashMap;

use super::records::{self, DRAIN_COMPLETE, NODE, kind_of, node_events, node_label};
use crate::history::{Alloc, History, Node, Seen};
use crate::model::Severity;
use crate::rules::shared::{is_live, nanos_between, near};
use crate::rules::{Answer, Finding, Limit, Need, Outcomes, Page, Rule, Subject, Threshold};
use crate::words::{count, list, short_id};

pub(super) static RULE: Rule = Rule {
    id: "drain-stuck",
    page: Page(include_str!("drain_stuck.md")),
    thresholds: &[&WAIT],
    caused_by: &["placement-blocked", "alloc-stuck-pending", "template-blocked", "task-start-failure"],
    check,
};

static WAIT: Threshold =
    Threshold { name: "wait", default: Limit::Duration(10 * MINUTE), meaning: "how long a drain may move nothing" };

/// The drainer works in batches, so what it does at one moment is spread over about this long.
const BATCH: Nanos = 3 * SECOND;

const DRAIN_SET: &str = "Node drain strategy";

/// For each job and group, the allocation that was last told to move, and when.
type LastMoves<'h> = FxHashMap<(Option<usize>, Option<&'h str>), (Time, &'h Alloc<'h>)>;

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let moves = LazyCell::new(|| last_moves(history));
    let wait = out.duration(&WAIT);
    for node in &history.nodes {
        let ends = node_events(node, DRAIN_COMPLETE).filter(|end| end.deadline_reached);
        let stall = node.latest().state.drain.map(|_| stalled(history, node, &moves, wait));
        let otherwise = if node.events.is_empty() { Err(NODE) } else { Ok(None) };
        out.judge(ends.map(|end| cut_short(history, node, end)).chain(stall).chain([otherwise]));
    }
    for line in history.notices.iter().filter(|notice| notice.message.contains("self-drain exceeded deadline")) {
        let Some(agent) = records::agent_of(history, line) else { continue };
        let subject = records::agent_subject(history, agent);
        let message = format!("{} shut down before it had drained itself", node_label(&subject));
        out.found(
            Finding::new(Severity::Error, subject, message)
                .at(line.time)
                .impact("Allocations that had not moved by then were left without their agent.")
                .advice("raise the deadline in drain_on_shutdown, and the service manager's stop timeout with it")
                .cause("self-drain")
                .record(line.time, [line.source], "the deadline passed"),
        );
    }
    match history.nodes.len() {
        0 if records::has_stream(history) => out.clear(),
        0 => out.cannot_tell(NODE),
        _ => {}
    }
}

fn last_moves<'h>(history: &'h History<'h>) -> LastMoves<'h> {
    let mut moves = LastMoves::default();
    for alloc in history.allocs.iter().filter(|alloc| records::was_migrated(alloc)) {
        if let Some(time) = alloc.stop_order().and_then(|order| order.time) {
            let last = moves.entry((alloc.job, alloc.group)).or_insert((time, alloc));
            if time > last.0 {
                *last = (time, alloc);
            }
        }
    }
    moves
}

fn cut_short<'h>(history: &'h History<'h>, node: &'h Node<'h>, end: Seen<'h, NodeEvent>) -> Answer<'h> {
    let start = node_events(node, DRAIN_SET).rfind(|start| start.time <= end.time);
    // `-force` is a deadline that has already passed, and the events do not tell it apart otherwise.
    if start.is_some_and(|start| near(start.time, end.time, BATCH)) {
        return Ok(None);
    }
    let at_deadline = |time| nanos_between(end.time, time).is_some_and(|gap| (-BATCH..=10 * BATCH).contains(&gap));
    let is_victim = |alloc: &&'h Alloc<'h>| {
        let killed = records::first_event(alloc, KnownEvent::Killing).map(|(_, event)| event.time);
        records::was_migrated(alloc)
            && !matches!(kind_of(history, alloc), Some(JobKind::System | JobKind::Sysbatch))
            && at_deadline(killed.unwrap_or_else(|| alloc.stop_order().and_then(|order| order.time)))
    };
    let victims: Vec<_> = history.allocs_at(&node.allocs).filter(is_victim).collect();
    if victims.is_empty() {
        return if records::shows_stored_allocs(history) { Ok(None) } else { Err(Need::Allocs) };
    }
    let subject = Subject::node(node);
    let took = start.and_then(|start| nanos_between(start.time, end.time));
    let message = format!(
        "the drain of {} reached its deadline{} and killed {} of {}",
        node_label(&subject),
        took.map_or_else(String::new, |took| format!(" after {}", format_duration(took))),
        count(victims.len(), "allocation"),
        jobs_of(&victims)
    );
    let mut finding = Finding::new(Severity::Error, subject, message)
        .on_servers(history, end.time)
        .impact("At the deadline Nomad stops all that is left at once: batch work is cut off, and migrate limits no longer hold.")
        .advice("drain with a longer -deadline or with -no-deadline, and check what the killed work left undone")
        .cause("deadline")
        .doubt(start.is_none().then_some("the drain, whose start is not in the evidence, was not forced"))
        .sign("outcome", "deadline")
        .record(start.and_then(|start| start.time), start.map(|start| start.source), "the drain began")
        .record(end.time, [end.source], "the deadline ended it");
    for (alloc, (time, order)) in victims.iter().filter_map(|alloc| Some((alloc, records::stop_record(alloc)?))).take(3)
    {
        finding = finding.record(time, [order], format!("alloc {} told to stop", alloc.short_id()));
    }
    Ok(Some(finding.concerning(victims)))
}

fn jobs_of(allocs: &[&Alloc<'_>]) -> String {
    let jobs: std::collections::BTreeSet<_> = allocs.iter().filter_map(|alloc| alloc.job_id).collect();
    list(jobs, 3)
}

fn stalled<'h>(history: &'h History<'h>, node: &'h Node<'h>, moves: &LastMoves<'h>, wait: Nanos) -> Answer<'h> {
    let set = node_events(node, DRAIN_SET).next_back();
    let started =
        node.latest().state.drain.and_then(|drain| drain.started).or(set.and_then(|set| set.time)).ok_or(NODE)?;
    if !records::shows_stored_allocs(history) {
        return Err(Need::Allocs);
    }
    let live: Vec<_> = history.allocs_at(&node.allocs).filter(|alloc| is_live(alloc)).collect();
    let waiting: Vec<_> =
        live.iter().copied().filter(|alloc| kind_of(history, alloc) == Some(JobKind::Service)).collect();
    let Some(first) = waiting.first() else {
        let of_unknown_kind = live.iter().find(|alloc| kind_of(history, alloc).is_none());
        return of_unknown_kind.map_or(Ok(None), |alloc| Err(Need::Spec(alloc)));
    };
    // A group moves one allocation at a time across all draining nodes, so a move on any of them is progress.
    let last_move =
        waiting.iter().filter_map(|alloc| moves.get(&(alloc.job, alloc.group))).max_by_key(|(time, _)| *time);
    let last_move = last_move.filter(|(time, _)| *time >= started);
    let since = last_move.map_or(started, |(time, _)| *time);
    // A stalled drain writes nothing, so in a set of replies only some other object can show how late it is.
    let vouched = nanos_between(Some(since), history.alloc_observed_until(first)).filter(|still| *still >= wait);
    let still = vouched.or(nanos_between(Some(since), history.servers_observed_until())).ok_or(Need::Allocs)?;
    if still < wait {
        return Ok(None);
    }
    let moved = last_move.map(|(_, alloc)| *alloc);
    let replacement = moved.and_then(|alloc| history.alloc(alloc.replaced_by?));
    let ignored = waiting.iter().find(|alloc| alloc.latest().is_some_and(|latest| latest.state.transition.migrate));
    let subject = Subject::node(node);
    let (holdup, advice) = match (ignored, moved, replacement) {
        (Some(alloc), ..) => (
            format!("alloc {} was told to move and the scheduler has not acted", alloc.short_id()),
            format!("stop it by hand: nomad alloc stop {}", alloc.short_id()),
        ),
        (None, Some(moved), None) => (
            format!("the last allocation to leave, {}, has no replacement", moved.short_id()),
            "make room for the replacement on another node, or the deadline will stop the rest at once".into(),
        ),
        (None, Some(_), Some(next)) if !next.verdicts.iter().any(|verdict| verdict.healthy) => (
            format!("replacement {} is not healthy", next.short_id()),
            format!("see what keeps the replacement from getting healthy: nomad alloc status {}", next.short_id()),
        ),
        _ => (
            "the group may be short of healthy allocations elsewhere".into(),
            format!("look at the other allocations of what is left: nomad node status {}", short_id(node.id)),
        ),
    };
    let message = format!(
        "the drain of {} has moved nothing for {}, with {} of {} left: {holdup}",
        node_label(&subject),
        format_duration(still),
        count(waiting.len(), "allocation"),
        jobs_of(&waiting)
    );
    let mut finding = Finding::new(Severity::Warning, subject, message)
        .on_servers(history, Some(since))
        .lasting_until(None)
        .impact("A drain moves a group's next allocation only when the one before has a healthy replacement.")
        .advice(advice)
        .cause("stalled")
        .doubt(vouched.is_none().then_some("the node and its allocations were saved no earlier than the rest"))
        .sign("outcome", if ignored.is_some() { "ignored" } else { "waiting" })
        .record(Some(started), [set.map_or(node.latest().source, |set| set.source)], "the drain began");
    if let Some((alloc, (time, order))) = moved.and_then(|alloc| Some((alloc, records::stop_record(alloc)?))) {
        finding = finding.record(time, [order], format!("alloc {} moved off", alloc.short_id()));
    }
    if let Some(alloc) = ignored {
        let namesake = history.jobs.iter().any(|job| Some(job.id) == alloc.job_id && job.namespace != alloc.namespace);
        finding = finding.sign("namesake", namesake);
    }
    let note = format!("alloc {} is still there", first.short_id());
    finding = finding.record(None, first.latest().map(|latest| latest.source), note);
    Ok(Some(finding.concerning(waiting.iter().copied().chain(moved).chain(replacement))))
}
