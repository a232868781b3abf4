mod cut_off;
mod stopped;

use nforensics_parsers::facts::{KnownEvent, TaskPhase};
use nforensics_parsers::time::MINUTE;

use super::client_lines::{ClientLines, Line, citing, error_of, subject_of, title_of};
use super::progress::{lost_executor, phase};
use super::subjects::{TaskCase, judge_tasks};
use crate::history::{Event, History};
use crate::model::Severity;
use crate::rules::shared::gist;
use crate::rules::{Finding, Outcomes, Rule, Subject, Threshold};

pub(super) static RULE: Rule = Rule::new("task-outlives-alloc", include_str!("page.md"), check)
    .thresholds(&[&GRACE])
    .caused_by(&["executor-lost"]);

static GRACE: Threshold = Threshold::duration(
    "grace",
    MINUTE,
    "how long a task may keep running after its shutdown delays and kill timeouts",
);

enum Survival<'h> {
    AfterOrder(stopped::AfterOrder<'h>),
    AfterKill(stopped::AfterKill<'h>),
    CutOff(cut_off::CutOff<'h>),
    /// The driver could not kill it, as a `Killed` event or a line of the log says.
    FailedKill(&'h Event<'h>),
    LoggedFailure(Line<'h>),
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let grace = out.duration(&GRACE);
    let lines = ClientLines::starting(history, &["failed to kill task", "process did not exit after"]);
    for line in &lines.strays {
        out.found(describe_line(history, subject_of(history, line), line));
    }
    let (job_stops, outages) = (stopped::job_stops(history), cut_off::outages(history));
    let detect = move |case| {
        [
            stopped::detect(case, &job_stops, grace),
            Ok(cut_off::detect(case, &outages, grace).map(Survival::CutOff)),
            Ok(failed_kill(case, &lines)),
            case.clear_if_shown(),
        ]
    };
    judge_tasks(history, out, detect, describe);
}

fn failed_kill<'h>(case: TaskCase<'h>, lines: &ClientLines<'h>) -> Option<Survival<'h>> {
    let last = |kind| case.task.last_run()?.find(kind);
    // The process did exit in the end.
    if last(KnownEvent::Terminated).is_some_and(|exit| exit.is_direct() && !lost_executor(exit)) {
        return None;
    }
    // In place of its usual words, the event then has the driver's error.
    let has_error = |killed: &&Event<'_>| killed.message.contains("error") || killed.message.contains("failed");
    // A task that counts as running has been started again, or is judged by its order to stop.
    let line = || lines.of_task(case).next_back().filter(|_| phase(case.task) != Some(TaskPhase::Running));
    last(KnownEvent::Killed).filter(has_error).map(Survival::FailedKill).or_else(|| line().map(Survival::LoggedFailure))
}

fn describe<'h>(case: TaskCase<'h>, survival: Survival<'h>) -> Finding<'h> {
    match survival {
        Survival::AfterOrder(found) => found.describe(case),
        Survival::AfterKill(found) => found.describe(case),
        Survival::CutOff(found) => found.describe(case),
        Survival::FailedKill(killed) => not_killed(case.subject(), &case.task.title(), killed.message)
            .on_client(case.history, killed.time)
            .event(case.task, killed),
        Survival::LoggedFailure(line) => describe_line(case.history, case.subject(), &line),
    }
}

fn outliving<'h>(case: TaskCase<'h>, message: String) -> Finding<'h> {
    Finding::in_job(Severity::Critical, case.subject(), message)
        .impact("Nomad counts the task as stopped. The process may still hold its ports and volumes, and write data.")
        .advice("check that the client agent runs, then find the process on the node and stop it")
}

fn describe_line<'h>(history: &History<'_>, subject: Subject<'h>, line: &Line<'h>) -> Finding<'h> {
    citing(not_killed(subject, &title_of(&subject, line), error_of(line)), history, line)
}

fn not_killed<'h>(subject: Subject<'h>, name: &str, error: &str) -> Finding<'h> {
    Finding::in_job(Severity::Error, subject, format!("the client could not kill {name}: {}", gist(error)))
        .impact("Nomad counts the task as stopped. The process may still hold its ports and volumes.")
        .advice("look for the process on the node, and stop it")
        .cause("kill failed")
        .doubt("nothing shows the process after the failed kill")
}
