//! Drives each parser with arbitrary bytes, and asserts what must hold of any result. The property tests and the fuzz
//! targets share these.

use crate::Limits;
use crate::api::{ApiReader, Document, Split, Splitter, assert_agrees_with_serde_json, repair};
use crate::facts::Refusal;
use crate::gather::{Gather, MAX_EXCERPT};
use crate::line::Line;
use crate::prose::ProseReader;
use crate::read::{Reader, Scanner, SeenByAll, read_all};
use crate::time::{TimeReader, format_duration, parse_duration, parse_epoch, parse_time};
use crate::version::Version;
use crate::{log, wrap};

pub type Exercise = fn(&[u8]);

/// Every exercise, by the name of its fuzz target.
pub const ALL: [(&str, Exercise); 8] = [
    ("scalars", scalars),
    ("wrappers", wrappers),
    ("agent_log", agent_log),
    ("json", json),
    ("cli_text", prose),
    ("deploy_log", prose),
    ("job_file", job_file),
    ("whole_input", whole_input),
];

fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    text.split('\n').zip(1..).map(|(text, number)| Line::bare(number, text))
}

/// Each excerpt is on the line that it names.
fn assert_true_citations(text: &str, out: &Gather) {
    let lines: Vec<_> = text.split('\n').collect();
    for cite in out.observations.iter().map(|observation| &observation.cite) {
        assert!(cite.excerpt().len() <= MAX_EXCERPT);
        assert!(lines[cite.line as usize - 1].contains(&*cite.excerpt()), "{cite:?}");
    }
}

/// Times, durations and versions: what is read can be written, and reads back the same.
pub fn scalars(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    for time in [parse_time(&text), parse_epoch(&text)].into_iter().flatten() {
        assert!(time.rfc3339().len() >= 20);
    }
    parse_duration(&text).into_iter().for_each(|duration| assert!(!format_duration(duration).is_empty()));
    if let Some(version) = Version::parse(&text) {
        assert_eq!(Version::parse(&version.to_string()), Some(version));
    }
    Refusal::in_reply_to_promote(&text);
}

/// Peeling invents no text: only a byte that has to be spelled out makes a line longer.
pub fn wrappers(bytes: &[u8]) {
    for line in lines(&String::from_utf8_lossy(bytes)) {
        assert!(wrap::peel(line.text, &mut TimeReader::default()).text.len() <= 3 * line.text.len());
    }
}

pub fn agent_log(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (mut out, mut times, mut unstamped) =
        (Gather::default(), TimeReader::default(), log::UnstampedReader::default());
    for line in lines(&text) {
        match log::find(&line, &mut times) {
            Some(record) => {
                record.continuation(line.text, true);
                record.read_as(record.writer(Default::default()), &line, &mut out);
            }
            None => _ = unstamped.line(&line, &mut out),
        }
    }
    unstamped.interrupt(&mut out);
    assert_true_citations(&text, &out);
}

pub fn json(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (mut out, mut api, mut splitter) = (Gather::default(), ApiReader::default(), Splitter::new(Limits::default()));
    let mut read = |split: Split<'_>| {
        if let Split::Record(document) = split {
            assert_agrees_with_serde_json(document.text);
            api.read(document, &mut out);
            api.read(Document { text: &repair(document.text), ..document }, &mut Gather::default());
        }
    };
    for line in lines(&text) {
        if let Some(start) = if splitter.is_open() { Some(0) } else { Splitter::find_start(line.text) } {
            splitter.feed(&line.text[start..], line.number, start, &mut read);
        }
    }
    splitter.abandon(&mut read);
    assert_true_citations(&text, &out);
}

/// CLI text, Levant and deploy scripts.
pub fn prose(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (mut out, mut reader) = (Gather::default(), ProseReader::new(Limits::default()));
    lines(&text).for_each(|line| _ = reader.line(&line, &mut out));
    reader.interrupt(&mut out);
    reader.finish(&mut out);
    assert_true_citations(&text, &out);
}

pub fn job_file(bytes: &[u8]) {
    prose(&[if bytes.starts_with(b"job ") { &b""[..] } else { b"job \"j\" {\n" }, bytes].concat());
}

/// Where an input is cut into chunks, and which scanner gets each, changes nothing.
pub fn whole_input(bytes: &[u8]) {
    let (mut reader, seen) = (Reader::new(Limits::default()), SeenByAll::default());
    let lines: Vec<_> = bytes.split_inclusive(|byte| *byte == b'\n').zip(1..).collect();
    // Each scanner does all its lines before the next begins, so it meets what the others read both earlier and later.
    let mut scanned = Vec::new();
    for share in 0..3 {
        let mut scanner = Scanner::beside(seen.clone());
        let own = lines.iter().filter(|(line, _)| line.len() % 3 == share);
        scanned.extend(own.map(|(line, number)| (*number, scanner.scan(line.to_vec(), *number, Limits::default()))));
    }
    scanned.sort_by_key(|(number, _)| *number);
    scanned.into_iter().for_each(|(_, scanned)| _ = reader.absorb(scanned));
    let (by_line, at_once) = (reader.finish(), read_all(bytes, Limits::default()));
    assert_eq!(by_line.tally, at_once.tally);
    by_line.observations.iter().zip(&at_once.observations).for_each(|(one, other)| assert_eq!(one, other));
    assert_eq!(by_line.observations.len(), at_once.observations.len());
}
