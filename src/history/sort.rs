//! Sorts the observations of all inputs by the thing that they are about.

use nforensics_parsers::facts::{
    AgentFact, Channel, DeployStep, DeploymentSnapshot, EvalSnapshot, Fact, JobSpec, JobState, LevantStep,
    NodeSnapshot, Notice, Observation, RecordingEntry, ServiceRegistration, Text,
};
use nforensics_parsers::version::Version;
use rustc_hash::FxHashMap;

use super::agent::{Agent, Agents};
use super::alloc_index::{AllocIndex, AllocKey, Entry};
use super::ids::Ids;
use super::seen::{Seen, Source};
use crate::ingest::Input;

#[derive(Default)]
pub(super) struct Sorted<'a> {
    pub ids: Ids<'a>,
    pub allocs: AllocIndex<'a>,
    pub objects: Objects<'a>,
    pub notices: Vec<Seen<'a, Notice>>,
    /// In the order of each input.
    pub deploy_steps: Vec<Seen<'a, DeployStep>>,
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
    pub nodes: FxHashMap<&'a str, Vec<Seen<'a, NodeSnapshot>>>,
    pub job_specs: Vec<Seen<'a, JobSpec>>,
    pub job_states: Vec<Seen<'a, JobState>>,
    pub services: Vec<Seen<'a, ServiceRegistration>>,
}

pub(super) fn sort(inputs: &[Input]) -> Sorted<'_> {
    // Large inputs mostly write every id in full, and then sorting need not wait for the ids to be known.
    let (mut sorted, (ids, objects)) = rayon::join(
        || sort_by(inputs, Ids::default()),
        || {
            let ids = known_ids(inputs);
            let objects = Objects::of(inputs, &ids);
            (ids, objects)
        },
    );
    if ids.are_all_full() {
        sorted.ids = ids;
    } else {
        drop(sorted);
        sorted = sort_by(inputs, ids);
    }
    Sorted { objects, ..sorted }
}

fn sort_by<'a>(inputs: &'a [Input], ids: Ids<'a>) -> Sorted<'a> {
    let mut sorted = Sorted { ids, allocs: AllocIndex::new(inputs), ..Sorted::default() };
    let mut agents = Agents::default();
    for (input, number) in inputs.iter().zip(0..) {
        sorted.add_input(input, number, &mut agents);
    }
    sorted.agents = agents.finish();
    sorted
}

fn known_ids(inputs: &[Input]) -> Ids<'_> {
    let mut ids = Ids::default();
    for observation in inputs.iter().flat_map(|input| &input.observations) {
        match &observation.fact {
            Fact::TaskEvent(event) => event.alloc.iter().for_each(|id| ids.allocs.add(id)),
            Fact::Mark(mark) => ids.allocs.add(&mark.alloc),
            Fact::Alloc(alloc) => {
                ids.allocs.add(&alloc.id);
                alloc.node_id.iter().for_each(|id| ids.nodes.add(id));
                alloc.state.deployment_id.iter().for_each(|id| ids.deployments.add(id));
            }
            Fact::Deployment(deployment) => ids.deployments.add(&deployment.id),
            Fact::Eval(eval) => ids.evals.add(&eval.id),
            Fact::Node(node) => ids.nodes.add(&node.id),
            Fact::Agent(fact) if let AgentFact::ClientStarted { node_id } = &**fact => ids.nodes.add(node_id),
            Fact::Deploy(step) => match &**step {
                DeployStep::PromoteRequested { deployment }
                | DeployStep::PromoteRefused { deployment: Some(deployment), .. }
                | DeployStep::Levant { step: LevantStep::DeploymentEnded { deployment, .. }, .. } => {
                    ids.deployments.add(deployment)
                }
                _ => {}
            },
            _ => {}
        }
    }
    ids.seal();
    ids
}

fn is_log_line(fact: &Fact) -> bool {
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
            for Observation { cite, time, fact, .. } in &input.observations {
                macro_rules! seen {
                    ($value:expr) => {
                        Seen { value: $value, time: *time, source: Source { input, cite }, agent: None }
                    };
                }
                match fact {
                    Fact::JobSpec(spec) => all.job_specs.push(seen!(spec)),
                    Fact::JobState(state) => all.job_states.push(seen!(state)),
                    Fact::Deployment(it) => {
                        all.deployments.entry(ids.deployments.keep(&it.id)).or_default().push(seen!(it))
                    }
                    Fact::Eval(it) => {
                        all.evals.entry(ids.evals.keep(&it.id)).or_insert_with(|| Vec::with_capacity(2)).push(seen!(it))
                    }
                    Fact::Node(it) => all.nodes.entry(ids.nodes.keep(&it.id)).or_default().push(seen!(it)),
                    Fact::Service(service) => all.services.push(seen!(service)),
                    _ => {}
                }
            }
        }
        all
    }
}

impl<'a> Sorted<'a> {
    fn add_input(&mut self, input: &'a Input, number: u32, agents: &mut Agents<'a>) {
        let log_time = |observation: &Observation| observation.time.filter(|_| is_log_line(&observation.fact));
        // A line without its time stays behind the last line that has one.
        let first_timed = input.observations.iter().position(|observation| log_time(observation).is_some());
        let mut last_timed = first_timed.unwrap_or(input.observations.len()) as u32;
        let mut unnamed: Option<(Channel, Text)> = None;
        for (observation, order) in input.observations.iter().zip(0_u32..) {
            let from_log = is_log_line(&observation.fact);
            let agent = from_log.then(|| agents.position(input, observation.host.as_deref()));
            let (time, source) = (observation.time, Source { input, cite: &observation.cite });
            if from_log && time.is_some() {
                last_timed = order;
            }
            let entry = Entry { input: number, order, log: agent.map(|agent| (agent, last_timed)) };
            macro_rules! seen {
                ($value:expr) => {
                    Seen { value: $value, time, source, agent }
                };
            }
            match &observation.fact {
                Fact::TaskEvent(event) => {
                    let key = match &event.alloc {
                        Some(id) => AllocKey::Named(self.ids.allocs.keep(id)),
                        None => {
                            unnamed.take_if(|(channel, _)| *channel != event.channel);
                            let block = unnamed.get_or_insert_with(|| (event.channel, observation.cite.excerpt()));
                            AllocKey::Unnamed(block.1.clone())
                        }
                    };
                    self.allocs.add(key, entry);
                }
                Fact::Mark(mark) => self.allocs.add(AllocKey::Named(self.ids.allocs.keep(&mark.alloc)), entry),
                Fact::Alloc(snapshot) => self.allocs.add(AllocKey::Named(self.ids.allocs.keep(&snapshot.id)), entry),
                Fact::Notice(notice) => self.notices.push(seen!(notice)),
                Fact::Deploy(step) => self.deploy_steps.push(seen!(step)),
                Fact::Agent(fact) if let AgentFact::ServerVersion { version, .. } = **fact => {
                    self.server_versions.push(version)
                }
                Fact::Agent(fact) if let AgentFact::VersionMention(version) = **fact => {
                    self.version_mentions.push(version)
                }
                Fact::Agent(fact) => {
                    // A banner belongs to the lines after it; a panic or a signal to those before.
                    let next_time = || {
                        input.observations[order as usize..]
                            .iter()
                            .take(64)
                            .filter(|later| later.host == observation.host)
                            .find_map(log_time)
                    };
                    let around = if matches!(**fact, AgentFact::Banner(_)) { next_time() } else { None };
                    agents.add(Seen {
                        time: around.or_else(|| input.observations.get(last_timed as usize)?.time),
                        ..seen!(&**fact)
                    });
                }
                Fact::Recording(entry) => self.recording_entries.push(seen!(entry)),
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
