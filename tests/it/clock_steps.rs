//! `clock-skew` on a clock that is set back in one log. All cases are synthetic.

use serde_json::Value;

use crate::common::{Capture, items, of_paste};

const START: &str =
    "2024-06-11T09:00:00.000Z [INFO]  client: started client: node_id=3e8a1b77-0c4d-92af-6b13-d5e07f2a9c48\n";

fn event(time: &str, alloc: u8, kind: &str) -> String {
    format!(
        "2024-{time} [INFO]  client.alloc_runner.task_runner: Task event: \
         alloc_id=0000000{alloc}-52d4-0b6f-e813-a94f20c6d7b1 task=web type=\"{kind}\" msg=\"\" failed=false\n"
    )
}

/// Events of one task on 11 June, each as its time of day and its type.
fn events(alloc: u8, events: &[(&str, &str)]) -> String {
    events.iter().map(|(time, kind)| event(&format!("06-11T{time}.000Z"), alloc, kind)).collect()
}

fn first_run(alloc: u8) -> String {
    let setup = [("09:00:01", "Received"), ("09:00:02", "Task Setup"), ("09:00:03", "Started")];
    events(alloc, &setup) + &events(alloc, &[("09:20:00", "Signaling"), ("09:30:00", "Signaling")])
}

fn stop(alloc: u8, minute: &str) -> String {
    let at = |second| format!("{minute}:0{second}");
    events(alloc, &[(&at(0), "Killing"), (&at(1), "Terminated"), (&at(2), "Killed")])
}

fn steps(log: &str) -> Vec<String> {
    let report = of_paste("analyze", log, &[]);
    let text = |finding: &Value, key: &str| finding[key].as_str().unwrap().to_owned();
    let found = items(&report["findings"]).filter(|finding| finding["rule"] == "clock-skew");
    let size = |finding| text(finding, "headline").split_once("went back by at least ").unwrap().1.to_owned();
    found
        .map(|finding| format!("{} {} {}", text(finding, "severity"), text(finding, "confidence"), size(finding)))
        .collect()
}

#[test]
fn a_task_that_ends_before_it_was_received_proves_a_step() {
    assert_eq!(steps(&(first_run(1) + &stop(1, "08:40"))), ["error proven 50m"]);
}

#[test]
fn a_step_within_the_log_counts_as_far_as_one_process_wrote_both_sides() {
    assert_eq!(steps(&[START, &first_run(1), &stop(1, "09:10")].concat()), ["error likely 20m"]);
    // These could be two searches in one log, or the logs of two agents.
    assert_eq!(steps(&[first_run(1), stop(1, "09:10")].concat()), ["info likely 20m"]);
    assert_eq!(steps(&[START, &first_run(1), &stop(2, "09:10")].concat()), ["info likely 20m"]);
    assert!(steps(&[first_run(1), stop(2, "09:10")].concat()).is_empty());
}

#[test]
fn joined_reversed_and_reordered_logs_have_no_step() {
    let (older, newer) = (START.to_owned() + &first_run(1), stop(1, "09:40"));
    let whole = older.clone() + &newer;
    let late_line = event("06-11T09:10:00.000Z", 1, "Driver");
    let overlapping: String = whole.split_inclusive('\n').skip(2).collect();
    let cases = [
        ("rotated files, newest first", newer.clone() + &older),
        ("the same log twice", whole.repeat(2)),
        ("copies that overlap", whole.clone() + &overlapping),
        ("newest line first", whole.split_inclusive('\n').rev().collect()),
        ("one late line", [&*older, &late_line, &newer].concat()),
    ];
    for (name, log) in cases {
        assert_eq!(steps(&log), [""; 0], "{name}");
    }
    let capture = Capture::named("leader-flaps@1.11.3");
    let logs = ["server", "server-2", "client-1", "server-3"].map(|log| capture.text(&format!("logs/{log}.log")));
    assert_eq!(steps(&logs.concat()), [""; 0]);
    assert_eq!(steps(&logs.into_iter().rev().collect::<String>()), [""; 0]);
}

#[test]
fn the_end_of_daylight_saving_time_is_no_step() {
    let times = [
        ("02:50:00", "+0200"),
        ("02:50:01", "+0200"),
        ("02:50:02", "+0200"),
        ("02:10:00", "+0100"),
        ("02:10:01", "+0100"),
    ];
    let log = |has_zone: bool| -> String {
        let lines = times.iter().zip(["Received", "Task Setup", "Started", "Killing", "Terminated"]);
        lines
            .map(|((time, zone), kind)| {
                event(&format!("10-27T{time}.000{}", if has_zone { zone } else { "" }), 1, kind)
            })
            .collect()
    };
    assert_eq!([steps(&log(true)), steps(&log(false))], [[""; 0]; 2]);
    let report = of_paste("analyze", &log(false), &["--timezone", "Europe/Berlin"]);
    assert!(items(&report["findings"]).all(|finding| finding["rule"] != "clock-skew"));
}
