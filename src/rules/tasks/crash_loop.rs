use std::collections::BTreeSet;

use nforensics_parsers::facts::{KnownEvent, Level, MarkKind, TaskPhase};
use nforensics_parsers::gather::Format;
use nforensics_parsers::time::{MINUTE, Nanos, SECOND, format_duration};

use super::client_lines::ClientLines;
use super::progress::{is_over, own_exit, phase};
use super::subjects::{TaskCase, judge_tasks};
use super::wording::{is_start_failure, stderr_command, within};
use crate::history::{Clock, Event, History, Run};
use crate::model::Severity;
use crate::rules::shared::{between, last_burst, sample};
use crate::rules::{Answer, Finding, Limit, Need, Outcomes, Page, Rule, Threshold};
use crate::words::{count, list};

pub(super) static RULE: Rule = Rule {
    id: "crash-loop",
    page: Page(include_str!("crash_loop.md")),
    thresholds: &[&EXITS, &WINDOW],
    caused_by: &["oom-killed", "executor-lost"],
    check,
};

static EXITS: Threshold =
    Threshold { name: "exits", default: Limit::Count(3), meaning: "how many exits within the window make a loop" };
static WINDOW: Threshold = Threshold {
    name: "window",
    default: Limit::Duration(10 * MINUTE),
    meaning: "the time within which that many exits must fall",
};

/// How long a task may take to come up again, beyond its restart delay.
const START_UP: Nanos = 30 * SECOND;

#[derive(Clone, Copy)]
struct Crash<'h> {
    run: Run<'h>,
    /// The exit, or the restart in a log that shows no exits.
    end: &'h Event<'h>,
    restarting: &'h Event<'h>,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let (least, window) = (out.count(&EXITS), out.duration(&WINDOW));
    let hook_failures = ClientLines::starting(history, &["prestart failed"]);
    judge_tasks(history, out, move |case| [judge(case, &hook_failures, least, window)]);
}

fn crash<'h>(case: TaskCase<'h>, run: Run<'h>, only_restarts_shown: bool) -> Option<Crash<'h>> {
    let restarting = run.restarting?;
    let is_by_policy = || {
        restarting.details.restart_reason.as_deref().is_some_and(|reason| !reason.is_empty())
            && run.trigger().is_none()
            && !run.events.iter().any(is_start_failure)
            && case.task.state.is_none()
    };
    let end = own_exit(&run).or_else(|| (only_restarts_shown && is_by_policy()).then_some(restarting))?;
    Some(Crash { run, end, restarting })
}

fn judge<'h>(case: TaskCase<'h>, hook_failures: &ClientLines<'h>, least: usize, window: Nanos) -> Answer<'h> {
    let TaskCase { alloc, task, history } = case;
    let only_restarts_shown = !alloc.shows_task_events()
        && hook_failures.of_task(case).next().is_none()
        && !alloc.marks.iter().any(|mark| matches!(mark.kind, MarkKind::CheckRestart { .. }));
    let crashes: Vec<_> = task.runs().filter_map(|run| crash(case, run, only_restarts_shown)).collect();
    let restarts = task.state.and_then(|state| state.restarts).unwrap_or(0);
    let shown = last_burst(&crashes, |crash| crash.end.place.nanos, least, window);
    let Some(burst) = shown.or_else(|| outruns_its_events(case, &crashes, least, window).then_some(&crashes[..]))
    else {
        return if case.misses_runs() && restarts >= least as u64 { Err(Need::EventHistory) } else { Ok(None) };
    };
    let (first, last) = (burst[0], burst[burst.len() - 1]);
    if least > 1 && first.end.time.and(last.end.time).is_none() {
        return Err(Need::AllocJson(alloc));
    }
    let skips_delay = burst.iter().filter(|crash| skipped_delay(crash)).count() >= 2;
    if task.events_of(KnownEvent::NotRestarting).next().is_some() && !skips_delay {
        return Ok(None);
    }
    let hides_exits = last.run.exit.is_none();
    if hides_exits && may_restart_on_check(case) && !history.logs_alloc_at(alloc, Level::Debug) {
        return Err(Need::AllocJson(alloc));
    }

    let lengths = || burst.iter().filter_map(|crash| between(crash.run.start?.time, crash.end.time));
    let longest = lengths().max_by_key(|length| length.nanos);
    let quiet = last.restarting.time.and_then(|time| history.alloc_watched(alloc, time, Clock::Client));
    let quiet = quiet.map_or(0, |quiet| quiet.gap.nanos - last.restarting.details.duration.unwrap_or(0));
    let goes_on = !hides_exits
        && !is_over(alloc)
        && phase(task) != Some(TaskPhase::Dead)
        && quiet <= longest.map_or(0, |length| 2 * length.nanos) + START_UP;
    let was_recorded = last.end.logged.is_some()
        || last.end.sources.iter().any(|source| source.input.tally.records_of(Format::EventStream) > 0);
    let severity = match goes_on {
        true => Severity::Error,
        false if quiet > window && !was_recorded => Severity::Info,
        false => Severity::Warning,
    };

    let codes: BTreeSet<_> = burst.iter().filter_map(|crash| crash.end.details.exit_code).collect();
    let verb = if hides_exits { "failed and was restarted" } else { "exited" };
    let how = match codes.len() {
        0 => String::new(),
        1 => format!(" with code {}", list(codes.iter().map(i64::to_string), 1)),
        _ => format!(" with codes {}", list(codes.iter().map(i64::to_string), 3)),
    };
    let message = format!(
        "{} {verb} {}{}{how}{}",
        case.name(),
        count(burst.len(), "time"),
        within(first.end.time, last.end.time),
        if goes_on { ", and is still looping when the evidence ends" } else { "" }
    );
    let mut impact = longest.map_or_else(String::new, |length| format!("No run lasted longer than {length}. "));
    impact += "While restarts are left, the allocation does not fail and nothing replaces it.";
    if case.misses_runs() {
        impact += &format!(" Nomad counts {} in all.", count(restarts, "restart"));
    }
    if let Some(delay) = last.restarting.details.duration.filter(|_| skips_delay) {
        impact += &format!(" The client does not wait out the restart delay of {}.", format_duration(delay));
    }
    let advice = if codes.iter().eq(&[0]) {
        "keep the process in the foreground, or run it as a batch job if it is meant to finish".into()
    } else {
        format!("read why it exits: {}", stderr_command(case))
    };
    let finding = Finding::new(severity, case.subject(), message)
        .on_client(history, first.end.time)
        .times(crashes.len().max(if case.misses_runs() { restarts as usize } else { 0 }))
        .impact(impact)
        .advice(advice)
        .cause(how)
        .sign("delay_skipped", skips_delay)
        .doubt(hides_exits.then_some("the log shows restarts by the policy, but not that an exit caused them"))
        .doubt(shown.is_none().then_some("the restarts before the last ten events were taken for exits too"));
    let finding = if goes_on { finding.lasting_until(None) } else { finding.lasting_until(last.end.time) };
    let finding = sample(burst).fold(finding, |finding, crash| finding.event(task, crash.end));
    Ok(Some(if hides_exits { finding } else { finding.event(task, last.restarting) }))
}

/// A snapshot keeps ten events, which is two cycles if each start downloads something.
fn outruns_its_events(case: TaskCase<'_>, crashes: &[Crash<'_>], least: usize, window: Nanos) -> bool {
    let [first, .., last] = crashes else { return false };
    let period = (last.end.place.nanos - first.end.place.nanos) / (crashes.len() as Nanos - 1);
    case.misses_runs()
        && case.task.state.and_then(|state| state.restarts).is_some_and(|restarts| restarts > least as u64)
        && case.task.events_of(KnownEvent::RestartSignaled).next().is_none()
        && period.saturating_mul(Nanos::try_from(least).unwrap_or(Nanos::MAX)) <= window
}

fn skipped_delay(crash: &Crash<'_>) -> bool {
    let waited = crash.run.next_start.and_then(|start| between(crash.restarting.time, start.time));
    waited.zip(crash.restarting.details.duration).is_some_and(|(waited, delay)| waited.at_most + SECOND < delay)
}

fn may_restart_on_check(case: TaskCase<'_>) -> bool {
    let of_group = case.alloc.spec().into_iter().flat_map(|spec| &spec.group.services);
    let of_task = case.spec_at(None).into_iter().flat_map(|task| &task.services);
    of_group.chain(of_task).any(|service| service.check_restart_grace.is_some())
}
