//! What `analyze` makes of a recording.

use std::time::{SystemTime, UNIX_EPOCH};

use super::*;
use crate::common::{Ran, items, run};

impl Recording {
    fn analyze(&self, arguments: &[&str]) -> Ran {
        run(self.scratch.path(), &[&["analyze", "--format=json"], arguments].concat())
    }

    #[track_caller]
    fn assert_incomplete(&self, kind: &str, words: &str) {
        let ran = self.analyze(&["evidence"]);
        let is_it = |note: &Value| note["kind"] == kind && note["message"].as_str().unwrap().contains(words);
        assert!(ran.code == 3 && items(&ran.json()["notes"]).any(is_it), "exit {}: {}", ran.code, ran.stderr);
    }
}

/// A cluster whose task was restarted without its delay, so many seconds from now.
fn skipping_the_delay(seconds: i64) -> Mock {
    let now = now() / 1_000_000;
    let at = |millis: i64| (now + seconds * 1000 + millis) * 1_000_000;
    let mut restarted = allocation(json!([
        {"Type": "Received", "Time": at(-9000)},
        {"Type": "Started", "Time": at(-8000)},
        {"Type": "Restart Signaled", "Time": at(0), "DisplayMessage": "User requested running tasks to restart"},
        {"Type": "Terminated", "Time": at(7), "Details": {"exit_code": "0"}},
        {"Type": "Restarting", "Time": at(8)},
        {"Type": "Started", "Time": at(90)},
    ]));
    restarted["JobVersion"] = 0.into();
    Mock::start(move |request| match request.path.as_str() {
        "allocations" => Some(Reply::json(json!([restarted]))),
        "event/stream" => Some(Reply::frames(&[frame(10, restarted.clone())]).kept_open()),
        path if path.starts_with("allocation/") => Some(Reply::json(restarted.clone())),
        _ => None,
    })
}

#[test]
fn only_what_happens_during_a_recording_fails_the_gate() {
    for (seconds, arguments, code, standing) in
        [(3600, &BRIEFLY[..], 1, "failing"), (-60, &BRIEFLY, 0, "before-recording"), (-60, &[], 1, "failing")]
    {
        let ran = Recording::of(&skipping_the_delay(seconds), arguments).analyze(&["evidence"]);
        let report = ran.json();
        let finding = items(&report["findings"]).find(|finding| finding["rule"] == "shutdown-delay-skipped").unwrap();
        assert_eq!((ran.code, &finding["standing"]), (code, &json!(standing)), "{}", report["verdict"]);
    }
}

fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos().try_into().unwrap()
}

/// A cluster with quiet agents, and with one allocation or none.
fn with_logs(alloc: Option<Value>) -> Mock {
    let first = alloc.clone().map_or(json!({}), |alloc| frame(10, alloc));
    Mock::start(move |request| match request.path.as_str() {
        "agent/monitor" => Some(Reply::status(200, "{}").kept_open()),
        "event/stream" => Some(Reply::frames(std::slice::from_ref(&first)).kept_open()),
        "allocations" => Some(Reply::json(json!(alloc.as_slice()))),
        path if path.starts_with("allocation/") => alloc.clone().map(Reply::json),
        _ => None,
    })
}

#[test]
fn a_recording_in_which_nothing_ran_does_not_pass() {
    let recording = Recording::of(&with_logs(None), &BRIEFLY);
    recording.assert_incomplete("nothing-ran", "NOMAD_ADDR");
    assert_eq!(recording.analyze(&["evidence", "--allow-unchecked=all"]).code, 0);
}

#[test]
fn a_fault_that_began_before_the_recording_and_goes_on_counts() {
    let at = |seconds: i64| now() + (seconds - 40) * 1_000_000_000;
    let round = |second: i64| {
        [
            json!({"Type": "Started", "Time": at(second)}),
            json!({"Type": "Terminated", "Time": at(second + 1), "ExitCode": 1, "Details": {"exit_code": "1"}}),
            json!({"Type": "Restarting", "Time": at(second + 2), "RestartReason": "Restart within policy", "StartDelay": 8_000_000_000_i64}),
        ]
    };
    let mut looping = allocation(json!([0, 10, 20, 30].map(round).concat()));
    looping["ClientStatus"] = "pending".into();
    let ran = Recording::of(&with_logs(Some(looping)), &BRIEFLY).analyze(&["evidence"]);
    let report = ran.json();
    let finding = items(&report["findings"]).find(|finding| finding["rule"] == "crash-loop").unwrap();
    assert_eq!((ran.code, &finding["ongoing"], &finding["standing"]), (1, &json!(true), &json!("failing")));
}

#[test]
fn a_whole_recording_covers_every_rule_and_a_part_of_one_does_not() {
    let mock = with_logs(Some(started()));
    let recording = Recording::of(&mock, &BRIEFLY);
    assert_eq!(recording.analyze(&["evidence", "--require=all"]).code, 0);
    assert_eq!(run(recording.scratch.path(), &["extract", "evidence", "-o", "facts"]).code, 0);
    assert_eq!(recording.analyze(&["facts", "--require=all"]).code, 0);
    assert_eq!(recording.analyze(&["evidence/events.ndjson", "--require=all"]).code, 3);
    fs::remove_file(recording.path("logs/server.global.log")).unwrap();
    recording.assert_incomplete("recording-gap", "lacks logs/server.global.log");

    let without_logs = Recording::of(&mock, &["--duration=1ms", "--max-agents=0"]);
    let ran = without_logs.analyze(&["evidence"]);
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    assert_eq!(without_logs.analyze(&["evidence", "--require=all"]).code, 3);
}

#[test]
fn what_a_bundle_leaves_out_of_a_recording_is_no_gap() {
    let recording = Recording::of(&skipping_the_delay(3600), &BRIEFLY);
    assert_eq!(run(recording.scratch.path(), &["extract", "evidence", "-o", "facts"]).code, 0);
    for evidence in ["evidence", "facts"] {
        let ran = run(recording.scratch.path(), &["bundle", evidence, "-o", "ticket.zip"]);
        assert_eq!(ran.code, 0, "{}", ran.stderr);
        let report = recording.analyze(&["ticket.zip"]).json();
        assert!(items(&report["findings"]).any(|finding| finding["rule"] == "shutdown-delay-skipped"), "{evidence}");
        assert!(items(&report["notes"]).all(|note| note["incomplete"] == false), "{evidence}: {}", report["notes"]);
    }
}

#[test]
fn gaps_and_denials_make_the_verdict_incomplete() {
    Recording::of(&refusing(&["nodes"], 403, ""), &[]).assert_incomplete("recording-denied", "lacks node:read");
    Recording::of(&refusing(&["jobs"], 400, "no"), &[]).assert_incomplete("recording-gap", "some or all jobs");
}

#[test]
fn a_journal_that_is_cut_short_or_newer_is_a_gap() {
    let recording = Recording::of(&Mock::start(|_| None), &[]);
    let journal = recording.text("recording.ndjson");
    for (changed, words) in [
        (journal[..journal.len() - 30].to_owned(), "has no end"),
        (journal.replace(r#""nforensics_collect":1"#, r#""nforensics_collect":2"#), "a newer nforensics"),
    ] {
        fs::write(recording.path("recording.ndjson"), changed).unwrap();
        recording.assert_incomplete("recording-gap", words);
    }
}
