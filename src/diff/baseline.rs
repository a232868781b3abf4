//! The findings of an earlier report: reads them, and writes the part that a baseline needs.

use std::fmt::Display;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::model::{Report, SCHEMA_VERSION, Severity, Standing, without_cause};

/// The only standing that matters to a baseline.
pub(crate) const SUPPRESSED: &str = "suppressed";

/// Read first, since the findings of a later schema may have any shape.
#[derive(Deserialize)]
struct Header {
    schema_version: u32,
    findings: Option<IgnoredAny>,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Saved {
    schema_version: u32,
    findings: Vec<Known>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub(crate) struct Known {
    pub rule: String,
    pub severity: Severity,
    pub fingerprint: String,
    pub namespace: Option<String>,
    pub job: Option<String>,
    pub group: Option<String>,
    pub task: Option<String>,
    pub occurrences: Option<u64>,
    pub standing: Option<String>,
}

/// No text of the evidence and no time, and sorted, so that the file is safe to commit and changes little.
pub(crate) fn baseline_of(report: &Report) -> Saved {
    let known = report.findings.iter().map(|finding| Known {
        rule: finding.rule.clone(),
        severity: finding.severity,
        fingerprint: finding.fingerprint.clone(),
        namespace: finding.namespace.clone(),
        job: finding.job.clone(),
        group: finding.group.clone(),
        task: finding.task.clone(),
        occurrences: Some(finding.occurrences as u64),
        standing: (finding.standing == Standing::Suppressed).then(|| SUPPRESSED.into()),
    });
    let mut findings = Vec::from_iter(known);
    findings.sort();
    Saved { schema_version: SCHEMA_VERSION, findings }
}

pub(crate) fn parse(text: &str) -> Result<Vec<Known>, String> {
    let no_report = |why: &dyn Display| {
        format!("not a report ({why})\nmake a baseline with `nforensics analyze PATH --write-baseline FILE`")
    };
    check_header(text, "baseline", &no_report)?;
    let Saved { findings, .. } = serde_json::from_str(text).map_err(|error| no_report(&error))?;
    findings.iter().try_for_each(|known| check_fingerprint(&known.fingerprint, "baseline"))?;
    Ok(findings)
}

pub(super) fn check_header(text: &str, kind: &str, no_report: &dyn Fn(&dyn Display) -> String) -> Result<(), String> {
    if !text.trim_start().starts_with('{') {
        return Err(no_report(&if text.trim().is_empty() { "it is empty" } else { "it is no JSON object" }));
    }
    let header: Header = serde_json::from_str(text).map_err(|error| no_report(&error))?;
    if header.schema_version > SCHEMA_VERSION {
        return Err(format!(
            "its schema version is {}, and this release reads up to {SCHEMA_VERSION}; upgrade nforensics, or make the {kind} again",
            header.schema_version
        ));
    }
    header.findings.map(drop).ok_or_else(|| no_report(&"it has no list of findings"))
}

pub(super) fn check_fingerprint(fingerprint: &str, kind: &str) -> Result<(), String> {
    without_cause(fingerprint).map(drop).ok_or_else(|| {
        format!("the fingerprint {fingerprint:?} is of a kind that this release does not make; make the {kind} again")
    })
}
