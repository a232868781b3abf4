//! From paths to a result: read, settle clocks, build the history, and hand it on.

pub(crate) mod build;
mod bundled;
mod diff;
pub(crate) mod filter;
mod invariants;
mod options;
pub(crate) mod samples;
mod upgrade;
pub(crate) mod window;

use std::path::{Path, PathBuf};

use nforensics_parsers::facts::{AgentFact, Fact};
use nforensics_parsers::gather::{Flaw, Format};

use crate::analysis::filter::Filter;
use crate::catalog::bugs;
use crate::diagnosis::{Diagnosed, diagnose};
use crate::error::Error;
use crate::evidence::{Evidence, Input};
use crate::history::{Clash, History, clocks};
use crate::ingest::{self, Ingested};
use crate::model::{ClusterTimeline, Report, Timeline, Why};
use crate::privacy::redact::{Redact, Redactor};
use crate::privacy::secrets;
use crate::rules::{self, Outcomes};
use crate::source::Failure;
use crate::words::count;
pub use diff::diff;
pub use options::Options;
pub(crate) use options::Parts;
pub use upgrade::upgrade;

/// Everything that a report is made from.
pub(crate) struct Case<'h> {
    pub history: &'h History<'h>,
    pub failures: &'h [Failure],
    /// The paths as the user gave them.
    pub named: &'h [String],
    pub filter: &'h Filter,
    pub options: &'h Options,
}

/// What the rules and the catalogue found, as the configuration has it.
pub(crate) struct Examined<'h> {
    /// Of the rules that are on, less their findings.
    pub outcomes: Vec<Outcomes<'h>>,
    pub diagnosed: Diagnosed<'h>,
}

impl<'h> Case<'h> {
    pub fn examine(&self) -> Examined<'h> {
        let gate = &self.options.gate;
        let mut outcomes = rules::check_all(self.history, &self.options.thresholds);
        outcomes.retain(|outcomes| gate.is_on(outcomes.rule.id));
        self.check_invariants(&mut outcomes);
        rules::silence_fallbacks(&mut outcomes);
        let of_rules = outcomes.iter_mut().flat_map(|of| of.findings.drain(..).map(|finding| (of.rule, finding)));
        let mut diagnosed = diagnose(self.history, &self.options.catalog, of_rules.collect());
        diagnosed.found.retain(|(of, _)| gate.is_on(of.id));
        for (of, finding) in &mut diagnosed.found {
            finding.severity = gate.config.severity_of(of.id, &finding.subject).unwrap_or(finding.severity);
        }
        Examined { outcomes, diagnosed }
    }

    pub fn redactor(&self) -> Result<Redactor, Error> {
        Redactor::new(self.history.inputs, self.failures, &self.options.redaction)
    }

    fn redacted<T: Redact>(&self, mut result: T) -> Result<T, Error> {
        result.mask(&self.options.redaction);
        if self.options.redaction.is_on() {
            result.redact(&mut self.redactor()?);
        }
        Ok(result)
    }
}

/// Reads files, folders and archives, and checks every rule against what they show. `-` is standard input.
///
/// # Errors
///
/// If a path does not exist, an option is invalid, the input holds no Nomad evidence, or it comes from two
/// clusters. An input that cannot be read is no error: it makes the report [incomplete](Report::is_complete).
pub fn analyze(paths: impl IntoIterator<Item = impl AsRef<Path>>, options: &Options) -> Result<Report, Error> {
    let report = with_case(paths, options, |case| {
        case.refuse_idle_invariants()?;
        case.redacted(build::report(case, case.examine()))
    })??;
    match options.only_problem.filter(|_| report.problems.is_empty()) {
        Some(id) => {
            Err(Error::InvalidOption(format!("--problem: there is no problem {id}. Leave it out to list them")))
        }
        None => Ok(report),
    }
}

/// Reads the same inputs as [`analyze`], and gives the timeline of every allocation.
///
/// # Errors
///
/// As for [`analyze`].
pub fn timeline(paths: impl IntoIterator<Item = impl AsRef<Path>>, options: &Options) -> Result<Timeline, Error> {
    with_case(paths, options, |case| case.redacted(build::timeline(case)))?
}

/// Reads the same inputs as [`analyze`], and says why an allocation stopped or restarted, or why a job is not running.
/// `subject` is a job's id, or the start of an allocation's. Of the filters, only [`Options::namespace`] applies.
///
/// # Errors
///
/// As for [`analyze`], and if the subject fits no allocation or job, or several.
pub fn why(subject: &str, paths: impl IntoIterator<Item = impl AsRef<Path>>, options: &Options) -> Result<Why, Error> {
    with_case(paths, options, |case| case.redacted(build::why::why(case, subject)?))?
}

/// Reads the same inputs as [`analyze`], and gives one list by time of changes, failures, outages and recoveries.
///
/// # Errors
///
/// As for [`analyze`].
pub fn cluster_timeline(
    paths: impl IntoIterator<Item = impl AsRef<Path>>,
    options: &Options,
) -> Result<ClusterTimeline, Error> {
    with_case(paths, options, |case| case.redacted(build::cluster::timeline(case)))?
}

pub(crate) fn with_case<T: Send>(
    paths: impl IntoIterator<Item = impl AsRef<Path>>,
    options: &Options,
    conclude: impl for<'h> FnOnce(&Case<'h>) -> T + Send,
) -> Result<T, Error> {
    let paths: Vec<PathBuf> = paths.into_iter().map(|path| path.as_ref().into()).collect();
    options.resolve()?;
    let run = || with_evidence(usable(ingest::read(&paths, options.read)?)?, options, conclude);
    on_threads(options, || rayon::join(run, prepare_wording).0)
}

/// Tables that a finding needs take a third of a small run to build, which another thread can do meanwhile.
fn prepare_wording() {
    secrets::mask("");
    bugs::all();
}

pub(crate) fn with_evidence<T>(
    ingested: Ingested,
    options: &Options,
    conclude: impl for<'h> FnOnce(&Case<'h>) -> T,
) -> Result<T, Error> {
    let options = &bundled::options_for(&ingested, options);
    let mut evidence = ingested.evidence;
    evidence.failures.extend(bundled::missing_causes(&ingested.bundles, options));
    let resolved = options.resolve()?;
    options.refuse_ambiguous_window(&evidence.inputs)?;
    clocks::settle(&mut evidence.inputs, &resolved.clocks);
    let history = History::build(&evidence.inputs, resolved.nomad_version);
    if let Some(clash) = history.two_clusters() {
        return Err(Error::MixedClusters(explain_clash(&clash)));
    }
    let (since, until) = resolved.window.ends(&history)?;
    let filter = &Filter { since, until, ..options.filter.clone() };
    let (failures, named) = (&evidence.failures, &ingested.named);
    let result = conclude(&Case { history: &history, failures, named, filter, options });
    if options.ends_process {
        std::mem::forget(history);
        std::mem::forget(evidence);
    }
    Ok(result)
}

/// Reads the inputs, of which at least one must be of use.
pub(crate) fn read(paths: &[PathBuf], options: &Options, is_of_use: fn(&Input) -> bool) -> Result<Ingested, Error> {
    if_any(ingest::read(paths, options.read)?, is_of_use)
}

/// The evidence, if it tells what a cluster did.
pub(crate) fn usable(ingested: Ingested) -> Result<Ingested, Error> {
    if_any(ingested, tells_what_happened)
}

fn if_any(ingested: Ingested, is_of_use: fn(&Input) -> bool) -> Result<Ingested, Error> {
    let evidence = &ingested.evidence;
    // An input that could not be read may have been the evidence, so that outranks having none.
    if evidence.failures.is_empty() && !evidence.inputs.iter().any(is_of_use) {
        return Err(Error::NoEvidence(explain_no_evidence(evidence)));
    }
    Ok(ingested)
}

pub(crate) fn on_threads<T: Send>(
    options: &Options,
    work: impl FnOnce() -> Result<T, Error> + Send,
) -> Result<T, Error> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(options.threads.unwrap_or(0)).build();
    pool.map_err(|error| Error::InvalidOption(format!("--threads: {error}")))?.install(work)
}

/// A job file says what should happen, and a version number nothing.
fn tells_what_happened(input: &Input) -> bool {
    let is_only_context = |fact: &Fact| {
        matches!(fact, Fact::JobSpec(_))
            || matches!(fact.about_agent(), Some(AgentFact::VersionMention(_) | AgentFact::ServerVersion { .. }))
    };
    [Format::AgentLog, Format::EventStream].iter().any(|format| input.tally.records_of(*format) > 0)
        || !input.observations.iter().all(|observation| is_only_context(&observation.fact))
}

/// Names the two records that disagree, and the outermost folders or files that keep them apart.
fn explain_clash(Clash { why, sources }: &Clash<'_>) -> String {
    let [first, second] = sources.map(|source| &source.input.path);
    let parts = |path| str::split_inclusive(path, ['/', '!']);
    let shared = parts(first).zip(parts(second)).take_while(|(a, b)| a == b).count();
    let [one, other] = sources.map(|source| {
        let own: String = parts(&source.input.path).take(shared + 1).collect();
        format!("{} (see {}:{})", own.trim_end_matches('!'), source.input.path, source.cite.line)
    });
    format!(
        "the evidence comes from more than one cluster: {why}\none cluster: {one}\nanother: {other}\n\
         analyze each cluster by itself; together they hide and invent findings"
    )
}

fn explain_no_evidence(evidence: &Evidence) -> String {
    let inputs = &evidence.inputs;
    let read = match &inputs[..] {
        [] => return "no Nomad evidence: there are no files at the given paths".into(),
        [only] if only.path == "-" => "standard input".into(),
        [only] => only.path.clone(),
        _ => count(inputs.len(), "file"),
    };
    let misread = inputs.iter().find_map(|input| Some((input, input.first_misread.as_ref()?)));
    let what = match (misread, inputs.iter().any(|input| !input.observations.is_empty() && input.tally.records() > 0)) {
        (Some((input, line)), _) => format!(
            "{}:{} looks like Nomad's but was not understood: {}",
            input.path,
            line.line,
            crate::privacy::secrets::cut(&line.excerpt())
        ),
        (None, true) => "there are job specs, but nothing that shows what the cluster did".into(),
        (None, false) => match inputs.iter().find_map(|input| Some((input, input.tally.flaws.get(&Flaw::Damaged)?))) {
            Some((input, damaged)) => {
                format!("the record at {}:{} is damaged or cut off", input.path, damaged.first_line)
            }
            None => "found no agent log, event stream, API object or CLI output".into(),
        },
    };
    format!(
        "no Nomad evidence in {read}: {what}\ncapture some with `nomad alloc status -json ALLOC`, or add a client's log"
    )
}
