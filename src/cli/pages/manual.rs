//! Writes `docs/rules/` from the rules' pages, the known bugs and the labels of the captures.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use serde_json::Value;

use super::markdown;
use crate::catalog::bugs::{self, Bug};
use crate::rules::{self, Rule};

const UPDATE: &str = "NFORENSICS_UPDATE=1 cargo test --lib rule_pages";

const HOW_BUGS_MATCH: &str = "\
## Known bugs

A finding cites a bug of Nomad only if it has that bug's traits. The version that the agent ran at that time gives the status.

| Status | Meaning |
|---|---|
| `affected` | That version lacks the fix |
| `fixed-in-this-version` | It has the fix, so this is another cause or a regression |
| `version-unknown` | The evidence does not name the version. Pass `--nomad-version` |

- A bug is not cited on a version from before it.
- A fix is in the listed version, in the rest of its series, and in every series newer than all those listed.
- A fix listed as `1.9.8+ent` counts only for Enterprise agents.
- A pre-release such as `1.11.0-rc.1` has the bugs of `1.11.0`, and not yet its fixes.
- A report says \"consistent with\" when other causes can look the same.
";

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

fn page(rule: &Rule, labels: &[Label]) -> String {
    let link = |name| format!("[{name}](../../fixtures/captures/{name})");
    let of_bugs = bugs::all()
        .iter()
        .filter(|bug| bug.rule == rule.id)
        .filter_map(|bug| Some(format!("- Bug {}: {}\n", bug.number, link(capture_of(labels, rule.id, Some(bug))?))));
    let captures = capture_of(labels, rule.id, None)
        .map(|name| format!("\n## Real captures\n\n- {}\n{}", link(name), String::from_iter(of_bugs)));
    markdown::of_rule(rule) + &captures.unwrap_or_default()
}

fn index(labels: &[Label]) -> String {
    let distinct = |is_counted: &dyn Fn(&Bug) -> bool| {
        bugs::all().iter().filter(|bug| is_counted(bug)).map(Bug::id).collect::<BTreeSet<_>>().len()
    };
    let areas = rules::AREAS.iter().map(|(title, rules)| {
        let rows = rules.iter().map(|rule| {
            let symptoms = Vec::from_iter(rule.page.symptoms()).join("<br>");
            format!("| {symptoms} | [{0}]({0}.md) | {1} |\n", rule.id, rule.page.summary())
        });
        format!("## {title}\n\n| You see | Rule | Fires when |\n|---|---|---|\n{}\n", String::from_iter(rows))
    });
    format!(
        "# Rules by symptom\n\n`nforensics explain` prints these pages, and searches them: `nforensics explain stuck in pending`.\n\n\
         {}{HOW_BUGS_MATCH}\n\
         {} of the {} rules and {} of the {} bugs are tested on a recording of real Nomad. The others are tested on derived \
         evidence. The traces of those bugs are worked out from their reports and fixes.\n",
        String::from_iter(areas),
        rules::ALL.iter().filter(|rule| capture_of(labels, rule.id, None).is_some()).count(),
        rules::ALL.len(),
        distinct(&|bug| capture_of(labels, &bug.rule, Some(bug)).is_some()),
        distinct(&|_| true),
    )
}

#[test]
fn the_rule_pages_of_the_manual_are_current() {
    let project = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (folder, labels) = (project.join("docs/rules"), labels(project));
    let pages = rules::ALL.iter().map(|rule| (rule.id, page(rule, &labels))).chain([("README", index(&labels))]);
    let pages = pages
        .map(|(name, text)| (folder.join(format!("{name}.md")), format!("<!-- Generated: {UPDATE} -->\n\n{text}")));
    let pages = BTreeMap::from_iter(pages);
    if std::env::var_os("NFORENSICS_UPDATE").is_some() {
        _ = fs::remove_dir_all(&folder);
        fs::create_dir(&folder).unwrap();
        pages.iter().for_each(|(path, text)| fs::write(path, text).unwrap());
    }
    let kept = fs::read_dir(&folder).unwrap().map(|file| file.unwrap().path());
    let kept = BTreeMap::from_iter(kept.map(|path| (path.clone(), fs::read_to_string(path).unwrap())));
    assert!(kept == pages, "docs/rules is stale; run `{UPDATE}`");
}
