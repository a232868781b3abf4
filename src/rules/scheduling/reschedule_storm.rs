use std::collections::BTreeSet;

use nforensics_parsers::facts::{AllocShape, ClientStatus, KnownEvent};
use nforensics_parsers::time::{MINUTE, Nanos, Time, format_duration};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::history::{Alloc, Basis, History, Job};
use crate::model::Severity;
use crate::rules::shared::{
    Detected, RESCHEDULED, Unjudged, address, alloc_command, between, is_live, is_stopped, is_whole, judge_jobs,
    kind_of, nanos_between, runs_on_every_node, stopped_as, timed,
};
use crate::rules::{Finding, Need, Outcomes, Rule, Subject, Threshold};
use crate::words::{count, list, short_id};

static FAILURES: Threshold =
    Threshold::count("failures", 3, "so many failed allocations in one chain of replacements are an error");
static WINDOW: Threshold = Threshold::duration("window", 30 * MINUTE, "the time in which failures are counted");

/// How many of a chain's failures are cited.
const CITED: usize = 5;

pub(super) static RULE: Rule = Rule::new("reschedule-storm", include_str!("reschedule_storm.md"), check)
    .thresholds(&[&FAILURES, &WINDOW])
    .caused_by(&[
        "prestart-failed",
        "restarts-exhausted",
        "template-killed-task",
        "task-start-failure",
        "vault-failure",
        "task-failed",
        "oom-killed",
    ]);

struct Storm<'h> {
    /// Never empty.
    failed: Vec<&'h Alloc<'h>>,
    /// The attempts and the interval of a limited policy that it went beyond.
    broken_policy: Option<(u32, Nanos)>,
    /// A replacement does not remember the reschedules before it.
    lost_history: bool,
    goes_on: bool,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let (least, window) = (out.count(&FAILURES).max(2), out.duration(&WINDOW));
    let detect = |job| detect(history, job, least, window);
    judge_jobs(history, out, Need::Allocs, detect, |job, storm| describe(history, job, storm));
}

fn detect<'h>(history: &'h History<'h>, job: &'h Job<'h>, least: usize, window: Nanos) -> Vec<Detected<'h, Storm<'h>>> {
    // Nomad does not reschedule a system job.
    if job.allocs.is_empty() || runs_on_every_node(kind_of(history, job)) {
        return Vec::new();
    }
    let failed: Vec<_> = history.allocs_at(&job.allocs).filter(|alloc| has_failed(alloc)).collect();
    let stopped = !failed.is_empty() && is_stopped(history, job);
    // The table of `nomad job status` does not show which allocation replaced which.
    let is_row = |alloc: &&Alloc<'_>| alloc.revisions.iter().all(|seen| seen.shape == AllocShape::Row);
    let hides_chains = failed.len() >= least && failed.iter().any(is_row);
    let mut answers = vec![if hides_chains { Err(Unjudged(Need::Allocs)) } else { Ok(None) }];
    answers.extend(chains(history, job, &failed).iter().map(|chain| storm(history, chain, stopped, least, window)));
    answers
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
    times.windows(number).any(|times| between(times[0], times[number - 1]).is_some_and(|span| span.at_most <= window))
}

/// The attempts and the interval of a limited policy that the chain went beyond.
fn broken_policy(chain: &[&Alloc<'_>]) -> Option<(u32, Nanos)> {
    let policy = chain.last()?.spec().filter(|spec| spec.basis == Basis::Stored)?.group.reschedule?;
    let (attempts, interval) = policy.attempts.zip(policy.interval).filter(|_| policy.unlimited == Some(false))?;
    let placed: Vec<_> = chain.iter().skip(1).map(|alloc| alloc.created).collect();
    // Nomad counts back from the failure, which comes a delay before the placement; half the interval leaves room for that.
    (attempts > 0 && crowd(&placed, attempts as usize + 1, interval / 2)).then_some((attempts, interval))
}

fn storm<'h>(
    history: &'h History<'h>,
    chain: &[&'h Alloc<'h>],
    stopped: bool,
    least: usize,
    window: Nanos,
) -> Detected<'h, Storm<'h>> {
    let failed: Vec<_> = chain.iter().copied().filter(|alloc| has_failed(alloc)).collect();
    let (Some(first), Some(last), Some(newest)) = (failed.first(), failed.last(), chain.last()) else {
        return Ok(None);
    };
    let (times, broken_policy) = (Vec::from_iter(failed.iter().map(|alloc| failed_at(alloc))), broken_policy(chain));
    // Too few failures, or too far apart.
    if broken_policy.is_none() && !crowd(&times, least, window) {
        // The tracker counts predecessors that the evidence lacks, but does not say when they failed.
        let lacks_start = first.replaces.and_then(|id| history.alloc(id)).is_none() && reschedules(first) > 0;
        return match () {
            () if lacks_start && reschedules(last) as usize + 1 >= least => Err(Unjudged(Need::EventHistory)),
            () if failed.len() >= least && times.contains(&None) => Err(Unjudged(Need::AllocJson(last))),
            () => Ok(None),
        };
    }
    let lost_history = chain.iter().skip(1).any(|alloc| is_whole(alloc) && reschedules(alloc) == 0);
    let is_open = has_failed(newest) && newest.replaced_by.is_none() || is_live(newest) && newest.verdicts.is_empty();
    Ok(Some(Storm { failed, broken_policy, lost_history, goes_on: is_open && !stopped }))
}

/// The task that failed, and its exit code if it ever ran.
fn how_it_failed<'h>(alloc: &Alloc<'h>) -> Option<(&'h str, Option<i64>)> {
    let task = alloc.tasks.iter().find(|task| task.has_failed())?;
    match task.events_of(KnownEvent::Terminated).next_back() {
        Some(exit) => Some((task.label(), Some(exit.details.exit_code?))),
        None => Some((task.label(), None)),
    }
}

fn node_name<'h>(alloc: &Alloc<'h>) -> Option<&'h str> {
    alloc.node_name.or(alloc.node_id.map(short_id))
}

/// What the nodes of the failures say about the cause.
fn blame<'h>(history: &'h History<'h>, job: &'h Job<'h>, failed: &[&'h Alloc<'h>], last: &Alloc<'h>) -> String {
    let nodes: BTreeSet<_> = failed.iter().filter_map(|alloc| node_name(alloc)).collect();
    let ran_well = |other: &&Alloc<'_>| {
        (other.group, other.job_version) == (last.group, last.job_version)
            && other.node_id != last.node_id
            && is_live(other)
            && other.created < failed_at(last)
            && other.verdicts.last().is_some_and(|verdict| verdict.healthy)
            && other.tasks.iter().all(|task| !task.has(KnownEvent::Restarting))
    };
    let healthy: BTreeSet<_> =
        history.allocs_at(&job.allocs).filter(ran_well).filter_map(|alloc| node_name(alloc)).collect();
    let (on, elsewhere) = (list(&nodes, 3), list(&healthy, 3));
    match (nodes.len(), healthy.len()) {
        (0, _) => "Rescheduling does not help.".into(),
        (1, 0) => {
            format!("All of them ran on {on}. The cause may be that node, the job, or something that the job needs.")
        }
        (1, _) => {
            format!("All of them ran on {on}. The same version is healthy on {elsewhere}, so {on} is the likely cause.")
        }
        (nodes, _) => {
            format!("They failed on {nodes} nodes ({on}), so the likely cause is the job, or something that it needs.")
        }
    }
}

fn describe<'h>(history: &'h History<'h>, job: &'h Job<'h>, storm: Storm<'h>) -> Finding<'h> {
    let Storm { failed, broken_policy, lost_history, goes_on } = storm;
    let (last, began) = (failed[failed.len() - 1], failed_at(failed[0]));
    let common = how_it_failed(last).filter(|how| failed.iter().all(|alloc| how_it_failed(alloc) == Some(*how)));
    let (cause, each_time) = match common {
        Some((task, Some(code))) => {
            (format!("{task} exit {code}"), format!(": each time {task} exited with code {code}"))
        }
        Some((task, None)) => (format!("{task} start"), format!(": each time {task} failed to start")),
        None => Default::default(),
    };
    let despite = broken_policy.map_or_else(String::new, |(attempts, interval)| {
        format!(", although the policy allows {} in {}", count(attempts, "reschedule"), format_duration(interval))
    });
    let (allocs, within) = (count(failed.len(), "allocation"), timed("in", nanos_between(began, failed_at(last))));
    let message = format!("{allocs} of job {} failed one after the other{within}{each_time}{despite}", job.id);
    Finding::new(Severity::Error, Subject::alloc(last), message)
        .on_servers(history, began)
        .times(failed.len())
        .lasting_until(failed_at(last).filter(|_| !goes_on))
        .impact(blame(history, job, &failed, last))
        .advice(format!("find out why the last one failed: {}", alloc_command("status", last)))
        .cause(cause)
        .sign("history_lost", broken_policy.is_some() && lost_history)
        .cite_each(&failed[failed.len().saturating_sub(CITED)..], |finding, alloc| {
            let failure = alloc.first_with(|state| state.client_status == Some(ClientStatus::Failed));
            finding.cite_at(failed_at(alloc), failure, format!("{} failed", alloc.short_id()))
        })
        .concerning(failed)
}
