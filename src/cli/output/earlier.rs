//! Tells an earlier result, which may be replaced, from evidence.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use crate::ingest;
use crate::source::Lookahead;

/// Whether a file holds one of our reports or timelines and nothing else.
pub(super) fn is_report(path: &Path) -> bool {
    File::open(path).is_ok_and(|mut file| {
        let is_report = ingest::without_reports(&mut Lookahead::new(&mut file)).is_none();
        is_report || is_whole_text(&file).unwrap_or(false)
    })
}

/// Text for a terminal, of any length: it opens and closes as ours does.
fn is_whole_text(file: &File) -> io::Result<bool> {
    const END_BYTES: u64 = 1000;
    const OPENINGS: [&str; 10] = [
        "critical[",
        "error[",
        "warning[",
        "info[",
        "incomplete: ",
        "note: ",
        "alloc ",
        "deployment ",
        "unnamed allocation",
        "0 allocations",
    ];
    let read_from = |place: u64| {
        let (mut file, mut bytes) = (file, Vec::new());
        file.seek(SeekFrom::Start(place))?;
        file.take(END_BYTES).read_to_end(&mut bytes).map(|_| String::from_utf8_lossy(&bytes).into_owned())
    };
    let (head, tail) = (read_from(0)?, read_from(file.metadata()?.len().saturating_sub(END_BYTES))?);
    let last = tail.lines().rfind(|line| !line.starts_with(' ')).unwrap_or("");
    let is_footer =
        last.starts_with(|c: char| c.is_ascii_digit()) && last.contains(" file") && last.contains(" record");
    Ok(OPENINGS.iter().any(|opening| head.starts_with(opening)) && (last.starts_with("gate ") || is_footer))
}
