//! Blame by comparison: work that fails in one place and runs well in another is not at fault.

use std::collections::{BTreeMap, BTreeSet};

use nforensics_parsers::time::{MINUTE, Nanos, SECOND, Time};
use nforensics_parsers::version::Version;

use super::forest::{Item, Via};
use super::span::{Span, bursts};
use super::streaks::{Sound, Streak, Way, count_jobs, node_of};
use super::{Blame, Links, Scene, machines};
use crate::history::Alloc;

/// How far apart the failures of several jobs can be, and still have one cause.
const TOGETHER: Nanos = 5 * MINUTE;
/// An allocation that started much earlier than a failing one may only have missed the fault.
const SAME_AGE: Nanos = MINUTE;
/// The allocations of one step of an update start this close together.
const TOGETHER_IN_UPDATE: Nanos = 5 * SECOND;
/// So many jobs do not begin to fail at once by chance.
pub(super) const MANY_JOBS: usize = 3;

/// What allocations can have in common. The widest comes first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Place<'h> {
    Driver(&'h str),
    Datacenter(&'h str),
    Release(Version),
    /// Sorted; never empty.
    Nodes(Vec<&'h str>),
}

#[derive(Clone)]
pub(crate) struct Contrast<'h> {
    pub place: Place<'h>,
    /// The streaks that stay within it, oldest first.
    pub streaks: Vec<usize>,
    /// Those whose job version runs well elsewhere, each with one allocation of every such node.
    pub cleared: Vec<(usize, Vec<&'h Alloc<'h>>)>,
    /// No allocation that started there meanwhile ran well.
    pub nothing_starts: bool,
    /// Something ran well elsewhere. Without that, the cause may be anything that the jobs share.
    pub is_compared: bool,
    /// Another trait that only the failing nodes have.
    pub rival: Option<Place<'h>>,
}

impl<'h> Scene<'_, 'h> {
    fn datacenter(&self, alloc: &Alloc<'h>) -> Option<Place<'h>> {
        let node = self.history.node(alloc.node_id?)?;
        node.revisions.iter().rev().find_map(|seen| seen.value.state.datacenter.as_deref()).map(Place::Datacenter)
    }

    fn release(&self, alloc: &Alloc<'h>, time: Time) -> Option<Place<'h>> {
        self.history.client_release(alloc, Some(time)).version.map(Place::Release)
    }

    /// `None` if the evidence does not say.
    fn is_in(&self, place: &Place<'h>, alloc: &Alloc<'h>, time: Time) -> Option<bool> {
        Some(match place {
            Place::Driver(driver) => {
                alloc.spec()?.group.tasks.iter().any(|task| task.driver.as_deref() == Some(driver))
            }
            Place::Datacenter(_) => self.datacenter(alloc)? == *place,
            Place::Release(_) => self.release(alloc, time)? == *place,
            Place::Nodes(nodes) => nodes.binary_search(&node_of(self.history, alloc)?).is_ok(),
        })
    }

    fn stays_in(&self, place: &Place<'h>, streak: &Streak<'h>) -> bool {
        streak.failures.iter().all(|failure| self.is_in(place, failure.alloc, failure.time) == Some(true))
    }

    /// The allocations that started well within a span.
    fn started_well(&self, span: Span) -> impl Iterator<Item = &Sound<'h>> {
        let later = &self.runs.sound[self.runs.sound.partition_point(|sound| sound.span.start < span.start)..];
        later.iter().take_while(move |sound| span.holds(sound.span.start))
    }

    /// One allocation of each other node on which the streak's job version ran well meanwhile. Empty if it also started
    /// well where it fails, since the place is then not what differs.
    pub(super) fn well_elsewhere(&self, streak: &Streak<'h>) -> Vec<&'h Alloc<'h>> {
        let (span, first) = (streak.span(), streak.first());
        let lead = if self.may_be_update(streak) { TOGETHER_IN_UPDATE } else { SAME_AGE };
        let meanwhile = Span { start: first.time.plus(-first.ran_for), ..span }.widened(lead, TOGETHER);
        let mut nodes = BTreeMap::new();
        for sound in self.runs.peers(streak).filter(|sound| sound.alloc.job_version == streak.version) {
            let Some(node) = node_of(self.history, sound.alloc) else { continue };
            match streak.nodes.binary_search(&node) {
                Ok(_) if span.holds(sound.span.start) => return Vec::new(),
                Err(_) if meanwhile.holds(sound.span.start) && sound.span.end >= Some(span.start) => {
                    nodes.insert(node, sound.alloc);
                }
                _ => {}
            }
        }
        nodes.into_values().collect()
    }

    /// A log names no version. If a sound allocation ended as the failing one came, older ones may run another.
    fn may_be_update(&self, streak: &Streak<'h>) -> bool {
        let first = streak.first();
        let handover = Span::at(first.time).widened(SAME_AGE, 0);
        let gave_way = |sound: &Sound<'h>| {
            sound.alloc.tasks.iter().filter_map(|task| task.last_run()?.exit?.time).any(|end| handover.holds(end))
        };
        streak.version.is_none() && !first.was_up && self.runs.peers(streak).any(gave_way)
    }

    /// The datacenter and the release, if all failing nodes have it and no healthy one does.
    fn traits(&self, streak: &Streak<'h>, well: &[&Alloc<'h>]) -> impl Iterator<Item = Place<'h>> {
        let (alloc, time) = (streak.first().alloc, streak.first().time);
        [self.datacenter(alloc), self.release(alloc, time)].into_iter().flatten().filter(move |place| {
            self.stays_in(place, streak) && well.iter().all(|alloc| self.is_in(place, alloc, time) == Some(false))
        })
    }
}

pub(super) fn link<'h>(scene: &Scene<'_, 'h>, links: &mut Links<'h>) {
    let streaks = &scene.runs.streaks;
    let open = (0..streaks.len()).filter(|at| links.forest.is_top(Item::Streak(*at)) && !streaks[*at].nodes.is_empty());
    let well: BTreeMap<_, _> = open.map(|at| (at, scene.well_elsewhere(&streaks[at]))).collect();
    let mut candidates = Vec::new();
    for (at, streak) in well.keys().map(|at| (*at, &streaks[*at])) {
        let mut places = vec![Place::Nodes(streak.nodes.clone())];
        if let Way::Start(_) = streak.way {
            let task = streak
                .first()
                .alloc
                .spec()
                .and_then(|spec| spec.group.tasks.iter().find(|task| Some(&*task.name) == streak.task));
            places.extend(task.and_then(|task| task.driver.as_deref()).map(Place::Driver));
        }
        let (alloc, time) = (streak.first().alloc, streak.first().time);
        let traits = [scene.datacenter(alloc), scene.release(alloc, time)].into_iter().flatten();
        places.extend(traits.filter(|place| scene.stays_in(place, streak)));
        candidates.extend(places.into_iter().map(|place| (place.clone(), Some(streak.span()), (place, at))));
    }
    let faults = machines::faults(scene);
    for group in bursts(candidates, TOGETHER) {
        let members = group.iter().map(|(_, at)| *at).filter(|at| links.forest.is_top(Item::Streak(*at)));
        if let Some(contrast) = compare(scene, links, &group[0].0, members.collect(), &well) {
            let members = contrast.streaks.clone();
            // A known fault of that node says more than the comparison does.
            let of_node = if let Place::Nodes(nodes) = &contrast.place
                && let [node] = nodes[..]
            {
                faults.get(node)
            } else {
                None
            };
            let began = streaks[members[0]].first().time;
            let fault = of_node.into_iter().flatten().find(|(span, _)| span.widened(SAME_AGE, SAME_AGE).holds(began));
            let (cause, via) = match fault {
                Some((_, at)) => (Item::Finding(*at), Some(Via::Node)),
                None => (links.suspect(Blame::Place(contrast)), None),
            };
            members.into_iter().for_each(|at| _ = links.forest.link(Item::Streak(at), cause, via));
        }
    }
}

/// Whether the place is to blame for some of these streaks, all of which stay within it.
fn compare<'h>(
    scene: &Scene<'_, 'h>,
    links: &Links<'h>,
    place: &Place<'h>,
    mut members: Vec<usize>,
    well: &BTreeMap<usize, Vec<&'h Alloc<'h>>>,
) -> Option<Contrast<'h>> {
    let streaks = &scene.runs.streaks;
    let is_cleared = |at: &usize| {
        let (well, time) = (&well[at], streaks[*at].first().time);
        !well.is_empty() && well.iter().all(|alloc| scene.is_in(place, alloc, time) == Some(false))
    };
    let jobs = |members: &[usize]| count_jobs(members.iter().map(|at| &streaks[*at]));
    let cause = |at: usize| scene.own_cause(links, at).map(|cause| &cause.hit.row.id);
    let cleared: Vec<_> = members.iter().copied().filter(is_cleared).collect();
    // A fault that has a name of its own, and that no other job has, is that job's.
    let all = members.clone();
    let has_twin = |at: usize, among: &[usize], alike: &dyn Fn(usize) -> bool| {
        among.iter().any(|other| streaks[*other].work.owner() != streaks[at].work.owner() && alike(*other))
    };
    let is_one_node = matches!(place, Place::Nodes(nodes) if nodes.len() == 1);
    // But many jobs of one node that ran well do not each get a fault of their own at once.
    let were_well: Vec<_> =
        all.iter().copied().filter(|at| is_one_node && scene.runs.was_well(&streaks[*at])).collect();
    let broke_together = if jobs(&were_well) >= MANY_JOBS { &were_well[..] } else { &[] };
    members.retain(|at| {
        cleared.contains(at)
            || broke_together.contains(at)
            || cause(*at).is_none()
            || has_twin(*at, &all, &|other| cause(other) == cause(*at))
    });
    // Work that runs well within a wide place shows that the fault is narrower.
    members.retain(|at| cleared.contains(at) || well[at].is_empty());
    if jobs(&members) < MANY_JOBS && cleared.is_empty() {
        return None;
    }
    let basis = if cleared.is_empty() { &members } else { &cleared };
    let span = basis.iter().map(|at| streaks[*at].span()).reduce(Span::joined)?;
    let nothing_starts = match place {
        Place::Nodes(nodes) => {
            !nodes.iter().flat_map(|node| scene.runs.sound_on(node)).any(|sound| span.holds(sound.span.start))
        }
        _ => !scene.started_well(span).any(|sound| scene.is_in(place, sound.alloc, sound.span.start) == Some(true)),
    };
    let fails_alike = |at: usize, among: &[usize]| {
        has_twin(at, among, &|other| (streaks[other].way, cause(other)) == (streaks[at].way, cause(at)))
    };
    let is_repeated = |at: &usize| streaks[*at].allocs > 1;
    members.retain(|at| {
        let is_in_time = span.widened(SAME_AGE, SAME_AGE).holds(streaks[*at].first().time);
        let is_hit = nothing_starts && (!cleared.is_empty() || scene.runs.was_well(&streaks[*at]));
        match cleared.contains(at) {
            true => nothing_starts || is_repeated(at) || fails_alike(*at, &cleared) || cause(*at).is_none(),
            false => is_in_time && (is_hit || fails_alike(*at, &cleared)),
        }
    });
    let cleared: Vec<_> = cleared.into_iter().filter(|at| members.contains(at)).collect();
    let nodes: BTreeSet<_> = members.iter().flat_map(|at| &streaks[*at].nodes).collect();
    let is_shown_by_one = |at: &usize| {
        // Without a version, a new one that fails looks the same. Two nodes of three can fail by chance.
        is_repeated(at)
            && streaks[*at].version.is_some()
            && (is_one_node || well[at].len() > 1 && !matches!(place, Place::Nodes(_)))
    };
    let is_shown_by_several = jobs(&cleared) > 1
        && (nothing_starts || cleared.iter().any(|at| is_repeated(at) || fails_alike(*at, &cleared)));
    let is_shown = is_shown_by_several || cleared.iter().any(is_shown_by_one);
    let is_compared = !cleared.is_empty()
        || scene.started_well(span).any(|sound| scene.is_in(place, sound.alloc, sound.span.start) == Some(false));
    let is_swept = jobs(&members) >= MANY_JOBS && nothing_starts && (is_compared || is_one_node);
    if !is_shown && !is_swept || nodes.len() < 2 && !is_one_node {
        return None;
    }
    let rival = cleared.first().and_then(|at| scene.traits(&streaks[*at], &well[at]).find(|other| other != place));
    let cleared = cleared.into_iter().map(|at| (at, well[&at].clone())).collect();
    Some(Contrast { place: place.clone(), streaks: members, cleared, nothing_starts, is_compared, rival })
}
