//! The rules on tasks: each on a real capture and on a near miss. Tests that say "synthetic" change a real capture,
//! because no test cluster can produce that evidence or would take too long to.

mod failures;
mod fallback;
mod pastes;
mod synthetic;
mod unjudged;
mod waits;

use serde_json::Value;

use crate::common::{Capture, alarms, coverage, items};

const EVERY_VIEW: [&str; 5] = ["all", "api", "events", "logs", "cli"];

fn report(capture: &str, view: &str) -> Value {
    Capture::named(capture).report(view)
}

/// The task, severity and confidence of each alarm of a rule, sorted. An allocation as a whole has the task `-`.
fn found(report: &Value, rule: &str) -> Vec<String> {
    let words =
        |finding: &Value| ["task", "severity", "confidence"].map(|key| finding[key].as_str().unwrap_or("-")).join(" ");
    let mut found: Vec<_> = alarms(report, rule).into_iter().map(words).collect();
    found.sort();
    found
}

#[track_caller]
fn assert_found(capture: &str, views: &[&str], rule: &str, wanted: &[&str]) {
    for view in views {
        assert_eq!(found(&report(capture, view), rule), wanted, "{capture} {view}");
    }
}

/// The rule judged something, and found nothing.
#[track_caller]
fn assert_clear(report: &Value, rule: &str) {
    assert_eq!(found(report, rule), [""; 0]);
    assert_ne!(coverage(report, rule)["checked"], 0, "{rule} judged nothing");
}

#[track_caller]
fn assert_cannot_tell(report: &Value, rule: &str, need: &str) {
    assert_eq!(found(report, rule), [""; 0]);
    let row = coverage(report, rule);
    assert!(items(&row["needs"]).any(|known| known.as_str().unwrap().contains(need)), "{row}");
}

/// The status with which some finding names an upstream bug.
fn bug(report: &Value, number: u32) -> Option<&str> {
    let mut named = items(&report["findings"]).flat_map(|finding| items(&finding["upstream"]));
    named.find(|bug| bug["url"].as_str().unwrap().ends_with(&format!("/{number}")))?["status"].as_str()
}

/// The rule of the incident that caused the first alarm of `rule`.
fn cause_of<'r>(report: &'r Value, rule: &str) -> Option<&'r str> {
    let incident =
        items(&report["incidents"]).find(|incident| incident["id"] == alarms(report, rule)[0]["incident"])?;
    items(&report["findings"]).find(|finding| finding["incident"] == incident["caused_by"])?["rule"].as_str()
}

/// The report on some files of a capture, given as one paste after an edit.
fn edited(capture: &str, paths: &[&str], edit: impl Fn(String) -> String) -> Value {
    let capture = Capture::named(capture);
    let text: String = paths.iter().map(|path| capture.text(path) + "\n").collect();
    crate::common::of_paste("analyze", &edit(text), &[])
}

/// Replaces text that must be there.
#[track_caller]
fn replaced(text: String, from: &str, to: &str) -> String {
    assert!(text.contains(from), "no {from}");
    text.replace(from, to)
}

/// The text up to the first line that has `part`.
fn until(text: String, part: &str) -> String {
    text[..text[..text.find(part).unwrap()].rfind('\n').unwrap() + 1].into()
}
