//! A task's table of events, from the CLI or the web UI.

use super::columns::first_cell;
use super::{stamp, untimed};
use crate::facts::{Channel, Cite, EventDetails, EventKind, Fact, KnownEvent, TaskEvent, TaskState, Text};
use crate::gather::{Flaw, Format, Gather, clip};
use crate::line::Line;
use crate::time::{Anchor, HOUR, MINUTE, Nanos, SECOND, Time};

const LONGEST_MESSAGE: usize = 4000;
/// How many lines of one description are waited through for the next row.
const MOST_LOOSE_LINES: usize = 12;

pub struct EventRow {
    cite: Cite,
    time: Option<Time>,
    zone: String,
    /// Grows with time, also where times are relative.
    order: Nanos,
    kind: EventKind,
    message: String,
}

/// The cell that comes next, in a paste with one cell on each line.
enum Awaited {
    Type(Cite, Time),
    Description,
}

pub struct EventTable {
    first_line: u64,
    rows: Vec<EventRow>,
    awaited: Option<Awaited>,
    /// Lines that belong to the last description only if another row follows.
    loose: Vec<String>,
    after_blank: bool,
    has_header: bool,
    follows_gap: bool,
    has_relative_times: bool,
}

pub fn is_header(text: &str) -> bool {
    let mut words = text.split([' ', '\t', '|']).filter(|word| !word.is_empty());
    words.next() == Some("Time") && words.next() == Some("Type") && words.next() == Some("Description")
}

impl EventTable {
    pub fn under_header(first_line: u64) -> Self {
        Self {
            first_line,
            rows: Vec::new(),
            awaited: None,
            loose: Vec::new(),
            after_blank: false,
            has_header: true,
            follows_gap: false,
            has_relative_times: false,
        }
    }

    pub fn after_gap(first_line: u64) -> Self {
        Self { follows_gap: true, ..Self::under_header(first_line) }
    }

    /// A table with no header, if this line can only be a row of one.
    pub fn starting_at(line: &Line<'_>) -> Option<Self> {
        let mut table = Self { has_header: false, ..Self::under_header(line.number) };
        table.row(line).then_some(table)
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Whether text that is not the table's came after its last row.
    pub fn has_loose_end(&self) -> bool {
        !self.loose.is_empty()
    }

    pub fn blank(&mut self) {
        self.after_blank = true;
    }

    /// Takes a row, a cell or a Markdown rule.
    pub fn row(&mut self, line: &Line<'_>) -> bool {
        let text = line.text.trim();
        let cells = text.strip_prefix('|').map_or(text, str::trim_start);
        let stamp = stamp::leading(cells);
        if let Some(stamp) = stamp.filter(|stamp| stamp.is_web_ui && stamp.rest.is_empty()) {
            self.awaited = Some(Awaited::Type(Cite::of_line(line), stamp.time));
            return true;
        }
        let row = match self.awaited.take() {
            Some(Awaited::Type(cite, time)) if self.accepts_type(text) => {
                self.awaited = Some(Awaited::Description);
                Some(EventRow::new(cite, Some(time), text, ""))
            }
            Some(Awaited::Description) if stamp.is_none() && !crate::prose::words::is_fence(text) => {
                self.append(text);
                return true;
            }
            _ => match stamp {
                Some(stamp) => self.type_and_description(stamp.rest).map(|(kind, message)| EventRow {
                    zone: stamp.zone.into(),
                    ..EventRow::new(Cite::of_line(line), Some(stamp.time), kind, message)
                }),
                None => self
                    .relative_row(line, cells)
                    .inspect(|_| self.has_relative_times = true)
                    .or_else(|| self.untimed_row(line, cells)),
            },
        };
        let Some(row) = row.filter(|row| !self.after_blank || self.goes_on_with(row)) else {
            return self.has_header && self.rows.is_empty() && text.chars().all(|c| "|-: ".contains(c));
        };
        std::mem::take(&mut self.loose).iter().for_each(|more| self.append(more));
        self.rows.push(row);
        self.after_blank = false;
        true
    }

    /// Takes a line that goes on with the last description. `Some(false)` while that is in doubt.
    pub fn continuation(&mut self, text: &str) -> Option<bool> {
        let message = &self.rows.last()?.message;
        if crate::prose::words::is_announced(message, text) && self.loose.is_empty() {
            self.after_blank = false;
            self.append(text);
            return Some(true);
        }
        let is_announced = message.ends_with(':') && self.loose.is_empty();
        if (self.after_blank && !is_announced) || self.loose.len() >= MOST_LOOSE_LINES {
            return None;
        }
        self.after_blank = false;
        self.loose.push(clip(text, LONGEST_MESSAGE).into());
        Some(false)
    }

    fn append(&mut self, more: &str) {
        if let Some(row) =
            self.rows.last_mut().filter(|row| row.message.len() < LONGEST_MESSAGE && more != "No message")
        {
            row.message = format!("{} {}", row.message, clip(more, LONGEST_MESSAGE)).trim_start().into();
        }
    }

    /// After a blank line, a row that breaks the order starts the table of some other task.
    fn goes_on_with(&self, row: &EventRow) -> bool {
        let (Some(first), Some(last)) = (self.rows.first(), self.rows.last()) else { return true };
        if first.order < last.order || (first.order == last.order && first.kind == KnownEvent::Received) {
            row.order >= last.order && row.kind != KnownEvent::Received
        } else {
            row.order <= last.order && last.kind != KnownEvent::Received
        }
    }

    /// The set of types is open, but only a table that is known to be one may use others.
    fn accepts_type(&self, cell: &str) -> bool {
        let could_be_type = cell.len() <= 40
            && cell.starts_with(|c: char| c.is_ascii_uppercase())
            && cell.chars().all(|c| c.is_ascii_alphabetic() || c == ' ');
        KnownEvent::parse(cell).is_some() || (could_be_type && (self.has_header || !self.rows.is_empty()))
    }

    /// Reads what follows a row's time.
    fn type_and_description<'a>(&self, rest: &'a str) -> Option<(&'a str, &'a str)> {
        let cells = rest.trim_start();
        if let Some(cells) = cells.strip_prefix('|') {
            let (kind, message) = cells.split_once('|').unwrap_or((cells, ""));
            return Some((kind.trim(), message.trim_end_matches([' ', '|']).trim()))
                .filter(|(kind, _)| self.accepts_type(kind));
        }
        if rest.starts_with("  ") || rest.starts_with('\t') || rest.starts_with(" \t") {
            return Some(first_cell(cells)).filter(|(kind, _)| self.accepts_type(kind));
        }
        // The padding was lost, so only a known type shows where the description starts.
        let ends = cells.match_indices(' ').map(|(at, _)| at).chain([cells.len()]).take(4);
        let end = ends.filter(|end| KnownEvent::parse(&cells[..*end]).is_some()).last().filter(|_| self.has_header);
        end.map(|end| (&cells[..end], cells[end..].trim_start())).or_else(|| untimed::type_and_message(cells, false))
    }

    fn untimed_row(&self, line: &Line<'_>, cells: &str) -> Option<EventRow> {
        // Among rows that have a time, such a line is the rest of a description.
        if self.has_relative_times || self.rows.last().is_some_and(|last| last.time.is_some()) {
            return None;
        }
        let (kind, message) = untimed::type_and_message(cells, self.has_header || !self.rows.is_empty())?;
        Some(EventRow::new(Cite::of_line(line), None, kind, message))
    }

    fn relative_row(&self, line: &Line<'_>, cells: &str) -> Option<EventRow> {
        if !cells.starts_with(|c: char| c.is_ascii_digit() || c == 'a') {
            return None;
        }
        let (age, mut rest) = relative_cell(cells)?;
        // A second cell holds the time since the event before, or nothing in the first row.
        let second = rest.trim_start().trim_start_matches('|').trim_start();
        if let Some((_, after)) = relative_cell(second) {
            rest = after;
        } else if second.starts_with('|') {
            rest = second;
        }
        let (kind, message) = self.type_and_description(rest)?;
        let message = if rest.trim_start().starts_with('|') { message.split('|').next()?.trim() } else { message };
        Some(EventRow { order: -age, ..EventRow::new(Cite::of_line(line), None, kind, message) })
    }

    pub fn finish(mut self, alloc: Option<&Text>, mut task: Option<&mut TaskState>, out: &mut Gather) {
        let (Some(first), Some(last)) = (self.rows.first(), self.rows.last()) else { return };
        let is_opening = |row: &EventRow| row.kind == KnownEvent::Received || row.kind == KnownEvent::TaskSetup;
        let oldest_first = if first.order == last.order {
            last.kind != KnownEvent::Received && (is_opening(first) || (self.has_relative_times && !is_opening(last)))
        } else {
            first.order < last.order
        };
        if self.has_relative_times {
            out.tally.flaw(Flaw::RelativeTimes, self.first_line);
        }
        if self.follows_gap {
            out.tally.flaw(Flaw::Filtered, self.first_line);
        }
        if alloc.is_none() {
            out.tally.flaw(Flaw::UnnamedTable, self.first_line);
        }
        if !oldest_first {
            self.rows.reverse();
        }
        if let Some(task) = &mut task {
            self.settle_zone(task);
        }
        out.tally.count(Format::CliText, 1);
        for row in self.rows {
            let event = TaskEvent {
                alloc: alloc.cloned(),
                task: task.as_ref().map(|task| task.name.clone()),
                details: out.details(EventDetails::from_message(&row.kind, &row.message)),
                message: out.text(&row.message),
                kind: row.kind,
                channel: Channel::Table(self.first_line as u32),
                reported: None,
            };
            out.observe_at(row.cite, row.time, Fact::TaskEvent(Box::new(event)));
        }
    }

    /// Takes the offset of a zone's abbreviation from an event that the task's own fields give in UTC.
    fn settle_zone(&mut self, task: &mut TaskState) {
        const STEP: Nanos = 15 * MINUTE;
        let latest_start = self.rows.iter().rfind(|row| row.kind == KnownEvent::Started);
        let pairs = [(latest_start, task.started_at), (self.rows.last(), task.finished_at)];
        let Some((zone, offset)) = pairs.into_iter().find_map(|(row, utc)| {
            let local = row?.time.filter(|time| time.anchor == Anchor::NoZone)?;
            let apart = local.nanos - utc.filter(|time| time.anchor == Anchor::Utc)?.nanos;
            let offset = (apart + STEP / 2).div_euclid(STEP) * STEP;
            ((apart - offset).abs() <= 2 * SECOND && offset.abs() <= 14 * HOUR).then_some((row?.zone.clone(), offset))
        }) else {
            return;
        };
        for row in self.rows.iter_mut().filter(|row| row.zone == zone) {
            let local = row.time.filter(|time| time.anchor == Anchor::NoZone);
            row.time = local.map(|time| time.at_offset(offset)).or(row.time);
            if local.is_some() && task.last_restart == local {
                task.last_restart = row.time;
            }
        }
    }
}

/// A leading cell such as `2h ago`, and the rest from its separator on.
fn relative_cell(cells: &str) -> Option<(Nanos, &str)> {
    let cell = first_cell(clip(cells, 40)).0.split('|').next()?.trim_end();
    Some((stamp::age(cell)?, &cells[cell.len()..]))
}

impl EventRow {
    fn new(cite: Cite, time: Option<Time>, kind: &str, message: &str) -> Self {
        let message = if matches!(message, "No message" | "<none>") { "" } else { clip(message, LONGEST_MESSAGE) };
        let order = time.map_or(0, |time| time.nanos);
        Self { cite, time, zone: String::new(), order, kind: EventKind::parse(kind), message: message.into() }
    }
}
