//! Incidents, Markdown, HTML and JSON Lines. `tests/browser` tests the picture.

use std::fs;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common::{Capture, Ran, items, run};

const MARKER: &str = "<!-- nforensics report -->";

/// Whatever Markdown, a forge, a browser or a terminal would act on.
const MARKUP: &str =
    "Zq<script>a()</script></details> | `b` ``` @bob #12 [c](http://d.test) *e* \"'<!-- \u{1b}[2J\u{9b}\n# Zq";

fn nanos(seconds: u64) -> u64 {
    (1_718_096_400 + seconds) * 1_000_000_000
}

type Events<'e> = &'e [(&'e str, u64, &'e str)];

const STEADY: Events<'_> = &[("Received", 0, ""), ("Started", 1, "")];

/// Down from second 60 to 62, with its delay of five seconds skipped.
const SKIPS_DELAY: Events<'_> = &[
    ("Received", 0, ""),
    ("Started", 1, ""),
    ("Restart Signaled", 59, "Template with change_mode restart re-rendered"),
    ("Terminated", 60, "Exit Code: 0"),
    ("Restarting", 61, "Task restarting in 0s"),
    ("Started", 62, ""),
];

const CRASHES: Events<'_> = &[
    ("Received", 0, ""),
    ("Started", 1, ""),
    ("Terminated", 2, "Exit Code: 1"),
    ("Restarting", 3, "Task restarting in 15s"),
    ("Started", 18, ""),
    ("Terminated", 19, "Exit Code: 1"),
    ("Restarting", 20, "Task restarting in 15s"),
    ("Started", 35, ""),
    ("Terminated", 36, "Exit Code: 1"),
    ("Not Restarting", 37, "Exceeded allowed attempts 2 in interval 30m0s and mode is \"fail\""),
];

/// A service job of one group with one task.
#[derive(Clone, Copy)]
struct Job<'j> {
    number: usize,
    count: usize,
    /// Ends every name and message.
    planted: &'j str,
}

impl Job<'_> {
    fn of(count: usize) -> Self {
        Self { number: 0, count, planted: "" }
    }

    /// An allocation as the API gives it.
    fn alloc(self, index: usize, events: Events<'_>) -> Value {
        let name = |name: &str| format!("{name}{}", self.planted);
        let (job, group, task) = (name(&format!("shop-{}", self.number)), name("app"), name("web"));
        let failed = events.last().is_some_and(|(kind, ..)| *kind == "Not Restarting");
        let event = |(kind, second, message): &(&str, u64, &str)| {
            json!({"Type": kind, "Time": nanos(*second), "DisplayMessage": name(message), "FailsTask": *kind == "Not Restarting",
                   "ExitCode": i32::from(*message == "Exit Code: 1"),
                   "RestartReason": if failed { "Restart within policy" } else { "" }})
        };
        let spec = json!({"Name": task, "Driver": name("exec"), "KillSignal": name("SIGINT"), "ShutdownDelay": 5_000_000_000_u64,
                          "Services": [{"Name": name("http")}], "Env": {"KEY": "hunter2"}});
        json!({
            "ID": format!("{:04x}{index:04x}-1111-2222-3333-444444444444", 0xa000 + self.number),
            "Name": format!("{job}.{group}[{index}]"), "Namespace": name("prod"), "JobID": job, "TaskGroup": group,
            "NodeID": "bbbbbbbb-1111-2222-3333-444444444444", "NodeName": name("client"),
            "Job": {"ID": job, "Namespace": name("prod"), "Type": "service", "Version": 0, "CreateIndex": 1, "JobModifyIndex": 1,
                    "TaskGroups": [{"Name": group, "Count": self.count, "Tasks": [spec]}]},
            "DesiredStatus": "run", "ClientStatus": if failed { "failed" } else { "running" },
            "TaskStates": {task: {"State": if failed { "dead" } else { "running" }, "Failed": failed,
                                  "Restarts": events.iter().filter(|(kind, ..)| *kind == "Restarting").count(),
                                  "Events": events.iter().map(event).collect::<Vec<_>>()}},
            "CreateIndex": 2, "ModifyIndex": 3, "CreateTime": nanos(0), "ModifyTime": nanos(70),
        })
    }
}

struct Evidence(TempDir);

impl Evidence {
    fn of(allocs: impl IntoIterator<Item = Value>) -> Self {
        Self(TempDir::new().unwrap()).with("allocs.json", &Value::from_iter(allocs).to_string())
    }

    fn with(self, name: &str, text: &str) -> Self {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }

    fn run(&self, command: &str, format: &str, options: &[&str]) -> Ran {
        run(self.0.path(), &[&[command, ".", "--format", format], options].concat())
    }

    fn report(&self, format: &str) -> String {
        self.run("analyze", format, &[]).stdout
    }

    fn incident(&self) -> Value {
        self.run("analyze", "json", &[]).json()["incidents"][0].clone()
    }
}

fn incident_headings(markdown: &str) -> usize {
    let titles = markdown.lines().filter_map(|line| line.strip_prefix("### ").or(line.strip_prefix("#### ")));
    titles.filter(|title| title.starts_with(|c: char| c.is_ascii_digit())).count()
}

/// The data that the picture is drawn from.
fn picture(html: &str) -> Value {
    let (_, rest) = html.split_once(r#"<script type="application/json" id="data">"#).unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

#[test]
fn five_hundred_crashing_allocations_are_one_entry() {
    let evidence = Evidence::of((0..500).map(|index| Job::of(500).alloc(index, CRASHES)));
    let report = evidence.run("analyze", "json", &[]).json();
    assert_eq!(items(&report["findings"]).filter(|finding| finding["incident"] == 1).count(), 500);
    assert_eq!(items(&report["incidents"]).count(), 1);
    let (text, markdown, html) = (evidence.report("text"), evidence.report("markdown"), evidence.report("html"));
    assert_eq!((incident_headings(&markdown), html.matches("<article").count()), (1, 1));
    for output in [&text, &markdown, &html] {
        assert_eq!(output.matches("499 more allocations").count(), 1);
        assert!(output.split_whitespace().collect::<Vec<_>>().join(" ").contains("down to 0 of 500 running"));
    }
    assert!(markdown.len() < 8000 && text.lines().count() < 60, "{text}");
}

#[test]
fn an_incident_gives_its_extent_and_lowest_running_count() {
    let job = Job::of(3);
    let evidence = Evidence::of([job.alloc(0, SKIPS_DELAY), job.alloc(1, STEADY), job.alloc(2, STEADY)]);
    let incident = evidence.incident();
    assert_eq!(
        ["start", "end", "ongoing", "lowest_running", "desired"].map(|name| incident[name].clone()),
        [json!("2024-06-11T09:00:59.000Z"), json!("2024-06-11T09:01:00.000Z"), json!(false), json!(2), json!(3)]
    );
    for format in ["text", "markdown"] {
        let report = evidence.report(format);
        assert!(report.contains("2024-06-11 09:00:59.000 to 09:01:00.000 UTC · down to 2 of 3 running"), "{report}");
    }
}

#[test]
fn a_running_count_that_the_evidence_leaves_open_is_unknown() {
    let job = Job::of(2);
    let one_missing = Evidence::of([job.alloc(0, SKIPS_DELAY)]);
    let events_forgotten = Evidence::of([job.alloc(0, SKIPS_DELAY), job.alloc(1, &[("Started", 65, "")])]);
    let mut replacement = job.alloc(1, &[("Received", 65, ""), ("Started", 66, "")]);
    replacement["PreviousAllocation"] = "cccccccc-1111-2222-3333-444444444444".into();
    replacement["CreateTime"] = nanos(65).into();
    for evidence in [one_missing, events_forgotten, Evidence::of([job.alloc(0, SKIPS_DELAY), replacement])] {
        let incident = evidence.incident();
        assert_eq!((&incident["lowest_running"], &incident["desired"]), (&Value::Null, &json!(2)));
        assert!(evidence.report("markdown").contains("2 desired, lowest running count unknown"));
    }
}

#[test]
fn markdown_answers_what_maintainers_ask() {
    let markdown = Capture::named("delay-on-restart@1.11.3").run("analyze", "all", &["--format", "markdown"]).stdout;
    assert!(markdown.starts_with(MARKER));
    for answer in [
        "**Nomad:** 1.11.3",
        "shutdown_delay = 6s",
        "> 11:39:51.401  router  Restart Signaled",
        "**Client restarted:** no",
        "<details><summary>Evidence</summary>",
        "(https://github.com/hashicorp/nomad/issues/25289)",
        "### Not checked",
    ] {
        assert!(markdown.contains(answer), "{answer} is not in {markdown}");
    }
}

#[test]
fn a_client_restart_is_seen_in_its_log_and_unknown_without_it() {
    let capture = Capture::named("agent-restart@1.6.3");
    let restarts = |view| capture.timeline(view)["allocations"][0]["client_restarts"].clone();
    for view in ["all", "logs"] {
        assert_eq!(
            Vec::from_iter(items(&restarts(view)).map(|restart| &restart["time"])),
            ["2026-12-25T11:47:01.092Z"]
        );
    }
    assert_eq!(restarts("api"), Value::Null);
}

#[test]
fn a_filter_brings_timeline_settings_and_warnings_with_no_finding() {
    let capture = Capture::named("agent-restart@1.6.3");
    for format in ["markdown", "html"] {
        let report =
            |options: &[&str]| capture.run("analyze", "all", &[&["--format", format], options].concat()).stdout;
        for filter in [["--alloc", "fb8b"], ["--job", "shop"], ["--since", "2026-12-25T11:47:00Z"]] {
            let report = report(&filter);
            for part in ["Task received by client", "min_healthy_time = 3s", "failed to reattach to executor"] {
                assert!(report.contains(part), "{part} with {filter:?} in {format}");
            }
        }
        assert!(!report(&["--until", "2026-12-25T11:47:00Z"]).contains("failed to reattach"));
        assert!(!report(&[]).contains("Task received by client"));
    }
}

#[test]
fn the_budget_cuts_between_incidents_and_says_what_it_left_out() {
    let evidence = Evidence::of((0..60).map(|number| Job { number, ..Job::of(1) }.alloc(0, SKIPS_DELAY)));
    let whole = evidence.run("analyze", "markdown", &["--max-bytes", "1M"]).stdout;
    assert!(incident_headings(&whole) == 60 && !whole.contains("Left out") && whole.len() > 65_000);
    for (most, options) in [(65_000, &[][..]), (9000, &["--max-bytes", "9000"]), (2000, &["--max-bytes", "2000"])] {
        let ran = evidence.run("analyze", "markdown", options);
        let (cut, shown) = (&ran.stdout, incident_headings(&ran.stdout));
        assert!(ran.code == 1 && cut.len() <= most && cut.len() + 4000 > most, "{} of {most}", cut.len());
        assert!(cut.contains(&format!("{0} incidents with {0} findings, at worst error", 60 - shown)), "{cut}");
        // The summary of the problems has a budget of its own.
        let kept = &cut[..cut.find("### Not checked").or(cut.find("**Left out**")).unwrap()];
        let [all, kept] = [&*whole, kept].map(|text| &text[text.find("### 1. ").unwrap_or(text.len())..]);
        assert!(all.strip_prefix(kept).unwrap().starts_with(&format!("### {}. ", shown + 1)));
    }
    let refused = evidence.run("analyze", "markdown", &["--max-bytes", "100"]);
    assert!(refused.code == 2 && refused.stderr.contains("at least 2000 bytes"));
}

fn with_markup() -> Evidence {
    let job = Job { planted: MARKUP, ..Job::of(2) };
    let mut unknown_event = job.alloc(1, &[("Received", 0, ""), (MARKUP, 1, "")]);
    unknown_event["ID"] = "<i>@b|`#-1111-2222-3333-444444444444".into();
    let warning = json!({"@timestamp": "2024-06-11T09:00:30.000000Z", "@level": "warn", "@module": "client.alloc_runner",
                         "@message": MARKUP, "error": MARKUP});
    let name = if cfg!(windows) { "Zq @bob #12 `.log" } else { "Zq<b> @bob #12 `|.log" };
    Evidence::of([job.alloc(0, SKIPS_DELAY), unknown_event]).with(name, &format!("{warning}\n"))
}

fn has_control_characters(text: &str) -> bool {
    text.contains(|c: char| c.is_control() && c != '\n')
}

#[test]
fn markup_is_inert_in_markdown() {
    let markdown = with_markup().run("analyze", "markdown", &["--since", "2024-01-01"]).stdout;
    assert!(
        markdown.matches("Zq<script>").count() > 20 && markdown.contains("WARN") && !has_control_characters(&markdown)
    );
    let mut is_in_code = false;
    for event in
        Parser::new_ext(&markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_MATH)
    {
        match event {
            Event::Start(Tag::CodeBlock(_)) => is_in_code = true,
            Event::End(TagEnd::CodeBlock) => is_in_code = false,
            Event::Text(text) if !is_in_code && !text.starts_with("hashicorp/nomad#") => {
                assert!(!text.contains(['@', '#', '<', '|', '`', '*']) && !text.contains("://"), "{text}");
            }
            Event::Html(html) => {
                let ours = [
                    MARKER,
                    "<!-- end of nforensics report -->",
                    "<details><summary>Settings</summary>",
                    "<details><summary>Evidence</summary>",
                    "</details>",
                ];
                assert!(ours.contains(&html.trim()), "{html}");
            }
            Event::Start(Tag::Link { dest_url, .. }) => assert!(dest_url.starts_with("https://github.com/hashicorp/")),
            Event::InlineHtml(_) | Event::Start(Tag::Emphasis | Tag::Table(_) | Tag::Image { .. }) => {
                panic!("{event:?}")
            }
            _ => {}
        }
    }
}

#[test]
fn markup_is_inert_in_html() {
    for command in ["analyze", "timeline"] {
        let html = with_markup().run(command, "html", &["--since", "2024-01-01"]).stdout;
        assert!(html.starts_with(&format!("<!DOCTYPE html>{MARKER}")) && html.contains("default-src 'none'"));
        assert_eq!(
            ["<script", "</script", "<!--", "Zq<b>", "<i>"].map(|tag| html.matches(tag).count()),
            [2, 2, 1, 0, 0]
        );
        assert!(html.contains("webZq&#60;script&#62;") && !html.contains("hunter2") && !has_control_characters(&html));
        assert!(
            items(&picture(&html)["strings"])
                .any(|text| text.as_str().unwrap().starts_with("webZq<script>a()</script>"))
        );
    }
}

#[test]
fn markup_is_inert_in_json_lines() {
    let output = with_markup().run("timeline", "jsonl", &[]).stdout;
    let lines: Vec<Value> = output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.len() == 8 && !has_control_characters(&output));
    assert!(lines.iter().all(|line| line["task"] == format!("web{MARKUP}")));
}

#[test]
fn json_lines_give_each_event_once_in_time_order() {
    let capture = Capture::named("check-restart-rollout@0.9.3");
    let output = capture.run("timeline", "all", &["--format", "jsonl"]).stdout;
    assert!(output.lines().all(|line| line.starts_with(r#"{"schema_version":1,"#)));
    let lines: Vec<Value> = output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let timeline = capture.timeline("all");
    let tasks = items(&timeline["allocations"]).flat_map(|alloc| items(&alloc["tasks"]));
    assert_eq!(lines.len(), tasks.flat_map(|task| items(&task["events"])).count());
    assert!(lines.is_sorted_by_key(|line| line["time"].as_str().unwrap()));
    assert!(lines.iter().all(|line| line["job"] == "billing" && line["evidence"][0]["line"].is_u64()));
}

#[test]
fn standard_error_enters_only_on_request() {
    let evidence = Evidence::of([Job::of(1).alloc(0, CRASHES)])
        .with("a0000000-1111-2222-3333-444444444444/alloc/logs/web.stderr.0", "panic: no <b>database</b>\n");
    let of_analyze = ["text", "json", "markdown", "html"].map(|format| ("analyze", format));
    for (command, format) in of_analyze.into_iter().chain(["text", "json", "html"].map(|format| ("timeline", format))) {
        assert!(!evidence.run(command, format, &["--job", "shop-0"]).stdout.contains("database"));
        assert!(evidence.run(command, format, &["--task-logs"]).stdout.contains("database"), "{command} {format}");
    }
}

#[test]
fn the_picture_has_phases_and_the_time_that_a_skipped_delay_should_have_taken() {
    let data = picture(&Evidence::of([Job::of(1).alloc(0, SKIPS_DELAY)]).report("html"));
    let phases = json!([
        ["waiting", 0, 1000],
        ["running", 1000, 59_000],
        ["stopping", 59_000, 60_000],
        ["backoff", 61_000, 62_000],
        ["running", 62_000, null]
    ]);
    assert_eq!(data["allocs"][0]["lanes"][0][2], phases);
    assert_eq!(data["findings"][0]["skipped"].as_array().unwrap()[..2], [59_000, 64_000]);

    let kept = picture(&Capture::named("delay-on-stop@1.11.3").run("timeline", "all", &["--format", "html"]).stdout);
    let spans = items(&kept["allocs"]).flat_map(|alloc| items(&alloc["lanes"][0][2]));
    let delays: Vec<_> = spans
        .filter(|span| span[0] == "delay")
        .map(|span| span[2].as_i64().unwrap() - span[1].as_i64().unwrap())
        .collect();
    assert!(!delays.is_empty() && delays.iter().all(|length| (5990..=6000).contains(length)), "{delays:?}");
}
