//! Where results go: no input is replaced, no earlier output is lost, and no text acts in a CI log.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use crate::common::{Capture, PROGRAM, run};

const ALLOC: &str = "eb89263a-81a0-5c15-3b02-28332fbd84e5";

fn capture() -> Capture {
    Capture::named("crash-loop@1.11.3")
}

/// A folder that has `in/client-1.log`.
fn with_log() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("in")).unwrap();
    fs::write(folder.path().join("in/client-1.log"), capture().text("logs/client-1.log")).unwrap();
    folder
}

fn command(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(PROGRAM);
    command.args(arguments).current_dir(folder);
    command
}

#[test]
fn no_command_replaces_a_file_that_it_reads() {
    let folder = with_log();
    let at = |name: &str| folder.path().join(name);
    let mut archive = tar::Builder::new(File::create(at("in/debug.tar")).unwrap());
    archive.append_path_with_name(at("in/client-1.log"), "nomad.log").and_then(|()| archive.finish()).unwrap();
    assert_eq!(run(folder.path(), &["extract", "in/client-1.log", "-o", "in/host.facts"]).code, 0);
    fs::write(at("in/notes.txt"), "what we tried\n").unwrap();
    let mut files = vec!["in/client-1.log", "in/debug.tar", "in/host.facts", "in/notes.txt", "in/../in/debug.tar"];
    #[cfg(unix)]
    files.extend(std::os::unix::fs::symlink("in/client-1.log", at("link")).map(|()| "link"));
    for file in files {
        let before = fs::read(at(file)).unwrap();
        for arguments in [&["analyze"][..], &["analyze", "--redact"], &["timeline"], &["bundle"], &["extract"]] {
            let ran = run(folder.path(), &[arguments, &["in", "-o", file]].concat());
            assert!(ran.code == 2 && ran.stderr.contains("is an input"), "{arguments:?} {file}: {}", ran.stderr);
        }
        let mut piped = command(folder.path(), &["analyze", "-", "-o", file]);
        assert_eq!(piped.stdin(File::open(at(file)).unwrap()).output().unwrap().status.code(), Some(2));
        assert_eq!(fs::read(at(file)).unwrap(), before);
    }
}

#[test]
fn an_earlier_result_in_an_input_folder_is_replaced() {
    let of_analyze = ["text", "json", "markdown", "html", "junit", "github"].map(|format| ("analyze", format));
    let of_timeline = ["text", "json", "jsonl", "html"].map(|format| ("timeline", format));
    let folder = with_log();
    // Each finds the one before it there.
    for (command, format) in of_analyze.into_iter().chain(of_timeline).chain([("analyze", "text")]) {
        let ran = run(folder.path(), &[command, "in", "--format", format, "-o", "in/result"]);
        assert_ne!(ran.code, 2, "before {command} {format}: {}", ran.stderr);
    }
    (0..2).for_each(|_| assert_eq!(run(folder.path(), &["bundle", "in", "-o", "in/ticket.zip"]).code, 0));
}

#[cfg(unix)]
#[test]
fn a_log_that_others_write_to_is_added_to() {
    let folder = with_log();
    let log = folder.path().join("ci.log");
    for target in ["/dev/stdout", "/dev/stderr", "ci.log"] {
        fs::write(&log, "earlier\n").unwrap();
        let opened = File::options().append(true).open(&log).unwrap();
        let mut analyze = command(folder.path(), &["analyze", "in", "--report", &format!("markdown={target}")]);
        match target {
            "/dev/stdout" => analyze.stdout(opened),
            "/dev/stderr" => analyze.stderr(opened),
            _ => analyze.env("GITHUB_STEP_SUMMARY", target),
        };
        assert_eq!(analyze.output().unwrap().status.code(), Some(1));
        let text = fs::read_to_string(&log).unwrap();
        assert!(text.starts_with("earlier\n") && text.contains("## nforensics"), "{target}: {text}");
        assert_eq!(text.contains("\ngate fail"), target == "/dev/stdout");
    }
}

#[cfg(unix)]
#[test]
fn facts_files_and_bundles_are_private_also_when_they_replace_a_file() {
    use std::os::unix::fs::PermissionsExt;
    let folder = with_log();
    let file = folder.path().join("out");
    for command in ["extract", "bundle", "extract"] {
        assert_eq!(run(folder.path(), &[command, "in", "-o", "out"]).code, 0);
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
    }
}

#[test]
fn no_format_lets_the_input_give_commands_to_a_ci_system() {
    let folder = tempfile::tempdir().unwrap();
    let logs = folder.path().join(ALLOC).join("alloc/logs");
    fs::create_dir_all(&logs).unwrap();
    fs::write(logs.join("poller.stderr.0"), "ok\n ::add-mask::a\n##vso[task.complete]\n###teamcity[a]\n").unwrap();
    let name = format!("feed ##[error]x{}", r"\n::stop-commands::x".repeat(8));
    let alloc = capture().text("api/alloc-eb89263a.json").replace("\"feed\"", &format!("\"{name}\""));
    fs::write(folder.path().join("alloc.json"), alloc).unwrap();
    let acts = regex::Regex::new(r"(?m)^\s*::(stop|add)|##\w*\[").unwrap();
    let of_analyze = ["text", "json", "markdown", "html", "junit", "github"].map(|format| ("analyze", format));
    let of_timeline = ["text", "json", "jsonl", "html"].map(|format| ("timeline", format));
    for (command, format) in of_analyze.into_iter().chain(of_timeline) {
        let ran = run(folder.path(), &[command, ".", "--format", format, "--task-logs"]);
        assert!(ran.stdout.contains("stop-commands"), "{command} {format}: {}", ran.stderr);
        assert_eq!(acts.find(&(ran.stdout.replace("%0A", "\n") + &ran.stderr)), None, "{command} {format}");
    }
    let report = run(folder.path(), &["analyze", ".", "--format", "json"]).json();
    assert_eq!(report["findings"][0]["job"], name.replace(r"\n", "\n"));
}

#[test]
fn markdown_says_what_it_does_not_hide() {
    let report = |mode| capture().run("analyze", "api", &["--format", "markdown", mode]).stdout;
    assert!(report("--redact=off").contains("**Redaction:** None."));
    assert!(report("--redact").contains("Job and task names are real."));
    assert!(!report("--redact=names").contains("real"));
}

#[test]
fn junit_counts_skipped_cases_only_where_the_schema_allows_it() {
    let xml = capture().run("analyze", "api", &["--format", "junit"]).stdout;
    let counts_them = |tag| xml.lines().find(|line| line.contains(tag)).unwrap().contains("skipped=");
    assert!(counts_them("<testsuite ") && !counts_them("<testsuites "));
}
