//! Tasks that a client keeps running without servers, against `stop_on_client_after`.

use nforensics_parsers::facts::Role;
use nforensics_parsers::time::{Gap, Nanos, SECOND, format_duration, parse_duration};
use rustc_hash::FxHashMap;

use super::outliving;
use crate::history::{Event, History, Spec, Task};
use crate::rules::Finding;
use crate::rules::shared::between;
use crate::rules::tasks::client_lines::Line;
use crate::rules::tasks::subjects::TaskCase;

/// A heartbeat that gets through is not logged, but puts the next one off for longer than this.
const RETRY_SLACK: Nanos = 4 * SECOND;

/// For each agent, the first and last line of each unbroken series of failed heartbeats.
pub(super) type Outages<'h> = FxHashMap<usize, Vec<(Line<'h>, Line<'h>)>>;

pub(super) fn outages<'h>(history: &'h History<'h>) -> Outages<'h> {
    let mut outages = Outages::default();
    for line in history.notices.iter().filter(|line| line.message.starts_with("error heartbeating")) {
        let Some(agent) = line.agent else { continue };
        let known = outages.entry(agent.get()).or_default();
        match known.last_mut().filter(|(_, last)| is_retry(last, line)) {
            Some((_, last)) => *last = *line,
            None => known.push((*line, *line)),
        }
    }
    outages
}

fn is_retry(failure: &Line<'_>, next: &Line<'_>) -> bool {
    // A JSON log gives durations in nanoseconds.
    let period = failure.field("period").and_then(|period| parse_duration(period).or_else(|| period.parse().ok()));
    between(failure.time, next.time)
        .zip(period)
        .is_some_and(|(gap, period)| gap.at_least <= period.saturating_add(RETRY_SLACK))
}

pub(super) struct CutOff<'h> {
    start: &'h Event<'h>,
    /// The first and the last failed heartbeat.
    first: Line<'h>,
    last: Line<'h>,
    outlived: Gap,
    spec: Spec<'h>,
}

pub(super) fn detect<'h>(case: TaskCase<'h>, outages: &Outages<'h>, grace: Nanos) -> Option<CutOff<'h>> {
    let TaskCase { history, alloc, task } = case;
    let outages = outages.get(&alloc.agent?).filter(|_| task.role != Some(Role::Poststop))?;
    let spec = alloc.spec()?;
    let after = spec.group.stop_on_client_after.value.filter(|after| *after > 0)?;
    // A log that shows no task events would not show the kill either.
    history.alloc_logged_until(alloc)?;
    let allowance = after.saturating_add(spec.group.shutdown_delay.value?).saturating_add(grace);
    // The kill of any task shows that the client acted; the others follow in turn.
    let runs = alloc.tasks.iter().filter_map(Task::last_run);
    let acted = runs.filter_map(|run| run.stop_request()?.time).min();
    let run = task.last_run()?;
    let start = run.start?;
    outages.iter().find_map(|&(first, last)| {
        let until = [last.time, acted, run.end().and_then(|end| end.time)].into_iter().flatten().min();
        let outlived = between(first.time.max(start.time), until).filter(|gap| gap.at_least > allowance)?;
        Some(CutOff { start, first, last, outlived, spec })
    })
}

impl<'h> CutOff<'h> {
    pub fn describe(self, case: TaskCase<'h>) -> Finding<'h> {
        let Self { start, first, last, outlived, spec } = self;
        let setting = &spec.group.stop_on_client_after;
        let (name, limit) = (case.task.title(), format_duration(setting.value.unwrap_or(0)));
        // Servers are upgraded first, so the client's release will do.
        let releases = [case.history.server_release(first.time), case.history.client_release(case.alloc, first.time)];
        let is_ignored =
            spec.group.has_old_stop_setting && releases.iter().any(|release| release.at_least(1, 10, 0) == Some(true));
        let (why, remedy) = if is_ignored {
            let remedy = format!("write disconnect {{ stop_on_client_after = \"{limit}\" }} in the group; then ");
            ("because Nomad ignores stop_after_client_disconnect from 1.10 on".into(), remedy)
        } else {
            (format!("but stop_on_client_after is {limit}"), String::new())
        };
        let message = format!("{name} kept running for {outlived} after its client lost the servers, {why}");
        outliving(case, message)
            .on_client(case.history, first.time)
            .last_seen(last.time)
            .impact(
                "The servers assume that this copy has stopped, and may start a replacement. Both can then write data.",
            )
            .advice(remedy + "check whether a replacement ran at the same time, and what both wrote")
            .cause("cut off")
            .sign("cut_off", !is_ignored)
            .event(case.task, start)
            .cite(first, "the first heartbeat fails")
            .cite(last, "heartbeats still fail")
            .setting(&spec, setting, "the job's limit")
    }
}
