//! The rules on placement, rescheduling and deployments. `captures` holds each fixture to its labels; these tests check
//! what the findings say, the near misses, and the upstream bugs. A test that edits a capture is synthetic, and says so.

use serde_json::Value;

use crate::common::{Capture, alarms, coverage, items, of_paste, run, run_with_input};

fn report(capture: &str, view: &str) -> Value {
    Capture::named(capture).report(view)
}

fn stream(capture: &str) -> String {
    Capture::named(capture).text("events.ndjson")
}

fn of_text(text: &str) -> Value {
    of_paste("analyze", text, &[])
}

/// The stream with one text put for another wherever it occurs.
fn edited(text: &str, from: &str, to: &str) -> String {
    assert!(text.contains(from), "no {from}");
    text.replace(from, to)
}

/// The frames before the first that holds `mark`, without the heartbeats that show time passing.
fn before(text: &str, mark: &str) -> String {
    assert!(text.contains(mark), "no {mark}");
    text.lines()
        .take_while(|line| !line.contains(mark))
        .filter(|line| *line != "{}")
        .flat_map(|line| [line, "\n"])
        .collect()
}

/// The stream of a cluster in which nothing more happens for ten minutes.
fn and_then_silence(text: &str) -> String {
    format!("{text}{}", "{}\n".repeat(21))
}

fn of_files(capture: &str, paths: &[&str]) -> Value {
    run(&Capture::named(capture).input, &[&["analyze", "--format", "json"], paths].concat()).json()
}

#[track_caller]
fn the_alarm<'r>(report: &'r Value, rule: &str, severity: &str, words: &str) -> &'r Value {
    let [finding] = alarms(report, rule)[..] else { panic!("not one {rule}: {}", report["findings"]) };
    assert_eq!(finding["severity"], severity);
    assert!(finding["message"].as_str().unwrap().contains(words), "{}", finding["message"]);
    finding
}

#[track_caller]
fn assert_clear(report: &Value, rule: &str) {
    assert_eq!(alarms(report, rule), Vec::<&Value>::new());
    let row = coverage(report, rule);
    assert!(row["checked"] != 0 && row["not_checked"] == 0, "{row}");
}

#[track_caller]
fn assert_cannot_tell(report: &Value, rule: &str, need: &str) {
    assert_eq!(alarms(report, rule), Vec::<&Value>::new());
    let row = coverage(report, rule);
    assert!(items(&row["needs"]).any(|known| known.as_str().unwrap().contains(need)), "{row}");
}

/// The status of each mention of a bug.
fn mentions(report: &Value, number: u32) -> Vec<&str> {
    let bugs = items(&report["findings"]).flat_map(|finding| items(&finding["upstream"]));
    let named = bugs.filter(|bug| bug["url"].as_str().unwrap().ends_with(&format!("/{number}")));
    named.map(|bug| bug["status"].as_str().unwrap()).collect()
}

/// The rules of the incidents above a finding, nearest first.
fn causes<'r>(report: &'r Value, finding: &Value) -> Vec<&'r str> {
    let incident = |id: &Value| items(&report["incidents"]).find(|incident| incident["id"] == *id);
    let chain = std::iter::successors(incident(&finding["incident"]), |below| incident(&below["caused_by"]));
    let rule = |above: &Value| {
        items(&report["findings"]).find(|finding| finding["incident"] == above["id"]).unwrap()["rule"].as_str().unwrap()
    };
    chain.skip(1).map(rule).collect()
}

#[test]
fn placement_is_an_error_once_it_has_lasted_and_names_the_obstacle() {
    for view in ["api", "events"] {
        let blocked = report("gh19933-port-conflict-silent@1.7.7", view);
        let finding = the_alarm(&blocked, "placement-blocked", "error", "a port is taken on 1 node");
        assert_eq!((&finding["job"], &finding["ongoing"]), (&"green".into(), &true.into()));
    }
    the_alarm(&report("gh19933-port-conflict-silent@1.7.7", "cli"), "placement-blocked", "warning", "http=8080");
    let cut_short = before(&stream("gh19933-port-conflict-silent@1.7.7"), "\"tick\"");
    the_alarm(&of_text(&cut_short), "placement-blocked", "warning", "1 allocation of group web");
    assert_cannot_tell(&report("gh19933-port-conflict-silent@1.7.7", "logs"), "placement-blocked", "evaluations");
}

#[test]
fn a_short_wait_that_ended_and_a_constrained_system_job_are_not_blocked() {
    for view in ["api", "events"] {
        assert_clear(&report("gh27129-reschedule-history-lost@1.7.7", view), "placement-blocked");
        assert_clear(&report("gh25850-constrained-system-rerun@1.9.7", view), "placement-blocked");
    }
}

#[test]
fn thresholds_can_be_changed() {
    let folder = tempfile::tempdir().unwrap();
    let config = "[rules.placement-blocked]\nwait = \"100ms\"\n[rules.reschedule-storm]\nfailures = 5\n";
    std::fs::write(folder.path().join("limits.toml"), config).unwrap();
    let analyze = |capture| {
        let arguments = ["analyze", "-", "--format", "json", "--config", "limits.toml"];
        run_with_input(folder.path(), &arguments, stream(capture).as_bytes()).json()
    };
    let waited = analyze("gh27129-reschedule-history-lost@1.7.7");
    assert_eq!(the_alarm(&waited, "placement-blocked", "warning", "found no node for")["ongoing"], false);
    assert_clear(&analyze("reschedule-storm@1.11.3"), "reschedule-storm");
}

#[test]
fn a_failed_deployment_leads_with_its_cause() {
    for view in ["all", "api", "events", "cli"] {
        let said = |capture, words| _ = the_alarm(&report(capture, view), "deployment-failed", "error", words);
        said("poststart-fails@1.6.3", "notify failed with exit code 4");
        said("check-restart-rollout@1.0.2", "server did not stay up (restarted by a failing check)");
        // Its poststart task exited 0, and is innocent.
        said("failing-check-poststart@1.11.3", "kept running");
    }
    the_alarm(&report("check-restart-rollout@1.0.2", "logs"), "deployment-failed", "error", "progress deadline");
    assert_cannot_tell(&report("promote-failed@1.6.3", "logs"), "deployment-failed", "deployments");
}

#[test]
fn a_cancelled_deployment_and_drained_canaries_are_no_failure() {
    assert_clear(&report("promote-superseded@1.4.9", "all"), "deployment-failed");
    assert_clear(&report("gh25726-drained-canaries@1.11.3", "all"), "deployment-failed");
    // Synthetic: the description that `nomad deployment fail` leaves.
    let by_hand =
        edited(&stream("revert-loop@1.6.3"), "Failed due to unhealthy allocations", "Deployment marked as failed");
    assert_clear(&of_text(&by_hand), "deployment-failed");
    assert_clear(&of_text(&by_hand), "auto-revert-loop");
}

#[test]
fn one_fault_is_one_chain_of_incidents() {
    let chain = |capture, rule| {
        let report = report(capture, "all");
        causes(&report, alarms(&report, rule)[0]).join(" < ")
    };
    assert_eq!(chain("poststop-health@1.0.0-beta3", "deployment-failed"), "poststop-blocks-health");
    assert_eq!(chain("revert-loop@1.6.3", "auto-revert-loop"), "deployment-failed");
    assert_eq!(chain("poststart-fails@1.6.3", "alloc-not-replaced"), "deployment-failed < restarts-exhausted");
    // Synthetic: the kernel killed that task.
    let killed =
        of_text(&edited(&stream("poststart-fails@1.6.3"), "\"oom_killed\":\"false\"", "\"oom_killed\":\"true\""));
    assert_eq!(causes(&killed, alarms(&killed, "deployment-failed")[0]), ["restarts-exhausted", "oom-killed"]);

    // Synthetic: the deployment that waits for a node runs into its deadline.
    let blocked = stream("gh19933-port-conflict-silent@1.7.7");
    let running = blocked.lines().rfind(|line| line.contains("\"Deployment\":") && line.contains("\"green\"")).unwrap();
    let mut frame: Value = serde_json::from_str(running).unwrap();
    for event in frame["Events"].as_array_mut().unwrap().iter_mut().filter(|event| event["Topic"] == "Deployment") {
        let deployment = &mut event["Payload"]["Deployment"];
        (deployment["Status"], deployment["ModifyIndex"]) = ("failed".into(), 900.into());
        deployment["StatusDescription"] = "Failed due to progress deadline".into();
    }
    let failed = of_text(&format!("{blocked}{frame}\n"));
    assert_eq!(
        causes(&failed, the_alarm(&failed, "deployment-failed", "error", "nothing could be placed")),
        ["placement-blocked"]
    );
}

#[test]
fn a_chain_of_failed_replacements_is_one_storm() {
    for view in ["api", "events", "cli"] {
        let storm = report("reschedule-storm@1.11.3", view);
        the_alarm(&storm, "reschedule-storm", "error", "4 allocations of job");
        assert_clear(&report("not-replaced@1.11.3", view), "reschedule-storm");
    }
    assert_cannot_tell(&report("reschedule-storm@1.11.3", "logs"), "reschedule-storm", "allocations");
    // Synthetic: an operator forced each reschedule.
    let forced = edited(
        &stream("reschedule-storm@1.11.3"),
        "\"ClientStatus\":\"failed\"",
        "\"ClientStatus\":\"failed\",\"DesiredTransition\":{\"ForceReschedule\":true}",
    );
    assert_clear(&of_text(&forced), "reschedule-storm");
}

#[test]
fn spent_attempts_leave_a_job_short_but_a_delayed_reschedule_does_not() {
    for view in ["api", "events", "cli"] {
        let short = report("not-replaced@1.11.3", view);
        assert_eq!(
            the_alarm(&short, "alloc-not-replaced", "error", "used up its 1 reschedule attempt")["job"],
            "relay"
        );
    }
    assert_clear(&report("reschedule-storm@1.11.3", "all"), "alloc-not-replaced");
    // Synthetic: the job wants no allocation.
    assert_clear(&of_text(&edited(&stream("not-replaced@1.11.3"), "\"Count\":1", "\"Count\":0")), "alloc-not-replaced");
}

#[test]
fn a_partial_or_short_capture_does_not_make_a_job_short() {
    let capture = "gh25923-reconnected-then-failed@1.9.7";
    assert_cannot_tell(&of_files(capture, &["api/allocations.json"]), "alloc-not-replaced", "nomad job history");
    let without_evals = of_files(capture, &["api/allocations.json", "api/job-worker-versions.json"]);
    assert_cannot_tell(&without_evals, "alloc-not-replaced", "evaluations");
    for capture in [capture, "gh27499-system-after-drain@1.11.2"] {
        assert_cannot_tell(&of_text(&before(&stream(capture), "\"tick\"")), "alloc-not-replaced", "outlasts the wait");
    }
}

#[test]
fn healthy_canaries_may_wait_only_so_long() {
    for view in ["api", "events"] {
        the_alarm(&report("auto-promote-missed@1.11.3", view), "canary-not-promoted", "error", "for auto_promote");
        the_alarm(&report("canary-forgotten@1.11.3", view), "canary-not-promoted", "warning", "31m");
        assert_clear(&report("canary-forgotten@1.11.3", view), "deployment-stalled");
        assert_clear(&report("promote-after-auto@1.11.3", view), "canary-not-promoted");
        assert_clear(&report("gh25726-drained-canaries@1.9.7", view), "canary-not-promoted");
    }
    let missed = stream("auto-promote-missed@1.11.3");
    assert_cannot_tell(&of_text(&before(&missed, "\"tick\"")), "canary-not-promoted", "outlasts the wait");
    let manual = edited(&missed, "\"AutoPromote\":true", "\"AutoPromote\":false");
    assert_cannot_tell(&of_text(&manual), "canary-not-promoted", "outlasts the wait");
}

#[test]
fn a_deployment_without_a_verdict_is_stalled_unless_health_is_manual() {
    for view in ["api", "events"] {
        the_alarm(
            &report("verdict-never-comes@1.11.3", view),
            "deployment-stalled",
            "error",
            "neither healthy nor unhealthy",
        );
        assert_clear(&report("gh19933-port-conflict-silent@1.7.7", view), "deployment-stalled");
    }
    let stalled = stream("verdict-never-comes@1.11.3");
    assert_cannot_tell(&of_text(&before(&stalled, "\"idle\"")), "deployment-stalled", "outlasts the wait");
    // Synthetic.
    let manual = edited(&stalled, "\"HealthCheck\":\"checks\"", "\"HealthCheck\":\"manual\"");
    assert_clear(&of_text(&manual), "deployment-stalled");
}

/// Synthetic: the stream of a rollout ends while it is running, and then stays silent.
#[test]
fn a_deployment_past_its_deadline_is_stalled_but_not_while_paused() {
    let rollout = stream("gh27804-paused-deadline@1.11.3");
    let paused = and_then_silence(&before(&rollout, "Failed due to progress deadline"));
    assert_clear(&of_text(&paused), "deployment-stalled");
    let running = edited(&paused, "\"Status\":\"paused\"", "\"Status\":\"running\"");
    the_alarm(&of_text(&running), "deployment-stalled", "error", "progress deadline has been over");
}

#[test]
fn a_deployment_saved_before_its_allocations_is_not_judged() {
    let rollout = stream("gh18873-duplicate-index@1.6.3");
    let early = before(&rollout, "Deployment completed successfully");
    let first = early.lines().find(|line| line.contains("\"Deployment\":")).unwrap();
    let frame: Value = serde_json::from_str(first).unwrap();
    let saved = items(&frame["Events"]).find(|event| event["Topic"] == "Deployment").unwrap()["Payload"]["Deployment"]
        .to_string();
    let later = Capture::named("gh18873-duplicate-index@1.6.3");
    let mixed = [saved, later.text("api/allocations.json"), later.text("api/job-shard-versions.json")].join("\n");
    assert_cannot_tell(&of_text(&mixed), "deployment-stalled", "at one moment");
}

#[test]
fn two_reverts_in_a_row_are_a_loop_and_one_is_a_warning() {
    for view in ["api", "events", "cli"] {
        the_alarm(&report("revert-loop@1.6.3", view), "auto-revert-loop", "error", "2 deployments in a row");
        assert_clear(&report("promote-failed@1.6.3", view), "auto-revert-loop");
    }
    let twice = stream("revert-loop@1.6.3");
    the_alarm(&of_text(&before(&twice, "rolling back to job version 2")), "auto-revert-loop", "warning", "version 0");
    // Synthetic: the second went back to a newer version that had succeeded, or had nowhere to go.
    let second = |ending| of_text(&edited(&twice, "rolling back to job version 2", ending));
    the_alarm(&second("rolling back to job version 7"), "auto-revert-loop", "warning", "version 7");
    let same = second("not rolling back to stable job version 2 as current job has same specification");
    the_alarm(&same, "auto-revert-loop", "error", "failed too");
    the_alarm(&second("no stable job version to auto revert to"), "auto-revert-loop", "error", "no stable version");
}

#[test]
fn a_drain_must_keep_to_max_parallel_unless_it_is_none_or_forced() {
    for view in ["api", "events"] {
        let both = report("gh26175-two-drains@1.9.7", view);
        the_alarm(&both, "max-parallel-exceeded", "critical", "at once, although migrate.max_parallel is 1");
        assert_clear(&report("gh26175-two-drains@1.11.3", view), "max-parallel-exceeded");
    }
    // Synthetic: moved by `nomad alloc stop`, which leaves no node event, and by forced drains.
    let both = stream("gh26175-two-drains@1.9.7");
    assert_clear(&of_text(&edited(&both, "Node drain", "Node other")), "max-parallel-exceeded");
    assert_clear(&of_text(&edited(&both, "\"Deadline\":", "\"Deadline\":-")), "max-parallel-exceeded");
}

#[test]
fn an_update_must_keep_to_max_parallel() {
    let three_at_once = stream("gh18873-duplicate-index@1.5.6");
    assert_clear(&of_text(&three_at_once), "max-parallel-exceeded");
    assert_clear(&report("busy@1.11.3", "events"), "max-parallel-exceeded");
    // Synthetic: the same rollout under other limits.
    let with_limit = |limit| of_text(&edited(&three_at_once, "\"MaxParallel\":3", &format!("\"MaxParallel\":{limit}")));
    the_alarm(&with_limit(2), "max-parallel-exceeded", "critical", "the update took down 3 allocations");
    assert_clear(&with_limit(0), "max-parallel-exceeded");
}

#[test]
fn one_index_twice_is_found_but_a_canary_beside_the_old_version_is_not() {
    for view in ["api", "events"] {
        the_alarm(&report("gh18873-duplicate-index@1.5.6", view), "duplicate-alloc-index", "error", "shard.db[0]");
        assert_clear(&report("gh18873-duplicate-index@1.6.3", view), "duplicate-alloc-index");
        assert_clear(&report("canary-forgotten@1.11.3", view), "duplicate-alloc-index");
    }
    the_alarm(
        &of_files("gh18873-duplicate-index@1.5.6", &["api/allocations.json"]),
        "duplicate-alloc-index",
        "error",
        "[0]",
    );
    assert_cannot_tell(&report("gh18873-duplicate-index@1.5.6", "cli"), "duplicate-alloc-index", "at one moment");
}

#[test]
fn a_promote_that_comes_too_early_is_told_from_one_that_comes_too_late() {
    for view in ["all", "logs", "ci"] {
        the_alarm(&report("promote-too-early@1.11.3", view), "promote-refused", "warning", "0 of 2 canaries");
        assert_clear(&report("promote-twice@1.11.3", view), "promote-refused");
    }
    assert_cannot_tell(&report("promote-too-early@1.11.3", "api"), "promote-refused", "a server's log");
}

#[test]
fn each_bug_is_named_where_it_happened_and_nowhere_else() {
    // The bug, its capture, the affected and the fixed release that it was recorded on, and a look-alike.
    let bugs = [
        (19933, "port-conflict-silent", "1.6.3", Some("1.7.7"), "gh27129-reschedule-history-lost@1.7.7"),
        (25850, "constrained-system-rerun", "1.9.7", Some("1.11.3"), "gh27499-system-after-drain@1.11.2"),
        (27804, "paused-deadline", "1.11.3", None, "failing-check-poststop@1.4.9"),
        (17936, "check-query-escaped", "1.5.6", Some("1.6.3"), "failing-check-poststop@1.4.9"),
        (27129, "reschedule-history-lost", "1.7.7", Some("1.11.3"), "reschedule-storm@1.11.3"),
        (27499, "system-after-drain", "1.11.2", Some("1.11.3"), "not-replaced@1.11.3"),
        (25923, "reconnected-then-failed", "1.9.7", Some("1.11.3"), "not-replaced@1.11.3"),
        (25726, "drained-canaries", "1.9.7", Some("1.11.3"), "verdict-never-comes@1.11.3"),
        (27605, "system-old-client", "1.11.2", Some("1.11.3"), "verdict-never-comes@1.11.3"),
        (28538, "system-after-failed", "1.11.3", None, "gh27605-system-old-client@1.11.3"),
        (26175, "two-drains", "1.9.7", Some("1.11.3"), "gh25726-drained-canaries@1.9.7"),
        (18873, "duplicate-index", "1.5.6", Some("1.6.3"), "canary-forgotten@1.11.3"),
    ];
    for (number, name, affected, fixed, look_alike) in bugs {
        let on = |release| report(&format!("gh{number}-{name}@{release}"), "all");
        assert_eq!(mentions(&on(affected), number), ["affected"], "{number}");
        assert!(fixed.is_none_or(|fixed| mentions(&on(fixed), number).is_empty()), "{number}");
        assert!(mentions(&report(look_alike, "all"), number).is_empty(), "{number}");
    }
}

/// Synthetic: no release at hand has these bugs, so their traces are written into captures of other faults.
#[test]
fn bugs_without_a_capture_are_named_by_their_signs() {
    let named = |text: &str, release, number| {
        mentions(&of_paste("analyze", text, &["--nomad-version", release]), number) == ["affected"]
    };
    let missed = stream("auto-promote-missed@1.11.3");
    assert!(!named(&missed, "1.2.0", 11878) && !named(&missed, "1.2.0", 14001));
    let other_group =
        edited(&missed, "\"TaskGroups\":{", "\"TaskGroups\":{\"h\":{\"DesiredCanaries\":0,\"DesiredTotal\":0},");
    assert!(named(&other_group, "1.2.0", 11878));
    let replaced =
        edited(&missed, "\"PlacedCanaries\":[", "\"PlacedCanaries\":[\"0badc0de-0000-0000-0000-000000000000\",");
    assert!(named(&edited(&replaced, "\"UnhealthyAllocs\":0", "\"UnhealthyAllocs\":1"), "1.2.0", 14001));

    let rolled_out = before(&stream("gh27499-system-after-drain@1.11.2"), "Deployment completed successfully");
    let miscounted = edited(&and_then_silence(&rolled_out), "\"HealthyAllocs\":1", "\"HealthyAllocs\":0");
    assert!(named(&miscounted, "1.11.2", 27497));
}
