use nforensics_parsers::facts::{DEFAULT_KILL_TIMEOUT, KnownEvent};
use nforensics_parsers::time::{Gap, MILLISECOND, Nanos, Precision, SECOND, format_duration};

use super::progress::is_sigkill;
use super::subjects::{TaskCase, judge_tasks};
use crate::history::{Event, Run};
use crate::model::Severity;
use crate::rules::shared::between;
use crate::rules::{Answer, Finding, Need, Page, Rule};

pub(super) static RULE: Rule = Rule {
    id: "kill-timeout-exceeded",
    page: Page(include_str!("kill_timeout_exceeded.md")),
    thresholds: &[],
    caused_by: &[],
    check: |history, out| {
        judge_tasks(history, out, |case| {
            case.task.runs().map(move |run| judge(case, run)).chain([case.clear_if_whole()])
        });
    },
};

/// Timers and the events around them are stamped a little apart.
const EARLY: Nanos = 100 * MILLISECOND;
/// How long a driver may take to report a forced exit.
const LATE: Nanos = 3 * SECOND;
/// Without an exit code, only an exit this close to the timeout counts.
const RIGHT_AT: Nanos = 500 * MILLISECOND;
/// The default of a client's `max_kill_timeout`.
const USUAL_CAP: Nanos = 30 * SECOND;

fn judge<'h>(case: TaskCase<'h>, run: Run<'h>) -> Answer<'h> {
    let Some((request, exit)) = run.request.zip(run.exit) else { return Ok(None) };
    let (is_forced, has_code) = (is_sigkill(exit), exit.details.exit_code.is_some());
    if has_code && !is_forced || exit.details.oom_killed == Some(true) || run.exited_by_itself() {
        return Ok(None);
    }
    let spec = case.spec_at(request.time);
    if spec.and_then(|spec| spec.kill_signal.as_deref()).is_some_and(|signal| signal.eq_ignore_ascii_case("SIGKILL")) {
        return Ok(None);
    }
    let took = between(request.time, exit.time).ok_or(Need::AllocJson(case.alloc))?;
    let stated = run.find(KnownEvent::Killing).and_then(|killing| killing.details.duration);
    let known = stated.or_else(|| Some(spec?.kill_timeout.value?.min(USUAL_CAP)));
    let timeout = known.unwrap_or(DEFAULT_KILL_TIMEOUT);
    if took.nanos < SECOND.min(timeout) - EARLY || took.at_least <= 0 {
        return Ok(None);
    }
    let delays = possible_delays(case, &run, request, took);
    let fits = |late: Nanos| {
        delays.iter().any(|delay| took.at_most >= delay + timeout - EARLY && took.at_least <= delay + timeout + late)
    };
    let is_past = delays.iter().all(|delay| took.at_least > delay + timeout);
    let is_only_delay = delays.iter().any(|delay| (delay - EARLY..=delay + RIGHT_AT).contains(&took.nanos));
    match (is_forced, known) {
        (false, _) if is_only_delay => return Ok(None),
        (true, _) if fits(LATE) || is_past && spec.is_some() => {}
        (true, None) => return Err(Need::Spec(case.alloc)),
        (true, Some(_)) if is_past => return Err(Need::Spec(case.alloc)),
        (false, Some(_)) if fits(RIGHT_AT) && took.precision != Precision::Seconds => {}
        (false, _) if known.is_none() || fits(LATE) => return Err(Need::AllocJson(case.alloc)),
        _ => return Ok(None),
    }

    let (name, limit) = (case.name(), format_duration(timeout));
    let finding = Finding::new(
        Severity::Warning,
        case.subject(),
        format!("{name} did not exit within its {limit} kill_timeout, and was killed by force"),
    )
    .on_client(case.history, exit.time)
    .impact("It could not shut down cleanly, and each stop waits for the whole timeout.")
    .advice("have the process handle its stop signal (use exec in a wrapper script), or raise kill_timeout")
    .doubt(known.is_none().then_some("without the job, the timeout was taken to be the default"))
    .doubt((!is_forced).then_some("no exit code is shown, but the exit came right at the timeout"))
    .event(case.task, request)
    .event_noted(
        case.task,
        exit,
        format!("{}, {took} later", if exit.message.is_empty() { "gone" } else { exit.message }),
    );
    Ok(Some(match case.alloc.spec_at(request.time).zip(spec).filter(|_| stated.is_none()) {
        Some((settings, spec)) => finding.setting(&settings, &spec.kill_timeout, "the task's kill_timeout"),
        None => finding,
    }))
}

/// What may have passed between the request and the signal, depending on the release and on what asked.
fn possible_delays(case: TaskCase<'_>, run: &Run<'_>, request: &Event<'_>, took: Gap) -> Vec<Nanos> {
    let announced = run.find(KnownEvent::WaitingForShutdownDelay).and_then(|event| event.details.duration);
    let of_task = announced.or_else(|| case.spec_at(request.time)?.shutdown_delay.value).unwrap_or(0);
    if request.is(KnownEvent::Killing) {
        // A delay that is longer than the whole stop was waived.
        return vec![if took.at_most + EARLY >= of_task { of_task } else { 0 }];
    }
    let of_group = case.alloc.spec_at(request.time).and_then(|spec| spec.group.shutdown_delay.value).unwrap_or(0);
    vec![0, of_task, of_group, of_task + of_group]
}
