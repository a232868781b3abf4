//! Results and their formats. `build` turns the history and the rules' outcomes into the public types; the formats
//! see only those.

pub(crate) mod build;
pub(crate) mod context_model;
pub(crate) mod github;
pub(crate) mod html;
pub(crate) mod json;
pub(crate) mod jsonl;
pub(crate) mod junit;
pub(crate) mod markdown;
pub(crate) mod model;
pub(crate) mod standing;
pub(crate) mod text;
pub(crate) mod timeline_model;
pub(crate) mod timestamp;
pub(crate) mod verdict_model;
pub(crate) mod wording;

pub(crate) use context_model::*;
pub(crate) use model::*;
pub(crate) use timeline_model::*;
pub(crate) use timestamp::Timestamp;
pub(crate) use verdict_model::*;

/// Raised only by a change that breaks a reader of the JSON.
pub(crate) const SCHEMA_VERSION: u32 = 1;

/// Opens our Markdown, and follows the doctype of our HTML, so that neither is taken for evidence.
pub(crate) const MARKER: &str = "<!-- nforensics report -->";
/// Closes our Markdown, so that the rest of a ticket that quotes it is still read.
pub(crate) const END_MARKER: &str = "<!-- end of nforensics report -->";
