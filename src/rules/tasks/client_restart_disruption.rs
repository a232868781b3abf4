use nforensics_parsers::facts::{AgentFact, Channel, KnownEvent, TaskPhase};
use nforensics_parsers::time::{MINUTE, Nanos, SECOND, Time};
use rustc_hash::{FxHashMap, FxHashSet};

use super::client_lines::{ClientLines, Line, citing, error_of, last_start_or_stop, subject_of, task_of, title_of};
use super::progress::{is_change_script_failure, phase, was_cut_off};
use super::subjects::{TaskCase, judge_tasks};
use super::wording::quoting;
use crate::history::{Event, History, Run, Seen, Task};
use crate::model::Severity;
use crate::rules::shared::{Detected, Unjudged, between};
use crate::rules::{Finding, Need, Outcomes, Rule, Subject, Threshold};

pub(super) static RULE: Rule =
    Rule::new("client-restart-disruption", include_str!("client_restart_disruption.md"), check).thresholds(&[&WINDOW]);

static WINDOW: Threshold = Threshold::duration(
    "window",
    2 * MINUTE,
    "a failure within this time after a client's start is blamed on that start",
);

const NOT_RESTORED: &str = "task failed to restore";
const NO_STATE: &str = "found an alloc without any local state";
const CORRUPT: &str = "Nomad is unable to start due to corrupt state";

/// The cause of findings on tasks whose process was gone.
const GONE: &str = "gone";

/// Drivers that can run a script in a task.
const CAN_EXEC: [&str; 4] = ["raw_exec", "exec", "docker", "java"];

enum Disruption<'h> {
    OfRun {
        harm: Harm,
        run: Run<'h>,
        event: &'h Event<'h>,
        client_start: Option<Seen<'h, AgentFact>>,
    },
    /// With whether the client said the same at another start.
    Logged(Line<'h>, bool),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Harm {
    ProcessGone,
    SetupFailed,
    ScriptRefused,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let window = out.duration(&WINDOW);
    let lines = ClientLines::starting(history, &[NOT_RESTORED, NO_STATE, CORRUPT, "error restoring alloc"]);
    for line in &lines.strays {
        out.found(describe_line(history, subject_of(history, line), line, is_repeated(line, &lines.strays)));
    }
    let detect = move |case: TaskCase<'h>| {
        case.task.runs().map(move |run| of_run(case, run, window)).chain([of_log(case, &lines)])
    };
    judge_tasks(history, out, detect, describe);
    out.afterwards(move |out| soften_reboots(history, &mut out.findings, window));
}

fn of_run<'h>(case: TaskCase<'h>, run: Run<'h>, window: Nanos) -> Detected<'h, Disruption<'h>> {
    // A client that was away until its allocations were lost is `node-heartbeat-missed`.
    let Some((harm, event)) = harm_in(case, &run).filter(|_| !was_cut_off(case.alloc)) else { return Ok(None) };
    let client_start = client_start(case, event.time, window);
    let can_exec = || Some(CAN_EXEC.contains(&case.spec_at(event.time)?.driver.as_deref()?));
    match (harm, can_exec()) {
        // Other drivers never run scripts.
        (Harm::ScriptRefused, Some(false)) => Ok(None),
        (Harm::ScriptRefused, None) if client_start.is_none() => Err(Unjudged(Need::Spec(case.alloc))),
        _ => Ok(Some(Disruption::OfRun { harm, run, event, client_start })),
    }
}

fn harm_in<'h>(case: TaskCase<'h>, run: &Run<'h>) -> Option<(Harm, &'h Event<'h>)> {
    let not_restored = run.find(KnownEvent::FailedRestoringTask);
    let was_running = |event: &&Event<'_>| {
        // Without a start, only the first run known can have been under way.
        let had_started =
            run.start.is_some_and(|start| start.place < event.place) || run.number == 0 && not_restored.is_some();
        had_started && run.exit.is_none_or(|exit| event.place < exit.place)
    };
    if let Some(failure) = run.find(KnownEvent::SetupFailure).filter(was_running) {
        return Some((Harm::SetupFailed, failure));
    }
    if let Some(event) = not_restored.filter(was_running) {
        let is_unwanted = run.find(KnownEvent::Killing).is_some() && run.next_start.is_none() && run.exit.is_none();
        return (!is_unwanted).then_some((Harm::ProcessGone, event));
    }
    let is_refused =
        |event: &&Event<'_>| is_change_script_failure(event) && event.message.contains("doesn't support the exec");
    let refusal = || Some((Harm::ScriptRefused, run.events.iter().find(is_refused)?));
    started_twice(case, run).map(|start| (Harm::ProcessGone, start)).or_else(refusal)
}

/// Tasks are restored a moment before the client says that it has started.
fn client_start(case: TaskCase<'_>, time: Option<Time>, window: Nanos) -> Option<Seen<'_, AgentFact>> {
    let start = last_start_or_stop(case, time?.plus(5 * SECOND))?;
    let is_recent = between(start.time, time)?.at_least <= window;
    (is_recent && matches!(start.value, AgentFact::ClientStarted { .. })).then_some(start)
}

/// A system job's task is started again with no event to say why.
fn started_twice<'h>(case: TaskCase<'h>, run: &Run<'h>) -> Option<&'h Event<'h>> {
    let (start, next) = run.start.zip(run.next_start).filter(|_| run.end().is_none() && run.request.is_none())?;
    let was_received_again = run.events.iter().any(|event| event.is(KnownEvent::Received) && event.place > start.place);
    let is_whole = [start, next].iter().all(|event| event.channel == Channel::Stored) && case.task.has_whole_history();
    (was_received_again || is_whole).then_some(next)
}

fn of_log<'h>(case: TaskCase<'h>, lines: &ClientLines<'h>) -> Detected<'h, Disruption<'h>> {
    let is_told_elsewhere = || case.task.has(KnownEvent::FailedRestoringTask) || was_cut_off(case.alloc);
    match lines.of_task(case).rfind(|line| !line.message.starts_with(NOT_RESTORED) || !is_told_elsewhere()) {
        Some(line) => Ok(Some(Disruption::Logged(line, is_repeated(&line, lines.of_alloc(case.alloc))))),
        None => case.clear_if_whole(),
    }
}

/// Only the first lines are searched, since a damaged client can name thousands of allocations at each start.
fn is_repeated(line: &Line<'_>, others: &[Line<'_>]) -> bool {
    others.iter().take(1_000).any(|other| {
        other.message == line.message && other.field("alloc_id") == line.field("alloc_id") && other.time != line.time
    })
}

fn describe<'h>(case: TaskCase<'h>, disruption: Disruption<'h>) -> Finding<'h> {
    let (harm, run, event, client_start) = match disruption {
        Disruption::OfRun { harm, run, event, client_start } => (harm, run, event, client_start),
        Disruption::Logged(line, is_repeated) => {
            let subject = if task_of(&line).is_some() { case.subject() } else { Subject::alloc(case.alloc) };
            return describe_line(case.history, subject, &line, is_repeated);
        }
    };
    let (task, name) = (case.task, case.task.title());
    let finding = match harm {
        Harm::ProcessGone => process_gone(case.subject(), &name)
            .on_client(case.history, event.time)
            .events(task, run.start.filter(|start| start.place < event.place))
            .events(task, (!event.is(KnownEvent::Started)).then_some(event))
            .event_noted(task, run.next_start, "started again, with no exit"),
        Harm::SetupFailed => {
            let was_left = run.exit.is_none()
                && run.find(KnownEvent::FailedRestoringTask).is_none()
                && task.state.is_some_and(|state| state.phase == Some(TaskPhase::Dead));
            let impact = match was_left {
                true => "No exit follows. The process may still run, and Nomad does not know of it.",
                false => "The allocation failed, although its task was running well.",
            };
            let message = format!("{name} failed when its client agent restarted{}", quoting(event.message));
            case.finding(Severity::Error, event.time, message)
                .impact(impact)
                .advice("fix what the error names, and look on the node for a process that was left behind")
                .cause("setup")
                .reporting_failure(true)
                .sign("setup_error", event.message)
                .sign("left_running", was_left)
                .event(task, event)
        }
        Harm::ScriptRefused => {
            let message = format!("a template's change script did not run in {name} after the client agent restarted");
            let doubt = "no log shows the restart, but this driver can run scripts at any other time";
            case.finding(Severity::Error, event.time, message)
                .impact("The task still runs, but it does not use the new data.")
                .advice("restart the task, or run the script by hand")
                .cause("script")
                .sign("script_refused", true)
                .doubt_if(client_start.is_none(), doubt)
                .event(task, event)
        }
    };
    finding.cite(client_start, "the client agent started").in_time_order()
}

fn process_gone<'h>(subject: Subject<'h>, name: &str) -> Finding<'h> {
    Finding::in_job(Severity::Error, subject, format!("{name} did not survive a restart of its client agent"))
        .impact("Tasks should keep running while the agent restarts. This one stopped with no warning.")
        .advice("if the host did not reboot, make the service manager stop only the agent (systemd: KillMode=process)")
        .cause(GONE)
}

fn describe_line<'h>(history: &History<'_>, subject: Subject<'h>, line: &Line<'h>, is_repeated: bool) -> Finding<'h> {
    let name = title_of(&subject, line);
    let finding = if line.message.starts_with(NOT_RESTORED) {
        process_gone(subject, &name)
    } else if line.message.starts_with(CORRUPT) {
        Finding::in_job(Severity::Critical, subject, "the client agent cannot start, because its state is corrupt")
            .impact("Nothing manages its tasks. The servers will mark the node as down.")
            .advice("keep a copy of the client's state directory, stop its tasks by hand, then remove the directory")
            .cause("corrupt")
    } else if line.message.starts_with(NO_STATE) {
        let message = format!("the client found no state for {name}, and did not restore it");
        Finding::in_job(Severity::Warning, subject, message)
            .impact("If its tasks had started, they still run and nothing manages them.")
            .advice("look on the node for processes of that allocation")
            .cause("no state")
            .sign("stateless_again", is_repeated)
    } else {
        let message = format!("the client could not restore {name}{}", quoting(error_of(line)));
        Finding::in_job(Severity::Error, subject, message)
            .impact("The allocation fails. Its tasks may still run, and nothing manages them.")
            .advice("look on the node for processes of that allocation, and check that data_dir survives a restart")
            .cause("not restored")
            .reporting_failure(true)
    };
    citing(finding, history, line)
}

/// Where several allocations of a node lost their processes and none kept them, the host probably rebooted.
fn soften_reboots<'h>(history: &'h History<'h>, findings: &mut [Finding<'h>], window: Nanos) {
    let mut hit: FxHashMap<&str, (Time, FxHashSet<Option<&str>>)> = FxHashMap::default();
    for finding in findings.iter().filter(|finding| finding.cause == GONE) {
        if let Some((node, time)) = finding.subject.node_id.zip(finding.time) {
            let (_, allocs) = hit.entry(node).or_insert((time, FxHashSet::default()));
            allocs.insert(finding.subject.alloc.and_then(|alloc| alloc.id));
        }
    }
    hit.retain(|_, (_, allocs)| allocs.len() > 1);
    for alloc in &history.allocs {
        if let Some(node) = alloc.node_id
            && let Some((time, allocs)) = hit.get(node)
            && !allocs.contains(&alloc.id)
            && alloc.tasks.iter().any(|task| ran_through(task, time.nanos, time.nanos + window))
        {
            hit.remove(node);
        }
    }
    for finding in findings.iter_mut().filter(|finding| finding.cause == GONE) {
        if finding.subject.node_id.is_some_and(|node| hit.contains_key(node)) {
            finding.severity = Severity::Warning;
            finding.impact = "Every known allocation on the node stopped, as after a reboot without a drain.".into();
            finding.advice =
                "drain a node before you reboot it; if it did not reboot, set KillMode=process in systemd".into();
        }
    }
}

fn ran_through(task: &Task<'_>, from: Nanos, to: Nanos) -> bool {
    task.runs().any(|run| {
        run.start.is_some_and(|start| start.place.nanos < from)
            && run.end().map_or_else(|| phase(task) == Some(TaskPhase::Running), |end| end.place.nanos > to)
    })
}
