//! A blame by comparison, in words.

use std::collections::BTreeSet;

use super::super::{evidence, owned};
use super::Telling;
use super::blame::{Verdict, logs_command, node_label, root_cause, work_label};
use crate::diagnosis::problems::{Contrast, Place, count_jobs, node_of};
use crate::history::Alloc;
use crate::model::{Component, RootCause};
use crate::words::{count, list, short_id};

impl<'h> Telling<'_, 'h> {
    fn nodes_of(self, allocs: impl Iterator<Item = &'h Alloc<'h>>) -> BTreeSet<String> {
        let history = self.scene.history;
        let label = |alloc: &Alloc<'h>| {
            node_label(alloc.node_id, alloc.node_name.or(node_of(history, alloc).filter(|_| alloc.node_id.is_none())))
        };
        allocs.map(label).collect()
    }

    pub(super) fn of_outside(self) -> Verdict {
        let jobs = count_jobs(self.root_streaks());
        let nodes = BTreeSet::from_iter(self.root_streaks().flat_map(|streak| &streak.nodes)).len();
        let first = self.root_streaks().min_by_key(|streak| streak.first().time);
        let logs = first.map(|streak| format!(": {}", logs_command(streak)));
        Verdict {
            what: format!("{} began to fail together, in the same way", count(jobs, "job")),
            compared: vec![format!("They ran well before, and failed on {}.", count(nodes, "node"))],
            undecided: Some("They probably need something that no job names, such as a database or DNS. To tell, compare their errors.".into()),
            action: format!("read why a task exits{}", logs.unwrap_or_default()),
            ..Verdict::default()
        }
    }

    pub(super) fn of_place(self, contrast: &Contrast<'h>) -> Verdict {
        let all = &self.scene.runs.streaks;
        let streaks = || contrast.streaks.iter().map(|at| &all[*at]);
        let first = all[contrast.streaks[0]].first();
        let nodes = self.nodes_of(streaks().flat_map(|streak| &streak.failures).map(|failure| failure.alloc));
        let name = place_name(&contrast.place, &nodes);
        let noun = if streaks().all(|streak| streak.work.job().is_some()) { "job" } else { "kind of task" };
        let jobs = count_jobs(streaks());
        let jobs = count(jobs, noun).replace("kind of tasks", "kinds of task");
        let allocs = count(streaks().map(|streak| streak.allocs).sum::<usize>(), "allocation");
        let others = if contrast.nothing_starts {
            "None that started there since then ran well."
        } else {
            "Other jobs start well there."
        };
        let mut compared = vec![format!("{allocs} of {jobs} failed there. {others}")];
        let well = self.nodes_of(contrast.cleared.iter().flat_map(|(_, well)| well).copied());
        let cleared = contrast.cleared.iter().map(|(at, _)| work_label(&all[*at]));
        let cleared =
            BTreeSet::from_iter(cleared.map(|label| label.strip_prefix("job ").map_or(label.clone(), Into::into)));
        compared.extend(match cleared.len() {
            0 => contrast.is_compared.then(|| "Other allocations started well elsewhere.".into()),
            1 => Some(format!("On {}, {} runs well.", list(well, 3), list(cleared, 3))),
            _ => Some(format!("On {}, {} run well.", list(well, 3), list(cleared, 3))),
        });
        if !contrast.is_compared {
            return Verdict {
                what: format!("{jobs} began to fail together on {name}"),
                compared,
                undecided: Some("The fault may be that node's, or that of something which the jobs share. To tell, run one of the jobs on another node, and add its evidence.".into()),
                action: "find what changed on that node, and what the jobs have in common".into(),
                ..Verdict::default()
            };
        }
        let node = Some(first.alloc).filter(|_| matches!(&contrast.place, Place::Nodes(nodes) if nodes.len() == 1));
        let id = first.alloc.node_id.map_or("NODE", short_id);
        let (kind, component, action) = match contrast.place {
            Place::Nodes(_) if node.is_some() => ("bad-node", Component::Node, format!("keep new work off it, then find what changed there: nomad node eligibility -disable {id}")),
            Place::Nodes(_) => ("bad-node", Component::Node, format!("keep new work off each of them, then find what they share: nomad node eligibility -disable {id}")),
            Place::Datacenter(_) => ("bad-datacenter", Component::Node, "check what its nodes share: their network, their image and the services that they reach".into()),
            Place::Release(_) => ("bad-release", Component::Nomad, "read the upgrade notes of that release. Go back to the other release on one node, and see whether tasks run there".into()),
            Place::Driver(driver) => ("bad-driver", if driver == "docker" { Component::Docker } else { Component::Driver }, format!("check the driver and its settings on the nodes: nomad node status -verbose {id}")),
        };
        let cause = RootCause {
            node_id: owned(node.and_then(|alloc| alloc.node_id)),
            node_name: owned(node.and_then(|alloc| alloc.node_name)),
            evidence: vec![evidence(&first.source, "")],
            ..root_cause(kind, component, "Tasks fail there, and run well elsewhere")
        };
        let is_plural = matches!(contrast.place, Place::Nodes(_)) && node.is_none();
        // The release may be sound, and ask for a change of the jobs or the hosts.
        let what = match contrast.place {
            Place::Release(_) => format!("tasks fail only on {name}"),
            _ => format!("{name} {} probably broken", if is_plural { "are" } else { "is" }),
        };
        Verdict {
            what,
            cause: Some(self.quoting(cause, self.best_cause())),
            compared,
            undecided: contrast.rival.as_ref().map(|rival| {
                let rival = place_name(rival, &nodes);
                format!("Only the failing allocations are on {rival}, which may be at fault instead. To tell, run one of the jobs on another node of {rival}.")
            }),
            action,
            is_proven: false,
        }
    }
}

fn place_name(place: &Place<'_>, nodes: &BTreeSet<String>) -> String {
    match place {
        Place::Nodes(_) => list(nodes, 3),
        Place::Datacenter(name) => format!("datacenter {name}"),
        Place::Release(version) => format!("Nomad {version}"),
        Place::Driver(name) => format!("the {name} driver"),
    }
}
