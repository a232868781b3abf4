//! The subjects that a slice holds, each of them whole.

use std::collections::BTreeSet;
use std::ops::Bound;

use nforensics_parsers::facts::{Action, DeployStep, Fact, Needed, Observation, Request};
use nforensics_parsers::time::{MINUTE, Nanos, Time};

use crate::analysis::Case;
use crate::diagnosis::Found;
use crate::evidence::Input;
use crate::history::{Alloc, History, Job};
use crate::model::Problem;
use crate::rules::{Finding, Subject};
use nforensics_parsers::facts::launcher_id;

/// How long before and after its subjects an agent's warnings are kept.
const MARGIN: Nanos = 5 * MINUTE;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Width {
    /// The allocations concerned and their neighbours, with their jobs and nodes.
    Allocation,
    /// Also the other allocations of those jobs that pass the filters.
    Siblings,
    /// Also all other allocations of those jobs, and all the warnings of their agents.
    Job,
    /// Also the node to blame, and the other jobs that the same problems hurt.
    Problem,
    /// Also the other allocations on those nodes.
    Node,
    Everything,
}

impl Width {
    pub const ALL: [Self; 6] =
        [Self::Allocation, Self::Siblings, Self::Job, Self::Problem, Self::Node, Self::Everything];
}

/// Ids, any of which may be a prefix.
#[derive(Default, PartialEq)]
struct Ids<'h>(BTreeSet<&'h str>);

impl Ids<'_> {
    fn has(&self, id: &str) -> bool {
        let mut from_it = self.0.range::<str, _>((Bound::Included(id), Bound::Unbounded));
        !id.is_empty() && from_it.next().is_some_and(|known| known.starts_with(id))
            || id.get(..8).is_some_and(|prefix| self.0.contains(prefix))
    }
}

#[derive(Default, PartialEq)]
pub(super) struct Selection<'h> {
    everything: bool,
    allocs: Ids<'h>,
    nodes: Ids<'h>,
    deployments: Ids<'h>,
    /// Each job's id and namespace.
    jobs: BTreeSet<(&'h str, Option<&'h str>)>,
    /// The paths of the inputs whose agents' warnings matter.
    logs: BTreeSet<&'h str>,
    /// The paths, or their starts, that the jobs' templates read; `None` if they may read any.
    variables: Option<BTreeSet<&'h str>>,
    from: Option<Time>,
    to: Option<Time>,
}

impl<'h> Selection<'h> {
    pub fn new<'f>(
        case: &Case<'h>,
        found: impl Iterator<Item = &'f Found<'h>> + Clone,
        problems: &[Problem],
        width: Width,
    ) -> Self
    where
        'h: 'f,
    {
        let (history, filter) = (case.history, case.filter);
        let mut selection = Self { everything: width == Width::Everything, ..Self::default() };
        let shown = history.allocs.iter().filter(|alloc| filter.is_set() && filter.shows_alloc(alloc));
        let mut allocs: Vec<&Alloc<'_>> = shown.collect();
        selection.add_filtered(case);
        for (of, finding) in found.clone() {
            selection.add(history, &finding.subject);
            allocs.extend(finding.concerned());
            let deployment = finding.subject.deployment_id.and_then(|id| history.deployment(id));
            allocs.extend(deployment.into_iter().flat_map(|deployment| history.allocs_at(&deployment.allocs)));
            let sources = finding.steps.iter().flat_map(|step| &step.sources);
            let sources = sources.chain(of.causes.iter().map(|cause| &cause.record.source));
            selection.logs.extend(sources.map(|source| &*source.input.path));
        }
        if width < Width::Job {
            selection.bound_in_time(case, found.map(|(_, finding)| finding), &allocs);
        }
        let neighbours = allocs.iter().flat_map(|alloc| [alloc.replaces, alloc.replaced_by]).flatten();
        let neighbours: Vec<_> = neighbours.filter_map(|id| history.alloc(id)).collect();
        allocs.iter().chain(&neighbours).for_each(|alloc| selection.add(history, &Subject::alloc(alloc)));
        if width >= Width::Problem {
            selection.add_problems(history, problems);
        }
        selection.widen(case, width);
        let agents = history.agents.iter().filter(|agent| {
            agent.is_server()
                || agent.node_id.is_some_and(|node| selection.nodes.has(node))
                || filter.is_set() && !filter.names_subjects()
        });
        let logs: Vec<_> = agents.flat_map(|agent| &agent.inputs).map(|input| &*input.path).collect();
        selection.logs.extend(logs);
        selection.variables = selection.variables_read(history).filter(|_| width < Width::Job);
        selection
    }

    fn variables_read(&self, history: &History<'h>) -> Option<BTreeSet<&'h str>> {
        let is_chosen = |job: &Job<'_>| self.has_job(job.id, job.namespace);
        let mut jobs = history.jobs.iter().filter(|job| is_chosen(job)).peekable();
        let are_known = jobs.peek().is_some() && jobs.all(|job| job.newest_spec().is_some());
        let read = history.dependencies().into_iter();
        let read = read.filter(|read| read.kind == Needed::Variable && is_chosen(&history.jobs[read.job]));
        are_known.then(|| read.map(|read| read.name).collect())
    }

    /// A job or a node that the filter names need have no allocation.
    fn add_filtered(&mut self, case: &Case<'h>) {
        let (history, filter) = (case.history, case.filter);
        let subjects = history.jobs.iter().map(Subject::job).chain(history.nodes.iter().map(Subject::node));
        let is_by_name = !filter.jobs.is_empty() || filter.node.is_some() || filter.namespace.is_some();
        subjects.filter(|subject| is_by_name && filter.names(subject)).for_each(|subject| self.add(history, &subject));
    }

    fn add_problems(&mut self, history: &'h History<'h>, problems: &[Problem]) {
        let causes = || problems.iter().filter_map(|problem| problem.cause.as_ref());
        let jobs =
            problems.iter().flat_map(|problem| &problem.jobs).chain(causes().filter_map(|cause| cause.job.as_ref()));
        let jobs = BTreeSet::from_iter(jobs.map(String::as_str));
        let jobs = history.jobs.iter().filter(|job| jobs.contains(launcher_id(job.id))).map(Subject::job);
        let nodes = causes().filter_map(|cause| history.node(cause.node_id.as_deref()?)).map(Subject::node);
        jobs.chain(nodes).for_each(|subject| self.add(history, &subject));
    }

    fn add(&mut self, history: &'h History<'h>, subject: &Subject<'h>) {
        let job = subject.alloc.and_then(|alloc| alloc.job).map(|at| &history.jobs[at]);
        if let Some((id, namespace)) =
            job.map(|job| (job.id, job.namespace)).or(subject.job.map(|id| (id, subject.namespace)))
        {
            self.jobs.extend([(id, namespace), (launcher_id(id), namespace)]);
        }
        self.allocs.0.extend(subject.alloc.and_then(|alloc| alloc.id));
        self.nodes.0.extend(subject.node_id);
        self.deployments.0.extend(subject.deployment_id.or(subject.alloc.and_then(|alloc| alloc.deployment_id)));
        let agent = subject.alloc.and_then(|alloc| alloc.agent).map(|at| &history.agents[at]);
        self.logs.extend(agent.iter().flat_map(|agent| &agent.inputs).map(|input| &*input.path));
    }

    fn bound_in_time<'f>(
        &mut self,
        case: &Case<'h>,
        findings: impl Iterator<Item = &'f Finding<'h>>,
        allocs: &[&Alloc<'_>],
    ) where
        'h: 'f,
    {
        let filter = case.filter;
        let of_findings = findings.map(|finding| {
            let last = finding.also_at.iter().copied().chain([finding.until, finding.time]).max().flatten();
            (finding.time, last.filter(|_| !finding.ongoing))
        });
        let of_allocs = allocs.iter().map(|alloc| {
            let has_ended = alloc.client_status().is_some_and(|status| status.is_terminal());
            (alloc.first_time(), alloc.last_time().filter(|_| has_ended || !filter.is_set()))
        });
        let window = (filter.since.is_some() || filter.until.is_some()).then_some((filter.since, filter.until));
        let spans: Vec<_> = of_findings.chain(of_allocs.filter(|_| window.is_none())).chain(window).collect();
        self.from = spans.iter().map(|(from, _)| *from).min().flatten();
        self.to = spans.iter().map(|(_, to)| *to).collect::<Option<Vec<_>>>().and_then(|ends| ends.into_iter().max());
    }

    fn widen(&mut self, case: &Case<'h>, width: Width) {
        let history = case.history;
        let is_of_job = |alloc: &Alloc<'_>| {
            (width >= Width::Job || width == Width::Siblings && case.filter.shows_alloc(alloc))
                && alloc.job_id.is_some_and(|id| self.has_job(launcher_id(id), alloc.namespace))
        };
        let is_on_node = |alloc: &Alloc<'_>| {
            let in_log = |at: usize| history.agents[at].inputs.iter().any(|input| self.logs.contains(&*input.path));
            width >= Width::Node && alloc.node_id.map_or(alloc.agent.is_some_and(in_log), |node| self.nodes.has(node))
        };
        let allocs = history.allocs.iter().filter(|alloc| is_of_job(alloc) || is_on_node(alloc));
        let jobs =
            history.jobs.iter().filter(|job| width >= Width::Job && self.has_job(launcher_id(job.id), job.namespace));
        let subjects: Vec<_> = allocs.map(Subject::alloc).chain(jobs.map(Subject::job)).collect();
        subjects.iter().for_each(|subject| self.add(history, subject));
    }

    pub fn has_any_job(&self) -> bool {
        !self.jobs.is_empty()
    }

    pub fn has_jobs_beside(&self, narrower: &Self) -> bool {
        self.everything || !self.jobs.is_subset(&narrower.jobs)
    }

    pub fn has_alloc(&self, id: &str) -> bool {
        self.everything || self.allocs.has(id)
    }

    pub fn has_node(&self, id: &str) -> bool {
        self.everything || self.nodes.has(id)
    }

    pub fn has_job(&self, id: &str, namespace: Option<&str>) -> bool {
        let jobs: &BTreeSet<(&str, Option<&str>)> = &self.jobs;
        let mut namesakes = jobs.range((id, None)..).take_while(|(known, _)| *known == id);
        self.everything || namesakes.any(|(_, known)| known.zip(namespace).is_none_or(|(a, b)| a == b))
    }

    /// Whether the fact's subject is chosen; `None` if it has no subject.
    pub fn has_subject_of(&self, fact: &Fact) -> Option<bool> {
        Some(match fact {
            Fact::TaskEvent(event) => self.has_alloc(event.alloc.as_deref()?),
            Fact::Mark(mark) => self.has_alloc(&mark.alloc),
            Fact::Alloc(alloc) => self.has_alloc(&alloc.id),
            Fact::Service(service) => self.has_alloc(&service.alloc),
            Fact::Notice(notice) => self.has_alloc(notice.field("alloc_id")?),
            Fact::JobSpec(job) => self.has_job(&job.id, job.namespace.as_deref()),
            Fact::JobState(job) => self.has_job(&job.id, job.namespace.as_deref()),
            Fact::Eval(eval) => self.has_job(eval.job.as_deref()?, eval.namespace.as_deref()),
            Fact::Deployment(deployment) => {
                self.deployments.has(&deployment.id)
                    || self.has_job(deployment.job.as_deref()?, deployment.namespace.as_deref())
            }
            Fact::Node(node) => self.has_node(&node.id),
            Fact::Action(action) => match &**action {
                Action::Scaled(scaling) => self.has_job(&scaling.job, scaling.namespace.as_deref()),
                Action::Requested { request: Request::Drain(node), .. } => self.has_node(node),
                Action::VariableWritten { path, .. }
                | Action::Requested { request: Request::WriteVariable { path, .. }, .. } => {
                    self.variables.as_ref()?.iter().any(|read| path.starts_with(read))
                }
                Action::Requested { request, .. } => self.has_alloc(request.alloc()?),
            },
            Fact::Deploy(step) if let DeployStep::Levant { job, .. } = &**step => self.has_job(job.as_deref()?, None),
            _ => return None,
        })
    }

    /// Whether a record that says these things is kept, from the input at `path`.
    pub fn wants(&self, facts: &[Observation], path: &str) -> bool {
        facts.iter().any(|observation| {
            self.has_subject_of(&observation.fact).unwrap_or_else(|| match observation.fact {
                Fact::Notice(_) | Fact::Neighbour(_) => {
                    self.everything || self.logs.contains(path) && self.is_near(observation.time)
                }
                Fact::Action(_) => self.everything || self.is_near(observation.time),
                Fact::Heartbeat => false,
                _ => true,
            })
        })
    }

    fn is_near(&self, time: Option<Time>) -> bool {
        !self.from.zip(time).is_some_and(|(from, time)| time.plus(MARGIN).surely_before(from))
            && !self.to.zip(time).is_some_and(|(to, time)| to.plus(MARGIN).surely_before(time))
    }

    /// Another client's log is left out altogether, banner and all.
    pub fn wants_input(&self, input: &Input) -> bool {
        let is_wanted = |observation: &Observation| match &observation.fact {
            Fact::Agent(_) if input.tally.has_client_log => false,
            _ => self.wants(std::slice::from_ref(observation), &input.path),
        };
        let has_records = input.tally.records() > 0 || !input.observations.is_empty();
        input.tally.empty_list
            || has_records
                && (self.everything || self.logs.contains(&*input.path) || input.observations.iter().any(is_wanted))
    }
}
