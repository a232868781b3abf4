//! `collect` against a mock of Nomad's API. tests/live has the real thing.

mod cluster_shapes;
mod gate;
pub mod mock;
mod secrecy;
mod tls;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use mock::{ALLOCATION, Mock, NODE, Reply, Request, SECRET, TOKEN, allocation, frame, started};
use serde_json::{Value, json};
use tempfile::TempDir;

const PROGRAM: &str = env!("CARGO_BIN_EXE_nforensics");
const BRIEFLY: [&str; 2] = ["--duration", "1ms"];

struct Recording {
    scratch: TempDir,
    output: Output,
}

fn collect_command(mock: &Mock, scratch: &TempDir, arguments: &[&str]) -> Command {
    let mut command = Command::new(PROGRAM);
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("NOMAD_")) {
        command.env_remove(name);
    }
    command.env("NOMAD_ADDR", &mock.address).env("NOMAD_TOKEN", TOKEN).current_dir(scratch);
    command.args(["collect", "-o", "evidence"]).args(arguments);
    command
}

impl Recording {
    fn of(mock: &Mock, arguments: &[&str]) -> Self {
        Self::with(mock, arguments, &[])
    }

    fn with(mock: &Mock, arguments: &[&str], variables: &[(&str, &str)]) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let output = collect_command(mock, &scratch, arguments).envs(variables.iter().copied()).output().unwrap();
        Self { scratch, output }
    }

    fn path(&self, file: &str) -> PathBuf {
        self.scratch.path().join("evidence").join(file)
    }

    fn text(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    fn lines(&self, file: &str) -> Vec<Value> {
        self.text(file).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn entries(&self, kind: &str) -> Vec<Value> {
        self.lines("recording.ndjson").into_iter().filter(|entry| entry["kind"] == kind).collect()
    }

    fn indexes(&self) -> Vec<u64> {
        self.lines("events.ndjson").iter().map(|frame| frame["Index"].as_u64().unwrap()).collect()
    }

    #[track_caller]
    fn assert_exit(&self, code: i32, words: &str) {
        let said = String::from_utf8_lossy(&self.output.stderr);
        assert!(self.output.status.code() == Some(code) && said.contains(words), "{}\n{said}", self.output.status);
    }

    #[track_caller]
    fn assert_one_gap(&self, words: &str) {
        let gaps = self.entries("gap");
        assert!(matches!(&gaps[..], [gap] if gap["message"].as_str().unwrap().contains(words)), "{gaps:?}");
    }
}

/// A cluster whose event stream gives these replies to the connections that follow the access check.
fn streaming(reply: impl Fn(usize) -> Reply + Send + Sync + 'static) -> Mock {
    Mock::start(move |request| (request.path == "event/stream" && request.earlier > 0).then(|| reply(request.earlier)))
}

fn refusing(paths: &'static [&str], status: u16, body: &'static str) -> Mock {
    Mock::start(move |request| paths.contains(&request.path.as_str()).then(|| Reply::status(status, body)))
}

#[test]
fn records_streams_and_snapshots_without_secrets() {
    let mock = Mock::start(|_| None);
    let variables = [("NOMAD_REGION", "global"), ("NOMAD_NAMESPACE", "other"), ("NOMAD_HTTP_AUTH", "ci:pw")];
    let recording = Recording::with(&mock, &BRIEFLY, &variables);
    recording.assert_exit(0, "the recording is complete");

    let kinds: Vec<_> = recording.lines("recording.ndjson").iter().map(|entry| entry["kind"].clone()).collect();
    assert_eq!(kinds, ["start", "agent", "agent", "end"]);
    let client = recording.entries("agent").into_iter().find(|agent| agent["name"] == "client-1").unwrap();
    assert_eq!([&client["log"], &client["node_id"], &client["version"]], ["logs/client-1.log", NODE, "1.11.3"]);
    assert_eq!(recording.lines("events.ndjson"), [frame(10, started())]);
    assert!(recording.text("logs/client-1.log").contains("starting task: driver_cfg=[masked]\n"));
    for moment in ["start", "end"] {
        assert!(recording.text(&format!("api/{moment}/job-versions.json")).contains(r#""PASSWORD":"redacted-"#));
    }
    for file in walkdir::WalkDir::new(recording.path("")).into_iter().flatten().filter(|entry| entry.path().is_file()) {
        let text = fs::read_to_string(file.path()).unwrap();
        assert!(!text.contains(SECRET) && !text.contains(TOKEN), "{}", file.path().display());
    }

    for request in mock.requests() {
        assert!(request.head.starts_with("GET ") && request.has("region=global"), "{request:?}");
        assert!(request.head.contains(TOKEN) && request.head.contains("Basic Y2k6cHc="), "{request:?}");
    }
    let stream = &mock.requests_for("event/stream")[0];
    assert!(["namespace=*", "topic=Node", "topic=Service"].iter().all(|pair| stream.has(pair)), "{stream:?}");
}

#[test]
fn keeps_scalings_drain_messages_and_the_times_of_variables() {
    let mock = Mock::start(|request| {
        let event = json!({"Count": 1, "PreviousCount": 2, "Message": "cpu is low", "Meta": {"k": SECRET}, "Time": 1});
        let drain = json!({"StartedAt": "2023-11-14T22:13:20Z", "Meta": {"message": "disk swap", "k": SECRET}});
        Some(Reply::json(match request.path.as_str() {
            "job/edge/scale" => {
                json!({"JobID": "edge", "JobStopped": false, "TaskGroups": {"lb": {"Events": [event]}}})
            }
            "vars" => json!([{"Namespace": "default", "Path": "shared/db", "Items": {"k": SECRET}}]),
            "nodes" => json!([{"ID": NODE, "Name": "client-1", "Status": "ready", "LastDrain": drain}]),
            _ => return None,
        }))
    });
    let recording = Recording::of(&mock, &[]);
    recording.assert_exit(0, "the snapshot is complete");
    for (file, kept) in [("job-scaling", "cpu is low"), ("vars", "shared/db"), ("nodes", "disk swap")] {
        let text = recording.text(&format!("api/start/{file}.json"));
        assert!(text.contains(kept) && !text.contains(SECRET), "{text}");
    }
    assert!(mock.requests().iter().all(|request| !request.path.starts_with("var/")));

    let denied = Recording::of(&refusing(&["vars"], 403, "Permission denied"), &[]);
    denied.assert_exit(0, r#"variables { path "*" { capabilities = ["list"] } }"#);
    Recording::of(&refusing(&["job/edge/scale"], 403, "Permission denied"), &[]).assert_exit(3, "lacks read-job");
}

#[test]
fn with_nothing_to_wait_for_it_takes_one_snapshot() {
    let mock = Mock::start(|_| None);
    let recording = Recording::of(&mock, &["--namespace", "default"]);
    recording.assert_exit(0, "the snapshot is complete");
    assert_eq!(recording.lines("api/start/allocation-details.json"), [started()]);
    assert!(!recording.path("api/end").exists() && mock.requests_for("event/stream").is_empty());
    assert!(mock.requests_for("allocations").iter().all(|request| request.has("namespace=default")));
    Recording::of(&mock, &["--namespace", "defualt"]).assert_exit(3, "no namespace called defualt");
}

#[test]
fn follows_pages_and_backs_off() {
    let mock = Mock::start(|request| match (request.path.as_str(), request.earlier) {
        ("evaluations", 0) => Some(Reply::status(429, "slow down").header("Retry-After", "0")),
        ("evaluations", 1) => Some(Reply::json(json!([{"ID": "a"}])).header("X-Nomad-NextToken", "7.b")),
        ("evaluations", 2) => Some(Reply::status(500, "No cluster leader")),
        ("evaluations", _) if request.has("next_token=7.b") => Some(Reply::json(json!([{"ID": "b"}]))),
        _ => None,
    });
    let recording = Recording::of(&mock, &[]);
    recording.assert_exit(0, "complete");
    assert_eq!(recording.lines("api/start/evaluations.json"), [json!([{"ID": "a"}]), json!([{"ID": "b"}])]);
}

#[test]
fn a_list_that_fails_is_a_gap_and_costs_no_other() {
    let recording = Recording::of(&refusing(&["deployments"], 400, "bad \x1b[2Jrequest"), &[]);
    recording.assert_exit(3, "lacks some or all deployments: HTTP 400 bad \u{fffd}[2Jrequest");
    assert_eq!(recording.lines("api/start/job-versions.json").len(), 1);
}

#[test]
fn the_token_reaches_no_other_host() {
    let other = Mock::start(|_| None);
    let location = format!("{}/v1/jobs", other.address);
    let mock = Mock::start(move |request| {
        (request.path == "jobs").then(|| Reply::status(307, "").header("Location", &location))
    });
    let proxies = ["HTTP_PROXY", "http_proxy", "ALL_PROXY"].map(|name| (name, other.address.as_str()));
    let recording = Recording::with(&mock, &[], &[&proxies[..], &[("NO_PROXY", ""), ("no_proxy", "")]].concat());
    recording.assert_exit(3, "a redirect");
    assert!(other.requests().is_empty());
}

#[test]
fn a_resumed_stream_that_repeats_its_last_frame_has_no_gap() {
    let mock = streaming(|connection| match connection {
        1 => Reply::frames(&[frame(10, started()), frame(11, started())]),
        _ => Reply::frames(&[frame(11, started()), frame(12, started())]).kept_open(),
    });
    let recording = Recording::of(&mock, &BRIEFLY);
    recording.assert_exit(0, "is complete");
    assert_eq!(recording.indexes(), [10, 11, 12]);
    assert!(mock.requests_for("event/stream")[2].has("index=11"));
}

#[test]
fn a_resumed_stream_that_skips_is_a_gap() {
    let mock = streaming(|connection| match connection {
        1 => Reply::frames(&[frame(10, started())]),
        _ => Reply::frames(&[frame(250, started())]).kept_open(),
    });
    let recording = Recording::of(&mock, &BRIEFLY);
    recording.assert_one_gap("skipped from index 10 to 250");
    assert_eq!(recording.indexes(), [10, 250]);
}

#[test]
fn a_stream_that_never_comes_back_is_a_gap() {
    let mock = streaming(|connection| match connection {
        1 => Reply::frames(&[frame(10, started())]),
        _ => Reply::status(500, "No cluster leader"),
    });
    Recording::of(&mock, &BRIEFLY).assert_one_gap("broke off after index 10");
}

#[test]
fn a_stream_that_stalls_is_a_gap() {
    let mock = Mock::start(|request| {
        let later = json!([{"ID": ALLOCATION, "Namespace": "default", "JobID": "edge", "ModifyIndex": 99}]);
        (request.path == "allocations" && request.earlier > 1).then(|| Reply::json(later))
    });
    Recording::of(&mock, &BRIEFLY).assert_one_gap("got to index 10, but an allocation changed at 99");
}

#[test]
fn a_new_namespace_is_subscribed_to_from_before_it_was_made() {
    let mock = Mock::start(|request| match (request.path.as_str(), request.earlier) {
        ("namespaces", 5..) => Some(Reply::json(json!([{"Name": "late", "CreateIndex": 15}]))),
        ("event/stream", _) => {
            let indexes: &[u64] = if request.has("index=0") { &[10, 20] } else { &[10, 16, 20] };
            Some(Reply::frames(&indexes.iter().map(|index| frame(*index, started())).collect::<Vec<_>>()).kept_open())
        }
        _ => None,
    });
    let recording = Recording::of(&mock, &["--duration", "2s"]);
    recording.assert_exit(0, "is complete");
    assert_eq!(recording.indexes(), [10, 20, 16]);
}

#[test]
fn monitors_that_break_drop_lines_or_do_not_fit_are_gaps() {
    let is_client = |request: &Request| request.has(&format!("node_id={NODE}"));
    let broken = Mock::start(move |request| is_client(request).then(|| Reply::monitor("a line\n")));
    Recording::of(&broken, &BRIEFLY).assert_one_gap("the log of client-1 broke off");
    let dropped = "[WARN] Monitor dropped 7 logs during monitor request\n";
    let lossy = Mock::start(move |request| is_client(request).then(|| Reply::monitor(dropped).kept_open()));
    Recording::of(&lossy, &BRIEFLY).assert_one_gap("the log of client-1 lost lines");
    let capped = Recording::of(&Mock::start(|_| None), &["--duration=1ms", "--max-agents=1"]);
    capped.assert_one_gap("left out: client-1");
    let own = json!({"stats": {"client": {"node_id": NODE}}});
    let client = Mock::start(move |request| (request.path == "agent/self").then(|| Reply::json(own.clone())));
    Recording::of(&client, &BRIEFLY).assert_one_gap("left out: server.global");
}

#[test]
fn a_missing_capability_is_named_and_the_rest_is_recorded() {
    let recording = Recording::of(&refusing(&["agent/self", "agent/monitor"], 403, "Permission denied"), &BRIEFLY);
    recording.assert_exit(
        3,
        r#"lacks agent:read, so agent logs are not recorded. Add this to its ACL policy: agent { policy = "read" }"#,
    );
    assert_eq!(recording.entries("denial")[0]["capability"], "agent:read");
    assert_eq!(recording.indexes(), [10]);
}

#[test]
fn a_stream_refused_in_any_of_nomads_ways_falls_back_to_the_readable_namespaces() {
    for (status, body) in [(403, "Permission denied"), (500, "Permission denied"), (200, "")] {
        let mock = Mock::start(move |request| {
            (request.path == "event/stream" && request.has("namespace=*")).then(|| Reply::status(status, body))
        });
        let recording = Recording::of(&mock, &BRIEFLY);
        recording.assert_exit(3, r#"namespace "*" { capabilities = ["read-job"] }"#);
        assert!(recording.indexes().contains(&10) && recording.entries("gap").is_empty());
    }
}

#[test]
fn task_logs_are_bounded_tails_of_failed_tasks_and_only_on_request() {
    let mock = Mock::start(|request| match request.path.as_str() {
        "allocations" => {
            Some(Reply::json(json!([allocation(json!([{"Type": "Terminated", "ExitCode": 3, "Time": 7}]))])))
        }
        path if path.starts_with("client/fs/logs/") => Some(Reply::status(200, &"panic: no\n".repeat(9000))),
        _ => None,
    });
    let tail = Recording::of(&mock, &["--task-logs"]).text(&format!("alloc/{ALLOCATION}/alloc/logs/router.stderr.0"));
    assert!(tail.starts_with("panic: no\n") && tail.len() <= 16 * 1024);
    assert!(!Recording::of(&mock, &[]).path("alloc").exists());
    assert!(!Recording::of(&Mock::start(|_| None), &["--task-logs"]).path("alloc").exists());
}

#[test]
fn bad_settings_and_a_used_folder_are_refused() {
    let mock = Mock::start(|_| None);
    let https = mock.address.replace("http:", "https:");
    for (variables, words) in [
        ([("NOMAD_ADDR", "127.0.0.1"), ("NOMAD_REGION", "")], "cannot use NOMAD_ADDR"),
        ([("NOMAD_ADDR", &https), ("NOMAD_CACERT", "no-such.pem")], "cannot use NOMAD_CACERT: no-such.pem"),
        ([("NOMAD_ADDR", &https), ("NOMAD_CLIENT_CERT", "a.pem")], "cannot use NOMAD_CLIENT_KEY"),
    ] {
        Recording::with(&mock, &[], &variables).assert_exit(2, words);
    }
    let mut recording = Recording::of(&mock, &[]);
    let before = recording.text("recording.ndjson");
    recording.output = collect_command(&mock, &recording.scratch, &[]).output().unwrap();
    recording.assert_exit(2, "already exists");
    assert_eq!(recording.text("recording.ndjson"), before);
}

#[cfg(unix)]
mod with_a_command {
    use super::*;

    fn running(mock: &Mock, script: &str) -> Recording {
        Recording::of(mock, &["--", "sh", "-c", script])
    }

    #[test]
    fn it_starts_once_the_streams_answer_and_its_exit_code_is_passed_on() {
        let script = "grep -c '\"agent\"' evidence/recording.ndjson; ls evidence/api; exit 7";
        let recording = running(&Mock::start(|_| None), script);
        recording.assert_exit(7, "is complete");
        assert_eq!(String::from_utf8_lossy(&recording.output.stdout), "2\nstart\n");
    }

    #[test]
    fn it_is_not_started_if_nothing_can_be_recorded() {
        for (status, words) in [(403, "nothing could be recorded"), (404, "cannot reach Nomad")] {
            let recording = running(&Mock::start(move |_| Some(Reply::status(status, ""))), "echo ran");
            recording.assert_exit(2, words);
            assert!(recording.output.stdout.is_empty() && !recording.path("recording.ndjson").exists());
        }
    }

    #[test]
    fn one_that_cannot_start_is_a_gap() {
        let recording = Recording::of(&Mock::start(|_| None), &["--", "./no-such-tests"]);
        recording.assert_exit(127, "./no-such-tests was not started");
        recording.assert_one_gap("was not started");
    }

    #[test]
    fn one_that_outlasts_the_duration_is_waited_for_and_is_a_gap() {
        let script = "until grep -q '\"end\"' evidence/recording.ndjson; do sleep 0.1; done; exit 4";
        let recording = Recording::of(&Mock::start(|_| None), &["--duration=1ms", "--", "sh", "-c", script]);
        recording.assert_exit(4, "incomplete");
        recording.assert_one_gap("still running");
    }

    #[test]
    fn a_signal_is_handed_on_and_the_recording_is_finished() {
        let recording = running(&Mock::start(|_| None), "kill -TERM $PPID; exec sleep 600");
        recording.assert_exit(143, "the recording is");
        assert!(recording.path("api/end/jobs.json").exists() && recording.entries("end").len() == 1);
    }

    #[test]
    fn a_file_that_cannot_be_written_is_a_gap() {
        let recording = running(&Mock::start(|_| None), "touch evidence/api/end");
        recording.assert_exit(0, "gap: cannot write api/end/allocations.json");
    }
}
