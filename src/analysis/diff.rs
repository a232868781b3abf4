//! From two paths to a comparison.

use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{Options, analyze};
use crate::config::ALL_RULES;
use crate::diff::{self, Side, Terms};
use crate::error::Error;
use crate::model::{Confidence, Diff};
use crate::privacy::redact::{Redact, Redactor};
use crate::rules::Subject;
use crate::source::{self, Lookahead, Root};

impl Options {
    /// Whether a filter may show a part of a job.
    pub(super) fn cuts_jobs(&self) -> bool {
        let others = [&self.filter.alloc, &self.filter.node, &self.since, &self.until];
        others.iter().any(|filter| filter.is_some()) || !self.only_rules.is_empty()
    }
}

/// Compares two runs of one workload. Each path is evidence, or a report that [`analyze`] made, saved as JSON.
///
/// Of the filters, only [`job`](Options::job) and [`namespace`](Options::namespace) apply.
///
/// # Errors
///
/// As for [`analyze`], and if a saved report is damaged or of a later schema version.
pub fn diff(old: impl AsRef<Path>, new: impl AsRef<Path>, options: &Options) -> Result<Diff, Error> {
    let (old, new) = (old.as_ref(), new.as_ref());
    if options.cuts_jobs() {
        return Err(Error::InvalidOption("a diff takes no filter but job and namespace".into()));
    }
    if [old, new] == [Path::new("-"); 2] {
        return Err(Error::InvalidOption("only one of OLD and NEW can be standard input".into()));
    }
    let gate = &options.gate;
    let terms = Terms {
        jitter: &gate.config.jitter,
        tolerance: gate.tolerance,
        least: gate.fail_on,
        excuses_job: &|namespace, job| {
            is_suppressed(
                options,
                "",
                &Subject { namespace: Some(namespace), job: Some(job), ..Subject::default() },
                &[],
            )
        },
        excuses_rule: &|rule| !gate.is_on(rule) || gate.allows(rule) || gate.allows(ALL_RULES),
        chooses_jobs: options.filter.is_set(),
    };
    let [old, new] = [configured(side(old, options)?, options), configured(side(new, options)?, options)];
    let mut diff = diff::compare(&old, &new, &terms);
    diff.mask(&options.redaction);
    if options.redaction.is_on() {
        // A saved report does not list the names that its free text may hold.
        diff.findings.iter_mut().for_each(|row| row.headline = None);
        (diff.old.path, diff.new.path) = (None, None);
        diff.redact(&mut Redactor::new(&[], &[], &options.redaction)?);
        diff.reason = diff::reason(&diff);
    }
    Ok(diff)
}

/// Evidence goes through its JSON report, so that it and a saved one cannot give different answers.
fn side(path: &Path, options: &Options) -> Result<Side, Error> {
    let name = path.display().to_string();
    let invalid = |why: String| Error::InvalidReport(format!("{name}: {why}"));
    let (mut roots, _) = source::discover(&[path.into()]).map_err(|missing| Error::MissingPath(missing.0))?;
    let mut pipe_copy = None;
    if let [root] = &mut roots[..]
        && !path.is_dir()
    {
        pipe_copy = root.spool().map_err(|error| invalid(format!("cannot read: {error}")))?;
        if let Some(text) = saved_report(root, options).map_err(invalid)? {
            return Side::parse(&name, &text).map_err(invalid);
        }
    }
    let whole =
        Options { filter: Default::default(), redaction: Default::default(), ends_process: false, ..options.clone() };
    let mut report =
        analyze([pipe_copy.as_ref().map_or(path, |copy| copy.path())], &whole).map_err(|error| match error {
            Error::NoEvidence(why) => Error::NoEvidence(format!("{name} is no JSON report, and there is {why}")),
            other => other,
        })?;
    report.allocations.clear();
    let text = serde_json::to_string(&report).map_err(|error| invalid(error.to_string()))?;
    Side::parse(&name, &text).map_err(invalid)
}

/// The text of the file, if it opens as our JSON does: as it was written, or with its keys sorted.
fn saved_report(root: &Root, options: &Options) -> Result<Option<String>, String> {
    static OPENING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^\s*\{\s*"(schema_version|allocations|findings)""#).expect("the pattern is a valid constant")
    });
    let (mut text, mut streams) = (None, 0);
    let failures = source::open(root, options.read.sources, &mut |_, stream| {
        let mut stream = Lookahead::new(stream);
        streams += 1;
        if streams == 1 && OPENING.is_match(stream.peek(64)) {
            stream.read_to_string(text.insert(String::new()))?;
        }
        Ok(())
    });
    match (text.filter(|_| streams == 1), failures.first()) {
        (Some(_), Some(failure)) => Err(format!("cannot read: {}", failure.cause)),
        (text, _) => Ok(text),
    }
}

/// With no rule, only a suppression of a whole job or namespace applies.
fn is_suppressed(options: &Options, rule: &str, subject: &Subject<'_>, bugs: &[&str]) -> bool {
    let mut suppressions = options.gate.config.suppressions.iter();
    suppressions.any(|suppress| suppress.covers(rule, subject, bugs.iter().copied()) && !suppress.has_expired())
}

/// Applies the filters and the configuration, which a saved report was not made with.
fn configured(mut side: Side, options: &Options) -> Side {
    let (gate, filter) = (&options.gate, &options.filter);
    side.findings.retain_mut(|found| {
        let subject = Subject {
            namespace: found.namespace.as_deref(),
            job: found.job.as_deref(),
            node_id: found.node_id.as_deref(),
            node_name: found.node_name.as_deref(),
            ..Subject::default()
        };
        let unfixed = found.upstream.iter().filter(|bug| bug.status != "fixed-in-this-version");
        let is_too_unsure = gate.min_confidence == Confidence::Proven && found.confidence.as_deref() == Some("likely");
        found.is_excused = is_too_unsure
            || is_suppressed(options, &found.rule, &subject, &Vec::from_iter(unfixed.map(|bug| &*bug.id)));
        found.severity = gate.config.severity_of(&found.rule, &subject).unwrap_or(found.severity);
        gate.is_on(&found.rule) && filter.names(&subject) && found.standing.as_deref() != Some("before-recording")
    });
    if let Some(workload) = &mut side.workload {
        workload.jobs.retain(|job| {
            filter.names(&Subject { namespace: Some(&job.namespace), job: Some(&job.job), ..Subject::default() })
        });
    }
    side
}
