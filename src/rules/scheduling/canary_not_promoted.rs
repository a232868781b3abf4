use nforensics_parsers::facts::{DeploymentGroup, DeploymentSnapshot, DeploymentStatus};
use nforensics_parsers::time::{MINUTE, format_duration};

use super::rollout::{
    awaits_promotion, canaries, cite_state, is_outdated, lacks_if_outdated, with_counters, written_by,
};
use super::standing::{job_of, waited};
use super::wording::{deployment_command, of_job};
use crate::history::{Deployment, History, Seen, Watched};
use crate::model::Severity;
use crate::rules::shared::is_live;
use crate::rules::{Finding, Limit, Need, Outcomes, Page, Rule, Subject, Threshold};

static AUTOMATIC_WAIT: Threshold = Threshold {
    name: "automatic_wait",
    default: Limit::Duration(MINUTE),
    meaning: "how long healthy canaries may wait for auto_promote",
};
static MANUAL_WAIT: Threshold = Threshold {
    name: "manual_wait",
    default: Limit::Duration(30 * MINUTE),
    meaning: "how long healthy canaries may wait for someone to promote them",
};

pub(super) static RULE: Rule = Rule {
    id: "canary-not-promoted",
    page: Page(include_str!("canary_not_promoted.md")),
    thresholds: &[&AUTOMATIC_WAIT, &MANUAL_WAIT],
    caused_by: &["promote-refused"],
    check,
};

/// A deployment whose canaries are all healthy.
struct Ready<'h> {
    /// The revision in which they first were.
    first: Seen<'h, DeploymentSnapshot>,
    latest: Seen<'h, DeploymentSnapshot>,
    is_automatic: bool,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    for deployment in &history.deployments {
        let ready = match ready(history, deployment) {
            Ok(Some(ready)) => ready,
            other => {
                out.judge([other.map(|_| None)]);
                continue;
            }
        };
        let limit = out.duration(if ready.is_automatic { &AUTOMATIC_WAIT } else { &MANUAL_WAIT });
        match waited(history, limit, written_by(history, &ready.first), &deployment.revisions) {
            Ok(wait) => out.found(describe(history, deployment, &ready, wait)),
            Err(need) if ready.is_automatic => out.cannot_tell(need),
            // Canaries that have begun to wait for a person are how a healthy rollout looks.
            Err(need) => out.cannot_see(need),
        }
    }
    out.require_deployments(history);
}

fn waiting(snapshot: &DeploymentSnapshot) -> impl Iterator<Item = &DeploymentGroup> {
    snapshot.groups.iter().filter(|group| awaits_promotion(group))
}

fn is_ready(snapshot: &DeploymentSnapshot) -> bool {
    snapshot.status == DeploymentStatus::Running
        && waiting(snapshot).next().is_some()
        && waiting(snapshot).all(|group| group.healthy >= group.desired_canaries)
}

fn ready<'h>(history: &'h History<'h>, deployment: &'h Deployment<'h>) -> Result<Option<Ready<'h>>, Need<'h>> {
    // It has ended, or someone paused it.
    if deployment.status() != DeploymentStatus::Running {
        return Ok(None);
    }
    let latest = with_counters(deployment).ok_or(Need::Deployment(deployment.id))?;
    // The counters do not fall when a healthy canary ends.
    let lost_canaries = |group: &DeploymentGroup| {
        let live =
            canaries(history, group).map(|canaries| canaries.into_iter().filter(|canary| is_live(canary)).count());
        live.is_some_and(|live| live < group.desired_canaries as usize)
    };
    if !is_ready(&latest) || waiting(&latest).any(lost_canaries) {
        return Ok(None);
    }
    if job_of(history, deployment)?.is_some_and(|job| is_outdated(history, job, deployment)) {
        return lacks_if_outdated(deployment);
    }
    let is_automatic =
        latest.groups.iter().all(|group| group.desired_canaries == 0 || group.auto_promote == Some(true));
    let dated = deployment.revisions.iter().rev().filter(|seen| seen.index.is_some());
    let first = *dated.take_while(|seen| is_ready(seen)).last().ok_or(Need::Deployment(deployment.id))?;
    Ok(Some(Ready { first, latest, is_automatic }))
}

fn describe<'h>(
    history: &'h History<'h>,
    deployment: &'h Deployment<'h>,
    ready: &Ready<'h>,
    wait: Watched,
) -> Finding<'h> {
    let Ready { first, latest, is_automatic } = *ready;
    let (severity, cause, awaited) = match is_automatic {
        true => (Severity::Error, "automatic", "auto_promote"),
        false => (Severity::Warning, "manual", "someone to promote them"),
    };
    let (since, length) = (written_by(history, &first), format_duration(wait.gap.nanos));
    let message =
        format!("the canaries{} are healthy, and have waited {length} for {awaited}", of_job(deployment.job_id));
    let pause = deployment.revisions.iter().rfind(|seen| seen.status == DeploymentStatus::Paused && is_automatic);
    let has_extra =
        |group: &DeploymentGroup| group.placed_canaries.len() > group.desired_canaries as usize && group.unhealthy > 0;
    let finding = Finding::new(severity, Subject::deployment(deployment), message)
        .on_servers(history, since)
        .lasting_until(None)
        .impact(match pause {
            Some(_) => "The deployment was paused, and Nomad did not promote it when it was resumed. No deadline ends the wait.",
            None => "No deadline ends the wait. Both versions keep running, and the deployment does not continue.",
        })
        .advice(format!("promote the deployment, or fail it: {}", deployment_command("promote", deployment)))
        .cause(cause)
        .doubt(wait.doubt)
        .sign("replaced_canary", is_automatic && waiting(&latest).any(has_extra))
        .sign("group_without_canaries", is_automatic && latest.groups.iter().any(|group| group.desired_canaries == 0))
        .concerning(history.allocs_at(&deployment.allocs))
        .record(pause.and_then(|pause| history.time_of_revision(pause)), pause.map(|pause| pause.source), "paused");
    cite_state(finding, since, first)
}
