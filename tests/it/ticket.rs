//! What a bundle gives a Nomad maintainer: every line about the job, its whole policies, and a bug report.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

use crate::bundle::members;
use crate::common::{items, run};

const EVALUATION: &str = "9a39e7f8-bb7d-c2e0-39d2-d9dbb593068e";
const PROOF: [&str; 3] = [EVALUATION, " g_ignore=1 ", " g_reschedule_later=0"];

fn incident() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/incidents/why@1.11.3/input")
}

struct Ticket {
    folder: TempDir,
    members: BTreeMap<String, String>,
    stderr: String,
}

fn ticket(evidence: &Path, arguments: &[&str]) -> Ticket {
    let folder = tempfile::tempdir().unwrap();
    let zip = folder.path().join("ticket.zip");
    let ran = run(evidence, &[&["bundle", "-o", zip.to_str().unwrap()], arguments].concat());
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    Ticket { members: members(&zip), folder, stderr: ran.stderr }
}

fn has_proof(text: &str) -> bool {
    text.lines().any(|line| PROOF.iter().all(|part| line.contains(part)))
}

/// The job under another id, with these lines added to the server's log.
fn renamed(job: &str, lines: &[String]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for file in ["api/alloc-8de1158f.json", "api/job-n-backoff-versions.json", "logs/server.log"] {
        let mut text = fs::read_to_string(incident().join(file)).unwrap().replace("n-backoff", job);
        text.extend(lines.iter().filter(|_| file.ends_with(".log")).map(|line| format!("{line}\n")));
        fs::write(folder.path().join(file.split_once('/').unwrap().1.replace("n-backoff", job)), text).unwrap();
    }
    folder
}

#[test]
fn a_schedulers_bug_is_shown_with_no_name() {
    let Ticket { folder, members, .. } = ticket(&incident(), &[".", "--job=n-backoff", "--redact=names"]);
    let (report, log) = (&members["report.md"], &members["evidence/logs/server.log"]);
    assert!(has_proof(log) && has_proof(report), "{report}");
    let original = fs::read_to_string(incident().join("logs/server.log")).unwrap();
    for line in
        original.lines().filter(|line| ["n-backoff", EVALUATION, "8de1158f"].iter().any(|name| line.contains(name)))
    {
        assert!(log.contains(&line[..line.find(": ").unwrap()]), "{line}");
    }
    for setting in ["delay = \"30m\"", "delay_function = \"constant\"", "unlimited = true"] {
        assert!(report.contains(setting), "{report}");
    }
    assert!(report.contains("policy: delay = 30m") && !report.contains("variable"), "{report}");
    assert!(report.lines().any(|line| line.contains("evaluation 9a39e7f8") && line.contains("alloc-failure")));
    assert!(report.contains("os.name = debian") && report.contains("asks for 1 running"), "{report}");
    let headings = report.lines().filter(|line| line.starts_with('#')).map(|line| line.split(' ').nth(1).unwrap());
    let form = ["Nomad", "Operating", "Issue", "Reproduction", "Expected", "Actual", "Job", "Nomad", "Nomad"];
    assert_eq!(Vec::from_iter(headings), form);

    let jobs = fs::read_dir(incident().join("jobs")).unwrap();
    let jobs = jobs.map(|file| file.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned());
    for name in jobs.chain(["client-1".into(), "client-2".into()]) {
        let word = regex::Regex::new(&format!(r"\b{name}\b")).unwrap();
        members
            .iter()
            .for_each(|(path, text)| assert!(!word.is_match(path) && !word.is_match(text), "{name} in {path}"));
    }

    let findings = |folder: &Path, paths: &[&str]| {
        let report = run(folder, &[&["analyze", "--format=json"], paths].concat()).json();
        let essence = |finding: &Value| ["rule", "severity", "confidence", "alloc_id"].map(|key| finding[key].clone());
        Vec::from_iter(items(&report["findings"]).map(essence))
    };
    assert_eq!(findings(folder.path(), &["ticket.zip"]), findings(&incident(), &[".", "--job=n-backoff"]));
    fs::write(folder.path().join("report.md"), report).unwrap();
    assert_eq!(run(folder.path(), &["analyze", "report.md"]).code, 2);
}

#[test]
fn only_lines_about_the_job_are_kept_and_they_name_no_other() {
    let kept = [
        "ours-1: job_id=worker namespace=default",
        "ours-2: job=worker/periodic-1798380596",
        "ours-3: path=/v1/allocation/8de1158f",
        "ours-4: eval_id=9a39e7f8",
        r#"ours-5: job="<ns: \"default\", id: \"worker\">" preempted_job_id=payroll"#,
        r#"ours-6: eval_id=9a39e7f8 error="job \"payroll\" is in the way" alloc_name=payroll.g[0]"#,
    ];
    let dropped = [
        "theirs: the worker is idle",
        "theirs: job_id=worker-2",
        "theirs: job_id=worker.eu",
        "theirs: job_id=worker namespace=staging",
        "theirs: job_id=payroll task=worker",
        "theirs: alloc_id=8de1158f-0000-0000-0000-000000000000",
        "theirs: digest=8de1158f00000000",
    ];
    let lines = kept.iter().chain(&dropped).map(|line| format!("2026-12-27T14:10:00.000Z [TRACE] nomad.fsm: {line}"));
    let evidence = renamed("worker", &Vec::from_iter(lines));
    let names_it = regex::Regex::new(r#"(?:=|/|\\")worker\b"#).unwrap();
    for mode in ["--redact=names", "--redact=off"] {
        let members = ticket(evidence.path(), &[".", mode]).members;
        let log = &members["evidence/server.log"];
        // Only the log says whose evaluation this is.
        assert!(has_proof(log) && log.contains("submitted plan"), "{log}");
        assert_eq!(log.matches("ours-").count(), kept.len(), "{log}");
        assert!(members.values().all(|text| !text.contains("theirs") && !text.contains("payroll")), "{log}");
        assert_eq!(names_it.is_match(log), mode == "--redact=off", "{log}");
        assert!(members["report.md"].contains(r#""Delay":1800000000000"#), "{}", members["report.md"]);
    }
}

#[test]
fn a_huge_log_is_cut_to_the_time_of_the_fault_and_says_so() {
    let noise = |at: u32| {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(at);
        let hashes = [3, 5, 7, 11, 13, 17, 19, 23].map(|factor| hash.wrapping_mul(factor).to_string()).concat();
        format!("2026-12-27T14:30:00.000Z [DEBUG] worker: polled: job_id=shop nonce={hashes}")
    };
    let evidence = renamed("shop", &Vec::from_iter((0..2000).map(noise)));
    let whole = ticket(evidence.path(), &[".", "--max-bytes=20000"]);
    assert_eq!(whole.members["evidence/server.log"].matches("polled").count(), 2000);
    let report = &whole.members["report.md"];
    assert!(report.len() <= 20_000 && has_proof(report) && report.contains("Left out here for size"), "{report}");

    let cut = ticket(evidence.path(), &[".", "--max-size=100K", "--max-bytes=2000"]);
    assert!(fs::metadata(cut.folder.path().join("ticket.zip")).unwrap().len() <= 100 << 10);
    assert!(has_proof(&cut.members["evidence/server.log"]) && cut.members["report.md"].len() <= 2000);
    assert!([&cut.stderr, &cut.members["report.md"]].iter().all(|text| text.contains("only within 5m of the fault")));
}

#[test]
fn with_no_finding_nothing_is_said_to_be_expected() {
    let report = ticket(&incident(), &[".", "--job=s-scale"]).members.remove("report.md").unwrap();
    assert!(report.contains("#### Expected Result\n\nNot in the evidence."), "{report}");
    assert!(report.contains(" scaled "), "{report}");
}

#[test]
fn a_job_file_keeps_its_policies_whole() {
    let policies = [
        ("migrate", r#"max_parallel = 2,health_check = "task_states",min_healthy_time = "7s",healthy_deadline = "8m""#),
        ("update", r#"stagger = "9s",canary = 1"#),
        ("restart", r#"render_templates = true,mode = "fail""#),
        ("reschedule", r#"delay = "6s",delay_function = "fibonacci",max_delay = "4m""#),
    ];
    let blocks = policies.map(|(kind, settings)| format!("{kind} {{\n{}\n}}\n", settings.replace(',', "\n"))).concat();
    let evidence = renamed("shop", &[]);
    fs::write(
        evidence.path().join("shop.nomad"),
        format!("job \"shop\" {{\ngroup \"g\" {{\n{blocks}task \"main\" {{\n}}\n}}\n}}\n"),
    )
    .unwrap();
    let report = ticket(evidence.path(), &["."]).members.remove("report.md").unwrap();
    policies
        .iter()
        .flat_map(|(_, settings)| settings.split(','))
        .for_each(|setting| assert!(report.contains(setting), "{setting}"));
}

#[test]
fn a_bundle_of_one_job_blames_what_the_whole_evidence_does() {
    for (name, job, needs_others) in [("cascade", "storefront", true), ("bad-node-bad-version", "cart", false)] {
        let evidence = incident().join(format!("../../{name}@1.11.3/input"));
        let blamed = |folder: &Path, path: &str| {
            let report = run(folder, &["analyze", path, "--job", job, "--format=json"]).json();
            Vec::from_iter(items(&report["problems"]).map(|problem| problem["cause"]["node_name"].clone()))
        };
        let (expected, made) = (blamed(&evidence, "."), ticket(&evidence, &[".", "--job", job, "--redact=off"]));
        assert!(expected[0].is_string());
        assert_eq!(made.stderr.contains("jobs that you did not choose"), needs_others, "{}", made.stderr);
        assert_eq!(blamed(made.folder.path(), "ticket.zip"), expected);
    }
}

#[test]
fn why_answers_the_same_from_a_bundle() {
    let timeline = run(&incident(), &["timeline", ".", "--format=json"]).json();
    for job in ["s-drain", "s-scale", "s-template"] {
        let made = ticket(&incident(), &[".", "--job", job, "--redact=off"]);
        let alloc =
            items(&timeline["allocations"]).filter(|alloc| alloc["job"] == job && alloc["replaces"].is_null()).last();
        let answer = |folder: &Path, path| {
            let answer = run(folder, &["why", alloc.unwrap()["id"].as_str().unwrap(), path, "--format=json"]).json();
            ["reason", "summary"].map(|key| answer[key].as_str().unwrap().to_owned())
        };
        assert_eq!(answer(made.folder.path(), "ticket.zip"), answer(&incident(), "."));
    }
}
