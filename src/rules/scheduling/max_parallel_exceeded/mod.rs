mod overlap;

use std::collections::{BTreeMap, BTreeSet};

use nforensics_parsers::facts::{ClientStatus, JobKind};
use nforensics_parsers::time::{SECOND, Time};
use rustc_hash::FxHashSet;

use super::rollout::stored_group;
use super::standing::{MIGRATED, NODES, UPDATED, is_whole, judge_jobs, kind_of, stop_source};
use crate::history::{Alloc, Basis, Deployment, History, Job, Node};
use crate::model::Severity;
use crate::rules::shared::stopped_as;
use crate::rules::{Answer, Finding, Need, Outcomes, Page, Rule, Subject};
use crate::words::count;
use overlap::{Overlap, Replacement};

/// How long the scheduler may take to act on what a drain has decided.
const DRAIN_LAG: i64 = 5 * SECOND;

pub(super) static RULE: Rule =
    Rule { id: "max-parallel-exceeded", page: Page(include_str!("page.md")), thresholds: &[], caused_by: &[], check };

type ByGroup<'h> = BTreeMap<&'h str, Vec<Replacement<'h>>>;

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    judge_jobs(history, out, Need::Allocs, |job| {
        let kind = kind_of(history, job);
        if kind.is_some_and(JobKind::runs_to_completion) || job.allocs.is_empty() && job.deployments.is_empty() {
            return Vec::new();
        }
        if job.allocs.is_empty() || history.allocs_at(&job.allocs).any(|alloc| alloc.create_index.is_none()) {
            return vec![Err(Need::Allocs)];
        }
        let mut answers = vec![Ok(None)];
        for deployment in job.deployments.iter().map(|at| &history.deployments[*at]) {
            let updates = updates(history, deployment).into_iter();
            answers.extend(updates.map(|(group, updates)| judge_update(history, job, deployment, group, updates)));
        }
        if kind != Some(JobKind::System) {
            let moves = replacements(history, history.allocs_at(&job.allocs), MIGRATED).into_values();
            answers.extend(moves.map(|moves| judge_drain(history, job, moves)));
        }
        // Old list entries do not link an allocation to its replacement.
        let is_unlinked =
            |alloc: &Alloc<'_>| !is_whole(alloc) && alloc.replaced_by.is_none() && stopped_as(alloc, UPDATED);
        answers.extend(
            history.allocs_at(&job.allocs).find(|alloc| is_unlinked(alloc)).map(|alloc| Err(Need::AllocJson(alloc))),
        );
        answers
    });
}

/// Those of `allocs` that took the place of a sound allocation which was stopped for this reason.
fn replacements<'h>(
    history: &'h History<'h>,
    allocs: impl Iterator<Item = &'h Alloc<'h>>,
    reason: &str,
) -> ByGroup<'h> {
    let was_sound = |old: &Alloc<'_>| {
        let stop = old.stop_order().map(|stop| stop.value);
        stop.is_some_and(|stop| {
            stop.state.healthy != Some(false)
                && !stop.state.canary
                && !matches!(stop.state.client_status, Some(ClientStatus::Failed | ClientStatus::Lost))
        })
    };
    let mut groups = ByGroup::new();
    for new in allocs.filter(|new| new.revisions.iter().all(|seen| !seen.state.canary)) {
        let old = new.replaces.and_then(|id| history.alloc(id)).filter(|old| stopped_as(old, reason) && was_sound(old));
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

fn judge_update<'h>(
    history: &'h History<'h>,
    job: &'h Job<'h>,
    deployment: &'h Deployment<'h>,
    group: &str,
    updates: Vec<Replacement<'h>>,
) -> Answer<'h> {
    if updates.len() < 2 {
        return Ok(None);
    }
    let spec = stored_group(job, deployment, group).ok_or(Need::Job(job.namespace, job.id))?;
    let Some(limit) = spec.update.as_ref().and_then(|update| update.max_parallel).filter(|limit| *limit > 0) else {
        return Ok(None);
    };
    let Some(overlap) = overlap::beyond(limit as usize, updates) else { return Ok(None) };
    let is_system = kind_of(history, job) == Some(JobKind::System);
    let plans: BTreeSet<_> = overlap.replacements.iter().map(|replacement| replacement.placed).collect();
    let finding = describe(
        history,
        Subject::deployment(deployment),
        &overlap,
        "update",
        limit,
        spec.count.filter(|_| !is_system),
    );
    Ok(Some(
        finding
            .advice("check what that did to the service, and upgrade the servers")
            .sign("system_job_in_several_plans", is_system && plans.len() > 1),
    ))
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

fn judge_drain<'h>(history: &'h History<'h>, job: &'h Job<'h>, moves: Vec<Replacement<'h>>) -> Answer<'h> {
    let [first, _, ..] = moves[..] else { return Ok(None) };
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
        let node = replacement
            .old
            .node_id
            .and_then(|id| history.node(id))
            .filter(|node| !node.events.is_empty())
            .ok_or(NODES)?;
        drained
            .extend(replacement.new.created.is_some_and(|time| was_draining_gently(node, time)).then_some(replacement));
    }
    let limits: Option<Vec<_>> =
        drained.iter().map(|replacement| spec_of(replacement)?.group.migrate_max_parallel).collect();
    let Some(limit) = limits.ok_or(Need::Spec(first.new))?.into_iter().max().filter(|limit| *limit > 0) else {
        return Ok(None);
    };
    let Some(overlap) = overlap::beyond(limit as usize, drained) else { return Ok(None) };
    let nodes: BTreeSet<_> = overlap.replacements.iter().map(|replacement| replacement.old.node_id).collect();
    let total = overlap.replacements.last().and_then(spec_of).and_then(|spec| spec.group.count);
    let finding = describe(history, Subject::job(job), &overlap, "migrate", limit, total);
    Ok(Some(
        finding
            .advice("check what that did to the service, and drain one node at a time")
            .sign("overlapping_drains", nodes.len() > 1),
    ))
}

fn describe<'h>(
    history: &'h History<'h>,
    subject: Subject<'h>,
    overlap: &Overlap<'h>,
    block: &str,
    limit: u32,
    total: Option<u32>,
) -> Finding<'h> {
    let (replacements, occasion) = (&overlap.replacements, if block == "update" { "the update" } else { "draining" });
    let last = replacements.last().map(|replacement| replacement.new);
    let message = format!(
        "{occasion} took down {} at once, although {block}.max_parallel is {limit}",
        count(replacements.len(), "allocation")
    );
    let impact = match total.map(|total| (total, (total as usize).saturating_sub(replacements.len()))) {
        Some((_, 0)) => "No allocation of the group was left in service.".into(),
        Some((total, left)) => format!("At most {left} of the group's {total} were left in service."),
        None => "The service was down on more nodes at once than the job allows.".into(),
    };
    let verdicts: Option<Vec<_>> =
        replacements.iter().map(|replacement| replacement.new.verdicts.first()?.time).collect();
    let finding =
        Finding::new(Severity::Critical, Subject { group: last.and_then(|alloc| alloc.group), ..subject }, message)
            .on_servers(history, last.and_then(|alloc| alloc.created))
            .impact(impact)
            .cause(block)
            .concerning(replacements.iter().flat_map(|replacement| [replacement.old, replacement.new]));
    let finding = Finding { until: verdicts.and_then(|times| times.into_iter().max()), ..finding };
    let finding = if overlap.compares_clocks { finding.comparing_clocks() } else { finding };
    replacements[replacements.len().saturating_sub(6)..].iter().fold(
        finding,
        |finding, Replacement { old, new, placed }| {
            finding.record(
                new.created,
                old.stop_order().map(stop_source),
                format!("{} is stopped for {} at index {placed}", old.short_id(), new.short_id()),
            )
        },
    )
}
