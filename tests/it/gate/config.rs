use serde_json::json;

use super::{Folder, RESTARTED, RULE, SOUND, assert_refused, finding, unwrapped};
use crate::common::{Capture, alarms, items};

fn configured(config: &str) -> Folder {
    Folder::new().with("nforensics.toml", config)
}

fn suppressing(conditions: &str) -> Folder {
    configured(&format!("[[suppress]]\n{conditions}\nreason = 'no traffic yet'"))
}

#[test]
fn a_version_1_configuration_means_what_it_meant() {
    let config = concat!("--config=", env!("CARGO_MANIFEST_DIR"), "/fixtures/gate/config-v1.toml");
    let (_, report) = Folder::new().report("restart-lifecycle@1.6.3", &[config]);
    let found = alarms(&report, "restart-out-of-order")[0];
    assert_eq!((&found["severity"], &found["standing"]), (&json!("critical"), &json!("suppressed")));
    assert_eq!(found["standing_reason"], "suppressed until 2999-12-31: Our tasks wait for one another");
    assert_eq!(report["verdict"]["disabled_rules"], json!(["deploy-reported-early"]));
}

#[test]
fn the_file_in_the_working_folder_is_used_unless_told_otherwise() {
    let folder = configured("rules.shutdown-delay-skipped.enabled = false").with("empty.toml", "");
    let (code, report) = folder.report(RESTARTED, &[]);
    assert_eq!((code, alarms(&report, RULE).len()), (0, 0));
    assert!(items(&report["coverage"]).all(|row| row["rule"] != RULE));
    assert!(folder.analyze(RESTARTED, &[]).stdout.contains("nforensics.toml, which turns off shutdown-delay-skipped"));
    assert_eq!(folder.analyze(RESTARTED, &["--no-config"]).code, 1);
    assert_eq!(folder.analyze(RESTARTED, &["--config=empty.toml"]).code, 1);
    assert_refused(&folder.analyze(RESTARTED, &["--config=absent.toml"]), "absent.toml: cannot read");
}

#[test]
fn a_severity_reaches_findings_incidents_and_the_gate() {
    let (code, report) = configured("rules.shutdown-delay-skipped.severity = 'info'").report(RESTARTED, &[]);
    assert_eq!((code, &finding(&report)["severity"]), (0, &json!("info")));
    assert!(items(&report["incidents"]).all(|incident| incident["severity"] == "info"));
}

#[test]
fn a_threshold_reaches_its_rule() {
    let found = |config| {
        let (_, report) = configured(config).report("restart-lifecycle@1.0.2", &[]);
        alarms(&report, "stop-out-of-order").len()
    };
    assert_eq!((found(""), found("[rules.stop-out-of-order]\nmargin = '1h'")), (1, 0));
}

#[test]
fn a_suppression_covers_what_meets_all_its_conditions() {
    for (conditions, is_covered) in [
        ("rule = 'shutdown-delay-skipped'", true),
        ("rule = 'stop-out-of-order'", false),
        ("job = 'ed*'", true),
        ("job = 'ed?e'\nnamespace = 'default'", true),
        ("job = 'ed'", false),
        ("job = 'edge'\nnamespace = 'staging'", false),
        ("job = 'edge'\nrule = 'stop-out-of-order'", false),
        ("upstream = 25289", true),
        ("upstream = 'hashicorp/nomad#25289'", true),
        ("upstream = 'https://github.com/hashicorp/nomad/issues/25289'", true),
        ("upstream = 10578", false),
        ("job = '*'\nexpires = '2999-01-01'", true),
        ("job = '*'\nexpires = 2020-01-01", false),
    ] {
        let (code, report) = suppressing(conditions).report(RESTARTED, &[]);
        let expected = if is_covered { (0, &json!("suppressed")) } else { (1, &json!("failing")) };
        assert_eq!((code, &finding(&report)["standing"]), expected, "{conditions}");
        assert_eq!(report["verdict"]["suppressed"], u8::from(is_covered), "{conditions}");
    }
}

/// The name and id of the node of the restart.
fn node() -> [String; 2] {
    let (_, report) = Folder::new().report(RESTARTED, &[]);
    ["node_name", "node_id"].map(|key| finding(&report)[key].as_str().unwrap().into())
}

#[test]
fn a_node_is_named_by_a_pattern_of_its_name_or_by_its_id() {
    let [name, id] = node();
    for (node, is_named) in [
        (name.clone(), true),
        (format!("{}*", &name[..2]), true),
        (id.clone(), true),
        (id[..8].into(), true),
        (format!("{}*", &id[..8]), true),
        (format!("{}*", &id[..2]), false),
        (format!("{}-other", &id[..8]), false),
        (format!("{name}0"), false),
    ] {
        let (code, report) = suppressing(&format!("node = '{node}'")).report(RESTARTED, &[]);
        assert_eq!((code == 0, &report["verdict"]["suppressions"][0]["node"]), (is_named, &json!(node)));
        let (_, report) = configured(&format!("[[severity]]\nnode = '{node}'\nlevel = 'info'")).report(RESTARTED, &[]);
        assert_eq!(finding(&report)["severity"] == "info", is_named, "{node}");
    }
}

#[test]
fn the_last_severity_that_fits_outranks_the_rules_own() {
    let table = |conditions: &str, level: &str| format!("[[severity]]\n{conditions}\nlevel = '{level}'\n");
    for (tables, severity, exit) in [
        (table("job = 'ed*'", "info"), "info", 0),
        (table("job = 'other'", "info"), "warning", 1),
        (table("job = 'edge'\nnamespace = 'staging'", "info"), "warning", 1),
        (table("job = 'edge'\nrule = 'crash-loop'", "info"), "warning", 1),
        (table("job = '*'", "info") + &table("job = 'edge'", "critical"), "critical", 1),
    ] {
        let (code, report) = configured(&format!("rules.{RULE}.severity = 'warning'\n{tables}")).report(RESTARTED, &[]);
        assert_eq!((code, &finding(&report)["severity"]), (exit, &json!(severity)), "{tables}");
    }
}

#[test]
fn the_jobs_and_nodes_of_a_configuration_reach_no_bundle_and_no_redacted_report() {
    let [name, _] = node();
    let suppress = |node: &str| format!("[[suppress]]\nnode = '{node}'\nreason = 'old'\n");
    let severity = format!("[[severity]]\njob = 'edge'\nnode = '{name}'\nlevel = 'critical'\n");
    let folder = configured(&(severity + &suppress(&name) + &suppress("vaultbox-*")));
    let (_, report) = folder.report(RESTARTED, &["--redact=names"]);
    assert_eq!(finding(&report)["severity"], "critical");
    assert_eq!(report["verdict"]["suppressions"][0]["node"], finding(&report)["node_name"]);
    assert!(!report.to_string().contains("vaultbox"));

    let ran = folder.run(&["bundle", Capture::named(RESTARTED).input.to_str().unwrap(), "-o", "ticket.zip"]);
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    let manifest = &crate::bundle::members(&folder.path("ticket.zip"))["manifest.json"];
    assert!(["edge", "vaultbox", "critical"].iter().all(|word| !manifest.contains(word)), "{manifest}");
}

#[test]
fn allow_unchecked_takes_what_the_flag_takes() {
    for ids in ["'all'", "'disk-full'", "['crash-loop', 'disk-full']"] {
        let ran = configured(&format!("allow_unchecked = {ids}")).analyze(SOUND, &[]);
        assert_eq!(ran.code, 0, "{}", ran.stderr);
    }
}

#[test]
fn expired_and_unused_suppressions_are_named() {
    let expired = unwrapped(&suppressing("job = 'edge'\nexpires = 2020-01-01").analyze(RESTARTED, &[]).stdout);
    assert!(expired.contains("gate its suppression expired on 2020-01-01: no traffic yet"), "{expired}");
    let unused = suppressing("job = 'egde'").analyze(RESTARTED, &[]).stdout;
    assert!(unused.contains("unused: the suppression of job egde matches no finding"), "{unused}");
}

#[test]
fn a_mistake_is_refused_with_its_line_and_a_suggestion() {
    for (config, words) in [
        ("\n[rule.x]", ":2: unknown key \"rule\"; did you mean \"rules\"?"),
        ("zzz = 1", ":1: unknown key \"zzz\"; known here: allow_unchecked, catalog, "),
        ("[rules.stop-out-of-ordr]", ":1: no rule is called \"stop-out-of-ordr\"; did you mean \"stop-out-of-order\"?"),
        ("[rules.stop-out-of-order]\nmargn = '2s'", ":2: unknown key \"margn\"; did you mean \"margin\"?"),
        ("[rules.stop-out-of-order]\nmargin = 2", ":2: margin: expected a duration"),
        ("[rules.stop-out-of-order]\nmargin = '-2s'", ":2: margin: expected a duration"),
        ("[rules.stop-out-of-order]\nmargin = '2562047h'", ":2: margin: expected a duration"),
        ("[rules.stop-out-of-order]\nseverity = 'warn'", ":2: unknown severity \"warn\"; did you mean \"warning\"?"),
        ("[rules.stop-out-of-order]\nenabled = 'no'", ":2: enabled: expected true or false"),
        ("[rules]\nstop-out-of-order = false", ":2: stop-out-of-order: expected a table, as in [rules."),
        ("[suppress]\njob = 'a'", ":1: each such table starts with two brackets, as in [[suppress]]"),
        ("[[suppress]]\njob = 'a'", ":1: this table needs the key \"reason\""),
        ("[[suppress]]\njob = 'a'\nreason = ' '", ":3: reason: expected some text"),
        ("[[suppress]]\nreason = 'all'", ":1: a suppression needs a rule, job, namespace, node or upstream"),
        ("[[suppress]]\nexpiry = 2030-01-01", ":2: unknown key \"expiry\"; did you mean \"expires\"?"),
        ("[[suppress]]\nexpires = '2030-02-30'", ":2: expires: expected a date"),
        ("[[suppress]]\nupstream = 1", ":2: upstream: no known bug is called \"1\""),
        ("[[suppress]]\nreason = 'a'\nrule = 'crash-lop'", ":3: no rule is called \"crash-lop\"; did you mean"),
        ("allow_unchecked = [\n'all',\n'crash-lop']", ":3: no rule is called \"crash-lop\"; did you mean"),
        ("\n[[severity]]\nlevel = 'info'", ":2: a severity needs a rule, job, namespace or node"),
        ("[[severity]]\njob = 'a'", ":1: this table needs the key \"level\""),
        ("[[severity]]\njob = 'a'\nlevel = 'eror'", ":3: level: unknown severity \"eror\"; did you mean \"error\"?"),
        ("[[severity]]\nnodes = 'a'", ":2: unknown key \"nodes\"; did you mean \"node\"?"),
        ("\n\n[rules", ":3: not valid TOML"),
    ] {
        assert_refused(&configured(config).analyze(SOUND, &[]), &format!("nforensics.toml{words}"));
    }
}

#[test]
fn the_example_in_the_manual_is_accepted() {
    let example = include_str!("../../../docs/config.md").split("```toml").nth(1).unwrap().split("```").next().unwrap();
    let ran = configured(example).analyze(SOUND, &[]);
    assert_eq!(ran.code, 0, "{}", ran.stderr);
}
