use std::cell::LazyCell;
use std::collections::BTreeMap;

use nforensics_parsers::facts::{JobKind, KnownEvent, NodeEvent, Notice};
use nforensics_parsers::time::{MINUTE, Nanos, SECOND, Time};
use rustc_hash::FxHashMap;

use super::records::{self, DRAIN_COMPLETE, DRAIN_SET, job_kind, node_events, node_label, stop_time};
use crate::history::{Alloc, History, Node, Seen};
use crate::model::Severity;
use crate::rules::shared::{
    Detected, LONGER, NODES, Unjudged, alloc_command, at_least, command, is_live, nanos_between, near, of_job,
    replacement_of, stop_record, timed,
};
use crate::rules::{Finding, Need, Outcomes, Rule, Subject, Threshold};
use crate::words::count;

pub(super) static RULE: Rule = Rule::new("drain-stuck", include_str!("drain_stuck.md"), check)
    .thresholds(&[&WAIT])
    .caused_by(&["placement-blocked", "alloc-stuck-pending", "template-blocked", "task-start-failure"]);

static WAIT: Threshold = Threshold::duration("wait", 10 * MINUTE, "how long a drain may move nothing");

/// The drainer works in batches, so what it does at one moment is spread over about this long.
const BATCH: Nanos = 3 * SECOND;

/// For each job and group, the allocation that was last told to move, and when.
type LastMoves<'h> = FxHashMap<(Option<usize>, Option<&'h str>), (Time, &'h Alloc<'h>)>;

enum Fault<'h> {
    CutOff(CutOff<'h>),
    Stall(Stall<'h>),
}

/// The allocations of one job that a drain stopped at its deadline.
struct CutOff<'h> {
    start: Option<Seen<'h, NodeEvent>>,
    end: Seen<'h, NodeEvent>,
    victims: Vec<&'h Alloc<'h>>,
}

/// The allocations of one job that a drain does not move.
struct Stall<'h> {
    started: Time,
    since: Time,
    length: Nanos,
    /// The allocations' own records reach that far.
    is_vouched: bool,
    waiting: Vec<&'h Alloc<'h>>,
    /// The job's last allocation that this drain, or one beside it, moved.
    moved: Option<&'h Alloc<'h>>,
    holdup: Holdup<'h>,
}

enum Holdup<'h> {
    /// The drainer marked it, and the scheduler has not acted.
    Ignored(&'h Alloc<'h>),
    NoReplacement(&'h Alloc<'h>),
    Unhealthy(&'h Alloc<'h>),
    Unknown,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let (moves, wait) = (LazyCell::new(|| last_moves(history)), out.duration(&WAIT));
    for node in &history.nodes {
        let mut answers = vec![Ok(None)];
        for end in node_events(node, DRAIN_COMPLETE).filter(|end| end.deadline_reached) {
            add(&mut answers, cut_off(history, node, end), Fault::CutOff);
        }
        if node.latest().state.drain.is_some() {
            add(&mut answers, stalls(history, node, &moves, wait), Fault::Stall);
        } else if node.events.is_empty() && !records::has_stream(history) {
            // A list of nodes does not show their past drains.
            out.cannot_see(NODES);
            continue;
        }
        out.conclude(answers, |fault| match fault {
            Fault::CutOff(cut) => describe_cut_off(history, node, cut),
            Fault::Stall(stall) => describe_stall(history, node, stall),
        });
    }
    let late = history.notices.iter().filter(|line| line.message.contains("self-drain exceeded deadline"));
    out.found_all(late.filter_map(|line| describe_self_drain(history, *line)));
    out.if_no_subject(records::has_stream(history), NODES);
}

fn add<'h, T>(answers: &mut Vec<Detected<'h, Fault<'h>>>, found: Result<Vec<T>, Need<'h>>, fault: fn(T) -> Fault<'h>) {
    match found {
        Ok(found) => answers.extend(found.into_iter().map(|one| Ok(Some(fault(one))))),
        Err(need) => answers.push(Err(Unjudged(need))),
    }
}

/// Each job is a finding of its own, so that a baseline that accepts the loss of one does not excuse another.
fn by_job<'h>(allocs: impl Iterator<Item = &'h Alloc<'h>>) -> impl Iterator<Item = Vec<&'h Alloc<'h>>> {
    let mut jobs: BTreeMap<_, Vec<_>> = BTreeMap::new();
    allocs.for_each(|alloc| jobs.entry(alloc.job).or_default().push(alloc));
    jobs.into_values()
}

fn last_moves<'h>(history: &'h History<'h>) -> LastMoves<'h> {
    let migrated = history.allocs.iter().filter(|alloc| records::was_migrated(alloc));
    let mut moves: Vec<_> = migrated.filter_map(|alloc| Some((stop_time(alloc)?, alloc))).collect();
    moves.sort_by_key(|(time, _)| *time);
    moves.into_iter().map(|(time, alloc)| ((alloc.job, alloc.group), (time, alloc))).collect()
}

fn cut_off<'h>(
    history: &'h History<'h>,
    node: &'h Node<'h>,
    end: Seen<'h, NodeEvent>,
) -> Result<Vec<CutOff<'h>>, Need<'h>> {
    let start = node_events(node, DRAIN_SET).rfind(|start| start.time <= end.time);
    // `-force` is a deadline that has already passed, and the events do not tell it apart otherwise.
    if start.is_some_and(|start| near(start.time, end.time, BATCH)) {
        return Ok(Vec::new());
    }
    let at_deadline = |time| nanos_between(end.time, time).is_some_and(|gap| (-BATCH..=10 * BATCH).contains(&gap));
    let is_victim = |alloc: &&'h Alloc<'h>| {
        let killed = records::first_event(alloc, KnownEvent::Killing).map_or(stop_time(alloc), |(_, event)| event.time);
        records::was_migrated(alloc) && !records::is_of_system_job(history, alloc) && at_deadline(killed)
    };
    let jobs = by_job(history.allocs_at(&node.allocs).filter(is_victim));
    let cut: Vec<_> = jobs.map(|victims| CutOff { start, end, victims }).collect();
    if cut.is_empty() && !history.shows_stored_allocs() { Err(Need::Allocs) } else { Ok(cut) }
}

fn stalls<'h>(
    history: &'h History<'h>,
    node: &'h Node<'h>,
    moves: &LastMoves<'h>,
    wait: Nanos,
) -> Result<Vec<Stall<'h>>, Need<'h>> {
    let set = || node_events(node, DRAIN_SET).next_back()?.time;
    let started = node.latest().state.drain.and_then(|drain| drain.started).or_else(set).ok_or(NODES)?;
    // A node that is draining, with nothing to show what is on it.
    if !history.shows_stored_allocs() {
        return Err(Need::Allocs);
    }
    // Batch work is left to finish, and system jobs go last.
    let live = || history.allocs_at(&node.allocs).filter(|alloc| is_live(alloc));
    let mut stalls = Vec::new();
    for waiting in by_job(live().filter(|alloc| job_kind(history, alloc) == Some(JobKind::Service))) {
        // A group moves one allocation at a time across all draining nodes, so a move on any of them is progress.
        let last_moves = waiting.iter().filter_map(|alloc| moves.get(&(alloc.job, alloc.group)));
        let last_move = last_moves.filter(|(time, _)| *time >= started).max_by_key(|(time, _)| *time);
        let (since, moved) = (last_move.map_or(started, |(time, _)| *time), last_move.map(|(_, alloc)| *alloc));
        // A stalled drain writes nothing, so in a set of replies only some other object can show how late it is.
        let vouched = at_least(wait, Some(since), history.alloc_observed_until(waiting[0]));
        let length = vouched.or(nanos_between(Some(since), history.servers_observed_until())).ok_or(LONGER)?;
        let (holdup, is_vouched) = (holdup(history, &waiting, moved), vouched.is_some());
        stalls.extend((length >= wait).then_some(Stall { started, since, length, is_vouched, waiting, moved, holdup }));
    }
    let of_unknown_kind = live().find(|alloc| job_kind(history, alloc).is_none()).filter(|_| stalls.is_empty());
    of_unknown_kind.map_or(Ok(stalls), |alloc| Err(Need::Spec(alloc)))
}

fn holdup<'h>(history: &'h History<'h>, waiting: &[&'h Alloc<'h>], moved: Option<&'h Alloc<'h>>) -> Holdup<'h> {
    let ignored = waiting.iter().find(|alloc| alloc.latest().is_some_and(|latest| latest.state.transition.migrate));
    match (ignored, moved, moved.and_then(|alloc| replacement_of(history, alloc))) {
        (Some(alloc), ..) => Holdup::Ignored(alloc),
        (None, Some(moved), None) => Holdup::NoReplacement(moved),
        (None, _, Some(next)) if !next.verdicts.iter().any(|verdict| verdict.healthy) => Holdup::Unhealthy(next),
        _ => Holdup::Unknown,
    }
}

fn subject<'h>(node: &Node<'h>, alloc: &Alloc<'h>) -> Subject<'h> {
    Subject { namespace: alloc.namespace, job: alloc.job_id, ..Subject::node(node) }
}

fn describe_cut_off<'h>(
    history: &'h History<'h>,
    node: &Node<'h>,
    CutOff { start, end, victims }: CutOff<'h>,
) -> Finding<'h> {
    let subject = subject(node, victims[0]);
    let after = timed("after", start.and_then(|start| nanos_between(start.time, end.time)));
    let killed = count(victims.len(), "allocation") + &of_job(subject.job);
    let message = format!("the drain of {} reached its deadline{after} and killed {killed}", node_label(&subject));
    Finding::new(Severity::Error, subject, message)
        .on_servers(history, end.time)
        .impact("At the deadline, Nomad stops everything that is left. Batch work is cut off, and migrate limits do not apply.")
        .advice("check what the killed work left undone; next time, drain with a longer -deadline or with -no-deadline")
        .cause("deadline")
        .doubt_if(start.is_none(), "nobody forced the drain; its start is not in the evidence")
        .sign("outcome", "deadline")
        .cite(start, "the drain began")
        .cite(end, "the deadline ended it")
        .cite_each(victims.iter().take(3), |finding, alloc| {
            finding.cite(stop_record(alloc), format!("alloc {} is told to stop", alloc.short_id()))
        })
        .concerning(victims)
}

fn describe_stall<'h>(history: &'h History<'h>, node: &'h Node<'h>, stall: Stall<'h>) -> Finding<'h> {
    let Stall { started, since, length, is_vouched, waiting, moved, holdup } = stall;
    let (first, subject) = (waiting[0], subject(node, waiting[0]));
    let (why, advice) = match holdup {
        Holdup::Ignored(alloc) => (
            format!(": alloc {} was told to move, and the scheduler has not acted", alloc.short_id()),
            format!("stop it by hand: {}", alloc_command("stop", alloc)),
        ),
        Holdup::NoReplacement(moved) => (
            format!(": the last allocation to leave, {}, has no replacement", moved.short_id()),
            "make room for the replacement on another node, or the deadline will stop the rest at once".into(),
        ),
        Holdup::Unhealthy(next) => (
            format!(": replacement {} is not healthy", next.short_id()),
            format!("find out why the replacement is not healthy: {}", alloc_command("status", next)),
        ),
        Holdup::Unknown => {
            let status = command("job status", subject.namespace, subject.job.unwrap_or("JOB"));
            (String::new(), format!("check that the job's other allocations are healthy: {status}"))
        }
    };
    let left = format!("{}{}", count(waiting.len(), "allocation"), of_job(subject.job));
    let message =
        format!("the drain of {} has not moved {left}{}{why}", node_label(&subject), timed("for", Some(length)));
    let is_ignored = matches!(holdup, Holdup::Ignored(_));
    let has_namesake =
        || history.jobs.iter().any(|job| Some(job.id) == first.job_id && job.namespace != first.namespace);
    let began = node_events(node, DRAIN_SET).next_back().map_or(node.latest().source, |set| set.source);
    Finding::new(Severity::Warning, subject, message)
        .on_servers(history, Some(since))
        .lasting_until(None)
        .impact("A drain moves a group's next allocation only when the one before has a healthy replacement.")
        .advice(advice)
        .cause("stalled")
        .doubt_if(!is_vouched, "the node and its allocations were saved together with the rest")
        .sign("outcome", if is_ignored { "ignored" } else { "waiting" })
        .sign("namesake", is_ignored && has_namesake())
        .record(Some(started), [began], "the drain began")
        .cite_each(moved, |finding, alloc| {
            finding.cite(stop_record(alloc), format!("alloc {} moved", alloc.short_id()))
        })
        .cite_undated(first.latest(), format!("alloc {} is still there", first.short_id()))
        .concerning(waiting.into_iter().chain(moved).chain(moved.and_then(|alloc| replacement_of(history, alloc))))
}

fn describe_self_drain<'h>(history: &'h History<'h>, line: Seen<'h, Notice>) -> Option<Finding<'h>> {
    let subject = records::agent_subject(history, records::agent_of(history, &line)?);
    let message = format!("{} shut down before it had drained itself", node_label(&subject));
    let finding = Finding::new(Severity::Error, subject, message)
        .at(line.time)
        .impact("The allocations that had not moved yet were left without their agent.")
        .advice("raise the deadline in drain_on_shutdown, and the service manager's stop timeout too")
        .cause("self-drain");
    Some(finding.cite(line, "the deadline passed"))
}
