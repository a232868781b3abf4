//! No failure passes in silence, and none is reported twice.

use serde_json::json;

use super::synthetic::log_of;
use super::*;
use crate::common::of_paste;

#[test]
fn synthetic_kill_by_any_hook_is_reported_once() {
    for (message, rule) in [
        ("Identity[vault_default]: failed to send signal: Task not running", "task-failed"),
        ("CSI plugin did not become healthy before configured 30s health timeout", "task-failed"),
        ("Vault failed to write Vault token to disk", "task-failed"),
        ("Vault: failed to renew vault token: Code: 403. permission denied", "vault-failure"),
        ("Template update failed to render", "template-killed-task"),
    ] {
        let log = log_of(&[("00:00", "Killing", message)]).replace("failed=false", "failed=true");
        // A table has no flag that says so.
        for paste in [log, format!("2026-12-25T12:00:00Z  Killing  {message}\n")] {
            let report = of_paste("analyze", &paste, &[]);
            assert_eq!(Vec::from_iter(items(&report["findings"]).map(|finding| &finding["rule"])), [rule], "{paste}");
        }
    }
    let unknown = log_of(&[("00:00", "Killing", "A hook of a later version gave up")]);
    assert_clear(&of_paste("analyze", &unknown, &[]), "task-failed");
    let failing = of_paste("analyze", &unknown.replace("failed=false", "failed=true"), &[]);
    assert_eq!(alarms(&failing, "task-failed")[0]["headline"], "task web failed: A hook of a later version gave up");
}

#[test]
fn synthetic_allocation_that_max_run_duration_cut_off_is_no_success() {
    let reason = "allocation exceeded max_run_duration";
    let reply = json!({
        "ID": "0b8ee3d0-8596-4fd9-9c11-62e2532fac18", "JobID": "etl", "TaskGroup": "g", "DesiredStatus": "run",
        "ClientStatus": "complete", "ClientDescription": reason, "CreateIndex": 11, "ModifyIndex": 20,
    });
    for paste in [reply.to_string(), log_of(&[("00:00", "Started", ""), ("01:00", "Killing", reason)])] {
        let report = of_paste("analyze", &paste, &[]);
        assert!(
            alarms(&report, "alloc-failed")[0]["headline"].as_str().unwrap().ends_with("max_run_duration"),
            "{paste}"
        );
    }
    let in_time = reply.to_string().replace(reason, "All tasks have completed");
    assert_clear(&of_paste("analyze", &in_time, &[]), "alloc-failed");
}

#[test]
fn synthetic_failure_during_a_stop_is_a_warning() {
    for (kind, message) in [("Not Restarting", "Policy allows no restarts"), ("Setup Failure", "context canceled")] {
        let failure = log_of(&[("00:02", kind, message)]).replace("failed=false", "failed=true");
        let report = of_paste("analyze", &(log_of(&[("00:00", "Killing", "Sent interrupt")]) + &failure), &[]);
        assert_eq!(found(&report, "task-failed"), ["web warning proven"], "{kind}");
    }
}
