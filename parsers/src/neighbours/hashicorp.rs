//! Consul and Vault. They log as Nomad does, so only a logger's name or a message tells the three apart.

use super::{Program, Trouble};
use crate::facts::Level;

/// Each stands for the loggers below it too.
const LOGGERS: [(Program, &[&str]); 2] = [
    (
        Program::Consul,
        &[
            "agent.acl",
            "agent.anti_entropy",
            "agent.auto_config",
            "agent.client",
            "agent.dns",
            "agent.envoy",
            "agent.grpc",
            "agent.grpc-api",
            "agent.hcp_manager",
            "agent.http",
            "agent.leader",
            "agent.leaf-certs",
            "agent.proxycfg",
            "agent.router",
            "agent.rpcclient",
            "agent.server",
            "agent.tlsutil",
        ],
    ),
    (
        Program::Vault,
        &[
            "activity",
            "agent.apiproxy",
            "agent.auth",
            "agent.exec",
            "agent.sink",
            "agent.template",
            "auth",
            "autoseal",
            "core",
            "expiration",
            "identity",
            "quotas",
            "replication",
            "rollback",
            "seal",
            "secrets",
            "service_registration",
            "storage",
        ],
    ),
];

/// How messages start that only Consul writes under the logger `agent`.
const OF_CONSULS_AGENT: [&str; 17] = [
    "(LAN)",
    "(WAN)",
    "Check ",
    "Consul agent",
    "Coordinate update",
    "Deregistered ",
    "Deregistering ",
    "Error starting agent",
    "Join cluster",
    "Joining cluster",
    "Newer Consul version",
    "Node info update",
    "Node name ",
    "Service deregistration",
    "Service registration",
    "Synced ",
    "Syncing ",
];

/// For a logger that is none of Nomad's own.
pub fn program_of(logger: &str, message: &str) -> Option<Program> {
    if logger == "agent" {
        return OF_CONSULS_AGENT.iter().any(|start| message.starts_with(start)).then_some(Program::Consul);
    }
    let covers = |name: &&str| logger.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    LOGGERS.iter().find(|(_, loggers)| loggers.iter().any(covers)).map(|(program, _)| *program)
}

/// Knows a banner, and the failure to start that may follow it.
#[derive(Default)]
pub(super) struct Recogniser {
    /// Whose the last banner is, and its first line.
    banner: Option<(Program, u64)>,
}

impl Recogniser {
    pub fn program_of(&mut self, text: &str, number: u64) -> Option<Program> {
        const BANNER_LINES: u64 = 30;
        let announced = text.strip_prefix("==> ").unwrap_or("").trim_start_matches("Starting ");
        let program = match announced.split(' ').next() {
            Some("Consul") => Program::Consul,
            Some("Vault") => Program::Vault,
            _ => {
                self.banner.take_if(|(_, at)| number > *at + BANNER_LINES || text.to_lowercase().contains("nomad"));
                let is_its_own = text.starts_with("==> ") || failed_start(text).is_some();
                return self.banner.filter(|_| is_its_own).map(|(program, _)| program);
            }
        };
        self.banner = Some((program, number));
        Some(program)
    }
}

/// What either prints, with no time or level, when it cannot start.
pub(super) fn failed_start(text: &str) -> Option<Trouble<'_>> {
    let said = text.trim_start_matches("==> ");
    let is_failure = ["Error ", "Failed to ", "failed to "].iter().any(|start| said.starts_with(start));
    is_failure.then(|| Trouble::plain(Level::Error, said))
}
