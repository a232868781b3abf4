//! System jobs, which want one allocation of each group on every node that suits them.

use std::collections::BTreeMap;

use nforensics_parsers::facts::{ClientStatus, DesiredStatus, NodeEvent, NodeStatus};
use nforensics_parsers::time::{SECOND, Time, format_duration};

use super::{Missing, Scene};
use crate::history::{Alloc, History, Job, Node, Seen, Watched};
use crate::model::Severity;
use crate::rules::shared::{
    Detected, EVALS, NODES, Unjudged, alloc_command, command, current_version, evals_of, is_live, node_of, waited,
    was_drained,
};
use crate::rules::{Finding, Need, Subject};
use crate::words::short_id;

/// A ready and eligible node that no longer runs the job.
pub(super) struct Vacancy<'h> {
    /// The last one there.
    alloc: &'h Alloc<'h>,
    node: &'h Node<'h>,
    /// The node's return, if the allocation left with it and did not fail.
    back: Option<Seen<'h, NodeEvent>>,
    since: Option<Time>,
    wait: Watched,
}

impl<'h> Scene<'h> {
    pub(super) fn on_nodes(&self, job: &'h Job<'h>) -> Vec<Detected<'h, Missing<'h>>> {
        let mut newest = BTreeMap::new();
        for alloc in self.history.allocs_at(&job.allocs) {
            let known = newest.entry((alloc.group, alloc.node_id)).or_insert(alloc);
            if (is_live(alloc), alloc.create_index) >= (is_live(known), known.create_index) {
                *known = alloc;
            }
        }
        let last_eval = evals_of(self.history, job).filter_map(|eval| eval.created).max();
        newest.into_values().map(|alloc| self.vacancy(job, alloc, last_eval)).collect()
    }

    fn vacancy(&self, job: &'h Job<'h>, alloc: &'h Alloc<'h>, last_eval: Option<Time>) -> Detected<'h, Missing<'h>> {
        let Some(latest) = alloc.latest().filter(|_| alloc.replaced_by.is_none()) else { return Ok(None) };
        let has_failed = latest.state.client_status == Some(ClientStatus::Failed)
            && latest.state.desired_status == Some(DesiredStatus::Run);
        let has_left = was_drained(alloc) && alloc.stop_order().is_some()
            || latest.state.client_status == Some(ClientStatus::Lost);
        // It still runs, or an update stopped it.
        if !has_failed && !has_left {
            return Ok(None);
        }
        let node = node_of(self.history, alloc).ok_or(NODES)?;
        let state = &node.latest().value.state;
        // The node cannot take work.
        if state.status != Some(NodeStatus::Ready) || state.eligible != Some(true) || state.drain.is_some() {
            return Ok(None);
        }
        let version = current_version(job).filter(|_| !job.states.is_empty()).and_then(|spec| spec.stored);
        let version = version.ok_or(Need::Job(job.namespace, job.id))?;
        // Another version may no longer want this node.
        if alloc.job_version != Some(version.version) || alloc.create_index < Some(version.create_index) {
            return Ok(None);
        }
        let back = if has_failed { None } else { Some(*node.events.last().ok_or(NODES)?) };
        if let Some(back) = back {
            let (returned, evaluated) = (back.time.ok_or(NODES)?, last_eval.ok_or(EVALS)?);
            // If the scheduler has looked at the node since, it had its reasons.
            if !evaluated.plus(SECOND).surely_before(returned) {
                return Ok(None);
            }
            // A node that was saved before the allocation left it says nothing of its return.
            if latest.time.is_none_or(|ended| returned.plus(self.wait).surely_before(ended)) {
                return Err(Unjudged(NODES));
            }
        }
        let since = back.and_then(|back| back.time).max(latest.time);
        let wait = waited(self.history, self.wait, since, &alloc.revisions)?;
        Ok(Some(Missing::OnNode(Vacancy { alloc, node, back, since, wait })))
    }
}

pub(super) fn describe<'h>(history: &'h History<'h>, job: &'h Job<'h>, vacancy: Vacancy<'h>) -> Finding<'h> {
    let Vacancy { alloc, node, back, since, wait } = vacancy;
    let (id, name, length) = (job.id, node.name.unwrap_or(short_id(node.id)), format_duration(wait.gap.nanos));
    let (status, evaluate) = (alloc_command("status", alloc), command("job eval", job.namespace, id));
    let (cause, message, impact, advice) = match back {
        // Placed again, it would land on the same node, which may be what is broken.
        None => (
            "failed",
            format!("system job {id} failed on {name}, and has not run there for {length}"),
            "Nomad does not reschedule a system job, so the node runs without it.",
            format!("find out why it failed on {name} ({status}); when that is fixed, run: {evaluate}"),
        ),
        Some(_) => (
            "not returned",
            format!("system job {id} has not returned to {name}, which has been ready and eligible for {length}"),
            "No evaluation followed the node's return, so the node takes work without the system job.",
            format!("run the scheduler again: {evaluate}"),
        ),
    };
    let was_made_eligible = back.is_some_and(|back| back.message.contains("as eligible"));
    let has_namesake = history.jobs.iter().filter(|other| other.id == id).count() > 1;
    let subject =
        Subject { group: alloc.group, node_id: alloc.node_id, node_name: alloc.node_name, ..Subject::job(job) };
    Finding::new(Severity::Error, subject, message)
        .on_servers(history, since)
        .lasting_until(None)
        .impact(impact)
        .advice(advice)
        .cause(cause)
        .doubt(wait.doubt)
        .sign("eligible_after_drain", was_drained(alloc) && was_made_eligible)
        .sign("namesake_in_other_namespace", back.is_some() && has_namesake)
        .concerning([alloc])
        .cite(alloc.latest(), format!("{} has ended, and has no replacement", alloc.short_id()))
        .cite_each(back, |finding, back| finding.cite(back, &*back.message))
}
