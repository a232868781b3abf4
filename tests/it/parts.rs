//! A file only keeps parts: joining API replies, event streams or logs with `cat` proves nothing more, and loses nothing.

use std::fs;
use std::path::Path;

use rayon::prelude::*;
use serde_json::Value;

use crate::common::{Capture, alarms, items, of_paste, run};

fn verdicts(report: &Value) -> Vec<String> {
    let keys = ["rule", "severity", "confidence", "job", "alloc_id"];
    let mut verdicts: Vec<_> =
        items(&report["findings"]).map(|finding| keys.map(|key| finding[key].to_string()).join(" ")).collect();
    verdicts.sort();
    verdicts
}

/// In the order in which `cat api/*` takes them.
fn replies(capture: &Capture) -> Vec<String> {
    let names = fs::read_dir(capture.input.join("api")).unwrap().map(|entry| entry.unwrap().file_name());
    let mut names: Vec<_> = names.map(|name| format!("api/{}", name.to_str().unwrap())).collect();
    names.sort();
    names.iter().map(|name| capture.text(name)).collect()
}

#[test]
fn replies_give_the_same_findings_joined_and_apart() {
    let names = [
        "auto-promote-missed@1.11.3",
        "canary-forgotten@1.11.3",
        "drain-no-room@1.11.3",
        "gh25726-drained-canaries@1.9.7",
        "gh25923-reconnected-then-failed@1.9.7",
        "gh27499-system-after-drain@1.11.2",
        "outlives-alloc@1.11.3",
        "verdict-never-comes@1.11.3",
    ];
    names.par_iter().for_each(|name| {
        let capture = Capture::named(name);
        let (apart, replies) = (verdicts(&capture.report("api")), replies(&capture));
        assert!(!apart.is_empty(), "{name}");
        let pretty = |reply: &String| format!("{:#}\n", serde_json::from_str::<Value>(reply).unwrap());
        for joined in [replies.concat(), replies.join("\n"), replies.iter().map(pretty).collect()] {
            assert_eq!(verdicts(&of_paste("analyze", &joined, &[])), apart, "{name}");
        }
    });
}

fn confidence(folder: &Path, path: &str) -> Value {
    alarms(&run(folder, &["analyze", path, "--format", "json"]).json(), "canary-not-promoted")[0]["confidence"].clone()
}

#[test]
fn a_later_reply_does_not_vouch_for_an_earlier_one_in_a_facts_file_or_a_bundle() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("joined.json"), replies(&Capture::named("canary-forgotten@1.11.3")).join("\n"))
        .unwrap();
    for (command, output) in [("extract", "joined.facts"), ("bundle", "joined.zip")] {
        let ran = run(folder.path(), &[command, "joined.json", "-o", output]);
        assert_eq!(ran.code, 0, "{}", ran.stderr);
    }
    assert_eq!(
        ["joined.json", "joined.facts", "joined.zip"].map(|path| confidence(folder.path(), path)),
        ["likely"; 3]
    );
}

#[test]
fn a_list_of_allocations_that_jq_took_apart_is_still_one_list() {
    let list = Capture::named("gh18873-duplicate-index@1.5.6").text("api/allocations.json");
    let entries: String = items(&serde_json::from_str(&list).unwrap()).map(|entry| format!("{entry}\n")).collect();
    let whole = verdicts(&of_paste("analyze", &list, &[]));
    assert!(!whole.is_empty());
    assert_eq!(verdicts(&of_paste("analyze", &entries, &[])), whole);
}

#[test]
fn replies_beside_a_stream_do_not_weaken_what_the_stream_proves() {
    for view in ["events", "all"] {
        let report = Capture::named("verdict-never-comes@1.11.3").report(view);
        assert_eq!(alarms(&report, "deployment-stalled")[0]["confidence"], "proven", "{view}");
    }
}

/// The findings of two files, which must be the same when `cat` joins them in either order.
fn apart_and_joined(first: &str, second: &str) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in
        [("a", first), ("b", second), ("ab", &[first, second].concat()), ("ba", &[second, first].concat())]
    {
        fs::write(folder.path().join(name), text).unwrap();
    }
    assert_eq!(run(folder.path(), &["extract", "ab", "-o", "ab.facts"]).code, 0);
    let of = |paths: &[&str]| verdicts(&run(folder.path(), &[&["analyze", "--format=json"], paths].concat()).json());
    let apart = of(&["a", "b"]);
    for joined in ["ab", "ba", "ab.facts"] {
        assert_eq!(of(&[joined]), apart, "{joined}");
    }
    apart
}

/// The frames up to a canary that waits, with a heartbeat among them or not, and those of 31 minutes later.
fn around_the_wait(heartbeat: &str) -> (String, String) {
    let stream = Capture::named("canary-forgotten@1.11.3").text("events.ndjson.gz");
    let lines: Vec<_> = stream.split_inclusive('\n').collect();
    (lines[..14].concat() + heartbeat + &lines[14..24].concat(), lines[86..].concat())
}

#[test]
fn the_time_between_two_joined_streams_was_not_watched() {
    let (before, after) = around_the_wait("{}\n");
    let has_waited = |verdicts: Vec<String>| verdicts.iter().any(|verdict| verdict.contains("canary-not-promoted"));
    assert!(!has_waited(apart_and_joined(&before, &format!("{{}}\n{after}"))));
    // The first stream's own heartbeats still count.
    let hours_later = after.replace(":17982055", ":17982955");
    assert!(has_waited(apart_and_joined(&(before.clone() + &"{}\n".repeat(62)), &format!("{{}}\n{hours_later}"))));

    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("joined"), format!("{before}{{}}\n{after}")).unwrap();
    let ran = run(folder.path(), &["bundle", "joined", "--job=promo", "-o", "joined.zip"]);
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    assert!(!has_waited(verdicts(&run(folder.path(), &["analyze", "joined.zip", "--format=json"]).json())));
}

#[test]
fn replayed_events_and_a_stream_without_its_heartbeats_have_no_break() {
    let (before, after) = around_the_wait("");
    for stream in [format!("{before}{{}}\n{after}"), format!("{before}{after}").replace("{}\n", "")] {
        assert_eq!(alarms(&of_paste("analyze", &stream, &[]), "canary-not-promoted")[0]["confidence"], "proven");
    }
}

#[test]
fn the_log_of_another_client_does_not_show_that_a_task_still_runs() {
    let log = |banner: &str, hour: u8, node: u8, events: &[&str]| {
        let at = |second: usize| format!("2026-12-25T{hour}:00:0{second}.000Z [INFO] ");
        let id = format!("{node}0065f04-e72f-35e4-f3c7-612e725ffe48");
        let event = |(event, second)| {
            let task = format!("alloc_id=a{node}89263a-81a0-5c15-3b02-28332fbd84e5 task=web");
            format!("{} client.alloc_runner.task_runner: Task event: {task} {event} failed=false\n", at(second))
        };

        format!("{banner}{} client: started client: node_id={id}\n", at(0))
            + &String::from_iter(events.iter().zip(1..).map(event))
    };
    let started = "type=Started msg=\"Task started by client\"";
    let killing = "type=Killing msg=\"Sent interrupt. Waiting 5s before force killing\"";
    for banner in ["==> Nomad agent configuration:\n\n  Server: false\n  Version: 1.11.3\n\n", ""] {
        let first = log(banner, 10, 1, &[started, killing]);
        assert_eq!(apart_and_joined(&first, &log(banner, 15, 2, &[started])), [""; 0]);
        let its_own_later_line = first + "2026-12-25T15:00:00.000Z [INFO]  client: node registration complete\n";
        assert_eq!(alarms(&of_paste("analyze", &its_own_later_line, &[]), "task-outlives-alloc").len(), 1);
    }
}

#[test]
fn the_logs_of_a_client_and_a_server_give_the_same_findings_joined_and_apart() {
    for name in ["crash-loop@1.11.3", "drain-deadline@1.11.3", "gh25946-stop-on-client-after@1.9.7"] {
        let capture = Capture::named(name);
        apart_and_joined(&capture.text("logs/client-1.log"), &capture.text("logs/server.log"));
    }
}
