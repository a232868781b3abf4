#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| nforensics_parsers::exercise::scalars(bytes));
