use nforensics_parsers::facts::{DeploymentSnapshot, DeploymentStatus, Refusal};
use nforensics_parsers::gather::Format;

use crate::history::{Deployment, History, RefusedPromote};
use crate::model::Severity;
use crate::rules::{Finding, Need, Outcomes, Page, Rule, Subject};
use crate::words::short_id;

pub(super) static RULE: Rule = Rule {
    id: "promote-terminal-deployment",
    page: Page(include_str!("promote_terminal_deployment.md")),
    thresholds: &[],
    caused_by: &[],
    check,
};

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    for refusal in history.refused_promotes.iter().filter(|refusal| *refusal.reason == Refusal::Terminal) {
        out.found(describe(history, refusal));
    }
    require_requests(history, out);
}

/// Any agent can take a request, but a server's log or the caller's output is where one is to be expected.
pub(in crate::rules) fn require_requests<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let could_show = history.has_format(Format::DeployLog) || history.agents.iter().any(|agent| agent.is_server());
    match out.checked {
        0 if could_show => out.clear(),
        0 => out.cannot_tell(Need::ServerLog),
        _ => {}
    }
}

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

fn describe<'h>(history: &'h History<'h>, refusal: &'h RefusedPromote<'h>) -> Finding<'h> {
    let deployment = refusal.deployment_id.and_then(|id| history.deployment(id));
    let cause = deployment.map_or(Cause::Unknown, cause);
    let id = refusal.deployment_id.map_or("DEPLOYMENT", short_id);
    let harmless = "The rollout itself succeeded; only the script's step fails, and only when it comes too late.";
    let (why, impact, advice) = match cause {
        Cause::NoCanaries => (
            "it needed no canaries and had succeeded by itself",
            "Nomad places canaries only when allocations have to be replaced. The rollout succeeded; only the script's step fails.",
            "promote only if DesiredCanaries is above 0, and treat a successful deployment as done".into(),
        ),
        Cause::AutoPromoted => (
            "auto_promote had already promoted it",
            harmless,
            "drop either auto_promote or the promote in the script".into(),
        ),
        Cause::Promoted => (
            "it had already been promoted and succeeded",
            harmless,
            "look for a retry, a second promoter or auto_promote, and treat a successful deployment as done".into(),
        ),
        Cause::Superseded => (
            "a newer version of the job had superseded it",
            "This version was never rolled out in full.",
            "let one deploy of a job run at a time, and promote the job's latest deployment".into(),
        ),
        Cause::JobStopped => (
            "it had been cancelled when the job was stopped",
            "This version was never rolled out in full.",
            "find out who stopped the job during the deploy".into(),
        ),
        Cause::Failed => (
            "it had already failed",
            "The rollout failed, and the script went on as if it had not.",
            format!(
                "have the script stop on a failed deployment, and see why it failed: nomad deployment status -verbose {id}"
            ),
        ),
        Cause::Unknown => (
            "it had already finished",
            "Whether it had succeeded, failed or been superseded is not in the evidence.",
            format!("add the deployment to learn the cause: nomad deployment status -json {id}"),
        ),
    };
    let severity = if matches!(cause, Cause::Failed | Cause::Superseded | Cause::JobStopped) {
        Severity::Error
    } else {
        Severity::Warning
    };
    let subject =
        deployment.map_or(Subject { deployment_id: refusal.deployment_id, ..Subject::default() }, Subject::deployment);
    let ending = deployment.and_then(Deployment::ending);
    let ended = ending.and_then(|ending| history.time_of_revision(&ending));
    let mut finding = Finding::new(severity, subject, format!("a promote of the deployment was refused: {why}"))
        .on_servers(history, refusal.time.or(ended))
        .impact(impact)
        .advice(advice)
        .cause(why)
        .sign("needed_canaries", cause != Cause::NoCanaries)
        .concerning(deployment.into_iter().flat_map(|deployment| history.allocs_at(&deployment.allocs)));
    if let Some(ending) = ending {
        let counts =
            ending.value.groups.first().filter(|_| cause == Cause::NoCanaries).map(|group| ending.at(&group.cite));
        finding = finding.record(None, counts, "no canaries").record(ended, [ending.source], &*ending.description);
    }
    finding.record(None, refusal.requests.iter().copied(), "the promote").record(
        refusal.time,
        refusal.replies.iter().copied(),
        "refused",
    )
}
