//! Causes and unexplained lines, in every format and in bundles.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::bundle::members;
use crate::common::{Capture, items, run};

const FORMATS: [&str; 7] = ["text", "json", "jsonl", "markdown", "html", "junit", "github"];

const OWN_ROW: &str = r#"
[[cause]]
id = "ledger-locked"
component = "app"
summary = "The ledger is locked"
severity = "error"
scope = "node"
why = "Nothing can be booked."
action = "Run `ledger unlock` on db.acme.com."
links = ["javascript:alert(1)", "https://wiki.acme.com/ledger"]
match = [{ all = ["ledger is held by"] }]
samples = ['2024-06-11T09:00:00.000Z [ERROR] client: sync failed: error="ledger is held by 7"']
near_misses = ['2024-06-11T09:00:00.000Z [ERROR] client: sync failed: error="ledger is empty"']
"#;

/// A task that cannot pull its image, an error that only `own.toml` knows, and a warning that nothing knows.
fn evidence() -> tempfile::TempDir {
    let event = |second: u32, kind: &str, message: &str| {
        format!(
            "2024-06-11T09:00:{second:02}.000Z [INFO]  client.alloc_runner.task_runner: Task event: \
             alloc_id=a4532ff1-52d4-0b6f-e813-a94f20c6d7b1 task=web type=\"{kind}\" msg=\"{message}\" failed={}\n",
            kind == "Not Restarting"
        )
    };
    let line = |second: u32, rest: &str| format!("2024-06-11T09:00:{second:02}.000Z {rest}\n");
    let log = [
        event(0, "Received", "Task received by client"),
        event(1, "Driver Failure", "Failed to pull `shop:4.2`: manifest for shop:4.2 not found: manifest unknown"),
        event(2, "Not Restarting", "Error was unrecoverable"),
        line(3, "[ERROR] client: sync failed: error=\"ledger is held by 10.9.8.7 with password=hunter2\""),
        line(4, "[WARN]  client: frobnicator is wobbly <b> @bob token=hunter2 near db.acme.com"),
        line(5, "[WARN]  client: frobnicator is wobbly <b> @bob token=hunter2 near db.acme.com"),
    ];
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("client.log"), log.concat()).unwrap();
    fs::write(folder.path().join("own.toml"), OWN_ROW).unwrap();
    folder
}

fn report(folder: &Path, format: &str, options: &[&str]) -> String {
    let ran = run(folder, &[&["analyze", "client.log", "--catalog", "own.toml", "--format", format], options].concat());
    assert_eq!(ran.code, 1, "{}", ran.stderr);
    Vec::from_iter(ran.stdout.split_whitespace()).join(" ")
}

#[test]
fn every_format_has_each_cause_and_what_is_unexplained() {
    let folder = evidence();
    let json: Value = serde_json::from_str(&report(folder.path(), "json", &[])).unwrap();
    let of_pull = items(&json["findings"]).find(|finding| finding["rule"] == "task-start-failure").unwrap();
    let of_pull = ["id", "summary", "action", "confidence"].map(|key| of_pull["causes"][0][key].as_str().unwrap());
    assert_eq!(of_pull[0], "docker-image-not-found");
    let others =
        ["manifest unknown", "The ledger is locked", "ledger is held by", "ledger unlock", "frobnicator is wobbly"];
    for format in FORMATS {
        let report = report(folder.path(), format, &[]);
        for words in of_pull.iter().chain(&others) {
            assert!(report.contains(words), "{format} lacks {words:?}: {report}");
        }
        assert!(
            format.starts_with("json") || report.contains("2 warnings in the logs have no known cause"),
            "{format}"
        );
        assert!(format.starts_with("json") || !report.contains("javascript:"), "{format}");
        assert!(!report.contains("hunter2"), "{format}");
    }
    assert!(report(folder.path(), "html", &[]).contains("wobbly &#60;b&#62;"));
}

#[test]
fn redaction_reaches_them_in_every_format() {
    let folder = evidence();
    for format in FORMATS {
        let report = report(folder.path(), format, &["--redact=names"]);
        assert!(["acme", "10.9.8.7", "shop:4.2"].iter().all(|word| !report.contains(word)), "{format}: {report}");
    }
}

#[test]
fn a_cause_of_several_incidents_is_told_once() {
    let actions = |text: &str| ["Push the image", "ledger unlock"].map(|action| text.matches(action).count());
    let (summary, proofs) = (report(evidence().path(), "text", &[]), report(evidence().path(), "text", &["--verbose"]));
    assert_eq!(actions(&summary), [1, 1], "{summary}");
    assert!(proofs.contains("cause as above"), "{proofs}");
    assert_eq!(actions(&proofs), [2, 2], "once for the problem, and once for its incidents: {proofs}");
}

#[test]
fn a_healthy_cluster_has_no_such_section() {
    for format in ["text", "markdown", "junit", "github"] {
        let report = Capture::named("rolling-clean@0.8.4").run("analyze", "api", &["--format", format]).stdout;
        assert!(report.to_lowercase().contains("gate") && !report.contains("known cause"), "{format}: {report}");
    }
}

#[test]
fn reports_that_quote_errors_are_no_evidence() {
    let folder = evidence();
    fs::create_dir(folder.path().join("out")).unwrap();
    let save = |name: &str, arguments: &[&str]| {
        fs::write(folder.path().join("out").join(name), run(folder.path(), arguments).stdout).unwrap();
    };
    FORMATS.iter().for_each(|format| save(format, &["analyze", "client.log", "--format", format]));
    save("timeline", &["timeline", "client.log"]);
    let warnings = fs::read_to_string(folder.path().join("client.log")).unwrap();
    fs::write(folder.path().join("warning.log"), warnings.lines().last().unwrap()).unwrap();
    save("only-unexplained", &["analyze", "warning.log", "--allow-unchecked", "all"]);
    let ran = run(folder.path(), &["analyze", "out"]);
    assert!(ran.code == 2 && ran.stderr.contains("no Nomad evidence"), "{}{}", ran.stdout, ran.stderr);
}

#[test]
fn a_bundle_keeps_the_causes_and_names_the_rows_that_it_needs() {
    let folder = evidence();
    let made = run(folder.path(), &["bundle", "client.log", "--catalog", "own.toml", "-o", "ticket.zip"]);
    assert_eq!(made.code, 0, "{}", made.stderr);
    let markdown = &members(&folder.path().join("ticket.zip"))["analysis.md"];
    assert!(markdown.contains("docker-image-not-found") && markdown.contains("ledger-locked"), "{markdown}");
    let notes = |options: &[&str]| {
        let report = run(folder.path(), &[&["analyze", "ticket.zip", "--format", "json"], options].concat()).json();
        Vec::from_iter(items(&report["notes"]).filter(|note| note["incomplete"] == true).map(Value::to_string)).concat()
    };
    assert!(notes(&[]).contains("ledger-locked") && !notes(&["--catalog", "own.toml"]).contains("ledger-locked"));

    let blind =
        run(folder.path(), &["bundle", "client.log", "--redact-pattern", "manifest.*unknown", "-o", "other.zip"]);
    assert!(blind.code == 2 && blind.stderr.contains("lost: the cause docker-image-not-found"), "{}", blind.stderr);
}
