//! When groups ran fewer allocations than they should.

mod curve;
mod group;
mod life;
mod place;
mod recovery;
mod wanted;

use std::collections::BTreeMap;
use std::ops::Range;

use nforensics_parsers::facts::JobKind;
use nforensics_parsers::time::{MINUTE, Nanos, SECOND, Time};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

pub(crate) use self::curve::{FOR_EVER, nanos, time_of};
pub(crate) use self::group::{Availability, Level};
use self::place::Vacancy;
pub(crate) use self::recovery::Wait;
use super::{History, Source};

/// Allocations that fail or return together do so this far apart, which is no outage of its own.
const TOGETHER: Nanos = 2 * SECOND;
/// Saving the API's replies takes a while, so the last of them may name an allocation that the list lacks.
const SAVING: Nanos = MINUTE;

/// A time with none running is an outage of its own, apart from one with too few before or after it.
#[derive(Clone)]
pub(crate) struct Outage<'a> {
    /// A position among the history's jobs.
    pub job: usize,
    pub group: &'a str,
    pub desired: u32,
    pub lowest: u32,
    pub start: Time,
    /// The evidence does not show the count before `start`. Only one that goes on is given then.
    pub may_be_older: bool,
    pub end: Option<Time>,
    /// Its end, or that of the evidence.
    pub until: Time,
    /// How many ran when it had ended, of how many that should.
    pub after: Option<(u32, u32)>,
    /// The positions of the allocations whose failure, loss or absence it is. The one that opened it is first.
    pub allocs: Vec<usize>,
    pub recovery: Vec<(Wait<'a>, Nanos)>,
    pub opened_by: Option<Source<'a>>,
    /// The start that ended it.
    pub closed_by: Option<Source<'a>>,
}

impl Outage<'_> {
    pub fn length(&self) -> Nanos {
        self.until.nanos - self.start.nanos
    }
}

impl<'h> History<'h> {
    /// Oldest first. Where the evidence leaves a count open, there is none.
    pub fn outages(&'h self) -> Vec<Outage<'h>> {
        let of_job = |job| Vec::from_iter(self.availability(job).iter().flat_map(Availability::outages));
        let mut outages: Vec<_> = (0..self.jobs.len()).into_par_iter().flat_map_iter(of_job).collect();
        outages.sort_by_key(|outage| outage.start.nanos);
        outages
    }

    /// Of each group of the job at this position, by name. Only a service or system job has any.
    pub fn availability(&'h self, position: usize) -> Vec<Availability<'h>> {
        let job = &self.jobs[position];
        if !matches!(job.kind(), Some(JobKind::Service | JobKind::System)) {
            return Vec::new();
        }
        let named = job.newest_spec().into_iter().flat_map(|spec| &spec.value.groups);
        let mut groups: BTreeMap<&str, Vec<usize>> = named.map(|group| (&*group.name, Vec::new())).collect();
        for (at, group) in job.allocs.iter().filter_map(|at| Some((*at, self.allocs[*at].group?))) {
            groups.entry(group).or_default().push(at);
        }
        groups.into_iter().map(|(group, allocs)| Availability::of(self, position, group, &allocs)).collect()
    }
}

impl Level {
    /// Whether the evidence cannot say if too few ran.
    pub fn is_open(&self) -> bool {
        self.desired.is_none_or(|desired| self.running.known().is_none() && self.running.sure < desired.into())
    }

    /// In an outage: how many should run, and how many did. A moment's gap in a sound update beside it does not count.
    pub fn shortage(&self) -> Option<(u32, u32)> {
        let (running, desired) = self.running.known().zip(self.desired)?;
        let is_brief = self.to.saturating_sub(self.from) < TOGETHER;
        let running = if is_brief { running.max(desired.saturating_sub(self.vacant)) } else { running };
        (self.vacant > 0 && running < desired).then_some((desired, running))
    }

    /// Equal for the levels of one outage: how many should run, and whether none did.
    fn kind(&self) -> Option<(u32, bool)> {
        self.shortage().map(|(desired, running)| (desired, running == 0))
    }
}

/// The levels of each outage, and those between. A moment of running between two times with none is no recovery.
fn spans(levels: &[Level]) -> Vec<&[Level]> {
    let (mut ranges, mut next): (Vec<Range<usize>>, _) = (Vec::new(), 0);
    for alike in levels.chunk_by(|a, b| a.kind() == b.kind()) {
        let (mut start, kind) = (next, alike[0].kind());
        next += alike.len();
        let is_near = |range: &&Range<usize>| alike[0].from.saturating_sub(levels[range.end - 1].to) < TOGETHER;
        let near = ranges.iter().rev().take_while(is_near);
        if let Some((_, true)) = kind
            && let Some(back) = near.into_iter().position(|range| levels[range.start].kind() == kind)
        {
            start = ranges.drain(ranges.len() - back - 1..).next().map_or(start, |range| range.start);
        }
        ranges.push(start..next);
    }
    ranges.into_iter().map(|range| &levels[range]).collect()
}

impl<'h> Availability<'h> {
    /// Oldest first.
    pub fn outages(&self) -> Vec<Outage<'h>> {
        if self.vacancies.is_empty() {
            return Vec::new();
        }
        let levels = self.levels();
        let spans = spans(&levels);
        let (mut outages, mut vacancies) = (Vec::new(), Vec::new());
        let mut coming = self.vacancies.iter().peekable();
        for (at, span) in spans.iter().enumerate() {
            let Some((desired, is_down)) = span[0].kind() else { continue };
            let (from, to) = (span[0].from, span[span.len() - 1].to);
            vacancies.extend(std::iter::from_fn(|| coming.next_if(|vacancy| vacancy.from < to)));
            vacancies.retain(|vacancy: &Vacancy| vacancy.to > from);
            let before = spans[..at].last().and_then(|span| span.last());
            let after = spans.get(at + 1).map(|span| &span[0]);
            let is_beside_down = before.iter().chain(&after).any(|level| matches!(level.kind(), Some((_, true))));
            let goes_on = after.is_none_or(|after| {
                let never_recovers = || spans[at + 1..].iter().copied().flatten().all(Level::is_open);
                after.from.saturating_add(SAVING) >= self.until && after.desired.is_some() && never_recovers()
            });
            let may_be_older = before.is_some_and(Level::is_open);
            let has_open_edge = may_be_older || after.is_some_and(Level::is_open);
            let until = if goes_on { self.until.min(to).max(from) } else { to };
            if !goes_on && (has_open_edge || !is_down && is_beside_down && to - from < TOGETHER) {
                continue;
            }
            let closing = vacancies.iter().find(|vacancy| vacancy.to == to).or(vacancies.first());
            let Some(closing) = closing.map(|vacancy| &self.places[vacancy.place]) else { continue };
            let (allocs, opened_by) = self.concerned(&vacancies, from, to);
            // A shorter span of too few may follow, so the count is the one that they settled at.
            let settled = levels[levels.partition_point(|level| level.from <= to.saturating_add(TOGETHER)) - 1];
            let settled = after.map(|after| if settled.running.sure > after.running.sure { settled } else { *after });
            outages.push(Outage {
                job: self.job,
                group: self.group,
                desired,
                lowest: span.iter().filter_map(Level::shortage).map(|(_, running)| running).min().unwrap_or(0),
                start: time_of(from),
                may_be_older,
                end: (!goes_on).then(|| time_of(to)),
                until: time_of(until),
                after: settled.filter(|_| !goes_on).and_then(|level| level.running.known().zip(level.desired)),
                allocs,
                recovery: recovery::spent(&closing.waits, from, until),
                opened_by,
                closed_by: closing.moments_in(to, to).iter().find(|own| !own.is_fault).map(|own| own.source),
            });
        }
        outages
    }

    /// The allocations that left these places empty or failed to fill them, and the record of the beginning.
    fn concerned(&self, vacancies: &[Vacancy], from: Nanos, to: Nanos) -> (Vec<usize>, Option<Source<'h>>) {
        // The last to begin is the one that made the count what it is.
        let openers = vacancies.iter().rev().filter(|vacancy| vacancy.from <= from);
        let (mut allocs, mut source) = (Vec::new(), None);
        for vacancy in openers.chain(vacancies.iter().filter(|vacancy| vacancy.from > from)) {
            let place = &self.places[vacancy.place];
            let opening = place.moments_in(vacancy.from, vacancy.from).first();
            let created_by = |time: Nanos| place.lives.partition_point(|life| life.created <= time);
            let lives =
                &place.lives[created_by(from.max(vacancy.from)).saturating_sub(1)..created_by(to.min(vacancy.to) - 1)];
            let refusal = self.refusals.get(self.refusals.partition_point(|(at, _)| *at < vacancy.from));
            let refusal = refusal.filter(|(at, _)| *at == vacancy.from).map(|(_, refusal)| refusal.source);
            let placed = || Some(lives.first()?.alloc.revisions.first()?.source);
            source = source.or(opening.map(|moment| moment.source)).or(refusal).or_else(placed);
            allocs.extend(opening.map(|moment| moment.alloc).into_iter().chain(lives.iter().map(|life| life.position)));
        }
        let mut known = FxHashSet::default();
        allocs.retain(|at| known.insert(*at));
        (allocs, source)
    }
}
