//! Drives the reader of facts files with arbitrary bytes. The fuzz target `facts_file` includes this file too.

use std::io::Write;

use lzma_rust2::{XzOptions, XzWriter};
use nforensics::{Error, Options};

const FIRST_LINE: &[u8] = b"\x89nforensics-facts 1\n";

/// Reads the bytes as a file's compressed part, and then as its records under a right checksum. Tells whether those
/// were accepted.
pub fn facts_file(bytes: &[u8]) -> bool {
    is_accepted(&[FIRST_LINE, bytes].concat());
    let mut packed = XzWriter::new(FIRST_LINE.to_vec(), XzOptions::with_preset(0)).unwrap();
    packed.write_all(bytes).unwrap();
    is_accepted(&packed.finish().unwrap())
}

/// A file is read whole, or refused whole with a note that says so. Nothing panics.
fn is_accepted(file: &[u8]) -> bool {
    let mut saved = tempfile::NamedTempFile::new().unwrap();
    saved.write_all(file).unwrap();
    let report = match nforensics::analyze([saved.path()], &Options::new().threads(1).max_expanded(16 << 20)) {
        Ok(report) => report,
        Err(Error::NoEvidence(_)) => return false,
        Err(error) => panic!("{error}"),
    };
    let says = |words: &str| report.notes.iter().any(|note| note.message.contains(words));
    assert!(!says("report this as a bug"), "{:?}", report.notes);
    let is_refused = says("the facts file is damaged");
    assert!(!is_refused || report.inputs.is_empty() && report.findings.is_empty());
    !report.inputs.is_empty()
}
