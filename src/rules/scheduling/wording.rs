//! Phrases and commands that the rules on jobs and nodes share.

use nforensics_parsers::time::{Nanos, format_duration};

use crate::history::{Alloc, Deployment};
use crate::rules::need::namespace_flag;
use crate::words::shell_word;

/// `job web`, or `a job` if the evidence does not name it.
pub(in crate::rules) fn job_label(job: Option<&str>) -> String {
    job.map_or_else(|| "a job".into(), |job| format!("job {job}"))
}

/// ` of job web`, or nothing.
pub(in crate::rules) fn of_job(job: Option<&str>) -> String {
    job.map_or_else(String::new, |job| format!(" of job {job}"))
}

/// `alloc 1a2b3c4d of job web`.
pub(in crate::rules) fn alloc_label(alloc: &Alloc<'_>) -> String {
    format!("alloc {}{}", alloc.short_id(), of_job(alloc.job_id))
}

/// Such as ` after 2m`, or nothing if the length is not known.
pub(in crate::rules) fn timed(preposition: &str, length: Option<Nanos>) -> String {
    length.map_or_else(String::new, |length| format!(" {preposition} {}", format_duration(length)))
}

/// Such as `nomad job eval -namespace shop web`.
pub(in crate::rules) fn command(words: &str, namespace: Option<&str>, id: &str) -> String {
    format!("nomad {words} {}{}", namespace_flag(namespace), shell_word(id))
}

pub(super) fn deployment_command(verb: &str, deployment: &Deployment<'_>) -> String {
    command(&format!("deployment {verb}"), deployment.namespace, deployment.short_id())
}
