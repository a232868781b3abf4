//! Places where the times in one agent's log run backwards.
//!
//! Joined files, pasted scraps and lines that a log shipper reordered go back in time too, and are far more common.
//! So a step counts only as far as something shows that one process wrote both sides of it, in this order.

use nforensics_parsers::facts::{AgentFact, Fact, KnownEvent, Observation, TaskEvent};
use nforensics_parsers::gather::Format;
use nforensics_parsers::time::{MILLISECOND, MINUTE, Nanos, Time};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::agent::unrotated;
use super::sort::is_log_line;
use super::{Agent, History, Seen};
use crate::evidence::Input;

/// A log that goes back more often is several logs mixed, or is not in the order in which it was written.
const MOST_STEPS: usize = 3;
/// So many lines after a step are looked for before it, to tell a second copy of the log.
const COPIES_TRIED: usize = 20;

pub(crate) struct StepBack<'h> {
    pub agent: &'h Agent<'h>,
    /// The last two lines before the step, and the first two after it.
    pub lines: [Seen<'h, Fact>; 4],
    /// The least that the clock was set back by.
    pub size: Nanos,
    pub continuity: Continuity<'h>,
}

/// What shows that one process wrote both sides of a step.
#[derive(Clone, Copy)]
pub(crate) enum Continuity<'h> {
    /// A task of this allocation has an event that is dated before the client received the task.
    Certain(&'h str),
    /// The log is there from the agent's start, and a task or the host's name goes on after the step.
    Likely(Option<&'h str>),
    /// Only one of those two holds.
    Possible,
}

/// A time that the agent itself wrote.
fn own_time(line: &Observation) -> Option<Time> {
    // The newest of many like lines is kept in the place of an older one.
    let is_moved = matches!(&line.fact, Fact::Notice(notice) if notice.dropped_before > 0);
    let is_own = is_log_line(&line.fact) && !line.time_is_outer && !is_moved;
    line.time.filter(|_| is_own)
}

impl<'h> History<'h> {
    /// The steps of more than `least`.
    pub fn steps_back(&'h self, least: Nanos) -> Vec<StepBack<'h>> {
        // Without a zone, the end of daylight saving time is a step back too.
        let logs =
            self.inputs.par_iter().filter(|input| input.tally.records_of(Format::AgentLog) > 0 && !input.had_no_zone);
        let of_log = |input: &'h Input| {
            let hosts = hosts_that_go_back(input, least).into_iter();
            hosts.flat_map(move |host| self.steps_of(input, host, least).unwrap_or_default())
        };
        logs.flat_map_iter(of_log).collect()
    }

    fn steps_of(&'h self, input: &'h Input, host: Option<&str>, least: Nanos) -> Option<Vec<StepBack<'h>>> {
        let mut writers = self.agents.iter().filter(|agent| agent.inputs.iter().any(|own| std::ptr::eq(*own, input)));
        let agent = writers.find(|agent| host.is_none_or(|host| agent.name == unrotated(host)))?;
        let mut runs = vec![Run::default()];
        for line in input.observations.iter().filter(|line| line.host.as_deref() == host) {
            let (time, run) = (own_time(line), runs.last_mut()?);
            if time.zip(run.timed.last()).is_some_and(|(time, (last, _))| last.nanos - time.nanos > least) {
                let turned = run.turns.iter().any(|(position, _)| *position + 1 >= run.timed.len());
                runs.push(Run { follows_turn: turned, ..Run::default() });
            }
            let run = runs.last_mut()?;
            if let Some(fact @ (AgentFact::Banner(_) | AgentFact::ClientStarted { .. } | AgentFact::Stopping)) =
                line.fact.about_agent()
            {
                run.turns.push((run.timed.len(), fact));
            }
            run.timed.extend(time.map(|time| (time, line)));
        }
        let step = |[before, after]: &[Run<'h>; 2]| {
            let ([.., (earlier, a), (last, b)], [(first, c), (second, d), ..]) = (&before.timed[..], &after.timed[..])
            else {
                return None;
            };
            // One stray line, on either side, was only written late or early.
            let lasts = earlier.nanos - first.nanos > least && second < last;
            let continuity = continuity(before, after, host.is_some(), least).filter(|_| lasts)?;
            let lines = [*a, *b, *c, *d].map(|line| Seen::of(&line.fact, input, line, None));
            Some(StepBack { agent, lines, size: last.nanos - first.nanos, continuity })
        };
        Some(runs.array_windows().filter_map(step).collect())
    }
}

fn hosts_that_go_back(input: &Input, least: Nanos) -> Vec<Option<&str>> {
    let mut hosts: FxHashMap<Option<&str>, (Time, usize)> = FxHashMap::default();
    for (time, line) in input.observations.iter().filter_map(|line| Some((own_time(line)?, line))) {
        let (last, steps) = hosts.entry(line.host.as_deref()).or_insert((time, 0));
        *steps += usize::from(last.nanos - time.nanos > least);
        *last = time;
    }
    let mut hosts: Vec<_> = hosts.into_iter().filter(|(_, (_, steps))| (1..=MOST_STEPS).contains(steps)).collect();
    hosts.sort_unstable();
    hosts.into_iter().map(|(host, _)| host).collect()
}

/// The lines between two steps.
#[derive(Default)]
struct Run<'h> {
    timed: Vec<(Time, &'h Observation)>,
    /// The agent's starts and stops, each with the number of timed lines before it.
    turns: Vec<(usize, &'h AgentFact)>,
    /// The run before ends with a start or a stop.
    follows_turn: bool,
}

type TaskKey<'h> = (&'h str, Option<&'h str>);

impl<'h> Run<'h> {
    fn events(&self) -> impl Iterator<Item = (TaskKey<'h>, Time, &'h TaskEvent)> {
        self.timed.iter().filter_map(|(time, line)| match &line.fact {
            Fact::TaskEvent(event) => Some(((event.alloc.as_deref()?, event.task.as_deref()), *time, &**event)),
            _ => None,
        })
    }

    fn first_of(&self, kind: KnownEvent) -> FxHashMap<TaskKey<'h>, Time> {
        let mut firsts = FxHashMap::default();
        for (task, time, _) in self.events().filter(|(.., event)| event.kind.word() == kind.word()) {
            firsts.entry(task).or_insert(time);
        }
        firsts
    }

    fn starts(&self) -> impl Iterator<Item = usize> {
        self.turns.iter().filter(|(_, fact)| **fact != AgentFact::Stopping).map(|(position, _)| *position)
    }
}

fn continuity<'h>(before: &Run<'h>, after: &Run<'h>, names_host: bool, least: Nanos) -> Option<Continuity<'h>> {
    let is_copy = |(time, line): &(Time, &Observation)| {
        before
            .timed
            .iter()
            .any(|(other, known)| (time.nanos - other.nanos).abs() <= MILLISECOND && known.fact == line.fact)
    };
    // Two copies of one log that overlap.
    if after.timed.iter().take(COPIES_TRIED).any(is_copy) {
        return None;
    }
    // A restarted client receives its tasks again, but sets each up only once.
    let (received, set_up) = (before.first_of(KnownEvent::Received), before.first_of(KnownEvent::TaskSetup));
    let set_up_again = after.first_of(KnownEvent::TaskSetup);
    let is_impossible = |(task, time, event): &(TaskKey<'h>, Time, &TaskEvent)| {
        let is_new = set_up.contains_key(task) && !set_up_again.contains_key(task);
        is_new
            && event.kind.word() != KnownEvent::Received.word()
            && received.get(task).is_some_and(|received| received.nanos - time.nanos > least)
    };
    if let Some(((alloc, _), ..)) = after.events().find(is_impossible) {
        return Some(Continuity::Certain(alloc));
    }
    let (began, resumed) = (before.timed.first()?.0, after.timed.first()?.0);
    let starts_at_once =
        |position: usize| after.timed.get(position).is_none_or(|(time, _)| *time < resumed.plus(MINUTE));
    // An older file after a newer one, as `cat nomad.log nomad.log.1` gives; or another agent's log from its start.
    if resumed <= began || after.follows_turn || after.starts().any(starts_at_once) {
        return None;
    }
    let tasks: FxHashSet<_> = before.events().map(|(task, ..)| task).collect();
    let same_task = after.events().find(|(task, ..)| tasks.contains(task)).map(|((alloc, _), ..)| alloc);
    // Without the agent's start, the text may be the output of two searches in one log.
    match (before.starts().next().is_some(), same_task) {
        (true, alloc) if alloc.is_some() || names_host => Some(Continuity::Likely(alloc)),
        (true, _) | (false, Some(_)) => Some(Continuity::Possible),
        (false, None) => None,
    }
}
