use nforensics_parsers::facts::{KnownEvent, TaskPhase};
use nforensics_parsers::time::{Gap, MINUTE, Nanos};

use super::progress::{before, is_over, phase};
use super::subjects::{TaskCase, judge_tasks};
use super::wording::still_so;
use crate::history::{Event, History, Run, Watched};
use crate::model::Severity;
use crate::rules::shared::{Detected, Unjudged, between, gist};
use crate::rules::{Finding, Need, Outcomes, Rule, Threshold};

pub(super) static RULE: Rule =
    Rule::new("template-blocked", include_str!("template_blocked.md"), check).thresholds(&[&WAIT]);

static WAIT: Threshold = Threshold::duration("wait", MINUTE, "how long a template may wait before it is an error");

struct Wait<'h> {
    /// The first and the last event that say what is missing.
    first: &'h Event<'h>,
    last: &'h Event<'h>,
    state: State<'h>,
}

enum State<'h> {
    Over(&'h Event<'h>, Gap),
    /// With its length, if that is known to be long.
    GoesOn(Option<Watched>),
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let wait = out.duration(&WAIT);
    let of_runs = move |case: TaskCase<'h>| case.task.runs().map(move |run| detect(case, run, wait));
    judge_tasks(history, out, move |case| of_runs(case).chain([case.clear_if_shown()]), describe);
}

/// What a `Template` event says is missing.
pub(super) fn missing<'h>(event: &Event<'h>) -> Option<&'h str> {
    event.message.strip_prefix("Missing: ").filter(|_| event.is(KnownEvent::Template))
}

fn detect<'h>(case: TaskCase<'h>, run: Run<'h>, wait: Nanos) -> Detected<'h, Wait<'h>> {
    let mut reports = run.events.iter().filter(|event| missing(event).is_some());
    let Some(last) = reports.next_back() else { return Ok(None) };
    let is_turn = |event: &&Event<'_>| event.is(KnownEvent::Started) || event.is(KnownEvent::FailedRestoringTask);
    let turn = before(&run, last).iter().rfind(is_turn);
    // A restarted client fetches the templates of a running task again.
    if turn.is_some_and(|turn| turn.is(KnownEvent::Started)) {
        return Ok(None);
    }
    let first = reports.find(|event| turn.is_none_or(|turn| turn.place < event.place)).unwrap_or(last);
    let ends_wait = |event: &&Event<'_>| {
        event.place > last.place
            && (event.is(KnownEvent::Started) || event.is(KnownEvent::Killing) || event.is(KnownEvent::Restarting))
    };
    if let Some(end) = run.events.iter().find(ends_wait).or(run.next_start) {
        let waited = between(first.time, end.time).filter(|waited| waited.at_least >= wait);
        return Ok(waited.map(|waited| Wait { first, last, state: State::Over(end, waited) }));
    }
    // A restarted client logs `Received` for a running task too, but builds no directory for it.
    let may_be_restored =
        run.number == 0 && run.find(KnownEvent::Received).is_some() && run.find(KnownEvent::TaskSetup).is_none();
    match phase(case.task) {
        _ if is_over(case.alloc) => Ok(None),
        Some(TaskPhase::Running | TaskPhase::Dead) => Ok(None),
        None if may_be_restored => Err(Unjudged(Need::AllocJson(case.alloc))),
        _ => Ok(Some(Wait { first, last, state: State::GoesOn(case.watched_for(first.time, wait)) })),
    }
}

fn describe<'h>(case: TaskCase<'h>, Wait { first, last, state }: Wait<'h>) -> Finding<'h> {
    let (task, name, data) = (case.task, case.task.title(), gist(missing(last).unwrap_or_default()));
    let finding = match state {
        State::Over(end, waited) => case
            .finding(Severity::Info, first.time, format!("a template of {name} waited {waited} for {data}"))
            .lasting_until(end.time)
            .impact("The task could not start during that time.")
            .advice("create the data that the templates read before you run the job")
            .events(task, [last, end]),
        State::GoesOn(long) => {
            let (severity, waits) = match long {
                Some(watched) => (Severity::Error, format!("has waited {}", watched.gap)),
                None => (Severity::Warning, "is waiting".into()),
            };
            let finding = case
                .finding(severity, first.time, format!("{name} cannot start: a template {waits} for {data}"))
                .impact("Nomad waits with no time limit. The allocation keeps its resources meanwhile.")
                .advice("create the missing data; if it exists, check the template's path and the task's policy")
                .event(task, last);
            still_so(finding.cite_undated(case.task.state, "still pending"), long)
        }
    };
    finding.cause(data.split(',').next().unwrap_or_default())
}
