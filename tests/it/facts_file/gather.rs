//! `gather` against a stand-in for Nomad. `tests/live/fleet.py` runs it against real ones.

use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{DELAY, facts_of};
use crate::collect::mock::{Mock, Reply, Request};
use crate::common::{PROGRAM, items, run};

/// The name of each client, its status, and that of its allocation.
const CLIENTS: [(&str, &str, Option<&str>); 9] = [
    ("slow", "ready", Some("running")),
    ("torn", "ready", Some("running")),
    ("stuck", "ready", Some("running")),
    ("denied", "ready", Some("running")),
    ("failed", "ready", Some("failed")),
    ("collected", "ready", Some("complete")),
    ("down", "down", None),
    ("unplaced", "ready", None),
    ("elsewhere", "ready", None),
];

fn cluster(request: &Request, facts: &[u8]) -> Option<Reply> {
    let node = |(name, status, _)| json!({"ID": name, "Name": "n", "Status": status, "Datacenter": if name == "elsewhere" { "us" } else { "eu-1" }});
    let allocation = |(name, _, status): (&str, _, Option<&str>)| {
        let tasks = json!({"extract": {"Failed": name == "failed"}});
        Some(json!({"ID": name, "NodeID": name, "JobVersion": 1, "ClientStatus": status?, "TaskStates": tasks}))
    };
    let of_earlier_run = json!({"ID": "slow", "NodeID": "unplaced", "JobVersion": 0, "ClientStatus": "complete"});
    Some(match request.path.as_str() {
        "job/nforensics-extract" => Reply::json(json!({"Version": 1, "Datacenters": ["eu-*"]})),
        "job/nforensics-extract/evaluations" => Reply::json(json!([{"Status": "complete"}])),
        "job/nforensics-extract/allocations" => {
            Reply::json(CLIENTS.into_iter().filter_map(allocation).chain([of_earlier_run]).collect())
        }
        "nodes" => Reply::json(CLIENTS.into_iter().map(node).collect()),
        "client/fs/cat/slow" if request.earlier == 0 => {
            Reply::status(500, "stat host.facts: no such file or directory")
        }
        "client/fs/cat/torn" if request.earlier == 0 => Reply::bytes(&facts[..facts.len() / 2]),
        "client/fs/cat/slow" | "client/fs/cat/torn" => Reply::bytes(facts),
        "client/fs/cat/denied" => Reply::status(403, "Permission denied"),
        "client/fs/cat/failed" if request.head.contains("stderr") => Reply::status(200, "sh: nforensics: not found\n"),
        _ => return None,
    })
}

fn gather(mock: &Mock, folder: &TempDir, options: &[&str]) -> (Option<i32>, String) {
    let mut command = Command::new(PROGRAM);
    command.args(["gather", "-o", "fleet"]).args(options).current_dir(folder);
    let output = command.env_clear().env("NOMAD_ADDR", &mock.address).output().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn every_client_delivers_or_is_named_in_the_report() {
    let (facts, folder) = (facts_of(DELAY, &["logs"]), TempDir::new().unwrap());
    let mock = Mock::start(move |request| cluster(request, &facts));
    let (code, said) = gather(&mock, &folder, &["--timeout=3s"]);
    assert!(code == Some(3) && said.contains("2 of 8 clients delivered") && said.contains("left out 1"), "{said}");

    let ran = run(folder.path(), &["analyze", "fleet", "--format=json"]);
    let report = ran.json();
    let with_client =
        |note: &Value| [&note["inputs"][0], &note["message"]].map(|text| text.as_str().unwrap()).join(": ");
    let mut named: Vec<_> = items(&report["notes"]).map(with_client).collect();
    named.sort();
    assert_eq!(
        named,
        [
            "n-collecte: did not deliver its facts: allocation collecte has ended, and its file is not there",
            "n-denied: did not deliver its facts: the token lacks read-fs",
            "n-down: did not deliver its facts: the node is down",
            "n-failed: did not deliver its facts: allocation failed failed: sh: nforensics: not found",
            "n-stuck: did not deliver its facts in time: allocation stuck has not finished extracting",
            "n-unplaced: did not deliver its facts: the job was not placed on it. Check its raw_exec driver and its free resources",
        ]
    );
    assert_eq!((ran.code, items(&report["inputs"]).count()), (3, 4));
    let redacted = run(folder.path(), &["analyze", "fleet", "--format=json", "--redact=names"]).stdout;
    assert!(redacted.contains("did not deliver") && !redacted.contains("n-down"));
    assert!(gather(&mock, &folder, &[]).1.contains("already exists"));
}

#[test]
fn without_the_job_nothing_is_written() {
    let (mock, folder) = (Mock::start(|_| None), TempDir::new().unwrap());
    let (code, said) = gather(&mock, &folder, &["--job=other"]);
    assert!(code == Some(2) && said.contains("there is no job \"other\""), "{said}");
    assert!(!folder.path().join("fleet").exists());
}
