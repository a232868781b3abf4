//! The pages and lists of known bugs, and evidence that fires each.

mod causes;
mod clients;
mod evidence;
mod firing;
mod panics;
mod servers;

use std::path::Path;

use crate::common::{Capture, alarms, run};

fn printed(arguments: &[&str]) -> String {
    let ran = run(Path::new("."), arguments);
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    ran.stdout
}

fn lists(version: &str, bug: &str) -> bool {
    printed(&["rules", "--nomad-version", version]).lines().any(|line| line.split([' ', '?']).next() == Some(bug))
}

#[test]
fn explain_prints_a_bug_by_any_of_its_names() {
    let page = printed(&["explain", "7320"]);
    for part in ["hashicorp/nomad#7320", "Fixed in 0.11.0", "healthy-during-restart", "Workaround", "min_healthy_time"]
    {
        assert!(page.contains(part), "{part} is not in {page}");
    }
    assert_eq!([printed(&["explain", "GH-7320"]), printed(&["explain", "#7320"])], [page.clone(), page]);
}

#[test]
fn an_unknown_bug_or_release_is_bad_usage() {
    for (arguments, complaint) in [
        (&["explain", "GH-1"][..], "no known bug is called \"GH-1\""),
        (&["rules", "--nomad-version", "1.6"], "expected a release such as 1.6.3"),
    ] {
        let ran = run(Path::new("."), arguments);
        assert!(ran.code == 2 && ran.stderr.contains(complaint), "{}", ran.stderr);
    }
}

#[test]
fn a_release_lists_the_bugs_that_it_has() {
    assert!(lists("1.6.3", "26424"));
    assert!(!lists("1.6.3", "17619"), "fixed before");
    assert!(!lists("1.6.3", "27571"), "came later");
    assert!(lists("1.9.12", "26424") && !lists("1.9.12+ent", "26424"), "an Enterprise backport");
}

#[test]
fn a_finding_carries_the_workaround() {
    let report = Capture::named("gh17619-one-dynamic-port@1.5.6").report("logs");
    let workaround = alarms(&report, "agent-panic")[0]["upstream"][0]["workaround"].as_str().unwrap();
    assert!(workaround.contains("max_dynamic_port"), "{workaround}");
}
