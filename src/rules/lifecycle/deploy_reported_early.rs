use nforensics_parsers::facts::{DeploymentSnapshot, DeploymentStatus, JobKind, KnownEvent, LevantStep};
use nforensics_parsers::time::{MINUTE, Nanos, SECOND, Time};

use crate::history::{Deployment, History, Job, LevantRun, Seen, Trigger};
use crate::model::Severity;
use crate::rules::{Answer, Finding, Need, Outcomes, Page, Rule, Subject};

pub(super) static RULE: Rule = Rule {
    id: "deploy-reported-early",
    page: Page(include_str!("deploy_reported_early.md")),
    thresholds: &[],
    caused_by: &[],
    check,
};

/// Levant and Nomad run on different machines, and Levant logs whole seconds.
const CLOCK_SLACK: Nanos = 3 * SECOND;

/// Without a deployment, trouble after this long is no longer the deploy's.
const SOON: Nanos = 5 * MINUTE;

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    for run in &history.levant_runs {
        out.judge(
            run.step(|step| matches!(step, LevantStep::Verdict { .. })).map(|verdict| judge(history, run, verdict)),
        );
    }
}

fn job_of<'h>(history: &'h History<'h>, run: &LevantRun<'h>) -> Option<&'h Job<'h>> {
    let by_eval = || {
        run.steps
            .iter()
            .find_map(|step| if let LevantStep::Evaluated(id) = step.value { history.eval(id) } else { None })
            .map(|eval| eval.latest().value)
    };
    by_eval()
        .and_then(|eval| history.job(eval.namespace.as_deref(), eval.job.as_deref()?))
        .or_else(|| history.job(None, run.job_id?))
}

/// The deployment that the run started, and whether Nomad's own records say so.
fn deployment_of<'h>(
    history: &'h History<'h>,
    run: &LevantRun<'h>,
    job: &'h Job<'h>,
    verdict: Seen<'h, LevantStep>,
) -> Option<(&'h Deployment<'h>, bool)> {
    let linked = run.steps.iter().find_map(|step| match step.value {
        LevantStep::Evaluated(id) => history.deployment(history.eval(id)?.latest().deployment_id.as_deref()?),
        LevantStep::SawAlloc(id) => history.deployment(
            history.alloc(id)?.revisions.iter().find_map(|revision| revision.value.state.deployment_id.as_deref())?,
        ),
        _ => None,
    });
    // Failing that, the one that began during the run, or the only one that can have.
    let began = |deployment: &Deployment<'_>| {
        let first =
            deployment.revisions.iter().flat_map(|revision| &revision.value.groups).find(|group| group.healthy == 0)?;
        let spec = || {
            job.newest_spec()?
                .value
                .groups
                .iter()
                .find(|group| group.name == first.name)?
                .update
                .as_ref()?
                .progress_deadline
        };
        Some(first.require_progress_by?.plus(-first.progress_deadline.or_else(spec)?))
    };
    let is_near = |began: Time| {
        verdict.time.and_then(|verdict| verdict.since(began)).is_none_or(|gap| (-MINUTE..SOON).contains(&gap.nanos))
    };
    let is_last_run = history
        .levant_runs
        .iter()
        .rfind(|other| other.job_id == run.job_id)
        .is_some_and(|last| std::ptr::eq(last, run));
    let mut fitting = job
        .deployments
        .iter()
        .map(|at| &history.deployments[*at])
        .filter(|deployment| began(deployment).map_or(is_last_run, is_near));
    let only = fitting.next().filter(|_| fitting.next().is_none());
    linked.map(|deployment| (deployment, true)).or(only.map(|deployment| (deployment, false)))
}

fn judge<'h>(history: &'h History<'h>, run: &'h LevantRun<'h>, verdict: Seen<'h, LevantStep>) -> Answer<'h> {
    let watched = run.step(|step| matches!(step, LevantStep::WatchingDeployment | LevantStep::DeploymentEnded { .. }));
    let unwatched = run.step(|step| matches!(step, LevantStep::NoUpdateBlock | LevantStep::CheckingStatus));
    let Some(unwatched) =
        unwatched.filter(|_| watched.is_none() && *verdict == LevantStep::Verdict { successful: true })
    else {
        return Ok(None);
    };
    let job = job_of(history, run);
    let is_launcher = job.and_then(Job::newest_spec).is_some_and(|spec| spec.periodic || spec.parameterized);
    // Levant remarks on the missing block only for a service job.
    if is_launcher
        || job.and_then(Job::kind).map_or(*unwatched != LevantStep::NoUpdateBlock, |kind| kind != JobKind::Service)
    {
        return Ok(None);
    }
    let job = job.ok_or(Need::Deployments)?;
    let finding = |severity, message: String| {
        Finding::new(severity, Subject::job(job), message)
            .on_servers(history, verdict.time)
            .impact("Levant found no job-level update block, so it only waited for tasks to start and never looked at their health.")
            .advice("put an update block at the job's level, where Levant sees it")
            .comparing_clocks()
            .record(unwatched.time, [unwatched.source], "Levant will not follow the deployment")
            .record(verdict.time, [verdict.source], "Levant reports success")
    };
    let Some((deployment, is_linked)) = deployment_of(history, run, job, verdict) else {
        let after = |time: Option<Time>| {
            time.zip(verdict.time)
                .and_then(|(time, verdict)| time.since(verdict))
                .filter(|gap| (0..SOON).contains(&gap.nanos))
        };
        let its_own = run
            .steps
            .iter()
            .filter_map(|step| if let LevantStep::SawAlloc(id) = step.value { history.alloc(id) } else { None });
        let mut troubles = its_own
            .clone()
            .flat_map(|alloc| alloc.tasks.iter().map(move |task| (alloc, task)))
            .flat_map(|(alloc, task)| {
                let unasked = task.runs().filter(|run| run.trigger().is_none_or(|trigger| trigger == Trigger::Check));
                unasked
                    .filter_map(move |run| run.restarting.or(run.find(KnownEvent::NotRestarting)))
                    .filter_map(move |event| Some((alloc, task, event, after(event.time)?)))
            });
        return match troubles.next() {
            Some((alloc, task, event, gap)) => {
                let message =
                    format!("Levant reported success without checking health, and {} failed {gap} later", task.label());
                Ok(Some(finding(Severity::Error, message).event(task, event).concerning([alloc])))
            }
            None if job.deployments.is_empty() && its_own.into_iter().any(|alloc| alloc.shows_task_events()) => {
                Ok(None)
            }
            None => Err(Need::Deployments),
        };
    };

    let later = |revision: &Seen<'h, DeploymentSnapshot>| {
        history.time_of_revision(revision).zip(verdict.time).and_then(|(time, verdict)| time.since(verdict))
    };
    let last = deployment.ending().unwrap_or(deployment.latest());
    let (healthy, desired) = last.groups.iter().fold((0_u64, 0_u64), |(healthy, desired), group| {
        (healthy + u64::from(group.healthy), desired + u64::from(group.desired))
    });
    let (severity, outcome) = match (last.status, later(&last).filter(|gap| gap.at_least > CLOCK_SLACK)) {
        (DeploymentStatus::Successful, Some(gap)) => (Severity::Warning, format!("succeeded only {gap} later")),
        (DeploymentStatus::Successful, None) => {
            return if later(&last).is_some() { Ok(None) } else { Err(Need::EventHistory) };
        }
        (DeploymentStatus::Failed, Some(gap)) => (Severity::Error, format!("failed {gap} later")),
        (DeploymentStatus::Failed, None) => (Severity::Error, "failed".into()),
        (DeploymentStatus::Cancelled, _) => (Severity::Warning, "was cancelled before it had succeeded".into()),
        _ if desired == 0 && !last.groups.is_empty() => return Ok(None),
        _ => (Severity::Error, format!("was still running, with {healthy} of {desired} allocations healthy")),
    };
    let mut finding =
        finding(severity, format!("Levant reported success, but deployment {} {outcome}", deployment.short_id()))
            .doubt((!is_linked).then_some("the deployment was matched to Levant's run by its job and time"))
            .concerning(history.allocs_at(&deployment.allocs))
            .record(history.time_of_revision(&last), [last.source], &*last.description);
    finding.subject = Subject::deployment(deployment);
    Ok(Some(finding))
}
