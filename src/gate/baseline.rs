//! Compares findings with those of an earlier report.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rustc_hash::FxHashSet;

use crate::config::read_text;
use crate::diff::{Known, SUPPRESSED, allowed, parse};
use crate::error::Error;
use crate::model::{Finding, Gone, Report, Severity, Standing, fingerprint, without_cause};
use crate::words::count;

/// Baselines with `v1:` fingerprints hold the findings of these rules without a job.
const NAMED_NO_JOB_IN_V1: [&str; 1] = ["drain-stuck"];

#[derive(Debug)]
pub(crate) struct Baseline {
    pub path: String,
    /// By fingerprint.
    known: BTreeMap<String, Vec<Known>>,
}

impl Baseline {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let invalid = |why: String| Error::InvalidBaseline(format!("{}: {why}", path.display()));
        let findings = read_text(path).and_then(|text| parse(&text)).map_err(invalid)?;
        let mut known = BTreeMap::<_, Vec<_>>::new();
        // A suppression must be able to expire, so what it covered is not accepted for ever.
        for finding in findings.into_iter().filter(|finding| finding.standing.as_deref() != Some(SUPPRESSED)) {
            known.entry(finding.fingerprint.clone()).or_default().push(finding);
        }
        Ok(Self { path: path.display().to_string(), known })
    }

    /// The baseline's entry for a finding: that of its very cause, or else a coarse one, which stands for any cause.
    fn entry(&self, finding: &Finding) -> Option<(&String, &Vec<Known>)> {
        let of_no_job = || NAMED_NO_JOB_IN_V1.contains(&&*finding.rule).then(|| fingerprint(&finding.rule, [None; 4]));
        let mut keys =
            [Some(finding.fingerprint.clone()), without_cause(&finding.fingerprint), of_no_job()].into_iter();
        keys.find_map(|key| self.known.get_key_value(&key?))
    }

    /// Marks the findings that are no worse and not much more frequent than they were, and says why the others are new.
    /// Gives what it accepts although that happens more often now.
    pub(super) fn cover(&self, findings: Vec<&mut Finding>, tolerance: u32) -> BTreeSet<String> {
        let subjects: FxHashSet<_> = self.known.keys().map(|fingerprint| without_cause(fingerprint)).collect();
        let mut by_entry = BTreeMap::<_, Vec<_>>::new();
        for finding in findings {
            if let Some((key, _)) = self.entry(finding) {
                by_entry.entry(key).or_default().push(finding);
            } else if subjects.contains(&without_cause(&finding.fingerprint)) {
                finding.standing_reason.get_or_insert("new: the baseline has it only with another cause".into());
            } else {
                finding.standing_reason.get_or_insert("new: not in the baseline".into());
            }
        }
        let mut grown = BTreeSet::new();
        for (key, mut alike) in by_entry {
            alike.sort_by_key(|finding| Reverse(finding.severity));
            // Each severity is counted with those above it, so that many known warnings do not excuse as many errors.
            let mut times = 0_u64;
            for equally_bad in alike.chunk_by_mut(|a, b| a.severity == b.severity) {
                times = equally_bad.iter().map(|finding| finding.occurrences as u64).fold(times, u64::saturating_add);
                let compared = compare(&self.known[key], equally_bad[0].severity, times, tolerance);
                for finding in equally_bad {
                    let why = match &compared {
                        Compared::New(why) => {
                            finding.standing_reason.get_or_insert(why.clone());
                            continue;
                        }
                        Compared::Grown(how) => {
                            grown.insert(format!("{} ({how})", finding.rule));
                            how
                        }
                        Compared::AsBefore => "in the baseline",
                    };
                    (finding.standing, finding.standing_reason) = (Standing::Baselined, Some(why.into()));
                }
            }
        }
        grown
    }

    pub(super) fn gone(&self, report: &Report, is_filtered: bool) -> Vec<Gone> {
        let present: FxHashSet<_> = report.findings.iter().filter_map(|finding| Some(self.entry(finding)?.0)).collect();
        let sees_all = !is_filtered && report.is_complete();
        let absent = self.known.iter().filter(|(fingerprint, _)| !present.contains(fingerprint));
        let mut gone: Vec<_> = absent
            .filter_map(|(_, known)| known.iter().max_by_key(|known| known.severity))
            .map(|worst| Gone {
                rule: worst.rule.clone(),
                severity: worst.severity,
                namespace: worst.namespace.clone(),
                job: worst.job.clone(),
                group: worst.group.clone(),
                task: worst.task.clone(),
                fingerprint: worst.fingerprint.clone(),
                confirmed: sees_all && report.coverage.iter().any(|row| row.rule == worst.rule && row.not_checked == 0),
            })
            .collect();
        gone.sort_by(|a, b| (b.severity, &a.rule, &a.job).cmp(&(a.severity, &b.rule, &b.job)));
        gone
    }
}

enum Compared {
    AsBefore,
    /// Within the tolerance, with the numbers in words.
    Grown(String),
    /// With the reason.
    New(String),
}

/// For something that happened so many times at this severity or worse.
fn compare(known: &[Known], severity: Severity, times: u64, tolerance: u32) -> Compared {
    if let Some(worst) = known.iter().map(|known| known.severity).max().filter(|worst| *worst < severity) {
        return Compared::New(format!("new: the baseline has it only as {}", worst.word()));
    }
    let as_bad = known.iter().filter(|known| known.severity >= severity);
    let before = as_bad.map(|known| known.occurrences.unwrap_or(1)).fold(0, u64::saturating_add);
    let allowed = allowed(before, tolerance);
    if times > allowed {
        Compared::New(format!("new: {}, where the baseline has {before} and allows {allowed}", count(times, "time")))
    } else if times > before {
        Compared::Grown(format!("{times} now, {before} in the baseline, which allows {allowed}"))
    } else {
        Compared::AsBefore
    }
}
