//! `explain` and `rules`: by id, by symptom and by error text.

use std::path::Path;

use crate::common::run;

fn printed(arguments: &[&str]) -> String {
    let ran = run(Path::new("."), arguments);
    assert_eq!(ran.code, 0, "{arguments:?}: {}", ran.stderr);
    ran.stdout
}

#[test]
fn a_rule_is_found_by_its_symptom() {
    for (symptom, rule) in [
        ("stuck in pending", "alloc-stuck-pending"),
        ("the deployment hangs", "deployment-stalled"),
        ("deploy hanging", "deployment-stalled"),
        ("my task keeps restarting", "crash-loop"),
    ] {
        let found = printed(&[&["explain"], &*Vec::from_iter(symptom.split(' '))].concat());
        assert!(found.lines().any(|line| line.starts_with(rule)), "{symptom}: {found}");
    }
}

#[test]
fn a_cause_is_found_by_its_id_or_its_error_text() {
    let page = printed(&["explain", "vault-sealed"]);
    assert!(page.contains("What to do") && page.contains("unseal"), "{page}");
    assert_eq!(printed(&["explain", "Error making API request. Code: 503. Errors: * Vault is sealed"]), page);
    assert!(printed(&["rules", "--causes"]).lines().any(|line| line.contains("vault-sealed")));
}

#[test]
fn a_page_keeps_its_example_and_its_job_file_as_they_are() {
    let page = printed(&["explain", "crash-loop"]);
    assert!(
        page.contains("[crash-loop]: ") && page.contains("\n    restart {\n      ") && !page.contains("```"),
        "{page}"
    );
}

#[test]
fn what_fits_nothing_is_refused_with_a_hint() {
    for (what, hint) in [("crash-lop", "did you mean \"crash-loop\"?"), ("purple monkey", "`nforensics rules` lists")] {
        let ran = run(Path::new("."), &["explain", what]);
        assert!(ran.code == 2 && ran.stderr.contains(hint), "{}", ran.stderr);
    }
}
