//! What an agent says of itself, and log lines that concern no single task event.

use super::{Text, worded};
use crate::version::Version;

worded!(Level { Trace = "TRACE", Debug = "DEBUG", Info = "INFO", Warn = "WARN", Error = "ERROR" });

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum AgentFact {
    /// The start-up banner of the agent that wrote this log. It has no time of its own.
    Banner(Version),
    /// The release of a server, from a list of members or its own account.
    ServerVersion { name: Text, version: Version },
    /// A release named on a line of its own, as `nomad version` prints it.
    VersionMention(Version),
    /// The log is written in a way that ended with this release.
    NoLaterThan(Version),
    /// The client began to run as this node.
    ClientStarted { node_id: Text },
    /// The agent was asked to stop.
    Stopping,
    /// A Go panic or fatal error, with the functions of the failing goroutine, innermost first.
    Panic { message: Text, frames: Vec<Text> },
}

/// A warning, an error, or a lesser line that some rule asks for. Lines of Nomad 0.8 that have a later
/// equivalent are given in the later words.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Notice {
    /// `None` when syslog cut it off.
    pub level: Option<Level>,
    pub logger: Text,
    pub message: Text,
    pub fields: Vec<(Text, Text)>,
    /// How many like lines before this one were counted and not kept.
    pub dropped_before: u64,
}

worded! {
    /// Where an error comes from that is no log record. It is kept as a [`Notice`] with this word for its logger.
    Scrap { Cli = "cli", Startup = "startup", Paste = "paste" }
}

impl Notice {
    pub fn of_scrap(scrap: Scrap, message: Text) -> Self {
        Self { level: Some(Level::Error), logger: scrap.word().into(), message, fields: Vec::new(), dropped_before: 0 }
    }

    pub fn scrap(&self) -> Option<Scrap> {
        Scrap::parse(&self.logger)
    }

    pub fn field(&self, key: &str) -> Option<&str> {
        self.fields.iter().find(|(name, _)| &**name == key).map(|(_, value)| &**value)
    }
}

/// A warning or an error of a program that runs beside Nomad.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Neighbour {
    /// `consul`, `vault`, `dockerd`, `containerd`, `systemd` or `kernel`.
    pub program: Text,
    pub notice: Notice,
}

/// Whose code a function in a Go trace is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    Nomad,
    /// An agent embeds it, and so do other programs.
    AgentLibrary,
    /// Go's own.
    Standard,
    Foreign,
}

impl Code {
    const OF_HASHICORP: [&str; 15] = [
        "consul-template/",
        "consul/api",
        "go-immutable-radix",
        "go-memdb",
        "go-msgpack",
        "go-plugin",
        "memberlist",
        "net-rpc-msgpackrpc",
        "nomad/api.",
        "nomad/api/",
        "nomad/jobspec",
        "raft",
        "serf/",
        "vault/api",
        "yamux",
    ];

    pub fn of(function: &str) -> Self {
        let has_domain = function.split_once('/').is_some_and(|(first, _)| first.contains('.'));
        match function.strip_prefix("github.com/hashicorp/") {
            Some(path) if Self::OF_HASHICORP.iter().any(|library| path.starts_with(library)) => Self::AgentLibrary,
            Some(path) if path.starts_with("nomad/") => Self::Nomad,
            _ if ["go.etcd.io/bbolt", "github.com/boltdb/bolt"].iter().any(|bolt| function.starts_with(bolt)) => {
                Self::AgentLibrary
            }
            _ if has_domain || function.starts_with("main.") => Self::Foreign,
            _ => Self::Standard,
        }
    }
}
