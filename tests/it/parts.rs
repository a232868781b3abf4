//! A file only keeps parts: joining API replies with `cat` proves nothing more, and loses nothing.

use std::fs;
use std::path::Path;

use rayon::prelude::*;
use serde_json::Value;

use crate::common::{Capture, alarms, items, of_paste, run};

fn verdicts(report: &Value) -> Vec<String> {
    let keys = ["rule", "severity", "confidence", "job", "alloc_id"];
    let mut verdicts: Vec<_> =
        items(&report["findings"]).map(|finding| keys.map(|key| finding[key].to_string()).join(" ")).collect();
    verdicts.sort();
    verdicts
}

/// In the order in which `cat api/*` takes them.
fn replies(capture: &Capture) -> Vec<String> {
    let names = fs::read_dir(capture.input.join("api")).unwrap().map(|entry| entry.unwrap().file_name());
    let mut names: Vec<_> = names.map(|name| format!("api/{}", name.to_str().unwrap())).collect();
    names.sort();
    names.iter().map(|name| capture.text(name)).collect()
}

#[test]
fn replies_give_the_same_findings_joined_and_apart() {
    let names = [
        "auto-promote-missed@1.11.3",
        "canary-forgotten@1.11.3",
        "drain-no-room@1.11.3",
        "gh25726-drained-canaries@1.9.7",
        "gh25923-reconnected-then-failed@1.9.7",
        "gh27499-system-after-drain@1.11.2",
        "outlives-alloc@1.11.3",
        "verdict-never-comes@1.11.3",
    ];
    names.par_iter().for_each(|name| {
        let capture = Capture::named(name);
        let (apart, replies) = (verdicts(&capture.report("api")), replies(&capture));
        assert!(!apart.is_empty(), "{name}");
        let pretty = |reply: &String| format!("{:#}\n", serde_json::from_str::<Value>(reply).unwrap());
        for joined in [replies.concat(), replies.join("\n"), replies.iter().map(pretty).collect()] {
            assert_eq!(verdicts(&of_paste("analyze", &joined, &[])), apart, "{name}");
        }
    });
}

fn confidence(folder: &Path, path: &str) -> Value {
    alarms(&run(folder, &["analyze", path, "--format", "json"]).json(), "canary-not-promoted")[0]["confidence"].clone()
}

#[test]
fn a_later_reply_does_not_vouch_for_an_earlier_one_in_a_facts_file_or_a_bundle() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("joined.json"), replies(&Capture::named("canary-forgotten@1.11.3")).join("\n"))
        .unwrap();
    for (command, output) in [("extract", "joined.facts"), ("bundle", "joined.zip")] {
        let ran = run(folder.path(), &[command, "joined.json", "-o", output]);
        assert_eq!(ran.code, 0, "{}", ran.stderr);
    }
    assert_eq!(
        ["joined.json", "joined.facts", "joined.zip"].map(|path| confidence(folder.path(), path)),
        ["likely"; 3]
    );
}

#[test]
fn a_list_of_allocations_that_jq_took_apart_is_still_one_list() {
    let list = Capture::named("gh18873-duplicate-index@1.5.6").text("api/allocations.json");
    let entries: String = items(&serde_json::from_str(&list).unwrap()).map(|entry| format!("{entry}\n")).collect();
    let whole = verdicts(&of_paste("analyze", &list, &[]));
    assert!(!whole.is_empty());
    assert_eq!(verdicts(&of_paste("analyze", &entries, &[])), whole);
}

#[test]
fn replies_beside_a_stream_do_not_weaken_what_the_stream_proves() {
    for view in ["events", "all"] {
        let report = Capture::named("verdict-never-comes@1.11.3").report(view);
        assert_eq!(alarms(&report, "deployment-stalled")[0]["confidence"], "proven", "{view}");
    }
}
