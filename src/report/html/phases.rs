//! What a task was doing between its events.

use serde::Serialize;

use crate::model::{Delay, Task, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Phase {
    Waiting,
    Running,
    /// Asked to stop or restart, and not yet gone.
    Stopping,
    Delay,
    Backoff,
}

/// A phase with its start and end. One that the evidence does not see end has none.
pub(super) type Span = (Phase, i64, Option<i64>);

fn is_alive(phase: Option<Phase>) -> bool {
    matches!(phase, Some(Phase::Running | Phase::Stopping))
}

fn after(phase: Option<Phase>, event: &str) -> Option<Phase> {
    match event {
        "Received" => phase.or(Some(Phase::Waiting)),
        "Started" => Some(Phase::Running),
        "Restart Signaled" | "Killing" if is_alive(phase) => Some(Phase::Stopping),
        "Killing" | "Terminated" | "Killed" | "Not Restarting" => None,
        "Restarting" => Some(Phase::Backoff),
        "Failed Restoring Task" => Some(Phase::Waiting),
        _ => phase,
    }
}

/// In time order. A stretch is left blank where the events show that one is missing, as in a log that has only restarts.
pub(super) fn spans(task: &Task, place: impl Fn(Option<Timestamp>) -> Option<i64>) -> Vec<Span> {
    let events: Vec<_> = task.events.iter().filter_map(|event| Some((place(event.time)?, &*event.kind))).collect();
    let shows_starts = task.complete || task.runs.iter().any(|run| run.started.is_some());
    let started = task.runs.first().and_then(|run| place(run.started));
    let before_window = started.filter(|started| events.first().is_none_or(|(first, _)| started < first));
    let (mut spans, mut open) = (Vec::new(), before_window.map(|started| (Phase::Running, started)));
    for (time, event) in events {
        let phase = open.map(|(phase, _)| phase);
        let lacks_start = event == "Terminated" && !is_alive(phase);
        let lacks_exit = event == "Started" && is_alive(phase);
        let next = match after(phase, event) {
            None if event == "Restart Signaled" && spans.is_empty() => Some(Phase::Stopping),
            next => next.filter(|next| shows_starts || *next != Phase::Backoff),
        };
        if next != phase || lacks_exit {
            spans.extend(open.filter(|_| !lacks_start && !lacks_exit).map(|(phase, from)| (phase, from, Some(time))));
            open = next.map(|next| (next, time));
        }
    }
    let exited = task.runs.last().and_then(|run| place(run.exited));
    spans.extend(
        open.map(|(phase, from)| (phase, from, exited.filter(|exited| is_alive(Some(phase)) && *exited > from))),
    );
    spans
}

/// The announced delays that fell on a task while it ran, each cut short by its exit.
pub(super) fn delays(
    task: &Task,
    spans: &[Span],
    delays: &[Delay],
    place: impl Fn(Option<Timestamp>) -> Option<i64>,
) -> Vec<Span> {
    let span = |delay: &Delay| {
        let (from, due) = (place(Some(delay.from))?, place(Some(delay.to))?);
        let current = spans.partition_point(|(_, start, _)| *start <= from).checked_sub(1)?;
        // A run is at most two spans: running, then stopping.
        let is_same_run = |next: &&Span| next.0 == Phase::Stopping;
        let (phase, _, exit) = spans.get(current + 1).filter(is_same_run).unwrap_or(&spans[current]);
        let to = exit.map_or(due, |exit| exit.min(due));
        (is_alive(Some(*phase)) && to > from).then_some((Phase::Delay, from, Some(to)))
    };
    delays.iter().filter(|delay| delay.task.is_none() || delay.task == task.name).filter_map(span).collect()
}
