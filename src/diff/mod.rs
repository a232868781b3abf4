//! Reads an earlier report, and compares two runs.

mod baseline;
mod findings;
mod gaps;
mod outcomes;
mod side;
mod timings;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use baseline::{Known, SUPPRESSED, baseline_of, parse};
pub(crate) use side::{Checks, Side};

use crate::model::{Diff, DiffSide, Jitter, Measure, Outcome, SCHEMA_VERSION, Severity, Trend};
use crate::words::{count, list};

/// What the user has said about the comparison.
pub(crate) struct Terms<'t> {
    pub jitter: &'t Jitter,
    /// By how many percent a finding may become more frequent.
    pub tolerance: u32,
    /// The least severity that counts. With `None`, no finding does.
    pub least: Option<Severity>,
    /// Whether the job of this namespace and id is suppressed as a whole.
    pub excuses_job: &'t dyn Fn(&str, &str) -> bool,
    /// Whether this rule may lack evidence.
    pub excuses_rule: &'t dyn Fn(&str) -> bool,
    /// The user chose jobs, so a report of some jobs may hold all that is wanted.
    pub chooses_jobs: bool,
}

/// The most times that something may happen and not be more frequent than `before`.
pub(crate) fn allowed(before: u64, tolerance: u32) -> u64 {
    before.saturating_add(before.saturating_mul(tolerance.into()).div_ceil(100))
}

pub(crate) fn compare(old: &Side, new: &Side, terms: &Terms<'_>) -> Diff {
    let side = |side: &Side| DiffSide {
        path: Some(side.path.clone()),
        nomad: Some(side.summary.nomad_versions.join(", ")).filter(|versions| !versions.is_empty()),
    };
    let mut diff = Diff {
        schema_version: SCHEMA_VERSION,
        outcome: Outcome::Incomplete,
        worse: false,
        reason: String::new(),
        old: side(old),
        new: side(new),
        gaps: gaps::of_placeholders(old, new),
        findings: Vec::new(),
        outcomes: Vec::new(),
        timings: Vec::new(),
        jitter: terms.jitter.clone(),
    };
    if diff.gaps.is_empty() {
        diff.outcomes = outcomes::compare(old, new, terms);
        diff.timings = timings::compare(old, new, terms);
        diff.findings = findings::compare(old, new, terms, &diff.outcomes);
        diff.gaps = gaps::all(old, new, terms, &diff);
    }
    diff.worse = !harms(&diff).is_empty();
    diff.outcome = match (diff.worse, diff.gaps.is_empty()) {
        (true, _) => Outcome::Fail,
        (false, true) => Outcome::Pass,
        (false, false) => Outcome::Incomplete,
    };
    diff.reason = reason(&diff);
    diff
}

/// What got worse, as clauses.
fn harms(diff: &Diff) -> Vec<String> {
    let findings = diff.findings.iter().filter(|row| row.counts && row.change.is_bad()).map(|row| {
        let of_job = row.job.as_ref().map_or_else(String::new, |job| format!(" in job {job}"));
        format!("{} is {}{of_job}", row.rule, if row.change == Trend::New { "new" } else { "worse" })
    });
    let outcomes = diff.outcomes.iter().filter(|row| row.counts && row.change.is_bad());
    let outcomes = outcomes.map(|row| format!("job {} leaves work undone", row.job));
    let mut slower = BTreeMap::<_, BTreeSet<_>>::new();
    for row in diff.timings.iter().filter(|row| row.counts && row.change.is_bad()) {
        slower.entry(&row.job).or_default().insert(row.measure);
    }
    let timings = slower.into_iter().map(|(job, measures)| {
        format!("job {job} has a longer {}", list(measures.into_iter().map(Measure::words), usize::MAX))
    });
    let mut said = BTreeSet::new();
    findings.chain(outcomes).chain(timings).filter(|clause| said.insert(clause.clone())).collect()
}

/// It names jobs, so it is worded again when those are redacted.
pub(crate) fn reason(diff: &Diff) -> String {
    match diff.outcome {
        Outcome::Fail => {
            let mut harms = harms(diff);
            let more = harms.split_off(harms.len().min(3)).len();
            harms.extend((more > 0).then(|| format!("and {more} more")));
            harms.join("; ")
        }
        Outcome::Incomplete => {
            format!("nothing is known to be worse, but the comparison has {}", count(diff.gaps.len(), "gap"))
        }
        Outcome::Pass => {
            let timings = diff.timings.iter().filter(|row| row.change != Trend::NotChecked);
            let jobs = BTreeSet::from_iter(timings.clone().map(|row| (&row.namespace, &row.job)));
            let compared = format!("{} of {}", count(timings.count(), "timing"), count(jobs.len(), "job"));
            format!("compared the findings, the outcomes and {compared}")
        }
    }
}
