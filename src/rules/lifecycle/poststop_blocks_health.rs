use nforensics_parsers::facts::{
    DeploymentGroup, DeploymentStatus, GroupSpec, HealthCheck, KnownEvent, Role, TaskSpec,
};
use nforensics_parsers::time::{Gap, SECOND, Time};

use super::hook_health::{hides_verdicts, is_manual, tasks_were_sound};
use crate::history::{Alloc, Basis, Deployment, Event, History, Release, Spec, Task, Verdict};
use crate::model::Severity;
use crate::rules::shared::{Detected, Unjudged, Unseen, between, report_it, services, surely_before, task_events};
use crate::rules::{Finding, Need, Outcomes, Rule, Subject};

pub(super) static RULE: Rule = Rule::new("poststop-blocks-health", include_str!("poststop_blocks_health.md"), check);

const ADVICE: &str = "upgrade the client to Nomad 1.0.2 or later, or remove the poststop task until then";

fn has_the_bug(release: Release) -> Option<bool> {
    Some(release.at_least(1, 0, 0)? && !release.at_least(1, 0, 2)?)
}

struct Blocked<'h> {
    hook: &'h Task<'h>,
    /// `None` while the allocation still waits for one.
    verdict: Option<&'h Verdict<'h>>,
    until: Option<Time>,
    /// The last start or exit of another task, and the time since.
    settled: (&'h Task<'h>, &'h Event<'h>),
    ran: Gap,
    has_checks: bool,
}

/// A group of a deployment whose allocations are not in the evidence.
struct BlockedGroup<'h> {
    counts: &'h DeploymentGroup,
    hook: &'h TaskSpec,
    spec: Spec<'h>,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    out.afterwards(|out| {
        let lacks_allocs =
            |deployment: &&Deployment<'_>| history.allocs_at(&deployment.allocs).all(|alloc| alloc.tasks.is_empty());
        for deployment in history.deployments.iter().filter(lacks_allocs) {
            let groups = deployment.latest().value.groups.iter();
            let answers = groups.filter_map(|counts| detect_by_counts(history, deployment, counts));
            out.conclude(answers, |found| describe_group(history, deployment, &found));
        }
    });
    out.for_each_alloc(history, move |alloc, out| {
        out.conclude(detect(history, alloc), |found| describe(history, alloc, &found))
    });
}

fn poststop_of(group: &GroupSpec) -> Option<&TaskSpec> {
    group.tasks.iter().find(|task| task.role.value == Some(Role::Poststop))
}

fn depends_on_checks(group: &GroupSpec) -> bool {
    let has_checks = services(group).any(|service| service.checks > 0);
    (has_checks || group.incomplete)
        && group.update.as_ref().is_none_or(|update| update.health_check != Some(HealthCheck::TaskStates))
}

/// `None` for an allocation that is known to have no poststop task.
fn detect<'h>(history: &'h History<'h>, alloc: &'h Alloc<'h>) -> Option<Detected<'h, Blocked<'h>>> {
    let has_the_bug = || has_the_bug(history.client_release(alloc, None));
    let is_healthy = alloc.tasks.first().map(|_| alloc.verdicts.last().map(|verdict| verdict.healthy))?;
    // A log shows neither the verdict nor, before Nomad 1.5, the waiting task.
    if hides_verdicts(alloc) {
        return match (alloc.spec().map(|spec| poststop_of(spec.group).is_some()), has_the_bug()) {
            (Some(false), _) => None,
            (_, Some(false)) => Some(Ok(None)),
            (Some(true), Some(true)) => Some(Err(Unjudged(Need::AllocJson(alloc)))),
            _ => Some(Err(Unseen(Need::AllocJson(alloc)))),
        };
    }
    if let Some(hook) = alloc.tasks.iter().find(|task| task.role == Some(Role::Poststop)) {
        return Some(if is_healthy == Some(true) { Ok(None) } else { blocked(history, alloc, hook) });
    }
    // Without the job, a poststop task is one that has not started by the verdict although others have.
    let until = alloc.verdicts.last().and_then(|verdict| verdict.time);
    let may_be_hook = |task: &Task<'_>| task.role.is_none() && !has_started(task, until);
    let is_suspect = is_healthy != Some(true)
        && alloc.tasks.iter().any(may_be_hook)
        && alloc.tasks.iter().any(|task| has_started(task, until))
        && has_the_bug() != Some(false);
    is_suspect.then(|| Err(if is_healthy.is_some() { Unjudged(Need::Spec(alloc)) } else { Unseen(Need::Spec(alloc)) }))
}

fn has_started(task: &Task<'_>, until: Option<Time>) -> bool {
    task.events_of(KnownEvent::Started).any(|start| !surely_before(until, start.time))
}

fn blocked<'h>(history: &'h History<'h>, alloc: &'h Alloc<'h>, hook: &'h Task<'h>) -> Detected<'h, Blocked<'h>> {
    let verdict = alloc.verdicts.last();
    let is_live = alloc.stop_order().is_none() && alloc.client_status().is_some_and(|status| !status.is_terminal());
    // No deployment waits for its health.
    if verdict.map_or(alloc.deployment_id.is_none() || !is_live, |verdict| verdict.outside_deployment) {
        return Ok(None);
    }
    // Without a verdict, the last write of the servers shows how long it has been waiting.
    let until = verdict.map_or_else(|| history.time_at_index(u64::MAX), |verdict| verdict.time);
    let spec = alloc.spec_at(until);
    // Something else explains why it is not healthy.
    if has_started(hook, until) || !tasks_were_sound(alloc, until) || spec.is_some_and(|spec| is_manual(spec.group)) {
        return Ok(None);
    }
    // A failing check looks the same, and so does a deployment that has only just begun. Then the release decides.
    let has_checks = spec.is_none_or(|spec| depends_on_checks(spec.group));
    let is_stored = spec.is_some_and(|spec| spec.basis == Basis::Stored);
    match has_the_bug(history.client_release(alloc, until)) {
        Some(false) if has_checks || !is_stored || verdict.is_none() => return Ok(None),
        None if verdict.is_none() => return Err(Unseen(Need::ClientVersion(alloc))),
        None if has_checks => return Err(Unjudged(Need::ClientVersion(alloc))),
        _ => {}
    }
    let min_time = spec.and_then(|spec| spec.group.update.as_ref()?.min_healthy_time.value).ok_or(Need::Spec(alloc))?;
    // The watch starts over whenever a task starts, and when a poststart task finishes.
    let is_change = |event: &Event<'_>| {
        (event.is(KnownEvent::Started) || event.is(KnownEvent::Terminated))
            && event.time.zip(until).is_some_and(|(time, until)| !until.surely_before(time))
    };
    let settled = task_events(alloc).filter(|(_, event)| is_change(event)).max_by_key(|(_, event)| event.place);
    let (settled, ran) =
        settled.and_then(|last| Some((last, between(last.1.time, until)?))).ok_or(Need::AllocJson(alloc))?;
    match ran.at_least >= min_time + SECOND {
        true => Ok(Some(Blocked { hook, verdict, until, settled, ran, has_checks })),
        // The other tasks started too late for healthy_deadline.
        false if verdict.is_some() => Ok(None),
        false => Err(Unjudged(Need::AllocJson(alloc))),
    }
}

/// With no allocation in the evidence, the release and the job still say that a group cannot get healthy. `None` for a
/// group with no poststop task, and for a deployment that succeeded or was cancelled.
fn detect_by_counts<'h>(
    history: &'h History<'h>,
    deployment: &'h Deployment<'h>,
    counts: &'h DeploymentGroup,
) -> Option<Detected<'h, BlockedGroup<'h>>> {
    let status = Some(deployment.status())
        .filter(|status| matches!(status, DeploymentStatus::Running | DeploymentStatus::Failed))?;
    let job = &history.jobs[deployment.job?];
    let stored = deployment.job_version.and_then(|version| job.version(version, deployment.job_create_index));
    let (job, basis) = stored.map(|job| (job, Basis::Stored)).or_else(|| Some((*job.files.last()?, Basis::JobFile)))?;
    let group = job.value.groups.iter().find(|group| group.name == counts.name)?;
    let found = BlockedGroup { counts, hook: poststop_of(group)?, spec: Spec { job, group, basis } };
    Some(match has_the_bug(history.any_client_release()) {
        _ if counts.placed == 0 || counts.healthy > 0 || is_manual(group) => Ok(None),
        Some(has_the_bug) => Ok(has_the_bug.then_some(found)),
        None if status == DeploymentStatus::Failed => Err(Unjudged(Need::Allocs)),
        None => Err(Unseen(Need::Allocs)),
    })
}

const IMPACT: &str =
    "A poststop task starts only when the allocation ends, so no deployment of this group can succeed.";

fn describe<'h>(history: &'h History<'h>, alloc: &'h Alloc<'h>, blocked: &Blocked<'h>) -> Finding<'h> {
    let Blocked { hook, verdict, until, settled: (task, settled), ran, has_checks } = *blocked;
    let outcome = if verdict.is_some() { "was marked unhealthy" } else { "is not healthy yet" };
    let message = format!("an allocation {outcome} because Nomad waits for poststop {} to start", hook.title());
    let advice = match has_the_bug(history.client_release(alloc, until)) {
        Some(false) => report_it("from 1.0.2 the health check should ignore a poststop task"),
        _ => ADVICE.into(),
    };
    let finding = Finding::in_job(Severity::Error, Subject::task(alloc, hook), message)
        .on_client(history, until)
        .impact(format!("Its other tasks had run for {ran}. {IMPACT}"))
        .advice(advice)
        .doubt_if(has_checks, "Nomad does not record whether the checks passed")
        .event_noted(task, settled, "no other task starts or stops after this");
    let finding = match verdict {
        Some(verdict) => finding.cite_verdict(verdict, format!("marked unhealthy {ran} later")),
        None => {
            let note = format!("{} still waits", hook.label());
            finding.lasting_until(None).comparing_clocks(true).cite_undated(hook.state, note)
        }
    };
    finding.role(alloc, hook)
}

fn describe_group<'h>(
    history: &'h History<'h>,
    deployment: &'h Deployment<'h>,
    blocked: &BlockedGroup<'h>,
) -> Finding<'h> {
    let (BlockedGroup { counts, hook, spec }, latest) = (blocked, deployment.latest());
    let subject = Subject { group: Some(&spec.group.name), task: Some(&hook.name), ..Subject::deployment(deployment) };
    let name = &hook.name;
    let message =
        format!("no allocation gets healthy, because this Nomad version waits for poststop task {name} to start");
    Finding::in_job(Severity::Error, subject, message)
        .on_client(history, latest.time)
        .impact(IMPACT)
        .advice(ADVICE)
        .doubt("the allocations are not in the evidence")
        .record(None, [latest.at(&counts.cite)], format!("{} placed, 0 healthy", counts.placed))
        .setting(spec, &hook.role, format!("{name} is a poststop task"))
}
