mod counted;
mod system;

use nforensics_parsers::facts::{JobKind, JobState, launcher_id};
use nforensics_parsers::time::{MINUTE, Nanos};
use rustc_hash::FxHashMap;

use super::standing::{has_work_ahead, is_stopped, judge_jobs, kind_of, waited};
use super::wording::command;
use crate::history::{Alloc, History, Job, Seen, Watched};
use crate::model::Severity;
use crate::rules::{Answer, Finding, Limit, Need, Outcomes, Page, Rule, Subject, Threshold};

static WAIT: Threshold = Threshold {
    name: "wait",
    default: Limit::Duration(MINUTE),
    meaning: "how long a job may be missing an allocation with nothing scheduled",
};

pub(super) static RULE: Rule = Rule {
    id: "alloc-not-replaced",
    page: Page(include_str!("page.md")),
    thresholds: &[&WAIT],
    caused_by: &[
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
    ],
    check,
};

struct Scene<'h> {
    history: &'h History<'h>,
    wait: Nanos,
    /// The last Raft index at which any allocation was seen.
    allocs_until: Option<u64>,
    /// For each launcher, the index of the newest evaluation of a job that it launched.
    launched_until: FxHashMap<(Option<&'h str>, &'h str), Option<u64>>,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let mut launched_until = FxHashMap::default();
    for job in history.jobs.iter().filter(|job| launcher_id(job.id) != job.id) {
        let newest: &mut Option<u64> = launched_until.entry((job.namespace, launcher_id(job.id))).or_default();
        *newest = (*newest).max(job.evals.last().and_then(|at| history.evals[*at].latest().create_index));
    }
    let allocs_until = history.allocs.iter().filter_map(Alloc::last_index).max();
    let scene = Scene { history, wait: out.duration(&WAIT), allocs_until, launched_until };
    judge_jobs(history, out, Need::Allocs, |job| scene.judge(job));
}

impl<'h> Scene<'h> {
    fn judge(&self, job: &'h Job<'h>) -> Vec<Answer<'h>> {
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
            Some(JobKind::System) => self.judge_nodes(job),
            kind => self.judge_groups(job, kind),
        }
    }

    /// A dispatched job that the scheduler was never asked about, while it was about those dispatched later.
    fn never_evaluated(&self, job: &'h Job<'h>) -> Answer<'h> {
        let of_siblings = self.launched_until.get(&(job.namespace, launcher_id(job.id))).copied().flatten();
        let is_passed_over = |state: &&Seen<'h, JobState>| {
            job.id.contains("/dispatch-")
                && job.evals.is_empty()
                && state.status.as_deref() == Some("pending")
                && state.create_index.is_some_and(|created| of_siblings > Some(created))
        };
        let state = job.states.last().filter(is_passed_over).ok_or(Need::Allocs)?;
        let wait = waited(self.history, self.wait, state.submitted, &job.states)?;
        Ok(Some(describe_dispatch(self.history, job, *state, wait)))
    }
}

fn describe_dispatch<'h>(
    history: &'h History<'h>,
    job: &Job<'h>,
    state: Seen<'h, JobState>,
    wait: Watched,
) -> Finding<'h> {
    Finding::new(
        Severity::Error,
        Subject::job(job),
        format!("dispatched job {} has no evaluation and no allocation", job.id),
    )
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
