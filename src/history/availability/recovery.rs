//! What an empty place waited for.

use nforensics_parsers::facts::{KnownEvent, Role};
use nforensics_parsers::time::{MILLISECOND, Nanos};

use super::curve::{FOR_EVER, nanos};
use super::life::Life;
use super::place::Refusal;
use crate::history::{Event, Task};

/// A shorter wait explains nothing.
const NOTABLE: Nanos = 500 * MILLISECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wait<'a> {
    RescheduleDelay,
    /// Nothing was scheduled.
    Replacement,
    Node,
    Image,
    Artifact,
    Template,
    Prestart(&'a str),
    Starting,
    /// Between restarts, or in starts that failed again.
    Restarting,
}

/// Each with the time at which it began, in order.
pub(super) fn waits<'h>(lives: &[Life<'h>], refusals: &[Refusal<'_>]) -> Vec<(Nanos, Wait<'h>)> {
    let refused = |from: Nanos, to: Nanos| {
        let first = refusals.get(refusals.partition_point(|(at, _)| *at < from));
        first.filter(|(at, _)| *at < to).map(|(at, _)| (*at, Wait::Node))
    };
    let placed = |at: usize| lives.get(at).map_or(FOR_EVER, |life| life.created);
    let mut waits = Vec::from_iter(refused(Nanos::MIN, placed(0)));
    for (at, life) in lives.iter().enumerate() {
        let (next, own) = (placed(at + 1), waits.len());
        waits.push((life.created, Wait::Starting));
        for task in &life.alloc.tasks {
            let of_events = task.events.iter().filter_map(|event| nanos(event.time).zip(wait_after(task, event)));
            waits.extend(of_events.filter(|(at, _)| *at < life.released.min(next)));
        }
        if life.released < next {
            let is_delayed =
                life.has_failed() && life.alloc.first_with(|state| state.followup_eval.is_some()).is_some();
            waits.push((life.released, if is_delayed { Wait::RescheduleDelay } else { Wait::Replacement }));
            // The search for a node can come just before the stop that it belongs to.
            let refused = refused(life.released.saturating_sub(NOTABLE), next);
            waits.extend(refused.map(|(at, wait)| (at.max(life.released), wait)));
        }
        waits[own..].sort_by_key(|(at, _)| *at);
    }
    // A client's clock may be behind the servers'.
    for at in 1..waits.len() {
        waits[at].0 = waits[at].0.max(waits[at - 1].0);
    }
    waits
}

fn wait_after<'h>(task: &Task<'h>, event: &Event<'_>) -> Option<Wait<'h>> {
    let role = task.role.unwrap_or(Role::Main);
    Some(match (event.known?, role) {
        (_, Role::Poststart | Role::PoststartSidecar | Role::Poststop) => return None,
        (KnownEvent::DownloadingArtifacts, _) => Wait::Artifact,
        (KnownEvent::Driver, _) if event.message.contains("image") => Wait::Image,
        (KnownEvent::Template, _) if event.message.starts_with("Missing") => Wait::Template,
        (KnownEvent::Started | KnownEvent::Restarting, Role::Prestart) => Wait::Prestart(task.label()),
        (KnownEvent::Started, Role::PrestartSidecar) | (KnownEvent::Terminated, Role::Prestart) => Wait::Starting,
        (KnownEvent::Started | KnownEvent::Restarting, _) => Wait::Restarting,
        _ => return None,
    })
}

/// How long each kind of wait took from `from` to `to`, in the order in which they first came.
pub(super) fn spent<'h>(waits: &[(Nanos, Wait<'h>)], from: Nanos, to: Nanos) -> Vec<(Wait<'h>, Nanos)> {
    let waits = &waits[waits.partition_point(|(at, _)| *at <= from).saturating_sub(1)..];
    let ends = waits.iter().skip(1).map(|(at, _)| *at).chain([FOR_EVER]);
    let mut spent: Vec<(Wait<'h>, Nanos)> = Vec::new();
    for (&(began, wait), end) in waits.iter().zip(ends).take_while(|((began, _), _)| *began < to) {
        let length = end.min(to) - began.max(from);
        match spent.iter_mut().find(|(known, _)| *known == wait) {
            Some((_, sum)) => *sum += length,
            None => spent.push((wait, length)),
        }
    }
    spent.retain(|(_, length)| *length >= NOTABLE);
    spent
}
