//! Facts files: what the readers observed on one host, to be analyzed elsewhere in place of the evidence.
//!
//! A file is one line that names the format and its version, then xz of one JSON [`Record`] to a line. Facts are
//! stored as they were read, before any zone or id prefix is resolved, since evidence from elsewhere may settle those.

pub(crate) mod kinds;
mod read;
mod wire;
mod write;

use nforensics_parsers::version::Version;
use serde::{Deserialize, Serialize};

pub(crate) use read::{is_facts_file, read};
pub(crate) use write::{SliceWriter, write};

use crate::history::clocks::ClockSettings;
use crate::ingest::Input;
use crate::options::Options;
use crate::source::Failure;
use kinds::Kinds;

/// How a facts file starts. No text starts with that byte.
pub(crate) const SIGNATURE: &[u8] = b"\x89nforensics-facts ";
/// How the cause of a failure starts if its path is the name of a client that gave no file.
pub(crate) const UNDELIVERED: &str = "did not deliver its facts";
pub(crate) const SLICE_SUFFIX: &str = ".facts";
/// Rises only when older releases would misread a file. New fields and kinds of fact do not raise it.
const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Record {
    /// Holds for the records after it.
    Origin(Header),
    Input(wire::Input),
    /// An input that was cut for a bundle. Its path is that of the file, less [`SLICE_SUFFIX`].
    Slice(wire::Input),
    /// Belongs to the input before it.
    Seen(wire::Observation),
    Failure {
        path: String,
        cause: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Header {
    /// The release of nforensics.
    extractor: String,
    host: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    timezone: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    year: Option<i32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    nomad_version: Option<String>,
    kinds: Kinds,
}

impl Header {
    fn new(host: &str, options: &Options) -> Self {
        let Options { timezone, year, nomad_version, .. } = options.clone();
        let extractor = env!("CARGO_PKG_VERSION").into();
        Self { extractor, host: host.into(), timezone, year, nomad_version, kinds: kinds::KNOWN.clone() }
    }
}

/// Where and how the inputs of a facts file were read.
#[derive(Debug)]
pub(crate) struct Origin {
    header: Header,
    /// What `extract` was told, which outranks what a later command is told.
    pub clocks: ClockSettings,
    pub nomad_version: Option<Version>,
    /// The kinds of fact that this release reads and the extractor did not.
    pub lacks: Vec<&'static str>,
}

impl Origin {
    fn new(header: Header) -> Result<Self, String> {
        let mut options = Options::new();
        (options.timezone, options.year) = (header.timezone.clone(), header.year);
        options.nomad_version.clone_from(&header.nomad_version);
        let resolved = options.resolve().map_err(|error| error.to_string())?;
        let lacks = kinds::KNOWN.iter().filter(|kind| !header.kinds.contains(*kind)).map(String::as_str).collect();
        Ok(Self { header, clocks: resolved.clocks, nomad_version: resolved.nomad_version, lacks })
    }

    /// What goes before each of its paths, so that the same path on two hosts is two inputs.
    pub fn prefix(&self) -> String {
        if self.header.host.is_empty() { String::new() } else { format!("{}:", self.header.host) }
    }
}

/// The hosts that facts files name.
pub(crate) fn hosts<'a>(inputs: &'a [Input], failures: &'a [Failure]) -> impl Iterator<Item = &'a str> {
    let undelivered = failures.iter().filter(|failure| failure.cause.starts_with(UNDELIVERED));
    let origins = inputs.iter().filter_map(|input| input.origin.as_ref());
    origins.map(|origin| origin.header.host.as_str()).chain(undelivered.map(|failure| failure.path.as_str()))
}
