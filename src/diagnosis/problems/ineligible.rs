//! Work that finds no node, since the nodes on which it ran were made ineligible.

use std::collections::{BTreeMap, BTreeSet};

use nforensics_parsers::time::{MINUTE, Time};

use super::forest::{Item, Via};
use super::span::{Span, bursts};
use super::{BLOCKED, Blame, Links, Scene};
use crate::history::{Alloc, Changed};
use crate::model::Component;

/// Parts of the names of the fields that decide where a group fits.
const OF_PLACEMENT: [&str; 8] =
    ["Constraint", "Datacenters", "NodePool", "Resources", "Count", "Volume", "Network", "Driver"];

pub(super) fn link<'h>(scene: &Scene<'_, 'h>, links: &mut Links<'h>) {
    let is_open = |at: &usize| scene.found[*at].0.id == BLOCKED && links.forest.is_top(Item::Finding(*at));
    let mut blocked_by = BTreeMap::<_, Vec<_>>::new();
    for at in scene.alarms().filter(is_open) {
        closings(scene, at).into_iter().flatten().for_each(|change| blocked_by.entry(change).or_default().push(at));
    }
    let changes = blocked_by.keys().map(|at| ((), scene.changes[*at].time.map(Span::at), *at));
    for together in bursts(changes.collect(), MINUTE) {
        let suspect = links.suspect(Blame::Ineligible(together.clone()));
        for at in together.iter().flat_map(|change| &blocked_by[change]) {
            links.forest.link(Item::Finding(*at), suspect, Via::Node);
        }
    }
}

/// The changes that made a node ineligible on which the blocked group would still fit.
fn closings<'h>(scene: &Scene<'_, 'h>, at: usize) -> Option<BTreeSet<usize>> {
    let ((of, finding), history) = (&scene.found[at], scene.history);
    of.causes.first().filter(|cause| cause.hit.component == Component::Scheduler)?;
    let (job, blocked) = (history.job(finding.subject.namespace, finding.subject.job?)?, scene.span(at)?.start);
    let moves = scene.changes_of_job(scene.job_of_finding(at)?).iter().map(|at| &scene.changes[*at]).filter(|change| {
        match &change.what {
            Changed::JobVersion { fields, .. } => {
                fields.is_empty() || fields.iter().any(|field| OF_PLACEMENT.iter().any(|part| field.contains(part)))
            }
            other => matches!(other, Changed::Scale { .. }),
        }
    });
    // An allocation that was placed before the job asked for something else shows nothing.
    let asked = moves.filter_map(|change| change.time).filter(|time| !blocked.surely_before(*time)).max();
    let did_fit = |alloc: &&Alloc<'h>| {
        finding.subject.group.is_none_or(|group| alloc.group == Some(group)) && alloc.created >= asked
    };
    let nodes: BTreeSet<_> = history.allocs_at(&job.allocs).filter(did_fit).filter_map(|alloc| alloc.node_id).collect();
    Some(nodes.into_iter().filter_map(|node| closing(scene, node, blocked)).collect())
}

fn closing(scene: &Scene<'_, '_>, node: &str, before: Time) -> Option<usize> {
    let decides = |at: &usize| {
        let change = &scene.changes[*at];
        matches!(change.what, Changed::Eligibility(_) | Changed::DrainCancelled | Changed::NodeDown)
            && change.time.is_some_and(|time| time <= before)
    };
    let last = scene.changes_of_node(node).iter().copied().rfind(decides);
    last.filter(|at| scene.changes[*at].what == Changed::Eligibility(false))
}
