pub(crate) mod obstacle;
mod spells;
mod wording;

use nforensics_parsers::facts::{
    AllocShape, ClientStatus, DeploymentStatus, EvalSnapshot, JobKind, PlacementFailure, launcher_id,
};
use nforensics_parsers::time::{DAY, MINUTE, Nanos, Time};
use rustc_hash::FxHashSet;

use crate::history::{Alloc, Deployment, Eval, History, Job, Seen, Watched};
use crate::rules::shared::{
    Detected, EVALS, Unjudged, Unseen, deployments_of, evals_of, has_status, is_live, is_stopped, is_triggered_by,
    judge_jobs, kind_of, last_deployment, runs_on_every_node, waited, was_drained,
};
use crate::rules::{Outcomes, Rule, Threshold};
use spells::{Spell, failure_of};
use wording::describe;

static WAIT: Threshold = Threshold::duration(
    "wait",
    MINUTE,
    "How long allocations may wait for a node before it is an error, or a warning once it is over",
);

pub(super) static RULE: Rule = Rule::new("placement-blocked", include_str!("page.md"), check)
    .thresholds(&[&WAIT])
    .caused_by(&["node-heartbeat-missed", "node-driver-unhealthy"]);

/// Allocations for which the scheduler found no node.
struct Unplaced<'h> {
    /// `None` for a paste that names no job, or a job of which nothing else is known.
    job: Option<&'h Job<'h>>,
    namespace: Option<&'h str>,
    job_id: Option<&'h str>,
    /// One for each group; never empty.
    failures: Seen<'h, Vec<PlacementFailure>>,
    course: Course<'h>,
    /// The deployment that it held up.
    deployment: Option<&'h Deployment<'h>>,
    /// Batch work that waits for room while other allocations of it get their turn.
    is_queue: bool,
    /// Those that ended and wait for a replacement.
    unreplaced: Vec<&'h Alloc<'h>>,
}

enum Course<'h> {
    /// An evaluation is blocked when the evidence ends. `wait` is set once that has lasted for [`WAIT`].
    Waiting {
        spell: Spell<'h>,
        wait: Option<Watched>,
    },
    Ended {
        spell: Spell<'h>,
        length: Nanos,
    },
    /// `nomad job status` shows it, and does not say since when.
    InStatus,
    /// One evaluation shows it, and nothing shows what came after.
    SeenOnce,
    /// `nomad job plan` foresees it.
    DryRun,
    /// A system job's constraints exclude every node. No evaluation waits, and Nomad reports success.
    Nowhere,
    /// A system job was submitted again and reported a failure, although this allocation runs.
    Spurious {
        running: &'h Alloc<'h>,
    },
}

struct Scene<'h> {
    history: &'h History<'h>,
    wait: Nanos,
    /// The jobs, or their launchers, that have had an allocation.
    served: FxHashSet<(Option<&'h str>, &'h str)>,
    /// The evidence has a list of allocations, so a job that has none in it has none.
    lists_allocs: bool,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let scene = Scene::new(history, out.duration(&WAIT));
    let is_jobless = |eval: &&Eval<'_>| eval.latest().job.is_none();
    let jobless = history.evals.iter().filter(is_jobless).filter_map(failure_of);
    for eval in jobless.chain(history.nameless_evals.iter().copied()) {
        out.conclude([Ok(scene.detect_in_paste(eval))], |unplaced| describe(history, &unplaced));
    }
    judge_jobs(history, out, EVALS, |job| vec![scene.detect(job)], |_, unplaced| describe(history, &unplaced));
}

/// What finds no node when the evidence ends, and since when.
pub(crate) fn unplaced_now<'h>(
    history: &'h History<'h>,
    job: &'h Job<'h>,
) -> Option<(Seen<'h, Vec<PlacementFailure>>, Option<Time>)> {
    let unplaced = Scene::new(history, DAY).detect(job).ok()??;
    match unplaced.course {
        Course::Waiting { spell, .. } => Some((unplaced.failures, spell.since)),
        Course::InStatus | Course::SeenOnce | Course::Nowhere => Some((unplaced.failures, unplaced.failures.time)),
        Course::Ended { .. } | Course::DryRun | Course::Spurious { .. } => None,
    }
}

impl<'h> Scene<'h> {
    fn new(history: &'h History<'h>, wait: Nanos) -> Self {
        let served =
            history.jobs.iter().filter(|job| !job.allocs.is_empty()).map(|job| (job.namespace, launcher_id(job.id)));
        let is_listed = |alloc: &Alloc<'_>| alloc.revisions.iter().any(|revision| revision.shape == AllocShape::Stub);
        Self { history, wait, served: served.collect(), lists_allocs: history.allocs.iter().any(is_listed) }
    }

    fn detect(&self, job: &'h Job<'h>) -> Detected<'h, Unplaced<'h>> {
        let history = self.history;
        let kind = kind_of(history, job);
        let stopped = is_stopped(history, job);
        let spells = spells::of_job(history, job);
        let had_spell = !spells.is_empty();
        let mut real = spells.into_iter().rev().filter(|spell| is_real(kind, &spell.failure.placement_failures));
        if let Some(unplaced) = real.find_map(|spell| self.of_spell(job, spell, stopped)) {
            return Ok(Some(unplaced));
        }
        // A job that was stopped waits for nothing.
        if stopped {
            return Ok(None);
        }
        let has_dated_evals = evals_of(history, job).any(|eval| eval.index.is_some());
        let found = (self.of_status(job).filter(|_| !has_dated_evals))
            .or_else(|| self.of_last_eval(job).filter(|_| !had_spell))
            .or_else(|| self.of_system_job(job));
        if found.is_some() {
            return Ok(found);
        }
        let is_unexplained =
            |eval: Seen<'h, EvalSnapshot>| has_status(&eval, "blocked") && is_triggered_by(&eval, "queued-allocs");
        // An evaluation is blocked, and the record that says why is missing.
        if !had_spell && evals_of(history, job).any(is_unexplained) {
            return Err(Unjudged(EVALS));
        }
        // A system job that fits no node has nothing queued either.
        let queues_nothing =
            has_none_queued(job) && !(kind == Some(JobKind::System) && is_known_to_place_none(history, job));
        let is_launcher = job.states.last().is_some_and(|state| state.launcher);
        if has_dated_evals || queues_nothing || is_launcher {
            return Ok(None);
        }
        // Without the job's summary, nothing hints that an allocation waits.
        Err(if job.states.iter().all(|state| state.queued.is_empty()) { Unseen(EVALS) } else { Unjudged(EVALS) })
    }

    fn of_spell(&self, job: &'h Job<'h>, spell: Spell<'h>, stopped: bool) -> Option<Unplaced<'h>> {
        let (failures, deployment) = (failures_of(spell.failure), self.held_up(job, &spell));
        let course = match spell.end {
            Some(end) => {
                // A short wait is usual, as when a node is replaced.
                let length = end.time?.since(spell.since?).filter(|length| length.at_least >= self.wait)?;
                Course::Ended { spell, length: length.nanos }
            }
            // Old releases leave the evaluation of a stopped job blocked.
            None if stopped => return None,
            None => {
                let wait = waited(self.history, self.wait, spell.since, &spell.blocked.revisions).ok();
                Course::Waiting { spell, wait }
            }
        };
        Some(Unplaced { deployment, ..self.unplaced(job, failures, course) })
    }

    fn of_status(&self, job: &'h Job<'h>) -> Option<Unplaced<'h>> {
        let state = job.states.last().filter(|state| is_real(kind_of(self.history, job), &state.placement_failures))?;
        // Some releases print the section for the blocked evaluation of another job, whose id starts with this one's.
        if has_none_queued(job) {
            return None;
        }
        Some(self.unplaced(job, state.part(&state.value.placement_failures, state.source.cite), Course::InStatus))
    }

    fn of_last_eval(&self, job: &'h Job<'h>) -> Option<Unplaced<'h>> {
        let eval = failure_of(&self.history.evals[*job.evals.last()?])?;
        let is_later = |alloc: &Alloc<'_>| match alloc.create_index.zip(eval.index) {
            Some((created, failed)) => created > failed,
            None => alloc.latest().is_some(),
        };
        // The rest was placed by an evaluation that the evidence lacks.
        if has_none_queued(job) || self.history.allocs_at(&job.allocs).any(is_later) {
            return None;
        }
        is_real(kind_of(self.history, job), &eval.placement_failures)
            .then(|| self.unplaced(job, failures_of(eval), Course::SeenOnce))
    }

    /// The last submission of a system job, if only constraints made it report a failure.
    fn of_system_job(&self, job: &'h Job<'h>) -> Option<Unplaced<'h>> {
        kind_of(self.history, job).filter(|kind| runs_on_every_node(Some(*kind)))?;
        let mut evals = job.evals.iter().map(|at| &self.history.evals[*at]);
        let submitted = evals.rfind(|eval| is_triggered_by(&eval.latest(), "job-register"))?;
        let eval = failure_of(submitted)?;
        let failure = eval.placement_failures.first().filter(|failure| !failure.filtered.is_empty())?;
        let mut of_group = self.history.allocs_at(&job.allocs).filter(|alloc| alloc.group == Some(&failure.group));
        if let Some(running) = of_group.clone().find(|alloc| is_live(alloc) && alloc.create_index < eval.create_index) {
            return Some(self.unplaced(job, failures_of(eval), Course::Spurious { running }));
        }
        // A node that fits has joined since.
        if of_group.any(|alloc| is_live(alloc) || alloc.create_index > eval.create_index) {
            return None;
        }
        // Without its allocations, a job that was submitted again may run where it did before.
        let created = job.states.last().and_then(|state| state.create_index).zip(eval.create_index);
        let is_first_submission = created.is_some_and(|(job, eval)| eval.abs_diff(job) <= 1);
        (self.lists_allocs || is_first_submission || is_known_to_place_none(self.history, job))
            .then(|| self.unplaced(job, failures_of(eval), Course::Nowhere))
    }

    /// An evaluation of which a paste has lost the id or the job.
    fn detect_in_paste(&self, eval: Seen<'h, EvalSnapshot>) -> Option<Unplaced<'h>> {
        let (namespace, job_id) = (eval.value.namespace.as_deref(), eval.value.job.as_deref());
        let job = job_id.and_then(|id| self.history.job(namespace, id));
        if !is_real(eval.scheduler.as_deref().and_then(JobKind::parse), &eval.placement_failures) {
            return None;
        }
        // The job's own evaluations show what became of it: a pipeline plans, and then runs.
        let tells_more = |other: Seen<'_, EvalSnapshot>| {
            let is_further_down =
                other.source.same_input(&eval.source) && other.source.cite.line > eval.source.cite.line;
            is_further_down || other.index.is_some() && !eval.is_dry_run()
        };
        if job.is_some_and(|job| evals_of(self.history, job).any(tells_more)) {
            return None;
        }
        Some(Unplaced {
            job,
            namespace: job.map_or(namespace, |job| job.namespace),
            job_id,
            failures: failures_of(eval),
            course: if eval.is_dry_run() { Course::DryRun } else { Course::SeenOnce },
            deployment: None,
            is_queue: false,
            unreplaced: Vec::new(),
        })
    }

    fn unplaced(
        &self,
        job: &'h Job<'h>,
        failures: Seen<'h, Vec<PlacementFailure>>,
        course: Course<'h>,
    ) -> Unplaced<'h> {
        let is_queue = job.kind().is_some_and(JobKind::runs_to_completion)
            && failures.iter().all(|failure| !failure.exhausted.is_empty())
            && self.served.contains(&(job.namespace, launcher_id(job.id)));
        let is_unreplaced = |alloc: &&Alloc<'_>| {
            let has_failed = matches!(alloc.client_status(), Some(ClientStatus::Failed | ClientStatus::Lost));
            alloc.replaced_by.is_none()
                && (has_failed || was_drained(alloc) || alloc.evicted_by.is_some())
                && failures.iter().any(|failure| alloc.group == Some(&failure.group))
        };
        Unplaced {
            job: Some(job),
            namespace: job.namespace,
            job_id: Some(job.id),
            unreplaced: self.history.allocs_at(&job.allocs).filter(is_unreplaced).collect(),
            failures,
            course,
            deployment: None,
            is_queue,
        }
    }

    /// The deployment that could not place its allocations during a spell.
    fn held_up(&self, job: &'h Job<'h>, spell: &Spell<'h>) -> Option<&'h Deployment<'h>> {
        let ended = spell.end.and_then(|end| end.index).unwrap_or(u64::MAX);
        deployments_of(self.history, job).rfind(|deployment| deployment.create_index <= Some(ended)).filter(
            |deployment| {
                let latest = deployment.latest();
                let had_ended = latest.status.is_terminal() && latest.index < spell.blocked.latest().create_index;
                let outlasted_it = spell.end.is_some() && !(latest.status.is_terminal() && latest.index <= Some(ended));
                latest.status != DeploymentStatus::Successful && !had_ended && !outlasted_it
            },
        )
    }
}

fn failures_of(eval: Seen<'_, EvalSnapshot>) -> Seen<'_, Vec<PlacementFailure>> {
    eval.part(&eval.value.placement_failures, eval.source.cite)
}

/// A system job is meant to leave out the nodes that its constraints exclude.
fn is_real(kind: Option<JobKind>, failures: &[PlacementFailure]) -> bool {
    failures.iter().any(|failure| !runs_on_every_node(kind) || !failure.exhausted.is_empty())
}

fn has_none_queued(job: &Job<'_>) -> bool {
    job.states
        .last()
        .is_some_and(|state| !state.queued.is_empty() && state.queued.iter().all(|(_, waiting)| *waiting == 0))
}

/// The job has no allocation, and its last deployment wanted none.
fn is_known_to_place_none(history: &History<'_>, job: &Job<'_>) -> bool {
    let groups = last_deployment(history, job).map_or(&[][..], |last| &last.latest().value.groups);
    job.allocs.is_empty() && !groups.is_empty() && groups.iter().all(|group| group.desired == 0)
}
