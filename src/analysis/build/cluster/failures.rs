//! The first of each series of like failures.

use std::collections::BTreeSet;
use std::ptr;

use nforensics_parsers::facts::{KnownEvent, launcher_id};
use nforensics_parsers::time::{MINUTE, Nanos, Time};
use rustc_hash::FxHashSet;

use super::entry;
use crate::analysis::Case;
use crate::diagnosis::problems::NODE_DOWN;
use crate::history::{Event, Run, Source, Trigger};
use crate::model::{Entry, EntryKind, Severity, Timestamp};
use crate::rules::Subject;
use crate::rules::shared::{first_line, gist, kind_of_error};
use crate::words::{count, list};

/// After this long without one, a like failure is a first again.
const PAUSE: Nanos = 10 * MINUTE;

struct Failure<'h> {
    kind: EntryKind,
    subject: Subject<'h>,
    time: Option<Time>,
    /// Equal for like failures of one job and task.
    likeness: String,
    what: String,
    source: Option<Source<'h>>,
}

/// With `shows_lost_nodes`, the list already has each node that went down.
pub(super) fn entries(case: &Case<'_>, shows_lost_nodes: bool) -> Vec<Entry> {
    let mut failures = of_tasks(case);
    let failed: FxHashSet<_> = failures.iter().filter_map(|failure| failure.subject.alloc).map(ptr::from_ref).collect();
    for (rule, finding) in case.examine().diagnosed.found {
        let subject = finding.subject;
        let is_of_job = subject.job.is_some() || subject.alloc.is_some();
        let is_listed = subject.alloc.is_some_and(|alloc| failed.contains(&ptr::from_ref(alloc)))
            || shows_lost_nodes && rule.id == NODE_DOWN;
        // What befalls the servers befalls every job.
        let is_general = !is_of_job
            && subject.node_id.is_none()
            && case.filter.overlaps(finding.time, finding.until.or(finding.time));
        if finding.severity > Severity::Info && !is_listed && (is_general || case.filter.shows_finding(&finding)) {
            failures.push(Failure {
                kind: if is_of_job { EntryKind::Failure } else { EntryKind::Cluster },
                subject,
                time: finding.time,
                likeness: format!("{} {} {}", rule.id, finding.cause, finding.episode),
                source: finding.steps.first().map(|step| step.sources[0]),
                what: finding.message,
            });
        }
    }
    failures.sort_by(|a, b| (key(a), a.time).cmp(&(key(b), b.time)));
    let follows = |a: &Failure<'_>, b: &Failure<'_>| {
        key(a) == key(b) && a.time.zip(b.time).is_none_or(|(a, b)| b.since(a).is_some_and(|gap| gap.nanos <= PAUSE))
    };
    failures.chunk_by(follows).map(first_of).collect()
}

fn key<'f>(Failure { subject, likeness, .. }: &'f Failure<'_>) -> ([Option<&'f str>; 4], &'f str) {
    ([subject.namespace, subject.job.map(launcher_id), subject.group, subject.task], likeness)
}

fn first_of(series: &[Failure<'_>]) -> Entry {
    let (first, last) = (&series[0], &series[series.len() - 1]);
    let nodes: BTreeSet<_> = series.iter().filter_map(|failure| failure.subject.node_name).collect();
    let mut what = first.what.clone();
    let adds_node = first.kind == EntryKind::Failure && nodes.iter().any(|node| !what.contains(node));
    what.extend(adds_node.then(|| format!("; on {}", list(nodes, 3))));
    if series.len() > 1 {
        let until = last.time.map_or_else(String::new, |time| format!(" until {}", Timestamp(time).second_of_day()));
        what += &format!("; {}{until}", count(series.len(), "time"));
    }
    Entry { count: series.len(), ..entry(first.kind, first.time, &first.subject, &what, first.source) }
}

fn of_tasks<'h>(case: &Case<'h>) -> Vec<Failure<'h>> {
    let mut failures = Vec::new();
    for alloc in case.history.allocs.iter().filter(|alloc| case.filter.shows_alloc(alloc)) {
        let node_name = alloc.node_name.or(alloc.agent.map(|agent| case.history.agents[agent].name));
        for task in &alloc.tasks {
            let failed = task.runs().filter_map(failure_in).filter(|(event, _)| case.filter.shows_time(event.time));
            failures.extend(failed.map(|(event, how)| Failure {
                kind: EntryKind::Failure,
                subject: Subject { node_name, ..Subject::task(alloc, task) },
                time: event.time,
                likeness: if event.is(KnownEvent::Terminated) { how.clone() } else { kind_of_error(&how) },
                what: format!("{} {how}", task.title()),
                source: Some(event.sources[0]),
            }));
        }
    }
    failures
}

/// The event at which a run failed, and how.
fn failure_in(run: Run<'_>) -> Option<(&Event<'_>, String)> {
    let said =
        |event: &Event<'_>| if event.message.is_empty() { event.kind.word().into() } else { gist(event.message) };
    let own_exit = run.find(KnownEvent::Terminated).filter(|_| run.request.is_none() && run.trigger().is_none());
    if let Some(exit) = own_exit.filter(|exit| exit.details.exit_code != Some(0) || run.restarting.is_some()) {
        let how = match (exit.details.signal.filter(|signal| *signal > 0), exit.details.exit_code) {
            _ if exit.is_oom_kill() => "ran out of memory".into(),
            (Some(signal), _) => format!("ended by signal {signal}"),
            (None, Some(code)) => format!("exited with code {code}"),
            (None, None) => "exited".into(),
        };
        return Some((exit, how));
    }
    if let Some(request) = run.restart_request().filter(|request| request.trigger == Trigger::Check) {
        return Some((request, format!("was restarted by {}", first_line(request.message))));
    }
    let is_failure = |event: &&Event<'_>| {
        Event::FAILED_STEPS.iter().any(|kind| event.is(*kind)) || event.is(KnownEvent::Killing) && event.fails_task()
    };
    if let Some(event) = run.events.iter().find(is_failure) {
        return Some((event, format!("failed: {}", said(event))));
    }
    // An old log shows only the restart.
    let restart = run.restarting.filter(|_| run.trigger().is_none() && run.exit.is_none())?;
    Some((restart, "failed and was restarted".into()))
}
