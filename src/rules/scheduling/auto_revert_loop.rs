use nforensics_parsers::facts::{DeploymentSnapshot, DeploymentStatus};
use nforensics_parsers::time::{HOUR, Nanos, Time};

use super::standing::{job_arguments, judge_jobs};
use crate::history::{Deployment, History, Job, Seen};
use crate::model::Severity;
use crate::rules::{Finding, Limit, Need, Outcomes, Page, Rule, Subject, Threshold};

static REVERTS: Threshold = Threshold {
    name: "reverts",
    default: Limit::Count(2),
    meaning: "How many automatic reverts in a row are an error",
};
static WINDOW: Threshold =
    Threshold { name: "window", default: Limit::Duration(HOUR), meaning: "The time within which they must happen" };

pub(super) static RULE: Rule = Rule {
    id: "auto-revert-loop",
    page: Page(include_str!("auto_revert_loop.md")),
    thresholds: &[&REVERTS, &WINDOW],
    caused_by: &["deployment-failed"],
    check,
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Reverted { to: u64 },
    StableVersionFailed,
    NoStableVersion,
}

struct Revert<'h> {
    deployment: &'h Deployment<'h>,
    ending: Seen<'h, DeploymentSnapshot>,
    time: Option<Time>,
    outcome: Outcome,
}

impl<'h> Revert<'h> {
    fn of(history: &History<'_>, deployment: &'h Deployment<'h>) -> Option<Self> {
        let ending = deployment.ending().filter(|ending| ending.status == DeploymentStatus::Failed)?;
        let (_, then) = ending.description.strip_prefix("Failed")?.split_once(" - ")?;
        let outcome = match then.strip_prefix("rolling back to job version ") {
            Some(version) => Outcome::Reverted { to: version.trim().parse().ok()? },
            None if then.starts_with("not rolling back to stable job version") => Outcome::StableVersionFailed,
            None if then.starts_with("no stable job version") => Outcome::NoStableVersion,
            None => return None,
        };
        let deadline = || ending.groups.iter().filter_map(|group| group.require_progress_by).max();
        Some(Self { deployment, ending, time: history.time_of_revision(&ending).or_else(deadline), outcome })
    }

    /// Whether it went back to the same settings as `earlier`, so that no other version succeeded between them.
    fn repeats(&self, earlier: &Self) -> bool {
        let (Outcome::Reverted { to }, Outcome::Reverted { to: before }) = (self.outcome, earlier.outcome) else {
            return false;
        };
        self.deployment.job_create_index == earlier.deployment.job_create_index
            && (to == before || to.checked_sub(1) == earlier.deployment.job_version)
    }
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let (least, window) = (out.count(&REVERTS).max(1), out.duration(&WINDOW));
    judge_jobs(history, out, Need::Deployments, |job| {
        let reverts: Vec<_> =
            job.deployments.iter().filter_map(|at| Revert::of(history, &history.deployments[*at])).collect();
        let runs = reverts.chunk_by(|earlier, later| later.repeats(earlier));
        let worst = runs
            .map(|run| describe(history, job, run, least, window))
            .max_by_key(|found| found.as_ref().map(|found| found.severity));
        Vec::from_iter((!job.deployments.is_empty()).then(|| Ok(worst.flatten())))
    });
    out.require_deployments(history);
}

fn describe<'h>(
    history: &'h History<'h>,
    job: &'h Job<'h>,
    run: &[Revert<'h>],
    least: usize,
    window: Nanos,
) -> Option<Finding<'h>> {
    let is_close = |reverts: &[Revert<'_>]| {
        let span = || reverts.last()?.time?.since(reverts.first()?.time?);
        span().is_none_or(|span| span.nanos <= window)
    };
    let is_loop = run.windows(least).any(is_close);
    let run = if is_loop { run } else { &run[run.len().saturating_sub(1)..] };
    let (first, last) = (run.first()?, run.last()?);
    let (severity, message, impact, advice) = match last.outcome {
        Outcome::Reverted { .. } if is_loop && run.len() > 1 => (
            Severity::Error,
            format!("{} deployments in a row failed and were rolled back", run.len()),
            "Each round replaces sound allocations with ones that fail.",
            "stop whatever submits the job again until the fault is mended",
        ),
        Outcome::Reverted { to } => (
            if is_loop { Severity::Error } else { Severity::Warning },
            format!("a failed deployment was rolled back to the settings of version {to}"),
            "The job no longer has the settings that were last submitted.",
            "mend the new version before it is submitted again",
        ),
        Outcome::StableVersionFailed => (
            Severity::Error,
            "the deployment of the stable version failed too, so there is nothing to roll back to".into(),
            "These settings worked before, so the fault is probably outside the job.",
            "look at what the job depends on, and at its nodes",
        ),
        Outcome::NoStableVersion => (
            Severity::Error,
            "the deployment failed, and the job has no stable version to roll back to".into(),
            "auto_revert did nothing, so the failed version stays in place.",
            "submit a version that works",
        ),
    };
    let subject = Subject { deployment_id: Some(last.deployment.id), ..Subject::job(job) };
    let is_undated = is_loop && run.len() > 1 && run.iter().any(|revert| revert.time.is_none());
    let finding = Finding::new(severity, subject, message)
        .on_servers(history, first.time)
        .times(run.len())
        .impact(impact)
        .advice(format!(
            "{advice}; compare the versions: nomad job history -p {}",
            job_arguments(job.namespace, job.id)
        ))
        .cause(impact)
        .doubt(is_undated.then_some("the evidence does not say how far apart they were"));
    let finding = Finding { until: last.time, ..finding };
    Some(run[run.len().saturating_sub(5)..].iter().fold(finding, |finding, revert| {
        finding.record(
            revert.time,
            [revert.ending.source],
            format!("{}: {}", revert.deployment.short_id(), revert.ending.description),
        )
    }))
}
