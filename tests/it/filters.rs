//! `--since`, `--until`, `--job`, `--rule` and `--format short`.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use crate::common::{Ran, items, run, run_with_input};

fn on_incident(name: &str, command: &str, options: &[&str]) -> Ran {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("fixtures/incidents/{name}@1.11.3/input"));
    run(&folder, &[&[command, "."], options].concat())
}

fn all_of<'r>(report: &'r Value, key: &str) -> BTreeSet<&'r str> {
    items(&report["findings"]).filter_map(|finding| finding[key].as_str()).collect()
}

/// Analyzes a log in which a task of another allocation is killed for lack of memory after each prefix.
fn on_log(prefixes: &[&str], options: &[&str]) -> Ran {
    let line = |(at, prefix)| {
        format!(
            "{prefix} [INFO]  client.alloc_runner.task_runner: Task event: \
             alloc_id=0000000{at}-1111-2222-3333-444444444444 task=web type=Terminated \
             msg=\"Exit Code: 137, Exit Message: \\\"OOM Killed\\\"\" failed=false\n"
        )
    };
    let log: String = prefixes.iter().enumerate().map(line).collect();
    run_with_input(Path::new("."), &[&["analyze", "-", "--format=short"], options].concat(), log.as_bytes())
}

#[track_caller]
fn assert_window(prefixes: &[&str], options: &[&str], window: &str, findings: usize) {
    let Ran { stdout, stderr, .. } = on_log(prefixes, options);
    assert!(stdout.contains(&format!("only the time {window} is shown")), "{stdout}{stderr}");
    assert_eq!(stdout.lines().filter(|line| line.starts_with("-:")).count(), findings, "{stdout}");
}

#[test]
fn a_window_is_counted_from_the_evidence() {
    let days = [
        "2024-06-10T14:10:00.000Z",
        "2024-06-11T14:10:00.000Z",
        "2024-06-11T23:55:00.000Z",
        "2024-06-12T00:05:00.500Z",
    ];
    assert_window(&days, &["--since", "5m"], "from 2024-06-12 00:00:00 UTC", 1);
    assert_window(
        &days,
        &["--since", "-1d", "--until", "5m"],
        "from 2024-06-11 00:05:00 UTC up to 2024-06-12 00:00:00 UTC",
        2,
    );
    assert_window(&days, &["--since", "14:08"], "from 2024-06-11 14:08:00 UTC", 3);
    assert_window(&days, &["--until", "14:09:59"], "up to 2024-06-11 14:09:59 UTC", 1);
    assert_window(
        &days,
        &["--since=23:50", "--until=0:10"],
        "from 2024-06-11 23:50:00 UTC up to 2024-06-12 00:10:00 UTC",
        2,
    );
    assert_window(
        &days,
        &["--since=14:00", "--until=2024-06-11"],
        "from 2024-06-10 14:00:00 UTC up to 2024-06-11 00:00:00 UTC",
        1,
    );
    for refused in [&["--since=5m", "--until=1h"][..], &["--since=25:00:00"], &["--since=10"]] {
        assert_eq!(on_log(&days, refused).code, 2, "{refused:?}");
    }
}

#[test]
fn a_time_of_day_is_on_the_clock_that_the_report_shows() {
    let in_berlin = ["2024-06-11T14:00:00.000+0200", "2024-06-11T14:10:00.000+0200"];
    for since in ["12:08", "14:08+02:00"] {
        assert_window(&in_berlin, &["--since", since], "from 2024-06-11 12:08:00 UTC", 1);
    }
    assert_window(&in_berlin, &["--since", "11:00"], "from 2024-06-11 11:00:00 UTC", 2);
    let too_late = on_log(&in_berlin, &["--since", "14:08"]);
    assert_eq!(too_late.code, 3);
    assert!(too_late.stdout.contains("it runs from 2024-06-11 12:00:00.000 UTC"), "{}", too_late.stdout);

    let no_zone = ["2024-06-11T14:00:00.000", "2024-06-11T14:10:00.000"];
    let no_year = ["Jun 11 14:00:00 host nomad[1]:", "Jun 11 14:10:00 host nomad[1]:"];
    for since in ["14:08", "2m", "2024-06-11T14:08"] {
        assert_window(&no_zone, &["--since", since], "from 2024-06-11 14:08:00 (zone unknown)", 1);
        assert_window(&no_year, &["--since", since], "from 06-11 14:08:00 (zone unknown)", 1);
    }
    let new_year = ["Dec 31 23:40:00", "Dec 31 23:50:00", "Jan  1 00:01:00", "Jan  1 00:10:00"]
        .map(|time| format!("{time} host nomad[1]:"));
    let new_year = new_year.each_ref().map(String::as_str);
    assert!(on_log(&new_year, &["--since=5m"]).stderr.contains("Add --year"));
    assert_window(&new_year, &["--since=5m", "--year=2023"], "from 2024-01-01 00:05:00 (zone unknown)", 1);
}

#[test]
fn jobs_are_chosen_by_several_patterns_and_each_must_match() {
    let report = on_incident("why", "analyze", &["--job=n-back*", "--job=n-constraint", "--format=json"]).json();
    assert_eq!(all_of(&report, "job"), ["n-backoff", "n-constraint"].into());

    let misspelt = on_incident("why", "analyze", &["--job=vip", "--job=n-bakoff", "--fail-on=never"]);
    assert_eq!(misspelt.code, 3);
    assert!(misspelt.stderr.contains("matches --job n-bakoff; did you mean \"n-backoff\"?"), "{}", misspelt.stderr);
}

#[test]
fn a_bundle_keeps_the_jobs_that_a_pattern_chose() {
    let folder = tempfile::tempdir().unwrap();
    let zip = folder.path().join("ticket.zip");
    let made = on_incident(
        "why",
        "bundle",
        &["--job=n-back*", "--job=n-constraint", "--since=1h", "-o", zip.to_str().unwrap()],
    );
    assert_eq!(made.code, 0, "{}", made.stderr);
    let opened = run(folder.path(), &["analyze", "ticket.zip", "--format=json"]);
    assert_eq!(all_of(&opened.json(), "job").len(), 2);
    assert!(!opened.stdout.contains("n-back") && !opened.stdout.contains("filter-matched-nothing"));
}

#[test]
fn a_rule_or_a_cause_chooses_findings() {
    let whole = on_incident("cascade", "analyze", &["--format=json"]).json();
    let chosen = ["--rule=node-heartbeat-missed", "--rule=deployment-failed", "--format=json"];
    let report = on_incident("cascade", "analyze", &chosen).json();
    assert_eq!(all_of(&report, "rule"), ["deployment-failed", "node-heartbeat-missed"].into());
    let hidden = items(&whole["findings"]).count() - items(&report["findings"]).count();
    assert!(report["notes"].to_string().contains(&format!("the filters hide {hidden} findings")));

    let causes = |finding: &Value| Vec::from_iter(items(&finding["causes"]).map(|cause| cause["id"].clone()));
    let cause = items(&whole["findings"]).flat_map(causes).next().unwrap();
    let report = on_incident("cascade", "analyze", &["--rule", cause.as_str().unwrap(), "--format=json"]).json();
    let with_it = items(&whole["findings"]).filter(|finding| causes(finding).contains(&cause));
    assert_eq!(items(&report["findings"]).count(), with_it.count());

    assert_eq!(on_incident("cascade", "analyze", &["--rule=agent-panic"]).code, 0);
    let unknown = on_incident("cascade", "analyze", &["--rule=crashloop"]);
    assert!(unknown.code == 2 && unknown.stderr.contains("\"crash-loop\""), "{}", unknown.stderr);
    assert_eq!(on_incident("cascade", "analyze", &["--rule=agent-panic", "--require=crash-loop"]).code, 2);
}

#[test]
fn the_short_form_has_a_line_for_each_problem_and_finding_and_is_no_evidence() {
    let report = on_incident("cascade", "analyze", &["--format=json"]).json();
    let short = on_incident("cascade", "analyze", &["--format=short"]).stdout;
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let problems =
        items(&report["problems"]).map(|problem| format!("problem {}: {}", problem["id"], text(&problem["headline"])));
    let findings = items(&report["findings"])
        .map(|finding| format!("{}:{}:", text(&finding["evidence"][0]["path"]), finding["evidence"][0]["line"]));
    let starts =
        Vec::from_iter(problems.chain(["not affected: ".into()]).chain(findings).chain(["gate fail: ".into()]));
    let lines = Vec::from_iter(short.lines().filter(|line| !line.starts_with("incomplete: ")));
    assert_eq!(lines.len(), starts.len(), "{short}");
    lines.iter().zip(&starts).for_each(|(line, start)| assert!(line.starts_with(start), "{line}"));

    let quoting = on_log(&["2024-06-11T14:00:00.000Z"], &[]).stdout;
    for own in [short, quoting] {
        assert_eq!(run_with_input(Path::new("."), &["analyze", "-"], own.as_bytes()).code, 2);
    }
}
