//! What ruled the nodes out for one group, and what helps.

use std::cmp::Reverse;

use nforensics_parsers::facts::{PlacementFailure, Text};

use crate::words::count;

/// How many reasons a sentence gives.
const MOST_NAMED: usize = 4;
/// Nomad does not test a node again that is like one which it has ruled out, and counts it under this name.
const LIKE_ANOTHER: &str = "computed class ineligible";

#[derive(Clone, Copy)]
pub(crate) enum Obstacle<'h> {
    Quota(&'h str),
    /// Each with the number of nodes, if that is known.
    Port(&'h str, Option<u32>),
    Resource(&'h str, Option<u32>),
    Filter(&'h str, Option<u32>),
    NoneEligible,
    /// A line that is not understood here.
    Remark(&'h str),
    NoneGiven,
}

/// The decisive one first; never empty. A node that ran out of something had passed every constraint.
pub(crate) fn obstacles(failure: &PlacementFailure) -> Vec<Obstacle<'_>> {
    fn most_first(reasons: &[(Text, u32)]) -> impl Iterator<Item = (&str, u32)> {
        let mut reasons: Vec<_> = reasons.iter().map(|(name, nodes)| (&**name, *nodes)).collect();
        reasons.sort_by_key(|(name, nodes)| (*name == LIKE_ANOTHER, Reverse(*nodes), *name));
        reasons.into_iter()
    }
    let known = |nodes: u32| (!failure.counts_masked).then_some(nodes);
    let exhausted = most_first(&failure.exhausted).map(|(name, nodes)| match nodes {
        0 => Obstacle::Quota(name),
        _ if name.contains("port collision") => Obstacle::Port(name, known(nodes)),
        _ => Obstacle::Resource(name, known(nodes)),
    });
    // Older facts files count the same nodes once by constraint and once by node class.
    let is_class = |name: &str| name.starts_with("class ");
    let has_constraint = failure.filtered.iter().any(|(name, _)| !is_class(name));
    let filtered = most_first(&failure.filtered)
        .filter(|(name, _)| !(has_constraint && is_class(name)))
        .map(|(name, nodes)| Obstacle::Filter(name, known(nodes)));
    let mut obstacles: Vec<_> = exhausted.chain(filtered).collect();
    if obstacles.is_empty() {
        obstacles.extend((failure.nodes_evaluated == Some(0)).then_some(Obstacle::NoneEligible));
        obstacles.extend(failure.remarks.iter().map(|remark| Obstacle::Remark(remark)));
    }
    if obstacles.is_empty() { vec![Obstacle::NoneGiven] } else { obstacles }
}

pub(super) fn why(obstacles: &[Obstacle<'_>]) -> String {
    let named = obstacles.iter().take(MOST_NAMED).map(|obstacle| obstacle.why());
    let more = obstacles.len().checked_sub(MOST_NAMED).filter(|more| *more > 0);
    named.chain(more.map(|more| count(more, "other reason"))).collect::<Vec<_>>().join("; ")
}

pub(crate) fn remedy(obstacles: &[Obstacle<'_>]) -> &'static str {
    let constraints = obstacles.iter().filter(|obstacle| obstacle.kind() == "constraint").count();
    match obstacles.first().unwrap_or(&Obstacle::NoneGiven) {
        Obstacle::Quota(_) => "raise the quota, or ask for less",
        Obstacle::Port(..) => "free the port, add a node or use a dynamic port",
        Obstacle::Resource(..) => "ask for less, or add capacity",
        filter @ Obstacle::Filter(..) => match filter.kind() {
            "driver" => "see why the task's driver is not healthy on the nodes (nomad node status -verbose NODE)",
            "volume" => "check that a node has the volume under that name, and that the volume is free to use",
            "device" => "check that a node has the device, and that its device plugin runs",
            "network" => "check that a node has the host network, or the CNI plugins for the group's network mode",
            "distinct" => "add a node, or lower the count: the allocations must not share a node or a property",
            "filter" => "compare the job's constraints and drivers with the nodes (nomad node status -verbose NODE)",
            // Each node is counted under the first constraint that it fails, so the counts do not show which is wrong.
            _ if constraints > 1 => {
                "find the constraint that no node meets, and correct it or add a node that meets it"
            }
            _ => "correct the constraint, or add a node that meets it",
        },
        Obstacle::NoneEligible => "check the job's datacenters and node pool, and add a node or make one eligible",
        Obstacle::Remark(_) => "compare what the group asks for with what the nodes have",
        Obstacle::NoneGiven => "look for a static port that another job holds",
    }
}

impl<'h> Obstacle<'h> {
    /// A word that stays the same while nodes come and go.
    pub fn kind(self) -> &'h str {
        match self {
            Self::Quota(_) => "quota",
            Self::Port(..) => "port",
            Self::Resource(name, _) => name.split(':').next().unwrap_or(name),
            Self::Filter(name, _) if name.contains("${") && !name.starts_with("distinct_") => "constraint",
            Self::Filter(LIKE_ANOTHER, _) => "filter",
            Self::Filter(name, _) => {
                let kinds = [
                    ("driver", "driver"),
                    ("volume", "volume"),
                    ("CSI", "volume"),
                    ("device", "device"),
                    ("network", "network"),
                    ("distinct_", "distinct"),
                ];
                kinds.into_iter().find(|(word, _)| name.contains(word)).map_or("filter", |(_, kind)| kind)
            }
            Self::NoneEligible => "no eligible node",
            Self::Remark(_) | Self::NoneGiven => "unknown",
        }
    }

    pub fn why(self) -> String {
        let nodes = |nodes: Option<u32>| nodes.map_or_else(|| "some nodes".into(), |nodes| count(nodes, "node"));
        match self {
            Self::Quota(quota) => format!("a quota is used up ({quota})"),
            Self::Port(port, on) => format!("a port is taken on {} ({port})", nodes(on)),
            Self::Resource(resource, on) => format!("{resource} is exhausted on {}", nodes(on)),
            Self::Filter(LIKE_ANOTHER, on) => format!("Nomad skipped {} like those that it had ruled out", nodes(on)),
            Self::Filter(constraint, on) => format!("the constraint \"{constraint}\" rules out {}", nodes(on)),
            Self::NoneEligible => "no node of its datacenters and node pool is ready and eligible".into(),
            Self::Remark(remark) => format!("Nomad says: {remark}"),
            Self::NoneGiven => "the evidence gives no reason".into(),
        }
    }
}
