//! Facts files: what the readers observed on one host, to be analyzed elsewhere in place of the evidence.
//!
//! A file is one line that names the format and its version, then xz of one JSON [`Record`] to a line. Facts are
//! stored as they were read, before any zone or id prefix is resolved, since evidence from elsewhere may settle those.

pub(crate) mod kinds;
mod read;
mod wire;
mod write;

use serde::{Deserialize, Serialize};

pub(crate) use read::{is_facts_file, read};
pub(crate) use write::{SliceWriter, write};

use crate::error::Error;
use crate::evidence::{Assumed, Origin};
use kinds::Kinds;

/// How a facts file starts. No text starts with that byte.
pub(crate) const SIGNATURE: &[u8] = b"\x89nforensics-facts ";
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
    fn new(host: &str, assumed: &Assumed) -> Self {
        let Assumed { timezone, year, nomad_version } = assumed.clone();
        let extractor = env!("CARGO_PKG_VERSION").into();
        Self { extractor, host: host.into(), timezone, year, nomad_version, kinds: kinds::KNOWN.clone() }
    }

    /// For inputs that are written again. What this release does not know has been lost on the way.
    fn passed_on(origin: &Origin) -> Self {
        let kinds = origin.kinds.intersection(&kinds::KNOWN).cloned().collect();
        Self { extractor: origin.extractor.clone(), kinds, ..Self::new(&origin.host, &origin.assumed) }
    }

    fn into_origin(self) -> Result<Origin, Error> {
        let Self { extractor, host, timezone, year, nomad_version, kinds } = self;
        let assumed = Assumed { timezone, year, nomad_version };
        let lacks = kinds::KNOWN.iter().filter(|kind| !kinds.contains(*kind)).map(String::as_str).collect();
        Ok(Origin {
            extractor,
            host,
            clocks: assumed.clocks()?,
            nomad_version: assumed.version()?,
            assumed,
            kinds,
            lacks,
        })
    }
}
