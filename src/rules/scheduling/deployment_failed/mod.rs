mod health;

use std::collections::BTreeMap;

use nforensics_parsers::facts::{DeploymentSnapshot, DeploymentStatus, LevantStep, Notice};
use nforensics_parsers::time::{SECOND, Time};

use super::rollout::{cite_state, deployment_arguments, wanted, with_counters};
use super::standing::{is_stream, job_of, was_drained};
use crate::history::{Alloc, Deployment, History, Job, Seen};
use crate::model::Severity;
use crate::rules::need::namespace_flag;
use crate::rules::shared::is_live;
use crate::rules::{Answer, Finding, Need, Outcomes, Page, Rule, Subject};
use crate::words::{count, list, shell_word, short_id};
use health::{Trouble, services, trouble, verdict_in};

pub(super) static RULE: Rule = Rule {
    id: "deployment-failed",
    page: Page(include_str!("page.md")),
    thresholds: &[],
    caused_by: &[
        "poststop-blocks-health",
        "poststart-fails-health",
        "reschedule-storm",
        "prestart-failed",
        "restarts-exhausted",
        "crash-loop",
        "check-restart-loop",
        "template-killed-task",
        "task-start-failure",
        "template-blocked",
        "alloc-stuck-pending",
        "vault-failure",
        "oom-killed",
        "executor-lost",
        "placement-blocked",
    ],
    check,
};

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    for deployment in &history.deployments {
        out.judge([judge(history, deployment)]);
    }
    let is_unknown = |id: &&str| history.deployment(id).is_none();
    for notice in &history.notices {
        if let Some((id, finding)) = logged_failure(history, notice)
            && history.deployment(id).is_none_or(|deployment| !deployment.status().is_terminal())
        {
            out.found(finding);
        }
    }
    // Levant says the same of a deployment that was cancelled.
    for step in history.levant_runs.iter().flat_map(|run| &run.steps) {
        if let LevantStep::DeploymentEnded { deployment, successful: false } = step.value {
            Some(&**deployment).filter(is_unknown).into_iter().for_each(|id| out.cannot_tell(Need::Deployment(id)));
        }
    }
    out.require_deployments(history);
}

fn judge<'h>(history: &'h History<'h>, deployment: &'h Deployment<'h>) -> Answer<'h> {
    let Some(ending) = deployment.ending() else { return Ok(None) };
    match ending.status {
        DeploymentStatus::Failed if ending.description.is_empty() => Err(Need::Deployment(deployment.id)),
        DeploymentStatus::Failed if ending.description.starts_with("Failed") => {
            Ok(Some(failed(history, deployment, ending)))
        }
        DeploymentStatus::Successful => Ok(succeeded_in_the_end(history, deployment)),
        _ => Ok(None),
    }
}

/// The allocations that did not get healthy, those judged unhealthy first.
fn unsound<'h>(history: &'h History<'h>, deployment: &'h Deployment<'h>) -> Vec<&'h Alloc<'h>> {
    let health = |alloc: &Alloc<'_>| verdict_in(alloc, deployment).map(|verdict| verdict.healthy);
    let mut allocs: Vec<_> =
        history.allocs_at(&deployment.allocs).filter(|alloc| health(alloc) != Some(true)).collect();
    allocs.sort_by_key(|alloc| health(alloc).is_none());
    allocs
}

fn cite<'h>(mut finding: Finding<'h>, deployment: &Deployment<'_>, trouble: &Trouble<'h>) -> Finding<'h> {
    if let Some((task, event)) = trouble.proof {
        finding = finding.event(task, event);
    }
    match verdict_in(trouble.alloc, deployment) {
        Some(verdict) => finding.record(
            verdict.time,
            verdict.sources.iter().copied(),
            format!("{} is unhealthy", trouble.alloc.short_id()),
        ),
        None => finding,
    }
}

fn failed<'h>(
    history: &'h History<'h>,
    deployment: &'h Deployment<'h>,
    ending: Seen<'h, DeploymentSnapshot>,
) -> Finding<'h> {
    let counters = with_counters(deployment);
    let groups = counters.map_or(&[][..], |counters| &counters.value.groups);
    let at_deadline = ending.description.contains("progress deadline");
    let time = ending.time.or_else(|| time_of_failure(history, ending, at_deadline));
    let allocs = unsound(history, deployment);
    let trouble = allocs.iter().find_map(|alloc| trouble(history, alloc, verdict_in(alloc, deployment)));
    let before: Vec<_> =
        deployment.revisions.iter().filter(|seen| seen.index.is_some() && seen.index < ending.index).collect();
    // Only the revision right before the end shows that it was not resumed.
    let pause =
        before.last().filter(|last| last.status == DeploymentStatus::Paused && at_deadline && is_stream(last.source));
    let why = match &trouble {
        _ if pause.is_some() => Some("it was paused, and the deadline ran on"),
        Some(trouble) => Some(&*trouble.why),
        None if !groups.is_empty() && groups.iter().all(|group| group.placed == 0) => Some("nothing could be placed"),
        None if !groups.is_empty() && groups.iter().all(|group| group.healthy == group.placed) => {
            Some("all that it placed got healthy, but it placed no more")
        }
        None => None,
    };
    let (healthy, desired) = groups.iter().fold((0, 0), |(healthy, desired), group| {
        (healthy + u64::from(group.healthy), desired + u64::from(wanted(group)))
    });
    let message = format!(
        "the deployment failed{}{}{}",
        if at_deadline { " at its progress deadline" } else { "" },
        if desired > 0 {
            format!(" with {healthy} of {} healthy", count(desired, "allocation"))
        } else {
            String::new()
        },
        why.map_or_else(String::new, |why| format!(": {why}")),
    );
    let advice = match &trouble {
        _ if pause.is_some() => "submit the job again, and keep pauses shorter than progress_deadline".into(),
        Some(Trouble { alloc, .. }) => format!(
            "mend the cause and submit the job again; start with: nomad alloc status {}{}",
            namespace_flag(alloc.namespace),
            shell_word(alloc.short_id())
        ),
        None => format!(
            "see what became of its allocations: nomad deployment status -verbose {}",
            deployment_arguments(deployment)
        ),
    };
    let mut finding = Finding::new(Severity::Error, Subject::deployment(deployment), message)
        .on_servers(history, time)
        .impact(aftermath(history, deployment, &ending.description))
        .advice(advice)
        .cause(why.unwrap_or_default())
        .sign("paused_at_deadline", pause.is_some())
        .sign("promoted_past_deadline", at_deadline && was_promoted_past_deadline(history, &before, time))
        .concerning(allocs.iter().copied());
    if let Some(pause) = pause {
        let first =
            before.iter().rev().take_while(|seen| seen.status == DeploymentStatus::Paused).last().unwrap_or(pause);
        finding = finding.record(history.time_of_revision(first), [first.source], "paused");
    } else if let Some(trouble) = &trouble {
        finding = cite(finding, deployment, trouble);
        let spec = trouble.alloc.spec().filter(|_| trouble.ran_steadily);
        if spec.is_some_and(|spec| services(spec.group).any(|service| service.native && service.check_has_query)) {
            // The client runs such checks, so its release is the one that counts.
            finding.release = history.client_release(trouble.alloc, None);
            finding = finding.sign("native_check_with_query", true);
        }
    }
    cite_state(finding, time, counters.filter(|_| ending.groups.is_empty()).unwrap_or(ending))
}

/// For releases that do not date it. A failure is written together with an evaluation, which is completed at once.
fn time_of_failure(history: &History<'_>, ending: Seen<'_, DeploymentSnapshot>, at_deadline: bool) -> Option<Time> {
    let deadline = ending.groups.iter().filter_map(|group| group.require_progress_by).max().filter(|_| at_deadline);
    deadline.into_iter().chain(history.time_of_revision(&ending)).max()
}

/// Whether a deployment of several groups failed the moment that it was promoted, on a deadline that had passed.
fn was_promoted_past_deadline(
    history: &History<'_>,
    before: &[&Seen<'_, DeploymentSnapshot>],
    failed: Option<Time>,
) -> bool {
    let is_promoted = |seen: &Seen<'_, DeploymentSnapshot>| seen.groups.iter().any(|group| group.promoted);
    let Some(promotion) = before.iter().find(|seen| is_promoted(seen)).filter(|_| !is_promoted(before[0])) else {
        return false;
    };
    let Some(promoted) = history.time_of_revision(promotion) else { return false };
    promotion.groups.len() > 1
        && promotion.groups.iter().filter_map(|group| group.require_progress_by).any(|due| due.surely_before(promoted))
        && failed.and_then(|failed| failed.since(promoted)).is_some_and(|gap| gap.nanos < 5 * SECOND)
}

fn aftermath(history: &History<'_>, deployment: &Deployment<'_>, description: &str) -> String {
    if let Some((_, version)) = description.split_once(" - rolling back to job version ") {
        return format!("Nomad went back to the settings of version {version}.");
    }
    let is_latest =
        |job: &&Job<'_>| job.deployments.last().is_some_and(|at| history.deployments[*at].id == deployment.id);
    let Some(job) = job_of(history, deployment).ok().flatten().filter(is_latest).filter(|job| !job.allocs.is_empty())
    else {
        return "The rollout of this version stopped there.".into();
    };
    let mut running = BTreeMap::new();
    for version in history.allocs_at(&job.allocs).filter(|alloc| is_live(alloc)).map(|alloc| alloc.job_version) {
        *running.entry(version).or_insert(0_u64) += 1;
    }
    let of_version = |(version, allocs): (Option<u64>, u64)| {
        format!(
            "{} of {}",
            count(allocs, "allocation"),
            version.map_or("an unknown version".into(), |version| format!("version {version}"))
        )
    };
    if running.is_empty() {
        "Nothing was rolled back, and the evidence shows no allocation of the job still running.".into()
    } else {
        format!("Nothing was rolled back. Left running: {}.", list(running.into_iter().map(of_version), 4))
    }
}

fn succeeded_in_the_end<'h>(history: &'h History<'h>, deployment: &'h Deployment<'h>) -> Option<Finding<'h>> {
    let counters =
        with_counters(deployment).filter(|counters| counters.groups.iter().any(|group| group.unhealthy > 0))?;
    let failed_by_itself = |alloc: &&Alloc<'_>| {
        verdict_in(alloc, deployment).is_some()
            && !was_drained(alloc)
            && alloc.tasks.iter().any(|task| task.has_failed())
    };
    let allocs: Vec<_> = unsound(history, deployment).into_iter().filter(failed_by_itself).collect();
    let trouble = allocs.iter().find_map(|alloc| trouble(history, alloc, verdict_in(alloc, deployment)))?;
    let message = format!(
        "the deployment succeeded only after {} had been unhealthy: {}",
        count(allocs.len(), "allocation"),
        trouble.why
    );
    let finding = Finding::new(Severity::Warning, Subject::deployment(deployment), message)
        .on_servers(history, verdict_in(trouble.alloc, deployment).and_then(|verdict| verdict.time))
        .impact("Replacements got healthy in time. The same fault can fail the next rollout.")
        .advice(format!(
            "see why: nomad alloc status {}{}",
            namespace_flag(deployment.namespace),
            shell_word(trouble.alloc.short_id())
        ))
        .cause(format!("succeeded after {}", trouble.why))
        .concerning(allocs);
    Some(cite(finding, deployment, &trouble).record(
        history.time_of_revision(&counters),
        [counters.source],
        "successful",
    ))
}

/// A server logs the failure at DEBUG.
fn logged_failure<'h>(history: &'h History<'h>, notice: &Seen<'h, Notice>) -> Option<(&'h str, Finding<'h>)> {
    let how = match &*notice.message {
        "deadline hit" => "at its progress deadline",
        message if message.starts_with("failing deployment because") => "because an allocation failed",
        _ => return None,
    };
    let id = notice.value.field("deployment_id")?;
    // The job is written as `<ns: "default", id: "web">`.
    let part = |lead: &str| notice.value.field("job")?.split_once(lead)?.1.split('"').next();
    let subject =
        Subject { deployment_id: Some(id), namespace: part("ns: \""), job: part("id: \""), ..Subject::default() };
    let finding = Finding::new(
        Severity::Error,
        history.deployment(id).map_or(subject, Subject::deployment),
        format!("the deployment failed {how}"),
    )
    .on_servers(history, notice.time)
    .impact("The rollout of this version stopped there.")
    .advice(format!(
        "add the deployment to learn the cause: nomad deployment status -verbose {}",
        shell_word(short_id(id))
    ))
    .concerning(notice.value.field("alloc").and_then(|alloc| history.alloc(alloc)))
    .record(notice.time, [notice.source], "the server gives up");
    Some((id, finding))
}
