use nforensics_parsers::facts::{DeploymentSnapshot, DeploymentStatus, Refusal};
use nforensics_parsers::gather::Format;

use crate::history::{Deployment, History, RefusedPromote};
use crate::model::Severity;
use crate::rules::{Finding, Need, Outcomes, Rule, Subject};
use crate::words::short_id;

pub(super) static RULE: Rule =
    Rule::new("promote-terminal-deployment", include_str!("promote_terminal_deployment.md"), check);

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    for refusal in history.refused_promotes.iter().filter(|refusal| *refusal.reason == Refusal::Terminal) {
        out.found(describe(history, refusal));
    }
    require_requests(history, out);
}

/// Any agent can take a request, but a server's log or the caller's output is where one is to be expected.
pub(in crate::rules) fn require_requests<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let could_show = history.has_format(Format::DeployLog) || history.agents.iter().any(|agent| agent.is_server());
    out.if_no_subject(could_show, Need::ServerLog);
}

/// Why the deployment had finished.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    NoCanaries,
    AutoPromoted,
    Promoted,
    Superseded,
    JobStopped,
    Failed,
    Unknown,
}

fn cause(deployment: &Deployment<'_>) -> Cause {
    let with_groups: Option<&DeploymentSnapshot> =
        deployment.revisions.iter().rev().map(|revision| revision.value).find(|revision| !revision.groups.is_empty());
    let with_canaries = with_groups
        .map(|revision| revision.groups.iter().filter(|group| group.desired_canaries > 0).collect::<Vec<_>>());
    match (deployment.status(), with_canaries) {
        (DeploymentStatus::Failed, _) => Cause::Failed,
        (DeploymentStatus::Cancelled, _) if deployment.latest().description.contains("stopped") => Cause::JobStopped,
        (DeploymentStatus::Cancelled, _) => Cause::Superseded,
        (DeploymentStatus::Successful, Some(groups)) if groups.is_empty() => Cause::NoCanaries,
        (DeploymentStatus::Successful, Some(groups)) if groups.iter().all(|group| group.auto_promote == Some(true)) => {
            Cause::AutoPromoted
        }
        (DeploymentStatus::Successful, Some(_)) => Cause::Promoted,
        _ => Cause::Unknown,
    }
}

/// Its short name, why the promote was refused, what that means, and what to do.
fn words(cause: Cause, id: &str) -> (&'static str, &'static str, &'static str, String) {
    let harmless = "The deployment succeeded. Only the promote step of the script fails.";
    let unfinished = "This version was never fully deployed.";
    match cause {
        Cause::NoCanaries => (
            "no canaries",
            "it needed no canaries and had already succeeded",
            "Nomad places canaries only when it must replace allocations. Only the promote step of the script fails.",
            "promote only if DesiredCanaries is above 0, and treat a successful deployment as done".into(),
        ),
        Cause::AutoPromoted => (
            "promoted",
            "auto_promote had already promoted it",
            harmless,
            "remove either auto_promote or the promote in the script".into(),
        ),
        Cause::Promoted => (
            "promoted",
            "it had already been promoted",
            harmless,
            "look for a retry, a second script or auto_promote, and treat a successful deployment as done".into(),
        ),
        Cause::Superseded => (
            "superseded",
            "a newer version of the job had superseded it",
            unfinished,
            "run one deploy of a job at a time, and promote the job's latest deployment".into(),
        ),
        Cause::JobStopped => (
            "stopped",
            "it was cancelled when the job was stopped",
            unfinished,
            "find out who stopped the job during the deploy".into(),
        ),
        Cause::Failed => (
            "failed",
            "it had already failed",
            "The deployment failed, and the script did not notice.",
            format!(
                "make the script stop on a failed deployment, and see why it failed: nomad deployment status -verbose {id}"
            ),
        ),
        Cause::Unknown => (
            "",
            "it had already finished",
            "The evidence does not show whether it had succeeded or failed.",
            format!("add the deployment to learn the cause: nomad deployment status -json {id}"),
        ),
    }
}

fn describe<'h>(history: &'h History<'h>, refusal: &'h RefusedPromote<'h>) -> Finding<'h> {
    let deployment = refusal.deployment_id.and_then(|id| history.deployment(id));
    let cause = deployment.map_or(Cause::Unknown, cause);
    let (name, why, impact, advice) = words(cause, refusal.deployment_id.map_or("DEPLOYMENT", short_id));
    let is_unfinished = matches!(cause, Cause::Failed | Cause::Superseded | Cause::JobStopped);
    let severity = if is_unfinished { Severity::Error } else { Severity::Warning };
    let subject = Subject::deployment_called(history, refusal.deployment_id);
    let ending = deployment.and_then(Deployment::ending);
    let ended = ending.and_then(|ending| history.time_of_revision(&ending));
    let mut finding = Finding::in_job(severity, subject, format!("Nomad refused to promote the deployment: {why}"))
        .on_servers(history, refusal.time.or(ended))
        .impact(impact)
        .advice(advice)
        .cause(name)
        .sign("needed_canaries", cause != Cause::NoCanaries)
        .concerning(deployment.into_iter().flat_map(|deployment| history.allocs_at(&deployment.allocs)));
    if let Some(ending) = ending {
        let counts =
            ending.value.groups.first().filter(|_| cause == Cause::NoCanaries).map(|group| ending.at(&group.cite));
        finding = finding.record(None, counts, "no canaries").record(ended, [ending.source], &*ending.description);
    }
    finding.cite_refusal(refusal)
}
