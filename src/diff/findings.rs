//! Pairs the findings of two runs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use nforensics_parsers::facts::launcher_id;

use super::side::{Found, Jobs, Side};
use super::{Terms, allowed};
use crate::model::{FindingDiff, OutcomeDiff, Scope, Severity, Trend, without_cause};

const NO_GAIN: &str = "no gain: the job now leaves work undone";

pub(super) fn compare(old: &Side, new: &Side, terms: &Terms<'_>, outcomes: &[OutcomeDiff]) -> Vec<FindingDiff> {
    let runs = [Run::new("OLD", old), Run::new("NEW", new)];
    let undone = outcomes.iter().filter(|row| row.change.is_bad());
    let undone = BTreeSet::from_iter(undone.map(|row| (&*row.namespace, &*row.job)));
    let row = |[before, now]: [Vec<&Found>; 2]| {
        let shown = if now.is_empty() { &before } else { &now };
        let worst = *shown.iter().min_by_key(|found| (found.is_excused, Reverse(found.severity)))?;
        let (change, remark) = match (&before[..], &now[..]) {
            ([], _) => {
                runs[0].blind_to(worst, &runs[1]).map_or((Trend::New, runs[0].has_other_cause(worst)), not_checked)
            }
            (_, []) => {
                runs[1].cannot_clear(worst, &runs[0]).map_or((Trend::Gone, runs[1].has_other_cause(worst)), not_checked)
            }
            _ => match trend(&before, &now, terms.tolerance) {
                (Trend::Worse, _) if old.scope() == Scope::Part => not_checked(runs[0].shows_a_part()),
                (Trend::Better, _) if new.scope() == Scope::Part => not_checked(runs[1].shows_a_part()),
                changed => changed,
            },
        };
        let is_no_gain =
            now.len() < before.len() && change != Trend::Same && job_of(worst).is_some_and(|job| undone.contains(&job));
        // That a finding of the old run cannot be cleared makes the new one no worse.
        let bears_on_verdict = !now.is_empty() && terms.least.is_some_and(|least| worst.severity >= least);
        Some(FindingDiff {
            rule: worst.rule.clone(),
            severity: worst.severity,
            namespace: worst.namespace.clone(),
            job: worst.job.as_deref().map(|job| launcher_id(job).into()),
            group: worst.group.clone(),
            task: worst.task.clone(),
            node_name: worst.node_name.clone().filter(|_| worst.job.is_none()),
            change,
            old: times(&before, Severity::Info),
            new: times(&now, Severity::Info),
            headline: worst.headline.clone(),
            remark: if is_no_gain { Some(NO_GAIN.into()) } else { remark },
            counts: bears_on_verdict && !worst.is_excused,
        })
    };
    let mut rows = Vec::from_iter(pairs(old, new).into_values().filter_map(row));
    rows.sort_by_cached_key(|row| (row.change, !row.counts, Reverse(row.severity), row.job.clone(), row.rule.clone()));
    rows
}

fn not_checked(why: String) -> (Trend, Option<String>) {
    (Trend::NotChecked, Some(why))
}

/// By fingerprint. Which node a finding is on is chance, so only the number of nodes is compared.
fn pairs<'s>(old: &'s Side, new: &'s Side) -> BTreeMap<String, [Vec<&'s Found>; 2]> {
    // A redacted report has no causes in its fingerprints.
    let is_coarse = old.findings.iter().chain(&new.findings).any(|found| found.fingerprint.starts_with("v1:"));
    let mut pairs = BTreeMap::<_, [Vec<_>; 2]>::new();
    for (at, side) in [old, new].into_iter().enumerate() {
        for found in &side.findings {
            let coarse = without_cause(&found.fingerprint).filter(|_| is_coarse);
            pairs.entry(coarse.unwrap_or(found.fingerprint.clone())).or_default()[at].push(found);
        }
    }
    pairs
}

fn job_of(found: &Found) -> Option<(&str, &str)> {
    Some((found.namespace.as_deref().unwrap_or("default"), launcher_id(found.job.as_deref()?)))
}

fn times(findings: &[&Found], least: Severity) -> u64 {
    let as_bad = findings.iter().filter(|found| found.severity >= least);
    as_bad.map(|found| found.occurrences.unwrap_or(1)).fold(0, u64::saturating_add)
}

/// How many nodes have a fault of their own.
fn nodes(findings: &[&Found]) -> usize {
    BTreeSet::from_iter(findings.iter().filter(|found| found.job.is_none()).map(|found| &found.node_name)).len()
}

fn trend(before: &[&Found], now: &[&Found], tolerance: u32) -> (Trend, Option<String>) {
    // Each severity is counted with those above it, so that many warnings do not excuse as many errors.
    let exceeds = |more: &[&Found], fewer: &[&Found]| {
        let severities = BTreeSet::from_iter(more.iter().map(|found| found.severity));
        severities.into_iter().any(|least| times(more, least) > allowed(times(fewer, least), tolerance))
            || nodes(more) > nodes(fewer)
    };
    let [was, is] = [before, now].map(|findings| findings.iter().map(|found| found.severity).max());
    let remark = was.filter(|_| was != is).map(|was| format!("its severity was {}", was.word()));
    match (exceeds(now, before), exceeds(before, now)) {
        (true, _) => (Trend::Worse, remark),
        (false, true) => (Trend::Better, remark),
        (false, false) => (Trend::Same, None),
    }
}

/// A run, with what is needed to say whether it would show a finding.
struct Run<'s> {
    name: &'static str,
    side: &'s Side,
    jobs: Option<Jobs<'s>>,
    formats_of: BTreeMap<&'s str, &'s [String]>,
    formats: BTreeSet<&'s String>,
    /// The fingerprints without their causes.
    subjects: BTreeSet<Option<String>>,
    /// The rule and task of each finding, and whether its job is known.
    tasks: BTreeSet<(&'s str, Option<&'s str>, bool)>,
}

impl<'s> Run<'s> {
    fn new(name: &'static str, side: &'s Side) -> Self {
        let task = |found: &'s Found| (&*found.rule, found.task.as_deref(), found.job.is_some());
        Self {
            name,
            side,
            jobs: side.jobs(),
            formats_of: side.inputs.iter().map(|input| (&*input.path, &*input.formats)).collect(),
            formats: side.formats(),
            subjects: side.findings.iter().map(|found| without_cause(&found.fingerprint)).collect(),
            tasks: side.findings.iter().map(task).collect(),
        }
    }

    fn shows_a_part(&self) -> String {
        format!("{} shows only a part of its run", self.name)
    }

    fn has_other_cause(&self, found: &Found) -> Option<String> {
        self.subjects
            .contains(&without_cause(&found.fingerprint))
            .then(|| format!("{} has it with another cause", self.name))
    }

    fn ran(&self, job: (&str, &str)) -> bool {
        self.jobs.as_ref().is_some_and(|jobs| jobs.contains_key(&job))
    }

    /// Why this run may have had the other's finding and not show it.
    fn blind_to(&self, found: &Found, other: &Self) -> Option<String> {
        let (name, job) = (self.name, job_of(found));
        let is_filtered_out = match self.side.scope() {
            Scope::Whole => false,
            Scope::Jobs => !job.is_some_and(|job| self.ran(job)),
            Scope::Part => true,
        };
        let is_other_workload = || {
            let both = self.jobs.as_ref().zip(other.jobs.as_ref());
            job.is_some() && both.is_some_and(|(own, others)| !others.keys().any(|job| own.contains_key(job)))
        };
        // A log may not name a task's job, and an earlier release gave some findings none.
        let may_lack_job = found.task.is_some() || self.side.workload.is_none() || other.side.workload.is_none();
        let names_it_otherwise =
            may_lack_job && self.tasks.contains(&(&found.rule, found.task.as_deref(), job.is_none()));
        if is_filtered_out {
            Some(self.shows_a_part())
        } else if !self.checks(found, other) {
            Some(format!("{name} was not checked for it"))
        } else if names_it_otherwise {
            Some("only one run names its job".into())
        } else {
            is_other_workload().then(|| format!("{name} does not show this job"))
        }
    }

    fn checks(&self, found: &Found, other: &Self) -> bool {
        if let Some(row) = self.side.checks(&found.rule) {
            return row.saw_all();
        }
        // A cause has no coverage. It would be found in the same kind of input.
        let is_cause = other.side.checks(&found.rule).is_none();
        let is_known = self.side.unexplained.is_some() && !self.side.verdict.disabled_rules.contains(&found.rule);
        let cited = found.evidence.iter().filter_map(|place| other.formats_of.get(&*place.path));
        is_cause && is_known && cited.copied().flatten().any(|format| self.formats.contains(format))
    }

    /// Why the other's finding is not gone, although this run lacks it.
    fn cannot_clear(&self, found: &Found, other: &Self) -> Option<String> {
        let name = self.name;
        self.blind_to(found, other).or_else(|| {
            if job_of(found).is_some_and(|job| !self.ran(job)) {
                Some(format!("{name} does not show that this job ran"))
            } else if !self.side.is_complete() {
                Some(format!("the evidence of {name} is incomplete"))
            } else {
                let had_no_subject = self.side.checks(&found.rule).is_some_and(|row| row.checked == 0);
                had_no_subject.then(|| format!("nothing happened in {name} that this rule judges"))
            }
        })
    }
}
