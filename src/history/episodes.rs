//! Finds the restarts that concerned a whole allocation. Nomad records only each task's part in one.

use nforensics_parsers::facts::{Channel, DEFAULT_KILL_TIMEOUT, KnownEvent, MarkKind, Role};
use nforensics_parsers::time::{MILLISECOND, Nanos, Precision, SECOND, Time};

use super::align::ROUNDING;
use super::event::Trigger;
use super::{Alloc, Event, History, Release, Run, Task};

/// The log lines of one request, which the tasks write each on their own.
const SAME_REQUEST: Nanos = 1500 * MILLISECOND;

/// In a serial restart, the next task is asked as soon as one has exited.
const NEXT_IN_TURN: Nanos = 500 * MILLISECOND;

/// Fewer restarts in a row are too easily a coincidence.
const MIN_UNEXPLAINED_IN_A_ROW: usize = 3;

pub(crate) struct AllocRestart {
    /// Positions of a task and of its run that the restart ended, in the order in which they ended.
    members: Vec<(usize, usize)>,
    /// `-all-tasks`, which promises the lifecycle order.
    pub all_tasks: bool,
    /// Tasks were restarted one after the other, as they are up to Nomad 1.3.3.
    pub serial: bool,
    /// What had to be inferred to call it one restart, as a clause.
    pub doubt: Option<&'static str>,
}

impl AllocRestart {
    pub fn members<'h>(&'h self, alloc: &'h Alloc<'h>) -> impl Iterator<Item = (&'h Task<'h>, Run<'h>)> + Clone {
        self.members.iter().map(|(task, run)| (&alloc.tasks[*task], alloc.tasks[*task].run(*run)))
    }

    /// The positions of its tasks and runs.
    pub fn positions(&self) -> &[(usize, usize)] {
        &self.members
    }
}

/// One task's restart.
#[derive(Clone, Copy)]
struct Part<'h> {
    position: (usize, usize),
    task: &'h Task<'h>,
    run: Run<'h>,
    /// The request, or in a log that shows none, the decision to restart.
    event: &'h Event<'h>,
    trigger: Trigger,
}

impl Part<'_> {
    fn nanos(&self) -> Nanos {
        self.event.time.map_or(self.event.place.nanos, |time| time.nanos)
    }

    fn exact_time(&self) -> Option<Time> {
        self.event.time.filter(|time| self.event.has_stored_time && time.precision == Precision::Nanos)
    }

    fn has_request(&self) -> bool {
        self.event.is(KnownEvent::RestartSignaled)
    }
}

impl History<'_> {
    pub(super) fn find_alloc_restarts(&mut self) {
        for at in 0..self.allocs.len() {
            self.allocs[at].restarts = self.restarts_of(&self.allocs[at]);
        }
    }

    fn restarts_of<'h>(&self, alloc: &'h Alloc<'h>) -> Vec<AllocRestart> {
        let mut parts: Vec<Part<'h>> = Vec::new();
        for (at, task) in alloc
            .tasks
            .iter()
            .enumerate()
            .filter(|(_, task)| task.has(KnownEvent::Restarting) || task.has(KnownEvent::RestartSignaled))
        {
            parts.extend(task.runs().filter_map(|run| {
                let event = run.find(KnownEvent::RestartSignaled).or(run.restarting)?;
                Some(Part { position: (at, run.number), task, run, event, trigger: run.trigger()? })
            }));
        }
        parts.retain(|part| !matches!(part.trigger, Trigger::UserTask | Trigger::Template | Trigger::Token));
        parts.sort_by_key(|part| (part.nanos(), part.event.place));
        let (mut restarts, mut rest) = (Vec::new(), &parts[..]);
        while let Some(first) = rest.first() {
            let release = self.client_release(alloc, first.event.time);
            let joins = |at: &usize| {
                rest[..*at].iter().all(|member| member.position.0 != rest[*at].position.0)
                    && follows(alloc, &rest[at - 1], &rest[*at])
            };
            let (together, later) = rest.split_at(1 + (1..rest.len()).take_while(joins).count());
            restarts.extend(as_one_restart(alloc, together, release));
            rest = later;
        }
        restarts
    }
}

/// Whether `next` can be part of the same request as `previous`.
fn follows(alloc: &Alloc<'_>, previous: &Part<'_>, next: &Part<'_>) -> bool {
    let apart = next.nanos() - previous.nanos();
    if previous.trigger != next.trigger || previous.has_request() != next.has_request() {
        return false;
    }
    match (previous.exact_time().and(next.exact_time()), next.trigger) {
        // Nomad makes one event and copies it to every task.
        (Some(_), _) => apart <= ROUNDING,
        (None, Trigger::User) => apart == 0,
        (None, Trigger::Unknown) if next.has_request() => {
            apart > 0 && previous.run.end().is_some_and(|end| next.nanos() - end.place.nanos <= NEXT_IN_TURN)
        }
        (None, Trigger::Unknown) => {
            let spec = alloc.spec_at(next.event.time).and_then(|spec| spec.task(next.task));
            apart <= spec.and_then(|spec| spec.kill_timeout.value).unwrap_or(DEFAULT_KILL_TIMEOUT) + NEXT_IN_TURN
        }
        (None, _) => apart <= SAME_REQUEST,
    }
}

fn as_one_restart(alloc: &Alloc<'_>, parts: &[Part<'_>], release: Release) -> Option<AllocRestart> {
    let first = parts.first()?;
    let spec = alloc.spec_at(first.event.time);
    let is_old = release.at_least(1, 3, 4) == Some(false);
    // One template change can restart several tasks, and before Nomad 1.5 a log does not say what asked.
    let may_be_templates = || {
        parts
            .iter()
            .all(|part| spec.and_then(|spec| spec.task(part.task)).is_some_and(|task| task.restarts_on_template))
    };
    let leaves_none_out =
        || alloc.tasks.iter().filter(|task| task.role.is_some_and(Role::is_long_lived)).count() <= parts.len();
    let is_group_check = || {
        let near =
            |time: Time| first.event.time.is_some_and(|request| (request.nanos - time.nanos).abs() <= 10 * 60 * SECOND);
        spec.is_some_and(|spec| spec.group.services.iter().any(|service| service.check_restart_grace.is_some()))
            || alloc
                .marks
                .iter()
                .any(|mark| matches!(mark.kind, MarkKind::CheckRestart { .. }) && mark.time.is_some_and(near))
    };
    let doubt = match first.trigger {
        Trigger::UserAlloc | Trigger::UserAllTasks => None,
        _ if parts.len() < 2 => return None,
        _ if first.exact_time().is_some() => None,
        Trigger::Check if is_group_check() => {
            Some("restarts by a group's check at one moment are assumed to be one restart")
        }
        Trigger::User if matches!(first.event.channel, Channel::Table(_)) => {
            Some("requests within one second are assumed to be one restart")
        }
        Trigger::Unknown if may_be_templates() => return None,
        Trigger::Unknown if first.has_request() && release.at_least(1, 3, 4) != Some(true) && leaves_none_out() => {
            Some("requests that follow one another without a pause are assumed to be one restart")
        }
        Trigger::Unknown if !first.has_request() && is_old && parts.len() >= MIN_UNEXPLAINED_IN_A_ROW => {
            Some("the log shows no request, and restarts that came quickly one after another are assumed to be one")
        }
        _ => return None,
    };
    let mut parts = parts.to_vec();
    parts.sort_by_key(|part| (part.run.end().is_none(), part.run.end().map(|end| end.place)));
    Some(AllocRestart {
        members: parts.iter().map(|part| part.position).collect(),
        all_tasks: first.trigger == Trigger::UserAllTasks,
        serial: first.trigger == Trigger::User || first.trigger == Trigger::Unknown && (doubt.is_some() || is_old),
        doubt,
    })
}
