//! A ticket attachment: the reports, and just the records that reproduce their findings.
//!
//! Nothing here knows a rule. The slice starts narrow and is widened until it gives the same findings.

mod archive;
mod excerpt;
mod manifest;
mod selection;
mod slice;
mod verdicts;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use self::archive::Draft;
pub(crate) use self::archive::is_bundle;
use self::selection::{Selection, Width};
use self::verdicts::Verdicts;
use crate::analysis::Options;
use crate::analysis::{self, Case, build};
use crate::catalog::Origin;
use crate::diagnosis::Found;
use crate::error::Error;
use crate::evidence::ReadSettings;
use crate::ingest;
use crate::model::Report;
use crate::privacy::redact::Redact;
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
    #[error("no bundle was written: {0}")]
    NothingChosen(String),
    #[error("no bundle was written. Without their secrets and names, the records give other findings:\n{0}")]
    Differs(String),
}

pub(crate) struct Bundle {
    /// A zip of the records and the manifest.
    file: NamedTempFile,
    /// Made from those records alone.
    pub report: Report,
    /// The ids of the causes that only a task's own output shows, if the bundle lacks that.
    pub causes_left_out: BTreeSet<String>,
}

/// `output` is left out of the inputs, so that a bundle in their folder is not read into the next one.
pub(crate) fn make(paths: &[PathBuf], output: &Path, options: &Options) -> Result<Bundle, Refusal> {
    options.resolve()?;
    let options = &Options { gate: options.gate.without_severities_by_subject(), ..options.clone() };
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
    if let Some(why) = build::notes::nothing_matches(case) {
        return Err(Refusal::NothingChosen(why));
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
        let manifest = manifest::of(case, &members, &chosen, &mut redactor);
        let file = draft.finish(&manifest)?;
        let expected = Verdicts::of(case, &found).redacted(&mut redactor);
        let mut outcome = analyze_slice(file.path(), case.options, true, |slice| {
            let examined = slice.examine();
            expected.compare(&Verdicts::of(slice, &examined.diagnosed.found)).map(|()| build::report(slice, examined))
        })?;
        // The receiver runs every rule with its defaults. Those must find nothing that only the cutting made.
        if outcome.is_ok() && manifest.options.changes_to_rules().is_some() {
            let real = with_default_rules(case).redacted(&mut redactor);
            let invents_nothing = analyze_slice(file.path(), case.options, false, |slice| {
                real.hold_all_of(&Verdicts::of(slice, &slice.examine().diagnosed.found))
            })?;
            outcome = invents_nothing.and(outcome);
        }
        match outcome {
            Ok(mut report) => {
                report.mask(&case.options.redaction);
                return Ok(Bundle { file, report, causes_left_out: causes_in_task_logs(case, &chosen) });
            }
            Err(differs) => (tried, difference) = (Some(selection), differs),
        }
    }
    Err(Refusal::Differs(difference))
}

fn causes_in_task_logs(case: &Case<'_>, chosen: &[&Found<'_>]) -> BTreeSet<String> {
    let causes = chosen.iter().flat_map(|(of, _)| &of.causes).filter(|_| case.options.redaction.hides_task_logs);
    causes.filter(|cause| cause.record.origin == Origin::Stderr).map(|cause| cause.hit.row.id.clone()).collect()
}

fn with_default_rules(case: &Case<'_>) -> Verdicts {
    let options = Options { gate: Default::default(), thresholds: Default::default(), ..case.options.clone() };
    let case = Case { options: &options, ..*case };
    Verdicts::of(&case, &case.examine().diagnosed.found)
}

/// Reads the archive as its receiver will, with none of our options but the limits and the catalogue.
fn analyze_slice<T>(
    file: &Path,
    ours: &Options,
    uses_our_settings: bool,
    conclude: impl for<'h> FnOnce(&Case<'h>) -> T,
) -> Result<T, Error> {
    let mut options = Options { catalog: ours.catalog.clone(), ..Options::new().bundle_settings(uses_our_settings) };
    options.read = ReadSettings { progress: None, ..ours.read };
    let mut ingested = ingest::read(&[file.into()], options.read)?;
    let evidence = &mut ingested.evidence;
    let archive = format!("{}!", file.display());
    let paths = evidence.inputs.iter_mut().map(|input| &mut input.path);
    for path in paths.chain(evidence.failures.iter_mut().map(|failure| &mut failure.path)) {
        *path = path.strip_prefix(&archive).unwrap_or(path).into();
    }
    ingested.bundles.iter_mut().for_each(|(name, _)| *name = "the attachment".into());
    analysis::with_evidence(ingested, &options, conclude)
}
