//! Forensics for HashiCorp Nomad. Reads agent logs, event-stream dumps, API snapshots and CLI output, rebuilds the
//! timeline of each allocation, and flags known anomalies with the lines that prove them.
//!
//! ```
//! use nforensics::{Options, Severity};
//!
//! let report = nforensics::analyze(["fixtures/captures/delay-on-restart@1.11.3/input"], &Options::new())?;
//! assert!(report.is_complete());
//! let finding = &report.findings[0];
//! assert_eq!((finding.rule.as_str(), finding.severity), ("shutdown-delay-skipped", Severity::Error));
//! # Ok::<(), nforensics::Error>(())
//! ```
//!
//! [`Options`] also sets the gate, whose answer is [`Report::verdict`]:
//!
//! ```
//! use nforensics::{Options, Outcome, Severity};
//!
//! let options = Options::new().fail_on(Severity::Error).require("shutdown-delay-skipped");
//! let report = nforensics::analyze(["fixtures/captures/delay-on-restart@1.11.3/input/logs"], &options)?;
//! // A log does not say what delay the job asks for.
//! assert_eq!(report.verdict.outcome, Outcome::Incomplete, "{}", report.verdict.reason);
//! # Ok::<(), nforensics::Error>(())
//! ```
//!
//! The types of a result mirror the JSON that the command line prints, and serialize to it.

#![warn(missing_docs)]

mod analysis;
mod bundle;
mod catalog;
mod cli;
mod collect;
mod config;
mod diagnosis;
mod diff;
mod error;
mod evidence;
mod gate;
mod history;
mod ingest;
#[cfg(test)]
mod invariance_tests;
mod model;
mod privacy;
mod report;
mod rules;
mod source;
mod stored;
mod words;

pub use analysis::{Options, analyze, cluster_timeline, diff, timeline, upgrade, why};
/// The command line. Not part of the library's interface.
#[doc(hidden)]
pub use cli::main as run_command_line;
pub use error::Error;
pub use model::{
    Timestamp, cause::*, change::*, cluster::*, context::*, diff::*, outage::*, problem::*, report::*, timeline::*,
    upgrade::*, verdict::*, why::*, workload::*,
};
