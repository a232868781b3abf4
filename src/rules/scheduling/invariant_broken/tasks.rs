//! The limits on each allocation's health and on restarts.

use nforensics_parsers::facts::{ClientStatus, KnownEvent};
use nforensics_parsers::time::{Nanos, Time, format_duration};

use super::{Group, WHOLE_GROUP};
use crate::history::availability::nanos;
use crate::history::{Alloc, Basis, Clock, Task, Verdict};
use crate::rules::shared::Detected;
use crate::rules::{Finding, Need};
use crate::words::count;

/// How many restarts a proof cites.
const CITED: usize = 5;

impl<'h> Group<'_, 'h> {
    /// What is undated may lie within a recording.
    fn covers(&self, time: Option<Time>) -> bool {
        nanos(time).is_none_or(|time| time >= self.from)
    }

    /// The answer if the allocations that the evidence shows keep the limit.
    fn clear_if_whole(&self) -> Detected<'h, Finding<'h>> {
        let is_counted = self.availability.is_none_or(|own| own.levels().last().is_some_and(|last| !last.is_open()));
        if is_counted && self.allocs.iter().all(|alloc| alloc.job.is_some()) {
            Ok(None)
        } else {
            Err(WHOLE_GROUP.into())
        }
    }
}

/// An allocation that was not healthy in time.
struct Late<'h> {
    alloc: &'h Alloc<'h>,
    placed: Time,
    verdict: Option<&'h Verdict<'h>>,
    /// Up to the verdict, or else to the end of the evidence.
    waited: Nanos,
}

fn lateness<'h>(group: &Group<'_, 'h>, alloc: &'h Alloc<'h>, longest: Nanos) -> Detected<'h, Late<'h>> {
    let lacking = Need::AllocJson(alloc);
    let created = alloc.created.or(alloc.first_time()).ok_or(lacking)?;
    let Some(verdict) = alloc.verdicts.first() else {
        // One that was stopped in time had no chance to be late.
        let stopped = alloc.stop_order().and_then(|order| order.time).or(alloc.end_time());
        let watched = || Some(group.history.alloc_watched(alloc, created, Clock::Server)?.gap);
        let waited = stopped.map_or_else(watched, |stopped| stopped.since(created)).ok_or(lacking)?.nanos;
        return match stopped {
            _ if waited > longest && alloc.last_index().is_some() => {
                Ok(Some(Late { alloc, placed: created, verdict: None, waited }))
            }
            Some(_) => Ok(None),
            None => Err(lacking.into()),
        };
    };
    let judged = verdict.time.or(alloc.last_time().filter(|_| !verdict.healthy)).ok_or(lacking)?;
    // An update in place starts the watch again, and a reply shows only the last verdict.
    let placed = alloc.updated_before(judged).unwrap_or(created);
    let waited = judged.since(placed).ok_or(lacking)?.at_least;
    let knows_updates = alloc.job_version == Some(0) || alloc.spec().is_some_and(|spec| spec.basis == Basis::Stored);
    match verdict.healthy {
        true if waited <= longest => Ok(None),
        true if !knows_updates => Err(Need::Job(group.job.namespace, group.job.id).into()),
        _ => Ok(Some(Late { alloc, placed, verdict: Some(verdict), waited })),
    }
}

pub(super) fn time_to_healthy<'h>(group: &Group<'_, 'h>, longest: Nanos) -> Option<Detected<'h, Finding<'h>>> {
    // Outside a deployment, Nomad may never judge an allocation's health.
    let is_watched =
        |alloc: &&Alloc<'_>| alloc.verdicts.first().map_or(alloc.deployment_id.is_some(), |own| group.covers(own.time));
    let answers: Vec<_> =
        group.allocs.iter().copied().filter(is_watched).map(|alloc| lateness(group, alloc, longest)).collect();
    let (is_empty, lack) = (answers.is_empty(), answers.iter().find_map(|answer| answer.as_ref().err().copied()));
    let late: Vec<_> = answers.into_iter().flatten().flatten().collect();
    let Some(&Late { alloc, placed, verdict, waited }) = late.iter().rev().max_by_key(|late| late.waited) else {
        return (!is_empty).then(|| lack.map_or_else(|| group.clear_if_whole(), Err));
    };
    let (id, waited) = (alloc.short_id(), format_duration(waited));
    let (how, note) = match verdict.map(|verdict| verdict.healthy) {
        Some(true) => (format!("took {waited} to become healthy"), "marked healthy"),
        Some(false) => (format!("was marked unhealthy after {waited}"), "marked unhealthy"),
        None => (format!("was not healthy after {waited}"), ""),
    };
    let first_record = alloc.revisions.first().map(|revision| revision.source);
    let mut finding = group
        .finding(&format!("has an allocation that {how}"))
        .on_servers(group.history, Some(placed))
        .last_seen(verdict.and_then(|verdict| verdict.time))
        .comparing_clocks(true)
        .concerning(late.iter().map(|late| late.alloc))
        .record(Some(placed), first_record, format!("{id} is placed or updated"))
        .record(
            verdict.and_then(|own| own.time),
            verdict.into_iter().flat_map(|own| own.sources.clone()),
            format!("{id} is {note}"),
        );
    finding.also_at.extend(late.iter().filter(|late| !std::ptr::eq(late.alloc, alloc)).map(|late| Some(late.placed)));
    Some(Ok(Some(finding)))
}

/// A failed allocation that Nomad replaces counts as a restart, or a group that allows none would never break the limit.
pub(super) fn restarts<'h>(group: &Group<'_, 'h>, most: u32) -> Option<Detected<'h, Finding<'h>>> {
    if group.allocs.is_empty() && group.availability.is_none() {
        return None;
    }
    let tasks = || group.allocs.iter().flat_map(|&alloc| alloc.tasks.iter().map(move |task| (alloc, task)));
    let shown =
        tasks().flat_map(|(alloc, task)| task.events_of(KnownEvent::Restarting).map(move |event| (alloc, task, event)));
    let mut shown: Vec<_> = shown.filter(|(.., event)| group.covers(event.time)).collect();
    shown.sort_by_key(|(.., event)| event.time);
    let is_rescheduled = |alloc: &&Alloc<'_>| {
        alloc.client_status() == Some(ClientStatus::Failed)
            && alloc.replaced_by.is_some()
            && group.covers(alloc.last_time())
    };
    let rescheduled: Vec<_> = group.allocs.iter().copied().filter(is_rescheduled).collect();
    let forgotten =
        |task: &Task<'_>| task.stated_restarts().saturating_sub(task.events_of(KnownEvent::Restarting).count());
    let forgetful = || tasks().filter(|(alloc, task)| forgotten(task) > 0 && group.covers(alloc.created));
    let all = forgetful().map(|(_, task)| forgotten(task)).fold(shown.len() + rescheduled.len(), usize::saturating_add);
    if all <= most as usize {
        // A row of a table says nothing of restarts.
        let untold = group.allocs.iter().find(|alloc| alloc.tasks.is_empty() && alloc.last_index().is_none());
        return Some(untold.map_or_else(|| group.clear_if_whole(), |alloc| Err(Need::AllocJson(alloc).into())));
    }
    let times = || {
        shown.iter().map(|(.., event)| event.time).chain(rescheduled.iter().map(|alloc| alloc.last_time())).flatten()
    };
    let has_restarts =
        |alloc: &&Alloc<'_>| alloc.tasks.iter().any(|task| task.has(KnownEvent::Restarting)) || is_rescheduled(alloc);
    let mut finding = group
        .finding(&format!("had {}", count(all, "restart")))
        .on_servers(group.history, times().min())
        .last_seen(times().max())
        .times(all)
        .concerning(group.allocs.iter().copied().filter(has_restarts));
    for (_, task, event) in shown.iter().take(CITED) {
        finding = finding.event(task, event);
    }
    for alloc in rescheduled.iter().take(CITED) {
        finding = finding.record(
            alloc.last_time(),
            alloc.latest().map(|latest| latest.source),
            format!("{} failed and was replaced", alloc.short_id()),
        );
    }
    for (_, task) in forgetful().take(CITED) {
        let note = format!("{} has had {}", task.label(), count(task.stated_restarts(), "restart"));
        finding = finding.record(None, task.state.map(|state| state.source), note);
    }
    Some(Ok(Some(finding)))
}
