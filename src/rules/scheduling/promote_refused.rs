use nforensics_parsers::facts::{DeploymentStatus, Refusal};

use crate::history::{Deployment, History, RefusedPromote};
use crate::model::Severity;
use crate::rules::lifecycle::require_requests;
use crate::rules::{Finding, Outcomes, Page, Rule, Subject};
use crate::words::{shell_word, short_id};

pub(super) static RULE: Rule = Rule {
    id: "promote-refused",
    page: Page(include_str!("promote_refused.md")),
    thresholds: &[],
    caused_by: &["deployment-failed", "placement-blocked"],
    check,
};

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    for refusal in &history.refused_promotes {
        if let Refusal::TooFewHealthy { group, healthy, desired } = refusal.reason {
            let message = format!("a promote was refused: {healthy} of {desired} canaries of {group} were healthy");
            out.found(describe(history, refusal, group, message));
        }
    }
    require_requests(history, out);
}

fn describe<'h>(
    history: &'h History<'h>,
    refusal: &'h RefusedPromote<'h>,
    group: &'h str,
    message: String,
) -> Finding<'h> {
    let deployment = refusal.deployment_id.and_then(|id| history.deployment(id));
    let id = shell_word(refusal.deployment_id.map_or("DEPLOYMENT", short_id));
    let was_promoted =
        deployment.is_some_and(|deployment| deployment.latest().groups.iter().any(|group| group.promoted));
    let wait_first = "have the script wait until every canary is healthy, or set auto_promote";
    let (severity, impact, advice) = match deployment.map(Deployment::status) {
        Some(DeploymentStatus::Failed) => (
            Severity::Error,
            "The deployment went on to fail.",
            format!("see why: nomad deployment status -verbose {id}"),
        ),
        status if was_promoted || status == Some(DeploymentStatus::Successful) => (
            Severity::Warning,
            "The promote only came too early; the deployment was promoted later.",
            wait_first.into(),
        ),
        Some(DeploymentStatus::Cancelled) => {
            (Severity::Warning, "The deployment was cancelled before any promotion.", wait_first.into())
        }
        _ => (
            Severity::Warning,
            "Nomad does not remember the request, and the evidence shows no later promotion.",
            format!("{wait_first}; see where it stands: nomad deployment status {id}"),
        ),
    };
    let subject =
        deployment.map_or(Subject { deployment_id: refusal.deployment_id, ..Subject::default() }, Subject::deployment);
    Finding::new(severity, Subject { group: Some(group), ..subject }, message)
        .on_servers(history, refusal.time)
        .impact(impact)
        .advice(advice)
        .cause(impact)
        .record(None, refusal.requests.iter().copied(), "the promote")
        .record(refusal.time, refusal.replies.iter().copied(), "refused")
}
