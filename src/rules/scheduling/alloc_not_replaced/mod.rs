mod counted;
mod system;

use nforensics_parsers::facts::JobKind;
use nforensics_parsers::time::{MINUTE, Nanos};
use rustc_hash::FxHashMap;

use super::standing::{has_work_ahead, is_stopped, job_arguments, judge_jobs, kind_of, last_index};
use super::waiting::Watch;
use crate::history::{History, Job};
use crate::model::Severity;
use crate::rules::{Answer, Finding, Limit, Need, Outcomes, Page, Rule, Subject, Threshold};
use nforensics_parsers::facts::launcher_id;

static WAIT: Threshold = Threshold {
    name: "wait",
    default: Limit::Duration(MINUTE),
    meaning: "How long a job must stay short, with nothing scheduled, when no policy explains it",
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
        "oom-killed",
        "node-heartbeat-missed",
    ],
    check,
};

struct Scene<'h> {
    history: &'h History<'h>,
    watch: Watch<'h>,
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
    let allocs_until = history.allocs.iter().filter_map(last_index).max();
    let scene = Scene { history, watch: Watch::new(history), wait: out.duration(&WAIT), allocs_until, launched_until };
    judge_jobs(history, out, Need::Allocs, |job| scene.judge(job));
}

impl<'h> Scene<'h> {
    fn judge(&self, job: &'h Job<'h>) -> Vec<Answer<'h>> {
        if job.states.last().is_some_and(|state| state.launcher) {
            return Vec::new();
        }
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
        let Some(state) = job.states.last() else { return Err(Need::Allocs) };
        let of_siblings = self.launched_until.get(&(job.namespace, launcher_id(job.id))).copied().flatten();
        let is_passed_over = job.id.contains("/dispatch-")
            && job.evals.is_empty()
            && state.status.as_deref() == Some("pending")
            && state.create_index.is_some_and(|created| of_siblings > Some(created));
        if !is_passed_over {
            return if job.evals.is_empty() || state.status.as_deref() == Some("running") {
                Err(Need::Allocs)
            } else {
                Ok(None)
            };
        }
        let wait = self.watch.at_least(self.wait, state.submitted, &job.states)?;
        let finding = Finding::new(
            Severity::Error,
            Subject::job(job),
            "the dispatched job has neither an evaluation nor an allocation",
        )
        .on_servers(self.history, state.submitted)
        .lasting_until(None)
        .impact("The dispatch was accepted, but the work will not run by itself.")
        .advice(format!("have it scheduled: nomad job eval {}", job_arguments(job.namespace, job.id)))
        .doubt("the evidence holds all evaluations of its kind")
        .doubt(wait.doubt)
        .sign("dispatched_without_eval", true)
        .record(state.submitted, [state.source], "still pending");
        Ok(Some(finding))
    }
}
