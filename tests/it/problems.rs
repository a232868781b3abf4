//! Problems: one for each root cause, on recordings of whole incidents.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use rayon::prelude::*;
use serde_json::{Value, json};

use crate::common::{Capture, analyze_incident, fixtures, items, run, run_with_input};

/// The recordings of a folder that have labels for problems.
fn labelled(folder: &str) -> Vec<Capture> {
    let paths = fs::read_dir(fixtures(folder)).unwrap().map(|entry| entry.unwrap().path());
    let all = paths
        .map(|path| Capture { name: path.file_name().unwrap().to_str().unwrap().into(), input: path.join("input") });
    let labelled: Vec<_> = all.filter(|capture| capture.labels()["problems"].is_array()).collect();
    assert!(labelled.len() >= 3, "{folder}");
    labelled
}

fn names(list: &Value) -> BTreeSet<&str> {
    list.as_array().into_iter().flatten().map(|name| name.as_str().unwrap().split('/').next().unwrap()).collect()
}

fn blames_as(problem: &Value, label: &Value) -> bool {
    let cause = &problem["cause"];
    items(&label["component"]).any(|component| *component == cause["component"])
        && ["node_id", "job"].iter().all(|key| label[key].is_null() || label[key] == cause[key])
}

fn may_hurt(problem: &Value, label: &Value) -> bool {
    names(&problem["jobs"]).is_subset(&(&names(&label["jobs"]) | &names(&label["may_jobs"])))
}

fn fits(problem: &Value, label: &Value) -> bool {
    blames_as(problem, label)
        && may_hurt(problem, label)
        && names(&label["jobs"]).is_subset(&names(&problem["jobs"]))
        && (label["ongoing"].is_null() || label["ongoing"] == problem["ongoing"])
}

#[test]
fn each_root_cause_is_one_problem() {
    labelled("incidents").into_par_iter().chain(labelled("causes")).for_each(|capture| {
        let (report, labels) = (capture.report("all"), capture.labels());
        let mut left: Vec<_> = items(&report["problems"]).collect();
        for label in items(&labels["problems"]) {
            match left.iter().position(|problem| fits(problem, label)) {
                Some(at) => _ = left.remove(at),
                None => {
                    assert_eq!(label["optional"], true, "{}: {label} is not in {:#}", capture.name, report["problems"])
                }
            }
        }
        assert!(left.is_empty(), "{}: {left:#?}", capture.name);
    });
}

#[test]
fn every_alarm_is_in_one_problem_and_every_link_stays_within_one() {
    Capture::all().into_par_iter().chain(labelled("incidents")).for_each(|capture| {
        let report = capture.report("all");
        for (at, finding) in items(&report["findings"]).enumerate() {
            let holders = items(&report["problems"]).filter(|problem| items(&problem["findings"]).any(|it| *it == at));
            let expected = Vec::from_iter((finding["severity"] != "info").then_some(&finding["problem"]));
            assert_eq!(Vec::from_iter(holders.map(|problem| &problem["id"])), expected, "{}", capture.name);
        }
        for link in items(&report["links"]) {
            let holds_both = |problem: &Value| {
                ["cause", "effect"].iter().all(|end| items(&problem["incidents"]).any(|id| *id == link[end]))
            };
            assert!(items(&report["problems"]).any(holds_both), "{}: {link}", capture.name);
        }
    });
}

#[test]
fn less_evidence_gives_the_same_root_cause_or_none() {
    labelled("incidents").into_par_iter().for_each(|capture| {
        let labels = capture.labels();
        let stream = if capture.input.join("events.ndjson").exists() { "events.ndjson" } else { "events.ndjson.gz" };
        for paths in [
            &["logs"][..],
            &["logs", "jobs"],
            &["api"],
            &[stream],
            &["logs", "api", stream],
            &["cli"],
            &["cli", "jobs"],
        ] {
            if paths[0] == "cli" && !capture.input.join("cli").exists() {
                continue;
            }
            let report = run(&capture.input, &[&["analyze", "--format", "json"], paths].concat()).json();
            for problem in items(&report["problems"]).filter(|problem| !problem["cause"].is_null()) {
                // A log may not say which job or node it is about.
                let is_true = |label: &Value| {
                    let mut known = label.clone();
                    ["node_id", "job"]
                        .iter()
                        .filter(|key| problem["cause"][key].is_null())
                        .for_each(|key| known[key] = Value::Null);
                    // CLI text shortens ids.
                    if let [Some(whole), Some(short)] =
                        [&label["node_id"], &problem["cause"]["node_id"]].map(Value::as_str)
                        && whole.starts_with(short)
                    {
                        known["node_id"] = short.into();
                    }
                    blames_as(problem, &known) && may_hurt(problem, label)
                };
                assert!(items(&labels["problems"]).any(is_true), "{} from {paths:?}: {problem:#}", capture.name);
            }
        }
    });
}

#[test]
fn in_cli_text_a_replacement_dates_the_loss_of_a_node() {
    let report = analyze_incident("cascade", &["cli", "jobs", "--format=json"]).json();
    let [of_node, _] = Vec::from_iter(items(&report["problems"]))[..] else { panic!("{:#}", report["problems"]) };
    assert_eq!(of_node["jobs"], json!(["billing", "cache", "orders-api", "postgres", "storefront"]));
    assert!(of_node["start"].as_str().unwrap().starts_with("2026-12-27T14:08:0"), "{}", of_node["start"]);
}

/// The ids of the jobs that the problems blame.
fn blamed(report: &Value) -> BTreeSet<&str> {
    items(&report["problems"]).filter_map(|problem| problem["cause"]["job"].as_str()).collect()
}

#[test]
fn a_stream_that_starts_after_the_cause_blames_no_job_for_its_exits() {
    let cascade = Capture { name: "cascade".into(), input: fixtures("incidents/cascade@1.11.3/input") };
    let stream = cascade.text("events.ndjson");
    let late = stream.lines().skip_while(|frame| !frame.contains("Not Restarting"));
    let report = crate::common::of_paste("analyze", &Vec::from_iter(late).join("\n"), &[]);
    let of_orders = items(&report["problems"]).find(|problem| problem["jobs"] == json!(["orders-api"])).unwrap();
    assert!(of_orders["undecided"].as_str().unwrap().contains("starts too late"), "{of_orders:#}");
    assert!(blamed(&report).iter().all(|job| *job == "thumbnailer"), "{:#}", report["problems"]);
    assert!(!names(&report["unaffected_jobs"]).contains("postgres"), "its lost allocation is not in the stream");
}

#[test]
fn nor_does_it_blame_a_job_for_the_restarts_by_its_template() {
    let input = fixtures("incidents/drain-without-room@1.9.7/input");
    let stream = Capture { name: "drain".into(), input }.text("events.ndjson");
    let late = Vec::from_iter(stream.lines().skip(stream.lines().count() * 3 / 4)).join("\n");
    let report = crate::common::of_paste("analyze", &late, &[]);
    assert!(!crate::common::alarms(&report, "template-restart-storm").is_empty());
    assert_eq!(blamed(&report), BTreeSet::new(), "{:#}", report["problems"]);
}

#[test]
fn one_clients_log_blames_no_job_for_what_it_cannot_show() {
    let of = |name| analyze_incident(name, &["logs/client-3.log", "jobs", "--format=json"]).json();
    let upstream = of("bad-upstream-version");
    let asks_for_upstream =
        |problem: &Value| problem["undecided"].as_str().is_some_and(|it| it.contains("needs job accounts"));
    assert!(items(&upstream["problems"]).any(asks_for_upstream) && !blamed(&upstream).contains("checkout"));
    let broken = of("node-lost-its-programs");
    let [of_all] = Vec::from_iter(items(&broken["problems"]))[..] else { panic!("{:#}", broken["problems"]) };
    assert_eq!((&of_all["cause"], &of_all["jobs"]), (&Value::Null, &json!(["basket", "reviews", "search"])));
}

fn cause_ids(report: &Value) -> Vec<&Value> {
    items(&report["problems"]).map(|problem| &problem["cause"]["id"]).collect()
}

#[test]
fn jobs_that_fail_only_on_one_nomad_version_blame_it() {
    let input = fixtures("incidents/datacenter-fault@1.11.3/input");
    let moved = |line: &str| {
        let mut frame: Value = serde_json::from_str(line).ok()?;
        let nodes = frame["Events"].as_array_mut()?.iter_mut().filter_map(|event| event["Payload"].get_mut("Node"));
        for node in nodes.filter(|node| node["Datacenter"] == "west") {
            (node["Datacenter"], node["Attributes"]["nomad.version"]) = (json!("east"), json!("1.11.2"));
        }
        Some(format!("{frame}\n"))
    };
    let stream = Capture { name: "datacenter".into(), input }.text("events.ndjson");
    let report = crate::common::of_paste("analyze", &String::from_iter(stream.lines().filter_map(moved)), &[]);
    assert_eq!(cause_ids(&report), ["bad-release"], "{:#}", report["problems"]);
}

#[test]
fn jobs_of_one_driver_that_no_longer_start_on_any_node_blame_the_driver() {
    let alloc = |number: i64, driver: &str, steps: &[(&str, i64, &str)]| {
        let (job, time) = (format!("shop-{}", number / 2), |second: i64| (1_798_380_000 + second) * 1_000_000_000);
        let events =
            steps.iter().map(|(kind, at, said)| json!({"Type": kind, "Time": time(*at), "DisplayMessage": said}));
        let failed = steps.iter().any(|(kind, ..)| *kind == "Not Restarting");
        let (status, state) = if failed { ("failed", "dead") } else { ("running", "running") };
        let groups = json!([{"Name": "web", "Count": 2, "Tasks": [{"Name": "web", "Driver": driver}]}]);
        json!({
            "ID": format!("{number:08x}-0000-0000-0000-000000000000"), "Name": format!("{job}.web[{}]", number % 2),
            "NodeID": format!("{:08x}-1111-1111-1111-111111111111", number % 2), "Namespace": "default", "JobID": job,
            "Job": {"ID": job, "Namespace": "default", "Type": "service", "Version": 0, "CreateIndex": 1,
                    "JobModifyIndex": 1, "TaskGroups": groups},
            "TaskGroup": "web", "DesiredStatus": "run", "ClientStatus": status,
            "TaskStates": {"web": {"State": state, "Failed": failed, "Events": Vec::from_iter(events)}},
            "CreateIndex": 10 + number, "ModifyIndex": 30 + number, "AllocModifyIndex": 10 + number,
            "CreateTime": time(steps[0].1), "ModifyTime": time(60),
        })
    };
    let unstarted = (0..6).map(|number| {
        let error = format!("the helper of shop-{} gave no answer", number / 2);
        let at = 1 + 2 * number;
        let ran =
            [("Received", -99, ""), ("Started", -98, ""), ("Restart Signaled", -2, "User requested task to restart")];
        let restart = [("Terminated", -1, "Exit Code: 0"), ("Restarting", 0, "")];
        alloc(
            number,
            "java",
            &[&ran[..], &restart, &[("Driver Failure", at, &error), ("Not Restarting", at + 1, "")]].concat(),
        )
    });
    let started = (6..8).map(|number| alloc(number, "exec", &[("Received", 0, ""), ("Started", 5, "")]));
    let paste = String::from_iter(unstarted.chain(started).map(|alloc| format!("{alloc}\n")));
    let report = crate::common::of_paste("analyze", &paste, &[]);
    assert_eq!(cause_ids(&report), ["bad-driver"], "{:#}", report["problems"]);
}

#[test]
fn a_format_is_the_same_alone_and_beside_one_that_needs_the_timelines() {
    let folder = tempfile::tempdir().unwrap();
    let beside = format!("--report=json={}", folder.path().join("report.json").display());
    for format in ["--format=text", "--format=short", "--format=junit", "--format=github"] {
        let options = [".", "--verbose", "--task-logs", format];
        let [alone, with_json] = [&options[..], &[&options[..], &[&beside]].concat()]
            .map(|options| analyze_incident("bad-node-bad-version", options).stdout);
        assert!(!alone.is_empty() && alone == with_json, "{format}");
    }
}

/// The problems, less their citations and the words that only a task's own output gives.
fn outline(report: &Value) -> Vec<Value> {
    let outline = |problem: &Value| {
        let of_cause = ["component", "node_id", "job", "job_version"].map(|key| &problem["cause"][key]);
        let keys = ["headline", "start", "end", "ongoing", "jobs", "effects", "compared", "findings"];
        json!([keys.map(|key| &problem[key]), of_cause])
    };
    items(&report["problems"]).map(outline).collect()
}

#[test]
fn path_order_threads_and_facts_files_change_no_problem() {
    labelled("incidents").into_par_iter().for_each(|capture| {
        let mut paths: Vec<_> = fs::read_dir(&capture.input)
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        paths.sort();
        let report = |paths: &[String], threads| {
            let paths = Vec::from_iter(paths.iter().map(String::as_str));
            run(&capture.input, &[&["analyze", "--format", "json", "--threads", threads], &paths[..]].concat()).json()
        };
        let expected = report(&paths, "1");
        paths.reverse();
        assert_eq!(report(&paths, "4")["problems"], expected["problems"], "{}", capture.name);

        let folder = tempfile::tempdir().unwrap();
        let facts = folder.path().join("all.facts").to_str().unwrap().to_owned();
        assert_eq!(run(&capture.input, &["extract", ".", "-o", &facts]).code, 0);
        assert_eq!(outline(&report(&[facts], "2")), outline(&expected), "{}", capture.name);
    });
}

#[test]
fn the_summary_fits_one_screen() {
    for name in ["cascade", "bad-node-bad-version", "why"] {
        let summary = analyze_incident(name, &["."]).stdout;
        assert!(summary.lines().count() <= 45, "{summary}");
        insta::assert_snapshot!(format!("summary_of_{name}"), summary);
    }
}

/// The text report of so many nodes that go down, with 60 jobs on them.
fn text_of_dead_nodes(nodes: usize, options: &[&str]) -> String {
    let read = |name: &str| -> Value {
        let path = fixtures("incidents/cascade@1.11.3/input/api").join(name);
        serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
    };
    let node_id = |number: usize| json!(format!("{:08x}-1111-1111-1111-111111111111", 0xa000 + number % nodes));
    let lost = (0..60).map(|number| {
        let mut alloc = read("alloc-00d0cdeb.json");
        (alloc["ID"], alloc["NodeID"]) = (json!(format!("{number:08x}-0000-0000-0000-000000000000")), node_id(number));
        (alloc["JobID"], alloc["Job"]) = (json!(format!("shop-{number}")), Value::Null);
        alloc
    });
    let dead = (0..nodes).map(|number| {
        let mut node = read("node-b37f70b6.json");
        (node["ID"], node["Name"]) = (node_id(number), json!(format!("client-{number}")));
        node
    });
    let paste = String::from_iter(lost.chain(dead).map(|object| format!("{object}\n")));
    run_with_input(&fixtures(""), &[&["analyze", "-"], options].concat(), paste.as_bytes()).stdout
}

#[test]
fn nodes_that_take_many_jobs_down_are_summed_up_too() {
    let summary = text_of_dead_nodes(5, &[]);
    assert!(summary.lines().count() <= 30 && summary.contains("and 52 more jobs"), "{summary}");
    assert!(text_of_dead_nodes(5, &["--problem", "1"]).contains("shop-59 "));
}

#[test]
fn one_finding_is_shown_whole_however_many_jobs_it_hurt() {
    let (plain, verbose) = (text_of_dead_nodes(1, &[]), text_of_dead_nodes(1, &["--verbose"]));
    let from_finding = |text: &str| text.split_once("error[node-heartbeat-missed]").map(|(_, rest)| rest.to_owned());
    assert!(from_finding(&plain).is_some() && from_finding(&plain) == from_finding(&verbose), "{plain}");
    assert!(plain.lines().count() <= 45 && plain.contains("and 52 more jobs; --problem 1 lists them"), "{plain}");
    assert!(verbose.contains("shop-59 "));
}

#[test]
fn one_problem_or_all_are_shown_with_their_proofs() {
    let (second, all) =
        (analyze_incident("cascade", &[".", "--problem", "2"]), analyze_incident("cascade", &[".", "--verbose"]));
    assert!(
        second.stdout.contains("error[crash-loop]: job thumbnailer")
            && second.stdout.contains("changed  workers/resize/Config.args"),
        "{}",
        second.stdout
    );
    assert!(!second.stdout.contains("postgres"), "{}", second.stdout);
    assert!(
        all.stdout.contains("error[node-heartbeat-missed]")
            && all.stdout.contains("error[crash-loop]: job thumbnailer")
    );
    let missing = analyze_incident("cascade", &[".", "--problem", "3"]);
    assert!(missing.code == 2 && missing.stderr.contains("no problem 3"), "{}", missing.stderr);
    assert!(
        analyze_incident("preempted", &["."]).stdout.contains("warning[placement-blocked]"),
        "one finding is shown whole"
    );
}

#[test]
fn every_format_names_the_problem_before_any_finding() {
    for format in ["text", "short", "json", "jsonl", "markdown", "html", "junit", "github"] {
        let report = analyze_incident("cascade", &[".", "--format", format, "--verbose"]).stdout;
        let (problem, finding) = (report.find("went down and took 4 jobs down"), report.find("missed its heartbeat"));
        assert!(problem.is_some() && problem < finding, "{format}: {problem:?} {finding:?}");
        assert!(report.to_lowercase().contains("affected"), "{format}");
    }
}

#[test]
fn jsonl_has_a_line_for_each_job_that_was_not_affected() {
    let lines = analyze_incident("cascade", &[".", "--format=jsonl"]).stdout;
    let records = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let unaffected = records.filter(|record| record["record"] == "unaffected").map(|record| record["job"].clone());
    assert_eq!(Vec::from_iter(unaffected), ["docs", "report"]);
}

#[test]
fn a_filter_keeps_the_root_cause_and_a_sound_version_is_not_blamed() {
    for (name, job, node) in [("cascade", "billing", "client-2"), ("bad-node-bad-version", "cart", "client-3")] {
        let report = analyze_incident(name, &[".", "--job", job, "--format", "json"]).json();
        assert_eq!(Vec::from_iter(items(&report["problems"]).map(|problem| &problem["cause"]["node_name"])), [node]);
        for finding in items(&report["findings"]).filter(|finding| finding["rule"] != "template-restart-storm") {
            assert!(finding["advice"].as_str().unwrap().contains("probably not at fault"), "{finding:#}");
            assert_eq!(finding["changed_fields"], json!([]));
        }
    }
}

#[test]
fn a_summary_is_not_read_as_evidence() {
    let summary = analyze_incident("cascade", &["."]).stdout;
    assert_eq!(run_with_input(Path::new("."), &["analyze", "-"], summary.as_bytes()).code, 2);
}
