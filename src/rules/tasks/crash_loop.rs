use std::collections::BTreeSet;

use nforensics_parsers::facts::{KnownEvent, Level, MarkKind, TaskPhase};
use nforensics_parsers::time::{Gap, MINUTE, Nanos, SECOND, Time, format_duration};

use super::client_lines::ClientLines;
use super::progress::{is_over, is_start_failure, own_exit, phase};
use super::subjects::{TaskCase, judge_tasks};
use super::wording::{Ending, stderr_command, within};
use crate::history::{Clock, Event, History, Run};
use crate::model::Severity;
use crate::rules::shared::{Detected, Unjudged, between, last_burst, sample};
use crate::rules::{Finding, Need, Outcomes, Rule, Threshold};
use crate::words::{count, list};

pub(super) static RULE: Rule = Rule::new("crash-loop", include_str!("crash_loop.md"), check)
    .thresholds(&[&EXITS, &WINDOW])
    .caused_by(&["oom-killed", "executor-lost"]);

static EXITS: Threshold = Threshold::count("exits", 3, "how many exits within the window make a loop");
static WINDOW: Threshold = Threshold::duration("window", 10 * MINUTE, "the time in which exits are counted");

/// How long a task may take to come up again, beyond its restart delay.
const START_UP: Nanos = 30 * SECOND;
/// How long an exit may take to show in the evidence.
const REPORTING: Nanos = 5 * SECOND;

#[derive(Clone, Copy)]
struct Crash<'h> {
    run: Run<'h>,
    /// The exit, or the restart in a log that shows no exits.
    end: &'h Event<'h>,
    restarting: &'h Event<'h>,
}

struct Loop<'h> {
    /// Never empty.
    burst: Vec<Crash<'h>>,
    /// With the crashes before the burst, and those that Nomad has forgotten.
    total: usize,
    /// The events show too few crashes, and the restart count makes up the rest.
    is_inferred: bool,
    skips_delay: bool,
    longest_run: Option<Gap>,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    GoesOn,
    Over,
    /// Only a snapshot remembers it.
    LongOver,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let (least, window) = (out.count(&EXITS), out.duration(&WINDOW));
    let hook_failures = ClientLines::starting(history, &["prestart failed"]);
    judge_tasks(history, out, move |case| [detect(case, &hook_failures, least, window)], describe);
}

fn detect<'h>(
    case: TaskCase<'h>,
    hook_failures: &ClientLines<'h>,
    least: usize,
    window: Nanos,
) -> Detected<'h, Loop<'h>> {
    let TaskCase { alloc, task, history } = case;
    let crashes = crashes(case, hook_failures);
    let shown = last_burst(&crashes, |crash| crash.end.place.nanos, least, window);
    let Some(burst) = shown.or_else(|| outruns_its_events(case, &crashes, least, window).then_some(&crashes[..]))
    else {
        return if task.stated_restarts() >= least { case.clear_if_counted(crashes.len()) } else { Ok(None) };
    };
    let (first, last) = (burst[0], burst[burst.len() - 1]);
    // Without times, the exits may have been days apart.
    if least > 1 && first.end.time.and(last.end.time).is_none() {
        return Err(Unjudged(Need::AllocJson(alloc)));
    }
    let skips_delay = burst.iter().filter(|crash| skipped_delay(crash)).count() >= 2;
    // A loop that ended in a failed task is `restarts-exhausted`.
    if task.has(KnownEvent::NotRestarting) && !skips_delay {
        return Ok(None);
    }
    // In an old log above DEBUG, a failing check's restarts look the same.
    if last.run.exit.is_none() && may_restart_on_check(case) && !history.logs_alloc_at(alloc, Level::Debug) {
        return Err(Unjudged(Need::AllocJson(alloc)));
    }
    let longest_of = |crashes: &[Crash<'h>]| {
        let lengths = crashes.iter().filter_map(|crash| between(crash.run.start?.time, crash.end.time));
        lengths.max_by_key(|length| length.nanos)
    };
    // The first crash may have ended a run of days, which says nothing of when the next one is due.
    let (longest_run, longest_rerun) = (longest_of(burst), longest_of(&burst[1..]));
    Ok(Some(Loop {
        burst: burst.to_vec(),
        total: crashes.len().max(if task.misses_runs() { task.stated_restarts() } else { 0 }),
        is_inferred: shown.is_none(),
        skips_delay,
        longest_run,
        state: state_after(case, last, longest_rerun.or(longest_run), window),
    }))
}

fn crashes<'h>(case: TaskCase<'h>, hook_failures: &ClientLines<'h>) -> Vec<Crash<'h>> {
    // Before Nomad 1.5 a log shows only the restart. It is a crash if nothing else explains it.
    let shows_only_restarts = case.task.state.is_none()
        && !case.alloc.shows_task_events()
        && hook_failures.of_task(case).next().is_none()
        && !case.alloc.marks.iter().any(|mark| matches!(mark.kind, MarkKind::CheckRestart { .. }));
    let crash = |run: Run<'h>| {
        let restarting = run.restarting?;
        let is_by_policy = || {
            restarting.details.restart_reason.as_deref().is_some_and(|reason| !reason.is_empty())
                && run.trigger().is_none()
                && !run.events.iter().any(is_start_failure)
        };
        let end = own_exit(&run).or_else(|| (shows_only_restarts && is_by_policy()).then_some(restarting))?;
        Some(Crash { run, end, restarting })
    };
    case.task.runs().filter_map(crash).collect()
}

/// The loop goes on unless the evidence shows the task well past the time at which the next crash was due.
fn state_after(case: TaskCase<'_>, last: Crash<'_>, longest_run: Option<Gap>, window: Nanos) -> State {
    let watched_after = |time: Option<Time>| {
        time.and_then(|time| case.history.alloc_watched(case.alloc, time, Clock::Client))
            .map_or(0, |seen| seen.gap.nanos)
    };
    let quiet = watched_after(last.restarting.time) - last.restarting.details.duration.unwrap_or(0);
    let usual_run = longest_run.map_or(0, |length| 2 * length.nanos);
    let is_overdue = match last.run.next_start.filter(|_| longest_run.is_some()) {
        Some(start) => watched_after(start.time) > usual_run + REPORTING,
        None => quiet > usual_run + START_UP,
    };
    let has_ended = is_over(case.alloc) || phase(case.task) == Some(TaskPhase::Dead);
    let was_recorded = last.end.logged.is_some() || last.end.sources.iter().any(|source| source.is_streamed());
    if last.run.exit.is_some() && !has_ended && !is_overdue {
        State::GoesOn
    } else if quiet > window && !was_recorded {
        State::LongOver
    } else {
        State::Over
    }
}

/// A snapshot keeps ten events, which is two cycles if each start downloads something.
fn outruns_its_events(case: TaskCase<'_>, crashes: &[Crash<'_>], least: usize, window: Nanos) -> bool {
    let [first, .., last] = crashes else { return false };
    let period = (last.end.place.nanos - first.end.place.nanos) / (crashes.len() as Nanos - 1);
    case.task.misses_runs()
        && case.task.stated_restarts() > least
        && !case.task.has(KnownEvent::RestartSignaled)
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

fn describe<'h>(case: TaskCase<'h>, found: Loop<'h>) -> Finding<'h> {
    let (task, burst) = (case.task, &found.burst);
    let (first, last) = (burst[0], burst[burst.len() - 1]);
    let shows_exits = last.run.exit.is_some();
    let codes: BTreeSet<_> = burst.iter().filter_map(|crash| crash.end.details.exit_code).collect();
    let (how, cause) = match Vec::from_iter(&codes)[..] {
        [] => (String::new(), String::new()),
        [code] => (format!(" with code {code}"), Ending::Code(*code).cause()),
        _ => (format!(" with codes {}", list(codes.iter().map(i64::to_string), 3)), "several codes".into()),
    };
    let (severity, tense, until) = match found.state {
        State::GoesOn => (Severity::Error, ", and is still crashing", None),
        State::Over => (Severity::Warning, "", last.end.time),
        State::LongOver => (Severity::Info, "", last.end.time),
    };
    let verb = if shows_exits { "exited" } else { "failed and was restarted" };
    let (times, span) = (count(burst.len(), "time"), within(first.end.time, last.end.time));
    let skipped = last.restarting.details.duration.filter(|_| found.skips_delay).map(format_duration);
    let impact = [
        found.longest_run.map(|length| format!("No run lasted longer than {length}.")),
        Some("Nomad does not replace the allocation while the task has restarts left.".into()),
        task.misses_runs().then(|| format!("Nomad counts {} in all.", count(task.stated_restarts(), "restart"))),
        skipped.map(|delay| format!("The client does not wait for the restart delay of {delay}.")),
    ];
    let advice = match codes.iter().eq(&[0]) {
        true => "keep the process in the foreground; if it is meant to finish, use a batch job".into(),
        false => format!("read the task's error output: {}", stderr_command(case)),
    };
    case.finding(severity, first.end.time, format!("{} {verb} {times}{span}{how}{tense}", task.title()))
        .lasting_until(until)
        .times(found.total)
        .impact(Vec::from_iter(impact.into_iter().flatten()).join(" "))
        .advice(advice)
        .cause(cause)
        .sign("delay_skipped", found.skips_delay)
        .doubt_if(!shows_exits, "the log shows the restarts, but not that an exit caused them")
        .doubt_if(found.is_inferred, "the restarts before the last ten events are assumed to be exits too")
        .events(task, sample(burst).map(|crash| crash.end).chain(shows_exits.then_some(last.restarting)))
}
