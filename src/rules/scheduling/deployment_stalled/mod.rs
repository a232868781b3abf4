mod missing;
mod running;

use nforensics_parsers::facts::DeploymentStatus;
use nforensics_parsers::time::MINUTE;

use super::waiting::Watch;
use crate::history::History;
use crate::rules::{Limit, Outcomes, Page, Rule, Threshold};

static GRACE: Threshold = Threshold {
    name: "grace",
    default: Limit::Duration(MINUTE),
    meaning: "How long after it should have moved a deployment counts as stalled",
};

pub(super) static RULE: Rule = Rule {
    id: "deployment-stalled",
    page: Page(include_str!("page.md")),
    thresholds: &[&GRACE],
    caused_by: &["poststop-blocks-health", "template-blocked", "alloc-stuck-pending", "deployment-failed"],
    check,
};

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let (watch, grace) = (Watch::new(history), out.duration(&GRACE));
    for deployment in &history.deployments {
        if deployment.status() == DeploymentStatus::Running {
            out.judge([running::judge(history, &watch, grace, deployment)]);
        } else {
            out.clear();
        }
    }
    for job in history.jobs.iter().filter(|job| !job.is_of_two_clusters()) {
        missing::find(history, job).into_iter().for_each(|finding| out.found(finding));
    }
    out.require_deployments(history);
}
