//! `why`: one reason for each allocation and job, from whatever evidence there is.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use nforensics::{Options, Why};
use rayon::prelude::*;
use serde_json::{Value, json};

use crate::common::{Capture, items, run, run_with_input};

fn incidents() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/incidents")
}

/// The recording in which each job stops or waits for another reason.
fn many_reasons() -> PathBuf {
    incidents().join("why@1.11.3/input")
}

fn why(subject: &str, paths: impl IntoIterator<Item = PathBuf>) -> Why {
    nforensics::why(subject, paths, &Options::new().threads(1)).unwrap()
}

fn reason(why: &Why) -> String {
    json!(why.reason).as_str().unwrap().into()
}

fn detail<'w>(why: &'w Why, label: &str) -> Vec<&'w str> {
    why.details.iter().filter(|detail| detail.label == label).map(|detail| &*detail.text).collect()
}

/// One facts file for many questions, since a debug build reads the evidence itself slowly.
fn extracted(folder: &Path, scratch: &Path) -> PathBuf {
    let facts = scratch.join("all.facts");
    let ran = run(folder, &["extract", ".", "-o", facts.to_str().unwrap()]);
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    facts
}

#[test]
fn every_label_of_every_incident_is_met() {
    let mut met = 0;
    for incident in fs::read_dir(incidents()).unwrap().map(|entry| entry.unwrap().path()) {
        let expected: Value = serde_json::from_slice(&fs::read(incident.join("expect.json")).unwrap()).unwrap();
        let labels = expected["why"].as_array().map_or(&[][..], Vec::as_slice);
        labels.par_iter().for_each(|label| {
            let answer = why(label["subject"].as_str().unwrap(), [incident.join("input")]);
            let summary = answer.summary.to_lowercase();
            let mut words = label["words"].as_array().into_iter().flatten();
            let fits = items(&label["reason"]).any(|right| *right == reason(&answer))
                && words.all(|word| summary.contains(word.as_str().unwrap()));
            assert!(fits && !answer.evidence.is_empty(), "{}: {label}: {answer:#?}", incident.display());
        });
        met += labels.len();
    }
    assert!(met >= 35);
}

#[test]
fn with_less_evidence_it_gives_the_same_reason_or_asks_for_more() {
    let views = [&["api"][..], &["events.ndjson.gz"], &["logs", "jobs"], &["cli", "jobs"]];
    // For each view, whether it shows the reason.
    let cases = [
        ("4e3cd3f6", "alloc-stop", [true, true, true, false]),
        ("628dd20a", "node-drain", [true, true, true, false]),
        ("43819511", "job-update", [true, true, false, true]),
        ("1f56898a", "job-scale", [true, true, false, false]),
        ("a8f8c081", "job-scale", [true, true, false, false]),
        ("eeae08ea", "job-stop", [true, true, false, true]),
        ("6751d136", "alloc-signal", [true; 4]),
        ("n-gaveup", "not-rescheduled", [true, true, false, true]),
    ];
    cases.par_iter().for_each(|(subject, right, shown)| {
        for (view, is_shown) in views.iter().zip(shown) {
            let answer = why(subject, view.iter().map(|part| many_reasons().join(part)));
            assert_eq!(reason(&answer), if *is_shown { right } else { "unknown" }, "{subject} {view:?}");
            assert!(*is_shown || !answer.capture.is_empty(), "{subject} {view:?}");
        }
    });
}

#[test]
fn a_facts_file_and_a_bundle_give_the_same_answer() {
    let scratch = tempfile::tempdir().unwrap();
    let facts = extracted(&many_reasons(), scratch.path());
    let cases = [
        ("s-drain", "628dd20a"),
        ("s-scale", "1f56898a"),
        ("s-template", "a5c1bf4c"),
        ("s-allocstop", "4e3cd3f6"),
        ("s-update", "43819511"),
        ("n-datacenter", "n-datacenter"),
    ];
    cases.par_iter().for_each(|(job, subject)| {
        let bundle = scratch.path().join(format!("{job}.zip"));
        let ran = run(&many_reasons(), &["bundle", ".", "--job", job, "--redact=off", "-o", bundle.to_str().unwrap()]);
        assert_eq!(ran.code, 0, "{}", ran.stderr);
        let [whole, stored, cut] = [many_reasons(), facts.clone(), bundle].map(|path| why(subject, [path]));
        assert_eq!([&stored.summary, &cut.summary], [&whole.summary; 2]);
        assert_eq!([stored.reason, cut.reason], [whole.reason; 2]);
    });
}

#[test]
fn the_text_gives_the_proof_and_then_what_came_next_and_is_no_evidence() {
    let ran = run(&many_reasons(), &["why", "628dd20a", "api"]);
    let lines: Vec<_> = ran.stdout.lines().collect();
    assert_eq!(
        (ran.code, lines[0]),
        (0, r#"Stopped at 14:10:02 because client-2 was drained: "alice: CHG-4412 disk swap"."#)
    );
    assert!(lines[1].starts_with("  asked    14:10:01 token accessor: none (ACLs are off)"), "{}", ran.stdout);
    assert!(ran.stdout.contains("  then     replaced by 149b336e on client-1, running after"), "{}", ran.stdout);
    for subject in ["f866d739", "n-constraint", "n-variable"] {
        let text = run(&many_reasons(), &["why", subject, "api"]).stdout;
        assert_eq!(run_with_input(Path::new("."), &["analyze", "-"], text.as_bytes()).code, 2, "{text}");
    }
}

#[test]
fn every_obstacle_is_named_with_what_the_nodes_show() {
    let [constraint, datacenter] = ["n-constraint", "n-datacenter"].map(|job| why(job, [many_reasons().join("api")]));
    let obstacles = detail(&constraint, "because");
    assert!(obstacles.len() == 2 && obstacles[0].ends_with("no node has meta.gpu"), "{obstacles:?}");
    assert!(detail(&datacenter, "because")[0].ends_with("the nodes in the evidence are in dc1"));
}

#[test]
fn redaction_takes_the_names_and_the_messages() {
    for (subject, words) in [("628dd20a", ["alice", "client-2"]), ("1f56898a", ["autoscaler", "s-scale"])] {
        let ran = run(&many_reasons(), &["why", subject, "api", "--redact=names", "--format=json"]);
        assert!(ran.code == 0 && !words.iter().any(|word| ran.stdout.contains(word)), "{}", ran.stdout);
    }
}

#[test]
fn each_change_of_a_node_is_listed_once_and_survives_a_facts_file() {
    let (input, scratch) = (incidents().join("bad-node-bad-version@1.11.3/input"), tempfile::tempdir().unwrap());
    for path in [extracted(&input, scratch.path()), input.clone()] {
        let changes = nforensics::analyze([path], &Options::new()).unwrap().changes;
        for said in [r#"drained ("CHG-4411 kernel patch")"#, "meta.image added", "agent restarted", "eligible"] {
            assert_eq!(changes.iter().filter(|change| change.summary == said).count(), 1, "{said}");
        }
    }
}

const NOON: i64 = 1_798_372_800;

fn at(seconds: i64) -> i64 {
    (NOON + seconds) * 1_000_000_000
}

/// An allocation that ran from noon on, with these fields changed.
fn alloc(id: &str, changes: Value) -> Value {
    let events = json!([{"Type": "Received", "Time": at(0)}, {"Type": "Started", "Time": at(1)}]);
    let mut alloc = json!({
        "ID": format!("{id}-52d4-0b6f-e813-a94f20c6d7b1"), "Namespace": "default", "JobID": "web", "TaskGroup": "g",
        "Name": "web.g[0]", "NodeID": "5d80d415-52d4-0b6f-e813-a94f20c6d7b1", "ClientStatus": "running",
        "DesiredStatus": "run", "CreateIndex": 5, "ModifyIndex": 10, "CreateTime": at(0), "ModifyTime": at(1),
        "TaskStates": {"main": {"State": "running", "Events": events}},
    });
    changes.as_object().unwrap().iter().for_each(|(key, value)| alloc[key] = value.clone());
    alloc
}

fn after_start(state: &str, events: &[Value]) -> Value {
    let started = [json!({"Type": "Received", "Time": at(0)}), json!({"Type": "Started", "Time": at(1)})];
    json!({"main": {"State": state, "Events": ([&started, events].concat())}})
}

fn ask(subject: &str, records: &[Value], options: &[&str]) -> crate::common::Ran {
    let paste: String = records.iter().map(|record| format!("{record}\n")).collect();
    run_with_input(Path::new("."), &[&["why", subject, "-", "--format=json"], options].concat(), paste.as_bytes())
}

#[test]
fn a_subject_must_fit_one_allocation_or_job() {
    let records = [
        alloc("cafe0001", json!({})),
        alloc("cafe0002", json!({"Namespace": "shop"})),
        alloc("0badf00d", json!({"JobID": "cafe"})),
    ];
    for (subject, options, job) in
        [("cafe", &[][..], "cafe"), ("CAFE0001", &[], "web"), ("web", &["--namespace=shop"], "web")]
    {
        assert_eq!(ask(subject, &records, options).json()["job"], job);
    }
    for (subject, options, words) in [
        ("cafe0", &[][..], "cafe0001 (job web) and cafe0002 (job web)"),
        ("web", &[], "default and shop"),
        ("webb", &[], r#"did you mean "web"?"#),
        ("", &[], "no job or allocation"),
        ("web", &["--namespace=other"], "not in that namespace"),
        ("cafe", &["--since=10m"], "cannot be used"),
    ] {
        let ran = ask(subject, &records, options);
        assert!(ran.code == 2 && ran.stderr.contains(words), "{subject}: {}", ran.stderr);
    }
}

#[test]
fn a_later_drain_does_not_explain_an_earlier_migration() {
    let killed =
        after_start("dead", &[json!({"Type": "Killing", "Time": at(60)}), json!({"Type": "Killed", "Time": at(61)})]);
    let migrated = alloc(
        "aaaa0001",
        json!({
            "ClientStatus": "complete", "DesiredStatus": "stop", "DesiredDescription": "alloc is being migrated",
            "ModifyIndex": 30, "ModifyTime": at(61), "TaskStates": killed,
        }),
    );
    let node = |started: &str| {
        json!({
            "ID": migrated["NodeID"], "Name": "client-1", "Status": "ready", "SchedulingEligibility": "ineligible", "ModifyIndex": 50,
            "LastDrain": {"StartedAt": started, "UpdatedAt": "2026-12-27T12:30:00Z", "Status": "complete", "Meta": {"message": "patch"}},
        })
    };
    for (started, reason) in [("12:00:59", "node-drain"), ("12:20:00", "unknown"), ("11:00:00", "unknown")] {
        let records = [migrated.clone(), node(&format!("2026-12-27T{started}Z"))];
        assert_eq!(ask("aaaa0001", &records, &[]).json()["reason"], reason, "{started}");
    }
}

#[test]
fn a_job_waits_out_its_reschedule_delay() {
    let events = [
        json!({"Type": "Terminated", "Time": at(5), "ExitCode": 1, "DisplayMessage": "Exit Code: 1"}),
        json!({"Type": "Not Restarting", "Time": at(6), "FailsTask": true}),
    ];
    let id = "eeee0001-52d4-0b6f-e813-a94f20c6d7b1";
    let failed = json!({"ClientStatus": "failed", "FollowupEvalID": id, "TaskStates": after_start("dead", &events)});
    let timer = json!({
        "ID": id, "Namespace": "default", "JobID": "web", "Type": "service", "TriggeredBy": "alloc-failure",
        "Status": "pending", "WaitUntil": "2026-12-27T12:30:06Z", "CreateIndex": 11, "ModifyIndex": 11,
    });
    let answer = ask("web", &[alloc("aaaa0001", failed), timer], &[]).json();
    assert_eq!(answer["reason"], "reschedule-waiting");
    assert!(answer["summary"].as_str().unwrap().ends_with("waits until 12:30:06"), "{answer}");
}

#[test]
fn a_new_token_is_no_template_change() {
    let events = [
        json!({"Type": "Restart Signaled", "Time": at(5), "DisplayMessage": "Vault: new Vault token acquired"}),
        json!({"Type": "Terminated", "Time": at(6)}),
        json!({"Type": "Restarting", "Time": at(7)}),
    ];
    let restarted = alloc("aaaa0001", json!({"TaskStates": after_start("pending", &events)}));
    assert_eq!(ask("aaaa0001", &[restarted], &[]).json()["reason"], "token-change");
}

#[test]
fn a_request_that_failed_stopped_nothing() {
    let id = "aaaa0001-52d4-0b6f-e813-a94f20c6d7b1";
    let request = |what: &str| {
        format!(
            "2026-12-27T12:01:00.000Z [DEBUG] http: request {what}: method=PUT path=/v1/allocation/{id}/stop code=403\n"
        )
    };
    let event = |second: u8, kind: &str| {
        format!(
            "2026-12-27T12:01:0{second}.100Z [INFO]  client.alloc_runner.task_runner: Task event: alloc_id={id} task=main \
             type={kind} msg=\"\" failed=false\n"
        )
    };
    for (requests, reason) in
        [(request("complete"), "alloc-stop"), (request("failed") + &request("complete"), "unknown")]
    {
        let log = requests + &event(0, "Killing") + &event(1, "Killed");
        let ran = run_with_input(Path::new("."), &["why", id, "-", "--format=json"], log.as_bytes());
        assert_eq!(ran.json()["reason"], reason);
    }
}

#[test]
fn what_came_a_moment_later_is_not_taken_for_the_reason() {
    // Nomad 0.8 describes an allocation anew when its job is stopped, and the revert came within half a second.
    for (capture, view, subject, right) in [
        ("rolling-clean@0.8.4", "api", "d0c1703e", "job-update"),
        ("rolling-clean@0.8.4", "api", "5398fabb", "node-drain"),
        ("rolling-clean@0.8.4", "api", "bb143d70", "job-stop"),
        ("rolling-clean@0.8.4", "cli", "5398fabb", "unknown"),
        ("revert-loop@1.6.3", "api", "a6668e18", "job-update"),
        ("revert-loop@1.6.3", "api", "2f0a96eb", "deployment-failed"),
    ] {
        assert_eq!(reason(&why(subject, [Capture::named(capture).input.join(view)])), right, "{subject} {view}");
    }
}

#[test]
fn each_way_to_be_short_has_its_reason() {
    for (capture, job, right) in [
        ("not-replaced@1.11.3", "later", "reschedule-waiting"),
        ("not-replaced@1.11.3", "relay", "not-rescheduled"),
        ("gh16401-port-self-collision@1.5.0", "broker", "no-placement"),
        ("gh27353-dispatch-race@1.9.7", "invoice", "completed"),
        ("crash-loop@1.11.3", "feed", "task-failed"),
    ] {
        assert_eq!(reason(&why(job, [Capture::named(capture).input.join("api")])), right, "{job}");
    }
    // Both are up when the evidence ends, and only one has stopped failing.
    for (job, right) in [("thumbnailer", "task-failed"), ("storefront", "running")] {
        assert_eq!(reason(&why(job, [incidents().join("cascade@1.11.3/input")])), right, "{job}");
    }
    let preempted = why("72723c27", [incidents().join("preempted@1.11.3/input/api")]);
    assert_eq!(reason(&preempted), "preempted");
}

#[test]
fn logs_alone_do_not_call_running_what_the_servers_have_given_up() {
    let input = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/causes/tls-expired@1.9.7/input");
    let reasons = ["66673725", "shop"].map(|it| reason(&why(it, ["logs", "jobs"].map(|part| input.join(part)))));
    assert_eq!(reasons, ["node-down", "unknown"]);
}

#[test]
fn a_failed_task_has_its_known_cause() {
    let answer = why("f1b1682f", [Capture::named("vault-denied@1.11.3").input]);
    assert_eq!((&*reason(&answer), answer.causes[0].component), ("task-failed", nforensics::Component::Vault));
}

/// The reasons that the allocations of a capture get.
fn reasons_in(input: &Path) -> BTreeSet<String> {
    let scratch = tempfile::tempdir().unwrap();
    let facts = extracted(input, scratch.path());
    let timeline = nforensics::timeline([&facts], &Options::new()).unwrap();
    timeline.allocations.iter().map(|alloc| reason(&why(alloc.id.as_ref().unwrap(), [facts.clone()]))).collect()
}

#[test]
fn old_and_new_releases_give_what_their_scenarios_did() {
    let cases = [
        ("check-restart-loop@1.6.3", "check-restart"),
        ("drain-deadline@1.11.3", "completed node-drain"),
        ("gh25946-stop-on-client-after@1.11.3", "node-down"),
        ("promote-failed@1.6.3", "deployment-failed running"),
        ("node-lost@1.6.3", "node-down running"),
        ("restarts-exhausted@0.8.4", "task-failed"),
    ];
    cases.par_iter().for_each(|(capture, expected)| {
        assert_eq!(Vec::from_iter(reasons_in(&Capture::named(capture).input)).join(" "), *expected, "{capture}");
    });
}
