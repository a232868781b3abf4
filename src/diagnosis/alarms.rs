//! Makes findings of the causes that explain no other finding: one for each row and subject.

use nforensics_parsers::facts::launcher_id;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::causes::{Explanation, Link, Tie, places_of};
use super::reach::Window;
use super::records::Record;
use super::series::{Course, Series};
use super::{Diagnosis, Found};
use crate::catalog::{Hit, Origin, Precision, Scope};
use crate::history::History;
use crate::model::{Component, Severity};
use crate::rules::{Finding, Subject};
use crate::words::count;

/// A fault in any of these shows as errors of all the others.
const BETWEEN_AGENTS: [Component; 6] =
    [Component::Raft, Component::Gossip, Component::Network, Component::Tls, Component::Node, Component::Acl];

/// For each series, whether a rule's finding stands for it. None does if that would hide how bad the series is.
pub(super) fn covered<'f, 'h: 'f>(
    history: &History<'h>,
    all: &[Series<'_, 'h>],
    findings: impl Iterator<Item = (&'f Finding<'h>, &'f Vec<Link>)>,
) -> Vec<bool> {
    let mut is_covered = vec![false; all.len()];
    let mut shown = FxHashSet::default();
    for (finding, links) in findings {
        let shown_ids =
            Vec::from_iter(links.iter().filter(|link| link.is_shown).map(|link| &all[link.series].hit.row.id));
        for link in links {
            let (hit, first) = (&all[link.series].hit, all[link.series].first());
            let is_shown = shown_ids.contains(&&hit.row.id);
            let is_as_bad = hit.row.severity.min(Some(Severity::Error)) <= Some(finding.severity);
            let is_echo = hit.precision() < Precision::Whole && (link.tie > Tie::Node || !hit.is_guess());
            let is_judged = link.tie == Tie::Cited || first.line().is_none();
            is_covered[link.series] |= is_judged || is_echo || is_shown && (is_as_bad || link.tie == Tie::Task);
            if link.is_shown && !hit.is_guess() && (is_as_bad || link.tie > Tie::Node) {
                shown.extend(places_of(history, first).map(Some).chain([None]).map(|place| (&*hit.row.id, place)));
            }
        }
    }
    for (series, is_covered) in all.iter().zip(&mut is_covered) {
        let (row, first) = (series.hit.row, series.first());
        let is_shown_at = |place| shown.contains(&(&*row.id, place));
        // The fault of a node or of the cluster is one fault, however many tasks meet it.
        *is_covered |= match row.scope {
            _ if first.stops_start() => false,
            _ if first.is_of_elsewhere() => is_shown_at(None),
            Scope::Task => false,
            Scope::Node => places_of(history, first).any(|place| is_shown_at(Some(place))),
            Scope::Cluster => is_shown_at(None),
        };
    }
    is_covered
}

/// The positions of the series that are findings by themselves.
pub(super) fn remaining<'h>(
    history: &History<'h>,
    all: &[Series<'_, 'h>],
    courses: &[Course],
    is_covered: &[bool],
) -> Vec<usize> {
    let alarms = Vec::from_iter((0..all.len()).filter(|at| matches!(courses[*at], Course::Alarm | Course::Unresolved)));
    let alloc_of = |at: usize| all[at].first().subject.alloc.map(|alloc| std::ptr::from_ref(alloc).addr());
    let mut of_alloc: FxHashMap<_, Vec<_>> = FxHashMap::default();
    alarms.iter().for_each(|at| of_alloc.entry(alloc_of(*at)).or_default().push(*at));
    let strength = |at: usize| (all[at].hit.precision(), courses[at] == Course::Alarm);
    let yields = |at: usize| {
        let mut others = [alloc_of(at), None].into_iter().filter_map(|alloc| of_alloc.get(&alloc)).flatten();
        strength(at) < (Precision::Whole, true)
            && others.any(|other| strength(at) < strength(*other) && yields_to(history, &all[at], &all[*other]))
    };
    alarms.into_par_iter().filter(|at| !is_covered[*at] && !yields(*at)).collect()
}

/// Whether a series that says little is explained by one that says more.
fn yields_to<'h>(history: &History<'h>, vague: &Series<'_, 'h>, other: &Series<'_, 'h>) -> bool {
    let (one, another) = (vague.hit.component, other.hit.component);
    let is_related = one == another
        || BETWEEN_AGENTS.contains(&one) && BETWEEN_AGENTS.contains(&another)
        || vague.first().origin == Origin::Scrap && vague.first().source.same_input(&other.first().source);
    let places = |series: &Series<'_, 'h>| places_of(history, series.first());
    let is_in_one_place = other.hit.row.scope == Scope::Cluster
        || places(vague).next().is_none()
        || places(vague).any(|place| places(other).any(|its| its == place));
    let window = Window::between(other.first().time, other.last().time.map(|time| time.plus(super::reach::NODE_LEAD)));
    other.hit.row.severity > Some(Severity::Info)
        && (other.first().stops_start() || !vague.first().stops_start())
        && is_related
        && is_in_one_place
        && window.holds(vague.first().time, false)
        && window.holds(vague.last().time, false)
}

fn subject_of<'h>(series: &Series<'_, 'h>) -> Subject<'h> {
    let subject = series.first().subject;
    match series.hit.row.scope {
        _ if series.first().is_of_elsewhere() => Subject::default(),
        Scope::Task => subject,
        Scope::Node => Subject { node_id: subject.node_id, node_name: subject.node_name, ..Subject::default() },
        Scope::Cluster => Subject::default(),
    }
}

pub(super) fn findings<'s, 'h: 's>(
    history: &'h History<'h>,
    alarms: impl Iterator<Item = (&'s Series<'s, 'h>, Course)>,
) -> Vec<Found<'h>> {
    // What has no place of its own joins the finding that has one.
    let (placed, others): (Vec<_>, Vec<_>) = alarms.partition(|(series, _)| !series.first().is_of_elsewhere());
    let mut groups: Vec<Vec<_>> = Vec::new();
    let (mut of_subject, mut of_row) = (FxHashMap::default(), FxHashMap::default());
    for alarm @ (series, _) in placed.into_iter().chain(others) {
        let subject = subject_of(series);
        let row = (&*series.hit.row.id, series.hit.component);
        let node = subject.node_id.or(subject.node_name);
        // The allocations of one task are one subject, wherever they ran.
        let node = node.filter(|_| subject.job.or(subject.task).is_none());
        let names = [subject.namespace, subject.job.map(launcher_id), subject.group, subject.task, node];
        let joined = of_row.get(&row).copied().filter(|_| names == [None; 5]);
        let at = joined.unwrap_or_else(|| *of_subject.entry((row, names)).or_insert(groups.len()));
        of_row.entry(row).or_insert(at);
        groups.resize_with(groups.len().max(at + 1), Vec::new);
        groups[at].push(alarm);
    }
    groups.iter().map(|group| finding(history, group)).collect()
}

fn finding<'h>(history: &'h History<'h>, group: &[(&Series<'_, 'h>, Course)]) -> Found<'h> {
    let all = || group.iter().map(|(series, _)| *series);
    let earliest = all()
        .min_by_key(|it| (it.first().is_of_elsewhere(), it.first().time.is_none(), it.first().time))
        .unwrap_or(group[0].0);
    let (hit, first) = (earliest.hit, earliest.first());
    let last = all().map(Series::last).max_by_key(|record| record.time).unwrap_or(first);
    let times = all().flat_map(|series| &series.records).fold(0, |times: u64, it| times.saturating_add(it.1.count()));
    let does_not_start = all().any(|series| series.first().stops_start());
    let least = if does_not_start { Severity::Error } else { Severity::Info };
    let (subject, summary) = (subject_of(earliest), hit.summary());
    let message = match subject.job {
        Some(job) => format!("job {job}: {summary}"),
        None if does_not_start && !summary.contains("cannot start") => format!("The agent cannot start. {summary}"),
        None => summary,
    };
    let is_unresolved = group.iter().all(|(_, course)| *course == Course::Unresolved);
    let severity = hit.row.severity.unwrap_or(least).max(least);
    let severity = if is_unresolved { severity.min(Severity::Warning) } else { severity };
    let others = all().filter_map(|series| series.first().subject.alloc);
    let mut others: Vec<_> =
        others.filter(|alloc| subject.alloc.is_none_or(|own| !std::ptr::eq(own, *alloc))).collect();
    others.sort_by_key(|alloc| std::ptr::from_ref(*alloc).addr());
    others.dedup_by(|one, other| std::ptr::eq(*one, *other));
    let mut finding = Finding::new(severity, subject, message)
        .impact(&*hit.row.why)
        .advice(hit.action())
        .cause(hit.component.to_string())
        .times(usize::try_from(times).unwrap_or(usize::MAX))
        .concerning(others)
        .doubt(hit.is_guess().then_some("the error is not a known one, so this is read from its words"))
        .doubt(first.context)
        .doubt(is_unresolved.then_some("the log ends too soon to show whether the error passes"))
        .record(first.time, first.sources(), first.note());
    if last.time > first.time {
        finding = finding.record(last.time, last.sources(), format!("the last of {}", count(times, "time")));
        finding = finding.lasting_until(last.time.filter(|_| !all().any(Series::goes_on)));
    }
    let finding = match (first.subject.alloc, first.agent) {
        (None, Some(at)) => {
            Finding { release: history.agent_release(&history.agents[at], first.time), ..finding }.at(first.time)
        }
        _ => finding.on_client(history, first.time),
    };
    let (record, hit) = most_typical(
        all().rev().max_by_key(|it| (!it.first().is_of_elsewhere(), it.records.len())).unwrap_or(earliest),
    );
    let cause = Explanation {
        hit,
        record: record.clone(),
        is_proven: hit.precision() == Precision::Whole && record.context.is_none(),
    };
    let caused_by = hit.row.caused_by.iter().map(String::as_str).collect();
    (Diagnosis { id: &hit.row.id, caused_by, row: Some(hit.row), causes: vec![cause] }, finding)
}

/// The first record with the message that comes most often.
fn most_typical<'r, 'h>(series: &Series<'r, 'h>) -> (&'r Record<'h>, Hit<'h>) {
    let mut counts: FxHashMap<_, u64> = FxHashMap::default();
    series.records.iter().for_each(|(_, record, _)| *counts.entry(record.note()).or_default() += 1);
    let typical = series.records.iter().min_by_key(|(_, record, _)| std::cmp::Reverse(counts[record.note()]));
    typical.map_or((series.first(), series.hit), |(_, record, hit)| (*record, *hit))
}
