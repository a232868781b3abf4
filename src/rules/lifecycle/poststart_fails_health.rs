use nforensics_parsers::facts::{MarkKind, Role};
use nforensics_parsers::time::{Gap, Nanos, SECOND, Time};
use nforensics_parsers::version::Version;

use super::hook_health::{hides_verdicts, is_manual, tasks_were_sound, watch_began};
use crate::history::{Alloc, Event, History, Release, Task, Verdict};
use crate::model::Severity;
use crate::rules::shared::{Detected, Unjudged, Unseen, between, near, report_it};
use crate::rules::{Finding, Need, Outcomes, Rule, Subject};

pub(super) static RULE: Rule = Rule::new("poststart-fails-health", include_str!("poststart_fails_health.md"), check);

/// A verdict this close to an exit or to the deadline came from it.
const AT_ONCE: Nanos = SECOND;

const FIXED: [Version; 3] = [Version::new(1, 1, 13), Version::new(1, 2, 7), Version::new(1, 3, 0)];

fn has_the_bug(release: Release) -> Option<bool> {
    release.version.map(|version| version.at_least(1, 0, 2) && !version.has_change_of(&FIXED))
}

struct FalseVerdict<'h> {
    verdict: &'h Verdict<'h>,
    exit: &'h Event<'h>,
    after_exit: Gap,
    knows_deadline: bool,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    out.for_each_alloc(history, move |alloc, out| {
        let may_be_hook = |task: &&Task<'_>| task.role.is_none_or(|role| role == Role::Poststart) && has_finished(task);
        for hook in alloc.tasks.iter().filter(may_be_hook) {
            let in_log = hides_verdicts(alloc).then(|| match has_the_bug(history.client_release(alloc, None)) {
                Some(false) => Ok(None),
                Some(true) if hook.role.is_some() => Err(Unjudged(Need::AllocJson(alloc))),
                // Any task that finished would look like this.
                _ => Err(Unseen(Need::AllocJson(alloc))),
            });
            let verdicts = alloc.verdicts.iter().map(|verdict| detect(history, alloc, hook, verdict));
            out.conclude(verdicts.chain(in_log), |found| describe(history, alloc, hook, &found));
        }
    });
}

fn is_logged_as_done(task: &Task<'_>) -> bool {
    task.marks.iter().any(|mark| mark.kind == MarkKind::Completed)
}

fn has_finished(task: &Task<'_>) -> bool {
    is_logged_as_done(task) || task.runs().any(|run| run.exit.is_some() && run.request.is_none())
}

/// Its last exit up to that time, if the task had then done its work and was not restarted.
fn good_exit<'h>(hook: &'h Task<'h>, time: Time) -> Option<&'h Event<'h>> {
    let is_before = |exit: &Event<'_>| between(exit.time, Some(time)).is_some_and(|gap| gap.at_most > -AT_ONCE / 10);
    let run = hook.runs().rfind(|run| run.exit.is_some_and(is_before))?;
    let succeeded = run.exit?.details.exit_code.map_or_else(|| is_logged_as_done(hook), |code| code == 0);
    run.exit.filter(|_| succeeded && run.request.is_none() && run.restarting.is_none() && !hook.has_failed())
}

fn detect<'h>(
    history: &History<'_>,
    alloc: &'h Alloc<'h>,
    hook: &'h Task<'h>,
    verdict: &'h Verdict<'h>,
) -> Detected<'h, FalseVerdict<'h>> {
    if verdict.healthy || verdict.outside_deployment {
        return Ok(None);
    }
    // CLI text does not date the verdict, but a failed task explains it.
    let Some(time) = verdict.time else {
        return if alloc.tasks.iter().any(Task::has_failed) { Ok(None) } else { Err(Unjudged(Need::AllocJson(alloc))) };
    };
    let Some(exit) = good_exit(hook, time) else { return Ok(None) };
    let spec = alloc.spec_at(Some(time));
    let hit_deadline = alloc
        .marks
        .iter()
        .any(|mark| mark.kind == MarkKind::HealthDeadlineReached && near(mark.time, Some(time), AT_ONCE));
    // The verdict has another reason.
    if hit_deadline || !tasks_were_sound(alloc, Some(time)) || spec.is_some_and(|spec| is_manual(spec.group)) {
        return Ok(None);
    }
    let after_exit = between(exit.time, Some(time)).ok_or(Need::AllocJson(alloc))?;
    let deadline = spec.and_then(|spec| spec.group.update.as_ref()?.healthy_deadline.value);
    let watched = between(watch_began(alloc, time), Some(time));
    let is_early = watched.zip(deadline).map(|(watched, deadline)| watched.at_most + AT_ONCE < deadline);
    let may_have_the_bug = has_the_bug(history.client_release(alloc, Some(time))) != Some(false);
    let may_hide_update =
        alloc.job_version != Some(0) && alloc.revisions.iter().all(|revision| revision.index.is_none());
    let is_false = match after_exit.at_least < AT_ONCE {
        true => is_early != Some(false),
        // An operator can mark an allocation unhealthy too, so an early verdict alone is not enough.
        false if may_have_the_bug && is_early == Some(true) && alloc.updated_before(time).is_some() => true,
        false if may_have_the_bug && may_hide_update => return Err(Unjudged(Need::AllocJson(alloc))),
        false => false,
    };
    if is_false && hook.role.is_none() {
        return Err(Unjudged(Need::Spec(alloc)));
    }
    Ok(is_false.then_some(FalseVerdict { verdict, exit, after_exit, knows_deadline: is_early.is_some() }))
}

fn describe<'h>(
    history: &'h History<'h>,
    alloc: &'h Alloc<'h>,
    hook: &'h Task<'h>,
    found: &FalseVerdict<'h>,
) -> Finding<'h> {
    let FalseVerdict { verdict, exit, after_exit, knows_deadline } = *found;
    let name = hook.title();
    let message = match after_exit.at_least < AT_ONCE {
        true => format!("an allocation was marked unhealthy {after_exit} after poststart {name} exited with code 0"),
        false => format!("an in-place update marked an allocation unhealthy, because poststart {name} had finished"),
    };
    let advice = match has_the_bug(history.client_release(alloc, verdict.time)) {
        Some(false) => report_it("this version should ignore a poststart task that has finished"),
        _ => "upgrade the client to Nomad 1.1.13, 1.2.7, 1.3.0 or later; until then keep the task running as a sidecar"
            .into(),
    };
    Finding::in_job(Severity::Error, Subject::task(alloc, hook), message)
        .on_client(history, verdict.time)
        .impact("The deployment fails, although the other tasks were running. Nomad's event blames one of them.")
        .advice(advice)
        .doubt_if(!knows_deadline, "the job is missing, so the verdict may have come at healthy_deadline")
        .event(hook, exit)
        .cite_verdict(verdict, format!("marked unhealthy {after_exit} later"))
        .role(alloc, hook)
}
