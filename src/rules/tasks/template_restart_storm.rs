use std::collections::BTreeMap;
use std::ptr;

use nforensics_parsers::facts::{AllocShape, KnownEvent};
use nforensics_parsers::time::{MINUTE, Nanos, SECOND, Time};
use rustc_hash::{FxHashMap, FxHashSet};

use super::progress::is_over;
use super::subjects::{TaskCase, judge_tasks, tasks_of};
use super::wording::within;
use crate::history::{Alloc, Event, History, Run, Trigger};
use crate::model::Severity;
use crate::rules::shared::{Detected, Unjudged, address, last_burst, sample};
use crate::rules::{Finding, Need, Outcomes, Rule, Threshold};
use crate::words::count;

pub(super) static RULE: Rule = Rule::new("template-restart-storm", include_str!("template_restart_storm.md"), check)
    .thresholds(&[&RESTARTS, &WINDOW, &TOGETHER]);

static RESTARTS: Threshold =
    Threshold::count("restarts", 3, "how many restarts of one task within the window make a storm");
static WINDOW: Threshold = Threshold::duration("window", 10 * MINUTE, "the time in which restarts are counted");
static TOGETHER: Threshold = Threshold::duration(
    "together",
    30 * SECOND,
    "restarts of all allocations of a group within this time count as one",
);

enum Storm<'h> {
    /// One task, again and again. Never empty.
    Repeated { requests: Vec<&'h Event<'h>>, is_inferred: bool },
    /// This task's part in a restart of its whole group.
    Together(&'h Event<'h>, Wave),
}

#[derive(Clone, Copy)]
struct Wave {
    size: usize,
    first: Option<Time>,
    last: Option<Time>,
    were_all_down: bool,
    spans_nodes: bool,
}

#[derive(Clone, Copy)]
struct Restart<'h> {
    case: TaskCase<'h>,
    run: Run<'h>,
    /// The request, or the restart in a log that shows no requests.
    event: &'h Event<'h>,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let (least, window) = (out.count(&RESTARTS), out.duration(&WINDOW));
    let waves = waves(history, out.duration(&TOGETHER));
    let detect = move |case: TaskCase<'h>| {
        let together = waves.get(&ptr::from_ref(case.task).addr()).map(|(event, wave)| Storm::Together(event, *wave));
        [Ok(together), repeated(case, least, window)]
    };
    judge_tasks(history, out, detect, describe);
}

fn restarts_by<'h>(case: TaskCase<'h>, trigger: Trigger) -> impl Iterator<Item = Restart<'h>> {
    let runs = case.task.runs().filter(move |run| run.trigger() == Some(trigger));
    runs.filter_map(move |run| {
        Some(Restart { case, run, event: run.find(KnownEvent::RestartSignaled).or(run.restarting)? })
    })
}

fn repeated(case: TaskCase<'_>, least: usize, window: Nanos) -> Detected<'_, Storm<'_>> {
    // Before Nomad 1.5 a log does not say what asked for a restart.
    let is_inferred = !case.task.events.iter().any(|event| event.trigger == Trigger::Template);
    let trigger = if is_inferred { Trigger::Unknown } else { Trigger::Template };
    let requests: Vec<_> = restarts_by(case, trigger).map(|restart| restart.event).collect();
    let Some(burst) = last_burst(&requests, |request| request.place.nanos, least, window) else {
        return case.clear_if_counted(requests.len());
    };
    let (first, last) = (burst[0], burst[burst.len() - 1]);
    let has_such_template = case.spec_at(last.time).map(|spec| spec.restarts_on_template);
    if is_inferred && has_such_template == Some(false) {
        return Ok(None);
    }
    let may_be_a_user = is_inferred && (has_such_template.is_none() || !case.alloc.restarts.is_empty());
    if first.time.is_none() || may_be_a_user {
        return Err(Unjudged(Need::AllocJson(case.alloc)));
    }
    Ok(Some(Storm::Repeated { requests: burst.to_vec(), is_inferred }))
}

type GroupKey<'h> = (Option<&'h str>, &'h str, &'h str);

fn group_of<'h>(alloc: &Alloc<'h>) -> Option<GroupKey<'h>> {
    Some((alloc.namespace, alloc.job_id?, alloc.group?))
}

/// When the allocations of a group began and ended, each in order.
#[derive(Default)]
struct Lives {
    starts: Vec<Nanos>,
    ends: Vec<Nanos>,
}

impl Lives {
    fn of<'h>(history: &'h History<'h>, groups: impl Iterator<Item = GroupKey<'h>>) -> FxHashMap<GroupKey<'h>, Self> {
        let mut all: FxHashMap<_, _> = groups.map(|group| (group, Self::default())).collect();
        for alloc in &history.allocs {
            if let Some(lives) = group_of(alloc).and_then(|group| all.get_mut(&group)) {
                lives.starts.push(alloc.first_time().map_or(0, |time| time.nanos));
                lives.ends.extend(is_over(alloc).then(|| alloc.last_time().map_or(0, |time| time.nanos)));
            }
        }
        for lives in all.values_mut() {
            lives.starts.sort_unstable();
            lives.ends.sort_unstable();
        }
        all
    }

    fn at(&self, nanos: Nanos) -> usize {
        let until = |times: &[Nanos]| times.partition_point(|time| *time < nanos);
        until(&self.starts).saturating_sub(until(&self.ends))
    }
}

/// By the address of each task that was restarted in all allocations of its group together, its worst such restart.
fn waves<'h>(history: &'h History<'h>, together: Nanos) -> FxHashMap<usize, (&'h Event<'h>, Wave)> {
    let mut restarts: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let all = history.allocs.iter().flat_map(|alloc| tasks_of(history, alloc));
    for restart in all.flat_map(|case| restarts_by(case, Trigger::Template)) {
        if let Some(group) = group_of(restart.case.alloc).filter(|_| restart.event.time.is_some()) {
            restarts.entry((group, restart.case.task.name)).or_default().push(restart);
        }
    }
    let lives = Lives::of(history, restarts.keys().map(|(group, _)| *group));
    let mut waves: FxHashMap<_, (_, Wave)> = FxHashMap::default();
    for ((group, _), mut restarts) in restarts {
        restarts.sort_by_key(|restart| restart.event.place.nanos);
        let mut rest = &restarts[..];
        while let Some(first) = rest.first() {
            let from = first.event.place.nanos;
            let near = &rest[..rest.partition_point(|restart| restart.event.place.nanos - from <= together).max(1)];
            let Some(size) = group_size(first, lives[&group].at(from)).filter(|size| (2..=near.len()).contains(size))
            else {
                rest = &rest[1..];
                continue;
            };
            let mut allocs = FxHashSet::default();
            let members: Vec<_> = near.iter().filter(|restart| allocs.insert(address(restart.case.alloc))).collect();
            let wave = Wave::of(&members);
            for restart in members.iter().filter(|_| wave.size >= size) {
                let known = waves.entry(ptr::from_ref(restart.case.task).addr()).or_insert((restart.event, wave));
                if wave.were_all_down && !known.1.were_all_down {
                    *known = (restart.event, wave);
                }
            }
            rest = &rest[near.len()..];
        }
    }
    waves
}

/// How many allocations the group had, if the evidence would show that. Single replies may be of just a few.
fn group_size(restart: &Restart<'_>, seen_alive: usize) -> Option<usize> {
    let alloc = restart.case.alloc;
    let is_listed =
        alloc.revisions.iter().any(|revision| revision.shape == AllocShape::Stub || revision.source.is_streamed());
    let wanted = alloc.spec_at(restart.event.time).and_then(|spec| spec.group.count).map(|count| count as usize);
    // A system job has a count of one on every node.
    wanted.filter(|count| *count > 1).or(is_listed.then_some(0)).map(|wanted| wanted.max(seen_alive))
}

impl Wave {
    fn of(members: &[&Restart<'_>]) -> Self {
        let nanos = |event: Option<&Event<'_>>| event.map_or(Nanos::MAX, |event| event.place.nanos);
        let last_gone = members.iter().map(|restart| nanos(restart.run.end())).max();
        let first_back = members.iter().map(|restart| nanos(restart.run.next_start)).min();
        Self {
            size: members.len(),
            first: members.first().and_then(|restart| restart.event.time),
            last: members.last().and_then(|restart| restart.event.time),
            were_all_down: last_gone < first_back,
            spans_nodes: members.iter().any(|restart| restart.case.alloc.node_id != members[0].case.alloc.node_id),
        }
    }
}

fn describe<'h>(case: TaskCase<'h>, storm: Storm<'h>) -> Finding<'h> {
    let (task, name) = (case.task, case.task.title());
    let finding = match storm {
        Storm::Repeated { requests, is_inferred } => {
            let (first, last, times) = (requests[0].time, requests[requests.len() - 1].time, requests.len());
            let message = format!("template changes restarted {name} {}{}", count(times, "time"), within(first, last));
            case.finding(Severity::Warning, first, message)
                .last_seen(last)
                .times(times)
                .impact("Each restart takes the task out of service, even if the other allocations are down too.")
                .doubt_if(
                    is_inferred,
                    "the log does not say what asked for the restarts, but the task has such a template",
                )
                .events(task, sample(&requests).copied())
        }
        Storm::Together(request, wave) => {
            let (severity, impact) = match wave.were_all_down {
                true => (Severity::Error, "For a moment the task ran in none of them."),
                false => (Severity::Info, "Nomad did not wait for one to be healthy before it restarted the next."),
            };
            let (size, span) = (wave.size, within(wave.first, wave.last));
            let message = format!("a template change restarted {name} in all {size} allocations of its group{span}");
            case.finding(severity, request.time, message)
                .impact(impact)
                .event(task, request)
                .comparing_clocks(wave.spans_nodes)
        }
    };
    finding.advice("set change_mode = \"signal\" in the template, or give it a longer splay or wait")
}
