use std::collections::BTreeSet;
use std::ptr;

use nforensics_parsers::facts::{AllocShape, ClientStatus, JobKind, KnownEvent};
use nforensics_parsers::time::{MINUTE, Nanos, Time, format_duration};
use rustc_hash::{FxHashMap, FxHashSet};

use super::standing::{RESCHEDULED, is_stopped, is_whole, job_arguments, judge_jobs, kind_of};
use crate::history::{Alloc, Basis, History, Job};
use crate::model::Severity;
use crate::rules::shared::{is_live, stopped_as};
use crate::rules::{Answer, Finding, Limit, Need, Outcomes, Page, Rule, Subject, Threshold};
use crate::words::{count, list, short_id};

static FAILURES: Threshold = Threshold {
    name: "failures",
    default: Limit::Count(3),
    meaning: "How many allocations of one chain of replacements must fail",
};
static WINDOW: Threshold = Threshold {
    name: "window",
    default: Limit::Duration(30 * MINUTE),
    meaning: "The time within which they must fail",
};

/// How many of a chain's failures are cited.
const CITED: usize = 5;

pub(super) static RULE: Rule = Rule {
    id: "reschedule-storm",
    page: Page(include_str!("reschedule_storm.md")),
    thresholds: &[&FAILURES, &WINDOW],
    caused_by: &[
        "prestart-failed",
        "restarts-exhausted",
        "template-killed-task",
        "task-start-failure",
        "vault-failure",
        "oom-killed",
    ],
    check,
};

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let (least, window) = (out.count(&FAILURES).max(2), out.duration(&WINDOW));
    judge_jobs(history, out, Need::Allocs, |job| {
        if job.allocs.is_empty() || matches!(kind_of(history, job), Some(JobKind::System | JobKind::Sysbatch)) {
            return Vec::new();
        }
        let failed: Vec<_> = history.allocs_at(&job.allocs).filter(|alloc| has_failed(alloc)).collect();
        let stopped = !failed.is_empty() && is_stopped(history, job);
        let mut answers = vec![Ok(None)];
        if failed.len() >= least
            && failed.iter().any(|alloc| alloc.revisions.iter().all(|seen| seen.shape == AllocShape::Row))
        {
            answers.push(Err(Need::Allocs));
        }
        answers.extend(
            chains(history, job, &failed).iter().map(|chain| judge(history, job, stopped, chain, least, window)),
        );
        answers
    });
}

fn has_failed(alloc: &Alloc<'_>) -> bool {
    alloc.client_status() == Some(ClientStatus::Failed)
}

fn reschedules(alloc: &Alloc<'_>) -> u32 {
    alloc.revisions.iter().map(|revision| revision.state.reschedules).max().unwrap_or(0)
}

fn failed_at(alloc: &Alloc<'_>) -> Option<Time> {
    alloc.last_time().or_else(|| alloc.latest()?.time)
}

/// Each run of failed allocations that replaced one another, with the last replacement if there is one.
fn chains<'h>(history: &'h History<'h>, job: &'h Job<'h>, failed: &[&'h Alloc<'h>]) -> Vec<Vec<&'h Alloc<'h>>> {
    if failed.is_empty() {
        return Vec::new();
    }
    let address = |alloc: &Alloc<'_>| ptr::from_ref(alloc).addr();
    // Old list entries have no links, and Nomad can lose them, but a replacement always takes over the name.
    let mut named: Vec<_> =
        history.allocs_at(&job.allocs).filter(|alloc| alloc.name.is_some() && alloc.create_index.is_some()).collect();
    named.sort_by_key(|alloc| (alloc.name, alloc.create_index));
    let namesakes: FxHashMap<_, _> =
        named.array_windows().filter(|[a, b]| a.name == b.name).map(|[a, b]| (address(a), *b)).collect();
    let successor = |alloc: &'h Alloc<'h>| {
        let by_name = || {
            let next = *namesakes.get(&address(alloc))?;
            (next.replaces.is_none() && (reschedules(next) > 0 || stopped_as(alloc, RESCHEDULED))).then_some(next)
        };
        let next = alloc.replaced_by.map_or_else(by_name, |id| history.alloc(id))?;
        let was_forced = alloc.revisions.iter().any(|revision| revision.state.transition.force_reschedule);
        let is_update = alloc.job_version.zip(next.job_version).is_some_and(|(old, new)| old != new);
        (has_failed(alloc) && !was_forced && !is_update).then_some(next)
    };
    let successors: FxHashSet<_> = failed.iter().filter_map(|alloc| successor(alloc)).map(address).collect();
    // Damaged input can link allocations in a circle.
    let mut visited = FxHashSet::default();
    let firsts = failed.iter().filter(|alloc| !successors.contains(&address(alloc)));
    firsts
        .map(|first| {
            let chain = std::iter::successors(Some(*first), |alloc| successor(alloc));
            chain.take_while(|alloc| visited.insert(address(alloc))).collect()
        })
        .collect()
}

/// Whether some `number` of consecutive times lie within `window`.
fn crowd(times: &[Option<Time>], number: usize, window: Nanos) -> bool {
    let span = |times: &[Option<Time>]| (*times.last()?)?.since((*times.first()?)?);
    times.windows(number).any(|times| span(times).is_some_and(|span| span.at_most <= window))
}

/// The attempts and the interval of a limited policy that the chain went beyond.
fn broken_policy(chain: &[&Alloc<'_>]) -> Option<(u32, Nanos)> {
    let policy = chain.last()?.spec().filter(|spec| spec.basis == Basis::Stored)?.group.reschedule?;
    let (attempts, interval) = policy.attempts.zip(policy.interval).filter(|_| policy.unlimited == Some(false))?;
    let placed: Vec<_> = chain.iter().skip(1).map(|alloc| alloc.created).collect();
    // Nomad counts back from the failure, which comes a delay before the placement; half the interval leaves room for that.
    (attempts > 0 && crowd(&placed, attempts as usize + 1, interval / 2)).then_some((attempts, interval))
}

fn judge<'h>(
    history: &'h History<'h>,
    job: &'h Job<'h>,
    stopped: bool,
    chain: &[&'h Alloc<'h>],
    least: usize,
    window: Nanos,
) -> Answer<'h> {
    let failed: Vec<_> = chain.iter().copied().filter(|alloc| has_failed(alloc)).collect();
    let (Some(first), Some(last)) = (failed.first(), failed.last()) else { return Ok(None) };
    let times: Vec<_> = failed.iter().map(|alloc| failed_at(alloc)).collect();
    let broken = broken_policy(chain);
    if broken.is_none() && !crowd(&times, least, window) {
        // The tracker counts predecessors that the evidence lacks, but does not say when they failed.
        let lacks_start = first.replaces.and_then(|id| history.alloc(id)).is_none();
        let is_partial = lacks_start && reschedules(first) > 0 && reschedules(last) as usize + 1 >= least;
        return if is_partial || failed.len() >= least && times.contains(&None) { Err(Need::Allocs) } else { Ok(None) };
    }
    let (began, ended) = (failed_at(first), failed_at(last));
    let span = ended.zip(began).and_then(|(ended, began)| ended.since(began));
    let causes: BTreeSet<_> = failed.iter().map(|alloc| how_it_failed(alloc)).collect();
    let cause = causes.first().filter(|_| causes.len() == 1).cloned().flatten();
    let nodes: BTreeSet<_> =
        failed.iter().filter_map(|alloc| alloc.node_name.or(alloc.node_id.map(short_id))).collect();
    let message = format!(
        "{} failed one after the other{}{}{}",
        count(failed.len(), "allocation"),
        span.map_or_else(String::new, |span| format!(" within {}", format_duration(span.nanos))),
        cause.as_ref().map_or_else(String::new, |cause| format!(": each time {cause}")),
        broken.map_or_else(String::new, |(attempts, interval)| {
            format!(", although the policy allows {} in {}", count(attempts, "reschedule"), format_duration(interval))
        }),
    );
    let impact = match nodes.len() {
        0 => "Rescheduling does not help.".into(),
        1 => format!("All ran on {}, so the fault may be the job's or that node's.", list(&nodes, 1)),
        _ => format!("They ran on {}, so the fault moves with the job.", list(&nodes, 3)),
    };
    let lost_history = chain.iter().skip(1).any(|alloc| is_whole(alloc) && reschedules(alloc) == 0);
    let goes_on = !stopped
        && chain.last().is_some_and(|newest| {
            has_failed(newest) && newest.replaced_by.is_none() || is_live(newest) && newest.verdicts.is_empty()
        });
    let finding = Finding::new(Severity::Error, Subject::alloc(last), message)
        .on_servers(history, began)
        .times(failed.len())
        .lasting_until(ended.filter(|_| !goes_on))
        .impact(impact)
        .advice(format!(
            "mend the cause and submit the job again; list the chain: nomad job status {}",
            job_arguments(job.namespace, job.id)
        ))
        .cause(cause.unwrap_or_default())
        .sign("history_lost", broken.is_some() && lost_history)
        .concerning(failed.iter().copied());
    let cite = |finding: Finding<'h>, alloc: &&'h Alloc<'h>| {
        let failure = alloc.first_with(|state| state.client_status == Some(ClientStatus::Failed));
        finding.record(failed_at(alloc), failure.map(|failure| failure.source), format!("{} failed", alloc.short_id()))
    };
    Ok(Some(failed[failed.len().saturating_sub(CITED)..].iter().fold(finding, cite)))
}

fn how_it_failed(alloc: &Alloc<'_>) -> Option<String> {
    let task = alloc.tasks.iter().find(|task| task.has_failed())?;
    match task.events_of(KnownEvent::Terminated).next_back() {
        Some(exit) => Some(format!("{} exited with code {}", task.label(), exit.details.exit_code?)),
        None => Some(format!("{} failed to start", task.label())),
    }
}
