mod launches;
mod placements;

use nforensics_parsers::facts::{KnownEvent, Role};
use nforensics_parsers::time::MINUTE;

use super::records::job_kind;
use crate::history::{Alloc, Event, History, Run, Task};
use crate::model::Severity;
use crate::rules::shared::{Detected, kind_of, of_job};
use crate::rules::{Finding, Need, Outcomes, Rule, Subject, Threshold};

pub(super) static RULE: Rule = Rule::new("work-ran-twice", include_str!("page.md"), check)
    .thresholds(&[&TOKEN_WINDOW])
    .caused_by(&["drain-stuck", "client-restart-disruption"]);

static TOKEN_WINDOW: Threshold = Threshold::duration(
    "token_window",
    MINUTE,
    "two dispatches with one token this close together count even if the first job had ended",
);

const REPEATED: &str = "Everything that the work does outside Nomad may have been done twice.";

/// A batch task that started again inside its allocation.
struct Rerun<'h> {
    exit: &'h Event<'h>,
    /// A client that restores a task receives it again.
    restored: Option<&'h Event<'h>>,
    again: &'h Event<'h>,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    for (alloc, task) in history.allocs.iter().flat_map(|alloc| alloc.tasks.iter().map(move |task| (alloc, task))) {
        let pairs = task.runs().zip(task.runs().skip(1)).filter(|(run, next)| starts_unasked(run, next));
        let reruns = pairs.map(|(run, _)| rerun(history, alloc, task, run));
        out.conclude(reruns, |rerun| describe(history, alloc, task, rerun));
    }
    for job in history.jobs.iter().filter(|job| !job.allocs.is_empty()) {
        match kind_of(history, job) {
            Some(kind) if kind.runs_to_completion() => {
                out.conclude(placements::answers(history, job, kind), |again| placements::describe(history, again))
            }
            Some(_) => {}
            None => out.cannot_see(Need::Job(job.namespace, job.id)),
        }
    }
    launches::check(history, out, out.duration(&TOKEN_WINDOW));
    out.if_no_subject(history.shows_stored_allocs(), Need::Allocs);
}

/// Whether a task succeeded and then started with no decision to restart it. Any restart by policy or request has one.
fn starts_unasked(run: &Run<'_>, next: &Run<'_>) -> bool {
    let succeeded = run.exit.is_some_and(|exit| {
        exit.is_direct()
            && exit.details.exit_code == Some(0)
            && !exit.message.contains("Exit Message")
            && !exit.sources.iter().all(|source| source.input.is_lossy())
    });
    let was_asked = run.request.is_some() || run.restarting.is_some() || run.trigger().is_some();
    succeeded && !was_asked && next.start.is_some()
}

fn rerun<'h>(history: &History<'h>, alloc: &'h Alloc<'h>, task: &Task<'h>, run: Run<'h>) -> Detected<'h, Rerun<'h>> {
    let runs_once = job_kind(history, alloc).ok_or(Need::Spec(alloc))?.runs_to_completion();
    // Services are meant to run again, and so are the hook tasks around a main task.
    if !runs_once || task.role.ok_or(Need::Spec(alloc))? != Role::Main {
        return Ok(None);
    }
    Ok(run.exit.zip(run.next_start).map(|(exit, again)| {
        let restored = run.events.iter().rfind(|event| event.is(KnownEvent::Received) && event.place > exit.place);
        Rerun { exit, restored, again }
    }))
}

fn describe<'h>(history: &'h History<'h>, alloc: &'h Alloc<'h>, task: &Task<'h>, rerun: Rerun<'h>) -> Finding<'h> {
    let message = format!("{}{} was started again after it had succeeded", task.label(), of_job(alloc.job_id));
    Finding::new(Severity::Critical, Subject::task(alloc, task), message)
        .on_client(history, rerun.again.time)
        .impact(REPEATED)
        .advice("check what the second run did, and what happened to the client between the two")
        .doubt(alloc.spec().and_then(|spec| spec.doubt()))
        .cause("restarted")
        .sign("how", if rerun.restored.is_some() { "restored" } else { "restarted" })
        .event(task, rerun.exit)
        .event_noted(task, rerun.restored, "the client restarted and restored it")
        .event_noted(task, rerun.again, "the second run")
}
