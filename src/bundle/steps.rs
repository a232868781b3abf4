//! What was done to the chosen jobs, and what Nomad did then, as one list by time.

use super::moments::Moments;
use super::ticket::Best;
use crate::analysis::{Case, build};
use crate::history::Eval;
use crate::model::{Allocation, Change, Deployment, Quotes, Report, Timestamp};
use crate::words::short_id;

type Step = (Option<Timestamp>, String);

pub(super) fn of(slice: &Case<'_>, report: &Report, moments: &Moments) -> Quotes {
    let (history, filter) = (slice.history, slice.filter);
    let changes = history.changes();
    let changes = changes.iter().map(|change| build::changes::change(slice, change));
    let changes = changes.filter(|change| change.job.as_deref().is_none_or(|job| filter.names_job(job)));
    let evals =
        history.evals.iter().filter(|eval| eval.latest().job.as_deref().is_some_and(|job| filter.names_job(job)));
    let effects = evals.map(evaluation).chain(report.deployments.iter().flat_map(deployment));
    let effects = effects.chain(report.allocations.iter().flat_map(allocation));
    // What somebody did is needed to repeat the fault, so it is the last to be left out.
    let changes = changes.filter(|change| change.kind != "node-joined").map(|done| (change(&done), true));
    let mut steps = Vec::from_iter(changes.chain(effects.map(|step| (step, false))));
    steps.sort_by_key(|((time, _), _)| (time.is_none(), time.map(|time| (time.0.anchor, time.0.nanos))));
    let mut best = Best::default();
    for ((time, what), is_change) in steps {
        let distance = time.and_then(|time| moments.distance(time.0)).unwrap_or(i64::MAX);
        let time = time.map_or_else(|| "(no time)".into(), |time| time.to_string());
        best.offer(if is_change { distance - i64::MAX } else { distance }, "", &format!("{time}  {what}"));
    }
    best.finish()
}

fn change(change: &Change) -> Step {
    let node = change.node_name.as_deref().or(change.node_id.as_deref().map(short_id));
    let subject = change.job.as_ref().map(|job| format!("job {job}: ")).or(node.map(|node| format!("node {node}: ")));
    (change.time, subject.unwrap_or_default() + &change.summary)
}

fn evaluation(eval: &Eval<'_>) -> Step {
    let (latest, first) = (eval.latest().value, eval.revisions[0]);
    let details = [
        latest.triggered_by.as_ref().map(|trigger| format!("triggered by {trigger}")),
        latest.wait_until.map(|time| format!("waits until {}", Timestamp(time))),
        latest.status.as_ref().map(|status| format!("last status {status}")),
        latest.description.as_ref().filter(|text| !text.is_empty()).map(ToString::to_string),
    ];
    let (job, details) =
        (latest.job.as_deref().unwrap_or(""), Vec::from_iter(details.into_iter().flatten()).join(", "));
    (latest.created.or(first.time).map(Timestamp), format!("evaluation {} of job {job}: {details}", short_id(eval.id)))
}

fn deployment(deployment: &Deployment) -> impl Iterator<Item = Step> {
    let statuses = deployment.states.chunk_by(|a, b| a.status == b.status).map(|states| &states[0]);
    statuses.map(|state| (state.time, format!("deployment {}: {}", short_id(&deployment.id), state.status)))
}

fn allocation(alloc: &Allocation) -> Vec<Step> {
    let id = alloc.id.as_deref().map_or("?", short_id);
    let health = alloc.health.iter().map(|verdict| {
        (verdict.time, format!("alloc {id}: marked {}", if verdict.healthy { "healthy" } else { "unhealthy" }))
    });
    let lost = alloc.lost.iter().map(|lost| (lost.time, format!("alloc {id}: lost, its node is down")));
    let mut steps = Vec::from_iter(health.chain(lost));
    for task in &alloc.tasks {
        let name = task.name.as_deref().unwrap_or("?");
        steps.extend(
            task.events
                .iter()
                .map(|event| (event.time, format!("alloc {id}, task {name}: {} ({})", event.kind, event.message))),
        );
    }
    steps
}
