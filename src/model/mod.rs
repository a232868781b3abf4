//! The public result types. Their names are the JSON's, and a promise: add to them, never rename or remove.

pub(crate) mod cause;
pub(crate) mod change;
pub(crate) mod cluster;
pub(crate) mod context;
pub(crate) mod diff;
mod fingerprint;
pub(crate) mod outage;
pub(crate) mod problem;
pub(crate) mod report;
mod ticket;
pub(crate) mod timeline;
mod timestamp;
pub(crate) mod upgrade;
pub(crate) mod verdict;
pub(crate) mod why;
pub(crate) mod workload;

pub(crate) use cause::*;
pub(crate) use change::*;
pub(crate) use cluster::*;
pub(crate) use context::*;
pub(crate) use diff::*;
pub(crate) use fingerprint::{fingerprint, with_cause, without_cause};
pub(crate) use outage::*;
pub(crate) use problem::*;
pub(crate) use report::*;
pub(crate) use ticket::*;
pub(crate) use timeline::*;
pub use timestamp::Timestamp;
pub(crate) use upgrade::*;
pub(crate) use verdict::*;
pub(crate) use why::*;
pub(crate) use workload::*;

/// Raised only by a change that breaks a reader of the JSON.
pub(crate) const SCHEMA_VERSION: u32 = 1;

/// Opens our Markdown, and follows the doctype of our HTML, so that neither is taken for evidence.
pub(crate) const MARKER: &str = "<!-- nforensics report -->";
/// Closes our Markdown, so that the rest of a ticket that quotes it is still read.
pub(crate) const END_MARKER: &str = "<!-- end of nforensics report -->";
