use nforensics_parsers::facts::JobKind;
use rustc_hash::FxHashSet;

use crate::history::{Alloc, History, Job};
use crate::model::Severity;
use crate::rules::shared::{
    Detected, ONE_MOMENT, Unjudged, Unseen, command, deployments_of, is_live, is_stopped, judge_jobs, kind_of,
    last_deployment, name_index, runs_on_every_node, was_drained,
};
use crate::rules::{Finding, Need, Outcomes, Rule, Subject};
use crate::words::list;

pub(super) static RULE: Rule = Rule::new("duplicate-alloc-index", include_str!("duplicate_alloc_index.md"), check);

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let detect = |job: &'h Job<'h>| {
        let kind = kind_of(history, job);
        Vec::from_iter((!job.allocs.is_empty() && !runs_on_every_node(kind)).then(|| twins(history, job, kind)))
    };
    judge_jobs(history, out, Need::Allocs, detect, |job, twins| describe(history, job, &twins));
}

/// Live, and not about to make way for another.
fn is_settled(alloc: &Alloc<'_>) -> bool {
    is_live(alloc)
        && alloc.replaced_by.is_none()
        && !was_drained(alloc)
        && alloc.latest().is_some_and(|latest| !latest.state.canary && !latest.state.was_disconnected)
}

/// Whether the older was still live when the newer had been placed, as opposed to having been saved earlier.
fn coexist(history: &History<'_>, older: &Alloc<'_>, newer: &Alloc<'_>) -> bool {
    let is_listed_after = newer.created.is_some() && history.alloc_observed_until(older) >= newer.created;
    newer.create_index.is_some() && (older.last_index() >= newer.create_index || is_listed_after)
}

/// The pairs of live allocations with one name and job version.
fn twins<'h>(
    history: &'h History<'h>,
    job: &'h Job<'h>,
    kind: Option<JobKind>,
) -> Detected<'h, Vec<[&'h Alloc<'h>; 2]>> {
    let mut live: Vec<_> = history.allocs_at(&job.allocs).filter(|alloc| is_settled(alloc)).collect();
    // During a deployment, an old allocation and its successor can run at the same time.
    let is_rolling = last_deployment(history, job).is_some_and(|last| !last.status().is_terminal());
    if live.len() < 2 || is_rolling || is_stopped(history, job) {
        return Ok(None);
    }
    // The table of `nomad job status` has no names.
    if live.iter().any(|alloc| alloc.name.is_none()) {
        return Err(Unseen(Need::Allocs));
    }
    live.sort_by_key(|alloc| (alloc.name, alloc.job_version, alloc.create_index));
    let is_twin = |[a, b]: &[&Alloc<'_>; 2]| a.name == b.name && a.job_version == b.job_version;
    let mut pairs: Vec<_> = live.array_windows().copied().filter(is_twin).collect();
    let Some([suspect, _]) = pairs.first() else { return Ok(None) };
    // They may be of two versions, or of a system job.
    if suspect.job_version.is_none() || kind.is_none() && live.iter().all(|alloc| name_index(alloc) == Some(0)) {
        return Err(Unjudged(Need::Job(job.namespace, job.id)));
    }
    pairs.retain(|[a, b]| a.job_version.is_some() && coexist(history, a, b));
    if pairs.is_empty() { Err(Unjudged(ONE_MOMENT)) } else { Ok(Some(pairs)) }
}

fn describe<'h>(history: &'h History<'h>, job: &'h Job<'h>, twins: &[[&'h Alloc<'h>; 2]]) -> Finding<'h> {
    let ([first, second], allocs) = (twins[0], twins.as_flattened());
    let groups = deployments_of(history, job).flat_map(|deployment| &deployment.latest().value.groups);
    let canaries: FxHashSet<_> = groups.flat_map(|group| &group.placed_canaries).map(|id| &**id).collect();
    let mut names: Vec<_> = twins.iter().filter_map(|[alloc, _]| alloc.name).collect();
    names.dedup();
    let message = format!("job {} has more than one live allocation named {}", job.id, list(names, 3));
    let subject = Subject { group: first.group, job_version: first.job_version, ..Subject::job(job) };
    let show = command("job allocs -json", job.namespace, job.id);
    Finding::new(Severity::Error, subject, message)
        .on_servers(history, second.created)
        .lasting_until(None)
        .impact(
            "They have the same NOMAD_ALLOC_INDEX. The work for that index runs twice, and another index does not run.",
        )
        .advice(format!("scale the group down and up, then check the names: {show}"))
        .sign("one_was_a_canary", allocs.iter().any(|alloc| alloc.id.is_some_and(|id| canaries.contains(id))))
        .concerning(allocs.iter().copied())
        .cite_each(allocs.iter().take(6), |finding, alloc| {
            let note = format!("{} runs as {}", alloc.short_id(), alloc.name.unwrap_or_default());
            finding.cite_at(alloc.created, alloc.latest(), note)
        })
}
