//! Causes: the recordings of `fixtures/causes`, the pastes, and errors that no row knows.

mod own;
mod passing;

use std::fs;
use std::path::Path;

use rayon::prelude::*;
use serde_json::Value;

use crate::common::{items, of_paste, run};

/// Naming one of these without reason sends the reader to the wrong team.
const DISTINCT: [&str; 11] =
    ["docker", "vault", "consul", "cni", "volume", "artifact", "tls", "acl", "raft", "gossip", "disk"];

const ALLOC: &str = "4c9d20e1-77aa-3b10-52fe-0d6a91c3e8b2";

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not text: {value}"))
}

fn alarms(report: &Value) -> Vec<&Value> {
    items(&report["findings"]).filter(|finding| finding["severity"] != "info").collect()
}

fn rules(report: &Value) -> Vec<&str> {
    alarms(report).into_iter().map(|finding| text(&finding["rule"])).collect()
}

/// The first cause of a paste's only alarm.
fn only_cause(paste: &str) -> Value {
    let report = of_paste("analyze", paste, &[]);
    assert_eq!(alarms(&report).len(), 1, "{paste}\n{:#}", report["findings"]);
    alarms(&report)[0]["causes"][0].clone()
}

/// A log line, so many seconds after nine o'clock.
fn line(seconds: u32, rest: &str) -> String {
    format!("2024-06-11T{:02}:{:02}:{:02}.000Z {rest}\n", 9 + seconds / 3600, seconds / 60 % 60, seconds % 60)
}

fn event(seconds: u32, kind: &str, message: &str) -> String {
    let fields = format!("alloc_id={ALLOC} task=web type={kind:?} msg={message:?} failed=false");
    line(seconds, &format!("[INFO]  client.alloc_runner.task_runner: Task event: {fields}"))
}

fn cites_truly(folder: &Path, evidence: &Value) -> bool {
    let file = fs::File::open(folder.join(text(&evidence["path"]))).unwrap();
    let content = if text(&evidence["path"]).ends_with(".gz") {
        std::io::read_to_string(flate2::read::MultiGzDecoder::new(file))
    } else {
        std::io::read_to_string(file)
    };
    let excerpt = text(&evidence["excerpt"]).lines().next().unwrap_or("").trim();
    let at = evidence["line"].as_u64().unwrap() as usize - 1;
    excerpt.len() >= 5 && content.unwrap().split('\n').nth(at).is_some_and(|line| line.contains(excerpt))
}

fn faults_of(folder: &Path, label: &Value, paths: &[&str]) -> Vec<String> {
    // A fault of an agent needs no job.
    let paths: Vec<_> = paths.iter().copied().filter(|path| folder.join(path).exists()).collect();
    let report = run(folder, &[&["analyze", "--format", "json"], &paths[..]].concat()).json();
    if label.is_null() {
        let unexplained = items(&report["unexplained"]).map(|lines| format!("unexplained: {}", lines["template"]));
        return rules(&report).iter().map(|rule| format!("false alarm: {rule}")).chain(unexplained).collect();
    }
    let lists = |key: &str, cause: &Value| items(&label[key]).any(|component| *component == cause["component"]);
    let firsts: Vec<_> =
        alarms(&report).iter().map(|finding| &finding["causes"][0]).filter(|it| !it.is_null()).collect();
    let is_right = |cause: &&Value| {
        let said = format!("{} {}", text(&cause["summary"]), text(&cause["quote"])).to_lowercase();
        lists("component", cause)
            && items(&label["words"]).any(|words| said.contains(text(words)))
            && !text(&cause["action"]).is_empty()
            && items(&cause["evidence"]).count() > 0
            && items(&cause["evidence"]).all(|evidence| cites_truly(folder, evidence))
    };
    let is_wrong = |cause: &&&Value| {
        DISTINCT.contains(&text(&cause["component"])) && !lists("component", cause) && !lists("beside", cause)
    };
    let wrong = firsts.iter().filter(is_wrong).map(|cause| format!("wrong blame: {}", cause["id"]));
    wrong.chain((!firsts.iter().any(is_right)).then(|| format!("not named: {}", label["summary"]))).collect()
}

#[test]
fn every_recording_gets_the_cause_of_its_label_and_a_sound_one_is_quiet() {
    let captures: Vec<_> = fs::read_dir("fixtures/causes").unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(captures.len() >= 20);
    let faults = captures.par_iter().flat_map_iter(|capture| {
        let labels: Value = serde_json::from_slice(&fs::read(capture.join("expect.json")).unwrap()).unwrap();
        let label = &labels["cause"];
        let views = [("all", &["."][..]), ("logs", &["logs", "jobs"])].into_iter();
        let views = views.filter(|(view, _)| label.is_null() || items(&label["views"]).any(|listed| listed == view));
        let faults = views.flat_map(|(view, paths)| {
            let faults = faults_of(&capture.join("input"), label, paths).into_iter();
            faults.map(move |fault| format!("{} {view}: {fault}", capture.display()))
        });
        Vec::from_iter(faults)
    });
    let faults: Vec<_> = faults.collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_paste_gets_its_cause() {
    for (paste, component, words) in [
        ("agent-errors-pass-gate", "tls", "certificate has expired"),
        ("bare-task-event", "docker", "manifest unknown"),
        ("cause-cut-from-long-error", "volume", "wrong fs type, bad option, bad superblock"),
        ("cli-error-line", "tls", "not 127.0.0.1"),
        ("envoy-stderr-dropped", "consul", "403 (ACL not found)"),
        ("hard-wrapped-log-line", "artifact", "403"),
        ("job-plan-output", "scheduler", "memory"),
        ("node-driver-unhealthy", "docker", "Failed to connect to docker daemon"),
        ("old-levant-failure", "docker", "no such image"),
        ("placement-masked-count", "scheduler", "disk"),
        ("placement-without-monitor-header", "scheduler", "8443"),
        ("template-view-warning", "vault", "permission denied"),
        ("ui-evaluation-json", "scheduler", "memory"),
        ("unclosed-error-quote", "consul", "403 (ACL not found)"),
        ("wrapped-panic-trace", "raft", "log not found"),
    ] {
        let cause = only_cause(&fs::read_to_string(format!("fixtures/pastes/{paste}.txt")).unwrap());
        assert_eq!(cause["component"], component, "{paste}: {cause:#}");
        assert!(text(&cause["quote"]).contains(words), "{paste}: {cause:#}");
    }
}

#[test]
fn an_error_that_no_row_knows_gets_its_component_and_kind_from_its_chain() {
    let wrappers = "the frobnicator gave up after several tries: ".repeat(12);
    for (error, component, says) in [
        (r#"prestart hook "frob" failed: vault: could not frob: remote said Forbidden"#, "vault", "access was denied"),
        (r#"prestart hook "frob" failed: Get "http://127.0.0.1:8500/frob": i/o timeout"#, "consul", "no answer came"),
        (r#"prestart hook "csi_hook" failed: frob /srv/vault: no such frob"#, "volume", "was not found"),
        (r#"prestart hook "frob" failed: docker daemon could not frob: disk full"#, "disk", "a disk is full"),
        (
            r#"prestart hook "frob" failed: lookup frob.internal: server misbehaving"#,
            "network",
            "could not be resolved",
        ),
        (&format!("prestart hook \"frob\" failed: {wrappers}x509: frobbed badly"), "tls", "certificate"),
    ] {
        let cause = only_cause(&event(0, "Task hook failed", error));
        assert_eq!((text(&cause["component"]), text(&cause["confidence"])), (component, "likely"), "{cause:#}");
        assert!(text(&cause["summary"]).contains(says), "{cause:#}");
        let quote = text(&cause["quote"]);
        assert!(error.ends_with(quote) && (20..=200).contains(&quote.len()), "{cause:#}");
    }
}

#[test]
fn an_agent_that_does_not_start_is_a_finding_whatever_its_error() {
    let report = of_paste("analyze", "==> Starting Nomad agent...\n==> Error starting agent: the frob is askew\n", &[]);
    assert_eq!(rules(&report), ["error-unknown"]);
    assert_eq!(report["findings"][0]["severity"], "error");
    assert!(text(&report["findings"][0]["causes"][0]["quote"]).contains("the frob is askew"));
}

#[test]
fn a_tasks_output_explains_only_its_crash_and_is_not_quoted_beyond_the_rows_own_words() {
    let analyze = |exit_code: u8, options: &[&str]| {
        let folder = tempfile::tempdir().unwrap();
        let log = [
            event(0, "Received", "Task received by client"),
            event(1, "Started", "Task started by client"),
            event(2, "Terminated", &format!("Exit Code: {exit_code}")),
            if exit_code == 0 {
                String::new()
            } else {
                event(2, "Not Restarting", "Policy allows no restarts").replace("=false", "=true")
            },
        ];
        fs::write(folder.path().join("client.log"), log.concat()).unwrap();
        let stderr = "starting\n\nhunter2 listen tcp :80: bind: address already in use\n";
        fs::write(folder.path().join("4c9d20e1-web.stderr.txt"), stderr).unwrap();
        run(folder.path(), &[&["analyze", ".", "--format", "json"], options].concat()).json()
    };
    let report = analyze(1, &[]);
    let cause = &alarms(&report)[0]["causes"][0];
    assert_eq!((text(&cause["id"]), text(&cause["quote"])), ("app-port-in-use", "address already in use"));
    assert_eq!(cause["evidence"][0]["line"], 3);
    assert!(!report.to_string().contains("hunter2"));
    assert!(text(&alarms(&analyze(1, &["--task-logs"]))[0]["causes"][0]["quote"]).starts_with("hunter2 listen"));
    assert_eq!(rules(&analyze(0, &[])), Vec::<&str>::new());
}

#[test]
fn many_hits_are_one_finding_for_each_node() {
    let of_node = |node: &str, from: u32| {
        let error = "[ERROR] client: error persisting state: error=\"write /data/state.db: no space left on device\"";
        String::from_iter((from..from + 500).map(|at| format!("Jun 11 09:00:00 {node} nomad[7]: {}", line(at, error))))
    };
    let report = of_paste("analyze", &(of_node("node-a", 0) + &of_node("node-b", 600)), &[]);
    let found =
        alarms(&report).into_iter().map(|it| (text(&it["rule"]), text(&it["node_name"]), it["occurrences"].as_u64()));
    assert_eq!(Vec::from_iter(found), [("disk-full", "node-a", Some(500)), ("disk-full", "node-b", Some(500))]);
}

#[test]
fn unexplained_lines_are_grouped_and_counted_and_fail_nothing() {
    let frob = |at: u32| line(at, &format!("[ERROR] client: failed to frob {at:08}-77aa: error=\"askew by {at}ms\""));
    let log = String::from_iter((0..300).map(frob)) + &line(301, "[WARN]  client: failed to frob 4c9d20e1: error=bent");
    let report = of_paste("analyze", &log, &[]);
    assert_eq!(report["findings"], serde_json::json!([]));
    let lines =
        items(&report["unexplained"]).map(|it| (text(&it["template"]), text(&it["level"]), it["count"].as_u64()));
    assert_eq!(
        Vec::from_iter(lines),
        [
            ("client: failed to frob <id>: askew by <n>", "error", Some(300)),
            ("client: failed to frob <id>: bent", "warning", Some(1))
        ]
    );
}

#[test]
fn a_secret_is_masked_before_a_quote_or_a_template_loses_the_words_that_mark_it() {
    let error = format!("{}password=hunter2x9 connection refused", "could not frob the thing: ".repeat(20));
    let log = event(0, "Task hook failed", &error) + &line(1, "[WARN]  client: odd: error=\"password=hunterzzz\"");
    let report = of_paste("analyze", &log, &[]);
    assert_eq!(items(&report["unexplained"]).count(), 1);
    assert!(text(&report["findings"][0]["causes"][0]["quote"]).ends_with("connection refused"));
    assert!(!report.to_string().contains("hunter"));
}

#[test]
fn a_kill_for_memory_is_no_fault_of_the_tasks_program() {
    for (exit, id) in
        [("Exit Code: 137, Exit Message: \"OOM Killed\"", "limits-task-oom"), ("Exit Code: 137", "limits-task-killed")]
    {
        let cause = only_cause(&(event(0, "Started", "Task started by client") + &event(9, "Terminated", exit)));
        assert_eq!(cause["id"], id);
    }
}

#[test]
fn a_flood_of_unlike_lines_is_counted_past_a_limit_and_hides_no_new_error() {
    let word =
        |number: u32| String::from_iter((0..4).map(|place| char::from(b'g' + (number / 20_u32.pow(place) % 20) as u8)));
    let flood = (0..100_100).map(|number| line(0, &format!("[WARN]  client: x {}", word(number))));
    let log = String::from_iter(flood)
        + &line(1, "[ERROR] client: error persisting state: error=\"no space left on device\"");
    let contents = nforensics_parsers::read::read_all(log.as_bytes(), Default::default());
    assert_eq!(contents.tally.flaws[&nforensics_parsers::gather::Flaw::TooManyWarnings].count, 80);
    assert!(contents.observations.iter().last().unwrap().cite.excerpt().contains("no space left"));
}
