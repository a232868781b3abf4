use nforensics_parsers::facts::{KnownEvent, TaskPhase};
use nforensics_parsers::time::{MINUTE, Nanos};

use super::progress::{before, is_over, phase};
use super::subjects::{TaskCase, judge_tasks};
use super::wording::still_so;
use crate::history::{Clock, Event, Run};
use crate::model::Severity;
use crate::rules::shared::{between, gist};
use crate::rules::{Answer, Finding, Limit, Need, Page, Rule, Threshold};

pub(super) static RULE: Rule = Rule {
    id: "template-blocked",
    page: Page(include_str!("template_blocked.md")),
    thresholds: &[&WAIT],
    caused_by: &[],
    check: |history, out| {
        let wait = out.duration(&WAIT);
        judge_tasks(history, out, move |case| {
            case.task.runs().map(move |run| judge(case, run, wait)).chain([case.clear_if_shown()])
        });
    },
};

static WAIT: Threshold = Threshold {
    name: "wait",
    default: Limit::Duration(MINUTE),
    meaning: "how long a template may wait before it is an error",
};

/// What a `Template` event says is missing.
pub(super) fn missing<'h>(event: &Event<'h>) -> Option<&'h str> {
    event.message.strip_prefix("Missing: ").filter(|_| event.is(KnownEvent::Template))
}

fn judge<'h>(case: TaskCase<'h>, run: Run<'h>, wait: Nanos) -> Answer<'h> {
    let mut reports = run.events.iter().filter_map(|event| Some((event, missing(event)?)));
    let Some((last, dependencies)) = reports.next_back() else { return Ok(None) };
    let is_turn = |event: &&Event<'_>| event.is(KnownEvent::Started) || event.is(KnownEvent::FailedRestoringTask);
    let turn = before(&run, last).iter().rfind(is_turn);
    if turn.is_some_and(|turn| turn.is(KnownEvent::Started)) {
        return Ok(None);
    }
    let first =
        reports.map(|(event, _)| event).find(|event| turn.is_none_or(|turn| turn.place < event.place)).unwrap_or(last);
    let dependencies = gist(dependencies);
    let blocked = |severity, message: String| {
        Finding::new(severity, case.subject(), message)
            .on_client(case.history, first.time)
            .cause(dependencies.as_str())
            .event(case.task, last)
    };

    let ends_wait = |event: &&Event<'_>| {
        event.place > last.place
            && (event.is(KnownEvent::Started) || event.is(KnownEvent::Killing) || event.is(KnownEvent::Restarting))
    };
    if let Some(end) = run.events.iter().find(ends_wait).or(run.next_start) {
        let waited = between(first.time, end.time).filter(|waited| waited.at_least >= wait);
        return Ok(waited.map(|waited| {
            blocked(Severity::Info, format!("a template of {} waited {waited} for {dependencies}", case.name()))
                .lasting_until(end.time)
                .impact("The task could not start for that long.")
                .advice("create what a job's templates read before you run it")
                .event(case.task, end)
        }));
    }
    // A restarted client logs `Received` for a running task too, but builds no directory for it.
    let may_be_restored =
        run.number == 0 && run.find(KnownEvent::Received).is_some() && run.find(KnownEvent::TaskSetup).is_none();
    match phase(case.task) {
        _ if is_over(case.alloc) => return Ok(None),
        Some(TaskPhase::Running | TaskPhase::Dead) => return Ok(None),
        None if may_be_restored => return Err(Need::AllocJson(case.alloc)),
        _ => {}
    }
    let long = first.time.and_then(|time| case.history.alloc_watched_for(case.alloc, time, Clock::Client, wait));
    let (severity, waits) = match long {
        Some(watched) => (Severity::Error, format!("has waited {}", watched.gap)),
        None => (Severity::Warning, "is waiting".into()),
    };
    let finding = blocked(severity, format!("{} cannot start: a template {waits} for {dependencies}", case.name()))
        .impact("Nomad waits without limit, and the allocation holds its resources meanwhile.")
        .advice("create what is missing, or correct the template's path or the policy that hides it");
    Ok(Some(still_so(case.with_state(finding, "still pending"), long)))
}
