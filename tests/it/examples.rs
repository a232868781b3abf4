//! Each rule's finding as the user sees it: a snapshot, which is also the example in the rule's page.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rayon::prelude::*;
use walkdir::WalkDir;

use crate::common::{Capture, PROGRAM, items};

const FENCE: &str = "```text\n";

fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn printed(folder: &Path, options: &[&str]) -> String {
    let mut command = Command::new(PROGRAM);
    let output = command.args(["analyze", "."]).args(options).current_dir(folder).env("COLUMNS", "112").output();
    String::from_utf8(output.unwrap().stdout).unwrap().replace(".\\", "./")
}

/// With the other rules off, so that the finding does not refer to theirs.
fn printed_alone(rule: &str, rules: &[&str]) -> String {
    let off = rules.iter().filter(|other| **other != rule).map(|other| format!("rules.{other}.enabled = false\n"));
    let config = tempfile::NamedTempFile::new().unwrap();
    let own = fs::read_to_string(evidence_of(rule).join("nforensics.toml")).ok();
    fs::write(&config, String::from_iter(off.chain(own))).unwrap();
    printed(&evidence_of(rule), &["--verbose", "--config", config.path().to_str().unwrap()])
}

/// The page of each rule, by id.
fn pages() -> BTreeMap<String, PathBuf> {
    let files = WalkDir::new(project().join("src/rules")).into_iter().map(|file| file.unwrap().into_path());
    let id = |path: &Path| fs::read_to_string(path).unwrap().lines().next().unwrap().trim_start_matches("# ").into();
    files.filter(|path| path.extension().is_some_and(|ending| ending == "md")).map(|path| (id(&path), path)).collect()
}

/// The rule's own small input, or else the first capture that is labelled with it.
fn evidence_of(rule: &str) -> PathBuf {
    let is_shown = |capture: &Capture| {
        items(&capture.labels()["must"])
            .any(|label| label["rule"] == rule && items(&label["views"]).any(|view| view == "all"))
    };
    let own = Some(project().join("fixtures/examples").join(rule)).filter(|folder| folder.is_dir());
    let folder = own.or_else(|| Capture::all().into_iter().find(is_shown).map(|capture| capture.input));
    folder.unwrap_or_else(|| panic!("{rule} has no labelled capture and no folder in fixtures/examples"))
}

/// The rule's first finding in a report: its title, and the lines that are indented under it.
fn finding_of(rule: &str, report: &str) -> String {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut lines = report.lines().skip_while(|line| !line.contains(&format!("[{rule}]: ")));
    let title = lines.next().unwrap_or_else(|| panic!("no {rule} in:\n{report}"));
    let is_title = |line: &str| line.trim_start().starts_with("caused: ");
    let body = lines.take_while(|line| line.is_empty() || indent(line) > indent(title) && !is_title(line));
    let lines = [title].into_iter().chain(body).map(|line| line.get(indent(title)..).unwrap_or(""));
    format!("{}\n", Vec::from_iter(lines).join("\n").trim_end())
}

/// Holds the first block of text after a heading to what the program prints.
fn assert_shows(page: &Path, heading: &str, output: &str) {
    let text = fs::read_to_string(page).unwrap();
    let start = text.find(heading).and_then(|at| Some(at + text[at..].find(FENCE)? + FENCE.len())).unwrap();
    let shown = start..start + text[start..].find("```").unwrap();
    if std::env::var_os("NFORENSICS_UPDATE").is_some() {
        return fs::write(page, [&text[..shown.start], output, &text[shown.end..]].concat()).unwrap();
    }
    assert_eq!(&text[shown], output, "{} is stale; set NFORENSICS_UPDATE=1", page.display());
}

#[test]
fn each_rule_has_a_snapshot_and_its_page_shows_it() {
    let pages = pages();
    let report = Capture::named("delay-on-stop@1.11.3").report("api");
    let mut rules = Vec::from_iter(items(&report["coverage"]).map(|row| row["rule"].as_str().unwrap()));
    rules.sort_unstable();
    assert_eq!(rules, Vec::from_iter(pages.keys()));
    let findings: Vec<_> = rules.par_iter().map(|rule| finding_of(rule, &printed_alone(rule, &rules))).collect();
    for (rule, finding) in rules.into_iter().zip(findings) {
        insta::assert_snapshot!(rule, finding);
        assert_shows(&pages[rule], "\n## Example\n", &finding);
    }
}

#[test]
fn the_readme_shows_true_output() {
    let report = printed(&project().join("fixtures/incidents/cascade@1.11.3/input"), &[]);
    assert_shows(&project().join("README.md"), "This is the output", &report);
}

#[test]
fn the_causes_of_the_manual_pass_their_check() {
    let page = fs::read_to_string(project().join("docs/causes.md")).unwrap();
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("own.toml"), page.split("```toml").nth(1).unwrap().split("```").next().unwrap())
        .unwrap();
    let ran = crate::common::run(folder.path(), &["catalog", "check", "own.toml"]);
    assert_eq!(ran.code, 0, "{}", ran.stderr);
}

#[test]
fn the_links_of_the_docs_lead_somewhere() {
    let docs = WalkDir::new(project().join("docs")).into_iter().map(|file| file.unwrap().into_path());
    let pages =
        docs.chain([project().join("README.md")]).filter(|path| path.extension().is_some_and(|ending| ending == "md"));
    let link = regex::Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    for page in pages {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has_heading = |anchor: regex::Match<'_>| {
                let text = fs::read_to_string(&target).unwrap().to_lowercase();
                text.lines()
                    .filter_map(|line| line.rsplit_once("# "))
                    .any(|(_, title)| title.replace(' ', "-").replace('.', "") == anchor.as_str())
            };
            assert!(target.exists() && found.get(2).is_none_or(has_heading), "{}: {}", page.display(), &found[0]);
        }
    }
}
