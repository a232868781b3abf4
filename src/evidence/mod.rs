//! What was read: each input with its facts, and what failed.

mod assumed;
mod origin;
mod part;
mod task_log;

use std::sync::Arc;

use nforensics_parsers::Limits;
use nforensics_parsers::facts::{Cite, Observation};
use nforensics_parsers::gather::{Flaw, Tally};
use nforensics_parsers::read::Segments;
use nforensics_parsers::time::Time;

pub(crate) use assumed::{Assumed, ClockSettings};
pub(crate) use origin::{Origin, UNDELIVERED, hosts};
pub(crate) use part::Part;
pub(crate) use task_log::TaskLog;

pub(crate) use crate::source::Failure;
use crate::source::{self, SourceLimits};

/// Small enough to stay in a core's cache between being read and being parsed.
const CHUNK_BYTES: usize = 128 << 10;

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
    /// Some of its lines were written without a zone, and were given one that may be wrong around a change of it.
    pub had_no_zone: bool,
}

/// How far the evidence reached, on the servers' clock, before a slice was cut from it.
#[derive(Clone, Debug)]
pub(crate) struct Cut {
    /// Of this input.
    pub observed_until: Option<Time>,
    /// Of each part of the slice, by [`Part::position`]. Empty if the input had only one.
    pub parts_until: Vec<Option<Time>>,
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
}
