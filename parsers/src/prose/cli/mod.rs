//! The output of the `nomad` command, and tables copied from the web UI.
//!
//! A section belongs to the block above it only while nothing foreign comes between them: after prose, a fence or
//! a prompt, a table could be about anything.

mod columns;
mod events;
mod fields;
mod monitor;
mod placement;
mod stamp;
mod subject;
mod tables;
mod untimed;

pub use stamp::after_time;
pub use untimed::event_of_message;

use super::words::{command_id, is_elision, is_fence};
use crate::gather::{Flaw, Format, Gather};
use crate::line::Line;
use crate::time::Time;
use events::EventTable;
use fields::{Fields, key_and_value};
use subject::Subject;
use tables::Table;

/// Headings of sections that are read, or that hold nothing of use, less any colon.
const HEADINGS: &[&str] = &[
    "Allocated Resources",
    "Allocation Addresses",
    "Allocation Resource Utilization",
    "Allocations",
    "Attributes",
    "CPU Stats",
    "CSI Volumes",
    "Children Job Summary",
    "Deployed",
    "Device Group Attributes",
    "Device Resource Utilization",
    "Device Stats",
    "Dispatched Jobs",
    "Drivers",
    "Evaluations",
    "Failed Placements",
    "Future Rescheduling Attempts",
    "Host Networks",
    "Host Resource Utilization",
    "Host Volumes",
    "Latest Deployment",
    "Memory Stats",
    "Meta",
    "Multiregion Deployment",
    "No allocations placed",
    "Node Events",
    "Nomad Service Checks",
    "Parameterized Job",
    "Parameterized Job Summary",
    "Placement Failure",
    "Placement Metrics",
    "Previously Launched Jobs",
    "Recent Events",
    "Related Evaluations",
    "Summary",
    "Task Events",
    "Task Resources",
    "Tasks",
];

/// How the CLI says, in the middle of its output, that it could not reach a node for one part of it.
const COMPLAINTS: [&str; 5] =
    ["Couldn't retrieve", "Omitting resource", "Error retrieving", "Error fetching", "error fetching"];

#[derive(Default)]
enum Section {
    #[default]
    None,
    Fields(Fields),
    Events(EventTable),
    Table(Table),
    /// Under a heading, up to the next blank line.
    Unread,
}

#[derive(Default)]
pub struct CliReader {
    subject: Subject,
    section: Section,
    placement: placement::PlacementReader,
    /// A time alone on the previous line, as the monitor prints before a deployment.
    printed: Option<Time>,
    /// Set by a line that belongs to the output and says nothing that is read.
    pub passed_over: bool,
}

impl CliReader {
    pub fn line(&mut self, line: &Line<'_>, out: &mut Gather) -> bool {
        let text = line.text.trim();
        if text.is_empty() {
            match &mut self.section {
                Section::Events(table) => table.blank(),
                Section::Table(Table { has_rows: true, .. }) | Section::Unread => self.section = Section::None,
                _ => {}
            }
            return false;
        }
        let printed = self.printed.take();
        if is_elision(text) {
            self.elision(line, out);
            return false;
        }
        if self.continues_section(line, text, out) || self.begins_section(line, text, printed, out) {
            return true;
        }
        self.other_line(line, text, out)
    }

    pub fn close(&mut self, out: &mut Gather) {
        self.end_section(out);
        self.subject.close(out);
    }

    /// Whether a line that was just refused may yet turn out to go on with a task event's description.
    pub fn may_be_in_description(&self, line: &Line<'_>) -> bool {
        matches!(&self.section, Section::Events(table) if table.has_loose_end()) && !line.text.starts_with("Error ")
    }

    /// The rows on either side of a gap are not neighbours, so they make two tables.
    fn elision(&mut self, line: &Line<'_>, out: &mut Gather) {
        if let Section::Events(table) = &mut self.section
            && !table.is_empty()
        {
            let before = std::mem::replace(table, EventTable::after_gap(line.number));
            before.finish(self.subject.alloc_id().as_ref(), self.subject.task.as_mut(), out);
        }
    }

    fn continues_section(&mut self, line: &Line<'_>, text: &str, out: &mut Gather) -> bool {
        match &mut self.section {
            Section::Fields(fields) => {
                let added = key_and_value(text).is_some_and(|(key, value)| fields.add(line, key, value));
                if !added {
                    self.end_section(out);
                }
                added
            }
            Section::Events(table) => table.row(line),
            Section::Table(table) => table.row(line, &mut self.subject, out),
            Section::None | Section::Unread => false,
        }
    }

    fn begins_section(&mut self, line: &Line<'_>, text: &str, printed: Option<Time>, out: &mut Gather) -> bool {
        let heading = text.trim_start_matches("==> ").trim_matches('*');
        let next = if let Some(("ID", id)) = key_and_value(text) {
            let mut fields = Fields::starting_at(line, printed);
            fields.add(line, "ID", id);
            Section::Fields(fields)
        } else if let Some(task) = subject::task_heading(line, heading) {
            self.end_section(out);
            self.subject.begin_task(task, out);
            Section::None
        } else if events::is_header(text) {
            Section::Events(EventTable::under_header(line.number))
        } else if let Some(table) = Table::of_header(text) {
            out.tally.count(Format::CliText, u64::from(!self.subject.has_output()));
            Section::Table(table)
        } else if self.is_heading(heading) {
            Section::Unread
        } else if let Some(table) = EventTable::starting_at(line) {
            Section::Events(table)
        } else {
            return false;
        };
        self.end_section(out);
        if matches!(next, Section::Events(_)) {
            self.subject.begin_events(out);
        }
        self.section = next;
        true
    }

    fn is_heading(&self, text: &str) -> bool {
        let name = text.split(" (mode").next().unwrap_or(text).trim_end_matches(':');
        let stands_alone = matches!(name, "Recent Events" | "Placement Metrics");
        let expected = self.subject.has_output() || self.subject.asked_for.is_some() || stands_alone;
        expected && HEADINGS.contains(&name)
    }

    fn other_line(&mut self, line: &Line<'_>, text: &str, out: &mut Gather) -> bool {
        let is_command = text.starts_with("$ ") || text.contains("nomad ");
        let interrupts = is_fence(text) || is_command || text.starts_with("==> ");
        match &mut self.section {
            Section::Events(table) if !interrupts => {
                if stamp::leading(text).is_some_and(|stamp| columns::is_padded(stamp.rest)) {
                    out.tally.flaw(Flaw::NotUnderstood, line.number);
                    return true;
                }
                if let Some(sure) = table.continuation(text) {
                    return sure;
                }
            }
            Section::Table(_) if !interrupts && columns::is_padded(text) => {
                out.tally.flaw(Flaw::NotUnderstood, line.number);
                return true;
            }
            _ => {}
        }
        let is_unread = matches!(self.section, Section::Unread) && !interrupts;
        if !is_unread {
            self.end_section(out);
        }
        if monitor::line(line, text, &mut self.subject, out)
            || self.placement.line(line, monitor::message(text), is_unread, &mut self.subject, out)
            || self.task_field(text)
        {
            return true;
        }
        let is_complaint = COMPLAINTS.iter().any(|start| text.starts_with(start));
        if is_unread || (self.subject.has_output() && !interrupts && (is_tabular(text) || is_complaint)) {
            self.passed_over = true;
            return self.subject.has_output();
        }
        // A fence may stand between a command and its output.
        if self.subject.has_output() || !is_fence(text) {
            self.subject.close(out);
        }
        self.printed = stamp::whole(text);
        if is_command {
            let id = command_id(text, &["alloc status", "alloc-status", "status"]);
            self.subject.asked_for = id.map(|id| out.text(id));
            return id.is_some();
        }
        false
    }

    fn task_field(&mut self, text: &str) -> bool {
        let Some((task, (key, value))) = self.subject.task.as_mut().and_then(|task| Some((task, key_and_value(text)?)))
        else {
            return false;
        };
        match key {
            "Started At" => task.started_at = stamp::whole(value),
            "Finished At" => task.finished_at = stamp::whole(value),
            "Last Restart" => task.last_restart = stamp::whole(value),
            "Total Restarts" => task.restarts = value.parse().ok(),
            _ => return false,
        }
        true
    }

    fn end_section(&mut self, out: &mut Gather) {
        match std::mem::take(&mut self.section) {
            Section::Fields(fields) => match fields.observation(self.subject.job().map(|job| &*job)) {
                Some(observation) => {
                    out.tally.count(Format::CliText, 1);
                    self.subject.begin(observation, out);
                }
                None => {
                    out.tally.skipped += fields.line_count();
                    if self.subject.has_output() {
                        self.subject.close(out);
                    }
                }
            },
            Section::Events(table) => {
                let ends_output = table.has_loose_end();
                table.finish(self.subject.alloc_id().as_ref(), self.subject.task.as_mut(), out);
                self.subject.end_task();
                if ends_output {
                    self.subject.close(out);
                }
            }
            _ => {}
        }
    }
}

/// A line of some section that is not known here.
fn is_tabular(text: &str) -> bool {
    let (first, rest) = columns::first_cell(text);
    key_and_value(text).is_some()
        || (!rest.is_empty() && first.len() <= 40 && !first.ends_with(['.', ',', ':', '?', '!']))
}
