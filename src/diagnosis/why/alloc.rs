//! The last thing that stopped or restarted an allocation.

use nforensics_parsers::facts::{ClientStatus, KnownEvent, Role, TaskPhase};
use nforensics_parsers::time::{SECOND, Time};

use super::{Answer, node_of, precedes, restart, stop, timed};
use crate::history::{Alloc, History, Task};
use crate::model::Reason;
use crate::rules::Need;
use crate::rules::shared::{between, gist};
use crate::rules::tasks::progress::{failure, is_during_stop, own_exit, phase};
use crate::rules::tasks::task_exit_unhandled::unhandled_exit;
use crate::words::short_id;

pub(super) fn answer<'h>(history: &'h History<'h>, alloc: &'h Alloc<'h>) -> Answer<'h> {
    // A job's stop also marks the allocations that had ended by themselves, so those ends come before it.
    let answer = stop::by_loss(history, alloc)
        .or_else(|| failed(history, alloc))
        .or_else(|| completed(alloc))
        .or_else(|| stop::by_servers(history, alloc))
        .or_else(|| waiting_for_template(alloc))
        .or_else(|| exited(alloc))
        .or_else(|| restart::last(history, alloc))
        .unwrap_or_else(|| undisturbed(alloc));
    Answer {
        alloc: Some(alloc),
        job: alloc.job.map(|at| &history.jobs[at]),
        ..with_replacement(history, alloc, answer)
    }
}

fn failed<'h>(history: &'h History<'h>, alloc: &'h Alloc<'h>) -> Option<Answer<'h>> {
    let (asked, ordered) = (stop::first_request(alloc), stop::exact_time(alloc));
    let asked = asked.and_then(|(_, event)| event.time);
    let failures = alloc.tasks.iter().filter_map(|task| Some((task, failure(task)?)));
    // What fails while the allocation stops is not why it stops.
    let own = failures.filter(|(_, (run, event))| {
        !is_during_stop(run, event) && !precedes(asked, 0, event.time) && !precedes(ordered, SECOND, event.time)
    });
    if let Some((task, (run, event))) = own.min_by_key(|(_, (_, event))| event.place) {
        return Some(restart::ending(history, alloc, task, run, "Failed", Some(event)));
    }
    let latest = alloc.latest().filter(|latest| latest.state.client_status == Some(ClientStatus::Failed))?;
    if alloc.stop_order().is_some() && (asked.is_some() || alloc.tasks.iter().any(|task| failure(task).is_some())) {
        return None;
    }
    let said =
        latest.value.state.client_description.as_deref().map_or_else(String::new, |text| format!(": {}", gist(text)));
    let time = alloc.end_time();
    let answer = Answer::new(Reason::TaskFailed, time, format!("Failed{}{said}", timed("at", time)));
    Some(answer.line("status", "failed", latest.source).need(Need::AllocJson(alloc)).need(Need::ClientLog("INFO")))
}

pub(super) fn completed<'h>(alloc: &'h Alloc<'h>) -> Option<Answer<'h>> {
    let status = alloc.client_status();
    let have_ended = || {
        alloc.tasks.iter().all(|task| phase(task) == Some(TaskPhase::Dead))
            && alloc.spec().and_then(|spec| spec.job.kind).is_none_or(|kind| kind.runs_to_completion())
    };
    if stop::first_request(alloc).is_some() || !status.map_or_else(have_ended, |it| it == ClientStatus::Complete) {
        return None;
    }
    let mains = alloc.tasks.iter().filter(|task| task.role.is_none_or(|role| role == Role::Main));
    let exits =
        mains.filter_map(|task| Some((task, own_exit(&task.last_run().filter(|run| run.restarting.is_none())?)?)));
    match exits.filter(|(_, exit)| exit.details.exit_code == Some(0)).max_by_key(|(_, exit)| exit.place) {
        Some((task, exit)) => {
            let summary = format!("Completed{}: {} exited with code 0", timed("at", exit.time), task.title());
            Some(Answer::new(Reason::Completed, exit.time, summary).events(task, [exit]).likely_if(status.is_none()))
        }
        None => {
            let is_untouched = alloc.stop_order().is_none() && !alloc.job_was_removed;
            let latest = alloc.latest().filter(|latest| is_untouched && latest.state.desired_status.is_some())?;
            let answer = Answer::new(Reason::Completed, None, "Completed, and the servers had not stopped it".into());
            Some(answer.line("status", "complete", latest.source))
        }
    }
}

fn waiting_for_template<'h>(alloc: &'h Alloc<'h>) -> Option<Answer<'h>> {
    alloc.tasks.iter().find_map(|task| {
        let run = task.last_run().filter(|run| run.start.is_none() && run.restarting.is_none())?;
        let reports = run.events.iter().filter(|event| event.is(KnownEvent::Template));
        let (event, missing) =
            reports.rev().find_map(|event| Some((event, event.message.strip_prefix("Missing: ")?)))?;
        matches!(phase(task), None | Some(TaskPhase::Pending)).then(|| {
            let since = timed("since", event.time);
            let summary = format!("Waiting{since}: a template of {} lacks {}", task.title(), gist(missing));
            Answer::new(Reason::TemplateWaiting, event.time, summary).failing("template-blocked", alloc, task, &[event])
        })
    })
}

fn exited<'h>(alloc: &'h Alloc<'h>) -> Option<Answer<'h>> {
    alloc.tasks.iter().find_map(|task| {
        let (ending, exit) = unhandled_exit(task)?;
        let summary =
            format!("Not restarted: {} {ending}{}, and no event follows", task.title(), timed("at", exit.time));
        Some(Answer::new(Reason::TaskFailed, exit.time, summary).events(task, [exit]).need(Need::ClientLog("DEBUG")))
    })
}

/// Whether its work is under way when the evidence ends.
pub(super) fn is_running(alloc: &Alloc<'_>) -> bool {
    let is_main = |task: &&Task<'_>| task.role == Some(Role::Main);
    let waits = alloc.tasks.iter().filter(is_main).any(|task| phase(task) == Some(TaskPhase::Pending));
    let runs = |task: &Task<'_>| phase(task) == Some(TaskPhase::Running);
    let is_up = match alloc.client_status() {
        // A log may be newer than a snapshot.
        None | Some(ClientStatus::Pending) => alloc.tasks.iter().any(runs),
        Some(ClientStatus::Running) => {
            alloc.tasks.iter().all(|task| phase(task).is_none()) || alloc.tasks.iter().any(runs)
        }
        Some(_) => false,
    };
    is_up && !waits && alloc.stop_order().is_none() && !alloc.job_was_removed && stop::first_request(alloc).is_none()
}

/// When the last of its tasks first started.
fn started(alloc: &Alloc<'_>) -> Option<Time> {
    let lasting = alloc.tasks.iter().filter(|task| task.role.is_none_or(|role| role == Role::Main));
    lasting.filter_map(|task| task.events_of(KnownEvent::Started).next()?.time).max()
}

fn undisturbed<'h>(alloc: &'h Alloc<'h>) -> Answer<'h> {
    let last_events = alloc.tasks.iter().filter_map(|task| Some((task, task.events.last()?)));
    let last_event = last_events.max_by_key(|(_, event)| event.place);
    let answer = if !is_running(alloc) {
        let summary = match alloc.client_status() {
            Some(ClientStatus::Pending | ClientStatus::Running) => "Not started yet, and no event says why",
            _ => "Cannot tell what became of it",
        };
        let need = if alloc.shows_task_events() { Need::ClientLog("DEBUG") } else { Need::AllocJson(alloc) };
        Answer::new(Reason::Unknown, None, summary.into()).need(need)
    } else if alloc.tasks.iter().any(|task| task.stated_restarts() > 0) {
        let summary = "Restarted, but Nomad has forgotten the events that say why";
        Answer::new(Reason::Unknown, None, summary.into()).need(Need::ClientLog("INFO"))
    } else {
        let (since, shows_restarts) = (started(alloc), alloc.shows_task_events());
        let calm = if shows_restarts { ", with no restart" } else { "" };
        let summary = format!("Running on {}{}{calm}", node_of(alloc), timed("since", since));
        let answer = Answer::new(Reason::Running, since, summary).likely_if(alloc.latest().is_none());
        if shows_restarts { answer } else { answer.need(Need::AllocJson(alloc)) }
    };
    let answer = last_event.into_iter().fold(answer, |answer, (task, event)| answer.events(task, [event]));
    let status = alloc.latest().and_then(|latest| Some((latest.state.client_status?, latest.source)));
    status.into_iter().fold(answer, |answer, (status, source)| answer.line("status", status.word(), source))
}

fn with_replacement<'h>(history: &'h History<'h>, alloc: &'h Alloc<'h>, answer: Answer<'h>) -> Answer<'h> {
    let Some(id) = alloc.replaced_by else { return answer };
    let mut text = format!("replaced by {}", short_id(id));
    let next = history.alloc(id);
    if let Some(next) = next {
        if next.node_id.or(next.node_name).is_some() {
            text += &format!(" on {}", node_of(next));
        }
        let wait = between(answer.time, started(next)).filter(|wait| wait.nanos > 0);
        text.extend(wait.map(|wait| format!(", running after {wait}")));
        if next.client_status() == Some(ClientStatus::Failed) {
            text += ", which failed";
        }
    }
    answer.line("then", text, next.and_then(|next| Some(next.latest()?.source)))
}
