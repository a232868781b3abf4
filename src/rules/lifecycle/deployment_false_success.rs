use nforensics_parsers::facts::{ClientStatus, DeploymentStatus};

use super::healthy_during_restart::{Lapse, lapse};
use crate::history::{Alloc, Deployment, History};
use crate::model::Severity;
use crate::rules::{Answer, Finding, Need, Outcomes, Page, Rule, Subject};
use crate::words::count;

pub(super) static RULE: Rule = Rule {
    id: "deployment-false-success",
    page: Page(include_str!("deployment_false_success.md")),
    thresholds: &[],
    caused_by: &["healthy-during-restart"],
    check,
};

/// How many of the false verdicts are cited.
const CITED: usize = 3;

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    for deployment in
        history.deployments.iter().filter(|deployment| deployment.status() == DeploymentStatus::Successful)
    {
        out.judge([judge(history, deployment)]);
    }
    out.require_deployments(history);
}

fn judge<'h>(history: &'h History<'h>, deployment: &'h Deployment<'h>) -> Answer<'h> {
    let (mut unearned, mut lacking, mut verdicts) = (Vec::new(), None, 0);
    for alloc in history.allocs_at(&deployment.allocs) {
        for verdict in
            alloc.verdicts.iter().filter(|verdict| verdict.healthy && verdict.deployment_id == Some(deployment.id))
        {
            verdicts += 1;
            let lapses = alloc.tasks.iter().filter_map(|task| {
                Some((task, lapse(alloc, task, verdict).map_err(|need| lacking = Some(need)).ok()??))
            });
            unearned.extend(
                lapses
                    .filter(|(_, lapse)| Lapse::is_false_verdict(lapse))
                    .take(1)
                    .map(|(task, _)| (alloc, task, verdict)),
            );
        }
    }
    let ending = deployment.ending().unwrap_or(deployment.latest());
    let healthy: u64 = deployment
        .revisions
        .iter()
        .map(|revision| revision.groups.iter().map(|group| u64::from(group.healthy)).sum())
        .max()
        .unwrap_or(0);
    let Some(&(first, _, first_verdict)) = unearned.first() else {
        let restarted = |alloc: &&Alloc<'_>| alloc.tasks.iter().any(|task| task.runs().len() > 1);
        // An allocation that a later deployment took over in place has lost its verdict, but without a restart it was sound.
        let unseen = verdicts < healthy
            && deployment.job.is_none_or(|job| {
                history.jobs[job].allocs.is_empty()
                    || history
                        .allocs_at(&history.jobs[job].allocs)
                        .any(|alloc| restarted(&alloc) || alloc.tasks.is_empty())
            });
        return lacking.or(unseen.then_some(Need::EventHistory)).map_or(Ok(None), Err);
    };

    let stopped: Vec<_> = stopped_sound_allocs(history, deployment).collect();
    let message = format!(
        "the deployment succeeded although {} of its {} came during a restart; it stopped {}",
        unearned.len(),
        count(healthy.max(verdicts), "healthy verdict"),
        count(stopped.len(), "sound allocation")
    );
    let mut impact = String::from("The new version may never have worked.");
    if let Some(version) = deployment.job_version.filter(|_| history.became_stable(deployment)) {
        impact += &format!(" Version {version} is now the stable one, so auto_revert would return to it.");
    }
    let advice = match (deployment.job_id, stopped.iter().filter_map(|alloc| alloc.job_version).max()) {
        (Some(job), Some(version)) => {
            format!("go back to the last good version: nomad job revert {} {version}", crate::words::shell_word(job))
        }
        _ => "check the service itself, and submit a version whose checks pass".into(),
    };
    let time = history.time_of_revision(&ending).or(first_verdict.time);
    let mut finding = Finding::new(
        if stopped.is_empty() { Severity::Error } else { Severity::Critical },
        Subject::deployment(deployment),
        message,
    )
    .at(time)
    .impact(impact)
    .advice(advice)
    .concerning(unearned.iter().map(|(alloc, ..)| *alloc).chain(stopped.iter().copied()));
    finding.release = history.client_release(first, first_verdict.time);
    for (alloc, task, verdict) in unearned.iter().take(CITED) {
        finding = finding.record(
            verdict.time,
            verdict.sources.iter().copied(),
            format!("{} marked healthy while {} was restarting", alloc.short_id(), task.label()),
        );
    }
    for (alloc, order) in stopped.iter().take(CITED).filter_map(|alloc| Some((alloc, alloc.stop_order()?))) {
        finding = finding.record(
            None,
            order.value.desired_cite.as_ref().map(|cite| order.at(cite)),
            format!("{} of the old version stopped", alloc.short_id()),
        );
    }
    Ok(Some(finding.record(time, [ending.source], "the deployment succeeds")))
}

/// The allocations of the version before that were healthy, and that the deployment had stopped.
fn stopped_sound_allocs<'h>(
    history: &'h History<'h>,
    deployment: &'h Deployment<'h>,
) -> impl Iterator<Item = &'h Alloc<'h>> {
    let of_job = deployment.job.map_or(&[][..], |job| &history.jobs[job].allocs);
    history.allocs_at(of_job).filter(move |alloc| {
        let Some(order) = alloc.stop_order().filter(|_| alloc.job_version < deployment.job_version) else {
            return false;
        };
        let stopped_since = order
            .state
            .plan_index
            .or(order.index)
            .zip(deployment.create_index)
            .is_none_or(|(stopped, began)| stopped >= began);
        let replaced_by_another = alloc
            .replaced_by
            .and_then(|id| history.alloc(id))
            .is_some_and(|next| next.job_version != deployment.job_version);
        let is_false = |verdict| {
            alloc.tasks.iter().any(|task| {
                lapse(alloc, task, verdict).is_ok_and(|lapse| lapse.is_some_and(|lapse| lapse.is_false_verdict()))
            })
        };
        let was_sound = alloc.verdicts.last().is_none_or(|verdict| verdict.healthy && !is_false(verdict))
            && alloc.client_status() != Some(ClientStatus::Failed);
        stopped_since && !replaced_by_another && was_sound
    })
}
