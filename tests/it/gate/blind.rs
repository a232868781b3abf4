//! "Pass" means that what happened was looked at.

use super::*;

const LOOP: &str = "crash-loop@1.11.3";

fn note<'r>(report: &'r Value, kind: &str) -> &'r Value {
    items(&report["notes"])
        .find(|note| note["kind"] == kind)
        .unwrap_or_else(|| panic!("no {kind}: {}", report["notes"]))
}

fn input(capture: &str, path: &str) -> String {
    Capture::named(capture).input.join(path).display().to_string()
}

#[test]
fn a_restart_that_could_not_be_judged_exits_3_with_the_command_that_helps() {
    let logs = input(RESTARTED, "logs");
    let ran = Folder::new().run(&["analyze", &logs, "--format=json"]);
    assert_eq!(ran.code, 3);
    assert!(items(&ran.json()["verdict"]["unchecked_rules"]).any(|rule| rule == RULE));
    assert!(ran.stderr.lines().any(|line| line.contains(RULE) && line.contains("add the job spec: nomad ")));
}

#[test]
fn allow_unchecked_is_the_way_out_and_a_named_rule_outranks_all() {
    let (logs, folder) = (input(RESTARTED, "logs"), Folder::new());
    let analyze = |options: &[&str]| folder.run(&[&["analyze", &logs, "--format=json"], options].concat());
    let report = analyze(&[]).json();
    let unchecked = Vec::from_iter(items(&report["verdict"]["unchecked_rules"]).map(|rule| rule.as_str().unwrap()));
    assert_eq!(analyze(&["--allow-unchecked=all"]).code, 0);
    assert_eq!(analyze(&["--allow-unchecked", &unchecked.join(",")]).code, 0);
    assert_eq!(analyze(&["--allow-unchecked=crash-loop"]).code, 3);
    assert_eq!(analyze(&["--allow-unchecked=all", "--require", RULE]).code, 3);
    let report = analyze(&["--require=all", "--allow-unchecked", RULE]).json();
    assert!(items(&report["verdict"]["unchecked_rules"]).all(|rule| rule != RULE));
    assert_refused(&analyze(&["--allow-unchecked=crash-lop"]), "did you mean \"crash-loop\"?");
    assert_eq!(folder.analyze(RESTARTED, &["--allow-unchecked=all"]).code, 1);
}

#[test]
fn the_config_allows_unchecked_rules_too() {
    let analyze =
        |config: &str| Folder::new().with("nforensics.toml", config).run(&["analyze", &input(RESTARTED, "logs")]);
    assert_eq!(analyze("allow_unchecked = \"all\"").code, 0);
    assert_eq!(analyze("allow_unchecked = [\"all\"]").code, 0);
    assert_eq!(analyze("allow_unchecked = [\"crash-loop\"]").code, 3);
    assert_refused(&analyze("\nallow_unchecked = [\"crash-lop\"]"), "nforensics.toml:2: no rule is called");
}

#[test]
fn what_another_job_lacks_does_not_hold_up_the_job_that_was_asked_about() {
    let alloc = |id: &str, job: &str, events: &[&str]| {
        let events = events
            .iter()
            .zip(1_i64..)
            .map(|(kind, at)| json!({"Type": kind, "Time": (1_718_096_400 + at) * 1_000_000_000}));
        json!({"ID": id, "Namespace": "default", "JobID": job, "TaskGroup": "app", "ClientStatus": "running",
               "DesiredStatus": "run", "TaskStates": {"web": {"State": "running", "Events": Vec::from_iter(events)}}})
    };
    let restart = ["Received", "Started", "Restart Signaled", "Terminated", "Restarting", "Started"];
    let list = json!([
        alloc("a4532ff1-52d4-0b6f-e813-a94f20c6d7b1", "shop", &restart),
        alloc("b7c01d22-52d4-0b6f-e813-a94f20c6d7b2", "docs", &restart[..2]),
    ]);
    let folder = Folder::new().with("allocations.json", list.to_string());
    let holds_up = |job: &str| {
        let report = folder.run(&["analyze", "allocations.json", "--format=json", "--job", job]).json();
        items(&report["verdict"]["unchecked_rules"]).any(|rule| rule == RULE)
    };
    assert_eq!((holds_up("shop"), holds_up("docs")), (true, false));
}

#[test]
fn evidence_in_which_nothing_was_judged_does_not_pass() {
    let (nodes, folder) = (input(LOOP, "api/nodes.json"), Folder::new());
    let ran = folder.run(&["analyze", &nodes, "--format=json"]);
    assert_eq!(ran.code, 3);
    assert!(note(&ran.json(), "nothing-judged")["message"].as_str().unwrap().contains("nforensics collect"));
    assert_eq!(folder.run(&["analyze", &nodes, "--allow-unchecked=all"]).code, 0);
}

#[test]
fn an_unknown_error_alone_does_not_pass_and_the_verdict_counts_it() {
    let line = "2024-06-11T09:00:00.000Z [ERROR] client: failed to frob: error=\"the wibble is wobbly\"\n";
    let folder = Folder::new().with("client.log", line);
    assert_eq!(folder.run(&["analyze", "client.log"]).code, 3);
    assert_eq!(Folder::new().with("event", "Terminated: Exit Code: 1\n").run(&["analyze", "event"]).code, 3);
    let (code, report) = folder.report(SOUND, &["client.log"]);
    let reason = report["verdict"]["reason"].as_str().unwrap();
    assert!(code == 0 && reason.contains("1 warning or error line with no known cause"), "{reason}");
}

#[test]
fn a_file_that_gave_nothing_is_named_and_if_it_was_asked_for_the_gate_does_not_pass() {
    let folder = Folder::new().with("client.bin", b"\x8f\x01\xfe\x02\x9c\x03").with("empty.log", "");
    fs::create_dir(folder.path("no-logs")).unwrap();
    for name in ["client.bin", "empty.log", "no-logs"] {
        let (code, report) = folder.report(SOUND, &[name]);
        let note = note(&report, "gave-nothing");
        assert_eq!((code, &note["inputs"]), (3, &json!([name])));
    }
    fs::write(folder.path("events.ndjson"), Capture::named(SOUND).text("events.ndjson")).unwrap();
    let ran = folder.analyze(SOUND, &["."]);
    assert!(ran.code == 0 && ran.stdout.contains("client.bin") && ran.stdout.contains("empty.log"), "{}", ran.stdout);
}

#[test]
fn two_clusters_are_refused_and_each_is_named() {
    let pairs = [
        ["gh27499-system-after-drain@1.11.2", "gh27499-system-after-drain@1.11.3"],
        [RESTARTED, "delay-without-service@1.11.3"],
        [LOOP, SOUND],
    ];
    for (pair, view) in pairs.iter().flat_map(|pair| ["", "api", "logs"].map(|view| (pair, view))) {
        let ran = Folder::new().run(&["analyze", &input(pair[0], view), &input(pair[1], view)]);
        assert_refused(&ran, "more than one cluster");
        pair.iter().for_each(|name| assert_refused(&ran, &format!("{name}/ (see ")));
    }
}

#[test]
fn one_log_that_goes_on_with_another_cluster_does_not_pass() {
    let log = [SOUND, "delay-without-service@1.11.3"].map(|name| Capture::named(name).text("logs/server.log")).concat();
    let ran = Folder::new().with("server.log", log).run(&["analyze", "server.log", "--format=json"]);
    assert_eq!((ran.code, &note(&ran.json(), "mixed-clusters")["incomplete"]), (3, &json!(true)));
}

#[test]
fn a_window_without_a_zone_is_refused_when_the_logs_are_not_in_utc() {
    let capture = Capture::named("restart-lifecycle@1.6.3");
    let later = "2026-12-25T15:00:00.000+0100 [INFO]  client: node registration complete\n";
    let folder = Folder::new().with("client.log", capture.text("logs/client-1.log") + later);
    let jobs = capture.input.join("jobs");
    let analyze =
        |options: &[&str]| folder.run(&[&["analyze", "client.log", jobs.to_str().unwrap()], options].concat());
    assert_refused(&analyze(&["--since=2026-12-25T13:00"]), "add --timezone=+01:00");
    assert_eq!(analyze(&["--since=2026-12-25T13:00", "--timezone=+01:00"]).code, 1);
    assert_eq!(analyze(&["--since=2026-12-25T13:00+01:00"]).code, 1);
    let all = analyze(&["--format=json"]).json()["findings"].as_array().unwrap().len();
    let report = analyze(&["--since=2026-12-25T13:00Z", "--format=json"]).json();
    let expected = format!("only the time from 2026-12-25 13:00:00 UTC is shown; the filters hide {all} finding");
    assert!(note(&report, "filtered")["message"].as_str().unwrap().starts_with(&expected), "{}", report["notes"]);
}

#[test]
fn a_finding_with_no_job_belongs_to_every_namespace() {
    let allocs = Capture::named(SOUND).text("api/allocations.json");
    let folder = Folder::new().with("prod.json", allocs.replace("\"Namespace\":\"default\"", "\"Namespace\":\"prod\""));
    let logs = input("leader-flaps@1.11.3", "logs");
    let report = folder.run(&["analyze", "prod.json", &logs, "--namespace=prod", "--format=json"]).json();
    assert!(items(&report["findings"]).any(|finding| finding["rule"] == "leadership-churn"));
    assert_eq!(folder.analyze(SOUND, &["--namespace=porod"]).code, 3);
}

#[test]
fn a_written_baseline_holds_only_what_a_baseline_needs() {
    let folder = Folder::new();
    assert_eq!(folder.analyze(LOOP, &["--write-baseline=known.json"]).code, 1);
    let known: Value = serde_json::from_str(&folder.read("known.json")).unwrap();
    let keys = |object: &Value| BTreeSet::from_iter(object.as_object().unwrap().keys().cloned());
    assert_eq!(keys(&known), ["findings", "schema_version"].map(String::from).into());
    let nine = ["rule", "severity", "fingerprint", "occurrences", "standing", "namespace", "job", "group", "task"];
    assert_eq!(keys(&known["findings"][0]), nine.map(String::from).into());
    assert_eq!(folder.analyze(LOOP, &["--baseline=known.json"]).code, 0);
}

#[test]
fn the_verdict_says_when_a_known_finding_is_more_frequent() {
    let (_, mut report) = Folder::new().report(LOOP, &[]);
    assert_eq!(report["findings"][0]["occurrences"], 5);
    report["findings"][0]["occurrences"] = 3.into();
    let (code, report) = Folder::new().with("known.json", report.to_string()).report(LOOP, &["--baseline=known.json"]);
    assert!(code == 0 && report["verdict"]["reason"].as_str().unwrap().contains("5 now, 3 in the baseline"));
}

#[test]
fn a_baseline_excuses_one_cause_and_a_coarse_one_excuses_any() {
    let log = |code: u8| {
        let run = |second: u8| {
            [("Started", "Task started by client".into()), ("Terminated", format!("Exit Code: {code}")), ("Restarting", "Task restarting in 1s".into())]
                .iter()
                .zip(second..)
                .map(|((kind, message), second): (&(_, String), _)| {
                    format!(
                        "2024-06-11T09:00:{second:02}.000Z [INFO]  client.alloc_runner.task_runner: Task event: \
                         alloc_id=a4532ff1-52d4-0b6f-e813-a94f20c6d7b1 task=web type={kind} msg=\"{message}\" failed=false\n"
                    )
                })
                .collect::<String>()
        };
        [0, 4, 8, 12].map(run).concat()
    };
    let folder = Folder::new().with("before.log", log(1)).with("after.log", log(78));
    folder.run(&["analyze", "before.log", "--write-baseline=fine.json"]);
    folder.run(&["analyze", "before.log", "--write-baseline=coarse.json", "--redact"]);
    assert!(folder.read("fine.json").contains("\"v2:") && folder.read("coarse.json").contains("\"v1:"));
    let standing = |log: &str, baseline: &str| {
        let report = folder.run(&["analyze", log, "--baseline", baseline, "--format=json"]).json();
        report["findings"][0]["standing_reason"].as_str().unwrap().to_owned()
    };
    assert_eq!(standing("before.log", "fine.json"), "in the baseline");
    assert_eq!(standing("after.log", "fine.json"), "new: the baseline has it only with another cause");
    assert_eq!(standing("after.log", "coarse.json"), "in the baseline");
}
