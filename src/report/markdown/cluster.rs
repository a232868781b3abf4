//! The cluster's timeline as a table for each day, to paste into a postmortem.

use super::inert::prose;
use crate::model::{ClusterTimeline, END_MARKER, MARKER};
use crate::report::cluster::{TITLE, rows};

pub(crate) fn cluster(timeline: &ClusterTimeline) -> String {
    // A bar ends a cell also inside code.
    let cell = |text: &str| prose(text).replace('|', "\\|");
    let mut text = format!("{MARKER}\n## {TITLE}\n");
    for note in timeline.notes.iter().filter(|note| note.incomplete) {
        text += &format!("\n**Incomplete:** {}\n", prose(&note.to_string()));
    }
    for row in rows(&timeline.entries) {
        text.extend(row.date.map(|date| format!("\n| {date} | Kind | Subject | What happened |\n|---|---|---|---|\n")));
        text += &format!("| {} | {} | {} | {} |\n", row.time, row.kind, cell(&row.subject), cell(&row.entry.summary));
    }
    text.extend(timeline.entries.is_empty().then_some("\nThe evidence shows no change and no failure.\n"));
    format!("{text}\n{END_MARKER}\n")
}
