//! Facts files that are damaged, too new, or made up.

use std::fs;

use nforensics::{Options, Report};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{DELAY, FIRST_LINE, facts_of, pack, unpack};
use crate::common::{Capture, run};

/// Analyzes `bytes` as the file `name`, in this process.
fn analyze(name: &str, bytes: &[u8], options: Options) -> Result<Report, nforensics::Error> {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join(name), bytes).unwrap();
    nforensics::analyze([folder.path()], &options.threads(1))
}

/// Why nothing was taken from the file.
fn refusal(name: &str, bytes: &[u8], options: Options) -> String {
    let report = analyze(name, bytes, options).unwrap();
    assert!(!report.is_complete() && report.inputs.is_empty() && report.findings.is_empty());
    assert!(report.notes[0].inputs[0].ends_with(name), "{:?}", report.notes[0]);
    report.notes[0].message.clone()
}

#[test]
fn a_cut_or_a_wrong_byte_anywhere_is_refused() {
    let sound = facts_of(DELAY, &["logs/client-1.log"]);
    for at in (0..sound.len()).filter(|at| *at < 64 || at % 53 == 0 || sound.len() - at < 40) {
        let mut changed = sound.clone();
        changed[at] ^= 1 << (at % 8);
        let said = refusal("upload", &changed, Options::new());
        assert!(said.contains("the facts file"), "byte {at}: {said}");
        let said = refusal("upload", &sound[..at.max(1)], Options::new());
        assert!(said.contains("the facts file is damaged"), "cut at {at}: {said}");
    }
    for lost in [vec![], vec![0; 4096]] {
        assert!(refusal("client-1.facts", &lost, Options::new()).contains("damaged"));
    }
}

#[test]
fn a_newer_format_is_refused_by_name_and_costs_no_other_input() {
    let (folder, sound) = (TempDir::new().unwrap(), facts_of(DELAY, &["logs", "jobs"]));
    let newer = [b"\x89nforensics-facts 2\n", &sound[FIRST_LINE.len()..]].concat();
    fs::write(folder.path().join("newer.facts"), newer).unwrap();
    let alone = run(folder.path(), &["analyze", "."]);
    assert_eq!(alone.code, 3);
    assert!(alone.stderr.contains("newer.facts: the facts file has format version 2"), "{}", alone.stderr);
    fs::write(folder.path().join("sound.facts"), sound).unwrap();
    assert_eq!(run(folder.path(), &["analyze", "."]).code, 1);
}

#[test]
fn a_later_extractor_may_add_fields_but_an_unknown_fact_asks_for_an_upgrade() {
    let mut records = unpack(&facts_of(DELAY, &["logs", "jobs"]));
    records[0]["origin"]["kinds"].as_array_mut().unwrap().push("Fact.Volume".into());
    records[2]["seen"]["colour"] = "blue".into();
    assert_eq!(analyze("later", &pack(&records), Options::new()).unwrap().findings.len(), 1);
    records[2]["seen"]["fact"] = json!({"Volume": {}});
    assert!(refusal("later", &pack(&records), Options::new()).contains("upgrade nforensics"));
}

#[test]
fn memory_stays_in_proportion_to_the_file() {
    let mut records = unpack(&facts_of(DELAY, &["jobs"]));
    let spec = json!({"seen": {"fact": {"JobSpec": {"groups": vec![json!([]); 200_000]}}}});
    records.push(spec);
    let file = pack(&records);
    assert!(refusal("large", &file, Options::new().max_expanded(1 << 20)).contains("--max-expanded"));
    assert!(refusal("large", &file, Options::new().max_record(100_000)).contains("--max-record"));
}

#[test]
fn impossible_times_and_durations_are_refused() {
    let time = |nanos: i64| json!({"time": [nanos, "ns", ""], "fact": "Heartbeat"});
    let delay = |nanos: i64| json!({"fact": {"Mark": {"alloc": "a4532ff1", "kind": {"TaskDelay": nanos}}}});
    let records = unpack(&facts_of(DELAY, &["jobs"]));
    for seen in [time(i64::MAX), time(i64::MIN), time(4_000_000_000_000_000_000), delay(-1), delay(i64::MAX)] {
        let file = pack(&[&records[..], &[json!({"seen": seen})]].concat());
        assert!(refusal("odd", &file, Options::new()).contains("is no valid"));
    }
}

/// The JSON pointer of every value.
fn places(value: &Value, at: String, all: &mut Vec<String>) {
    match value {
        Value::Array(items) => items.iter().enumerate().for_each(|(n, item)| places(item, format!("{at}/{n}"), all)),
        Value::Object(fields) => fields.iter().for_each(|(key, field)| places(field, format!("{at}/{key}"), all)),
        _ => {}
    }
    all.push(at);
}

/// Another value of the same type, so that most files get past the reader and reach the rules.
fn changed(value: &Value, choice: Index) -> Value {
    const LARGEST: u64 = 3_999_999_999_999_999_999;
    let choices = match value {
        Value::Number(_) => json!([0, 1, -1, u32::MAX, (1_u64 << 40) - 1, LARGEST, u64::MAX]),
        Value::String(_) => json!(["", "é", "aéééé", "zone", "year", "Started", "a\n\u{1b}[2J"]),
        Value::Bool(set) => json!([!set]),
        Value::Array(items) => json!([[], null, ([&items[..], items].concat())]),
        _ => json!([{}, null]),
    };
    choice.get(choices.as_array().unwrap()).clone()
}

#[test]
fn no_value_in_a_file_with_a_right_checksum_can_crash_the_analysis() {
    let name = "restart-lifecycle@1.0.2";
    let paths = ["logs", "events", "cli"].map(|view| Capture::named(name).view(view).unwrap()).concat();
    let records = Value::from(unpack(&facts_of(name, &Vec::from_iter(paths.iter().map(String::as_str)))));
    let mut all = Vec::new();
    places(&records, String::new(), &mut all);
    all.retain(|place| !place.contains("/kinds/") && !place.contains("/field_hashes/") && !place.is_empty());
    let config = Config { cases: 100, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() };
    let judged = std::cell::Cell::new(0);
    let outcome = TestRunner::new(config).run(&prop::collection::vec(any::<(Index, Index)>(), 1..4), |changes| {
        let mut records = records.clone();
        for (place, choice) in changes {
            if let Some(value) = records.pointer_mut(place.get::<String>(&all)) {
                *value = changed(value, choice);
            }
        }
        let report = analyze("odd", &pack(records.as_array().unwrap()), Options::new()).unwrap();
        prop_assert!(report.notes.iter().all(|note| !note.message.contains("report this as a bug")));
        judged.set(judged.get() + u32::from(!report.findings.is_empty()));
        Ok(())
    });
    outcome.unwrap();
    assert!(judged.get() >= 20, "only {} files reached the rules", judged.get());
}
