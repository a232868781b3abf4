//! Compares findings with those of an earlier report.

use std::collections::BTreeMap;
use std::path::Path;

use rustc_hash::FxHashSet;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::config::read_text;
use crate::error::Error;
use crate::report::{Finding, Gone, Report, SCHEMA_VERSION, Severity, Standing};
use crate::words::count;

/// How the fingerprints of this release begin.
const FINGERPRINT_VERSION: &str = "v1:";

#[derive(Debug)]
pub(crate) struct Baseline {
    pub path: String,
    /// By fingerprint.
    known: BTreeMap<String, Vec<Known>>,
}

/// Read first, since the findings of a later schema may have any shape.
#[derive(Deserialize)]
struct Header {
    schema_version: u32,
    findings: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Body {
    findings: Vec<Known>,
}

#[derive(Debug, Deserialize)]
struct Known {
    rule: String,
    severity: Severity,
    fingerprint: String,
    namespace: Option<String>,
    job: Option<String>,
    group: Option<String>,
    task: Option<String>,
    occurrences: Option<u64>,
    standing: Option<String>,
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

fn parse(text: &str) -> Result<Vec<Known>, String> {
    let no_report = |why: &dyn std::fmt::Display| {
        format!("not a report ({why})\nmake a baseline with `nforensics analyze PATH --format json -o FILE`")
    };
    if !text.trim_start().starts_with('{') {
        return Err(no_report(&if text.trim().is_empty() { "it is empty" } else { "it is no JSON object" }));
    }
    let header: Header = serde_json::from_str(text).map_err(|error| no_report(&error))?;
    if header.schema_version > SCHEMA_VERSION {
        return Err(format!(
            "its schema version is {}, and this release reads up to {SCHEMA_VERSION}; upgrade nforensics, or make the baseline again",
            header.schema_version
        ));
    }
    header.findings.ok_or_else(|| no_report(&"it has no list of findings"))?;
    let Body { findings } = serde_json::from_str(text).map_err(|error| no_report(&error))?;
    match findings.iter().find(|known| !known.fingerprint.starts_with(FINGERPRINT_VERSION)) {
        Some(Known { fingerprint, .. }) => Err(format!(
            "the fingerprint {fingerprint:?} is of a kind that this release does not make; make the baseline again"
        )),
        None => Ok(findings),
    }
}
