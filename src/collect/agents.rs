//! Finds the agents whose logs are to be recorded, also those that join later.

use std::collections::HashSet;

use serde_json::Value;

use super::access::Capability;
use super::client::{ApiError, Client, escape, items, text};
use super::journal::Source;
use super::recorder::{Recorder, file_name};

#[derive(Clone)]
pub(super) struct Agent {
    pub(super) name: String,
    /// The query parameter that selects it. `None` for the agent that is asked.
    pub(super) selector: Option<(&'static str, String)>,
    pub(super) node_id: Option<String>,
    pub(super) is_server: bool,
    pub(super) version: Option<String>,
}

fn given(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

impl Agent {
    fn server(member: &Value) -> Self {
        let name = text(member, "Name");
        let selector = Some(("server_id", name.to_owned()));
        Self {
            name: name.to_owned(),
            selector,
            node_id: None,
            is_server: true,
            version: given(text(&member["Tags"], "build")),
        }
    }

    fn client(node: &Value) -> Self {
        let id = text(node, "ID");
        let (name, selector) = (text(node, "Name").to_owned(), Some(("node_id", id.to_owned())));
        Self { name, selector, node_id: given(id), is_server: false, version: given(text(node, "Version")) }
    }

    /// From `/v1/agent/self`.
    fn asked(own: &Value) -> Self {
        let name = [text(&own["member"], "Name"), text(&own["config"], "NodeName")].into_iter().find_map(given);
        Self {
            name: name.unwrap_or_else(|| "agent".to_owned()),
            selector: None,
            is_server: own["stats"]["nomad"].is_object(),
            node_id: given(text(&own["stats"]["client"], "node_id")),
            version: given(text(&own["config"]["Version"], "Version")),
        }
    }
}

/// Hands out each agent once, with a file of its own, up to a limit.
pub(super) struct Roster {
    asked: Agent,
    /// A client that is asked for a server's log sends its own.
    asked_is_client_only: bool,
    region: Option<String>,
    limit: usize,
    met: HashSet<Option<(&'static str, String)>>,
    /// In lower case, for file systems that ignore it.
    files: HashSet<String>,
}

impl Roster {
    /// `None` if the token may read no agent's log.
    pub(super) fn new(client: &Client, recorder: &Recorder<'_>, region: Option<String>, limit: usize) -> Option<Self> {
        let own = match client.get("agent/self", &[]) {
            Err(ApiError::Denied) => {
                recorder.denial(Capability::AgentRead);
                return None;
            }
            reply => reply.map(|reply| reply.value).unwrap_or_default(),
        };
        let asked_is_client_only = own["stats"]["client"].is_object() && own["stats"]["nomad"].is_null();
        Some(Self {
            asked: Agent::asked(&own),
            asked_is_client_only,
            region,
            limit,
            met: HashSet::new(),
            files: HashSet::new(),
        })
    }

    /// The agents that are up and have not been handed out yet, servers first, each after its file.
    pub(super) fn newcomers(
        &mut self,
        client: &Client,
        recorder: &Recorder<'_>,
    ) -> Result<Vec<(String, Agent)>, ApiError> {
        let mut agents = match self.listed(client) {
            Err(ApiError::Denied) if self.met.is_empty() => {
                recorder.denial(Capability::NodeRead);
                vec![self.asked.clone()]
            }
            listed => listed?,
        };
        agents.retain(|agent| self.met.insert(agent.selector.clone()));
        self.met.extend(agents.iter().filter_map(|agent| agent.node_id.clone()).map(|id| Some(("node_id", id))));
        let is_out_of_reach = |agent: &mut Agent| self.asked_is_client_only && agent.is_server;
        let servers: Vec<_> = agents.extract_if(.., is_out_of_reach).map(|agent| agent.name).collect();
        if !servers.is_empty() {
            let names = servers.join(", ");
            let message = format!(
                "the logs of these servers are left out: {names}. To record them, set NOMAD_ADDR to a server and not a client"
            );
            recorder.gap(Source::Logs, &message);
        }
        let room = self.limit.saturating_sub(self.files.len()).min(agents.len());
        let left_out: Vec<_> = agents.drain(room..).map(|agent| agent.name).collect();
        if !left_out.is_empty() {
            let (limit, names) = (self.limit, left_out.join(", "));
            let message = format!("--max-agents is {limit}, so the logs of these agents are left out: {names}");
            recorder.gap(Source::Logs, &message);
        }
        Ok(agents.into_iter().map(|agent| (self.file_for(&agent.name), agent)).collect())
    }

    fn listed(&self, client: &Client) -> Result<Vec<Agent>, ApiError> {
        let members = client.get("agent/members", &[])?.value;
        let region = self.region.as_deref().unwrap_or(text(&members, "ServerRegion"));
        let serves = |member: &&Value| text(member, "Status") == "alive" && text(&member["Tags"], "region") == region;
        let mut clients = Vec::new();
        client.pages("nodes", &[], |page| {
            clients.extend(items(&page).iter().filter(|node| text(node, "Status") == "ready").map(Agent::client));
        })?;
        clients.retain(|node| !self.met.contains(&node.selector));
        let mut servers = Vec::new();
        for member in items(&members["Members"]).iter().filter(serves) {
            let mut server = Agent::server(member);
            // An agent that is both a server and a client has one log.
            if server.name == self.asked.name {
                server.node_id.clone_from(&self.asked.node_id);
            } else if !self.met.contains(&server.selector) && !self.asked_is_client_only {
                let twin = clients.iter().find(|node| self.is_same_process(client, member, node));
                server.node_id = twin.and_then(|node| node.node_id.clone());
            }
            clients.retain(|node| node.node_id != server.node_id);
            servers.push(server);
        }
        for agents in [&mut servers, &mut clients] {
            agents.sort_by(|a, b| a.name.cmp(&b.name));
        }
        servers.append(&mut clients);
        Ok(servers)
    }

    /// Nomad does not say which server and client share a process. They have one name, and their addresses must not
    /// tell them apart: a second agent on a host needs an address or ports of its own.
    fn is_same_process(&self, client: &Client, member: &Value, node: &Agent) -> bool {
        let tags = &member["Tags"];
        let is_namesake = text(member, "Name") == format!("{}.{}", node.name, text(tags, "region"));
        let Some(id) = node.node_id.as_ref().filter(|_| is_namesake && node.node_id != self.asked.node_id) else {
            return false;
        };
        let Ok(details) = client.get(&format!("node/{}", escape(id)), &[]) else { return false };
        let Some((host, http_port)) = text(&details.value, "HTTPAddr").rsplit_once(':') else { return true };
        let follows_http = |rpc_port| http_port.parse().is_ok_and(|http_port: u32| http_port + 1 == rpc_port);
        [text(member, "Addr"), text(tags, "rpc_addr")].contains(&host.trim_matches(['[', ']']))
            && text(tags, "port").parse::<u32>().is_ok_and(follows_http)
    }

    fn file_for(&mut self, name: &str) -> String {
        let stem = file_name(name);
        let mut file = format!("logs/{stem}.log");
        for number in 2.. {
            if self.files.insert(file.to_lowercase()) {
                break;
            }
            file = format!("logs/{stem}_{number}.log");
        }
        file
    }
}
