//! One task of an allocation.

use nforensics_parsers::facts::{KnownEvent, Mark, Role, TaskState};
use nforensics_parsers::time::Time;

use super::event::Event;
use super::run::{self, Run};
use super::seen::Seen;
use crate::evidence::Input;

#[derive(Default)]
pub(crate) struct Task<'a> {
    /// `None` for an events table that names no task.
    pub name: Option<&'a str>,
    /// In order, each once.
    pub events: Vec<Event<'a>>,
    /// Events whose times cannot be compared with the others', because a zone or a year is missing. Rules leave them aside.
    pub unplaced: Vec<Event<'a>>,
    /// In time order.
    pub marks: Vec<Seen<'a, Mark>>,
    /// The newest state known.
    pub state: Option<Seen<'a, TaskState>>,
    /// From the allocation itself, or else from its job.
    pub role: Option<Role>,
    /// The task's own standard error log.
    pub stderr: Option<&'a Input>,
    runs: Vec<run::Outline>,
    /// One bit for each [`KnownEvent`] among its events.
    kinds: u32,
}

impl<'a> Task<'a> {
    pub(super) fn set_events(&mut self, events: Vec<Event<'a>>) {
        self.runs = run::outline(&events);
        self.kinds = events.iter().filter_map(|event| event.known).fold(0, |kinds, kind| kinds | 1 << kind as u32);
        self.events = events;
    }

    /// The name, for a sentence.
    pub fn label(&self) -> &'a str {
        self.name.unwrap_or("the task")
    }

    /// `task web`, for a headline.
    pub fn title(&self) -> String {
        self.name.map_or_else(|| "the task".into(), |name| format!("task {name}"))
    }

    pub fn last_run(&self) -> Option<Run<'_>> {
        self.runs().next_back()
    }

    pub fn runs(&self) -> impl DoubleEndedIterator<Item = Run<'_>> + ExactSizeIterator + Clone {
        (0..self.runs.len()).map(|number| self.run(number))
    }

    #[inline]
    pub fn run(&self, number: usize) -> Run<'_> {
        Run::new(number, &self.runs, &self.events)
    }

    pub fn has(&self, kind: KnownEvent) -> bool {
        self.kinds & 1 << kind as u32 != 0
    }

    pub fn events_of(&self, kind: KnownEvent) -> impl DoubleEndedIterator<Item = &Event<'a>> + Clone {
        let searched = if self.has(kind) { &self.events[..] } else { &[] };
        searched.iter().filter(move |event| event.is(kind))
    }

    /// The marks from `from` to `to`, both included.
    pub fn marks_between(&self, from: Time, to: Time) -> &[Seen<'a, Mark>] {
        let key = |mark: &Seen<'a, Mark>| mark.time.map(|time| (time.anchor, time.nanos));
        let later = &self.marks
            [self.marks.partition_point(|mark| key(mark) < Some((from.anchor, from.nanos - from.nanos % 1_000_000)))..];
        &later[..later.partition_point(|mark| key(mark) <= Some((to.anchor, to.nanos + to.precision.step())))]
    }

    /// Whether the events reach back to the task's beginning with no restart missing.
    pub fn has_whole_history(&self) -> bool {
        self.events.first().is_some_and(|first| first.is(KnownEvent::Received)) && !self.misses_runs()
    }

    /// How often it restarted by Nomad's own count; 0 without a snapshot.
    pub fn stated_restarts(&self) -> usize {
        self.state.and_then(|state| state.restarts).map_or(0, |restarts| restarts as usize)
    }

    /// Whether it has restarted more often than its events show.
    pub fn misses_runs(&self) -> bool {
        self.stated_restarts() > 0 && self.stated_restarts() > self.events_of(KnownEvent::Restarting).count()
    }

    /// Whether it failed for good. CLI text and logs do not say so, but show the event that does it.
    pub fn has_failed(&self) -> bool {
        self.state.is_some_and(|state| state.failed == Some(true)) || self.events.iter().any(Event::fails_task)
    }
}
