//! The tasks that a rule judges, and what to answer for one in which it found nothing.

use nforensics_parsers::facts::{AllocShape, KnownEvent, TaskSpec};
use nforensics_parsers::time::{Nanos, Time};

use crate::history::{Alloc, Clock, Event, History, Run, Task, Watched};
use crate::model::Severity;
use crate::rules::shared::{Detected, Lack, Unjudged, Unseen, first_time_of, is_streamed, task_events};
use crate::rules::{Finding, Need, Outcomes, Subject};

#[derive(Clone, Copy)]
pub(super) struct TaskCase<'h> {
    pub history: &'h History<'h>,
    pub alloc: &'h Alloc<'h>,
    pub task: &'h Task<'h>,
}

pub(super) fn tasks_of<'h>(
    history: &'h History<'h>,
    alloc: &'h Alloc<'h>,
) -> impl Iterator<Item = TaskCase<'h>> + Clone {
    alloc.tasks.iter().map(move |task| TaskCase { history, alloc, task })
}

/// Asks about every task, and puts what was detected into words.
pub(super) fn judge_tasks<'h, T, A: IntoIterator<Item = Detected<'h, T>>>(
    history: &'h History<'h>,
    out: &mut Outcomes<'h>,
    detect: impl Fn(TaskCase<'h>) -> A + Send + Sync + 'h,
    describe: impl Fn(TaskCase<'h>, T) -> Finding<'h> + Send + Sync + 'h,
) {
    out.for_each_alloc(history, move |alloc, out| {
        if hides_tasks(alloc) {
            out.cannot_see(Need::AllocJson(alloc));
        }
        tasks_of(history, alloc).for_each(|case| out.conclude(detect(case), |found| describe(case, found)));
    });
}

/// Asks about every run of every task.
pub(super) fn judge_runs<'h, T>(
    history: &'h History<'h>,
    out: &mut Outcomes<'h>,
    detect: impl Fn(TaskCase<'h>, Run<'h>) -> Detected<'h, T> + Copy + Send + Sync + 'h,
    describe: impl Fn(TaskCase<'h>, T) -> Finding<'h> + Send + Sync + 'h,
) {
    let of_runs =
        move |case: TaskCase<'h>| case.task.runs().map(move |run| detect(case, run)).chain([case.clear_if_whole()]);
    judge_tasks(history, out, of_runs, describe);
}

/// Whether it is known only from a table row or a stray line.
pub(super) fn hides_tasks(alloc: &Alloc<'_>) -> bool {
    alloc.tasks.is_empty() && alloc.revisions.iter().all(|revision| revision.shape == AllocShape::Row)
}

/// For a wait that the evidence ends too early to judge. A log or an event stream shows that the wait is still young,
/// as some always are in a busy cluster. A snapshot may have been taken hours into it.
pub(super) fn ends_too_early(alloc: &Alloc<'_>) -> Lack<'static> {
    let need = Need::Other("a recording that goes on for longer: nforensics collect -o evidence --duration 10m");

    let is_logged = task_events(alloc).any(|(_, event)| event.logged.is_some());
    if is_streamed(alloc) || is_logged { Unseen(need) } else { Unjudged(need) }
}

impl<'h> TaskCase<'h> {
    pub fn subject(&self) -> Subject<'h> {
        Subject::task(self.alloc, self.task)
    }

    /// For what happened to all its tasks at once: the allocation, or its task if it has only one.
    pub fn shared_subject(&self) -> Subject<'h> {
        if self.alloc.tasks.len() > 1 { Subject::alloc(self.alloc) } else { self.subject() }
    }

    pub fn finding(&self, severity: Severity, time: Option<Time>, message: String) -> Finding<'h> {
        Finding::in_job(severity, self.subject(), message).on_client(self.history, time)
    }

    pub fn spec_at(&self, time: Option<Time>) -> Option<&'h TaskSpec> {
        self.alloc.spec_at(time)?.task(self.task)
    }

    /// What shows that its allocation stayed as it is for at least `wait` after a time on its client's clock.
    pub fn watched_for(&self, since: Option<Time>, wait: Nanos) -> Option<Watched> {
        self.history.alloc_watched_for(self.alloc, since?, Clock::Client, wait)
    }

    /// The subject and time of a failure. Nomad gives every task its own copy of a failure of the allocation's setup.
    pub fn subject_and_time(&self, failure: &Event<'_>) -> (Subject<'h>, Option<Time>) {
        match failure.is(KnownEvent::SetupFailure) {
            true => (self.shared_subject(), first_time_of(self.alloc, KnownEvent::SetupFailure)),
            false => (self.subject(), failure.time),
        }
    }

    /// Whether some source shows its events with their messages.
    pub fn shows_events(&self) -> bool {
        self.task.events.iter().any(|event| event.is_direct())
    }

    /// Clear, for a rule about how the task stands or ended.
    pub fn clear_if_shown<T>(&self) -> Detected<'h, T> {
        if self.shows_events() { Ok(None) } else { Err(Unseen(Need::AllocJson(self.alloc))) }
    }

    /// Clear, for a rule about what may happen in any run.
    pub fn clear_if_whole<T>(&self) -> Detected<'h, T> {
        if self.task.misses_runs() { Err(Unseen(Need::EventHistory)) } else { self.clear_if_shown() }
    }

    /// Clear, for a rule that counted `seen` restarts of its kind and found them too few. Nomad keeps ten events.
    pub fn clear_if_counted<T>(&self, seen: usize) -> Detected<'h, T> {
        match seen {
            _ if !self.task.misses_runs() => Ok(None),
            0 => Err(Unseen(Need::EventHistory)),
            _ => Err(Unjudged(Need::EventHistory)),
        }
    }
}
