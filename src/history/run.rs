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

/// A run ends with the decision to restart, or else where the next one starts.
pub(super) fn split(events: &[Event<'_>]) -> Vec<Range<usize>> {
    let (mut runs, mut from, mut has_run) = (Vec::new(), 0, false);
    for (at, event) in events.iter().enumerate() {
        if event.is(KnownEvent::Started) && has_run {
            runs.push(from..at);
            from = at;
        }
        has_run |= event.is(KnownEvent::Started) || event.is(KnownEvent::Terminated);
        if event.is(KnownEvent::Restarting) {
            runs.push(from..at + 1);
            (from, has_run) = (at + 1, false);
        }
    }
    runs.extend((from < events.len()).then_some(from..events.len()));
    runs
}

impl<'h> Run<'h> {
    pub(super) fn new(number: usize, events: &'h [Event<'h>], next: &'h [Event<'h>]) -> Self {
        let position = |kind| events.iter().position(|event| event.is(kind));
        let start = position(KnownEvent::Started);
        // A task that is killed before it starts, or between restarts, gets `Killed` too.
        let may_have_run = start.is_some() || number == 0 && position(KnownEvent::Received).is_none();
        let exit = position(KnownEvent::Terminated).or_else(|| position(KnownEvent::Killed).filter(|_| may_have_run));
        let while_running = &events[start.unwrap_or(0).min(exit.unwrap_or(usize::MAX))..exit.unwrap_or(events.len())];
        let restarting = events.last().filter(|last| last.is(KnownEvent::Restarting));
        let request =
            while_running.iter().find(|event| event.is(KnownEvent::RestartSignaled) || event.is(KnownEvent::Killing));
        Self {
            number,
            events,
            start: start.map(|at| &events[at]),
            request: request.filter(|_| may_have_run || exit.is_some() || restarting.is_some()),
            exit: exit.map(|at| &events[at]),
            restarting,
            next_start: next.iter().find(|event| event.is(KnownEvent::Started)),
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
