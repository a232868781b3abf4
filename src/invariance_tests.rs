//! Seeded property tests: how evidence is handed over and read changes no result.

use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::Value;

use crate::analysis::{Options, analyze, timeline};

/// Between them: every kind of source, old and new logs, long histories, and findings that need several inputs.
const CAPTURES: [&str; 8] = [
    "check-restart-rollout@0.8.4",
    "debug-bundle@1.11.3",
    "group-and-task-delay-restart@1.11.3",
    "levant-group-update@0.8.4-levant-0.2.9",
    "promote-after-auto@1.11.3",
    "restart-lifecycle@1.0.2",
    "restart-lifecycle@1.3.14",
    "template-storm@1.11.3",
];

fn files(capture: &str) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(Path::new("fixtures/captures").join(capture).join("input")).sort_by_file_name();
    entries.into_iter().map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file()).collect()
}

fn shuffled_files() -> impl Strategy<Value = (Vec<PathBuf>, Vec<PathBuf>)> {
    select(&CAPTURES[..]).prop_flat_map(|capture| (Just(files(capture)), Just(files(capture)).prop_shuffle()))
}

fn results(paths: &[PathBuf], options: &Options) -> String {
    serde_json::to_string(&(analyze(paths, options).unwrap(), timeline(paths, options).unwrap())).unwrap()
}

fn without_citations(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(without_citations),
        Value::Object(members) => {
            members.retain(|key, _| key != "inputs" && key != "evidence");
            members.values_mut().for_each(without_citations);
        }
        _ => {}
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, max_shrink_iters: 0, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn path_order_threads_and_chunk_size_change_no_byte((sorted, shuffled) in shuffled_files(), threads in 1..5_usize, chunk_bits in 0..16_u32) {
        let mut options = Options::new().threads(threads);
        options.read.chunk_bytes = 3 << chunk_bits;
        prop_assert!(results(&sorted, &Options::new()) == results(&shuffled, &options));
    }

    #[test]
    fn duplicated_input_changes_only_inputs_and_evidence((sorted, shuffled) in shuffled_files(), copies in 1..12_usize) {
        let folder = tempfile::tempdir().unwrap();
        for (number, file) in shuffled.iter().take(copies).enumerate() {
            std::fs::copy(file, folder.path().join(format!("copy {number}"))).unwrap();
        }
        let [once, twice] = [sorted.clone(), [sorted, vec![folder.path().into()]].concat()].map(|paths| {
            let mut results = serde_json::from_str(&results(&paths, &Options::new())).unwrap();
            without_citations(&mut results);
            format!("{results:#}")
        });
        prop_assert_eq!(once.lines().zip(twice.lines()).find(|(once, twice)| once != twice), None);
    }
}

#[test]
fn the_table_of_kinds_names_real_kinds_and_rules() {
    for (name, rules) in crate::rules::kinds::USED_BY {
        assert!(crate::stored::facts::kinds::KNOWN.iter().any(|kind| kind.starts_with(name)), "{name}");
        assert!(rules.iter().all(|rule| crate::rules::named(rule).is_some()), "{name}");
    }
}
