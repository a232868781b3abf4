use nforensics_parsers::facts::KnownEvent;
use nforensics_parsers::time::{MINUTE, Time};

use super::client_lines::{ClientLines, Line, error_of, subject_of, task_of, title_of};
use super::progress::{before, is_during_stop, is_start_failure, started_after};
use super::subjects::{TaskCase, judge_tasks};
use super::wording::{quoting, title};
use crate::history::{Alloc, Event, History, Run, Source, Task};
use crate::model::Severity;
use crate::rules::shared::{Detected, gist, kind_of_error, near};
use crate::rules::{Finding, Outcomes, Rule, Subject};

pub(super) static RULE: Rule =
    Rule::new("task-start-failure", include_str!("task_start_failure.md"), check).caused_by(&["vault-failure"]);

const REFUSED: &str = "Unable to add allocation due to error: ";

struct Failure<'h> {
    subject: Subject<'h>,
    error: &'h str,
    time: Option<Time>,
    /// No later attempt worked.
    is_lasting: bool,
    proof: Proof<'h>,
}

#[derive(Clone, Copy)]
enum Proof<'h> {
    Event(&'h Task<'h>, &'h Event<'h>),
    Line(Line<'h>),
    /// The allocation's status: the client could not even take it on.
    Refusal(Source<'h>),
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let lines = ClientLines::starting(history, &["prestart failed", "prerun failed", "error adding alloc"]);
    let outputs = ClientLines::matching(history, |line| line.field("stderr").is_some_and(|text| !text.is_empty()));
    let strays = lines.strays.iter().map(|line| of_line(subject_of(history, line), *line, true));
    for failure in strays.chain(history.allocs.iter().filter_map(refused)) {
        out.found(describe(history, failure, &outputs));
    }
    let detect =
        move |case: TaskCase<'h>| case.task.runs().map(move |run| Ok(of_run(case, run))).chain([of_log(case, &lines)]);
    judge_tasks(history, out, detect, move |_, failure| describe(history, failure, &outputs));
}

fn of_run<'h>(case: TaskCase<'h>, run: Run<'h>) -> Option<Failure<'h>> {
    let event = run.events.iter().find(|event| is_start_failure(event) && came_before_start(&run, event))?;
    // A stop cuts a download or a start short, and that is no fault.
    if is_during_stop(&run, event)
        || event.message.contains("context canceled") && run.find(KnownEvent::Killing).is_some()
    {
        return None;
    }
    let (subject, time) = case.subject_and_time(event);
    let is_lasting = run.next_start.is_none() && stayed_down(case, event.time);
    Some(Failure { subject, error: event.message, time, is_lasting, proof: Proof::Event(case.task, event) })
}

/// Hooks also run, and can fail, beside a running process and after it.
fn came_before_start(run: &Run<'_>, event: &Event<'_>) -> bool {
    let was_restored = before(run, event).iter().any(|earlier| earlier.is(KnownEvent::FailedRestoringTask));
    let never_ran = run.start.is_none() && run.find(KnownEvent::Terminated).is_none();
    if event.is(KnownEvent::SetupFailure) { never_ran && !was_restored } else { never_ran || was_restored }
}

/// A log that shows no starts leaves open whether a retry worked, unless the task failed for good.
fn stayed_down(case: TaskCase<'_>, time: Option<Time>) -> bool {
    let may_have_started = !case.alloc.shows_task_events() && !case.task.has_failed();
    // In CLI text, an earlier start can fall into the same second.
    let is_last_attempt = case.task.last_run().is_some_and(|run| {
        run.start.is_none() && run.exit.is_none() && run.events.iter().any(|event| event.time == time)
    });
    !may_have_started && (is_last_attempt || !started_after(case.task, time))
}

fn of_log<'h>(case: TaskCase<'h>, lines: &ClientLines<'h>) -> Detected<'h, Failure<'h>> {
    let has_event = || case.task.events.iter().any(|event| is_start_failure(event) && !event.message.is_empty());
    // Where there are events, they say the same and more.
    let Some(line) = lines.of_task(case).next_back().filter(|_| !case.shows_events() && !has_event()) else {
        return case.clear_if_whole();
    };
    Ok(Some(match task_of(&line) {
        Some(_) => of_line(case.subject(), line, stayed_down(case, line.time)),
        None => of_line(case.shared_subject(), line, true),
    }))
}

fn of_line<'h>(subject: Subject<'h>, line: Line<'h>, is_lasting: bool) -> Failure<'h> {
    Failure { subject, error: error_of(&line), time: line.time, is_lasting, proof: Proof::Line(line) }
}

fn refused<'h>(alloc: &'h Alloc<'h>) -> Option<Failure<'h>> {
    let latest = alloc.latest()?;
    let error = latest.value.state.client_description.as_deref()?.strip_prefix(REFUSED)?;
    let (subject, proof) = (Subject::alloc(alloc), Proof::Refusal(latest.source));
    Some(Failure { subject, error, time: latest.time, is_lasting: true, proof })
}

/// A hook that runs a program, such as Envoy's bootstrap, fails with only the exit status. It logs the program's own
/// words in a line before.
fn program_output<'h>(failure: &Failure<'h>, outputs: &ClientLines<'h>) -> Option<(Line<'h>, &'h str)> {
    let id = match failure.proof {
        Proof::Line(line) => line.value.field("alloc_id"),
        _ => failure.subject.alloc?.id,
    };
    let known = failure.subject.alloc.map_or(&[][..], |alloc| outputs.of_alloc(alloc));
    let strays = outputs.strays.iter().filter(|line| line.field("alloc_id") == id);
    let is_its_own = |line: &&Line<'_>| {
        task_of(line) == failure.subject.task && (line.time.is_none() || near(line.time, failure.time, MINUTE))
    };
    let line = known.iter().chain(strays).rfind(is_its_own)?;
    Some((*line, line.value.field("stderr")?.trim_start_matches("==> ")))
}

fn describe<'h>(history: &'h History<'h>, failure: Failure<'h>, outputs: &ClientLines<'h>) -> Finding<'h> {
    let Failure { subject, time, is_lasting, proof, .. } = failure;
    let output = program_output(&failure, outputs);
    let error = output.map_or_else(|| failure.error.into(), |(_, text)| format!("{}: {text}", failure.error));
    let name = if let Proof::Line(line) = proof { title_of(&subject, &line) } else { title(&subject) };
    let (severity, what, impact) = match is_lasting {
        true => (Severity::Error, "could not start", "No process ran, so the task's own logs are empty."),
        false => (Severity::Warning, "failed one attempt to start", "Nomad tried again. That used up a restart."),
    };
    let finding = Finding::in_job(severity, subject, format!("{name} {what}{}", quoting(&error)))
        .on_client(history, time)
        .impact(impact)
        .advice("fix what the error names; if the job starts on other nodes, look at this node first")
        .cause(kind_of_error(failure.error))
        .reporting_failure(is_lasting)
        .cite_each(output, |finding, (line, text)| finding.cite(line, gist(text)));
    match proof {
        Proof::Event(task, event) => finding.event(task, event),
        Proof::Line(line) => finding.cite_line(line),
        Proof::Refusal(source) => finding.record(time, [source], "the client refused the allocation"),
    }
}
