//! The limits that the configuration sets for a group.

mod counts;
mod tasks;

use std::collections::BTreeSet;

use nforensics_parsers::time::{Nanos, format_duration};
use rustc_hash::FxHashMap;

use crate::history::availability::{Availability, nanos};
use crate::history::{Alloc, History, Job};
use crate::model::Severity;
use crate::rules::shared::{Detected, Unjudged, Unseen};
use crate::rules::{Finding, Need, Outcomes, Rule, Subject};
use crate::words::shell_word;

pub(crate) const INVARIANT_BROKEN: &str = RULE.id;

/// Its subjects come from the configuration: see [`check_invariant`].
pub(super) static RULE: Rule = Rule::new("invariant-broken", include_str!("page.md"), |_, _| {}).caused_by(&[
    "node-heartbeat-missed",
    "placement-blocked",
    "crash-loop",
    "oom-killed",
    "check-restart-loop",
    "restarts-exhausted",
    "task-start-failure",
    "prestart-failed",
    "template-blocked",
    "template-restart-storm",
    "deployment-failed",
    "alloc-not-replaced",
]);

const WHOLE_GROUP: Need<'_> = Need::Other(
    "every allocation, version and task event of the invariant's job, to its end: nforensics collect -o evidence --duration 10m",
);
const A_SUBJECT: Need<'_> =
    Need::Other("a named job that the invariant's limit applies to: nforensics collect -o evidence --duration 10m");

/// One limit of an invariant.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Promise {
    Running { least: u32, grace: Nanos },
    Outage(Nanos),
    TimeToHealthy(Nanos),
    Restarts(u32),
}

impl Promise {
    fn key(self) -> &'static str {
        match self {
            Self::Running { .. } => "min_running",
            Self::Outage(_) => "max_outage",
            Self::TimeToHealthy(_) => "max_time_to_healthy",
            Self::Restarts(_) => "max_restarts",
        }
    }

    fn as_written(self) -> String {
        let value = match self {
            Self::Running { least: number, grace: 0 } | Self::Restarts(number) => number.to_string(),
            Self::Running { least, grace } => format!("{least} and grace = {}", format_duration(grace)),
            Self::Outage(longest) | Self::TimeToHealthy(longest) => format_duration(longest),
        };
        format!("{} = {value}", self.key())
    }
}

/// One group, held to one limit.
struct Group<'g, 'h> {
    history: &'h History<'h>,
    job: &'h Job<'h>,
    name: &'h str,
    allocs: &'g [&'h Alloc<'h>],
    /// `None` for a batch job.
    availability: Option<&'g Availability<'h>>,
    /// A recording is held to the limit only from its start.
    from: Nanos,
    promise: Promise,
}

impl<'h> Group<'_, 'h> {
    /// `None` if the limit does not apply to it.
    fn judge(&self) -> Option<Detected<'h, Finding<'h>>> {
        if self.job.kind().is_none() {
            return Some(Err(Need::Job(self.job.namespace, self.job.id).into()));
        }
        match self.promise {
            Promise::Running { least, grace } => Some(counts::running(self, self.availability?, least, grace)),
            Promise::Outage(longest) => Some(counts::outage(self, self.availability?, longest)),
            Promise::TimeToHealthy(longest) => tasks::time_to_healthy(self, longest),
            Promise::Restarts(most) => tasks::restarts(self, most),
        }
    }

    fn finding(&self, what: &str) -> Finding<'h> {
        let subject = Subject { group: Some(self.name), ..Subject::job(self.job) };
        Finding::in_job(Severity::Error, subject, format!("group {} {what}", self.name))
            .impact(format!("The configuration asks for {}.", self.promise.as_written()))
            .advice(format!(
                "see what came before it: nforensics timeline PATH --cluster --job {}",
                shell_word(self.job.id)
            ))
            .cause(self.promise.key())
    }
}

/// `subjects` are the positions of the invariant's jobs, each with its groups.
pub(crate) fn check_invariant<'h>(
    history: &'h History<'h>,
    subjects: &[(usize, BTreeSet<&'h str>)],
    promises: &[Promise],
    out: &mut Outcomes<'h>,
) {
    // An allocation that only a log shows is in no job's list.
    let mut by_group: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for alloc in &history.allocs {
        let job = alloc.job_id.and_then(|id| history.job_position(alloc.namespace, id));
        by_group.entry((job, alloc.group)).or_default().push(alloc);
    }
    let from = nanos(history.recording_began()).unwrap_or(Nanos::MIN);
    let mut was_applied = vec![false; promises.len()];
    for (position, groups) in subjects {
        let (job, availability) = (&history.jobs[*position], history.availability(*position));
        if groups.is_empty() {
            out.cannot_tell(Need::Job(job.namespace, job.id));
            was_applied.fill(true);
        }
        for &name in groups {
            let allocs = by_group.get(&(Some(*position), Some(name))).map_or(&[][..], Vec::as_slice);
            let availability = availability.iter().find(|own| own.group == name);
            for (&promise, was_applied) in promises.iter().zip(&mut was_applied) {
                let Some(answer) = (Group { history, job, name, allocs, availability, from, promise }).judge() else {
                    continue;
                };
                *was_applied = true;
                match answer {
                    Ok(Some(finding)) => out.found_apart(finding),
                    Ok(None) => out.clear(),
                    Err(Unjudged(need) | Unseen(need)) => out.cannot_tell(need),
                }
            }
        }
    }
    if was_applied.contains(&false) {
        out.cannot_tell(A_SUBJECT);
    }
}
