//! System jobs, which want one allocation of each group on every node that suits them.

use std::collections::BTreeMap;

use nforensics_parsers::facts::{ClientStatus, DesiredStatus, NodeStatus};
use nforensics_parsers::time::{SECOND, Time, format_duration};

use super::Scene;
use crate::history::{Alloc, Job};
use crate::model::Severity;
use crate::rules::scheduling::standing::{EVALS, NODES, current_version, evals_of, job_arguments, was_drained};
use crate::rules::shared::is_live;
use crate::rules::{Answer, Finding, Need, Subject};
use crate::words::short_id;

impl<'h> Scene<'h> {
    pub(super) fn judge_nodes(&self, job: &'h Job<'h>) -> Vec<Answer<'h>> {
        let mut newest = BTreeMap::new();
        for alloc in self.history.allocs_at(&job.allocs) {
            let known = newest.entry((alloc.group, alloc.node_id)).or_insert(alloc);
            if (is_live(alloc), alloc.create_index) >= (is_live(known), known.create_index) {
                *known = alloc;
            }
        }
        let last_eval = evals_of(self.history, job).filter_map(|eval| eval.latest().created).max();
        newest.into_values().map(|alloc| self.judge_node(job, alloc, last_eval)).collect()
    }

    fn judge_node(&self, job: &'h Job<'h>, alloc: &'h Alloc<'h>, last_eval: Option<Time>) -> Answer<'h> {
        let history = self.history;
        let Some(latest) = alloc.latest().filter(|_| alloc.replaced_by.is_none()) else { return Ok(None) };
        let has_failed = latest.state.client_status == Some(ClientStatus::Failed)
            && latest.state.desired_status == Some(DesiredStatus::Run);
        let drained = was_drained(alloc) && alloc.stop_order().is_some();
        if !has_failed && !drained && latest.state.client_status != Some(ClientStatus::Lost) {
            return Ok(None);
        }
        let node = alloc.node_id.and_then(|id| history.node(id)).ok_or(NODES)?;
        let state = &node.latest().value.state;
        if state.status != Some(NodeStatus::Ready) || state.eligible != Some(true) || state.drain.is_some() {
            return Ok(None);
        }
        // Another version may no longer want this node.
        let lacks_job = Need::Job(job.namespace, job.id);
        let version =
            current_version(job).filter(|_| !job.states.is_empty()).and_then(|spec| spec.stored).ok_or(lacks_job)?;
        if alloc.job_version != Some(version.version) || alloc.create_index < Some(version.create_index) {
            return Ok(None);
        }
        let node_name = node.name.unwrap_or(short_id(node.id));
        let (since, back) = if has_failed {
            (latest.time, None)
        } else {
            let back = node.events.last().ok_or(NODES)?;
            let (returned, evaluated) = (back.time.ok_or(NODES)?, last_eval.ok_or(EVALS)?);
            // If the scheduler has looked at the node since, it had its reasons.
            if !evaluated.plus(SECOND).surely_before(returned) {
                return Ok(None);
            }
            // A node that was saved before the allocation left it says nothing of its return.
            if latest.time.is_none_or(|ended| returned.plus(self.wait).surely_before(ended)) {
                return Err(NODES);
            }
            (Some(returned).max(latest.time), Some(back))
        };
        let wait = self.watch.at_least(self.wait, since, &alloc.revisions)?;
        let waited = format_duration(wait.length);
        let message = if has_failed {
            format!("the system job failed on {node_name}, and has not run there for {waited}")
        } else {
            format!(
                "the system job has not returned to {node_name}, which has been ready and eligible again for {waited}"
            )
        };
        let at = history.jobs.partition_point(|other| other.id < job.id);
        let has_namesake = history.jobs.get(at + 1).is_some_and(|other| other.id == job.id);
        let subject =
            Subject { group: alloc.group, node_id: alloc.node_id, node_name: alloc.node_name, ..Subject::job(job) };
        let finding = Finding::new(Severity::Error, subject, message)
            .on_servers(history, since)
            .lasting_until(None)
            .impact(if has_failed {
                "Nomad does not reschedule a system job, so the node goes without it."
            } else {
                "No evaluation followed the node's return, so it takes work without the system job."
            })
            .advice(format!("have it placed again: nomad job eval {}", job_arguments(job.namespace, job.id)))
            .cause(if has_failed { "failed" } else { "not returned" })
            .doubt(wait.doubt)
            .sign("eligible_after_drain", drained && back.is_some_and(|back| back.message.contains("as eligible")))
            .sign("namesake_in_other_namespace", back.is_some() && has_namesake)
            .concerning([alloc])
            .record(latest.time, [latest.source], format!("{} has ended, and has no successor", alloc.short_id()));
        Ok(Some(
            back.into_iter().fold(finding, |finding, back| finding.record(back.time, [back.source], &*back.message)),
        ))
    }
}
