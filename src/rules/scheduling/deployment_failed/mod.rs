mod health;
mod levant;

use std::collections::BTreeMap;

use nforensics_parsers::facts::{DeploymentSnapshot, DeploymentStatus, Notice};
use nforensics_parsers::time::{SECOND, Time};

use super::rollout::{cite_state, wanted, with_counters};
use crate::history::{Alloc, Deployment, History, Job, Seen, Task};
use crate::model::Severity;
use crate::rules::shared::{
    Detected, Unjudged, alloc_command, command, deployment_command, is_live, job_of, last_deployment, of_job, services,
    was_drained,
};
use crate::rules::{Finding, Need, Outcomes, Rule, Subject};
use crate::words::{count, list, short_id};
use health::{Symptom, Trouble, trouble, verdict_in};

pub(super) static RULE: Rule = Rule::new("deployment-failed", include_str!("page.md"), check).caused_by(&[
    "poststop-blocks-health",
    "poststart-fails-health",
    "reschedule-storm",
    "prestart-failed",
    "restarts-exhausted",
    "crash-loop",
    "check-restart-loop",
    "template-killed-task",
    "task-start-failure",
    "template-blocked",
    "alloc-stuck-pending",
    "vault-failure",
    "task-failed",
    "oom-killed",
    "executor-lost",
    "placement-blocked",
]);

const STOPPED_THERE: &str = "This version was not rolled out any further.";

enum Found<'h> {
    Failure(Failure<'h>),
    Setback(Setback<'h>),
}

/// A successful deployment with allocations that failed by themselves, and not because of a drain.
struct Setback<'h> {
    state: Seen<'h, DeploymentSnapshot>,
    failed: Vec<&'h Alloc<'h>>,
    trouble: Trouble<'h>,
}

struct Failure<'h> {
    /// The revision that shows the failure, with counters if any does.
    state: Seen<'h, DeploymentSnapshot>,
    time: Option<Time>,
    at_deadline: bool,
    promoted_past_deadline: bool,
    /// How many allocations were healthy at the failure, and how many had to be.
    tally: Option<(u64, u64)>,
    unhealthy: Vec<&'h Alloc<'h>>,
    reason: Option<Reason<'h>>,
}

enum Reason<'h> {
    /// With the revision in which the pause began.
    Paused(Seen<'h, DeploymentSnapshot>),
    Alloc(Trouble<'h>),
    NothingPlaced,
    PlacedNoMore,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    for deployment in &history.deployments {
        out.conclude([detect(history, deployment)], |found| match found {
            Found::Failure(failure) => describe(history, deployment, failure),
            Found::Setback(setback) => describe_setback(history, deployment, setback),
        });
    }
    out.found_all(history.notices.iter().filter_map(|line| describe_logged(history, *line)));
    levant::check(history, out);
    out.require_deployments(history);
}

fn detect<'h>(history: &'h History<'h>, deployment: &'h Deployment<'h>) -> Detected<'h, Found<'h>> {
    let Some(ending) = deployment.ending() else { return Ok(None) };
    match ending.status {
        DeploymentStatus::Failed if ending.description.is_empty() => Err(Unjudged(Need::Deployment(deployment.id))),
        // `nomad deployment fail` leaves other words.
        DeploymentStatus::Failed if ending.description.starts_with("Failed") => {
            Ok(Some(Found::Failure(failure(history, deployment, ending))))
        }
        DeploymentStatus::Successful => Ok(setback(history, deployment).map(Found::Setback)),
        _ => Ok(None),
    }
}

/// The allocations that did not get healthy, those judged unhealthy first.
fn unhealthy<'h>(history: &'h History<'h>, deployment: &'h Deployment<'h>) -> Vec<&'h Alloc<'h>> {
    let health = |alloc: &Alloc<'_>| verdict_in(alloc, deployment).map(|verdict| verdict.healthy);
    let mut allocs: Vec<_> =
        history.allocs_at(&deployment.allocs).filter(|alloc| health(alloc) != Some(true)).collect();
    allocs.sort_by_key(|alloc| health(alloc).is_none());
    allocs
}

fn first_trouble<'h>(
    history: &History<'_>,
    deployment: &Deployment<'_>,
    allocs: &[&'h Alloc<'h>],
) -> Option<Trouble<'h>> {
    allocs.iter().find_map(|alloc| trouble(history, alloc, verdict_in(alloc, deployment)))
}

fn failure<'h>(
    history: &'h History<'h>,
    deployment: &'h Deployment<'h>,
    ending: Seen<'h, DeploymentSnapshot>,
) -> Failure<'h> {
    let state = with_counters(deployment).filter(|_| ending.groups.is_empty()).unwrap_or(ending);
    let at_deadline = ending.description.contains("progress deadline");
    let time = ending.time.or_else(|| time_of_failure(history, ending, at_deadline));
    let (healthy, desired) = state.groups.iter().fold((0, 0), |(healthy, desired), group| {
        (healthy + u64::from(group.healthy.min(wanted(group))), desired + u64::from(wanted(group)))
    });
    // The counters go on counting after the failure. If they are full, they were saved too late to tell.
    let tally = (healthy < desired).then_some((healthy, desired));
    let before: Vec<_> =
        deployment.revisions.iter().filter(|seen| seen.index.is_some() && seen.index < ending.index).collect();
    // Only a stream's revision right before the end shows that it was not resumed.
    let paused =
        before.iter().rev().take_while(|seen| seen.status == DeploymentStatus::Paused && seen.source.is_streamed());
    let unhealthy = unhealthy(history, deployment);
    let reason = match (paused.last().filter(|_| at_deadline), first_trouble(history, deployment, &unhealthy)) {
        (Some(pause), _) => Some(Reason::Paused(**pause)),
        (None, Some(trouble)) => Some(Reason::Alloc(trouble)),
        _ if tally.is_none() => None,
        _ if state.groups.iter().all(|group| group.placed == 0) => Some(Reason::NothingPlaced),
        _ => state.groups.iter().all(|group| group.healthy == group.placed).then_some(Reason::PlacedNoMore),
    };
    let promoted_past_deadline = at_deadline && was_promoted_past_deadline(history, &before, time);
    Failure { state, time, at_deadline, promoted_past_deadline, tally, unhealthy, reason }
}

/// For versions that do not date it. A failure is written together with an evaluation, which is completed at once.
fn time_of_failure(history: &History<'_>, ending: Seen<'_, DeploymentSnapshot>, at_deadline: bool) -> Option<Time> {
    let deadline = ending.groups.iter().filter_map(|group| group.require_progress_by).max().filter(|_| at_deadline);
    deadline.into_iter().chain(history.time_of_revision(&ending)).max()
}

/// Whether a deployment of several groups failed the moment that it was promoted, on a deadline that had passed.
fn was_promoted_past_deadline(
    history: &History<'_>,
    before: &[&Seen<'_, DeploymentSnapshot>],
    failed: Option<Time>,
) -> bool {
    let is_promoted = |seen: &Seen<'_, DeploymentSnapshot>| seen.groups.iter().any(|group| group.promoted);
    let Some(promotion) = before.iter().find(|seen| is_promoted(seen)).filter(|_| !is_promoted(before[0])) else {
        return false;
    };
    let Some(promoted) = history.time_of_revision(promotion) else { return false };
    promotion.groups.len() > 1
        && promotion.groups.iter().filter_map(|group| group.require_progress_by).any(|due| due.surely_before(promoted))
        && failed.and_then(|failed| failed.since(promoted)).is_some_and(|gap| gap.nanos < 5 * SECOND)
}

fn setback<'h>(history: &'h History<'h>, deployment: &'h Deployment<'h>) -> Option<Setback<'h>> {
    let state = with_counters(deployment).filter(|state| state.groups.iter().any(|group| group.unhealthy > 0))?;
    let mut failed = unhealthy(history, deployment);
    failed.retain(|alloc| {
        verdict_in(alloc, deployment).is_some() && !was_drained(alloc) && alloc.tasks.iter().any(Task::has_failed)
    });
    Some(Setback { state, trouble: first_trouble(history, deployment, &failed)?, failed })
}

fn cite_trouble<'h>(finding: Finding<'h>, deployment: &Deployment<'_>, trouble: &Trouble<'h>) -> Finding<'h> {
    let note = format!("{} is unhealthy", trouble.alloc.short_id());
    finding
        .events(trouble.task, trouble.proof)
        .cite_each(verdict_in(trouble.alloc, deployment), |finding, verdict| finding.cite_verdict(verdict, &note))
}

/// The advice does not ask for a new version: a node or a dependency can fail a good one.
fn describe<'h>(history: &'h History<'h>, deployment: &'h Deployment<'h>, failure: Failure<'h>) -> Finding<'h> {
    let Failure { state, time, at_deadline, promoted_past_deadline, tally, unhealthy, reason } = failure;
    let (cause, why) = match &reason {
        Some(Reason::Paused(_)) => ("paused".into(), "it was paused, but the deadline kept running".into()),
        Some(Reason::Alloc(trouble)) => trouble.words(),
        Some(Reason::NothingPlaced) => ("nothing placed".into(), "nothing could be placed".into()),
        Some(Reason::PlacedNoMore) => ("placed no more".into(), "the rest could not be placed".into()),
        None => Default::default(),
    };
    let advice = match &reason {
        Some(Reason::Paused(_)) => "submit the job again, and keep pauses shorter than progress_deadline".into(),
        Some(Reason::Alloc(trouble)) => {
            format!("find out why that allocation was not healthy: {}", alloc_command("status", trouble.alloc))
        }
        _ => format!("see what became of its allocations: {}", deployment_command("status -verbose", deployment)),
    };
    let when = if at_deadline { " at its progress deadline" } else { "" };
    let tally = tally
        .map_or_else(String::new, |(healthy, all)| format!(" with {healthy} of {} healthy", count(all, "allocation")));
    let colon = if why.is_empty() { "" } else { ": " };
    let message = format!("the deployment{} failed{when}{tally}{colon}{why}", of_job(deployment.job_id));
    let mut finding = Finding::new(Severity::Error, Subject::deployment(deployment), message)
        .on_servers(history, time)
        .impact(aftermath(history, deployment, &state.description))
        .advice(advice)
        .cause(cause)
        .sign("paused_at_deadline", matches!(reason, Some(Reason::Paused(_))))
        .sign("promoted_past_deadline", promoted_past_deadline)
        .concerning(unhealthy);
    if let Some(Reason::Paused(pause)) = &reason {
        finding = finding.cite_revision(history, *pause, "paused");
    } else if let Some(Reason::Alloc(trouble)) = &reason {
        finding = cite_trouble(finding, deployment, trouble);
        let spec = trouble.alloc.spec().filter(|_| matches!(trouble.symptom, Symptom::KeptRunning { .. }));
        if spec.is_some_and(|spec| services(spec.group).any(|service| service.native && service.check_has_query)) {
            // The client runs such checks, so its version is the one that counts.
            finding.release = history.client_release(trouble.alloc, None);
            finding = finding.sign("native_check_with_query", true);
        }
    }
    cite_state(finding, time, state)
}

fn aftermath(history: &History<'_>, deployment: &Deployment<'_>, description: &str) -> String {
    if let Some((_, version)) = description.split_once(" - rolling back to job version ") {
        return format!("Nomad reverted the job to version {version}.");
    }
    let is_latest = |job: &&Job<'_>| last_deployment(history, job).is_some_and(|last| last.id == deployment.id);
    let job = job_of(history, deployment).filter(is_latest);
    let Some(job) = job.filter(|job| !job.allocs.is_empty()) else { return STOPPED_THERE.into() };
    let mut running = BTreeMap::new();
    for alloc in history.allocs_at(&job.allocs).filter(|alloc| is_live(alloc)) {
        *running.entry(alloc.job_version).or_insert(0_u64) += 1;
    }
    let of_version = |(version, allocs): (Option<u64>, u64)| {
        let version = version.map_or("an unknown version".into(), |version| format!("version {version}"));
        format!("{} of {version}", count(allocs, "allocation"))
    };
    match running.is_empty() {
        true => "Nothing was reverted. The evidence shows no running allocation of the job.".into(),
        false => format!("Nothing was reverted. Still running: {}.", list(running.into_iter().map(of_version), 4)),
    }
}

fn describe_setback<'h>(history: &'h History<'h>, deployment: &'h Deployment<'h>, setback: Setback<'h>) -> Finding<'h> {
    let Setback { state, failed, trouble } = setback;
    let ((cause, why), allocs) = (trouble.words(), count(failed.len(), "allocation"));
    let message =
        format!("the deployment{} succeeded only after {allocs} had been unhealthy: {why}", of_job(deployment.job_id));
    let finding = Finding::new(Severity::Warning, Subject::deployment(deployment), message)
        .on_servers(history, verdict_in(trouble.alloc, deployment).and_then(|verdict| verdict.time))
        .impact("The replacements got healthy in time. The same problem can fail the next deployment.")
        .advice(format!("find out why: {}", alloc_command("status", trouble.alloc)))
        .cause(format!("succeeded after {cause}"))
        .concerning(failed);
    cite_trouble(finding, deployment, &trouble).cite_revision(history, state, "successful")
}

/// A failure that only a server's log shows, at DEBUG.
fn describe_logged<'h>(history: &'h History<'h>, line: Seen<'h, Notice>) -> Option<Finding<'h>> {
    let how = match &*line.message {
        "deadline hit" => "at its progress deadline",
        message if message.starts_with("failing deployment because") => "because an allocation failed",
        _ => return None,
    };
    let id = line.value.field("deployment_id")?;
    // The job is written as `<ns: "default", id: "web">`.
    let part = |lead: &str| line.value.field("job")?.split_once(lead)?.1.split('"').next();
    let subject = match history.deployment(id) {
        // Its own record tells more.
        Some(deployment) if deployment.status().is_terminal() => return None,
        Some(deployment) => Subject::deployment(deployment),
        None => {
            Subject { deployment_id: Some(id), namespace: part("ns: \""), job: part("id: \""), ..Subject::default() }
        }
    };
    let status = command("deployment status -verbose", subject.namespace, short_id(id));
    let finding = Finding::new(Severity::Error, subject, format!("the deployment{} failed {how}", of_job(subject.job)))
        .on_servers(history, line.time)
        .impact(STOPPED_THERE)
        .advice(format!("to learn the cause, add this to the input: {status}"))
        .concerning(line.value.field("alloc").and_then(|alloc| history.alloc(alloc)));
    Some(finding.cite(line, "the server fails it"))
}
