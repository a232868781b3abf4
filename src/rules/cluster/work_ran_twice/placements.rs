//! A second allocation for work that one has already done or begun.

use nforensics_parsers::facts::{ClientStatus, JobKind, KnownEvent};
use rustc_hash::FxHashMap;

use super::REPEATED;
use crate::history::{Alloc, History, Job};
use crate::model::Severity;
use crate::rules::cluster::records::{self, EVALS, first_event, node_events};
use crate::rules::{Answer, Finding, Subject};

/// An answer for each allocation of a batch or sysbatch job.
pub(super) fn answers<'h>(history: &'h History<'h>, job: &'h Job<'h>, kind: JobKind) -> Vec<Answer<'h>> {
    let mut allocs: Vec<_> = history.allocs_at(&job.allocs).collect();
    allocs.sort_by_key(|alloc| alloc.create_index);
    let mut last_of_its_work = FxHashMap::default();
    let answer = |alloc: &'h Alloc<'h>| {
        let node = alloc.node_id.filter(|_| kind == JobKind::Sysbatch);
        let earlier = last_of_its_work.insert((alloc.name, alloc.group, alloc.job_version, node), alloc);
        earlier.map_or(Ok(None), |earlier| placed_again(history, kind, earlier, alloc))
    };
    allocs.into_iter().map(answer).collect()
}

fn job_create_index(alloc: &Alloc<'_>) -> Option<u64> {
    alloc.revisions.iter().find_map(|revision| revision.state.job_create_index)
}

fn placed_again<'h>(
    history: &'h History<'h>,
    kind: JobKind,
    first: &'h Alloc<'h>,
    second: &'h Alloc<'h>,
) -> Answer<'h> {
    let had_succeeded = first.stop_order().is_none() && first.client_status() == Some(ClientStatus::Complete);
    let is_suspect = if kind == JobKind::Sysbatch { had_succeeded } else { records::was_migrated(first) };
    let was_purged = job_create_index(first).zip(job_create_index(second)).is_some_and(|(a, b)| a != b);
    let starts = first_event(first, KnownEvent::Started).zip(first_event(second, KnownEvent::Started));
    let Some(((first_task, first_start), (task, start))) = starts.filter(|_| is_suspect && !was_purged) else {
        return Ok(None);
    };
    let eval = records::placing_eval(history, second).ok_or(EVALS)?;
    let node = first.node_id.and_then(|id| history.node(id));
    // `nomad alloc stop` leaves the same marks on an allocation as a drain does.
    let drain = node.and_then(|node| {
        node_events(node, "Node drain strategy").rfind(|set| set.time > first.created && set.time <= second.created)
    });
    let ending = records::ending(first);
    let overlaps = ending.is_none_or(|ending| ending.index > second.create_index);
    let (id, is_linked) = (first.short_id(), second.replaces.is_some());
    let (how, what) = match (kind, eval.triggered_by.as_deref()) {
        (JobKind::Sysbatch, Some("node-update")) => (
            "sysbatch-node-update",
            format!("a change to some node ran the job again where alloc {id} had already succeeded"),
        ),
        (JobKind::Batch, Some("node-update")) if drain.is_some() && !is_linked && overlaps => {
            ("drain-undone", format!("the work of drained alloc {id} was placed again while that was still running"))
        }
        (JobKind::Batch, Some(trigger)) if trigger == "node-drain" || trigger == "queued-allocs" && drain.is_some() => {
            ("drain-replaced", format!("the work of alloc {id}, which a drain had cut short, was started over"))
        }
        _ => return Ok(None),
    };
    let finding = Finding::new(Severity::Critical, Subject::alloc(second), what)
        .on_servers(history, second.created)
        .impact(REPEATED)
        .advice("check what the two runs did, and make the work safe to repeat")
        .cause(how)
        .sign("how", how)
        .concerning([first])
        .event_noted(first_task, first_start, format!("the first run, in alloc {id}"))
        .record(
            eval.time,
            [eval.source],
            format!("a {} evaluation placed it again", eval.triggered_by.as_deref().unwrap_or("")),
        )
        .event_noted(task, start, format!("the second run, in alloc {}", second.short_id()))
        .record(ending.and_then(|ending| ending.time), ending.map(|ending| ending.source), format!("alloc {id} ended"));
    Ok(Some(in_time_order(finding)))
}

fn in_time_order(mut finding: Finding<'_>) -> Finding<'_> {
    finding.steps.sort_by_key(|step| step.time);
    finding
}
