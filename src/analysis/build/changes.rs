//! Changes, as a report words them.

use super::{evidence, masked, owned};
use crate::analysis::Case;
use crate::history::{self, Changed, Edit, Job};
use crate::model::{Change, Evidence, Timestamp};
use crate::words::{list, short_id};

pub(crate) fn change(case: &Case<'_>, change: &history::Change<'_>) -> Change {
    let job = change.job.map(|at| &case.history.jobs[at]);
    let of_variable = if let Changed::Variable { namespace, .. } = change.what { namespace } else { None };
    let time = change.time.map(Timestamp);
    Change {
        kind: change.what.kind().into(),
        time,
        namespace: owned(job.and_then(|job| job.namespace).or(of_variable)),
        job: owned(job.map(|job| job.id)),
        node_id: owned(change.node_id),
        node_name: owned(change.node_name),
        summary: masked(&summary(&change.what, job)),
        evidence: vec![Evidence { time, ..evidence(&change.source, "") }],
    }
}

fn summary(what: &Changed<'_>, job: Option<&Job<'_>>) -> String {
    let quoted = |message: &Option<&str>| message.map_or_else(String::new, |message| format!(" (\"{message}\")"));
    match what {
        Changed::JobVersion { version, reverts_to: Some(old), .. } => format!("v{version} reverts to v{old}"),
        Changed::JobVersion { version, fields, .. } => match job.filter(|_| !fields.is_empty()) {
            Some(_) if fields == &["Stop"] => format!("v{version} started the job again"),
            Some(job) => format!("v{version} submitted: {}", list(job.short_fields(fields), 4)),
            None => format!("v{version} submitted"),
        },
        Changed::JobStop => "stopped".into(),
        Changed::Scale { group, from, to, message } => {
            let from = from.map_or_else(String::new, |from| format!(" from {from}"));
            format!("group {group} scaled{from} to {to}{}", quoted(message))
        }
        Changed::Drain { message, .. } => format!("drained{}", quoted(message)),
        Changed::DrainRequest => "drain started or cancelled".into(),
        Changed::DrainDone => "drain complete".into(),
        Changed::DrainCancelled => "drain cancelled".into(),
        Changed::Eligibility(true) => "eligible".into(),
        Changed::Eligibility(false) => "ineligible".into(),
        Changed::NodeJoined => "joined".into(),
        Changed::NodeDown => "down: missed heartbeat".into(),
        Changed::NodeReady => "back".into(),
        Changed::NodeMeta { keys } => list(keys.iter().map(|(key, edit)| format!("meta.{key} {}", done(*edit))), 4),
        Changed::AgentRestart { from: Some(from), to: Some(to) } if from != to => {
            format!("agent {} from {from} to {to}", if from < to { "upgraded" } else { "downgraded" })
        }
        Changed::AgentRestart { .. } => "agent restarted".into(),
        Changed::Variable { path, deleted, .. } => {
            format!("variable {path} {}", if *deleted { "deleted" } else { "written" })
        }
        Changed::AllocStop { alloc: None } => "an allocation stopped by a user".into(),
        Changed::AllocStop { alloc: Some(id) } => format!("allocation {} stopped by a user", short_id(id)),
        Changed::AllocRestart { alloc } => format!("allocation {} restarted by a user", short_id(alloc)),
        Changed::AllocSignal { alloc } => format!("allocation {} got a signal from a user", short_id(alloc)),
    }
}

fn done(edit: Edit) -> &'static str {
    match edit {
        Edit::Added => "added",
        Edit::Changed => "changed",
        Edit::Removed => "removed",
    }
}
