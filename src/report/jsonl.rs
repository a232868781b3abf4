//! One JSON object a line, for `jq` and log stores.

use std::io::{self, Write};

use serde::Serialize;

use super::json::Inert;
use crate::model::{
    Change, ClusterTimeline, Entry, Event, Finding, Note, Outage, Problem, Report, Timeline, Unexplained, Verdict,
};

/// A part of a report, with the name of its kind in `record`.
#[derive(Serialize)]
#[serde(tag = "record", rename_all = "lowercase")]
enum Part<'r> {
    Problem(&'r Problem),
    Unaffected { job: &'r str },
    Finding(&'r Finding),
    Outage(&'r Outage),
    Change(&'r Change),
    Unexplained(&'r Unexplained),
    Entry(&'r Entry),
    Note(&'r Note),
    Verdict(&'r Verdict),
}

#[derive(Serialize)]
struct Versioned<'r> {
    schema_version: u32,
    #[serde(flatten)]
    part: Part<'r>,
}

/// Writes the problems first, and the verdict last.
pub(crate) fn report(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let parts = (report.problems.iter().map(Part::Problem))
        .chain(report.unaffected_jobs.iter().map(|job| Part::Unaffected { job }))
        .chain(report.findings.iter().map(Part::Finding))
        .chain(report.outages.iter().map(Part::Outage))
        .chain(report.changes.iter().map(Part::Change))
        .chain(report.unexplained.iter().map(Part::Unexplained))
        .chain(report.notes.iter().map(Part::Note))
        .chain([Part::Verdict(&report.verdict)]);
    write(parts.map(|part| Versioned { schema_version: report.schema_version, part }), out)
}

/// Writes each entry, and then the notes.
pub(crate) fn cluster(timeline: &ClusterTimeline, out: &mut dyn Write) -> io::Result<()> {
    let parts = timeline.entries.iter().map(Part::Entry).chain(timeline.notes.iter().map(Part::Note));
    write(parts.map(|part| Versioned { schema_version: timeline.schema_version, part }), out)
}

/// An event with all that places it, so that each line stands alone.
#[derive(Serialize)]
struct Line<'t> {
    schema_version: u32,
    namespace: Option<&'t str>,
    job: Option<&'t str>,
    group: Option<&'t str>,
    alloc_id: Option<&'t str>,
    node_id: Option<&'t str>,
    node_name: Option<&'t str>,
    task: Option<&'t str>,
    #[serde(flatten)]
    event: &'t Event,
}

/// Writes every task event and loss in time order. Those without a time come last, in their own order.
pub(crate) fn timeline(timeline: &Timeline, out: &mut dyn Write) -> io::Result<()> {
    let mut lines = Vec::new();
    for (position, alloc) in timeline.allocations.iter().enumerate() {
        let of_tasks = alloc.tasks.iter().map(|task| (task.name.as_deref(), &task.events[..]));
        for (task, events) in of_tasks.chain([(None, alloc.lost.as_slice())]) {
            let line = |event| Line {
                schema_version: timeline.schema_version,
                namespace: alloc.namespace.as_deref(),
                job: alloc.job.as_deref(),
                group: alloc.group.as_deref(),
                alloc_id: alloc.id.as_deref(),
                node_id: alloc.node_id.as_deref(),
                node_name: alloc.node_name.as_deref(),
                task,
                event,
            };
            lines.extend(events.iter().map(|event| (position, line(event))));
        }
    }
    lines.sort_by_key(|(position, line)| {
        let time = line.event.time.map(|time| (time.0.anchor, time.0.nanos));
        (time.is_none(), time, *position, line.event.rank)
    });
    write(lines.iter().map(|(_, line)| line), out)
}

fn write(lines: impl Iterator<Item = impl Serialize>, out: &mut dyn Write) -> io::Result<()> {
    let mut out = io::BufWriter::with_capacity(64 << 10, Inert(out));
    for line in lines {
        serde_json::to_writer(&mut out, &line)?;
        out.write_all(b"\n")?;
    }
    out.flush()
}
