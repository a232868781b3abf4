//! Sorts the observations of all inputs by the thing that they are about.

use nforensics_parsers::facts::{
    Action, AgentFact, Channel, DeployStep, DeploymentSnapshot, EvalSnapshot, Fact, JobSpec, JobState, LevantStep,
    NodeSnapshot, Notice, Observation, RecordingEntry, ServiceRegistration, Text,
};
use nforensics_parsers::version::Version;
use rustc_hash::FxHashMap;

use super::agent::{self, Agent, Agents};
use super::alloc_index::{AllocIndex, AllocKey, Origin};
use super::ids::Ids;
use super::neighbours::NeighbourLine;
use super::seen::{AgentAt, Seen};
use crate::evidence::Input;

#[derive(Default)]
pub(super) struct Sorted<'a> {
    pub ids: Ids<'a>,
    pub allocs: AllocIndex<'a>,
    pub objects: Objects<'a>,
    pub notices: Vec<Seen<'a, Notice>>,
    pub neighbours: Vec<NeighbourLine<'a>>,
    /// In the order of each input.
    pub deploy_steps: Vec<Seen<'a, DeployStep>>,
    pub actions: Vec<Seen<'a, Action>>,
    pub recording_entries: Vec<Seen<'a, RecordingEntry>>,
    pub agents: Vec<Agent<'a>>,
    pub server_versions: Vec<Version>,
    pub version_mentions: Vec<Version>,
}

/// What the servers keep, apart from allocations.
#[derive(Default)]
pub(super) struct Objects<'a> {
    pub deployments: FxHashMap<&'a str, Vec<Seen<'a, DeploymentSnapshot>>>,
    pub evals: FxHashMap<&'a str, Vec<Seen<'a, EvalSnapshot>>>,
    pub nameless_evals: Vec<Seen<'a, EvalSnapshot>>,
    pub nodes: FxHashMap<&'a str, Vec<Seen<'a, NodeSnapshot>>>,
    pub job_specs: Vec<Seen<'a, JobSpec>>,
    pub job_states: Vec<Seen<'a, JobState>>,
    pub services: Vec<Seen<'a, ServiceRegistration>>,
}

pub(super) fn sort(inputs: &[Input]) -> Sorted<'_> {
    // Sorting by the ids as written shows which there are. Large inputs mostly write all in full, and are then done.
    let mut as_written = sort_by(inputs, &Ids::default());
    let ids = as_written.known_ids();
    if ids.are_all_full() {
        return Sorted { ids, ..as_written };
    }
    drop(as_written);
    let sorted = sort_by(inputs, &ids);
    Sorted { ids, ..sorted }
}

fn sort_by<'a>(inputs: &'a [Input], ids: &Ids<'a>) -> Sorted<'a> {
    let in_order = || {
        let (mut sorted, mut agents) =
            (Sorted { allocs: AllocIndex::new(inputs), ..Sorted::default() }, Agents::default());
        for (input, number) in inputs.iter().zip(0..) {
            sorted.add_input(input, number, ids, &mut agents);
        }
        Sorted { agents: agents.finish(), ..sorted }
    };
    let (sorted, objects) = rayon::join(in_order, || Objects::of(inputs, ids));
    Sorted { objects, ..sorted }
}

pub(super) fn is_log_line(fact: &Fact) -> bool {
    match fact {
        Fact::TaskEvent(event) => event.channel.is_log(),
        Fact::Agent(fact) => !matches!(**fact, AgentFact::ServerVersion { .. } | AgentFact::VersionMention(_)),
        Fact::Mark(_) | Fact::Notice(_) => true,
        _ => false,
    }
}

impl<'a> Objects<'a> {
    fn of(inputs: &'a [Input], ids: &Ids<'a>) -> Self {
        let mut all = Self::default();
        for input in inputs {
            input.observations.iter().for_each(|observation| all.add(input, observation, ids));
        }
        all
    }

    fn add(&mut self, input: &'a Input, at: &'a Observation, ids: &Ids<'a>) {
        match &at.fact {
            Fact::JobSpec(spec) => self.job_specs.push(Seen::of(spec, input, at, None)),
            Fact::JobState(state) => self.job_states.push(Seen::of(state, input, at, None)),
            Fact::Deployment(it) => {
                self.deployments.entry(ids.deployments.keep(&it.id)).or_default().push(Seen::of(it, input, at, None))
            }
            Fact::Eval(it) if it.id.is_empty() => self.nameless_evals.push(Seen::of(it, input, at, None)),
            Fact::Eval(it) => {
                let revisions = self.evals.entry(ids.evals.keep(&it.id)).or_insert_with(|| Vec::with_capacity(2));
                revisions.push(Seen::of(it, input, at, None));
            }
            Fact::Node(it) => self.nodes.entry(ids.nodes.keep(&it.id)).or_default().push(Seen::of(it, input, at, None)),
            Fact::Service(service) => self.services.push(Seen::of(service, input, at, None)),
            _ => {}
        }
    }
}

impl<'a> Sorted<'a> {
    /// The ids that the facts are sorted by, and those that they mention.
    fn known_ids(&mut self) -> Ids<'a> {
        let mut ids = std::mem::take(&mut self.ids);
        ids.allocs.extend(self.allocs.ids());
        ids.deployments.extend(self.objects.deployments.keys().copied());
        ids.evals.extend(self.objects.evals.keys().copied());
        ids.nodes.extend(self.objects.nodes.keys().copied());
        // A log line names in full what CLI text shortens.
        for (key, id) in self.notices.iter().flat_map(|notice| &notice.value.fields) {
            match &**key {
                "node_id" => ids.nodes.add(id),
                "deployment_id" => ids.deployments.add(id),
                "eval_id" => ids.evals.add(id),
                _ => {}
            }
        }
        for step in &self.deploy_steps {
            if let DeployStep::PromoteRequested { deployment }
            | DeployStep::PromoteRefused { deployment: Some(deployment), .. }
            | DeployStep::Levant { step: LevantStep::DeploymentEnded { deployment, .. }, .. } = step.value
            {
                ids.deployments.add(deployment);
            }
        }
        ids.seal();
        ids
    }

    fn add_input(&mut self, input: &'a Input, number: u32, ids: &Ids<'a>, agents: &mut Agents<'a>) {
        let log_time = |observation: &Observation| observation.time.filter(|_| is_log_line(&observation.fact));
        // A line without its time stays behind the last line that has one.
        let first_timed = input.observations.iter().position(|observation| log_time(observation).is_some());
        let mut last_timed = first_timed.unwrap_or(input.observations.len()) as u32;
        let mut unnamed: Option<(Channel, Text)> = None;
        let writers = agent::writers(input);
        for (observation, order) in input.observations.iter().zip(0_u32..) {
            let from_log = is_log_line(&observation.fact);
            let host = observation.host.as_deref();
            let writer = writers.get(writers.partition_point(|(from, _)| *from <= order).saturating_sub(1));
            let writer = writer.map(|(_, writer)| *writer).filter(|_| host.is_none());
            let agent = from_log.then(|| AgentAt::new(agents.position(input, host, writer)));
            if from_log && observation.time.is_some() {
                last_timed = order;
            }
            let behind = (from_log && observation.time.is_none()).then_some(last_timed);
            let origin = Origin { input: number, agent, behind };
            match &observation.fact {
                Fact::TaskEvent(event) => {
                    let key = match &event.alloc {
                        Some(id) => AllocKey::Named(ids.allocs.keep(id)),
                        None => {
                            unnamed.take_if(|(channel, _)| *channel != event.channel);
                            let block = unnamed.get_or_insert_with(|| (event.channel, observation.cite.excerpt()));
                            AllocKey::Unnamed(block.1.clone())
                        }
                    };
                    self.allocs.add(key, order, origin);
                }
                Fact::Mark(mark) => self.allocs.add(AllocKey::Named(ids.allocs.keep(&mark.alloc)), order, origin),
                Fact::Alloc(snapshot) => {
                    self.allocs.add(AllocKey::Named(ids.allocs.keep(&snapshot.id)), order, origin);
                    snapshot.node_id.iter().for_each(|id| self.ids.nodes.add(id));
                    snapshot.state.deployment_id.iter().for_each(|id| self.ids.deployments.add(id));
                }
                Fact::Notice(notice) => self.notices.push(Seen::of(notice, input, observation, agent)),
                Fact::Neighbour(line) => self.neighbours.push(NeighbourLine::of(line, input, observation)),
                Fact::Deploy(step) => self.deploy_steps.push(Seen::of(step, input, observation, agent)),
                Fact::Agent(fact) if let AgentFact::ServerVersion { version, .. } = **fact => {
                    self.server_versions.push(version)
                }
                Fact::Agent(fact) if let AgentFact::VersionMention(version) = **fact => {
                    self.version_mentions.push(version)
                }
                Fact::Agent(fact) => {
                    if let AgentFact::ClientStarted { node_id } = &**fact {
                        self.ids.nodes.add(node_id);
                    }
                    // A banner belongs to the lines after it; a panic or a signal to those before.
                    let next_time = || {
                        input
                            .observations
                            .within(order as usize..order as usize + 64)
                            .filter(|later| later.host == observation.host)
                            .find_map(log_time)
                    };
                    let around = if matches!(**fact, AgentFact::Banner(_)) { next_time() } else { None };
                    agents.add(Seen {
                        time: around.or_else(|| input.observations.get(last_timed as usize)?.time),
                        ..Seen::of(&**fact, input, observation, agent)
                    });
                }
                Fact::Action(action) => self.actions.push(Seen::of(action, input, observation, agent)),
                Fact::Recording(entry) => self.recording_entries.push(Seen::of(entry, input, observation, agent)),
                Fact::JobSpec(_)
                | Fact::JobState(_)
                | Fact::Deployment(_)
                | Fact::Eval(_)
                | Fact::Node(_)
                | Fact::Service(_)
                | Fact::Heartbeat => {}
            }
        }
        agents.close_input(input);
    }
}
