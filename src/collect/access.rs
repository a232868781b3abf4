//! The ACL capabilities that a recording needs, and which of them the token has.

use super::client::{ApiError, Client};
use super::journal::Source;
use super::recorder::Recorder;

/// Nomad's word for every namespace.
pub(super) const ALL_NAMESPACES: &str = "*";
/// Lists under `*` leave out, without a word, what the token may not read. Only a rule for all namespaces covers
/// one that nobody has made.
const UNUSED_NAMESPACE: &str = "nforensics-access-check";

#[derive(Clone, Copy, Debug)]
pub(super) enum Capability<'a> {
    AgentRead,
    NodeRead,
    /// `read-job`, `list-jobs` or `read-logs`, in a namespace.
    InNamespace(&'static str, &'a str),
}

impl Capability<'_> {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::AgentRead => "agent:read",
            Self::NodeRead => "node:read",
            Self::InNamespace(name, _) => name,
        }
    }

    /// The rule of an ACL policy that grants it.
    pub(super) fn policy(self) -> String {
        match self {
            Self::AgentRead => r#"agent { policy = "read" }"#.to_owned(),
            Self::NodeRead => r#"node { policy = "read" }"#.to_owned(),
            Self::InNamespace(name, namespace) => format!(r#"namespace {namespace:?} {{ capabilities = ["{name}"] }}"#),
        }
    }

    /// What the recording lacks without it.
    pub(super) fn loss(self) -> (Source, String) {
        match self {
            Self::AgentRead => (Source::Logs, "agent logs are not recorded".to_owned()),
            Self::NodeRead => (Source::Events, "nodes and the logs of other agents are not recorded".to_owned()),
            Self::InNamespace("list-jobs", _) => (Source::Snapshot, "the list of jobs is not recorded".to_owned()),
            Self::InNamespace("read-logs", _) => (Source::TaskLogs, "task logs are not recorded".to_owned()),
            Self::InNamespace(_, ALL_NAMESPACES) => {
                (Source::Events, "some namespaces may be missing (to record only one, use --namespace)".to_owned())
            }
            Self::InNamespace(_, name) => (Source::Events, format!("the jobs of namespace {name} are not recorded")),
        }
    }

    /// Asks for something small that needs this capability, and records a refusal.
    pub(super) fn check(self, client: &Client, recorder: &Recorder<'_>) -> bool {
        let one = ("per_page", "1");
        let reply = match self {
            Self::AgentRead => client.get("agent/self", &[]),
            Self::NodeRead => client.get("nodes", &[one]),
            Self::InNamespace(name, namespace) => {
                let namespace = if namespace == ALL_NAMESPACES { UNUSED_NAMESPACE } else { namespace };
                client.get(if name == "list-jobs" { "jobs" } else { "allocations" }, &[("namespace", namespace), one])
            }
        };
        let denied = matches!(reply, Err(ApiError::Denied));
        if denied {
            recorder.denial(self);
        }
        !denied
    }
}
