//! Jobs that a periodic or parameterized job should not have launched.

use std::collections::BTreeMap;

use nforensics_parsers::facts::{ClientStatus, JobSpec, Level, Notice};
use nforensics_parsers::time::{Nanos, SECOND, Time};

use super::REPEATED;
use crate::history::{Alloc, History, Job, Seen};
use crate::model::Severity;
use crate::rules::cluster::records::{self, LEADERSHIP_ACQUIRED};
use crate::rules::shared::{is_live, nanos_between, near};
use crate::rules::{Answer, Finding, Need, Outcomes, Subject};
use nforensics_parsers::facts::launcher_id;

/// The bug by which a new leader ignores `prohibit_overlap`. Without it, only a forced launch can overlap.
const NEW_LEADER_OVERLAPS: u32 = 16583;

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
        let overlaps = runs.array_windows().map(|[first, second]| overlap(history, subject, &elections, first, second));
        out.judge(overlaps.chain(repeated_tokens(history, subject, &dispatched, token_window)));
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
    first: &'h Alloc<'h>,
    second: &'h Alloc<'h>,
) -> Answer<'h> {
    let (id, launched) = (subject.job.unwrap_or(""), second.created);
    if !ran_at(first, second.create_index, launched) {
        return Ok(None);
    }
    let parent = history.job(subject.namespace, id).ok_or(Need::Job(subject.namespace, id))?;
    let in_force = parent.versions.iter().rfind(|(stored, _)| Some(stored.spec_index) < second.create_index);
    let spec = in_force.map(|(_, spec)| *spec).ok_or(Need::Job(subject.namespace, id))?;
    if !spec.prohibit_overlap {
        return Ok(None);
    }
    if records::ending(first).is_none() && history.alloc_observed_until(first) < launched {
        return Err(Need::Allocs);
    }
    let election = elections.iter().find(|line| near(line.time, launched, 10 * SECOND));
    if election.is_none() {
        let covers = |(from, to): (Time, Time)| {
            nanos_between(Some(from), launched) > Some(0) && nanos_between(launched, Some(to)) > Some(0)
        };
        let mut leaders = elections.iter().filter_map(|line| records::agent_of(history, line));
        let saw_no_election = leaders.any(|agent| {
            agent.logs_whole_at(Level::Info) && agent.inputs.iter().filter_map(|input| input.tally.span).any(covers)
        });
        if saw_no_election || records::servers_have_fix(history, NEW_LEADER_OVERLAPS, launched) {
            return Ok(None);
        }
    }
    let name = |alloc: &'h Alloc<'h>| alloc.job_id.unwrap_or("");
    let message = format!("{} was launched while {} still ran, despite prohibit_overlap", name(second), name(first));
    let finding = Finding::new(Severity::Critical, subject, message)
        .on_servers(history, launched)
        .impact("Two runs of work that must not overlap ran side by side.")
        .advice("check what the two runs did to each other's data")
        .cause("overlap")
        .doubt(election.is_none().then_some("nobody forced the launch; the leader's log would tell"))
        .sign("how", "periodic-overlap")
        .concerning([first, second])
        .record(None, [spec.source], "the job prohibits overlap")
        .record(first.created, first.latest().map(|latest| latest.source), "the first launch")
        .record(election.and_then(|line| line.time), election.map(|line| line.source), "a new leader")
        .record(launched, second.latest().map(|latest| latest.source), "the second launch");
    Ok(Some(finding))
}

/// An answer for each token, and one for the jobs whose token is not shown.
fn repeated_tokens<'h>(
    history: &'h History<'h>,
    subject: Subject<'h>,
    children: &[&'h Job<'h>],
    window: Nanos,
) -> Vec<Answer<'h>> {
    let mut answers = Vec::new();
    let mut by_token: BTreeMap<u64, Vec<(&Job<'h>, Seen<'h, JobSpec>)>> = BTreeMap::new();
    for job in children {
        match job.versions.first().map(|(_, spec)| (*spec, spec.idempotency_hash)) {
            Some((spec, Some(token))) => by_token.entry(token).or_default().push((job, spec)),
            None if children.len() > 1 => answers.push(Err(Need::Job(job.namespace, job.id))),
            _ => {}
        }
    }
    let index = |spec: &JobSpec| spec.stored.map(|stored| stored.create_index);
    let submitted = |spec: &JobSpec| spec.stored.and_then(|stored| stored.submitted);
    for mut alike in by_token.into_values() {
        alike.sort_by_key(|(_, spec)| index(spec));
        // A token is free again once its job has been collected.
        let together = alike.chunk_by(|(job, first), (_, second)| {
            near(submitted(first), submitted(second), window)
                || history.allocs_at(&job.allocs).any(|alloc| ran_at(alloc, index(second), submitted(second)))
        });
        answers.extend(together.map(|jobs| {
            let [_, (_, second), ..] = jobs else { return Ok(None) };
            let message =
                format!("one idempotency token launched {} jobs of {}", jobs.len(), subject.job.unwrap_or(""));
            let finding = Finding::new(Severity::Critical, subject, message)
                .on_servers(history, submitted(second))
                .impact(REPEATED)
                .advice("check what the extra runs did, and send dispatches with one token one after another")
                .cause("token")
                .sign("how", "dispatch-token")
                .concerning(jobs.iter().flat_map(|(job, _)| history.allocs_at(&job.allocs)));
            let cite = |finding: Finding<'h>, (_, spec): &(_, Seen<'h, JobSpec>)| {
                finding.record(submitted(spec), [spec.source], "dispatched with this token")
            };
            Ok(Some(jobs.iter().take(4).fold(finding, cite)))
        }));
    }
    answers
}
