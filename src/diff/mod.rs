//! Reads the findings of an earlier report.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::model::{SCHEMA_VERSION, Severity};

/// How the fingerprints of this release begin.
const FINGERPRINT_VERSION: &str = "v1:";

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

pub(crate) fn parse(text: &str) -> Result<Vec<Known>, String> {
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
