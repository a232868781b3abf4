//! Seeded property tests of every parser: its fuzz seeds, damaged at random, must keep what `exercise` asserts.
//! An input that once crashed a fuzz target is kept among its seeds, and so is a test too.

// Helpers of tests may give up as tests do.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::Path;

use nforensics_parsers::exercise;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

const SHRAPNEL: [&str; 16] =
    ["\n", "\"", "\\", "{", "}", "[", "]", ": ", "=", " ", "é", "\u{1b}[", "...", "99999999999999999999", "null", "|"];

fn seeds(target: &str) -> Vec<Vec<u8>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds").join(target);
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.iter().map(|path| fs::read(path).unwrap()).collect()
}

/// Each edit replaces a few bytes by shrapnel, or by one arbitrary byte.
fn damaged(seeds: Vec<Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
    let insert = prop_oneof![
        select(&SHRAPNEL[..]).prop_map(|text| text.as_bytes().to_vec()),
        any::<u8>().prop_map(|byte| vec![byte])
    ];
    (select(seeds), prop::collection::vec((any::<Index>(), 0..12_usize, insert), 1..6)).prop_map(
        |(mut bytes, edits)| {
            for (at, removed, inserted) in edits {
                let at = at.index(bytes.len() + 1);
                bytes.splice(at..(at + removed).min(bytes.len()), inserted);
            }
            bytes
        },
    )
}

#[test]
fn every_parser_survives_damage_and_cites_truly() {
    for (target, exercise) in exercise::ALL {
        let seeds = seeds(target);
        seeds.iter().for_each(|seed| exercise(seed));
        let config = Config { cases: 400, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() };
        let outcome = TestRunner::new(config).run(&damaged(seeds), |bytes| {
            exercise(&bytes);
            Ok(())
        });
        assert!(outcome.is_ok(), "{target}: {outcome:?}");
    }
}
