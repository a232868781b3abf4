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
    summary: "A deployment neither goes on nor fails, or a new version gets none",
    page: Page {
        what: "A running deployment is short of healthy allocations, and for `grace` one of these has held: its progress deadline \
               has passed; an allocation has no verdict although `healthy_deadline` is over; canaries are gone, or nothing was \
               placed, and nothing is scheduled; or it counts fewer healthy allocations than there are. A version that is rolled \
               out with no deployment, although its `update` block asks for one, is reported too.",
        why: "Whatever waits for the deployment waits for ever, and `auto_revert` never acts. Without a deployment, nothing stops a \
              bad version from reaching every node.",
        evidence: "The deployment, its allocations, the job and its evaluations, from the API or the event stream, and some later \
                   write that shows how long it has stood still.",
        look_alikes: &[
            "Healthy canaries that wait for promotion, which is `canary-not-promoted`.",
            "Allocations that find no node, which is `placement-blocked`.",
            "A paused deployment, one that waits for other regions, or `health_check = \"manual\"`.",
            "A deployment that was saved earlier than its allocations.",
        ],
        action: "If a verdict is missing, check that the allocation's client is up and can report health. Otherwise fail the \
                 deployment with `nomad deployment fail`, or submit a new version.",
    },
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
