//! Bad input gets a message that names it and costs nothing else; the exit code never calls it clean.

use std::fs;
use std::io::{Read, Write};
use std::process::{Command, Stdio};

use serde_json::json;
use tempfile::TempDir;

use crate::common::{Capture, PROGRAM, Ran, alarms, gzip, items, run};

const SKIPPED: &str = "delay-on-restart@1.11.3";
const SOUND: &str = "delay-on-stop@1.11.3";

fn folder_with(files: &[(&str, &[u8])]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    folder
}

/// Analyzes a folder together with a capture's API objects.
fn beside(capture: &str, folder: &TempDir, options: &[&str]) -> Ran {
    let api = Capture::named(capture).input.join("api");
    run(folder.path(), &[&["analyze", ".", api.to_str().unwrap(), "--format", "json"], options].concat())
}

#[test]
fn no_evidence_is_exit_2_and_no_report() {
    let job = Capture::named(SKIPPED).text("jobs/edge.nomad");
    let folder =
        folder_with(&[("notes.txt", b"Nomad 1.6.3\nit broke"), ("empty", b""), ("edge.nomad", job.as_bytes())]);
    fs::create_dir(folder.path().join("nothing")).unwrap();
    for (path, says) in [
        ("missing.log", "missing.log: no such file"),
        ("nothing", "no files"),
        ("notes.txt", "in notes.txt"),
        ("empty", "in empty"),
        (".", "job specs"),
    ] {
        for command in ["analyze", "timeline"] {
            let ran = run(folder.path(), &[command, path]);
            assert!(ran.code == 2 && ran.stdout.is_empty() && ran.stderr.contains(says), "{path}: {}", ran.stderr);
        }
    }
}

#[test]
fn a_damaged_record_costs_itself_and_is_counted() {
    let stream = Capture::named(SKIPPED).text("events.ndjson");
    let damaged = stream.replacen("\"Topic\":\"Node\"", "\"Topic\":\"Node", 1);
    let report =
        run(folder_with(&[("events", damaged.as_bytes())]).path(), &["analyze", "events", "--format", "json"]).json();
    assert_eq!(alarms(&report, "shutdown-delay-skipped").len(), 1);
    assert_eq!(
        (&report["inputs"][0]["records"], &report["inputs"][0]["skipped"]),
        (&json!(stream.lines().filter(|line| *line != "{}").count() - 1), &json!(1))
    );
}

#[test]
fn each_limit_names_the_file_and_its_option_and_spares_other_input() {
    let nested = (0..6).fold(b"text".to_vec(), |bytes, _| gzip(&bytes));
    let cases: [(&[u8], &[&str], &str); 6] = [
        (&[b'['; 100_000], &[], "--max-nesting"),
        (&[b"job \"a\" {\n".to_vec(), b"b {\n".repeat(100_000)].concat(), &[], "--max-nesting"),
        (&[b'x'; 200_000], &["--max-record", "100K"], "--max-record"),
        (&[b"{\"a\": \"".to_vec(), vec![b'x'; 5 << 20]].concat(), &["--max-record", "100K"], "--max-record"),
        (&nested, &[], "--max-archive-depth"),
        (&gzip(&vec![b'x'; 12 << 20]), &["--max-expanded", "8M"], "--max-expanded"),
    ];
    for (bytes, options, option) in cases {
        let folder = folder_with(&[("bad", bytes)]);
        let sound = beside(SOUND, &folder, options);
        assert!(
            sound.code == 3 && sound.stderr.contains("./bad") && sound.stderr.contains(option),
            "{option}: {}",
            sound.stderr
        );
        assert_eq!(beside(SKIPPED, &folder, options).code, 1, "{option}");
        assert_eq!(run(folder.path(), &[&["analyze", "bad"], options].concat()).code, 3, "{option}");
    }
}

#[test]
fn each_element_of_a_list_is_a_record_of_its_own_however_long_the_line() {
    let alloc = Capture::named(SKIPPED).text("api/alloc-a4532ff1.json");
    let copies: Vec<_> = (0..600)
        .map(|number| alloc.replace("a4532ff1", &format!("{number:08x}")).replace("Task started", "Täsk ✓ started"))
        .collect();
    let list = format!("[{}]", copies.join(","));
    assert!(list.len() > 5 << 20);
    let report = run(
        folder_with(&[("list", list.as_bytes())]).path(),
        &["analyze", "list", "--max-record", "100K", "--format", "json"],
    )
    .json();
    let findings = alarms(&report, "shutdown-delay-skipped");
    assert_eq!((findings.len(), &report["notes"]), (600, &json!([])));
    let cite = &findings[599]["evidence"][0];
    assert!(list[cite["column"].as_u64().unwrap() as usize - 1..].starts_with(cite["excerpt"].as_str().unwrap()));
}

#[test]
fn a_truncated_archive_keeps_what_decoded() {
    let log = Capture::named(SKIPPED).text("logs/client-1.log")
        + &(0..9000).map(|number| format!("{}\n", number * 7919)).collect::<String>();
    let packed = gzip(log.as_bytes());
    let ran =
        run(folder_with(&[("log.gz", &packed[..packed.len() - 2000])]).path(), &["timeline", ".", "--format", "json"]);
    assert!(ran.code == 3 && ran.stderr.contains("log.gz"), "{}", ran.stderr);
    assert_eq!(items(&ran.json()["allocations"][0]["tasks"][0]["events"]).count(), 7);
}

#[cfg(unix)]
#[test]
fn a_link_loop_or_a_socket_in_a_folder_makes_the_verdict_incomplete() {
    let folder = folder_with(&[]);
    std::os::unix::fs::symlink(folder.path(), folder.path().join("loop")).unwrap();
    let _socket = std::os::unix::net::UnixListener::bind(folder.path().join("socket")).unwrap();
    let ran = beside(SOUND, &folder, &[]);
    assert!(ran.code == 3 && ran.stderr.contains("loop") && ran.stderr.contains("socket"), "{}", ran.stderr);
}

#[test]
fn a_closed_pipe_ends_quietly_and_keeps_the_verdict() {
    let mut command = Command::new(PROGRAM);
    let mut child = command
        .args(["analyze", "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(child.stdout.take());
    child.stdin.take().unwrap().write_all(Capture::named(SKIPPED).text("events.ndjson").as_bytes()).unwrap();
    let mut said = String::new();
    child.stderr.take().unwrap().read_to_string(&mut said).unwrap();
    assert_eq!((child.wait().unwrap().code(), &*said), (Some(1), ""));
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let stream = Capture::named(SKIPPED).text("events.ndjson").replace("router", r"\u001b]0;x\u0007\u009b2J\u202e\r");
    let name = if cfg!(unix) { "a\x1b[2Jb" } else { "a" };
    let folder = folder_with(&[(name, stream.as_bytes())]);
    for arguments in
        [&["analyze", "."][..], &["timeline", "."], &["analyze", ".", "--format", "json"], &["analyze", "no\x1b[2J"]]
    {
        let ran = run(folder.path(), arguments);
        let said = ran.stdout + &ran.stderr;
        assert!(
            said.contains("2J") && !said.contains(|c: char| c.is_control() && c != '\n' || c == '\u{202e}'),
            "{said:?}"
        );
    }
}

#[test]
fn output_replaces_its_file_whole_and_never_an_input() {
    let stream = Capture::named(SKIPPED).text("events.ndjson");
    let folder = folder_with(&[("events", stream.as_bytes()), ("out", b"old")]);
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    assert_eq!((run(folder.path(), &["analyze", "missing", "-o", "out"]).code, &*read("out")), (2, "old"));
    assert_eq!(run(folder.path(), &["analyze", "events", "-o", "out"]).code, 1);
    assert!(read("out").starts_with("1 problem.\n\nerror[shutdown-delay-skipped]"));
    for (command, format, input) in [("analyze", "text", "events"), ("analyze", "text", "."), ("timeline", "html", ".")]
    {
        let ran = run(folder.path(), &[command, input, "--format", format, "-o", "events"]);
        assert!(
            ran.code == 2 && ran.stderr.contains("this file is an input") && read("events") == stream,
            "{}",
            ran.stderr
        );
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}

#[test]
fn filters_choose_what_counts_and_one_that_matches_nothing_is_incomplete() {
    let capture = Capture::named(SKIPPED);
    let code = |options: &[&str]| capture.run("analyze", "all", options).code;
    for shown in [
        ["--alloc", "a45"],
        ["--job", "edge"],
        ["--node", "client-1"],
        ["--namespace", "default"],
        ["--since", "2026-12-25"],
    ] {
        assert_eq!(code(&shown), 1, "{shown:?}");
    }
    assert_eq!(
        [code(&["--until", "2026-12-25T11:39:50Z"]), code(&["--fail-on", "critical"]), code(&["--fail-on", "never"])],
        [0; 3]
    );
    for nothing in [["--alloc", "ffff"], ["--job", "edg"], ["--namespace", "prod"], ["--since", "2027-01-01"]] {
        assert_eq!(code(&nothing), 3, "{nothing:?}");
    }
    for invalid in [
        ["--since", "noon"],
        ["--timezone", "Mars/Olympus"],
        ["--nomad-version", "new"],
        ["--year", "24"],
        ["--threads", "0"],
    ] {
        assert_eq!(code(&invalid), 2, "{invalid:?}");
    }
}
