//! Outages, the cluster's timeline and invariants, on recordings of whole incidents.

use std::fs;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde_json::Value;

use crate::common::{Capture, Ran, alarms, coverage, fixtures, items, run};

const RULE: &str = "invariant-broken";

fn cascade() -> PathBuf {
    fixtures("incidents/cascade@1.11.3/input")
}

fn outages(folder: &Path, arguments: &[&str]) -> Vec<Value> {
    items(&run(folder, &[&["analyze", "--format=json"], arguments].concat()).json()["outages"]).cloned().collect()
}

/// `0/1 24s`, with a `+` for one that goes on.
fn brief(outages: &[Value], job: &str) -> Vec<String> {
    let line = |outage: &Value| {
        let (seconds, more) =
            (outage["duration_ms"].as_i64().unwrap() / 1000, if outage["end"].is_null() { "+" } else { "" });
        format!("{}/{} {seconds}s{more}", outage["lowest_running"], outage["desired"])
    };
    outages.iter().filter(|outage| outage["job"] == job).map(line).collect()
}

#[test]
fn every_incident_is_down_for_as_long_as_its_labels_say() {
    let folders = Vec::from_iter(fs::read_dir(fixtures("incidents")).unwrap().map(|entry| entry.unwrap().path()));
    folders.par_iter().for_each(|folder| {
        let expect: Value = serde_json::from_slice(&fs::read(folder.join("expect.json")).unwrap()).unwrap();
        let Some(labels) = expect["outages"].as_array() else { return };
        let outages = outages(&folder.join("input"), &["."]);
        for label in labels {
            let spans = outages.iter().filter(|outage| outage["job"] == label["job"] && outage["lowest_running"] == 0);
            let goes_on = spans.clone().any(|span| span["end"].is_null());
            let down = spans.map(|span| span["duration_ms"].as_f64().unwrap() / 1000.0).sum::<f64>();
            let [least, most] = [0, 1].map(|at| label["down_s"][at].as_f64().unwrap());
            // A label of `null` allows both.
            let fits = label.get("ongoing").map_or(!goes_on, |ongoing| ongoing.is_null() || *ongoing == goes_on);
            assert!(
                fits && (goes_on || (least..=most).contains(&down)),
                "{}: {label}: {down}, {goes_on}",
                folder.display()
            );
        }
    });
}

#[test]
fn sound_updates_stops_scalings_and_drains_are_no_outage() {
    let captures =
        ["busy@1.11.3", "sound-churn@1.11.3", "rolling-clean@0.8.4", "drain-and-retire@1.9.7", "promote-canary@0.9.3"];
    let others = ["causes/sound-deploy@1.11.3", "causes/sound-stop@1.11.3", "incidents/pace-slow@1.11.3"];
    let folders = captures
        .map(|name| Capture::named(name).input)
        .into_iter()
        .chain(others.map(|name| fixtures(name).join("input")));
    Vec::from_iter(folders)
        .par_iter()
        .for_each(|folder| assert_eq!(outages(folder, &["."]), [""; 0], "{}", folder.display()));
}

#[test]
fn none_and_too_few_are_separate_spans_and_say_where_the_time_went() {
    let all = outages(&fixtures("incidents/bad-node-bad-version@1.11.3/input"), &["."]);
    assert_eq!(brief(&all, "search"), ["0/3 31s", "1/3 7s"]);
    assert_eq!(brief(&all, "cart"), ["2/3 79s+"]);
    assert_eq!(brief(&all, "node-exporter"), ["2/3 82s+"]);
    let of_cascade = outages(&cascade(), &["."]);
    let [postgres] = Vec::from_iter(of_cascade.iter().filter(|it| it["job"] == "postgres"))[..] else {
        panic!("one outage")
    };
    assert_eq!(postgres["start"], "2026-12-27T14:08:07.692Z");
    assert_eq!(
        Vec::from_iter(items(&postgres["recovery"]).map(|phase| &phase["what"])),
        ["starting", "in prestart task restore"]
    );
    let drained = outages(&Capture::named("drain-no-room@1.11.3").input, &["."]);
    assert_eq!(
        (brief(&drained, "db"), &drained[0]["recovery"][0]["what"]),
        (vec!["1/2 639s+".into()], &"waiting for a node".into())
    );
}

#[test]
fn an_open_count_gives_no_outage() {
    assert_eq!(outages(&cascade(), &["logs/client-1.log", "jobs"]), [""; 0]);
    // One of two allocations, and one of three.
    assert_eq!(outages(&cascade(), &["api/alloc-5eb07463.json", "api/alloc-e19d84d8.json"]), [""; 0]);
    // Nomad has forgotten the events with which these began, and they are over.
    for view in [&["api"][..], &["cli", "jobs"]] {
        assert_eq!(brief(&outages(&cascade(), view), "storefront"), [""; 0], "{view:?}");
    }
}

#[test]
fn the_lanes_of_a_lost_allocation_end_at_its_loss() {
    let text = run(&cascade(), &["timeline", "api", "--alloc=00d0cdeb"]).stdout;
    assert!(text.contains("✕ ── lost: node client-2 is down"), "{text}");
}

fn cluster(folder: &Path, arguments: &[&str]) -> String {
    run(folder, &[&["timeline", "--cluster"], arguments].concat()).stdout
}

#[test]
fn the_cluster_timeline_tells_the_incident() {
    insta::assert_snapshot!("cluster-timeline", cluster(&cascade(), &[".", "--since=14:07:40"]));
    insta::assert_snapshot!("cluster-timeline-of-logs", cluster(&cascade(), &["logs"]));
    insta::assert_snapshot!(
        "cluster-timeline-markdown",
        cluster(&cascade(), &[".", "--job=postgres", "--format=markdown"])
    );
    let quorum = cluster(&fixtures("causes/quorum-lost@1.11.3/input"), &["logs"]);
    assert!(quorum.contains("CLUSTER") && quorum.contains("no leader"), "{quorum}");
}

#[test]
fn each_form_of_the_cluster_timeline_is_redacted_and_is_never_evidence() {
    ["text", "markdown", "json", "jsonl"].par_iter().for_each(|format| {
        let text = cluster(&cascade(), &["events.ndjson.gz", "--redact=names", "--format", format]);
        assert!(text.contains("missed heartbeat"), "{text}");
        assert!(["postgres", "client-2", "thumbnailer"].iter().all(|name| !text.contains(name)), "{text}");
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("saved"), text).unwrap();
        let over_it = run(folder.path(), &["timeline", ".", cascade().join("logs").to_str().unwrap(), "-o", "saved"]);
        assert_eq!(over_it.code, 0, "{format}: {}", over_it.stderr);
    });
}

fn with_invariant(folder: &Path, table: &str, arguments: &[&str]) -> Ran {
    let config = tempfile::NamedTempFile::new().unwrap();
    fs::write(&config, format!("# ours\n[[invariant]]\n{table}")).unwrap();
    run(folder, &[arguments, &["--config", config.path().to_str().unwrap()]].concat())
}

fn judged(folder: &Path, path: &str, table: &str) -> Ran {
    with_invariant(folder, table, &["analyze", path, "--format=json", "--rule", RULE])
}

#[test]
fn each_kind_of_limit_breaks_and_holds() {
    let limits = |seconds: u32, restarts: u32| {
        format!(
            "job = 'post*'\nmin_running = 1\ngrace = '{seconds}s'\nmax_outage = '{seconds}s'\nmax_time_to_healthy = '{seconds}s'\n\
             [[invariant]]\njob = 'thumbnailer'\ngroup = 'workers'\nmax_restarts = {restarts}"
        )
    };
    let broken = judged(&cascade(), ".", &limits(20, 10));
    let report = broken.json();
    let findings = alarms(&report, RULE);
    let expected = [
        "job thumbnailer: group workers had 11 restarts",
        "job postgres: group db ran fewer than 1 for 24s, and as few as 0",
        "job postgres: group db had an outage of 24s, with 0 of 1 running",
        "job postgres: group db has an allocation that took 34.9s to become healthy",
    ];
    assert_eq!(
        (broken.code, Vec::from_iter(findings.iter().map(|finding| finding["headline"].as_str().unwrap()))),
        (1, expected.into())
    );
    let prints = std::collections::BTreeSet::from_iter(findings.iter().map(|finding| finding["fingerprint"].as_str()));
    assert!(prints.len() == 4 && findings.iter().all(|finding| items(&finding["evidence"]).count() >= 2));
    let held = judged(&cascade(), ".", &limits(40, 11));
    assert_eq!((held.code, &coverage(&held.json(), RULE)["checked"]), (0, &4.into()), "{}", held.stdout);
}

#[test]
fn min_running_counts_an_update_but_not_the_first_start_or_the_stop() {
    let updated = judged(&cascade(), ".", "job = 'thumbnailer'\nmin_running = 1").json();
    assert_eq!(alarms(&updated, RULE)[0]["occurrences"], 12, "11 crashes and one update");
    assert_eq!(judged(&fixtures("incidents/why@1.11.3/input"), ".", "job = 's-jobstop'\nmin_running = 1").code, 0);
    assert_eq!(judged(&fixtures("incidents/why@1.11.3/input"), ".", "job = 's-drain'\nmin_running = 1").code, 1);
}

#[test]
fn an_invariant_that_cannot_be_judged_does_not_pass() {
    for (path, table) in [
        ("logs", "job = 'postgres'\nmax_outage = '1h'"),
        ("api", "job = 'thumbnailer'\nmax_outage = '30s'"),
        ("api", "job = 'report'\nmin_running = 1"),
    ] {
        assert_eq!(judged(&cascade(), path, table).code, 3, "{path}: {table}");
    }
    let without = run(&cascade(), &["analyze", "logs", "--format=json"]).json();
    assert_eq!(coverage(&without, RULE)["not_checked"], 0);
}

#[test]
fn a_wrong_invariant_is_an_error_with_its_line() {
    for (table, message) in [
        (
            "job = 'postgress'\nmin_running = 1",
            ":2: this invariant matches no job in the evidence (job = \"postgress\"); did you mean",
        ),
        ("job = 'postgres'\ngroup = 'web'\nmin_running = 1", ":2: this invariant matches no job"),
        ("job = 'postgres'", ":2: an invariant needs"),
        ("job = 'postgres'\ngrace = '1s'\nmax_restarts = 1", ":2: grace belongs to min_running"),
        ("job = 'postgres'\nmin_running = '1'", ":4: min_running: expected a whole number"),
    ] {
        let ran = judged(&cascade(), "api/alloc-2cbc6994.json", table);
        assert!(ran.code == 2 && ran.stderr.contains(message), "{table}: {}", ran.stderr);
    }
}

#[test]
fn a_bundle_has_the_records_behind_a_broken_invariant() {
    let (folder, table) = (tempfile::tempdir().unwrap(), "job = 'postgres'\nmax_outage = '20s'");
    let bundle = folder.path().join("ticket.zip");
    let made = with_invariant(
        &cascade(),
        table,
        &["bundle", "api", "--rule", RULE, "--redact=off", "-o", bundle.to_str().unwrap()],
    );
    assert_eq!(made.code, 0, "{}", made.stderr);
    assert_eq!(alarms(&judged(folder.path(), "ticket.zip", table).json(), RULE).len(), 1);
}
