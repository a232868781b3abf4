//! Why an allocation of a failed deployment did not get healthy. Nomad's own message is the same for most causes.

use nforensics_parsers::facts::{GroupSpec, HealthCheck, KnownEvent, Role, ServiceSpec};

use crate::history::{Alloc, Deployment, Event, History, Task, Verdict};

pub(super) struct Trouble<'h> {
    pub alloc: &'h Alloc<'h>,
    /// A clause.
    pub why: String,
    pub proof: Option<(&'h Task<'h>, &'h Event<'h>)>,
    /// All its tasks ran undisturbed, which leaves the checks.
    pub ran_steadily: bool,
}

pub(super) fn verdict_in<'h>(alloc: &'h Alloc<'h>, deployment: &Deployment<'_>) -> Option<&'h Verdict<'h>> {
    alloc.verdicts.iter().rfind(|verdict| verdict.deployment_id == Some(deployment.id))
}

pub(super) fn services(group: &GroupSpec) -> impl Iterator<Item = &ServiceSpec> {
    group.services.iter().chain(group.tasks.iter().flat_map(|task| &task.services))
}

pub(super) fn trouble<'h>(
    history: &History<'_>,
    alloc: &'h Alloc<'h>,
    verdict: Option<&Verdict<'_>>,
) -> Option<Trouble<'h>> {
    let judged = verdict.and_then(|verdict| verdict.time);
    let came_before =
        |event: &&Event<'_>| !judged.zip(event.time).is_some_and(|(judged, time)| judged.surely_before(time));
    let last = |task: &'h Task<'h>, kind| task.events_of(kind).rfind(came_before);
    let of_task = |task: &'h Task<'h>, event: Option<&'h Event<'h>>, what: &str| Trouble {
        alloc,
        why: format!("{} {what}", task.label()),
        proof: event.map(|event| (task, event)),
        ran_steadily: false,
    };
    let tasks = || alloc.tasks.iter().filter(|task| task.role != Some(Role::Poststop) && !task.events.is_empty());
    if let Some(task) = tasks().find(|task| task.has_failed()) {
        let exit = task.events_of(KnownEvent::Terminated).next_back();
        return Some(match exit.and_then(|exit| exit.details.exit_code) {
            Some(code) => of_task(task, exit, &format!("failed with exit code {code}")),
            None if task.events_of(KnownEvent::Started).next().is_none() => {
                of_task(task, task.events_of(KnownEvent::NotRestarting).next_back(), "failed to start")
            }
            None => of_task(task, task.events.last(), "failed"),
        });
    }
    if let Some((task, restart)) = tasks().find_map(|task| Some((task, last(task, KnownEvent::Restarting)?))) {
        let cause = task.runs().rfind(|run| run.restarting.is_some_and(|event| std::ptr::eq(event, restart)));
        let what = cause
            .and_then(|run| run.cause())
            .map_or_else(|| "restarted".into(), |cause| format!("did not stay up ({cause})"));
        return Some(of_task(task, Some(restart), &what));
    }
    let is_unfinished =
        |task: &&'h Task<'h>| task.role == Some(Role::Prestart) && last(task, KnownEvent::Terminated).is_none();
    if let Some(task) = tasks().find(is_unfinished) {
        return Some(of_task(
            task,
            last(task, KnownEvent::Started),
            "had not finished, which holds back the main tasks",
        ));
    }
    // Without its role, a task that never started may be a poststop task.
    let never_started = |task: &&Task<'_>| {
        task.role.is_some() && task.has_whole_history() && task.events_of(KnownEvent::Started).next().is_none()
    };
    if let Some(task) = tasks().find(never_started) {
        let last_sign = task.events.iter().rfind(|event| came_before(event) && !event.is(KnownEvent::AllocUnhealthy));
        return Some(of_task(task, last_sign, "never started"));
    }
    // A hook task is meant to exit, and any task does when the allocation is stopped.
    let early_exit = |task: &'h Task<'h>| {
        let exit = task.runs().next_back().filter(|run| run.request.is_none())?.exit.filter(came_before)?;
        (judged.is_some() && task.role.is_some_and(Role::is_long_lived)).then_some((task, exit))
    };
    if let Some((task, exit)) = tasks().find_map(early_exit) {
        return Some(of_task(task, Some(exit), "had exited"));
    }
    let lasts = |task: &&'h Task<'h>| {
        task.role.map_or_else(|| last(task, KnownEvent::Terminated).is_none(), Role::is_long_lived)
    };
    let (task, start) = tasks().filter(lasts).find_map(|task| Some((task, last(task, KnownEvent::Started)?)))?;
    let waits_for_checks = alloc.spec_at(judged).is_some_and(|spec| {
        let by_checks =
            spec.group.update.as_ref().is_none_or(|update| update.health_check == Some(HealthCheck::Checks));
        by_checks && services(spec.group).any(|service| service.checks > 0)
    });
    // On some older releases such a task keeps the allocation from getting healthy.
    let has_late_hook = alloc.tasks.iter().any(|task| matches!(task.role, Some(Role::Poststart | Role::Poststop)));
    let hook_may_be_cause = has_late_hook && history.client_release(alloc, judged).at_least(1, 3, 0) != Some(true);
    let what = if waits_for_checks && !hook_may_be_cause {
        "kept running, which points to the health checks"
    } else {
        "kept running without getting healthy"
    };
    Some(Trouble { ran_steadily: true, ..of_task(task, Some(start), what) })
}
