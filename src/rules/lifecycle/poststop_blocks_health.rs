use nforensics_parsers::facts::{DeploymentGroup, DeploymentStatus, GroupSpec, HealthCheck, KnownEvent, Role};
use nforensics_parsers::time::{SECOND, Time};

use super::hook_health::tasks_were_sound;
use crate::history::{Alloc, Basis, Deployment, History, Release, Spec, Task};
use crate::model::Severity;
use crate::rules::{Answer, Finding, Need, Outcomes, Page, Rule, Subject};

pub(super) static RULE: Rule = Rule {
    id: "poststop-blocks-health",
    page: Page(include_str!("poststop_blocks_health.md")),
    thresholds: &[],
    caused_by: &[],
    check,
};

const ADVICE: &str = "upgrade the client to Nomad 1.0.2 or later, or take the poststop task out until then";

fn has_the_bug(release: Release) -> Option<bool> {
    Some(release.at_least(1, 0, 0)? && !release.at_least(1, 0, 2)?)
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    out.for_each_alloc(move |alloc, out| {
        if alloc.tasks.is_empty() {
            return;
        }
        let got_healthy = alloc.verdicts.last().is_some_and(|verdict| verdict.healthy);
        let may_have_the_bug = || has_the_bug(history.client_release(alloc, None)) != Some(false);
        let has_hook =
            alloc.spec().is_none_or(|spec| spec.group.tasks.iter().any(|task| task.role.value == Some(Role::Poststop)));
        if alloc.latest().is_none() && alloc.verdicts.is_empty() {
            // Logs alone: neither the verdict nor, before Nomad 1.5, the waiting task shows.
            out.judge(has_hook.then(|| if may_have_the_bug() { Err(Need::AllocJson(alloc)) } else { Ok(None) }));
        } else if !got_healthy && alloc.tasks.iter().any(|task| task.role.is_none()) && may_have_the_bug() {
            out.cannot_tell(Need::Spec(alloc));
        } else if let Some(hook) = alloc.tasks.iter().find(|task| task.role == Some(Role::Poststop)) {
            out.judge([if got_healthy { Ok(None) } else { judge(history, alloc, hook) }]);
        }
    });
    out.afterwards(|out| {
        let lacks_allocs =
            |deployment: &&Deployment<'_>| history.allocs_at(&deployment.allocs).all(|alloc| alloc.tasks.is_empty());
        for deployment in history.deployments.iter().filter(lacks_allocs) {
            out.judge(judge_by_counts(history, deployment));
        }
    });
    out.require_task_events(history);
}

fn depends_on_checks(group: &GroupSpec) -> bool {
    let has_checks = group
        .services
        .iter()
        .chain(group.tasks.iter().flat_map(|task| &task.services))
        .any(|service| service.checks > 0);
    (has_checks || group.incomplete)
        && group.update.as_ref().is_none_or(|update| update.health_check != Some(HealthCheck::TaskStates))
}

fn judge<'h>(history: &'h History<'h>, alloc: &'h Alloc<'h>, hook: &'h Task<'h>) -> Answer<'h> {
    let verdict = alloc.verdicts.last();
    let is_live = alloc.stop_order().is_none() && alloc.client_status().is_some_and(|status| !status.is_terminal());
    if verdict.map_or(alloc.deployment_id.is_none() || !is_live, |verdict| verdict.outside_deployment) {
        return Ok(None);
    }
    // Without a verdict, the last write of the servers shows how long it has been waiting.
    let until = verdict.map_or_else(|| history.time_at_index(u64::MAX), |verdict| verdict.time);
    let has_started = hook
        .events_of(KnownEvent::Started)
        .any(|start| start.time.zip(until).is_none_or(|(start, until)| !until.surely_before(start)));
    if has_started || !tasks_were_sound(alloc, until) {
        return Ok(None);
    }
    let has_the_bug = has_the_bug(history.client_release(alloc, until));
    let spec = alloc.spec_at(until);
    let update = spec.and_then(|spec| spec.group.update.as_ref());
    if update.is_some_and(|update| update.health_check == Some(HealthCheck::Manual)) {
        return Ok(None);
    }
    match (has_the_bug, spec.map(|spec| depends_on_checks(spec.group) || spec.basis != Basis::Stored)) {
        (Some(false), Some(true) | None) => return Ok(None),
        // On a fixed release, only a verdict shows that the wait was not just the evidence ending.
        (Some(false), _) if verdict.is_none() => return Ok(None),
        (None, _) if spec.is_none_or(|spec| depends_on_checks(spec.group)) || verdict.is_none() => {
            return Err(Need::ClientVersion(alloc));
        }
        _ => {}
    }
    let (spec, min_time) =
        spec.zip(update.and_then(|update| update.min_healthy_time.value)).ok_or(Need::Spec(alloc))?;
    // The watch starts over whenever a task starts, and when a poststart task finishes.
    let changes = alloc.tasks.iter().flat_map(|task| task.events.iter().map(move |event| (task, event)));
    let changes = changes.filter(|(_, event)| event.is(KnownEvent::Started) || event.is(KnownEvent::Terminated));
    let before = |time: Option<Time>| time.zip(until).is_some_and(|(time, until)| !until.surely_before(time));
    let Some((task, settled)) = changes.filter(|(_, event)| before(event.time)).max_by_key(|(_, event)| event.place)
    else {
        return Err(Need::AllocJson(alloc));
    };
    let ran =
        until.zip(settled.time).and_then(|(until, settled)| until.since(settled)).ok_or(Need::AllocJson(alloc))?;
    if ran.at_least < min_time + SECOND {
        return if verdict.is_some() { Ok(None) } else { Err(Need::AllocJson(alloc)) };
    }

    let outcome = if verdict.is_some() { "was marked unhealthy" } else { "has not got healthy" };
    let message = format!(
        "the allocation {outcome} because the poststop task {} was still waiting; its other tasks had run for {ran}",
        hook.label()
    );
    let mut finding = Finding::new(Severity::Error, Subject::task(alloc, hook), message)
        .on_client(history, until)
        .impact("A poststop task starts only when the allocation ends, so no deployment of this group can succeed.")
        .advice(if has_the_bug == Some(false) {
            "report it to Nomad's maintainers: from 1.0.2 health should ignore a poststop task"
        } else {
            ADVICE
        })
        .doubt(depends_on_checks(spec.group).then_some("Nomad does not record whether the checks passed"))
        .event_noted(task, settled, "all other tasks are settled from here on");
    finding = match (verdict, hook.state) {
        (Some(verdict), _) => {
            finding.record(verdict.time, verdict.sources.iter().copied(), format!("marked unhealthy {ran} later"))
        }
        (None, state) => finding.lasting_until(None).comparing_clocks().record(
            None,
            state.map(|state| state.source),
            format!("{} still waits", hook.label()),
        ),
    };
    Ok(Some(finding.role(alloc, hook)))
}

/// With no allocation in the evidence, the release and the job still say that a group cannot get healthy.
fn judge_by_counts<'h>(history: &'h History<'h>, deployment: &'h Deployment<'h>) -> Vec<Answer<'h>> {
    let latest = deployment.latest();
    let Some(job) = deployment.job.map(|job| &history.jobs[job]) else { return Vec::new() };
    let stored = deployment.job_version.and_then(|version| job.version(version, deployment.job_create_index));
    let Some(job_spec) = stored
        .or(job.files.last().copied())
        .filter(|_| matches!(latest.status, DeploymentStatus::Running | DeploymentStatus::Failed))
    else {
        return Vec::new();
    };
    let judge_group = |counts: &'h DeploymentGroup| {
        let group = job_spec.value.groups.iter().find(|group| group.name == counts.name)?;
        let hook = group.tasks.iter().find(|task| task.role.value == Some(Role::Poststop))?;
        let is_manual = group.update.as_ref().is_some_and(|update| update.health_check == Some(HealthCheck::Manual));
        match has_the_bug(history.any_client_release()) {
            _ if counts.placed == 0 || counts.healthy > 0 || is_manual => return Some(Ok(None)),
            None => return Some(Err(Need::Allocs)),
            Some(false) => return Some(Ok(None)),
            Some(true) => {}
        }
        let spec = Spec { job: job_spec, group, basis: if stored.is_some() { Basis::Stored } else { Basis::JobFile } };
        let subject = Subject { group: Some(&group.name), task: Some(&hook.name), ..Subject::deployment(deployment) };
        let message = format!(
            "none of the {} placed allocations is healthy, and on this release the poststop task {} keeps them from it",
            counts.placed, hook.name
        );
        let finding = Finding::new(Severity::Error, subject, message)
            .on_client(history, latest.time)
            .impact("The health watch waits for every task to run, but a poststop task starts only when the allocation ends.")
            .advice(ADVICE)
            .doubt("the allocations themselves are not in the evidence")
            .record(None, [latest.at(&counts.cite)], format!("{} placed, 0 healthy", counts.placed))
            .setting(&spec, &hook.role, format!("{} is a poststop task", hook.name));
        Some(Ok(Some(finding)))
    };
    latest.value.groups.iter().filter_map(judge_group).collect()
}
