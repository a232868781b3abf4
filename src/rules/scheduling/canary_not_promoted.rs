use nforensics_parsers::facts::{DeploymentGroup, DeploymentSnapshot, DeploymentStatus};
use nforensics_parsers::time::{MINUTE, Nanos, format_duration};

use super::rollout::{
    awaits_promotion, canaries, cite_state, is_outdated, lacks_if_outdated, with_counters, written_by,
};
use crate::history::{Deployment, History, Seen, Watched};
use crate::model::Severity;
use crate::rules::shared::{Detected, LONGER, Unjudged, Unseen, deployment_command, is_live, job_of, of_job, waited};
use crate::rules::{Finding, Need, Outcomes, Rule, Subject, Threshold};

static AUTOMATIC_WAIT: Threshold =
    Threshold::duration("automatic_wait", MINUTE, "how long healthy canaries may wait for auto_promote");
static MANUAL_WAIT: Threshold =
    Threshold::duration("manual_wait", 30 * MINUTE, "how long healthy canaries may wait for someone to promote them");

pub(super) static RULE: Rule = Rule::new("canary-not-promoted", include_str!("canary_not_promoted.md"), check)
    .thresholds(&[&AUTOMATIC_WAIT, &MANUAL_WAIT])
    .caused_by(&["promote-refused"]);

/// A deployment whose canaries are all healthy.
struct Ready<'h> {
    /// The revision in which they first were.
    first: Seen<'h, DeploymentSnapshot>,
    latest: Seen<'h, DeploymentSnapshot>,
    is_automatic: bool,
    wait: Watched,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let limits = (out.duration(&AUTOMATIC_WAIT), out.duration(&MANUAL_WAIT));
    for deployment in &history.deployments {
        out.conclude([detect(history, deployment, limits)], |ready| describe(history, deployment, ready));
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

fn detect<'h>(
    history: &'h History<'h>,
    deployment: &'h Deployment<'h>,
    (automatic, manual): (Nanos, Nanos),
) -> Detected<'h, Ready<'h>> {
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
    if job_of(history, deployment).is_some_and(|job| is_outdated(history, job, deployment)) {
        return lacks_if_outdated(deployment);
    }
    let is_automatic =
        latest.groups.iter().all(|group| group.desired_canaries == 0 || group.auto_promote == Some(true));
    let dated = deployment.revisions.iter().rev().filter(|seen| seen.index.is_some());
    let first = *dated.take_while(|seen| is_ready(seen)).last().ok_or(Need::Deployment(deployment.id))?;
    // Canaries that have begun to wait for a person are how a healthy rollout looks.
    let (limit, lack) = if is_automatic { (automatic, Unjudged(LONGER)) } else { (manual, Unseen(LONGER)) };
    let wait = waited(history, limit, written_by(history, &first), &deployment.revisions).or(Err(lack))?;
    Ok(Some(Ready { first, latest, is_automatic, wait }))
}

fn describe<'h>(history: &'h History<'h>, deployment: &'h Deployment<'h>, ready: Ready<'h>) -> Finding<'h> {
    let Ready { first, latest, is_automatic, wait } = ready;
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
        .cite_revision(history, pause.copied(), "paused");
    cite_state(finding, since, first)
}
