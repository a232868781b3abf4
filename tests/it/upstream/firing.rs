//! Every entry of `bugs.toml` is cited on some evidence: a capture that is labelled with it, or a trace of this folder.

use std::collections::BTreeSet;
use std::fs;

use rayon::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use super::evidence::{NEXT_FILE, RELEASE};
use super::{causes, clients, panics, servers};
use crate::common::{Capture, items, run};

/// A bug's number, a release that has the bug, and evidence of it.
pub type Trace = (u32, &'static str, fn() -> String);

#[derive(Deserialize)]
struct Entry {
    number: u32,
    rule: String,
    #[serde(default)]
    fixed: Vec<String>,
}

fn entries() -> Vec<Entry> {
    let mut file: toml::Table = toml::from_str(include_str!("../../../src/catalog/bugs/bugs.toml")).unwrap();
    file.remove("bug").unwrap().try_into().unwrap()
}

fn traces() -> Vec<Trace> {
    [causes::TRACES, clients::TRACES, panics::TRACES, servers::TRACES].concat()
}

/// The status with which a finding of the entry's rule or cause cites it.
fn status(entry: &Entry, evidence: &str, release: &str) -> Option<String> {
    let folder = tempfile::tempdir().unwrap();
    for file in format!("paste.txt\n{}", evidence.replace(RELEASE, release)).split(NEXT_FILE) {
        let (path, text) = file.split_once('\n').unwrap();
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let ran = run(folder.path(), &["analyze", ".", "--format", "json", "--nomad-version", release]);
    let report = (ran.code != 2).then(|| ran.json())?;
    let has_cause = |finding: &Value| items(&finding["causes"]).any(|cause| cause["id"] == *entry.rule);
    let of_rule = items(&report["findings"]).filter(|finding| finding["rule"] == *entry.rule || has_cause(finding));
    let is_it = |bug: &&Value| bug["url"].as_str().unwrap().ends_with(&format!("/{}", entry.number));
    Some(of_rule.flat_map(|finding| items(&finding["upstream"])).find(is_it)?["status"].as_str()?.to_owned())
}

#[test]
fn every_bug_has_a_capture_or_a_trace() {
    let mut labelled = BTreeSet::new();
    for labels in Capture::all().iter().map(Capture::labels) {
        let bug = |label: &Value| Some((label["upstream"].as_str()?.parse().ok()?, label["rule"].as_str()?.to_owned()));
        labelled.extend(items(&labels["must"]).filter_map(bug));
    }
    let traced: BTreeSet<_> = traces().iter().map(|(number, ..)| *number).collect();
    let is_untested =
        |entry: &Entry| !traced.contains(&entry.number) && !labelled.contains(&(entry.number, entry.rule.clone()));
    let untested: Vec<_> = entries().into_iter().filter(is_untested).map(|entry| entry.number).collect();
    assert!(untested.is_empty(), "no test fires these bugs: {untested:?}");
    let known: BTreeSet<_> = entries().iter().map(|entry| entry.number).collect();
    assert!(traced.is_subset(&known), "not in bugs.toml: {:?}", traced.difference(&known));
}

#[test]
fn each_trace_cites_its_bug_and_does_not_blame_a_release_with_the_fix() {
    let (entries, traces) = (entries(), traces());
    let fault = |entry: &Entry| {
        let own: Vec<_> = traces.iter().filter(|(number, ..)| *number == entry.number).collect();
        let fires =
            |(_, release, evidence): &&&Trace| status(entry, &evidence(), release).as_deref() == Some("affected");
        let Some((_, _, evidence)) = own.iter().find(fires) else {
            return (!own.is_empty()).then(|| format!("{} is not cited by {}", entry.number, entry.rule));
        };
        let fix = entry.fixed.last()?;
        (status(entry, &evidence(), fix).as_deref() == Some("affected"))
            .then(|| format!("{} blames {fix}", entry.number))
    };
    let faults: Vec<_> = entries.par_iter().filter_map(fault).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
