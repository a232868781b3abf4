//! Text written for people: CLI output, job files, deploy tools' logs, and errors that stand by themselves.

mod cli;
mod job_file;
mod levant;
mod scraps;
mod script;
#[cfg(test)]
mod tests;
mod words;

use crate::Limits;
use crate::facts::AgentFact;
use crate::gather::{Flaw, Gather};
use crate::line::Line;
use crate::version::Version;
use job_file::{JobFile, Progress};

/// Reads, in order, the lines of one input that are neither agent log records nor JSON.
pub struct ProseReader {
    limits: Limits,
    job_file: Option<JobFile>,
    last_job: Option<job_file::Block>,
    cli: cli::CliReader,
    levant: levant::LevantReader,
    script: script::ScriptReader,
    scraps: scraps::ScrapReader,
}

impl ProseReader {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            job_file: None,
            last_job: None,
            cli: Default::default(),
            levant: Default::default(),
            script: Default::default(),
            scraps: Default::default(),
        }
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
            self.scraps.close(out);
            self.job_file = Some(job_file);
            if self.continue_job_file(line, out) {
                return true;
            }
        }
        self.outside_job_file(line, out)
    }

    /// The job file that was last read to its end, with only the settings that were kept.
    pub(crate) fn take_outline(&mut self) -> Option<String> {
        self.last_job.take().map(|job| job_file::outline(&job))
    }

    /// Whether the last line was part of a command's output that nothing is read from, such as a node's `Meta`.
    pub(crate) fn passed_over(&mut self) -> bool {
        std::mem::take(&mut self.cli.passed_over)
    }

    /// Ends whatever is open: a log record or JSON came between, or the input is over.
    pub fn interrupt(&mut self, out: &mut Gather) {
        self.give_up_job_file(Flaw::Damaged, out);
        self.cli.close(out);
        self.scraps.close(out);
    }

    /// After the last [`Self::interrupt`] of an input, when `out` has the tally of all of it.
    pub fn finish(&mut self, out: &mut Gather) {
        self.scraps.finish(out);
    }

    fn continue_job_file(&mut self, line: &Line<'_>, out: &mut Gather) -> bool {
        let Some(job_file) = &mut self.job_file else { return false };
        match job_file.line(line, out) {
            Ok(Progress::Open) => {}
            Ok(Progress::Closed(job)) => (self.job_file, self.last_job) = (None, Some(job)),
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
        if let Some(is_nomads) = self.scraps.continues(line, out) {
            // Only its later lines show that an error is a refused promote.
            let is_refusal = self.script.line(line, out);
            if is_refusal {
                self.scraps.discard();
            }
            return is_refusal || is_nomads;
        }
        self.cli.line(line, out)
            || self.levant.line(line, out)
            || self.script.line(line, out)
            || mention_version(line, out)
            || !self.cli.may_be_in_description(line) && self.scraps.begins(line, out)
    }
}

/// For a line that is not Nomad's: one that parts the lines around it in the same way, and says nothing.
pub(crate) fn stand_in_for(text: &str) -> &str {
    const PROMOTE_FAILED: &str = "Error promoting deployment";
    let text = text.trim();
    match text {
        _ if text.is_empty() || crate::time::parse_time(text).is_some() => text,
        _ if words::is_elision(text) => "...",
        _ if words::is_fence(text) => "```",
        _ if text.starts_with(PROMOTE_FAILED) => PROMOTE_FAILED,
        _ if text.starts_with("$ ") || text.starts_with("==> ") || text.contains("nomad ") => "$ (left out)",
        _ => "(left out)",
    }
}

/// A line that is only `Nomad v1.0.2 (hash)`.
fn mention_version(line: &Line<'_>, out: &mut Gather) -> bool {
    let Some(rest) = line.text.trim().trim_matches('`').strip_prefix("Nomad ") else { return false };
    let (number, build) = rest.split_once(' ').unwrap_or((rest, ""));
    let is_build = build.is_empty() || (build.starts_with('(') && build.ends_with(')') && !build.contains(' '));
    let Some(version) = Version::parse(number).filter(|_| is_build) else { return false };
    out.observe(line, None, AgentFact::VersionMention(version).into());
    true
}
