use nforensics_parsers::facts::{AgentFact, Channel, KnownEvent, TaskPhase};
use nforensics_parsers::time::{MINUTE, Nanos, SECOND, Time};
use rustc_hash::{FxHashMap, FxHashSet};

use super::client_lines::{ClientLines, Line, error_of, last_start_or_stop, subject_of, task_of};
use super::progress::{phase, was_cut_off};
use super::subjects::{TaskCase, judge_tasks};
use super::wording::is_change_script_failure;
use crate::history::{Event, History, Run, Seen};
use crate::model::Severity;
use crate::rules::shared::{between, gist};
use crate::rules::{Answer, Finding, Limit, Need, Outcomes, Page, Rule, Subject, Threshold};

pub(super) static RULE: Rule = Rule {
    id: "client-restart-disruption",
    page: Page(include_str!("client_restart_disruption.md")),
    thresholds: &[&WINDOW],
    caused_by: &[],
    check,
};

static WINDOW: Threshold = Threshold {
    name: "window",
    default: Limit::Duration(2 * MINUTE),
    meaning: "how soon after a client's start a failure is put down to it",
};

const NOT_RESTORED: &str = "task failed to restore";
const NO_STATE: &str = "found an alloc without any local state";
const CORRUPT: &str = "Nomad is unable to start due to corrupt state";

/// The cause of findings on tasks whose process was gone.
const GONE: &str = "gone";

/// Drivers that can run a script in a task.
const CAN_EXEC: [&str; 4] = ["raw_exec", "exec", "docker", "java"];

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let window = out.duration(&WINDOW);
    let lines = ClientLines::starting(history, &[NOT_RESTORED, NO_STATE, CORRUPT, "error restoring alloc"]);
    for line in &lines.strays {
        out.found(of_line(history, subject_of(history, line), line, &lines.strays));
    }
    judge_tasks(history, out, move |case| {
        case.task.runs().map(move |run| judge(case, run, window)).chain([of_log(case, &lines)])
    });
    out.afterwards(move |out| soften_reboots(history, &mut out.findings, window));
}

fn judge<'h>(case: TaskCase<'h>, run: Run<'h>, window: Nanos) -> Answer<'h> {
    let not_restored = run.find(KnownEvent::FailedRestoringTask);
    // Without a start, only the first run known can have been under way.
    let was_running = |event: &&Event<'_>| {
        run.start.map_or(run.number == 0 && not_restored.is_some(), |start| {
            start.place < event.place || run.number == 0 && not_restored.is_some()
        }) && run.exit.is_none_or(|exit| event.place < exit.place)
    };
    let finding = if let Some(failure) = run.find(KnownEvent::SetupFailure).filter(was_running) {
        Some(failed_setup(case, &run, failure))
    } else if let Some(event) = not_restored.filter(was_running) {
        let is_unwanted = run.find(KnownEvent::Killing).is_some() && run.next_start.is_none() && run.exit.is_none();
        (!is_unwanted).then(|| gone(case, &run, event))
    } else if let Some(start) = started_twice(case, &run) {
        Some(gone(case, &run, start))
    } else {
        let is_refused =
            |event: &&Event<'_>| is_change_script_failure(event) && event.message.contains("doesn't support the exec");
        run.events.iter().find(is_refused).map(|event| script_refused(case, event, window)).transpose()?.flatten()
    };
    let Some(mut finding) = finding.filter(|_| !was_cut_off(case.alloc)) else { return Ok(None) };
    if let Some(start) = client_start(case, finding.time, window) {
        finding = finding.record(start.time, [start.source], "the client agent started");
        finding.steps.sort_by_key(|step| step.time);
    }
    Ok(Some(finding))
}

/// Tasks are restored a moment before the client says that it has started.
fn client_start(case: TaskCase<'_>, time: Option<Time>, window: Nanos) -> Option<Seen<'_, AgentFact>> {
    let start = last_start_or_stop(case, time?.plus(5 * SECOND))?;
    let is_recent = between(start.time, time)?.at_least <= window;
    (is_recent && matches!(start.value, AgentFact::ClientStarted { .. })).then_some(start)
}

/// A system job's task is started afresh with no event to say why.
fn started_twice<'h>(case: TaskCase<'h>, run: &Run<'h>) -> Option<&'h Event<'h>> {
    let (start, next) = run.start.zip(run.next_start).filter(|_| run.end().is_none() && run.request.is_none())?;
    let was_received_again = run.events.iter().any(|event| event.is(KnownEvent::Received) && event.place > start.place);
    let is_whole = [start, next].iter().all(|event| event.channel == Channel::Stored) && case.task.has_whole_history();
    (was_received_again || is_whole).then_some(next)
}

fn lost_process<'h>(history: &'h History<'h>, subject: Subject<'h>, time: Option<Time>) -> Finding<'h> {
    let message = format!("{} did not survive a restart of its client agent", subject.task.unwrap_or("a task"));
    Finding::new(Severity::Error, subject, message)
        .on_client(history, time)
        .impact("Tasks should run on while the agent restarts. This one went down with no delay and no rolling update.")
        .advice("unless the host rebooted, have the service manager stop only the agent (systemd: KillMode=process)")
        .cause(GONE)
}

fn gone<'h>(case: TaskCase<'h>, run: &Run<'h>, sign: &'h Event<'h>) -> Finding<'h> {
    let finding = lost_process(case.history, case.subject(), sign.time);
    let earlier = run.start.filter(|start| start.place < sign.place);
    let finding = earlier.into_iter().fold(finding, |finding, start| finding.event(case.task, start));
    let finding = if sign.is(KnownEvent::Started) { finding } else { finding.event(case.task, sign) };
    run.next_start
        .into_iter()
        .fold(finding, |finding, start| finding.event_noted(case.task, start, "started afresh, with no exit before"))
}

fn failed_setup<'h>(case: TaskCase<'h>, run: &Run<'h>, failure: &'h Event<'h>) -> Finding<'h> {
    let error = failure.message;
    let was_left = run.exit.is_none()
        && run.find(KnownEvent::FailedRestoringTask).is_none()
        && case.task.state.is_some_and(|state| state.phase == Some(TaskPhase::Dead));
    let message = format!("{} was failed when its client restored the allocation: {}", case.name(), gist(error));
    Finding::new(Severity::Error, case.subject(), message)
        .on_client(case.history, failure.time)
        .impact(if was_left {
            "No exit follows, so the process may still run, unknown to Nomad."
        } else {
            "The allocation failed although its task was sound."
        })
        .advice("mend what the error names, and look on the node for a process that was left behind")
        .cause("setup")
        .sign("setup_error", error)
        .sign("left_running", was_left)
        .event(case.task, failure)
}

fn script_refused<'h>(case: TaskCase<'h>, event: &'h Event<'h>, window: Nanos) -> Answer<'h> {
    let can_exec =
        case.spec_at(event.time).and_then(|spec| spec.driver.as_deref()).map(|driver| CAN_EXEC.contains(&driver));
    let has_restarted = client_start(case, event.time, window).is_some();
    match can_exec {
        Some(false) => return Ok(None),
        None if !has_restarted => return Err(Need::Spec(case.alloc)),
        _ => {}
    }
    let message =
        format!("the change script of a template of {} did not run after a restart of the client", case.name());
    let finding = Finding::new(Severity::Error, case.subject(), message)
        .on_client(case.history, event.time)
        .impact("The task runs on without having taken up the change.")
        .advice("restart the task, or run the script by hand")
        .cause("script")
        .sign("script_refused", true)
        .doubt(
            (!has_restarted).then_some("no log shows the restart, but this driver can run scripts at any other time"),
        );
    Ok(Some(finding.event(case.task, event)))
}

fn of_log<'h>(case: TaskCase<'h>, lines: &ClientLines<'h>) -> Answer<'h> {
    let has_event = || case.task.events_of(KnownEvent::FailedRestoringTask).next().is_some();
    let is_news = |line: &Line<'_>| !line.message.starts_with(NOT_RESTORED) || !has_event() && !was_cut_off(case.alloc);
    let Some(line) = lines.of_task(case).rfind(is_news) else { return case.clear_if_whole() };
    let subject = if task_of(&line).is_some() { case.subject() } else { Subject::alloc(case.alloc) };
    Ok(Some(of_line(case.history, subject, &line, lines.of_alloc(case.alloc))))
}

fn of_line<'h>(history: &'h History<'h>, subject: Subject<'h>, line: &Line<'h>, others: &[Line<'h>]) -> Finding<'h> {
    let id = line.value.field("alloc_id");
    let which = id.map_or_else(|| "an allocation".into(), |id| format!("allocation {}", crate::words::short_id(id)));
    let finding = if line.message.starts_with(NOT_RESTORED) {
        lost_process(history, subject, line.time)
    } else if line.message.starts_with(CORRUPT) {
        Finding::new(Severity::Critical, subject, "the client cannot start, because its state is corrupt")
            .impact("Its tasks run unmanaged until the servers give the node up.")
            .advice("keep a copy of the client's state directory, stop its tasks by hand, then remove the directory")
            .cause("corrupt")
    } else if line.message.starts_with(NO_STATE) {
        // Only the neighbours are searched, since a damaged client can name thousands at each start.
        let is_again = |other: &&Line<'_>| {
            other.message == line.message && other.field("alloc_id") == id && other.time != line.time
        };
        Finding::new(
            Severity::Warning,
            subject,
            format!("the client found no state for {which} when it started, and did not restore it"),
        )
        .impact("If its tasks had been started, they run on unmanaged.")
        .advice("look on the node for processes of that allocation")
        .cause("no state")
        .sign("stateless_again", others.iter().take(1_000).any(|other| is_again(&other)))
    } else {
        Finding::new(
            Severity::Error,
            subject,
            format!("the client could not restore {which}: {}", gist(error_of(line))),
        )
        .impact("The allocation fails, and its tasks may run on unmanaged.")
        .advice("look on the node for processes of that allocation, and check that data_dir lasts over a restart")
        .cause("not restored")
    };
    finding.on_client(history, line.time).record(line.time, [line.source], &*line.message)
}

/// Where several allocations of a node lost their processes and none kept them, the host probably rebooted.
fn soften_reboots<'h>(history: &'h History<'h>, findings: &mut [Finding<'h>], window: Nanos) {
    let mut hit: FxHashMap<&str, (Time, FxHashSet<Option<&str>>)> = FxHashMap::default();
    for finding in findings.iter().filter(|finding| finding.cause == GONE) {
        if let Some((node, time)) = finding.subject.node_id.zip(finding.time) {
            hit.entry(node)
                .or_insert((time, FxHashSet::default()))
                .1
                .insert(finding.subject.alloc.and_then(|alloc| alloc.id));
        }
    }
    hit.retain(|_, (_, allocs)| allocs.len() > 1);
    for alloc in &history.allocs {
        let Some((node, (time, allocs))) = alloc.node_id.and_then(|node| Some((node, hit.get(node)?))) else {
            continue;
        };
        let survived = alloc.tasks.iter().any(|task| {
            task.runs().any(|run| {
                let ran_on = run.end().map_or_else(
                    || phase(task) == Some(TaskPhase::Running),
                    |end| end.place.nanos > time.nanos + window,
                );
                ran_on && run.start.is_some_and(|start| start.place.nanos < time.nanos)
            })
        });
        if survived && !allocs.contains(&alloc.id) {
            hit.remove(node);
        }
    }
    for finding in findings.iter_mut().filter(|finding| finding.cause == GONE) {
        if finding.subject.node_id.is_some_and(|node| hit.contains_key(node)) {
            finding.severity = Severity::Warning;
            finding.impact = "Every allocation known on the node was hit, as by a reboot without a drain.".into();
        }
    }
}
