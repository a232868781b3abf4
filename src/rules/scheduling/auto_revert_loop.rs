use nforensics_parsers::facts::{DeploymentSnapshot, DeploymentStatus};
use nforensics_parsers::time::{HOUR, Nanos, Time};

use crate::history::{Deployment, History, Job, Seen};
use crate::model::Severity;
use crate::rules::shared::{command, deployments_of, judge_jobs, nanos_between};
use crate::rules::{Finding, Need, Outcomes, Rule, Subject, Threshold};

static REVERTS: Threshold = Threshold::count("reverts", 2, "so many automatic reverts in a row are an error");
static WINDOW: Threshold = Threshold::duration("window", HOUR, "the time in which reverts are counted");

pub(super) static RULE: Rule = Rule::new("auto-revert-loop", include_str!("auto_revert_loop.md"), check)
    .thresholds(&[&REVERTS, &WINDOW])
    .caused_by(&["deployment-failed"]);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Reverted { to: u64 },
    StableVersionFailed,
    NoStableVersion,
}

#[derive(Clone, Copy)]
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
    let detect = |job: &'h Job<'h>| {
        let reverts: Vec<_> = deployments_of(history, job).filter_map(|it| Revert::of(history, it)).collect();
        let runs = reverts.chunk_by(|earlier, later| later.repeats(earlier));
        let worst = runs.map(|run| grade(run, least, window)).max_by_key(|(severity, _)| *severity);
        Vec::from_iter((!job.deployments.is_empty()).then(|| Ok(worst.map(|(severity, run)| (severity, run.to_vec())))))
    };
    judge_jobs(history, out, Need::Deployments, detect, |job, (severity, run)| describe(history, job, severity, &run));
    out.require_deployments(history);
}

/// A run of like reverts is told whole if they came close together. Otherwise only the last one is.
fn grade<'r, 'h>(run: &'r [Revert<'h>], least: usize, window: Nanos) -> (Severity, &'r [Revert<'h>]) {
    let is_close = |reverts: &[Revert<'_>]| nanos_between(reverts[0].time, reverts[least - 1].time) <= Some(window);
    let last = &run[run.len() - 1..];
    match last[0].outcome {
        _ if run.windows(least).any(is_close) => (Severity::Error, run),
        Outcome::Reverted { .. } => (Severity::Warning, last),
        Outcome::StableVersionFailed | Outcome::NoStableVersion => (Severity::Error, last),
    }
}

/// A failed deployment does not show that its version is at fault: a node or a dependency can fail any version.
fn describe<'h>(history: &'h History<'h>, job: &'h Job<'h>, severity: Severity, run: &[Revert<'h>]) -> Finding<'h> {
    let (first, last, id) = (run[0], run[run.len() - 1], job.id);
    let (cause, message, impact, advice) = match last.outcome {
        Outcome::Reverted { .. } if run.len() > 1 => (
            "loop",
            format!("{} deployments in a row of job {id} failed and were reverted", run.len()),
            "Each round replaces healthy allocations with ones that fail.",
            "stop submitting the job until you know why its deployments fail",
        ),
        Outcome::Reverted { to } => (
            "reverted",
            format!("job {id} was reverted to version {to} after a failed deployment"),
            "The job no longer has the settings that were last submitted.",
            "find out why the deployment failed before you submit the job again",
        ),
        Outcome::StableVersionFailed => (
            "stable version failed",
            format!("the stable version of job {id} failed too, so there is nothing to revert to"),
            "These settings worked before, so the cause is probably outside the job.",
            "check the job's nodes, and what the job depends on",
        ),
        Outcome::NoStableVersion => (
            "no stable version",
            format!("the deployment of job {id} failed, and there is no stable version to revert to"),
            "auto_revert did nothing, so the failed version stays in place.",
            "find out why the deployment failed, then submit the job again",
        ),
    };
    let is_undated = run.len() > 1 && run.iter().any(|revert| revert.time.is_none());
    Finding::new(severity, Subject { deployment_id: Some(last.deployment.id), ..Subject::job(job) }, message)
        .on_servers(history, first.time)
        .last_seen(last.time)
        .times(run.len())
        .impact(impact)
        .advice(format!("{advice}; to see what changed: {}", command("job history -p", job.namespace, id)))
        .cause(cause)
        .doubt_if(is_undated, "the reverts were close together; the evidence does not date them")
        .cite_each(&run[run.len().saturating_sub(5)..], |finding, Revert { deployment, ending, time, .. }| {
            finding.record(*time, [ending.source], format!("{}: {}", deployment.short_id(), ending.description))
        })
}
