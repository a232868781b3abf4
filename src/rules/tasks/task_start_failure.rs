use nforensics_parsers::facts::KnownEvent;
use nforensics_parsers::time::Time;

use super::client_lines::{ClientLines, Line, error_of, subject_of, task_of};
use super::progress::{before, is_during_stop, started_after};
use super::subjects::{TaskCase, judge_tasks};
use super::wording::is_start_failure;
use crate::history::{Alloc, Event, History, Run};
use crate::model::Severity;
use crate::rules::shared::{gist, kind_of_error};
use crate::rules::{Answer, Finding, Outcomes, Page, Rule, Subject};

pub(super) static RULE: Rule = Rule {
    id: "task-start-failure",
    page: Page(include_str!("task_start_failure.md")),
    thresholds: &[],
    caused_by: &["vault-failure"],
    check,
};

const REFUSED: &str = "Unable to add allocation due to error: ";

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let lines = ClientLines::starting(history, &["prestart failed", "prerun failed", "error adding alloc"]);
    for line in &lines.strays {
        out.found(of_line(history, subject_of(history, line), line, Severity::Error));
    }
    history.allocs.iter().filter_map(|alloc| refused(history, alloc)).for_each(|finding| out.found(finding));
    judge_tasks(history, out, move |case| {
        let of_events = case.task.runs().filter_map(move |run| of_run(case, run)).map(|finding| Ok(Some(finding)));
        of_events.chain([of_log(case, &lines)])
    });
}

fn failure<'h>(
    history: &'h History<'h>,
    severity: Severity,
    subject: Subject<'h>,
    error: &str,
    time: Option<Time>,
) -> Finding<'h> {
    let what = subject.task.unwrap_or("the allocation");
    let reason = if error.is_empty() { String::new() } else { format!(": {}", gist(error)) };
    let (message, impact) = match severity {
        Severity::Error => {
            (format!("{what} could not be started{reason}"), "No process ran, so the task's own logs say nothing.")
        }
        _ => (
            format!("an attempt to start {what} failed{reason}"),
            "Nomad tried again, which cost time and a restart attempt.",
        ),
    };
    Finding::new(severity, subject, message)
        .on_client(history, time)
        .impact(impact)
        .advice("correct what the error names: in the job if it fails on every node, or else on this node")
        .cause(kind_of_error(error))
}

fn of_run<'h>(case: TaskCase<'h>, run: Run<'h>) -> Option<Finding<'h>> {
    let event = run.events.iter().find(|event| is_start_failure(event) && came_before_start(&run, event))?;
    let was_cut_short = event.message.contains("context canceled") && run.find(KnownEvent::Killing).is_some();
    if is_during_stop(&run, event) || was_cut_short {
        return None;
    }
    // Nomad gives every task a copy of its allocation's failure.
    let subject = if event.is(KnownEvent::SetupFailure) { case.shared_subject() } else { case.subject() };
    let severity = if run.next_start.is_some() { Severity::Warning } else { severity_of(case, event.time) };
    let time = if event.is(KnownEvent::SetupFailure) { first_setup_failure(case.alloc) } else { event.time };
    Some(failure(case.history, severity, subject, event.message, time).event(case.task, event))
}

fn first_setup_failure(alloc: &Alloc<'_>) -> Option<Time> {
    alloc.tasks.iter().filter_map(|task| task.events_of(KnownEvent::SetupFailure).next()?.time).min()
}

/// Hooks also run, and can fail, beside a running process and after it.
fn came_before_start(run: &Run<'_>, event: &Event<'_>) -> bool {
    let was_restored = before(run, event).iter().any(|earlier| earlier.is(KnownEvent::FailedRestoringTask));
    let never_ran = run.start.is_none() && run.find(KnownEvent::Terminated).is_none();
    if event.is(KnownEvent::SetupFailure) { never_ran && !was_restored } else { never_ran || was_restored }
}

/// A log that shows no starts leaves open whether a retry worked, unless the task failed for good.
fn severity_of(case: TaskCase<'_>, time: Option<Time>) -> Severity {
    let may_have_started = !case.alloc.shows_task_events() && !case.task.has_failed();
    let is_same_second = case.task.runs().next_back().is_some_and(|run| {
        run.start.is_none() && run.exit.is_none() && run.events.iter().any(|event| event.time == time)
    });
    if may_have_started || started_after(case.task, time) && !is_same_second {
        Severity::Warning
    } else {
        Severity::Error
    }
}

fn of_log<'h>(case: TaskCase<'h>, lines: &ClientLines<'h>) -> Answer<'h> {
    let has_event = || case.task.events.iter().any(|event| is_start_failure(event) && !event.message.is_empty());
    let Some(line) = lines.of_task(case).next_back().filter(|_| !case.shows_events() && !has_event()) else {
        return case.clear_if_whole();
    };
    let finding = match task_of(&line) {
        Some(_) => of_line(case.history, case.subject(), &line, severity_of(case, line.time)),
        None => of_line(case.history, case.shared_subject(), &line, Severity::Error),
    };
    Ok(Some(finding))
}

fn of_line<'h>(history: &'h History<'h>, subject: Subject<'h>, line: &Line<'h>, severity: Severity) -> Finding<'h> {
    failure(history, severity, subject, error_of(line), line.time).record(line.time, [line.source], &*line.message)
}

/// The client could not even take the allocation on.
fn refused<'h>(history: &'h History<'h>, alloc: &'h Alloc<'h>) -> Option<Finding<'h>> {
    let latest = alloc.latest()?;
    let error = latest.value.state.client_description.as_deref()?.strip_prefix(REFUSED)?;
    let finding = failure(history, Severity::Error, Subject::alloc(alloc), error, latest.time);
    Some(finding.record(latest.time, [latest.source], "the client refused the allocation"))
}
