mod missing;
mod running;

use nforensics_parsers::facts::DeploymentStatus;
use nforensics_parsers::time::MINUTE;

use crate::history::History;
use crate::rules::{Limit, Outcomes, Page, Rule, Threshold};

static GRACE: Threshold = Threshold {
    name: "grace",
    default: Limit::Duration(MINUTE),
    meaning: "how long a deployment may stand still after it should have moved",
};

pub(super) static RULE: Rule = Rule {
    id: "deployment-stalled",
    page: Page(include_str!("page.md")),
    thresholds: &[&GRACE],
    caused_by: &["poststop-blocks-health", "template-blocked", "alloc-stuck-pending", "deployment-failed"],
    check,
};

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    for deployment in &history.deployments {
        if deployment.status() == DeploymentStatus::Running {
            running::judge(history, out.duration(&GRACE), deployment, out);
        } else {
            out.clear();
        }
    }
    out.found_all(
        history.jobs.iter().filter(|job| !job.is_of_two_clusters()).filter_map(|job| missing::find(history, job)),
    );
    out.require_deployments(history);
}
