//! What no recording shows, derived from one that comes close.

use std::path::Path;

use serde_json::{Value, json};

use super::{assert_clear, assert_says, only, status_of};
use crate::common::{Capture, alarms, of_paste, run_with_input};

const SECOND: i64 = 1_000_000_000;

/// Analyzes a capture's event stream after `change` has had its way with each object of one kind.
fn with_changed(capture: &str, kind: &str, change: impl Fn(&mut Value)) -> Value {
    let mut stream = String::new();
    for mut frame in Capture::named(capture).text("events.ndjson").lines().flat_map(serde_json::from_str::<Value>) {
        let events = frame.get_mut("Events").and_then(Value::as_array_mut).into_iter().flatten();
        events.filter_map(|event| event["Payload"].get_mut(kind)).for_each(&change);
        stream += &format!("{frame}\n");
    }
    of_paste("analyze", &stream, &[])
}

fn task_events(alloc: &mut Value) -> impl Iterator<Item = &mut Vec<Value>> {
    let tasks = alloc.get_mut("TaskStates").and_then(Value::as_object_mut).into_iter().flatten();
    tasks.filter_map(|(_, task)| task["Events"].as_array_mut())
}

fn with_client_clock_moved(capture: &str, seconds: i64) -> Value {
    with_changed(capture, "Allocation", |alloc| {
        for event in task_events(alloc).flatten() {
            event["Time"] = json!(event["Time"].as_i64().unwrap() + seconds * SECOND);
        }
    })
}

fn with_lines(capture: &str, log: &str, lines: &str) -> Value {
    of_paste("analyze", &(Capture::named(capture).text(log) + lines), &[])
}

#[test]
fn a_clock_that_is_ahead_or_behind() {
    let moved = |seconds| with_client_clock_moved("drain-no-room@1.11.3", seconds);
    assert_says(only(&moved(90), "clock-skew"), "error", "ahead of");
    assert_says(only(&moved(-20), "clock-skew"), "warning", "behind");
    assert_clear(&moved(3), "clock-skew");
    assert_clear(&moved(-3), "clock-skew");
}

#[test]
fn a_skewed_clock_lowers_the_confidence_of_findings_that_compare_it() {
    let confidence = |seconds| {
        only(&with_client_clock_moved("gh14348-drain-ends-early@1.5.0", seconds), "state-inconsistent")["confidence"]
            .clone()
    };
    assert_eq!([confidence(0), confidence(-8)], ["proven", "likely"]);
}

#[test]
fn a_replacement_that_outlives_the_reconnect() {
    let report = with_changed("reconnect-one-survives@1.5.0", "Allocation", |alloc| {
        if alloc["DesiredStatus"] == "stop" {
            (alloc["DesiredStatus"], alloc["ClientStatus"]) = (json!("run"), json!("running"));
            alloc["DesiredDescription"] = json!("");
        }
    });
    assert_says(only(&report, "reconnect-duplicate"), "critical", "both still run");
    assert!(status_of(&report, "16609").is_some());
}

#[test]
fn an_allocation_that_stays_unknown_on_a_ready_node() {
    let report = with_changed("reconnect-one-survives@1.5.0", "Allocation", |alloc| {
        if alloc["AllocStates"].as_array().is_some_and(|states| !states.is_empty()) && alloc["DesiredStatus"] == "run" {
            (alloc["ClientStatus"], alloc["ModifyIndex"]) = (json!("unknown"), json!(28));
        }
    });
    assert_says(only(&report, "reconnect-duplicate"), "critical", "still unknown");
}

#[test]
fn a_forced_drain_is_what_the_operator_asked_for() {
    let report = with_changed("drain-deadline@1.11.3", "Node", |node| {
        for event in node["Events"].as_array_mut().unwrap() {
            if event["Message"] == "Node drain strategy set" && event["Timestamp"].as_str().unwrap().contains(":41.") {
                event["Timestamp"] = json!("2026-12-25T13:10:51.696Z");
            }
        }
    });
    assert_clear(&report, "drain-stuck");
}

#[test]
fn a_drain_that_has_not_waited_long() {
    let stream = Capture::named("drain-no-room@1.11.3").text("events.ndjson");
    let early: Vec<_> =
        stream.lines().filter(|line| *line != "{}").take_while(|line| !line.contains("\"idle\"")).collect();
    assert!(early.iter().any(|line| line.contains("alloc is being migrated")));
    assert_clear(&of_paste("analyze", &early.join("\n"), &[]), "drain-stuck");
}

#[test]
fn a_drained_node_that_is_shut_down() {
    let with_miss = |drained: bool| {
        with_changed("drain-deadline@1.11.3", "Node", |node| {
            let events = node["Events"].as_array_mut().unwrap();
            if events.last().unwrap()["Details"]["deadline_reached"] == "true" {
                events.extend((!drained).then(|| {
                    json!({"Message": "Node marked as eligible for scheduling", "Timestamp": "2026-12-25T13:11:00Z"})
                }));
                events.push(json!({"Message": "Node heartbeat missed", "Timestamp": "2026-12-25T13:12:00Z"}));
            }
        })
    };
    assert_clear(&with_miss(true), "node-heartbeat-missed");
    assert_says(only(&with_miss(false), "node-heartbeat-missed"), "warning", "missed its heartbeat");
}

#[test]
fn a_finished_batch_task_that_starts_again() {
    let with_more = |kinds: &[&str]| {
        with_changed("gh17175-restart-terminal@1.5.6", "Allocation", |alloc| {
            let is_done = alloc["JobID"] == "tick" && alloc["ClientStatus"] == "complete";
            for events in task_events(alloc).filter(|_| is_done) {
                let end = events.last().unwrap()["Time"].as_i64().unwrap();
                events.extend(
                    kinds.iter().zip(1..).map(|(kind, step)| json!({"Type": kind, "Time": end + step * SECOND})),
                );
            }
        })
    };
    let restored = with_more(&["Received", "Started"]);
    assert_says(only(&restored, "work-ran-twice"), "critical", "started again after it had succeeded");
    assert!(status_of(&restored, "10907").is_some());
    assert_clear(&with_more(&["Restart Signaled", "Restarting", "Started"]), "work-ran-twice");
}

#[test]
fn a_batch_allocation_that_an_operator_stops_may_run_again() {
    let report = with_changed("gh26961-drained-batch@1.9.7", "Evaluation", |eval| {
        if eval["TriggeredBy"] == "node-drain" {
            eval["TriggeredBy"] = json!("alloc-stop");
        }
    });
    assert_clear(&report, "work-ran-twice");
}

#[test]
fn a_crash_is_an_agents_only_if_the_trace_is_nomads() {
    let crash = |package: &str| {
        let trace = format!(
            "panic: runtime error: invalid memory address or nil pointer dereference\n\ngoroutine 9 [running]:\n\
             {package}/taskrunner/template.(*TaskTemplateManager).SetDriverHandle(0x0)\n\t{package}/template.go:9 +0x1\n"
        );
        with_lines("gh17092-scale-batch@1.5.0", "logs/client-1.log", &trace)
    };
    let report = crash("github.com/hashicorp/nomad/client");
    assert_says(only(&report, "agent-panic"), "critical", "crashed in template.(*TaskTemplateManager).SetDriverHandle");
    assert_eq!(status_of(&report, "15192"), Some("fixed-in-this-version"));
    assert_clear(&crash("example.com/app"), "agent-panic");
}

#[test]
fn a_trace_in_a_library_is_an_agents_only_in_its_log_and_with_no_other_program() {
    let trace = |functions: &[&str]| {
        let frames = functions.iter().map(|function| format!("{function}(0x1)\n\tfile.go:9 +0x1\n"));
        format!("panic: log not found\n\ngoroutine 9 [running]:\n{}", frames.collect::<String>())
    };
    let in_log = |trace: &str| with_lines("gh17092-scale-batch@1.5.0", "logs/client-1.log", trace);
    let of_raft = trace(&["runtime/debug.Stack", "github.com/hashicorp/raft.(*Raft).processLogs"]);
    let report = in_log(&of_raft);
    assert_says(only(&report, "agent-panic"), "critical", "crashed: log not found");
    assert_eq!(only(&report, "agent-panic")["confidence"], "likely");

    let of_tool = trace(&["github.com/hashicorp/nomad/api.(*Jobs).Register", "main.deploy"]);
    let of_consul = trace(&["github.com/hashicorp/raft.NewRaft", "github.com/hashicorp/consul/agent.(*Agent).Start"]);
    for foreign in [&of_tool, &of_consul] {
        assert_clear(&in_log(foreign), "agent-panic");
    }
    for alone in [of_raft, of_tool] {
        let ran = run_with_input(Path::new("."), &["analyze", "-"], alone.as_bytes());
        assert!(ran.stderr.contains("no Nomad evidence"), "{}", ran.stdout);
    }
}

#[test]
fn requests_that_find_no_leader() {
    let failing_for = |seconds: usize| {
        let line = |second| {
            format!(
                "2026-12-25T13:30:{second:02}.000Z [ERROR] client.rpc: error performing RPC to server: \
                 error=\"rpc error: No cluster leader\" rpc=Node.UpdateStatus\n"
            )
        };
        with_lines("leader-flaps@1.11.3", "logs/client-1.log", &(0..=seconds).step_by(5).map(line).collect::<String>())
    };
    assert_says(only(&failing_for(45), "leadership-churn"), "error", "no cluster leader for 45s");
    assert!(alarms(&failing_for(10), "leadership-churn").is_empty());
}

#[test]
fn an_evaluation_that_only_the_log_shows_failing() {
    let line = "2026-12-25T13:30:00.000Z [WARN]  nomad: eval reached delivery limit, marking as failed: \
                eval=\"<Eval \\\"3bedb8ae-e2ba-9129-7737-63e7b7bc1936\\\" JobID: \\\"web\\\" Namespace: \\\"default\\\">\"\n";
    let report = with_lines("gh17619-one-dynamic-port@1.5.6", "logs/server.log", line);
    assert_eq!(only(&report, "eval-failed")["job"], "web");
}
