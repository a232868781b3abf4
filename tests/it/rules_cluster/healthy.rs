//! Things that healthy clusters do, and single events that look like two.

use std::path::Path;

use serde_json::Value;

use super::{assert_clear, assert_says, only};
use crate::common::{Capture, coverage, items, of_paste};

const HEARTBEAT: &str = "node-heartbeat-missed";

#[test]
fn a_client_that_is_shut_down_matters_only_if_tasks_still_run() {
    let capture = Capture::named("drain-and-retire@1.9.7");
    let (server, client) = (capture.text("logs/server.log"), capture.text("logs/client-1.log"));
    let without = |words: &[&str]| {
        let folder = tempfile::tempdir().unwrap();
        let kept = client.split_inclusive('\n').filter(|line| !words.iter().any(|word| line.contains(word)));
        std::fs::write(folder.path().join("client.log"), kept.collect::<String>()).unwrap();
        std::fs::write(folder.path().join("server.log"), &server).unwrap();
        crate::common::run(folder.path(), &["analyze", ".", "--format", "json"]).json()
    };
    assert_clear(&without(&[]), HEARTBEAT);
    let undrained = without(&["type=Kill", "type=Terminated"]);
    assert!(only(&undrained, HEARTBEAT)["advice"].as_str().unwrap().contains("drain the node first"));
    assert_says(
        only(&without(&["Caught signal", "requesting shutdown"]), HEARTBEAT),
        "warning",
        "missed its heartbeat",
    );
}

/// Synthetic: the drain ignored the system job, so its allocation is lost when the node is shut down.
#[test]
fn a_system_job_that_a_drain_left_behind_is_no_loss() {
    let stream = Capture::named("drain-and-retire@1.9.7").text("events.ndjson");
    let with_lost = |alloc: &str| {
        let lose = |line: &str| match line.contains(&format!("\"ID\":\"{alloc}")) {
            true => line.replace("\"ClientStatus\":\"complete\"", "\"ClientStatus\":\"lost\""),
            false => line.into(),
        };
        let edited: String = stream.split_inclusive('\n').map(lose).collect();
        assert_ne!(edited, stream);
        of_paste("analyze", &edited, &[])
    };
    assert_clear(&with_lost("0ac5b2e9"), HEARTBEAT);
    assert_says(only(&with_lost("c0f46eaf"), HEARTBEAT), "error", "1 allocation of job docs as lost");
}

/// The stream reports nothing for the allocations that a purge deletes.
#[test]
fn the_allocations_of_a_purged_job_are_gone_however_long_the_stream_goes_on() {
    let stream = Capture::named("purge-rerun-gc@1.9.7").text("events.ndjson");
    let purged: String = stream.split_inclusive('\n').take_while(|line| !line.contains("\"Index\":30")).collect();
    assert!(purged.len() < stream.len());
    for stream in [stream, purged] {
        let report = of_paste("analyze", &(stream + &"{}\n".repeat(30)), &[]);
        assert_eq!(report["findings"], Value::Array(Vec::new()));
        assert_eq!(coverage(&report, "stale-service-registration")["not_checked"], 0);
    }
}

#[test]
fn one_leadership_flap_is_one_change() {
    let flap = |minute| {
        let line = |text| format!("2026-09-01T10:0{minute}:00.000Z {text}\n");
        line("[WARN]  nomad: cluster leadership lost and gained leadership immediately.  Could indicate network issues")
            + &line("[INFO]  nomad: cluster leadership lost")
            + &line("[INFO]  nomad: cluster leadership acquired")
    };
    let elected = "2026-09-01T10:00:01.000Z [INFO]  nomad: cluster leadership acquired\n";
    assert_clear(&of_paste("analyze", &[elected, &flap(1)].concat(), &[]), "leadership-churn");
    let twice = of_paste("analyze", &[elected, &flap(1), &flap(3)].concat(), &[]);
    assert_says(only(&twice, "leadership-churn"), "warning", "changed 2 times in 2m");
}

#[test]
fn a_short_id_in_a_table_and_the_full_id_in_a_log_are_one_node() {
    let paste = "ID = billing\nName = billing\nType = service\nStatus = running\n\nAllocations\n\
        ID        Node ID   Task Group  Version  Desired  Status   Created    Modified\n\
        6f01aa3c  3e8a1b77  web         2        stop     lost     1h30m ago  20s ago\n\n\
        2025-02-04T08:30:11.204Z [WARN]  nomad.heartbeat: node TTL expired: node_id=3e8a1b77-0c4d-92af-6b13-d5e07f2a9c48\n";
    let report = of_paste("analyze", paste, &[]);
    let finding = only(&report, HEARTBEAT);
    assert_says(finding, "error", "as lost");
    assert_eq!(finding["time"], "2025-02-04T08:30:11.204Z");
    assert_eq!(finding["evidence"].as_array().unwrap().len(), 2);
}

/// Synthetic: the same drain kills another job.
#[test]
fn a_drain_that_kills_one_job_is_not_the_same_finding_as_one_that_kills_another() {
    let stream = Capture::named("drain-deadline@1.11.3").text("events.ndjson");
    let [encode, database] =
        [stream.clone(), stream.replace("encode", "database")].map(|text| of_paste("analyze", &text, &[]));
    let [encode, database] = [&encode, &database].map(|report| only(report, "drain-stuck"));
    assert_eq!([&encode["job"], &database["job"]], ["encode", "database"]);
    assert_ne!(encode["fingerprint"], database["fingerprint"]);
}

/// Synthetic: one job has no allocation, as one that was scaled to 0 long ago.
#[test]
fn a_job_without_allocations_asks_for_no_list_that_is_there() {
    let capture = Capture::named("drain-and-retire@1.9.7");
    let jobs = capture.text("api/jobs.json");
    let idle = jobs.replace("\"docs\"", "\"idle\"");
    assert_ne!(idle, jobs);
    let lists =
        ["allocations", "evaluations", "deployments", "nodes"].map(|list| capture.text(&format!("api/{list}.json")));
    let with_idle = of_paste("analyze", &[&lists.join("\n"), &*jobs, &*idle].join("\n"), &[]);
    for rule in ["alloc-not-replaced", "max-parallel-exceeded", "state-inconsistent"] {
        assert_eq!(coverage(&with_idle, rule)["needs"], Value::Array(Vec::new()), "{rule}");
    }
}

#[test]
fn all_the_evidence_of_a_healthy_cluster_leaves_nothing_unjudged() {
    let of_clusters = |rule: &str| {
        let pages = ["cluster/{}.md", "cluster/{}/page.md", "scheduling/{}.md", "scheduling/{}/page.md"];
        pages.iter().any(|page| Path::new("src/rules").join(page.replace("{}", &rule.replace('-', "_"))).exists())
    };
    assert!(of_clusters("drain-stuck") && of_clusters("deployment-failed"));
    for name in ["sound-churn@1.11.3", "servers-rolled@1.11.3", "drain-and-retire@1.9.7", "purge-rerun-gc@1.9.7"] {
        let report = Capture::named(name).report("all");
        let rows = items(&report["coverage"]).filter(|row| of_clusters(row["rule"].as_str().unwrap()));
        assert_eq!(Vec::from_iter(rows.filter(|row| row["unjudged"] != 0)), [&Value::Null; 0], "{name}");
    }
}

/// The stream ends while healthy canaries wait for a person, and while an allocation waits for its health.
#[test]
fn a_recording_that_ends_in_a_healthy_rollout_does_not_hold_up_the_gate() {
    for (name, end, rule) in [
        ("canary-forgotten@1.11.3", "\"tick\"", "canary-not-promoted"),
        ("verdict-never-comes@1.11.3", "\"idle\"", "deployment-stalled"),
    ] {
        let stream = Capture::named(name).text("events.ndjson");
        let frames = stream.split_inclusive('\n').filter(|line| *line != "{}\n");
        let report = of_paste("analyze", &frames.take_while(|line| !line.contains(end)).collect::<String>(), &[]);
        let row = coverage(&report, rule);
        assert!(row["not_checked"] == 1 && row["unjudged"] == 0, "{row}");
    }
}
