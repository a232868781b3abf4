use nforensics_parsers::facts::{AgentFact, Level, Notice};
use nforensics_parsers::time::{MINUTE, Nanos, SECOND, Time, format_duration};

use super::records::{self, LEADERSHIP_ACQUIRED, agent_of};
use crate::history::{Agent, Alloc, History, Seen};
use crate::model::Severity;
use crate::rules::shared::{densest, nanos_between, near, stopped_as};
use crate::rules::{Finding, Limit, Need, Outcomes, Page, Rule, Subject, Threshold};

pub(super) static RULE: Rule = Rule {
    id: "leadership-churn",
    page: Page(include_str!("leadership_churn.md")),
    thresholds: &[&WARNING_CHANGES, &ERROR_CHANGES, &WINDOW, &LEADERLESS],
    caused_by: &[],
    check,
};

static WARNING_CHANGES: Threshold =
    Threshold { name: "changes", default: Limit::Count(2), meaning: "so many changes within the window are a warning" };
static ERROR_CHANGES: Threshold =
    Threshold { name: "error_changes", default: Limit::Count(3), meaning: "so many are an error" };
static WINDOW: Threshold = Threshold {
    name: "window",
    default: Limit::Duration(10 * MINUTE),
    meaning: "the time in which changes are counted",
};
static LEADERLESS: Threshold = Threshold {
    name: "leaderless",
    default: Limit::Duration(30 * SECOND),
    meaning: "so long without a leader is an error",
};

/// The old leader and the new one log a change this far apart at most.
const HANDOVER: Nanos = 30 * SECOND;

/// One change of leader, from either side or both.
#[derive(Default)]
struct Change<'h> {
    lost: Option<Seen<'h, Notice>>,
    acquired: Option<Seen<'h, Notice>>,
}

impl Change<'_> {
    fn time(&self) -> Option<Time> {
        self.lost.iter().chain(&self.acquired).filter_map(|line| line.time).min()
    }
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let (window, turns) = (out.duration(&WINDOW), Turns::of(history));
    let changes = changes(history, &turns, window);
    let burst = densest(&changes, window, Change::time);
    if burst.len() >= out.count(&WARNING_CHANGES).max(1) {
        let severity = if burst.len() >= out.count(&ERROR_CHANGES) { Severity::Error } else { Severity::Warning };
        out.found(churned(history, severity, burst).times(burst.len()));
    }
    let is_sign = |line: &&Seen<'h, Notice>| line.message.starts_with(LEADERSHIP_ACQUIRED) || finds_no_leader(line);
    let signs: Vec<_> = history.notices.iter().filter(is_sign).copied().collect();
    let goes_on = |a: &Seen<'h, Notice>, b: &Seen<'h, Notice>| {
        finds_no_leader(a) && finds_no_leader(b) && near(a.time, b.time, HANDOVER)
    };
    for stretch in signs.chunk_by(goes_on) {
        let [first, _, .., last] = stretch else { continue };
        let lasted = nanos_between(first.time, last.time).filter(|lasted| *lasted >= out.duration(&LEADERLESS));
        if let Some(lasted) = lasted.filter(|_| !turns.is_forming(history, first)) {
            out.found(leaderless(history, first, last, lasted));
        }
    }
    let saw_a_leader = |agent: &Agent<'_>| agent.is_server() && agent.logs_whole_at(Level::Info);
    let elections = records::notices(history, "heartbeat timeout reached").count();
    // A follower's log shows elections, and not whether a restart called them.
    let saw_only_elections = elections > 1 && !signs.iter().any(|line| line.message.starts_with(LEADERSHIP_ACQUIRED));
    match out.checked {
        0 if saw_only_elections => out.cannot_tell(Need::Other("the logs of all servers: journalctl -u nomad")),
        0 if history.agents.iter().any(saw_a_leader) => out.clear(),
        0 => out.cannot_tell(Need::ServerLog),
        _ => {}
    }
}

fn finds_no_leader(line: &Notice) -> bool {
    [Some(&*line.message), line.field("error")].into_iter().flatten().any(|text| text.contains("No cluster leader"))
}

/// When servers were started and stopped, in time order.
struct Turns<'h> {
    starts: Vec<Seen<'h, AgentFact>>,
    stops: Vec<Seen<'h, AgentFact>>,
}

impl<'h> Turns<'h> {
    fn of(history: &'h History<'h>) -> Self {
        let of_kind = |is_kind: fn(&AgentFact) -> bool| {
            let facts = history.agents.iter().filter(|agent| agent.is_server()).flat_map(|agent| &agent.facts);
            let mut facts: Vec<_> = facts.filter(|fact| is_kind(fact)).copied().collect();
            facts.sort_by_key(|fact| fact.time);
            facts
        };
        Self {
            starts: of_kind(|fact| matches!(fact, AgentFact::Banner(_))),
            stops: of_kind(|fact| *fact == AgentFact::Stopping),
        }
    }

    fn any_near(turns: &[Seen<'h, AgentFact>], time: Option<Time>, limit: Nanos) -> bool {
        let from = turns.partition_point(|turn| turn.time < time.map(|time| time.plus(-limit)));
        turns.get(from).is_some_and(|turn| near(turn.time, time, limit))
    }

    /// Whether a line comes from a cluster that is only starting.
    fn is_forming(&self, history: &'h History<'h>, line: &Seen<'h, Notice>) -> bool {
        let own_start = agent_of(history, line).and_then(|agent| agent.banners().next()?.0);
        near(own_start, line.time, MINUTE) || near(self.starts.first().and_then(|start| start.time), line.time, MINUTE)
    }

    /// Whether a server was being stopped when this line was logged.
    fn is_planned(&self, line: &Seen<'h, Notice>) -> bool {
        // `Caught signal` has no time, but stands just above what it brings about.
        let is_just_above = |stop: &Seen<'h, AgentFact>| {
            stop.source.same_input(&line.source)
                && line.source.cite.line.checked_sub(stop.source.cite.line).is_some_and(|lines| lines <= 20)
        };
        Self::any_near(&self.stops, line.time, HANDOVER)
            || !line.message.starts_with(LEADERSHIP_ACQUIRED) && self.stops.iter().any(is_just_above)
    }
}

/// The changes that no stop of a server explains, oldest first.
fn changes<'h>(history: &'h History<'h>, turns: &Turns<'h>, window: Nanos) -> Vec<Change<'h>> {
    let mut changes: Vec<Change<'h>> = Vec::new();
    // Whether the cluster is known to have had a leader, so that an election is not its first.
    let mut had_leader = false;
    for line in history.notices.iter().filter(|line| line.logger.starts_with("nomad")) {
        let is_acquired = line.message.starts_with(LEADERSHIP_ACQUIRED);
        if !is_acquired && !line.message.starts_with("cluster leadership lost") {
            had_leader |= line.field("last-leader-id").or(line.field("last-leader")).is_some_and(|id| !id.is_empty());
            continue;
        }
        let is_first = !std::mem::replace(&mut had_leader, true) && is_acquired;
        if is_first || turns.is_planned(line) {
            continue;
        }
        let is_other_side = |last: &&mut Change<'h>| {
            let fits = match is_acquired {
                true => last.acquired.is_none(),
                false => last.lost.is_none() && last.acquired.is_some_and(|acquired| acquired.agent != line.agent),
            };
            fits && near(last.time(), line.time, HANDOVER)
        };
        if changes.last_mut().filter(is_other_side).is_none() {
            changes.push(Change::default());
        }
        if let Some(change) = changes.last_mut() {
            *(if is_acquired { &mut change.acquired } else { &mut change.lost }) = Some(*line);
        }
    }
    // During a round of restarts, the leader before may have been stopped too, in a log that is not here.
    changes.retain(|change| change.lost.is_some() || !Turns::any_near(&turns.stops, change.time(), window));
    changes
}

/// The allocations that were lost during this time or in the grace that a new leader gives every node.
fn lost_during<'h>(
    history: &'h History<'h>,
    from: Option<Time>,
    to: Option<Time>,
) -> impl Iterator<Item = &'h Alloc<'h>> {
    let until = to.map(|to| to.plus(6 * MINUTE));
    history.allocs.iter().filter(move |alloc| {
        stopped_as(alloc, "is lost since")
            && alloc.stop_order().is_some_and(|order| (from..=until).contains(&order.time))
    })
}

fn finding<'h>(history: &'h History<'h>, severity: Severity, message: String, span: [Option<Time>; 2]) -> Finding<'h> {
    let mut finding = Finding::new(severity, Subject::default(), message)
        .on_servers(history, span[0])
        .impact("Without a leader nothing is scheduled and every write fails.")
        .advice("look at the servers' disk latency, memory and network at this time: nomad operator raft list-peers")
        .concerning(lost_during(history, span[0], span[1]));
    finding.until = span[1];
    finding
}

fn churned<'h>(history: &'h History<'h>, severity: Severity, burst: &[Change<'h>]) -> Finding<'h> {
    let span = [burst.first(), burst.last()].map(|change| change.and_then(Change::time));
    let message = format!(
        "the servers changed leader {} in {}, with none of them being stopped",
        crate::words::count(burst.len(), "time"),
        format_duration(nanos_between(span[0], span[1]).unwrap_or(0))
    );
    let mut lines: Vec<_> = burst.iter().take(5).flat_map(|change| [change.lost, change.acquired]).flatten().collect();
    lines.sort_by_key(|line| line.time);
    lines.into_iter().fold(finding(history, severity, message, span), |finding, line| {
        finding.record(line.time, [line.source], &*line.message)
    })
}

fn leaderless<'h>(
    history: &'h History<'h>,
    first: &Seen<'h, Notice>,
    last: &Seen<'h, Notice>,
    lasted: Nanos,
) -> Finding<'h> {
    let message = format!("requests found no cluster leader for {}", format_duration(lasted));
    finding(history, Severity::Error, message, [first.time, last.time])
        .record(first.time, [first.source], "no cluster leader")
        .record(last.time, [last.source], "still none")
}
