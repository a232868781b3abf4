//! A failed deployment that only Levant's log shows.

use nforensics_parsers::facts::{LevantStep, Notice};

use super::STOPPED_THERE;
use crate::history::{History, LevantRun, Seen};
use crate::model::Severity;
use crate::rules::shared::{command, gist, kind_of_error, of_job};
use crate::rules::{Finding, Need, Outcomes, Subject};
use crate::words::short_id;

/// Levant lists the events of the failed allocations within this many lines of its verdict on the deployment.
const INSPECTED_WITHIN: u64 = 200;

pub(super) fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    for run in &history.levant_runs {
        for step in &run.steps {
            let LevantStep::DeploymentEnded { deployment, successful: false } = step.value else { continue };
            // The deployment's own record knows more.
            if history.deployment(deployment).is_some() {
                continue;
            }
            match run.step(|step| matches!(step, LevantStep::DeploymentFailed(id) if id == deployment)) {
                Some(failed) => out.found(describe(history, run, deployment, failed)),
                // It was cancelled, which a newer version of the job also does.
                None => out.cannot_tell(Need::Deployment(deployment)),
            }
        }
    }
}

/// The first error that Levant found in the deployment's allocations.
fn first_error<'h>(history: &'h History<'h>, failed: Seen<'h, LevantStep>) -> Option<&'h Seen<'h, Notice>> {
    let follows = |line: &&Seen<'_, Notice>| {
        let after = line.source.cite.line.checked_sub(failed.source.cite.line);
        line.source.same_input(&failed.source) && after.is_some_and(|after| after <= INSPECTED_WITHIN)
    };
    history.notices.iter().filter(follows).find(|line| line.scrap().is_some() && line.field("alloc_id").is_some())
}

fn describe<'h>(
    history: &'h History<'h>,
    run: &LevantRun<'h>,
    id: &'h str,
    failed: Seen<'h, LevantStep>,
) -> Finding<'h> {
    let error = first_error(history, failed);
    let of_job = of_job(run.job_id);
    let why = error.map_or_else(String::new, |error| format!(": {}", gist(&error.message)));
    let subject = Subject { job: run.job_id, deployment_id: Some(id), ..Subject::default() };
    let finding = Finding::new(Severity::Error, subject, format!("the deployment{of_job} failed{why}"))
        .on_servers(history, failed.time)
        .impact(STOPPED_THERE)
        .advice(format!("see its allocations: {}", command("deployment status -verbose", None, short_id(id))))
        .cite(failed, "Levant reports the failure");
    match error {
        Some(error) => finding
            .cause(kind_of_error(&error.message))
            .concerning(error.field("alloc_id").and_then(|alloc| history.alloc(alloc)))
            .cite_line(*error),
        None => finding.doubt("an operator may have failed the deployment on purpose"),
    }
}
