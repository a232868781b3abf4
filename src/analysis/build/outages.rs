//! Words the times in which groups ran too few allocations.

use nforensics_parsers::time::MILLISECOND;

use super::{evidence, owned};
use crate::analysis::Case;
use crate::history::{self, Wait};
use crate::model::{Evidence, Outage, Phase, Timestamp};
use crate::rules::Subject;

pub(super) fn is_shown(case: &Case<'_>, outage: &history::Outage<'_>) -> bool {
    let (history, filter) = (case.history, case.filter);
    let is_named = filter.names(&Subject::job(&history.jobs[outage.job]))
        || history.allocs_at(&outage.allocs).any(|alloc| filter.names(&Subject::alloc(alloc)));
    is_named && filter.overlaps(Some(outage.start), outage.end)
}

pub(super) fn outage(case: &Case<'_>, outage: &history::Outage<'_>) -> Outage {
    let job = &case.history.jobs[outage.job];
    let began = if outage.may_be_older { "too few run from here on, and maybe before" } else { "it begins" };
    let records = [(outage.opened_by, Some(outage.start), began), (outage.closed_by, outage.end, "it ends")];
    let records = records
        .into_iter()
        .filter_map(|(source, time, note)| Some(Evidence { time: time.map(Timestamp), ..evidence(&source?, note) }));
    let phase = |(wait, length): &(Wait<'_>, i64)| Phase { what: words(*wait), duration_ms: length / MILLISECOND };
    Outage {
        namespace: owned(job.namespace),
        job: job.id.into(),
        group: outage.group.into(),
        desired: outage.desired.into(),
        lowest_running: outage.lowest.into(),
        start: Timestamp(outage.start),
        end: outage.end.map(Timestamp),
        duration_ms: outage.length() / MILLISECOND,
        recovery: outage.recovery.iter().map(phase).collect(),
        evidence: records.collect(),
    }
}

/// To follow a duration: `22s in prestart task restore`.
pub(super) fn words(wait: Wait<'_>) -> String {
    match wait {
        Wait::RescheduleDelay => "waiting for the reschedule delay",
        Wait::Replacement => "with no replacement",
        Wait::Node => "waiting for a node",
        Wait::Image => "waiting for an image",
        Wait::Artifact => "waiting for an artifact",
        Wait::Template => "waiting for a template",
        Wait::Prestart(task) => return format!("in prestart task {task}"),
        Wait::Starting => "starting",
        Wait::Restarting => "restarting",
    }
    .into()
}
