//! Pastes of the kinds that people put into tickets, each with its right answer. All are made up.

mod drivers;
mod logs;
mod placement;
mod scraps;

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::common::{alarms, items, of_paste};

fn paste(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/pastes").join(name)).unwrap()
}

fn of_text(text: &str) -> Value {
    of_paste("analyze", text, &[])
}

fn report(name: &str) -> Value {
    of_text(&paste(name))
}

/// The text with one part put for another wherever it occurs.
#[track_caller]
fn edited(text: &str, from: &str, to: &str) -> String {
    assert!(text.contains(from), "no {from}");
    text.replace(from, to)
}

fn all_alarms(report: &Value) -> Vec<&Value> {
    items(&report["findings"]).filter(|finding| finding["severity"] != "info").collect()
}

/// The one finding of a rule, whose headline has all these words.
#[track_caller]
fn the_alarm<'r>(report: &'r Value, rule: &str, words: &[&str]) -> &'r Value {
    let [finding] = alarms(report, rule)[..] else { panic!("not one {rule}: {}", report["findings"]) };
    let message = finding["message"].as_str().unwrap();
    assert!(words.iter().all(|words| message.contains(words)), "{message}");
    finding
}

#[track_caller]
fn the_only_alarm(report: &Value) -> &Value {
    let [finding] = all_alarms(report)[..] else { panic!("not one finding: {}", report["findings"]) };
    finding
}

/// Its first cause has this id, and these words in its quote and in its action.
#[track_caller]
fn assert_cause(finding: &Value, id: &str, quoted: &str, advised: &str) {
    let cause = &finding["causes"][0];
    let has = |key: &str, words: &str| cause[key].as_str().is_some_and(|text| text.contains(words));
    assert!(cause["id"] == id && has("quote", quoted) && has("action", advised), "{}", finding["causes"]);
}

#[test]
fn cause_cut_from_long_error() {
    let report = report("cause-cut-from-long-error.txt");
    let finding = the_alarm(&report, "task-start-failure", &["wrong fs type, bad option, bad superblock"]);
    assert_cause(finding, "volume-wrong-file-system", "bad superblock", "fs_type");
}

#[test]
fn duplicate_heartbeat_finding() {
    let report = report("duplicate-heartbeat-finding.txt");
    let finding = the_alarm(&report, "node-heartbeat-missed", &["3e8a1b77"]);
    assert_eq!(finding["time"], "2025-02-04T08:30:11.204Z");
    assert!(["node TTL expired", "stop     lost"].iter().all(|cited| finding.to_string().contains(cited)), "{finding}");
}

#[test]
fn forced_kill_called_oom() {
    assert_eq!(the_only_alarm(&report("forced-kill-called-oom.txt"))["rule"], "kill-timeout-exceeded");
}

#[test]
fn old_levant_failure() {
    let text = paste("old-levant-failure.txt");
    let failed = of_text(&text);
    let finding = the_alarm(&failed, "deployment-failed", &["driver failure", "no such image"]);
    assert_eq!((&finding["severity"], &finding["confidence"]), (&"error".into(), &"proven".into()));
    let verdict = text.lines().next().unwrap();
    assert_eq!(the_alarm(&of_text(verdict), "deployment-failed", &[])["confidence"], "likely");
    assert!(all_alarms(&of_text(&edited(verdict, "failed", "cancelled"))).is_empty());
}

#[test]
fn a_broken_pipe_is_no_stop_of_the_agent() {
    let log = paste("more/broken-pipe.log");
    the_alarm(&of_text(&log), "leadership-churn", &[]);
    assert!(all_alarms(&of_text(&edited(&log, "broken pipe", "terminated"))).is_empty());
    let as_record = r#"{"@level":"info","@message":"Caught signal: broken pipe","@module":"agent"}"#;
    the_alarm(&of_text(&edited(&log, "==> Caught signal: broken pipe", as_record)), "leadership-churn", &[]);
}

#[test]
fn a_setting_that_the_release_ignores_is_named_and_no_bug_is_blamed() {
    let text = paste("more/old-disconnect.txt");
    let ignored = of_text(&text);
    let finding = the_alarm(&ignored, "task-outlives-alloc", &["ignores stop_after_client_disconnect"]);
    assert!(finding["advice"].as_str().unwrap().contains("disconnect {"), "{finding}");
    assert!(!finding.to_string().contains("25946"), "{finding}");
    the_alarm(&of_text(&edited(&text, "1.11.3", "1.9.7")), "task-outlives-alloc", &["stop_on_client_after is 30s"]);
}
