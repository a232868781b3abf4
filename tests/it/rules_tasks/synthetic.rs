//! Real captures, changed to show what the test clusters cannot.

use super::*;

const LOG: [&str; 1] = ["logs/client-1.log"];

/// An INFO log of the events of one allocation's task `web`: the minute and second, the type, the message.
pub fn log_of(events: &[(&str, &str, &str)]) -> String {
    let line = |(time, kind, message): &(&str, &str, &str)| {
        format!(
            "2026-12-25T12:{time}.000Z [INFO]  client.alloc_runner.task_runner: Task event: \
             alloc_id=0b8ee3d0-8596-4fd9-9c11-62e2532fac18 task=web type={kind:?} msg={message:?} failed=false\n"
        )
    };
    events.iter().map(line).collect()
}

pub fn of_log(events: &[(&str, &str, &str)], version: &str) -> Value {
    crate::common::of_paste("analyze", &log_of(events), &["--nomad-version", version])
}

#[test]
fn synthetic_oom_kills_that_exhaust_the_restarts_read_as_that_chain() {
    let report = edited("restarts-exhausted@1.3.14", &["events.ndjson"], |stream| {
        replaced(stream, r#""oom_killed":"false""#, r#""oom_killed":"true""#)
    });
    assert_eq!(found(&report, "oom-killed"), ["smtp error proven"]);
    assert_eq!(cause_of(&report, "restarts-exhausted"), Some("oom-killed"));
}

#[test]
fn synthetic_crash_loop_that_ended_long_ago_is_a_warning() {
    let report = edited("crash-loop@1.11.3", &LOG, |log| {
        log + "2026-12-25T23:00:00.000Z [INFO]  client: node registration complete\n"
    });
    assert_eq!(found(&report, "crash-loop"), ["poller warning proven"]);
}

#[test]
fn synthetic_crash_loop_is_over_once_a_run_clearly_outlasts_the_others() {
    let crash =
        |at| [(at, "Started", ""), (at, "Terminated", "Exit Code: 1"), (at, "Restarting", "Task restarting in 4s")];
    let log = log_of(&[crash("00:00"), crash("00:05"), crash("00:10")].concat()) + &log_of(&[("00:15", "Started", "")]);
    for (end, wanted) in [("00:17", "web error proven"), ("00:29", "web warning proven")] {
        let later = format!("2026-12-25T12:{end}.000Z [INFO]  client: node registration complete\n");
        assert_eq!(found(&crate::common::of_paste("analyze", &(log.clone() + &later), &[]), "crash-loop"), [wanted]);
    }
}

#[test]
fn synthetic_restart_after_a_good_renewal_does_not_blame_vault() {
    let renewal = |time| (time, "Restart Signaled", "Vault: new Vault token acquired");
    let events = [("00:00", "Started", ""), renewal("30:00")];
    let report = of_log(&events, "2.0.5");
    assert_eq!(
        alarms(&report, "vault-failure")[0]["headline"],
        "Nomad restarted task web 1 time after it renewed the Vault token"
    );
    assert_clear(&of_log(&events, "2.0.4"), "vault-failure");
    let lost = of_log(&[renewal("01:00"), renewal("03:00")], "2.0.4");
    assert_eq!(alarms(&lost, "vault-failure")[0]["headline"], "task web lost its Vault token 2 times in 2m");
}

#[test]
fn synthetic_vault_advice_follows_the_error() {
    for (error, advice) in
        [("Code: 403. Errors: * permission denied", "role"), ("Code: 503. Errors: * Vault is sealed", "vault status")]
    {
        let report = of_log(&[("00:00", "Killing", &format!("Vault: failed to renew vault token: {error}"))], "2.0.5");
        assert!(alarms(&report, "vault-failure")[0]["advice"].as_str().unwrap().contains(advice), "{error}");
    }
}

#[test]
fn synthetic_restarts_that_do_not_wait_name_their_bug() {
    let capture = Capture::named("crash-loop@1.11.3");
    let log = replaced(capture.text(LOG[0]), "Task restarting in 1.", "Task restarting in 15.");
    let events: Vec<_> = log.lines().filter(|line| line.contains("Task event")).collect();
    let on = |version| crate::common::of_paste("analyze", &events.join("\n"), &["--nomad-version", version]);
    assert_eq!(bug(&on("1.4.2"), 15215), Some("affected"));
    assert_eq!(bug(&on("1.4.3"), 15215), Some("fixed-in-this-version"));
}

#[test]
fn synthetic_executor_error_after_a_request_to_stop_is_harmless() {
    let lost = "Exit Code: 0, Exit Message: executor: error waiting on process: EOF";
    let report = edited("kill-timeout@1.6.3", &LOG, |log| replaced(log, "Exit Code: 0", lost));
    assert_clear(&report, "executor-lost");
}

#[test]
fn synthetic_start_failure_is_a_warning_once_a_retry_works_and_nothing_during_a_stop() {
    let pull = ("00:01", "Driver Failure", "Failed to pull `redis:7`: timeout");
    let retried = of_log(&[pull, ("00:01", "Restarting", "Task restarting in 15s"), ("00:20", "Started", "")], "1.9.7");
    assert_eq!(found(&retried, "task-start-failure"), ["web warning proven"]);
    assert_clear(&of_log(&[("00:00", "Killing", "Sent interrupt"), pull], "1.9.7"), "task-start-failure");
}

#[test]
fn synthetic_one_new_vault_token_is_normal_and_two_in_a_row_are_not() {
    let token = |time| (time, "Signaling", "Vault: new Vault token acquired");
    assert_clear(&of_log(&[token("01:00")], "1.9.7"), "vault-failure");
    assert_eq!(found(&of_log(&[token("01:00"), token("03:00")], "1.9.7"), "vault-failure"), ["web warning proven"]);
}

#[test]
fn synthetic_setup_failure_of_a_running_task_is_the_clients_restart() {
    let failure =
        ("05:00", "Setup Failure", r#"failed to setup alloc: pre-run hook "group_services" failed: no servers"#);
    let report = of_log(&[("00:00", "Started", ""), ("05:00", "Received", ""), failure], "1.4.2");
    assert_eq!(found(&report, "client-restart-disruption"), ["web error proven"]);
    assert_eq!([bug(&report, 15140), bug(&report, 24650)], [Some("affected"), None]);
    assert_clear(&report, "task-start-failure");
}

#[test]
fn synthetic_kill_with_no_exit_outlives_its_allocation() {
    let until = |time: &str| {
        let log = log_of(&[
            ("00:00", "Started", ""),
            ("01:00", "Killing", "Sent interrupt. Waiting 5s before force killing"),
        ]);
        let later = format!("2026-12-25T12:{time}.000Z [INFO]  client: node registration complete\n");
        crate::common::of_paste("analyze", &(log + &later), &[])
    };
    assert_cannot_tell(&until("01:30"), "task-outlives-alloc", "goes on for longer");
    assert_eq!(found(&until("09:00"), "task-outlives-alloc"), ["web critical likely"]);
}

#[test]
fn synthetic_template_change_in_every_allocation_of_a_group_is_a_storm() {
    let capture = Capture::named("template-three-tasks@1.4.9");
    let list: Value = serde_json::from_str(&capture.text("api/allocations.json")).unwrap();
    let mut twin = list[0].clone();
    twin["ID"] = "11111111-2222-4333-8444-555555555555".into();
    let report = crate::common::of_paste("analyze", &Value::from(vec![list[0].clone(), twin]).to_string(), &[]);
    let found = found(&report, "template-restart-storm");
    assert!(found.len() == 6 && found.iter().all(|finding| finding.ends_with("error proven")), "{found:?}");
}

#[test]
fn synthetic_prestart_task_that_never_ends_holds_up_the_main_task() {
    let report =
        edited("start-failures@1.6.3", &["events.ndjson"], |stream| until(stream, "Exit Code: 2") + &"{}\n".repeat(12));
    assert_eq!(found(&report, "prestart-failed"), ["migrate error proven"]);
}

#[test]
fn synthetic_incident_of_restart_requests_lasts_until_the_tasks_have_exited() {
    let capture = Capture::named("template-three-tasks@1.4.9");
    let list: Value = serde_json::from_str(&capture.text("api/allocations.json")).unwrap();
    let path = format!("api/alloc-{}.json", &list[0]["ID"].as_str().unwrap()[..8]);
    let mut first: Value = serde_json::from_str(&capture.text(&path)).unwrap();
    first["Job"]["TaskGroups"][0]["Count"] = 2.into();
    let mut twin = first.clone();
    twin["ID"] = "11111111-2222-4333-8444-555555555555".into();
    twin["Name"] = first["Name"].as_str().unwrap().replace("[0]", "[1]").into();
    let report = crate::common::of_paste("analyze", &format!("{first}\n{twin}"), &[]);
    let is_storm =
        |incident: &&Value| alarms(&report, "template-restart-storm").iter().any(|of| of["incident"] == incident["id"]);
    let lowest: Vec<_> =
        items(&report["incidents"]).filter(is_storm).map(|incident| &incident["lowest_running"]).collect();
    assert_eq!(lowest, [0, 0, 0]);
}
