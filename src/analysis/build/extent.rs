//! When an incident began and ended, and how few allocations ran meanwhile.

use nforensics_parsers::facts::{JobKind, KnownEvent, Role};
use nforensics_parsers::time::{Anchor, MINUTE, Nanos, Time};
use rustc_hash::FxHashMap;

use super::{Found, settings};
use crate::history::{Alloc, Event, History, Job, Task};
use crate::model::{Incident, Timestamp};
use crate::rules::Finding;

/// A step of a proof that lies further from its finding is background, and no part of the incident.
const NEAR: Nanos = 15 * MINUTE;

pub(super) fn measure<'h>(history: &'h History<'h>, found: &[Found<'h>], incidents: &mut [Incident]) {
    let mut curves = FxHashMap::default();
    for incident in incidents {
        let members = || incident.findings.iter().map(|at| &found[*at].1);
        let Some(example) = members().next() else { continue };
        let anchor = members().find_map(|finding| finding.time).map(|time| time.anchor);
        let times = || {
            members()
                .flat_map(|finding| times_of(finding).chain(exits_after(finding)))
                .filter(|time| Some(time.anchor) == anchor)
        };
        let ongoing = members().any(|finding| finding.ongoing);
        let (start, end) = (times().min(), times().max().filter(|_| !ongoing));
        let wanted = settings::in_force(history, example);
        // The count of a system job is for each node, and a batch job is meant to stop running.
        let wanted = wanted.filter(|(job, _)| job.kind.is_none_or(|kind| kind == JobKind::Service));
        let job = example.subject.job.and_then(|id| history.job(example.subject.namespace, id));
        incident.lowest_running = wanted.zip(job).and_then(|((_, group), job)| {
            let from = nanos(start)?;
            let curve = curves
                .entry((job.namespace, job.id, &*group.name))
                .or_insert_with(|| Curve::of(history, job, &group.name));
            curve.lowest(from, end.map_or(Nanos::MAX, |end| end.nanos), group.count?)
        });
        incident.desired = wanted.and_then(|(_, group)| group.count).map(u64::from);
        (incident.start, incident.end, incident.ongoing) = (start.map(Timestamp), end.map(Timestamp), ongoing);
    }
}

/// A state that lasted has its own bounds. An event takes those of its proof.
fn times_of(finding: &Finding<'_>) -> impl Iterator<Item = Time> {
    let is_near =
        |step: &Time| finding.time.and_then(|time| step.since(time)).is_some_and(|gap| gap.nanos.abs() <= NEAR);
    let steps = finding.steps.iter().filter(|_| finding.until.is_none()).filter_map(|step| step.time).filter(is_near);
    steps.chain(finding.time).chain(finding.until).chain(finding.also_at.iter().flatten().copied())
}

/// A request to stop or restart does its harm when the process exits, so an incident that cites one lasts until then.
fn exits_after<'f>(finding: &'f Finding<'_>) -> impl Iterator<Item = Time> + 'f {
    let tasks = finding.subject.alloc.into_iter().flat_map(|alloc| &alloc.tasks);
    tasks.filter_map(|task| {
        let last = finding.steps.iter().rfind(|step| step.event.is_some() && step.task == task.name)?;
        let is_cited = |request: &Event<'_>| request.time == last.time && Some(request.kind.word()) == last.event;
        task.runs().rfind(|run| run.request.is_some_and(is_cited))?.end()?.time
    })
}

/// A stretch in which something ran, or may have.
struct Stretch {
    from: Nanos,
    to: Nanos,
    is_sure: bool,
}

impl Stretch {
    fn unknown(from: Nanos, to: Nanos) -> Self {
        Self { from, to, is_sure: false }
    }
}

/// How many things surely run, and how many may.
#[derive(Clone, Copy, Default)]
struct Count {
    sure: i64,
    possible: i64,
}

impl Count {
    fn least(self, other: Self) -> Self {
        Self { sure: self.sure.min(other.sure), possible: self.possible.min(other.possible) }
    }
}

/// The count from each instant at which it changes.
fn steps(stretches: impl Iterator<Item = Stretch>) -> Vec<(Nanos, Count)> {
    let edges = |stretch: Stretch| [(stretch.from, 1, stretch.is_sure), (stretch.to, -1, stretch.is_sure)];
    let mut edges: Vec<_> = stretches.filter(|stretch| stretch.from < stretch.to).flat_map(edges).collect();
    edges.sort_unstable();
    let mut count = Count::default();
    let step = |together: &[(Nanos, i64, bool)]| {
        for (_, change, is_sure) in together {
            count.possible += change;
            count.sure += change * i64::from(*is_sure);
        }
        (together[0].0, count)
    };
    edges.chunk_by(|a, b| a.0 == b.0).map(step).collect()
}

fn nanos(time: Option<Time>) -> Option<Nanos> {
    time.filter(|time| time.anchor == Anchor::Utc).map(|time| time.nanos)
}

fn task_runs(task: &Task<'_>, created: Nanos, gone: Nanos) -> Vec<Stretch> {
    let is_readable = task.events.iter().all(|event| nanos(event.time).is_some());
    let first = task.events.iter().find(|event| event.is_direct()).filter(|_| is_readable);
    let Some((first, known_from)) = first.and_then(|first| Some((first, nanos(first.time)?))) else {
        return vec![Stretch::unknown(created, gone)];
    };
    let mut stretches = Vec::new();
    // Nomad keeps only the last few events, so what came before them is unknown, up to a start or an exit.
    if !first.is(KnownEvent::Received) {
        let told = task.runs().find_map(|run| nanos(run.start.or(run.end())?.time));
        stretches.push(Stretch::unknown(created, told.map_or(gone, |told| told.max(known_from))));
    }
    stretches.extend(task.runs().filter_map(|run| {
        let end = run.end().and_then(|end| nanos(end.time));
        // With its exit unrecorded, it ran for an unknown part of the time up to the next start.
        let next = run.next_start.and_then(|next| nanos(next.time));
        Some(Stretch {
            from: nanos(run.start?.time)?,
            to: end.or(next).unwrap_or(gone),
            is_sure: end.is_some() || next.is_none(),
        })
    }));
    stretches
}

/// An allocation runs while all its main tasks do.
fn alloc_runs(alloc: &Alloc<'_>) -> Vec<Stretch> {
    let created = nanos(alloc.created).unwrap_or(Nanos::MIN);
    let ended = alloc.first_with(|state| state.client_status.is_some_and(|status| status.is_terminal()));
    let gone = ended.and_then(|ended| nanos(ended.time)).unwrap_or(Nanos::MAX);
    let main: Vec<_> = alloc.tasks.iter().filter(|task| task.role.is_none_or(|role| role == Role::Main)).collect();
    if main.is_empty() {
        return vec![Stretch::unknown(created, gone)];
    }
    let all = main.len() as i64;
    let steps = steps(main.iter().flat_map(|task| task_runs(task, created, gone)));
    let running = steps.array_windows().filter(|[(_, count), _]| count.possible >= all);
    running.map(|[(from, count), (to, _)]| Stretch { from: *from, to: *to, is_sure: count.sure >= all }).collect()
}

/// How many allocations of one group ran, over time.
struct Curve {
    steps: Vec<(Nanos, Count)>,
    /// The least of each `BLOCK` steps, so that many incidents do not each walk a long history.
    blocks: Vec<Count>,
    /// How many of the group's numbered places the evidence accounts for.
    places: usize,
}

const BLOCK: usize = 256;

impl Curve {
    fn of(history: &History<'_>, job: &Job<'_>, group: &str) -> Self {
        let allocs = history.allocs_at(&job.allocs).filter(|alloc| alloc.group == Some(group));
        let mut first_in_place = FxHashMap::default();
        allocs.clone().for_each(|alloc| _ = alloc.name.map(|name| first_in_place.entry(name).or_insert(alloc)));
        // The first that the evidence shows in a place may have replaced one that it does not.
        let forerunners = first_in_place
            .values()
            .filter(|alloc| alloc.replaces.is_some() || alloc.job_version != Some(0))
            .map(|alloc| Stretch::unknown(Nanos::MIN, nanos(alloc.created).unwrap_or(Nanos::MAX)));
        let successors = allocs
            .clone()
            .filter(|alloc| alloc.replaced_by.is_some_and(|id| history.alloc(id).is_none()))
            .map(|alloc| Stretch::unknown(nanos(alloc.last_time()).unwrap_or(Nanos::MIN), Nanos::MAX));
        let mut steps = steps(allocs.flat_map(alloc_runs).chain(forerunners).chain(successors));
        steps.retain(|(time, _)| *time < Nanos::MAX);
        steps.insert(0, (Nanos::MIN, Count::default()));
        let least = |block: &[(Nanos, Count)]| block.iter().map(|(_, count)| *count).reduce(Count::least);
        let queued = job.states.last().and_then(|state| state.queued.iter().find(|(name, _)| &**name == group));
        Self {
            blocks: steps.chunks(BLOCK).filter_map(least).collect(),
            steps,
            places: first_in_place.len() + queued.map_or(0, |(_, queued)| *queued as usize),
        }
    }

    /// `None` if what the evidence leaves open could change the answer.
    fn lowest(&self, from: Nanos, to: Nanos, desired: u32) -> Option<u64> {
        if self.places < desired as usize {
            return None;
        }
        let past = |instant: Nanos| self.steps.partition_point(|(time, _)| *time <= instant);
        let (mut at, end) = (past(from).checked_sub(1)?, past(to));
        let mut lowest = self.steps[at].1;
        while at < end {
            let is_whole_block = at % BLOCK == 0 && at + BLOCK <= end;
            lowest = lowest.least(if is_whole_block { self.blocks[at / BLOCK] } else { self.steps[at].1 });
            at += if is_whole_block { BLOCK } else { 1 };
        }
        u64::try_from(lowest.sure).ok().filter(|_| lowest.sure == lowest.possible)
    }
}
