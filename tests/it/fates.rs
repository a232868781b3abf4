//! What became of allocations that were lost, evicted or failed by something outside their job.

use std::path::Path;

use serde_json::Value;

use crate::common::{Capture, Ran, alarms, items, run};

/// Runs on a cut from a recording in `fixtures/cuts`.
fn on(cut: &str, command: &str, options: &[&str]) -> Ran {
    run(&Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/cuts"), &[&[command, cut], options].concat())
}

fn lost(timeline: &Value) -> &Value {
    items(&timeline["allocations"]).find(|alloc| !alloc["lost"].is_null()).expect("a lost allocation")
}

#[test]
fn a_lost_allocation_has_its_moment_in_every_timeline() {
    let (time, cut) = ("2026-12-27T14:08:07.692Z", "postgres-lost.ndjson.gz");
    let window = ["--since", "2026-12-27T14:07:55Z", "--until", "2026-12-27T14:08:10Z"];
    for filter in [&[][..], &window] {
        let timeline = |format| on(cut, "timeline", &[filter, &["--format", format]].concat());
        let is_row = |row: &str| row.contains("14:08:07.692") && row.contains("── lost: node client-2 is down");
        assert!(timeline("text").stdout.lines().any(is_row));
        let json = timeline("json").json();
        let run = &items(&lost(&json)["tasks"]).find(|task| task["name"] == "postgres").unwrap()["runs"][0];
        assert_eq!([&lost(&json)["lost"]["time"], &run["lost_at"]], [time; 2]);
        assert!(run["exited"].is_null());
        let lines = timeline("jsonl").stdout;
        let mut events = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        assert!(events.any(|event| event["type"] == "Lost" && event["time"] == time && event["task"].is_null()));
    }
    let later = on(cut, "timeline", &["--since", "2026-12-27T14:08:20Z", "--format", "json"]).json();
    assert!(items(&later["allocations"]).all(|alloc| alloc["status"] != "lost"));
}

#[test]
fn the_picture_shows_the_loss_and_the_replacement() {
    let page = on("postgres-lost.ndjson.gz", "analyze", &["--format", "html"]).stdout;
    let data = &page[page.find("{\"head\":").unwrap()..];
    let data: Value = serde_json::Deserializer::from_str(data).into_iter().next().unwrap().unwrap();
    let text = |at: &Value| data["strings"][at.as_u64().unwrap() as usize].as_str().unwrap();
    let alloc = |id| items(&data["allocs"]).find(|alloc| text(&alloc["id"]).starts_with(id)).unwrap();
    let loss = items(&alloc("00d0cdeb")["marks"]).find(|mark| text(&mark[1]) == "lost").unwrap();
    let lane = items(&alloc("00d0cdeb")["lanes"]).find(|lane| text(&lane[0]) == "postgres").unwrap();
    assert!(items(&lane[2]).any(|span| span[0] == "running" && span[2] == loss[0]), "{lane}");
    assert!(text(&alloc("2cbc6994")["about"]).contains("replaces 00d0cdeb"));
}

#[test]
fn no_bar_of_the_picture_goes_through_a_loss() {
    for name in ["node-lost@1.6.3", "poststop-after-lost@1.11.3"] {
        let page = Capture::named(name).run("timeline", "all", &["--format", "html"]).stdout;
        let data = &page[page.find("{\"head\":").unwrap()..];
        let data: Value = serde_json::Deserializer::from_str(data).into_iter().next().unwrap().unwrap();
        let is_loss = |mark: &&Value| data["strings"][mark[1].as_u64().unwrap() as usize] == "lost";
        let (alloc, loss) = items(&data["allocs"])
            .find_map(|alloc| Some((alloc, items(&alloc["marks"]).find(is_loss)?[0].as_i64())))
            .unwrap();
        let before = items(&alloc["lanes"]).flat_map(|lane| items(&lane[2])).filter(|span| span[1].as_i64() < loss);
        assert_eq!(before.map(|span| span[2].as_i64().unwrap()).max(), loss, "{name}");
    }
}

#[test]
fn a_reply_that_was_written_long_after_the_loss_takes_its_time_from_the_node() {
    let capture = Capture::named("poststop-after-lost@1.11.3");
    let [of_api, of_stream] =
        ["api", "events"].map(|view| lost(&capture.timeline(view))["lost"]["time"].as_str().unwrap()[..19].to_owned());
    assert_eq!(of_api, of_stream);
}

#[test]
fn a_preempted_allocation_is_evicted_and_not_replaced() {
    for (cut, words) in
        [("preempted", "evicted by 7a399ba3 of job ml-train"), ("preempted/client-1.log", "evicted by 7a399ba3")]
    {
        let text = on(cut, "timeline", &[]).stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(text.contains(words) && !text.contains("replace"), "{text}");
        let json = on(cut, "timeline", &["--format", "json"]).json();
        assert!(items(&json["allocations"]).all(|alloc| alloc["replaces"].is_null() && alloc["replaced_by"].is_null()));
    }
}

#[test]
fn a_failed_deployment_counts_what_was_healthy_when_it_failed() {
    let headline =
        |cut| alarms(&on(cut, "analyze", &["--format", "json"]).json(), "deployment-failed")[0]["headline"].clone();
    let failed = "the deployment of job billing failed at its progress deadline";
    assert_eq!(
        headline("billing-reverted.ndjson.gz"),
        format!("{failed} with 1 of 2 allocations healthy: billing failed with exit code 1")
    );
    // This reply was saved after the second allocation had got healthy too.
    assert_eq!(headline("billing-deployments.json"), failed);
}

#[test]
fn advice_blames_no_version_and_a_node_only_by_contrast() {
    let report = on("billing-reverted.ndjson.gz", "analyze", &["--format", "json"]).json();
    for rule in ["deployment-failed", "auto-revert-loop"] {
        assert!(alarms(&report, rule)[0]["advice"].as_str().unwrap().starts_with("find out why"), "{rule}");
    }
    let impact = |report: &Value| alarms(report, "reschedule-storm")[0]["impact"].as_str().unwrap().to_owned();
    let bad_node = impact(&on("cart-on-a-bad-node.json.gz", "analyze", &["--format", "json"]).json());
    assert!(bad_node.ends_with("is healthy on client-1 and client-2, so client-3 is the likely cause."), "{bad_node}");
    assert!(!impact(&Capture::named("reschedule-storm@1.11.3").report("api")).contains("is the likely cause"));
}
