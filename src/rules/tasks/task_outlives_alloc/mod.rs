mod cut_off;
mod stopped;

use nforensics_parsers::facts::{KnownEvent, TaskPhase};
use nforensics_parsers::time::MINUTE;

use super::client_lines::{ClientLines, Line, error_of, subject_of};
use super::progress::{lost_executor, phase};
use super::subjects::{TaskCase, judge_tasks};
use crate::history::History;
use crate::model::Severity;
use crate::rules::shared::gist;
use crate::rules::{Finding, Limit, Outcomes, Page, Rule, Subject, Threshold};

pub(super) static RULE: Rule = Rule {
    id: "task-outlives-alloc",
    page: Page(include_str!("page.md")),
    thresholds: &[&GRACE],
    caused_by: &["executor-lost"],
    check,
};

static GRACE: Threshold = Threshold {
    name: "grace",
    default: Limit::Duration(MINUTE),
    meaning: "how long a task may run on beyond its shutdown delays and kill timeouts",
};

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let grace = out.duration(&GRACE);
    let lines = ClientLines::starting(history, &["failed to kill task", "process did not exit after"]);
    for line in &lines.strays {
        out.found(of_line(history, subject_of(history, line), line));
    }
    let (job_stops, outages) = (stopped::job_stops(history), cut_off::outages(history));
    judge_tasks(history, out, move |case| {
        [
            stopped::judge(case, &job_stops, grace),
            Ok(cut_off::judge(case, &outages, grace)),
            Ok(failed_kill(case, &lines)),
            case.clear_if_shown(),
        ]
    });
}

fn outliving<'h>(case: TaskCase<'h>, message: String) -> Finding<'h> {
    Finding::new(Severity::Critical, case.subject(), message)
        .impact(
            "Nomad counts the work as stopped, while the process may still hold its ports and volumes and write data.",
        )
        .advice("check that the client agent is running, then find the process on the node and end it")
}

fn failed_kill<'h>(case: TaskCase<'h>, lines: &ClientLines<'h>) -> Option<Finding<'h>> {
    let run = case.task.runs().next_back();
    let has_exited = run
        .and_then(|run| run.find(KnownEvent::Terminated))
        .is_some_and(|exit| exit.is_direct() && !lost_executor(exit));
    if has_exited {
        return None;
    }
    // In place of its usual words, the event then has the driver's error.
    let killed = run.and_then(|run| run.find(KnownEvent::Killed));
    if let Some(killed) = killed.filter(|killed| killed.message.contains("error") || killed.message.contains("failed"))
    {
        let finding = not_killed(case.subject(), killed.message).on_client(case.history, killed.time);
        return Some(finding.event(case.task, killed));
    }
    let line = lines.of_task(case).next_back().filter(|_| phase(case.task) != Some(TaskPhase::Running))?;
    Some(of_line(case.history, case.subject(), &line))
}

fn of_line<'h>(history: &'h History<'h>, subject: Subject<'h>, line: &Line<'h>) -> Finding<'h> {
    not_killed(subject, error_of(line)).on_client(history, line.time).record(line.time, [line.source], &*line.message)
}

fn not_killed<'h>(subject: Subject<'h>, error: &str) -> Finding<'h> {
    let message = format!("the client could not kill {}: {}", subject.task.unwrap_or("a task"), gist(error));
    Finding::new(Severity::Error, subject, message)
        .impact("Nomad goes on as if it were gone, so it may still hold its ports and volumes.")
        .advice("look for the process on the node, and end it")
        .cause("kill failed")
        .doubt("nothing shows the process after the failed kill")
}
