use nforensics_parsers::facts::{ClientStatus, DeploymentStatus};

use super::healthy_during_restart::{Lapse, lapse};
use crate::history::{Alloc, Deployment, History, Task, Verdict};
use crate::model::Severity;
use crate::rules::shared::{Detected, Unseen, command, replacement_of};
use crate::rules::{Finding, Need, Outcomes, Rule, Subject};
use crate::words::count;

pub(super) static RULE: Rule =
    Rule::new("deployment-false-success", include_str!("deployment_false_success.md"), check)
        .caused_by(&["healthy-during-restart"]);

/// How many of the false verdicts are cited.
const CITED: usize = 3;

struct FalseSuccess<'h> {
    /// The false verdicts, each with a task that was restarting. Never empty.
    unearned: Vec<(&'h Alloc<'h>, &'h Task<'h>, &'h Verdict<'h>)>,
    /// How many verdicts were healthy in all.
    healthy: u64,
    stopped: Vec<&'h Alloc<'h>>,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    for deployment in
        history.deployments.iter().filter(|deployment| deployment.status() == DeploymentStatus::Successful)
    {
        out.conclude([detect(history, deployment)], |found| describe(history, deployment, &found));
    }
    out.require_deployments(history);
}

/// A task that makes a healthy verdict false.
fn restarting_task<'h>(alloc: &'h Alloc<'h>, verdict: &Verdict<'h>) -> Detected<'h, &'h Task<'h>> {
    let mut answer = Ok(None);
    for task in &alloc.tasks {
        match lapse(alloc, task, verdict) {
            Ok(lapse) if lapse.as_ref().is_some_and(Lapse::is_false_verdict) => return Ok(Some(task)),
            Ok(_) => {}
            Err(lack) => answer = Err(lack),
        }
    }
    answer
}

fn detect<'h>(history: &'h History<'h>, deployment: &'h Deployment<'h>) -> Detected<'h, FalseSuccess<'h>> {
    let (mut unearned, mut lacking, mut verdicts) = (Vec::new(), None, 0);
    for alloc in history.allocs_at(&deployment.allocs) {
        for verdict in
            alloc.verdicts.iter().filter(|verdict| verdict.healthy && verdict.deployment_id == Some(deployment.id))
        {
            verdicts += 1;
            match restarting_task(alloc, verdict) {
                Ok(task) => unearned.extend(task.map(|task| (alloc, task, verdict))),
                Err(lack) => lacking = Some(lack),
            }
        }
    }
    let counts = deployment.revisions.iter().map(|seen| seen.groups.iter().map(|group| u64::from(group.healthy)).sum());
    let healthy = counts.fold(verdicts, u64::max);
    if !unearned.is_empty() {
        let stopped = stopped_sound_allocs(history, deployment).collect();
        return Ok(Some(FalseSuccess { unearned, healthy, stopped }));
    }
    // An allocation that a later deployment took over in place has lost its verdict. Without a restart it was true.
    let may_have_restarted =
        |alloc: &Alloc<'_>| alloc.tasks.is_empty() || alloc.tasks.iter().any(|task| task.runs().len() > 1);
    let of_job = deployment.job.map_or(&[][..], |job| &history.jobs[job].allocs);
    let hides_verdicts = verdicts < healthy && (of_job.is_empty() || history.allocs_at(of_job).any(may_have_restarted));
    lacking.or(hides_verdicts.then_some(Unseen(Need::EventHistory))).map_or(Ok(None), Err)
}

fn describe<'h>(history: &'h History<'h>, deployment: &'h Deployment<'h>, found: &FalseSuccess<'h>) -> Finding<'h> {
    let FalseSuccess { unearned, healthy, stopped } = found;
    let (first, _, first_verdict) = unearned[0];
    let message = format!(
        "the deployment succeeded, but {} of {} got marked healthy during a restart; it stopped {}",
        unearned.len(),
        count(*healthy, "allocation"),
        count(stopped.len(), "healthy old allocation")
    );
    let stable = deployment.job_version.filter(|_| history.became_stable(deployment));
    let stable = stable.map_or_else(String::new, |version| {
        format!(" Version {version} is now the stable one, so auto_revert would return to it.")
    });
    let advice = match deployment.job_id.zip(stopped.iter().filter_map(|alloc| alloc.job_version).max()) {
        Some((job, version)) => {
            let revert = command("job revert", deployment.namespace, job);
            format!("check the service; if it is down, go back: {revert} {version}")
        }
        None => "check that the service works".into(),
    };
    let ending = deployment.ending().unwrap_or(deployment.latest());
    let time = history.time_of_revision(&ending).or(first_verdict.time);
    let severity = if stopped.is_empty() { Severity::Error } else { Severity::Critical };
    let mut finding = Finding::in_job(severity, Subject::deployment(deployment), message)
        .at(time)
        .impact(format!("The new version may never have worked.{stable}"))
        .advice(advice)
        .concerning(unearned.iter().map(|(alloc, ..)| *alloc).chain(stopped.iter().copied()));
    finding.release = history.client_release(first, first_verdict.time);
    for (alloc, task, verdict) in unearned.iter().take(CITED) {
        let note = format!("{} marked healthy while {} was restarting", alloc.short_id(), task.label());
        finding = finding.cite_verdict(verdict, note);
    }
    for (alloc, order) in stopped.iter().take(CITED).filter_map(|alloc| Some((alloc, alloc.stop_order()?))) {
        let source = order.value.desired_cite.as_ref().map(|cite| order.at(cite));
        finding = finding.record(None, source, format!("{} of the old version stopped", alloc.short_id()));
    }
    finding.record(time, [ending.source], "the deployment succeeds")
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
        let stopped = order.state.plan_index.or(order.index);
        let stopped_since = stopped.zip(deployment.create_index).is_none_or(|(stopped, began)| stopped >= began);
        let replaced_by_another =
            replacement_of(history, alloc).is_some_and(|next| next.job_version != deployment.job_version);
        let is_false = |verdict| matches!(restarting_task(alloc, verdict), Ok(Some(_)));
        let was_sound = alloc.verdicts.last().is_none_or(|verdict| verdict.healthy && !is_false(verdict))
            && alloc.client_status() != Some(ClientStatus::Failed);
        stopped_since && !replaced_by_another && was_sound
    })
}
