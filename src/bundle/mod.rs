//! A ticket attachment: the reports, the records that reproduce their findings, and the log lines that name their jobs.
//!
//! Nothing here knows a rule. The slice starts narrow and is widened until it gives the same findings. If it is too
//! large, it is cut again with fewer of those log lines.

mod archive;
mod excerpt;
mod manifest;
mod mentions;
mod moments;
mod selection;
mod slice;
mod steps;
mod ticket;
mod verdicts;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use self::archive::Draft;
pub(crate) use self::archive::is_bundle;
use self::mentions::Mentions;
use self::moments::Moments;
use self::selection::{Selection, Width};
pub(crate) use self::slice::Lines;
use self::slice::Wanted;
use self::verdicts::Verdicts;
use crate::analysis::Options;
use crate::analysis::{self, Case, build};
use crate::catalog::Origin;
use crate::diagnosis::Found;
use crate::error::Error;
use crate::evidence::ReadSettings;
use crate::ingest;
use crate::model::{Problem, Report, Ticket};
use crate::privacy::redact::{Redact, Redactor};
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
    pub ticket: Ticket,
    pub lines: Lines,
    /// The findings or their blame need jobs that were not chosen.
    pub has_other_jobs: bool,
    /// The ids of the causes that only a task's own output shows, if the bundle lacks that.
    pub causes_left_out: BTreeSet<String>,
}

/// `output` is left out of the inputs, so that a bundle in their folder is not read into the next one.
pub(crate) fn make(paths: &[PathBuf], output: &Path, max_size: u64, options: &Options) -> Result<Bundle, Refusal> {
    options.resolve()?;
    let options = &Options { gate: options.gate.without_severities_by_subject(), ..options.clone() };
    let (mut roots, failures) = source::discover(paths).map_err(|missing| Error::MissingPath(missing.0))?;
    if output.exists() {
        roots.retain(|root| !root.is_at(output));
    }
    let _spools = roots.iter_mut().map(Root::spool).collect::<io::Result<Vec<_>>>()?;
    analysis::on_threads(options, || {
        let evidence = analysis::usable(ingest::read_roots(roots.clone(), failures, options.read))?;
        analysis::with_evidence(evidence, options, |case| fullest(case, &roots, max_size))
    })?
}

fn fullest(case: &Case<'_>, roots: &[Root], max_size: u64) -> Result<Bundle, Refusal> {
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
    let of_findings = Selection::new(case, chosen.iter().copied(), &[], Width::Siblings);
    let problems = build::report(case, case.examine()).problems;
    let (mentions, moments) = (Mentions::find(case, roots, &of_findings), Moments::of(case, &chosen));
    let redactor = case.redactor()?.with(&mentions.hosts, &mentions.names)?;
    let cutter = Cutter {
        case,
        roots,
        found: &found,
        chosen: &chosen,
        problems,
        of_findings: &of_findings,
        mentions,
        moments,
        redactor,
    };
    let mut bundle = cutter.narrowest(Lines::All)?;
    // With no such log line, every cut by time gives the same slice.
    let fewer: &[Lines] = if cutter.mentions.logs.is_empty() { &[Lines::None] } else { &Lines::FEWER };
    for lines in fewer.iter().copied() {
        // The reports get a tenth.
        if bundle.size()? <= max_size / 10 * 9 {
            break;
        }
        bundle = cutter.narrowest(lines)?;
    }
    Ok(bundle)
}

struct Cutter<'c, 'h> {
    case: &'c Case<'h>,
    roots: &'c [Root],
    found: &'c [Found<'h>],
    chosen: &'c [&'c Found<'h>],
    problems: Vec<Problem>,
    of_findings: &'c Selection<'h>,
    mentions: Mentions<'c>,
    moments: Moments,
    /// It has replaced nothing yet.
    redactor: Redactor,
}

impl Cutter<'_, '_> {
    fn narrowest(&self, lines: Lines) -> Result<Bundle, Refusal> {
        let Self { case, mentions, moments, .. } = self;
        let least = if lines == Lines::All { Width::Siblings } else { Width::Allocation };
        let (mut tried, mut difference) = (None, String::new());
        for width in Width::ALL.into_iter().filter(|width| *width >= least) {
            let selection = Selection::new(case, self.chosen.iter().copied(), &self.problems, width);
            if tried.as_ref() == Some(&selection) {
                continue;
            }
            match self.cut(&Wanted { selection: &selection, filter: case.filter, mentions, moments, lines }, width) {
                Err(Refusal::Differs(differs)) => (tried, difference) = (Some(selection), differs),
                outcome => return outcome,
            }
        }
        Err(Refusal::Differs(difference))
    }

    fn cut(&self, wanted: &Wanted<'_>, width: Width) -> Result<Bundle, Refusal> {
        let (case, mut redactor, mut draft) = (self.case, self.redactor.clone(), Draft::new()?);
        let members = slice::write(case, self.roots, wanted, &mut redactor, &mut draft)?;
        let manifest = manifest::of(case, &members, self.chosen, &mut redactor);
        let file = draft.finish(&manifest)?;
        let expected = Verdicts::of(case, self.found).redacted(&mut redactor);
        let (report, ticket) = analyze_slice(file.path(), case.options, true, |slice| -> Result<_, Refusal> {
            let examined = slice.examine();
            expected.compare(&Verdicts::of(slice, &examined.diagnosed.found)).map_err(Refusal::Differs)?;
            let mut report = build::report(slice, examined);
            // With every record kept, only masking can have moved the blame. The findings are still worth a ticket.
            if width < Width::Everything {
                verdicts::compare_blame(&self.problems, &report.problems, &mut redactor).map_err(Refusal::Differs)?;
            }
            report.mask(&case.options.redaction);
            let ticket = ticket::of(slice, &report, &self.moments, file.as_file())?;
            Ok((report, ticket))
        })??;
        // The receiver runs every rule with its defaults. Those must find nothing that only the cutting made.
        if manifest.options.changes_to_rules().is_some() {
            let real = with_default_rules(case).redacted(&mut redactor);
            let invents_nothing = analyze_slice(file.path(), case.options, false, |slice| {
                real.hold_all_of(&Verdicts::of(slice, &slice.examine().diagnosed.found))
            })?;
            invents_nothing.map_err(Refusal::Differs)?;
        }
        let causes_left_out = causes_in_task_logs(case, self.chosen);
        let has_other_jobs = wanted.selection.has_jobs_beside(self.of_findings);
        Ok(Bundle { file, report, ticket, lines: wanted.lines, has_other_jobs, causes_left_out })
    }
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
