//! Drains, eligibility, heartbeats and metadata of nodes, and the restarts of agents.

use std::collections::BTreeMap;

use nforensics_parsers::facts::{AgentFact, FieldHashes, LastDrain, NodeSnapshot, NodeStatus, Request};
use nforensics_parsers::time::{MINUTE, Time};

use super::{Change, Changed, Edit, Ledger, SAME_CHANGE};
use crate::history::{Agent, History, Node, Seen, Source};

const NO_DETAILS: Changed<'_> = Changed::Drain { message: None, accessor: None };

impl<'a> History<'a> {
    /// The changes of nodes and agents alone, oldest first.
    pub fn node_changes(&self) -> Vec<Change<'a>> {
        let mut ledger = Ledger::default();
        self.add_node_changes(&mut ledger);
        ledger.in_time_order()
    }

    pub(super) fn add_node_changes(&self, ledger: &mut Ledger<'a>) {
        self.nodes.iter().for_each(|node| add_events(node, ledger));
        self.agents.iter().for_each(|agent| self.add_restarts(agent, ledger));
        for notice in &self.notices {
            let what = match &*notice.message {
                "node TTL expired" => Changed::NodeDown,
                "node completed draining" | "node completed draining at index" => Changed::DrainDone,
                _ => continue,
            };
            if let Some(id) = notice.value.field("node_id") {
                ledger.add_if_new(self.on_node(id, Change::new(notice.time, what, notice.source)));
            }
        }
        self.nodes.iter().for_each(|node| add_differences(node, ledger));
        for request in self.requests() {
            let Request::Drain(id) = request.value else { continue };
            let change = |what| self.on_node(id, Change::new(request.time, what, request.source));
            let effects = [NO_DETAILS, Changed::DrainCancelled, Changed::Eligibility(true)];
            if !effects.into_iter().any(|effect| ledger.has(&change(effect))) {
                ledger.add_if_new(change(Changed::DrainRequest));
            }
        }
    }

    fn on_node(&self, id: &'a str, change: Change<'a>) -> Change<'a> {
        let id = self.ids.nodes.keep(id);
        let of_log = || self.agents.iter().find(|agent| agent.node_id == Some(id)).map(log_name);
        Change { node_id: Some(id), node_name: self.node(id).and_then(|node| node.name).or_else(of_log), ..change }
    }

    fn add_restarts(&self, agent: &Agent<'a>, ledger: &mut Ledger<'a>) {
        let node = agent.node_id.and_then(|id| self.node(id));
        let known_since = agent.inputs.iter().filter_map(|input| Some(input.tally.span?.0));
        let known_since = known_since.chain(node.and_then(|node| node.events.first()?.time)).min();
        let (mut from, mut has_run) = (None, false);
        for fact in &agent.facts {
            if let AgentFact::Banner(to) = *fact.value {
                // A minute allows for the clocks of the client and the servers.
                let before = fact.time.map(|time| time.plus(-MINUTE));
                if has_run || known_since.zip(before).is_some_and(|(since, before)| since.surely_before(before)) {
                    let from = from.or_else(|| node?.version_at(Some(before?), false));
                    let change = Change::new(fact.time, Changed::AgentRestart { from, to: Some(to) }, fact.source);
                    ledger.add_if_new(match agent.node_id {
                        Some(id) => self.on_node(id, change),
                        None => Change { node_name: Some(log_name(agent)), ..change },
                    });
                }
                from = Some(to);
            }
            has_run |= matches!(fact.value, AgentFact::Banner(_) | AgentFact::Stopping | AgentFact::Panic { .. });
        }
    }
}

fn log_name<'a>(agent: &Agent<'a>) -> &'a str {
    agent.name.rsplit(['/', '\\']).next().unwrap_or(agent.name)
}

fn change<'a>(node: &Node<'a>, time: Option<Time>, what: Changed<'a>, source: Source<'a>) -> Change<'a> {
    Change { node_id: Some(node.id), node_name: node.name, ..Change::new(time, what, source) }
}

/// A node keeps its last ten events and its last drain.
fn add_events<'a>(node: &Node<'a>, ledger: &mut Ledger<'a>) {
    let mut drains = BTreeMap::<_, Seen<'a, LastDrain>>::new();
    for revision in &node.revisions {
        if let Some(drain) = &revision.value.state.last_drain {
            drains.insert(drain.started.map(|time| time.nanos), revision.part(&**drain, &drain.cite));
        }
    }
    let details = |drain: &Seen<'a, LastDrain>| Changed::Drain {
        message: drain.value.message.as_deref(),
        accessor: drain.value.accessor.as_deref(),
    };
    for event in &node.events {
        let what = match &*event.message {
            "Node drain strategy set" => {
                let around = event.time.map(|time| Some(time.nanos - SAME_CHANGE)..=Some(time.nanos));
                if let Some((_, drain)) = around.and_then(|around| drains.range(around).next_back()) {
                    ledger.add(change(node, event.time, details(drain), drain.source));
                    continue;
                }
                NO_DETAILS
            }
            "Node drain complete" => Changed::DrainDone,
            "Node drain disabled" => Changed::DrainCancelled,
            "Node marked as eligible for scheduling" => Changed::Eligibility(true),
            "Node heartbeat missed" => Changed::NodeDown,
            "Node registered" => Changed::NodeJoined,
            "Node re-registered" | "Node reregistered by heartbeat" => Changed::NodeReady,
            other if other.starts_with("Node marked as ineligible") => Changed::Eligibility(false),
            _ => continue,
        };
        ledger.add(change(node, event.time, what, event.source));
    }
    for drain in drains.values() {
        ledger.add_if_new(change(node, drain.started, details(drain), drain.source));
        match drain.status.as_deref() {
            Some("complete") => ledger.add_if_new(change(node, drain.updated, Changed::DrainDone, drain.source)),
            Some("canceled") => ledger.add_if_new(change(node, drain.updated, Changed::DrainCancelled, drain.source)),
            _ => {}
        }
    }
}

/// What only a comparison of the node's revisions shows.
fn add_differences<'a>(node: &Node<'a>, ledger: &mut Ledger<'a>) {
    let is_down =
        |node: &Seen<'a, NodeSnapshot>| matches!(node.state.status, Some(NodeStatus::Down | NodeStatus::Disconnected));
    let (mut before, mut meta, mut version) = (None::<&Seen<'a, NodeSnapshot>>, None, None);
    for revision in node.revisions.iter().filter(|revision| revision.index.is_some()) {
        let state = &revision.value.state;
        let at = |time, what| change(node, time, what, revision.source);
        if let Some(started) = state.drain.and_then(|drain| drain.started) {
            ledger.add_if_new(at(Some(started), NO_DETAILS));
        }
        // A snapshot has the time of the node's last write, which may come long after the change.
        let mut unless_told = |what: Changed<'a>| {
            let change = at(revision.time, what);
            if !ledger.has_since(&change, before.and_then(|before| before.time)) {
                ledger.add(change);
            }
        };
        match (before.is_some_and(is_down), is_down(revision)) {
            (false, true) => unless_told(Changed::NodeDown),
            (true, false) => unless_told(Changed::NodeReady),
            _ => {}
        }
        if before.is_some_and(|before| before.state.eligible == Some(false)) && state.eligible == Some(true) {
            unless_told(Changed::Eligibility(true));
        }
        if version.zip(state.version).is_some_and(|(from, to)| from != to) {
            unless_told(Changed::AgentRestart { from: version, to: state.version });
        }
        if state.meta.iter().next().is_some()
            && let Some(old) = meta.replace(&state.meta)
            && let keys = edits(old, &state.meta)
            && !keys.is_empty()
        {
            ledger.add(at(revision.time, Changed::NodeMeta { keys }));
        }
        (before, version) = (Some(revision), state.version.or(version));
    }
}

fn edits<'a>(old: &'a FieldHashes, new: &'a FieldHashes) -> Vec<(&'a str, Edit)> {
    if old == new {
        return Vec::new();
    }
    let (old, new): (BTreeMap<_, _>, BTreeMap<_, _>) = (old.iter().collect(), new.iter().collect());
    // Nomad sets some keys itself. If not one value stayed, a recording or a bundle has replaced the values.
    let are_comparable = new.iter().any(|(key, hash)| old.get(key) == Some(hash));
    // A new release adds defaults for Connect.
    let of_new = new.iter().filter_map(|(key, hash)| match old.get(key) {
        None => (!key.starts_with("connect.")).then_some((*key, Edit::Added)),
        Some(was) => (are_comparable && was != hash).then_some((*key, Edit::Changed)),
    });
    of_new.chain(old.keys().filter(|key| !new.contains_key(*key)).map(|key| (*key, Edit::Removed))).collect()
}
