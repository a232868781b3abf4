//! Compares findings with those of an earlier report.

use std::collections::BTreeMap;
use std::path::Path;

use rustc_hash::FxHashSet;

use crate::config::read_text;
use crate::diff::{Known, parse};
use crate::error::Error;
use crate::model::{Finding, Gone, Report, Severity, Standing};
use crate::words::count;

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
        for finding in findings.into_iter().filter(|finding| finding.standing.as_deref() != Some("suppressed")) {
            known.entry(finding.fingerprint.clone()).or_default().push(finding);
        }
        Ok(Self { path: path.display().to_string(), known })
    }

    /// Marks the findings that are no worse and not much more frequent than they were, and says why the others are new.
    pub(super) fn cover(&self, mut findings: Vec<&mut Finding>, tolerance: u32) {
        findings.sort_by(|a, b| (&a.fingerprint, b.severity).cmp(&(&b.fingerprint, a.severity)));
        for alike in findings.chunk_by_mut(|a, b| a.fingerprint == b.fingerprint) {
            let known = self.known.get(&alike[0].fingerprint).map_or(&[][..], Vec::as_slice);
            // Each severity is counted with those above it, so that many known warnings do not excuse as many errors.
            let mut times = 0_u64;
            for equally_bad in alike.chunk_by_mut(|a, b| a.severity == b.severity) {
                times = equally_bad.iter().map(|finding| finding.occurrences as u64).fold(times, u64::saturating_add);
                let novelty = novelty(known, equally_bad[0].severity, times, tolerance);
                for finding in equally_bad {
                    if novelty.is_none() {
                        finding.standing = Standing::Baselined;
                        finding.standing_reason = Some("in the baseline".into());
                    } else if finding.standing_reason.is_none() {
                        finding.standing_reason.clone_from(&novelty);
                    }
                }
            }
        }
    }

    pub(super) fn gone(&self, report: &Report, is_filtered: bool) -> Vec<Gone> {
        let present: FxHashSet<_> = report.findings.iter().map(|finding| &finding.fingerprint).collect();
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

/// Why something that happened so many times at this severity or worse is new, if it is.
fn novelty(known: &[Known], severity: Severity, times: u64, tolerance: u32) -> Option<String> {
    let Some(worst) = known.iter().map(|known| known.severity).max() else {
        return Some("new: not in the baseline".into());
    };
    if severity > worst {
        return Some(format!("new: the baseline has it only as {}", worst.word()));
    }
    let as_bad = known.iter().filter(|known| known.severity >= severity);
    let before = as_bad.map(|known| known.occurrences.unwrap_or(1)).fold(0, u64::saturating_add);
    let allowed = before.saturating_add(before.saturating_mul(tolerance.into()).div_ceil(100));
    (times > allowed)
        .then(|| format!("new: {}, where the baseline has {before} and allows {allowed}", count(times, "time")))
}
