use nforensics_parsers::facts::{DeploymentStatus, Refusal};

use crate::history::{Deployment, History, RefusedPromote};
use crate::model::Severity;
use crate::rules::lifecycle::require_requests;
use crate::rules::shared::{command, of_job};
use crate::rules::{Finding, Outcomes, Rule, Subject};
use crate::words::short_id;

pub(super) static RULE: Rule = Rule::new("promote-refused", include_str!("promote_refused.md"), check)
    .caused_by(&["deployment-failed", "placement-blocked"]);

/// What became of the deployment.
enum Sequel {
    Failed,
    Promoted,
    Cancelled,
    Unknown,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    out.found_all(history.refused_promotes.iter().filter_map(|refusal| describe(history, refusal)));
    require_requests(history, out);
}

fn sequel(deployment: &Deployment<'_>) -> Sequel {
    match deployment.status() {
        DeploymentStatus::Failed => Sequel::Failed,
        DeploymentStatus::Successful => Sequel::Promoted,
        _ if deployment.latest().groups.iter().any(|group| group.promoted) => Sequel::Promoted,
        DeploymentStatus::Cancelled => Sequel::Cancelled,
        _ => Sequel::Unknown,
    }
}

fn describe<'h>(history: &'h History<'h>, refusal: &'h RefusedPromote<'h>) -> Option<Finding<'h>> {
    // A promote of a deployment that has ended is for `promote-terminal-deployment`.
    let Refusal::TooFewHealthy { group, healthy, desired } = refusal.reason else { return None };
    let deployment = refusal.deployment_id.and_then(|id| history.deployment(id));
    let subject = Subject::deployment_called(history, refusal.deployment_id);
    let status =
        command("deployment status -verbose", subject.namespace, subject.deployment_id.map_or("DEPLOYMENT", short_id));
    let wait_first = "make the script wait until every canary is healthy, or set auto_promote";
    let (severity, impact, advice) = match deployment.map_or(Sequel::Unknown, sequel) {
        Sequel::Failed => (Severity::Error, "The deployment failed later.", format!("find out why: {status}")),
        Sequel::Promoted => {
            (Severity::Warning, "The request came too early. The deployment was promoted later.", wait_first.into())
        }
        Sequel::Cancelled => {
            (Severity::Warning, "The deployment was cancelled before any promotion.", wait_first.into())
        }
        Sequel::Unknown => (
            Severity::Warning,
            "Nomad does not remember the request. The evidence shows no later promotion.",
            format!("{wait_first}; check the deployment: {status}"),
        ),
    };
    let of_job = of_job(subject.job);
    let message = format!("a promote{of_job} was refused: {healthy} of {desired} canaries of {group} were healthy");
    let finding = Finding::new(severity, Subject { group: Some(group), ..subject }, message)
        .on_servers(history, refusal.time)
        .impact(impact)
        .advice(advice)
        .cause(if severity == Severity::Error { "failed" } else { "too early" });
    Some(finding.cite_refusal(refusal))
}
