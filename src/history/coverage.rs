//! What the evidence would have shown, had it happened. Absence proves something only within that.

use nforensics_parsers::facts::{AllocShape, Channel, Level};
use nforensics_parsers::gather::{Break, Format};
use nforensics_parsers::time::{Gap, Nanos, SECOND, Time};

use super::horizons::latest;
use super::{Agent, Alloc, History, Seen, Source};
use crate::evidence::{Input, Part};

/// The kind of machine whose clock gave a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Clock {
    Client,
    Server,
}

/// How long the evidence goes on after some moment. Something that it does not show did not happen for this long.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Watched {
    pub gap: Gap,
    /// The two ends were read from different machines' clocks.
    pub compares_clocks: bool,
    /// What had to be inferred, as a clause.
    pub doubt: Option<&'static str>,
}

impl Agent<'_> {
    /// The time of the last line of its log, or the end of the recording that followed it.
    pub fn logged_until(&self) -> Option<Time> {
        // The file's last line may be another agent's.
        if let Some(writer) = self.writer {
            return writer.last_fact;
        }
        latest(
            self.inputs
                .iter()
                .filter_map(|input| Some(input.tally.span?.1))
                .chain(self.monitored.and_then(|log| log.whole_until)),
        )
    }

    /// Whether its log has every line of this level and above.
    pub fn logs_whole_at(&self, level: Level) -> bool {
        self.level().is_some_and(|lowest| lowest <= level)
            && self.monitored.is_none_or(|log| log.whole_until.is_some())
            && !self.inputs.iter().any(|input| input.is_lossy())
    }

    /// Whether its log shows tasks start and stop: at INFO from Nomad 1.5, and before that only at TRACE.
    pub fn logs_task_events(&self) -> bool {
        let is_recent = self.banners().next().is_some_and(|(_, version)| version.at_least(1, 5, 0));
        self.is_client() && self.logs_whole_at(if is_recent { Level::Info } else { Level::Trace })
    }
}

impl History<'_> {
    /// The last moment at which any evidence shows the servers, on their clock: a write, a heartbeat of the event
    /// stream or a log line. An object saved earlier may have changed by then; see [`Self::observed_until`].
    pub fn servers_observed_until(&self) -> Option<Time> {
        self.horizons.of_servers
    }

    /// The same for one input as a whole.
    pub fn input_observed_until(&self, input: &Input) -> Option<Time> {
        self.horizons.of_input(input)?.whole
    }

    /// The same for the objects of one part. A list or a stream would show any change to them up to this time.
    pub fn part_observed_until(&self, input: &Input, part: Part) -> Option<Time> {
        self.horizons.of_input(input)?.of_part(part)
    }

    /// The same for the part that holds a record.
    pub fn observed_until(&self, source: &Source<'_>) -> Option<Time> {
        self.horizons.of_input(source.input)?.of_source(source)
    }

    /// The breaks in an input's event stream, unless a recording vouches for it.
    pub fn breaks_in<'i>(&self, input: &'i Input) -> &'i [Break] {
        let has_any = self.horizons.of_input(input).is_some_and(|reach| !reach.next_breaks.is_empty());
        if has_any { &input.tally.breaks } else { &[] }
    }

    /// What shows that one of the servers' objects stayed as it last was for at least `wait` after `since`, a time on
    /// their clock. In a quiet cluster only the other API replies show that time went on.
    pub fn object_watched_for<T>(&self, revisions: &[Seen<'_, T>], since: Time, wait: Nanos) -> Option<Watched> {
        let watched = |until: Option<Time>, doubt| {
            let gap = until?.since(since).filter(|gap| gap.at_least >= wait)?;
            Some(Watched { gap, compares_clocks: false, doubt })
        };
        let own = revisions.iter().filter_map(|seen| self.observed_until(&seen.source)).max();
        let with_replies =
            self.horizons.of_replies.filter(|_| revisions.iter().any(|seen| seen.source.input.has_replies()));
        watched(own, None).or_else(|| watched(with_replies, Some("the API replies were saved together")))
    }

    /// Up to when the servers' copy of an allocation is known to be the newest one seen, on their clock. A list or a
    /// stream vouches for it up to its own last write; a single reply only for the moment that it was modified.
    pub fn alloc_observed_until(&self, alloc: &Alloc<'_>) -> Option<Time> {
        let of_revisions = alloc.revisions.iter().flat_map(|revision| {
            let vouches = revision.shape == AllocShape::Stub || revision.source.is_streamed();
            [revision.last_written(), self.observed_until(&revision.source).filter(|_| vouches)]
        });
        // Equal snapshots are kept once, but an event keeps every input that shows it.
        let last_events = alloc.tasks.iter().filter_map(|task| task.events.last());
        let streams = last_events.flat_map(|event| event.sources.iter()).filter(|source| source.is_streamed());
        latest(of_revisions.chain(streams.map(|source| self.observed_until(source))).flatten())
    }

    /// Up to when the log of an allocation's client would show its task events, on that client's clock.
    pub fn alloc_logged_until(&self, alloc: &Alloc<'_>) -> Option<Time> {
        let agent = &self.agents[alloc.agent?];
        let mut logged = alloc.tasks.iter().flat_map(|task| &task.events).filter(|event| event.logged.is_some());
        let shows_events = logged.any(|event| event.channel != Channel::Implied);
        agent.logged_until().filter(|_| shows_events && self.logs_alloc_at(alloc, Level::Info))
    }

    /// How long an allocation was observed after `since`, a time on `clock`. The longer of what its client's log and
    /// the servers' records cover; the same clock wins unless the other reaches clearly further.
    pub fn alloc_watched(&self, alloc: &Alloc<'_>, since: Time, clock: Clock) -> Option<Watched> {
        let ends = [(self.alloc_logged_until(alloc), Clock::Client), (self.alloc_observed_until(alloc), Clock::Server)];
        let watched = ends.into_iter().filter_map(|(end, own)| {
            Some(Watched { gap: end?.since(since)?, compares_clocks: own != clock, doubt: None })
        });
        watched.max_by_key(|watched| watched.gap.nanos - if watched.compares_clocks { 5 * SECOND } else { 0 })
    }

    /// How long an allocation is presumed unchanged after `since`, if the list that shows it was saved together with
    /// the other API replies in its folder. In a quiet cluster only those show that time went on.
    pub fn alloc_presumed(&self, alloc: &Alloc<'_>, since: Time, clock: Clock) -> Option<Watched> {
        let lists = alloc.revisions.iter().filter(|revision| revision.shape == AllocShape::Stub);
        let ends = lists.filter_map(|list| self.horizons.of_input(list.source.input)?.folder);
        Some(Watched {
            gap: ends.max()?.since(since)?,
            compares_clocks: clock != Clock::Server,
            doubt: Some("the list of allocations was taken to be as recent as the replies saved beside it"),
        })
    }

    /// What shows that an allocation stayed as it is for at least `wait` after `since`, if anything does.
    pub fn alloc_watched_for(&self, alloc: &Alloc<'_>, since: Time, clock: Clock, wait: Nanos) -> Option<Watched> {
        let covers = |watched: &Watched| watched.gap.at_least >= wait;
        self.alloc_watched(alloc, since, clock)
            .filter(covers)
            .or_else(|| self.alloc_presumed(alloc, since, clock).filter(covers))
    }

    pub fn has_format(&self, format: Format) -> bool {
        self.inputs.iter().any(|input| input.tally.records_of(format) > 0)
    }

    /// Whether the evidence has the servers' own copies of allocations, or would have if there were any.
    pub fn shows_stored_allocs(&self) -> bool {
        self.has_format(Format::EventStream) || self.allocs.iter().any(|alloc| alloc.last_index().is_some())
    }

    pub fn shows_task_events(&self) -> bool {
        let is_shown = |alloc: &Alloc<'_>| alloc.shows_task_events();
        self.fully_recorded_at().is_some()
            || self.allocs.iter().any(is_shown)
            || self.allocs.is_empty() && self.agents.iter().any(Agent::logs_task_events)
    }

    /// Whether the servers' objects are there, as opposed to logs alone.
    pub fn shows_deployments(&self) -> bool {
        !self.deployments.is_empty()
            || self.fully_recorded_at().is_some()
            || self.has_format(Format::EventStream) && self.allocs.iter().all(|alloc| alloc.deployment_id.is_none())
    }

    /// Whether the log of an allocation's client has every line of this level and above.
    pub fn logs_alloc_at(&self, alloc: &Alloc<'_>, level: Level) -> bool {
        let in_log = alloc.tasks.iter().flat_map(|task| &task.events).any(|event| event.logged.is_some());
        in_log && alloc.agent.is_some_and(|agent| self.agents[agent].logs_whole_at(level))
    }
}
