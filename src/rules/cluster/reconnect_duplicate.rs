use nforensics_parsers::facts::{ClientStatus, JobKind, KnownEvent, NodeSnapshot, NodeStatus};
use nforensics_parsers::time::{MINUTE, Nanos, Time, format_duration};

use super::records::{self, first_event};
use crate::history::{Alloc, History, Seen};
use crate::model::Severity;
use crate::rules::shared::{
    Detected, LONGER, NODES, alloc_command, alloc_label, at_least, command, first_time_of, is_live, nanos_between,
    near, node_of, replacement_of, stopped_as,
};
use crate::rules::{Finding, Need, Outcomes, Rule, Subject, Threshold};

pub(super) static RULE: Rule = Rule::new("reconnect-duplicate", include_str!("reconnect_duplicate.md"), check)
    .thresholds(&[&WAIT])
    .caused_by(&["node-heartbeat-missed"]);

static WAIT: Threshold =
    Threshold::duration("wait", MINUTE, "how long the scheduler may take to choose after the node is back");

/// The servers' reason for stopping the one that they did not choose.
const NOT_CHOSEN: &str = "disconnected client reconnect";

/// What is wrong after the node is back, with the replacement if that is part of it.
#[derive(Clone, Copy)]
enum Outcome<'h> {
    Both(&'h Alloc<'h>),
    Neither(&'h Alloc<'h>),
    Unknown,
}

impl<'h> Outcome<'h> {
    fn replacement(self) -> Option<&'h Alloc<'h>> {
        if let Self::Both(other) | Self::Neither(other) = self { Some(other) } else { None }
    }
}

struct Unsettled<'h> {
    outcome: Outcome<'h>,
    node: Option<Seen<'h, NodeSnapshot>>,
    since: Time,
    lasted: Nanos,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let wait = out.duration(&WAIT);
    let was_away = |alloc: &&'h Alloc<'h>| alloc.was_disconnected() || reconnected(alloc).is_some();
    for original in history.allocs.iter().filter(was_away) {
        out.conclude([detect(history, original, wait)], |found| describe(history, original, found));
    }
    out.if_no_subject(history.shows_stored_allocs(), Need::Allocs);
}

fn detect<'h>(history: &'h History<'h>, original: &'h Alloc<'h>, wait: Nanos) -> Detected<'h, Unsettled<'h>> {
    let latest = records::stored(original).ok_or(Need::AllocJson(original))?;
    let node = node_of(history, original).map(|node| node.latest());
    // While the node is still away, two allocations are what the `disconnect` block asks for.
    if node.is_some_and(|node| node.state.status != Some(NodeStatus::Ready)) {
        return Ok(None);
    }
    let of_job = original.job.into_iter().flat_map(|at| history.allocs_at(&history.jobs[at].allocs));
    let live: Vec<_> = of_job.filter(|other| other.name == original.name && is_live(other)).collect();
    // The scheduler kept exactly one.
    let Some(outcome) = outcome(history, original, &live) else { return Ok(None) };
    let (other, ready) = (outcome.replacement(), node.and_then(|node| node.time));
    let since = match other {
        Some(other) => {
            reconnected(original).or(ready).map(|back| other.created.map_or(back, |created| created.max(back)))
        }
        // A node's record from before the outage says nothing of its return.
        None => ready.filter(|_| node.and_then(|node| node.index) > latest.index),
    };
    let since = since.ok_or(NODES)?;
    let until = [Some(original), other].into_iter().flatten().map(|alloc| history.alloc_observed_until(alloc)).min();
    let lasted = at_least(wait, Some(since), until.flatten()).ok_or(LONGER)?;
    Ok(Some(Unsettled { outcome, node, since, lasted }))
}

fn outcome<'h>(history: &'h History<'h>, original: &'h Alloc<'h>, live: &[&'h Alloc<'h>]) -> Option<Outcome<'h>> {
    let replacement = replacement_of(history, original);
    if is_live(original) {
        // The allocations of a system job all have one name, and a canary shares its name with an older version.
        let by_name = matches!(records::job_kind(history, original), Some(JobKind::Service | JobKind::Batch));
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
    records::last_time_of(alloc, KnownEvent::Reconnected)
}

fn had_failed(alloc: &Alloc<'_>, by: Option<Time>) -> bool {
    let ended = records::ending(alloc).filter(|ending| ending.state.client_status == Some(ClientStatus::Failed));
    ended.is_some_and(|ending| nanos_between(ending.time, by).is_some_and(|gap| gap > 0))
}

/// What the replacement was doing when the original came back.
fn state_at(replacement: &Alloc<'_>, time: Option<Time>) -> &'static str {
    let started = first_time_of(replacement, KnownEvent::Started);
    let is_whole = replacement.tasks.iter().all(|task| task.has_whole_history());
    match nanos_between(started, time) {
        _ if had_failed(replacement, time) => "failed",
        Some(gap) if gap > 0 => "running",
        _ if is_whole && nanos_between(replacement.created, time).is_some_and(|gap| gap > 0) => "pending",
        _ => "unknown",
    }
}

fn describe<'h>(history: &'h History<'h>, original: &'h Alloc<'h>, unsettled: Unsettled<'h>) -> Finding<'h> {
    let Unsettled { outcome, node, since, lasted } = unsettled;
    let alloc = alloc_label(original);
    let evaluate = command("job eval -force-reschedule", original.namespace, original.job_id.unwrap_or("JOB"));
    let (word, state, impact, advice) = match outcome {
        Outcome::Both(other) => (
            "both",
            format!("{alloc} and its replacement {} both still run", other.short_id()),
            "Two allocations have the same name and index. Both may write to the same data.",
            format!("check shared data for two writers, and stop one of them: {}", alloc_command("stop", other)),
        ),
        Outcome::Neither(other) => (
            "neither",
            format!("neither {alloc} nor its replacement {} runs", other.short_id()),
            "The job is missing an allocation.",
            format!("run the scheduler again: {evaluate}"),
        ),
        Outcome::Unknown => (
            "unknown",
            format!("{alloc} is still unknown"),
            "The servers do not count it and do not stop it. Its tasks may run at the same time as a replacement.",
            format!("look for its tasks on the node, and stop it: {}", alloc_command("stop", original)),
        ),
    };
    let message = format!("{state} {} after the node came back", format_duration(lasted));
    let finding = Finding::new(Severity::Critical, Subject::alloc(original), message)
        .on_servers(history, Some(since))
        .lasting_until(None)
        .impact(impact)
        .advice(advice)
        .cause(word)
        .sign("outcome", word)
        .concerning(outcome.replacement());
    let finding = match first_event(original, KnownEvent::Reconnected) {
        Some((task, event)) => finding.event(task, event),
        None => finding.cite(node, "the node is ready again"),
    };
    finding
        .comparing_clocks(reconnected(original) == Some(since))
        .cite_undated(original.latest(), format!("the original, {}", original.short_id()))
        .cite_each(outcome.replacement(), |finding, other| {
            let finding = finding.sign("replacement", state_at(other, reconnected(original)));
            finding.cite_undated(other.latest(), format!("the replacement, {}", other.short_id()))
        })
}
