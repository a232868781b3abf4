//! Aligns the sightings of one task's events, so that each event appears once with all its sources.

use nforensics_parsers::facts::{
    Channel, EventDetails, EventKind, Fact, KnownEvent, Mark, MarkKind, Observation, TaskEvent,
};
use nforensics_parsers::time::{HOUR, MILLISECOND, Nanos, Precision, SECOND, Time};

use super::event::{Details, Event, Place, Trigger};
use super::seen::{AgentAt, Seen, Source, Sources};
use crate::evidence::Input;

/// A time that went through a float, in jq or in a debug bundle, is off by up to 256 ns.
pub(super) const ROUNDING: Nanos = 1_000;

/// How long after an event its log line may be written, on a busy client.
const LOG_LAG: Nanos = 2 * SECOND;

/// The exit hooks wait for the driver to clean up, and syslog stamps a line when it arrives.
const INDIRECT_LAG: Nanos = 4 * SECOND;

static RESTART_SIGNALED: EventKind = EventKind::Known(KnownEvent::RestartSignaled);
static NO_DETAILS: EventDetails = EventDetails {
    exit_code: None,
    signal: None,
    oom_killed: None,
    fails_task: None,
    duration: None,
    restart_reason: None,
};

/// An observation that may show an event.
#[derive(Clone, Copy)]
pub(super) struct Candidate<'a> {
    pub input: &'a Input,
    pub observation: &'a Observation,
    /// Its time, or that of the log line before it.
    pub near: Option<Time>,
    pub order: u32,
    pub agent: Option<AgentAt>,
}

/// One record's account of an event.
#[derive(Clone, Copy)]
pub(super) struct Sighting<'a> {
    pub task: Option<&'a str>,
    kind: &'a EventKind,
    message: &'a str,
    details: &'a EventDetails,
    trigger: Trigger,
    pub channel: Channel,
    time: Option<Time>,
    /// The event's own time, where a log line quotes it.
    stored: Option<Time>,
    reported: Option<Time>,
    time_is_outer: bool,
    /// Its time, or that of the line before it.
    pub near: Option<Time>,
    order: u32,
    source: Source<'a>,
    pub agent: Option<AgentAt>,
}

impl<'a> Sighting<'a> {
    pub fn of(Candidate { input, observation, near, order, agent }: Candidate<'a>) -> Option<Self> {
        let Observation { time_is_outer, fact, .. } = observation;
        match fact {
            Fact::TaskEvent(value) => {
                Some(Self::of_event(Seen::of(value, input, observation, agent), near, order, *time_is_outer))
            }
            Fact::Mark(value) => Self::of_mark(Seen::of(value, input, observation, agent), near, order, *time_is_outer),
            _ => None,
        }
    }

    fn of_event(event: Seen<'a, TaskEvent>, near: Option<Time>, order: u32, time_is_outer: bool) -> Self {
        let TaskEvent { task, kind, message, details, channel, reported, .. } = event.value;
        let trigger =
            if *kind == KnownEvent::RestartSignaled { Trigger::of_message(message) } else { Trigger::Unknown };
        let (time, source, agent) = (event.time, event.source, event.agent);
        Self {
            task: task.as_deref(),
            kind,
            message,
            details,
            trigger,
            channel: *channel,
            time,
            stored: None,
            reported: reported.and_then(|nanos| Time::from_unix_nanos(nanos.get())),
            time_is_outer,
            near,
            order,
            source,
            agent,
        }
    }

    /// Before Nomad 1.5, these lines are all that a log shows of a restart request.
    fn of_mark(mark: Seen<'a, Mark>, near: Option<Time>, order: u32, time_is_outer: bool) -> Option<Self> {
        let (channel, trigger, stored) = match mark.kind {
            MarkKind::RestartRequested { by_check: true, stored, .. } => (Channel::Traced, Trigger::Check, stored),
            MarkKind::RestartRequested { all_tasks: true, stored, .. } => {
                (Channel::Traced, Trigger::UserAllTasks, stored)
            }
            MarkKind::RestartRequested { stored, .. } => (Channel::Traced, Trigger::Unknown, stored),
            MarkKind::CheckRestart { .. } => (Channel::Implied, Trigger::Check, None),
            _ => return None,
        };
        // A quoted time that the line's own contradicts is not the request's: no group delay is that long.
        let stored = stored.filter(|stored| {
            mark.time.and_then(|line| line.since(*stored)).is_none_or(|lag| (-SECOND..HOUR).contains(&lag.nanos))
        });
        let (task, time, source, agent) = (Some(mark.value.task.as_deref()?), mark.time, mark.source, mark.agent);
        Some(Self {
            task,
            kind: &RESTART_SIGNALED,
            message: "",
            details: &NO_DETAILS,
            trigger,
            channel,
            time,
            stored,
            reported: None,
            time_is_outer,
            near,
            order,
            source,
            agent,
        })
    }

    fn nanos(&self) -> Nanos {
        self.near.map_or(0, |time| time.nanos)
    }

    fn is_table(&self) -> bool {
        matches!(self.channel, Channel::Table(_))
    }

    /// Whether two sightings belong to one sequence that shows each event once.
    fn same_witness(&self, other: &Self) -> bool {
        (self.channel, self.time_is_outer) == (other.channel, other.time_is_outer)
            && self.source.same_input(&other.source)
    }

    /// How far this sighting is from an event of its kind, if it can be that event.
    fn distance(&self, event: &Event<'_>) -> Option<Nanos> {
        let lag = self.nanos() - event.time.map_or(event.place.nanos, |time| time.nanos);
        let coarsest = [self.time, event.time]
            .into_iter()
            .flatten()
            .map(|time| time.precision)
            .max()
            .unwrap_or(Precision::Seconds);
        let slack = match (self.channel, event.channel) {
            (Channel::Stored, _) => ROUNDING,
            // A table cuts the stored time down to its second.
            (Channel::Table(_), Channel::Stored | Channel::Table(_)) => {
                return (-SECOND < lag && lag <= ROUNDING).then_some(0);
            }
            _ if self.time_is_outer || self.time.is_none() => INDIRECT_LAG,
            (mine, theirs) if mine == theirs => coarsest.step().max(MILLISECOND),
            (Channel::Implied, _) | (_, Channel::Implied) => INDIRECT_LAG,
            _ => LOG_LAG + coarsest.step(),
        };
        // Where times cannot tell events apart, their order does.
        (lag.abs() <= slack).then_some(if coarsest == Precision::Seconds && lag.abs() < SECOND { 0 } else { lag.abs() })
    }

    fn new_event(&self, nanos: Nanos, witness: u32) -> Event<'a> {
        let is_stored = self.channel == Channel::Stored || self.is_table();
        Event {
            kind: self.kind,
            known: if let EventKind::Known(kind) = self.kind { Some(*kind) } else { None },
            time: self.stored.or(self.time),
            logged: self.time.filter(|_| !is_stored),
            reported: self.reported,
            has_stored_time: is_stored || self.stored.is_some(),
            message: self.message,
            details: Details::Seen(self.details),
            trigger: self.trigger,
            channel: self.channel,
            sources: Sources::one(self.source),
            place: Place {
                nanos,
                from_table: self.is_table(),
                log_begins: self.source.input.tally.span.map_or(0, |(from, _)| from.nanos),
                order: self.order,
            },
            witness,
        }
    }
}

impl<'a> Event<'a> {
    fn absorb(&mut self, other: Self) {
        if self.message.is_empty() {
            self.message = other.message;
        }
        if self.trigger == Trigger::Unknown {
            self.trigger = other.trigger;
        }
        if other.has_stored_time
            && !self.has_stored_time
            && other.time.is_some_and(|time| time.precision == Precision::Nanos)
        {
            (self.time, self.has_stored_time) = (other.time, true);
        }
        (self.time, self.logged) = (self.time.or(other.time), self.logged.or(other.logged));
        self.reported = self.reported.into_iter().chain(other.reported).min();
        self.details.absorb(&other.details);
        for source in other.sources.iter().copied() {
            // One input's sightings come together, so a long list need not be searched.
            if !self.sources.iter().rev().take(16).any(|known| known.same_input(&source)) {
                self.sources.push(source);
            }
        }
    }
}

/// The events of one task in their order. All sightings have the same kind of time.
pub(super) fn merge<'a>(sightings: &mut [Sighting<'a>]) -> Vec<Event<'a>> {
    let rank = |channel| if let Channel::Table(_) = channel { Channel::Table(0) } else { channel };
    // Stable, so each witness keeps its order and the inputs theirs.
    sightings.sort_by_cached_key(|sighting| (rank(sighting.channel), sighting.time_is_outer));
    let (stored, others) =
        sightings.split_at_mut(sightings.partition_point(|sighting| sighting.channel == Channel::Stored));
    let mut events = merge_stored(stored);
    let mut witnesses: Vec<&[Sighting<'a>]> = others.chunk_by(Sighting::same_witness).collect();
    witnesses.sort_by_key(|witness| (rank(witness[0].channel), witness[0].time_is_outer, witness[0].nanos()));
    for (witness, number) in witnesses.into_iter().zip(1..) {
        align(&mut events, witness, number);
    }
    events.sort_by_key(|event| event.place);
    join_delayed_requests(&mut events);
    drop_refused_requests(&mut events);
    drop_endings_of_success(&mut events);
    events
}

/// Stored events are the same if their type and time are. The result is sorted by those.
fn merge_stored<'a>(stored: &mut [Sighting<'a>]) -> Vec<Event<'a>> {
    stored.sort_by_cached_key(|sighting| (sighting.kind, sighting.nanos()));
    let mut events: Vec<Event<'a>> = Vec::with_capacity(stored.len());
    for sighting in stored.iter() {
        let event = sighting.new_event(sighting.nanos(), 0);
        match events.last_mut().filter(|last| last.kind == sighting.kind && sighting.distance(last).is_some()) {
            Some(last) => last.absorb(event),
            None => events.push(event),
        }
    }
    events.iter_mut().for_each(|event| event.sources.sort_by_path());
    events
}

/// Pairs one witness's sightings one to one with known events, and adds the others. `events` stay sorted by type and time.
fn align<'a>(events: &mut Vec<Event<'a>>, witness: &[Sighting<'a>], number: u32) {
    let known = events.len();
    let mut previous = Nanos::MIN;
    let mut repeats = Repeats::default();
    for sighting in witness.iter().filter(|sighting| !repeats.is_repeat(sighting)) {
        let nanos = sighting.nanos();
        let from = events[..known]
            .partition_point(|event| (event.kind, event.place.nanos) < (sighting.kind, nanos - INDIRECT_LAG));
        let nearby = events[from..known]
            .iter()
            .enumerate()
            .take_while(|(_, event)| event.kind == sighting.kind && event.place.nanos <= nanos + INDIRECT_LAG);
        let free = nearby.filter(|(_, event)| event.witness != number);
        let nearest = free.filter_map(|(at, event)| Some((sighting.distance(event)?, from + at))).min();
        // What a witness shows after an event stays after it, even if its coarser time is earlier.
        let step = sighting.time.map_or(SECOND, |time| time.precision.step());
        let event =
            sighting.new_event(if (nanos..nanos + step).contains(&previous) { previous } else { nanos }, number);
        previous = match nearest {
            Some((_, at)) => {
                events[at].absorb(event);
                events[at].witness = number;
                events[at].place.nanos
            }
            None => events.push_mut(event).place.nanos,
        };
    }
    if events.len() > known {
        events.sort_by_key(|event| (event.kind, event.place));
    }
}

/// Finds lines that one input holds twice, as when a paste quotes a line above the log or a log was appended to itself.
#[derive(Default)]
struct Repeats<'a> {
    latest: Option<Nanos>,
    seen: Vec<(Nanos, &'a EventKind)>,
}

impl<'a> Repeats<'a> {
    fn is_repeat(&mut self, sighting: &Sighting<'a>) -> bool {
        let Some(time) = sighting.time.filter(|_| !sighting.is_table()) else { return false };
        let key = (time.nanos, sighting.kind);
        let at = self.seen.partition_point(|known| *known < key);
        // Two real `Killing` events can share a millisecond, and anything can share a second.
        let can_double = *sighting.kind == KnownEvent::Killing || time.precision == Precision::Seconds;
        let went_back = self.latest.is_some_and(|latest| time.nanos < latest);
        self.latest = self.latest.max(Some(time.nanos));
        if self.seen.get(at) == Some(&key) {
            return went_back || !can_double;
        }
        self.seen.insert(at, key);
        false
    }
}

/// An allocation-wide restart is stored when it is requested and logged when the task's turn comes, which can be a
/// group delay later. Two requests with nothing between them, one known only each way, are that one event.
fn join_delayed_requests(events: &mut Vec<Event<'_>>) {
    let mut joined: Vec<Event<'_>> = Vec::with_capacity(events.len());
    let mut open_request = None;
    for event in events.drain(..) {
        if let Some(at) = open_request.filter(|_| event.is(KnownEvent::RestartSignaled) && event.logged.is_some()) {
            let request: &mut Event<'_> = &mut joined[at];
            if !event.has_stored_time
                || event.time.zip(request.time).is_some_and(|(a, b)| (a.nanos - b.nanos).abs() < SECOND)
            {
                request.absorb(event);
                continue;
            }
        }
        if event.is(KnownEvent::RestartSignaled) {
            let is_early = event.has_stored_time && event.logged.is_none() || event.channel == Channel::Implied;
            open_request = is_early.then_some(joined.len());
        } else if event.is(KnownEvent::Terminated) || event.is(KnownEvent::Restarting) || event.is(KnownEvent::Started)
        {
            open_request = None;
        }
        joined.push(event);
    }
    *events = joined;
}

/// A TRACE log shows a restart or kill request also for a task that is not running and refuses it.
fn drop_refused_requests(events: &mut Vec<Event<'_>>) {
    let ends_run = |event: &Event<'_>| {
        event.is(KnownEvent::Terminated) || event.is(KnownEvent::Killed) || event.is(KnownEvent::Restarting)
    };
    let is_step = |event: &&Event<'_>| ends_run(event) || event.is(KnownEvent::Started);
    let is_refused = |at: usize| {
        let event = &events[at];
        if event.is_direct() || !event.is(KnownEvent::RestartSignaled) && !event.is(KnownEvent::Killing) {
            return false;
        }
        let (before, after) = (events[..at].iter().rev().find(is_step), events[at..].iter().find(is_step));
        let was_running = before.is_some_and(|before| before.is(KnownEvent::Started));
        !was_running && !after.is_some_and(ends_run)
    };
    let mut refused = (0..events.len()).map(is_refused).collect::<Vec<_>>().into_iter();
    events.retain(|_| refused.next() != Some(true));
}

/// A task that has finished well is logged as not restarting too: always in Nomad 0.8, and later if its policy allows no
/// restarts. It gets no such event, which a source that shows events proves.
fn drop_endings_of_success(events: &mut Vec<Event<'_>>) {
    let (mut is_shown, mut has_failed) = (false, false);
    events.retain(|event| {
        is_shown |= event.channel != Channel::Implied;
        if event.is(KnownEvent::Terminated) || event.is(KnownEvent::Restarting) {
            has_failed = event.details.exit_code.is_some_and(|code| code != 0);
        }
        has_failed |= event.is(KnownEvent::DriverFailure);
        !(event.may_mean_success() && is_shown && !has_failed)
    });
}
