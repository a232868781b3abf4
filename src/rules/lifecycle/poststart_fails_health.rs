use nforensics_parsers::facts::{HealthCheck, MarkKind, Role};
use nforensics_parsers::time::{Nanos, SECOND, Time};
use nforensics_parsers::version::Version;

use super::hook_health::{tasks_were_sound, watch_began};
use crate::history::{Alloc, History, Release, Task, Verdict};
use crate::model::Severity;
use crate::rules::{Answer, Finding, Need, Outcomes, Page, Rule, Subject};

pub(super) static RULE: Rule = Rule {
    id: "poststart-fails-health",
    page: Page(include_str!("poststart_fails_health.md")),
    thresholds: &[],
    caused_by: &[],
    check,
};

/// A verdict this close to an exit or to the deadline came from it.
const AT_ONCE: Nanos = SECOND;

const FIXED: [Version; 3] = [Version::new(1, 1, 13), Version::new(1, 2, 7), Version::new(1, 3, 0)];

fn has_the_bug(release: Release) -> Option<bool> {
    release.version.map(|version| version.at_least(1, 0, 2) && !version.has_change_of(&FIXED))
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    out.for_each_alloc(move |alloc, out| {
        let may_have_the_bug = || has_the_bug(history.client_release(alloc, None)) != Some(false);
        let has_finished = |task: &Task<'_>| {
            task.marks.iter().any(|mark| mark.kind == MarkKind::Completed)
                || task.runs().any(|run| run.exit.is_some() && run.request.is_none())
        };
        for hook in
            alloc.tasks.iter().filter(|task| task.role.is_none_or(|role| role == Role::Poststart) && has_finished(task))
        {
            if alloc.verdicts.is_empty() && alloc.latest().is_none() {
                out.judge([if may_have_the_bug() { Err(Need::AllocJson(alloc)) } else { Ok(None) }]);
            }
            out.judge(alloc.verdicts.iter().map(|verdict| judge(history, alloc, hook, verdict)));
        }
    });
    out.require_task_events(history);
}

fn judge<'h>(history: &'h History<'h>, alloc: &'h Alloc<'h>, hook: &'h Task<'h>, verdict: &Verdict<'h>) -> Answer<'h> {
    if verdict.healthy || verdict.outside_deployment {
        return Ok(None);
    }
    let Some(time) = verdict.time else {
        return if alloc.tasks.iter().any(Task::has_failed) { Ok(None) } else { Err(Need::AllocJson(alloc)) };
    };
    let is_before =
        |exit: Option<Time>| exit.and_then(|exit| time.since(exit)).is_some_and(|gap| gap.at_most > -AT_ONCE / 10);
    let Some((run, exit)) =
        hook.runs().filter_map(|run| Some((run, run.exit?))).rfind(|(_, exit)| is_before(exit.time))
    else {
        return Ok(None);
    };
    let succeeded = exit
        .details
        .exit_code
        .map_or_else(|| hook.marks.iter().any(|mark| mark.kind == MarkKind::Completed), |code| code == 0);
    if !succeeded || run.request.is_some() || run.restarting.is_some() || hook.has_failed() {
        return Ok(None);
    }
    hook.role.ok_or(Need::Spec(alloc))?;
    let update = alloc.spec_at(Some(time)).and_then(|spec| spec.group.update.as_ref());
    let hit_deadline = alloc.marks.iter().any(|mark| {
        mark.kind == MarkKind::HealthDeadlineReached
            && mark.time.is_some_and(|mark| (mark.nanos - time.nanos).abs() < AT_ONCE)
    });
    if !tasks_were_sound(alloc, Some(time))
        || hit_deadline
        || update.is_some_and(|update| update.health_check == Some(HealthCheck::Manual))
    {
        return Ok(None);
    }
    let after_exit = exit.time.and_then(|exit| time.since(exit)).ok_or(Need::AllocJson(alloc))?;
    let watched = watch_began(alloc, time).and_then(|began| time.since(began));
    let is_early = watched
        .zip(update.and_then(|update| update.healthy_deadline.value))
        .map(|(watched, deadline)| watched.at_most + AT_ONCE < deadline);
    let has_the_bug = has_the_bug(history.client_release(alloc, Some(time)));
    let was_updated = alloc.updated_before(time).is_some();
    let at_exit = after_exit.at_least < AT_ONCE;
    match (at_exit, is_early) {
        (true, Some(true) | None) => {}
        // An operator can mark an allocation unhealthy too, so an early verdict alone is not enough.
        (false, Some(true)) if was_updated && has_the_bug != Some(false) => {}
        (false, _)
            if has_the_bug != Some(false)
                && alloc.revisions.iter().all(|revision| revision.index.is_none())
                && alloc.job_version != Some(0) =>
        {
            return Err(Need::AllocJson(alloc));
        }
        _ => return Ok(None),
    }

    let name = hook.label();
    let message = if at_exit {
        format!("the allocation was marked unhealthy {after_exit} after the poststart task {name} exited 0")
    } else {
        format!(
            "an in-place update marked the allocation unhealthy at once, because the poststart task {name} had finished"
        )
    };
    let advice = match has_the_bug {
        Some(false) => "report it to Nomad's maintainers: this release should ignore a finished poststart task",
        _ => "upgrade the client to Nomad 1.1.13, 1.2.7, 1.3.0 or later; until then keep the task running as a sidecar",
    };
    let finding = Finding::new(Severity::Error, Subject::task(alloc, hook), message)
        .on_client(history, Some(time))
        .impact("The other tasks were sound, whatever Nomad's event says of them, so the deployment fails for nothing.")
        .advice(advice)
        .doubt(
            is_early.is_none().then_some("without the job, the verdict is not known to have come before the deadline"),
        )
        .event(hook, exit)
        .record(Some(time), verdict.sources.iter().copied(), format!("marked unhealthy {after_exit} later"));
    Ok(Some(finding.role(alloc, hook)))
}
