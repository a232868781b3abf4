use nforensics_parsers::facts::{DEFAULT_KILL_TIMEOUT, KnownEvent};
use nforensics_parsers::time::{Gap, MILLISECOND, Nanos, Precision, SECOND, format_duration};

use super::progress::is_sigkill;
use super::subjects::{TaskCase, judge_runs};
use crate::history::{Event, Run};
use crate::model::Severity;
use crate::rules::shared::{Detected, Unjudged, Unseen, between};
use crate::rules::{Finding, Need, Rule};

pub(super) static RULE: Rule =
    Rule::new("kill-timeout-exceeded", include_str!("kill_timeout_exceeded.md"), |history, out| {
        judge_runs(history, out, detect, describe)
    });

/// Timers and the events around them are stamped a little apart.
const EARLY: Nanos = 100 * MILLISECOND;
/// How long a driver may take to report a forced exit.
const LATE: Nanos = 3 * SECOND;
/// Without an exit code, only an exit this close to the timeout counts.
const RIGHT_AT: Nanos = 500 * MILLISECOND;
/// The default of a client's `max_kill_timeout`.
const USUAL_CAP: Nanos = 30 * SECOND;

struct ForcedKill<'h> {
    request: &'h Event<'h>,
    exit: &'h Event<'h>,
    took: Gap,
    /// `None` if the default was assumed.
    timeout: Option<Nanos>,
    /// The `Killing` event gives the timeout, so the job need not.
    is_stated: bool,
}

fn detect<'h>(case: TaskCase<'h>, run: Run<'h>) -> Detected<'h, ForcedKill<'h>> {
    let Some((request, exit)) = run.request.zip(run.exit) else { return Ok(None) };
    let (spec, is_forced) = (case.spec_at(request.time), is_sigkill(exit));
    let ended_on_first_signal = exit.details.exit_code.is_some() && !is_forced
        || spec.and_then(|spec| spec.kill_signal.as_deref()).is_some_and(|name| name.eq_ignore_ascii_case("SIGKILL"));
    if ended_on_first_signal || exit.is_oom_kill() || run.exited_by_itself() {
        return Ok(None);
    }
    let alloc_json = Need::AllocJson(case.alloc);
    let took =
        between(request.time, exit.time).ok_or(if is_forced { Unjudged(alloc_json) } else { Unseen(alloc_json) })?;
    let stated = run.find(KnownEvent::Killing).and_then(|killing| killing.details.duration);
    let known = stated.or_else(|| Some(spec?.kill_timeout.value?.min(USUAL_CAP)));
    let timeout = known.unwrap_or(DEFAULT_KILL_TIMEOUT);
    // It was gone at once, whatever the timeout was.
    if took.nanos < SECOND.min(timeout) - EARLY || took.at_least <= 0 {
        return Ok(None);
    }
    let delays = possible_delays(case, &run, request, took);
    let fits = |late: Nanos| {
        delays.iter().any(|delay| took.at_most >= delay + timeout - EARLY && took.at_least <= delay + timeout + late)
    };
    let is_past = delays.iter().all(|delay| took.at_least > delay + timeout);
    let is_only_delay = delays.iter().any(|delay| (delay - EARLY..=delay + RIGHT_AT).contains(&took.nanos));
    let kill = ForcedKill { request, exit, took, timeout: known, is_stated: stated.is_some() };
    match is_forced {
        true if fits(LATE) || is_past && spec.is_some() => Ok(Some(kill)),
        // The job may have another timeout, or a delay that explains the time.
        true if known.is_none() || is_past => Err(Unjudged(Need::Spec(case.alloc))),
        // The source has no exit codes, so only the time can tell.
        false if is_only_delay => Ok(None),
        false if known.is_some() && fits(RIGHT_AT) && took.precision != Precision::Seconds => Ok(Some(kill)),
        false if fits(LATE) => Err(Unjudged(alloc_json)),
        false if known.is_none() => Err(Unseen(alloc_json)),
        _ => Ok(None),
    }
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

fn describe<'h>(case: TaskCase<'h>, kill: ForcedKill<'h>) -> Finding<'h> {
    let ForcedKill { request, exit, took, timeout, is_stated } = kill;
    let (name, limit) = (case.task.title(), format_duration(timeout.unwrap_or(DEFAULT_KILL_TIMEOUT)));
    let message = format!("{name} did not exit within its {limit} kill_timeout, so Nomad killed it by force");
    let outcome = if exit.message.is_empty() { "gone" } else { exit.message };
    let finding = case
        .finding(Severity::Warning, exit.time, message)
        .impact("It could not shut down cleanly. Each stop waits for the whole timeout.")
        .advice("make the process handle its stop signal (use exec in a wrapper script), or raise kill_timeout")
        .doubt_if(timeout.is_none(), "the job is missing, so the default timeout is assumed")
        .doubt_if(!is_sigkill(exit), "no exit code is shown, but the exit came right at the timeout")
        .event(case.task, request)
        .event_noted(case.task, exit, format!("{outcome}, {took} later"));
    match case.alloc.spec_at(request.time).zip(case.spec_at(request.time)).filter(|_| !is_stated) {
        Some((settings, spec)) => finding.setting(&settings, &spec.kill_timeout, "the task's kill_timeout"),
        None => finding,
    }
}
