//! Links what is left to its cause: outages, allocations that found no node, and deployments that could not succeed.

use nforensics_parsers::time::{MINUTE, Nanos, SECOND};
use rustc_hash::FxHashMap;

use super::forest::{Item, Via};
use super::span::{Span, bursts};
use super::streaks::{JobName, LULL, address, job_of};
use super::{BLOCKED, BLOCKED_LEAD, Blame, Links, Scene, ineligible, machines};
use crate::catalog::Scope;
use crate::history::Alloc;
use crate::model::Component;

const SLACK: Nanos = 30 * SECOND;
/// The rules that report a result of whatever else is wrong with their job.
const RESULTS: [&str; 9] = [
    "deployment-failed",
    "deployment-stalled",
    "alloc-not-replaced",
    "auto-revert-loop",
    "reschedule-storm",
    "promote-refused",
    "promote-terminal-deployment",
    "alloc-failed",
    "invariant-broken",
];

struct Followers<'f, 's, 'h> {
    scene: &'f Scene<'s, 'h>,
    links: &'f mut Links<'h>,
    /// The finding about the node of each allocation that went down with it.
    lost_with: FxHashMap<usize, usize>,
    preemptions: FxHashMap<JobName<'h>, Item>,
}

pub(super) fn link<'h>(scene: &Scene<'_, 'h>, links: &mut Links<'h>) {
    let of_node = |(.., at): (_, _, usize)| scene.found[at].1.allocs.iter().map(move |alloc| (address(alloc), at));
    let lost_with = machines::downs(scene).flat_map(of_node).collect();
    let mut followers = Followers { scene, links, lost_with, preemptions: FxHashMap::default() };
    let of_machines: Vec<_> = scene
        .alarms()
        .filter(|at| machines::scope(&scene.found[*at]) == Scope::Node && scene.found[*at].1.subject.alloc.is_none())
        .collect();
    for at in scene.alarms().filter(|at| scene.found[*at].0.id == BLOCKED) {
        followers.link_blocked(at, &of_machines);
    }
    ineligible::link(scene, followers.links);
    (0..scene.outages.len()).for_each(|at| followers.link_outage(at));
    let mut outages_of_job = FxHashMap::<_, Vec<_>>::default();
    scene
        .outages
        .iter()
        .enumerate()
        .for_each(|(at, outage)| outages_of_job.entry(scene.job(outage.job)).or_default().push(at));
    for at in scene.alarms() {
        followers.link_result(
            at,
            scene.job_of_finding(at).and_then(|job| outages_of_job.get(&job)).map_or(&[], Vec::as_slice),
        );
    }
    followers.merge_repeats();
}

impl<'h> Followers<'_, '_, 'h> {
    /// What took an allocation from its node, if that was not its own job.
    fn displacer(&mut self, alloc: &'h Alloc<'h>) -> Option<Item> {
        let (scene, links) = (self.scene, &mut *self.links);
        if let Some(down) = self.lost_with.get(&address(alloc)) {
            return Some(Item::Finding(*down));
        }
        if let Some(job) = alloc.evicted_by.and_then(|id| job_of(scene.history, scene.history.alloc(id)?)) {
            return Some(*self.preemptions.entry(job).or_insert_with(|| links.suspect(Blame::Preemption(job))));
        }
        Some(links.suspect_change(scene.drain_of(alloc)?))
    }

    fn link_blocked(&mut self, at: usize, of_machines: &[usize]) {
        let (scene, item) = (self.scene, Item::Finding(at));
        let (of, finding) = &scene.found[at];
        // What fitted no node before it was displaced has a fault of its own.
        let was_displaced_first = |alloc: &&&Alloc<'h>| {
            let displaced = alloc.stop_order().and_then(|order| order.time);
            !finding.time.zip(displaced).is_some_and(|(blocked, time)| blocked.plus(BLOCKED_LEAD).surely_before(time))
        };
        if let Some(displacer) =
            finding.allocs.iter().filter(was_displaced_first).find_map(|alloc| self.displacer(alloc))
        {
            self.links.forest.link(item, displacer, Via::Alloc);
        }
        let (Some(cause), Some(span)) = (of.causes.first(), scene.span(at)) else { return };
        let spec = finding.subject.job.and_then(|id| scene.history.job(finding.subject.namespace, id)?.newest_spec());
        let explains = |other: &&usize| {
            let found @ (of_other, fault) = &scene.found[**other];
            let node = fault.subject.node_id.and_then(|id| scene.history.node(id));
            let is_wanted = || {
                let datacenter = node.and_then(|node| node.latest().value.state.datacenter.as_deref());
                spec.zip(datacenter).is_some_and(|(spec, own)| spec.datacenters.iter().any(|it| it == "*" || it == own))
            };
            let is_named =
                || fault.subject.node_name.is_some_and(|name| cause.record.text().contains(&format!("= {name}\"")));
            // The servers know nothing of a client that cannot register, so it may be the node that would fit.
            let is_stranger = || {
                machines::cuts_off(machines::component_of(found))
                    && node.is_none_or(|node| node.name != fault.subject.node_name)
            };
            let is_apt = match (&*cause.hit.row.id, of_other.id) {
                ("driver-missing", rule) => rule == "node-driver-unhealthy",
                ("scheduler-no-nodes", machines::NODE_DOWN) => is_wanted(),
                ("scheduler-constraint", machines::NODE_DOWN) => is_named(),
                ("scheduler-no-nodes" | "scheduler-constraint", _) => of_other.row.is_some() && is_stranger(),
                _ => {
                    cause.hit.component != Component::Scheduler
                        && machines::component_of(found) == Some(cause.hit.component)
                }
            };
            is_apt && scene.span(**other).is_some_and(|fault| fault.widened(SLACK, MINUTE).holds(span.start))
        };
        if let Some(fault) = of_machines.iter().find(explains) {
            self.links.forest.link(item, Item::Finding(*fault), Via::Node);
        }
    }

    fn link_outage(&mut self, at: usize) {
        let (scene, outage) = (self.scene, &self.scene.outages[at]);
        let span = Span { start: outage.start, end: outage.end };
        let allocs = || outage.allocs.iter().map(|at| &scene.history.allocs[*at]);
        let failed = |alloc| {
            scene.runs.streak_of(alloc, None, span.start).filter(|(time, _)| span.widened(SLACK, 0).holds(*time))
        };
        let mut alarms = scene.alarms_of_job.get(&scene.job(outage.job)).into_iter().flatten();
        let is_during = |at: &&usize| {
            let (of, finding) = &scene.found[**at];
            let is_of_it = finding.subject.group.is_none_or(|group| group == outage.group)
                && (of.id == BLOCKED
                    || finding.concerned().any(|own| allocs().any(|alloc| address(alloc) == address(own))));
            is_of_it
                && of.id != "invariant-broken"
                && scene.span(**at).is_some_and(|found| found.meets(span, 5 * SECOND))
        };
        // A drain or an eviction alone takes a group down only for a moment. What kept it down is the cause.
        let lost = allocs().find_map(|alloc| self.lost_with.get(&address(alloc))).map(|down| Item::Finding(*down));
        let cause = (lost.or_else(|| allocs().find_map(failed).map(|(_, streak)| Item::Streak(streak))))
            .or_else(|| alarms.find(is_during).map(|at| Item::Finding(*at)))
            .or_else(|| allocs().find_map(|alloc| self.displacer(alloc)));
        cause.into_iter().for_each(|cause| _ = self.links.forest.link(Item::Outage(at), cause, None));
    }

    fn link_result(&mut self, at: usize, outages: &[usize]) {
        let (scene, item) = (self.scene, Item::Finding(at));
        let (of, finding) = &scene.found[at];
        let is_result = RESULTS.contains(&of.id);
        if !self.links.forest.is_top(item) || !is_result && !matches!(of.id, "poststop-skipped" | "task-outlives-alloc")
        {
            return;
        }
        if let Some(down) = finding.concerned().find_map(|alloc| self.lost_with.get(&address(alloc))) {
            self.links.forest.link(item, Item::Finding(*down), Via::Alloc);
        }
        let Some(span) = scene.span(at).filter(|_| is_result) else { return };
        let outages = outages
            .iter()
            .map(|at| (Span { start: scene.outages[*at].start, end: scene.outages[*at].end }, Item::Outage(*at)));
        let outages = outages.filter(|(_, outage)| !self.links.forest.is_top(*outage));
        let alarms = scene.job_of_finding(at).and_then(|job| scene.alarms_of_job.get(&job)).into_iter().flatten();
        let alarms = alarms.filter(|other| {
            let (of_other, cause) = &scene.found[**other];
            let is_of_its_version =
                cause.subject.job_version.zip(finding.subject.job_version).is_none_or(|(a, b)| a == b);
            is_of_its_version && (of_other.id == BLOCKED || super::is_about_failure(&scene.found[**other]))
        });
        let alarms = alarms.filter_map(|other| Some((scene.span(*other)?, Item::Finding(*other))));
        let mut earlier: Vec<_> =
            alarms.chain(outages).filter(|(cause, _)| cause.widened(2 * SECOND, MINUTE).holds(span.start)).collect();
        earlier.sort_by_key(|(cause, _)| std::cmp::Reverse(cause.start));
        _ = earlier.into_iter().any(|(_, cause)| self.links.forest.link(item, cause, Via::Job));
    }

    /// One bug of Nomad's, one lack of room and one setting of a job are each one problem, however often they show.
    fn merge_repeats(&mut self) {
        let (scene, forest) = (self.scene, &mut self.links.forest);
        let tops = scene.alarms().filter(|at| forest.is_top(Item::Finding(*at)));
        let keyed = tops.filter(|at| machines::scope(&scene.found[*at]) == Scope::Task).map(|at| {
            let found @ (of, finding) = &scene.found[at];
            let obstacle = of.causes.first().filter(|_| of.id == BLOCKED).map(|cause| cause.record.text());
            let is_shared = obstacle.is_some() || machines::component_of(found) == Some(Component::Nomad);
            let owner = match machines::node_key(found) {
                Some(node) => (Some((None, node)), None),
                None if is_shared => (None, None),
                None => (scene.job_of_finding(at), finding.subject.task.filter(|_| finding.subject.job.is_none())),
            };
            let span = scene.span(at).filter(|_| obstacle.is_some());
            ((of.id, &finding.cause, owner, obstacle), span, Item::Finding(at))
        });
        for group in bursts(keyed.collect(), LULL) {
            forest.merge(group, |top| top);
        }
    }
}
