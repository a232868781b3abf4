//! Tests the rows of catalogue files against their own samples, which are read as any evidence is.

use std::path::PathBuf;
use std::sync::Arc;

use nforensics_parsers::Limits;
use nforensics_parsers::read::{Contents, read_all};
use rayon::prelude::*;

use crate::catalog::chain::on_one_line;
use crate::catalog::{Candidate, Catalog, Mistake, NOMAD, Origin, Row};
use crate::config::CatalogFile;
use crate::diagnosis::records;
use crate::error::Error;
use crate::evidence::Input;
use crate::history::History;
use crate::model::Severity;
use crate::privacy::redact::{Mode, Redaction, Redactor};
use crate::privacy::secrets;
use crate::rules;
use crate::words::list;

/// Consul and Vault have some of Nomad's loggers. A line of those is Nomad's only in a log that has one like this.
const NOMAD_LINE: &str = "2024-06-11T09:00:00.000Z [INFO]  client: node registration complete";

/// More than the readers keep of like lines.
const FLOOD: usize = 250;

/// How many rows there are, if all are right. The error has each mistake on a line, with its file and line.
pub(crate) fn check(paths: &[PathBuf]) -> Result<usize, Error> {
    let files = paths.iter().map(|path| CatalogFile::read(path)).collect::<Result<Vec<_>, _>>()?;
    let mut catalog = Catalog::default();
    files.iter().for_each(|file| catalog.add(file.rows.iter().cloned()));
    let rows: Vec<_> = files.iter().flat_map(|file| file.rows.iter().map(move |row| (file, row))).collect();
    let of_row = |(file, row): &(&CatalogFile, &Arc<Row>)| {
        let mistakes = match catalog.get(&row.id) {
            Some(winner) if std::ptr::eq(winner, &***row) => mistakes(&catalog, row),
            _ => vec![row.mistake(row.offset, "a later file has a row with this id too")],
        };
        Vec::from_iter(mistakes.iter().map(|mistake| mistake.describe(&file.name, &file.text)))
    };
    let mistakes: Vec<_> = rows.par_iter().flat_map_iter(of_row).collect();
    if mistakes.is_empty() { Ok(rows.len()) } else { Err(Error::InvalidCatalog(mistakes.join("\n"))) }
}

/// A text that the catalogue is asked about.
struct Read {
    origin: Origin,
    program: String,
    kind: String,
    text: String,
    line: u64,
}

impl Read {
    fn candidate(&self) -> Candidate<'_> {
        Candidate { origin: self.origin, program: &self.program, kind: &self.kind, text: &self.text }
    }
}

fn input_of(sample: &str) -> [Input; 1] {
    let Contents { observations, tally, first_misread, .. } = read_all(sample.as_bytes(), Limits::default());
    [Input { path: "-".into(), observations, tally, first_misread, ..Input::default() }]
}

/// What a sample gives. For a row about a task's output, each line may also be a line of that.
fn read(row: &Row, sample: &str) -> Vec<Read> {
    let mut inputs = input_of(sample);
    if inputs[0].observations.is_empty() {
        inputs = input_of(&format!("{NOMAD_LINE}\n{sample}"));
    }
    let history = History::build(&inputs, None);
    let of_record = |record: records::Record<'_>| Read {
        origin: record.origin,
        program: record.program.into(),
        kind: record.kind.into(),
        text: record.text(),
        line: record.source.cite.line,
    };
    let mut read: Vec<_> = records::all(&history).map(of_record).collect();
    if row.entries.iter().any(|entry| entry.get_ref().origin == Some(Origin::Stderr)) {
        let is_a_record = read.iter().any(|read| read.origin != Origin::Scrap);
        let lines = sample.lines().filter(|_| !is_a_record).map(on_one_line);
        let origin = Origin::Stderr;
        read.extend(lines.map(|text| Read { origin, program: NOMAD.into(), kind: String::new(), text, line: 0 }));
    }
    read
}

fn mistakes(catalog: &Catalog, row: &Row) -> Vec<Mistake> {
    let winner = |read: &Read| catalog.best(&read.candidate()).map(|hit| hit.row);
    let wins = |read: &Read| winner(read).is_some_and(|winner| winner.id == row.id);
    let hits = |sample: &str| read(row, sample).iter().any(wins);
    let unknown = row.caused_by.iter().filter(|id| rules::named(id).is_none() && catalog.get(id).is_none());
    let mut mistakes = Vec::from_iter(
        unknown.map(|id| row.mistake(row.offset, format_args!("caused_by: no rule or cause is called {id:?}"))),
    );
    let mut all_read = Vec::new();
    for (at, sample) in row.samples.iter().map(|sample| (sample.span().start, sample.get_ref())) {
        let read = read(row, sample);
        let own_line = read.iter().find(|read| wins(read)).map(|read| read.line);
        let rivals = read.iter().filter(|read| own_line.is_none_or(|line| line == read.line)).filter_map(winner);
        let rivals =
            rivals.filter(|rival| own_line.is_none() || !rival.fallback && rival.severity > Some(Severity::Info));
        let mut rivals = Vec::from_iter(rivals.map(|rival| &*rival.id).filter(|id| *id != row.id));
        rivals.dedup();
        let fault = match own_line {
            _ if read.is_empty() => Some(format!("this sample {NOT_READ}")),
            _ if !rivals.is_empty() => Some(format!("this sample fits {} better", list(rivals, 3))),
            None => Some(format!("no entry fits this sample, which is read as:\n{}", described(&read))),
            _ if !hits(&secrets::mask(sample)) => Some("this sample no longer fits once secrets are masked".into()),
            _ if !hits(&redacted(sample)) => {
                Some(format!("this sample no longer fits after --redact=names:\n{}", redacted(sample)))
            }
            _ => None,
        };
        mistakes.extend(fault.map(|fault| row.mistake(at, fault)));
        all_read.extend(read);
    }
    let untested =
        row.entries.iter().filter(|entry| !all_read.iter().any(|read| entry.get_ref().fits(&read.candidate())));
    mistakes.extend(
        untested.map(|entry| row.mistake(entry.span().start, "no sample fits this entry; add one to `samples`")),
    );
    for (at, near_miss) in row.near_misses.iter().map(|miss| (miss.span().start, miss.get_ref())) {
        let read = read(row, near_miss);
        if read.is_empty() {
            mistakes.push(row.mistake(at, format_args!("this near miss {NOT_READ}")));
        } else if read.iter().any(wins) {
            mistakes.push(row.mistake(at, "this near miss fits the row"));
        }
    }
    let is_logged = all_read.first().is_some_and(|read| read.origin == Origin::Log);
    if let (Some(sample), Some(miss), true) =
        (row.samples.first(), row.near_misses.first(), is_logged && mistakes.is_empty())
    {
        let miss_line = format!("{}\n", miss.get_ref().trim_end());
        if !hits(&format!("{}{}\n{miss_line}", miss_line.repeat(FLOOD), sample.get_ref().trim_end())) {
            mistakes
                .push(row.mistake(sample.span().start, "this sample is lost among many copies of the first near miss"));
        }
    }
    mistakes
}

const NOT_READ: &str = "is not read as a warning, an error or a failure; paste the whole line, with its time and level";

fn described(read: &[Read]) -> String {
    let describe = |Read { origin, program, kind, text, .. }: &Read| {
        format!("in = {:?}, program = {program:?}, kind = {kind:?}: {text}", format!("{origin:?}").to_lowercase())
    };
    Vec::from_iter(read.iter().map(describe)).join("\n")
}

fn redacted(sample: &str) -> String {
    let redaction = Redaction { mode: Mode::Names, ..Redaction::default() };
    Redactor::new(&input_of(sample), &[], &redaction).map(|mut redactor| redactor.text(sample)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_row_fits_its_samples_and_none_of_its_near_misses() {
        let files = std::fs::read_dir("src/catalog/causes").unwrap().map(|entry| entry.unwrap().path());
        let mut files: Vec<_> = files.collect();
        files.sort();
        let checked = check(&files).unwrap_or_else(|mistakes| panic!("{mistakes}"));
        // A file that is not compiled in would pass the check and never be used.
        assert_eq!(checked, Catalog::default().rows().filter(|row| !row.entries.is_empty()).count());
        for row in files.iter().flat_map(|file| CatalogFile::read(file).unwrap().rows) {
            let is_whole = !row.why.is_empty() && !row.links.is_empty() && !row.near_misses.is_empty();
            assert!(is_whole || row.severity.is_none(), "{} lacks why, a link or a near miss", row.id);
        }
    }
}
