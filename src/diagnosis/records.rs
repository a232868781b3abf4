//! The records that may name a cause: warnings and errors, events that report a failure, failed placements, and the
//! last words of a task that crashed.

mod cni;

use std::borrow::Cow;
use std::cmp::Reverse;

use nforensics_parsers::facts::{AgentFact, EventKind, KnownEvent, Level, Notice, PlacementFailure, Scrap, Text};
use nforensics_parsers::gather::clip;
use nforensics_parsers::time::Time;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use self::cni::waiting;
use crate::catalog::chain::on_one_line;
use crate::catalog::{Candidate, NOMAD, Origin};
use crate::history::{Agent, AgentAt, Alloc, Event, History, NeighbourLine, Node, Run, Seen, Source, Task, Trigger};
use crate::rules::Subject;

/// Fields whose values differ from line to line and say nothing about a cause.
const ID_KEYS: [&str; 6] = ["alloc_id", "eval_id", "worker_id", "task_id", "container_id", "timestamp"];

#[derive(Clone)]
pub(crate) struct Record<'h> {
    pub origin: Origin,
    pub program: &'h str,
    /// The type of a task event, or a logger's name.
    pub kind: &'h str,
    said: Said<'h>,
    pub time: Option<Time>,
    pub source: Source<'h>,
    /// The same event in other inputs.
    copies: &'h [Source<'h>],
    pub subject: Subject<'h>,
    /// The position of the agent that logged it, or that ran its task.
    pub agent: Option<usize>,
    pub weight: Weight,
    /// What other evidence adds to a line. Rows match it too, and a finding names it as inferred.
    pub context: Option<&'static str>,
}

#[derive(Clone)]
enum Said<'h> {
    Line(&'h Notice),
    Text(Cow<'h, str>),
}

/// What a record can be. Ordered, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Weight {
    /// It passed, or a rule judges it. It explains only a finding that cites it.
    Cited,
    /// It explains any failure of its task, and is no finding by itself.
    Explaining,
    /// It can be a finding by itself.
    Alarming,
}

impl<'h> Record<'h> {
    fn of_text(origin: Origin, text: impl Into<Cow<'h, str>>, time: Option<Time>, source: Source<'h>) -> Self {
        Self {
            origin,
            program: NOMAD,
            kind: "",
            said: Said::Text(text.into()),
            time,
            source,
            copies: &[],
            subject: Subject::default(),
            agent: None,
            weight: Weight::Cited,
            context: None,
        }
    }

    fn of_line(line: &Seen<'h, Notice>) -> Self {
        let notice = line.value;
        Self {
            kind: &notice.logger,
            said: Said::Line(notice),
            // A rule judges that, and knows a driver that is only not installed.
            weight: if notice.message == "driver health state has changed" { Weight::Cited } else { Weight::Alarming },
            ..Self::of_text(Origin::Log, "", line.time, line.source)
        }
    }

    pub fn line(&self) -> Option<&'h Notice> {
        if let Said::Line(notice) = self.said { Some(notice) } else { None }
    }

    pub fn field(&self, key: &str) -> Option<&'h str> {
        self.line()?.field(key)
    }

    pub fn sources(&self) -> impl Iterator<Item = Source<'h>> + use<'h> {
        std::iter::once(self.source).chain(self.copies.iter().copied())
    }

    /// With the like lines before it that were counted and not kept.
    pub fn count(&self) -> u64 {
        self.line().map_or(0, |line| line.dropped_before).saturating_add(1)
    }

    pub fn stops_start(&self) -> bool {
        let is_fatal = |line: &Notice| clip(&line.message, 20).eq_ignore_ascii_case("error starting agent");
        self.line().is_some_and(|line| line.scrap() == Some(Scrap::Startup) || is_fatal(line))
    }

    /// The fault is not that of the machine that shows it: a command printed it, or an agent logged it of a caller.
    pub fn is_of_elsewhere(&self) -> bool {
        self.origin == Origin::Scrap && !self.stops_start() || self.field("remote_addr").is_some()
    }

    /// A line of level WARN or above, or one that lost its level and reads like one.
    pub fn is_warning(&self) -> bool {
        self.line().is_some_and(|line| line.level.is_none_or(|level| level >= Level::Warn))
    }

    /// Whether it says that something failed, so that its words are worth a guess.
    pub fn reports_failure(&self) -> bool {
        use KnownEvent::*;
        match self.origin {
            Origin::Event => matches!(
                KnownEvent::parse(self.kind),
                Some(
                    DriverFailure
                        | FailedArtifactDownload
                        | FailedValidation
                        | SetupFailure
                        | TaskHookFailed
                        | FailedRestoringTask
                        | Killing
                        | Terminated
                )
            ),
            Origin::Log => self.is_warning(),
            Origin::Stderr | Origin::Placement | Origin::Scrap => true,
        }
    }

    /// What rows are matched against.
    pub fn text(&self) -> String {
        let line = match &self.said {
            Said::Text(text) => return on_one_line(text),
            Said::Line(line) => line,
        };
        let mut text = String::with_capacity(256);
        if self.origin == Origin::Log && !line.logger.is_empty() {
            text.extend([&*line.logger, ": "]);
        }
        text.extend([&*line.message, if line.fields.is_empty() { "" } else { ":" }]);
        for (key, value) in &line.fields {
            text.extend([" ", &**key, "=", if ID_KEYS.contains(&&**key) { "" } else { &**value }]);
        }
        text.extend(self.context.into_iter().flat_map(|context| [" ", context]));
        if text.contains(['\n', '\t']) || text.contains("  ") { on_one_line(&text) } else { text }
    }

    pub fn candidate<'t>(&'t self, text: &'t str) -> Candidate<'t> {
        Candidate { origin: self.origin, program: self.program, kind: self.kind, text }
    }

    /// What a reader needs of it. Of a line that is its message, its errors, and any other field with `fragment`.
    pub fn words(&self, fragment: &str) -> String {
        let Some(line) = self.line() else { return self.text() };
        let mut words = Vec::from_iter(std::iter::once(&*line.message).chain(line.errors())).join(": ");
        if !on_one_line(&words).to_ascii_lowercase().contains(&fragment.to_ascii_lowercase()) {
            let pairs = line.fields.iter().map(|(key, value)| format!(" {key}={value}"));
            words.extend(pairs.filter(|pair| pair.contains(fragment)));
        }
        on_one_line(&words)
    }

    /// What it is, for the proof of a finding.
    pub fn note(&self) -> &str {
        match &self.said {
            Said::Line(line) => line.message.lines().next().unwrap_or(""),
            Said::Text(text) => text,
        }
    }

    /// The secret, key or service of a template that this line is about.
    pub fn dependency(&self) -> Option<&'h str> {
        let rest = self.line()?.message.strip_prefix("(view) ")?;
        Some(&rest[..=rest.find(')')?])
    }
}

pub(crate) fn all<'h>(history: &'h History<'h>) -> impl ParallelIterator<Item = Record<'h>> {
    let of_allocs = history.allocs.par_iter().flat_map_iter(of_alloc);
    let hosts = hosts(history);
    let of_lines = history.notices.par_iter().map(move |line| of_notice(history, &hosts, line));
    let of_neighbours = history.neighbours.par_iter().map(|line| of_neighbour(history, line));
    let others = history
        .nodes
        .iter()
        .flat_map(of_node)
        .chain(placements(history))
        .chain(panics(history))
        .chain(without_cni(history));
    of_allocs.chain(of_lines).chain(of_neighbours).chain(Vec::from_iter(others))
}

/// Each agent as a subject.
fn hosts<'h>(history: &'h History<'h>) -> Vec<Subject<'h>> {
    let mut claims: FxHashMap<_, usize> = FxHashMap::default();
    history.agents.iter().for_each(|agent| *claims.entry(agent.node_id).or_default() += 1);
    let host = |agent: &Agent<'h>| {
        // A cloned machine claims the id of another node, and is not that node.
        let of_node = agent.node_id.filter(|_| claims[&agent.node_id] == 1).and_then(|id| history.node(id)?.name);
        let node_name = of_node.or(Some(agent.name).filter(|name| *name != "-"));
        Subject { node_id: agent.node_id, node_name, ..Subject::default() }
    };
    history.agents.iter().map(host).collect()
}

fn of_notice<'h>(history: &'h History<'h>, hosts: &[Subject<'h>], line: &Seen<'h, Notice>) -> Record<'h> {
    let notice = line.value;
    let is_scrap = notice.scrap().is_some();
    // A command's error was printed wherever the command ran.
    let agent = line.agent.map(AgentAt::get).filter(|_| !is_scrap || notice.scrap() == Some(Scrap::Startup));
    let task = notice.field("task").or_else(|| notice.field("task_name"));
    let host = agent.map(|at| hosts[at]).unwrap_or_default();
    let subject = match notice.field("alloc_id").and_then(|id| history.alloc(id)).map(Subject::alloc) {
        Some(of_alloc) => Subject { task, node_name: of_alloc.node_name.or(host.node_name), ..of_alloc },
        None => Subject { task, ..host },
    };
    Record { origin: if is_scrap { Origin::Scrap } else { Origin::Log }, subject, agent, ..Record::of_line(line) }
}

fn of_neighbour<'h>(history: &'h History<'h>, line: &NeighbourLine<'h>) -> Record<'h> {
    let node_name = line.node_id.and_then(|id| history.node(id)?.name).or(line.host);
    let subject = match line.alloc {
        Some(at) => Subject { task: line.task, ..Subject::alloc(&history.allocs[at]) },
        None => Subject { node_id: line.node_id, node_name, ..Subject::default() },
    };
    // Below WARN it may have passed at the next try.
    let weight =
        if line.notice.level.is_some_and(|level| level < Level::Warn) { Weight::Explaining } else { Weight::Alarming };
    Record { program: line.program, subject, weight, ..Record::of_line(&line.notice) }
}

fn of_alloc<'h>(alloc: &'h Alloc<'h>) -> Vec<Record<'h>> {
    let mut records = Vec::new();
    for task in &alloc.tasks {
        for run in task.runs() {
            records.extend(run.events.iter().filter_map(|event| of_event(alloc, task, &run, event)));
        }
        records.extend(of_stderr(alloc, task));
    }
    let refused = alloc.latest().and_then(|latest| {
        let error = latest.value.state.client_description.as_deref().filter(|text| text.starts_with("Unable to"))?;
        Some(Record::of_text(Origin::Event, error, latest.time, latest.source))
    });
    let kind = KnownEvent::SetupFailure.word();
    records.extend(refused.map(|record| Record { kind, subject: Subject::alloc(alloc), agent: alloc.agent, ..record }));
    records
}

/// The process ended by itself, and not well.
pub(super) fn crashed(run: &Run<'_>) -> bool {
    run.exit.is_some_and(|exit| {
        let details = &exit.details;
        let is_bad = details.exit_code.is_some_and(|code| code != 0)
            || details.signal.is_some_and(|signal| signal != 0)
            || details.oom_killed == Some(true)
            || exit.message.contains("Exit Message");
        is_bad && (run.request.is_none() || run.exited_by_itself())
    })
}

fn of_event<'h>(alloc: &'h Alloc<'h>, task: &'h Task<'h>, run: &Run<'h>, event: &'h Event<'h>) -> Option<Record<'h>> {
    use KnownEvent::*;
    let has_passed = || {
        let later = &task.events[task.events.element_offset(event).unwrap_or(0)..];
        later.iter().any(|later| later.is(Started))
    };
    let is_during_stop = || {
        let mut earlier = run.events.iter().take_while(|earlier| !std::ptr::eq(*earlier, event));
        earlier.any(|earlier| earlier.is(Killing))
    };
    let weight = match event.kind {
        EventKind::Known(Terminated) if !crashed(run) => return None,
        EventKind::Known(Terminated) if has_passed() => Weight::Explaining,
        EventKind::Known(Terminated) => Weight::Alarming,
        EventKind::Known(Killing) if event.message.starts_with("Sent interrupt") => return None,
        EventKind::Known(Killed) if event.message.starts_with("Task successfully") => return None,
        EventKind::Known(RestartSignaled) if event.trigger == Trigger::Check => Weight::Explaining,
        EventKind::Known(NotRestarting) => Weight::Cited,
        EventKind::Known(
            Received
            | TaskSetup
            | DownloadingArtifacts
            | Started
            | RestartSignaled
            | Restarting
            | Signaling
            | WaitingForShutdownDelay
            | SkippingShutdownDelay
            | SiblingTaskFailed
            | LeaderTaskDead
            | MainTasksDead
            | Reconnected,
        ) => return None,
        _ if has_passed() || is_during_stop() => Weight::Cited,
        _ => Weight::Alarming,
    };
    let text = match event.details.oom_killed {
        Some(true) if !event.message.contains("OOM Killed") => format!("{}, OOM Killed", event.message).into(),
        _ => Cow::from(event.message),
    };
    (!text.is_empty()).then(|| Record {
        kind: event.kind.word(),
        copies: &event.sources[1..],
        subject: Subject::task(alloc, task),
        agent: alloc.agent,
        weight,
        ..Record::of_text(Origin::Event, text, event.time, event.sources[0])
    })
}

/// The last lines of a task that crashed, at the time of its last crash.
fn of_stderr<'h>(alloc: &'h Alloc<'h>, task: &'h Task<'h>) -> impl Iterator<Item = Record<'h>> {
    let of_crash = task.stderr.and_then(|input| Some((input, input.task_log.as_ref()?, task.runs().rfind(crashed)?)));
    of_crash.into_iter().flat_map(move |(input, log, run)| {
        log.last_lines.iter().map(move |cite| Record {
            subject: Subject::task(alloc, task),
            agent: alloc.agent,
            weight: Weight::Explaining,
            ..Record::of_text(
                Origin::Stderr,
                cite.excerpt().to_string(),
                run.exit.and_then(|exit| exit.time),
                Source { input, cite },
            )
        })
    })
}

fn of_node<'h>(node: &'h Node<'h>) -> impl Iterator<Item = Record<'h>> {
    let events = node.events.iter().map(|event| {
        // The rules judge a node's state and its drivers.
        let is_judged = event.driver.is_some() || event.message.starts_with("Node ");
        let weight = if is_judged { Weight::Cited } else { Weight::Explaining };
        Record { weight, ..Record::of_text(Origin::Event, &*event.value.message, event.time, event.source) }
    });
    let drivers = node.revisions.iter().flat_map(|seen| {
        let drivers = seen.value.state.unhealthy_drivers.iter().flatten();
        drivers.map(|driver| Record::of_text(Origin::Event, &*driver.description, driver.since, seen.at(&driver.cite)))
    });
    events.chain(drivers).map(|record| Record { subject: Subject::node(node), ..record })
}

fn placements<'h>(history: &'h History<'h>) -> impl Iterator<Item = Record<'h>> {
    fn of<'h, T>(seen: Seen<'h, T>, failures: &'h [PlacementFailure]) -> impl Iterator<Item = Record<'h>> {
        failures.iter().filter_map(move |failure| {
            Some(Record::of_text(Origin::Placement, obstacle(failure)?, seen.time, seen.at(&failure.cite)))
        })
    }
    let evals = history.evals.iter().flat_map(|eval| &eval.revisions).chain(&history.nameless_evals);
    let states = history.jobs.iter().flat_map(|job| &job.states);
    (evals.flat_map(|eval| of(*eval, &eval.value.placement_failures)))
        .chain(states.flat_map(|state| of(*state, &state.value.placement_failures)))
}

/// What ruled out most nodes, as Nomad's CLI words it. A node that ran out of something had passed every constraint.
fn obstacle(failure: &PlacementFailure) -> Option<String> {
    // Nomad does not judge again a node that is like one which it has ruled out.
    let rank = |(name, nodes): &&(Text, u32)| (name == "computed class ineligible", Reverse(*nodes), name.clone());
    let [exhausted, filtered] = [&failure.exhausted, &failure.filtered].map(|reasons| reasons.iter().min_by_key(rank));
    let number = |nodes: &u32| if failure.counts_masked { "N".into() } else { nodes.to_string() };
    Some(match (exhausted, filtered) {
        (Some((quota, 0)), _) => format!("Quota limit hit \"{quota}\""),
        (Some((dimension, nodes)), _) => format!("Dimension \"{dimension}\" exhausted on {} nodes", number(nodes)),
        (None, Some((filter, nodes))) => format!("Constraint \"{filter}\": {} nodes excluded by filter", number(nodes)),
        _ if failure.nodes_evaluated == Some(0) => "No nodes were eligible for evaluation".into(),
        _ => failure.remarks.first()?.to_string(),
    })
}

fn without_cni<'h>(history: &'h History<'h>) -> impl Iterator<Item = Record<'h>> {
    waiting(history).into_iter().map(|(job, group, line)| Record {
        subject: Subject { group: Some(&group.name), ..Subject::job(job) },
        context: Some("the group needs CNI plugins, and no log shows its tasks"),
        ..Record::of_line(line)
    })
}

fn panics<'h>(history: &'h History<'h>) -> impl Iterator<Item = Record<'h>> {
    let facts = history.agents.iter().flat_map(|agent| &agent.facts);
    facts.filter_map(|fact| {
        let AgentFact::Panic { message, frames } = fact.value else { return None };
        let text = frames.iter().fold(format!("panic: {message}"), |text, frame| text + " " + frame);
        Some(Record::of_text(Origin::Log, text, fact.time, fact.source))
    })
}
