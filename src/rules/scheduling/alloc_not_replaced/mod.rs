mod counted;
mod system;

use nforensics_parsers::facts::{JobKind, JobState, launcher_id};
use nforensics_parsers::time::{MINUTE, Nanos};
use rustc_hash::FxHashMap;

use crate::history::{Alloc, History, Job, Seen, Watched};
use crate::model::Severity;
use crate::rules::shared::{
    Detected, Unseen, command, evals_of, has_work_ahead, is_stopped, judge_jobs, kind_of, waited,
};
use crate::rules::{Finding, Need, Outcomes, Rule, Subject, Threshold};

static WAIT: Threshold =
    Threshold::duration("wait", MINUTE, "how long a job may be missing an allocation with nothing scheduled");

pub(super) static RULE: Rule =
    Rule::new("alloc-not-replaced", include_str!("page.md"), check).thresholds(&[&WAIT]).caused_by(&[
        "deployment-failed",
        "reschedule-storm",
        "prestart-failed",
        "restarts-exhausted",
        "template-killed-task",
        "task-start-failure",
        "vault-failure",
        "task-failed",
        "oom-killed",
        "node-heartbeat-missed",
    ]);

struct Scene<'h> {
    history: &'h History<'h>,
    wait: Nanos,
    /// The last Raft index at which any allocation was seen.
    allocs_until: Option<u64>,
    /// For each launcher, the index of the newest evaluation of a job that it launched.
    launched_until: FxHashMap<(Option<&'h str>, &'h str), Option<u64>>,
}

enum Missing<'h> {
    InGroup(counted::Shortage<'h>),
    OnNode(system::Vacancy<'h>),
    /// A dispatched job that is still pending.
    Dispatch(Seen<'h, JobState>, Watched),
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let mut launched_until = FxHashMap::default();
    for job in history.jobs.iter().filter(|job| launcher_id(job.id) != job.id) {
        let newest: &mut Option<u64> = launched_until.entry((job.namespace, launcher_id(job.id))).or_default();
        *newest = (*newest).max(evals_of(history, job).next_back().and_then(|eval| eval.create_index));
    }
    let allocs_until = history.allocs.iter().filter_map(Alloc::last_index).max();
    let scene = Scene { history, wait: out.duration(&WAIT), allocs_until, launched_until };
    judge_jobs(history, out, Need::Allocs, |job| scene.detect(job), |job, missing| describe(history, job, missing));
}

impl<'h> Scene<'h> {
    fn detect(&self, job: &'h Job<'h>) -> Vec<Detected<'h, Missing<'h>>> {
        // A periodic or parameterized job runs nothing itself.
        if job.states.last().is_some_and(|state| state.launcher) {
            return Vec::new();
        }
        // Nobody wants it to run, or the scheduler is still on it.
        if is_stopped(self.history, job) || has_work_ahead(self.history, job) {
            return vec![Ok(None)];
        }
        match kind_of(self.history, job) {
            _ if job.allocs.is_empty() => vec![self.never_evaluated(job)],
            Some(JobKind::Sysbatch) => Vec::new(),
            Some(JobKind::System) => self.on_nodes(job),
            kind => self.in_groups(job, kind),
        }
    }

    /// A dispatched job that the scheduler was never asked about, while it was about those dispatched later.
    fn never_evaluated(&self, job: &'h Job<'h>) -> Detected<'h, Missing<'h>> {
        let of_siblings = self.launched_until.get(&(job.namespace, launcher_id(job.id))).copied().flatten();
        let is_passed_over = |state: &&Seen<'h, JobState>| {
            job.id.contains("/dispatch-")
                && job.evals.is_empty()
                && state.status.as_deref() == Some("pending")
                && state.create_index.is_some_and(|created| of_siblings > Some(created))
        };
        let state = job.states.last().filter(is_passed_over).ok_or(Unseen(Need::Allocs))?;
        let wait = waited(self.history, self.wait, state.submitted, &job.states)?;
        Ok(Some(Missing::Dispatch(*state, wait)))
    }
}

fn describe<'h>(history: &'h History<'h>, job: &'h Job<'h>, missing: Missing<'h>) -> Finding<'h> {
    let (state, wait) = match missing {
        Missing::InGroup(shortage) => return counted::describe(history, job, shortage),
        Missing::OnNode(vacancy) => return system::describe(history, job, vacancy),
        Missing::Dispatch(state, wait) => (state, wait),
    };
    let message = format!("dispatched job {} has no evaluation and no allocation", job.id);
    Finding::new(Severity::Error, Subject::job(job), message)
        .on_servers(history, state.submitted)
        .lasting_until(None)
        .impact("Nomad accepted the dispatch, but the work will not run by itself.")
        .advice(format!("schedule it: {}", command("job eval", job.namespace, job.id)))
        .cause("never evaluated")
        .doubt("the evidence has all evaluations of the dispatched jobs")
        .doubt(wait.doubt)
        .sign("dispatched_without_eval", true)
        .record(state.submitted, [state.source], "still pending")
}
