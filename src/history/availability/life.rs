//! When one allocation ran, and what happened to it on the way.

use nforensics_parsers::facts::{ClientStatus, DesiredStatus, KnownEvent, Role};
use nforensics_parsers::time::{Nanos, SECOND};

use super::curve::{Curve, FOR_EVER, Stretch, nanos};
use crate::history::{Alloc, History, Run, Source, Task, Trigger};

/// The start or the end of a process, or a failure.
#[derive(Clone, Copy)]
pub(crate) struct Moment<'a> {
    pub at: Nanos,
    /// A position among the history's allocations.
    pub alloc: usize,
    /// Nobody planned it: a crash, a failed start or check, a loss or an eviction.
    pub is_fault: bool,
    pub source: Source<'a>,
}

pub(super) struct Life<'h> {
    pub position: usize,
    pub alloc: &'h Alloc<'h>,
    pub created: Nanos,
    /// When it failed, was lost or was told to stop, and so gave up its place.
    pub released: Nanos,
    /// When the servers knew it to be over.
    pub gone: Nanos,
    pub lost: Option<Nanos>,
    failed: Nanos,
}

fn is_main(task: &Task<'_>) -> bool {
    task.role.is_none_or(|role| role == Role::Main)
}

impl<'h> Life<'h> {
    pub fn of(history: &'h History<'h>, position: usize) -> Self {
        let alloc = &history.allocs[position];
        let lost = history.loss_of(alloc).and_then(|loss| nanos(loss.time));
        let ended = alloc.first_with(|state| state.client_status.is_some_and(ClientStatus::is_terminal));
        let gone = lost.or_else(|| nanos(ended?.time)).unwrap_or(FOR_EVER);
        let tasks = || alloc.tasks.iter().filter(|task| task.role != Some(Role::Poststop));
        let failures = tasks().filter_map(|task| task.events.iter().find(|event| event.fails_task()));
        let failed = failures.filter_map(|event| nanos(event.time)).min().unwrap_or(FOR_EVER);
        // Nomad 0.8 says `Killing` for a restart too.
        let kills = tasks().filter_map(|task| task.last_run()?.find(KnownEvent::Killing)?.time);
        let stopped = kills.chain(alloc.stop_order().and_then(|order| order.time)).filter_map(|at| nanos(Some(at)));
        let created = nanos(alloc.created).unwrap_or(Nanos::MIN);
        Self { position, alloc, created, released: stopped.fold(gone.min(failed), Nanos::min), gone, lost, failed }
    }

    pub fn has_failed(&self) -> bool {
        self.failed <= self.released && self.failed < FOR_EVER
            || self.alloc.client_status() == Some(ClientStatus::Failed) && self.alloc.stop_order().is_none()
    }

    /// Whether the evidence ends where it seems to. A reply may have been saved long after its last write.
    pub fn is_watched_to_the_end(&self) -> bool {
        // A stream that ends just before the last event was saved together with the reply.
        let is_streamed = |task: &Task<'_>| {
            let streamed = task.events.iter().rfind(|event| event.sources.iter().any(Source::is_streamed));
            streamed.zip(task.events.last()).is_some_and(|(it, last)| last.place.nanos - it.place.nanos <= 10 * SECOND)
        };
        self.alloc.tasks.iter().any(is_streamed)
    }

    /// An allocation runs while all its main tasks do. A lost one ends at its loss, whatever its client says later.
    pub fn runs(&self) -> Vec<Stretch> {
        let main: Vec<_> = self.alloc.tasks.iter().filter(|task| is_main(task)).collect();
        if main.is_empty() {
            let has_run = self.alloc.first_with(|state| state.client_status != Some(ClientStatus::Pending)).is_some();
            return Vec::from_iter(has_run.then(|| Stretch::unknown(self.created, self.gone)));
        }
        let (all, silent, lost) = (main.len() as i64, self.silent_from(), self.lost.unwrap_or(FOR_EVER));
        let curve = Curve::of(main.iter().flat_map(|task| self.runs_of(task)));
        let running = curve.stretches().filter(|stretch| stretch.count.possible >= all);
        let heard = running.map(|run| Stretch::new(run.from, run.to.min(silent).min(lost), run.count.sure >= all));
        heard.chain([Stretch::unknown(silent, self.gone)]).filter(|run| run.from < run.to).collect()
    }

    /// From when nothing says whether it ran: its node was cut off, or it ended at an unknown time.
    fn silent_from(&self) -> Nanos {
        let last_event = nanos(self.alloc.last_time()).unwrap_or(Nanos::MIN);
        match self.alloc.first_with(|state| state.client_status == Some(ClientStatus::Unknown)) {
            // A client that comes back, or its log, tells what happened meanwhile.
            Some(cut_off) if nanos(cut_off.time) >= Some(last_event) || cut_off.time.is_none() => {
                nanos(cut_off.time).unwrap_or(last_event)
            }
            None if self.lost.is_some() && self.alloc.was_disconnected() => last_event,
            _ if self.lost.is_none() && self.alloc.was_lost() => last_event,
            _ => FOR_EVER,
        }
    }

    fn runs_of(&self, task: &Task<'_>) -> Vec<Stretch> {
        let is_readable = task.events.iter().all(|event| nanos(event.time).is_some());
        let first = task.events.iter().find(|event| event.is_direct()).filter(|_| is_readable);
        let Some((first, known_from)) = first.and_then(|first| Some((first, nanos(first.time)?))) else {
            return vec![Stretch::unknown(self.created, self.gone)];
        };
        let mut stretches = Vec::new();
        // Nomad keeps only the last few events, so what came before them is unknown, up to a start or an exit.
        if !first.is(KnownEvent::Received) {
            let told = task.runs().find_map(|run| nanos(run.start.or(run.end())?.time));
            stretches.push(Stretch::unknown(self.created, told.map_or(self.gone, |told| told.max(known_from))));
        }
        // Two snapshots may leave out the runs between them.
        let skips = task.misses_runs() && first.is(KnownEvent::Received);
        stretches.extend(task.runs().filter_map(|run| {
            let end = run.end().and_then(|end| nanos(end.time));
            // With its exit unrecorded, it ran for an unknown part of the time up to the next start.
            let next = run.next_start.and_then(|next| nanos(next.time));
            Some(Stretch::new(
                nanos(run.start?.time)?,
                end.or(next).unwrap_or(self.gone),
                end.is_some() || next.is_none(),
            ))
        }));
        if skips && let Some(last) = task.runs().rev().find_map(|run| nanos(run.start?.time)) {
            stretches.retain(|run| run.from >= last);
            stretches.push(Stretch::unknown(self.created, last));
        }
        stretches
    }

    pub fn moments(&self, history: &'h History<'h>) -> Vec<Moment<'h>> {
        let mut moments = Vec::new();
        let mut add = |at: Option<Nanos>, is_fault, source| {
            let at = at.filter(|at| self.lost.is_none_or(|lost| *at <= lost));
            moments.extend(at.map(|at| Moment { at, alloc: self.position, is_fault, source }));
        };
        let holds_up =
            |task: &&Task<'_>| is_main(task) || matches!(task.role, Some(Role::Prestart | Role::PrestartSidecar));
        for task in self.alloc.tasks.iter().filter(holds_up) {
            for run in task.runs() {
                let start = run.start.filter(|_| is_main(task)).map(|start| (start, false));
                let end = run.end().map(|end| (end, self.ends_in_fault(task, run)));
                let failure = run.events.iter().find(|event| event.fails_task()).map(|event| (event, true));
                for (event, is_fault) in [start, end, failure].into_iter().flatten() {
                    add(nanos(event.time), is_fault, event.sources[0]);
                }
            }
        }
        history.loss_of(self.alloc).into_iter().for_each(|loss| add(self.lost, true, loss.source));
        moments
    }

    fn ends_in_fault(&self, task: &Task<'_>, run: Run<'_>) -> bool {
        let end = run.end().and_then(|end| nanos(end.time)).unwrap_or(FOR_EVER);
        let is_evicted = || {
            self.alloc.evicted_by.is_some()
                || self.alloc.first_with(|state| state.desired_status == Some(DesiredStatus::Evict)).is_some()
        };
        match run.trigger() {
            Some(trigger) => trigger == Trigger::Check,
            None if end >= self.released => self.has_failed() || is_evicted(),
            None => run.restarting.is_some() || task.role != Some(Role::Prestart),
        }
    }
}
