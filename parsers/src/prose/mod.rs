//! Text written for people: CLI output, job files, deploy tools' logs.

mod cli;
mod job_file;
mod levant;
mod script;
#[cfg(test)]
mod tests;
mod words;

use crate::Limits;
use crate::facts::{AgentFact, Fact};
use crate::gather::{Flaw, Gather};
use crate::line::Line;
use crate::version::Version;
use job_file::{JobFile, Progress};

/// Reads, in order, the lines of one input that are neither agent log records nor JSON.
pub struct ProseReader {
    limits: Limits,
    job_file: Option<JobFile>,
    cli: cli::CliReader,
    levant: levant::LevantReader,
    script: script::ScriptReader,
}

impl ProseReader {
    pub fn new(limits: Limits) -> Self {
        Self { limits, job_file: None, cli: Default::default(), levant: Default::default(), script: Default::default() }
    }

    /// Whether a job file is open, so that the next line belongs to it even if it looks like JSON. If
    /// [`Self::line`] then refuses that line, the job file was given up and the line may be JSON after all.
    pub fn in_job_file(&self) -> bool {
        self.job_file.is_some()
    }

    /// Takes the next line, blank ones included. False if the line is not Nomad's.
    pub fn line(&mut self, line: &Line<'_>, out: &mut Gather) -> bool {
        if self.continue_job_file(line, out) {
            return true;
        }
        if let Some(job_file) = JobFile::starting_at(line, self.limits) {
            self.cli.close(out);
            self.job_file = Some(job_file);
            if self.continue_job_file(line, out) {
                return true;
            }
        }
        self.outside_job_file(line, out)
    }

    /// Ends whatever is open: a log record or JSON came between, or the input is over.
    pub fn interrupt(&mut self, out: &mut Gather) {
        self.give_up_job_file(Flaw::Damaged, out);
        self.cli.close(out);
    }

    fn continue_job_file(&mut self, line: &Line<'_>, out: &mut Gather) -> bool {
        let Some(job_file) = &mut self.job_file else { return false };
        match job_file.line(line, out) {
            Ok(Progress::Open) => {}
            Ok(Progress::Closed) => self.job_file = None,
            Err(flaw) => {
                self.give_up_job_file(flaw, out);
                return false;
            }
        }
        true
    }

    /// What a broken job file took in may have been other evidence, so it is read again.
    fn give_up_job_file(&mut self, flaw: Flaw, out: &mut Gather) {
        let Some(job_file) = self.job_file.take() else { return };
        out.tally.flaw(flaw, job_file.first_line());
        for line in job_file.lines() {
            if !self.outside_job_file(&line, out) && !line.text.trim().is_empty() {
                out.tally.skipped += 1;
            }
        }
    }

    fn outside_job_file(&mut self, line: &Line<'_>, out: &mut Gather) -> bool {
        self.cli.line(line, out)
            || self.levant.line(line, out)
            || self.script.line(line, out)
            || mention_version(line, out)
    }
}

/// A line that is only `Nomad v1.0.2 (hash)`.
fn mention_version(line: &Line<'_>, out: &mut Gather) -> bool {
    let Some(rest) = line.text.trim().trim_matches('`').strip_prefix("Nomad ") else { return false };
    let (number, build) = rest.split_once(' ').unwrap_or((rest, ""));
    let is_build = build.is_empty() || (build.starts_with('(') && build.ends_with(')') && !build.contains(' '));
    let Some(version) = Version::parse(number).filter(|_| is_build) else { return false };
    out.observe(line, None, Fact::Agent(AgentFact::VersionMention(version)));
    true
}
