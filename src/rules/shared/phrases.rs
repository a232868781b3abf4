//! Phrases and commands that several rules share.

use nforensics_parsers::time::{Nanos, format_duration};

use crate::history::{Alloc, Deployment};
use crate::words::shell_word;

/// `job web`, or `a job` if the evidence does not name it.
pub(crate) fn job_label(job: Option<&str>) -> String {
    job.map_or_else(|| "a job".into(), |job| format!("job {job}"))
}

/// ` of job web`, or nothing.
pub(crate) fn of_job(job: Option<&str>) -> String {
    job.map_or_else(String::new, |job| format!(" of job {job}"))
}

/// `alloc 1a2b3c4d of job web`.
pub(crate) fn alloc_label(alloc: &Alloc<'_>) -> String {
    format!("alloc {}{}", alloc.short_id(), of_job(alloc.job_id))
}

/// Such as ` after 2m`, or nothing if the length is not known.
pub(crate) fn timed(preposition: &str, length: Option<Nanos>) -> String {
    length.map_or_else(String::new, |length| format!(" {preposition} {}", format_duration(length)))
}

/// Such as `nomad job eval -namespace shop web`.
pub(crate) fn command(words: &str, namespace: Option<&str>, id: &str) -> String {
    let namespace = namespace.filter(|namespace| *namespace != "default");
    let flag = namespace.map_or_else(String::new, |namespace| format!("-namespace {} ", shell_word(namespace)));
    format!("nomad {words} {flag}{}", shell_word(id))
}

pub(crate) fn alloc_command(verb: &str, alloc: &Alloc<'_>) -> String {
    command(&format!("alloc {verb}"), alloc.namespace, alloc.short_id())
}

pub(crate) fn deployment_command(verb: &str, deployment: &Deployment<'_>) -> String {
    command(&format!("deployment {verb}"), deployment.namespace, deployment.short_id())
}

/// For a release that should not behave so.
pub(crate) fn report_it(promise: &str) -> String {
    format!("report this to Nomad's maintainers: {promise}")
}

pub(crate) fn replace_instead(alloc: &Alloc<'_>) -> String {
    format!("replace the allocation instead of restarting it: {}", alloc_command("stop", alloc))
}
