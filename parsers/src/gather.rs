//! Where the readers put what they understood and what went wrong.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::facts::{Cite, EventDetails, Fact, Level, Observation, Placement, Text, worded};
use crate::line::{Line, offset_in};
use crate::time::{DAY, Nanos, Time};
use crate::zone::Zones;

pub const MAX_EXCERPT: usize = 500;

/// Sharing is only an economy, so after this many a table starts afresh. A small one stays in the cache.
const SHARED: usize = 3_500;

worded! {
    /// A kind of record.
    Format {
        AgentLog = "agent-log",
        EventStream = "event-stream",
        Api = "api",
        JobFile = "job-file",
        CliText = "cli-text",
        DeployLog = "deploy-log",
        Levant = "levant",
        NeighbourLog = "neighbour-log",
    }
}

worded! {
    /// Something wrong with part of an input.
    Flaw {
        Damaged = "damaged",
        NotUnderstood = "not-understood",
        Cut = "cut",
        Filtered = "filtered",
        MonitorDropped = "monitor-dropped",
        UnnamedTable = "unnamed-table",
        RelativeTimes = "relative-times",
        RecordTooLong = "record-too-long",
        NestedTooDeep = "nested-too-deep",
        TooManyWarnings = "too-many-warnings",
    }
}

/// How often a flaw occurs, and where first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Occurrences {
    pub count: u64,
    pub first_line: u64,
}

/// A line that shows which zone and date go with the incomplete times near it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ZoneHint {
    /// It holds for the wrapper's clock and not for the agent's.
    pub outer: bool,
    pub line: u64,
    pub instant: Time,
    pub offset: Nanos,
}

impl ZoneHint {
    pub(crate) fn adds_nothing_to(&self, earlier: &Self) -> bool {
        (self.outer, self.offset, self.instant.nanos / DAY)
            == (earlier.outer, earlier.offset, earlier.instant.nanos / DAY)
    }
}

/// Where one reply of the API stands in an input: one JSON value, such as a list of allocations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reply {
    pub line: u64,
    /// Counted from 0.
    pub column: u64,
    pub last_line: u64,
    pub is_list: bool,
}

/// The event stream sends an empty frame at least this often.
pub const STREAM_HEARTBEAT: Nanos = 30 * crate::time::SECOND;

/// A time in which an event stream missed writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Break {
    pub began: Time,
    /// The Raft index at which the stream goes on.
    pub next_index: u64,
}

/// How many records there are of each [`Format`].
pub type RecordCounts = [u64; Tally::FORMATS.len()];

/// What an input holds, apart from its facts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally {
    pub records: RecordCounts,
    /// Lines that are not Nomad's: prose, other programs' logs. Blank lines do not count.
    pub skipped: u64,
    /// Log lines that Consul or Vault could have written just as well.
    pub unattributed: u64,
    pub flaws: BTreeMap<Flaw, Occurrences>,
    /// The lowest level of any log line.
    pub level: Option<Level>,
    pub has_client_log: bool,
    pub has_server_log: bool,
    /// The earliest and latest log line, among those whose time is most complete.
    pub span: Option<(Time, Time)>,
    pub zone_hints: Vec<ZoneHint>,
    /// Heartbeats of the event stream after its last news. Each shows that time went on.
    pub idle_heartbeats: u32,
    /// Oldest first.
    pub breaks: Vec<Break>,
    /// It begins with `[]`, as the API answers when there is nothing to list. Only its name says of what.
    pub empty_list: bool,
    /// In the order of the input.
    pub replies: Vec<Reply>,
}

impl Tally {
    pub const FORMATS: [Format; 8] = [
        Format::AgentLog,
        Format::EventStream,
        Format::Api,
        Format::JobFile,
        Format::CliText,
        Format::DeployLog,
        Format::Levant,
        Format::NeighbourLog,
    ];

    pub fn count(&mut self, format: Format, records: u64) {
        self.records[format as usize] += records;
    }

    pub fn records_of(&self, format: Format) -> u64 {
        self.records[format as usize]
    }

    pub fn records(&self) -> u64 {
        self.records.iter().sum()
    }

    /// Whether it has no record of what a cluster did. Any error that was read from it could then be anyone's.
    pub fn has_only_job_files(&self) -> bool {
        self.records() == self.records_of(Format::JobFile)
    }

    pub fn formats(&self) -> impl Iterator<Item = Format> {
        Self::FORMATS.into_iter().filter(|format| self.records_of(*format) > 0)
    }

    pub fn flaw(&mut self, flaw: Flaw, line: u64) {
        self.add_flaws(flaw, Occurrences { count: 1, first_line: line });
    }

    fn add_flaws(&mut self, flaw: Flaw, more: Occurrences) {
        let known = self.flaws.entry(flaw).or_insert(Occurrences { count: 0, ..more });
        *known = Occurrences { count: known.count + more.count, first_line: known.first_line.min(more.first_line) };
    }

    #[inline(always)]
    pub fn cover(&mut self, time: Time) {
        // Nearly every line is as late as the one before.
        let is_latest =
            |last: &Time| (last.anchor, last.precision) == (time.anchor, time.precision) && last.nanos <= time.nanos;
        match &mut self.span {
            Some((_, last)) if is_latest(last) => last.nanos = time.nanos,
            _ => self.widen(time),
        }
    }

    fn widen(&mut self, time: Time) {
        self.span = match self.span {
            Some((first, last)) if first.anchor == time.anchor => Some((first.min(time), last.max(time))),
            Some((first, _)) if first.anchor < time.anchor => self.span,
            _ => Some((time, time)),
        };
    }

    pub fn saw_level(&mut self, level: Level) {
        self.level = Some(self.level.map_or(level, |lowest| lowest.min(level)));
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        Self::FORMATS.into_iter().for_each(|format| self.count(format, other.records_of(format)));
        self.skipped += other.skipped;
        self.unattributed += other.unattributed;
        other.flaws.into_iter().for_each(|(flaw, more)| self.add_flaws(flaw, more));
        other.level.into_iter().for_each(|level| self.saw_level(level));
        self.has_client_log |= other.has_client_log;
        self.has_server_log |= other.has_server_log;
        other.span.into_iter().flat_map(<[Time; 2]>::from).for_each(|time| self.cover(time));
        self.zone_hints.extend(other.zone_hints);
        self.replies.extend(other.replies);
    }
}

#[derive(Default)]
pub struct Gather {
    pub observations: Vec<Observation>,
    pub tally: Tally,
    pub(crate) zones: Zones,
    texts: FxHashSet<Text>,
    /// By the id of their allocation.
    placements: FxHashMap<Text, Arc<Placement>>,
    /// The last few, newest first.
    details: VecDeque<Arc<EventDetails>>,
    /// For the agent's clock and the wrapper's.
    last_hints: [Option<ZoneHint>; 2],
}

impl Gather {
    pub fn text(&mut self, text: &str) -> Text {
        if let Some(known) = self.texts.get(text) {
            return known.clone();
        }
        if self.texts.len() >= SHARED {
            self.texts.clear();
        }
        let text = Text::from(text);
        self.texts.insert(text.clone());
        text
    }

    /// The placement last kept for an allocation, if it is the same.
    pub fn placement(&self, id: &str, is_same: impl FnOnce(&Placement) -> bool) -> Option<Arc<Placement>> {
        self.placements.get(id).filter(|known| is_same(known)).cloned()
    }

    pub fn keep_placement(&mut self, id: &Text, placement: Placement) -> Arc<Placement> {
        if self.placements.len() >= SHARED {
            self.placements.clear();
        }
        self.placements.entry(id.clone()).insert_entry(placement.into()).get().clone()
    }

    pub fn details(&mut self, details: EventDetails) -> Arc<EventDetails> {
        self.details.iter().find(|known| ***known == details).cloned().unwrap_or_else(|| {
            self.details.truncate(7);
            self.details.push_front_mut(Arc::new(details)).clone()
        })
    }

    #[inline(always)]
    pub(crate) fn hint(&mut self, hint: ZoneHint) {
        let last = &mut self.last_hints[usize::from(hint.outer)];
        if !last.is_some_and(|last| hint.adds_nothing_to(&last)) {
            self.tally.zone_hints.push(*last.insert(hint));
        }
    }

    /// Some lines are read elsewhere, so the next hint may be news again.
    pub(crate) fn forget_last_hints(&mut self) {
        self.last_hints = [None; 2];
    }

    /// Records a fact that `line` states. With no time of its own it takes that of the line's wrapper.
    pub fn observe(&mut self, line: &Line<'_>, time: Option<Time>, fact: Fact) {
        let host = line.host.map(|host| self.text(host));
        let time_is_outer = time.is_none() && line.outer_time.is_some();
        self.observations.push(Observation {
            cite: Cite::of_line(line),
            time: time.or(line.outer_time),
            time_is_outer,
            host,
            fact,
        });
    }

    /// Records a fact that is written somewhere other than on the current line.
    pub fn observe_at(&mut self, cite: Cite, time: Option<Time>, fact: Fact) {
        self.observe_on_host(cite, time, None, fact);
    }

    pub fn observe_on_host(&mut self, cite: Cite, time: Option<Time>, host: Option<Text>, fact: Fact) {
        self.observations.push(Observation { cite, time, time_is_outer: false, host, fact });
    }
}

impl Cite {
    pub fn of_line(line: &Line<'_>) -> Self {
        Self::of_part(line, line.text.trim())
    }

    /// Cites a slice of the line's text. If a wrapper had to be decoded, the whole line is cited as it was written.
    pub fn of_part(line: &Line<'_>, part: &str) -> Self {
        let part = if offset_in(line.written, part).is_some() { part } else { line.written.trim() };
        let column = offset_in(line.written, part).unwrap_or(0) + 1;
        Self::new(line.number, column.try_into().unwrap_or(u32::MAX), clip(part, MAX_EXCERPT).into())
    }
}

/// The start of `text`, at most `max` bytes of it.
pub fn clip(text: &str, max: usize) -> &str {
    &text[..text.floor_char_boundary(max)]
}
