//! A second allocation for work that one has already done or begun.

use nforensics_parsers::facts::{ClientStatus, EvalSnapshot, JobKind, KnownEvent};
use rustc_hash::FxHashMap;

use super::REPEATED;
use crate::history::{Alloc, History, Job, Seen};
use crate::model::Severity;
use crate::rules::cluster::records::{self, DRAIN_SET, first_event, node_events};
use crate::rules::shared::{Detected, EVALS, job_label, node_of};
use crate::rules::{Finding, Subject};

/// Why Nomad placed the work again.
#[derive(Clone, Copy)]
enum Occasion {
    SysbatchNodeUpdate,
    DrainUndone,
    DrainReplaced,
}

pub(super) struct Placement<'h> {
    allocs: [&'h Alloc<'h>; 2],
    occasion: Occasion,
    eval: Seen<'h, EvalSnapshot>,
}

/// An answer for each allocation of a batch or sysbatch job.
pub(super) fn answers<'h>(
    history: &'h History<'h>,
    job: &'h Job<'h>,
    kind: JobKind,
) -> Vec<Detected<'h, Placement<'h>>> {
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
) -> Detected<'h, Placement<'h>> {
    let had_succeeded = first.stop_order().is_none() && first.client_status() == Some(ClientStatus::Complete);
    let is_suspect = if kind == JobKind::Sysbatch { had_succeeded } else { records::was_migrated(first) };
    let was_purged = job_create_index(first).zip(job_create_index(second)).is_some_and(|(a, b)| a != b);
    let both_ran = [first, second].iter().all(|alloc| first_event(alloc, KnownEvent::Started).is_some());
    // Failed or lost work is meant to run again, and so is a job that was purged and submitted again.
    if !is_suspect || was_purged || !both_ran {
        return Ok(None);
    }
    // The evaluation of a new allocation's first revision is the one that placed it.
    let eval = second.revisions.iter().find_map(|revision| revision.state.eval_id.as_deref());
    let eval = eval.and_then(|id| history.eval(id)).ok_or(EVALS)?.latest();
    // `nomad alloc stop` leaves the same marks on an allocation as a drain does.
    let was_drained = node_of(history, first).is_some_and(|node| {
        node_events(node, DRAIN_SET).any(|set| set.time > first.created && set.time <= second.created)
    });
    let overlaps = records::ending(first).is_none_or(|ending| ending.index > second.create_index);
    let occasion = match (kind, eval.triggered_by.as_deref()) {
        (JobKind::Sysbatch, Some("node-update")) => Occasion::SysbatchNodeUpdate,
        (JobKind::Batch, Some("node-update")) if was_drained && second.replaces.is_none() && overlaps => {
            Occasion::DrainUndone
        }
        (JobKind::Batch, Some("node-drain")) => Occasion::DrainReplaced,
        (JobKind::Batch, Some("queued-allocs")) if was_drained => Occasion::DrainReplaced,
        // Someone asked for it, as with `nomad alloc stop`.
        _ => return Ok(None),
    };
    Ok(Some(Placement { allocs: [first, second], occasion, eval }))
}

pub(super) fn describe<'h>(history: &'h History<'h>, placement: Placement<'h>) -> Finding<'h> {
    let Placement { allocs: [first, second], occasion, eval } = placement;
    let id = first.short_id();
    let (how, what) = match occasion {
        Occasion::SysbatchNodeUpdate => {
            ("sysbatch-node-update", format!("after a node update, where alloc {id} had already succeeded"))
        }
        Occasion::DrainUndone => ("drain-undone", format!("while its drained alloc {id} was still running")),
        Occasion::DrainReplaced => ("drain-replaced", format!("from the start, after a drain stopped alloc {id}")),
    };
    let starts = [("first", first), ("second", second)];
    let starts =
        starts.into_iter().filter_map(|(nth, alloc)| Some((nth, alloc, first_event(alloc, KnownEvent::Started)?)));
    let message = format!("{} ran again {what}", job_label(second.job_id));
    Finding::new(Severity::Critical, Subject::alloc(second), message)
        .on_servers(history, second.created)
        .impact(REPEATED)
        .advice("check what the two runs did, and make the work safe to repeat")
        .cause(how)
        .sign("how", how)
        .concerning([first])
        .cite_each(starts, |finding, (nth, alloc, (task, start))| {
            finding.event_noted(task, start, format!("the {nth} run, in alloc {}", alloc.short_id()))
        })
        .cite(eval, format!("a {} evaluation placed it again", eval.triggered_by.as_deref().unwrap_or("")))
        .cite(records::ending(first), format!("alloc {id} ended"))
        .in_time_order()
}
