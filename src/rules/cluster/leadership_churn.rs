use nforensics_parsers::facts::{AgentFact, Level, Notice};
use nforensics_parsers::time::{MINUTE, Nanos, SECOND, Time};

use super::records::{self, LEADERSHIP_ACQUIRED, agent_of};
use crate::history::{History, Seen};
use crate::model::Severity;
use crate::rules::shared::{densest, nanos_between, near, timed};
use crate::rules::{Finding, Need, Outcomes, Rule, Subject, Threshold};
use crate::words::count;

pub(super) static RULE: Rule = Rule::new("leadership-churn", include_str!("leadership_churn.md"), check).thresholds(&[
    &WARNING_CHANGES,
    &ERROR_CHANGES,
    &WINDOW,
    &LEADERLESS,
]);

static WARNING_CHANGES: Threshold = Threshold::count("changes", 2, "so many changes within the window are a warning");
static ERROR_CHANGES: Threshold = Threshold::count("error_changes", 3, "so many are an error");
static WINDOW: Threshold = Threshold::duration("window", 10 * MINUTE, "the time in which changes are counted");
static LEADERLESS: Threshold = Threshold::duration("leaderless", 30 * SECOND, "so long without a leader is an error");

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
        out.found(describe_churn(history, severity, burst));
    }
    let stretches = leaderless(history, &turns, out.duration(&LEADERLESS));
    out.found_all(stretches.into_iter().map(|ends| describe_leaderless(history, ends)));
    // A follower's log shows elections, and not whether a restart called them.
    let elections = records::notices(history, "heartbeat timeout reached").filter(|line| !names_no_leader(line));
    if out.checked == 0 && elections.count() > 1 && records::notices(history, LEADERSHIP_ACQUIRED).next().is_none() {
        out.cannot_tell(Need::Other("the logs of all servers: journalctl -u nomad"));
    }
    out.if_no_subject(records::has_server_log(history, Level::Info), Need::ServerLog);
}

fn last_leader(line: &Notice) -> Option<&str> {
    line.field("last-leader-id").or(line.field("last-leader"))
}

fn names_a_leader(line: &Notice) -> bool {
    last_leader(line).is_some_and(|id| !id.is_empty())
}

/// The first election that a server takes part in.
fn names_no_leader(line: &Notice) -> bool {
    last_leader(line) == Some("")
}

/// The first and the last line of each long stretch in which requests found no leader.
fn leaderless<'h>(history: &'h History<'h>, turns: &Turns<'h>, least: Nanos) -> Vec<[Seen<'h, Notice>; 2]> {
    let finds_none = |line: &Notice| {
        [Some(&*line.message), line.field("error")].into_iter().flatten().any(|text| text.contains("No cluster leader"))
    };
    let signs = history.notices.iter().filter(|line| line.message.starts_with(LEADERSHIP_ACQUIRED) || finds_none(line));
    let signs: Vec<_> = signs.copied().collect();
    let stretches = signs.chunk_by(|a, b| finds_none(a) && finds_none(b) && near(a.time, b.time, HANDOVER));
    let ends =
        stretches.filter_map(|stretch| if let [first, _, .., last] = stretch { Some([*first, *last]) } else { None });
    ends.filter(|[first, last]| {
        nanos_between(first.time, last.time) >= Some(least) && !turns.is_forming(history, first)
    })
    .collect()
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
        // A warning that begins with the same words only announces the usual two lines.
        if !is_acquired && line.message.trim_end() != "cluster leadership lost" {
            had_leader |= names_a_leader(line);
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

fn describe<'h>(
    history: &'h History<'h>,
    severity: Severity,
    message: String,
    [from, to]: [Option<Time>; 2],
) -> Finding<'h> {
    // A new leader gives every node five minutes to send a heartbeat.
    let grace = from..=to.map(|to| to.plus(6 * MINUTE));
    let lost = history.allocs.iter().filter(|alloc| alloc.was_lost() && grace.contains(&records::stop_time(alloc)));
    Finding::new(severity, Subject::default(), message)
        .on_servers(history, from)
        .last_seen(to)
        .impact("Without a leader, nothing is scheduled and every write fails.")
        .advice("check the servers' disk latency, memory and network at this time: nomad operator raft list-peers")
        .concerning(lost)
}

fn describe_churn<'h>(history: &'h History<'h>, severity: Severity, burst: &[Change<'h>]) -> Finding<'h> {
    let span = [burst.first(), burst.last()].map(|change| change.and_then(Change::time));
    let within = timed("in", nanos_between(span[0], span[1]));
    let message = format!("the leader changed {}{within}, and no server was being stopped", count(burst.len(), "time"));
    let mut lines: Vec<_> = burst.iter().take(5).flat_map(|change| [change.lost, change.acquired]).flatten().collect();
    lines.sort_by_key(|line| line.time);
    describe(history, severity, message, span).times(burst.len()).cause("changes").cite_each(lines, Finding::cite_line)
}

fn describe_leaderless<'h>(history: &'h History<'h>, [first, last]: [Seen<'h, Notice>; 2]) -> Finding<'h> {
    let message = format!("requests found no cluster leader{}", timed("for", nanos_between(first.time, last.time)));
    describe(history, Severity::Error, message, [first.time, last.time])
        .cause("no leader")
        .cite(first, "no cluster leader")
        .cite(last, "still no leader")
}
