//! At its default, each limit is met within 1 GB and 20 s. No failure to write leaves half a file.

#![cfg(target_os = "linux")]

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

use crate::common::{Capture, PROGRAM, gzip, items};

/// The address space, and the processor's time: that does not grow on a busy machine.
const CAP: &str = "ulimit -v 976562; ulimit -t 20";
const WARNING: &str = "2025-02-04T08:30:11.204Z [WARN]  client: ";
const MIB: usize = 1 << 20;

fn run_under(limits: &str, folder: &Path, arguments: &[&str]) -> Output {
    let script = format!("ulimit -c 0; {limits}; exec \"$@\"");
    Command::new("sh").args(["-c", &script, "sh", PROGRAM]).args(arguments).current_dir(folder).output().unwrap()
}

fn report_under_cap(bytes: &[u8]) -> (Option<i32>, Value) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("large"), bytes).unwrap();
    let ran = run_under(CAP, folder.path(), &["analyze", "large", "--format=json", "--threads=2"]);
    let said = String::from_utf8_lossy(&ran.stderr);
    (ran.status.code(), serde_json::from_slice(&ran.stdout).unwrap_or_else(|_| panic!("{}: {said}", ran.status)))
}

fn has_note(report: &Value, words: &str) -> bool {
    items(&report["notes"]).any(|note| note["message"].as_str().unwrap().contains(words))
}

fn assert_refused(bytes: &[u8], words: &str) {
    let (code, report) = report_under_cap(bytes);
    assert!(code == Some(3) && has_note(&report, words), "{code:?}: {}", report["notes"]);
}

#[test]
fn a_record_too_large() {
    let filler = "x".repeat(65 * MIB);
    assert_refused(format!("{WARNING}{filler}\n").as_bytes(), "--max-record");
    assert_refused(format!(r#"[{{"ID":"a","TaskStates":{{}},"Name":"{filler}"}}]"#).as_bytes(), "--max-record");
}

#[test]
fn a_job_file_with_too_many_blocks() {
    assert_refused(format!("job \"a\" {{\n{}}}\n", "group \"g\" {}\n".repeat(5000)).as_bytes(), "--max-record");
}

#[test]
fn nesting_too_deep() {
    let (open, close) = ("[".repeat(MIB), "]".repeat(MIB));
    assert_refused(format!(r#"{{"ID":"a","TaskStates":{open}{close}}}"#).as_bytes(), "--max-nesting");
    assert_refused(format!("job \"a\" {{\n x = {open}{close}\n}}\n").as_bytes(), "--max-nesting");
    assert_refused(format!("job \"a\" {{\n{}", "b {\n".repeat(10_000)).as_bytes(), "--max-nesting");
}

#[test]
fn archives_too_deep() {
    assert_refused(&(0..100).fold(b"text".to_vec(), |bytes, _| gzip(&bytes)), "--max-archive-depth");
}

#[test]
fn an_archive_that_expands_too_far() {
    assert_refused(&gzip(&vec![b'x'; 4 * MIB]).repeat(2500), "--max-expanded");
}

#[test]
fn of_a_long_log_line_the_start_is_read() {
    let (_, report) = report_under_cap(format!("{WARNING}cannot frob {}\n", "x".repeat(20 * MIB)).as_bytes());
    assert!(report["unexplained"][0]["template"].as_str().unwrap().starts_with("client: cannot frob xxx"));
}

#[test]
fn like_warnings_past_the_limit_are_counted() {
    let line = |number| format!("{WARNING}cannot frob: try={number}\n");
    let (_, report) = report_under_cap(String::from_iter((0..20_000).map(line)).as_bytes());
    assert_eq!(report["unexplained"][0]["count"], 20_000);
}

#[test]
fn too_many_different_warnings() {
    // Lines about different allocations are kept apart. Nomad's own notice of a collection needs no diagnosis.
    let line = |number| {
        format!("2025-02-04T08:30:11.204Z [INFO]  client.gc: garbage collecting allocation: alloc_id={number:08x}\n")
    };
    let (_, report) = report_under_cap(String::from_iter((0..102_000).map(line)).as_bytes());
    assert!(has_note(&report, "from line 100021 on, 1980 were only counted"), "{}", report["notes"]);
}

/// A file size limit fails a write as a full disk does. If its signal is not ignored, it kills the program in mid-write.
#[test]
fn a_full_disk_or_a_kill_leaves_the_earlier_file_whole() {
    let evidence = Capture::named("delay-on-restart@1.11.3").input;
    let evidence = evidence.to_str().unwrap();
    let commands: [&[&str]; 6] = [
        &["analyze"],
        &["analyze", "--format=json"],
        &["timeline", "--format=html"],
        &["diff", "--format=html", evidence],
        &["extract"],
        &["bundle"],
    ];
    for command in commands {
        let folder = tempfile::tempdir().unwrap();
        let (out, arguments) = (folder.path().join("out"), [command, &[evidence, "-o", "out"]].concat());
        fs::write(&out, "earlier").unwrap();

        let full = run_under("trap '' XFSZ; ulimit -f 1", folder.path(), &arguments);
        let said = String::from_utf8_lossy(&full.stderr);
        assert!(full.status.code() == Some(2) && said.contains("File too large"), "{command:?}: {said}");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1, "{command:?}");

        assert_eq!(run_under("ulimit -f 1", folder.path(), &arguments).status.code(), None, "{command:?}");
        assert_eq!(fs::read_to_string(out).unwrap(), "earlier", "{command:?}");
    }
}
