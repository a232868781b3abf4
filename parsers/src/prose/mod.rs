//! Text written for people: CLI output, job files, deploy tools' logs.

use crate::Limits;
use crate::gather::Gather;
use crate::line::Line;

/// Reads, in order, the lines of one input that are neither agent log records nor JSON.
pub struct ProseReader {}

impl ProseReader {
    pub fn new(_limits: Limits) -> Self {
        Self {}
    }

    /// Whether a job file is open, so that the next line belongs to it even if it looks like JSON.
    pub fn in_job_file(&self) -> bool {
        false
    }

    /// Takes the next line, blank ones included. False if the line is not Nomad's.
    pub fn line(&mut self, _line: &Line<'_>, _out: &mut Gather) -> bool {
        false
    }

    /// Ends whatever is open: a log record or JSON came between, or the input is over.
    pub fn interrupt(&mut self, _out: &mut Gather) {}
}
