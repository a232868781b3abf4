//! Links each finding to the one that its rule or row names as a cause.

use std::ptr;

use nforensics_parsers::time::{MINUTE, Nanos, SECOND, Time};
use rustc_hash::FxHashMap;

use super::{Found, problems};
use crate::catalog::Scope;
use crate::model::Severity;
use crate::rules::{self, Finding};

/// Clocks differ, and Nomad records some effects before their causes.
const SLACK: Nanos = 30 * SECOND;
/// How long after its end a cause can still have an effect, unless a row says otherwise.
const WITHIN: Nanos = 10 * MINUTE;

/// What a cause and its effect have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Via<'h> {
    Alloc(usize),
    Deployment(&'h str),
    Node(&'h str),
    Cluster,
}

impl Via<'_> {
    fn is_close(self) -> bool {
        matches!(self, Self::Alloc(_) | Self::Deployment(_))
    }
}

/// For each finding, the one that caused it: the first in its `caused_by` that shares a subject with it and came before it.
pub(super) fn edges(found: &[Found<'_>]) -> Vec<Option<(usize, problems::Via)>> {
    let mut sharing = FxHashMap::<_, Vec<_>>::default();
    for (at, cause) in found.iter().enumerate().filter(|(_, (_, finding))| finding.severity > Severity::Info) {
        reach(cause).for_each(|via| sharing.entry((cause.0.id, via)).or_default().push(at));
    }
    let edge = |effect: &Found<'_>| {
        let exposure = || subjects(&effect.1).chain(nodes(&effect.1)).chain([Via::Cluster]);
        let keys = effect.0.caused_by.iter().flat_map(|id| exposure().map(|via| (*id, via)));
        // A rule lists the allocations that it concerns, so another rule's finding on the same node is a coincidence.
        let keys = keys.filter(|(id, via)| via.is_close() || effect.0.row.is_some() || rules::named(id).is_none());
        let mut pairs = keys.flat_map(|key| sharing.get(&key).into_iter().flatten().map(move |at| (*at, key.1)));
        let (cause, via) = pairs.find(|(at, via)| leads_to(&found[*at], effect, *via))?;
        Some(match via {
            Via::Alloc(_) => (cause, problems::Via::Alloc),
            Via::Deployment(_) => (cause, problems::Via::Deployment),
            Via::Node(_) => (cause, problems::Via::Node),
            Via::Cluster => (cause, problems::Via::Cluster),
        })
    };
    found.iter().map(edge).collect()
}

/// A row's finding can follow from a cause that only explains other findings on its node, and so is no incident. An agent
/// that is out of open files says that it cannot reach Docker.
pub(super) fn put_deeper_causes_first(found: &mut [Found<'_>]) {
    let mut on_node = FxHashMap::<_, Vec<_>>::default();
    for (of, finding) in found.iter().filter(|(of, _)| of.row.is_none()) {
        for cause in of.causes.iter().filter(|cause| cause.is_proven && cause.hit.row.scope == Scope::Node) {
            nodes(finding).for_each(|node| on_node.entry((&*cause.hit.row.id, node)).or_default().push(cause.clone()));
        }
    }
    for (of, finding) in found {
        let Some((row, began)) = of.row.zip(times(finding).min()) else { continue };
        let is_in_time =
            |time: Time| !began.plus(SLACK).surely_before(time) && !time.plus(row.within).surely_before(began);
        let deeper = (of.caused_by.iter())
            .flat_map(|id| nodes(finding).filter_map(|node| on_node.get(&(*id, node))).flatten())
            .find(|cause| cause.record.time.is_some_and(is_in_time))
            .cloned();
        if let Some(deeper) = deeper {
            of.causes.insert(0, deeper);
            of.causes.iter_mut().for_each(|cause| cause.is_proven = false);
        }
    }
}

fn subjects<'h>(finding: &Finding<'h>) -> impl Iterator<Item = Via<'h>> {
    let allocs = finding.concerned().map(|alloc| Via::Alloc(ptr::from_ref(alloc).addr()));
    allocs.chain(finding.subject.deployment_id.map(Via::Deployment))
}

fn nodes<'h>(finding: &Finding<'h>) -> impl Iterator<Item = Via<'h>> {
    [finding.subject.node_id, finding.subject.node_name].into_iter().flatten().map(Via::Node)
}

/// What a finding can be a cause for. That of a rule is about a node or the cluster if it names no job.
fn reach<'h>((of, finding): &Found<'h>) -> impl Iterator<Item = Via<'h>> {
    let names_work = finding.subject.job.is_some() || finding.subject.alloc.is_some();
    let scope = match of.row {
        Some(row) => row.scope,
        None if names_work => Scope::Task,
        None if nodes(finding).next().is_some() => Scope::Node,
        None => Scope::Cluster,
    };
    let nodes = nodes(finding).filter(move |_| scope == Scope::Node);
    subjects(finding).chain(nodes).chain((scope == Scope::Cluster).then_some(Via::Cluster))
}

fn leads_to((of_cause, cause): &Found<'_>, (of_effect, effect): &Found<'_>, via: Via<'_>) -> bool {
    let is_close = via.is_close();
    // What happened to one task explains nothing about another.
    if is_close && cause.subject.task.zip(effect.subject.task).is_some_and(|(one, other)| one != other) {
        return false;
    }
    // A time that is unknown rules nothing out.
    let Some(began) = times(effect).min() else { return true };
    let slack = if (of_cause.id, of_effect.id) == (problems::NODE_DOWN, problems::BLOCKED) {
        problems::BLOCKED_LEAD
    } else {
        SLACK
    };
    let is_too_late = times(cause).min().is_some_and(|time| began.plus(slack).surely_before(time));
    // A deployment fails at its deadline, however long ago its allocations did.
    let is_still_held =
        cause.ongoing || is_close && (effect.subject.alloc.is_none() || of_effect.row.is_none() && has_ended(cause));
    let within = of_effect.row.map_or(WITHIN, |row| row.within);
    let is_long_over = times(cause).max().is_some_and(|ended| ended.plus(within).surely_before(began));
    !is_too_late && (is_still_held || !is_long_over)
}

/// An allocation that has ended stays so.
fn has_ended(finding: &Finding<'_>) -> bool {
    let ends_with_it = |last: Time| times(finding).any(|time| !time.plus(WITHIN).surely_before(last));
    finding.subject.alloc.is_some_and(|alloc| {
        alloc.client_status().is_some_and(|status| status.is_terminal()) && alloc.last_time().is_some_and(ends_with_it)
    })
}

fn times(finding: &Finding<'_>) -> impl Iterator<Item = Time> {
    [finding.time, finding.until].into_iter().chain(finding.also_at.iter().copied()).flatten()
}
