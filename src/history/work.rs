//! What became of the work of a batch or sysbatch job.

use nforensics_parsers::facts::{ClientStatus, JobKind};
use nforensics_parsers::time::{Nanos, Time};
use rustc_hash::FxHashMap;

use super::{Alloc, Clock, History, Job, Task};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WorkEnd {
    Finished,
    Failed,
    /// A drain, a preemption or a lost node ended it.
    Lost,
    /// The job was stopped or updated.
    Stopped,
    Unfinished,
}

/// An allocation with its replacements. The last of them says how it ended.
pub(crate) struct BatchRun {
    pub end: WorkEnd,
    /// When it ended, if it has.
    pub until: Option<Time>,
    /// How long the last allocation took, or was watched.
    pub length: Option<Nanos>,
}

impl History<'_> {
    /// In no order.
    pub fn batch_runs<'h>(&self, job: &Job<'_>, allocs: impl Iterator<Item = &'h Alloc<'h>>) -> Vec<BatchRun> {
        let is_on_each_node = job.kind() == Some(JobKind::Sysbatch);
        let mut last = FxHashMap::default();
        for alloc in allocs.filter(|alloc| alloc.replaced_by.is_none()) {
            last.insert((alloc.name.or(alloc.id), alloc.node_id.filter(|_| is_on_each_node)), alloc);
        }
        let never_placed = self.never_placed(job).filter(|_| last.is_empty());
        last.into_values().map(|alloc| self.batch_run(alloc)).chain(never_placed).collect()
    }

    fn batch_run(&self, alloc: &Alloc<'_>) -> BatchRun {
        let end = alloc.work_end();
        let until = alloc.end_time().or(alloc.last_time()).filter(|_| end != WorkEnd::Unfinished);
        let length = alloc.first_time().and_then(|from| match until {
            Some(until) => until.since(from),
            None => Some(self.alloc_watched(alloc, from, Clock::Client)?.gap),
        });
        BatchRun { end, until, length: length.map(|gap| gap.nanos) }
    }

    fn never_placed(&self, job: &Job<'_>) -> Option<BatchRun> {
        let state = job.states.last().filter(|state| !state.launcher && state.status.as_deref() == Some("pending"))?;
        let waited = self.observed_until(&state.source).zip(state.submitted).and_then(|(now, from)| now.since(from));
        Some(BatchRun { end: WorkEnd::Unfinished, until: None, length: waited.map(|gap| gap.nanos) })
    }
}

impl Alloc<'_> {
    fn work_end(&self) -> WorkEnd {
        let status = self.client_status();
        let has_exited =
            |task: &Task<'_>| task.last_run().is_some_and(|run| run.exit.is_some() && run.restarting.is_none());
        let all_exited = self.main_tasks().next().is_some() && self.main_tasks().all(has_exited);
        let shows_no_task = self.main_tasks().all(|task| task.events.is_empty());
        let is_complete = status == Some(ClientStatus::Complete);
        let order = self.stop_order();
        // A task that Nomad kills may exit with 0, and its allocation is `complete` too.
        let was_cut_short = self.stopped_runs().next().is_some() || order.is_some() && !all_exited;
        let was_moved = order.is_some_and(|order| {
            let reason = order.state.desired_description.as_deref().unwrap_or_default();
            ["migrated", "tainted", "drain"].iter().any(|word| reason.contains(word))
        });
        if status == Some(ClientStatus::Failed) || self.tasks.iter().any(Task::has_failed) {
            WorkEnd::Failed
        } else if !was_cut_short && (all_exited || is_complete && shows_no_task) {
            WorkEnd::Finished
        } else if was_moved || self.was_lost() || self.evicted_by.is_some() {
            WorkEnd::Lost
        } else if was_cut_short || is_complete || self.job_was_removed {
            WorkEnd::Stopped
        } else {
            WorkEnd::Unfinished
        }
    }
}
