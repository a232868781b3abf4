use nforensics_parsers::facts::{DeploymentGroup, KnownEvent, MarkKind, Role};

use super::{delay, evidence, masked, owned};
use crate::analysis::filter::Filter;
use crate::history::{self, Alloc, History, Source};
use crate::model::{
    Allocation, Delay, Deployment, DeploymentState, Event, Evidence, Health, Run, Stderr, Task, Timestamp,
};

fn all_evidence(sources: &[Source<'_>]) -> Vec<Evidence> {
    sources.iter().map(|source| evidence(source, "")).collect()
}

pub(super) fn allocation<'h>(history: &History<'h>, alloc: &Alloc<'h>, filter: &Filter) -> Allocation {
    let mut tasks: Vec<_> = alloc.tasks.iter().collect();
    tasks.sort_by_key(|task| task.role.unwrap_or(Role::Main));
    // Whole seconds cannot order the events of different tasks, so the lifecycle does.
    let mut order: Vec<_> = tasks
        .iter()
        .enumerate()
        .flat_map(|(lane, task)| task.events.iter().enumerate().map(move |(at, event)| (event.place.nanos, lane, at)))
        .collect();
    order.sort_unstable();
    let health = alloc.verdicts.iter().filter(|verdict| filter.shows_time(verdict.time)).map(|verdict| Health {
        healthy: verdict.healthy,
        time: verdict.time.map(Timestamp),
        deployment_id: owned(verdict.deployment_id),
        evidence: all_evidence(&verdict.sources),
    });
    let rank = |lane: usize, at: usize, event: &history::Event<'_>| {
        order.binary_search(&(event.place.nanos, lane, at)).unwrap_or(usize::MAX)
    };
    let loss = history.loss_of(alloc);
    let lost = loss.filter(|loss| filter.shows_time(loss.time)).map(|loss| Event {
        time: loss.time.map(Timestamp),
        kind: "Lost".into(),
        message: "its node is down".into(),
        evidence: all_evidence(&[loss.source]),
        rank: usize::MAX,
    });
    let task = |(lane, of): (usize, &&history::Task<'_>)| {
        let mut task = task(of, filter, lost.is_some(), |at, event| rank(lane, at, event));
        if let Some((run, lost)) = task.runs.last_mut().filter(|run| run.exited.is_none()).zip(lost.as_ref()) {
            (run.lost_at, run.cause) = (lost.time, Some("lost with its node".into()));
        }
        task
    };
    let tasks = tasks.iter().enumerate().map(task).collect();
    Allocation {
        id: owned(alloc.id),
        namespace: owned(alloc.namespace),
        job: owned(alloc.job_id),
        job_version: alloc.job_version,
        group: owned(alloc.group),
        node_id: owned(alloc.node_id),
        node_name: owned(alloc.node_name),
        nomad_version: history.client_release(alloc, None).version.map(|version| version.to_string()),
        status: alloc.client_status().map(|status| status.word().into()),
        stop_reason: alloc.stop_order().and_then(|order| order.state.desired_description.as_deref().map(masked)),
        deployment_id: owned(alloc.deployment_id),
        replaces: owned(alloc.replaces),
        replaced_by: owned(alloc.replaced_by),
        evicted_by: owned(alloc.evicted_by),
        evicted_by_job: owned(alloc.evicted_by.and_then(|id| history.alloc(id)?.job_id)),
        lost,
        settings: None,
        client_restarts: None,
        delays: delays(alloc, filter),
        health: health.collect(),
        tasks,
    }
}

fn delays(alloc: &Alloc<'_>, filter: &Filter) -> Vec<Delay> {
    let mut waits = Vec::new();
    for task in &alloc.tasks {
        let announced = task.events_of(KnownEvent::WaitingForShutdownDelay);
        waits.extend(announced.filter_map(|event| Some((task.name, event.time?, event.details.duration?))));
    }
    let of_tasks = alloc.tasks.iter().flat_map(|task| task.marks.iter().map(|mark| (task.name, mark)));
    waits.extend(of_tasks.chain(alloc.marks.iter().map(|mark| (None, mark))).filter_map(
        |(task, mark)| match mark.kind {
            MarkKind::TaskDelay(length) => Some((task, mark.time?, length)),
            MarkKind::GroupDelay { delay: length, .. } => Some((None, mark.time?, length)),
            _ => None,
        },
    ));
    waits.sort_unstable();
    // An event and a log line can announce the same wait.
    waits.dedup_by(|later, earlier| later.0 == earlier.0 && later.1.nanos < earlier.1.plus(earlier.2 / 2).nanos);
    waits.sort_by_key(|(_, from, _)| *from);
    waits.retain(|(_, from, _)| filter.shows_time(Some(*from)));
    waits.into_iter().map(|(task, from, length)| delay("shutdown_delay", task, from, length)).collect()
}

fn task(
    task: &history::Task<'_>,
    filter: &Filter,
    shows_loss: bool,
    rank: impl Fn(usize, &history::Event<'_>) -> usize,
) -> Task {
    let events =
        task.events.iter().chain(&task.unplaced).enumerate().filter(|(_, event)| filter.shows_time(event.time)).map(
            |(at, event)| Event {
                time: event.time.map(Timestamp),
                kind: event.kind.word().into(),
                message: masked(event.message),
                evidence: all_evidence(&event.sources),
                rank: rank(at, event),
            },
        );
    let time = |event: Option<&history::Event<'_>>| event.and_then(|event| event.time).map(Timestamp);
    let is_shown = |run: &history::Run<'_>| {
        shows_loss && run.end().is_none() || run.events.iter().any(|event| filter.shows_time(event.time))
    };
    let runs = task.runs().filter(|run| run.start.or(run.end()).is_some() && is_shown(run)).map(|run| Run {
        started: time(run.start),
        requested: time(run.request),
        exited: time(run.end()),
        lost_at: None,
        exit_code: run.exit.and_then(|exit| exit.details.exit_code),
        cause: run.cause(),
        restarted: run.restarting.is_some(),
    });
    let crashed = task.has_failed()
        || task.runs().any(|run| {
            run.request.is_none()
                && run.end().is_some_and(|end| run.restarting.is_some() || end.details.exit_code != Some(0))
        });
    let stderr = task.stderr.filter(|_| crashed).and_then(|input| {
        Some(Stderr {
            path: input.path.clone(),
            lines: input.task_log.as_ref()?.tail.iter().map(|line| masked(line)).collect(),
        })
    });
    Task {
        name: owned(task.name),
        lifecycle: task.role.map(|role| role.word().into()),
        restarts: task
            .state
            .and_then(|state| state.restarts)
            .unwrap_or(0)
            .max(task.events_of(KnownEvent::Restarting).count() as u64),
        complete: task.has_whole_history(),
        events: events.collect(),
        runs: runs.collect(),
        stderr,
    }
}

pub(super) fn deployment(history: &History<'_>, deployment: &history::Deployment<'_>) -> Deployment {
    // CLI text cannot be dated, and adds nothing to the objects themselves unless it shows the end.
    let has_objects = deployment.revisions.iter().any(|revision| revision.index.is_some());
    let has_ending = deployment.ending().is_some_and(|ending| ending.index.is_some());
    let revisions = deployment
        .revisions
        .iter()
        .filter(|revision| revision.index.is_some() || !has_objects || !has_ending && revision.status.is_terminal());
    let states = revisions.map(|revision| {
        let sum =
            |count: fn(&DeploymentGroup) -> u32| revision.groups.iter().map(|group| u64::from(count(group))).sum();
        DeploymentState {
            time: history.time_of_revision(revision).map(Timestamp),
            status: revision.status.word().into(),
            description: masked(&revision.description),
            desired: sum(|group| group.desired),
            placed: sum(|group| group.placed),
            healthy: sum(|group| group.healthy),
            unhealthy: sum(|group| group.unhealthy),
            canaries: sum(|group| group.desired_canaries),
            promoted: revision.groups.iter().any(|group| group.promoted),
            evidence: all_evidence(&[revision.source]),
        }
    });
    let mut states: Vec<_> = states.collect();
    let key = |state: &DeploymentState| {
        (state.status.clone(), state.description.clone(), state.placed, state.healthy, state.unhealthy, state.promoted)
    };
    states.dedup_by(|later, earlier| key(later) == key(earlier));
    // One that is older than the deployment was updated in place.
    let placed = history.allocs_at(&deployment.allocs).filter(|alloc| {
        alloc.create_index.zip(deployment.create_index).is_some_and(|(alloc, deployment)| alloc >= deployment)
    });
    Deployment {
        first_placement: placed.filter_map(|alloc| alloc.created).min().map(Timestamp),
        id: deployment.id.into(),
        namespace: owned(deployment.namespace),
        job: owned(deployment.job_id),
        job_version: deployment.job_version,
        states,
    }
}
