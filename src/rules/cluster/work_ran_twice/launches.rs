//! Jobs that a periodic or parameterized job should not have launched.

use std::collections::BTreeMap;

use nforensics_parsers::facts::{ClientStatus, JobSpec, Level, Notice, launcher_id};
use nforensics_parsers::time::{Nanos, SECOND, Time};

use super::REPEATED;
use crate::catalog::bugs;
use crate::history::{Alloc, History, Job, Seen};
use crate::model::{Severity, UpstreamStatus};
use crate::rules::cluster::records::{self, LEADERSHIP_ACQUIRED};
use crate::rules::shared::{Detected, ONE_MOMENT, Unjudged, is_live, job_label, nanos_between, near};
use crate::rules::{Finding, Need, Outcomes, Subject};

/// The bug by which a new leader ignores `prohibit_overlap`. Without it, only a forced launch can overlap.
const NEW_LEADER_OVERLAPS: u32 = 16583;

/// Two launches that ran together although their job prohibits that.
struct Overlap<'h> {
    runs: [&'h Alloc<'h>; 2],
    spec: Seen<'h, JobSpec>,
    election: Option<Seen<'h, Notice>>,
}

/// A dispatched job with its stored version, which holds the token.
type Dispatch<'h> = (&'h Job<'h>, Seen<'h, JobSpec>);

pub(super) fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>, token_window: Nanos) {
    let mut families: BTreeMap<_, Vec<&Job<'h>>> = BTreeMap::new();
    for job in history.jobs.iter().filter(|job| launcher_id(job.id) != job.id) {
        families.entry((job.namespace, launcher_id(job.id))).or_default().push(job);
    }
    let elections: Vec<_> = records::notices(history, LEADERSHIP_ACQUIRED).collect();
    for ((namespace, parent), children) in families {
        let subject = Subject { namespace, job: Some(parent), ..Subject::default() };
        let (periodic, dispatched): (Vec<_>, Vec<_>) =
            children.into_iter().partition(|job| job.id.contains("/periodic-"));
        let mut runs: Vec<_> = periodic.iter().flat_map(|job| history.allocs_at(&job.allocs).next()).collect();
        runs.retain(|alloc| alloc.create_index.is_some());
        runs.sort_by_key(|alloc| alloc.create_index);
        let overlaps = runs.array_windows().map(|runs| overlap(history, subject, &elections, *runs));
        out.conclude(overlaps, |overlap| describe_overlap(history, subject, overlap));

        let alike = by_token(history, &dispatched, token_window);
        let repeated = alike.iter().map(|jobs| Ok((jobs.len() > 1).then_some(jobs)));
        // A list of jobs does not show their tokens. Many dispatches are what such a job is for.
        match dispatched.iter().find(|job| job.versions.is_empty()) {
            Some(job) if dispatched.len() > 1 && alike.iter().all(|jobs| jobs.len() == 1) => {
                out.cannot_see(Need::Job(job.namespace, job.id))
            }
            _ => out.conclude(repeated, |jobs| describe_token(history, subject, jobs)),
        }
    }
}

/// Whether an allocation was running, and meant to, at a Raft index and a time on the servers' clock.
fn ran_at(alloc: &Alloc<'_>, index: Option<u64>, time: Option<Time>) -> bool {
    let Some(ending) = records::ending(alloc) else {
        return is_live(alloc) && alloc.client_status() == Some(ClientStatus::Running);
    };
    // A reply shows only the last write, which can be long after the end.
    let finished = alloc.tasks.iter().filter_map(|task| task.state?.finished_at).max();
    let stopped = alloc.stop_order().is_some_and(|order| order.index <= index);
    ending.index > index && !stopped && nanos_between(time, finished).is_some_and(|gap| gap > 5 * SECOND)
}

fn overlap<'h>(
    history: &'h History<'h>,
    subject: Subject<'h>,
    elections: &[Seen<'h, Notice>],
    [first, second]: [&'h Alloc<'h>; 2],
) -> Detected<'h, Overlap<'h>> {
    let (id, launched) = (subject.job.unwrap_or(""), second.created);
    // The first launch had ended.
    if !ran_at(first, second.create_index, launched) {
        return Ok(None);
    }
    let versions = history.job(subject.namespace, id).map_or(&[][..], |parent| &parent.versions);
    let in_force = versions.iter().rfind(|(stored, _)| Some(stored.spec_index) < second.create_index);
    let (_, spec) = *in_force.ok_or(Need::Job(subject.namespace, id))?;
    if !spec.prohibit_overlap {
        return Ok(None);
    }
    // The first launch was saved before the second began, and may have ended between.
    if records::ending(first).is_none() && history.alloc_observed_until(first) < launched {
        return Err(Unjudged(ONE_MOMENT));
    }
    let election = elections.iter().find(|line| near(line.time, launched, 10 * SECOND)).copied();
    let was_forced = election.is_none() && rules_out_the_bug(history, elections, launched);
    Ok((!was_forced).then_some(Overlap { runs: [first, second], spec, election }))
}

/// Whether a leader's log shows no election at that time, or the servers have the fix.
fn rules_out_the_bug<'h>(history: &'h History<'h>, elections: &[Seen<'h, Notice>], time: Option<Time>) -> bool {
    let covers =
        |(from, to): (Time, Time)| nanos_between(Some(from), time) > Some(0) && nanos_between(time, Some(to)) > Some(0);
    let mut leaders = elections.iter().filter_map(|line| records::agent_of(history, line));
    // Servers are upgraded first, so the clients' version will do.
    let version = history.server_release(time).version.or(history.any_client_release().version);
    leaders.any(|agent| {
        agent.logs_whole_at(Level::Info) && agent.inputs.iter().filter_map(|input| input.tally.span).any(covers)
    }) || bugs::numbered(NEW_LEADER_OVERLAPS)
        .any(|bug| bug.status_in(version) == Some(UpstreamStatus::FixedInThisVersion))
}

fn submitted(spec: &JobSpec) -> Option<Time> {
    spec.stored?.submitted
}

/// The dispatches that used one token while it was taken. A token is free again once its job has been collected.
fn by_token<'h>(history: &'h History<'h>, children: &[&'h Job<'h>], window: Nanos) -> Vec<Vec<Dispatch<'h>>> {
    let index = |spec: &JobSpec| spec.stored.map(|stored| stored.create_index);
    let mut dispatches: Vec<Dispatch<'h>> =
        children.iter().filter_map(|job| Some((*job, job.versions.first()?.1))).collect();
    dispatches.retain(|(_, spec)| spec.idempotency_hash.is_some());
    dispatches.sort_by_key(|(_, spec)| (spec.idempotency_hash, index(spec)));
    let together = dispatches.chunk_by(|(job, first), (_, second)| {
        let still_ran = || history.allocs_at(&job.allocs).any(|alloc| ran_at(alloc, index(second), submitted(second)));
        first.idempotency_hash == second.idempotency_hash
            && (near(submitted(first), submitted(second), window) || still_ran())
    });
    together.map(<[_]>::to_vec).collect()
}

fn describe_overlap<'h>(history: &'h History<'h>, subject: Subject<'h>, overlap: Overlap<'h>) -> Finding<'h> {
    let Overlap { runs: [first, second], spec, election } = overlap;
    let message =
        format!("{} was launched while its last launch still ran, despite prohibit_overlap", job_label(subject.job));
    let launched = |alloc: &Alloc<'_>| format!("{} is launched", alloc.job_id.unwrap_or(""));
    Finding::new(Severity::Critical, subject, message)
        .on_servers(history, second.created)
        .impact("Two runs that must not overlap ran at the same time.")
        .advice("check what the two runs did to each other's data")
        .cause("overlap")
        .doubt_if(election.is_none(), "nobody forced the launch; the leader's log would show that")
        .sign("how", "periodic-overlap")
        .concerning([first, second])
        .cite_undated(spec, "the job prohibits overlap")
        .cite_at(first.created, first.latest(), launched(first))
        .cite(election, "a new leader")
        .cite_at(second.created, second.latest(), launched(second))
}

fn describe_token<'h>(history: &'h History<'h>, subject: Subject<'h>, jobs: &[Dispatch<'h>]) -> Finding<'h> {
    let message = format!("one idempotency token dispatched {} {} times", job_label(subject.job), jobs.len());
    Finding::new(Severity::Critical, subject, message)
        .on_servers(history, jobs.get(1).and_then(|(_, second)| submitted(second)))
        .impact(REPEATED)
        .advice("check what the extra runs did; send dispatches with the same token one after another")
        .cause("token")
        .sign("how", "dispatch-token")
        .concerning(jobs.iter().flat_map(|(job, _)| history.allocs_at(&job.allocs)))
        .cite_each(jobs.iter().take(4), |finding, (_, spec)| {
            finding.record(submitted(spec), [spec.source], "dispatched with this token")
        })
}
