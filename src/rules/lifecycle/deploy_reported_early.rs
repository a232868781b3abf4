use nforensics_parsers::facts::{DeploymentSnapshot, DeploymentStatus, JobKind, KnownEvent, LevantStep};
use nforensics_parsers::time::{Gap, MINUTE, Nanos, SECOND, Time};

use crate::history::{Alloc, Deployment, Event, History, Job, LevantRun, Seen, Task, Trigger};
use crate::model::Severity;
use crate::rules::shared::{Detected, Unjudged, between, deployments_of, nanos_between};
use crate::rules::{Finding, Need, Outcomes, Rule, Subject};

pub(super) static RULE: Rule = Rule::new("deploy-reported-early", include_str!("deploy_reported_early.md"), check);

/// Levant and Nomad run on different machines, and Levant logs whole seconds.
const CLOCK_SLACK: Nanos = 3 * SECOND;

/// Without a deployment, trouble after this long is no longer the deploy's.
const SOON: Nanos = 5 * MINUTE;

struct EarlySuccess<'h> {
    job: &'h Job<'h>,
    /// Where Levant says that it will not follow the deployment, and where it reports success.
    unwatched: Seen<'h, LevantStep>,
    verdict: Seen<'h, LevantStep>,
    sequel: Sequel<'h>,
}

/// What came after Levant's verdict.
enum Sequel<'h> {
    /// Its last state, and how much later that came, if clearly later.
    Deployment {
        deployment: &'h Deployment<'h>,
        is_linked: bool,
        last: Seen<'h, DeploymentSnapshot>,
        later: Option<Gap>,
    },
    /// There was no deployment, and a task failed.
    Failure { alloc: &'h Alloc<'h>, task: &'h Task<'h>, event: &'h Event<'h>, later: Gap },
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    for run in &history.levant_runs {
        let verdict = run.step(|step| matches!(step, LevantStep::Verdict { .. }));
        out.conclude(verdict.map(|verdict| detect(history, run, verdict)), |found| describe(history, &found));
    }
}

fn deployed_job<'h>(history: &'h History<'h>, run: &LevantRun<'h>) -> Option<&'h Job<'h>> {
    let eval_in = |step: &LevantStep| if let LevantStep::Evaluated(id) = step { history.eval(id) } else { None };
    let eval = run.steps.iter().find_map(|step| eval_in(step)).map(|eval| eval.latest().value);
    eval.and_then(|eval| history.job(eval.namespace.as_deref(), eval.job.as_deref()?))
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
        let group = job.newest_spec().and_then(|spec| spec.value.groups.iter().find(|group| group.name == first.name));
        let spec = || group?.update.as_ref()?.progress_deadline;
        Some(first.require_progress_by?.plus(-first.progress_deadline.or_else(spec)?))
    };
    let is_near = |began| nanos_between(Some(began), verdict.time).is_none_or(|gap| (-MINUTE..SOON).contains(&gap));
    let last_run = history.levant_runs.iter().rfind(|other| other.job_id == run.job_id);
    let is_last_run = last_run.is_some_and(|last| std::ptr::eq(last, run));
    let mut fitting = deployments_of(history, job).filter(|deployment| began(deployment).map_or(is_last_run, is_near));
    let only = fitting.next().filter(|_| fitting.next().is_none());
    linked.map(|deployment| (deployment, true)).or(only.map(|deployment| (deployment, false)))
}

fn detect<'h>(
    history: &'h History<'h>,
    run: &'h LevantRun<'h>,
    verdict: Seen<'h, LevantStep>,
) -> Detected<'h, EarlySuccess<'h>> {
    let watched = run.step(|step| matches!(step, LevantStep::WatchingDeployment | LevantStep::DeploymentEnded { .. }));
    let unwatched = run.step(|step| matches!(step, LevantStep::NoUpdateBlock | LevantStep::CheckingStatus));
    let is_blind_success = watched.is_none() && *verdict == LevantStep::Verdict { successful: true };
    let Some(unwatched) = unwatched.filter(|_| is_blind_success) else { return Ok(None) };
    let job = deployed_job(history, run);
    let is_launcher = job.and_then(Job::newest_spec).is_some_and(|spec| spec.periodic || spec.parameterized);
    // Levant remarks on the missing block only for a service job.
    let is_service =
        job.and_then(Job::kind).map_or(*unwatched == LevantStep::NoUpdateBlock, |kind| kind == JobKind::Service);
    // Other jobs have no health to wait for.
    if is_launcher || !is_service {
        return Ok(None);
    }
    let job = job.ok_or(Need::Deployments)?;
    let sequel = match deployment_of(history, run, job, verdict) {
        Some((deployment, is_linked)) => deployment_after(history, deployment, is_linked, verdict.time)?,
        None => failure_after(history, run, job, verdict.time)?,
    };
    Ok(sequel.map(|sequel| EarlySuccess { job, unwatched, verdict, sequel }))
}

fn deployment_after<'h>(
    history: &'h History<'h>,
    deployment: &'h Deployment<'h>,
    is_linked: bool,
    verdict: Option<Time>,
) -> Detected<'h, Sequel<'h>> {
    let last = deployment.ending().unwrap_or(deployment.latest());
    let gap = between(verdict, history.time_of_revision(&last));
    let later = gap.filter(|gap| gap.at_least > CLOCK_SLACK);
    let is_empty = !last.groups.is_empty() && last.groups.iter().all(|group| group.desired == 0);
    match last.status {
        DeploymentStatus::Successful if gap.is_none() => Err(Unjudged(Need::EventHistory)),
        // It succeeded in time, for all that two clocks can tell.
        DeploymentStatus::Successful if later.is_none() => Ok(None),
        // There is no allocation to wait for.
        status if is_empty && !status.is_terminal() => Ok(None),
        _ => Ok(Some(Sequel::Deployment { deployment, is_linked, last, later })),
    }
}

fn failure_after<'h>(
    history: &'h History<'h>,
    run: &LevantRun<'h>,
    job: &Job<'_>,
    verdict: Option<Time>,
) -> Detected<'h, Sequel<'h>> {
    let alloc_in = |step: &LevantStep| if let LevantStep::SawAlloc(id) = step { history.alloc(id) } else { None };
    let mut allocs = run.steps.iter().filter_map(|step| alloc_in(step));
    let mut tasks = allocs.clone().flat_map(|alloc| alloc.tasks.iter().map(move |task| (alloc, task)));
    let failure = tasks.find_map(|(alloc, task)| {
        task.runs().filter(|run| run.trigger().is_none_or(|trigger| trigger == Trigger::Check)).find_map(|run| {
            let event = run.restarting.or(run.find(KnownEvent::NotRestarting))?;
            let later = between(verdict, event.time).filter(|gap| (0..SOON).contains(&gap.nanos))?;
            Some(Sequel::Failure { alloc, task, event, later })
        })
    });
    let shows_all = job.deployments.is_empty() && allocs.any(Alloc::shows_task_events);
    if failure.is_some() || shows_all { Ok(failure) } else { Err(Unjudged(Need::Deployments)) }
}

fn describe<'h>(history: &'h History<'h>, found: &EarlySuccess<'h>) -> Finding<'h> {
    let EarlySuccess { job, unwatched, verdict, ref sequel } = *found;
    let finding = |severity, subject, outcome: String| {
        Finding::in_job(severity, subject, format!("Levant reported success, but {outcome}"))
            .on_servers(history, verdict.time)
            .impact("Levant found no update block at the job's level. It waited for the tasks to start, and did not check their health.")
            .advice("put an update block at the job's level, where Levant sees it")
            .comparing_clocks(true)
            .cite(unwatched, "Levant will not follow the deployment")
            .cite(verdict, "Levant reports success")
    };
    match *sequel {
        Sequel::Failure { alloc, task, event, later } => {
            finding(Severity::Error, Subject::job(job), format!("{} failed {later} later", task.title()))
                .event(task, event)
                .concerning([alloc])
        }
        Sequel::Deployment { deployment, is_linked, last, later } => {
            let (severity, outcome) = outcome(&last, later);
            let outcome = format!("deployment {} {outcome}", deployment.short_id());
            finding(severity, Subject::deployment(deployment), outcome)
                .doubt_if(!is_linked, "the deployment was matched to Levant's run by its job and time")
                .concerning(history.allocs_at(&deployment.allocs))
                .cite_revision(history, last, &*last.description)
        }
    }
}

fn outcome(last: &DeploymentSnapshot, later: Option<Gap>) -> (Severity, String) {
    let later = later.map_or_else(String::new, |gap| format!(" {gap} later"));
    let healthy: u64 = last.groups.iter().map(|group| u64::from(group.healthy)).sum();
    let desired: u64 = last.groups.iter().map(|group| u64::from(group.desired)).sum();
    match last.status {
        DeploymentStatus::Successful => (Severity::Warning, format!("succeeded only{later}")),
        DeploymentStatus::Failed => (Severity::Error, format!("failed{later}")),
        DeploymentStatus::Cancelled => (Severity::Warning, "was cancelled before it succeeded".into()),
        _ => (Severity::Error, format!("was still running, with {healthy} of {desired} allocations healthy")),
    }
}
