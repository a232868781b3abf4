//! Writes `docs/rules.md` from the rules' pages, the known bugs and the labels of the captures.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use serde_json::Value;

use super::{releases, rule_sections};
use crate::catalog::bugs::{self, Bug};
use crate::rules::{self, Rule};

const UPDATE: &str = "NFORENSICS_UPDATE";

/// A finding that a real capture must give: the capture's name, and the label.
type Label = (String, Value);

fn labels(project: &Path) -> Vec<Label> {
    let mut labels = Vec::new();
    for capture in fs::read_dir(project.join("fixtures/captures")).unwrap().map(Result::unwrap) {
        let expected: Value = serde_json::from_slice(&fs::read(capture.path().join("expect.json")).unwrap()).unwrap();
        if expected["synthetic"].is_null() {
            let name = capture.file_name().into_string().unwrap();
            labels.extend(expected["must"].as_array().unwrap().iter().map(|label| (name.clone(), label.clone())));
        }
    }
    labels.sort_by(|a, b| a.0.cmp(&b.0));
    labels
}

fn capture_of<'l>(labels: &'l [Label], rule: &str, bug: Option<&Bug>) -> Option<&'l str> {
    let fits = |label: &Value| {
        label["rule"] == rule
            && bug
                .is_none_or(|bug| label["upstream"].as_str().and_then(|number| number.parse().ok()) == Some(bug.number))
    };
    labels.iter().find(|(_, label)| fits(label)).map(|(name, _)| &**name)
}

fn link(capture: Option<&str>) -> String {
    capture.map_or_else(|| "none".into(), |name| format!("[{name}](../fixtures/captures/{name})"))
}

fn write_page(text: &mut String, rule: &Rule, labels: &[Label]) -> std::fmt::Result {
    writeln!(text, "\n## {}\n\n{}.", rule.id, rule.page.summary())?;
    for (heading, is_list, paragraphs) in rule_sections(rule).iter().filter(|(.., paragraphs)| !paragraphs.is_empty()) {
        match is_list {
            true => writeln!(text, "\n**{heading}:**\n\n- {}", paragraphs.join("\n- "))?,
            false => writeln!(text, "\n**{heading}.** {}", paragraphs.join(" "))?,
        }
    }
    let mut bugs = bugs::all().iter().filter(|bug| bug.rule == rule.id).peekable();
    if bugs.peek().is_some() {
        writeln!(text, "\n| Known bug | What goes wrong | Releases | Real capture |\n|---|---|---|---|")?;
    }
    bugs.try_for_each(|bug| {
        let capture = link(capture_of(labels, rule.id, Some(bug)));
        writeln!(text, "| [{}]({}) | {} | {} | {capture} |", bug.number, bug.url(), bug.summary, releases(bug))
    })
}

fn manual(labels: &[Label]) -> Result<String, std::fmt::Error> {
    let distinct = |is_counted: &dyn Fn(&Bug) -> bool| {
        bugs::all().iter().filter(|bug| is_counted(bug)).map(Bug::id).collect::<std::collections::BTreeSet<_>>().len()
    };
    let mut text = format!(
        "# Rules\n\n\
         <!-- Generated: run `{UPDATE}=1 cargo test --lib rules_md_is_current`. -->\n\n\
         `nforensics explain RULE` prints the same pages. [upstream.md](upstream.md) says how known bugs are matched.\n\n\
         \"Real capture\" names a recording of real Nomad whose labels require that finding, or that bug by its number: {} of \
         the {} rules and {} of the {} bugs have one. The other rules are tested on evidence derived from a recording. The \
         traces of the other bugs are mostly worked out from their reports and fixes.\n\n\
         | Rule | Fires when | Real capture |\n|---|---|---|\n",
        rules::ALL.iter().filter(|rule| capture_of(labels, rule.id, None).is_some()).count(),
        rules::ALL.len(),
        distinct(&|bug| capture_of(labels, &bug.rule, Some(bug)).is_some()),
        distinct(&|_| true),
    );
    for Rule { id, page, .. } in rules::ALL.iter() {
        let summary = page.summary();
        writeln!(text, "| [`{id}`](#{id}) | {summary} | {} |", link(capture_of(labels, id, None)))?;
    }
    rules::ALL.iter().try_for_each(|rule| write_page(&mut text, rule, labels))?;
    Ok(text)
}

#[test]
fn rules_md_is_current() {
    let project = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (path, text) = (project.join("docs/rules.md"), manual(&labels(project)).unwrap());
    if std::env::var_os(UPDATE).is_some() {
        fs::write(&path, &text).unwrap();
    }
    let is_current = fs::read_to_string(path).is_ok_and(|kept| kept == text);
    assert!(is_current, "docs/rules.md is stale; run `{UPDATE}=1 cargo test --lib rules_md_is_current`");
}
