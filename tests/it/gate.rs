//! The gate: what fails it, what excuses a finding, and how each format says so.

mod baseline;
mod blind;
mod config;
mod formats;

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use nforensics::{Confidence, Options, Outcome, Severity, Standing};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common::{Capture, Ran, items, run};

const RULE: &str = "shutdown-delay-skipped";
/// One restart of the task `router` of the job `edge`, which skipped its delay.
const RESTARTED: &str = "delay-on-restart@1.11.3";
const SOUND: &str = "delay-on-stop@1.11.3";

/// An empty working folder.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(name), content).unwrap();
        self
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn run(&self, arguments: &[&str]) -> Ran {
        run(self.0.path(), arguments)
    }

    fn analyze(&self, capture: &str, options: &[&str]) -> Ran {
        self.run(&[&["analyze", Capture::named(capture).input.to_str().unwrap()], options].concat())
    }

    fn report(&self, capture: &str, options: &[&str]) -> (i32, Value) {
        let ran = self.analyze(capture, &[options, &["--format=json"]].concat());
        (ran.code, ran.json())
    }
}

fn finding(report: &Value) -> &Value {
    items(&report["findings"]).find(|finding| finding["rule"] == RULE).unwrap()
}

/// The text with its line breaks undone.
fn unwrapped(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_refused(ran: &Ran, words: &str) {
    assert_eq!((ran.code, &*ran.stdout), (2, ""), "{}", ran.stderr);
    assert!(ran.stderr.contains(words), "expected {words:?} in: {}", ran.stderr);
}

#[test]
fn fail_on_sets_the_least_severity_that_fails() {
    for (least, code, outcome, standing) in [
        ("info", 1, "fail", "failing"),
        ("error", 1, "fail", "failing"),
        ("critical", 0, "pass", "below-severity"),
        ("never", 0, "pass", "below-severity"),
    ] {
        let (exit, report) = Folder::new().report(RESTARTED, &["--fail-on", least]);
        assert_eq!((exit, &report["verdict"]["outcome"]), (code, &json!(outcome)), "{least}");
        assert_eq!(finding(&report)["standing"], standing, "{least}");
    }
}

#[test]
fn min_confidence_excuses_a_likely_finding_and_still_shows_it() {
    let capture = Capture::named(RESTARTED);
    assert_eq!(capture.run("analyze", "logs", &[]).code, 1);
    let ran = capture.run("analyze", "logs", &["--min-confidence=proven", "--allow-unchecked=all", "--format=json"]);
    let report = ran.json();
    assert_eq!((ran.code, &finding(&report)["confidence"]), (0, &json!("likely")));
    assert_eq!(finding(&report)["standing"], "below-confidence");
    assert!(report["verdict"]["reason"].as_str().unwrap().contains("not counted: 1 not proven"));
    assert_eq!(capture.run("analyze", "all", &["--min-confidence=proven"]).code, 1);
}

#[test]
fn a_required_rule_that_could_not_be_checked_exits_3_and_says_what_to_capture() {
    let input = Capture::named(RESTARTED).input;
    let without_job = |options: &[&str]| run(&input, &[&["analyze", "logs"], options].concat());
    for required in [RULE, "all", "restart-out-of-order,shutdown-delay-skipped"] {
        let ran = without_job(&["--require", required, "--format=json"]);
        let verdict = &ran.json()["verdict"];
        assert_eq!((ran.code, &verdict["outcome"]), (3, &json!("incomplete")));
        assert!(items(&verdict["unchecked_rules"]).any(|rule| rule == RULE));
        assert!(ran.stderr.lines().any(|line| line.contains(RULE) && line.contains("add the job spec: nomad ")));
    }
    let text = unwrapped(&without_job(&["--require", RULE, "--allow-unchecked=all"]).stdout);
    assert!(text.ends_with("but 1 rule could not be checked (shutdown-delay-skipped)"), "{text}");

    assert_eq!(Folder::new().analyze(SOUND, &["--require", RULE]).code, 0);
    assert_eq!(Capture::named(RESTARTED).run("analyze", "logs", &["--require=all"]).code, 1);
}

#[test]
fn a_rule_that_cannot_run_cannot_be_required() {
    let folder = Folder::new().with("off.toml", "rules.shutdown-delay-skipped.enabled = false");
    assert_refused(&folder.analyze(SOUND, &["--require=shutdown-delay"]), "did you mean \"shutdown-delay-skipped\"?");
    assert_refused(&folder.analyze(SOUND, &["--require="]), "no rule is called \"\"");
    assert_refused(&folder.analyze(SOUND, &["--require", RULE, "--config=off.toml"]), "off.toml turns shutdown-delay");
}

#[test]
fn the_library_gives_the_same_verdict() {
    let input = Capture::named(RESTARTED).input;
    let judge = |path: &str, options: Options| nforensics::analyze([input.join(path)], &options).unwrap();
    let failed = judge(".", Options::new().min_confidence(Confidence::Proven));
    assert_eq!((failed.verdict.outcome, failed.verdict.failing), (Outcome::Fail, 1));
    assert_eq!(judge(".", Options::new().fail_on(Severity::Critical)).verdict.outcome, Outcome::Pass);
    assert_eq!(judge("logs", Options::new().fail_on(None).require(RULE)).verdict.outcome, Outcome::Incomplete);

    let folder = Folder::new().with("known.json", serde_json::to_vec(&failed).unwrap());
    let rerun = judge(".", Options::new().baseline(folder.path("known.json")).unwrap());
    assert_eq!((rerun.verdict.outcome, rerun.findings[0].standing), (Outcome::Pass, Standing::Baselined));
    assert!(matches!(Options::new().config(folder.path("known.json")), Err(nforensics::Error::InvalidConfig(_))));
}
