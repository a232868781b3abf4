//! What must stay the same between the evidence and its slice.

use std::collections::BTreeSet;
use std::fmt;

use crate::analysis::Case;
use crate::catalog::Origin;
use crate::diagnosis::Found;
use crate::model::{Problem, Severity};
use crate::privacy::redact::Redactor;
use crate::rules::INVARIANT_BROKEN;
use crate::words::short_id;

/// How many differences an error lists.
const MOST_SHOWN: usize = 5;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Verdict {
    rule: String,
    severity: Severity,
    is_proven: bool,
    /// The namespace, job, group and task.
    names: [Option<String>; 4],
    /// Of the allocation, deployment and node.
    ids: [Option<String>; 3],
    host: Option<Host>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Host {
    Named(String),
    /// An agent known only by the path of its log, which is another inside the archive.
    OfLog,
}

#[derive(Default)]
pub(super) struct Verdicts {
    chosen: Vec<Verdict>,
    others: Vec<Verdict>,
    /// The rule of each chosen finding, with the ids of its causes, the most likely first.
    causes: BTreeSet<(String, Vec<String>)>,
}

pub(super) fn is_chosen(case: &Case<'_>, (rule, finding): &Found<'_>) -> bool {
    case.options.shows_diagnosis(rule) && case.filter.shows_finding(finding)
}

impl Verdicts {
    pub fn of(case: &Case<'_>, all: &[Found<'_>]) -> Self {
        let agents = case.history.agents.iter();
        let of_logs = agents.filter(|agent| agent.inputs.iter().any(|input| input.path.starts_with(agent.name)));
        let of_logs: BTreeSet<_> = of_logs.map(|agent| agent.name.as_ptr()).collect();
        let host = |name: &str| if of_logs.contains(&name.as_ptr()) { Host::OfLog } else { Host::Named(name.into()) };
        let mut verdicts = Self::default();
        // Invariants name jobs and stay with the sender, so a slice has their records and not their findings.
        for found @ (rule, finding) in all.iter().filter(|(rule, _)| rule.id != INVARIANT_BROKEN) {
            let (subject, owned) = (&finding.subject, |text: Option<&str>| text.map(String::from));
            let verdict = Verdict {
                rule: rule.id.into(),
                severity: finding.severity,
                is_proven: finding.doubts.is_empty(),
                names: [subject.namespace, subject.job, subject.group, subject.task].map(owned),
                ids: [subject.alloc.and_then(|alloc| alloc.id), subject.deployment_id, subject.node_id].map(owned),
                host: subject.node_name.map(host),
            };
            if is_chosen(case, found) {
                // Most bundles lack a task's own output.
                let causes = rule.causes.iter().filter(|cause| cause.record.origin != Origin::Stderr);
                verdicts.causes.insert((rule.id.into(), causes.map(|cause| cause.hit.row.id.clone()).collect()));
            }
            if is_chosen(case, found) { &mut verdicts.chosen } else { &mut verdicts.others }.push(verdict);
        }
        verdicts
    }

    pub fn redacted(mut self, redactor: &mut Redactor) -> Self {
        for verdict in self.chosen.iter_mut().chain(&mut self.others) {
            verdict.names.iter_mut().flatten().for_each(|name| *name = redactor.name(name));
            verdict.ids.iter_mut().flatten().for_each(|id| *id = redactor.text(id));
            if let Some(Host::Named(name)) = &mut verdict.host {
                *name = redactor.host(name);
            }
        }
        self
    }

    /// The chosen findings must be the same. A slice may know less of the others' subjects, but must not invent one.
    pub fn compare(&self, of_slice: &Self) -> Result<(), String> {
        let (expected, got) = (BTreeSet::from_iter(&self.chosen), BTreeSet::from_iter(&of_slice.chosen));
        let invented = self.invented_among(of_slice.others.iter());
        let lost = expected.difference(&got).map(|verdict| format!("lost: {verdict}"));
        let gained = got.difference(&expected).copied().chain(invented).map(|verdict| format!("gained: {verdict}"));
        let mut differences: Vec<_> = lost.take(MOST_SHOWN).chain(gained.take(MOST_SHOWN)).collect();
        if differences.is_empty() && self.chosen.len() != of_slice.chosen.len() {
            differences.push(format!("{} findings became {}", self.chosen.len(), of_slice.chosen.len()));
        }
        if differences.is_empty() {
            differences.extend(self.lost_causes(of_slice).into_iter().take(MOST_SHOWN));
        }
        if differences.is_empty() { Ok(()) } else { Err(differences.join("\n")) }
    }

    /// A slice may lack any finding, but must not invent one.
    pub fn hold_all_of(&self, of_slice: &Self) -> Result<(), String> {
        let mut invented = self.invented_among(of_slice.chosen.iter().chain(&of_slice.others));
        invented.next().map_or(Ok(()), |verdict| Err(format!("gained with the default settings: {verdict}")))
    }

    fn invented_among<'v>(&'v self, of_slice: impl Iterator<Item = &'v Verdict>) -> impl Iterator<Item = &'v Verdict> {
        let real: BTreeSet<_> = self.chosen.iter().chain(&self.others).map(Verdict::identity).collect();
        of_slice.filter(move |verdict| !real.contains(&verdict.identity()))
    }

    /// The most likely cause of each finding must still be among its causes.
    fn lost_causes(&self, of_slice: &Self) -> BTreeSet<String> {
        let most_likely = self.causes.iter().filter_map(|(rule, causes)| Some((rule, causes.first()?)));
        let is_kept = |rule, cause| of_slice.causes.iter().any(|(of, causes)| of == rule && causes.contains(cause));
        let lost = most_likely.filter(|(rule, cause)| !is_kept(*rule, *cause));
        lost.map(|(rule, cause)| format!("lost: the cause {cause} of {rule}")).collect()
    }
}

impl Verdict {
    fn identity(&self) -> (&str, Option<&str>) {
        let [alloc, deployment, node] = self.ids.each_ref().map(|id| id.as_deref().map(short_id));
        (&self.rule, alloc.or(deployment).or(self.names[1].as_deref()).or(node))
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}[{}]", if self.is_proven { "proven" } else { "likely" }, self.severity.word(), self.rule)?;
        let host = if let Some(Host::Named(name)) = &self.host { Some(name) } else { None };
        self.names.iter().chain(&self.ids).flatten().chain(host).try_for_each(|part| write!(f, " {part}"))
    }
}

/// Blame rests on other jobs and nodes too. A slice that lacks them must not put it elsewhere.
pub(super) fn compare_blame(real: &[Problem], of_slice: &[Problem], redactor: &mut Redactor) -> Result<(), String> {
    fn blames(problems: &[Problem], mut name: impl FnMut(&str) -> String) -> BTreeSet<(Option<String>, Option<&str>)> {
        let causes = problems.iter().filter_map(|problem| problem.cause.as_ref());
        causes.map(|cause| (cause.job.as_deref().map(&mut name), cause.node_id.as_deref().map(short_id))).collect()
    }
    let is_same = blames(real, |job| redactor.name(job)) == blames(of_slice, str::to_owned);
    if is_same { Ok(()) } else { Err("another job or node gets the blame".into()) }
}
