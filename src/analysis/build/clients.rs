//! Whether an allocation's client restarted under it.

use nforensics_parsers::facts::{AgentFact, KnownEvent, Level};
use nforensics_parsers::time::{MINUTE, SECOND, Time};
use nforensics_parsers::version::Version;
use rustc_hash::FxHashMap;

use super::evidence;
use crate::history::{Agent, Alloc, History, Source};
use crate::model::{ClientRestart, Timestamp};

/// How many restarts an allocation lists.
const MOST: usize = 10;

/// A node is known by its id, or else by the position of its one log.
type Key<'h> = Result<&'h str, usize>;

#[derive(Clone, Copy)]
struct Start<'h> {
    time: Time,
    version: Option<Version>,
    source: Source<'h>,
}

/// What the logs of one client show.
#[derive(Default)]
struct Client<'h> {
    /// In time order.
    starts: Vec<Start<'h>>,
    /// The stretches in which a start would have been logged.
    watched: Vec<(Time, Time)>,
}

pub(super) struct Clients<'h> {
    history: &'h History<'h>,
    by_key: FxHashMap<Key<'h>, Client<'h>>,
}

impl<'h> Clients<'h> {
    pub fn new(history: &'h History<'h>) -> Self {
        let mut by_key = FxHashMap::<_, Client<'h>>::default();
        for (at, agent) in history.agents.iter().enumerate() {
            let client = by_key.entry(agent.node_id.ok_or(at)).or_default();
            client.starts.extend(starts(agent));
            let spans = agent.inputs.iter().filter_map(|input| input.tally.span);
            let span = spans.reduce(|(from, to), (other_from, other_to)| (from.min(other_from), to.max(other_to)));
            client.watched.extend(span.filter(|_| agent.is_client() && agent.logs_whole_at(Level::Info)));
        }
        for client in by_key.values_mut() {
            client.starts.sort_by_key(|start| (start.time.anchor, start.time.nanos));
            client.starts.dedup_by_key(|start| start.time);
        }
        Self { history, by_key }
    }

    /// The restarts in an allocation's life; `None` if the evidence cannot tell.
    pub fn restarts_under(&self, alloc: &Alloc<'_>) -> Option<Vec<ClientRestart>> {
        let logged = self.logged_under(alloc);
        if logged.as_ref().is_some_and(|restarts| !restarts.is_empty()) {
            return logged;
        }
        // Only a client that has just started restores tasks.
        let restored = alloc.tasks.iter().find_map(|task| task.events_of(KnownEvent::FailedRestoringTask).next());
        let restart = restored.map(|event| ClientRestart {
            time: event.time.map(Timestamp),
            nomad_version: None,
            evidence: vec![evidence(&event.sources[0], "")],
        });
        restart.map(|restart| vec![restart]).or(logged)
    }

    fn logged_under(&self, alloc: &Alloc<'_>) -> Option<Vec<ClientRestart>> {
        let at = alloc.agent?;
        let client = self.by_key.get(&self.history.agents[at].node_id.ok_or(at))?;
        let (first, last) = (alloc.first_time()?, alloc.last_time()?);
        let has_ended = alloc.client_status().is_some_and(|status| status.is_terminal())
            || alloc.tasks.iter().all(|task| task.events.last().is_some_and(|last| last.is(KnownEvent::Killed)));
        let earlier =
            client.starts.partition_point(|start| (start.time.anchor, start.time.nanos) <= (first.anchor, first.nanos));
        let within = client.starts[earlier..]
            .iter()
            .take_while(|start| start.time.anchor == first.anchor && !(has_ended && last.surely_before(start.time)));
        let restart = |start: &Start<'_>| ClientRestart {
            time: Some(Timestamp(start.time)),
            nomad_version: start.version.map(|version| version.to_string()),
            evidence: vec![evidence(&start.source, "")],
        };
        let restarts: Vec<_> = within.take(MOST).map(restart).collect();
        let covers = |(from, to): &(Time, Time)| {
            from.anchor == first.anchor
                && !first.plus(SECOND).surely_before(*from)
                && !to.plus(SECOND).surely_before(last)
        };
        let shows_beginning = alloc.tasks.iter().any(|task| task.events_of(KnownEvent::Received).next().is_some());
        (!restarts.is_empty() || shows_beginning && client.watched.iter().any(covers)).then_some(restarts)
    }
}

/// A start is dated by the line that says the client is up, since restored tasks are logged before it and new ones after.
fn starts<'h>(agent: &Agent<'h>) -> Vec<Start<'h>> {
    let mut starts: Vec<Start<'h>> = Vec::new();
    let mut is_after_banner = false;
    for (fact, time) in agent.facts.iter().filter_map(|fact| Some((fact, fact.time?))) {
        let version = match fact.value {
            AgentFact::Banner(version) => Some(*version),
            AgentFact::ClientStarted { .. } => {
                let is_its_banner =
                    |start: &mut Start<'h>| is_after_banner && !start.time.plus(10 * MINUTE).surely_before(time);
                starts.pop_if(is_its_banner).and_then(|banner| banner.version)
            }
            _ => continue,
        };
        is_after_banner = matches!(fact.value, AgentFact::Banner(_));
        starts.push(Start { time, version, source: fact.source });
    }
    starts
}
