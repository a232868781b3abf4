//! Problems, as a report has them.

mod acts;
mod blame;
mod contrast;
mod data;
mod effects;
mod extent;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use self::blame::Verdict;
use super::{changes, masked};
use crate::analysis::Case;
use crate::diagnosis::problems::{self, Blame, JobName, Scene, Streak, Suspicion, job_of};
use crate::model::{Change, Confidence, Finding, Problem, Severity, Timestamp};
use crate::rules::Subject;
use crate::words::{capitalized, count, shell_word};

/// The problems that hold a finding which is shown. Their findings and outages are positions in the scene.
pub(super) struct Told {
    pub problems: Vec<Problem>,
    pub changes: Vec<Change>,
    pub unaffected_jobs: Vec<String>,
    /// By the position of a finding in the scene.
    pub corrections: BTreeMap<usize, Correction>,
}

/// What a problem knows better than a finding, which sees only its own subject.
pub(super) enum Correction {
    /// Its job is not at fault. This is what to do instead.
    Innocent(String),
    /// Its job version is at fault, and changed these fields.
    Changed(Vec<String>),
}

impl Correction {
    pub fn apply(&self, finding: &mut Finding) {
        match self {
            Self::Innocent(action) => {
                finding.advice = format!("the job is probably not at fault, so fix the cause first. {action}");
                finding.changed_fields.clear();
                finding.causes.retain(|cause| cause.id != crate::catalog::EXIT_ID);
            }
            Self::Changed(fields) => finding.changed_fields.clone_from(fields),
        }
    }
}

/// One problem with all that its words are made from.
#[derive(Clone, Copy)]
struct Telling<'t, 'h> {
    case: &'t Case<'h>,
    scene: &'t Scene<'t, 'h>,
    problem: &'t problems::Problem<'h>,
}

pub(super) fn tell<'h>(
    case: &Case<'h>,
    scene: &Scene<'_, 'h>,
    all: &[problems::Problem<'h>],
    is_shown: &[bool],
) -> Told {
    let mut hurt = BTreeSet::from_iter(scene.runs.streaks.iter().filter_map(|streak| streak.work.job()));
    hurt.extend(scene.outages.iter().map(|outage| scene.job(outage.job)));
    let (mut ranked, mut corrections) = (Vec::new(), BTreeMap::new());
    for problem in all {
        let telling = Telling { case, scene, problem };
        let jobs = telling.hurt_jobs();
        hurt.extend(jobs.keys().copied().chain(telling.acting_job()));
        if problem.findings.iter().any(|at| is_shown[*at]) {
            let (told, down) = telling.describe(&jobs);
            corrections.extend(telling.corrections(&told));
            let is_bad = told.severity >= Severity::Error || down > 0;
            let harm = (told.severity == Severity::Critical, is_bad, jobs.len(), down, told.ongoing);
            ranked.push(((Reverse(harm), told.start.is_none(), told.start, problem.findings[0]), told));
        }
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    let mut problems: Vec<_> = ranked.into_iter().zip(1..).map(|((_, told), id)| Problem { id, ..told }).collect();
    problems.retain(|problem| case.options.only_problem.is_none_or(|id| id == problem.id));
    let used = Vec::from_iter(BTreeSet::from_iter(problems.iter().flat_map(|problem| problem.changes.clone())));
    for at in problems.iter_mut().flat_map(|problem| &mut problem.changes) {
        *at = used.partition_point(|known| known < at);
    }
    let changes = used.iter().map(|at| changes::change(case, &scene.changes[*at])).collect();
    Told { problems, changes, unaffected_jobs: unaffected(case, &hurt), corrections }
}

/// Only the servers' records show that nothing happened to a job: a log says nothing of a lost allocation.
fn unaffected<'h>(case: &Case<'h>, hurt: &BTreeSet<JobName<'h>>) -> Vec<String> {
    let history = case.history;
    let seen = history.jobs.iter().filter(|job| case.filter.names(&Subject::job(job))).filter_map(|job| {
        let mut allocs = history.allocs_at(&job.allocs);
        job_of(history, allocs.find(|alloc| !alloc.revisions.is_empty() && alloc.shows_task_events())?)
    });
    // A job of another namespace may have the same id.
    let mut hurt: BTreeSet<_> = hurt.iter().map(|(_, id)| *id).collect();
    let in_doubt = history.allocs.iter().filter(|alloc| history.replaces_unseen(alloc));
    hurt.extend(in_doubt.filter_map(|alloc| Some(job_of(history, alloc)?.1)));
    let ids: BTreeSet<_> = seen.map(|(_, id)| id).filter(|id| !hurt.contains(id)).collect();
    ids.into_iter().map(Into::into).collect()
}

impl<'t, 'h> Telling<'t, 'h> {
    /// With the number of jobs that it took down.
    fn describe(self, jobs: &effects::Hurt<'h>) -> (Problem, usize) {
        let Verdict { what, cause, compared, undecided, action, is_proven } = self.verdict();
        let is_down = |toll: &effects::Toll| self.was_down(toll);
        // The headline of a job's own fault has named that job.
        let is_other = |job: &JobName<'h>| cause.as_ref().and_then(|cause| cause.job.as_deref()) != Some(job.1);
        let others: Vec<_> = jobs.iter().filter(|(job, _)| is_other(job)).collect();
        let down: Vec<_> = others.iter().filter(|(_, toll)| is_down(toll)).collect();
        let more = if others.len() < jobs.len() { "more job" } else { "job" };
        let named =
            |jobs: &[&JobName<'h>]| if let [job] = jobs { format!("job {}", job.1) } else { count(jobs.len(), more) };
        let harm = match (&others[..], &down[..]) {
            ([], _) => None,
            ([(job, _)], _) if what.contains(&format!("job {}", job.1)) => None,
            (_, []) if what.starts_with(&count(others.len(), "job")) => None,
            _ if down.len() == others.len() && what.starts_with(&count(down.len(), "job")) => {
                Some("took them down".into())
            }
            (_, []) => Some(format!("hurt {}", named(&Vec::from_iter(others.iter().map(|(job, _)| *job))))),
            (_, down) => Some(format!("took {} down", named(&Vec::from_iter(down.iter().map(|(job, _)| *job))))),
        };
        let headline = match harm {
            Some(harm) if what.ends_with(blame::WENT_DOWN) => format!("{what} and {harm}"),
            Some(harm) => format!("{}. That {harm}", what.trim_end_matches('.')),
            None => what,
        };
        let extent = self.extent();
        let findings = &self.problem.findings;
        let problem = Problem {
            id: 0,
            headline: masked(&headline),
            severity: findings.iter().map(|at| self.scene.found[*at].1.severity).max().unwrap_or(Severity::Warning),
            confidence: if is_proven && !self.problem.is_inferred { Confidence::Proven } else { Confidence::Likely },
            start: extent.start.map(Timestamp),
            end: extent.end.map(Timestamp),
            ongoing: extent.ongoing,
            jobs: BTreeSet::from_iter(jobs.keys().map(|(_, id)| *id)).into_iter().map(Into::into).collect(),
            effects: self.effects(jobs),
            changes: self.changes(jobs, cause.as_ref(), &extent),
            cause,
            compared,
            undecided,
            action: masked(&capitalized(&action)),
            findings: findings.clone(),
            incidents: Vec::new(),
        };
        (problem, jobs.values().filter(|toll| is_down(toll)).count())
    }

    fn corrections(self, told: &Problem) -> Vec<(usize, Correction)> {
        let Self { scene, problem, .. } = self;
        let blamed = if let Blame::Task(at, Suspicion::Version { .. }) = problem.blame {
            Some(&scene.runs.streaks[at])
        } else {
            None
        };
        let fields = blamed.and_then(|streak| scene.fields_changed_for(streak));
        let correction = |at: usize| {
            let (of, finding) = &scene.found[at];
            let job = scene.job_of_finding(at);
            let is_reached = job.is_some_and(|job| problem.reached.contains_key(&job));
            if problems::is_about_failure(&scene.found[at]) && (is_reached || self.clears_jobs()) {
                return Some(Correction::Innocent(told.action.clone()));
            }
            let is_of_version =
                blamed.is_some_and(|it| (it.work.job(), it.version) == (job, finding.subject.job_version));
            fields.filter(|_| is_of_version && of.row.is_none()).map(|fields| Correction::Changed(fields.into()))
        };
        problem.findings.iter().filter_map(|at| Some((*at, correction(*at)?))).collect()
    }

    /// The streaks that the root cause hit directly, and not through another job.
    fn root_streaks(self) -> impl Iterator<Item = &'t Streak<'h>> + Clone {
        let Self { scene, problem, .. } = self;
        let all = problem.streaks.iter().map(|at| &scene.runs.streaks[*at]);
        all.filter(|streak| streak.work.job().is_none_or(|job| !problem.reached.contains_key(&job)))
    }

    /// The job whose start or stop hurt others.
    fn acting_job(self) -> Option<JobName<'h>> {
        match self.problem.blame {
            Blame::Preemption(job) => Some(job),
            Blame::Change(at) | Blame::Withdrawal(at, _) => self.scene.changes[at].job.map(|job| self.scene.job(job)),
            _ => None,
        }
    }

    /// Whether the blame says that the failing jobs are not at fault.
    fn clears_jobs(self) -> bool {
        match &self.problem.blame {
            Blame::Place(contrast) => contrast.is_compared,
            Blame::Data(data) => data.is_some(),
            Blame::Missing(..) => true,
            _ => false,
        }
    }
}

/// `-namespace shop web`, for a command.
fn job_arguments((namespace, id): JobName<'_>) -> String {
    let namespace = namespace.filter(|namespace| *namespace != "default");
    namespace.map_or_else(String::new, |namespace| format!("-namespace {} ", shell_word(namespace))) + &shell_word(id)
}
