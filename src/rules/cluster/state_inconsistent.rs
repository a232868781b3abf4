use nforensics_parsers::facts::{AllocSnapshot, EvalSnapshot, JobKind, JobState, KnownEvent, NodeEvent, Role};
use nforensics_parsers::time::{MINUTE, Nanos, SECOND, format_duration};

use super::records::{self, DRAIN_COMPLETE, node_events, node_label};
use crate::history::{Alloc, Event, History, Job, Node, Seen, Task};
use crate::model::Severity;
use crate::rules::shared::{
    EVALS, alloc_label, at_least, command, evals_of, is_open, is_triggered_by, nanos_between, of_job,
};
use crate::rules::{Finding, Need, Outcomes, Rule, Subject, Threshold};
use crate::words::short_id;

pub(super) static RULE: Rule =
    Rule::new("state-inconsistent", include_str!("state_inconsistent.md"), check).thresholds(&[&WAIT, &DRAIN_MARGIN]);

static WAIT: Threshold = Threshold::duration("wait", MINUTE, "how long a finished job may stay pending");
static DRAIN_MARGIN: Threshold =
    Threshold::duration("drain_margin", 5 * SECOND, "how long a task may outlast the end of its node's drain");

/// How an evaluation contradicts a job's state.
enum Contradiction<'h> {
    ScaledAsService,
    DeadWhileRescheduling,
    /// The evaluation is of another job, whose id starts with this one's.
    PendingByPrefix {
        other: &'h Job<'h>,
        last_end: Seen<'h, AllocSnapshot>,
        lasted: Nanos,
    },
}

type Found<'h> = Option<(Contradiction<'h>, Seen<'h, EvalSnapshot>)>;

/// A task that exited after its node's drain was complete.
struct Straggler<'h> {
    late: Nanos,
    alloc: &'h Alloc<'h>,
    task: &'h Task<'h>,
    exit: &'h Event<'h>,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let (wait, margin) = (out.duration(&WAIT), out.duration(&DRAIN_MARGIN));
    for (at, job) in history.jobs.iter().enumerate() {
        let Some(state) = job.states.last().filter(|state| state.index.is_some()) else { continue };
        if history.evals.is_empty() && !state.launcher && !records::has_stream(history) {
            out.cannot_see(EVALS);
            continue;
        }
        let found = scaled_as_service(history, job, state)
            .or_else(|| dead_while_rescheduling(history, job, state))
            .or_else(|| pending_by_prefix(history, at, state, wait));
        out.conclude([Ok(found)], |(how, eval)| describe_job(history, job, how, eval).cite_undated(*state, "the job"));
    }
    for node in &history.nodes {
        let ends = node_events(node, DRAIN_COMPLETE).filter(|end| !end.deadline_reached);
        let found = ends.map(|end| Ok(straggler(history, node, end, margin).map(|last| (end, last))));
        out.conclude(found, |(end, last)| describe_drain(history, node, end, last));
    }
    for alloc in &history.allocs {
        for task in alloc.tasks.iter().filter(|task| task.role == Some(Role::Poststop)) {
            let found = records::stored(alloc).map(|_| Ok(blanked(alloc, task)));
            out.conclude(found, |ending| describe_blank(history, alloc, task, ending));
        }
    }
    let need = Need::Other("the jobs, evaluations, allocations and nodes: nforensics collect -o evidence");
    out.if_no_subject(records::has_stream(history), need);
}

fn scaled_as_service<'h>(history: &'h History<'h>, job: &'h Job<'h>, state: &JobState) -> Found<'h> {
    state.kind.filter(|kind| *kind == JobKind::Batch)?;
    let eval = evals_of(history, job).find(|eval| {
        let is_of_this_job = eval.create_index > state.create_index;
        is_triggered_by(eval, "job-scaling") && eval.scheduler.as_deref() == Some("service") && is_of_this_job
    });
    Some((Contradiction::ScaledAsService, eval?))
}

fn dead_while_rescheduling<'h>(history: &'h History<'h>, job: &'h Job<'h>, state: &JobState) -> Found<'h> {
    // One write can set a job dead and then pending again, and the stream shows both.
    let mut at_last_write = job.states.iter().rev().take_while(|other| other.index == state.index);
    if state.stop != Some(false) || !at_last_write.all(|state| state.status.as_deref() == Some("dead")) {
        return None;
    }
    let eval = evals_of(history, job).find(|eval| {
        (is_triggered_by(eval, "alloc-failure") || is_triggered_by(eval, "alloc-reschedule"))
            && is_open(eval)
            && (state.create_index..=state.index).contains(&eval.create_index)
            && eval.wait_until > history.servers_observed_until()
    });
    Some((Contradiction::DeadWhileRescheduling, eval?))
}

fn pending_by_prefix<'h>(history: &'h History<'h>, at: usize, state: &JobState, wait: Nanos) -> Found<'h> {
    let job = &history.jobs[at];
    // A job with an open evaluation of its own is rightly pending.
    if state.status.as_deref() != Some("pending") || evals_of(history, job).any(|eval| is_open(&eval)) {
        return None;
    }
    let endings: Vec<_> = history.allocs_at(&job.allocs).map(records::ending).collect::<Option<_>>()?;
    // The job may have been saved before its last allocation ended.
    let last_end = endings.into_iter().max_by_key(|ending| ending.index).filter(|last| last.index <= state.index)?;
    let lasted = at_least(wait, last_end.time, history.servers_observed_until())?;
    // Jobs are in the order of their ids.
    let longer = history.jobs[at + 1..].iter().take_while(|other| other.id.starts_with(job.id));
    longer.filter(|other| other.namespace == job.namespace).find_map(|other| {
        let eval = evals_of(history, other).find(|eval| is_open(eval) && eval.create_index < state.index)?;
        Some((Contradiction::PendingByPrefix { other, last_end, lasted }, eval))
    })
}

fn straggler<'h>(
    history: &'h History<'h>,
    node: &'h Node<'h>,
    end: Seen<'h, NodeEvent>,
    margin: Nanos,
) -> Option<Straggler<'h>> {
    let drained = history.allocs_at(&node.allocs).filter(|alloc| {
        records::was_migrated(alloc)
            && records::job_kind(history, alloc) == Some(JobKind::Service)
            && alloc.created < end.time
    });
    let outlasts = |(alloc, task): (&'h Alloc<'h>, &'h Task<'h>)| {
        let run = task.runs().next_back()?;
        // On a clock that runs ahead the request to stop would seem late too.
        let asked = run.stop_request()?.time.filter(|asked| nanos_between(end.time, Some(*asked)) <= Some(margin));
        let exit = run.exit.filter(|exit| exit.is(KnownEvent::Terminated) || exit.is(KnownEvent::Killed))?;
        let late = nanos_between(end.time, exit.time)?;
        (late.min(nanos_between(asked, exit.time)?) > margin).then_some(Straggler { late, alloc, task, exit })
    };
    let tasks = drained.flat_map(|alloc| alloc.tasks.iter().map(move |task| (alloc, task)));
    tasks.filter_map(outlasts).max_by_key(|straggler| straggler.late)
}

/// The end of an allocation whose poststop task has a blank state.
fn blanked<'h>(alloc: &Alloc<'h>, task: &Task<'h>) -> Option<Seen<'h, AllocSnapshot>> {
    // CLI text has no `failed`, and its states are not Nomad's own words.
    task.state.filter(|state| state.phase.is_none() && state.failed.is_some()).and(records::ending(alloc))
}

fn contradiction<'h>(subject: Subject<'h>, kind: &'static str, message: String) -> Finding<'h> {
    Finding::new(Severity::Warning, subject, message).cause(kind).sign("kind", kind)
}

fn describe_job<'h>(
    history: &'h History<'h>,
    job: &'h Job<'h>,
    how: Contradiction<'h>,
    eval: Seen<'h, EvalSnapshot>,
) -> Finding<'h> {
    let (subject, id, eval_id) = (Subject::job(job), job.id, short_id(&eval.value.id));
    match how {
        Contradiction::ScaledAsService => {
            contradiction(subject, "scaled-as-service", format!("batch job {id} was scaled by the service scheduler"))
                .on_servers(history, eval.time)
                .impact("That scheduler counts finished allocations as missing, and can run them again.")
                .advice("to change the count of a batch job, submit the job again; do not use nomad job scale")
                .cite(eval, format!("evaluation {eval_id}, of type service"))
        }
        Contradiction::DeadWhileRescheduling => {
            let message = format!("job {id} shows as dead, but it is waiting to be rescheduled");
            contradiction(subject, "dead-while-rescheduling", message)
                .on_servers(history, eval.time)
                .impact("Scripts take the job as finished. Nomad may garbage collect it before it runs again.")
                .advice(format!("reschedule it now: {}", command("job eval -force-reschedule", job.namespace, id)))
                .cite(eval, format!("evaluation {eval_id} is waiting"))
        }
        Contradiction::PendingByPrefix { other: Job { id: other, .. }, last_end, lasted } => {
            let message = format!("job {id} is still pending {} after its work ended", format_duration(lasted));
            contradiction(subject, "pending-by-prefix", message)
                .on_servers(history, last_end.time)
                .lasting_until(None)
                .impact(format!("Nomad also counts a waiting evaluation of job {other}, whose id starts the same."))
                .advice("check the job's allocations instead of its status, or rename one of the two jobs")
                .cite(eval, format!("evaluation {eval_id} of job {other}"))
                .cite(last_end, "the last allocation ended")
        }
    }
}

fn describe_drain<'h>(
    history: &'h History<'h>,
    node: &Node<'h>,
    end: Seen<'h, NodeEvent>,
    last: Straggler<'h>,
) -> Finding<'h> {
    let (subject, late) = (Subject::node(node), format_duration(last.late));
    let message =
        format!("the drain of {} was complete {late} before {} stopped", node_label(&subject), alloc_label(last.alloc));
    contradiction(subject, "drain-ended-early", message)
        .on_servers(history, end.time)
        .comparing_clocks(true)
        .impact("A script that shuts the node down when the drain is complete kills these tasks.")
        .advice("after a drain, wait until no allocation on the node is running")
        .concerning([last.alloc])
        .cite(end, "the drain")
        .event(last.task, last.exit)
}

fn describe_blank<'h>(
    history: &'h History<'h>,
    alloc: &'h Alloc<'h>,
    task: &Task<'h>,
    ending: Seen<'h, AllocSnapshot>,
) -> Finding<'h> {
    let message = format!("Nomad erased the state of poststop task {}{}", task.label(), of_job(alloc.job_id));
    let finished = task.state.and_then(|state| state.finished_at);
    contradiction(Subject::task(alloc, task), "blank-task-state", message)
        .on_client(history, finished.or(ending.time))
        .impact("The allocation no longer shows whether the task ran, or how it ended.")
        .advice("read the task's result from the client's log or the event stream")
        .cite(ending, "the allocation ended")
        .cite_at(finished, task.state, "the task has no state")
}
