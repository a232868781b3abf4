//! Each lifecycle rule on a real capture where it fires, and on the nearest real look-alikes. `captures` holds every
//! view to the labels; these pin what the findings say.

use serde_json::{Value, json};

use crate::common::{Capture, alarms, coverage, items, run};

/// The one finding of a rule.
#[track_caller]
fn finding(capture: &str, view: &str, rule: &str) -> Value {
    let report = Capture::named(capture).report(view);
    let found: Vec<_> = items(&report["findings"]).filter(|finding| finding["rule"] == rule).collect();
    assert_eq!(found.len(), 1, "{capture} {view}: {found:?}");
    found[0].clone()
}

#[track_caller]
fn assert_says(finding: &Value, field: &str, words: &str) {
    assert!(finding[field].as_str().unwrap().contains(words), "{}", finding[field]);
}

/// The rule judged something, and found nothing.
#[track_caller]
fn assert_clear(rule: &str, captures: &[&str]) {
    for capture in captures {
        let report = Capture::named(capture).report("all");
        assert!(alarms(&report, rule).is_empty(), "{capture}");
        assert!(
            coverage(&report, rule)["checked"] != 0 && coverage(&report, rule)["not_checked"] == 0,
            "{capture}: {}",
            coverage(&report, rule)
        );
    }
}

#[track_caller]
fn assert_quiet(rule: &str, captures: &[&str]) {
    for capture in captures {
        assert!(alarms(&Capture::named(capture).report("all"), rule).is_empty(), "{capture}");
    }
}

fn upstream(finding: &Value) -> (&str, &str) {
    (finding["upstream"][0]["id"].as_str().unwrap(), finding["upstream"][0]["status"].as_str().unwrap())
}

#[test]
fn restart_out_of_order() {
    let found = finding("restart-lifecycle@1.6.3", "all", "restart-out-of-order");
    assert_eq!(
        found["message"],
        "job shop: after a restart, task worker started 3s before prestart sidecar task proxy was back"
    );
    assert_eq!((&found["confidence"], upstream(&found)), (&json!("proven"), ("hashicorp/nomad#10578", "affected")));
    assert_says(
        &finding("restart-poststart-sidecar@1.5.0", "logs", "restart-out-of-order"),
        "message",
        "before main task",
    );
    assert_clear("restart-out-of-order", &["restart-all-tasks@1.11.3"]);
    assert_quiet(
        "restart-out-of-order",
        &["restart-one-task@1.0.2", "template-three-tasks@1.4.9", "agent-restart@1.6.3"],
    );
}

#[test]
fn a_serial_restart_shows_in_an_old_info_log_as_likely() {
    let capture = Capture::named("restart-lifecycle@1.0.2");
    let at_info = capture
        .text("logs/client-1.log")
        .lines()
        .filter(|line| !line.contains("[TRACE]") && !line.contains("[DEBUG]"))
        .collect::<Vec<_>>()
        .join("\n");
    let report = crate::common::of_paste("analyze", &format!("{at_info}\n{}", capture.text("jobs/shop.nomad")), &[]);
    let found = alarms(&report, "restart-out-of-order")[0];
    assert_eq!(found["confidence"], "likely");
    assert_says(found, "message", "the log shows no request");
}

#[test]
fn stop_out_of_order() {
    let found = finding("restart-lifecycle@1.0.2", "all", "stop-out-of-order");
    assert_eq!(
        (&found["severity"], &found["message"]),
        (&json!("warning"), &json!("job shop: on a restart, task cron stopped 3s before leader task api"))
    );
    assert_says(&finding("restart-poststart-sidecar@1.5.0", "api", "stop-out-of-order"), "message", "sidecar task");
    assert_clear("stop-out-of-order", &["stop-slow-leader@1.11.3", "restart-one-task@1.0.2"]);
}

/// No release that can be run here stops tasks in the wrong order, so a real stop is judged against a job with the
/// parts swapped.
#[test]
fn a_wrong_order_on_a_stop_is_an_error_only_where_the_release_promises_the_order() {
    let capture = Capture::named("stop-slow-leader@1.11.3");
    let timeline = capture.timeline("all");
    let tasks: Vec<_> = items(&timeline["allocations"][0]["tasks"]).collect();
    let last_main = tasks
        .iter()
        .filter(|task| task["lifecycle"] == "main")
        .max_by_key(|task| task["runs"][0]["exited"].as_str())
        .unwrap();
    let block = |task: &&Value| match task["lifecycle"] == "main" && task["name"] != last_main["name"] {
        true => format!("task {} {{\n lifecycle {{\n hook = \"prestart\"\n sidecar = true\n }}\n }}\n", task["name"]),
        false => format!("task {} {{}}\n", task["name"]),
    };
    let log: String = capture
        .text("logs/client-1.log")
        .lines()
        .filter(|line| line.contains("alloc_id="))
        .map(|line| format!("{line}\n"))
        .collect();
    let paste = format!("{log}job \"j\" {{\n group \"g\" {{\n{} }}\n}}\n", tasks.iter().map(block).collect::<String>());
    for (options, severity) in
        [(&["--nomad-version", "1.11.3"][..], "error"), (&["--nomad-version", "1.2.8"], "info"), (&[], "info")]
    {
        let report = crate::common::of_paste("analyze", &paste, options);
        assert_eq!(
            items(&report["findings"]).find(|finding| finding["rule"] == "stop-out-of-order").unwrap()["severity"],
            severity,
            "{options:?}"
        );
    }
}

#[test]
fn shutdown_delay_skipped_on_a_restart() {
    let found = finding("delay-on-restart@1.11.3", "all", "shutdown-delay-skipped");
    assert_eq!(
        found["message"],
        "job edge: task router was stopped 6 ms after the restart request, but its shutdown_delay is 6s"
    );
    assert_eq!(
        (&found["severity"], &found["confidence"], upstream(&found)),
        (&json!("error"), &json!("proven"), ("hashicorp/nomad#25289", "affected"))
    );
    assert_eq!(
        found["fingerprint"],
        finding("delay-on-restart@1.0.2", "logs", "shutdown-delay-skipped")["fingerprint"]
    );
    assert_says(
        &finding("delay-on-restart@1.11.3", "logs", "shutdown-delay-skipped"),
        "message",
        "matched to the log by its task names",
    );
    assert_eq!(finding("slow-exit-restart@1.6.3", "api", "shutdown-delay-skipped")["confidence"], "likely");
    assert_eq!(finding("template-storm@1.11.3", "events", "shutdown-delay-skipped")["occurrences"], 6);
    assert_clear(
        "shutdown-delay-skipped",
        &["delay-on-restart@0.10.4", "group-delay-restart@1.11.3", "delay-added-in-place@1.11.3"],
    );
}

#[test]
fn shutdown_delay_skipped_on_a_stop() {
    assert_eq!(
        upstream(&finding("delay-without-service@0.10.4", "api", "shutdown-delay-skipped")),
        ("hashicorp/nomad#7251", "affected")
    );
    for waived in ["delay-waived@1.11.3", "both-delays-waived@1.3.14"] {
        let report = Capture::named(waived).report("all");
        assert!(alarms(&report, "shutdown-delay-skipped").is_empty());
        assert!(
            items(&report["findings"])
                .any(|finding| finding["message"].as_str().unwrap().ends_with("as an operator asked"))
        );
    }
    let kept = [
        "delay-on-stop@0.10.4",
        "delay-on-stop@1.11.3",
        "delay-without-service@1.11.3",
        "group-delay-stop@1.6.3",
        "delay-added-destructive@1.6.3",
        "rolling-clean@0.8.4",
        // The followers are told of their leader's end, after the group's delay has passed.
        "sidecar-delays@1.6.3",
    ];
    assert_clear("shutdown-delay-skipped", &kept);
    assert_quiet("shutdown-delay-skipped", &["exit-during-delay@1.11.3"]);
}

/// Real restarts and stops, judged against a job that claims a longer group delay than they waited for.
#[test]
fn a_skipped_group_delay() {
    for (name, occasion) in [("group-delay-restart@1.11.3", "restart"), ("group-delay-stop@1.6.3", "stop")] {
        let stream = Capture::named(name)
            .text("events.ndjson")
            .replace("\"ShutdownDelay\":5000000000", "\"ShutdownDelay\":50000000000");
        let report = crate::common::of_paste("analyze", &stream, &[]);
        assert_says(
            alarms(&report, "shutdown-delay-skipped")[0],
            "message",
            &format!("after the {occasion} request, but the group's shutdown_delay is 50s"),
        );
    }
}

#[test]
fn the_delay_can_come_from_a_later_wait_of_the_same_task() {
    let report = run(&Capture::named("busy@1.11.3").input, &["analyze", "logs", "--format", "json"]).json();
    assert_says(
        alarms(&report, "shutdown-delay-skipped")[0],
        "message",
        "the one that the task waited for at another time",
    );
}

#[test]
fn healthy_during_restart_and_the_false_success_it_causes() {
    let report = Capture::named("check-restart-rollout@0.9.3").report("all");
    let (verdicts, success) =
        (alarms(&report, "healthy-during-restart"), alarms(&report, "deployment-false-success")[0]);
    assert_eq!((verdicts.len(), upstream(verdicts[0])), (2, ("hashicorp/nomad#7320", "affected")));
    assert_says(success, "message", "it stopped 2 healthy old allocations");
    assert_says(success, "impact", "Version 1 is now the stable one");
    assert_eq!(success["changed_fields"], json!(["app/server/Config.args"]));
    assert_eq!(
        items(&report["incidents"]).find(|incident| incident["id"] == success["incident"]).unwrap()["caused_by"],
        verdicts[0]["incident"]
    );
    for rule in ["healthy-during-restart", "deployment-false-success"] {
        assert_clear(rule, &["check-restart-rollout@1.0.2", "delay-on-restart@1.11.3"]);
    }
    assert_eq!(finding("healthy-while-signalled@1.11.3", "all", "healthy-during-restart")["severity"], "info");
    assert_ne!(
        coverage(&Capture::named("check-restart-rollout@0.9.3").report("cli"), "healthy-during-restart")["not_checked"],
        0
    );
}

#[test]
fn poststop_blocks_health() {
    let found = finding("poststop-health@1.0.0-beta3", "all", "poststop-blocks-health");
    assert_eq!(
        (&found["task"], upstream(&found), &found["upstream"][0]["fixed_in"]),
        (&json!("hook"), ("hashicorp/nomad#9361", "affected"), &json!(["1.0.2"]))
    );
    assert_clear("poststop-blocks-health", &["poststop-health@1.0.2", "failing-check-poststop@1.4.9"]);
    // CLI text names no version, and a failing check looks the same.
    assert_ne!(
        coverage(&Capture::named("poststop-health@1.0.0-beta3").report("cli"), "poststop-blocks-health")["not_checked"],
        0
    );
    assert_eq!(
        Capture::named("poststop-health@1.0.0-beta3")
            .run("analyze", "cli", &["--nomad-version", "1.0.1", "--verbose"])
            .stdout
            .matches("[poststop-blocks-health]")
            .count(),
        1
    );
}

#[test]
fn poststart_fails_health() {
    let found = finding("poststart-health@1.0.2", "all", "poststart-fails-health");
    assert_says(&found, "message", "after poststart task hook exited with code 0");
    assert_eq!(
        upstream(&finding("poststart-health@1.0.2", "cli", "poststart-fails-health")),
        ("hashicorp/nomad#10058", "version-unknown")
    );
    assert_clear(
        "poststart-fails-health",
        &["poststart-health@1.11.3", "failing-check-poststart@1.11.3", "poststart-fails@1.6.3"],
    );
}

#[test]
fn promote_terminal_deployment_gives_the_cause() {
    for (capture, severity, cause) in [
        ("promote-in-place@0.8.4", "warning", "needed no canaries"),
        ("promote-after-auto@1.11.3", "warning", "auto_promote had already"),
        ("promote-twice@1.11.3", "warning", "already been promoted"),
        ("promote-superseded@1.4.9", "error", "superseded"),
        ("promote-failed@1.6.3", "error", "already failed"),
    ] {
        let found = finding(capture, "all", "promote-terminal-deployment");
        assert_eq!(found["severity"], severity, "{capture}");
        assert_says(&found, "message", cause);
    }
    assert_says(
        &finding("promote-in-place@1.11.3", "logs", "promote-terminal-deployment"),
        "advice",
        "nomad deployment status -json 059aa295",
    );
    assert_clear("promote-terminal-deployment", &["promote-canary@0.9.3"]);
}

#[test]
fn deploy_reported_early() {
    let found = finding("levant-group-update@0.8.4-levant-0.2.9", "all", "deploy-reported-early");
    assert_eq!(
        (&found["job"], &found["confidence"], upstream(&found).0),
        (&json!("cache"), &json!("proven"), "hashicorp/levant#227")
    );
    assert_says(
        &finding("levant-group-update@0.8.4-levant-0.2.9", "ci", "deploy-reported-early"),
        "message",
        "still running, with 0 of 1",
    );
    assert_clear("deploy-reported-early", &["levant-job-update@0.10.4-levant-0.2.9"]);
    let alone = run(
        &Capture::named("levant-group-update@0.8.4-levant-0.2.9").input,
        &["analyze", "ci/levant.log", "--format", "json"],
    )
    .json();
    assert_eq!(
        (&alone["findings"], &coverage(&alone, "deploy-reported-early")["not_checked"]),
        (&json!([]), &json!(1))
    );
}

#[test]
fn logs_alone_lead_with_being_incomplete_and_measure_each_restart() {
    let ran = run(&Capture::named("delay-on-restart@1.11.3").input, &["analyze", "logs"]);
    assert!(ran.code == 3 && ran.stdout.starts_with("incomplete: the evidence has no job spec"), "{}", ran.stdout);
    assert!(
        ran.stdout.contains("exited 6 ms later") && ran.stdout.contains("nomad alloc status -json a4532ff1"),
        "{}",
        ran.stdout
    );
}

#[test]
fn a_timeline_outlasts_the_ten_events_that_nomad_keeps() {
    let capture = Capture::named("template-storm@1.11.3");
    let task = |view| capture.timeline(view)["allocations"][0]["tasks"][0].clone();
    assert_eq!((items(&task("api")["events"]).count(), &task("api")["complete"]), (10, &json!(false)));
    assert_eq!((items(&task("all")["events"]).count(), &task("all")["complete"]), (27, &json!(true)));
    let sources: Vec<_> = items(&task("all")["events"][26]["evidence"])
        .map(|cite| cite["path"].as_str().unwrap()[2..5].to_owned())
        .collect();
    assert_eq!(sources, ["api", "api", "eve", "log", "cli"]);
}

#[test]
fn a_request_that_is_stored_before_the_group_delay_and_logged_after_it_is_one_event() {
    let timeline = Capture::named("group-delay-restart@1.11.3").timeline("all");
    for task in items(&timeline["allocations"][0]["tasks"]) {
        assert_eq!(
            json!(items(&task["events"]).filter(|event| event["type"] == "Restart Signaled").count()),
            task["restarts"]
        );
    }
}

#[test]
fn the_terminal_shows_lanes_and_findings() {
    let capture = Capture::named("restart-lifecycle@1.0.2");
    insta::assert_snapshot!("timeline", capture.run("timeline", "logs", &[]).stdout);
    let report = Capture::named("delay-on-restart@1.11.3").run("analyze", "all", &[]).stdout;
    insta::assert_snapshot!(
        "finding",
        report.split("\nnot checked").next().unwrap().rsplit_once("nomad alloc stop").unwrap().0
    );
}
