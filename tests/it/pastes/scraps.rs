use tempfile::TempDir;

use super::*;
use crate::common::run;

#[test]
fn bare_task_event() {
    let text = paste("bare-task-event.txt");
    for lead in ["Driver Failure: ", "Driver Failure  ", "Driver Failure | ", ""] {
        the_alarm(&of_text(&edited(&text, "Driver Failure: ", lead)), "task-start-failure", &["manifest unknown"]);
    }
    assert_cause(the_only_alarm(&of_text(&text)), "docker-image-not-found", "cart:4.2", "correct the tag");
    let message = "failed to setup alloc: pre-run hook \"network\" failed: failed to find plugin \"bridge\" in path [/opt/cni/bin]";
    the_alarm(&of_text(message), "task-start-failure", &["failed to find plugin"]);
}

#[test]
fn an_event_of_another_kind_needs_no_time_either() {
    for (text, rule) in [
        ("Missing: vault.read(kv/data/shop)", "template-blocked"),
        ("Template: Missing: vault.read(kv/data/shop)", "template-blocked"),
        ("Task hook failed: logmon: Unrecognized remote plugin message", "task-start-failure"),
        ("Terminated  Exit Code: 137, Exit Message: \"OOM Killed\"", "oom-killed"),
    ] {
        the_alarm(&of_text(text), rule, &[]);
    }
}

#[test]
fn cli_error_line() {
    let report = report("cli-error-line.txt");
    assert_cause(the_only_alarm(&report), "tls-wrong-name", "not 127.0.0.1", "NOMAD_TLS_SERVER_NAME");
}

#[test]
fn one_error_is_enough() {
    assert_cause(
        the_only_alarm(&of_text("No cluster leader")),
        "raft-no-leader",
        "No cluster leader",
        "server members",
    );
}

#[test]
fn an_agent_that_will_not_start_is_a_finding_even_for_an_unknown_reason() {
    let report =
        of_text("==> Starting Nomad agent...\n==> Error starting agent: client setup failed: the widget is bent");
    assert!(the_only_alarm(&report)["causes"][0]["quote"].as_str().unwrap().ends_with("the widget is bent"));
}

#[test]
fn an_error_that_could_be_anyones_counts_only_when_it_is_alone() {
    let folder = TempDir::new().unwrap();
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    let analyze = || run(folder.path(), &["analyze", ".", "--format", "json"]);
    write("error.txt", "failed to create container: no space left on device\n");
    write("job.nomad", "job \"web\" {\n  group \"web\" {}\n}\n");
    the_alarm(&analyze().json(), "task-start-failure", &["no space left"]);
    write("notes.txt", "Lunch is at noon\n");
    assert_eq!(analyze().code, 2);
    write("status.txt", "ID = 7c1e90aa\nClient Status = running\n");
    assert!(all_alarms(&analyze().json()).is_empty());
}
