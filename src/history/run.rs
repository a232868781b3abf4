//! One attempt to run a task's process: its start, the request to stop, its exit, and what Nomad did next.

use std::ops::Range;

use nforensics_parsers::facts::KnownEvent;
use nforensics_parsers::time::Gap;

use super::event::{Event, Trigger};

/// Any part can be missing, because it has not happened or because the evidence does not show it.
#[derive(Clone, Copy)]
pub(crate) struct Run<'h> {
    /// Its position among the task's runs.
    pub number: usize,
    pub events: &'h [Event<'h>],
    pub start: Option<&'h Event<'h>>,
    /// The `Restart Signaled` or `Killing` that came while the process ran.
    pub request: Option<&'h Event<'h>>,
    /// `Terminated`, or `Killed` in Nomad 0.8.
    pub exit: Option<&'h Event<'h>>,
    /// The decision to run it again.
    pub restarting: Option<&'h Event<'h>>,
    /// The start of the next run.
    pub next_start: Option<&'h Event<'h>>,
}

/// Where a run and its parts are among its task's events. Every rule asks for runs, so they are found once.
#[derive(Clone, Copy)]
pub(super) struct Outline {
    from: u32,
    to: u32,
    start: Option<u32>,
    request: Option<u32>,
    exit: Option<u32>,
    restarts: bool,
}

/// A run ends with the decision to restart, or else where the next one starts.
pub(super) fn outline(events: &[Event<'_>]) -> Vec<Outline> {
    let (mut runs, mut from, mut has_run) = (Vec::with_capacity(1), 0, false);
    for (at, event) in events.iter().enumerate() {
        if event.is(KnownEvent::Started) && has_run {
            runs.push(Outline::of(events, from..at));
            from = at;
        }
        has_run |= event.is(KnownEvent::Started) || event.is(KnownEvent::Terminated);
        if event.is(KnownEvent::Restarting) {
            runs.push(Outline::of(events, from..at + 1));
            (from, has_run) = (at + 1, false);
        }
    }
    runs.extend((from < events.len()).then(|| Outline::of(events, from..events.len())));
    runs
}

impl Outline {
    fn of(events: &[Event<'_>], run: Range<usize>) -> Self {
        let position = |kind| run.clone().find(|at| events[*at].is(kind));
        let start = position(KnownEvent::Started);
        // A task that is killed before it starts, or between restarts, gets `Killed` too.
        let may_have_run = start.is_some() || run.start == 0 && position(KnownEvent::Received).is_none();
        let exit = position(KnownEvent::Terminated).or_else(|| position(KnownEvent::Killed).filter(|_| may_have_run));
        let restarts = events[run.end - 1].is(KnownEvent::Restarting);
        let request = (start.unwrap_or(run.start)..exit.unwrap_or(run.end))
            .find(|at| events[*at].is(KnownEvent::RestartSignaled) || events[*at].is(KnownEvent::Killing))
            .filter(|_| may_have_run || exit.is_some() || restarts);
        let [start, request, exit] = [start, request, exit].map(|at| at.map(|at| at as u32));
        Self { from: run.start as u32, to: run.end as u32, start, request, exit, restarts }
    }
}

impl<'h> Run<'h> {
    #[inline]
    pub(super) fn new(number: usize, runs: &[Outline], events: &'h [Event<'h>]) -> Self {
        let (run, event) = (runs[number], |at: u32| &events[at as usize]);
        Self {
            number,
            events: &events[run.from as usize..run.to as usize],
            start: run.start.map(event),
            request: run.request.map(event),
            exit: run.exit.map(event),
            restarting: run.restarts.then(|| event(run.to - 1)),
            next_start: runs.get(number + 1).and_then(|next| next.start).map(event),
        }
    }

    pub fn find(&self, kind: KnownEvent) -> Option<&'h Event<'h>> {
        self.events.iter().find(|event| event.is(kind))
    }

    pub fn restart_request(&self) -> Option<&'h Event<'h>> {
        self.request.filter(|request| request.is(KnownEvent::RestartSignaled))
    }

    pub fn stop_request(&self) -> Option<&'h Event<'h>> {
        self.request.filter(|request| request.is(KnownEvent::Killing))
    }

    /// What asked for the restart that ended it. A restart without a reason was asked for, even if a log does not
    /// show the request.
    pub fn trigger(&self) -> Option<Trigger> {
        let has_no_reason = self.restarting.is_some_and(|event| event.details.restart_reason.as_deref() == Some(""));
        // `-all-tasks` also signals a task that has already exited.
        self.find(KnownEvent::RestartSignaled)
            .map(|request| request.trigger)
            .or(has_no_reason.then_some(Trigger::Unknown))
    }

    /// Whether the process ended on its own although Nomad was stopping it, as during a shutdown delay. Nomad then
    /// records no `Killed`, which only some sources would show.
    pub fn exited_by_itself(&self) -> bool {
        let shows_killed = self
            .exit
            .is_some_and(|exit| exit.is_direct() && !exit.sources.iter().all(|source| source.input.is_lossy()));
        let was_restarted = self.restarting.is_some() || self.find(KnownEvent::NotRestarting).is_some();
        self.stop_request().is_some() && self.find(KnownEvent::Killed).is_none() && (shows_killed || was_restarted)
    }

    /// The first sign that the process was gone.
    pub fn end(&self) -> Option<&'h Event<'h>> {
        self.exit.or(self.restarting)
    }

    pub fn request_to_exit(&self) -> Option<Gap> {
        self.end()?.time?.since(self.request?.time?)
    }

    /// Why it ended, in a few words.
    pub fn cause(&self) -> Option<String> {
        if let Some(trigger) = self.trigger() {
            return Some(format!("restarted by {}", trigger.words()));
        }
        match (self.stop_request(), self.exit.map(|exit| exit.details.exit_code)) {
            (Some(_), _) => Some("stopped by Nomad".into()),
            (None, Some(Some(code))) => Some(format!("exited with code {code}")),
            (None, Some(None)) => Some("exited".into()),
            (None, None) => self.restarting.map(|_| "exited, failed a check or failed to start".into()),
        }
    }
}
