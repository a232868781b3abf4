//! The words of the cluster's timeline that its text and its Markdown share.

use std::collections::{BTreeMap, BTreeSet};

use nforensics_parsers::facts::launcher_id;

use super::wording::job_name;
use crate::model::{Entry, EntryKind, Timestamp};
use crate::words::short_id;

pub(super) const TITLE: &str = "Cluster timeline";

pub(super) struct Row<'t> {
    /// With its zone, if it is another than that of the row before.
    pub date: Option<String>,
    pub time: String,
    pub kind: &'static str,
    pub subject: String,
    pub entry: &'t Entry,
}

pub(super) fn rows<'t>(entries: &'t [Entry]) -> Vec<Row<'t>> {
    let mut groups: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    entries.iter().for_each(|entry| groups.entry(&entry.job).or_default().extend(&entry.group));
    let day =
        |time: Option<Timestamp>| time.map_or("no time".into(), |time| format!("{} {}", time.date(), time.zone()));
    let mut last = None;
    let row = |entry: &'t Entry| {
        let Entry { time, kind, job, .. } = entry;
        Row {
            date: Some(day(*time)).filter(|day| last.replace(day.clone()).as_ref() != Some(day)),
            time: time.map_or_else(String::new, Timestamp::second_of_day),
            kind: word(*kind),
            subject: subject(entry, groups[job].len() > 1),
            entry,
        }
    };
    entries.iter().map(row).collect()
}

/// Trouble is in capitals, so that it stands out without colour.
fn word(kind: EntryKind) -> &'static str {
    match kind {
        EntryKind::Change => "change",
        EntryKind::Node => "node",
        EntryKind::Cluster => "CLUSTER",
        EntryKind::Failure => "FAIL",
        EntryKind::Outage => "DOWN",
        EntryKind::Recovery => "up",
    }
}

/// A log does not name the job of a task.
fn subject(entry: &Entry, names_group: bool) -> String {
    let group = entry.group.as_ref().filter(|_| names_group).map_or_else(String::new, |group| format!(".{group}"));
    let job = entry.job.as_ref().map(|job| job_name(entry.namespace.as_deref(), launcher_id(job)) + &group);
    let node = entry.node_name.as_deref().or(entry.node_id.as_deref().map(short_id));
    job.unwrap_or_else(|| entry.task.as_deref().or(node).unwrap_or_default().into())
}
