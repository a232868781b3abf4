//! A user's own causes, and the settings that name a cause as they name a rule.

use std::fs;

use tempfile::TempDir;

use super::{line, rules, text};
use crate::common::{Ran, items, run};

const CATALOG: &str = r#"[[cause]]
id = "acme-frob-askew"
component = "node"
summary = "The frob is askew"
severity = "error"
scope = "node"
action = "Straighten it."
match = [{ all = ["frob", "askew"], none = ["slightly"] }]
samples = ['2024-06-11T09:00:00.000Z [ERROR] client: failed to frob: error=askew']
near_misses = ['2024-06-11T09:00:00.000Z [ERROR] client: failed to frob: error="slightly askew"']
"#;

fn folder(catalog: &str, config: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let log = line(0, "[ERROR] client: failed to frob: error=askew")
        + &line(1, "[ERROR] client: error persisting state: error=\"write state.db: no space left on device\"");
    fs::create_dir(folder.path().join("ops")).unwrap();
    for (name, text) in [("ops/causes.toml", catalog), ("ops/gate.toml", config), ("client.log", &log)] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

fn analyze(folder: &TempDir, options: &[&str]) -> Ran {
    run(folder.path(), &[&["analyze", "client.log", "--format", "json", "--config", "ops/gate.toml"], options].concat())
}

#[test]
fn the_flag_the_config_and_the_library_add_a_row() {
    let plain = folder(CATALOG, "");
    let report = analyze(&plain, &[]).json();
    assert_eq!((rules(&report), items(&report["unexplained"]).count()), (vec!["disk-full"], 1));
    let by_flag = analyze(&plain, &["--catalog", "ops/causes.toml"]).json();
    for report in [by_flag, analyze(&folder(CATALOG, "catalog = [\"causes.toml\"]"), &[]).json()] {
        assert_eq!((rules(&report), items(&report["unexplained"]).count()), (vec!["acme-frob-askew", "disk-full"], 0));
        assert_eq!(report["findings"][0]["causes"][0]["action"], "Straighten it.");
    }
    let options = nforensics::Options::new().catalog(plain.path().join("ops/causes.toml")).unwrap();
    let report = nforensics::analyze([plain.path().join("client.log")], &options).unwrap();
    assert_eq!(report.findings[0].causes[0].component, nforensics::Component::Node);
}

#[test]
fn a_users_row_replaces_the_built_in_one_of_its_id() {
    let noise = "[[cause]]\nid = \"disk-full\"\nsummary = \"Ours is\"\nseverity = \"noise\"\nmatch = [{ all = [\"no space left\"] }]";
    assert_eq!(rules(&analyze(&folder(noise, "catalog = [\"causes.toml\"]"), &[]).json()), Vec::<&str>::new());
}

#[test]
fn the_config_and_a_baseline_take_a_cause_as_they_take_a_rule() {
    let config = "catalog = [\"causes.toml\"]\n[rules.acme-frob-askew]\nenabled = false\n[rules.disk-full]\nseverity = \"critical\"";
    let report = analyze(&folder(CATALOG, config), &[]).json();
    assert_eq!((rules(&report), text(&report["findings"][0]["severity"])), (vec!["disk-full"], "critical"));

    let suppressed = analyze(&folder(CATALOG, "[[suppress]]\nrule = \"disk-full\"\nreason = \"known\""), &[]).json();
    assert_eq!(suppressed["findings"][0]["standing"], "suppressed");

    let folder = folder(CATALOG, "");
    let failing = |ran: &Ran| items(&ran.json()["findings"]).filter(|it| it["standing"] == "failing").count();
    let first = analyze(&folder, &[]);
    fs::write(folder.path().join("known.json"), &first.stdout).unwrap();
    assert_eq!((failing(&first), failing(&analyze(&folder, &["--baseline", "known.json"]))), (1, 0));
    assert_eq!(failing(&analyze(&folder, &["--baseline", "known.json", "--catalog", "ops/causes.toml"])), 1);
}

#[test]
fn a_bundle_keeps_the_finding_of_a_users_row_and_names_the_row_to_who_lacks_it() {
    let folder = folder(CATALOG, "");
    let run = |arguments: &str| run(folder.path(), &Vec::from_iter(arguments.split(' ')));
    let made = run("bundle client.log --catalog ops/causes.toml --rule acme-frob-askew -o ticket.zip");
    assert_eq!(made.code, 0, "{}", made.stderr);
    assert_eq!(rules(&run("analyze ticket.zip --catalog ops/causes.toml --format json").json()), ["acme-frob-askew"]);
    let without = run("analyze ticket.zip --format json").json();
    assert!(
        items(&without["notes"]).any(|note| text(&note["message"]).contains("own causes (acme-frob-askew)")),
        "{without:#}"
    );
}

#[test]
fn check_names_the_file_and_line_of_each_mistake() {
    let check = |catalog: &str| run(folder(catalog, "").path(), &["catalog", "check", "ops/causes.toml"]);
    assert_eq!(check(CATALOG).code, 0);
    for (from, to, line, says) in [
        ("summary", "sumary", 4, "unknown field `sumary`"),
        ("\"error\"", "\"fatal\"", 5, "unknown variant `fatal`"),
        ("acme-frob-askew", "crash-loop", 1, "a rule has this id"),
        ("action = \"Straighten it.\"", "", 1, "needs an action"),
        ("scope = \"node\"", "lasting = \"soon\"", 6, "expected a duration"),
        ("scope = \"node\"", "caused_by = [\"nothing\"]", 1, "no rule or cause is called"),
        ("none = [\"slightly\"]", "regex = '('", 8, "regex is not valid"),
        ("}]", "}, { all = [\"bent\"] }]", 8, "no sample fits this entry"),
        ("error=askew", "error=bent", 9, "no entry fits this sample"),
        ("[ERROR] client: failed to frob: error=askew", "[INFO]  client: frob: state=askew", 9, "is not read as"),
        (", none = [\"slightly\"]", "", 10, "near miss fits the row"),
    ] {
        let ran = check(&CATALOG.replacen(from, to, 1));
        let is_said = |said: &str| said.contains(&format!("ops/causes.toml:{line}: ")) && said.contains(says);
        assert!(ran.code == 2 && ran.stderr.lines().any(is_said), "{to}: {}", ran.stderr);
    }
}
