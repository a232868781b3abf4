//! Holds every capture in `fixtures/captures` to its labels, with all its evidence and with each kind alone.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use serde_json::Value;

use crate::common::{Capture, VIEWS, items, run, run_with_input};

const LABELLED_RULES: &str = include_str!("../../fixtures/labelled-rules.txt");

fn fits(finding: &Value, label: &Value) -> bool {
    let subject = label.as_object().unwrap().iter().filter(|(key, _)| !["views", "upstream"].contains(&key.as_str()));
    subject.into_iter().all(|(key, wanted)| match finding[key].as_str() {
        // CLI text shortens ids.
        Some(id) if key.ends_with("_id") => id.len() >= 8 && wanted.as_str().unwrap().starts_with(id),
        _ => finding[key] == *wanted,
    })
}

/// The labels know only some rules. Another rule or a cause may fire where something is wrong, and nowhere else.
fn false_alarms(report: &Value, labels: &Value) -> Vec<String> {
    let has_fault = items(&labels["must"]).chain(items(&labels["may"])).next().is_some();
    let is_labelled = |finding: &Value| LABELLED_RULES.lines().any(|rule| finding["rule"] == rule);
    let is_true = |finding: &Value| {
        has_fault && !is_labelled(finding)
            || items(&labels["must"]).any(|label| fits(finding, label))
            || items(&labels["may"]).any(|rule| *rule == finding["rule"])
    };
    let alarms = items(&report["findings"]).filter(|finding| finding["severity"] != "info" && !is_true(finding));
    alarms.map(|finding| format!("false alarm: {} {}", finding["rule"], finding["message"])).collect()
}

fn misses(report: &Value, labels: &Value, view: &str) -> Vec<String> {
    let wanted = items(&labels["must"]).filter(|label| items(&label["views"]).any(|name| name == view));
    let is_found = |label: &&Value| {
        let names_bug = |finding: &Value| {
            label["upstream"].as_str().is_none_or(|number| {
                items(&finding["upstream"]).any(|bug| bug["url"].as_str().unwrap().ends_with(&format!("/{number}")))
            })
        };
        items(&report["findings"])
            .any(|finding| finding["severity"] != "info" && fits(finding, label) && names_bug(finding))
    };
    wanted.filter(|label| !is_found(label)).map(|label| format!("missed: {label}")).collect()
}

fn false_citations(capture: &Capture, report: &Value) -> Vec<String> {
    let unproven = items(&report["findings"])
        .filter(|finding| finding["evidence"][0].is_null())
        .map(|finding| format!("no evidence: {finding}"));
    let cited = items(&report["findings"]).flat_map(|finding| items(&finding["evidence"]));
    let is_true = |cite: &&Value| {
        let (path, excerpt) = (cite["path"].as_str().unwrap(), cite["excerpt"].as_str().unwrap());
        let (line, column) = (cite["line"].as_u64().unwrap() as usize, cite["column"].as_u64().unwrap() as usize);
        excerpt.len() >= 8
            && capture.text(path).lines().nth(line - 1).is_some_and(|line| line[column - 1..].starts_with(excerpt))
    };
    cited.filter(|cite| !is_true(cite)).map(|cite| format!("false citation: {cite}")).chain(unproven).collect()
}

fn views(capture: &Capture) -> Vec<&'static str> {
    let labels = capture.labels();
    let is_labelled =
        |view: &&str| labels["views"].as_array().is_none_or(|views| views.iter().any(|name| name == view));
    VIEWS.iter().map(|(view, _)| *view).filter(is_labelled).filter(|view| capture.view(view).is_some()).collect()
}

fn assert_none(check: impl Fn(&Capture) -> Vec<String> + Sync) {
    let faults: Vec<_> = Capture::all()
        .par_iter()
        .flat_map_iter(|capture| check(capture).into_iter().map(|fault| format!("{} {fault}", capture.name)))
        .collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_view_gives_the_labelled_findings_and_no_other() {
    assert_none(|capture| {
        let labels = capture.labels();
        let of_view = |view| {
            let report = capture.report(view);
            let faults =
                [false_alarms(&report, &labels), misses(&report, &labels, view), false_citations(capture, &report)];
            faults.concat().into_iter().map(move |fault| format!("{view}: {fault}"))
        };
        views(capture).into_iter().flat_map(of_view).collect()
    });
}

#[test]
fn logs_alone_give_no_false_alarm_and_say_what_is_missing() {
    assert_none(|capture| {
        if !views(capture).contains(&"logs") {
            return Vec::new();
        }
        let report = run(&capture.input, &["analyze", "logs", "--format", "json"]).json();
        let says_so = items(&report["coverage"]).any(|row| row["not_checked"] != 0 && row["needs"][0].is_string());
        false_alarms(&report, &capture.labels())
            .into_iter()
            .chain((!says_so).then(|| "claims to have checked everything".into()))
            .collect()
    });
}

/// The tasks themselves wrote down when they started, so this does not rest on Nomad's account.
#[test]
fn each_witnessed_start_is_one_event_however_many_sources_show_it() {
    let checked = AtomicUsize::new(0);
    assert_none(|capture| {
        let witness = std::fs::read_to_string(capture.input.with_file_name("witness.log")).unwrap();
        if capture.view("events").is_none()
            || capture.labels()["still_restarting"] == true
            || !views(capture).contains(&"all")
        {
            return Vec::new();
        }
        checked.fetch_add(1, Ordering::Relaxed);
        let starts: Vec<Vec<_>> = witness
            .lines()
            .filter(|line| line.ends_with(" start"))
            .map(|line| line.split(' ').skip(1).take(2).collect())
            .collect();
        let timeline = capture.timeline("all");
        let differs = |start: &Vec<&str>| {
            let tasks = items(&timeline["allocations"])
                .filter(|alloc| alloc["id"] == start[0])
                .flat_map(|alloc| items(&alloc["tasks"]));
            let shown = tasks
                .filter(|task| task["name"] == start[1])
                .flat_map(|task| items(&task["events"]))
                .filter(|event| event["type"] == "Started")
                .count();
            let real = starts.iter().filter(|other| *other == start).count();
            (shown != real).then(|| format!("{start:?} started {real} times; the timeline shows {shown}"))
        };
        starts.iter().filter_map(differs).collect()
    });
    assert!(checked.into_inner() >= 122, "captures were skipped");
}

/// Rules judge allocations a few dozen at a time, on any thread.
#[test]
fn answers_on_many_allocations_are_all_counted_and_keep_their_order() {
    let log = (0..500_u32).map(|at| {
        let event = |kind: &str, message: &str| {
            format!(
                "2024-06-11T09:{:02}:{:02}.000Z [INFO]  client.alloc_runner.task_runner: Task event: \
                 alloc_id={:08x}-52d4-0b6f-e813-a94f20c6d7b1 task=web type={kind} msg=\"{message}\" failed=false\n",
                at / 60,
                at % 60,
                0xffff_ffff - at
            )
        };
        let exit = if at % 7 == 0 { "Exit Code: 137, Exit Message: OOM Killed" } else { "Exit Code: 0" };
        event("Received", "Task received by client") + &event("Started", "Task started") + &event("Terminated", exit)
    });
    let report =
        run_with_input(Path::new("."), &["analyze", "-", "--format=json"], log.collect::<String>().as_bytes()).json();
    let killed = items(&report["findings"]).filter(|finding| finding["rule"] == "oom-killed");
    let expected = (0..500_u32).step_by(7).map(|at| format!("{:08x}", 0xffff_ffff - at));
    assert_eq!(
        Vec::from_iter(killed.map(|finding| &finding["alloc_id"].as_str().unwrap()[..8])),
        Vec::from_iter(expected)
    );
    let of_rule = |rule: &str| items(&report["coverage"]).find(|coverage| coverage["rule"] == rule).unwrap();
    assert_eq!([&of_rule("oom-killed")["checked"], &of_rule("oom-killed")["not_checked"]], [500, 0]);
    let unjudged = of_rule("poststart-fails-health");
    assert_eq!(unjudged["not_checked"], 500);
    let asked_for = items(&unjudged["needs"]).filter_map(|need| need.as_str().unwrap().rsplit(' ').next());
    assert_eq!(Vec::from_iter(asked_for), ["ffffffff", "fffffffe", "fffffffd"]);
}
