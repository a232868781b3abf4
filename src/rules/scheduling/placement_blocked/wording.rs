//! The finding for allocations that found no node.

use nforensics_parsers::facts::PlacementFailure;
use nforensics_parsers::time::format_duration;

use super::obstacle::{self, obstacles};
use super::{Course, Unplaced};
use crate::history::{Alloc, History};
use crate::model::Severity;
use crate::rules::shared::{command, group_sets, stop_record};
use crate::rules::{Finding, Subject};
use crate::words::{count, list, short_id};

const GROUPS_CITED: usize = 5;

pub(super) fn describe<'h>(history: &'h History<'h>, unplaced: &Unplaced<'h>) -> Finding<'h> {
    let Unplaced { namespace, job_id: job, failures, .. } = *unplaced;
    let group = if let [only] = &failures.value[..] { Some(&*only.group) } else { None };
    let subject = Subject {
        namespace,
        job,
        group: group.filter(|group| !group.is_empty()),
        deployment_id: unplaced.deployment.map(|deployment| deployment.id),
        ..Subject::default()
    };
    let first = failures.value.first().map(obstacles).unwrap_or_default();

    let evicted = unplaced.unreplaced.iter().rev().find_map(|alloc| Some((*alloc, evictor(history, alloc)?)));
    let eviction = evicted.as_ref().map_or_else(String::new, |(_, by)| format!("{by} evicted it, and "));
    let message = match unplaced.course {
        Course::Spurious { .. } => what_happened(unplaced),
        _ => format!("{eviction}{}: {}", what_happened(unplaced), obstacle::why(&first)),
    };
    let finding = Finding::in_job(severity(unplaced), subject, message)
        .on_servers(history, failures.time)
        .lasting_until(None)
        .impact(impact(unplaced))
        .advice(advice(unplaced, obstacle::remedy(&first), evicted.is_some()))
        .cause(first.first().map_or("", |obstacle| obstacle.kind()))
        .sign("static_port_without_reason", failures.iter().any(|failure| hides_port_collision(unplaced, failure)))
        .sign("lacks_sticky_volume", failures.iter().any(|failure| lacks_sticky_volume(unplaced, failure)))
        .concerning(unplaced.unreplaced.iter().copied())
        .cite_each(evicted, |finding, (alloc, by)| {
            finding.cite(stop_record(alloc), format!("{by} evicts alloc {}", alloc.short_id()))
        })
        .cite_each(failures.value.iter().take(GROUPS_CITED), |finding, failure| {
            let of_group = if failure.group.is_empty() { String::new() } else { format!("{}: ", failure.group) };
            finding.record(failures.time, [failures.at(&failure.cite)], of_group + &obstacle::why(&obstacles(failure)))
        });
    with_course(history, finding, &unplaced.course)
}

/// The job that preempted an allocation, or else that job's allocation.
fn evictor(history: &History<'_>, alloc: &Alloc<'_>) -> Option<String> {
    let id = alloc.evicted_by?;
    let job = history.alloc(id).and_then(|other| other.job_id);
    Some(job.map_or_else(|| format!("alloc {} of another job", short_id(id)), |job| format!("job {job}")))
}

fn severity(unplaced: &Unplaced<'_>) -> Severity {
    match unplaced.course {
        _ if unplaced.is_queue => Severity::Info,
        Course::Spurious { .. } => Severity::Info,
        Course::Waiting { wait: Some(_), .. } | Course::Nowhere => Severity::Error,
        _ => Severity::Warning,
    }
}

fn what_happened(unplaced: &Unplaced<'_>) -> String {
    let failures = unplaced.failures.value;
    let queued = |failure: &PlacementFailure| {
        let queued = unplaced.job?.states.last()?.queued.iter().find(|(group, _)| *group == failure.group);
        queued.map(|(_, waiting)| *waiting).filter(|waiting| *waiting > 0)
    };
    let waiting: Option<u64> =
        failures.iter().map(|failure| failure.unplaced.or_else(|| queued(failure)).map(u64::from)).sum();
    let names: Vec<_> = failures.iter().map(|failure| &*failure.group).filter(|group| !group.is_empty()).collect();
    let groups = match names[..] {
        [] => "a group".into(),
        [only] => format!("group {only}"),
        _ => format!("groups {}", list(names, 3)),
    };
    let who = waiting.map_or_else(|| groups.clone(), |waiting| format!("{} of {groups}", count(waiting, "allocation")));
    match &unplaced.course {
        Course::Waiting { wait: Some(wait), .. } => {
            format!("{who} found no node for {} so far", format_duration(wait.gap.nanos))
        }
        Course::Ended { length, .. } => format!("{who} found no node for {}", format_duration(*length)),
        Course::Waiting { .. } | Course::InStatus | Course::SeenOnce => format!("{who} found no node"),
        Course::DryRun => format!("{who} found no node in a dry run"),
        Course::Nowhere => format!("{groups} of this system job runs on no node"),
        Course::Spurious { .. } => {
            "a submission reported a failed placement, although the group runs on the nodes that it may use".into()
        }
    }
}

fn impact(unplaced: &Unplaced<'_>) -> &'static str {
    match unplaced.course {
        Course::Spurious { .. } => "Nothing is missing. But `nomad job run` exits with 2, which can fail a pipeline.",
        Course::Ended { .. } => "The wait is over. The job had too few allocations for that long.",
        Course::DryRun => "Nothing has changed yet. If you submit the job now, these allocations will wait for a node.",
        Course::Nowhere => "Nothing of this group runs, although Nomad shows the job as running.",
        _ if unplaced.is_queue => "Other allocations of this batch job have run, so this may be a normal queue.",
        _ => "The job has too few allocations until a node fits. Nomad keeps waiting, and logs nothing.",
    }
}

fn advice(unplaced: &Unplaced<'_>, remedy: &str, was_evicted: bool) -> String {
    let remedy = if was_evicted { "add capacity for both jobs, or change their priorities" } else { remedy };
    match (&unplaced.course, unplaced.job_id) {
        (Course::Spurious { .. }, _) => "ignore the report, or upgrade the servers".into(),
        (Course::DryRun | Course::Nowhere, _) | (_, None) => remedy.into(),
        (_, Some(job)) => format!("{remedy}; see what waits: {}", command("job status", unplaced.namespace, job)),
    }
}

/// Some releases give no reason when a static port is taken.
fn hides_port_collision(unplaced: &Unplaced<'_>, failure: &PlacementFailure) -> bool {
    let is_silent = failure.nodes_evaluated > Some(0) && failure.filtered.is_empty() && failure.exhausted.is_empty();
    let spec = unplaced.job.and_then(|job| job.newest_spec());
    is_silent && spec.is_some_and(|spec| group_sets(&spec, &failure.group, ".ReservedPorts["))
}

fn lacks_sticky_volume(unplaced: &Unplaced<'_>, failure: &PlacementFailure) -> bool {
    let spec = unplaced.job.and_then(|job| job.newest_spec());
    failure.filtered.iter().any(|(reason, _)| reason.contains("missing compatible host volumes"))
        && spec.is_some_and(|spec| group_sets(&spec, &failure.group, ".Sticky"))
}

/// Adds when it began and ended, and the records that show it.
fn with_course<'h>(history: &'h History<'h>, finding: Finding<'h>, course: &Course<'h>) -> Finding<'h> {
    match course {
        Course::Waiting { spell, wait } => finding
            .on_servers(history, spell.since)
            .doubt(wait.and_then(|wait| wait.doubt))
            .cite(spell.blocked.latest(), "the evaluation waits for the cluster to change"),
        Course::Ended { spell, .. } => finding
            .on_servers(history, spell.since)
            .lasting_until(spell.end.and_then(|end| end.time))
            .cite(spell.end, "the wait ends"),
        Course::SeenOnce => finding.doubt("the evidence does not show whether they were placed later"),
        Course::DryRun => Finding { ongoing: false, ..finding },
        Course::Spurious { running } => Finding { ongoing: false, allocs: Vec::new(), ..finding }
            .cause("")
            .sign("system_job_runs", true)
            .cite_undated(running.latest(), format!("{} keeps running", running.short_id())),
        Course::InStatus | Course::Nowhere => finding,
    }
}
