//! Sums up each job's timings and work.

use std::collections::BTreeMap;

use nforensics_parsers::facts::{JobKind, launcher_id};
use nforensics_parsers::time::{Anchor, MILLISECOND, Nanos, Time};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::analysis::Case;
use crate::history::{Alloc, BatchRun, History, Job, Lap, WorkEnd};
use crate::model::{JobWork, Measure, Outage, Scope, Timing, Work, Workload};
use crate::rules::Subject;

pub(super) fn workload(case: &Case<'_>, outages: &[Outage]) -> Workload {
    let (history, scope) = (case.history, scope(case));
    if scope == Scope::Part {
        return Workload { scope, ..Workload::default() };
    }
    let mut families = BTreeMap::<_, Vec<_>>::new();
    for job in history.jobs.iter().filter(|job| case.filter.names(&Subject::job(job))) {
        families.entry((job.namespace.unwrap_or("default"), launcher_id(job.id))).or_default().push(job);
    }
    let mut meter = Meter {
        history,
        began: history.recording_began(),
        downtime: FxHashMap::default(),
        allocs: FxHashMap::default(),
    };
    // A job does not list the allocations that only its task names tie to it.
    for (job, alloc) in history.allocs.iter().filter_map(|alloc| Some((alloc.job_id?, alloc))) {
        meter.allocs.entry([alloc.namespace.unwrap_or("default"), job]).or_default().push(alloc);
    }
    for outage in outages {
        if !meter.is_earlier(outage.end.map(|end| end.0)) {
            let group = [outage.namespace.as_deref().unwrap_or("default"), &outage.job, &outage.group];
            let (sum, ongoing) = meter.downtime.entry(group).or_default();
            *sum = sum.saturating_add(outage.duration_ms * MILLISECOND);
            *ongoing |= outage.end.is_none();
        }
    }
    Workload {
        scope,
        jobs: families.par_iter().filter_map(|((namespace, id), jobs)| meter.job(namespace, id, jobs)).collect(),
    }
}

fn scope(case: &Case<'_>) -> Scope {
    if case.options.cuts_jobs() || case.options.bundle_note.is_some() {
        Scope::Part
    } else if case.filter.is_set() {
        Scope::Jobs
    } else {
        Scope::Whole
    }
}

struct Meter<'h> {
    history: &'h History<'h>,
    /// A cluster that is used again still holds the allocations of the run before.
    began: Option<Time>,
    /// By namespace and job.
    allocs: FxHashMap<[&'h str; 2], Vec<&'h Alloc<'h>>>,
    /// By namespace, job and group, with whether it goes on.
    downtime: FxHashMap<[&'h str; 3], (Nanos, bool)>,
}

impl<'h> Meter<'h> {
    fn is_earlier(&self, time: Option<Time>) -> bool {
        time.zip(self.began).is_some_and(|(time, began)| time.anchor == Anchor::Utc && time.surely_before(began))
    }

    /// `None` if it did not run, as with a job file alone.
    fn job(&self, namespace: &'h str, id: &'h str, jobs: &[&Job<'h>]) -> Option<JobWork> {
        let history = self.history;
        let allocs_of = |job: &Job<'h>| self.allocs.get(&[namespace, job.id]).into_iter().flatten().copied();
        let allocs = jobs.iter().flat_map(|job| allocs_of(job));
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for alloc in allocs.filter(|alloc| !self.is_earlier(alloc.end_time())) {
            groups.entry(alloc.group).or_default().push(alloc);
        }
        let kind = jobs.iter().find_map(|job| job.kind());
        let runs = kind.is_some_and(JobKind::runs_to_completion).then(|| {
            let runs = jobs.iter().flat_map(|job| history.batch_runs(job, allocs_of(job)));
            Vec::from_iter(runs.filter(|run| !self.is_earlier(run.until)))
        });
        let is_waiting = |job: &&Job<'_>| job.states.last().is_some_and(|job| job.status.as_deref() == Some("pending"));
        if groups.is_empty() && !jobs.iter().any(is_waiting) {
            return None;
        }

        let deployments = jobs.iter().flat_map(|job| &job.deployments).map(|at| &history.deployments[*at]);
        let deployed = self.lengths(deployments.map(|deployment| history.time_to_deploy(deployment)));
        let mut timings = Vec::from_iter(timing(Measure::Deployment, None, deployed));
        for (group, allocs) in groups {
            let of = |measure, lap: &dyn Fn(&Alloc<'_>) -> Option<Lap>| {
                timing(measure, group, self.lengths(allocs.iter().map(|alloc| lap(alloc))))
            };
            timings.extend(of(Measure::TimeToStart, &|alloc| history.time_to_start(alloc)));
            timings.extend(of(Measure::TimeToHealthy, &|alloc| history.time_to_healthy(alloc)));
            timings.extend(of(Measure::TimeToStop, &|alloc| alloc.time_to_stop()));
            // A drain stops a system job last, so its time would be that of the others.
            timings.extend(self.drain(group, &allocs).filter(|_| kind != Some(JobKind::System)));
            // Having no outage means no downtime only where the servers' records and the group's count would show one.
            let would_show =
                runs.is_none() && allocs.iter().any(|alloc| alloc.last_index().and(alloc.spec()).is_some());
            let down = group.and_then(|group| self.downtime.get(&[namespace, id, group]).copied());
            if let Some((sum, ongoing)) = down.or(would_show.then_some((0, false))) {
                timings.extend(timing(Measure::Downtime, group, vec![sum]).map(|timing| Timing { ongoing, ..timing }));
            }
        }
        timings.sort_by_key(|timing| timing.measure);
        Some(JobWork {
            namespace: namespace.into(),
            job: id.into(),
            launcher: jobs.iter().any(|job| job.id != id),
            work: runs.as_deref().map(work),
            timings,
        })
    }

    fn lengths(&self, laps: impl Iterator<Item = Option<Lap>>) -> Vec<Nanos> {
        laps.flatten().filter(|lap| !self.is_earlier(Some(lap.from))).map(|lap| lap.length).collect()
    }

    /// One sample for each drain of a node: the time of the last allocation to leave.
    fn drain(&self, group: Option<&str>, allocs: &[&Alloc<'_>]) -> Option<Timing> {
        let mut drains = BTreeMap::<_, Vec<_>>::new();
        for (node, lap) in allocs.iter().filter_map(|alloc| Some((alloc.node_id, self.history.time_to_drain(alloc)?))) {
            drains.entry((node, lap.from)).or_default().push(lap);
        }
        let last = drains.values().map(|laps| laps.iter().copied().max_by_key(|lap| lap.length));
        let moved = drains.values().map(Vec::len).max();
        timing(Measure::Drain, group, self.lengths(last)).map(|timing| Timing { moved, ..timing })
    }
}

fn seconds(length: Nanos) -> f64 {
    (length / MILLISECOND) as f64 / 1000.0
}

fn timing(measure: Measure, group: Option<&str>, mut lengths: Vec<Nanos>) -> Option<Timing> {
    lengths.sort_unstable();
    let last = lengths.len().checked_sub(1)?;
    Some(Timing {
        measure,
        group: group.map(Into::into),
        samples: lengths.len(),
        median: seconds(lengths[last / 2].midpoint(lengths[last.div_ceil(2)])),
        upper_quartile: seconds(lengths[(3 * last).div_ceil(4)]),
        moved: None,
        ongoing: false,
    })
}

fn work(runs: &[BatchRun]) -> Work {
    let ended = |end| runs.iter().filter(move |run| run.end == end);
    let longest = |end| ended(end).filter_map(|run| run.length).max().map(seconds);
    Work {
        finished: ended(WorkEnd::Finished).count() as u64,
        failed: ended(WorkEnd::Failed).count() as u64,
        lost: ended(WorkEnd::Lost).count() as u64,
        stopped: ended(WorkEnd::Stopped).count() as u64,
        unfinished: ended(WorkEnd::Unfinished).count() as u64,
        longest_finished: longest(WorkEnd::Finished),
        longest_unfinished: longest(WorkEnd::Unfinished),
    }
}
