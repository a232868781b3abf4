//! Each form in which people keep evidence gives what the clean file gives, or says why it cannot.

use std::path::Path;

use serde_json::{Value, json};

use crate::common::{Capture, alarms, coverage, gzip, items, of_paste, run, run_with_input};

const ID: &str = "7c1e90aa-52d4-0b6f-e813-a94f20c6d7b1";
const RUNNER: &str = "client.alloc_runner.task_runner";
const JOB: &str =
    "job \"shop\" {\n  group \"web\" {\n    task \"cart\" {\n      shutdown_delay = \"5s\"\n    }\n  }\n}\n";

/// A restart that skips its delay: for each event the seconds past 07:14 UTC, its type and its message.
const EVENTS: [(&str, &str, &str); 6] = [
    ("00.100", "Received", "Task received by client"),
    ("00.900", "Started", "Task started by client"),
    ("20.118", "Restart Signaled", "User requested running tasks to restart"),
    ("20.118", "Terminated", "Exit Code: 3"),
    ("20.130", "Restarting", "Task restarting in 0s"),
    ("20.400", "Started", "Task started by client"),
];

struct Record {
    /// `07:14:20.118`
    utc: String,
    /// The same two hours east.
    local: String,
    /// From the logger on, as syslog gets it.
    text: String,
    line: String,
    kind: &'static str,
    message: &'static str,
}

fn records() -> Vec<Record> {
    let record = |(seconds, kind, message): (&str, &'static str, &'static str)| {
        let quoted = if kind.contains(' ') { format!("\"{kind}\"") } else { kind.into() };
        let text =
            format!("{RUNNER}: Task event: alloc_id={ID} task=cart type={quoted} msg=\"{message}\" failed=false");
        let (utc, local) = (format!("07:14:{seconds}"), format!("09:14:{seconds}"));
        Record { line: format!("2024-06-11T{local}+0200 [INFO]  {text}"), utc, local, text, kind, message }
    };
    EVENTS.map(record).into()
}

fn each(form: impl Fn(&Record) -> String) -> String {
    records().iter().map(|record| form(record) + "\n").collect()
}

fn newest_first(form: impl Fn(&Record) -> String) -> String {
    records().iter().rev().map(|record| form(record) + "\n").collect()
}

fn clean() -> String {
    each(|record| record.line.clone())
}

fn kinds(timeline: &Value) -> Vec<&str> {
    items(&timeline["allocations"][0]["tasks"][0]["events"]).map(|event| event["type"].as_str().unwrap()).collect()
}

fn has_note(result: &Value, kind: &str, words: &str) -> bool {
    items(&result["notes"]).any(|note| note["kind"] == kind && note["message"].as_str().unwrap().contains(words))
}

/// The paste gives the events once each, in order and at their time to the second, and with the job the finding.
#[track_caller]
fn assert_reads_as_clean(paste: &str, options: &[&str]) {
    let timeline = of_paste("timeline", paste, options);
    assert_eq!(kinds(&timeline), EVENTS.map(|(_, kind, _)| kind), "{paste}");
    let (alloc, events) = (&timeline["allocations"][0], &timeline["allocations"][0]["tasks"][0]["events"]);
    assert_eq!(
        (&alloc["id"], &alloc["tasks"][0]["name"], &events[3]["message"]),
        (&json!(ID), &json!("cart"), &json!("Exit Code: 3")),
        "{paste}"
    );
    let time = events[2]["time"].as_str().unwrap();
    assert!(time.starts_with("2024-06-11T07:14:20") && time.ends_with('Z'), "{time} in {paste}");
    assert_eq!(
        alarms(&of_paste("analyze", &format!("{paste}\n{JOB}"), options), "shutdown-delay-skipped").len(),
        1,
        "{paste}"
    );
}

fn journal(record: &Record, text: &str) -> String {
    format!("Jun 11 {} node-7 nomad[812]: {text}", &record.utc[..8])
}

#[test]
fn hclog_text_indented_padded_or_with_source_locations() {
    assert_reads_as_clean(&clean(), &[]);
    assert_reads_as_clean(&each(|r| format!("    {}", r.line.replace("[INFO] ", "[INFO ]"))), &[]);
    assert_reads_as_clean(&each(|r| r.line.replace("[INFO]  ", "[INFO]  taskrunner/task_runner.go:1403: ")), &[]);
}

#[test]
fn log_json_plain_prefixed_pretty_and_without_level() {
    let object = |r: &Record| {
        let time = format!("2024-06-11T{}204Z", r.utc);
        json!({"@level": "info", "@message": "Task event", "@module": RUNNER, "@timestamp": time, "alloc_id": ID, "failed": false, "msg": r.message, "task": "cart", "type": r.kind})
    };
    assert_reads_as_clean(&each(|r| object(r).to_string()), &[]);
    assert_reads_as_clean(&each(|r| journal(r, &object(r).to_string().replace("\"@level\":\"info\",", ""))), &[]);
    assert_reads_as_clean(&each(|r| format!("{:#}", object(r))), &[]);
}

#[test]
fn journald_and_syslog_prefixes() {
    assert_reads_as_clean(&each(|r| journal(r, &format!("    {}", r.line))), &[]);
    assert_reads_as_clean(&each(|r| format!("Jun  1 00:00:00 node-7 start-nomad.sh: {}", r.line)), &[]);
    assert_reads_as_clean(&each(|r| format!("août 11 07:14:02 node-7 nomad[812]: {}", r.line)), &[]);
    assert_reads_as_clean(&each(|r| format!("2024-06-11T09:14:02+0200 node-7 nomad[812]: {}", r.line)), &[]);
    assert_reads_as_clean(
        &each(|r| {
            json!({"__REALTIME_TIMESTAMP": "1718090042119000", "_HOSTNAME": "node-7", "MESSAGE": r.line}).to_string()
        }),
        &[],
    );
}

#[test]
fn syslog_copies_count_once_in_either_order_and_apart() {
    assert_reads_as_clean(&each(|r| format!("{}\n{}", journal(r, &r.line), journal(r, &r.text))), &[]);
    assert_reads_as_clean(&(each(|r| journal(r, &format!(" {}", r.text))) + &each(|r| journal(r, &r.line))), &[]);
}

#[test]
fn syslog_alone_needs_a_year_and_a_zone_and_says_so() {
    let paste = each(|r| journal(r, &r.text));
    let timeline = of_paste("timeline", &paste, &[]);
    assert_eq!(
        (kinds(&timeline).len(), &timeline["allocations"][0]["tasks"][0]["events"][0]["time"]),
        (6, &Value::Null)
    );
    assert!(has_note(&timeline, "no-year", "--year"));
    assert!(has_note(&of_paste("timeline", &paste, &["--year", "2024"]), "no-time-zone", "--timezone"));
    assert_reads_as_clean(&paste, &["--year", "2024", "--timezone", "UTC"]);
    assert_reads_as_clean(&paste.replace(" 07:", " 09:"), &["--year", "2024", "--timezone", "Europe/Berlin"]);
}

#[test]
fn a_year_comes_from_a_nearby_line_also_across_new_year() {
    let text = &records()[1].text;
    let paste = format!(
        "Dec 31 23:59:58 n nomad[1]: 2023-12-31T22:59:58.000Z [INFO]  client: node registration complete\nJan  1 00:00:02 n nomad[1]: {text}\n"
    );
    assert_eq!(
        of_paste("timeline", &paste, &[])["allocations"][0]["tasks"][0]["events"][0]["time"],
        "2023-12-31T23:00:02Z"
    );
}

#[test]
fn other_programs_are_not_nomad_even_when_they_quote_it() {
    let others = |r: &Record| {
        format!(
            "Jun 11 07:14:03 node-7 kernel: oom-kill: task=cart\nJun 11 07:14:03 node-7 consul[7]: {}",
            r.line.replace("cart", "ghost")
        )
    };
    let paste = each(|r| format!("{}\n{}", journal(r, &r.line), others(r)));
    assert_reads_as_clean(&paste, &[]);
    assert_eq!(items(&of_paste("timeline", &paste, &[])["allocations"][0]["tasks"]).count(), 1);
    let consul = format!("2024-06-11T07:14:02.118Z [WARN]  agent: Check is now critical: check=_nomad-check-{ID}\n");
    assert_eq!(of_paste("analyze", &consul, &[])["inputs"][0]["formats"], json!(["neighbour-log"]));
}

#[test]
fn the_format_before_0_9_takes_its_zone_from_plugin_lines_or_the_option() {
    let restart =
        format!("2018/05/02 16:40:11.204417 [INFO] client: Restarting task \"cart\" for alloc \"{ID}\" in 15.2s\n");
    let time = |paste: &str, options| {
        of_paste("timeline", paste, options)["allocations"][0]["tasks"][0]["events"][0]["time"].clone()
    };
    assert_eq!(time(&restart, &[]), "2018-05-02T16:40:11.204-00:00");
    assert_eq!(time(&restart, &["--timezone", "-05:00"]), "2018-05-02T21:40:11.204Z");
    assert_eq!(
        time(&format!("2018-05-02T16:40:10.000+0300 [DEBUG] plugin: starting plugin\n{restart}"), &[]),
        "2018-05-02T13:40:11.204Z"
    );
}

#[test]
fn a_zone_comes_from_the_same_event_in_another_source() {
    let stored = json!({"ID": ID, "TaskStates": {"cart": {"Events": [{"Type": "Restarting", "Time": 1_525_268_411_204_500_000_i64}]}}});
    let paste = format!(
        "2018/05/02 16:40:11.204417 [INFO] client: Restarting task \"cart\" for alloc \"{ID}\" in 15.2s\n{stored}\n"
    );
    let timeline = of_paste("timeline", &paste, &[]);
    assert_eq!((kinds(&timeline), &timeline["notes"]), (vec!["Restarting"], &json!([])));
}

#[test]
fn containers_and_ci_logs() {
    assert_reads_as_clean(&each(|r| format!("nomad-1  | {}", r.line)), &[]);
    assert_reads_as_clean(
        &each(|r| {
            json!({"log": format!("{}\n", r.line), "stream": "stdout", "time": "2024-06-11T07:14:02.2Z"}).to_string()
        }),
        &[],
    );
    assert_reads_as_clean(
        &each(|r| {
            format!(
                "2024-06-11T07:14:02.2Z stdout P {}\n2024-06-11T07:14:02.2Z stdout F {}",
                &r.line[..99],
                &r.line[99..]
            )
        }),
        &[],
    );
    assert_reads_as_clean(&each(|r| format!("2024-06-11T07:14:02.1234567Z {}", r.line)), &[]);
    assert_reads_as_clean(&each(|r| format!("[2024-06-11T07:14:02.118Z] {}", r.line)), &[]);
}

#[test]
fn log_stores() {
    assert_reads_as_clean(&newest_first(|r| format!("2024-06-11 {}\t\n{}", r.local, r.line)), &[]);
    assert_reads_as_clean(&each(|r| format!("2024-06-11T{}+02:00\t[nomad node-7] {}", &r.local[..8], r.text)), &[]);
    assert_reads_as_clean(
        &("timestamp,message\n".to_owned()
            + &newest_first(|r| format!("1718090042119,\"{}\"", r.line.replace('"', "\"\"")))),
        &[],
    );
    let exported: Vec<_> =
        records().iter().map(|r| json!({"timestamp": 1_718_090_042_119_i64, "message": r.line})).collect();
    assert_reads_as_clean(&format!("{:#}", json!({"events": exported})), &[]);
}

#[test]
fn a_log_store_time_gives_its_zone_to_records_that_lost_their_own() {
    assert_reads_as_clean(
        &each(|r| format!("2024-06-11 {}\t\n{}", r.local, if r.kind == "Received" { &r.line } else { &r.text })),
        &[],
    );
}

#[test]
fn fences_quotes_backticks_comment_and_diff_marks_and_colour() {
    assert_reads_as_clean(&format!("It broke again:\n\n```\nops@bastion:~$ cat nomad.log\n{}", clean()), &[]);
    for (before, after) in [
        ("> > ", ""),
        ("`", "`"),
        ("# ", ""),
        ("+", ""),
        ("- ", ""),
        ("\x1b[32m", "\x1b[0m"),
        ("←[32m", "←[0m"),
        ("^[[1m", "^[[0m"),
        ("[32m", "[0m"),
        ("", "\r"),
    ] {
        assert_reads_as_clean(&each(|r| format!("{before}{}{after}", r.line)), &[]);
    }
}

#[test]
fn newest_first_keeps_the_true_order_of_ties_in_each_block() {
    let backwards = newest_first(|r| r.line.clone());
    assert_reads_as_clean(&backwards, &[]);
    let other = clean().replace("7c1e90aa", "ffffffff").replace("09:14", "09:15");
    let timeline = of_paste(
        "timeline",
        &format!(
            "```\n{backwards}```\nand later:\n```\n{other}{}```\n",
            other.replace("ffffffff", "fffffffe").replace("09:15", "09:16")
        ),
        &[],
    );
    assert_eq!(kinds(&timeline), EVENTS.map(|(_, kind, _)| kind));
    assert_eq!(timeline["allocations"][1]["tasks"][0]["events"][2]["type"], "Restart Signaled");
}

#[test]
fn grep_output_is_read_and_known_to_be_filtered() {
    for prefix in ["nomad.log.2:5120:", "nomad.log:", "nomad.log-5120-", "5120:"] {
        let paste = each(|r| format!("{prefix}{}\n--", r.line));
        assert_reads_as_clean(&paste, &[]);
        assert!(has_note(&of_paste("timeline", &paste, &[]), "filtered", "proves nothing"), "{prefix}");
    }
}

#[test]
fn a_monitor_that_dropped_lines_says_so() {
    let paste = clean() + "[WARN] Monitor dropped 12 logs during monitor request\n";
    assert!(has_note(&of_paste("analyze", &paste, &[]), "monitor-dropped", "line 7"));
}

#[test]
fn lines_without_a_time_keep_their_order_and_prove_no_duration() {
    let paste = each(|r| format!("[INFO]  {}", r.text));
    let timeline = of_paste("timeline", &paste, &[]);
    assert_eq!(kinds(&timeline), EVENTS.map(|(_, kind, _)| kind));
    assert!(has_note(&timeline, "no-time", "lines 1-6"));
    assert_eq!(of_paste("analyze", &paste, &[])["unjudged_restarts"][0]["request_to_exit_ms"], Value::Null);
    let hook = format!(
        "{RUNNER}: running exited hooks: alloc_id={ID} task=cart start=\"2021-05-13 04:53:26.707639186 +0000 UTC m=+35.6\"\n"
    );
    assert_eq!(
        of_paste("timeline", &hook, &[])["allocations"][0]["tasks"][0]["events"][0]["time"],
        "2021-05-13T04:53:26.707Z"
    );
}

#[test]
fn lines_cut_by_a_pager_keep_their_whole_fields() {
    for mark in [">", ""] {
        let paste = each(|r| format!("{}{mark}", &r.line[..r.line.find("msg=").unwrap() + 9]));
        let timeline = of_paste("timeline", &paste, &[]);
        assert_eq!(
            (kinds(&timeline).len(), &timeline["allocations"][0]["tasks"][0]["events"][3]["message"]),
            (6, &json!(""))
        );
        assert!(has_note(&timeline, "cut", "6 lines") && has_note(&timeline, "cut", "--no-pager"));
    }
    let half_an_id = each(|r| format!("{}>", &r.line[..r.line.find("alloc_id=").unwrap() + 13]));
    assert_eq!(of_paste("timeline", &half_an_id, &[])["allocations"], json!([]));
}

#[test]
fn wrapped_records_are_joined_at_any_width() {
    for width in [60, 80, 100, 120, 132, 150, 160, 180] {
        let wrapped = |r: &Record| {
            r.line
                .as_bytes()
                .chunks(width)
                .map(|part| std::str::from_utf8(part).unwrap())
                .collect::<Vec<_>>()
                .join("\n")
        };
        assert_reads_as_clean(&each(wrapped), &[]);
    }
    assert_reads_as_clean(&each(|r| r.line.replace(" task=", "\ntask=")), &[]);
}

#[test]
fn an_open_quote_never_swallows_the_next_record() {
    let broken = format!(
        "2024-06-11T09:14:00.000+0200 [ERROR] {RUNNER}: prestart failed: alloc_id={ID} task=cart error=\"2 errors occurred:\n\t* no \"such\" file\n"
    );
    assert_reads_as_clean(&(broken + &clean()), &[]);
}

#[test]
fn a_refusal_in_a_block_of_lines_is_one_record() {
    let head = "2024-06-11T07:14:02.000Z [ERROR] http: request failed: method=PUT path=/v1/deployment/promote/91be03d7";
    let paste =
        format!("{head}\n  error=\n  | 1 error occurred:\n  | \\t* can't promote terminal deployment\n   code=500\n");
    assert_eq!(
        alarms(&of_paste("analyze", &paste, &[]), "promote-terminal-deployment")[0]["deployment_id"],
        "91be03d7"
    );
}

#[test]
fn shortened_and_redacted_ids_join_only_where_one_fits() {
    assert_reads_as_clean(
        &each(|r| if r.kind == "Received" { r.line.clone() } else { r.line.replace(ID, "7c1e90aa-xxxx") }),
        &[],
    );
    let twins = clean() + &clean().replace("-52d4-", "-ffff-") + &records()[3].line.replace(ID, "7c1e90aa");
    let timeline = of_paste("timeline", &twins, &[]);
    assert_eq!(items(&timeline["allocations"]).count(), 3);
    assert!(has_note(&timeline, "ambiguous-id", "7c1e90aa fits 7c1e90aa-52d4"));
    let report = of_paste("analyze", &(clean().replace(ID, "REDACTED") + JOB), &[]);
    assert!(
        alarms(&report, "shutdown-delay-skipped")[0]["message"].as_str().unwrap().contains("may stand for several")
    );
}

#[test]
fn windows_paths_exit_codes_and_utf16() {
    let paste = clean()
        .replace("failed=false", r"failed=false plugin=D:\nomad\")
        .replace("Code: 3", "Code: 3221225786")
        .replace('\n', "\r\n");
    let bytes: Vec<u8> = format!("\u{feff}{paste}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let timeline = run_with_input(Path::new("."), &["timeline", "-", "--format", "json"], &bytes).json();
    assert_eq!(timeline["allocations"][0]["tasks"][0]["runs"][0]["exit_code"], 3_221_225_786_i64);
}

#[test]
fn boms_stray_bytes_and_a_log_appended_to_itself() {
    let bytes = [b"\xef\xbb\xbf", clean().as_bytes(), b"caf\xe9 \xff\n\0\0\0\0", clean().as_bytes(), b"\0\0"].concat();
    assert_eq!(
        kinds(&run_with_input(Path::new("."), &["timeline", "-", "--format", "json"], &bytes).json()),
        EVENTS.map(|(_, kind, _)| kind)
    );
}

fn task_states() -> Value {
    let nanos = |r: &Record| {
        1_718_090_040_000_000_000
            + r.utc[6..].replace('.', "").parse::<i64>().unwrap() * 1_000_000
            + i64::from(r.kind == "Terminated") * 9_000
    };
    let events: Vec<_> = records()
        .iter()
        .map(|r| json!({"Type": r.kind, "Time": nanos(r), "DisplayMessage": r.message, "Details": null}))
        .collect();
    json!({"cart": {"State": "running", "FinishedAt": "0001-01-01T00:00:00Z", "Events": events}})
}

#[test]
fn an_allocation_in_every_setting() {
    let alloc = json!({"ID": ID, "TaskStates": task_states()});
    let frame = json!({"Index": 88, "Events": [{"Topic": "Allocation", "Type": "PlanResult", "Payload": {"Allocation": alloc}}]});
    let wrapped = alloc
        .to_string()
        .as_bytes()
        .chunks(100)
        .map(|part| std::str::from_utf8(part).unwrap().to_owned() + "\n")
        .collect();
    for paste in [
        format!("> GET /v1/allocation/7c1e HTTP/1.1\n< HTTP/1.1 200 OK\n<\n{alloc:#}\n* Connection #0 left intact"),
        format!("[{alloc}]"),
        format!("June 11th 2024, 09:14:02.119\t{alloc}"),
        format!("state: {alloc:#}")
            .replace("\"State\": \"running\",", "...")
            .replace("\"Details\": null", "\"Details\": { ***gone*** }"),
        format!("{}\n{{}}\n{frame}\n{frame}\n{}", &frame.to_string()[40..], &frame.to_string()[..90]),
        format!("{alloc}\n{}", alloc.to_string().replace("1718090060118000000", "1.7180900601180001e+18")),
        wrapped,
    ] {
        assert_reads_as_clean(&paste, &[]);
    }
}

#[test]
fn a_fragment_from_task_states_on_is_an_unnamed_timeline() {
    let fragment = format!("  \"TaskStates\": {:#},\n  \"CreateIndex\": 3\n}}", task_states());
    let timeline = of_paste("timeline", &fragment, &[]);
    assert_eq!((kinds(&timeline).len(), &timeline["allocations"][0]["id"]), (6, &Value::Null));
    let torn = of_paste("timeline", &fragment[..fragment.find("Restarting").unwrap()], &[]);
    assert_eq!(kinds(&torn).len(), 4);
}

#[test]
fn a_table_merges_with_the_log_when_its_allocation_is_named_and_never_by_position() {
    let rows = newest_first(|r| format!("2024-06-11T{}+02:00  {:<16}  {}", &r.local[..8], r.kind, r.message));
    let named = format!(
        "$ nomad alloc status 7c1\nTask \"cart\" is \"running\"\n\nRecent Events:\nTime  Type  Description\n{rows}"
    );
    assert_reads_as_clean(&format!("{named}\n{}", clean()), &[]);
    let ui = newest_first(|r| format!("Jun 11, '24 {} +0200 | {} | {}", &r.local[..8], r.kind, r.message));
    for table in [rows, ui] {
        let timeline = of_paste("timeline", &format!("{}\n{table}", clean()), &[]);
        assert_eq!(items(&timeline["allocations"]).filter(|alloc| alloc["id"].is_null()).count(), 1);
        assert!(has_note(&timeline, "unnamed-table", "line 8 names no allocation"));
    }
}

#[test]
fn polls_of_a_deployment_are_ordered_by_their_index() {
    let poll = |status, index| {
        format!(
            "state: {}\n...5 seconds later\n",
            json!({"ID": "91be03d7", "JobID": "shop", "Status": status, "ModifyIndex": index})
        )
    };
    let timeline = of_paste("timeline", &[poll("paused", 9), poll("running", 7), poll("running", 7)].concat(), &[]);
    assert_eq!(
        Vec::from_iter(items(&timeline["deployments"][0]["states"]).map(|state| &state["status"])),
        ["running", "paused"]
    );
}

#[test]
fn state_dumps_of_servers_and_clients() {
    let capture = Capture::named("delay-on-restart@1.11.3");
    let alloc: Value = serde_json::from_str(&capture.text("api/alloc-a4532ff1.json")).unwrap();
    let snapshot =
        json!({"ACLTokens": [{"SecretID": "x"}], "Allocs": [alloc], "Nodes": null, "SnapshotMeta": {"Index": 3}});
    let mut stale = alloc.clone();
    let tasks = json!({"router": {"LocalState": {"Hooks": {}}, "RemoteState": stale["TaskStates"].take()["router"]}});
    let client = json!({"Allocations": {"a4532ff1": {"Alloc": stale, "DeployStatus": null, "Tasks": tasks}}});
    for dump in [format!("{snapshot:#}"), client.to_string()] {
        assert_eq!(alarms(&of_paste("analyze", &dump, &[]), "shutdown-delay-skipped")[0]["confidence"], "proven");
    }
}

#[test]
fn rotated_and_compressed_files_are_one_log() {
    let folder = tempfile::tempdir().unwrap();
    let log = format!(" Server: false\nVersion: 1.6.3\n{}", clean());
    let (old, new) = log.split_at(log.find("type=Terminated").and_then(|at| log[..at].rfind('\n')).unwrap() + 1);
    std::fs::write(folder.path().join("nomad.log.1.gz"), gzip(old.as_bytes())).unwrap();
    std::fs::write(folder.path().join("nomad.log"), new).unwrap();
    let timeline = run(folder.path(), &["timeline", ".", "--format", "json"]).json();
    assert_eq!(
        (kinds(&timeline), &timeline["allocations"][0]["nomad_version"]),
        (EVENTS.map(|(_, kind, _)| kind).into(), &json!("1.6.3"))
    );
}

#[test]
fn a_tasks_own_log_is_context_and_never_evidence() {
    let folder = tempfile::tempdir().unwrap();
    let logs = folder.path().join(ID).join("alloc/logs");
    std::fs::create_dir_all(&logs).unwrap();
    std::fs::write(logs.join("cart.stderr.0"), clean().replace("7c1e90aa", "ffffffff") + "cannot reach the database\n")
        .unwrap();
    let crash: String =
        clean().lines().filter(|line| !line.contains("Signaled")).map(|line| format!("{line}\n")).collect();
    std::fs::write(folder.path().join("nomad.log"), crash).unwrap();
    let timeline = run(folder.path(), &["timeline", ".", "--format", "json", "--task-logs"]).json();
    assert_eq!(items(&timeline["allocations"]).count(), 1);
    assert_eq!(
        items(&timeline["allocations"][0]["tasks"][0]["stderr"]["lines"]).last().unwrap(),
        "cannot reach the database"
    );
    assert!(run(folder.path(), &["timeline", ".", "--task-logs"]).stdout.contains("│ cannot reach the database"));
}

#[test]
fn a_delay_that_hangs_on_a_variable_is_unknown_and_not_zero() {
    let report = of_paste("analyze", &(clean() + &JOB.replace("\"5s\"", "var.delay")), &[]);
    assert_eq!(
        (alarms(&report, "shutdown-delay-skipped").len(), &coverage(&report, "shutdown-delay-skipped")["not_checked"]),
        (0, &json!(1))
    );
}

#[test]
fn a_file_that_looks_like_nomads_and_is_not_understood_says_so() {
    let mangled = each(|r| format!("level=info alloc_id={ID} what={}", r.kind));
    let ran =
        run_with_input(Path::new("."), &["analyze", "-"], (records()[0].line.clone() + "\n\n" + &mangled).as_bytes());
    assert!(ran.code == 3 && ran.stdout.contains("line 3: level=info"), "{}", ran.stdout);
    let ran = run_with_input(Path::new("."), &["analyze", "-"], mangled.as_bytes());
    assert!(ran.code == 2 && ran.stderr.contains("-:1 looks like Nomad's but was not understood"), "{}", ran.stderr);
}

#[test]
fn a_deployment_with_a_null_group_keeps_its_other_groups() {
    let deployment = json!({"ID": "91be03d7", "JobID": "shop", "Status": "running", "TaskGroups": {"a": null, "b": {"PlacedAllocs": 2}}});
    assert_eq!(of_paste("timeline", &deployment.to_string(), &[])["deployments"][0]["states"][0]["placed"], 2);
}
