use std::collections::BTreeMap;

use nforensics_parsers::facts::{AllocShape, KnownEvent};
use nforensics_parsers::gather::Format;
use nforensics_parsers::time::{MINUTE, Nanos, SECOND};
use rustc_hash::{FxHashMap, FxHashSet};

use super::progress::is_over;
use super::subjects::{TaskCase, judge_tasks, tasks_of};
use super::wording::within;
use crate::history::{Alloc, Event, History, Run, Task, Trigger};
use crate::model::Severity;
use crate::rules::shared::{last_burst, sample};
use crate::rules::{Answer, Finding, Limit, Need, Outcomes, Page, Rule, Threshold};
use crate::words::count;

pub(super) static RULE: Rule = Rule {
    id: "template-restart-storm",
    page: Page(include_str!("template_restart_storm.md")),
    thresholds: &[&RESTARTS, &WINDOW, &TOGETHER],
    caused_by: &[],
    check,
};

static RESTARTS: Threshold = Threshold {
    name: "restarts",
    default: Limit::Count(3),
    meaning: "how many restarts of one task within the window make a storm",
};
static WINDOW: Threshold = Threshold {
    name: "window",
    default: Limit::Duration(10 * MINUTE),
    meaning: "the time within which that many restarts must fall",
};
static TOGETHER: Threshold = Threshold {
    name: "together",
    default: Limit::Duration(30 * SECOND),
    meaning: "the time within which restarts of all allocations of a group count as one",
};

const ADVICE: &str = "have the template signal the task (change_mode = \"signal\"), or give it a longer splay or wait";

#[derive(Clone, Copy)]
struct Restart<'h> {
    case: TaskCase<'h>,
    run: Run<'h>,
    /// The request, or the restart in a log that shows no requests.
    event: &'h Event<'h>,
}

fn restarts_by<'h>(case: TaskCase<'h>, trigger: Trigger) -> impl Iterator<Item = Restart<'h>> {
    let runs = case.task.runs().filter(move |run| run.trigger() == Some(trigger));
    runs.filter_map(move |run| {
        Some(Restart { case, run, event: run.find(KnownEvent::RestartSignaled).or(run.restarting)? })
    })
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let (least, window) = (out.count(&RESTARTS), out.duration(&WINDOW));
    let of_groups = whole_groups(history, out.duration(&TOGETHER));
    judge_tasks(history, out, move |case| {
        [Ok(of_groups.get(&std::ptr::from_ref(case.task).addr()).cloned()), repeated(case, least, window)]
    });
}

fn repeated(case: TaskCase<'_>, least: usize, window: Nanos) -> Answer<'_> {
    let is_named = case.task.events.iter().any(|event| event.trigger == Trigger::Template);
    let restarts: Vec<_> = restarts_by(case, if is_named { Trigger::Template } else { Trigger::Unknown }).collect();
    let Some(burst) = last_burst(&restarts, |restart| restart.event.place.nanos, least, window) else {
        return if case.misses_runs() { Err(Need::EventHistory) } else { Ok(None) };
    };
    let (first, last) = (burst[0].event, burst[burst.len() - 1].event);
    if first.time.is_none() {
        return Err(Need::AllocJson(case.alloc));
    }
    if !is_named {
        match case.spec_at(last.time).map(|spec| spec.restarts_on_template) {
            Some(false) => return Ok(None),
            Some(true) if case.alloc.restarts.is_empty() => {}
            _ => return Err(Need::AllocJson(case.alloc)),
        }
    }
    let message = format!(
        "template changes restarted {} {}{}",
        case.name(),
        count(burst.len(), "time"),
        within(first.time, last.time)
    );
    let finding = Finding::new(Severity::Warning, case.subject(), message)
        .on_client(case.history, first.time)
        .times(burst.len())
        .impact("Each restart takes the task out of service, whatever the state of the group's other allocations.")
        .advice(ADVICE)
        .doubt(
            (!is_named).then_some("the log does not say what asked for the restarts, and the task has such a template"),
        );
    let finding = Finding { until: last.time, ..finding };
    Ok(Some(sample(burst).fold(finding, |finding, restart| finding.event(case.task, restart.event))))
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
    fn at(&self, nanos: Nanos) -> usize {
        let until = |times: &[Nanos]| times.partition_point(|time| *time < nanos);
        until(&self.starts).saturating_sub(until(&self.ends))
    }
}

/// By the address of each task that was restarted in all allocations of its group together, the finding.
fn whole_groups<'h>(history: &'h History<'h>, together: Nanos) -> FxHashMap<usize, Finding<'h>> {
    let mut restarts: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for case in history.allocs.iter().flat_map(|alloc| tasks_of(history, alloc)) {
        for restart in restarts_by(case, Trigger::Template).filter(|restart| restart.event.time.is_some()) {
            group_of(case.alloc)
                .into_iter()
                .for_each(|group| restarts.entry((group, case.task.name)).or_default().push(restart));
        }
    }
    let mut lives: FxHashMap<_, Lives> = restarts.keys().map(|(group, _)| (*group, Lives::default())).collect();
    for alloc in &history.allocs {
        if let Some(lives) = group_of(alloc).and_then(|group| lives.get_mut(&group)) {
            lives.starts.push(alloc.first_time().map_or(0, |time| time.nanos));
            lives.ends.extend(is_over(alloc).then(|| alloc.last_time().map_or(0, |time| time.nanos)));
        }
    }
    for lives in lives.values_mut() {
        lives.starts.sort_unstable();
        lives.ends.sort_unstable();
    }
    let mut findings: FxHashMap<_, Finding<'h>> = FxHashMap::default();
    for ((group, _), mut restarts) in restarts {
        restarts.sort_by_key(|restart| restart.event.place.nanos);
        let mut rest = &restarts[..];
        while let Some(first) = rest.first() {
            let from = first.event.place.nanos;
            let near = &rest[..rest.partition_point(|restart| restart.event.place.nanos - from <= together).max(1)];
            let size = group_size(first, lives.get(&group).map_or(0, |lives| lives.at(from))).filter(|size| *size >= 2);
            let Some(size) = size.filter(|size| near.len() >= *size) else {
                rest = &rest[1..];
                continue;
            };
            let mut allocs = FxHashSet::default();
            let wave: Vec<_> =
                near.iter().filter(|restart| allocs.insert(std::ptr::from_ref(restart.case.alloc))).collect();
            for (task, finding) in of_wave(&wave).filter(|_| wave.len() >= size) {
                if findings.get(&task.addr()).is_none_or(|known| known.severity < finding.severity) {
                    findings.insert(task.addr(), finding);
                }
            }
            rest = &rest[near.len()..];
        }
    }
    findings
}

/// How many allocations the group had, if the evidence would show that. Single replies may be of just a few.
fn group_size(restart: &Restart<'_>, seen_alive: usize) -> Option<usize> {
    let alloc = restart.case.alloc;
    let is_listed = alloc.revisions.iter().any(|revision| {
        revision.shape == AllocShape::Stub || revision.source.input.tally.records_of(Format::EventStream) > 0
    });
    let wanted = alloc.spec_at(restart.event.time).and_then(|spec| spec.group.count).map(|count| count as usize);
    // A system job has a count of one on every node.
    wanted.filter(|count| *count > 1).or(is_listed.then_some(0)).map(|wanted| wanted.max(seen_alive))
}

fn of_wave<'h>(wave: &[&Restart<'h>]) -> impl Iterator<Item = (*const Task<'h>, Finding<'h>)> {
    let last_gone = wave.iter().map(|restart| restart.run.end().map_or(Nanos::MAX, |end| end.place.nanos)).max();
    let first_back =
        wave.iter().map(|restart| restart.run.next_start.map_or(Nanos::MAX, |start| start.place.nanos)).min();
    let were_all_down = last_gone < first_back;
    let spans_nodes = wave.iter().any(|restart| restart.case.alloc.node_id != wave[0].case.alloc.node_id);
    let span = wave
        .first()
        .zip(wave.last())
        .map_or_else(String::new, |(first, last)| within(first.event.time, last.event.time));
    let (severity, impact) = if were_all_down {
        (Severity::Error, "For a moment the task ran in none of them.")
    } else {
        (Severity::Warning, "Nomad did not wait for one to be healthy before it restarted the next.")
    };
    wave.iter().map(move |Restart { case, event, .. }| {
        let message =
            format!("a template change restarted {} in all {} allocations of its group{span}", case.name(), wave.len());
        let finding = Finding::new(severity, case.subject(), message)
            .on_client(case.history, event.time)
            .impact(impact)
            .advice(ADVICE)
            .event(case.task, event);
        (std::ptr::from_ref(case.task), if spans_nodes { finding.comparing_clocks() } else { finding })
    })
}
