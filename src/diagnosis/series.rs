//! Like hits about one thing as a series, and whether a series is an alarm or only passed by.

use nforensics_parsers::facts::{AgentFact, Level};
use nforensics_parsers::time::{MINUTE, Nanos, SECOND, Time};
use rustc_hash::FxHashMap;

use super::records::{Record, Weight};
use crate::catalog::{Hit, Origin};
use crate::history::{Agent, AgentAt, History, Seen};
use crate::model::{Component, Severity};

/// Fields that name what a line is about. Errors about one after another of those are not one long error.
const ABOUT_KEYS: [&str; 5] = ["alloc_id", "check", "peer", "target", "server-id"];

/// A log with no start and no more records than this was cut out by someone, for what it shows.
const EXCERPT_RECORDS: u64 = 60;
/// With no larger input than this, an error without a log line is the subject of the question.
const LONE_SCRAP_RECORDS: u64 = 200;
/// How long after an agent was asked to stop its peers may begin to miss it.
const AFTER_STOP: Nanos = 30 * SECOND;
/// The same after a start.
const AFTER_START: Nanos = 10 * SECOND;
/// How long errors may last around a restart.
const RESTART: Nanos = 2 * MINUTE;
/// A log that ends this soon after an error does not show that it passed.
const AT_THE_END: Nanos = 5 * SECOND;
/// So many separate bursts are worth a look, although each passed.
const RECURRING: usize = 10;

const IN_SYNC: &str = "successfully updated services in Consul";

pub(super) struct Series<'r, 'h> {
    /// Of its first record.
    pub hit: Hit<'h>,
    /// Each with its position among all records, oldest first. Never empty.
    pub records: Vec<(usize, &'r Record<'h>, Hit<'h>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Course {
    Harmless,
    /// No alarm, but the evidence does not show that it is harmless.
    Unclear,
    /// It still happened when the log ends, which is too soon to tell whether it lasts.
    Unresolved,
    Alarm,
}

pub(super) fn gather<'r, 'h>(records: &'r [(Record<'h>, Option<Hit<'h>>)]) -> Vec<Series<'r, 'h>> {
    let mut all: Vec<Series<'r, 'h>> = Vec::new();
    let mut positions = FxHashMap::default();
    for (at, (record, hit)) in records.iter().enumerate() {
        let Some(hit) = *hit else { continue };
        let subject = &record.subject;
        let about = ABOUT_KEYS.iter().find_map(|key| record.field(key)).or_else(|| record.dependency());
        let what = (&*hit.row.id, hit.component, hit.precision(), record.origin, record.program, record.weight);
        let whose = (
            subject.alloc.map(std::ptr::from_ref),
            subject.job,
            subject.group,
            subject.task,
            subject.node_name,
            record.agent,
            about,
        );
        let position = *positions.entry((what, whose)).or_insert(all.len());
        if position == all.len() {
            all.push(Series { hit, records: Vec::new() });
        }
        all[position].records.push((at, record, hit));
    }
    all
}

impl<'r, 'h> Series<'r, 'h> {
    pub fn first(&self) -> &'r Record<'h> {
        self.records[0].1
    }

    pub fn last(&self) -> &'r Record<'h> {
        self.records[self.records.len() - 1].1
    }

    /// The longest pause within one burst.
    fn longest_pause(&self) -> Nanos {
        (self.hit.row.lasting / 2).clamp(45 * SECOND, 5 * MINUTE)
    }

    /// Whether the log ends before the next one would be due.
    pub fn goes_on(&self) -> bool {
        let length = between(self.first().time, self.last().time).filter(|length| *length > AT_THE_END);
        let due = length.map(|length| (3 * length / self.records.len() as Nanos).min(self.longest_pause()));
        due.zip(quiet_after(self.last())).is_some_and(|(due, quiet)| quiet <= due.max(AT_THE_END))
    }
}

fn between(earlier: Option<Time>, later: Option<Time>) -> Option<Nanos> {
    Some(later?.since(earlier?)?.nanos)
}

/// Its allocation was found unhealthy afterwards, so it did not just pass.
fn did_harm(series: &Series<'_, '_>) -> bool {
    let last = series.last();
    let mut failed = last.subject.alloc.iter().flat_map(|alloc| &alloc.verdicts).filter(|verdict| !verdict.healthy);
    series.hit.row.severity >= Some(Severity::Error) && failed.any(|verdict| last.time <= verdict.time)
}

/// How long the log goes on after a record.
fn quiet_after(record: &Record<'_>) -> Option<Nanos> {
    between(record.time, record.source.input.tally.span.map(|(_, end)| end))
}

/// What makes a passing error expected.
pub(super) struct Circumstances<'h> {
    history: &'h History<'h>,
    /// When any agent was asked to stop, and whether it is a server.
    stops: Vec<(Time, bool)>,
    starts: Vec<Time>,
    elections_won: Vec<Time>,
    /// When each agent updated Consul again or was stopped, in order.
    ends_of_sync_errors: Vec<(Option<usize>, Time)>,
    is_small: bool,
}

impl<'h> Circumstances<'h> {
    pub fn new(history: &'h History<'h>) -> Self {
        let stops = history.agents.iter().flat_map(|agent| {
            let stops = agent.facts.iter().filter(|fact| *fact.value == AgentFact::Stopping);
            stops.filter_map(|fact| Some((fact.time?, agent.is_server())))
        });
        let won = history.notices.iter().filter(|line| line.message == "cluster leadership acquired");
        let in_sync = history.notices.iter().filter(|line| line.message == IN_SYNC).map(|line| (line.agent, line.time));
        let facts = history.agents.iter().flat_map(|agent| &agent.facts);
        let stopped = facts.filter(|fact| *fact.value == AgentFact::Stopping);
        let ends = in_sync.chain(stopped.map(|fact| (fact.agent, fact.time)));
        let mut ends = Vec::from_iter(ends.filter_map(|(agent, time)| Some((agent.map(AgentAt::get), time?))));
        ends.sort_unstable();
        Self {
            history,
            ends_of_sync_errors: ends,
            stops: stops.collect(),
            starts: history.agents.iter().flat_map(Agent::banners).filter_map(|(time, _)| time).collect(),
            elections_won: won.filter_map(|line| line.time).collect(),
            is_small: history.inputs.iter().all(|input| input.tally.records() <= LONE_SCRAP_RECORDS),
        }
    }

    pub fn course(&self, series: &Series<'_, 'h>) -> Course {
        let (hit, last) = (&series.hit, series.last());
        let no_alarm = if hit.is_guess() { Course::Unclear } else { Course::Harmless };
        match last.origin {
            _ if last.weight < Weight::Alarming => return no_alarm,
            _ if last.stops_start() => return Course::Alarm,
            Origin::Scrap if self.is_small => return Course::Alarm,
            // The rules judge every failure of a task, and a neighbour's unknown errors are its own affair.
            _ if hit.is_guess() && (last.origin == Origin::Event || last.program != crate::catalog::NOMAD) => {
                return no_alarm;
            }
            _ => {}
        }
        // A machine that shuts down stops Docker and Consul beside Nomad. Its disk is full all the same.
        let is_of_machine = matches!(hit.component, Component::Disk | Component::Limits | Component::Nomad);
        if !is_of_machine && series.records.iter().all(|(_, record, _)| self.is_in_own_shutdown(record)) {
            return no_alarm;
        }
        let is_pasted = self.is_excerpt(last);
        let is_picked_error = is_pasted && last.line().is_some_and(|line| line.level == Some(Level::Error));
        if !(hit.can_alarm(is_pasted) || is_picked_error && hit.names_only_step()) {
            return no_alarm;
        }
        let lasting = hit.row.lasting;
        let bursts: Vec<_> = series.records.chunk_by(|a, b| self.is_one_burst(series, a.1, b.1)).collect();
        let length = |burst: &[(usize, &Record<'_>, Hit<'_>)]| between(burst[0].1.time, burst[burst.len() - 1].1.time);
        let is_long = |(at, burst): (usize, &&[(usize, &Record<'_>, Hit<'_>)])| {
            // A restart takes its time, but an outage that it leaves behind is none of that.
            let is_left_behind = at + 1 == bursts.len() && series.goes_on() && !self.ends_with_stop(last);
            let is_grave = hit.row.severity >= Some(Severity::Error);
            let is_planned = self.follows_stop(burst[0].1) && !(is_left_behind && is_grave)
                || self.follows_start(burst[0].1) && !is_left_behind;
            length(burst) >= Some(if is_planned { lasting.max(RESTART) } else { lasting })
        };
        if lasting == 0
            || !hit.is_guess() && did_harm(series)
            || self.time_out_of_sync(series) >= Some(lasting)
            || bursts.iter().enumerate().any(is_long)
        {
            return Course::Alarm;
        }
        let burst = bursts[bursts.len() - 1];
        let is_over = self.follows_stop(burst[0].1) || self.ends_with_stop(last) || self.ends_with_election(series);
        let is_open = last.origin == Origin::Log && !is_over;
        let quiet = quiet_after(last);
        let holds_only_warnings = last.source.input.tally.level.is_none_or(|level| level >= Level::Warn);
        let is_shown_off = quiet.is_none_or(|quiet| quiet <= AT_THE_END || holds_only_warnings && quiet < lasting);
        // A twelfth is ten seconds of the usual two minutes: longer than an election takes.
        let persists = burst.len() >= 3 && length(burst) >= Some(lasting / 12) && series.goes_on();
        if is_open && (persists || is_pasted && is_shown_off) {
            Course::Unresolved
        } else if is_open && is_pasted && quiet < Some(lasting) || bursts.len() >= RECURRING {
            Course::Unclear
        } else {
            no_alarm
        }
    }

    fn is_excerpt(&self, record: &Record<'_>) -> bool {
        let is_start = |fact: &AgentFact| matches!(fact, AgentFact::Banner(_) | AgentFact::ClientStarted { .. });
        let has_start = |at: usize| self.history.agents[at].facts.iter().any(|fact| is_start(fact));
        let input = record.source.input;
        // A quiet log beside much else is short because little happened.
        self.is_small
            && input.tally.records() <= EXCERPT_RECORDS
            && input.cut.is_none()
            && self.history.recordings.is_empty()
            && !record.agent.map_or(!self.history.agents.is_empty(), has_start)
    }

    /// Each stop of a server begins a burst of its own, as in a rolling restart.
    fn is_one_burst(&self, series: &Series<'_, 'h>, earlier: &Record<'_>, later: &Record<'_>) -> bool {
        let pause = between(earlier.time, later.time).map(|pause| pause / later.count().min(1 << 40) as Nanos);
        let is_between = |time: Time| earlier.time < Some(time) && Some(time) <= later.time;
        pause.is_some_and(|pause| pause <= series.longest_pause())
            && (later.count() > 1 || !self.stops.iter().any(|(time, is_server)| *is_server && is_between(*time)))
    }

    /// Nomad logs that it cannot update Consul once, then at every tenth try, and again when it can. So the error holds
    /// between its lines.
    fn time_out_of_sync(&self, series: &Series<'_, 'h>) -> Option<Nanos> {
        let lines = series.records.iter().map(|(_, record, _)| record);
        let lines =
            lines.filter(|line| line.kind == "consul.sync" && line.note().ends_with("update services in Consul"));
        let length = |line: &&Record<'h>| {
            let input = line.source.input;
            let is_shown = input.tally.level.is_some_and(|level| level <= Level::Info) && !input.is_lossy();
            let is_known =
                input.origin.as_ref().is_none_or(|origin| origin.lacks.iter().all(|kind| !kind.ends_with(IN_SYNC)));
            let mut ends = self
                .ends_of_sync_errors
                .iter()
                .filter(|(agent, time)| *agent == line.agent && Some(*time) >= line.time);
            let end = ends.next().map(|(_, time)| *time).or(input.tally.span.map(|(_, end)| end));
            between(line.time, end).filter(|_| is_shown && is_known)
        };
        // Consul itself takes a while to restart.
        lines.filter_map(length).max().filter(|length| *length >= RESTART)
    }

    fn follows_stop(&self, record: &Record<'_>) -> bool {
        self.stops.iter().any(|(stop, _)| follows(Some(*stop), record.time, AFTER_STOP))
    }

    fn facts_of_its_agent(&self, record: &Record<'_>) -> &'h [Seen<'h, AgentFact>] {
        record.agent.filter(|_| record.origin == Origin::Log).map_or(&[], |at| &self.history.agents[at].facts)
    }

    /// The last that its agent said of itself, a moment before, is that it stops.
    fn is_in_own_shutdown(&self, record: &Record<'_>) -> bool {
        let latest = self.facts_of_its_agent(record).iter().rfind(|fact| fact.time <= record.time);
        latest.is_some_and(|fact| *fact.value == AgentFact::Stopping && follows(fact.time, record.time, AFTER_STOP))
    }

    /// Its agent was asked to stop at about that time, as when a whole cluster is shut down.
    fn ends_with_stop(&self, record: &Record<'_>) -> bool {
        let mut stops = self.facts_of_its_agent(record).iter().filter(|fact| *fact.value == AgentFact::Stopping);
        stops.any(|stop| between(stop.time, record.time).is_some_and(|gap| gap.abs() <= AFTER_STOP))
    }

    fn follows_start(&self, record: &Record<'_>) -> bool {
        self.starts.iter().any(|start| follows(Some(*start), record.time, AFTER_START))
    }

    fn ends_with_election(&self, series: &Series<'_, 'h>) -> bool {
        matches!(series.hit.component, Component::Raft | Component::Network)
            && self.elections_won.iter().any(|won| follows(series.last().time, Some(*won), MINUTE))
    }
}

/// With a second of slack, since the two may be on different clocks.
fn follows(earlier: Option<Time>, later: Option<Time>, most: Nanos) -> bool {
    between(earlier, later).is_some_and(|gap| (-SECOND..=most).contains(&gap))
}
