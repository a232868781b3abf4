//! Groups findings into problems: one for each independent root cause.
//!
//! Findings, streaks of failures and outages are linked to what they follow from. The steps run from the surest
//! explanation to the weakest, and an item keeps the first parent that it gets.

mod downs;
mod followers;
mod forest;
mod gather;
mod handovers;
mod ineligible;
mod machines;
mod missing;
mod needs;
mod places;
mod shared_data;
mod span;
mod streaks;
mod together;
mod versions;

use std::collections::BTreeMap;

use nforensics_parsers::facts::Needed;
use nforensics_parsers::time::{MINUTE, Nanos, SECOND, Time};
use rustc_hash::FxHashMap;

pub(crate) use self::forest::Via;
use self::forest::{Forest, Item};
pub(crate) use self::machines::{NODE_DOWN, component_of, node_blamed, wait_for_replacement};
pub(crate) use self::needs::STORM;
pub(crate) use self::places::{Contrast, Place};
pub(crate) use self::span::Span;
pub(crate) use self::streaks::{JobName, Streak, Way, count_jobs, job_of, node_of};
use self::streaks::{Runs, job_name};
pub(crate) use self::versions::Suspicion;
use super::{Explanation, Found, graph, reach};
use crate::catalog::{Origin, Scope};
use crate::history::{Alloc, Change, Changed, Dependency, History, Outage};
use crate::model::Severity;

pub(crate) const BLOCKED: &str = "placement-blocked";
pub(crate) const EXIT_UNHANDLED: &str = "task-exit-unhandled";
/// How long before an allocation's displacement the placement that it blocks can be dated. The servers stamp both.
pub(super) const BLOCKED_LEAD: Nanos = 5 * SECOND;

/// All that problems are made from.
pub(crate) struct Scene<'s, 'h> {
    pub history: &'h History<'h>,
    pub found: &'s [Found<'h>],
    pub outages: &'s [Outage<'h>],
    pub changes: Vec<Change<'h>>,
    pub dependencies: Vec<Dependency<'h>>,
    pub runs: Runs<'h>,
    /// The positions of the findings above `info`, by their job.
    alarms_of_job: FxHashMap<JobName<'h>, Vec<usize>>,
    changes_of_job: FxHashMap<JobName<'h>, Vec<usize>>,
    changes_of_node: FxHashMap<&'h str, Vec<usize>>,
}

/// What a problem is blamed on.
#[derive(Clone)]
pub(crate) enum Blame<'h> {
    /// What this finding and its first cause say.
    Finding(usize),
    /// The task of this streak.
    Task(usize, Suspicion),
    /// What the failing allocations have in common.
    Place(Contrast<'h>),
    /// Data that templates read. `None` if the evidence does not show which.
    Data(Option<(Needed, &'h str)>),
    /// Jobs that read this data fail alike, and nothing shows whether it changed.
    DataOrJobs(Needed, &'h str),
    /// Data that templates wait for.
    Missing(Needed, &'h str),
    /// This change is a job version that no longer registers the service.
    Withdrawal(usize, &'h str),
    /// These changes made the nodes that would fit ineligible.
    Ineligible(Vec<usize>),
    /// Something that many jobs need, and that the evidence does not show.
    Outside,
    /// This change: a drain, or the stop or update of a job that others need.
    Change(usize),
    /// This job took the room of others.
    Preemption(JobName<'h>),
    /// This outage of a job that others need. Its own cause is unknown.
    Outage(usize),
}

pub(crate) struct Problem<'h> {
    pub blame: Blame<'h>,
    /// Positions in the scene's lists.
    pub findings: Vec<usize>,
    pub streaks: Vec<usize>,
    pub outages: Vec<usize>,
    /// Those of its outages that went on because of another problem, and those that another began.
    pub handed_on: Vec<usize>,
    pub taken_over: Vec<usize>,
    /// The findings that show the root cause itself, and follow from nothing.
    pub roots: Vec<usize>,
    /// For each job that it reached through another: the dependency, and the job that provides it.
    pub reached: BTreeMap<JobName<'h>, (usize, usize)>,
    /// A link in it rests on more than a shared allocation or deployment.
    pub is_inferred: bool,
}

pub(crate) struct Problems<'h> {
    /// In no order that matters.
    pub all: Vec<Problem<'h>>,
    /// For each finding, the nearest one that it follows from.
    pub edges: Vec<Option<(usize, Via)>>,
}

/// The links so far, and the root causes that are no finding.
#[derive(Default)]
struct Links<'h> {
    forest: Forest,
    suspects: Vec<Blame<'h>>,
    suspect_of_change: FxHashMap<usize, Item>,
    /// The findings that report each streak, oldest first.
    findings_of_streak: FxHashMap<usize, Vec<usize>>,
}

impl<'h> Links<'h> {
    fn suspect(&mut self, blame: Blame<'h>) -> Item {
        self.suspects.push(blame);
        Item::Suspect(self.suspects.len() - 1)
    }

    fn suspect_change(&mut self, at: usize) -> Item {
        let suspect = self.suspect_of_change.get(&at).copied().unwrap_or_else(|| self.suspect(Blame::Change(at)));
        self.suspect_of_change.insert(at, suspect);
        suspect
    }
}

fn is_alarm((_, finding): &Found<'_>) -> bool {
    finding.severity > Severity::Info
}

/// Whether it says that tasks failed, and not how Nomad handled them.
pub(crate) fn is_about_failure((of, _): &Found<'_>) -> bool {
    of.row.map_or_else(|| reach::of(of.id).is_some_and(|reach| reach.of_allocs), |row| row.scope == Scope::Task)
}

/// Whether its fault reaches no further than its own job.
pub(crate) fn is_of_one_job(found: &Found<'_>) -> bool {
    machines::scope(found) == Scope::Task
}

impl<'s, 'h> Scene<'s, 'h> {
    pub fn new(history: &'h History<'h>, found: &'s [Found<'h>], outages: &'s [Outage<'h>]) -> Self {
        // Most runs have no finding, and should not pay for the comparison.
        let is_needed = found.iter().any(is_alarm);
        let reported = found.iter().filter(|found| is_alarm(found) && is_about_failure(found));
        let (runs, (changes, dependencies)) = rayon::join(
            || if is_needed { Runs::of(history, reported) } else { Runs::default() },
            || if is_needed { (history.changes(), history.dependencies()) } else { Default::default() },
        );
        let (alarms_of_job, changes_of_job, changes_of_node) = Default::default();
        let mut scene = Self {
            history,
            found,
            outages,
            changes,
            dependencies,
            runs,
            alarms_of_job,
            changes_of_job,
            changes_of_node,
        };
        for at in (0..found.len()).filter(|at| is_alarm(&found[*at])) {
            scene.job_of_finding(at).into_iter().for_each(|job| scene.alarms_of_job.entry(job).or_default().push(at));
        }
        for at in 0..scene.changes.len() {
            let Change { job, node_id, node_name, .. } = scene.changes[at];
            job.map(|job| scene.job(job))
                .into_iter()
                .for_each(|job| scene.changes_of_job.entry(job).or_default().push(at));
            node_id.or(node_name).into_iter().for_each(|node| scene.changes_of_node.entry(node).or_default().push(at));
        }
        scene
    }

    pub fn job(&self, position: usize) -> JobName<'h> {
        let job = &self.history.jobs[position];
        job_name(self.history, job.namespace, job.id)
    }

    pub fn job_of_finding(&self, at: usize) -> Option<JobName<'h>> {
        let subject = &self.found[at].1.subject;
        Some(job_name(self.history, subject.namespace, subject.job?))
    }

    /// Their positions, oldest first.
    pub fn changes_of_job(&self, job: JobName<'h>) -> &[usize] {
        self.changes_of_job.get(&job).map_or(&[], Vec::as_slice)
    }

    pub fn changes_of_node(&self, node: &str) -> &[usize] {
        self.changes_of_node.get(node).map_or(&[], Vec::as_slice)
    }

    /// The finding about a node that went down just before that time.
    pub fn node_down_at(&self, time: Time) -> Option<usize> {
        let is_near = |(_, down, _): &(_, Span, _)| Span::at(down.start).widened(downs::UNNOTICED, MINUTE).holds(time);
        machines::downs(self).find(is_near).map(|(.., finding)| finding)
    }

    /// The position of the last change that submitted this version.
    fn submission(&self, job: JobName<'h>, wanted: u64) -> Option<usize> {
        let is_it =
            |at: &usize| matches!(self.changes[*at].what, Changed::JobVersion { version, .. } if version == wanted);
        self.changes_of_job(job).iter().copied().rfind(is_it)
    }

    /// The position of the drain that moved an allocation.
    fn drain_of(&self, alloc: &Alloc<'h>) -> Option<usize> {
        // The write that marks it for migration leaves its time as it was.
        let moved = alloc.first_with(|state| state.transition.migrate).and(alloc.stop_order())?.time?;
        let last = self.changes_of_node(alloc.node_id?).iter().copied().rfind(|at| {
            let change = &self.changes[*at];
            let lag = if matches!(change.what, Changed::Drain { .. }) { -2 * SECOND } else { 30 * SECOND };
            change.time.is_some_and(|time| time.plus(lag) <= moved)
                && matches!(change.what, Changed::Drain { .. } | Changed::DrainDone | Changed::DrainCancelled)
        });
        last.filter(|at| matches!(self.changes[*at].what, Changed::Drain { .. }))
    }

    fn alarms(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.found.len()).filter(|at| is_alarm(&self.found[*at]))
    }

    fn span(&self, finding: usize) -> Option<Span> {
        Span::of(&self.found[finding].1)
    }

    /// The first cause of a streak's findings that says more than that the task failed.
    fn own_cause(&self, links: &Links<'h>, streak: usize) -> Option<&'s Explanation<'h>> {
        let causes = links.findings_of_streak.get(&streak)?.iter().flat_map(|at| &self.found[*at].0.causes);
        causes.into_iter().find(|cause| cause.record.origin != Origin::Stderr && !cause.is_only_exit())
    }

    /// Whether a streak is of plain exits, which no step has linked to a cause yet.
    fn is_unexplained_exit(&self, links: &Links<'h>, streak: usize) -> bool {
        links.forest.is_top(Item::Streak(streak))
            && matches!(self.runs.streaks[streak].way, Way::Exit(_))
            && self.own_cause(links, streak).is_none()
    }

    pub fn problems(&self) -> Problems<'h> {
        let mut links = Links::default();
        for (effect, edge) in graph::edges(self.found).into_iter().enumerate() {
            edge.into_iter()
                .for_each(|(cause, via)| _ = links.forest.link(Item::Finding(effect), Item::Finding(cause), via));
        }
        machines::link(self, &mut links);
        self.link_streaks(&mut links);
        missing::link(self, &mut links);
        needs::link(self, &mut links);
        places::link(self, &mut links);
        machines::link_like_errors(self, &mut links);
        versions::link(self, &mut links);
        shared_data::link(self, &mut links);
        together::link(self, &mut links);
        followers::link(self, &mut links);
        self.gather(&links)
    }

    /// A finding stands under its streak, unless it knows a deeper cause, under which the streak then stands.
    fn link_streaks(&self, links: &mut Links<'h>) {
        let mut alarms: Vec<_> = self.alarms().filter(|at| is_about_failure(&self.found[*at])).collect();
        alarms.sort_by_key(|at| (self.found[*at].1.subject.alloc.is_none(), self.found[*at].1.time));
        let streak_of = |at: usize| {
            let finding = &self.found[at].1;
            finding.concerned().find_map(|alloc| self.runs.streak_of(alloc, finding.subject.task, finding.time?))
        };
        let pairs: Vec<_> = alarms.into_iter().filter_map(|at| Some((at, streak_of(at)?.1))).collect();
        for (at, streak) in pairs.iter().copied() {
            links.findings_of_streak.entry(streak).or_default().push(at);
            let top = links.forest.top(Item::Finding(at));
            if let Item::Finding(top) = top
                && (machines::scope(&self.found[top]) != Scope::Task || !is_about_failure(&self.found[top]))
            {
                links.forest.link(Item::Streak(streak), Item::Finding(at), None);
            }
        }
        for (at, streak) in pairs {
            if machines::scope(&self.found[at]) == Scope::Task {
                links.forest.link(Item::Finding(at), Item::Streak(streak), None);
            }
        }
        // One exit is no alarm, so the harm that follows it comes from the restart that never came.
        for at in self.alarms().filter(|at| self.found[*at].0.id == EXIT_UNHANDLED) {
            if let Some((_, streak)) = streak_of(at).filter(|(_, it)| !links.findings_of_streak.contains_key(it)) {
                links.forest.link(Item::Streak(streak), Item::Finding(at), None);
            }
        }
    }
}
