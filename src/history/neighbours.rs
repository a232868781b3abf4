//! What Consul, Vault, Docker, systemd and the kernel logged, joined to the nodes and tasks that it is about.

use std::sync::LazyLock;

use nforensics_parsers::facts::{Neighbour, Notice, Observation};
use nforensics_parsers::time::MILLISECOND;
use regex::Regex;
use rustc_hash::FxHashSet;

use super::agent::only;
use super::seen::Seen;
use super::{Alloc, History};
use crate::evidence::Input;

pub(crate) struct NeighbourLine<'a> {
    pub program: &'a str,
    /// It has no agent.
    pub notice: Seen<'a, Notice>,
    /// As its wrapper or its facts file names it.
    pub host: Option<&'a str>,
    pub node_id: Option<&'a str>,
    /// The position of the allocation whose id is in its text.
    pub alloc: Option<usize>,
    /// The task that is named beside that id.
    pub task: Option<&'a str>,
}

impl<'a> NeighbourLine<'a> {
    pub(super) fn of(line: &'a Neighbour, input: &'a Input, observation: &'a Observation) -> Self {
        let extracted_on = || input.origin.as_ref().map(|origin| &*origin.host).filter(|host| !host.is_empty());
        Self {
            program: &line.program,
            notice: Seen::of(&line.notice, input, observation, None),
            host: observation.host.as_deref().or_else(extracted_on),
            node_id: None,
            alloc: None,
            task: None,
        }
    }

    /// Whether it is the kernel's word that it has killed a process for memory.
    pub fn is_oom_kill(&self) -> bool {
        const WORDS: [&str; 3] = ["of memory: Kill", "oom-kill:", "killed as a result of limit"];
        self.program == "kernel" && WORDS.iter().any(|words| self.notice.message.contains(words))
    }

    /// Its message and the values of its fields.
    pub fn texts(&self) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
        let notice = self.notice.value;
        std::iter::once(&*notice.message).chain(notice.fields.iter().map(|(_, value)| &**value))
    }
}

/// Each line once, however many inputs hold it. Lines without a time are told apart by their number.
pub(super) fn in_time_order(mut lines: Vec<NeighbourLine<'_>>) -> Vec<NeighbourLine<'_>> {
    let mut known = FxHashSet::default();
    lines.retain(|NeighbourLine { program, notice, host, .. }| {
        let moment = notice.time.map(|time| time.nanos / MILLISECOND).ok_or(notice.source.cite.line);
        known.insert((*program, notice.value, *host, moment))
    });
    lines.sort_by_key(|line| (line.notice.time.map(|time| (time.anchor, time.nanos)), line.notice.source.cite.line));
    lines
}

/// A journal has the short name of a host where Nomad may have the full one.
fn is_same_host(one: &str, other: &str) -> bool {
    let is_short_for =
        |short: &str, full: &str| full.split('.').next().is_some_and(|it| it.eq_ignore_ascii_case(short));
    one.eq_ignore_ascii_case(other) || is_short_for(one, other) || is_short_for(other, one)
}

/// The kernel's line of an out-of-memory kill first names the cgroup that asked for memory, which may be another.
fn about_victim(text: &str) -> &str {
    text.split_once("task_memcg=").map_or(text, |(_, victim)| victim)
}

impl<'a> History<'a> {
    pub(super) fn link_neighbours(&mut self) {
        let mut lines = std::mem::take(&mut self.neighbours);
        let hosts: FxHashSet<_> = lines.iter().filter_map(|line| line.host).collect();
        let nodes: rustc_hash::FxHashMap<_, _> = hosts.into_iter().map(|host| (host, self.node_on(host))).collect();
        for line in &mut lines {
            if let Some((alloc, task)) = line.texts().find_map(|text| self.alloc_named_in(about_victim(text))) {
                (line.alloc, line.task, line.node_id) = (Some(alloc), task, self.allocs[alloc].node_id);
            }
            line.node_id = line.host.and_then(|host| nodes[host]).or(line.node_id);
        }
        self.neighbours = lines;
    }

    /// Whether a line is known to come from the host that ran an allocation.
    pub fn is_from_host_of(&self, line: &NeighbourLine<'_>, alloc: &Alloc<'_>) -> bool {
        let mut names = alloc.node_name.into_iter().chain(alloc.agent.map(|at| self.agents[at].name));
        line.node_id.is_some() && line.node_id == alloc.node_id
            || line.host.is_some_and(|host| names.any(|name| is_same_host(name, host)))
    }

    /// The one node that is known to run on a host.
    fn node_on(&self, host: &str) -> Option<&'a str> {
        let nodes = self.nodes.iter().map(|node| (node.name, Some(node.id)));
        let agents = self.agents.iter().map(|agent| (Some(agent.name), agent.node_id));
        only(nodes.chain(agents).filter_map(|(name, id)| id.filter(|_| name.is_some_and(|it| is_same_host(it, host)))))
    }

    /// Nomad names a task's cgroup `ALLOC.TASK`, its container `TASK-ALLOC` and its folder `ALLOC/TASK`.
    fn alloc_named_in(&self, text: &str) -> Option<(usize, Option<&'a str>)> {
        static ID: LazyLock<Regex> =
            LazyLock::new(|| Regex::new("[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}").expect("a valid pattern"));
        ID.find_iter(text).find_map(|id| {
            // CLI tables show only the start of an id.
            let at = *self.alloc_at.get(id.as_str()).or_else(|| self.alloc_at.get(&id.as_str()[..8]))?;
            let (before, after) = (text[..id.start()].strip_suffix('-'), text[id.end()..].strip_prefix(['.', '/']));
            let is_in_name = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
            let is_beside = |name: &&str| {
                after.and_then(|after| after.strip_prefix(name)).is_some_and(|rest| !rest.starts_with(is_in_name))
                    || before.and_then(|before| before.strip_suffix(name)).is_some_and(|it| !it.ends_with(is_in_name))
            };
            let names = self.allocs[at].tasks.iter().filter_map(|task| task.name);
            Some((at, names.filter(is_beside).max_by_key(|name| name.len())))
        })
    }
}
