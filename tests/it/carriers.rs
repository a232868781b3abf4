//! A real log gives the same events and findings however it was exported, prefixed or wrapped.

use serde_json::{Value, json};

use crate::common::{Capture, alarms, items, of_paste, run};

const ID: &str = "4c9d20e1-77aa-3b10-52fe-0d6a91c3e8b2";

/// Each record of a client's log, with its time.
fn records() -> Vec<(String, String)> {
    let log = Capture::named("crash-loop@1.11.3").text("logs/client-1.log");
    let records = log.lines().filter(|line| line.starts_with("    20") && !line.contains("[TRACE]"));
    records.map(|line| (line.split_whitespace().next().unwrap().into(), line.into())).collect()
}

fn each(form: impl Fn(&str, &str) -> String) -> String {
    records().iter().map(|(time, line)| form(time, line) + "\n").collect()
}

fn listed(form: impl Fn(&str, &str) -> Value) -> Value {
    records().iter().map(|(time, line)| form(time, line)).collect()
}

fn events(paste: &str) -> Vec<String> {
    let timeline = of_paste("timeline", paste, &[]);
    let tasks = items(&timeline["allocations"]).flat_map(|alloc| items(&alloc["tasks"]).map(move |task| (alloc, task)));
    let describe = |(alloc, task): (&Value, &Value)| {
        let one = |event: &Value| json!([alloc["id"], task["name"], event["time"], event["type"], event["message"]]);
        items(&task["events"]).map(|event| one(event).to_string()).collect::<Vec<_>>()
    };
    tasks.flat_map(describe).collect()
}

#[track_caller]
fn assert_all_read_as(clean: &str, pastes: &[String]) {
    let expected = events(clean);
    assert!(expected.len() > 8);
    for paste in pastes {
        assert_eq!(events(paste), expected, "{}", &paste[..paste.floor_char_boundary(600)]);
    }
}

fn clean() -> String {
    each(|_, line| line.into())
}

/// Quoted only where that is needed, as spreadsheets do.
fn row(delimiter: &str, cells: &[&str]) -> String {
    let needs_quotes = |cell: &str| cell.contains(delimiter) || cell.contains(['"', '\n']);
    let quoted =
        |cell: &&str| if needs_quotes(cell) { format!("\"{}\"", cell.replace('"', "\"\"")) } else { (*cell).into() };
    cells.iter().map(quoted).collect::<Vec<_>>().join(delimiter)
}

#[test]
fn csv_exports_in_any_order_of_columns_and_with_any_delimiter() {
    let table = |delimiter: &str, header: &str, cells: fn(&str, &str) -> Vec<String>| {
        let rows = each(|time, line| row(delimiter, &Vec::from_iter(cells(time, line).iter().map(String::as_str))));
        format!("{header}\r\n{rows}")
    };
    let exports = [
        table(",", "@timestamp,host.name,message", |t, l| {
            vec![format!("Dec 25, 2026 @ {}", &t[11..23]), "h".into(), l.into()]
        }),
        table(",", "labels,Time,Line", |t, l| {
            vec![r#"{"job":"nomad","a":"b"}"#.into(), t[..19].replace('T', " "), l.into()]
        }),
        table(",", "TimeGenerated [UTC],Computer,SyslogMessage", |_, l| {
            vec!["12/25/2026, 1:00:00 PM".into(), "h".into(), l.into()]
        }),
        table(";", "sep=;\r\ntime;message", |t, l| vec![t.into(), l.into()]),
        table("\t", "time\thost\tmessage", |t, l| vec![t.into(), "h".into(), l.into()]),
        table(",", "_serial,_time,_raw", |t, l| vec!["1".into(), t[..23].replace('T', " ") + " UTC", l.into()]),
        table(",", "message", |_, l| vec![l.into()]),
    ];
    let without_header = exports.iter().map(|export| export.rsplit_once("\r\n").unwrap().1.to_owned());
    let line_first = table(",", "_raw,_time,host", |t, l| vec![l.into(), t.into(), "h".into()]);
    assert_all_read_as(&clean(), &[&exports[..], &Vec::from_iter(without_header), &[line_first]].concat());
}

/// All that a report says of a paste, less the lines that it cites.
fn said(paste: &str) -> String {
    fn drop_evidence(value: &mut Value) {
        match value {
            Value::Object(object) => {
                object.remove("evidence");
                object.values_mut().for_each(drop_evidence);
            }
            Value::Array(list) => list.iter_mut().for_each(drop_evidence),
            _ => {}
        }
    }
    let mut report = of_paste("analyze", paste, &[]);
    drop_evidence(&mut report);
    report.to_string()
}

const PRESTART: &str = "2025-02-04T08:30:11.204Z [ERROR] client.alloc_runner.task_runner: prestart failed:";

#[test]
fn a_cell_may_have_several_lines() {
    let record = format!(
        "{PRESTART} alloc_id={ID} task=web\n  error=\n  | prestart hook \"volumes\" failed:\n  | the shelf is full\n"
    );
    let export = format!("_raw,_time,host\n{}\n", row(",", &[&record, "2025-02-04T08:30:11Z", "h"]));
    assert!(said(&export).contains("the shelf is full"));
}

#[test]
fn json_exports_of_log_stores() {
    let lines = |form: fn(&str, &str) -> Value| each(|time, line| form(time, line).to_string());
    let mut exports = vec![
        lines(|t, l| json!({"@timestamp": t, "message": l, "log": {"offset": 1}, "host": {"name": "h"}})),
        lines(|t, l| json!({"date": t, "host": "h", "message": l, "attributes": {"env": "p"}})),
        lines(|t, l| json!({"_time": t, "_stream": "{}", "_msg": l})),
        lines(|t, l| json!({"@timestamp": t, "@message": l})),
    ];
    for reply in [
        json!({"took": 3, "hits": {"hits": listed(|t, l| json!({"_source": {"@timestamp": t, "message": l}}))}}),
        json!({"data": {"result": [{"stream": {"host": "h"}, "values": listed(|_, l| json!(["1798200000000000000", l]))}]}}),
        listed(|t, l| json!({"line": l, "timestamp": "1798200000000000000", "date": t, "fields": {}})),
        json!({"data": listed(|t, l| json!({"type": "log", "attributes": {"timestamp": t, "message": l}}))}),
        listed(|t, l| json!({"@timestamp": t[..23].replace('T', " "), "@message": l})),
        json!({"results": listed(|_, l| json!([{"field": "@message", "value": l}]))}),
        listed(|t, l| json!({"jsonPayload": {"message": l}, "timestamp": t})),
        json!({"StandardOutputContent": clean(), "Status": "Success"}),
        json!({"body": format!("It broke:\r\n```\r\n{}```", clean().replace('\n', "\r\n"))}),
        json!({"rc": 0, "stdout_lines": listed(|_, l| json!(l))}),
    ] {
        exports.extend([reply.to_string(), format!("{reply:#}")]);
    }
    exports.push(format!("ok: [node-7] => {:#}", json!({"result": {"stdout": clean()}})));
    exports.push(clean().replace("]  ", "]\u{a0} "));
    exports.push(clean().replace("  ", "\u{a0}\u{a0}"));
    assert_all_read_as(&clean(), &exports);
}

#[test]
fn an_object_under_another_programs_key_is_read_and_one_in_a_dry_run_is_not() {
    let text = Capture::named("crash-loop@1.11.3").text("api/allocations.json");
    let list: Value = serde_json::from_str(&text).unwrap();
    let wrapped = [json!({"status": 200, "json": list}), json!({"value": list, "Count": 1}), json!({"content": text})];
    assert_all_read_as(&text, &wrapped.map(|reply| reply.to_string()));
    let dry_run = json!({"Preempted": list}).to_string();
    assert_eq!(events(&format!("{dry_run}\n{}", clean())), events(&clean()));
}

#[test]
fn cli_text_behind_any_prefix() {
    let status = Capture::named("crash-loop@1.11.3").text("cli/alloc-status-eb89263a.txt");
    let prefixes: [fn(usize) -> String; 9] = [
        |at| format!("2026-12-25T12:00:00.{at:06}Z 01O "),
        |at| format!("test\tRun tests\t2026-12-25T12:00:00.{at:07}Z "),
        |at| format!("12:00:{:02}  ", at % 60),
        |at| format!("{at:6}\t"),
        |_| "host-7: ".into(),
        |_| "    default: ".into(),
        |_| "# ".into(),
        |_| "+".into(),
        |_| "[deploy] ".into(),
    ];
    let prefixed = |prefix: fn(usize) -> String| {
        status.lines().zip(1..).map(|(line, at)| format!("{}\n", (prefix(at) + line).trim_end())).collect()
    };
    assert_all_read_as(&status, &prefixes.map(prefixed));
}

fn wrapped_by_words(text: &str, width: usize) -> String {
    let options = textwrap::Options::new(width).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(text, options)
}

fn wrapped_anywhere(text: &str, width: usize) -> String {
    let parts =
        |line: &str| Vec::from_iter(Vec::from_iter(line.chars()).chunks(width).map(String::from_iter)).join("\n");
    text.lines().map(|line| parts(line) + "\n").collect()
}

#[test]
fn a_log_wrapped_between_words_or_anywhere() {
    let widths = [60, 72, 76, 78, 80, 93, 100, 120, 132, 160, 187];
    assert_all_read_as(&clean(), &widths.map(|width| wrapped_by_words(&clean(), width)));
    assert_all_read_as(&clean(), &widths.map(|width| wrapped_anywhere(&clean(), width)));
}

#[test]
fn an_error_is_read_whole_when_it_is_wrapped_or_has_lost_its_last_quote() {
    let cause = "bad response code: 403";
    let record = format!(
        r#"{PRESTART} alloc_id={ID} task=exporter error="prestart hook \"artifacts\" failed: failed to download artifact \"https://files.example.org/tools/exporter-3.1.0.tar.gz\": {cause}""#
    );
    let whole = said(&record);
    assert!(
        [cause, "task exporter of allocation 4c9d20e1 could not start"].iter().all(|words| whole.contains(words)),
        "{whole}"
    );
    let unclosed = record.strip_suffix('"').unwrap();
    for paste in [
        wrapped_anywhere(&record, 100),
        wrapped_anywhere(&record, 80),
        wrapped_by_words(&record, 72),
        unclosed.into(),
        unclosed.replace("\\\"", "\""),
    ] {
        assert_eq!(said(&paste), whole, "{paste}");
    }
    assert!(!said(&format!("{unclosed}\nHas anyone seen this?\n")).contains("anyone"));
}

#[test]
fn text_that_follows_an_open_quote_is_still_read() {
    let status = Capture::named("crash-loop@1.11.3").text("cli/alloc-status-eb89263a.txt");
    let cut = "2025-02-04T08:30:11.204Z [WARN]  client: failed to read the shelf of this node: error=\"it is";
    assert_all_read_as(&status, &[format!("{cut}\n{status}")]);
}

#[test]
fn a_wrapped_panic_keeps_its_message_and_frames() {
    let trace = "panic: runtime error: invalid memory address or nil pointer dereference [recovered]\n\
        [signal SIGSEGV: segmentation violation code=0x1 addr=0x0 pc=0x1d2a3b4]\n\n\
        goroutine 1 [running]:\n\
        github.com/hashicorp/raft.NewRaft(0xc000a1b200, {0x31f2a40, 0xc000b3c000}, {0x3201b80, 0xc000b3c180}, {0x31f9c20, 0xc000b3c240})\n\
        \t/home/runner/go/pkg/mod/github.com/hashicorp/raft@v1.7.1/api.go:607 +0x10d5\n\
        github.com/hashicorp/nomad/nomad.(*Server).setupRaft(0xc000512008)\n\
        \tgithub.com/hashicorp/nomad/nomad/server.go:1562 +0xe65\n";
    let message = |paste: &str| alarms(&of_paste("analyze", paste, &[]), "agent-panic")[0]["message"].clone();
    for paste in [60, 70, 80, 97].map(|width| wrapped_anywhere(trace, width)) {
        assert_eq!(message(&paste), message(trace), "{paste}");
    }
}

#[test]
fn an_archive_that_cannot_be_opened_is_named_with_its_format() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("logs.7z"), b"7z\xbc\xaf\x27\x1c\0\x04").unwrap();
    let ran = run(folder.path(), &["analyze", "logs.7z"]);
    assert!(ran.code == 3 && ran.stderr.contains("7z format; unpack the file first"), "{}", ran.stderr);
}
