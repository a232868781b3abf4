//! The limits on how many allocations run.

use nforensics_parsers::time::{Nanos, format_duration};

use super::{Group, WHOLE_GROUP};
use crate::history::Outage;
use crate::history::availability::{Availability, FOR_EVER, Level, time_of};
use crate::rules::shared::Detected;
use crate::rules::{Finding, Need};

const A_START: Need<'_> =
    Need::Other("the first start of the invariant's job: nforensics collect -o evidence --duration 10m");

/// Each unbroken series of the levels that pass the test.
fn spells(levels: &[Level], test: impl Fn(&Level) -> bool) -> Vec<&[Level]> {
    let series = levels.chunk_by(|a, b| a.to == b.from && test(a) == test(b));
    series.filter(|spell| test(&spell[0])).collect()
}

fn bounds(spell: &[Level]) -> (Nanos, Nanos) {
    (spell[0].from, spell[spell.len() - 1].to)
}

/// Whether one of the spells may have lasted too long, or may still do so.
fn may_exceed(spells: &[&[Level]], from: Nanos, longest: Nanos) -> bool {
    spells
        .iter()
        .map(|spell| bounds(spell))
        .any(|(began, to)| to == FOR_EVER || to.saturating_sub(began.max(from)) > longest)
}

/// Those from each start of the job to its stop. It has started once enough ran, or some did and the rest failed.
fn in_service(availability: &Availability<'_>, least: u32) -> Vec<Level> {
    let (mut has_run, mut has_started) = (false, false);
    let mut levels = availability.levels();
    levels.retain(|level| {
        let enough = level.desired.map_or(least, |desired| desired.clamp(1, least));
        has_run = !level.is_stopped && (has_run || level.running.possible > 0);
        has_started = has_run && (has_started || level.running.possible >= enough.into() || level.vacant > 0);
        has_started
    });
    levels
}

pub(super) fn running<'h>(
    group: &Group<'_, 'h>,
    availability: &Availability<'h>,
    least: u32,
    grace: Nanos,
) -> Detected<'h, Finding<'h>> {
    let mut levels = in_service(availability, least);
    let has_started = !levels.is_empty();
    levels.retain(|level| level.to > group.from);
    let length = |spell: &[Level]| bounds(spell).1.min(availability.until).saturating_sub(spell[0].from);
    let mut breaches = spells(&levels, |level| level.running.possible < least.into());
    breaches.retain(|spell| length(spell) > grace);
    let Some(worst) = breaches.iter().copied().rev().max_by_key(|spell| length(spell)) else {
        let doubtful = spells(&levels, |level| level.running.sure < least.into());
        return match has_started {
            false => Err(A_START.into()),
            true if may_exceed(&doubtful, group.from.max(availability.shown_from), grace) => Err(WHOLE_GROUP.into()),
            true => Ok(None),
        };
    };
    let ((from, to), lowest) = (bounds(worst), worst.iter().map(|level| level.running.possible).min().unwrap_or(0));
    let may_be_longer =
        levels.iter().any(|level| (level.to == from || level.from == to) && level.running.sure < least.into());
    let bound = if may_be_longer { "at least " } else { "" };
    let what = format!("ran fewer than {least} for {bound}{}, and as few as {lowest}", format_duration(length(worst)));
    let (history, end) = (group.history, (to < FOR_EVER).then(|| time_of(to)));
    let [fell, rose] = [from, to].map(|at| availability.moment_at(at));
    let spec = group.job.newest_spec().filter(|_| fell.is_none()).map(|spec| spec.source);
    let mut finding = group
        .finding(&what)
        .on_servers(history, Some(time_of(from)))
        .lasting_until(end)
        .concerning(fell.map(|moment| &history.allocs[moment.alloc]))
        .record(Some(time_of(from)), fell.map(|moment| moment.source).or(spec), format!("fewer than {least} run"))
        .record(end, rose.map(|moment| moment.source), "enough run again");
    finding
        .also_at
        .extend(breaches.iter().filter(|spell| spell[0].from != from).map(|spell| Some(time_of(spell[0].from))));
    Ok(Some(finding))
}

pub(super) fn outage<'h>(
    group: &Group<'_, 'h>,
    availability: &Availability<'h>,
    longest: Nanos,
) -> Detected<'h, Finding<'h>> {
    let outages = availability.outages();
    let length = |spans: &[Outage<'_>]| spans.iter().map(Outage::length).sum::<Nanos>();
    let unbroken = outages.chunk_by(|a, b| a.until.nanos == b.start.nanos);
    let is_breach =
        |spans: &&[Outage<'_>]| length(spans) > longest && spans.iter().any(|span| span.until.nanos > group.from);
    let breaches: Vec<_> = unbroken.filter(is_breach).collect();
    let Some(worst) = breaches.iter().copied().rev().max_by_key(|spans| length(spans)) else {
        let levels = availability.levels();
        let doubtful = spells(&levels, |level| level.is_open() || level.shortage().is_some());
        let is_open = may_exceed(&doubtful, group.from.max(availability.shown_from), longest);
        return if is_open { Err(WHOLE_GROUP.into()) } else { Ok(None) };
    };
    let (first, last) = (&worst[0], &worst[worst.len() - 1]);
    let lowest = worst.iter().map(|span| span.lowest).min().unwrap_or(0);
    let what =
        format!("had an outage of {}, with {lowest} of {} running", format_duration(length(worst)), first.desired);
    let mut finding = group
        .finding(&what)
        .on_servers(group.history, Some(first.start))
        .lasting_until(last.end)
        .concerning(first.allocs.iter().map(|at| &group.history.allocs[*at]))
        .record(Some(first.start), first.opened_by, "the outage begins")
        .record(last.end, last.closed_by, "the outage ends");
    finding
        .also_at
        .extend(breaches.iter().map(|spans| Some(spans[0].start)).filter(|start| *start != Some(first.start)));
    Ok(Some(finding))
}
