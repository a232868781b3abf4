//! What a maintainer would ask for next: the events, the settings, the deployment and the log's warnings.

use super::inert::{block, prose};
use crate::model::{Allocation, Deployment, DeploymentState, Event, Finding, Notice, Settings, Stderr, Timestamp};
use crate::report::text::{padded, shortened, width_of};
use crate::report::wording::{self, block_label, location};
use crate::words::{count, short_id};

const EVENTS_SHOWN: usize = 30;
const STATES_SHOWN: usize = 12;
const BLOCKS_SHOWN: usize = 40;
const NOTICES_SHOWN: usize = 40;

/// `summary` is our own text, never an input's.
pub(super) fn folded(summary: &str, body: &str) -> String {
    format!("<details><summary>{summary}</summary>\n\n{body}</details>\n\n")
}

pub(super) fn clock(time: Option<Timestamp>) -> String {
    padded(&time.map_or_else(String::new, Timestamp::time_of_day), 12)
}

/// One line of a timeline.
struct Row {
    time: Option<Timestamp>,
    is_cited: bool,
    what: String,
}

/// The rows, with a line wherever the date changes.
fn dated(rows: &[Row]) -> Vec<String> {
    let (mut lines, mut date) = (Vec::new(), None);
    for row in rows {
        if let Some(time) = row.time.filter(|time| date != Some(time.date())) {
            lines.push(format!("  {} {}", date.insert(time.date()), time.zone()));
        }
        lines.push(format!("{} {}  {}", if row.is_cited { '>' } else { ' ' }, clock(row.time), row.what));
    }
    lines
}

/// At most `most` rows: those around the first that is cited, or else the last.
fn excerpt(rows: &[Row], most: usize) -> String {
    let wanted = rows.iter().position(|row| row.is_cited).map_or(rows.len(), |at| at.saturating_sub(most / 2));
    let from = wanted.min(rows.len().saturating_sub(most));
    let to = rows.len().min(from + most);
    let left_out = |number: usize, which: &str| (number > 0).then(|| format!("  … {}", count(number, which)));
    let lines = left_out(from, "earlier event").into_iter().chain(dated(&rows[from..to]));
    block(lines.chain(left_out(rows.len() - to, "later event")))
}

/// An allocation's events, verdicts and client restarts. Those that prove the finding are marked.
pub(super) fn events(alloc: &Allocation, finding: Option<&Finding>) -> String {
    let is_cited = |time: Option<Timestamp>, task: Option<&str>, event: Option<&str>| {
        let mut steps = finding.iter().flat_map(|finding| &finding.evidence);
        time.is_some()
            && steps.any(|step| (step.time, step.task.as_deref(), step.event.as_deref()) == (time, task, event))
    };
    let width = alloc.tasks.iter().filter_map(|task| task.name.as_deref()).map(width_of).max().unwrap_or(0).min(24);
    let mut events: Vec<_> =
        alloc.tasks.iter().flat_map(|task| task.events.iter().map(|event| (task.name.as_deref(), event))).collect();
    events.sort_by_key(|(_, event)| event.rank);
    let row = |(task, event): &(Option<&str>, &Event)| Row {
        time: event.time,
        is_cited: is_cited(event.time, *task, Some(&event.kind)),
        what: format!("{}  {:<16}  {}", padded(task.unwrap_or(""), width), event.kind, shortened(&event.message, 240)),
    };
    let mut rows: Vec<_> = events.iter().map(row).collect();
    let verdicts = alloc
        .health
        .iter()
        .map(|verdict| (verdict.time, if verdict.healthy { "marked healthy" } else { "marked unhealthy" }));
    let restarts = alloc.client_restarts.iter().flatten().map(|restart| (restart.time, "the client restarted"));
    let lost = alloc.lost.iter().map(|lost| (lost.time, "lost: its node is down"));
    for (time, what) in verdicts.chain(restarts).chain(lost) {
        let later =
            rows.iter().position(|row| time.zip(row.time).is_some_and(|(time, row)| time.0.surely_before(row.0)));
        rows.insert(
            later.unwrap_or(rows.len()),
            Row { time, is_cited: is_cited(time, None, None), what: format!("── {what}") },
        );
    }
    if rows.is_empty() {
        return String::new();
    }
    let id = alloc.id.as_deref().map_or_else(|| "the allocation".into(), |id| format!("allocation {}", short_id(id)));
    let legend = if rows.iter().any(|row| row.is_cited) { " (`>` marks the proof)" } else { "" };
    format!("Events of {}{legend}:\n\n{}", prose(&id), excerpt(&rows, EVENTS_SHOWN))
}

pub(super) fn deployment(deployment: &Deployment) -> String {
    let row = |state: &DeploymentState| Row {
        time: state.time,
        is_cited: false,
        what: format!("{:<10}  {}", state.status, wording::progress(state)),
    };
    let rows: Vec<_> = deployment.states.iter().map(row).collect();
    format!("History of deployment {}:\n\n{}", prose(short_id(&deployment.id)), excerpt(&rows, STATES_SHOWN))
}

pub(super) fn settings(settings: &Settings) -> String {
    let shown = &settings.blocks[..settings.blocks.len().min(BLOCKS_SHOWN)];
    let width = shown.iter().map(|part| width_of(&block_label(part))).max().unwrap_or(0).min(40);
    let lines = shown.iter().map(|part| format!("{}  {}", padded(&block_label(part), width), part.values.join(", ")));
    let more = (settings.blocks.len() > shown.len())
        .then(|| format!("… {}", count(settings.blocks.len() - shown.len(), "more block")));
    folded("Settings", &format!("Of {}:\n\n{}", prose(&wording::settings_title(settings)), block(lines.chain(more))))
}

pub(super) fn stderr(stderr: &Stderr) -> String {
    if stderr.lines.is_empty() {
        return String::new();
    }
    folded("The task's standard error", &block([&stderr.path].into_iter().chain(&stderr.lines)))
}

pub(super) fn notices(notices: &[Notice]) -> String {
    let heading = "### Warnings and errors logged around it\n\n";
    if notices.is_empty() {
        return format!("{heading}There are none in the input.\n\n");
    }
    let mut shown: Vec<_> = notices.iter().enumerate().collect();
    shown.sort_by_key(|(_, notice)| notice.level != "ERROR");
    shown.truncate(NOTICES_SHOWN);
    shown.sort_by_key(|(at, _)| *at);
    let row = |(_, notice): &(usize, &Notice)| {
        let times = if notice.occurrences > 1 { format!(" ({} times)", notice.occurrences) } else { String::new() };
        let place = notice.evidence.first().map(location).unwrap_or_default();
        let what = format!("{:<5}  {}{times}  {place}", notice.level, shortened(&notice.message, 300));
        Row { time: notice.time, is_cited: false, what }
    };
    let more = (notices.len() > shown.len())
        .then(|| format!("  … {} more; --format json lists them", notices.len() - shown.len()));
    heading.to_owned() + &block(dated(&shown.iter().map(row).collect::<Vec<_>>()).into_iter().chain(more))
}
