//! The published JSON Schemas are those of the model, and real output fits them.

use std::fs;
use std::path::{Path, PathBuf};

use boon::{Compiler, SchemaIndex, Schemas};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::common::{Capture, fixtures, run};

/// Set, it has the schemas rewritten.
const UPDATE: &str = "NFORENSICS_UPDATE";

fn published(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("docs/schema/{name}.schema.json"))
}

fn generated<T: JsonSchema>() -> String {
    let schema = SchemaSettings::draft2020_12().for_serialize().into_generator().into_root_schema_for::<T>();
    serde_json::to_string_pretty(&schema).unwrap() + "\n"
}

#[test]
fn the_published_schemas_are_current() {
    for (name, schema) in [
        ("report", generated::<nforensics::Report>()),
        ("timeline", generated::<nforensics::Timeline>()),
        ("cluster", generated::<nforensics::ClusterTimeline>()),
        ("why", generated::<nforensics::Why>()),
        ("diff", generated::<nforensics::Diff>()),
        ("upgrade", generated::<nforensics::Upgrade>()),
    ] {
        if std::env::var_os(UPDATE).is_some() {
            fs::write(published(name), &schema).unwrap();
        }
        let is_current = fs::read_to_string(published(name)).is_ok_and(|text| text.lines().eq(schema.lines()));
        assert!(is_current, "the {name} schema is stale; run `{UPDATE}=1 cargo test --test it schemas_are_current`");
    }
}

struct Validator(Schemas, SchemaIndex);

impl Validator {
    fn of(name: &str) -> Self {
        let (mut schemas, mut compiler) = (Schemas::new(), Compiler::new());
        compiler.enable_format_assertions();
        let schema = serde_json::from_slice(&fs::read(published(name)).unwrap()).unwrap();
        compiler.add_resource("schema.json", schema).unwrap();
        let index = compiler.compile("schema.json", &mut schemas).unwrap();
        Self(schemas, index)
    }

    fn objection(&self, output: &Value) -> Option<String> {
        self.0.validate(output, self.1).err().map(|error| format!("{error:#}"))
    }
}

#[test]
fn real_output_fits_the_published_schemas() {
    let (of_reports, of_timelines) = (Validator::of("report"), Validator::of("timeline"));
    // Each capture in one view, and the views in turn, since each leaves different fields unknown.
    for (capture, view) in Capture::all().iter().zip(["all", "logs", "cli", "api", "events"].into_iter().cycle()) {
        let view = capture.view(view).map_or("all", |_| view);
        let ran = capture.run("analyze", view, &["--format=json"]);
        assert_ne!(ran.code, 2, "{} {view}: {}", capture.name, ran.stderr);
        assert_eq!(of_reports.objection(&ran.json()), None, "{} {view}", capture.name);
        assert_eq!(of_timelines.objection(&capture.timeline(view)), None, "{} {view}", capture.name);
    }
}

#[test]
fn the_answers_of_why_fit_their_schema() {
    let (validator, capture) = (Validator::of("why"), Capture::named("start-failures@1.6.3"));
    for subject in ["879bddb1", "huge"] {
        let answer = run(&capture.input, &["why", subject, "api", "--format=json"]).json();
        assert_eq!(validator.objection(&answer), None, "{subject}");
    }
}

#[test]
fn a_diff_the_bugs_of_an_upgrade_and_a_cluster_timeline_fit_their_schemas() {
    let incidents = fixtures("incidents");
    for (name, command) in [
        ("diff", ["diff", "qualify@1.7.7/input"]),
        ("upgrade", ["rules", "--to=2.0.5"]),
        ("cluster", ["timeline", "--cluster"]),
    ] {
        let output = run(&incidents, &[&command[..], &["qualify@1.11.3/input", "--format=json"]].concat()).json();
        assert_eq!(Validator::of(name).objection(&output), None, "{name}");
    }
}

#[test]
fn the_gate_fits_the_schema_and_a_wrong_report_does_not() {
    let validator = Validator::of("report");
    let files = ["--config=../../../gate/config-v1.toml", "--baseline=../../../gate/baseline-v1.json", "--format=json"];
    let report = Capture::named("restart-lifecycle@1.6.3").run("analyze", "all", &files).json();
    assert!(report["verdict"]["gone"][0].is_object() && report["verdict"]["suppressions"][0].is_object());
    assert_eq!(validator.objection(&report), None);
    for (field, wrong) in [("severity", json!("fatal")), ("time", json!("yesterday")), ("evidence", json!(null))] {
        let mut report = report.clone();
        report["findings"][0][field] = wrong;
        assert!(validator.objection(&report).is_some(), "{field}");
    }
}
