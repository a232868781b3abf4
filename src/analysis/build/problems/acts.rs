//! A blame on what an operator or the scheduler did, in words.

use std::collections::BTreeSet;

use super::super::owned;
use super::Telling;
use super::blame::{Verdict, cited, node_label, of_job, root_cause};
use crate::diagnosis::Explanation;
use crate::diagnosis::problems::{BLOCKED, JobName};
use crate::history::{Changed, Wait};
use crate::model::{Component, RootCause};
use crate::words::{list, short_id};

impl<'t, 'h> Telling<'t, 'h> {
    pub(super) fn of_change(self, at: usize) -> Verdict {
        let change = &self.scene.changes[at];
        if let Some(job) = change.job.map(|job| self.scene.job(job)) {
            let again = format!("run job {} again, or change the jobs that need it", job.1);
            let (was, action) = match change.what {
                Changed::JobVersion { .. } => (
                    "updated, and none of its allocations was ready meanwhile",
                    format!("update job {} with a canary, or run several allocations and update one at a time", job.1),
                ),
                Changed::JobStop => ("stopped", again),
                _ => ("scaled to 0", again),
            };
            let cause = root_cause(change.what.kind(), Component::Job, format!("Other jobs need job {}", job.1));
            return Verdict {
                what: format!("job {} was {was}", job.1),
                cause: Some(cited(of_job(cause, Some(job)), &change.source)),
                action,
                ..Verdict::default()
            };
        }
        let blocked = self.blocked_cause();
        let mut waits = self.problem.outages.iter().flat_map(|at| &self.scene.outages[*at].recovery);
        let lacks_room = blocked.is_some() || waits.any(|(wait, _)| matches!(wait, Wait::Node));
        let fallback =
            if lacks_room { "Its allocations waited for another node" } else { "Its allocations had to move" };
        let summary = blocked.map_or_else(|| fallback.into(), |cause| cause.hit.summary());
        let cause =
            self.quoting(cited(root_cause(change.what.kind(), Component::Scheduler, summary), &change.source), blocked);
        let (node, id) = (node_label(change.node_id, change.node_name), change.node_id.map_or("NODE", short_id));
        Verdict {
            what: format!(
                "{node} was drained{}",
                if lacks_room { ", and no other node had room for its work" } else { "" }
            ),
            cause: Some(RootCause { node_id: owned(change.node_id), node_name: owned(change.node_name), ..cause }),
            action: match (lacks_room, self.extent().ongoing) {
                (true, true) => {
                    format!("add a node that fits, or let this one take work again: nomad node drain -disable {id}")
                }
                (true, false) => "before the next drain, make sure that other nodes have room for its work".into(),
                (false, _) => "run more than one allocation of each job that others need, on different nodes".into(),
            },
            is_proven: blocked.is_some(),
            ..Verdict::default()
        }
    }

    pub(super) fn of_withdrawal(self, at: usize, service: &str) -> Verdict {
        let change = &self.scene.changes[at];
        let (Some(job), Changed::JobVersion { version, .. }) = (self.acting_job(), &change.what) else {
            return self.of_change(at);
        };
        let cause = root_cause("service-withdrawn", Component::Job, format!("Other jobs need service {service}"));
        Verdict {
            what: format!("job {} v{version} no longer registers service {service}", job.1),
            cause: Some(RootCause { job_version: Some(*version), ..cited(of_job(cause, Some(job)), &change.source) }),
            action: format!("register service {service} again, or change the jobs that need it"),
            ..Verdict::default()
        }
    }

    pub(super) fn of_ineligible(self, changes: &[usize]) -> Verdict {
        let first = &self.scene.changes[changes[0]];
        let nodes = changes.iter().map(|at| &self.scene.changes[*at]);
        let nodes = BTreeSet::from_iter(nodes.map(|change| node_label(change.node_id, change.node_name)));
        let cause = root_cause(first.what.kind(), Component::Scheduler, "No eligible node fits");
        let cause = self.quoting(cited(cause, &first.source), self.blocked_cause());
        let only = Some(first).filter(|_| nodes.len() == 1);
        let (node_id, node_name) = (owned(only.and_then(|it| it.node_id)), owned(only.and_then(|it| it.node_name)));
        Verdict {
            what: format!("{} {} made ineligible", list(&nodes, 3), if only.is_some() { "was" } else { "were" }),
            cause: Some(RootCause { node_id, node_name, ..cause }),
            compared: vec!["The work ran there before, and asks for the same as then.".into()],
            action: format!(
                "add a node that fits, or make one eligible again: nomad node eligibility -enable {}",
                first.node_id.map_or("NODE", short_id)
            ),
            ..Verdict::default()
        }
    }

    /// Why the allocations that had to move found no node.
    fn blocked_cause(self) -> Option<&'t Explanation<'h>> {
        let found = self.problem.findings.iter().map(|at| &self.scene.found[*at].0);
        found.filter(|of| of.id == BLOCKED).find_map(|of| of.causes.first())
    }

    pub(super) fn of_preemption(self, job: JobName<'h>) -> Verdict {
        let Self { scene, problem, .. } = self;
        let of_findings = problem.findings.iter().flat_map(|at| scene.found[*at].1.allocs.iter().copied());
        let of_outages = problem.outages.iter().flat_map(|at| scene.history.allocs_at(&scene.outages[*at].allocs));
        let eviction = of_findings.chain(of_outages).find_map(|alloc| alloc.evicted_by.and(alloc.stop_order()));
        let blocked = self.blocked_cause();
        let summary = blocked.map_or_else(|| "Its priority is higher".into(), |cause| cause.hit.summary());
        let cause = of_job(root_cause("preemption", Component::Scheduler, summary), Some(job));
        let cause = eviction.iter().fold(cause, |cause, order| cited(cause, &order.source));
        Verdict {
            what: format!("job {} evicted work of a lower priority", job.1),
            cause: Some(self.quoting(cause, blocked)),
            action: format!("add capacity, or let job {} ask for less, or change the jobs' priorities", job.1),
            is_proven: true,
            ..Verdict::default()
        }
    }
}
