//! Reads every input into facts, in parallel across files and within a large one. Knows nothing of what a fact means.

mod chunks;
mod own_reports;
mod pipeline;
mod task_log;

use std::io::{self, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;

use nforensics_parsers::Limits;
use nforensics_parsers::facts::{Cite, Observation};
use nforensics_parsers::gather::{Flaw, Tally};
use nforensics_parsers::read::{Contents, Segments};
use nforensics_parsers::time::Time;
use rayon::prelude::*;

pub(crate) use chunks::{Chunk, Chunks};
pub(crate) use own_reports::without_reports;
pub(crate) use task_log::TaskLog;

use crate::bundle::manifest::{self, Manifest};
use crate::error::Error;
use crate::facts_file::{self, Origin};
use crate::source::{self, Failure, Lookahead, Root, SourceLimits};

/// Small enough to stay in a core's cache between being read and being parsed.
const CHUNK_BYTES: usize = 512 << 10;

#[derive(Clone, Copy, Debug)]
pub(crate) struct ReadSettings {
    pub records: Limits,
    pub sources: SourceLimits,
    pub chunk_bytes: usize,
    pub progress: Option<&'static dyn source::Progress>,
}

impl Default for ReadSettings {
    fn default() -> Self {
        Self { records: Limits::default(), sources: SourceLimits::default(), chunk_bytes: CHUNK_BYTES, progress: None }
    }
}

/// One file, or one member of an archive.
#[derive(Debug, Default)]
pub(crate) struct Input {
    /// As the user gave it; `archive!member` inside an archive.
    pub path: String,
    pub observations: Segments<Observation>,
    pub tally: Tally,
    pub first_misread: Option<Cite>,
    /// A task's own output is context, never evidence, and has no observations.
    pub task_log: Option<TaskLog>,
    /// Set if it comes out of a facts file. The path then starts with its host.
    pub origin: Option<Arc<Origin>>,
    /// Set if it is a bundle's slice of a larger input.
    pub cut: Option<Cut>,
}

/// How far the evidence reached, on the servers' clock, before a slice was cut from it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cut {
    /// Of this input.
    pub observed_until: Option<Time>,
    /// Of all inputs.
    pub servers_until: Option<Time>,
    pub last_write: Option<Time>,
}

impl Input {
    pub fn path_on_host(&self) -> &str {
        self.origin.as_ref().and_then(|origin| self.path.strip_prefix(&origin.prefix())).unwrap_or(&self.path)
    }

    /// Whether lines are known to be missing, so that the absence of one proves nothing.
    pub fn is_lossy(&self) -> bool {
        [Flaw::Filtered, Flaw::MonitorDropped, Flaw::Cut, Flaw::NotUnderstood]
            .iter()
            .any(|flaw| self.tally.flaws.contains_key(flaw))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Evidence {
    /// Sorted by path.
    pub inputs: Vec<Input>,
    /// Inputs that could not be read to their end, or passed a limit. Sorted by path.
    pub failures: Vec<Failure>,
    /// The bundles among the inputs, by name.
    pub bundles: Vec<(String, Manifest)>,
    /// Those that wait for all inputs to be read.
    pub manifests: Vec<manifest::Found>,
}

pub(crate) fn read(paths: &[PathBuf], settings: ReadSettings) -> Result<Evidence, Error> {
    let (roots, failures) = source::discover(paths).map_err(|missing| Error::MissingPath(missing.0))?;
    Ok(read_roots(roots, failures, settings))
}

pub(crate) fn read_roots(mut roots: Vec<Root>, mut failures: Vec<Failure>, settings: ReadSettings) -> Evidence {
    if let Some(progress) = settings.progress {
        progress.start(roots.iter().map(Root::known_size).sum());
        roots.iter_mut().for_each(|root| root.progress = Some(progress));
    }
    let (mut inputs, mut manifests) = (Vec::with_capacity(roots.len()), Vec::new());
    for read in roots.par_iter().map(|root| read_unless_bomb(root, settings)).collect::<Vec<_>>() {
        inputs.extend(read.inputs);
        failures.extend(read.failures);
        manifests.extend(read.manifests);
    }
    settings.progress.iter().for_each(|progress| progress.finish());
    inputs.sort_by(|a, b| a.path.cmp(&b.path));
    let read_here = inputs.iter().filter(|input| input.origin.is_none());
    failures.extend(read_here.flat_map(|input| passed_limits(input, settings.records)));
    let mut evidence = Evidence { inputs, failures, ..Evidence::default() };
    manifest::restore_all(manifests, &mut evidence);
    evidence.failures.sort();
    evidence
}

/// Parsing a gigabyte of junk costs far more time and memory than decompressing it. So a file that expands
/// implausibly is first only decompressed, to learn whether it will pass the limit. A pipe cannot be read twice.
fn read_unless_bomb(root: &Root, settings: ReadSettings) -> Evidence {
    const SUSPICIOUS_BYTES: u64 = 4 << 20;
    if root.size == 0 || settings.sources.max_expanded <= SUSPICIOUS_BYTES {
        return read_root(root, settings);
    }
    let is_bomb = |failures: &[Failure]| failures.iter().any(Failure::is_refused_expansion);
    let wary = SourceLimits { max_expanded: SUSPICIOUS_BYTES, ..settings.sources };
    let start = read_root(root, ReadSettings { sources: wary, ..settings });
    if !is_bomb(&start.failures) {
        return start;
    }
    let failures = source::open(root, settings.sources, &mut |_, stream| io::copy(stream, &mut io::sink()).map(drop));
    if is_bomb(&failures) { Evidence { failures, ..start } } else { read_root(root, settings) }
}

fn read_root(root: &Root, settings: ReadSettings) -> Evidence {
    let mut evidence = Evidence::default();
    let mut visit = |path: &str, stream: &mut dyn Read| {
        let mut stream = Lookahead::new(stream);
        if facts_file::is_facts_file(path, stream.peek(facts_file::SIGNATURE.len())) {
            return facts_file::read(path, &mut stream, settings, &mut evidence);
        }
        if own_reports::opens_with_key(stream.peek(64), manifest::SIGNATURE) {
            evidence.manifests.push((path.into(), Manifest::read(&mut stream)));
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
    evidence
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
                format!("is longer than the limit of {} bytes; raise it with --max-record", limits.max_record)
            }
            Flaw::NestedTooDeep => {
                format!("is nested deeper than the limit of {} levels; raise it with --max-nesting", limits.max_nesting)
            }
            _ => return None,
        };
        Some(Failure { path: input.path.clone(), cause: format!("the record at line {} {cause}", found.first_line) })
    })
}
