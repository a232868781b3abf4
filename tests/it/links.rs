//! A cause comes before its effect, and not long before.

use crate::common::{items, of_paste};

const OOM: &str = "Exit Code: 137, Exit Message: OOM Killed";

fn event(time: &str, kind: &str, message: &str) -> String {
    format!(
        "2024-06-11T{time}Z [INFO]  client.alloc_runner.task_runner: Task event: \
         alloc_id=a4532ff1-52d4-0b6f-e813-a94f20c6d7b1 task=web type={kind} msg=\"{message}\" failed=false\n"
    )
}

fn run(started: &str, exited: &str, how: &str) -> String {
    event(&format!("{started}.000"), "Started", "Task started by client")
        + &event(&format!("{exited}.000"), "Terminated", how)
        + &event(&format!("{exited}.010"), "Restarting", "Task restarting in 15s")
}

fn crashes(how: &str) -> String {
    run("09:00:00", "09:00:02", how) + &run("09:00:18", "09:00:20", how) + &run("09:00:36", "09:00:38", how)
}

/// The rule of the incident that the crash loop follows from.
fn cause_of_loop(log: &str) -> Option<String> {
    let report = of_paste("analyze", log, &[]);
    let rule = |incident: &serde_json::Value| {
        report["findings"][incident["findings"][0].as_u64().unwrap() as usize]["rule"].as_str().unwrap().to_owned()
    };
    let effect = items(&report["incidents"]).find(|incident| rule(incident) == "crash-loop").unwrap();
    assert!(items(&report["incidents"]).any(|incident| rule(incident) == "oom-killed"));
    effect["caused_by"].as_u64().map(|id| rule(&report["incidents"][id as usize - 1]))
}

#[test]
fn only_a_kill_at_the_time_of_a_loop_is_its_cause() {
    assert_eq!(cause_of_loop(&crashes(OOM)).as_deref(), Some("oom-killed"));
    assert_eq!(cause_of_loop(&(crashes("Exit Code: 1") + &run("09:00:54", "15:00:00", OOM))), None);
    let earlier = run("03:00:00", "04:00:00", OOM) + &run("04:00:16", "08:59:44", "Exit Code: 1");
    assert_eq!(cause_of_loop(&(earlier + &crashes("Exit Code: 1"))), None);
}

#[test]
fn an_agent_without_open_files_is_the_first_cause_of_not_reaching_docker() {
    let log = |minute: &str| {
        "2024-06-11T08:00:00.000Z [INFO]  client: started client: node_id=3e8a1b77-0c4d-92af-6b13-d5e07f2a9c48\n".to_owned()
            + &["00", "05", "10"].map(|second| format!(
                "2024-06-11T09:00:{second}.000Z [ERROR] client.driver_mgr.docker: failed to stop container: driver=docker \
                 error=\"Cannot connect to the Docker daemon at unix:///var/run/docker.sock. Is the docker daemon running?\"\n"
            )).concat()
            + &event(&format!("09:{minute}:20.000"), "\"Task hook failed\"", "logmon: pipe2: too many open files")
    };
    let first_cause = |minute| {
        let report = of_paste("analyze", &log(minute), &[]);
        let finding = items(&report["findings"]).find(|finding| finding["rule"] == "docker-daemon-down").unwrap();
        finding["causes"][0]["id"].as_str().unwrap().to_owned()
    };
    assert_eq!([first_cause("00"), first_cause("30")], ["limits-open-files", "docker-daemon-down"]);
}
