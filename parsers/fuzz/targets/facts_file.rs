#![no_main]

#[path = "../../../tests/it/facts_file/exercise.rs"]
mod exercise;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| _ = exercise::facts_file(bytes));
