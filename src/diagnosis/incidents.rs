//! Folds like findings into incidents, and puts consequences under their causes.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::{Found, graph};
use crate::model::{Finding, Incident, Severity};
use nforensics_parsers::facts::launcher_id;

/// The incidents in reading order: the worst chain first, each cause before its consequences. Sets each finding's incident.
pub(crate) fn fold(found: &[Found<'_>], findings: &mut [Finding]) -> Vec<Incident> {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    let mut group_of = Vec::with_capacity(found.len());
    let mut known = FxHashMap::default();
    for (at, (rule, finding)) in found.iter().enumerate() {
        let subject = &finding.subject;
        let key = (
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
    let causes = graph::causes(found, &group_of, groups.len());
    let root_of = |group: usize| std::iter::successors(Some(group), |group| causes[*group]).last().unwrap_or(group);
    let mut worst_of_chain = vec![Severity::Info; groups.len()];
    let mut consequences = vec![Vec::new(); groups.len()];
    for (group, members) in groups.iter().enumerate() {
        worst_of_chain[root_of(group)] = worst_of_chain[root_of(group)].max(findings[members[0]].severity);
        causes[group].into_iter().for_each(|cause| consequences[cause].push(group));
    }
    let mut pending: Vec<(usize, Option<usize>)> =
        (0..groups.len()).filter(|group| causes[*group].is_none()).map(|group| (group, None)).collect();
    pending.sort_by_key(|(group, _)| (worst_of_chain[*group], Reverse(*group)));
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
    incidents
}
