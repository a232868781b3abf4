//! How many allocations of one group ran, against how many should have.

use std::collections::BTreeMap;

use nforensics_parsers::facts::{AllocShape, JobKind};
use nforensics_parsers::time::{Nanos, SECOND};

use super::curve::{Count, Curve, FOR_EVER, Stretch, nanos};
use super::life::{Life, Moment};
use super::place::{Place, Refusal, Scene, Vacancy, index_of};
use super::wanted::{self, Term};
use crate::history::{History, Job};

pub(crate) struct Availability<'h> {
    /// A position among the history's jobs.
    pub job: usize,
    pub group: &'h str,
    /// The evidence shows the group up to this time.
    pub until: Nanos,
    /// Before this time it had allocations or versions that the evidence does not reach back to.
    pub shown_from: Nanos,
    pub(super) places: Vec<Place<'h>>,
    pub(super) refusals: Vec<Refusal<'h>>,
    /// By their starts.
    pub(super) vacancies: Vec<Vacancy>,
    running: Curve,
    desired: Curve,
    stopped: Curve,
}

/// A stretch in which no count changes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Level {
    pub from: Nanos,
    pub to: Nanos,
    pub running: Count,
    /// `None` if the evidence does not show it.
    pub desired: Option<u32>,
    /// How many places are empty, and not for a sound start or replacement.
    pub vacant: u32,
    /// The job is stopped, or the group is scaled to 0.
    pub is_stopped: bool,
}

impl<'h> Availability<'h> {
    /// `allocs` are the positions of the group's allocations.
    pub(super) fn of(history: &'h History<'h>, position: usize, group: &'h str, allocs: &[usize]) -> Self {
        let job = &history.jobs[position];
        let mut lives: Vec<_> = allocs.iter().map(|at| Life::of(history, *at)).collect();
        lives.sort_by_key(|life| life.created);
        let terms = wanted::terms(history, job, group, &lives);
        let is_system = job.kind() == Some(JobKind::System);
        let refusals = if is_system { Vec::new() } else { refusals(history, job, group) };
        let until = observed_until(history, &lives, &refusals);
        let whole_from =
            if is_system { listed_from(job, &lives) } else { accounted_from(history, job, &lives, &terms, &refusals) };

        let mut by_place: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for life in lives {
            by_place.entry((life.alloc.node_id.filter(|_| is_system), index_of(life.alloc))).or_default().push(life);
        }
        let seen: Vec<_> = by_place.keys().filter_map(|(_, index)| *index).collect();
        // One place stands for all that no allocation has held.
        if !is_system {
            by_place.entry((None, (0..).find(|index| seen.get(*index as usize) != Some(index)))).or_default();
        }
        let has_several = by_place.values().filter(|lives| !lives.is_empty()).count() > 1;
        let scene = Scene { refusals: &refusals, until, has_several };
        let (mut places, mut vacancies, mut running, mut desired) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for ((_, index), lives) in by_place {
            let mut place = Place::of(history, lives, &refusals, until);
            let wanted = if is_system {
                place.wanted_on_node(history, &terms)
            } else {
                let terms = terms.iter().filter(|term| index.is_some() && term.count > index);
                terms.map(|term| Stretch::sure(term.from, term.to)).collect()
            };
            if is_system {
                desired.extend(&wanted);
            } else {
                let unknown_until = place.unknown_until().min(whole_from);
                place.runs.extend(wanted.iter().map(|own| Stretch::unknown(own.from, own.to.min(unknown_until))));
            }
            let own = place.vacancies(&wanted, &scene).into_iter();
            vacancies.extend(own.map(|(from, to)| Vacancy { place: places.len(), from, to }));
            running.extend(&place.runs);
            places.push(place);
        }
        for &Term { from, to, count } in &terms {
            let unknown = |to, possible| Stretch { from, to, count: Count { sure: 0, possible } };
            let count = count.map(i64::from);
            match count {
                None => desired.push(unknown(to, 1)),
                Some(_) if is_system => desired.push(unknown(to.min(whole_from), 1)),
                Some(count) => desired.push(Stretch { from, to, count: Count { sure: count, possible: count } }),
            }
            let unseen = count
                .filter(|_| !is_system)
                .map(|count| count - seen.partition_point(|index| i64::from(*index) < count) as i64);
            running.push(unknown(
                if count.is_some() { to.min(whole_from) } else { to },
                unseen.unwrap_or(u32::MAX.into()),
            ));
        }
        vacancies.sort_by_key(|vacancy| vacancy.from);
        let [running, desired] = [running, desired].map(|stretches: Vec<Stretch>| Curve::of(stretches.into_iter()));
        let stopped =
            Curve::of(terms.iter().filter(|own| own.count == Some(0)).map(|own| Stretch::sure(own.from, own.to)));
        // A place that a scaling added later hides nothing before that.
        let versioned = terms.iter().find(|term| term.count.is_some_and(|count| count > 0));
        let oldest = places.iter().take(versioned.and_then(|term| term.count).map_or(0, |count| count as usize));
        let forerunners = oldest.map(Place::unknown_until).filter(|until| *until < FOR_EVER);
        let shown_from = forerunners.chain(versioned.map(|term| term.from)).max().unwrap_or(Nanos::MIN);
        Self { job: position, group, until, shown_from, places, refusals, vacancies, running, desired, stopped }
    }

    /// The fewest that ran from `from` to `to`; `None` if what the evidence leaves open could change the answer.
    pub fn lowest(&self, from: Nanos, to: Nanos) -> Option<u32> {
        self.running.lowest(from, to).known()
    }

    /// The start or end of a process that changed the count at this time.
    pub fn moment_at(&self, time: Nanos) -> Option<Moment<'h>> {
        self.places.iter().find_map(|place| place.moments_in(time, time).first().copied())
    }

    /// They cover all time, in order.
    pub fn levels(&self) -> Vec<Level> {
        let vacant = Curve::of(self.vacancies.iter().map(|vacancy| Stretch::sure(vacancy.from, vacancy.to)));
        let curves = [&self.running, &self.desired, &self.stopped, &vacant];
        let mut edges: Vec<_> = curves.iter().flat_map(|curve| curve.stretches().map(|own| own.from)).collect();
        edges.push(FOR_EVER);
        edges.sort_unstable();
        edges.dedup();
        let level = |&[from, to]: &[Nanos; 2]| Level {
            from,
            to,
            running: self.running.at(from),
            desired: self.desired.at(from).known(),
            vacant: vacant.at(from).known().unwrap_or(0),
            is_stopped: self.stopped.at(from).sure > 0,
        };
        edges.array_windows().map(level).collect()
    }
}

/// Oldest first.
fn refusals<'h>(history: &'h History<'h>, job: &Job<'_>, group: &str) -> Vec<Refusal<'h>> {
    let revisions = job.evals.iter().flat_map(|at| &history.evals[*at].revisions);
    let of_revisions = revisions.filter_map(|eval| {
        let failure = eval.value.placement_failures.iter().find(|failure| &*failure.group == group)?;
        Some((nanos(eval.time)?, eval.part(failure, &failure.cite)))
    });
    let mut refusals: Vec<_> = of_revisions.collect();
    refusals.sort_by_key(|(at, _)| *at);
    refusals
}

fn observed_until(history: &History<'_>, lives: &[Life<'_>], refusals: &[Refusal<'_>]) -> Nanos {
    let of_allocs = lives.iter().flat_map(|life| [history.alloc_observed_until(life.alloc), life.alloc.last_time()]);
    let last_refusal = refusals.last().map(|(_, refusal)| refusal.source);
    let sources = lives.iter().filter_map(|life| Some(life.alloc.revisions.last()?.source)).chain(last_refusal);
    // In a quiet cluster only the replies that were saved beside them show that time went on.
    let of_folders = sources.map(|source| history.horizons.of_input(source.input)?.folder);
    let times = of_allocs.chain(of_folders).chain(last_refusal.map(|source| history.observed_until(&source)));
    times.filter_map(nanos).max().unwrap_or(Nanos::MIN)
}

/// From when a system job has no allocation but these: they come from a list, or a stream saw the job's first version.
fn listed_from(job: &Job<'_>, lives: &[Life<'_>]) -> Nanos {
    let is_listed = lives.iter().flat_map(|life| &life.alloc.revisions).any(|own| own.shape == AllocShape::Stub);
    let is_new = job.versions.first().is_some_and(|(stored, spec)| stored.version == 0 && spec.source.is_streamed());
    if is_listed || is_new { Nanos::MIN } else { FOR_EVER }
}

/// From when a group has no allocation but these: with those that found no node, they made up its count.
fn accounted_from(
    history: &History<'_>,
    job: &Job<'_>,
    lives: &[Life<'_>],
    terms: &[Term],
    refusals: &[Refusal<'_>],
) -> Nanos {
    let Some((last, _)) = refusals.last() else { return FOR_EVER };
    // If nothing waits any more, the evidence must show what was placed.
    let is_waiting = job.evals.iter().any(|at| history.evals[*at].latest().status.as_deref() == Some("blocked"));
    let is_stopped = terms.last().is_some_and(|term| term.count == Some(0));
    if !is_waiting && !is_stopped && lives.last().is_none_or(|life| life.created < *last) {
        return FOR_EVER;
    }
    let held = Curve::of(lives.iter().map(|life| Stretch::sure(life.created, life.released)));
    let accounted = refusals.iter().find_map(|(at, refusal)| {
        let term = terms.get(terms.partition_point(|term| term.to <= *at))?;
        let is_whole = held.at(*at).sure + i64::from(refusal.unplaced?) >= i64::from(term.count?);
        // The scheduler looks at a new version at once.
        is_whole.then(|| if at.saturating_sub(term.from) < 5 * SECOND { term.from } else { *at })
    });
    accounted.unwrap_or(FOR_EVER)
}
