//! A rule holds up the gate only if something happened that it must judge.

use super::synthetic::{log_of, of_log};
use super::*;
use crate::common::of_paste;

const START: [(&str, &str, &str); 3] =
    [("00:00", "Received", ""), ("00:00", "Task Setup", ""), ("00:01", "Started", "")];

fn unjudged(report: &Value) -> Vec<&str> {
    let rows = items(&report["coverage"]).filter(|row| row["unjudged"].as_u64().unwrap() > 0);
    rows.map(|row| row["rule"].as_str().unwrap()).collect()
}

#[test]
fn a_healthy_allocation_without_its_job_leaves_nothing_unjudged() {
    let finished = log_of(&START) + &log_of(&[("00:05", "Terminated", "Exit Code: 0")]);
    let beside_a_waiting_task = log_of(&START) + &log_of(&START[..1]).replace("task=web", "task=tidy");
    for log in [log_of(&START[..2]), log_of(&START), finished, beside_a_waiting_task] {
        assert_eq!(unjudged(&of_paste("analyze", &log, &[])), [""; 0], "{log}");
    }
    let listed = edited("poststart-health@1.11.3", &["api/allocations.json"], |list| list);
    assert!(!unjudged(&listed).iter().any(|rule| rule.ends_with("-health")), "{:?}", unjudged(&listed));
}

#[test]
fn a_restart_without_its_job_is_unjudged() {
    let restart = [
        ("01:00", "Restart Signaled", "User requested task to restart"),
        ("01:00", "Terminated", "Exit Code: 0"),
        ("01:00", "Restarting", "Task restarting in 0s"),
        ("01:01", "Started", ""),
    ];
    assert_eq!(unjudged(&of_log(&[&START[..], &restart].concat(), "1.9.7")), ["shutdown-delay-skipped"]);
}

#[test]
fn a_snapshot_of_a_pending_allocation_is_unjudged() {
    let report = edited("stuck-download@1.11.3", &["api/alloc-2ed23ecf.json"], |reply| reply);
    assert!(unjudged(&report).contains(&"alloc-stuck-pending"));
}

#[test]
fn only_a_restart_before_the_deadline_puts_an_undated_verdict_in_doubt() {
    let status = |minute: &str| {
        let table = format!(
            "ID = 0b8ee3d0-8596-4fd9-9c11-62e2532fac18\nEval ID = 1c7ff2a1\nName = shop.g[0]\nJob ID = shop\n\
             Client Status = running\nDesired Status = run\nDeployment ID = 5d1c9e02\nDeployment Health = healthy\n\n\
             Task \"web\" is \"running\"\nRecent Events:\nTime                  Type        Description\n\
             2026-12-25T12:{minute}:20Z  Started     Task started by client\n\
             2026-12-25T12:{minute}:00Z  Restarting  Task restarting in 20s\n\
             2026-12-25T12:{minute}:00Z  Terminated  Exit Code: 1\n\
             2026-12-25T12:00:01Z  Started     Task started by client\n\
             2026-12-25T12:00:00Z  Received    Task received by client\n"
        );
        of_paste("analyze", &table, &[])
    };
    let is_unjudged = |minute| unjudged(&status(minute)).contains(&"healthy-during-restart");
    assert_eq!([is_unjudged("01"), is_unjudged("40")], [true, false]);
}
