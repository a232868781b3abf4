mod missing;
mod running;

use nforensics_parsers::time::MINUTE;

use crate::history::History;
use crate::rules::{Outcomes, Rule, Threshold};

static GRACE: Threshold =
    Threshold::duration("grace", MINUTE, "how long a deployment may stand still after it should have moved");

pub(super) static RULE: Rule = Rule::new("deployment-stalled", include_str!("page.md"), check)
    .thresholds(&[&GRACE])
    .caused_by(&["poststop-blocks-health", "template-blocked", "alloc-stuck-pending", "deployment-failed"]);

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let grace = out.duration(&GRACE);
    for deployment in &history.deployments {
        out.conclude([running::detect(history, deployment, grace)], running::Stalled::describe);
    }
    let unwatched = history.jobs.iter().filter_map(|job| Some((job, missing::detect(history, job)?)));
    out.found_all(unwatched.map(|(job, unwatched)| missing::describe(history, job, unwatched)));
    out.require_deployments(history);
}
