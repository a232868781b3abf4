use nforensics_parsers::facts::{ClientStatus, JobKind, KnownEvent, NodeStatus};
use nforensics_parsers::time::{MINUTE, Nanos, Time, format_duration};
use rustc_hash::FxHashMap;

use super::records::{self, NODE, first_event};
use crate::history::{Alloc, History};
use crate::model::Severity;
use crate::rules::shared::{is_live, nanos_between, near, stopped_as};
use crate::rules::{Answer, Finding, Limit, Need, Outcomes, Page, Rule, Subject, Threshold};

pub(super) static RULE: Rule = Rule {
    id: "reconnect-duplicate",
    page: Page(include_str!("reconnect_duplicate.md")),
    thresholds: &[&WAIT],
    caused_by: &["node-heartbeat-missed"],
    check,
};

static WAIT: Threshold = Threshold {
    name: "wait",
    default: Limit::Duration(MINUTE),
    meaning: "how long the scheduler may take to choose after the node is back",
};

/// The servers' reason for stopping the one that they did not choose.
const NOT_CHOSEN: &str = "disconnected client reconnect";

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let originals: Vec<_> = history
        .allocs
        .iter()
        .filter(|alloc| records::was_disconnected(alloc) || first_event(alloc, KnownEvent::Reconnected).is_some())
        .collect();
    if originals.is_empty() {
        return if records::shows_stored_allocs(history) { out.clear() } else { out.cannot_tell(Need::Allocs) };
    }
    let mut live: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for alloc in history.allocs.iter().filter(|alloc| is_live(alloc)) {
        live.entry((alloc.job, alloc.name)).or_default().push(alloc);
    }
    let wait = out.duration(&WAIT);
    for original in originals {
        let namesakes = live.get(&(original.job, original.name)).map_or(&[][..], Vec::as_slice);
        out.judge([judge(history, original, namesakes, wait)]);
    }
}

enum Outcome<'h> {
    Both(&'h Alloc<'h>),
    Neither(&'h Alloc<'h>),
    Unknown,
}

fn outcome<'h>(history: &'h History<'h>, original: &'h Alloc<'h>, live: &[&'h Alloc<'h>]) -> Option<Outcome<'h>> {
    let replacement = original.replaced_by.and_then(|id| history.alloc(id));
    if is_live(original) {
        // The allocations of a system job all have one name, and a canary shares its name with an older version.
        let by_name = matches!(records::kind_of(history, original), Some(JobKind::Service | JobKind::Batch));
        let is_twin = |other: &&'h Alloc<'h>| {
            other.create_index > original.create_index && other.job_version == original.job_version
        };
        let twin = || live.iter().copied().find(is_twin).filter(|_| by_name);
        return replacement.filter(|next| is_live(next)).or_else(twin).map(Outcome::Both);
    }
    if original.stop_order().is_none() {
        return (original.client_status() == Some(ClientStatus::Unknown)).then_some(Outcome::Unknown);
    }
    let is_gone = |next: &&'h Alloc<'h>| {
        next.replaced_by.is_none() && (stopped_as(next, NOT_CHOSEN) || had_failed(next, reconnected(original)))
    };
    replacement.filter(is_gone).filter(|_| live.is_empty() && lost_the_choice(history, original)).map(Outcome::Neither)
}

/// Whether it was stopped because it came back. Next to a failed replacement, the scheduler takes it for one too many,
/// and gives the same reason as for a job that has changed.
fn lost_the_choice(history: &History<'_>, original: &Alloc<'_>) -> bool {
    let job = original.job.and_then(|at| history.jobs[at].states.last());
    let is_unchanged = job.is_none_or(|job| job.stop != Some(true) && job.version <= original.job_version);
    let killed = first_event(original, KnownEvent::Killing).and_then(|(_, event)| event.time);
    let at_once = job.is_some() && stopped_as(original, "not needed") && near(reconnected(original), killed, MINUTE);
    is_unchanged && (at_once || stopped_as(original, NOT_CHOSEN))
}

fn reconnected(alloc: &Alloc<'_>) -> Option<Time> {
    alloc.tasks.iter().filter_map(|task| task.events_of(KnownEvent::Reconnected).next_back()?.time).max()
}

fn had_failed(alloc: &Alloc<'_>, by: Option<Time>) -> bool {
    let ended = records::ending(alloc).filter(|ending| ending.state.client_status == Some(ClientStatus::Failed));
    ended.is_some_and(|ending| nanos_between(ending.time, by).is_some_and(|gap| gap > 0))
}

/// What the replacement was doing when the original came back.
fn state_at(replacement: &Alloc<'_>, time: Option<Time>) -> &'static str {
    let started = replacement.tasks.iter().filter_map(|task| task.events_of(KnownEvent::Started).next()?.time).min();
    let is_whole = replacement.tasks.iter().all(|task| task.has_whole_history());
    match nanos_between(started, time) {
        _ if had_failed(replacement, time) => "failed",
        Some(gap) if gap > 0 => "running",
        _ if is_whole && nanos_between(replacement.created, time).is_some_and(|gap| gap > 0) => "pending",
        _ => "unknown",
    }
}

fn judge<'h>(history: &'h History<'h>, original: &'h Alloc<'h>, live: &[&'h Alloc<'h>], wait: Nanos) -> Answer<'h> {
    let latest = records::stored(original).ok_or(Need::AllocJson(original))?;
    let Some(outcome) = outcome(history, original, live) else { return Ok(None) };
    let other = if let Outcome::Both(other) | Outcome::Neither(other) = outcome { Some(other) } else { None };
    let node = original.node_id.and_then(|id| history.node(id)).map(|node| node.latest());
    if node.is_some_and(|node| node.state.status != Some(NodeStatus::Ready)) {
        return Ok(None);
    }
    let back = reconnected(original);
    let ready = node.and_then(|node| node.time);
    let since = match outcome {
        // A node's record from before the outage says nothing of its return.
        Outcome::Unknown => ready.filter(|_| node.and_then(|node| node.index) > latest.index).ok_or(NODE)?,
        _ => back
            .or(ready)
            .map(|back| other.and_then(|other| other.created).map_or(back, |created| created.max(back)))
            .ok_or(NODE)?,
    };
    let until = [Some(original), other].into_iter().flatten().map(|alloc| history.alloc_observed_until(alloc)).min();
    let lasted = nanos_between(Some(since), until.flatten()).filter(|lasted| *lasted >= wait).ok_or(Need::Allocs)?;
    let (id, lasted) = (original.short_id(), format_duration(lasted));
    let (word, message, impact, advice) = match outcome {
        Outcome::Both(other) => (
            "both",
            format!(
                "alloc {id} and its replacement {} both still run {lasted} after its node came back",
                other.short_id()
            ),
            "Two allocations have one name and index, and may both write to the same data.",
            format!("check shared data for two writers, and stop one of them: nomad alloc stop {}", other.short_id()),
        ),
        Outcome::Neither(other) => (
            "neither",
            format!(
                "neither alloc {id} nor its replacement {} runs {lasted} after its node came back",
                other.short_id()
            ),
            "The job is short of an allocation.",
            format!(
                "have the scheduler look again: nomad job eval -force-reschedule {}",
                crate::words::shell_word(original.job_id.unwrap_or("JOB"))
            ),
        ),
        Outcome::Unknown => (
            "unknown",
            format!("alloc {id} is still unknown {lasted} after its node came back"),
            "The servers neither count it nor stop it, so its tasks may run beside a replacement.",
            format!("look for its tasks on the node, and stop it: nomad alloc stop {id}"),
        ),
    };
    let mut finding = Finding::new(Severity::Critical, Subject::alloc(original), message)
        .on_servers(history, Some(since))
        .lasting_until(None)
        .impact(impact)
        .advice(advice)
        .cause(word)
        .sign("outcome", word)
        .concerning(other);
    finding.compares_clocks = back == Some(since);
    finding = match first_event(original, KnownEvent::Reconnected) {
        Some((task, event)) => finding.event(task, event),
        None => finding.record(ready, node.map(|node| node.source), "the node is ready again"),
    };
    finding = finding.record(None, [latest.source], format!("the original, {id}"));
    if let Some(other) = other {
        let note = format!("the replacement, {}", other.short_id());
        finding = finding.sign("replacement", state_at(other, back));
        finding = finding.record(None, other.latest().map(|latest| latest.source), note);
    }
    Ok(Some(finding))
}
