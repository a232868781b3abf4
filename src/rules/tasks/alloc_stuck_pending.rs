use nforensics_parsers::facts::{ClientStatus, KnownEvent, MarkKind, Role, TaskPhase};
use nforensics_parsers::time::{MINUTE, Nanos, Time};

use super::client_lines::{ClientLines, Line, error_of};
use super::progress::{has_ever_run, is_over, phase};
use super::subjects::{ends_too_early, hides_tasks};
use super::template_blocked::missing;
use super::wording::{LOG_IS_WHOLE, still_so};
use crate::history::{AgentAt, Alloc, Clock, Event, History, Task, Watched};
use crate::model::Severity;
use crate::rules::shared::{Detected, Unjudged, Unseen, between, gist, task_events};
use crate::rules::{Finding, Need, Outcomes, Rule, Subject, Threshold};
use crate::words::short_id;

pub(super) static RULE: Rule = Rule::new("alloc-stuck-pending", include_str!("alloc_stuck_pending.md"), check)
    .thresholds(&[&WAIT])
    .caused_by(&["vault-failure"]);

static WAIT: Threshold = Threshold::duration("wait", 5 * MINUTE, "how long a pending allocation may show no progress");

const PREVIOUS_ERROR: &str = "error querying previous alloc";
const PULL_ERROR: &str = "error reading image pull progress";

struct Stuck<'h> {
    stage: Stage<'h>,
    /// The furthest that a task has got.
    last_sign: Option<(&'h Task<'h>, &'h Event<'h>)>,
    since: Option<Time>,
    watched: Watched,
    previous_error: Option<Line<'h>>,
    pull_error: Option<Line<'h>>,
}

/// The stages that Nomad should get through by itself.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage<'h> {
    NotTakenUp,
    Received,
    /// It waits for the allocation that it replaces.
    Behind(&'h str),
    Setup,
    Artifacts,
    Driver,
}

impl Stage<'_> {
    fn after(event: &Event<'_>) -> Option<Self> {
        let stages = [
            (KnownEvent::Received, Self::Received),
            (KnownEvent::TaskSetup, Self::Setup),
            (KnownEvent::DownloadingArtifacts, Self::Artifacts),
            (KnownEvent::Driver, Self::Driver),
        ];
        stages.into_iter().find(|(kind, _)| event.is(*kind)).map(|(_, stage)| stage)
    }
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let (wait, lines) = (out.duration(&WAIT), ClientLines::starting(history, &[PREVIOUS_ERROR, PULL_ERROR]));
    out.for_each_alloc(history, move |alloc, out| {
        out.conclude([detect(history, alloc, &lines, wait)], |stuck| describe(history, alloc, &stuck));
    });
}

/// The last event that tells of the task's own progress.
fn last_sign<'h>(task: &'h Task<'h>) -> Option<&'h Event<'h>> {
    task.events.iter().rfind(|event| !event.is(KnownEvent::AllocUnhealthy) && !event.is(KnownEvent::Reconnected))
}

fn waits_for_template(task: &Task<'_>) -> bool {
    task.last_run().is_some_and(|run| run.start.is_none() && run.events.iter().any(|event| missing(event).is_some()))
}

fn detect<'h>(
    history: &'h History<'h>,
    alloc: &'h Alloc<'h>,
    lines: &ClientLines<'h>,
    wait: Nanos,
) -> Detected<'h, Stuck<'h>> {
    let status = alloc.client_status();
    let is_running = alloc.tasks.iter().any(|task| phase(task) == Some(TaskPhase::Running));
    if is_running || is_over(alloc) || status.is_some_and(|status| status != ClientStatus::Pending) {
        return Ok(None);
    }
    // An old log shows neither the status nor the starts.
    if status.is_none() && !task_events(alloc).any(|(_, event)| event.is_direct()) {
        return Err(Unseen(Need::AllocJson(alloc)));
    }
    // A table says that it is pending, but not at which stage.
    if hides_tasks(alloc) {
        return Err(Unjudged(Need::AllocJson(alloc)));
    }
    let is_waiting = |task: &&Task<'_>| task.role != Some(Role::Poststop) && phase(task) != Some(TaskPhase::Dead);
    let signs = || alloc.tasks.iter().filter(is_waiting).filter_map(|task| Some((task, last_sign(task)?)));
    // A restart delay is no fault, and a missing template value is `template-blocked`.
    if signs().any(|(task, sign)| Stage::after(sign).is_none() || waits_for_template(task)) {
        return Ok(None);
    }
    let furthest = signs().max_by_key(|(_, sign)| (!sign.is(KnownEvent::Received), sign.place));
    // Only a poststop task is left.
    if furthest.is_none() && alloc.tasks.iter().any(has_ever_run) {
        return Ok(None);
    }
    let stage = furthest.and_then(|(_, sign)| Stage::after(sign)).unwrap_or(Stage::NotTakenUp);
    let logs_a_wait = alloc.marks.iter().any(|mark| matches!(mark.kind, MarkKind::WaitsFor(_)));
    // A restarted client logs `Received`, and nothing else, for a task that goes on running.
    if status.is_none() && stage == Stage::Received && !logs_a_wait {
        return Err(Unseen(Need::AllocJson(alloc)));
    }
    let progress = alloc.tasks.iter().filter_map(|task| last_sign(task)?.time).max();
    let (since, clock) = if furthest.is_some() { (progress, Clock::Client) } else { (alloc.created, Clock::Server) };
    let watched = since.and_then(|since| history.alloc_watched_for(alloc, since, clock, wait));
    let watched = watched.ok_or_else(|| ends_too_early(alloc))?;

    let still_runs = |id| history.alloc(id).and_then(Alloc::client_status).is_some_and(|status| !status.is_terminal());
    let predecessor = alloc.replaces.filter(|id| stage == Stage::Received && (logs_a_wait || still_runs(id)));
    // That line names no allocation.
    let follows_pull = |line: &&Line<'_>| {
        line.message.starts_with(PULL_ERROR)
            && line.agent.map(AgentAt::get) == alloc.agent
            && between(since, line.time).is_some_and(|gap| (0..wait).contains(&gap.at_most))
    };
    Ok(Some(Stuck {
        stage: predecessor.map_or(stage, Stage::Behind),
        last_sign: furthest,
        since,
        watched,
        previous_error: lines.of_alloc(alloc).iter().rfind(|line| line.message.starts_with(PREVIOUS_ERROR)).copied(),
        pull_error: lines.strays.iter().find(follows_pull).filter(|_| stage == Stage::Driver).copied(),
    }))
}

fn describe<'h>(history: &'h History<'h>, alloc: &'h Alloc<'h>, stuck: &Stuck<'h>) -> Finding<'h> {
    let predecessor = if let Stage::Behind(id) = stuck.stage { Some(id) } else { None };
    let behind = format!("it waits for allocation {} to end", predecessor.map_or("", short_id));
    let (cause, place, advice) = match stuck.stage {
        Stage::NotTakenUp => {
            ("placed", "its client has not received it", "check that the client runs and reaches the servers")
        }
        Stage::Received => (
            "received",
            "its client has not begun to set up the tasks",
            "look in the client's log for a network, volume or disk migration that it waits for",
        ),
        Stage::Behind(_) => ("received", &*behind, "find out why that allocation does not end"),
        Stage::Setup => {
            ("setup", "a task is still being set up", "check the Vault, Consul and template data that the task needs")
        }
        Stage::Artifacts => {
            ("artifact", "an artifact is still downloading", "check that this node reaches the artifact's server")
        }
        Stage::Driver => (
            "driver",
            "the driver is still preparing a task",
            "check the driver, and that this node reaches the image's registry",
        ),
    };
    let message = format!("an allocation has been stuck in pending for {}: {place}", stuck.watched.gap);
    let finding = Finding::in_job(Severity::Error, Subject::alloc(alloc), message)
        .on_client(history, stuck.since)
        .impact("Nomad counts it as placed, and starts no other allocation for it.")
        .advice(advice)
        .cause(cause)
        .concerning(predecessor.and_then(|id| history.alloc(id)))
        .sign("previous_alloc_error", stuck.previous_error.map_or("none", |line| kind_of_refusal(error_of(&line))))
        .sign("pulls_image", stuck.last_sign.is_some_and(|(_, sign)| sign.message.starts_with("Downloading image")))
        .sign("pull_error", stuck.pull_error.is_some())
        .doubt_if(alloc.client_status().is_none(), LOG_IS_WHOLE)
        .cite_each(stuck.last_sign, |finding, (task, sign)| finding.event(task, sign))
        .cite_each(stuck.previous_error.iter().chain(&stuck.pull_error), |finding, line| {
            finding.cite(*line, gist(error_of(line)))
        })
        .cite_undated(alloc.latest(), "still pending");
    still_so(finding, Some(stuck.watched))
}

fn kind_of_refusal(error: &str) -> &'static str {
    if error.contains("UUID must be 36 characters") {
        "malformed id"
    } else if error.contains("Permission denied") || error.contains("Unknown allocation") {
        "permanent"
    } else {
        "other"
    }
}
