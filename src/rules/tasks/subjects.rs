//! The tasks that a rule judges, and what to answer for one in which it found nothing.

use nforensics_parsers::facts::{AllocShape, KnownEvent, TaskSpec};
use nforensics_parsers::time::Time;

use crate::history::{Alloc, History, Task};
use crate::rules::{Answer, Finding, Need, Outcomes, Subject};

/// For a wait that the evidence ends too early to judge.
pub(super) const LONGER_RECORDING: Need<'static> =
    Need::Other("a recording that goes on for longer: nforensics collect -o evidence --duration 10m");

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

/// Asks about every task. An allocation that is known only from a table row or a stray line hides its tasks.
pub(super) fn judge_tasks<'h, A: IntoIterator<Item = Answer<'h>>>(
    history: &'h History<'h>,
    out: &mut Outcomes<'h>,
    judge: impl Fn(TaskCase<'h>) -> A + Send + Sync + 'h,
) {
    out.for_each_alloc(move |alloc, out| {
        if hides_tasks(alloc) {
            out.cannot_tell(Need::AllocJson(alloc));
        }
        tasks_of(history, alloc).for_each(|case| out.judge(judge(case)));
    });
    out.require_task_events(history);
}

pub(super) fn hides_tasks(alloc: &Alloc<'_>) -> bool {
    alloc.tasks.is_empty() && alloc.revisions.iter().all(|revision| revision.shape == AllocShape::Row)
}

impl<'h> TaskCase<'h> {
    pub fn subject(&self) -> Subject<'h> {
        Subject::task(self.alloc, self.task)
    }

    /// For what befell all its tasks at once: the allocation, or its task if it has only one.
    pub fn shared_subject(&self) -> Subject<'h> {
        if self.alloc.tasks.len() > 1 { Subject::alloc(self.alloc) } else { self.subject() }
    }

    pub fn name(&self) -> &'h str {
        self.task.label()
    }

    pub fn spec_at(&self, time: Option<Time>) -> Option<&'h TaskSpec> {
        self.alloc.spec_at(time)?.task(self.task)
    }

    /// Whether some source shows its events with their messages.
    pub fn shows_events(&self) -> bool {
        self.task.events.iter().any(|event| event.is_direct())
    }

    /// Whether it has restarted more often than its events show.
    pub fn misses_runs(&self) -> bool {
        let restarts = self.task.state.and_then(|state| state.restarts).unwrap_or(0);
        restarts > 0 && restarts > self.task.events_of(KnownEvent::Restarting).count() as u64
    }

    /// Clear, for a rule about how the task stands or ended.
    pub fn clear_if_shown(&self) -> Answer<'h> {
        if self.shows_events() { Ok(None) } else { Err(Need::AllocJson(self.alloc)) }
    }

    /// Clear, for a rule about what may happen in any run.
    pub fn clear_if_whole(&self) -> Answer<'h> {
        if self.misses_runs() { Err(Need::EventHistory) } else { self.clear_if_shown() }
    }

    /// Cites the task's newest state, where a snapshot has one.
    pub fn with_state(&self, finding: Finding<'h>, note: impl Into<String>) -> Finding<'h> {
        finding.record(None, self.task.state.map(|state| state.source), note)
    }
}
