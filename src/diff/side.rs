//! One run, as its JSON report has it. What an earlier release did not write is `None` or empty.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::baseline::{check_fingerprint, check_header};
use crate::model::{JobWork, Scope, Severity, Workload};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Side {
    #[serde(skip)]
    pub path: String,
    pub findings: Vec<Found>,
    pub workload: Option<Workload>,
    pub coverage: Vec<Checks>,
    pub(super) summary: Summary,
    pub(super) notes: Vec<Note>,
    pub(super) inputs: Vec<Input>,
    pub(super) verdict: Verdict,
    filtered: bool,
    /// The releases that know causes write it.
    pub(super) unexplained: Option<IgnoredAny>,
}

#[derive(Deserialize)]
pub(crate) struct Found {
    pub rule: String,
    pub severity: Severity,
    pub fingerprint: String,
    pub namespace: Option<String>,
    pub job: Option<String>,
    pub group: Option<String>,
    pub task: Option<String>,
    pub node_id: Option<String>,
    pub node_name: Option<String>,
    pub confidence: Option<String>,
    pub standing: Option<String>,
    pub(super) occurrences: Option<u64>,
    pub(super) headline: Option<String>,
    #[serde(default)]
    pub upstream: Vec<Cited>,
    #[serde(default)]
    pub(super) evidence: Vec<Input>,
    /// By the configuration of the comparison, and not by that of the report.
    #[serde(skip)]
    pub is_excused: bool,
}

#[derive(Deserialize)]
pub(crate) struct Cited {
    pub id: String,
    pub status: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Checks {
    pub rule: String,
    pub(super) checked: u64,
    not_checked: u64,
    unjudged: u64,
    recorded: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Summary {
    pub nomad_versions: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Note {
    pub kind: String,
    pub incomplete: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Input {
    pub path: String,
    pub formats: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Verdict {
    pub disabled_rules: Vec<String>,
}

impl Checks {
    /// It would have found whatever there was.
    pub(super) fn saw_all(&self) -> bool {
        self.not_checked == 0 || self.recorded
    }

    /// Something happened that it could not judge.
    pub(super) fn left_open(&self) -> bool {
        self.unjudged > 0 && !self.recorded
    }
}

/// By namespace and id.
pub(super) type Jobs<'s> = BTreeMap<(&'s str, &'s str), &'s JobWork>;

impl Side {
    pub fn parse(path: &str, text: &str) -> Result<Self, String> {
        let no_report = |why: &dyn std::fmt::Display| {
            format!("not a report ({why})\nsave one with `nforensics analyze PATH --format json -o FILE`")
        };
        check_header(text, "report", &no_report)?;
        let side: Self = serde_json::from_str(text).map_err(|error| no_report(&error))?;
        side.findings.iter().try_for_each(|found| check_fingerprint(&found.fingerprint, "report"))?;
        Ok(Self { path: path.into(), ..side })
    }

    pub(super) fn scope(&self) -> Scope {
        let shows_filter = self.filtered || self.notes.iter().any(|note| matches!(&*note.kind, "filtered" | "bundle"));
        let of_earlier_release = if shows_filter { Scope::Part } else { Scope::Whole };
        self.workload.as_ref().map_or(of_earlier_release, |workload| workload.scope)
    }

    /// `None` if it does not say which jobs ran.
    pub(super) fn jobs(&self) -> Option<Jobs<'_>> {
        let jobs = &self.workload.as_ref().filter(|workload| workload.scope != Scope::Part)?.jobs;
        Some(jobs.iter().map(|job| ((&*job.namespace, &*job.job), job)).collect())
    }

    pub(super) fn checks(&self, rule: &str) -> Option<&Checks> {
        self.coverage.iter().find(|row| row.rule == rule)
    }

    pub(super) fn formats(&self) -> BTreeSet<&String> {
        self.inputs.iter().flat_map(|input| &input.formats).collect()
    }

    pub(super) fn is_complete(&self) -> bool {
        !self.notes.iter().any(|note| note.incomplete)
    }
}
