//! The cluster's timeline, one entry on each line.

use super::screen::{BOLD, DIM, GOOD, PLAIN, Screen, padded, style_of, width_of};
use crate::model::{ClusterTimeline, EntryKind, Severity};
use crate::report::cluster::{TITLE, rows};
use crate::words::count;

const WIDEST_SUBJECT: usize = 32;

pub(crate) fn cluster(timeline: &ClusterTimeline, width: usize) -> String {
    let mut screen = Screen::new(width);
    screen.line(&[(BOLD, TITLE)]);
    screen.notes(timeline.notes.iter().filter(|note| note.incomplete));
    let rows = rows(&timeline.entries);
    let widest = rows.iter().map(|row| width_of(&row.subject)).max().unwrap_or(0).min(WIDEST_SUBJECT);
    for row in rows {
        row.date.iter().for_each(|date| screen.line(&[(DIM, date)]));
        let style = match row.entry.kind {
            EntryKind::Change | EntryKind::Node => PLAIN,
            EntryKind::Recovery => GOOD,
            _ => style_of(Severity::Error),
        };
        let subject = padded(&row.subject, widest.max(width_of(&row.subject)));
        let lead = format!("{:8}  {:7}  {subject}  ", row.time, row.kind);
        screen.paragraph((style, &lead), width_of(&lead), (PLAIN, &row.entry.summary));
    }
    screen.gap();
    screen.notes(timeline.notes.iter().filter(|note| !note.incomplete));
    screen.footer(&count(timeline.entries.len(), "event"), &timeline.summary, &timeline.inputs);
    screen.finish()
}
