//! `diff`: two runs compared.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common::{Ran, fixtures, items, run, run_with_input};

fn fixture(path: &str) -> String {
    fixtures(path).to_str().unwrap().into()
}

fn incident(name: &str) -> String {
    fixture(&format!("incidents/{name}/input"))
}

fn upgrade() -> [String; 2] {
    ["qualify@1.7.7", "qualify@1.11.3"].map(incident)
}

/// A working folder for saved reports and a configuration.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn run(&self, arguments: &[&str]) -> Ran {
        run(self.0.path(), arguments)
    }

    fn save<'n>(&self, name: &'n str, evidence: &str, options: &[&str]) -> &'n str {
        let ran = self.run(&[&["analyze", evidence, "--format=json", "-o", name], options].concat());
        assert_ne!(ran.code, 2, "{}", ran.stderr);
        name
    }

    fn edited<'n>(&self, name: &'n str, original: &str, edit: impl FnOnce(&mut Value)) -> &'n str {
        let mut report = serde_json::from_slice(&fs::read(self.file(original)).unwrap()).unwrap();
        edit(&mut report);
        fs::write(self.file(name), report.to_string()).unwrap();
        name
    }

    fn configure(&self, text: &str) {
        fs::write(self.file("nforensics.toml"), text).unwrap();
    }

    fn diff(&self, old: &str, new: &str, options: &[&str]) -> (i32, Value) {
        let ran = self.run(&[&["diff", old, new, "--format=json"], options].concat());
        (ran.code, ran.json())
    }
}

/// The job, and the rule or measure, of each row that changed in this way.
fn rows(list: &Value, change: &str) -> Vec<String> {
    let name =
        |row: &Value| Vec::from_iter(["job", "rule", "measure"].iter().filter_map(|key| row[key].as_str())).join(" ");
    let mut names = Vec::from_iter(items(list).filter(|row| row["change"] == change).map(name));
    names.sort();
    names.dedup();
    names
}

fn job<'r>(report: &'r mut Value, id: &str) -> &'r mut Value {
    report["workload"]["jobs"].as_array_mut().unwrap().iter_mut().find(|job| job["job"] == id).unwrap()
}

fn timing<'r>(report: &'r mut Value, id: &str, measure: &str) -> &'r mut Value {
    job(report, id)["timings"].as_array_mut().unwrap().iter_mut().find(|timing| timing["measure"] == measure).unwrap()
}

#[test]
fn every_labelled_pair_is_slower_where_its_labels_say_and_nowhere_else() {
    let (desk, mut pairs) = (Desk::new(), 0);
    for folder in fs::read_dir(fixture("incidents")).unwrap().map(|entry| entry.unwrap().path()) {
        let labels: Value = serde_json::from_slice(&fs::read(folder.join("expect.json")).unwrap()).unwrap();
        let Some(baseline) = labels["baseline"].as_str() else { continue };
        let (code, diff) = desk.diff(&incident(baseline), folder.join("input").to_str().unwrap(), &[]);
        let name =
            |label: &Value| Vec::from_iter(["job", "measure"].iter().filter_map(|key| label[key].as_str())).join(" ");
        let [slower, may] = ["slower", "may_slower"].map(|key| Vec::from_iter(items(&labels[key]).map(name)));
        let worse = rows(&diff["timings"], "worse");
        let is_right = slower.iter().all(|label| worse.contains(label))
            && worse.iter().all(|row| slower.contains(row) || may.contains(row));
        assert!(is_right, "{}: {worse:?}", folder.display());
        assert_eq!((code, &diff["worse"]), (i32::from(!slower.is_empty()), &json!(!slower.is_empty())), "{diff:#}");
        pairs += 1;
    }
    assert!(pairs >= 2);
}

#[test]
fn each_timing_is_what_the_events_show() {
    let [old, new] = upgrade();
    let (_, diff) = Desk::new().diff(&old, &new, &[]);
    for (job, measure, expected) in [
        ("backfill", "time-to-start", 0.7),
        ("backfill", "drain", 16.2),
        ("queue", "time-to-stop", 2.0),
        ("edge", "time-to-stop", 3.0),
        ("shop", "downtime", 0.0),
    ] {
        let row = items(&diff["timings"]).find(|row| row["job"] == job && row["measure"] == measure).unwrap();
        assert!(["old", "new"].iter().all(|side| (row[side].as_f64().unwrap() - expected).abs() < 0.5), "{row}");
    }
}

#[test]
fn a_finding_that_went_with_the_work_is_no_gain() {
    let ([old, new], desk) = (upgrade(), Desk::new());
    let (code, diff) = desk.diff(&old, &new, &[]);
    assert_eq!((code, &diff["old"]["nomad"], &diff["new"]["nomad"]), (1, &json!("1.7.7"), &json!("1.11.3")));
    assert_eq!(rows(&diff["outcomes"], "worse"), ["backfill"]);
    assert_eq!(rows(&diff["findings"], "gone"), ["backfill work-ran-twice"]);
    // The restarted allocation of edge was on another node in each run.
    assert_eq!(rows(&diff["findings"], "same").len(), 4);
    assert_eq!((rows(&diff["timings"], "worse"), &diff["gaps"]), (vec![], &json!([])));

    let text = desk.run(&["diff", &old, &new]).stdout;
    assert!(text.starts_with("NEW is worse: Nomad 1.7.7 → 1.11.3\n  job backfill leaves work undone\n"), "{text}");
    let places = ["\nFindings\n", "no gain", "\nOutcomes\n", "\nTimings\n"].map(|part| text.find(part).unwrap());
    assert!(places.is_sorted(), "{text}");

    let (code, back) = desk.diff(&new, &old, &[]);
    assert_eq!((code, rows(&back["findings"], "new")), (1, vec!["backfill work-ran-twice".to_owned()]));
}

#[test]
fn a_saved_report_gives_the_answer_of_its_evidence_however_it_was_saved() {
    let ([old, new], desk) = (upgrade(), Desk::new());
    let unnamed = |(code, mut diff): (i32, Value)| {
        (diff["old"]["path"], diff["new"]["path"]) = (Value::Null, Value::Null);
        (code, diff)
    };
    let expected = unnamed(desk.diff(&old, &new, &[]));
    let [saved_old, saved_new] = [desk.save("old.json", &old, &[]), desk.save("new.json", &new, &[])];
    let text = fs::read_to_string(desk.file(saved_old)).unwrap();
    let utf16 = Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    fs::write(desk.file("powershell.json"), utf16).unwrap();
    for old in [saved_old, "powershell.json", desk.edited("sorted.json", saved_old, |_| ())] {
        assert_eq!(unnamed(desk.diff(old, saved_new, &[])), expected, "{old}");
    }
    let piped = run_with_input(desk.0.path(), &["diff", "-", &new, "--format=json"], text.as_bytes());
    assert_eq!(unnamed((piped.code, piped.json())), expected);
}

#[test]
fn what_an_earlier_release_did_not_save_is_not_checked() {
    let ([_, evidence], desk) = (upgrade(), Desk::new());
    let earlier = fixture("reports/qualify-v1.json.gz");
    let (code, diff) = desk.diff(&earlier, &evidence, &[]);
    assert_eq!((code, &diff["timings"], &diff["outcomes"]), (3, &json!([]), &json!([])), "{diff:#}");
    assert!(diff["gaps"][0].as_str().unwrap().starts_with("OLD has no timings or outcomes"));
    let (code, diff) = desk.diff(&evidence, &fixture("gate/baseline-v1.json"), &[]);
    assert_eq!((code, rows(&diff["findings"], "gone")), (3, vec![]), "{diff:#}");
}

#[test]
fn less_evidence_or_another_workload_is_never_an_all_clear() {
    let ([old, new], desk) = (upgrade(), Desk::new());
    let pace = incident("pace-a@1.11.3");
    for (old, new) in
        [(&old, &format!("{new}/evidence/logs")), (&pace, &format!("{pace}/logs")), (&old, &pace), (&pace, &old)]
    {
        let (code, diff) = desk.diff(old, new, &[]);
        assert_eq!((code, &diff["worse"], rows(&diff["findings"], "gone")), (3, &json!(false), vec![]), "{diff:#}");
    }
    assert_eq!(desk.diff(&old, &new, &["--job=misspelt"]).0, 3);

    let saved = desk.save("all.json", &pace, &[]);
    let lacks_a_job =
        desk.edited("job.json", saved, |report| _ = report["workload"]["jobs"].as_array_mut().unwrap().pop());
    let ends_early = desk.edited("early.json", saved, |report| {
        job(report, "consumer")["timings"].as_array_mut().unwrap().retain(|timing| timing["measure"] != "time-to-stop");
    });
    assert_eq!([lacks_a_job, ends_early].map(|new| desk.diff(saved, new, &[]).0), [3, 3]);
    assert_eq!(desk.diff(lacks_a_job, saved, &[]).0, 0, "a job was added");
}

#[test]
fn logs_with_job_files_show_a_slower_stop_and_say_what_they_cannot_show() {
    let desk = Desk::new();
    for run in ["a", "slow"] {
        let [logs, jobs] = ["logs", "jobs"].map(|part| format!("{}/{part}", incident(&format!("pace-{run}@1.11.3"))));
        desk.save(run, &logs, &[&jobs]);
    }
    let (code, diff) = desk.diff("a", "slow", &[]);
    assert_eq!((code, rows(&diff["timings"], "worse")), (1, vec!["consumer time-to-stop".to_owned()]), "{diff:#}");
    assert_eq!(desk.diff("a", "a", &[]).0, 3);
}

#[test]
fn a_filtered_or_redacted_report_gives_no_false_verdict() {
    let ([_, evidence], desk) = (upgrade(), Desk::new());
    for (option, expected) in [
        ("--job=edge", 3),
        ("--node=client-1", 3),
        ("--since=2026-12-27T14:12:40Z", 3),
        ("--redact=names", 3),
        ("--redact-pattern=edge", 3),
        ("--redact", 0),
    ] {
        let saved = desk.save("saved.json", &evidence, &[option]);
        for (old, new) in [(saved, &*evidence), (&evidence, saved)] {
            let (code, diff) = desk.diff(old, new, &[]);
            let changed = ["new", "gone", "worse", "better"].map(|change| rows(&diff["findings"], change)).concat();
            assert_eq!((code, changed), (expected, vec![]), "{option}: {diff:#}");
        }
    }
    let of_one_job = desk.save("edge.json", &evidence, &["--job=edge"]);
    assert_eq!(desk.diff(of_one_job, &evidence, &["--job=edge"]).0, 0);
}

#[test]
fn a_slower_drain_or_more_downtime_is_worse_unless_the_drain_had_more_to_move() {
    let ([evidence, _], desk) = (upgrade(), Desk::new());
    let old = desk.save("old.json", &evidence, &[]);
    for (measure, median, moved, expected) in [
        ("drain", 20.0, 1, 1),
        ("downtime", 8.0, 1, 1),
        ("drain", 20.0, 2, 0),
        ("drain", 90.0, 2, 1),
        ("downtime", 90.0, 2, 1),
    ] {
        let new = desk.edited("new.json", old, |report| {
            timing(report, "edge", measure)["median"] = json!(median);
            timing(report, "edge", "drain")["moved"] = json!(moved);
        });
        assert_eq!(desk.diff(old, new, &[]).0, expected, "{measure} {median} {moved}");
    }
}

#[test]
fn an_outage_that_outlasts_its_recording_has_no_length_to_compare() {
    let desk = Desk::new();
    let [old, new] =
        ["0.8.4", "1.3.14"].map(|release| fixture(&format!("captures/restarts-exhausted@{release}/input")));
    let (code, diff) = desk.diff(&old, &new, &[]);
    assert!(code == 3 && rows(&diff["timings"], "not-checked").contains(&"mailer downtime".to_owned()), "{diff:#}");

    let old = desk.save("old.json", &incident("pace-a@1.11.3"), &[]);
    let new = desk.edited("new.json", old, |report| timing(report, "consumer", "downtime")["ongoing"] = json!(true));
    assert_eq!(desk.diff(old, new, &[]).0, 3);
}

#[test]
fn work_that_finished_before_is_held_against_the_new_run() {
    let desk = Desk::new();
    let old = desk.save("old.json", &incident("pace-a@1.11.3"), &[]);
    for (end, watched, expected) in
        [("failed", 0.0, 1), ("unfinished", 600.0, 1), ("unfinished", 1.0, 3), ("stopped", 0.0, 3)]
    {
        let new = desk.edited("new.json", old, |report| {
            let work = &mut job(report, "reindex")["work"];
            assert_ne!(work["finished"], 0);
            (work[end], work["finished"], work["longest_unfinished"]) = (json!(1), json!(0), json!(watched));
        });
        assert_eq!(desk.diff(old, new, &[]).0, expected, "{end} {watched}");
    }
}

#[test]
fn a_bug_is_new_on_the_release_that_has_it_although_dispatched_jobs_have_other_ids() {
    let desk = Desk::new();
    let [with, without] =
        ["1.9.7", "1.11.2"].map(|release| fixture(&format!("captures/gh27353-dispatch-race@{release}/input")));
    let (code, diff) = desk.diff(&without, &with, &[]);
    assert_eq!((code, rows(&diff["findings"], "new").len()), (1, 1), "{diff:#}");
    assert!(!diff["findings"][0]["job"].as_str().unwrap().contains("dispatch-"));
    assert_eq!(desk.diff(&with, &without, &[]).0, 0);
}

#[test]
fn a_release_with_the_fix_is_no_worse() {
    for (scenario, old, new, expected) in [
        // Only the new run has a deployment to time.
        ("poststart-health", "1.0.2", "1.11.3", 0),
        ("gh25850-constrained-system-rerun", "1.9.7", "1.11.3", 0),
        // The deployment that stalled before is now the slow one.
        ("gh25726-drained-canaries", "1.9.7", "1.11.3", 3),
        // Another node was cut off, and only the old run has a stop to time.
        ("gh24165-reconnect-failed-replacement", "1.7.7", "1.9.7", 3),
    ] {
        let [old, new] = [old, new].map(|release| fixture(&format!("captures/{scenario}@{release}/input")));
        let (code, diff) = Desk::new().diff(&old, &new, &[]);
        assert_eq!((code, rows(&diff["findings"], "gone").is_empty()), (expected, false), "{diff:#}");
    }
}

#[test]
fn the_configuration_applies_to_saved_reports_too() {
    let ([old, new], desk) = (upgrade(), Desk::new());
    let [with, without] = [desk.save("with.json", &old, &[]), desk.save("without.json", &new, &[])];
    let fast = desk.save("fast.json", &incident("pace-a@1.11.3"), &[]);
    let slow = desk.save("slow.json", &incident("pace-slow@1.11.3"), &[]);
    for (config, old, new, expected) in [
        ("[[suppress]]\nrule = 'work-ran-twice'\nreason = 'safe'", without, with, 0),
        ("[[suppress]]\nupstream = 26961\nreason = 'safe'", without, with, 0),
        ("[[suppress]]\nrule = 'work-ran-twice'\nreason = 'safe'\nexpires = 2020-01-01", without, with, 1),
        ("[rules.work-ran-twice]\nseverity = 'info'", without, with, 0),
        ("[rules.work-ran-twice]\nenabled = false", without, with, 0),
        ("[[suppress]]\nrule = 'work-ran-twice'\nreason = 'safe'", with, without, 1),
        ("[[suppress]]\njob = 'back*'\nreason = 'safe'", with, without, 0),
        ("[diff]\nratio = 5", fast, slow, 0),
        ("[diff]\nfloor = '1m'", fast, slow, 0),
        ("[diff]\nfloor = '1m'\nfloors.time-to-stop = '5s'", fast, slow, 1),
    ] {
        desk.configure(config);
        let (code, diff) = desk.diff(old, new, &[]);
        assert_eq!(code, expected, "{config}: {diff:#}");
    }
    for (config, message) in
        [("ratio = 0.5", "ratio: expected"), ("floor = 3", "floor: expected"), ("floors.drian = '1s'", "drain")]
    {
        desk.configure(&format!("[diff]\n{config}"));
        let ran = desk.run(&["diff", fast, slow]);
        assert!(
            ran.code == 2 && ran.stderr.contains("nforensics.toml:2") && ran.stderr.contains(message),
            "{}",
            ran.stderr
        );
    }
}

#[test]
fn every_format_is_redacted_keeps_names_as_text_and_is_no_evidence() {
    let ([old, new], desk) = (upgrade(), Desk::new());
    for (name, evidence) in [("old.json", &old), ("new.json", &new)] {
        let text = fs::read_to_string(desk.file(desk.save(name, evidence, &[]))).unwrap();
        fs::write(desk.file(name), text.replace("backfill", r"<b>@backfill\u001b[2J")).unwrap();
    }
    for format in ["--format=text", "--format=json", "--format=markdown", "--format=html"] {
        assert_eq!(desk.run(&["diff", "old.json", "new.json", format, "-o", "out"]).code, 1);
        let page = fs::read_to_string(desk.file("out")).unwrap();
        assert!(page.contains("backfill") && page.contains("1.7.7") && !page.contains('\u{1b}'), "{page}");
        match format {
            "--format=html" => assert!(!page.contains("<b>@") && !page.contains("://") && page.contains("default-src")),
            "--format=markdown" => {
                let mut events = pulldown_cmark::Parser::new(&page);
                assert!(!events.any(|event| matches!(event, pulldown_cmark::Event::InlineHtml(_))), "{page}");
            }
            _ => {}
        }
        assert_eq!(desk.run(&["analyze", "out"]).code, 2, "{format}");

        let redacted = desk.run(&["diff", &old, "new.json", format, "--redact=names"]).stdout;
        let leaked = ["backfill", "router", "consumers", "client-", "qualify"].map(|name| redacted.contains(name));
        assert_eq!((leaked, redacted.contains("name-1")), ([false; 5], true), "{redacted}");
    }
}

#[test]
fn a_side_that_is_of_no_use_is_named() {
    let ([old, _], desk) = (upgrade(), Desk::new());
    let whole = fs::read_to_string(desk.file(desk.save("whole.json", &old, &[]))).unwrap();
    for (text, message) in [
        (&whole[..5000], "bad: not a report"),
        (r#"{"schema_version": 2}"#, "bad: its schema version is 2"),
        (r#"{"schema_version": 1, "allocations": []}"#, "no list of findings"),
        ("hello", "bad is no JSON report, and there is no Nomad evidence"),
    ] {
        fs::write(desk.file("bad"), text).unwrap();
        let ran = desk.run(&["diff", "whole.json", "bad"]);
        assert!(ran.code == 2 && ran.stderr.contains(message), "{}", ran.stderr);
    }
    assert_eq!(desk.run(&["diff", "whole.json", &old, "-o", "whole.json"]).code, 2);
}

#[test]
fn the_library_compares_too() {
    let [old, new] = upgrade();
    let options = nforensics::Options::new();
    assert!(nforensics::diff(&old, &new, &options).unwrap().worse);
    assert!(nforensics::diff(&old, &new, &options.node("client-1")).is_err());
}

/// `collect` needs a cluster, so its recordings are those of the fixtures.
#[test]
fn the_commands_of_the_manual_give_what_it_shows() {
    let ([old, new], desk) = (upgrade(), Desk::new());
    let manual = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/upgrade.md")).unwrap();
    let mut printed = String::new();
    for command in manual.lines().filter_map(|line| line.strip_prefix("nforensics ")) {
        let words = command.split(" #").next().unwrap().split_whitespace().map(|word| match word {
            "before" => &*old,
            "after" => &*new,
            word => word,
        });
        let mut words = Vec::from_iter(words);
        if words[0] == "collect" {
            words.insert(words.iter().position(|word| *word == "--").unwrap(), "--help");
        }
        let ran = desk.run(&words);
        assert!(ran.code < 2, "{command}: {}", ran.stderr);
        printed += &ran.stdout;
    }
    let squeezed = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    let shown = manual.split("```text").skip(1).flat_map(|block| block.split("```").next().unwrap().split('…'));
    let shown = Vec::from_iter(shown.map(squeezed));
    assert!(shown.len() > 1 && shown.iter().all(|part| squeezed(&printed).contains(part)), "{printed}");
}
