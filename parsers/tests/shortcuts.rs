//! Large inputs are read by shortcuts. Each must give what reading a line at a time gives.

// Helpers of tests may give up as tests do.
#![allow(clippy::unwrap_used)]

use nforensics_parsers::facts::{Fact, JobSpec};
use nforensics_parsers::gather::{Flaw, Format};
use nforensics_parsers::read::{Contents, read_all};
use nforensics_parsers::{Limits, exercise};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

const ALLOC: &str = "alloc_id=7c1e90aa-52d4-0b6f-e813-a94f20c6d7b1";

fn read(text: &str) -> Contents {
    read_all(text.as_bytes(), Limits::default())
}

fn quiet(seconds: &str) -> String {
    format!(
        "2024-06-11T09:14:{seconds}+0200 [TRACE] client.alloc_runner: running pre-run hook: {ALLOC} name=alloc_dir\n"
    )
}

#[test]
fn quiet_lines_are_counted_and_date_the_log_and_the_lines_among_them_keep_their_numbers() {
    let mut lines: Vec<_> = (0..400).map(|at| quiet(&format!("{:02}.{:03}", at / 10, at % 10))).collect();
    lines[200] = format!(
        "2024-06-11T09:14:20.000+0200 [INFO]  client.alloc_runner.task_runner: Task event: {ALLOC} task=web \
         type=Started msg=\"Task started by client\" failed=false\n"
    );
    (lines[100], lines[300]) = (quiet("59.999"), quiet("61.000"));
    let read = read(&lines.concat());
    assert_eq!((read.tally.records_of(Format::AgentLog), read.tally.records()), (400, 400));
    assert_eq!(read.tally.span.unwrap().1.rfc3339(), "2024-06-11T07:14:59.999Z");
    assert_eq!(Vec::from_iter(read.observations.iter().map(|seen| seen.cite.line)), [201]);
}

/// Mostly lines that say nothing, among others that nearly look like them.
fn log() -> impl Strategy<Value = String> {
    const WRAPPERS: [&str; 5] =
        ["", "    ", "Jun 11 09:14:02 node-7 nomad[812]: ", "Jun 11 09:12:10 node-7 nomad[812]:     ", "nomad-1  | "];
    const ZONES: [&str; 5] = ["Z", "+0200", "+02:00", " +0200", ""];
    const USUAL: [&str; 3] = [
        "[TRACE] client.alloc_runner.task_runner: running prestart hook: name=logmon",
        "[DEBUG] agent.server: tick: count=3",
        "[DEBUG] worker: dequeued evaluation: type=service",
    ];
    const OTHERS: [&str; 12] = [
        "[WARN]  client.alloc_runner.task_runner: running prestart hook: name=logmon",
        "[TRACE] client.alloc_runner.task_runner: running exited hooks: start=now",
        "[TRACE] hooks/run.go:12: client.alloc_runner.task_runner: running exited hooks: start=now",
        "[TRACE] hooks/run.go:12: client.alloc_runner.task_runner: running stop hooks: start=now",
        "[INFO]  client.alloc_runner.task_runner: Task event: type=Started msg=\"Task started\" failed=false",
        "[INFO]  client.alloc_runner.task_runner: Task event: type=Started msg=\"Task\nstarted\" failed=false",
        "[DEBUG] http: request complete: path=/v1/job/web?no_shutdown_delay=true",
        "[DEBUG] http: request complete: path=/v1/jobs",
        "[INFO]  nomad: cluster leadership acquired: term=2",
        "[TRACE] client: no colon follows\n",
        "[DEBUG] worker: dequeued evaluation: \u{1b}[1mtype\u{1b}[0m=\n  | batch\n",
        "[DEBUG] worker: dequeued evaluation: type=batch\nsome prose",
    ];
    let message = prop_oneof![6 => select(&USUAL[..]), 1 => select(&OTHERS[..])];
    let step = prop_oneof![20 => 0..400_i32, 1 => -3_000..40_000];
    let lines = prop::collection::vec((message, step, prop::option::weighted(0.03, select(&ZONES[..]))), 20..120);
    (select(&WRAPPERS[..]), select(&ZONES[..]), select(&["\n", "\r\n"][..]), lines).prop_map(
        |(wrapper, zone, end, lines)| {
            let mut now = 0;
            let line = |(message, step, other_zone): (&str, i32, Option<&str>)| {
                now = (now + step).clamp(0, 40 * 60_000);
                let time = format!("2024-06-11T09:{}:{:02}.{:03}", 14 + now / 60_000, now / 1_000 % 60, now % 1_000);
                let message = message.replacen("name=", &format!("{ALLOC} name="), 1);
                let message = message.replacen(": start=", &format!(": {ALLOC} task=web start="), 1);
                let message = message.replacen("event: ", &format!("event: {ALLOC} task=web "), 1);
                format!("{wrapper}{time}{} {message}{end}", other_zone.unwrap_or(zone))
            };
            lines.into_iter().map(line).collect()
        },
    )
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn passing_over_quiet_lines_changes_nothing(log in log()) {
        exercise::whole_input(log.as_bytes());
    }
}

fn frame(index: u64, payload: &str) -> String {
    format!("{{\"Events\":[{{\"Index\":{index},\"Payload\":{payload},\"Type\":\"PlanResult\"}}],\"Index\":{index}}}\n")
}

#[test]
fn what_stood_between_members_last_time_is_not_assumed() {
    let middles = [
        r#""Priority":50,"Status""#,
        r#""Priority":50,"Status""#,
        r#""Priority":50,"Statu":"no","Status""#,
        r#""Priority":500,"Status""#,
        r#""Priority":{"Status":"no"} , "St\u0061tus" "#,
        r#""Priority":50,"StatusDescription""#,
    ];
    let eval = |(middle, index)| frame(index, &format!(r#"{{"Evaluation":{{"ID":"e{index}",{middle}:"blocked"}}}}"#));
    let read = read(&middles.into_iter().zip(1..).map(eval).collect::<String>());
    let statuses = read.observations.iter().map(|seen| match &seen.fact {
        Fact::Eval(eval) => (eval.status.as_deref(), eval.description.as_deref()),
        other => panic!("{other:?}"),
    });
    assert_eq!(
        Vec::from_iter(statuses),
        [[(Some("blocked"), None); 5].as_slice(), &[(None, Some("blocked"))]].concat()
    );
}

fn job(datacenter: &str, task: &str) -> String {
    let groups = format!(r#"[{{"Name":"app","Tasks":[{{"Name":"web",{task}}}]}}]"#);
    format!(
        r#"{{"Job":{{"ID":"cart","Datacenters":[{datacenter}],"Version":1,"CreateIndex":9,"TaskGroups":{groups}}}}}"#
    )
}

fn specs(read: &Contents) -> Vec<&JobSpec> {
    read.observations
        .iter()
        .filter_map(|seen| if let Fact::JobSpec(spec) = &seen.fact { Some(&**spec) } else { None })
        .collect()
}

#[test]
fn a_job_in_a_frame_is_repaired_where_it_was_edited_by_hand() {
    for edited in [job(r#""dc1", ..."#, r#""Driver":"exec""#), job(r#""dc1""#, r#""Env":{"A":***},"Driver":"exec""#)] {
        let read = read(&frame(9, &edited));
        let [spec] = specs(&read)[..] else { panic!("{edited}") };
        assert!(read.tally.flaws.is_empty() && spec.datacenters == ["dc1"], "{edited}");
        assert!(spec.field_hashes.iter().any(|(path, _)| path == "TaskGroups[0].Tasks[0].Driver"), "{edited}");
    }
}

#[test]
fn each_damaged_copy_of_a_job_counts_and_hides_no_sound_one() {
    let (damaged, sound) = (job("", r#""Driver":[7]"#), job("", r#""Driver":"exec""#));
    let text: String = [&damaged, &damaged, &sound, &damaged].iter().zip(9..).map(|(job, at)| frame(at, job)).collect();
    exercise::whole_input(text.as_bytes());
    let read = read(&text);
    assert_eq!((specs(&read).len(), read.tally.flaws[&Flaw::Damaged].count), (1, 3));
}

#[test]
fn excerpts_come_back_as_written_however_many_there_are() {
    let line = |at: usize| {
        format!(
            "2024-06-11T09:14:02.{at:03}Z [INFO]  client.alloc_runner.task_runner: Task event: {ALLOC} task=wéb-{at} \
             type=Driver msg=\"{}\" failed=false",
            "µ".repeat(at)
        )
    };
    let lines: Vec<_> = (0..300).map(line).collect();
    let read = read(&lines.iter().map(|line| format!("  {line}\n")).collect::<String>());
    assert_eq!(read.observations.len(), lines.len());
    for (seen, line) in read.observations.iter().zip(&lines) {
        assert_eq!((seen.cite.column(), &*seen.cite.excerpt()), (3, &line[..line.floor_char_boundary(500)]));
    }
}

#[test]
fn a_repeated_event_is_read_once_and_a_damaged_one_keeps_its_type_and_time() {
    let event = |at: u64, exit_code: &str| {
        let padding = "-".repeat(80);
        format!(r#"{{"Other":"{padding}","ExitCode":{exit_code},"Time":171809004200000000{at},"Type":"Terminated"}}"#)
    };
    let events = [event(1, "3"), event(2, "4"), event(3, "***"), event(4, "[5]")];
    let write = |count: usize| {
        let states = format!(r#"{{"web":{{"Events":[{}]}}}}"#, events[..count].join(","));
        frame(count as u64, &format!(r#"{{"Allocation":{{"ID":"7c1e90aa","TaskStates":{states}}}}}"#))
    };
    let text: String = (1..=4).map(write).collect();
    exercise::whole_input(text.as_bytes());
    let read = read(&text);
    let exits = read.observations.iter().filter_map(|seen| match &seen.fact {
        Fact::TaskEvent(event) => Some((seen.cite.line, seen.time?.nanos % 10, event.details.exit_code)),
        _ => None,
    });
    assert_eq!(Vec::from_iter(exits), [(1, 1, Some(3)), (2, 2, Some(4)), (3, 3, None), (4, 4, None)]);
    assert_eq!(read.tally.flaws[&Flaw::Damaged].count, 1);
    for cite in read.observations.iter().map(|seen| &seen.cite) {
        let line = text.lines().nth(cite.line as usize - 1).unwrap();
        assert!(line[cite.column() as usize - 1..].starts_with(&*cite.excerpt()), "{cite:?}");
    }
}

#[test]
fn a_nodes_version_is_not_taken_from_a_value_that_quotes_its_key() {
    let attributes = r#"{"a":"nomad.version","b":"\"nomad.version\":\"0.8.4\"", "nomad.version" : "1.6.3"}"#;
    let read = read(&frame(9, &format!(r#"{{"Node":{{"ID":"2a30b932","Attributes":{attributes}}}}}"#)));
    let Fact::Node(node) = &read.observations[0].fact else { panic!("{read:?}") };
    assert_eq!(node.state.version.unwrap().to_string(), "1.6.3");
}
