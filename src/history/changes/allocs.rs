//! What operators did to single allocations.

use nforensics_parsers::facts::{KnownEvent, Request};

use super::{Change, Changed, Ledger};
use crate::history::History;

impl<'a> History<'a> {
    pub(super) fn add_alloc_changes(&self, ledger: &mut Ledger<'a>) {
        for request in self.requests() {
            let Some(id) = request.value.alloc() else { continue };
            let known = self.alloc(id);
            let alloc = known.and_then(|alloc| alloc.id).unwrap_or(id);
            let what = match request.value {
                Request::StopAlloc(_) => Changed::AllocStop { alloc: Some(alloc) },
                Request::RestartAlloc(_) => Changed::AllocRestart { alloc },
                _ => Changed::AllocSignal { alloc },
            };
            // A restart's request is logged when it is over, so the task's own event has the better time.
            let tasks = known.iter().flat_map(|alloc| &alloc.tasks);
            let mut restarts = tasks.flat_map(|task| task.events_of(KnownEvent::RestartSignaled));
            if !(matches!(what, Changed::AllocRestart { .. }) && restarts.any(|event| event.trigger.is_user())) {
                let job = known.and_then(|alloc| alloc.job);
                ledger.add(Change { job, ..Change::new(request.time, what, request.source) });
            }
        }
        for (at, job) in self.jobs.iter().enumerate() {
            for eval in self.evals_triggered_by(job, "alloc-stop") {
                let change = Change::new(eval.created.or(eval.time), Changed::AllocStop { alloc: None }, eval.source);
                ledger.add_if_new(Change { job: Some(at), ..change });
            }
        }
        for alloc in &self.allocs {
            let Some(id) = alloc.id else { continue };
            for task in &alloc.tasks {
                let restarts = task.events_of(KnownEvent::RestartSignaled).filter(|event| event.trigger.is_user());
                let signals = task.events_of(KnownEvent::Signaling).filter(|event| event.is_users_signal());
                let restarts = restarts.map(|event| (event, Changed::AllocRestart { alloc: id }));
                for (event, what) in restarts.chain(signals.map(|event| (event, Changed::AllocSignal { alloc: id }))) {
                    ledger.add_if_new(Change { job: alloc.job, ..Change::new(event.time, what, event.sources[0]) });
                }
            }
        }
    }
}
