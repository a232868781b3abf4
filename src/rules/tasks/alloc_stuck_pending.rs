use nforensics_parsers::facts::{ClientStatus, KnownEvent, MarkKind, Role, TaskPhase};
use nforensics_parsers::time::{MINUTE, Nanos};

use super::client_lines::{ClientLines, Line, error_of};
use super::progress::{has_ever_run, is_over, phase};
use super::subjects::{LONGER_RECORDING, hides_tasks};
use super::template_blocked::missing;
use super::wording::still_so;
use crate::history::{AgentAt, Alloc, Clock, Event, History, Task};
use crate::model::Severity;
use crate::rules::shared::gist;
use crate::rules::{Answer, Finding, Limit, Need, Outcomes, Page, Rule, Subject, Threshold};
use crate::words::short_id;

pub(super) static RULE: Rule = Rule {
    id: "alloc-stuck-pending",
    page: Page(include_str!("alloc_stuck_pending.md")),
    thresholds: &[&WAIT],
    caused_by: &["vault-failure"],
    check,
};

static WAIT: Threshold = Threshold {
    name: "wait",
    default: Limit::Duration(5 * MINUTE),
    meaning: "how long a pending allocation may show no progress",
};

const PREVIOUS_ERROR: &str = "error querying previous alloc";
const PULL_ERROR: &str = "error reading image pull progress";

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let (wait, lines) = (out.duration(&WAIT), ClientLines::starting(history, &[PREVIOUS_ERROR, PULL_ERROR]));
    out.for_each_alloc(move |alloc, out| out.judge([judge(history, alloc, &lines, wait)]));
    out.require_task_events(history);
}

/// The last event that tells of the task's own progress.
fn last_sign<'h>(task: &'h Task<'h>) -> Option<&'h Event<'h>> {
    task.events.iter().rfind(|event| !event.is(KnownEvent::AllocUnhealthy) && !event.is(KnownEvent::Reconnected))
}

/// The stages that Nomad ought to get through by itself.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    NotTakenUp,
    Received,
    Setup,
    Artifacts,
    Driver,
}

impl Stage {
    fn after(event: &Event<'_>) -> Option<Self> {
        let stages = [
            (KnownEvent::Received, Self::Received),
            (KnownEvent::TaskSetup, Self::Setup),
            (KnownEvent::DownloadingArtifacts, Self::Artifacts),
            (KnownEvent::Driver, Self::Driver),
        ];
        stages.into_iter().find(|(kind, _)| event.is(*kind)).map(|(_, stage)| stage)
    }

    /// Where it hangs, and what to look at.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::NotTakenUp => {
                ("its client has not taken it up", "check that the client runs and reaches the servers")
            }
            Self::Received => (
                "its client has not begun to set up its tasks",
                "look in the client's log for the network, volume or disk migration that it waits for",
            ),
            Self::Setup => {
                ("a task is still being set up", "check the Vault, Consul and template backends that the task needs")
            }
            Self::Artifacts => {
                ("an artifact is still being downloaded", "check that the artifact's server answers from this node")
            }
            Self::Driver => {
                ("the driver is still preparing a task", "check the driver and the image's registry from this node")
            }
        }
    }
}

fn judge<'h>(history: &'h History<'h>, alloc: &'h Alloc<'h>, lines: &ClientLines<'h>, wait: Nanos) -> Answer<'h> {
    let status = alloc.client_status();
    let is_running = |task: &Task<'_>| phase(task) == Some(TaskPhase::Running);
    if status.is_some_and(|status| status != ClientStatus::Pending)
        || is_over(alloc)
        || alloc.tasks.iter().any(is_running)
    {
        return Ok(None);
    }
    if hides_tasks(alloc) || status.is_none() && !alloc.tasks.iter().flat_map(|task| &task.events).any(Event::is_direct)
    {
        return Err(Need::AllocJson(alloc));
    }
    let is_waiting = |task: &&Task<'_>| task.role != Some(Role::Poststop) && phase(task) != Some(TaskPhase::Dead);
    let signs = || alloc.tasks.iter().filter(is_waiting).filter_map(|task| Some((task, last_sign(task)?)));
    let is_explained = |task: &Task<'_>| {
        task.runs()
            .next_back()
            .is_some_and(|run| run.events.iter().any(|event| missing(event).is_some()) && run.start.is_none())
    };
    if signs().any(|(task, sign)| Stage::after(sign).is_none() || is_explained(task)) {
        return Ok(None);
    }
    let last = signs().max_by_key(|(_, sign)| (!sign.is(KnownEvent::Received), sign.place));
    let stage = match last {
        Some((_, sign)) => Stage::after(sign).unwrap_or(Stage::Received),
        None if alloc.tasks.iter().any(has_ever_run) => return Ok(None),
        None => Stage::NotTakenUp,
    };
    let waits_for = alloc.marks.iter().rfind(|mark| matches!(mark.kind, MarkKind::WaitsFor(_)));
    // A restarted client logs `Received`, and nothing else, for a task that goes on running.
    if status.is_none() && stage == Stage::Received && waits_for.is_none() {
        return Err(Need::AllocJson(alloc));
    }
    let progress = alloc.tasks.iter().filter_map(|task| last_sign(task)?.time).max();
    let (since, clock) = if last.is_some() { (progress, Clock::Client) } else { (alloc.created, Clock::Server) };
    let watched =
        since.and_then(|since| history.alloc_watched_for(alloc, since, clock, wait)).ok_or(LONGER_RECORDING)?;

    let predecessor = alloc.replaces.filter(|id| {
        let still_runs = history.alloc(id).and_then(Alloc::client_status).is_some_and(|status| !status.is_terminal());
        stage == Stage::Received && (waits_for.is_some() || still_runs)
    });
    let (place, advice) = match predecessor {
        Some(id) => (
            format!("it waits for allocation {}, which it replaces", short_id(id)),
            "find out why that allocation does not end",
        ),
        None => (stage.words().0.into(), stage.words().1),
    };
    let previous_error = lines.of_alloc(alloc).iter().rfind(|line| line.message.starts_with(PREVIOUS_ERROR));
    // That line names no allocation.
    let follows_pull = |line: &&Line<'_>| {
        let after = line.time.zip(since).and_then(|(line, since)| line.since(since));
        line.message.starts_with(PULL_ERROR)
            && line.agent.map(AgentAt::get) == alloc.agent
            && after.is_some_and(|gap| (0..wait).contains(&gap.at_most))
    };
    let pull_error = lines.strays.iter().find(follows_pull).filter(|_| stage == Stage::Driver);
    let message = format!("the allocation is pending, and has made no progress for {}: {place}", watched.gap);
    let mut finding = Finding::new(Severity::Error, Subject::alloc(alloc), message)
        .on_client(history, since)
        .impact("It holds its place, so Nomad starts no other in its stead.")
        .advice(advice)
        .cause(stage.words().0)
        .concerning(predecessor.and_then(|id| history.alloc(id)))
        .sign("previous_alloc_error", previous_error.map_or("none", |line| kind_of_refusal(error_of(line))))
        .sign("pull_error", pull_error.is_some())
        .doubt(status.is_none().then_some("the log shows no start, and was taken to be whole"));
    if let Some((task, sign)) = last {
        finding = finding.event(task, sign);
    }
    for line in previous_error.into_iter().chain(pull_error) {
        finding = finding.record(line.time, [line.source], gist(error_of(line)));
    }
    let finding = finding.record(None, alloc.latest().map(|latest| latest.source), "still pending");
    Ok(Some(still_so(finding, Some(watched))))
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
