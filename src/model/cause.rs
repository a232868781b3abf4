//! What has to change, and the warnings and errors for which that is not known.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Confidence, Evidence, Timestamp};

/// Why a finding happened. A rule says what happened, and a cause says what to change.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Cause {
    /// Its id in the catalogue.
    pub id: String,
    /// What has to change.
    pub component: Component,
    /// `proven` if the finding's own records hold an error that the catalogue knows whole.
    pub confidence: Confidence,
    /// The cause in one line.
    pub summary: String,
    /// The decisive words, as the evidence has them.
    pub quote: String,
    /// What to do.
    pub action: String,
    /// Where to read more.
    pub links: Vec<String>,
    /// The records that hold the quote. Never empty.
    pub evidence: Vec<Evidence>,
}

/// Like warnings or errors that no finding and no known cause explains. They never fail the gate.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Unexplained {
    /// The logger, the message and its error, with `<id>`, `<addr>`, `<time>` and `<n>` for the parts that vary.
    pub template: String,
    /// Who wrote them: `nomad`, or a program beside it such as `consul`.
    pub program: String,
    /// `error` or `warning`: the worst among them.
    pub level: String,
    /// The component that their words point to, if any.
    pub component: Option<Component>,
    /// How many lines there are.
    pub count: u64,
    /// The time of the first.
    pub time: Option<Timestamp>,
    /// The time of the last, if that is another time.
    pub until: Option<Timestamp>,
    /// The nodes or agents that wrote them, sorted.
    pub hosts: Vec<String>,
    /// The first of them.
    pub evidence: Vec<Evidence>,
}

impl Unexplained {
    pub(crate) fn lines_in(groups: &[Self]) -> u64 {
        groups.iter().map(|group| group.count).fold(0, u64::saturating_add)
    }
}

/// The part of a cluster that has to change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Component {
    /// The task's program or its settings.
    App,
    /// The job file.
    Job,
    /// Capacity, ports or priorities.
    Scheduler,
    /// A machine, or its agent's settings.
    Node,
    /// A machine's disk.
    Disk,
    /// A machine's cgroups, memory or open files.
    Limits,
    /// A link between machines.
    Network,
    /// A container runtime, an image or a registry.
    Docker,
    /// Another task driver.
    Driver,
    /// Vault.
    Vault,
    /// Consul.
    Consul,
    /// A CNI plugin or its settings.
    Cni,
    /// A volume or its plugin.
    Volume,
    /// An artifact or its source.
    Artifact,
    /// A template or its data.
    Template,
    /// Certificates.
    Tls,
    /// Nomad's tokens and policies.
    Acl,
    /// The servers' quorum and state.
    Raft,
    /// The servers' membership.
    Gossip,
    /// Nomad itself: a bug.
    Nomad,
}

impl std::fmt::Display for Component {
    /// As in the JSON.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
