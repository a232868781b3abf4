//! What a rule found, with its proof.

use nforensics_parsers::facts::Setting;
use nforensics_parsers::time::{Nanos, Time};

use super::shared::{LONG_ERROR, gist};
use crate::history::{Alloc, Deployment, Event, History, Job, Node, Release, Source, Spec, Task};
use crate::model::Severity;

/// What a finding is about. A rule reports each subject once.
#[derive(Clone, Copy, Default)]
pub(crate) struct Subject<'h> {
    pub namespace: Option<&'h str>,
    pub job: Option<&'h str>,
    pub job_version: Option<u64>,
    pub group: Option<&'h str>,
    pub alloc: Option<&'h Alloc<'h>>,
    pub task: Option<&'h str>,
    pub deployment_id: Option<&'h str>,
    pub node_id: Option<&'h str>,
    /// The node's name, or the name of an agent that is not known as a node.
    pub node_name: Option<&'h str>,
}

impl<'h> Subject<'h> {
    pub fn alloc(alloc: &'h Alloc<'h>) -> Self {
        let Alloc { namespace, job_id: job, job_version, group, node_id, node_name, .. } = *alloc;
        Self { namespace, job, job_version, group, alloc: Some(alloc), node_id, node_name, ..Self::default() }
    }

    pub fn task(alloc: &'h Alloc<'h>, task: &Task<'h>) -> Self {
        Self { task: task.name, ..Self::alloc(alloc) }
    }

    pub fn deployment(deployment: &Deployment<'h>) -> Self {
        let Deployment { id, namespace, job_id: job, job_version, .. } = *deployment;
        Self { namespace, job, job_version, deployment_id: Some(id), ..Self::default() }
    }

    /// A deployment that may be known only by its id.
    pub fn deployment_called(history: &History<'h>, id: Option<&'h str>) -> Self {
        id.and_then(|id| history.deployment(id)).map_or(Self { deployment_id: id, ..Self::default() }, Self::deployment)
    }

    pub fn job(job: &Job<'h>) -> Self {
        Self { namespace: job.namespace, job: Some(job.id), ..Self::default() }
    }

    pub fn node(node: &Node<'h>) -> Self {
        Self { node_id: Some(node.id), node_name: node.name, ..Self::default() }
    }
}

/// One line of a proof.
#[derive(Clone)]
pub(crate) struct Step<'h> {
    pub time: Option<Time>,
    pub task: Option<&'h str>,
    /// The type of the task event, if it is one.
    pub event: Option<&'h str>,
    /// What this line shows.
    pub note: String,
    /// Never empty.
    pub sources: Vec<Source<'h>>,
}

#[derive(Clone)]
pub(crate) struct Finding<'h> {
    pub severity: Severity,
    pub subject: Subject<'h>,
    /// What happened: one sentence, without a full stop.
    pub message: String,
    /// When it happened, and for a state that lasted, when it ended.
    pub time: Option<Time>,
    pub until: Option<Time>,
    /// The state still held when the evidence ends.
    pub ongoing: bool,
    /// Why it matters here: whole sentences.
    pub impact: String,
    /// What to do: starts in lower case, and may end in a command.
    pub advice: String,
    /// The steps that were inferred, as clauses. With any, the finding is likely and not proven.
    pub doubts: Vec<&'static str>,
    pub steps: Vec<Step<'h>>,
    /// Tells apart findings of one rule, job and task, in incidents and in baselines. Short, and the same in every run
    /// and from every source: `exit 3`.
    pub cause: String,
    /// The same, but no part of the fingerprint, because it names a node or the like.
    pub episode: String,
    /// Named traits that the conditions of upstream bugs test.
    pub signs: Vec<(&'static str, String)>,
    /// Of the agent whose behaviour this is.
    pub release: Release,
    /// Allocations that it concerns besides its subject.
    pub allocs: Vec<&'h Alloc<'h>>,
    /// It rests on comparing the clocks of two machines.
    pub compares_clocks: bool,
    /// The other times that it happened to this subject.
    pub also_at: Vec<Option<Time>>,
    /// For a loop, how often it went round after the first time.
    pub repeats: usize,
    /// It says that its subject failed for good, so no fallback rule has to.
    pub reports_failure: bool,
    /// A wait that did not happen: the setting, when it should have begun, and its length.
    pub skipped_delay: Option<(&'static str, Time, Nanos)>,
}

impl<'h> Finding<'h> {
    /// The allocations that it is about, its subject first.
    pub fn concerned(&self) -> impl Iterator<Item = &'h Alloc<'h>> + Clone {
        self.subject.alloc.iter().chain(&self.allocs).copied()
    }

    pub fn new(severity: Severity, subject: Subject<'h>, message: impl Into<String>) -> Self {
        Self {
            severity,
            subject,
            message: message.into(),
            time: None,
            until: None,
            ongoing: false,
            impact: String::new(),
            advice: String::new(),
            doubts: Vec::from_iter(
                subject
                    .alloc
                    .filter(|alloc| alloc.has_placeholder_id())
                    .map(|_| "the redacted id may stand for several allocations"),
            ),
            steps: Vec::new(),
            cause: String::new(),
            episode: String::new(),
            signs: Vec::new(),
            release: Release::default(),
            allocs: Vec::new(),
            compares_clocks: false,
            also_at: Vec::new(),
            repeats: 0,
            reports_failure: false,
            skipped_delay: None,
        }
    }

    /// With a headline that starts with the subject's job, if that is known.
    pub fn in_job(severity: Severity, subject: Subject<'h>, message: impl AsRef<str>) -> Self {
        let job = subject.job.map_or_else(String::new, |job| format!("job {job}: "));
        Self::new(severity, subject, job + message.as_ref())
    }

    pub fn at(self, time: Option<Time>) -> Self {
        Self { time, ..self }
    }

    /// Dates it, and takes the release that the subject's client ran at that time.
    pub fn on_client(self, history: &History<'_>, time: Option<Time>) -> Self {
        let release = self
            .subject
            .alloc
            .map_or_else(|| history.any_client_release(), |alloc| history.client_release(alloc, time));
        Self { time, release, ..self }
    }

    /// Dates it, and takes the release that the servers ran at that time.
    pub fn on_servers(self, history: &History<'_>, time: Option<Time>) -> Self {
        Self { time, release: history.server_release(time), ..self }
    }

    /// For a state that lasted: its end, or `None` if it goes on.
    pub fn lasting_until(self, until: Option<Time>) -> Self {
        Self { until, ongoing: until.is_none(), ..self }
    }

    /// For a series: the time of its last member.
    pub fn last_seen(self, until: Option<Time>) -> Self {
        Self { until, ..self }
    }

    pub fn reporting_failure(self, reports_failure: bool) -> Self {
        Self { reports_failure, ..self }
    }

    /// For a wait that did not happen, so that a picture can show the time that it should have taken.
    pub fn instead_of_waiting(self, setting: &'static str, from: Option<Time>, length: Nanos) -> Self {
        Self { skipped_delay: from.map(|from| (setting, from, length)), ..self }
    }

    /// For a loop: how often it happened, so that a baseline can tell a short one from a long one.
    pub fn times(self, times: usize) -> Self {
        Self { repeats: times.saturating_sub(1), ..self }
    }

    pub fn impact(self, impact: impl Into<String>) -> Self {
        Self { impact: impact.into(), ..self }
    }

    pub fn advice(self, advice: impl Into<String>) -> Self {
        Self { advice: advice.into(), ..self }
    }

    pub fn cause(self, cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), ..self }
    }

    pub fn episode(self, episode: impl Into<String>) -> Self {
        Self { episode: episode.into(), ..self }
    }

    pub fn doubt(mut self, doubt: impl Into<Option<&'static str>>) -> Self {
        let new = doubt.into().filter(|doubt| !self.doubts.contains(doubt));
        self.doubts.extend(new);
        self
    }

    pub fn doubt_if(self, is_inferred: bool, doubt: &'static str) -> Self {
        self.doubt(is_inferred.then_some(doubt))
    }

    pub fn sign(mut self, name: &'static str, value: impl ToString) -> Self {
        self.signs.push((name, value.to_string()));
        self
    }

    pub fn concerning(mut self, allocs: impl IntoIterator<Item = &'h Alloc<'h>>) -> Self {
        self.allocs.extend(allocs);
        self
    }

    pub fn comparing_clocks(self, compares_clocks: bool) -> Self {
        Self { compares_clocks, ..self }
    }

    /// Cites a task event in every input that shows it, with Nomad's own message.
    pub fn event(self, task: &Task<'h>, event: &'h Event<'h>) -> Self {
        self.event_noted(task, event, event.message)
    }

    pub fn events(self, task: &Task<'h>, events: impl IntoIterator<Item = &'h Event<'h>>) -> Self {
        events.into_iter().fold(self, |finding, event| finding.event(task, event))
    }

    /// Puts the steps so far in time order.
    pub fn in_time_order(mut self) -> Self {
        self.steps.sort_by_key(|step| step.time);
        self
    }

    /// Cites a task event with a note on what it shows. Nomad's message stands in for an empty note.
    pub fn event_noted(
        mut self,
        task: &Task<'h>,
        event: impl Into<Option<&'h Event<'h>>>,
        note: impl Into<String>,
    ) -> Self {
        let Some(event) = event.into() else { return self };
        let note = Some(note.into()).filter(|note| !note.is_empty()).unwrap_or_else(|| event.message.into());
        self.steps.push(Step {
            time: event.time,
            task: task.name,
            event: Some(event.kind.word()),
            note: readable(note),
            sources: event.sources.to_vec(),
        });
        self
    }

    /// Cites records that are not task events.
    pub fn record(
        mut self,
        time: Option<Time>,
        sources: impl IntoIterator<Item = Source<'h>>,
        note: impl Into<String>,
    ) -> Self {
        let sources: Vec<_> = sources.into_iter().collect();
        self.steps.extend((!sources.is_empty()).then(|| Step {
            time,
            task: None,
            event: None,
            note: readable(note.into()),
            sources,
        }));
        self
    }

    /// Cites a job setting, unless it is a default, and takes on any doubt that the settings are the allocation's.
    pub fn setting<T>(self, spec: &Spec<'h>, setting: &'h Setting<T>, note: impl Into<String>) -> Self {
        self.record(None, setting.cite.as_ref().map(|cite| spec.job.at(cite)), note).doubt(spec.doubt())
    }

    /// Cites what gives a task its place in the lifecycle: the job, or the allocation itself.
    pub fn role(self, alloc: &'h Alloc<'h>, task: &Task<'h>) -> Self {
        let note = format!("{} is a {} task", task.label(), task.role.map_or("main", |role| role.word()));
        let in_job = alloc.spec().and_then(|spec| Some((spec, &spec.task(task)?.role)));
        match (in_job, task.state.filter(|state| state.role.is_some())) {
            (Some((spec, role)), Some(_)) => self.record(None, role.cite.as_ref().map(|cite| spec.job.at(cite)), note),
            (Some((spec, role)), None) => self.setting(&spec, role, note),
            (None, state) => self.record(None, state.map(|state| state.source), note),
        }
    }
}

/// A note is often one of Nomad's errors, which must not lose its end.
fn readable(note: String) -> String {
    if note.len() > LONG_ERROR { gist(&note) } else { note }
}
