mod launches;
mod placements;

use nforensics_parsers::facts::{KnownEvent, Role};
use nforensics_parsers::time::MINUTE;

use super::records::{self, kind_of};
use crate::history::{Alloc, History, Run, Task};
use crate::model::Severity;
use crate::rules::{Answer, Finding, Limit, Need, Outcomes, Page, Rule, Subject, Threshold};

pub(super) static RULE: Rule = Rule {
    id: "work-ran-twice",
    page: Page(include_str!("page.md")),
    thresholds: &[&TOKEN_WINDOW],
    caused_by: &["drain-stuck", "client-restart-disruption"],
    check,
};

static TOKEN_WINDOW: Threshold = Threshold {
    name: "token_window",
    default: Limit::Duration(MINUTE),
    meaning: "two dispatches with one token this close together count even if the first job had ended",
};

const REPEATED: &str = "Whatever the work changes outside Nomad, it has changed twice.";

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    for alloc in &history.allocs {
        for task in &alloc.tasks {
            let pairs = task.runs().zip(task.runs().skip(1));
            out.judge(
                pairs.filter(|(run, next)| starts_unasked(run, next)).map(|(run, _)| rerun(history, alloc, task, run)),
            );
        }
    }
    for job in history.jobs.iter().filter(|job| !job.allocs.is_empty()) {
        match job.kind() {
            Some(kind) if kind.runs_to_completion() => out.judge(placements::answers(history, job, kind)),
            Some(_) => {}
            None => out.cannot_tell(Need::Job(job.namespace, job.id)),
        }
    }
    launches::check(history, out, out.duration(&TOKEN_WINDOW));
    match out.checked + out.not_checked {
        0 if records::shows_stored_allocs(history) => out.clear(),
        0 => out.cannot_tell(Need::Allocs),
        _ => {}
    }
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

fn rerun<'h>(history: &'h History<'h>, alloc: &'h Alloc<'h>, task: &'h Task<'h>, run: Run<'h>) -> Answer<'h> {
    let (Some(exit), Some(again)) = (run.exit, run.next_start) else { return Ok(None) };
    let runs_once = kind_of(history, alloc).ok_or(Need::Spec(alloc))?.runs_to_completion();
    if !runs_once || task.role.ok_or(Need::Spec(alloc))? != Role::Main {
        return Ok(None);
    }
    // A client that restores a task receives it again.
    let restored = run.events.iter().rfind(|event| event.is(KnownEvent::Received) && event.place > exit.place);
    let message = format!("{} was started again after it had succeeded", task.label());
    let mut finding = Finding::new(Severity::Critical, Subject::task(alloc, task), message)
        .on_client(history, again.time)
        .impact(REPEATED)
        .advice("check what the second run did, and what happened to the client between the two")
        .doubt(alloc.spec().and_then(|spec| spec.doubt()))
        .cause("restarted")
        .sign("how", if restored.is_some() { "restored" } else { "restarted" })
        .event(task, exit);
    if let Some(restored) = restored {
        finding = finding.event_noted(task, restored, "the client restarted and restored it");
    }
    Ok(Some(finding.event_noted(task, again, "the second run")))
}
