//! The fuzz seeds of the reader, damaged at random. An input that once crashed it is kept among them.

use std::cell::Cell;
use std::fs;
use std::path::Path;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::exercise::facts_file;

const SHRAPNEL: [&str; 12] = ["", "\n", "\"", "{", "]", ",", "0", "9999999999", "-", "é", "null", "\\u0000"];

#[test]
fn damaged_records_are_read_or_refused_and_never_crash() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("parsers/fuzz/seeds/facts_file");
    let mut seeds: Vec<_> = fs::read_dir(folder).unwrap().map(|seed| fs::read(seed.unwrap().path()).unwrap()).collect();
    seeds.sort();
    assert!(seeds.iter().any(|seed| facts_file(seed)));
    let edits = prop::collection::vec((any::<Index>(), 0..4_usize, select(&SHRAPNEL[..])), 1..3);
    let config = Config { cases: 100, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() };
    let accepted = Cell::new(0);
    let outcome = TestRunner::new(config).run(&(select(seeds), edits), |(mut bytes, edits)| {
        for (at, removed, inserted) in edits {
            let at = at.index(bytes.len());
            bytes.splice(at..(at + removed).min(bytes.len()), inserted.bytes());
        }
        accepted.set(accepted.get() + u32::from(facts_file(&bytes)));
        Ok(())
    });
    outcome.unwrap();
    assert!((10..90).contains(&accepted.get()), "{} of 100 files were accepted", accepted.get());
}
