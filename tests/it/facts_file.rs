//! A facts file stands for the evidence that it was extracted from.

mod any_bytes;
mod damage;
mod exercise;
mod gather;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use lzma_rust2::{XzOptions, XzReader, XzWriter};
use rayon::prelude::*;
use serde_json::Value;
use tempfile::TempDir;

use crate::common::{Capture, alarms, coverage, items, run, run_with_input};

/// A capture with one finding, which its logs and job file prove.
const DELAY: &str = "delay-on-restart@1.11.3";
const FIRST_LINE: &[u8] = b"\x89nforensics-facts 1\n";

/// The facts file of some of a capture's files, from the host `h`.
fn facts_of(capture: &str, paths: &[&str]) -> Vec<u8> {
    let scratch = TempDir::new().unwrap();
    fs::read(extract(&Capture::named(capture).input, paths, &scratch, &["--host=h"]).unwrap()).unwrap()
}

fn unpack(file: &[u8]) -> Vec<Value> {
    let text = std::io::read_to_string(XzReader::new(file.strip_prefix(FIRST_LINE).unwrap(), false)).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn pack(records: &[Value]) -> Vec<u8> {
    let mut file = XzWriter::new(FIRST_LINE.to_vec(), XzOptions::with_preset(0)).unwrap();
    records.iter().for_each(|record| file.write_all(format!("{record}\n").as_bytes()).unwrap());
    file.finish().unwrap()
}

/// Extracts `paths`, which are in `folder`, to a new file in `scratch`. `None` if they hold no evidence.
fn extract(folder: &Path, paths: &[&str], scratch: &TempDir, options: &[&str]) -> Option<PathBuf> {
    let file = scratch.path().join(format!("{}.facts", fs::read_dir(scratch).unwrap().count()));
    let ran = run(folder, &[&["extract", "-o", file.to_str().unwrap()], paths, options].concat());
    assert_eq!((ran.code, file.exists()), if file.exists() { (0, true) } else { (2, false) }, "{}", ran.stderr);
    file.exists().then_some(file)
}

/// The report and the timeline, less what only describes the inputs. A task's own output is not extracted.
fn results(folder: &Path, paths: &[impl AsRef<Path>]) -> [Value; 2] {
    fn strip(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(strip),
            Value::Object(fields) => {
                fields.retain(|key, _| !["inputs", "stderr"].contains(&key.as_str()));
                fields.values_mut().for_each(strip);
            }
            _ => {}
        }
    }
    let paths: Vec<_> = paths.iter().map(|path| path.as_ref().to_str().unwrap()).collect();
    ["analyze", "timeline"].map(|command| {
        let mut result = run(folder, &[&[command, "--format", "json"], &*paths].concat()).json();
        strip(&mut result);
        result
    })
}

fn first_difference(a: &Value, b: &Value) -> Option<String> {
    match (a, b) {
        _ if a == b => None,
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            a.iter().zip(b).find_map(|(a, b)| first_difference(a, b))
        }
        (Value::Object(a), Value::Object(b)) if a.keys().eq(b.keys()) => {
            a.iter().find_map(|(key, a)| Some(format!("{key}: {}", first_difference(a, &b[key])?)))
        }
        _ => Some(format!("{a:.300} != {b:.300}")),
    }
}

/// Its top folders and files.
fn files_of(capture: &Capture) -> Vec<String> {
    let entries = walkdir::WalkDir::new(&capture.input).min_depth(1).max_depth(1).sort_by_file_name();
    entries.into_iter().map(|entry| entry.unwrap().file_name().to_str().unwrap().into()).collect()
}

#[test]
fn every_capture_gives_the_same_results_extracted_together_apart_or_in_part() {
    let differences = |capture: &Capture| {
        let (folder, scratch, files) = (&capture.input, TempDir::new().unwrap(), files_of(capture));
        // A path that gives nothing is a gap, which has a test of its own.
        let apart = files.iter().filter_map(|file| Some((&**file, extract(folder, &[file], &scratch, &["--host="])?)));
        let (files, apart): (Vec<&str>, Vec<_>) = apart.unzip();
        assert!(!files.is_empty(), "{}", capture.name);
        let together = Vec::from_iter(extract(folder, &files, &scratch, &["--host="]));
        let choices = apart.iter().zip(&files).enumerate();
        let mixed =
            Vec::from_iter(choices.map(|(at, (facts, file))| if at % 2 == 0 { facts.clone() } else { file.into() }));
        let mixes = [("together", together), ("apart", apart), ("mixed", mixed)];
        let expected = Value::from(results(folder, &files));
        let differs = |(name, paths): &(&str, Vec<PathBuf>)| {
            Some(format!("{} {name}: {}", capture.name, first_difference(&expected, &results(folder, paths).into())?))
        };
        mixes.iter().filter_map(differs).collect::<Vec<_>>()
    };
    let faults: Vec<_> = Capture::all().par_iter().flat_map_iter(differences).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn one_path_on_two_hosts_is_two_agents() {
    let scratch = TempDir::new().unwrap();
    let mut paths = Vec::new();
    for (host, name) in [("old", "delay-on-restart@1.3.14"), ("new", "delay-on-restart@1.11.3")] {
        let (capture, folder) = (Capture::named(name), TempDir::new().unwrap());
        fs::write(folder.path().join("nomad.log"), capture.text("logs/client-1.log")).unwrap();
        paths.extend(extract(folder.path(), &["nomad.log"], &scratch, &["--host", host]));
    }
    paths.push(Capture::named("delay-on-restart@1.11.3").input.join("jobs"));
    let [report, _] = results(scratch.path(), &paths);
    let mut found: Vec<_> = items(&report["findings"])
        .map(|finding| (finding["evidence"][0]["path"].as_str().unwrap(), finding["nomad_version"].as_str().unwrap()))
        .collect();
    found.sort_unstable();
    assert_eq!(found, [("new:nomad.log", "1.11.3"), ("old:nomad.log", "1.3.14")]);
}

#[test]
fn facts_are_known_by_content_in_archives_and_pipes_and_can_be_extracted_again() {
    let (logs, jobs, scratch) = (facts_of(DELAY, &["logs"]), facts_of(DELAY, &["jobs"]), TempDir::new().unwrap());
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (name, bytes) in [("a.txt", &logs), ("b", &jobs)] {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, name, &bytes[..]).unwrap();
    }
    let archive = archive.into_inner().unwrap().finish().unwrap();
    run_with_input(scratch.path(), &["extract", "-", "-o", "again", "--host=relay"], &archive);
    let again = fs::read(scratch.path().join("again")).unwrap();
    for input in [archive, [logs, jobs].concat(), again] {
        let report = run_with_input(scratch.path(), &["analyze", "-", "--format=json"], &input).json();
        assert_eq!(alarms(&report, "shutdown-delay-skipped")[0]["evidence"][0]["path"], "h:logs/client-1.log");
    }
}

#[test]
fn no_secret_and_no_task_output_is_stored() {
    let (folder, scratch) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let alloc = "alloc_id=a4532ff1-52d4-0b6f-e813-a94f20c6d7b1 task=web";
    let log = format!(
        "2024-06-11T07:14:02.118Z [INFO]  client.alloc_runner.task_runner: Task event: {alloc} \
         type=\"Failed Artifact Download\" msg=\"GET https://bob:hunter2@host/a failed\" failed=false\n\
         2024-06-11T07:14:03.118Z [ERROR] client.vault: renewal failed: token=hunter2 error=\"403 for ?password=hunter2\"\n\
         2024-06-11T07:14:04.118Z [INFO]  client.alloc_runner.task_runner: restarting task: {alloc} \
         reason=\"bad api_key=hunter2\" delay=15s\n"
    );
    let job = r#"job "a" { group "b" { task "web" { env { KEY = "hunter2" } } } }"#;
    fs::create_dir_all(folder.path().join("alloc/logs")).unwrap();
    for (name, text) in [("nomad.log", &*log), ("a.nomad", job), ("alloc/logs/web.stderr.0", "hunter2")] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let file = extract(folder.path(), &["."], &scratch, &["--host="]).unwrap();
    let stored = Value::from(unpack(&fs::read(&file).unwrap())).to_string();
    assert!(stored.contains("renewal failed") && !stored.contains("hunter2") && !stored.contains("stderr"), "{stored}");
    assert_eq!(results(folder.path(), &[file]), results(folder.path(), &["."]));
}

#[test]
fn what_extract_was_told_holds_for_its_own_inputs() {
    let (folder, scratch) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    for (name, alloc) in [("a.log", "aaaaaaaa"), ("b.log", "bbbbbbbb")] {
        let line = format!(
            "Jun 11 09:14:02 box nomad[7]: client.alloc_runner.task_runner: Task event: \
             alloc_id={alloc}-52d4-0b6f-e813-a94f20c6d7b1 task=web type=Started msg=\"Task started by client\" failed=false\n"
        );
        fs::write(folder.path().join(name), line).unwrap();
    }
    let told = ["--timezone=Europe/Berlin", "--year=2024", "--nomad-version=1.6.3"];
    let file = extract(folder.path(), &["a.log"], &scratch, &told).unwrap();
    let later = ["--timezone=UTC", "--year=2025", "--nomad-version=1.9.7", "--format=json"];
    let timeline = run(folder.path(), &[&["timeline", "b.log", file.to_str().unwrap()], &later[..]].concat()).json();
    let shown: Vec<_> = items(&timeline["allocations"])
        .map(|alloc| [&alloc["tasks"][0]["events"][0]["time"], &alloc["nomad_version"]])
        .collect();
    assert_eq!(shown, [["2024-06-11T07:14:02Z", "1.6.3"], ["2025-06-11T09:14:02Z", "1.9.7"]]);
}

#[test]
fn a_named_file_that_gave_nothing_stays_a_gap() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("server.log"), Capture::named(DELAY).text("logs/server.log")).unwrap();
    fs::write(folder.path().join("client.log"), "").unwrap();
    assert_eq!(run(folder.path(), &["extract", "server.log", "client.log", "-o", "out.facts", "--host=h"]).code, 3);
    let ran = run(folder.path(), &["analyze", "out.facts"]);
    assert!(ran.code == 3 && ran.stderr.contains("h:client.log: no Nomad evidence"), "{}", ran.stderr);
}

#[test]
fn an_input_that_could_not_be_read_stays_a_failure() {
    let (folder, capture) = (TempDir::new().unwrap(), Capture::named(DELAY));
    fs::write(folder.path().join("nomad.log"), capture.text("logs/client-1.log")).unwrap();
    fs::write(folder.path().join("nomad.log.1.gz"), b"\x1f\x8b\x08\x00\x00").unwrap();
    let extract = || run(folder.path(), &["extract", ".", "-o", "out.facts", "--host=h"]);
    assert_eq!(extract().code, 3);
    let ran = run(folder.path(), &["analyze", "out.facts"]);
    assert!(ran.code == 3 && ran.stderr.contains("h:./nomad.log.1.gz: the gzip data is truncated"), "{}", ran.stderr);
    assert!(extract().stderr.contains("out.facts: this file is an input"));
}

#[test]
fn a_rule_cannot_tell_where_the_extractor_lacked_a_kind_that_it_uses() {
    let report_without = |kind: &str, others: &[&str]| {
        let mut records = unpack(&facts_of(DELAY, &["logs", "jobs"]));
        let kinds = records[0]["origin"]["kinds"].as_array_mut().unwrap();
        kinds.remove(kinds.iter().position(|known| known == kind).unwrap());
        let arguments = [&["analyze", "--format=json", "--require=shutdown-delay-skipped", "-"], others].concat();
        let ran = run_with_input(&Capture::named(DELAY).input, &arguments, &pack(&records));
        (ran.code, ran.json())
    };
    for kind in ["MarkKind.TaskDelayWaived", "EventDetails.duration"] {
        let (code, report) = report_without(kind, &[]);
        let row = coverage(&report, "shutdown-delay-skipped");
        assert_eq!((code, &row["checked"], &row["not_checked"]), (3, &0.into(), &1.into()), "{kind}");
        assert!(row["needs"][0].as_str().unwrap().contains("nforensics extract"));
    }
    let (code, report) = report_without("LevantStep.Verdict", &[]);
    assert_eq!((code, &coverage(&report, "shutdown-delay-skipped")["not_checked"]), (1, &0.into()));
    assert_ne!(coverage(&report, "deploy-reported-early")["not_checked"], 0);

    // A finding that does not cite the old file stands.
    let other = ["logs/client-1.log.gz", "jobs"].map(|path| Capture::named("restart-lifecycle@1.0.2").input.join(path));
    let (_, report) = report_without("Message.deadline hit", &other.each_ref().map(|path| path.to_str().unwrap()));
    assert!(!alarms(&report, "restart-out-of-order").is_empty());
}

#[test]
fn redaction_hides_the_host() {
    let scratch = TempDir::new().unwrap();
    let file = extract(&Capture::named(DELAY).input, &["logs", "jobs"], &scratch, &["--host=billing7"]).unwrap();
    let shown = run(scratch.path(), &["analyze", file.to_str().unwrap(), "--format=json", "--redact=names"]).stdout;
    assert!(shown.contains("shutdown-delay-skipped") && !shown.contains("billing7"), "{shown}");
}

#[test]
fn a_bundle_is_not_extracted() {
    let (scratch, evidence) = (TempDir::new().unwrap(), Capture::named(DELAY).input.join("api"));
    run(scratch.path(), &["bundle", evidence.to_str().unwrap(), "-o", "ticket.zip"]);
    let ran = run(scratch.path(), &["extract", "ticket.zip", "-o", "ticket.facts"]);
    assert!(ran.code == 2 && ran.stderr.contains("ticket.zip: this is a bundle"), "{}", ran.stderr);
}

/// Each was extracted from the capture of its name, by a release that wrote that version of the format.
#[test]
fn checked_in_files_keep_their_findings() {
    let known = unpack(&facts_of(DELAY, &["jobs"])).swap_remove(0);
    for (name, rule) in [
        ("v1/healthy-while-signalled@1.11.3", "healthy-during-restart"),
        ("v1/levant-group-update@0.8.4-levant-0.2.9", "deploy-reported-early"),
        ("v1/promote-after-auto@1.11.3", "promote-terminal-deployment"),
        ("v1/template-storm@1.11.3", "shutdown-delay-skipped"),
    ] {
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("fixtures/facts/{name}.facts"));
        let [report, timeline] = results(Path::new("."), &[&file]);
        let is_found = items(&report["findings"]).any(|finding| finding["rule"] == rule);
        assert!(is_found, "{name} lost {rule}; is a new kind missing from USED_BY in src/rules/kinds.rs?");
        assert!(items(&report["notes"]).all(|note| note["incomplete"] == false), "{name}");

        let events = |timeline: &Value| -> Vec<Value> {
            let tasks = items(&timeline["allocations"]).flat_map(|alloc| items(&alloc["tasks"]));
            tasks.flat_map(|task| items(&task["events"])).flat_map(|e| [e["time"].clone(), e["type"].clone()]).collect()
        };
        assert_eq!(events(&timeline), events(&Capture::named(&name[3..]).timeline("all")), "{name}");

        for kind in items(&unpack(&fs::read(file).unwrap())[0]["origin"]["kinds"]) {
            let is_message = kind.as_str().unwrap().starts_with("Message.");
            assert!(is_message || items(&known["origin"]["kinds"]).any(|now| now == kind), "{kind} was renamed");
        }
    }
}
