use serde_json::{Value, json};

use super::{Folder, RESTARTED, RULE, SOUND, assert_refused, finding, unwrapped};
use crate::common::{Capture, items};

const VERSION_1: &str = concat!("--baseline=", env!("CARGO_MANIFEST_DIR"), "/fixtures/gate/baseline-v1.json");

/// A folder whose `known.json` is the report of the restart, with these findings made from its one.
fn with_baseline(changes: &[Value]) -> Folder {
    let (_, mut report) = Folder::new().report(RESTARTED, &[]);
    let changed = |change: &Value| {
        let mut finding = finding(&report).as_object().unwrap().clone();
        finding.extend(change.as_object().unwrap().clone());
        Value::Object(finding)
    };
    report["findings"] = changes.iter().map(changed).collect();
    Folder::new().with("known.json", report.to_string())
}

/// Analyzes the restart as if it had happened to so many allocations.
fn repeated(folder: Folder, times: usize, options: &[&str]) -> (i32, Value) {
    let alloc = Capture::named(RESTARTED).text("api/alloc-a4532ff1.json");
    let allocs: String = (0..times)
        .map(|number| {
            alloc.replace("a4532ff1", &format!("a4532{number:03}")).replace("lb[0]", &format!("lb[{number}]")) + "\n"
        })
        .collect();
    let arguments =
        [&["analyze", "allocs.json", "--baseline=known.json", "--allow-unchecked=all", "--format=json"], options]
            .concat();
    let ran = folder.with("allocs.json", allocs).run(&arguments);
    (ran.code, ran.json())
}

#[test]
fn a_version_1_baseline_covers_the_same_fault_on_other_clusters() {
    for capture in [RESTARTED, "delay-on-restart@1.3.14", "delay-on-restart@1.0.2"] {
        let (code, report) = Folder::new().report(capture, &[VERSION_1]);
        assert_eq!((code, &report["verdict"]["baselined"], &report["verdict"]["gone"]), (0, &json!(1), &json!([])));
        assert_eq!(finding(&report)["standing"], "baselined");
    }
    for view in ["api", "events", "logs", "cli"] {
        let report = Capture::named(RESTARTED).run("analyze", view, &[VERSION_1, "--format=json"]).json();
        assert_eq!(finding(&report)["standing"], "baselined", "{view}");
    }
}

#[test]
fn another_fault_or_a_higher_severity_is_new() {
    for (change, reason) in [
        (json!({"fingerprint": "v1:0"}), "new: not in the baseline"),
        (json!({"standing": "suppressed"}), "new: not in the baseline"),
        (json!({"severity": "warning", "occurrences": 100}), "new: the baseline has it only as warning"),
    ] {
        let (code, report) = with_baseline(&[change]).report(RESTARTED, &["--baseline=known.json"]);
        assert_eq!((code, &finding(&report)["standing_reason"]), (1, &json!(reason)));
    }
    assert_eq!(
        with_baseline(&[json!({"severity": "critical"})]).analyze(RESTARTED, &["--baseline=known.json"]).code,
        0
    );
}

#[test]
fn a_count_beyond_the_tolerance_is_new() {
    let once = || with_baseline(&[json!({})]);
    assert_eq!(repeated(once(), 2, &[]).0, 0);
    assert_eq!(repeated(once(), 2, &["--baseline-tolerance=0"]).0, 1);
    assert_eq!(repeated(once(), 5, &["--baseline-tolerance=400"]).0, 0);
    let (code, report) = repeated(once(), 3, &[]);
    assert_eq!((code, &report["verdict"]["failing"]), (1, &json!(3)));
    assert_eq!(finding(&report)["standing_reason"], "new: 3 times, where the baseline has 1 and allows 2");

    assert_eq!(repeated(with_baseline(&[json!({}), json!({"occurrences": 3})]), 6, &[]).0, 0);
    assert_eq!(repeated(with_baseline(&[json!({}), json!({"occurrences": u64::MAX})]), 6, &[]).0, 0);
    let mostly_warnings = with_baseline(&[json!({}), json!({"severity": "warning", "occurrences": 100})]);
    assert_eq!(repeated(mostly_warnings, 6, &[]).0, 1);
}

#[test]
fn a_short_crash_loop_does_not_hide_a_long_one() {
    let crashing = |times: u32| -> String {
        let event = |second: u32, what: &str| {
            format!(
                "2024-06-11T09:{:02}:{:02}.000Z [INFO]  client.alloc_runner.task_runner: Task event: \
                 alloc_id=9012b467-5163-c52f-3be2-93f85610ea63 task=web {what} failed=false\n",
                second / 60,
                second % 60
            )
        };
        let crash = |at: u32| {
            event(at, "type=Started msg=\"Task started by client\"")
                + &event(at + 1, "type=Terminated msg=\"Exit Code: 1\"")
                + &event(at + 2, "type=Restarting msg=\"Task restarting in 1s\"")
        };
        (0..times).map(|number| crash(3 * number)).collect()
    };
    let known = Folder::new().with("a.log", crashing(4)).run(&["analyze", "a.log", "--format=json"]).stdout;
    let rerun = |times| {
        let folder = Folder::new().with("known.json", &known).with("a.log", crashing(times));
        folder.run(&["analyze", "a.log", "--baseline=known.json", "--allow-unchecked=all"])
    };
    assert_eq!(rerun(6).code, 0);
    let long = rerun(500);
    assert!(long.code == 1 && long.stdout.contains("new: 500 times, where the baseline has 4 and allows 6"));
}

#[test]
fn what_went_away_is_listed_and_not_confused_with_what_was_out_of_sight() {
    let ran = Folder::new().analyze(SOUND, &[VERSION_1]);
    assert_eq!(ran.code, 0);
    assert!(unwrapped(&ran.stdout).contains("gone: error[shutdown-delay-skipped] of job edge, group lb, task router"));

    let logs = Capture::named(RESTARTED).input.join("logs");
    let blind = Folder::new().run(&["analyze", logs.to_str().unwrap(), VERSION_1, "--format=json"]).json();
    let (_, filtered) = Folder::new().report(RESTARTED, &[VERSION_1, "--job=other"]);
    for report in [blind, filtered] {
        let gone: Vec<_> = items(&report["verdict"]["gone"]).map(|gone| (&gone["rule"], &gone["confirmed"])).collect();
        assert_eq!(gone, [(&json!(RULE), &json!(false))]);
    }
}

#[test]
fn a_baseline_that_powershell_wrote_opens() {
    let text = with_baseline(&[json!({})]).read("known.json");
    let utf16: Vec<u8> = [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    for bytes in [utf16, format!("\u{feff}{text}").into_bytes()] {
        assert_eq!(Folder::new().with("known.json", bytes).analyze(RESTARTED, &["--baseline=known.json"]).code, 0);
    }
}

#[test]
fn what_is_no_baseline_is_refused() {
    let timeline = Capture::named(RESTARTED).timeline("api").to_string();
    let other_hash = with_baseline(&[json!({"fingerprint": "v2:0"})]).read("known.json");
    for (content, words) in [
        ("", "known.json: not a report (it is empty)"),
        ("[1, []]", "not a report (it is no JSON object)"),
        ("{}", "not a report (missing field `schema_version`"),
        (r#"{"schema_version": 1, "findings": [{"rule": "#, "not a report (EOF"),
        (r#"{"schema_version": 2, "findings": {}}"#, "its schema version is 2, and this release reads up to 1"),
        (&timeline, "not a report (it has no list of findings)"),
        (&other_hash, "make the baseline again"),
    ] {
        assert_refused(&Folder::new().with("known.json", content).analyze(SOUND, &["--baseline=known.json"]), words);
    }
    assert_refused(&Folder::new().analyze(SOUND, &["--baseline=absent.json"]), "absent.json: cannot read");
    let onto_itself = ["--baseline=known.json", "--report=json=known.json"];
    assert_refused(&with_baseline(&[]).analyze(SOUND, &onto_itself), "known.json: this file is an input");
}

#[test]
fn a_version_1_drain_that_named_no_job_covers_the_drain_of_any_job() {
    // As the first release wrote it.
    let drain = json!({"rule": "drain-stuck", "fingerprint": "v1:8cc9206f3907a0bd", "severity": "error", "job": null, "group": null, "task": null, "occurrences": 9});
    let (_, report) = with_baseline(&[drain]).report("drain-deadline@1.11.3", &["--baseline=known.json"]);
    let drains = crate::common::alarms(&report, "drain-stuck");
    assert!(!drains.is_empty());
    assert!(drains.iter().all(|drain| drain["job"].is_string() && drain["standing"] == "baselined"), "{drains:?}");
    assert_eq!(report["verdict"]["gone"], json!([]));
}
