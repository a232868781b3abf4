//! Why an allocation of a failed deployment did not get healthy. Nomad's own message is the same for most causes.

use nforensics_parsers::facts::{HealthCheck, KnownEvent, Role};
use nforensics_parsers::time::Time;

use crate::history::{Alloc, Deployment, Event, History, Task, Verdict};
use crate::rules::shared::{services, surely_before};

pub(super) struct Trouble<'h> {
    pub alloc: &'h Alloc<'h>,
    pub task: &'h Task<'h>,
    pub symptom: Symptom,
    pub proof: Option<&'h Event<'h>>,
}

pub(super) enum Symptom {
    /// With its exit code.
    Failed(Option<i64>),
    FailedToStart,
    /// With why its run ended.
    Restarted(Option<String>),
    PrestartUnfinished,
    NeverStarted,
    Exited,
    /// All tasks ran undisturbed.
    KeptRunning {
        has_checks: bool,
    },
}

impl Trouble<'_> {
    /// The cause for a fingerprint, and a clause for the headline.
    pub fn words(&self) -> (String, String) {
        let task = self.task.label();
        let words = |cause: &str, clause: &str| (format!("{task} {cause}"), format!("{task} {clause}"));
        match &self.symptom {
            Symptom::Failed(Some(code)) => words(&format!("exit {code}"), &format!("failed with exit code {code}")),
            Symptom::Failed(None) => words("failed", "failed"),
            Symptom::FailedToStart => words("start", "failed to start"),
            Symptom::Restarted(Some(why)) => words("restarted", &format!("did not stay up ({why})")),
            Symptom::Restarted(None) => words("restarted", "restarted"),
            Symptom::PrestartUnfinished => words("prestart", "had not finished, so the main tasks could not start"),
            Symptom::NeverStarted => words("never started", "never started"),
            Symptom::Exited => words("exited", "had exited"),
            Symptom::KeptRunning { has_checks: true } => {
                words("running", "kept running, so a health check probably failed")
            }
            Symptom::KeptRunning { has_checks: false } => words("running", "kept running without getting healthy"),
        }
    }
}

pub(super) fn verdict_in<'h>(alloc: &'h Alloc<'h>, deployment: &Deployment<'_>) -> Option<&'h Verdict<'h>> {
    alloc.verdicts.iter().rfind(|verdict| verdict.deployment_id == Some(deployment.id))
}

pub(super) fn trouble<'h>(
    history: &History<'_>,
    alloc: &'h Alloc<'h>,
    verdict: Option<&Verdict<'_>>,
) -> Option<Trouble<'h>> {
    let judged = verdict.and_then(|verdict| verdict.time);
    let came_before = |event: &&Event<'_>| !surely_before(judged, event.time);
    let last = |task: &'h Task<'h>, kind| task.events_of(kind).rfind(came_before);
    let trouble = |task, symptom, proof| Some(Trouble { alloc, task, symptom, proof });
    let tasks = || alloc.tasks.iter().filter(|task| task.role != Some(Role::Poststop) && !task.events.is_empty());
    if let Some(task) = tasks().find(|task| task.has_failed()) {
        let exit = task.events_of(KnownEvent::Terminated).next_back();
        return match exit.and_then(|exit| exit.details.exit_code) {
            Some(code) => trouble(task, Symptom::Failed(Some(code)), exit),
            None if task.has(KnownEvent::Started) => trouble(task, Symptom::Failed(None), task.events.last()),
            None => trouble(task, Symptom::FailedToStart, task.events_of(KnownEvent::NotRestarting).next_back()),
        };
    }
    if let Some((task, restart)) = tasks().find_map(|task| Some((task, last(task, KnownEvent::Restarting)?))) {
        let run = task.runs().rfind(|run| run.restarting.is_some_and(|event| std::ptr::eq(event, restart)));
        return trouble(task, Symptom::Restarted(run.and_then(|run| run.cause())), Some(restart));
    }
    let is_unfinished =
        |task: &&'h Task<'h>| task.role == Some(Role::Prestart) && last(task, KnownEvent::Terminated).is_none();
    if let Some(task) = tasks().find(is_unfinished) {
        return trouble(task, Symptom::PrestartUnfinished, last(task, KnownEvent::Started));
    }
    // Without its role, a task that never started may be a poststop task.
    if let Some(task) =
        tasks().find(|task| task.role.is_some() && task.has_whole_history() && !task.has(KnownEvent::Started))
    {
        let last_sign = task.events.iter().rfind(|event| came_before(event) && !event.is(KnownEvent::AllocUnhealthy));
        return trouble(task, Symptom::NeverStarted, last_sign);
    }
    // A hook task is meant to exit, and any task does when the allocation is stopped.
    let early_exit = |task: &'h Task<'h>| {
        let exit = task.runs().next_back().filter(|run| run.request.is_none())?.exit.filter(came_before)?;
        (judged.is_some() && task.role.is_some_and(Role::is_long_lived)).then_some((task, exit))
    };
    if let Some((task, exit)) = tasks().find_map(early_exit) {
        return trouble(task, Symptom::Exited, Some(exit));
    }
    let lasts = |task: &&'h Task<'h>| {
        task.role.map_or_else(|| last(task, KnownEvent::Terminated).is_none(), Role::is_long_lived)
    };
    let (task, start) = tasks().filter(lasts).find_map(|task| Some((task, last(task, KnownEvent::Started)?)))?;
    trouble(task, Symptom::KeptRunning { has_checks: only_checks_remain(history, alloc, judged) }, Some(start))
}

/// Whether nothing but a health check can have kept an allocation with running tasks from getting healthy.
fn only_checks_remain(history: &History<'_>, alloc: &Alloc<'_>, judged: Option<Time>) -> bool {
    let waits_for_checks = alloc.spec_at(judged).is_some_and(|spec| {
        let by_checks =
            spec.group.update.as_ref().is_none_or(|update| update.health_check == Some(HealthCheck::Checks));
        by_checks && services(spec.group).any(|service| service.checks > 0)
    });
    // On some older versions such a task keeps the allocation from getting healthy.
    let has_late_hook = alloc.tasks.iter().any(|task| matches!(task.role, Some(Role::Poststart | Role::Poststop)));
    waits_for_checks && (!has_late_hook || history.client_release(alloc, judged).at_least(1, 3, 0) == Some(true))
}
