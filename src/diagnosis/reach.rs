//! Which records can explain a finding that does not cite them.

use nforensics_parsers::time::{MINUTE, Nanos, SECOND, Time};

use crate::history::{Alloc, History};
use crate::model::Component::{self, *};
use crate::rules::Finding;

/// How long before a finding a line about its own task can explain it.
const OWN_LEAD: Nanos = 10 * MINUTE;
/// The same for a line about its node, which may well be about another task.
pub(super) const NODE_LEAD: Nanos = 30 * SECOND;
/// A failure is often logged a moment after its event.
const LAG: Nanos = 2 * SECOND;

#[derive(Clone, Copy)]
pub(super) struct Reach {
    /// The components whose lines on the same node, at the same time, can be the cause.
    pub components: &'static [Component],
    /// It follows from whatever went wrong with its allocations.
    pub of_allocs: bool,
    /// It is about a process that ran and ended, so that the process's last words bear on it.
    pub of_crash: bool,
}

/// `None` for a rule about Nomad's own order and timing, which no failure of a task explains.
pub(super) fn of(rule: &str) -> Option<Reach> {
    const START: &[Component] = &[Docker, Driver, Vault, Consul, Cni, Volume, Artifact, Template, Disk, Limits];
    let (components, of_allocs): (&[Component], bool) = match rule {
        "task-start-failure" | "alloc-stuck-pending" => (START, true),
        "template-blocked" | "template-killed-task" => (&[Vault, Consul, Template, Acl, Tls, Disk], true),
        "vault-failure" => (&[Vault], true),
        "check-restart-loop" => (&[Consul], true),
        "oom-killed" | "executor-lost" => (&[Limits], true),
        "crash-loop" | "restarts-exhausted" | "prestart-failed" | "task-failed" | "alloc-failed" => (&[Disk], true),
        "deployment-failed" | "deployment-stalled" => (&[Consul, Vault, Disk], true),
        "alloc-not-replaced" | "reschedule-storm" | "auto-revert-loop" => (&[], true),
        "node-heartbeat-missed" => (&[Tls, Network, Node, Acl, Limits], false),
        "node-driver-unhealthy" => (&[Docker, Driver], false),
        "leadership-churn" => (&[Raft, Gossip, Tls, Disk], false),
        _ => return None,
    };
    let is_before_start = components == START || components.contains(&Template) || components == [Vault];
    Some(Reach { components, of_allocs, of_crash: of_allocs && !is_before_start && rule != "oom-killed" })
}

/// The ids and names of the nodes and agents on which a finding happened.
pub(super) fn places<'h>(history: &'h History<'h>, finding: &Finding<'h>, reach: Reach) -> Vec<&'h str> {
    let subject = &finding.subject;
    let of_alloc = |alloc: &Alloc<'h>| [alloc.node_id, alloc.node_name, alloc.agent.map(|at| history.agents[at].name)];
    let is_of_servers = reach.components.contains(&Raft);
    // A line that names no allocation shows only which log holds it.
    let is_in_log = |agent: &&crate::history::Agent<'h>| {
        let mut cited = finding.steps.iter().flat_map(|step| &step.sources);
        reach.of_allocs && cited.any(|source| agent.inputs.iter().any(|input| std::ptr::eq(*input, source.input)))
    };
    let lacks_place = subject.alloc.is_none() && subject.node_id.or(subject.node_name).is_none();
    let agents = history.agents.iter().take(if is_of_servers || lacks_place { usize::MAX } else { 0 });
    let agents = agents.filter(|agent| if is_of_servers { agent.is_server() } else { is_in_log(agent) });
    let of_allocs = finding.concerned().filter(|_| reach.of_allocs).flat_map(of_alloc);
    let mut places: Vec<_> =
        of_allocs.chain([subject.node_id, subject.node_name]).flatten().chain(agents.map(|agent| agent.name)).collect();
    places.sort_unstable();
    places.dedup();
    places
}

/// When a finding happened.
#[derive(Clone, Copy)]
pub(super) struct Window {
    from: Option<Time>,
    /// `None` if it goes on.
    to: Option<Time>,
}

impl Window {
    pub fn of(finding: &Finding<'_>) -> Self {
        let steps = finding.steps.iter().map(|step| step.time);
        let times = steps.chain([finding.time, finding.until]).chain(finding.also_at.iter().copied()).flatten();
        // An allocation is found unhealthy minutes after what kept it from starting.
        let began =
            finding.concerned().filter(|_| finding.subject.deployment_id.is_some()).filter_map(Alloc::first_time);
        Self { from: times.clone().chain(began).min(), to: times.max().filter(|_| !finding.ongoing) }
    }

    pub fn between(from: Option<Time>, to: Option<Time>) -> Self {
        Self { from, to }
    }

    /// What cannot be dated may lie within it.
    pub fn holds(self, time: Option<Time>, is_own_task: bool) -> bool {
        !self.begins_after(time, is_own_task) && !self.ends_before(time)
    }

    pub fn begins_after(self, time: Option<Time>, is_own_task: bool) -> bool {
        let lead = if is_own_task { OWN_LEAD } else { NODE_LEAD };
        self.from.zip(time).is_some_and(|(from, time)| time.plus(lead).surely_before(from))
    }

    pub fn ends_before(self, time: Option<Time>) -> bool {
        self.to.zip(time).is_some_and(|(to, time)| to.plus(LAG).surely_before(time))
    }
}
