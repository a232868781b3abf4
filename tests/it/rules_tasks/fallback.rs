//! No failure passes in silence, and none is reported twice.

use std::collections::BTreeSet;

use nforensics::{Finding, Options, Severity};
use rayon::prelude::*;
use serde_json::json;

use super::synthetic::log_of;
use super::*;
use crate::common::of_paste;

/// The rules that can say that a task or an allocation failed or was lost. The fallbacks come last.
const REPORTERS: [&str; 11] = [
    "restarts-exhausted",
    "task-start-failure",
    "template-killed-task",
    "vault-failure",
    "prestart-failed",
    "poststop-skipped",
    "client-restart-disruption",
    "node-heartbeat-missed",
    "reschedule-storm",
    "task-failed",
    "alloc-failed",
];

fn alarms_without(capture: &Capture, rules: &[&str]) -> Vec<Finding> {
    let config = tempfile::NamedTempFile::new().unwrap();
    let tables: String = rules.iter().map(|rule| format!("[rules.{rule}]\nenabled = false\n")).collect();
    std::fs::write(&config, tables).unwrap();
    let options = Options::new().threads(1).config(&config).unwrap();
    let findings = nforensics::analyze([&capture.input], &options).unwrap().findings;
    findings.into_iter().filter(|finding| finding.severity > Severity::Info).collect()
}

/// By Nomad's own list, and not by this program's account.
fn ended_badly(capture: &Capture) -> Vec<String> {
    let has_list = ["json", "json.gz"].iter().any(|end| capture.input.join(format!("api/allocations.{end}")).exists());
    let list = if has_list { serde_json::from_str(&capture.text("api/allocations.json")).unwrap() } else { json!([]) };
    let is_bad = |alloc: &&Value| {
        let mut tasks = alloc["TaskStates"].as_object().into_iter().flatten();
        alloc["ClientStatus"] == "failed"
            || alloc["ClientStatus"] == "lost"
            || tasks.any(|(_, task)| task["Failed"] == true)
    };
    items(&list).filter(is_bad).map(|alloc| alloc["ID"].as_str().unwrap().into()).collect()
}

/// A rule that finds nothing in a capture changes nothing there, so only those that do are switched off in turn.
#[test]
fn every_failure_is_reported_whichever_rule_is_off() {
    let check = |capture: &Capture| {
        let bad = ended_badly(capture);
        if bad.is_empty() {
            return 0;
        }
        let fired: BTreeSet<_> = alarms_without(capture, &[]).into_iter().map(|finding| finding.rule).collect();
        let in_turn = REPORTERS.chunks(1).filter(|rule| fired.contains(rule[0]) && rule[0] != "alloc-failed");
        for off in in_turn.chain([&REPORTERS[..0], &REPORTERS[..9], &REPORTERS[..10]]) {
            let findings = alarms_without(capture, off);
            for id in &bad {
                let reports_it = |finding: &Finding| {
                    REPORTERS.contains(&&*finding.rule)
                        && (finding.alloc_id.as_ref() == Some(id) || finding.related_alloc_ids.contains(id))
                };
                assert!(findings.iter().any(reports_it), "{}: nothing reports {id} without {off:?}", capture.name);
            }
        }
        bad.len()
    };
    assert!(Capture::all().par_iter().map(check).sum::<usize>() >= 26, "captures were skipped");
}

#[test]
fn a_fallback_speaks_only_when_no_other_rule_does() {
    let capture = Capture::named("restarts-exhausted@1.3.14");
    let fallbacks = |off: &[&str]| {
        let findings = alarms_without(&capture, off).into_iter();
        Vec::from_iter(
            findings.filter(|finding| REPORTERS[9..].contains(&&*finding.rule)).map(|finding| finding.headline),
        )
    };
    assert_eq!(fallbacks(&[]), [""; 0]);
    assert_eq!(fallbacks(&["restarts-exhausted"]), ["job mailer: task smtp exited with code 3 and was not restarted"]);
    assert_eq!(fallbacks(&["restarts-exhausted", "task-failed"]).len(), 1);
    assert_eq!(found(&report("node-lost@1.6.3", "all"), "alloc-failed"), [""; 0]);
}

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
