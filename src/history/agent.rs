//! The agents whose logs were read, and which release each ran when.

use nforensics_parsers::facts::{AgentFact, Fact, Level, Observation};
use nforensics_parsers::gather::Format;
use nforensics_parsers::time::{SECOND, Time};
use nforensics_parsers::version::Version;
use rustc_hash::FxHashMap;

use super::recording::Monitored;
use super::seen::{self, Seen};
use super::sort::is_log_line;
use super::{Alloc, History};
use crate::evidence::Input;

#[derive(Default)]
pub(crate) struct Agent<'a> {
    /// The host that its lines name, or else the path of its log, less any rotation suffix.
    pub name: &'a str,
    pub node_id: Option<&'a str>,
    /// Its starts, stops and panics, in time order. One without a time of its own has that of the line next to it.
    pub facts: Vec<Seen<'a, AgentFact>>,
    pub inputs: Vec<&'a Input>,
    /// Set if `collect` recorded its log.
    pub(super) monitored: Option<Monitored>,
    /// Set if its log shares a file with another agent's.
    pub(super) writer: Option<Writer<'a>>,
}

/// One of the agents whose logs `cat` joined.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Writer<'a> {
    /// `None` for an agent that is only a server.
    node_id: Option<&'a str>,
    is_server: bool,
    pub last_fact: Option<Time>,
}

/// Who wrote a file's lines from each position among its facts on. Empty if nothing shows more than one agent.
/// Two servers cannot be told from one that restarted.
pub(super) fn writers(input: &Input) -> Vec<(u32, Writer<'_>)> {
    let is_line = |(line, _): &(&Observation, u32)| line.host.is_none() && is_log_line(&line.fact);
    let (mut runs, mut run) = (Vec::new(), (0, Writer::default()));
    for (line, at) in input.observations.iter().zip(0..).filter(is_line) {
        match (&line.fact, line.fact.about_agent()) {
            (_, Some(AgentFact::Banner(_))) => runs.push(std::mem::replace(&mut run, (at, Writer::default()))),
            (_, Some(AgentFact::ClientStarted { node_id })) => {
                // A log that was cut from the journal may lack the banner.
                if run.1.node_id.is_some() {
                    runs.push(std::mem::replace(&mut run, (at, Writer::default())));
                }
                run.1.node_id = Some(node_id);
            }
            (Fact::Notice(notice), _) => run.1.is_server |= notice.logger.starts_with("nomad"),
            _ => {}
        }
        run.1.last_fact = run.1.last_fact.max(line.time);
    }
    runs.push(run);
    // Lines that do not show whose they are stay with the agent before them, or else the first.
    let has_both_roles = runs.iter().any(|(_, run)| run.node_id.is_some() && run.is_server);
    runs.retain(|(_, run)| run.node_id.is_some() || run.is_server && !has_both_roles);
    let mut by_node: FxHashMap<_, Writer<'_>> = FxHashMap::default();
    for (_, run) in &runs {
        let all = by_node.entry(run.node_id).or_insert(*run);
        (all.is_server, all.last_fact) = (all.is_server || run.is_server, all.last_fact.max(run.last_fact));
    }
    runs.into_iter().filter(|_| by_node.len() > 1).map(|(at, run)| (at, by_node[&run.node_id])).collect()
}

impl Agent<'_> {
    /// The lowest level that its log shows.
    pub fn level(&self) -> Option<Level> {
        self.inputs.iter().filter_map(|input| input.tally.level).chain(self.monitored.and_then(|log| log.level)).min()
    }

    pub fn is_client(&self) -> bool {
        if let Some(writer) = self.writer {
            return writer.node_id.is_some();
        }
        self.inputs.iter().any(|input| input.tally.has_client_log) || self.monitored.and(self.node_id).is_some()
    }

    pub fn is_server(&self) -> bool {
        if self.writer.is_some_and(|writer| !writer.is_server) {
            return false;
        }
        self.inputs.iter().any(|input| input.tally.has_server_log) || self.monitored.is_some_and(|log| log.is_server)
    }

    pub fn banners(&self) -> impl DoubleEndedIterator<Item = (Option<Time>, Version)> {
        self.facts.iter().filter_map(|fact| {
            if let AgentFact::Banner(version) = fact.value { Some((fact.time, *version)) } else { None }
        })
    }

    /// The release of its last start before `time`. Before its first banner it may have been any release.
    pub fn version_at(&self, time: Option<Time>) -> Option<Version> {
        // A restored task is logged a moment before the line that dates the banner.
        let is_later = |start: Option<Time>| {
            start.zip(time).is_some_and(|(start, time)| time.plus(5 * SECOND).surely_before(start))
        };
        match time {
            Some(_) => self.banners().rev().find(|(start, _)| !is_later(*start)).map(|(_, version)| version),
            None => only(self.banners().map(|(_, version)| version)),
        }
    }

    /// The release that `extract` was given for its log.
    fn assumed_version(&self) -> Option<Version> {
        self.inputs.iter().find_map(|input| input.origin.as_ref()?.nomad_version)
    }

    fn no_later_than(&self) -> Option<Version> {
        self.facts
            .iter()
            .filter_map(|fact| if let AgentFact::NoLaterThan(version) = fact.value { Some(*version) } else { None })
            .min()
    }
}

/// What is known of the release that an agent ran at some time.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Release {
    pub version: Option<Version>,
    /// A bound from how its log is written, when the version is unknown.
    no_later_than: Option<Version>,
}

impl Release {
    /// Whether it is that release or a later one; `None` if the evidence does not say.
    pub fn at_least(self, major: u16, minor: u16, patch: u16) -> Option<bool> {
        let bounded = self.no_later_than.filter(|bound| !bound.at_least(major, minor, patch)).map(|_| false);
        self.version.map(|version| version.at_least(major, minor, patch)).or(bounded)
    }
}

/// The value that all agree on.
pub(super) fn only<T: PartialEq>(mut values: impl Iterator<Item = T>) -> Option<T> {
    let first = values.next()?;
    values.all(|value| value == first).then_some(first)
}

/// Tells agents apart while the inputs are sorted.
#[derive(Default)]
pub(super) struct Agents<'a> {
    agents: Vec<Agent<'a>>,
    named: FxHashMap<(&'a str, Option<Writer<'a>>), u32>,
    /// The answer for the line before.
    last: Option<(Option<&'a str>, Option<Writer<'a>>, u32)>,
}

impl<'a> Agents<'a> {
    pub fn position(&mut self, input: &'a Input, host: Option<&'a str>, writer: Option<Writer<'a>>) -> u32 {
        if let Some((.., position)) = self.last.filter(|last| (last.0, last.1) == (host, writer)) {
            return position;
        }
        // Clients and servers of a test cluster share a host, so the file counts too.
        let (name, key) = (host.map_or(unrotated(&input.path), unrotated), unrotated(&input.path));
        let same_file =
            |at: &u32| self.agents[*at as usize].inputs.first().is_some_and(|first| unrotated(&first.path) == key);
        let position = self.named.get(&(name, writer)).copied().filter(same_file).unwrap_or(self.agents.len() as u32);
        self.named.insert((name, writer), position);
        if position as usize == self.agents.len() {
            self.agents.push(Agent { name, node_id: node_in_bundle(&input.path), writer, ..Agent::default() });
        }
        let inputs = &mut self.agents[position as usize].inputs;
        if !inputs.last().is_some_and(|last| std::ptr::eq(*last, input)) {
            inputs.push(input);
        }
        self.last = Some((host, writer, position));
        position
    }

    pub fn add(&mut self, fact: Seen<'a, AgentFact>) {
        let Some(agent) = fact.agent.and_then(|at| self.agents.get_mut(at.get())) else { return };
        if let AgentFact::ClientStarted { node_id } = fact.value {
            agent.node_id = Some(node_id);
        }
        agent.facts.push(fact);
    }

    /// A log with no fact in it still shows that its agent was quiet.
    pub fn close_input(&mut self, input: &'a Input) {
        if self.last.is_none() && input.tally.records_of(Format::AgentLog) > 0 {
            self.position(input, None, None);
        }
        self.last = None;
    }

    pub fn finish(mut self) -> Vec<Agent<'a>> {
        for agent in &mut self.agents {
            agent.facts = seen::in_time_order(std::mem::take(&mut agent.facts));
        }
        self.agents
    }
}

/// `nomad` for `nomad.log`, `nomad.log.2.gz`, `nomad.log-20240611` and `nomad-1718090042118204551.log`.
pub(super) fn unrotated(path: &str) -> &str {
    fn without_number(path: &str, mark: char, min_digits: usize) -> &str {
        let stem = path.trim_end_matches(|c: char| c.is_ascii_digit());
        stem.strip_suffix(mark).filter(|_| path.len() - stem.len() >= min_digits).unwrap_or(path)
    }
    let path = [".gz", ".xz", ".bz2", ".zst"].iter().find_map(|suffix| path.strip_suffix(suffix)).unwrap_or(path);
    let rotated = without_number(without_number(path, '-', 8), '.', 1);
    rotated.strip_suffix(".log").map_or(path, |stem| without_number(stem, '-', 8))
}

/// A debug bundle keeps a client's log in `client/NODE_ID/`.
fn node_in_bundle(path: &str) -> Option<&str> {
    let mut folders = path.rsplit(['/', '\\']).skip(1);
    folders.next().filter(|id| id.len() == 36 && folders.next().is_some_and(|parent| parent.ends_with("client")))
}

impl<'a> History<'a> {
    /// Gives allocations the node of the log that shows them, and the log of the node that they ran on.
    pub(super) fn link_agents(&mut self) {
        let mut agent_of_node = FxHashMap::default();
        for (at, agent) in self.agents.iter().enumerate().rev() {
            // Of several logs of one node, the one with a banner knows most.
            if let Some(node) =
                agent.node_id.filter(|node| agent.banners().next().is_some() || !agent_of_node.contains_key(node))
            {
                agent_of_node.insert(node, at);
            }
        }
        for (at, alloc) in self.allocs.iter_mut().enumerate() {
            alloc.node_id = alloc.node_id.or_else(|| self.agents[alloc.agent?].node_id);
            let states_version = alloc.agent.is_some_and(|agent| self.agents[agent].banners().next().is_some());
            if !states_version {
                alloc.agent = alloc.node_id.and_then(|node| agent_of_node.get(node).copied()).or(alloc.agent);
            }
            if let Some(node) = alloc.node_id.and_then(|node| self.node_at.get(node)) {
                alloc.node_name = alloc.node_name.or(self.nodes[*node].name);
                self.nodes[*node].allocs.push(at);
            }
        }
        let of_nodes = self.nodes.iter().flat_map(|node| &node.revisions).filter_map(|revision| revision.state.version);
        let of_logs =
            self.agents.iter().filter(|agent| agent.is_client()).flat_map(Agent::banners).map(|(_, version)| version);
        self.common_client_version = only(of_nodes.chain(of_logs));
    }

    /// The release of the client that ran an allocation, at a time on that client's clock.
    pub fn client_release(&self, alloc: &Alloc<'_>, time: Option<Time>) -> Release {
        let time = time.or_else(|| alloc.last_time());
        let agent = alloc.agent.map(|at| &self.agents[at]);
        let node = alloc.node_id.and_then(|id| self.node(id));
        let stated = agent.and_then(|agent| agent.version_at(time));
        // A start after that time may have been an upgrade, so only a record from before it counts.
        let restarted_later = stated.is_none() && agent.is_some_and(|agent| agent.banners().next().is_some());
        let of_node = || node.and_then(|node| node.version_at(time, !restarted_later));
        let of_all = self.common_client_version.filter(|_| !restarted_later && alloc.node_id.is_none());
        let no_later_than = agent.and_then(Agent::no_later_than);
        let assumed = agent
            .and_then(Agent::assumed_version)
            .or(self.assumed_version)
            .or(of_all)
            .filter(|version| no_later_than.is_none_or(|bound| *version <= bound));
        Release { version: stated.or_else(of_node).or(assumed), no_later_than }
    }

    /// The release of the agent that wrote a log, at a time on its clock.
    pub fn agent_release(&self, agent: &Agent<'_>, time: Option<Time>) -> Release {
        let of_node = || self.node(agent.node_id?)?.version_at(time, true);
        let of_servers = || self.server_release(time).version.filter(|_| agent.is_server());
        // A start after that time may have been an upgrade, so no other account of its release will do.
        let stated = match agent.banners().next() {
            Some(_) => agent.version_at(time),
            None => of_node().or_else(of_servers),
        };
        Release { version: stated.or(self.assumed_version), no_later_than: agent.no_later_than() }
    }

    /// The release that all clients ran, for a subject that has no allocation.
    pub fn any_client_release(&self) -> Release {
        Release { version: self.common_client_version.or(self.assumed_version), no_later_than: None }
    }

    /// The release of the servers, if they agree. Where only clients state theirs, it stays unknown.
    pub fn server_release(&self, time: Option<Time>) -> Release {
        let of_logs: Vec<_> =
            self.agents.iter().filter(|agent| agent.is_server()).filter_map(|agent| agent.version_at(time)).collect();
        let stated = if of_logs.is_empty() { &self.server_versions } else { &of_logs };
        Release {
            version: if stated.is_empty() { self.assumed_version } else { only(stated.iter().copied()) },
            no_later_than: None,
        }
    }

    /// Every release that the evidence names, oldest first.
    pub fn versions(&self) -> Vec<Version> {
        let of_nodes = self.nodes.iter().flat_map(|node| &node.revisions).filter_map(|revision| revision.state.version);
        let of_logs = self.agents.iter().flat_map(Agent::banners).map(|(_, version)| version);
        let mut versions: Vec<_> =
            of_nodes.chain(of_logs).chain(self.server_versions.iter().copied()).chain(self.assumed_version).collect();
        versions.sort_unstable();
        versions.dedup();
        versions
    }
}

#[cfg(test)]
mod tests {
    use super::unrotated;

    #[test]
    fn rotated_files_belong_to_one_agent() {
        for path in [
            "a/nomad.log",
            "a/nomad.log.1",
            "a/nomad.log.2.gz",
            "a/nomad.log-20240611.xz",
            "a/nomad-1718090042118204551.log",
        ] {
            assert_eq!(unrotated(path), "a/nomad");
        }
        assert_ne!(unrotated("client-1.log"), unrotated("client-2.log"));
        assert_ne!(unrotated("10.0.0.1"), unrotated("10.0.0.2"));
    }
}
