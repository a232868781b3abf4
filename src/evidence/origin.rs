//! Where the inputs of a facts file came from.

use std::collections::BTreeSet;

use nforensics_parsers::version::Version;

use super::{Assumed, ClockSettings, Failure, Input};

/// How the cause of a failure starts if its path is the name of a client that gave no file.
pub(crate) const UNDELIVERED: &str = "did not deliver its facts";

/// Where and how the inputs of a facts file were read.
#[derive(Debug)]
pub(crate) struct Origin {
    /// The release of nforensics.
    pub extractor: String,
    pub host: String,
    /// What `extract` was told, which outranks what a later command is told.
    pub assumed: Assumed,
    pub clocks: ClockSettings,
    pub nomad_version: Option<Version>,
    /// The kinds of fact that the extractor knew.
    pub kinds: BTreeSet<String>,
    /// The kinds of fact that this release reads and the extractor did not.
    pub lacks: Vec<&'static str>,
}

impl Origin {
    /// What goes before each of its paths, so that the same path on two hosts is two inputs.
    pub fn prefix(&self) -> String {
        if self.host.is_empty() { String::new() } else { format!("{}:", self.host) }
    }
}

/// The hosts that facts files name.
pub(crate) fn hosts<'a>(inputs: &'a [Input], failures: &'a [Failure]) -> impl Iterator<Item = &'a str> {
    let undelivered = failures.iter().filter(|failure| failure.cause.starts_with(UNDELIVERED));
    let origins = inputs.iter().filter_map(|input| input.origin.as_ref());
    origins.map(|origin| origin.host.as_str()).chain(undelivered.map(|failure| failure.path.as_str()))
}
