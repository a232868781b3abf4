//! What the evidence would have shown, had it happened. Absence proves something only within that.

use nforensics_parsers::facts::Level;
use nforensics_parsers::gather::Format;

use super::{Agent, Alloc, History};

impl Agent<'_> {
    /// Whether its log has every line of this level and above.
    pub fn logs_whole_at(&self, level: Level) -> bool {
        self.level().is_some_and(|lowest| lowest <= level) && !self.inputs.iter().any(|input| input.is_lossy())
    }

    /// Whether its log shows tasks start and stop: at INFO from Nomad 1.5, and before that only at TRACE.
    fn logs_task_events(&self) -> bool {
        let is_recent = self.banners().next().is_some_and(|(_, version)| version.at_least(1, 5, 0));
        self.is_client() && self.logs_whole_at(if is_recent { Level::Info } else { Level::Trace })
    }
}

impl History<'_> {
    pub fn has_format(&self, format: Format) -> bool {
        self.inputs.iter().any(|input| input.tally.records_of(format) > 0)
    }

    pub fn shows_task_events(&self) -> bool {
        let is_shown = |alloc: &Alloc<'_>| alloc.shows_task_events();
        self.allocs.iter().any(is_shown) || self.allocs.is_empty() && self.agents.iter().any(Agent::logs_task_events)
    }

    /// Whether the servers' objects are there, as opposed to logs alone.
    pub fn shows_deployments(&self) -> bool {
        !self.deployments.is_empty()
            || self.has_format(Format::EventStream) && self.allocs.iter().all(|alloc| alloc.deployment_id.is_none())
    }

    /// Whether the log of an allocation's client has every line of this level and above.
    pub fn logs_alloc_at(&self, alloc: &Alloc<'_>, level: Level) -> bool {
        let in_log = alloc.tasks.iter().flat_map(|task| &task.events).any(|event| event.logged.is_some());
        in_log && alloc.agent.is_some_and(|agent| self.agents[agent].logs_whole_at(level))
    }
}
