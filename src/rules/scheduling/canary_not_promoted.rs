use nforensics_parsers::facts::{DeploymentGroup, DeploymentSnapshot, DeploymentStatus};
use nforensics_parsers::time::{MINUTE, Nanos, format_duration};

use super::rollout::{
    awaits_promotion, canaries, cite_state, deployment_arguments, is_outdated, with_counters, written_by,
};
use super::standing::{ONE_MOMENT, job_of};
use super::waiting::Watch;
use crate::history::{Deployment, History};
use crate::model::Severity;
use crate::rules::shared::is_live;
use crate::rules::{Answer, Finding, Limit, Need, Outcomes, Page, Rule, Subject, Threshold};

static AUTOMATIC_WAIT: Threshold = Threshold {
    name: "automatic_wait",
    default: Limit::Duration(MINUTE),
    meaning: "How long healthy canaries may wait for auto_promote",
};
static MANUAL_WAIT: Threshold = Threshold {
    name: "manual_wait",
    default: Limit::Duration(30 * MINUTE),
    meaning: "How long healthy canaries may wait for someone to promote them",
};

pub(super) static RULE: Rule = Rule {
    id: "canary-not-promoted",
    page: Page(include_str!("canary_not_promoted.md")),
    thresholds: &[&AUTOMATIC_WAIT, &MANUAL_WAIT],
    caused_by: &["promote-refused"],
    check,
};

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let (watch, waits) = (Watch::new(history), [out.duration(&MANUAL_WAIT), out.duration(&AUTOMATIC_WAIT)]);
    for deployment in &history.deployments {
        out.judge([judge(history, &watch, waits, deployment)]);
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

fn judge<'h>(
    history: &'h History<'h>,
    watch: &Watch<'h>,
    [manual, automatic]: [Nanos; 2],
    deployment: &'h Deployment<'h>,
) -> Answer<'h> {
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
        return Err(ONE_MOMENT);
    }
    let with_canaries = || latest.groups.iter().filter(|group| group.desired_canaries > 0);
    let is_automatic = with_canaries().all(|group| group.auto_promote == Some(true));
    let dated = || deployment.revisions.iter().rev().filter(|seen| seen.index.is_some());
    let ready = dated().take_while(|seen| is_ready(seen)).last().ok_or(Need::Deployment(deployment.id))?;
    let since = written_by(history, ready);
    let wait = watch.at_least(if is_automatic { automatic } else { manual }, since, &deployment.revisions)?;

    let (severity, awaited) =
        if is_automatic { (Severity::Error, "auto_promote") } else { (Severity::Warning, "someone to promote them") };
    let message = format!("the canaries are healthy, and have waited {} for {awaited}", format_duration(wait.length));
    let pause = dated().find(|seen| seen.status == DeploymentStatus::Paused).filter(|_| is_automatic);
    let has_extra =
        |group: &DeploymentGroup| group.placed_canaries.len() > group.desired_canaries as usize && group.unhealthy > 0;
    let finding = Finding::new(severity, Subject::deployment(deployment), message)
        .on_servers(history, since)
        .lasting_until(None)
        .impact(if pause.is_some() {
            "It was paused for a while, and Nomad did not promote it once resumed. No deadline ends the wait."
        } else {
            "No deadline ends the wait: both versions keep running, and the rollout goes no further."
        })
        .advice(format!("promote it, or else fail it: nomad deployment promote {}", deployment_arguments(deployment)))
        .cause(awaited)
        .doubt(wait.doubt)
        .sign("replaced_canary", is_automatic && waiting(&latest).any(has_extra))
        .sign("group_without_canaries", is_automatic && with_canaries().count() < latest.groups.len())
        .concerning(history.allocs_at(&deployment.allocs))
        .record(pause.and_then(|pause| history.time_of_revision(pause)), pause.map(|pause| pause.source), "paused");
    Ok(Some(cite_state(finding, since, *ready)))
}
