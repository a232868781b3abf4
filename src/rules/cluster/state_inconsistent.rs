use nforensics_parsers::facts::{EvalSnapshot, JobKind, JobState, KnownEvent, NodeEvent, Role};
use nforensics_parsers::time::{MINUTE, Nanos, SECOND, format_duration};

use super::records::{self, DRAIN_COMPLETE, node_events, node_label};
use crate::history::{Alloc, History, Job, Node, Seen, Task};
use crate::model::Severity;
use crate::rules::shared::nanos_between;
use crate::rules::{Finding, Limit, Need, Outcomes, Page, Rule, Subject, Threshold};
use crate::words::{shell_word, short_id};

pub(super) static RULE: Rule = Rule {
    id: "state-inconsistent",
    page: Page(include_str!("state_inconsistent.md")),
    thresholds: &[&WAIT, &DRAIN_MARGIN],
    caused_by: &[],
    check,
};

static WAIT: Threshold =
    Threshold { name: "wait", default: Limit::Duration(MINUTE), meaning: "how long a finished job may stay pending" };
static DRAIN_MARGIN: Threshold = Threshold {
    name: "drain_margin",
    default: Limit::Duration(5 * SECOND),
    meaning: "how long a task may outlast the end of its node's drain",
};

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let (wait, margin) = (out.duration(&WAIT), out.duration(&DRAIN_MARGIN));
    for (at, job) in history.jobs.iter().enumerate() {
        let Some(state) = job.states.last().filter(|state| state.index.is_some()) else { continue };
        let found = wrong_scheduler(history, job, state)
            .or_else(|| dead_while_waiting(history, job, state))
            .or_else(|| pending_by_prefix(history, at, state, wait));
        out.judge([if job.evals.is_empty() && !state.launcher { Err(records::EVALS) } else { Ok(found) }]);
    }
    for node in &history.nodes {
        let ends = node_events(node, DRAIN_COMPLETE).filter(|end| !end.deadline_reached);
        out.judge(ends.map(|end| Ok(ended_early(history, node, end, margin))));
    }
    for alloc in &history.allocs {
        for task in alloc.tasks.iter().filter(|task| task.role == Some(Role::Poststop)) {
            out.judge(records::stored(alloc).map(|_| Ok(blanked(history, alloc, task))));
        }
    }
    match out.checked + out.not_checked {
        0 if records::has_stream(history) => out.clear(),
        0 => {
            out.cannot_tell(Need::Other("the jobs, evaluations, allocations and nodes: nforensics collect -o evidence"))
        }
        _ => {}
    }
}

fn contradiction<'h>(subject: Subject<'h>, kind: &'static str, message: String) -> Finding<'h> {
    Finding::new(Severity::Warning, subject, message).cause(kind).sign("kind", kind)
}

fn evals<'h>(history: &'h History<'h>, job: &'h Job<'h>) -> impl Iterator<Item = Seen<'h, EvalSnapshot>> {
    job.evals.iter().map(|at| history.evals[*at].latest())
}

fn is_open(eval: &EvalSnapshot) -> bool {
    matches!(eval.status.as_deref(), Some("pending" | "blocked"))
}

fn wrong_scheduler<'h>(history: &'h History<'h>, job: &'h Job<'h>, state: &Seen<'h, JobState>) -> Option<Finding<'h>> {
    state.kind.filter(|kind| *kind == JobKind::Batch)?;
    let eval = evals(history, job).find(|eval| {
        (eval.triggered_by.as_deref(), eval.scheduler.as_deref()) == (Some("job-scaling"), Some("service"))
            && eval.create_index > state.create_index
    })?;
    let message = format!("batch job {} was scaled by the service scheduler", job.id);
    let finding = contradiction(Subject::job(job), "scaled-as-service", message)
        .on_servers(history, eval.time)
        .impact("That scheduler takes finished allocations for missing ones, and can run them again.")
        .advice("change the count of a batch job by submitting it, and not with nomad job scale")
        .record(None, [state.source], "the batch job")
        .record(eval.time, [eval.source], format!("evaluation {}, of type service", short_id(&eval.id)));
    Some(finding)
}

fn dead_while_waiting<'h>(
    history: &'h History<'h>,
    job: &'h Job<'h>,
    state: &Seen<'h, JobState>,
) -> Option<Finding<'h>> {
    // One write can set a job dead and then pending again, and the stream shows both.
    let mut at_last_write = job.states.iter().rev().take_while(|other| other.index == state.index);
    if state.stop != Some(false) || !at_last_write.all(|state| state.status.as_deref() == Some("dead")) {
        return None;
    }
    let eval = evals(history, job).find(|eval| {
        matches!(eval.triggered_by.as_deref(), Some("alloc-failure" | "alloc-reschedule"))
            && is_open(eval)
            && (state.create_index..=state.index).contains(&eval.create_index)
            && eval.wait_until > history.servers_observed_until()
    })?;
    let message = format!("job {} is dead although it waits to be rescheduled", job.id);
    let finding = contradiction(Subject::job(job), "dead-while-rescheduling", message)
        .on_servers(history, eval.time)
        .impact(
            "Whatever waits for the job takes it for finished, and it may be garbage collected before it runs again.",
        )
        .advice(format!("reschedule it now: nomad job eval -force-reschedule {}", shell_word(job.id)))
        .record(eval.time, [eval.source], format!("evaluation {} waits", short_id(&eval.id)))
        .record(None, [state.source], "the job");
    Some(finding)
}

fn pending_by_prefix<'h>(
    history: &'h History<'h>,
    at: usize,
    state: &Seen<'h, JobState>,
    wait: Nanos,
) -> Option<Finding<'h>> {
    let job = &history.jobs[at];
    if state.status.as_deref() != Some("pending") || evals(history, job).any(|eval| is_open(&eval)) {
        return None;
    }
    let endings: Vec<_> = history.allocs_at(&job.allocs).map(records::ending).collect::<Option<_>>()?;
    let last = endings.into_iter().max_by_key(|ending| ending.index).filter(|last| last.index <= state.index)?;
    let lasted = nanos_between(last.time, history.servers_observed_until()).filter(|lasted| *lasted >= wait)?;
    // Jobs are in the order of their ids.
    let longer = history.jobs[at + 1..].iter().take_while(|other| other.id.starts_with(job.id));
    let (other, eval) = longer.filter(|other| other.namespace == job.namespace).find_map(|other| {
        Some((other, evals(history, other).find(|eval| is_open(eval) && eval.create_index < state.index)?))
    })?;
    let message = format!(
        "job {} is still pending {} after its work ended, while only job {} has an evaluation waiting",
        job.id,
        format_duration(lasted),
        other.id
    );
    let finding = contradiction(Subject::job(job), "pending-by-prefix", message)
        .on_servers(history, last.time)
        .lasting_until(None)
        .impact("Nomad counts the evaluations of every job whose id starts with this one's, so the job does not end.")
        .advice("go by the job's allocations, or give it an id that no other job's starts with")
        .record(eval.time, [eval.source], format!("evaluation {} of {}", short_id(&eval.id), other.id))
        .record(last.time, [last.source], "the last allocation ended")
        .record(None, [state.source], "the job");
    Some(finding)
}

fn ended_early<'h>(
    history: &'h History<'h>,
    node: &'h Node<'h>,
    end: Seen<'h, NodeEvent>,
    margin: Nanos,
) -> Option<Finding<'h>> {
    let drained = history.allocs_at(&node.allocs).filter(|alloc| {
        records::was_migrated(alloc)
            && records::kind_of(history, alloc) == Some(JobKind::Service)
            && alloc.created < end.time
    });
    let outlasting =
        drained.flat_map(|alloc| alloc.tasks.iter().map(move |task| (alloc, task))).filter_map(|(alloc, task)| {
            let run = task.runs().next_back()?;
            // On a clock that runs ahead the request to stop would seem late too.
            nanos_between(end.time, run.stop_request()?.time).filter(|late| *late <= margin)?;
            let exit = run.exit.filter(|exit| exit.is(KnownEvent::Terminated) || exit.is(KnownEvent::Killed))?;
            let asked_to_end = nanos_between(run.stop_request()?.time, exit.time)?;
            Some((
                nanos_between(end.time, exit.time).filter(|late| *late > margin && asked_to_end > margin)?,
                alloc,
                task,
                exit,
            ))
        });
    let (late, alloc, task, exit) = outlasting.max_by_key(|(late, ..)| *late)?;
    let subject = Subject::node(node);
    let message = format!(
        "the drain of {} was complete {} before alloc {} had stopped",
        node_label(&subject),
        format_duration(late),
        alloc.short_id()
    );
    let finding = contradiction(subject, "drain-ended-early", message)
        .on_servers(history, end.time)
        .comparing_clocks()
        .impact("A script that shuts the node down once the drain is complete cuts these tasks off.")
        .advice("after a drain, wait until no allocation on the node is running")
        .concerning([alloc])
        .record(end.time, [end.source], "the drain")
        .event(task, exit);
    Some(finding)
}

fn blanked<'h>(history: &'h History<'h>, alloc: &'h Alloc<'h>, task: &'h Task<'h>) -> Option<Finding<'h>> {
    // CLI text has no `failed`, and its states are not Nomad's own words.
    let state = task.state.filter(|state| state.phase.is_none() && state.failed.is_some())?;
    let ending = records::ending(alloc)?;
    let message = format!("the state of poststop task {} was wiped after its allocation had ended", task.label());
    let finding = contradiction(Subject::task(alloc, task), "blank-task-state", message)
        .on_client(history, state.finished_at.or(ending.time))
        .impact("The record no longer shows whether the task ran, or how it ended.")
        .advice("take the task's outcome from the client's log or the event stream")
        .record(ending.time, [ending.source], "the allocation ended")
        .record(state.finished_at, [state.source], "the task has no state");
    Some(finding)
}
