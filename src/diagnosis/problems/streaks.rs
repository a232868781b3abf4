//! Which allocations failed and in what way, and which ran well. Blame compares the two.
//!
//! A task's own output plays no part here: facts files lack it, and must give the same problems.

use std::collections::BTreeSet;

use nforensics_parsers::facts::{KnownEvent, Needed, Role, launcher_id};
use nforensics_parsers::time::{MINUTE, Nanos, SECOND, Time};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::span::{Span, bursts};
use crate::diagnosis::{Found, records};
use crate::history::{Agent, Alloc, Event, History, Outage, Run, Source, Task, Trigger};

/// A task that ran this long has come up.
const UP: Nanos = 5 * SECOND;
/// Like failures that are further apart may have different causes.
pub(super) const LULL: Nanos = 10 * MINUTE;

/// A namespace and a job. A dispatched or periodic job counts as its parent.
pub(crate) type JobName<'h> = (Option<&'h str>, &'h str);

pub(crate) fn job_name<'h>(history: &'h History<'h>, namespace: Option<&'h str>, id: &'h str) -> JobName<'h> {
    (history.job(namespace, id).map_or(namespace, |job| job.namespace), launcher_id(id))
}

pub(crate) fn job_of<'h>(history: &'h History<'h>, alloc: &'h Alloc<'h>) -> Option<JobName<'h>> {
    Some(job_name(history, alloc.namespace, alloc.job_id?))
}

/// The id of an allocation's node, or else what it is called.
pub(crate) fn node_of<'h>(history: &'h History<'h>, alloc: &Alloc<'h>) -> Option<&'h str> {
    alloc.node_id.or(alloc.node_name).or(alloc.agent.map(|at| history.agents[at].name))
}

/// What a template reads. Only a variable has a namespace.
pub(super) type Data<'h> = (Option<&'h str>, Needed, &'h str);

/// Allocations that run the same thing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Work<'h> {
    Group(JobName<'h>, Option<&'h str>),
    /// A log names only the task, and two jobs can use one name.
    Task(Option<&'h str>),
}

impl<'h> Work<'h> {
    fn of(history: &'h History<'h>, alloc: &'h Alloc<'h>, task: Option<&'h str>) -> Self {
        job_of(history, alloc).map_or(Self::Task(task), |job| Self::Group(job, alloc.group))
    }

    pub fn job(self) -> Option<JobName<'h>> {
        if let Self::Group(job, _) = self { Some(job) } else { None }
    }

    pub(super) fn data(self, kind: Needed, name: &'h str) -> Data<'h> {
        (self.job().and_then(|(namespace, _)| namespace).filter(|_| kind == Needed::Variable), kind, name)
    }

    /// One value for all the groups of a job.
    pub fn owner(self) -> Self {
        self.job().map_or(self, |job| Self::Group(job, None))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Way<'h> {
    Exit(Option<i64>),
    OutOfMemory,
    Start(KnownEvent),
    Check,
    Unhealthy,
    /// Only the rule of this id knows how.
    Rule(&'h str),
}

#[derive(Clone, Copy)]
pub(crate) struct Failure<'h> {
    pub alloc: &'h Alloc<'h>,
    task: Option<&'h str>,
    way: Way<'h>,
    pub time: Time,
    pub source: Source<'h>,
    /// How long the process ran.
    pub ran_for: Nanos,
    /// The run before this one was up, and a template restarted it.
    pub follows_template: bool,
    /// It, or an earlier run, had come up.
    pub was_up: bool,
}

impl Failure<'_> {
    /// The end of what the servers' records or its client's log show of its allocation.
    pub fn seen_until(&self, history: &History<'_>) -> Option<Time> {
        history.alloc_observed_until(self.alloc).max(history.alloc_logged_until(self.alloc))
    }
}

/// Like failures of one task in one job version.
pub(crate) struct Streak<'h> {
    pub work: Work<'h>,
    pub task: Option<&'h str>,
    pub version: Option<u64>,
    pub way: Way<'h>,
    /// Oldest first; never empty.
    pub failures: Vec<Failure<'h>>,
    /// Sorted.
    pub nodes: Vec<&'h str>,
    /// How many allocations failed.
    pub allocs: usize,
}

impl<'h> Streak<'h> {
    pub fn first(&self) -> &Failure<'h> {
        &self.failures[0]
    }

    pub fn span(&self) -> Span {
        Span { start: self.first().time, end: self.failures.last().map(|last| last.time) }
    }

    /// The start of the run that followed its last failure, if that one stayed up.
    pub fn recovery(&self, history: &History<'h>) -> Option<Time> {
        let last = self.failures.last()?;
        let task = last.alloc.tasks.iter().find(|task| task.name == self.task)?;
        let next = task.runs().filter_map(|run| Some((run.start?.time?, run))).find(|(start, _)| *start > last.time);
        let (start, _) = next.filter(|(_, run)| run.end().is_none())?;
        start.plus(UP + last.ran_for).surely_before(last.seen_until(history)?).then_some(start)
    }

    /// Whether it may have begun sooner: the API keeps only the last events of a task.
    pub fn may_be_older(&self) -> bool {
        self.task_with_lost_runs().is_some()
    }

    fn task_with_lost_runs(&self) -> Option<&'h Task<'h>> {
        self.first().alloc.tasks.iter().find(|task| task.name == self.task && task.misses_runs())
    }

    /// Its first failure, moved back by the restarts that Nomad has forgotten, at the pace of the known ones.
    pub fn likely_start(&self) -> Option<Time> {
        let first = self.first();
        let Some(task) = self.task_with_lost_runs() else {
            return Some(first.time);
        };
        let own = Vec::from_iter(self.failures.iter().filter(|failure| std::ptr::eq(failure.alloc, first.alloc)));
        let pace = own.last()?.time.since(first.time)?.nanos.checked_div(own.len() as Nanos - 1)?;
        let forgotten = Nanos::try_from(task.stated_restarts().saturating_sub(own.len())).ok()?;
        Some(first.time.plus(-pace.checked_mul(forgotten)?))
    }

    /// Whether it began with a restart by a template. A new allocation may fail a moment sooner.
    pub fn follows_template(&self) -> bool {
        let opening = Span::at(self.first().time).widened(0, UP);
        self.failures.iter().take_while(|failure| opening.holds(failure.time)).any(|failure| failure.follows_template)
    }
}

/// How many jobs they belong to.
pub(crate) fn count_jobs<'s, 'h: 's>(streaks: impl IntoIterator<Item = &'s Streak<'h>>) -> usize {
    BTreeSet::from_iter(streaks.into_iter().map(|streak| streak.work.owner())).len()
}

/// An allocation that came up and never failed.
pub(crate) struct Sound<'h> {
    pub alloc: &'h Alloc<'h>,
    /// From its last start to its end, or to the end of what is known of it.
    pub span: Span,
    /// `Nanos::MAX` if it finished its work.
    ran_for: Nanos,
}

#[derive(Default)]
pub(crate) struct Runs<'h> {
    /// By work, and then oldest first.
    pub streaks: Vec<Streak<'h>>,
    /// By their last start.
    pub sound: Vec<Sound<'h>>,
    /// The time at which each streak began, in order.
    beginnings: Vec<(Time, usize)>,
    sound_of_work: FxHashMap<Work<'h>, Vec<usize>>,
    sound_on_node: FxHashMap<&'h str, Vec<usize>>,
    /// The time and the streak of each failure, by the address of its allocation.
    of_alloc: FxHashMap<usize, Vec<(Time, usize)>>,
}

pub(super) fn address(alloc: &Alloc<'_>) -> usize {
    std::ptr::from_ref(alloc).addr()
}

impl<'h> Runs<'h> {
    /// `reported` are the findings that say that an allocation failed.
    pub(super) fn of<'f>(history: &'h History<'h>, reported: impl Iterator<Item = &'f Found<'h>>) -> Self
    where
        'h: 'f,
    {
        let mut by_rule: Vec<_> = reported.filter_map(reported_failure).collect();
        // Of one allocation's, the earliest is entered last and stays.
        by_rule.sort_by_key(|failure| std::cmp::Reverse(failure.time));
        let by_rule: FxHashMap<_, _> = by_rule.into_iter().map(|failure| (address(failure.alloc), failure)).collect();
        // A quiet log ends with its last line, but logs are usually saved together.
        let logs_end = history.agents.iter().filter_map(Agent::logged_until).max();
        let judge = |alloc: &'h Alloc<'h>| {
            let mut failures: Vec<_> = alloc.tasks.iter().flat_map(|task| failures_of(alloc, task)).collect();
            if failures.is_empty() {
                failures.extend(by_rule.get(&address(alloc)).copied().or_else(|| unhealthy(alloc)));
            }
            (failures.is_empty().then(|| sound(history, alloc, logs_end)).flatten(), failures)
        };
        let (sound, failures): (Vec<_>, Vec<_>) = history.allocs.par_iter().map(judge).unzip();
        let mut sound: Vec<_> = sound.into_iter().flatten().collect();
        sound.sort_by_key(|sound| sound.span.start);
        let streaks = streaks(history, failures.into_iter().flatten());

        let mut runs = Self { streaks, sound, ..Self::default() };
        for (at, Sound { alloc, .. }) in runs.sound.iter().enumerate() {
            let named = if alloc.job_id.is_some() { 1 } else { usize::MAX };
            for task in alloc.tasks.iter().take(named) {
                runs.sound_of_work.entry(Work::of(history, alloc, task.name)).or_default().push(at);
            }
            node_of(history, alloc).into_iter().for_each(|node| runs.sound_on_node.entry(node).or_default().push(at));
        }
        for (at, streak) in runs.streaks.iter().enumerate() {
            runs.beginnings.push((streak.first().time, at));
            for failure in &streak.failures {
                runs.of_alloc.entry(address(failure.alloc)).or_default().push((failure.time, at));
            }
        }
        runs.beginnings.sort_unstable();
        runs
    }

    pub(super) fn begun_near(&self, time: Time, slack: Nanos) -> impl Iterator<Item = usize> {
        let span = Span::at(time).widened(slack, slack);
        let later = &self.beginnings[self.beginnings.partition_point(|(began, _)| *began < span.start)..];
        later.iter().take_while(move |(began, _)| span.holds(*began)).map(|(_, at)| *at)
    }

    /// The streak of the allocation's failure that is nearest to a time.
    pub(super) fn streak_of(&self, alloc: &Alloc<'_>, task: Option<&str>, time: Time) -> Option<(Time, usize)> {
        let distance = |(failed, at): &(Time, usize)| {
            (task.is_some() && self.streaks[*at].task != task, (failed.nanos - time.nanos).abs())
        };
        self.of_alloc.get(&address(alloc))?.iter().copied().min_by_key(distance)
    }

    /// The time and the streak of each failure in an outage.
    pub(super) fn failures_in(&self, history: &History<'h>, outage: &Outage<'h>) -> Vec<(Time, usize)> {
        let span = Span { start: outage.start, end: outage.end };
        let failures = history.allocs_at(&outage.allocs).filter_map(|alloc| self.of_alloc.get(&address(alloc)));
        failures.flatten().copied().filter(|(time, _)| span.holds(*time)).collect()
    }

    pub fn sound_on(&self, node: &str) -> impl Iterator<Item = &Sound<'h>> {
        self.sound_on_node.get(node).into_iter().flatten().map(|at| &self.sound[*at])
    }

    /// The allocations of its work that outlived every one of its failing runs. A younger one may yet fail too.
    pub fn peers(&self, streak: &Streak<'h>) -> impl Iterator<Item = &Sound<'h>> + Clone {
        let longest = streak.failures.iter().map(|failure| failure.ran_for).max().unwrap_or(0).min(LULL);
        let version = streak.version;
        let all = self.sound_of_work.get(&streak.work).into_iter().flatten().map(|at| &self.sound[*at]);
        all.filter(move |sound| sound.ran_for > longest || sound.alloc.job_version != version)
    }

    /// Whether its work ran well before, so that something must have changed.
    pub(super) fn was_well(&self, streak: &Streak<'h>) -> bool {
        streak.first().was_up || self.peers(streak).any(|sound| sound.span.start < streak.first().time)
    }
}

fn streaks<'h>(history: &'h History<'h>, failures: impl Iterator<Item = Failure<'h>>) -> Vec<Streak<'h>> {
    let keyed = failures.map(|failure| {
        let Failure { alloc, task, way, time, .. } = failure;
        ((Work::of(history, alloc, task), task, alloc.job_version, way), Some(Span::at(time)), failure)
    });
    let streak = |failures: &[Failure<'h>]| {
        let Failure { alloc, task, way, .. } = failures[0];
        let mut nodes: Vec<_> = failures.iter().filter_map(|failure| node_of(history, failure.alloc)).collect();
        let mut allocs: Vec<_> = failures.iter().map(|failure| address(failure.alloc)).collect();
        nodes.sort_unstable();
        nodes.dedup();
        allocs.sort_unstable();
        allocs.dedup();
        let (work, version) = (Work::of(history, alloc, task), alloc.job_version);
        Streak { work, task, version, way, failures: failures.into(), nodes, allocs: allocs.len() }
    };
    // A task that had recovered and fails when its template changes has a new reason.
    let goes_on = |before: &Failure<'h>, next: &Failure<'h>| {
        !next.follows_template || Span::at(before.time).widened(0, 3 * UP).holds(next.time)
    };
    bursts(keyed.collect(), LULL).iter().flat_map(|alike| alike.chunk_by(goes_on)).map(streak).collect()
}

fn length(run: &Run<'_>) -> Option<Nanos> {
    Some(run.end()?.time?.since(run.start?.time?)?.nanos)
}

fn failures_of<'h>(alloc: &'h Alloc<'h>, task: &'h Task<'h>) -> impl Iterator<Item = Failure<'h>> {
    let (mut was_up, mut template_struck) = (false, false);
    task.runs().filter_map(move |run| {
        let ran_for = length(&run).unwrap_or(0);
        was_up |= ran_for >= UP;
        let follows_template = template_struck && was_up;
        template_struck = run.trigger() == Some(Trigger::Template) && ran_for >= SECOND;
        let (way, event) = match run.exit {
            Some(exit) if records::crashed(&run) && exit.is_oom_kill() => (Way::OutOfMemory, exit),
            Some(exit) if records::crashed(&run) => (Way::Exit(exit.details.exit_code), exit),
            _ if run.trigger() == Some(Trigger::Check) => (Way::Check, run.restart_request()?),
            _ if run.start.is_none() => {
                Event::FAILED_STEPS.iter().find_map(|kind| Some((Way::Start(*kind), run.find(*kind)?)))?
            }
            _ => return None,
        };
        let (time, source) = (event.time?, event.sources[0]);
        Some(Failure { alloc, task: task.name, way, time, source, ran_for, follows_template, was_up })
    })
}

fn plain<'h>(alloc: &'h Alloc<'h>, way: Way<'h>, time: Time, source: Source<'h>) -> Failure<'h> {
    Failure { alloc, task: None, way, time, source, ran_for: 0, follows_template: false, was_up: false }
}

fn reported_failure<'h>((of, finding): &Found<'h>) -> Option<Failure<'h>> {
    let alloc = finding.subject.alloc.filter(|alloc| !alloc.was_lost())?;
    let failure = plain(alloc, Way::Rule(of.id), finding.time?, *finding.steps.first()?.sources.first()?);
    Some(Failure { task: finding.subject.task, ..failure })
}

/// Whatever kept it from getting healthy began with it, and not at its deadline.
fn unhealthy<'h>(alloc: &'h Alloc<'h>) -> Option<Failure<'h>> {
    let verdict = alloc.verdicts.last().filter(|verdict| !verdict.healthy && !alloc.was_lost())?;
    Some(plain(alloc, Way::Unhealthy, alloc.first_time().or(verdict.time)?, *verdict.sources.first()?))
}

fn sound<'h>(history: &'h History<'h>, alloc: &'h Alloc<'h>, logs_end: Option<Time>) -> Option<Sound<'h>> {
    let main = alloc.tasks.iter().filter(|task| task.role.is_none_or(|role| role == Role::Main));
    let runs: Vec<_> = main.map(|task| task.runs().rfind(|run| run.start.is_some())).collect::<Option<_>>()?;
    let start = runs.iter().filter_map(|run| run.start?.time).max()?;
    let exits: Option<Vec<_>> = runs.iter().map(|run| run.exit?.time).collect();
    let seen_until = || history.alloc_observed_until(alloc).max(history.alloc_logged_until(alloc).and(logs_end));
    let end = exits.and_then(|exits| exits.into_iter().max()).or_else(|| alloc.end_time()).or_else(seen_until)?;
    let has_finished = runs.iter().all(|run| run.exit.is_some() && run.request.is_none() && run.restarting.is_none());
    let ran_for = if has_finished { Nanos::MAX } else { end.since(start)?.nanos };
    let is_healthy = alloc.verdicts.last().is_some_and(|verdict| verdict.healthy);
    (ran_for >= UP || is_healthy).then_some(Sound { alloc, span: Span { start, end: Some(end) }, ran_for })
}
