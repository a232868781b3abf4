use nforensics_parsers::facts::{KnownEvent, TaskPhase};
use nforensics_parsers::time::{Nanos, SECOND, Time};

use super::progress::{is_over, own_exit, was_cut_off};
use super::subjects::{TaskCase, ends_too_early, judge_tasks};
use super::wording::{Ending, still_so};
use crate::history::{Agent, Event, History, Task, Watched};
use crate::model::Severity;
use crate::rules::shared::{Detected, Unjudged};
use crate::rules::{Finding, Need, Outcomes, Rule, Threshold};

pub(super) static RULE: Rule =
    Rule::new("task-exit-unhandled", include_str!("task_exit_unhandled.md"), check).thresholds(&[&WAIT]);

static WAIT: Threshold = Threshold::duration("wait", 30 * SECOND, "how long a client may take to act on an exit");

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let wait = out.duration(&WAIT);
    judge_tasks(history, out, move |case| [detect(case, wait)], describe);
}

/// The exit of a task that the servers have stored, while they still hold the task to be running.
pub(crate) fn unhandled_exit<'h>(task: &'h Task<'h>) -> Option<(Ending, &'h Event<'h>)> {
    let run = task.state.filter(|state| state.phase == Some(TaskPhase::Running)).and(task.last_run())?;
    let exit = own_exit(&run).filter(|exit| exit.is(KnownEvent::Terminated))?;
    // A log may be newer than the snapshot that has the task's state.
    let is_stored = exit.sources.iter().any(|source| source.is_streamed() || source.is_in_reply());
    (is_stored && std::ptr::eq(exit, task.events.last()?)).then(|| (Ending::of(&run), exit))
}

fn detect<'h>(case: TaskCase<'h>, wait: Nanos) -> Detected<'h, (Ending, &'h Event<'h>, Watched)> {
    // A client that is cut off cannot report what it did next.
    if is_over(case.alloc) || was_cut_off(case.alloc) {
        return case.clear_if_shown();
    }
    match unhandled_exit(case.task) {
        Some((ending, exit)) => {
            let watched = case.watched_for(exit.time, wait).ok_or_else(|| ends_too_early(case.alloc))?;
            Ok(Some((ending, exit, watched)))
        }
        // Someone may have cut the next lines out of the log.
        None if ends_with_logged_crash(case, wait) => Err(Unjudged(Need::AllocJson(case.alloc))),
        None => case.clear_if_shown(),
    }
}

fn ends_with_logged_crash(case: TaskCase<'_>, wait: Nanos) -> bool {
    let exit = case.task.last_run().and_then(|run| own_exit(&run)).filter(|_| case.task.state.is_none());
    exit.zip(case.task.events.last()).is_some_and(|(exit, last)| {
        let has_crashed = exit.details.exit_code.is_some_and(|code| code != 0);
        // A stuck client's log is quiet, but logs are usually saved together.
        let mut ends = case.history.agents.iter().filter_map(Agent::logged_until);
        let is_overdue = |time: Time| ends.any(|end| time.plus(wait).surely_before(end));
        std::ptr::eq(exit, last) && has_crashed && exit.logged.and(exit.time).is_some_and(is_overdue)
    })
}

fn describe<'h>(case: TaskCase<'h>, (ending, exit, watched): (Ending, &'h Event<'h>, Watched)) -> Finding<'h> {
    let message = format!("{} {ending}, and Nomad still shows it as running {} later", case.task.title(), watched.gap);
    let finding = case
        .finding(Severity::Error, exit.time, message)
        .impact("Its client does not restart it, and the servers do not replace it.")
        .advice("save the client's state with nomad operator debug, then restart its agent")
        .event(case.task, exit)
        .cite_undated(case.task.state, "still running");
    still_so(finding, Some(watched))
}
