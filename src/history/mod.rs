//! Merges the facts of all inputs into one account: jobs, deployments, nodes, agents, allocations and their tasks.
//! One deterministic pass, so the order of inputs and their duplication change nothing. Knows neither file formats
//! nor rules.

mod agent;
mod align;
mod alloc;
mod alloc_index;
pub(crate) mod availability;
mod changes;
mod clock_steps;
pub(crate) mod clocks;
mod clusters;
mod coverage;
mod dependencies;
mod deploy_tools;
mod deployment;
mod episodes;
mod event;
mod fate;
mod horizons;
mod ids;
mod job;
mod job_changes;
mod neighbours;
mod node;
mod pace;
mod recording;
mod run;
mod seen;
mod sort;
mod spec;
mod task;
mod work;

use nforensics_parsers::facts::{Action, EvalSnapshot, Notice, ServiceRegistration};
use nforensics_parsers::time::Time;
use nforensics_parsers::version::Version;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

pub(crate) use agent::{Agent, Release};
pub(crate) use alloc::{Alloc, Verdict};
pub(crate) use availability::{Outage, Wait};
pub(crate) use changes::{Change, Changed, Edit, is_stopped};
pub(crate) use clock_steps::{Continuity, StepBack};
pub(crate) use clusters::Clash;
pub(crate) use coverage::{Clock, Watched};
pub(crate) use dependencies::Dependency;
pub(crate) use deploy_tools::{LevantRun, RefusedPromote};
pub(crate) use deployment::Deployment;
pub(crate) use episodes::AllocRestart;
pub(crate) use event::{Event, Trigger};
pub(crate) use ids::Ambiguity;
pub(crate) use job::Job;
pub(crate) use job_changes::fields_between;
pub(crate) use neighbours::NeighbourLine;
pub(crate) use node::Node;
pub(crate) use pace::Lap;
pub(crate) use recording::Recording;
pub(crate) use run::Run;
pub(crate) use seen::{AgentAt, Seen, Source};
pub(crate) use spec::{Basis, Spec};
pub(crate) use task::Task;
pub(crate) use work::{BatchRun, WorkEnd};

use crate::evidence::Input;

pub(crate) struct History<'a> {
    pub inputs: &'a [Input],
    /// Oldest first.
    pub allocs: Vec<Alloc<'a>>,
    /// By namespace and id.
    pub jobs: Vec<Job<'a>>,
    /// Oldest first, as are the evaluations.
    pub deployments: Vec<Deployment<'a>>,
    pub evals: Vec<Eval<'a>>,
    /// Dry runs, and pastes of an evaluation without its id.
    pub nameless_evals: Vec<Seen<'a, EvalSnapshot>>,
    pub nodes: Vec<Node<'a>>,
    pub agents: Vec<Agent<'a>>,
    /// Of all agents, in time order.
    pub notices: Vec<Seen<'a, Notice>>,
    /// What other programs logged, in time order.
    pub neighbours: Vec<NeighbourLine<'a>>,
    /// In the order of their Raft indexes.
    pub services: Vec<Seen<'a, ServiceRegistration>>,
    /// Scalings, writes of variables and logged requests, in time order.
    actions: Vec<Seen<'a, Action>>,
    pub refused_promotes: Vec<RefusedPromote<'a>>,
    pub levant_runs: Vec<LevantRun<'a>>,
    pub recordings: Vec<Recording<'a>>,
    /// Prefixes that fit several ids, and so were joined to none.
    pub ambiguities: Vec<Ambiguity<'a>>,
    /// The release to assume for an agent that does not state its own.
    assumed_version: Option<Version>,
    server_versions: Vec<Version>,
    /// The one release that every client known runs, if there is one.
    common_client_version: Option<Version>,
    /// Raft indexes with the server's time of that write, in order.
    writes: Vec<(u64, Time)>,
    horizons: horizons::Horizons,
    ids: ids::Ids<'a>,
    alloc_at: FxHashMap<&'a str, usize>,
    deployment_at: FxHashMap<&'a str, usize>,
    eval_at: FxHashMap<&'a str, usize>,
    node_at: FxHashMap<&'a str, usize>,
    jobs_named: FxHashMap<&'a str, Vec<usize>>,
}

pub(crate) struct Eval<'a> {
    pub id: &'a str,
    /// Oldest first; never empty.
    pub revisions: Vec<Seen<'a, EvalSnapshot>>,
}

impl<'a> Eval<'a> {
    /// Oldest first.
    fn all(revisions: FxHashMap<&'a str, Vec<Seen<'a, EvalSnapshot>>>) -> Vec<Self> {
        let build =
            |(id, revisions)| Self { id, revisions: seen::by_index(revisions, |eval: &EvalSnapshot| eval.index) };
        let mut evals: Vec<_> = revisions.into_par_iter().map(build).collect();
        evals.sort_by_cached_key(|eval| (eval.latest().create_index, eval.id));
        evals
    }

    pub fn latest(&self) -> Seen<'a, EvalSnapshot> {
        self.revisions[self.revisions.len() - 1]
    }
}

impl<'a> History<'a> {
    /// `inputs` have had their clocks settled.
    pub fn build(inputs: &'a [Input], assumed_version: Option<Version>) -> Self {
        // Where every input was extracted with the same release given, it holds for all.
        let given = inputs.iter().map(|input| input.origin.as_ref()?.nomad_version);
        let assumed_version = agent::only(given).flatten().or(assumed_version);
        let mut sorted = sort::sort(inputs);
        let order_services = |services: &mut Vec<Seen<'a, ServiceRegistration>>| {
            services.sort_by_cached_key(|service| (service.index, &service.value.id, service.registered));
            services.dedup_by(|later, earlier| later.value == earlier.value);
        };
        let (mut allocs, (evals, (deployments, ()))) = rayon::join(
            || Alloc::all(sorted.allocs, &sorted.ids),
            || {
                rayon::join(
                    || Eval::all(sorted.objects.evals),
                    || (Deployment::all(sorted.objects.deployments), order_services(&mut sorted.objects.services)),
                )
            },
        );
        let mut nodes: Vec<_> =
            sorted.objects.nodes.into_iter().map(|(id, revisions)| Node::build(id, revisions)).collect();
        nodes.sort_by_key(|node| node.id);

        let recordings = Recording::all(&sorted.recording_entries, inputs);
        recordings.iter().for_each(|recording| recording.name_agents(&mut sorted.agents));

        let horizons = horizons::Horizons::of(inputs, &sorted.agents, &recordings);
        let of_allocs = allocs.iter_mut().map(|alloc| std::mem::take(&mut alloc.for_linking.writes)).collect();
        let revisions_of_evals: Vec<_> =
            evals.iter().flat_map(|eval| &eval.revisions).map(|eval| (eval.value, eval.time)).collect();
        let mut history = Self {
            inputs,
            alloc_at: positions(allocs.iter().map(|alloc| alloc.id)),
            deployment_at: positions(deployments.iter().map(|deployment| Some(deployment.id))),
            eval_at: positions(evals.iter().map(|eval| Some(eval.id))),
            node_at: positions(nodes.iter().map(|node| Some(node.id))),
            jobs_named: FxHashMap::default(),
            writes: Vec::new(),
            horizons,
            recordings,
            refused_promotes: deploy_tools::refused_promotes(&sorted.deploy_steps, &sorted.ids),
            levant_runs: deploy_tools::levant_runs(&sorted.deploy_steps),
            ambiguities: sorted.ids.ambiguities(),
            actions: seen::in_time_order(sorted.actions),
            notices: seen::in_time_order(sorted.notices),
            neighbours: neighbours::in_time_order(sorted.neighbours),
            services: sorted.objects.services,
            nameless_evals: sorted.objects.nameless_evals,
            assumed_version: assumed_version.or_else(|| agent::only(sorted.version_mentions.into_iter())),
            server_versions: sorted.server_versions,
            common_client_version: None,
            agents: sorted.agents,
            ids: sorted.ids,
            jobs: Vec::new(),
            allocs,
            deployments,
            evals,
            nodes,
        };
        let link = || {
            history.link_agents();
            history.gather_jobs(sorted.objects.job_specs, sorted.objects.job_states);
            history.link_deployments();
            history.link_replacements();
            history.bind_specs();
            history.attach_task_logs();
            history.find_alloc_restarts();
            history.link_neighbours();
        };
        let ((), writes) = rayon::join(link, || writes(inputs, of_allocs, revisions_of_evals));
        history.writes = writes;
        history.find_removed_allocs();
        history
    }

    pub fn alloc(&self, id: &str) -> Option<&Alloc<'a>> {
        self.alloc_at.get(self.ids.allocs.resolve(id)).map(|at| &self.allocs[*at])
    }

    pub fn deployment(&self, id: &str) -> Option<&Deployment<'a>> {
        self.deployment_at.get(self.ids.deployments.resolve(id)).map(|at| &self.deployments[*at])
    }

    pub fn eval(&self, id: &str) -> Option<&Eval<'a>> {
        self.eval_at.get(self.ids.evals.resolve(id)).map(|at| &self.evals[*at])
    }

    pub fn node(&self, id: &str) -> Option<&Node<'a>> {
        self.node_at.get(self.ids.nodes.resolve(id)).map(|at| &self.nodes[*at])
    }

    /// The allocations at these positions, as jobs, deployments and nodes list them.
    pub fn allocs_at<'h>(&'h self, positions: &'h [usize]) -> impl Iterator<Item = &'h Alloc<'a>> + Clone {
        positions.iter().map(|at| &self.allocs[*at])
    }

    /// The server's time of the last known write up to this Raft index: the write at that index was no earlier.
    pub fn time_at_index(&self, index: u64) -> Option<Time> {
        self.writes[..self.writes.partition_point(|(known, _)| *known <= index)].last().map(|(_, time)| *time)
    }

    /// The server's time of the first known write from this Raft index on: the write at that index was no later.
    pub fn time_from_index(&self, index: u64) -> Option<Time> {
        let next = self.writes.get(self.writes.partition_point(|(known, _)| *known < index));
        // A bundle gives the time of the last write without its index, which may be a lower one.
        next.filter(|(known, _)| *known != u64::MAX).map(|(_, time)| *time)
    }
}

fn positions<'a>(ids: impl ExactSizeIterator<Item = Option<&'a str>>) -> FxHashMap<&'a str, usize> {
    let mut positions = FxHashMap::with_capacity_and_hasher(ids.len(), Default::default());
    positions.extend(ids.enumerate().filter_map(|(at, id)| Some((id?, at))));
    positions
}

fn writes(
    inputs: &[Input],
    of_allocs: Vec<Vec<(u64, Time)>>,
    evals: Vec<(&EvalSnapshot, Option<Time>)>,
) -> Vec<(u64, Time)> {
    let mut writes = Vec::with_capacity(of_allocs.iter().map(Vec::len).sum::<usize>() + evals.len());
    let of_evals = evals.into_iter().map(|(eval, time)| eval.index.zip(time));
    let before_cut = inputs.iter().map(|input| Some((u64::MAX, input.cut.as_ref()?.last_write?)));
    writes.extend(of_allocs.into_iter().flatten().chain(of_evals.chain(before_cut).flatten()));
    writes.sort_unstable();
    // One write changes many objects.
    writes.dedup();
    writes.shrink_to_fit();
    // Some writes leave an object's time as it was, so a later index is never given an earlier time.
    for at in 1..writes.len() {
        writes[at].1 = writes[at].1.max(writes[at - 1].1);
    }
    writes
}
