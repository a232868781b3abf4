//! One allocation, from everything that names it.

use nforensics_parsers::facts::{
    AllocShape, AllocSnapshot, AllocState, Channel, ClientStatus, DesiredStatus, KnownEvent, Mark, MarkKind, Text,
};
use nforensics_parsers::time::{Anchor, SECOND, Time};
use rayon::prelude::*;

use super::align::{self, Sighting};
use super::alloc_index::{AllocFacts, AllocIndex};
use super::episodes::AllocRestart;
use super::ids::{Ids, real_part};
use super::seen::{self, AgentAt, Seen, Source};
use super::spec::Binding;
use super::{History, Task};

#[derive(Default)]
pub(crate) struct Alloc<'a> {
    /// A prefix if that is all there is; `None` for events that name no allocation.
    pub id: Option<&'a str>,
    pub namespace: Option<&'a str>,
    pub job_id: Option<&'a str>,
    pub group: Option<&'a str>,
    /// `job.group[index]`.
    pub name: Option<&'a str>,
    pub node_id: Option<&'a str>,
    pub node_name: Option<&'a str>,
    /// On a server's clock.
    pub created: Option<Time>,
    pub create_index: Option<u64>,
    /// Oldest first. Those from CLI text, which cannot be dated, come before those with a Raft index.
    pub revisions: Vec<Seen<'a, AllocSnapshot>>,
    /// By name.
    pub tasks: Vec<Task<'a>>,
    /// Those of no single task, in time order.
    pub marks: Vec<Seen<'a, Mark>>,
    /// Oldest first: one for each deployment that it was part of.
    pub verdicts: Vec<Verdict<'a>>,
    /// Restarts of several tasks as one, oldest first.
    pub restarts: Vec<AllocRestart>,
    /// The job version that it ran last.
    pub job_version: Option<u64>,
    /// The deployment that it was last part of.
    pub deployment_id: Option<&'a str>,
    pub replaces: Option<&'a str>,
    pub replaced_by: Option<&'a str>,
    /// The allocation of another job that preempted it.
    pub evicted_by: Option<&'a str>,
    /// Its job was stopped or purged after it was last seen, so its last known status is out of date.
    pub job_was_removed: bool,
    /// Positions among the history's jobs and agents.
    pub job: Option<usize>,
    pub agent: Option<usize>,
    pub(super) binding: Binding<'a>,
    pub(super) for_linking: ForLinking<'a>,
    first_time: Option<Time>,
    last_time: Option<Time>,
}

/// What later steps take of the revisions. It is noted while those are in the cache, and freed when it is used.
#[derive(Default)]
pub(super) struct ForLinking<'a> {
    pub deployment_ids: Vec<&'a str>,
    /// Raft indexes with the server's time of that write.
    pub writes: Vec<(u64, Time)>,
}

/// The client's judgement of an allocation's health.
pub(crate) struct Verdict<'a> {
    pub healthy: bool,
    /// On the client's clock. CLI text does not show it.
    pub time: Option<Time>,
    pub deployment_id: Option<&'a str>,
    /// It is known to belong to no deployment, so no rollout depends on it.
    pub outside_deployment: bool,
    pub sources: Vec<Source<'a>>,
}

impl<'a> Alloc<'a> {
    /// Oldest first.
    pub(super) fn all(index: AllocIndex<'a>, ids: &Ids<'a>) -> Vec<Self> {
        let mut allocs: Vec<_> =
            (0..index.len()).into_par_iter().map(|number| Self::build(index.facts_of(number), ids)).collect();
        allocs.sort_by_cached_key(|alloc| (alloc.first_time.map(|time| time.nanos), alloc.id));
        allocs
    }

    fn build(facts: AllocFacts<'a>, ids: &Ids<'a>) -> Self {
        let AllocFacts { id, mut snapshots, candidates, marks } = facts;
        let mut sightings = Vec::with_capacity(candidates.len());
        sightings.extend(candidates.into_iter().filter_map(Sighting::of));
        let ended = |snapshot: &AllocSnapshot| snapshot.state.client_status.is_some_and(ClientStatus::is_terminal);
        snapshots.sort_by_key(|snapshot| {
            (snapshot.index, ended(snapshot), snapshot.state.healthy.is_some(), snapshot.shape)
        });
        let text = |field: fn(&'a AllocSnapshot) -> &'a Option<Text>| {
            snapshots.iter().rev().find_map(|snapshot| field(snapshot.value).as_deref())
        };
        let mut alloc = Self {
            id,
            namespace: text(|snapshot| &snapshot.namespace),
            job_id: text(|snapshot| &snapshot.job),
            group: text(|snapshot| &snapshot.group),
            name: text(|snapshot| &snapshot.name),
            node_id: text(|snapshot| &snapshot.node_id).map(|id| ids.nodes.keep(id)),
            node_name: text(|snapshot| &snapshot.node_name),
            deployment_id: text(|snapshot| &snapshot.state.deployment_id).map(|id| ids.deployments.keep(id)),
            replaces: text(|snapshot| &snapshot.state.previous).map(|id| ids.allocs.keep(id)),
            replaced_by: text(|snapshot| &snapshot.state.next).map(|id| ids.allocs.keep(id)),
            evicted_by: text(|snapshot| &snapshot.state.desired_description)
                .and_then(|reason| reason.strip_prefix("Preempted by alloc ID "))
                .map(|id| ids.allocs.keep(id.trim())),
            created: snapshots.iter().rev().find_map(|snapshot| snapshot.created),
            create_index: snapshots.iter().rev().find_map(|snapshot| snapshot.create_index),
            job_version: snapshots.iter().filter_map(|snapshot| snapshot.state.job_version).max(),
            agent: sightings
                .iter()
                .filter_map(|sighting| sighting.agent)
                .chain(marks.iter().filter_map(|mark| mark.agent))
                .map(AgentAt::get)
                .min(),
            ..Self::default()
        };
        alloc.group = alloc.group.or_else(|| group_in_name(alloc.name?, alloc.job_id?));
        alloc.add_states(&snapshots);
        alloc.add_events(&mut sightings);
        alloc.add_marks(marks);
        alloc.add_verdicts(&snapshots, ids);
        snapshots.dedup_by(|later, earlier| later.value == earlier.value);

        let named = snapshots.iter().filter_map(|snapshot| snapshot.value.state.deployment_id.as_deref());
        let writes = snapshots.iter().flat_map(|snapshot| {
            [snapshot.index.zip(snapshot.time), snapshot.unchanged_until.and_then(|(index, time)| Some((index, time?)))]
        });
        let (mut named, writes): (Vec<_>, Vec<_>) = (named.collect(), writes.flatten().collect());
        named.dedup();
        // Copies, since an allocator may keep the spare room of a list that is shrunk.
        alloc.for_linking = ForLinking { deployment_ids: named.to_vec(), writes: writes.to_vec() };

        alloc.revisions = snapshots.to_vec();
        let times = |task: &Task<'a>| {
            let mut times = task.events.iter().filter_map(|event| event.time);
            let first = times.next()?;
            Some((first, times.next_back().unwrap_or(first)))
        };
        let first_event = alloc.tasks.iter().filter_map(times).map(|(first, _)| first).min();
        alloc.first_time = first_event.or(alloc.created).or_else(|| alloc.marks.first()?.time);
        alloc.last_time = alloc.tasks.iter().filter_map(times).map(|(_, last)| last).max().or(alloc.first_time);
        alloc
    }

    fn task_mut(&mut self, name: Option<&'a str>) -> &mut Task<'a> {
        let at = self.tasks.binary_search_by_key(&name, |task| task.name).unwrap_or_else(|at| {
            // Most allocations have one or two, and would never fill a list that doubles.
            if self.tasks.len() < 8 {
                self.tasks.reserve_exact(1);
            }
            self.tasks.insert_mut(at, Task::default()).name = name;
            at
        });
        &mut self.tasks[at]
    }

    fn add_marks(&mut self, marks: Vec<Seen<'a, Mark>>) {
        let mut marks = seen::in_time_order(marks);
        marks.sort_by_key(|mark| mark.value.task.as_deref());
        for alike in marks.chunk_by(|a, b| a.task == b.task) {
            match &alike[0].value.task {
                Some(task) => self.task_mut(Some(task)).marks = alike.to_vec(),
                None => self.marks = alike.to_vec(),
            }
        }
    }

    fn add_states(&mut self, snapshots: &[Seen<'a, AllocSnapshot>]) {
        let mut newest_last: Vec<_> = snapshots.iter().filter(|snapshot| !snapshot.tasks.is_empty()).collect();
        let restarts = |snapshot: &AllocSnapshot| {
            snapshot.tasks.iter().filter_map(|task| task.restarts).fold(0, u64::saturating_add)
        };
        newest_last.sort_by_key(|snapshot| {
            (restarts(snapshot), snapshot.unchanged_until.map(|(index, _)| index).or(snapshot.index))
        });
        for snapshot in newest_last {
            for state in &snapshot.value.tasks {
                let task = self.task_mut(Some(&state.name));
                (task.state, task.role) = (Some(snapshot.part(state, &state.cite)), state.role.or(task.role));
            }
        }
    }

    fn add_events(&mut self, sightings: &mut [Sighting<'a>]) {
        // Times without a zone compare only with those of the same machine: the client's log, or the CLI's table.
        let clock = |sighting: &Sighting<'_>| match sighting.near.map(|time| time.anchor) {
            Some(Anchor::Utc) => (0, false),
            anchor => (anchor.map_or(3, |anchor| anchor as u8), matches!(sighting.channel, Channel::Table(_))),
        };
        let best = sightings.iter().map(clock).min();
        sightings.sort_by_cached_key(|sighting| (sighting.task, clock(sighting)));
        for alike in sightings.chunk_by_mut(|a, b| a.task == b.task && clock(a) == clock(b)) {
            let (name, is_placed) = (alike[0].task, Some(clock(&alike[0])) == best);
            let events = align::merge(alike);
            if is_placed { self.task_mut(name).set_events(events) } else { self.task_mut(name).unplaced.extend(events) }
        }
    }

    fn add_verdicts(&mut self, snapshots: &[Seen<'a, AllocSnapshot>], ids: &Ids<'a>) {
        let (timed, untimed): (Vec<_>, Vec<_>) =
            snapshots.iter().partition(|snapshot| snapshot.state.health_time.is_some());
        let of_snapshot = |snapshot: &Seen<'a, AllocSnapshot>| {
            let state = &snapshot.value.state;
            Some(Verdict {
                healthy: state.healthy?,
                time: state.health_time,
                deployment_id: state.deployment_id.as_deref().map(|id| ids.deployments.keep(id)),
                outside_deployment: state.deployment_id.is_none() && snapshot.shape == AllocShape::Full,
                sources: vec![snapshot.value.health_cite.as_ref().map_or(snapshot.source, |cite| snapshot.at(cite))],
            })
        };
        let logged = self.marks.iter().filter_map(|mark| match mark.kind {
            MarkKind::HealthSet(healthy) => Some(Verdict {
                healthy,
                time: mark.time,
                deployment_id: None,
                outside_deployment: false,
                sources: vec![mark.source],
            }),
            _ => None,
        });
        // Each task gets an `Alloc Unhealthy` event at the verdict, which dates it where nothing else does.
        let announced = self
            .tasks
            .iter()
            .flat_map(|task| task.events_of(KnownEvent::AllocUnhealthy))
            .min_by_key(|event| event.place);
        let announced = announced.map(|event| Verdict {
            healthy: false,
            time: event.time,
            deployment_id: None,
            outside_deployment: false,
            sources: event.sources.to_vec(),
        });
        let mut verdicts: Vec<Verdict<'a>> = Vec::with_capacity(1);
        for verdict in timed.into_iter().filter_map(of_snapshot).chain(logged) {
            Verdict::add(&mut verdicts, verdict);
        }
        let announced = announced.filter(|verdict| !verdicts.iter().any(|known| known.may_be(verdict)));
        verdicts.extend(announced);
        untimed.into_iter().filter_map(of_snapshot).for_each(|verdict| Verdict::add(&mut verdicts, verdict));
        verdicts.sort_by_key(|verdict| verdict.time.map_or(i64::MAX, |time| time.nanos));
        self.verdicts = verdicts;
    }

    /// The first eight characters of its id, for a sentence or a command.
    pub fn short_id(&self) -> &'a str {
        self.id.map_or("ALLOC", crate::words::short_id)
    }

    /// Its id was replaced by a placeholder, which may stand for several allocations.
    pub fn has_placeholder_id(&self) -> bool {
        self.id.is_some_and(|id| real_part(id).is_none())
    }

    pub fn task(&self, name: &str) -> Option<&Task<'a>> {
        self.tasks.binary_search_by_key(&Some(name), |task| task.name).ok().map(|at| &self.tasks[at])
    }

    /// The newest snapshot that shows a status.
    pub fn latest(&self) -> Option<Seen<'a, AllocSnapshot>> {
        self.revisions.iter().rev().find(|revision| revision.state.client_status.is_some()).copied()
    }

    pub fn client_status(&self) -> Option<ClientStatus> {
        self.latest()?.state.client_status
    }

    /// The first snapshot in such a state.
    pub fn first_with(&self, test: impl Fn(&AllocState) -> bool) -> Option<Seen<'a, AllocSnapshot>> {
        let matching = || self.revisions.iter().filter(|revision| test(&revision.state));
        matching().find(|revision| revision.index.is_some()).or_else(|| matching().next()).copied()
    }

    /// The first snapshot in which the servers want it gone.
    pub fn stop_order(&self) -> Option<Seen<'a, AllocSnapshot>> {
        self.first_with(|state| matches!(state.desired_status, Some(DesiredStatus::Stop | DesiredStatus::Evict)))
    }

    /// The last Raft index at which it was seen.
    pub fn last_index(&self) -> Option<u64> {
        let seen = self.revisions.iter().map(|seen| seen.unchanged_until.map(|(index, _)| index).or(seen.index));
        seen.max().flatten()
    }

    /// The time of its first event, or else of its creation.
    pub fn first_time(&self) -> Option<Time> {
        self.first_time
    }

    /// The time of its last event.
    pub fn last_time(&self) -> Option<Time> {
        self.last_time
    }

    /// When it was over, if it is: its last event, or the write that marked it as lost.
    pub fn end_time(&self) -> Option<Time> {
        self.client_status().filter(|status| status.is_terminal())?;
        let lost = self.first_with(|state| state.client_status == Some(ClientStatus::Lost));
        // CLI text does not say when that was.
        lost.map_or(self.last_time, |lost| Some(lost.time?).max(self.last_time))
    }

    /// Whether any source shows its task events as such. Below TRACE, a log before Nomad 1.5 shows only restarts.
    pub fn shows_task_events(&self) -> bool {
        self.tasks.iter().flat_map(|task| &task.events).any(|event| event.channel != Channel::Implied)
    }
}

impl Seen<'_, AllocSnapshot> {
    /// The time of the last write that left the allocation in this state.
    pub fn last_written(&self) -> Option<Time> {
        self.unchanged_until.and_then(|(_, time)| time).or(self.time)
    }
}

impl<'a> Verdict<'a> {
    fn may_be(&self, other: &Self) -> bool {
        let apart =
            self.time.zip(other.time).and_then(|(a, b)| a.since(b)).is_some_and(|gap| gap.nanos.abs() > 2 * SECOND);
        let in_other_deployments =
            self.deployment_id.zip(other.deployment_id).is_some_and(|(a, b)| a != b) && other.time.is_none();
        self.healthy == other.healthy && !apart && !in_other_deployments
    }

    fn add(verdicts: &mut Vec<Self>, verdict: Self) {
        let Some(known) = verdicts.iter_mut().rev().find(|known| known.may_be(&verdict)) else {
            return verdicts.push(verdict);
        };
        known.deployment_id = known.deployment_id.or(verdict.deployment_id);
        known.outside_deployment =
            known.deployment_id.is_none() && (known.outside_deployment || verdict.outside_deployment);
        if !known.sources.iter().rev().take(16).any(|source| source.same_input(&verdict.sources[0])) {
            known.sources.extend(verdict.sources);
        }
    }
}

/// The group of `job.group[0]`.
fn group_in_name<'a>(name: &'a str, job: &str) -> Option<&'a str> {
    let (name, _) = name.rsplit_once('[')?;
    name.strip_prefix(job).and_then(|rest| rest.strip_prefix('.')).or_else(|| Some(name.rsplit_once('.')?.1))
}

impl History<'_> {
    /// Gives each task its own standard error log. One that names no allocation is attached only if one task fits.
    pub(super) fn attach_task_logs(&mut self) {
        let mut logs: Vec<_> = self
            .inputs
            .iter()
            .filter_map(|input| Some((input, input.task_log.as_ref().filter(|log| !log.tail.is_empty())?)))
            .collect();
        logs.sort_by_key(|(_, log)| log.rotation);
        for (input, log) in logs {
            let only_one_with_the_task = || {
                let mut fitting = (0..self.allocs.len()).filter(|at| self.allocs[*at].task(&log.task).is_some());
                fitting.next().filter(|_| fitting.next().is_none())
            };
            let at = match log.alloc.as_deref().and_then(real_part).filter(|id| id.len() >= 8) {
                Some(id) => self.alloc_at.get(self.ids.allocs.resolve(id)).copied(),
                None => only_one_with_the_task(),
            };
            if let Some(task) =
                at.and_then(|at| self.allocs[at].tasks.iter_mut().find(|task| task.name == Some(&log.task)))
            {
                task.stderr = Some(input);
            }
        }
    }
}
