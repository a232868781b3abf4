//! Tasks that exit, are killed or do not start.

use super::*;

#[test]
fn a_task_with_no_restart_left_is_one_finding_in_every_era() {
    for capture in ["restarts-exhausted@0.8.4", "restarts-exhausted@1.3.14"] {
        assert_found(capture, &["all", "api", "logs", "cli"], "restarts-exhausted", &["smtp error proven"]);
        assert_found(capture, &["all", "logs"], "crash-loop", &[]);
    }
    let report = report("restarts-exhausted@1.3.14", "api");
    assert_eq!(
        alarms(&report, "restarts-exhausted")[0]["message"],
        "job mailer: task smtp exited with code 3, and had no restart left after 5 restarts"
    );
}

#[test]
fn a_task_that_finished_well_has_not_exhausted_its_restarts() {
    // Its log says `not restarting task` with the reason `Policy allows no restarts`.
    for view in EVERY_VIEW {
        assert_clear(&report("failing-check-poststart@1.11.3", view), "restarts-exhausted");
    }
    let without_events = edited("failing-check-poststart@1.11.3", &["logs/client-1.log"], |log| {
        log.lines().filter(|line| !line.contains("Task event")).collect::<Vec<_>>().join("\n")
    });
    assert_cannot_tell(&without_events, "restarts-exhausted", "nomad alloc status -json");
}

#[test]
fn a_crash_loop_is_an_error_while_it_goes_on() {
    assert_found("crash-loop@1.11.3", &EVERY_VIEW, "crash-loop", &["poller error proven"]);
    assert_eq!(bug(&report("crash-loop@1.11.3", "all"), 15215), None);
}

#[test]
fn restarts_that_were_asked_for_are_no_crash_loop() {
    for capture in ["template-storm@1.11.3", "check-restart-loop@1.6.3"] {
        assert_clear(&report(capture, "events"), "crash-loop");
    }
}

#[test]
fn only_a_sigkill_that_nomad_did_not_send_suggests_an_oom_kill() {
    // Of three tasks that die of SIGKILL, one is signalled by a user and one has it as its kill_signal.
    assert_found("sigkilled@1.11.3", &EVERY_VIEW, "oom-killed", &["heap warning likely"]);
    assert_eq!(coverage(&report("sigkilled@1.11.3", "api"), "oom-killed")["not_checked"], 0);
    assert_eq!(coverage(&report("sigkilled@1.11.3", "logs"), "oom-killed")["not_checked"], 1);
    assert_clear(&report("kill-timeout@1.6.3", "all"), "oom-killed");
}

#[test]
fn a_missing_binary_is_a_start_failure_that_exhausts_the_restarts() {
    assert_found("start-failures@1.6.3", &EVERY_VIEW, "task-start-failure", &["main error proven"]);
    assert_clear(&report("gh23663-script-after-restart@1.7.7", "all"), "task-start-failure");
    let report =
        Capture::named("start-failures@1.6.3").run("analyze", "all", &["--job", "typo", "--format", "json"]).json();
    assert_eq!(cause_of(&report, "restarts-exhausted"), Some("task-start-failure"));
}

#[test]
fn a_failed_prestart_task_is_blamed_and_not_its_sibling() {
    assert_found(
        "start-failures@1.6.3",
        &["all", "api", "events", "cli"],
        "prestart-failed",
        &["migrate error proven"],
    );
    assert_cannot_tell(
        &edited("start-failures@1.6.3", &["logs/client-1.log"], |log| log),
        "prestart-failed",
        "the job spec",
    );
    assert_clear(&report("restart-lifecycle@1.6.3", "all"), "prestart-failed");
}

#[test]
fn repeated_template_restarts_are_a_storm_and_one_is_not() {
    assert_found(
        "template-storm@1.11.3",
        &["all", "events", "logs"],
        "template-restart-storm",
        &["router warning proven"],
    );
    assert_cannot_tell(&report("template-storm@1.11.3", "api"), "template-restart-storm", "nforensics collect");
    assert_clear(&report("template-three-tasks@1.4.9", "all"), "template-restart-storm");
}

#[test]
fn a_groups_check_loop_is_reported_once_for_its_allocation() {
    let (capture, rule) = ("check-restart-loop@1.6.3", "check-restart-loop");
    assert_found(capture, &["all", "events", "logs"], rule, &["- error proven", "lookup error proven"]);
    let once = edited(capture, &["logs/client-1.log"], |log| until(log, "08:06.7"));
    assert_clear(&once, rule);
}

#[test]
fn a_template_that_kills_its_task_names_its_bug_only_for_a_signal_between_runs() {
    assert_found("template-killed@1.11.3", &EVERY_VIEW, "template-killed-task", &["limiter error proven"]);
    assert_eq!(bug(&report("template-killed@1.11.3", "all"), 27960), None);
    for view in EVERY_VIEW {
        assert!(bug(&report("gh27960-signal-during-restart@1.11.3", view), 27960).is_some(), "{view}");
    }
    assert_eq!(bug(&report("gh27960-signal-during-restart@1.11.3", "all"), 27960), Some("affected"));
    assert_clear(&report("template-blocked@1.11.3", "all"), "template-killed-task");
}

#[test]
fn only_the_task_that_outlasts_its_kill_timeout_is_reported() {
    assert_found("kill-timeout@1.6.3", &EVERY_VIEW, "kill-timeout-exceeded", &["slow warning proven"]);
    assert_clear(&report("sigkilled@1.11.3", "all"), "kill-timeout-exceeded");
    // A group delay as long as the timeout, in a log that has no exit codes.
    assert_found("group-delay-restart@1.3.14", &["logs"], "kill-timeout-exceeded", &[]);
}

#[test]
fn a_task_that_dies_with_its_agent_is_disrupted() {
    let rule = "client-restart-disruption";
    assert_found("agent-restart-kills-tasks@1.11.3", &EVERY_VIEW, rule, &["memcached error proven"]);
    assert_eq!(bug(&report("agent-restart-kills-tasks@1.11.3", "all"), 23663), None);
    for view in EVERY_VIEW {
        assert_clear(&report("agent-restart@1.6.3", view), rule);
    }
}

#[test]
fn a_change_script_that_is_not_run_after_a_client_restart_is_a_known_bug() {
    assert_eq!(bug(&report("gh23663-script-after-restart@1.7.7", "all"), 23663), Some("affected"));
    assert_clear(&report("gh23663-script-after-restart@1.11.3", "all"), "client-restart-disruption");
}

#[test]
fn a_refused_vault_login_gives_vaults_own_reason() {
    assert_found("vault-denied@1.11.3", &EVERY_VIEW, "vault-failure", &["invoicer error proven"]);
    let denied = report("vault-denied@1.11.3", "all");
    assert_eq!(
        alarms(&denied, "vault-failure")[0]["message"],
        r#"job invoices: task invoicer got no Vault token: role "billing" could not be found"#
    );
    assert_eq!(bug(&denied, 19268), None);
    assert_clear(&report("template-killed@1.11.3", "all"), "vault-failure");
}

#[test]
fn a_poststop_task_that_fails_or_never_runs_is_reported() {
    let (views, rule) = (["all", "api", "events", "cli"], "poststop-skipped");
    assert_found("poststop-fails@1.11.3", &views, rule, &["release error proven"]);
    // The replacement's poststop task is pending, as it should be.
    assert_found("poststop-after-lost@1.11.3", &views, rule, &["release warning proven"]);
    assert_clear(&report("stop-slow-leader@1.11.3", "all"), rule);
}

#[test]
fn a_dead_executor_names_its_bug_only_where_it_passes_for_success() {
    for (capture, status) in
        [("gh25453-executor-killed@1.9.7", Some("affected")), ("gh25453-executor-killed@1.11.3", None)]
    {
        assert_found(capture, &EVERY_VIEW, "executor-lost", &["cache error proven"]);
        let report = report(capture, "all");
        assert_eq!([bug(&report, 25453), bug(&report, 20500)], [status, None]);
    }
    assert_clear(&report("sigkilled@1.11.3", "all"), "executor-lost");
}

#[test]
fn an_announced_wait_for_a_waived_delay_is_a_known_bug() {
    assert_eq!(bug(&report("gh16281-waived-delay-event@1.5.0", "all"), 16281), Some("affected"));
    for capture in ["gh16281-waived-delay-event@1.5.6", "delay-on-stop@1.11.3"] {
        assert_eq!(bug(&report(capture, "all"), 16281), None, "{capture}");
    }
}
