//! What `collect` writes has no secret of a known shape, and only its owner can read it.

use super::*;

const LEAK: &str = "dial postgres://app:ZQurl@db:5432/x password=ZQpassword token hvs.ZQvaultaaaaaaaaaaaaaaaaaaaaaaaa \
                    from https://bucket.example/a.tgz?X-Amz-Signature=ZQsignature";
const KEY: &str = "-----BEGIN PRIVATE KEY-----\nZQkeyZQkeyZQkeyZQkeyZQkeyZQkey\n-----END PRIVATE KEY-----";

/// A recording of a cluster that puts secrets in every kind of reply.
fn leaky() -> Recording {
    let failed = allocation(json!([
        {"Type": "Terminated", "ExitCode": 1, "Time": i64::MAX / 2, "DisplayMessage": LEAK, "Details": {"exit_message": LEAK}},
    ]));
    let mock = Mock::start(move |request| match request.path.as_str() {
        "agent/monitor" => {
            Some(Reply::monitor(&format!("2023-11-14T22:13:20.000Z [ERROR] client: {LEAK}\n")).kept_open())
        }
        "event/stream" => Some(Reply::frames(&[frame(10, failed.clone())]).kept_open()),
        "allocations" => Some(Reply::json(json!([failed]))),
        "deployments" => Some(Reply::status(400, LEAK)),
        path if path.starts_with("allocation/") => Some(Reply::json(failed.clone())),
        path if path.starts_with("client/fs/logs/") => Some(Reply::status(200, &format!("{LEAK}\n{KEY}\npanic: no\n"))),
        _ => None,
    });
    Recording::of(&mock, &["--duration=1ms", "--task-logs"])
}

fn entries(recording: &Recording) -> impl Iterator<Item = walkdir::DirEntry> {
    walkdir::WalkDir::new(recording.path("")).into_iter().map(Result::unwrap)
}

#[test]
fn no_file_and_no_message_has_a_secret() {
    let recording = leaky();
    let stderr = format!("alloc/{ALLOCATION}/alloc/logs/router.stderr.0");
    for file in ["logs/client-1.log", "events.ndjson", "api/end/allocations.json", "recording.ndjson", &stderr] {
        assert!(recording.text(file).contains("dial postgres://"), "{file} lost the error");
    }
    assert!(recording.text(&stderr).ends_with("panic: no\n"));
    for entry in entries(&recording).filter(|entry| entry.path().is_file()) {
        let text = fs::read_to_string(entry.path()).unwrap();
        assert!(!text.contains("ZQ"), "{}: {text}", entry.path().display());
    }
    recording.assert_exit(3, "dial postgres://");
    assert!(!String::from_utf8_lossy(&recording.output.stderr).contains("ZQ"));
}

#[cfg(unix)]
#[test]
fn only_the_owner_can_read_a_recording() {
    use std::os::unix::fs::PermissionsExt;

    let recording = leaky();
    assert!(recording.path("alloc").exists());
    for entry in entries(&recording) {
        let mode = entry.metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!(mode, if entry.path().is_dir() { 0o700 } else { 0o600 }, "{}", entry.path().display());
    }
}
