use nforensics_parsers::facts::{AllocSnapshot, ClientStatus, KnownEvent};

use super::progress::{TIME_LIMIT, failure};
use super::wording::{quoting, replacement};
use crate::history::{Alloc, Event, History, Seen, Task};
use crate::model::Severity;
use crate::rules::shared::{Detected, Unseen, alloc_command};
use crate::rules::{Finding, Need, Outcomes, Rule, Subject};
use crate::words::short_id;

pub(super) static RULE: Rule = Rule::new("alloc-failed", include_str!("alloc_failed.md"), check);

/// The causes of findings that another rule may make needless.
pub(super) const FAILED: &str = "failed";
pub(super) const LOST: &str = "lost";

#[derive(Clone, Copy)]
enum Fate {
    TimedOut,
    Lost,
    Failed,
}

/// At least one of the two proofs is there.
struct BadEnd<'h> {
    fate: Fate,
    status: Option<Seen<'h, AllocSnapshot>>,
    event: Option<(&'h Task<'h>, &'h Event<'h>)>,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    out.for_each_alloc(history, move |alloc, out| out.conclude([detect(alloc)], |end| describe(history, alloc, end)));
}

fn detect<'h>(alloc: &'h Alloc<'h>) -> Detected<'h, BadEnd<'h>> {
    let says = |description: Option<&str>, words: &str| description.is_some_and(|text| text.contains(words));
    let first_event = |find: fn(&'h Task<'h>) -> Option<&'h Event<'h>>| {
        alloc.tasks.iter().filter_map(|task| Some((task, find(task)?))).min_by_key(|(_, event)| event.place)
    };
    let timed_out = BadEnd {
        fate: Fate::TimedOut,
        status: alloc.first_with(|state| says(state.client_description.as_deref(), TIME_LIMIT)),
        event: first_event(|task| task.events_of(KnownEvent::Killing).find(|kill| kill.message.contains(TIME_LIMIT))),
    };
    // A client that comes back overwrites the status, but not the servers' reason for the stop.
    let lost = alloc.first_with(|state| {
        state.client_status == Some(ClientStatus::Lost) || says(state.desired_description.as_deref(), "is lost since")
    });
    let failed = BadEnd {
        fate: Fate::Failed,
        status: alloc.first_with(|state| state.client_status == Some(ClientStatus::Failed)),
        event: first_event(|task| Some(failure(task)?.1)),
    };
    let ends = [timed_out, BadEnd { fate: Fate::Lost, status: lost, event: None }, failed];
    match ends.into_iter().find(|end| end.status.is_some() || end.event.is_some()) {
        // A log shows neither a loss nor, before Nomad 1.5, most failures.
        None if alloc.latest().is_none() && !alloc.shows_task_events() => Err(Unseen(Need::AllocJson(alloc))),
        end => Ok(end),
    }
}

fn describe<'h>(history: &'h History<'h>, alloc: &'h Alloc<'h>, end: BadEnd<'h>) -> Finding<'h> {
    let description = end.status.and_then(|status| status.value.state.client_description.as_deref()).unwrap_or("");
    let (cause, message, impact, advice) = match end.fate {
        Fate::TimedOut => (
            "max_run_duration",
            "Nomad stopped an allocation because it ran longer than max_run_duration".into(),
            "Its work was not finished. Nomad still shows it as complete.",
            "find out why it ran so long, or raise the group's max_run_duration".into(),
        ),
        Fate::Lost => (
            LOST,
            "an allocation was lost with its node".into(),
            "The servers no longer know whether its tasks run.",
            format!("check the node: nomad node status -verbose {}", alloc.node_id.map_or("NODE", short_id)),
        ),
        Fate::Failed => (
            FAILED,
            format!("an allocation failed{}", quoting(end.event.map_or(description, |(_, event)| event.message))),
            "Its tasks no longer run.",
            format!("read its task events: {}", alloc_command("status", alloc)),
        ),
    };
    Finding::in_job(Severity::Error, Subject::alloc(alloc), message)
        .on_client(history, end.event.and_then(|(_, event)| event.time).or_else(|| end.status?.time))
        .impact(format!("{impact}{}", replacement(alloc)))
        .advice(advice)
        .cause(cause)
        .cite_each(end.event, |finding, (task, event)| finding.event(task, event))
        .cite(end.status, "the allocation's status")
}
