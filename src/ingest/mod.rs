//! Reads every input into facts, in parallel across files and within a large one. Knows nothing of what a fact means.

mod chunks;
mod doubtful;
mod own_reports;
mod pipeline;

use std::io::{self, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use nforensics_parsers::Limits;
use nforensics_parsers::gather::Flaw;
use nforensics_parsers::read::Contents;
use rayon::prelude::*;

pub(crate) use chunks::{Chunk, Chunks};
pub(crate) use own_reports::without_reports;

use crate::error::Error;
use crate::evidence::{Evidence, Input, ReadSettings, TaskLog};
use crate::source::{self, Failure, Lookahead, Root, SourceLimits};
use crate::stored::facts;
use crate::stored::manifest::{self, Manifest};

/// The evidence, and the bundles among it by name.
#[derive(Debug, Default)]
pub(crate) struct Ingested {
    pub evidence: Evidence,
    pub bundles: Vec<(String, Manifest)>,
    /// The paths as the user gave them.
    pub named: Vec<String>,
}

/// What one path held. Its manifests wait until all inputs are read.
#[derive(Default)]
struct OfRoot {
    evidence: Evidence,
    manifests: Vec<manifest::Found>,
}

pub(crate) fn read(paths: &[PathBuf], settings: ReadSettings) -> Result<Ingested, Error> {
    let (roots, failures) = source::discover(paths).map_err(|missing| Error::MissingPath(missing.0))?;
    let named = paths.iter().map(|path| path.display().to_string()).collect();
    Ok(Ingested { named, ..read_roots(roots, failures, settings) })
}

pub(crate) fn read_roots(mut roots: Vec<Root>, mut failures: Vec<Failure>, settings: ReadSettings) -> Ingested {
    if let Some(progress) = settings.progress {
        progress.start(roots.iter().map(Root::known_size).sum());
        roots.iter_mut().for_each(|root| root.progress = Some(progress));
    }
    let (mut inputs, mut manifests) = (Vec::with_capacity(roots.len()), Vec::new());
    for read in roots.par_iter().map(|root| read_unless_bomb(root, settings)).collect::<Vec<_>>() {
        inputs.extend(read.evidence.inputs);
        failures.extend(read.evidence.failures);
        manifests.extend(read.manifests);
    }
    settings.progress.iter().for_each(|progress| progress.finish());
    inputs.sort_by(|a, b| a.path.cmp(&b.path));
    doubtful::keep_only_if_alone(&mut inputs);
    let read_here = inputs.iter().filter(|input| input.origin.is_none());
    failures.extend(read_here.flat_map(|input| passed_limits(input, settings.records)));
    let mut evidence = Evidence { inputs, failures };
    let bundles = manifest::restore_all(manifests, &mut evidence);
    evidence.failures.sort();
    Ingested { evidence, bundles, named: Vec::new() }
}

/// Parsing a gigabyte of junk costs far more time and memory than decompressing it. So a file that expands
/// implausibly is first only decompressed, to learn whether it will pass the limit. A pipe cannot be read twice.
fn read_unless_bomb(root: &Root, settings: ReadSettings) -> OfRoot {
    const SUSPICIOUS_BYTES: u64 = 4 << 20;
    if root.size == 0 || settings.sources.max_expanded <= SUSPICIOUS_BYTES {
        return read_root(root, settings);
    }
    let is_bomb = |failures: &[Failure]| failures.iter().any(Failure::is_refused_expansion);
    let wary = SourceLimits { max_expanded: SUSPICIOUS_BYTES, ..settings.sources };
    let start = read_root(root, ReadSettings { sources: wary, ..settings });
    if !is_bomb(&start.evidence.failures) {
        return start;
    }
    let failures = source::open(root, settings.sources, &mut |_, stream| io::copy(stream, &mut io::sink()).map(drop));
    if is_bomb(&failures) {
        OfRoot { evidence: Evidence { failures, ..start.evidence }, ..start }
    } else {
        read_root(root, settings)
    }
}

fn read_root(root: &Root, settings: ReadSettings) -> OfRoot {
    let OfRoot { mut evidence, mut manifests } = OfRoot::default();
    let mut visit = |path: &str, stream: &mut dyn Read| {
        let mut stream = Lookahead::new(stream);
        if facts::is_facts_file(path, stream.peek(facts::SIGNATURE.len())) {
            return facts::read(path, &mut stream, settings, &mut evidence);
        }
        if own_reports::opens_with_key(stream.peek(64), manifest::SIGNATURE) {
            manifests.push((path.into(), Manifest::read(&mut stream)));
            return Ok(());
        }
        let Some(mut stream) = without_reports(&mut stream) else { return Ok(()) };
        let (input, outcome) = read_stream(path, &mut stream, settings);
        evidence.inputs.push(input);
        outcome
    };
    // A defect that one file sets off must not cost the others.
    let failures =
        catch_unwind(AssertUnwindSafe(|| source::open(root, settings.sources, &mut visit))).unwrap_or_else(|_| {
            vec![Failure {
                path: root.path.clone(),
                cause: "nforensics failed while reading it; please report this as a bug".into(),
            }]
        });
    evidence.failures.extend(failures);
    OfRoot { evidence, manifests }
}

/// What was read stands even if the stream then failed.
fn read_stream(path: &str, stream: &mut dyn Read, settings: ReadSettings) -> (Input, io::Result<()>) {
    if let Some(mut log) = TaskLog::at(path) {
        let outcome = log.keep_tail(stream);
        return (Input { path: path.into(), task_log: Some(log), ..Input::default() }, outcome);
    }
    let (Contents { observations, tally, first_misread }, outcome) = pipeline::read(stream, settings);
    (Input { path: path.into(), observations, tally, first_misread, ..Input::default() }, outcome)
}

fn passed_limits(input: &Input, limits: Limits) -> impl Iterator<Item = Failure> {
    input.tally.flaws.iter().filter_map(move |(flaw, found)| {
        let cause = match flaw {
            Flaw::RecordTooLong => {
                format!("is too large for the limit of {} bytes; raise it with --max-record", limits.max_record)
            }
            Flaw::NestedTooDeep => {
                format!("is nested deeper than the limit of {} levels; raise it with --max-nesting", limits.max_nesting)
            }
            _ => return None,
        };
        Some(Failure { path: input.path.clone(), cause: format!("the record at line {} {cause}", found.first_line) })
    })
}
