//! A ticket attachment: the reports, and just the records that reproduce their findings.
//!
//! Nothing here knows a rule. The slice starts narrow and is widened until it gives the same findings.

mod archive;
mod excerpt;
mod manifest;
mod selection;
mod slice;
mod verdicts;

use std::io;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use self::archive::Draft;
pub(crate) use self::archive::is_bundle;
use self::selection::{Selection, Width};
use self::verdicts::Verdicts;
use crate::analysis::Options;
use crate::analysis::{self, Case, build};
use crate::error::Error;
use crate::evidence::ReadSettings;
use crate::ingest;
use crate::model::Report;
use crate::source::{self, Root};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error(transparent)]
    Analysis(#[from] Error),
    #[error("cannot make the bundle in a temporary file: {0}")]
    Io(#[from] io::Error),
    #[error(
        "there is no finding, so no bundle was written.\nChoose what to pack with --alloc, --job, --node or --since."
    )]
    NoSubject,
    #[error("{0}, so no bundle was written")]
    NothingChosen(String),
    #[error("no bundle was written. Without their secrets and names, the records give other findings:\n{0}")]
    Differs(String),
}

pub(crate) struct Bundle {
    /// A zip of the records and the manifest.
    file: NamedTempFile,
    /// Made from those records alone.
    pub report: Report,
}

/// `output` is left out of the inputs, so that a bundle in their folder is not read into the next one.
pub(crate) fn make(paths: &[PathBuf], output: &Path, options: &Options) -> Result<Bundle, Refusal> {
    options.resolve()?;
    let (mut roots, failures) = source::discover(paths).map_err(|missing| Error::MissingPath(missing.0))?;
    if output.exists() {
        roots.retain(|root| !root.is_at(output));
    }
    let _spools = roots.iter_mut().map(Root::spool).collect::<io::Result<Vec<_>>>()?;
    analysis::on_threads(options, || {
        let evidence = analysis::usable(ingest::read_roots(roots.clone(), failures, options.read))?;
        analysis::with_evidence(evidence, options, |case| narrowest(case, &roots))
    })?
}

fn narrowest(case: &Case<'_>, roots: &[Root]) -> Result<Bundle, Refusal> {
    let found = case.examine().diagnosed.found;
    let chosen: Vec<_> = found.iter().filter(|found| verdicts::is_chosen(case, found)).collect();
    if case.filter.is_set() && !case.filter.matches_anything(case.history) {
        return Err(Refusal::NothingChosen("nothing in the evidence matches the filters".into()));
    } else if chosen.is_empty() && !case.filter.is_set() && !case.options.only_rules.is_empty() {
        let rules = crate::words::list(&case.options.only_rules, 6);
        return Err(Refusal::NothingChosen(format!("there is no finding of {rules}")));
    } else if chosen.is_empty() && !case.filter.is_set() {
        return Err(Refusal::NoSubject);
    }
    let unused_redactor = case.redactor()?;
    let (mut tried, mut difference) = (None, String::new());
    for width in Width::ALL {
        let selection = Selection::new(case, chosen.iter().copied(), width);
        if tried.as_ref() == Some(&selection) {
            continue;
        }
        let mut redactor = unused_redactor.clone();
        let mut draft = Draft::new()?;
        let members = slice::write(case, roots, &selection, &mut redactor, &mut draft)?;
        let file = draft.finish(&manifest::of(case, &members, &chosen, &mut redactor))?;
        let expected = Verdicts::of(case, &found).redacted(&mut redactor);
        match analyze_slice(file.path(), case.options, &expected)? {
            Ok(report) => return Ok(Bundle { file, report }),
            Err(differs) => (tried, difference) = (Some(selection), differs),
        }
    }
    Err(Refusal::Differs(difference))
}

/// Reads the archive as its receiver will, with none of our options but the limits and the catalogue. Gives its report, or else how
/// its findings differ.
fn analyze_slice(file: &Path, ours: &Options, expected: &Verdicts) -> Result<Result<Report, String>, Refusal> {
    let mut options = Options { catalog: ours.catalog.clone(), ..Options::new() };
    options.read = ReadSettings { progress: None, ..ours.read };
    let mut ingested = ingest::read(&[file.into()], options.read)?;
    let evidence = &mut ingested.evidence;
    let archive = format!("{}!", file.display());
    let paths = evidence.inputs.iter_mut().map(|input| &mut input.path);
    for path in paths.chain(evidence.failures.iter_mut().map(|failure| &mut failure.path)) {
        *path = path.strip_prefix(&archive).unwrap_or(path).into();
    }
    ingested.bundles.iter_mut().for_each(|(name, _)| *name = "the attachment".into());
    Ok(analysis::with_evidence(ingested, &options, |case| {
        let examined = case.examine();
        expected.compare(&Verdicts::of(case, &examined.diagnosed.found)).map(|()| build::report(case, examined))
    })?)
}
