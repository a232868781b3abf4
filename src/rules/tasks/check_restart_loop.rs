use nforensics_parsers::facts::{KnownEvent, Level, MarkKind};
use nforensics_parsers::time::{MINUTE, Nanos, SECOND, Time};

use super::subjects::{TaskCase, judge_tasks};
use super::wording::within;
use crate::history::{Alloc, Event, History, Run, Task, Trigger};
use crate::model::Severity;
use crate::rules::shared::{between, last_burst, sample};
use crate::rules::{Answer, Finding, Limit, Need, Outcomes, Page, Rule, Subject, Threshold};
use crate::words::count;

pub(super) static RULE: Rule = Rule {
    id: "check-restart-loop",
    page: Page(include_str!("check_restart_loop.md")),
    thresholds: &[&RESTARTS, &ERROR_RESTARTS, &WINDOW],
    caused_by: &[],
    check,
};

static RESTARTS: Threshold = Threshold {
    name: "restarts",
    default: Limit::Count(2),
    meaning: "how many restarts within the window make a loop",
};
static ERROR_RESTARTS: Threshold =
    Threshold { name: "error_restarts", default: Limit::Count(3), meaning: "how many restarts make the loop an error" };
static WINDOW: Threshold = Threshold {
    name: "window",
    default: Limit::Duration(30 * MINUTE),
    meaning: "the time within which that many restarts must fall",
};

/// Each task records a group's restart on its own.
const SAME_RESTART: Nanos = 2 * SECOND;

#[derive(Clone, Copy)]
struct Limits {
    least: usize,
    error_at: usize,
    window: Nanos,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let limits =
        Limits { least: out.count(&RESTARTS), error_at: out.count(&ERROR_RESTARTS), window: out.duration(&WINDOW) };
    judge_tasks(history, out, move |case| [judge(case, limits)]);
}

fn requests<'h>(task: &'h Task<'h>) -> impl DoubleEndedIterator<Item = (Run<'h>, &'h Event<'h>)> {
    let runs = task.runs().filter_map(|run| Some((run, run.find(KnownEvent::RestartSignaled)?)));
    runs.filter(|(_, request)| request.trigger == Trigger::Check)
}

fn judge(case: TaskCase<'_>, limits: Limits) -> Answer<'_> {
    let restarts: Vec<_> = requests(case.task).collect();
    let Some((last_run, last)) = restarts.last() else { return of_group_marks(case, limits) };
    let refusal = last_run.find(KnownEvent::NotRestarting);
    let burst = last_burst(&restarts, |(_, request)| request.place.nanos, limits.least, limits.window);
    let Some(burst) = burst.or(refusal.map(|_| &restarts[restarts.len() - 1..])) else {
        return if case.misses_runs() { Err(Need::EventHistory) } else { Ok(None) };
    };
    let (first, end) = (burst[0].1, burst[burst.len() - 1].1);
    if first.time.is_none() && refusal.is_none() {
        return Err(Need::AllocJson(case.alloc));
    }
    let shares = |task: &&Task<'_>| {
        requests(task).next_back().is_some_and(|(_, other)| {
            other.message == last.message && (other.place.nanos - last.place.nanos).abs() <= SAME_RESTART
        })
    };
    let mut sharing = case.alloc.tasks.iter().filter(shares);
    let (reporter, is_of_group) = (sharing.next(), sharing.next().is_some());
    if is_of_group && reporter.is_some_and(|task| task.name != case.task.name) {
        return Ok(None);
    }
    let subject = if is_of_group { Subject::alloc(case.alloc) } else { case.subject() };
    let check = last.message.split('"').nth(1).or_else(|| logged_check(case));
    let is_error = burst.len() >= limits.error_at || refusal.is_some();
    let mut finding = looping(case, subject, check, is_error, burst.len(), (first.time, end.time));

    let lengths = || burst.iter().filter_map(|(run, request)| between(run.start?.time, request.time));
    if let Some((shortest, longest)) = lengths().min_by_key(|gap| gap.nanos).zip(lengths().max_by_key(|gap| gap.nanos))
        && lengths().count() > 1
        && longest.nanos - shortest.nanos <= shortest.nanos / 4 + SECOND
    {
        finding.impact += &format!(" Each came within {longest} of the start, so the check may never have passed.");
    }
    let finding = sample(burst).fold(finding, |finding, (_, request)| finding.event(case.task, request));
    Ok(Some(refusal.into_iter().fold(finding, |finding, refusal| finding.event(case.task, refusal))))
}

fn logged_check(case: TaskCase<'_>) -> Option<&str> {
    case.task.marks.iter().chain(&case.alloc.marks).rev().find_map(|mark| match &mark.value.kind {
        MarkKind::CheckRestart { check } => Some(&**check),
        _ => None,
    })
}

/// Before Nomad 1.5 a log names a group's check only at DEBUG, and for no task.
fn of_group_marks(case: TaskCase<'_>, limits: Limits) -> Answer<'_> {
    let TaskCase { alloc, task, history } = case;
    if alloc.shows_task_events() {
        return if case.misses_runs() { Err(Need::EventHistory) } else { Ok(None) };
    }
    let marks: Vec<_> = alloc
        .marks
        .iter()
        .filter(|mark| matches!(mark.kind, MarkKind::CheckRestart { .. }) && mark.time.is_some())
        .collect();
    let Some(burst) = last_burst(&marks, |mark| mark.time.map_or(0, |time| time.nanos), limits.least, limits.window)
    else {
        let may_hide_checks = task.events_of(KnownEvent::Restarting).count() >= limits.least
            && !history.logs_alloc_at(alloc, Level::Debug);
        return if may_hide_checks { Err(Need::ClientLog("DEBUG")) } else { Ok(None) };
    };
    let is_error = burst.len() >= limits.error_at || has_failed(alloc);
    let times = (burst[0].time, burst[burst.len() - 1].time);
    let finding = looping(case, case.shared_subject(), logged_check(case), is_error, burst.len(), times);
    Ok(Some(
        sample(burst)
            .fold(finding, |finding, mark| finding.record(mark.time, [mark.source], "the check restarts the group")),
    ))
}

fn has_failed(alloc: &Alloc<'_>) -> bool {
    alloc.tasks.iter().any(Task::has_failed)
}

fn looping<'h>(
    case: TaskCase<'h>,
    subject: Subject<'h>,
    check: Option<&str>,
    is_error: bool,
    restarts: usize,
    (first, last): (Option<Time>, Option<Time>),
) -> Finding<'h> {
    let by = check.map_or_else(|| "a failing check".into(), |check| format!("the failing check \"{check}\""));
    let whom = subject.task.unwrap_or("the allocation's tasks");
    let message = match restarts {
        1 => format!("{by} ended {whom} with no restart left"),
        _ => format!("{by} restarted {whom} {}{}", count(restarts, "time"), within(first, last)),
    };
    let finding = Finding::new(if is_error { Severity::Error } else { Severity::Warning }, subject, message)
        .on_client(case.history, first)
        .times(restarts)
        .impact("Every such restart uses up one of the task's attempts.")
        .advice("correct the check's port or path, or raise check_restart.grace above the task's start-up time")
        .cause(by);
    Finding { until: last, ..finding }
}
