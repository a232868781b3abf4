//! The rules on nodes, servers and stored state. A test called synthetic alters a real capture.

mod healthy;
mod synthetic;

use rayon::prelude::*;
use serde_json::Value;

use crate::common::{Capture, alarms, coverage, items, run};

/// The one finding of a rule above `info`.
fn only<'r>(report: &'r Value, rule: &str) -> &'r Value {
    let found = alarms(report, rule);
    assert_eq!(found.len(), 1, "{rule}: {found:#?}");
    found[0]
}

fn assert_says(finding: &Value, severity: &str, words: &str) {
    assert!(finding["severity"] == severity && finding["message"].as_str().unwrap().contains(words), "{finding:#}");
}

fn assert_clear(report: &Value, rule: &str) {
    assert!(alarms(report, rule).is_empty(), "{:#?}", alarms(report, rule));
    assert_ne!(coverage(report, rule)["checked"], 0, "{}", coverage(report, rule));
}

fn status_of<'r>(report: &'r Value, bug: &str) -> Option<&'r str> {
    let mut cited = items(&report["findings"]).flat_map(|finding| items(&finding["upstream"]));
    cited.find(|cited| cited["id"] == format!("hashicorp/nomad#{bug}"))?["status"].as_str()
}

fn report(capture: &str, view: &str) -> Value {
    Capture::named(capture).report(view)
}

#[test]
fn a_sound_cluster_under_churn_gives_nothing_above_info() {
    ["all", "api", "events", "logs", "cli"].par_iter().for_each(|view| {
        let report = report("sound-churn@1.11.3", view);
        let alarms: Vec<_> = items(&report["findings"]).filter(|finding| finding["severity"] != "info").collect();
        assert!(alarms.is_empty(), "{view}: {alarms:#?}");
    });
}

#[test]
fn each_bug_is_named_on_the_affected_release_and_not_on_the_fixed_one_or_a_look_alike() {
    let cases = [
        ("17619", "one-dynamic-port", "1.5.6", Some("1.6.3"), "gh27571-infeasible-group-panic@1.11.2"),
        ("27571", "infeasible-group-panic", "1.11.2", Some("1.11.3"), "gh17619-one-dynamic-port@1.5.6"),
        ("16401", "port-self-collision", "1.5.0", Some("1.5.6"), "gh25923-reconnected-then-failed@1.11.3"),
        ("17175", "restart-terminal", "1.5.0", Some("1.5.6"), "gh26424-services-after-outage@1.9.7"),
        ("26424", "services-after-outage", "1.9.7", Some("1.11.3"), "node-lost@1.6.3"),
        ("16583", "periodic-overlap", "1.5.0", Some("1.5.6"), "sound-churn@1.11.3"),
        ("23858", "sysbatch-node-update", "1.7.7", Some("1.9.7"), "gh26961-drained-batch@1.9.7"),
        ("26961", "drained-batch", "1.9.7", Some("1.11.3"), "gh28018-draining-batch-reenabled@1.11.3"),
        ("28018", "draining-batch-reenabled", "1.11.3", None, "gh26961-drained-batch@1.11.3"),
        ("27353", "dispatch-race", "1.9.7", Some("1.11.2"), "sound-churn@1.11.3"),
        ("24165", "reconnect-failed-replacement", "1.7.7", Some("1.9.7"), "reconnect-one-survives@1.5.0"),
        ("17092", "scale-batch", "1.5.0", Some("1.5.6"), "sound-churn@1.11.3"),
        ("14348", "drain-ends-early", "1.5.0", Some("1.5.6"), "gh28018-draining-batch-reenabled@1.11.3"),
        ("17971", "gc-blanks-poststop", "1.5.6", Some("1.6.3"), "poststop-health@1.0.2"),
        ("27516", "job-prefix", "1.11.2", Some("1.11.3"), "drain-no-room@1.11.3"),
    ];
    cases.par_iter().for_each(|(bug, scenario, affected, fixed, look_alike)| {
        let on = |release| report(&format!("gh{bug}-{scenario}@{release}"), "all");
        assert_eq!(status_of(&on(affected), bug), Some("affected"), "{bug}");
        assert_eq!(fixed.as_ref().map(on).as_ref().and_then(|report| status_of(report, bug)), None, "{bug}");
        assert_eq!(status_of(&report(look_alike, "all"), bug), None, "{bug} on {look_alike}");
    });
}

#[test]
fn a_missed_heartbeat_is_one_finding_from_any_evidence() {
    for view in ["all", "api", "events"] {
        let report = report("node-lost@1.6.3", view);
        assert_says(only(&report, "node-heartbeat-missed"), "error", "marked 1 allocation of job");
        assert_eq!(only(&report, "node-heartbeat-missed")["occurrences"], 1);
    }
    assert_says(only(&report("node-lost@1.6.3", "logs"), "node-heartbeat-missed"), "warning", "missed its heartbeat");
}

#[test]
fn a_clients_log_cannot_tell_whether_the_servers_gave_up_on_it() {
    let capture = Capture::named("node-lost@1.6.3");
    let logs = ["logs/client-1.log", "logs/client-2.log"].map(|log| capture.text(log)).concat();
    assert!(logs.contains("missed heartbeat"));
    let report = crate::common::of_paste("analyze", &logs, &[]);
    assert!(alarms(&report, "node-heartbeat-missed").is_empty());
    assert_ne!(coverage(&report, "node-heartbeat-missed")["not_checked"], 0);
}

#[test]
fn a_drain_that_stalls_names_what_holds_it_up() {
    let report = report("drain-no-room@1.11.3", "events");
    assert_says(only(&report, "drain-stuck"), "warning", "3edc989e, has no replacement");
}

#[test]
fn only_the_drain_whose_deadline_killed_work_is_reported() {
    let report = report("drain-deadline@1.11.3", "api");
    assert_says(only(&report, "drain-stuck"), "error", "killed 1 allocation of job encode");
    assert_eq!(coverage(&report, "drain-stuck")["checked"], 2);
}

#[test]
fn a_reconnect_that_leaves_no_allocation() {
    let report = report("gh24165-reconnect-failed-replacement@1.7.7", "api");
    assert_says(only(&report, "reconnect-duplicate"), "critical", "neither alloc f5243234 of job");
}

#[test]
fn a_reconnect_that_leaves_one_allocation_is_clear() {
    assert_clear(&report("reconnect-one-survives@1.5.0", "all"), "reconnect-duplicate");
}

#[test]
fn a_scheduler_panic_names_the_function_below_its_handler() {
    let report = report("gh17619-one-dynamic-port@1.5.6", "logs");
    assert_says(only(&report, "agent-panic"), "critical", "on job web in structs.getDynamicPortsStochastic");
}

#[test]
fn a_crash_of_the_nomad_command_is_not_an_agents() {
    let capture = Capture::named("gh27571-infeasible-group-panic@1.11.2");
    let report = run(&capture.input, &["analyze", "cli/job-status-probes.txt", "--format", "json"]).json();
    let finding = only(&report, "agent-panic");
    assert_says(finding, "error", "the nomad command crashed in command.formatDeploymentGroups");
    assert!(finding["node_name"].is_null());
}

#[test]
fn a_change_of_leader_counts_once_however_many_servers_log_it() {
    assert_says(only(&report("leader-flaps@1.11.3", "logs"), "leadership-churn"), "error", "3 times");
    let one_log = |log| run(&Capture::named("leader-flaps@1.11.3").input, &["analyze", log, "--format", "json"]).json();
    assert_says(only(&one_log("logs/server-2.log"), "leadership-churn"), "warning", "2 times");
    assert_ne!(coverage(&one_log("logs/server.log"), "leadership-churn")["not_checked"], 0, "a follower's log");
}

#[test]
fn servers_that_are_restarted_in_turn_are_no_churn() {
    for logs in ["logs", "logs/server.log", "logs/server-2.log", "logs/server-3.log"] {
        let report = run(&Capture::named("servers-rolled@1.11.3").input, &["analyze", logs, "--format", "json"]).json();
        assert_clear(&report, "leadership-churn");
    }
}

#[test]
fn rejected_plans_and_the_evaluations_that_they_fail_are_one_finding() {
    let of = |view| report("gh16401-port-self-collision@1.5.0", view);
    assert_says(only(&of("all"), "eval-failed"), "error", "rejected 11 plans of job broker");
    assert_says(only(&of("api"), "eval-failed"), "error", "2 evaluations of job broker failed");
}

#[test]
fn an_evaluation_that_loses_a_race_with_its_node_is_no_alarm() {
    assert_clear(&report("gh25923-reconnected-then-failed@1.11.3", "all"), "eval-failed");
}

#[test]
fn a_stale_and_a_missing_service_are_told_apart() {
    let rule = "stale-service-registration";
    assert_says(only(&report("gh17175-restart-terminal@1.5.0", "api"), rule), "error", "still lists alloc");
    let from_api = report("gh26424-services-after-outage@1.9.7", "api");
    assert_says(only(&from_api, rule), "error", "missing from service site");
    assert_eq!(only(&from_api, rule)["confidence"], "likely");
    assert_clear(&report("gh26424-services-after-outage@1.11.3", "all"), rule);
}

#[test]
fn a_consequence_goes_under_its_cause() {
    for (capture, rule, cause) in [
        ("gh26424-services-after-outage@1.9.7", "stale-service-registration", "node-heartbeat-missed"),
        ("gh26961-drained-batch@1.9.7", "work-ran-twice", "drain-stuck"),
    ] {
        let report = report(capture, "all");
        let incident = items(&report["incidents"]).find(|incident| incident["id"] == only(&report, rule)["incident"]);
        assert_eq!(incident.unwrap()["caused_by"], only(&report, cause)["incident"], "{capture}");
    }
}

#[test]
fn an_overlap_is_proven_only_by_the_leaders_log() {
    let confidence =
        |view| only(&report("gh16583-periodic-overlap@1.5.0", view), "work-ran-twice")["confidence"].clone();
    assert_eq!([confidence("all"), confidence("events")], ["proven", "likely"]);
}

#[test]
fn logs_alone_cannot_judge_stored_state() {
    let report = report("gh14348-drain-ends-early@1.5.0", "logs");
    for rule in
        ["drain-stuck", "reconnect-duplicate", "eval-failed", "work-ran-twice", "clock-skew", "state-inconsistent"]
    {
        assert!(coverage(&report, rule)["needs"][0].is_string(), "{rule}");
    }
}
