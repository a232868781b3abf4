//! When each group went down and came back.

use nforensics_parsers::time::{MINUTE, Nanos};

use super::entry;
use crate::analysis::Case;
use crate::analysis::build::outages::{is_shown, words};
use crate::history::Outage;
use crate::model::{Entry, EntryKind};
use crate::rules::Subject;
use crate::words::{list, rounded_duration};

/// This many outages of a group, each this soon after the last, are listed as one.
const LOOP: (usize, Nanos) = (3, MINUTE);

pub(super) fn entries(case: &Case<'_>) -> Vec<Entry> {
    let mut outages = case.history.outages();
    outages.retain(|outage| is_shown(case, outage));
    outages.sort_by_key(|outage| (outage.job, outage.group));
    let within = |pause: Nanos| {
        move |a: &Outage<'_>, b: &Outage<'_>| {
            (a.job, a.group) == (b.job, b.group) && b.start.nanos - a.until.nanos <= pause
        }
    };
    let mut entries = Vec::new();
    for series in outages.chunk_by(within(LOOP.1)) {
        let unbroken: Vec<_> = series.chunk_by(within(0)).collect();
        if unbroken.len() >= LOOP.0 {
            entries.extend(of_loop(case, series, unbroken.len()));
        } else {
            entries.extend(unbroken.into_iter().flat_map(|spans| of_spans(case, spans)));
        }
    }
    // One that began before the window still says why a group is down in it.
    entries.retain(|entry| case.filter.overlaps(entry.time.map(|time| time.0), None));
    entries
}

/// Spans that follow one another with no recovery between.
fn of_spans(case: &Case<'_>, spans: &[Outage<'_>]) -> Vec<Entry> {
    let began = spans.iter().enumerate().map(|(at, span)| {
        let worse = spans[..at].last().filter(|before| before.lowest < span.lowest);
        let after = worse.map(|before| format!(", after {} with {}", rounded_duration(before.length()), before.lowest));
        let kind = if worse.is_some() { EntryKind::Recovery } else { EntryKind::Outage };
        let since = after.as_deref().unwrap_or(if span.may_be_older { ", maybe since earlier" } else { "" });
        let still =
            span.end.is_none().then(|| format!("; still so after {}{}", rounded_duration(span.length()), spent(span)));
        let what = format!("{} of {}{since}{}", span.lowest, span.desired, still.unwrap_or_default());
        entry(kind, Some(span.start), &subject(case, span), &what, span.opened_by)
    });
    let longest = spans.iter().max_by_key(|span| span.length()).map(spent).unwrap_or_default();
    began.chain(recovery(case, spans, &format!(", after {}{longest}", rounded_duration(total(spans))))).collect()
}

fn of_loop(case: &Case<'_>, spans: &[Outage<'_>], times: usize) -> Vec<Entry> {
    let (first, lowest) = (&spans[0], spans.iter().map(|span| span.lowest).min().unwrap_or(0));
    let still = if spans.iter().any(|span| span.end.is_none()) { "; the last goes on" } else { "" };
    let what =
        format!("{lowest} of {}; {times} times, {} in all{still}", first.desired, rounded_duration(total(spans)));
    let began = entry(EntryKind::Outage, Some(first.start), &subject(case, first), &what, first.opened_by);
    [Entry { count: times, ..began }]
        .into_iter()
        .chain(recovery(case, spans, &format!(", after the last of {times} outages")))
        .collect()
}

fn recovery(case: &Case<'_>, spans: &[Outage<'_>], after: &str) -> Option<Entry> {
    let last = spans.last().filter(|last| last.end.is_some())?;
    let count = match last.after {
        Some((_, 0)) => "no longer wanted".into(),
        Some((running, desired)) => format!("{running} of {desired}"),
        None => "running".into(),
    };
    Some(entry(EntryKind::Recovery, last.end, &subject(case, last), &(count + after), last.closed_by))
}

fn subject<'h>(case: &Case<'h>, outage: &Outage<'h>) -> Subject<'h> {
    Subject { group: Some(outage.group), ..Subject::job(&case.history.jobs[outage.job]) }
}

fn total(spans: &[Outage<'_>]) -> Nanos {
    spans.iter().map(Outage::length).sum()
}

fn spent(outage: &Outage<'_>) -> String {
    let waits =
        list(outage.recovery.iter().map(|(wait, time)| format!("{} {}", rounded_duration(*time), words(*wait))), 4);
    if waits.is_empty() { waits } else { format!(" ({waits})") }
}
