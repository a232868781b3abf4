//! What the servers want of an allocation, and how a command names it.

use nforensics_parsers::facts::{ClientStatus, DesiredStatus};

use crate::history::Alloc;
use crate::rules::need::namespace_flag;
use crate::words::shell_word;

/// The servers want it to run, and it has not ended.
pub(crate) fn is_live(alloc: &Alloc<'_>) -> bool {
    alloc.stop_order().is_none()
        && !alloc.job_was_removed
        && alloc.latest().is_some_and(|latest| {
            latest.state.desired_status == Some(DesiredStatus::Run)
                && matches!(latest.state.client_status, Some(ClientStatus::Pending | ClientStatus::Running))
        })
}

/// Whether the servers' reason for stopping it holds these words.
pub(crate) fn stopped_as(alloc: &Alloc<'_>, words: &str) -> bool {
    let mut reasons = alloc.revisions.iter().filter_map(|revision| revision.state.desired_description.as_deref());
    reasons.any(|reason| reason.contains(words))
}

/// `nomad alloc VERB`, with the namespace that it needs and the allocation.
pub(crate) fn alloc_command(verb: &str, alloc: &Alloc<'_>) -> String {
    format!("nomad alloc {verb} {}{}", namespace_flag(alloc.namespace), shell_word(alloc.short_id()))
}
