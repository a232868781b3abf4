//! Advice that several lifecycle rules give.

use crate::history::Alloc;
use crate::rules::shared::alloc_command;

pub(super) fn replace_instead(alloc: &Alloc<'_>) -> String {
    format!("replace the allocation instead of restarting it: {}", alloc_command("stop", alloc))
}

/// For a release that should not behave so.
pub(super) fn report_it(promise: &str) -> String {
    format!("report this to Nomad's maintainers: {promise}")
}
