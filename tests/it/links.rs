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
