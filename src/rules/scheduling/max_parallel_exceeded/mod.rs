mod overlap;

use std::collections::{BTreeMap, BTreeSet};

use nforensics_parsers::facts::{ClientStatus, JobKind};
use nforensics_parsers::time::{SECOND, Time};
use rustc_hash::FxHashSet;

use super::rollout::stored_group;
use crate::history::{Alloc, Basis, Deployment, History, Job, Node};
use crate::model::Severity;
use crate::rules::shared::{
    Detected, MIGRATED, NODES, UPDATED, Unjudged, Unseen, deployments_of, is_whole, judge_jobs, kind_of, node_of,
    of_job, stop_record, stopped_as,
};
use crate::rules::{Finding, Need, Outcomes, Rule, Subject};
use crate::words::count;
use overlap::{Overlap, Replacement};

/// How long the scheduler may take to act on what a drain has decided.
const DRAIN_LAG: i64 = 5 * SECOND;

pub(super) static RULE: Rule = Rule::new("max-parallel-exceeded", include_str!("page.md"), check);

type ByGroup<'h> = BTreeMap<&'h str, Vec<Replacement<'h>>>;

/// More replacements at once than a block of the job allows.
struct Breach<'h> {
    block: Block,
    subject: Subject<'h>,
    overlap: Overlap<'h>,
    limit: u32,
    /// The group's count, unless that is for each node.
    total: Option<u32>,
}

#[derive(Clone, Copy)]
enum Block {
    Update { is_system: bool },
    Migrate,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    judge_jobs(history, out, Need::Allocs, |job| detect(history, job), |_, breach| describe(history, breach));
}

fn detect<'h>(history: &'h History<'h>, job: &'h Job<'h>) -> Vec<Detected<'h, Breach<'h>>> {
    let (kind, allocs) = (kind_of(history, job), || history.allocs_at(&job.allocs));
    // The limit does not apply to batch work, and a job that never ran took nothing down.
    if kind.is_some_and(JobKind::runs_to_completion) || job.allocs.is_empty() && job.deployments.is_empty() {
        return Vec::new();
    }
    // CLI text does not show the order of the servers' writes.
    if job.allocs.is_empty() || allocs().any(|alloc| alloc.create_index.is_none()) && !history.shows_stored_allocs() {
        return vec![Err(Unseen(Need::Allocs))];
    }
    let mut found = vec![Ok(None)];
    for deployment in deployments_of(history, job) {
        let groups = updates(history, deployment).into_iter();
        found.extend(groups.map(|(group, updates)| in_update(history, job, deployment, group, updates)));
    }
    if kind != Some(JobKind::System) {
        found
            .extend(replacements(history, allocs(), MIGRATED).into_values().map(|moves| in_drain(history, job, moves)));
    }
    // Old list entries do not link an allocation to its replacement. One alone cannot pass any limit.
    let mut unlinked =
        allocs().filter(|alloc| !is_whole(alloc) && alloc.replaced_by.is_none() && stopped_as(alloc, UPDATED));
    found.extend(unlinked.nth(1).map(|alloc| Err(Unjudged(Need::AllocJson(alloc)))));
    found
}

/// Those of `allocs` that took the place of a healthy allocation which was stopped for this reason.
fn replacements<'h>(
    history: &'h History<'h>,
    allocs: impl Iterator<Item = &'h Alloc<'h>>,
    reason: &str,
) -> ByGroup<'h> {
    let was_healthy = |old: &Alloc<'_>| {
        old.stop_order().is_some_and(|stop| {
            stop.state.healthy != Some(false)
                && !stop.state.canary
                && !matches!(stop.state.client_status, Some(ClientStatus::Failed | ClientStatus::Lost))
        })
    };
    let mut groups = ByGroup::new();
    for new in allocs.filter(|new| new.revisions.iter().all(|seen| !seen.state.canary)) {
        let old =
            new.replaces.and_then(|id| history.alloc(id)).filter(|old| stopped_as(old, reason) && was_healthy(old));
        if let (Some(old), Some(group), Some(placed)) = (old, new.group, new.create_index) {
            groups.entry(group).or_default().push(Replacement { old, new, placed });
        }
    }
    groups
}

fn updates<'h>(history: &'h History<'h>, deployment: &'h Deployment<'h>) -> ByGroup<'h> {
    let latest = deployment.latest().value;
    let canaries: FxHashSet<_> =
        latest.groups.iter().flat_map(|group| &group.placed_canaries).map(|id| &**id).collect();
    // An allocation that was there before the deployment joined it by an update in place.
    let was_placed = |alloc: &&Alloc<'_>| {
        deployment.create_index.is_some()
            && alloc.create_index >= deployment.create_index
            && alloc.id.is_some_and(|id| !canaries.contains(id))
    };
    replacements(history, history.allocs_at(&deployment.allocs).filter(was_placed), UPDATED)
}

/// That keeps to any limit, so the job and the nodes are not needed.
fn is_one_by_one(replacements: &[Replacement<'_>]) -> bool {
    overlap::beyond(1, replacements.to_vec()).is_none()
}

fn in_update<'h>(
    history: &'h History<'h>,
    job: &'h Job<'h>,
    deployment: &'h Deployment<'h>,
    group: &str,
    updates: Vec<Replacement<'h>>,
) -> Detected<'h, Breach<'h>> {
    if is_one_by_one(&updates) {
        return Ok(None);
    }
    let spec = stored_group(job, deployment, group).ok_or(Need::Job(job.namespace, job.id))?;
    // A limit of 0 means none.
    let limit = spec.update.as_ref().and_then(|update| update.max_parallel).filter(|limit| *limit > 0);
    let is_system = kind_of(history, job) == Some(JobKind::System);
    let (block, subject, total) =
        (Block::Update { is_system }, Subject::deployment(deployment), spec.count.filter(|_| !is_system));
    Ok(limit.and_then(|limit| {
        Some(Breach { block, subject, overlap: overlap::beyond(limit as usize, updates)?, limit, total })
    }))
}

/// Whether a drain that still had time was under way. `nomad alloc stop` leaves the same marks on an allocation.
fn was_draining_gently(node: &Node<'_>, time: Time) -> bool {
    let mut events = node.events.iter().filter(|event| event.message.starts_with("Node drain"));
    let latest = time.plus(DRAIN_LAG);
    let is_set = |message: &str| message.contains("strategy");
    let began =
        events.clone().rfind(|event| is_set(&event.message) && event.time.is_some_and(|set| !time.surely_before(set)));
    let Some(began) = began.and_then(|event| event.time) else { return false };
    let end = events.find(|event| !is_set(&event.message) && event.time > Some(began));
    let was_over = end.is_some_and(|end| {
        end.time.is_some_and(|ended| {
            ended.plus(DRAIN_LAG).surely_before(time) || end.deadline_reached && !latest.surely_before(ended)
        })
    });
    let mut drains = node.revisions.iter().filter_map(|seen| seen.state.drain);
    !was_over
        && !drains
            .any(|drain| drain.forced || drain.deadline.is_some_and(|due| began <= due && !latest.surely_before(due)))
}

fn in_drain<'h>(history: &'h History<'h>, job: &'h Job<'h>, moves: Vec<Replacement<'h>>) -> Detected<'h, Breach<'h>> {
    let Some(first) = moves.first().copied().filter(|_| !is_one_by_one(&moves)) else { return Ok(None) };
    // During a deployment the drainer counts the allocations of both versions, and may rightly take more.
    let is_in_rollout = |index: u64| {
        let begun = job.deployments.partition_point(|at| history.deployments[*at].create_index <= Some(index));
        job.deployments[..begun]
            .last()
            .is_some_and(|at| history.deployments[*at].ending().is_none_or(|end| end.index >= Some(index)))
    };
    let spec_of = |replacement: &Replacement<'h>| {
        replacement.new.spec_at(replacement.new.created).filter(|spec| spec.basis == Basis::Stored)
    };
    let mut drained = Vec::new();
    for replacement in moves.into_iter().filter(|replacement| !is_in_rollout(replacement.placed)) {
        let node = node_of(history, replacement.old).filter(|node| !node.events.is_empty()).ok_or(NODES)?;
        drained
            .extend(replacement.new.created.is_some_and(|time| was_draining_gently(node, time)).then_some(replacement));
    }
    let limits: Option<Vec<_>> =
        drained.iter().map(|replacement| spec_of(replacement)?.group.migrate_max_parallel).collect();
    let limit = limits.ok_or(Need::Spec(first.new))?.into_iter().max().filter(|limit| *limit > 0);
    Ok(limit.and_then(|limit| {
        let overlap = overlap::beyond(limit as usize, drained)?;
        let total = overlap.replacements.last().and_then(spec_of).and_then(|spec| spec.group.count);
        Some(Breach { block: Block::Migrate, subject: Subject::job(job), overlap, limit, total })
    }))
}

fn describe<'h>(history: &'h History<'h>, breach: Breach<'h>) -> Finding<'h> {
    let Breach { block, subject, overlap: Overlap { replacements, compares_clocks }, limit, total } = breach;
    let plans: BTreeSet<_> = replacements.iter().map(|replacement| replacement.placed).collect();
    let nodes: BTreeSet<_> = replacements.iter().map(|replacement| replacement.old.node_id).collect();
    let (name, occasion, advice) = match block {
        Block::Update { .. } => ("update", "the update", "upgrade the servers"),
        Block::Migrate => ("migrate", "draining", "drain one node at a time"),
    };
    let (last, down) =
        (replacements.last().map(|replacement| replacement.new), count(replacements.len(), "allocation"));
    let message =
        format!("{occasion} took down {down}{} at once, although {name}.max_parallel is {limit}", of_job(subject.job));
    let impact = match total.map(|total| (total, (total as usize).saturating_sub(replacements.len()))) {
        Some((_, 0)) => "No allocation of the group was left running.".into(),
        Some((total, left)) => format!("At most {left} of the group's {total} were left running."),
        None => "The service was down on more nodes at once than the job allows.".into(),
    };
    let verdicts: Option<Vec<_>> =
        replacements.iter().map(|replacement| replacement.new.verdicts.first()?.time).collect();
    let subject = Subject { group: last.and_then(|alloc| alloc.group), ..subject };
    let cited = &replacements[replacements.len().saturating_sub(6)..];
    Finding::new(Severity::Critical, subject, message)
        .on_servers(history, last.and_then(|alloc| alloc.created))
        .last_seen(verdicts.and_then(|times| times.into_iter().max()))
        .comparing_clocks(compares_clocks)
        .impact(impact)
        .advice(format!("check what that did to the service, and {advice}"))
        .cause(name)
        .sign("system_job_in_several_plans", matches!(block, Block::Update { is_system: true }) && plans.len() > 1)
        .sign("overlapping_drains", matches!(block, Block::Migrate) && nodes.len() > 1)
        .concerning(replacements.iter().flat_map(|replacement| [replacement.old, replacement.new]))
        .cite_each(cited, |finding, Replacement { old, new, placed }| {
            let note = format!("{} is stopped for {} at index {placed}", old.short_id(), new.short_id());
            finding.cite_at(new.created, stop_record(old), note)
        })
}
