//! Folds like findings into incidents, and puts consequences under their causes.

use std::cmp::Reverse;

use nforensics_parsers::facts::launcher_id;
use nforensics_parsers::time::MILLISECOND;
use rustc_hash::FxHashMap;

use super::Found;
use super::problems::Via;
use crate::model::{Confidence, Finding, Incident, Link, Severity};

/// The incidents in reading order: by problem, the worst chain first, each cause before its consequences. Sets each
/// finding's incident. `edges` has the finding that each one follows from.
pub(crate) fn fold(
    found: &[Found<'_>],
    edges: &[Option<(usize, Via)>],
    findings: &mut [Finding],
) -> (Vec<Incident>, Vec<Link>) {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    let mut group_of = Vec::with_capacity(found.len());
    let mut known = FxHashMap::default();
    for (at, (rule, finding)) in found.iter().enumerate() {
        let subject = &finding.subject;
        let key = (
            findings[at].problem,
            rule.id,
            subject.namespace,
            subject.job.map(launcher_id),
            subject.group,
            subject.task,
            [&finding.cause, &finding.episode],
        );
        let group = *known.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(group + 1), Vec::new);
        groups[group].push(at);
        group_of.push(group);
    }
    for group in &mut groups {
        group.sort_by_key(|at| Reverse((findings[*at].severity, findings[*at].confidence)));
    }
    let (mut causes, mut linked): (Vec<Option<usize>>, _) = (vec![None; groups.len()], Vec::new());
    for (effect, (cause, via)) in edges.iter().enumerate().filter_map(|(at, edge)| Some((at, (*edge)?))) {
        let (group, above) = (group_of[effect], group_of[cause]);
        let makes_no_circle = || std::iter::successors(Some(above), |group| causes[*group]).all(|it| it != group);
        if causes[group].is_none() && findings[cause].problem == findings[effect].problem && makes_no_circle() {
            causes[group] = Some(above);
            linked.push((cause, effect, via));
        }
    }
    let root_of = |group: usize| std::iter::successors(Some(group), |group| causes[*group]).last().unwrap_or(group);
    let mut worst_of_chain = vec![Severity::Info; groups.len()];
    let mut consequences = vec![Vec::new(); groups.len()];
    for (group, members) in groups.iter().enumerate() {
        worst_of_chain[root_of(group)] = worst_of_chain[root_of(group)].max(findings[members[0]].severity);
        causes[group].into_iter().for_each(|cause| consequences[cause].push(group));
    }
    let mut pending: Vec<(usize, Option<usize>)> =
        (0..groups.len()).filter(|group| causes[*group].is_none()).map(|group| (group, None)).collect();
    let problem = |group: usize| Reverse(findings[groups[group][0]].problem.unwrap_or(usize::MAX));
    pending.sort_by_key(|(group, _)| (problem(*group), worst_of_chain[*group], Reverse(*group)));
    let mut incidents = Vec::with_capacity(groups.len());
    while let Some((group, caused_by)) = pending.pop() {
        let (id, members) = (incidents.len() + 1, std::mem::take(&mut groups[group]));
        members.iter().for_each(|at| findings[*at].incident = id);
        incidents.push(Incident {
            id,
            severity: findings[members[0]].severity,
            findings: members,
            caused_by,
            start: None,
            end: None,
            ongoing: false,
            lowest_running: None,
            desired: None,
        });
        pending.extend(consequences[group].iter().rev().map(|consequence| (*consequence, Some(id))));
    }
    let mut links: Vec<_> =
        linked.into_iter().map(|(cause, effect, via)| link(&findings[cause], &findings[effect], via)).collect();
    links.sort_by_key(|link| link.effect);
    (incidents, links)
}

fn link(cause: &Finding, effect: &Finding, via: Via) -> Link {
    let lag = effect.time.zip(cause.time).and_then(|(effect, cause)| effect.0.since(cause.0));
    Link {
        cause: cause.incident,
        effect: effect.incident,
        via: via.word().into(),
        lag_ms: lag.map(|lag| lag.nanos / MILLISECOND),
        confidence: if via.is_close() && lag.is_some() { Confidence::Proven } else { Confidence::Likely },
    }
}
