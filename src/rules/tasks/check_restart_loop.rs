use nforensics_parsers::facts::{KnownEvent, Level, Mark, MarkKind};
use nforensics_parsers::time::{Gap, MINUTE, Nanos, SECOND, Time};

use super::subjects::{TaskCase, judge_tasks};
use super::wording::{stderr_command, title, within};
use crate::history::{Event, History, Run, Seen, Task, Trigger};
use crate::model::Severity;
use crate::rules::shared::{Detected, Unjudged, between, last_burst, sample};
use crate::rules::{Finding, Need, Outcomes, Rule, Subject, Threshold};
use crate::words::count;

pub(super) static RULE: Rule = Rule::new("check-restart-loop", include_str!("check_restart_loop.md"), check)
    .thresholds(&[&RESTARTS, &ERROR_RESTARTS, &WINDOW]);

static RESTARTS: Threshold = Threshold::count("restarts", 2, "how many restarts within the window make a loop");
static ERROR_RESTARTS: Threshold = Threshold::count("error_restarts", 3, "how many restarts make the loop an error");
static WINDOW: Threshold = Threshold::duration("window", 30 * MINUTE, "the time in which restarts are counted");

/// Each task records a group's restart on its own.
const SAME_RESTART: Nanos = 2 * SECOND;

struct Loop<'h> {
    subject: Subject<'h>,
    check: Option<&'h str>,
    /// Never empty.
    restarts: Vec<Restart<'h>>,
    /// The task's `Not Restarting`.
    refusal: Option<&'h Event<'h>>,
    has_failed: bool,
    /// The length of the runs, if all were cut off after about the same time.
    steady_run: Option<Gap>,
}

enum Restart<'h> {
    Event(&'h Event<'h>),
    Line(Seen<'h, Mark>),
}

impl Restart<'_> {
    fn time(&self) -> Option<Time> {
        match self {
            Self::Event(event) => event.time,
            Self::Line(mark) => mark.time,
        }
    }
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let (least, error_at, window) = (out.count(&RESTARTS), out.count(&ERROR_RESTARTS), out.duration(&WINDOW));
    judge_tasks(
        history,
        out,
        move |case| [detect(case, least, window)],
        move |case, found| describe(case, &found, error_at),
    );
}

fn requests<'h>(task: &'h Task<'h>) -> impl DoubleEndedIterator<Item = (Run<'h>, &'h Event<'h>)> {
    let runs = task.runs().filter_map(|run| Some((run, run.find(KnownEvent::RestartSignaled)?)));
    runs.filter(|(_, request)| request.trigger == Trigger::Check)
}

fn detect(case: TaskCase<'_>, least: usize, window: Nanos) -> Detected<'_, Loop<'_>> {
    let restarts: Vec<_> = requests(case.task).collect();
    let Some(&(last_run, last)) = restarts.last() else {
        return if case.alloc.shows_task_events() { case.clear_if_counted(0) } else { in_old_log(case, least, window) };
    };
    // One restart is enough if it uses up the last attempt.
    let refusal = last_run.find(KnownEvent::NotRestarting);
    let burst = last_burst(&restarts, |(_, request)| request.place.nanos, least, window);
    let Some(burst) = burst.or(refusal.map(|_| &restarts[restarts.len() - 1..])) else {
        return case.clear_if_counted(restarts.len());
    };
    // Without times, the restarts may have been days apart.
    if burst[0].1.time.is_none() && refusal.is_none() {
        return Err(Unjudged(Need::AllocJson(case.alloc)));
    }
    let shares = |task: &&Task<'_>| {
        requests(task).next_back().is_some_and(|(_, other)| {
            other.message == last.message && (other.place.nanos - last.place.nanos).abs() <= SAME_RESTART
        })
    };
    let mut sharing = case.alloc.tasks.iter().filter(shares);
    let (reporter, is_of_group) = (sharing.next(), sharing.next().is_some());
    // A group's check restarts every task, and the first of them speaks for all.
    if is_of_group && reporter.is_some_and(|task| task.name != case.task.name) {
        return Ok(None);
    }
    Ok(Some(Loop {
        subject: if is_of_group { Subject::alloc(case.alloc) } else { case.subject() },
        check: last.message.split('"').nth(1).or_else(|| logged_check(case)),
        restarts: burst.iter().map(|(_, request)| Restart::Event(request)).collect(),
        refusal,
        has_failed: refusal.is_some(),
        steady_run: steady_run(burst),
    }))
}

fn steady_run(burst: &[(Run<'_>, &Event<'_>)]) -> Option<Gap> {
    let mut lengths: Vec<_> =
        burst.iter().filter_map(|(run, request)| between(run.start?.time, request.time)).collect();
    lengths.sort_by_key(|length| length.nanos);
    let [shortest, .., longest] = lengths[..] else { return None };
    (longest.nanos - shortest.nanos <= shortest.nanos / 4 + SECOND).then_some(longest)
}

fn logged_check(case: TaskCase<'_>) -> Option<&str> {
    case.task.marks.iter().chain(&case.alloc.marks).rev().find_map(|mark| match &mark.value.kind {
        MarkKind::CheckRestart { check } => Some(&**check),
        _ => None,
    })
}

/// Before Nomad 1.5 a log names a group's check only at DEBUG, and for no task.
fn in_old_log(case: TaskCase<'_>, least: usize, window: Nanos) -> Detected<'_, Loop<'_>> {
    let TaskCase { alloc, task, history } = case;
    let is_restart = |mark: &&Seen<'_, Mark>| matches!(mark.kind, MarkKind::CheckRestart { .. }) && mark.time.is_some();
    let marks: Vec<_> = alloc.marks.iter().filter(is_restart).collect();
    let Some(burst) = last_burst(&marks, |mark| mark.time.map_or(0, |time| time.nanos), least, window) else {
        let may_hide_checks =
            task.events_of(KnownEvent::Restarting).count() >= least && !history.logs_alloc_at(alloc, Level::Debug);
        return if may_hide_checks { Err(Unjudged(Need::ClientLog("DEBUG"))) } else { Ok(None) };
    };
    Ok(Some(Loop {
        subject: case.shared_subject(),
        check: logged_check(case),
        restarts: burst.iter().map(|mark| Restart::Line(**mark)).collect(),
        refusal: None,
        has_failed: alloc.tasks.iter().any(Task::has_failed),
        steady_run: None,
    }))
}

fn describe<'h>(case: TaskCase<'h>, found: &Loop<'h>, error_at: usize) -> Finding<'h> {
    let (whom, times) = (title(&found.subject), found.restarts.len());
    let (first, last) = (found.restarts[0].time(), found.restarts[times - 1].time());
    let check = found.check.map_or_else(|| "a failing check".into(), |check| format!("the failing check \"{check}\""));
    let message = match times {
        1 if found.has_failed => format!("{check} stopped {whom}, and no restart was left"),
        _ => format!("{check} restarted {whom} {}{}", count(times, "time"), within(first, last)),
    };
    let (pattern, advice) = match found.steady_run {
        Some(length) => (
            format!(" Each came within {length} of the start, so the check may never have passed."),
            "see that the check's port and path are right, and that check_restart.grace is longer than the start-up"
                .into(),
        ),
        None => (String::new(), format!("find out why the check fails: {}", stderr_command(case))),
    };
    let severity = if times >= error_at || found.has_failed { Severity::Error } else { Severity::Warning };
    Finding::in_job(severity, found.subject, message)
        .on_client(case.history, first)
        .last_seen(last)
        .times(times)
        .impact(format!("Each of these restarts uses up one restart attempt.{pattern}"))
        .advice(advice)
        .cause(found.check.unwrap_or_default())
        .cite_each(sample(&found.restarts), |finding, restart| match restart {
            Restart::Event(request) => finding.event(case.task, request),
            Restart::Line(mark) => finding.cite(*mark, "the check restarts the group"),
        })
        .events(case.task, found.refusal)
}
