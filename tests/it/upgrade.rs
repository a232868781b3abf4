//! `rules --to`: the bugs that a move between two releases fixes and brings.

use std::path::Path;

use serde_json::{Value, json};

use crate::common::{Ran, items, run};

const EVIDENCE: &str = "incidents/qualify@1.7.7/input";

fn rules(arguments: &[&str]) -> Ran {
    run(&Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures"), &[&["rules"], arguments].concat())
}

fn between(from: &str, to: &str, paths: &[&str]) -> Value {
    rules(&[&["--nomad-version", from, "--to", to, "--format=json"], paths].concat()).json()
}

fn bug(list: &Value, number: u32) -> &Value {
    items(&list["bugs"]).find(|bug| bug["id"] == format!("hashicorp/nomad#{number}")).unwrap_or(&Value::Null)
}

#[test]
fn a_bug_is_fixed_or_brought_by_the_series_of_each_release() {
    for (from, to, number, change) in [
        ("1.7.7", "1.11.3", 26961, json!("fixed")),
        ("1.7.7", "1.11.3", 28538, json!("brought")),
        // It came and went between the two.
        ("1.7.7", "1.11.3", 27499, Value::Null),
        // Fixed in 1.4.14, 1.5.10 and 1.6.3, so a later release can lack the fix.
        ("1.5.10", "1.6.2", 18873, json!("brought")),
        ("1.5.9", "1.6.2", 18873, Value::Null),
        ("1.5.9", "1.5.10", 18873, json!("fixed")),
        // Of this series, only Enterprise got the fix.
        ("1.10.5+ent", "1.10.6+ent", 26961, json!("fixed")),
        ("1.10.5", "1.10.6", 26961, Value::Null),
        ("1.11.3", "1.7.7", 26961, json!("brought")),
        ("1.11.3", "1.7.7", 28538, json!("fixed")),
    ] {
        assert_eq!(bug(&between(from, to, &[]), number)["change"], change, "{number} from {from} to {to}");
    }
    assert_eq!(between("1.9.7", "1.9.7", &[])["bugs"], json!([]));
    let text = rules(&["--nomad-version=1.11.3", "--to=1.7.7"]).stdout;
    assert!(text.starts_with("The downgrade from Nomad 1.11.3 to 1.7.7") && text.contains("brings  26961?"), "{text}");
}

#[test]
fn evidence_gives_the_release_and_puts_what_is_near_first() {
    let list = rules(&["--to=1.11.3", EVIDENCE, "--format=json"]).json();
    assert_eq!(list["from"], "1.7.7");
    let mut order = Vec::from_iter(items(&list["bugs"]).map(|bug| bug["exposure"].as_str().unwrap()));
    order.dedup();
    assert_eq!(order, ["seen", "used", "any", "unused"]);
    for (number, change, exposure, jobs) in [
        (26961, "fixed", "seen", &["backfill"][..]),
        (25289, "stays", "seen", &["edge"]),
        (28018, "brought", "used", &["backfill"]),
        (23858, "fixed", "used", &["audit"]),
        (26424, "fixed", "used", &["edge"]),
        (28538, "brought", "unused", &[]),
        (23663, "fixed", "unused", &[]),
    ] {
        let bug = bug(&list, number);
        let named = Vec::from_iter(items(&bug["jobs"]).map(|job| &job["job"]));
        assert_eq!(json!([bug["change"], bug["exposure"], named]), json!([change, exposure, jobs]), "{number}");
    }
    assert!(rules(&["--to=1.11.3", EVIDENCE]).stdout.contains("needs a sysbatch job: job audit"));
    assert!(!rules(&["--to=1.11.3", EVIDENCE, "--redact=names"]).stdout.contains("backfill"));
}

#[test]
fn what_the_evidence_does_not_show_of_a_job_is_unknown() {
    let of_files = between("1.7.7", "1.11.3", &[&format!("{EVIDENCE}/jobs")]);
    assert_eq!([23858, 28538, 23663].map(|number| &bug(&of_files, number)["exposure"]), ["used", "unused", "unknown"]);
    let of_logs = between("1.7.7", "1.11.3", &[&format!("{EVIDENCE}/evidence/logs")]);
    assert_eq!(bug(&of_logs, 28538)["exposure"], "unknown");
}

#[test]
fn a_stored_job_shows_the_features_that_a_file_does_not() {
    for (capture, from, to, number) in [
        ("captures/gh23663-script-after-restart@1.11.3", "1.7.7", "1.11.3", 23663),
        ("captures/gh19933-port-conflict-silent@1.7.7", "1.6.3", "1.7.7", 19933),
        ("captures/gh24165-reconnect-failed-replacement@1.9.7", "1.7.7", "1.9.7", 24165),
        ("captures/gh17619-one-dynamic-port@1.6.3", "1.5.6", "1.6.3", 17619),
        ("causes/vault-sealed@1.11.3", "1.11.3", "2.0.5", 28407),
        ("causes/artifact-checksum@1.11.3", "1.11.2", "1.11.3", 27552),
        ("causes/host-volume-missing@1.11.3", "1.11.3", "2.0.5", 28301),
    ] {
        assert_eq!(bug(&between(from, to, &[&format!("{capture}/input")]), number)["exposure"], "used", "{capture}");
    }
}

#[test]
fn a_release_that_is_not_known_is_asked_for() {
    for arguments in [&["--to=1.11.3"][..], &["--to=1.11.3", &format!("{EVIDENCE}/jobs")]] {
        let ran = rules(arguments);
        assert!(ran.code == 2 && ran.stderr.contains("give it with --nomad-version"), "{}", ran.stderr);
    }
}
