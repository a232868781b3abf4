use nforensics_parsers::facts::{ClientStatus, KnownEvent, Role, TaskPhase};
use nforensics_parsers::time::{MINUTE, Nanos};

use super::progress::{has_ever_run, own_failure, phase, was_cut_off};
use super::subjects::{LONGER_RECORDING, TaskCase, judge_tasks};
use super::wording::{ending, stderr_command, still_so};
use crate::history::{Clock, Event, Task};
use crate::model::Severity;
use crate::rules::{Answer, Finding, Limit, Need, Page, Rule, Threshold};

pub(super) static RULE: Rule = Rule {
    id: "poststop-skipped",
    page: Page(include_str!("poststop_skipped.md")),
    thresholds: &[&WAIT],
    caused_by: &["vault-failure", "template-blocked", "template-killed-task", "restarts-exhausted"],
    check: |history, out| {
        let wait = out.duration(&WAIT);
        judge_tasks(history, out, move |case| judge(case, wait));
    },
};

static WAIT: Threshold = Threshold {
    name: "wait",
    default: Limit::Duration(MINUTE),
    meaning: "how long a poststop task may stay pending after the other tasks have ended",
};

/// `None` for a task that is known to be no poststop task.
fn judge(case: TaskCase<'_>, wait: Nanos) -> Option<Answer<'_>> {
    match case.task.role {
        Some(Role::Poststop) => {
            Some(own_failure(case.task).map_or_else(|| skipped(case, wait), |failure| Ok(Some(failed(case, failure)))))
        }
        None if !has_ever_run(case.task) && last_exit(case).is_some() => Some(Err(Need::Spec(case.alloc))),
        _ => None,
    }
}

/// The last exit of the other tasks, once all of them have ended.
fn last_exit(case: TaskCase<'_>) -> Option<(&Task<'_>, &Event<'_>)> {
    let others =
        || case.alloc.tasks.iter().filter(|task| task.name != case.task.name && task.role != Some(Role::Poststop));
    let exits = others()
        .filter(|task| task.role != Some(Role::Prestart))
        .filter_map(|task| Some((task, task.runs().rev().find_map(|run| run.exit)?)));
    others()
        .all(|task| phase(task) == Some(TaskPhase::Dead))
        .then(|| exits.max_by_key(|(_, exit)| exit.place))
        .flatten()
}

fn failed<'h>(case: TaskCase<'h>, failure: &'h Event<'h>) -> Finding<'h> {
    let ending = case.task.runs().next_back().as_ref().and_then(ending).unwrap_or_else(|| "failed".into());
    let message = format!("the cleanup was not done, because the poststop task {} {ending}", case.name());
    let finding = Finding::new(Severity::Error, case.subject(), message)
        .on_client(case.history, failure.time)
        .impact("Nomad will not run it again.")
        .advice(format!("do the cleanup by hand, and read why it failed: {}", stderr_command(case)))
        .cause("failed");
    finding.event(case.task, failure).role(case.alloc, case.task)
}

fn skipped(case: TaskCase<'_>, wait: Nanos) -> Answer<'_> {
    let TaskCase { history, alloc, task } = case;
    let is_stale = matches!(alloc.client_status(), Some(ClientStatus::Lost | ClientStatus::Unknown));
    if has_ever_run(task) || is_stale {
        return Ok(None);
    }
    if task.state.is_some_and(|state| state.phase.is_none()) {
        return Err(Need::EventHistory);
    }
    let Some((other, exit)) = last_exit(case) else { return case.clear_if_shown() };
    let received = task.events.first().filter(|first| first.is(KnownEvent::Received)).ok_or(Need::AllocJson(alloc))?;
    let is_final = phase(task) == Some(TaskPhase::Dead);
    let watched = exit.time.and_then(|time| history.alloc_watched_for(alloc, time, Clock::Client, wait));
    let is_being_set_up = task.events_of(KnownEvent::TaskSetup).next().is_some();
    if !is_final && (is_being_set_up || watched.is_none()) {
        return Err(LONGER_RECORDING);
    }
    let why = if was_cut_off(alloc) {
        " A client skips it for an allocation that the servers have given up as lost."
    } else {
        ""
    };
    let finding = Finding::new(
        Severity::Warning,
        case.subject(),
        format!("the allocation ended, but its poststop task {} never ran", case.name()),
    )
    .on_client(history, exit.time)
    .impact(format!("Its cleanup was not done.{why}"))
    .advice("do the cleanup by hand")
    .cause("skipped")
    .doubt(task.state.is_none().then_some("the log shows no start, and was taken to be whole"))
    .event_noted(task, received, "received, and never started")
    .event_noted(other, exit, "the last of the other tasks has ended");
    let finding = case
        .with_state(finding, if is_final { "dead without having started" } else { "still pending" })
        .role(alloc, task);
    Ok(Some(if is_final { finding } else { still_so(finding, watched) }))
}
