//! Holds `bugs.toml` to its format, and to the signs that the rules set.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use regex::Regex;

use super::*;
use crate::catalog::Catalog;
use crate::rules;

/// These rules describe one bug each, and so need no condition to narrow them.
const RULES_OF_ONE_BUG: [&str; 3] = ["poststop-blocks-health", "poststart-fails-health", "deploy-reported-early"];

/// The names in the `.sign("name", ...)` calls of a rule's file or folder, and of the helpers beside it that it names.
fn signs_of(rule: &str) -> BTreeSet<String> {
    let walk = walkdir::WalkDir::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("src/rules")).into_iter().flatten();
    let files: Vec<(PathBuf, String)> =
        walk.filter_map(|file| Some((file.path().into(), std::fs::read_to_string(file.path()).ok()?))).collect();
    let (home, _) = files.iter().find(|(_, code)| code.contains(&format!("Rule::new(\"{rule}\","))).unwrap();
    let place = if home.ends_with("mod.rs") { home.parent().unwrap() } else { home };
    let own: String = files.iter().filter(|(path, _)| path.starts_with(place)).map(|(_, code)| &**code).collect();
    let helpers = files.iter().filter(|(path, code)| {
        let is_named = own.contains(&format!("::{}", path.file_stem().unwrap().display()));
        path.parent() == place.parent() && is_named && !code.contains("static RULE:")
    });
    let call = Regex::new(r#"\.sign\(\s*"(\w+)""#).unwrap();
    let code = helpers.map(|(_, code)| code).chain([&own]);
    code.flat_map(|code| call.captures_iter(code).map(|found| found[1].to_owned())).collect()
}

#[test]
fn every_entry_is_well_formed() {
    let mut known = BTreeSet::new();
    for bug in parse().unwrap().bug {
        let id = bug.id();
        let is_known = rules::named(&bug.rule).is_some() || Catalog::default().get(&bug.rule).is_some();
        assert!(is_known, "{id}: no rule or cause is called {}", bug.rule);
        assert!(!(bug.unique && bug.common), "{id}: a trace is unique or common, not both");
        assert!(known.insert((id.clone(), bug.rule.clone())), "{id} is listed twice for one rule");
        assert!(
            !bug.summary.ends_with('.') && !bug.summary.contains('\n'),
            "{id}: a summary is one line with no full stop"
        );
        assert!(bug.workaround.ends_with('.'), "{id}: a workaround is made of sentences");
        for releases in [&bug.since, &bug.fixed] {
            let ascends = releases.is_sorted_by(|a, b| a.number[..2] < b.number[..2]);
            assert!(ascends, "{id}: list one release for each series, oldest first");
        }
        let follows = |fix: &Version| {
            let series = |version: &Version| [version.number[0], version.number[1]];
            bug.since.first().is_none_or(|first| first < fix)
                && bug.since.iter().all(|first| series(first) != series(fix) || first < fix)
        };
        assert!(bug.fixed.iter().all(follows), "{id}: a fix comes before the bug");
        assert!(
            !bug.any_release || bug.since.is_empty() && bug.fixed.is_empty(),
            "{id}: any_release takes no releases"
        );
    }
}

#[test]
fn every_entry_is_narrowed_by_signs_that_its_rule_sets() {
    for bug in all().iter().filter(|bug| rules::named(&bug.rule).is_some()) {
        assert!(bug.says.is_empty(), "{}: `says` is for a cause; a rule has signs", bug.id());
        let (id, signs) = (bug.id(), signs_of(&bug.rule));
        let conditions: Vec<_> = bug.when.iter().chain(&bug.contains).collect();
        assert!(!conditions.is_empty() || RULES_OF_ONE_BUG.contains(&&*bug.rule), "{id} needs `when` or `contains`");
        for (name, value) in conditions {
            assert!(signs.contains(name), "{id}: {} sets no sign {name}, only {signs:?}", bug.rule);
            assert!(!value.is_empty(), "{id}: {name} has no value");
        }
    }
}

#[test]
fn an_entry_of_a_cause_does_not_claim_every_ordinary_fault() {
    for bug in all().iter().filter(|bug| rules::named(&bug.rule).is_none()) {
        assert!(bug.when.is_empty() && bug.contains.is_empty(), "{}: a cause has no signs; use `says`", bug.id());
        let is_narrow = bug.rule.starts_with("nomad-") || !bug.says.is_empty() || bug.common && !bug.since.is_empty();
        assert!(
            is_narrow && (bug.unique || bug.common),
            "{}: add `says` or `since`, and `common` or `unique`",
            bug.id()
        );
    }
}

#[test]
fn a_common_trace_is_cited_only_for_a_release_with_the_bug() {
    let cites = |version: &str| {
        let denied = [("docker-pull-denied", "pull access denied".to_owned())];
        matching("task-start-failure", &[], denied, Version::parse(version)).len()
    };
    assert_eq!(["1.8.4", "1.9.0", "1.9.1", "unknown"].map(cites), [0, 1, 0, 0]);
}

fn status(keys: &str, version: &str) -> Option<UpstreamStatus> {
    let bug: Bug = toml::from_str(&format!("number = 1\nsummary = ''\nrule = ''\nworkaround = ''\n{keys}")).unwrap();
    bug.status_in(Some(Version::parse(version).unwrap()))
}

#[test]
fn an_enterprise_backport_fixes_only_enterprise_agents() {
    let fixed = r#"fixed = ["1.8.12+ent", "1.9.8+ent", "1.10.0"]"#;
    for version in ["1.8.12+ent", "1.9.9+ent", "1.10.0", "1.10.0+ent", "2.0.0"] {
        assert_eq!(status(fixed, version), Some(UpstreamStatus::FixedInThisVersion), "{version}");
    }
    for version in ["1.7.19+ent", "1.8.11+ent", "1.8.12", "1.9.8"] {
        assert_eq!(status(fixed, version), Some(UpstreamStatus::Affected), "{version}");
    }
}

#[test]
fn a_pre_release_has_the_bugs_of_its_release_and_not_its_fixes() {
    let keys = "since = ['1.11.0']\nfixed = ['1.12.0']";
    let statuses = ["1.10.9", "1.11.0-rc.1", "1.12.0-beta.1", "1.12.1-dev"].map(|version| status(keys, version));
    let [affected, fixed] = [UpstreamStatus::Affected, UpstreamStatus::FixedInThisVersion].map(Some);
    assert_eq!(statuses, [None, affected, affected, fixed]);
    assert_eq!(status("since = ['1.0.0-beta3']", "1.0.0-beta2"), None);
}

#[test]
fn a_bug_is_found_by_any_of_its_names() {
    let ids = |text| referred_to(text).map(|bugs| bugs.iter().map(|bug| bug.id()).collect::<Vec<_>>());
    for text in ["7320", "gh-7320", "#7320", "hashicorp/nomad#7320", "https://github.com/hashicorp/nomad/pull/7320"] {
        assert_eq!(ids(text).unwrap(), ["hashicorp/nomad#7320"]);
    }
    assert_eq!([ids("hashicorp/levant#7320"), ids("crash-loop"), ids("rule-7320")], [Some(vec![]), None, None]);
}

#[test]
fn the_docs_list_the_signs_of_each_rule() {
    let page = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/dev/extending.md")).unwrap();
    for rule in rules::ALL.iter() {
        let rows = page.lines().filter_map(|row| row.strip_prefix(&format!("| `{}` | `", rule.id)));
        let listed: BTreeSet<String> = rows.filter_map(|row| Some(row.split_once('`')?.0.into())).collect();
        assert_eq!(listed, signs_of(rule.id), "the table in docs/dev/extending.md, for {}", rule.id);
    }
}
