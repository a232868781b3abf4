//! What is left is a job's own fault. This says whether it is that of a new version.

use nforensics_parsers::time::{MINUTE, SECOND};

use super::forest::Item;
use super::span::{Span, bursts};
use super::streaks::{LULL, Streak, node_of};
use super::{Blame, Links, Scene};
use crate::history::{Alloc, Changed, Dependency};
use crate::model::Component;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Suspicion {
    /// It fails since it was submitted. `is_alone` if it ran on one node, on which nothing else has started well since.
    Version { is_alone: bool },
    /// `is_alone` if it failed on one node, on which nothing else ran well meanwhile.
    Job { is_alone: bool },
    /// The same version runs well on another node, and that is all that is known.
    JobOrNode,
    /// It ran well on other nodes before. It fails on its present one, where nothing else ran meanwhile.
    ChangeOrNode,
    /// It began when a node went down, and nothing says what the task needs.
    JobOrOther { finding: usize },
    /// It began together with this other streak, and nothing says what the two need.
    JobOrShared { streak: usize },
    /// It fails since a new version, in a step that this version did not change.
    Unchanged,
    /// It needs the job at this position, and nothing shows that that one ran.
    JobOrProvider { job: usize },
    /// It needs the Nomad service of this dependency, and no known job registers that.
    JobOrService { dependency: usize },
    /// It began before the event stream did, or just after, so its cause may not be in the evidence. `is_named` if its
    /// own error is known, which a fault of its one node may have brought about.
    Unseen { is_named: bool },
}

/// Whether the streak's version never ran well, and began to fail soon after it replaced another.
pub(super) fn is_new<'h>(scene: &Scene<'_, 'h>, streak: &Streak<'h>) -> bool {
    let (Some(version @ 1..), Some(job)) = (streak.version, streak.work.job()) else { return false };
    let peers = scene.runs.peers(streak);
    let lead = Span::at(streak.first().time).widened(LULL, 0);
    let mut changes = scene.changes_of_job(job).iter().map(|at| &scene.changes[*at]);
    let submitted =
        changes.find(|change| matches!(change.what, Changed::JobVersion { version: it, .. } if it == version));
    let is_fresh = match submitted.and_then(|change| change.time) {
        Some(time) => lead.widened(0, 5 * SECOND).holds(time),
        None => {
            peers.clone().any(|sound| sound.alloc.job_version.is_some_and(|old| old < version))
                && streak.first().alloc.first_time().is_some_and(|placed| lead.holds(placed))
        }
    };
    is_fresh && peers.into_iter().all(|sound| sound.alloc.job_version != Some(version))
}

/// Joins the streaks that are one fault of one job.
pub(super) fn link<'h>(scene: &Scene<'_, 'h>, links: &mut Links<'h>) {
    let streaks = &scene.runs.streaks;
    let all = || streaks.iter().enumerate();
    // A version that fails as the one before it did, and at the same time, has that one's fault.
    let alike = all().map(|(at, streak)| ((streak.work, streak.task, streak.way), Some(streak.span()), at));
    for mut group in bursts(alike.collect(), 30 * SECOND) {
        group.sort_by_key(|at| streaks[*at].version);
        let is_elsewhere = |at: usize| match links.forest.top(Item::Streak(group[0])) {
            Item::Suspect(suspect) => {
                matches!(links.suspects[suspect], Blame::Place(_)) && streaks[at].nodes != streaks[group[0]].nodes
            }
            _ => false,
        };
        let later: Vec<_> = group
            .iter()
            .copied()
            .filter(|at| streaks[*at].version > streaks[group[0]].version && !is_elsewhere(*at))
            .collect();
        later.into_iter().for_each(|at| _ = links.forest.link(Item::Streak(at), Item::Streak(group[0]), None));
    }
    let is_own = |links: &Links<'h>, at: usize| {
        matches!(links.forest.top(Item::Streak(at)), Item::Streak(_)) && links.forest.is_top(Item::Streak(at))
    };
    let own: Vec<_> = all().filter(|(at, _)| is_own(links, *at)).collect();
    let again = own.iter().map(|(at, streak)| ((streak.work, streak.task, streak.version, streak.way), None, *at));
    let known = own.iter().filter(|(_, streak)| streak.work.job().is_some());
    let at_once = known.map(|(at, streak)| ((streak.work.owner(), streak.version), Some(streak.span()), *at));
    for group in bursts(again.collect(), 0).into_iter().chain(bursts(at_once.collect(), MINUTE)) {
        let has_findings = &links.findings_of_streak;
        let rank = |top| {
            if let Item::Streak(at) = top {
                Some((!has_findings.contains_key(&at), streaks[at].first().time))
            } else {
                None
            }
        };
        links.forest.merge(group.into_iter().map(Item::Streak), rank);
    }
}

pub(super) fn suspicion<'h>(scene: &Scene<'_, 'h>, links: &Links<'h>, at: usize) -> Suspicion {
    let streak = &scene.runs.streaks[at];
    let (span, cause) = (streak.span(), scene.own_cause(links, at));
    let is_named = cause.is_some();
    let only_node = if let [node] = streak.nodes[..] { Some(node).filter(|_| !is_named) } else { None };
    let runs_well = |node| scene.runs.sound_on(node).any(|sound| sound.span.meets(span, 0));
    let is_untried = |node| {
        let mut peers = scene.runs.peers(streak).map(|sound| node_of(scene.history, sound.alloc)).peekable();
        peers.peek().is_some() && peers.all(|own| own != Some(node)) && !runs_well(node)
    };
    let is_cleared = streak.version.is_some() && !scene.well_elsewhere(streak).is_empty();
    if !is_cleared && only_node.is_some_and(is_untried) {
        return Suspicion::ChangeOrNode;
    }
    if is_new(scene, streak) {
        if cause.is_some_and(|cause| leaves(scene, streak, cause.hit.component)) {
            return Suspicion::Unchanged;
        }
        let lately = Span { end: None, ..span }.widened(5 * SECOND, 0);
        let starts_well = |node| scene.runs.sound_on(node).any(|sound| lately.holds(sound.span.start));
        return Suspicion::Version { is_alone: only_node.is_some_and(|node| !starts_well(node)) };
    }
    if only_node.is_some() && is_cleared {
        return Suspicion::JobOrNode;
    }
    if !is_named && let Some(job) = unseen_provider(scene, streak) {
        return Suspicion::JobOrProvider { job };
    } else if !is_named && let Some((dependency, _)) = needs_of(scene, streak).find(|(_, it)| it.has_no_provider) {
        return Suspicion::JobOrService { dependency };
    } else if (!is_named || streak.nodes.len() == 1)
        && scene.history.stream_starts_too_late(streak.first().alloc, span.start)
    {
        return Suspicion::Unseen { is_named };
    }
    let is_unknown = !is_named && streak.first().alloc.spec().is_none();
    let is_shared = |other: &usize| {
        let its = &scene.runs.streaks[*other];
        its.work.owner() != streak.work.owner() && scene.own_cause(links, *other).is_none()
    };
    if is_unknown && let Some(finding) = scene.node_down_at(span.start) {
        Suspicion::JobOrOther { finding }
    } else if is_unknown && let Some(streak) = scene.runs.begun_near(span.start, 10 * SECOND).find(is_shared) {
        Suspicion::JobOrShared { streak }
    } else {
        Suspicion::Job { is_alone: only_node.is_some_and(|node| !runs_well(node)) }
    }
}

/// Whether the streak's version changed none of the fields that the step of this component reads.
fn leaves<'h>(scene: &Scene<'_, 'h>, streak: &Streak<'h>, component: Component) -> bool {
    // `Env` and `Meta` can be part of any address or path.
    let read: &[&str] = match component {
        Component::Artifact => &["Artifact", "Env", "Meta"],
        Component::Template | Component::Vault => &["Template", "Vault", "Consul", "Identit", "Env", "Meta"],
        _ => return false,
    };
    let is_read = |field: &String| read.iter().any(|part| field.contains(part));
    scene.fields_changed_for(streak).is_some_and(|fields| !fields.is_empty() && !fields.iter().any(is_read))
}

impl<'h> Scene<'_, 'h> {
    /// The fields that the streak's job version changed.
    pub fn fields_changed_for(&self, streak: &Streak<'h>) -> Option<&[String]> {
        match &self.changes[self.submission(streak.work.job()?, streak.version?)?].what {
            Changed::JobVersion { fields, .. } => Some(fields),
            _ => None,
        }
    }
}

fn needs_of<'s, 'h>(
    scene: &'s Scene<'_, 'h>,
    streak: &Streak<'h>,
) -> impl Iterator<Item = (usize, &'s Dependency<'h>)> {
    let alloc = streak.first().alloc;
    let own = alloc.job_id.and_then(|id| scene.history.job_position(alloc.namespace, id));
    let first = scene.dependencies.partition_point(|needed| Some(needed.job) < own);
    let of_job = (first..).zip(&scene.dependencies[first..]).take_while(move |(_, needed)| Some(needed.job) == own);
    of_job.filter(move |(_, needed)| Some(needed.group) == alloc.group && needed.concerns(alloc))
}

fn unseen_provider<'h>(scene: &Scene<'_, 'h>, streak: &Streak<'h>) -> Option<usize> {
    let (history, first) = (scene.history, streak.first());
    let was_there = |alloc: &Alloc<'_>| {
        alloc.first_time().is_none_or(|placed| !first.time.surely_before(placed))
            && alloc.end_time().is_none_or(|end| !end.surely_before(first.time))
    };
    let ran = |job: &usize| history.allocs_at(&history.jobs[*job].allocs).any(was_there);
    let mut needs = needs_of(scene, streak).filter(|(_, needed)| !needed.providers.iter().any(ran));
    needs.find_map(|(_, needed)| needed.providers.first().copied())
}
