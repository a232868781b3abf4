//! Gives each finding its causes.

use std::cmp::Reverse;
use std::ptr;

use nforensics_parsers::facts::Scrap;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::reach::{self, Reach, Window};
use super::records::{self, Record, Weight};
use super::series::Series;
use crate::catalog::{Candidate, Catalog, Hit, Origin, Precision};
use crate::history::{History, Source};
use crate::model::{Component, Severity};
use crate::rules::Finding;

/// More would no longer say what to do first.
const MOST_PER_FINDING: usize = 3;
/// Each distinct text is matched once, unless a flood has more of them than this.
const TEXTS_REMEMBERED: usize = 7_000;

/// A cause, with the record that shows it.
#[derive(Clone)]
pub(crate) struct Explanation<'h> {
    pub hit: Hit<'h>,
    pub record: Record<'h>,
    pub is_proven: bool,
}

impl Explanation<'_> {
    /// It says no more than that the process exited.
    pub fn is_only_exit(&self) -> bool {
        self.hit.row.id == crate::catalog::EXIT_ID
    }
}

/// How a record is known to concern a finding. Ordered, loosest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tie {
    /// The same node at the same time.
    Node,
    /// The same allocation.
    Task,
    Cited,
}

/// A series that bears on a finding.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub series: usize,
    /// The position, in that series, of the record to quote.
    record: usize,
    pub tie: Tie,
    /// It is among the finding's causes, and did not yield to a better one.
    pub is_shown: bool,
}

/// An input, a line and a column. One line can state several facts, each with a citation of its own.
pub(super) type Spot = (usize, u64, u32);

pub(super) fn spot(source: &Source<'_>) -> Spot {
    (ptr::from_ref(source.input).addr(), source.cite.line, source.cite.column())
}

/// Every record with what it is recognised as, less the noise, and less the events that mean nothing.
pub(super) fn recognise<'h>(history: &'h History<'h>, catalog: &'h Catalog) -> Vec<(Record<'h>, Option<Hit<'h>>)> {
    let recognised = records::all(history).map_init(FxHashMap::default, |known: &mut FxHashMap<_, _>, record| {
        if known.len() >= TEXTS_REMEMBERED {
            known.clear();
        }
        let key = (record.origin, record.program, record.kind, record.reports_failure(), record.text());
        let hit = *known.entry(key).or_insert_with_key(|(.., text)| identify(catalog, &record, text));
        hit.map_or(record.is_warning(), |hit| !hit.is_noise()).then_some((record, hit))
    });
    recognised.flatten_iter().collect()
}

fn identify<'h>(catalog: &'h Catalog, record: &Record<'_>, text: &str) -> Option<Hit<'h>> {
    let candidate = record.candidate(text);
    // Whatever keeps an agent from starting is no noise.
    let of_row = catalog.best(&candidate).filter(|hit| !hit.is_noise() || !record.stops_start());
    let as_start = Candidate { origin: Origin::Scrap, kind: Scrap::Startup.word(), ..candidate };
    let guess = || Hit::guess(if record.stops_start() { &as_start } else { &candidate });
    of_row.or_else(|| record.reports_failure().then(guess)?)
}

/// Finds the series that bear on a finding.
pub(super) struct Index<'s, 'r, 'h> {
    history: &'h History<'h>,
    series: &'s [Series<'r, 'h>],
    at_spot: FxHashMap<Spot, Vec<(usize, usize)>>,
    of_alloc: FxHashMap<usize, Vec<usize>>,
    /// Those of an allocation of which nothing but such lines is known, by its id.
    of_stray: FxHashMap<&'h str, Vec<usize>>,
    /// Those of no allocation, by the id or name of their node or agent. `None` if that is not known either.
    of_place: FxHashMap<Option<&'h str>, Vec<usize>>,
}

/// The ids and names of the node and the agent that a record is from.
pub(super) fn places_of<'h>(history: &History<'h>, record: &Record<'h>) -> impl Iterator<Item = &'h str> + use<'h> {
    let agent = record.agent.map(|at| history.agents[at].name);
    [record.subject.node_id, record.subject.node_name, agent].into_iter().flatten()
}

impl<'s, 'r, 'h> Index<'s, 'r, 'h> {
    pub fn new(history: &'h History<'h>, series: &'s [Series<'r, 'h>]) -> Self {
        let (at_spot, of_alloc, of_stray, of_place) = Default::default();
        let mut index = Self { history, series, at_spot, of_alloc, of_stray, of_place };
        for (at, series) in series.iter().enumerate() {
            for (position, (_, record, _)) in series.records.iter().enumerate() {
                record
                    .sources()
                    .for_each(|source| index.at_spot.entry(spot(&source)).or_default().push((at, position)));
            }
            let first = series.first();
            match first.subject.alloc {
                _ if first.weight == Weight::Cited => {}
                Some(alloc) => index.of_alloc.entry(ptr::from_ref(alloc).addr()).or_default().push(at),
                None if let Some(id) = first.field("alloc_id") => index.of_stray.entry(id).or_default().push(at),
                None => {
                    let places: Vec<_> = places_of(history, first).map(Some).collect();
                    let places = if places.is_empty() { vec![None] } else { places };
                    places.into_iter().for_each(|place| index.of_place.entry(place).or_default().push(at));
                }
            }
        }
        index
    }

    /// The best cause first.
    pub fn links(&self, rule: &str, finding: &Finding<'h>) -> Vec<Link> {
        let reach = reach::of(rule);
        let mut links = self.cited(finding);
        if let Some(reach) = reach.filter(|_| finding.severity > Severity::Info) {
            let window = Window::of(finding);
            let own = self.of_tasks(finding, reach, window, &links);
            links.extend(own);
            let near = self.of_nodes(finding, reach, window, &links);
            links.extend(near);
        }
        links.sort_by_cached_key(|link| {
            let (record, hit) = self.quoted(link);
            // The first error is the cause of later ones, but a program says last why it gives up.
            let line = Some(record.source.cite.line).filter(|_| record.origin == Origin::Stderr);
            // A warning that healthy agents log too is the last resort.
            let is_rare = link.tie > Tie::Node || hit.row.lasting == 0 || hit.row.severity > Some(Severity::Warning);
            (Reverse((self.precision(link), hit.names_component(), link.tie, is_rare, line)), record.time, link.series)
        });
        let mut shown: Vec<(&str, Component)> = Vec::new();
        for link in &mut links {
            let (record, hit) = self.quoted(link);
            let (precision, cause) = (self.precision(link), (&*hit.row.id, hit.component));
            // A rule about order cites the events of tasks, which are not why the order was wrong.
            let is_of_task = record.origin == Origin::Event && record.subject.alloc.is_some();
            let is_apt = reach.is_some() || hit.component == Component::Nomad || !hit.is_guess() && !is_of_task;
            let adds = shown.is_empty() || precision == Precision::Whole && hit.row.lasting == 0;
            if is_apt && adds && shown.len() < MOST_PER_FINDING && !shown.contains(&cause) {
                shown.push(cause);
                link.is_shown = true;
            }
        }
        links
    }

    pub fn explanation(&self, link: &Link) -> Explanation<'h> {
        let (record, hit) = self.quoted(link);
        let is_proven = link.tie == Tie::Cited && hit.precision() == Precision::Whole;
        Explanation { hit, record: record.clone(), is_proven }
    }

    fn quoted(&self, link: &Link) -> (&'r Record<'h>, Hit<'h>) {
        let (_, record, hit) = self.series[link.series].records[link.record];
        (record, hit)
    }

    /// Some events only say that something is missing, unhealthy or over. The reason is in another record.
    fn precision(&self, link: &Link) -> Precision {
        let (record, hit) = self.quoted(link);
        let most = match record.kind {
            _ if record.origin != Origin::Event || hit.component == Component::Nomad => Precision::Whole,
            "Alloc Unhealthy" | "Not Restarting" | "Restart Signaled" | "Template" => Precision::Step,
            _ => Precision::Whole,
        };
        hit.precision().min(most)
    }

    fn cited(&self, finding: &Finding<'h>) -> Vec<Link> {
        let sources = finding.steps.iter().flat_map(|step| &step.sources);
        let cited = sources.filter_map(|source| self.at_spot.get(&spot(source))).flatten();
        cited.map(|&(series, record)| Link { series, record, tie: Tie::Cited, is_shown: false }).collect()
    }

    /// The first record in the window, or of a task's output the last.
    fn link(&self, at: usize, tie: Tie, window: Window) -> Option<Link> {
        let series = &self.series[at];
        let record = match series.first().origin {
            Origin::Stderr => series.records.len() - 1,
            _ => series.records.partition_point(|(_, record, _)| window.begins_after(record.time, tie == Tie::Task)),
        };
        let (_, quoted, _) = series.records.get(record)?;
        let is_within = quoted.origin == Origin::Stderr || !window.ends_before(quoted.time);
        is_within.then_some(Link { series: at, record, tie, is_shown: false })
    }

    fn of_tasks(&self, finding: &Finding<'h>, reach: Reach, window: Window, cited: &[Link]) -> Vec<Link> {
        let allocs = finding.concerned().filter(|_| reach.of_allocs);
        let of_allocs = allocs.filter_map(|alloc| self.of_alloc.get(&ptr::from_ref(alloc).addr()));
        let of_strays = cited.iter().filter_map(|link| self.of_stray.get(self.quoted(link).0.field("alloc_id")?));
        let can_explain = |at: &&usize| {
            let (record, hit) = (self.series[**at].first(), &self.series[**at].hit);
            let is_of_task = finding.subject.task.zip(record.subject.task).is_none_or(|(one, other)| one == other);
            // What a healthy task logs too explains only the failures that it is known to lead to.
            let is_telling = record.origin != Origin::Log
                || hit.row.lasting == 0 && hit.row.severity > Some(Severity::Info)
                || reach.components.contains(&hit.component) && hit.can_alarm(true)
                || record.note().ends_with(" failed") && record.kind.ends_with("_runner");
            let is_apt = record.origin != Origin::Stderr || reach.of_crash;
            is_of_task && is_telling && is_apt
        };
        of_allocs
            .chain(of_strays)
            .flatten()
            .filter(can_explain)
            .filter_map(|at| self.link(*at, Tie::Task, window))
            .collect()
    }

    fn of_nodes(&self, finding: &Finding<'h>, reach: Reach, window: Window, closer: &[Link]) -> Vec<Link> {
        // Where the task's own error names a component, a line about another one is a coincidence.
        let named = closer.iter().map(|link| self.quoted(link)).filter(|(record, hit)| {
            let is_symptom =
                record.origin == Origin::Event && matches!(record.kind, "Alloc Unhealthy" | "Restart Signaled");
            hit.names_component() && hit.component != Component::Node && !is_symptom
        });
        let named: Vec<_> = named.map(|(_, hit)| hit.component).collect();
        let is_known = closer.iter().any(|link| self.precision(link) == Precision::Whole);
        let events = || finding.concerned().flat_map(|alloc| &alloc.tasks).flat_map(|task| &task.events);
        let can_explain = |at: &usize| {
            let (record, hit) = (self.series[*at].first(), &self.series[*at].hit);
            let is_echo = || closer.iter().any(|link| ptr::eq(self.quoted(link).1.row, hit.row));
            let is_telling = hit.row.severity > Some(Severity::Info) && hit.names_component() && hit.can_alarm(true);
            match record.dependency() {
                Some(dependency) if events().any(|event| event.is_direct()) => {
                    reach.of_allocs && events().any(|event| event.message.contains(dependency))
                }
                _ if named.contains(&hit.component) => is_echo() || hit.precision() < Precision::Whole || !is_known,
                _ => {
                    let is_of_machine = matches!(hit.component, Component::Disk | Component::Limits) && !is_known;
                    is_telling && reach.components.contains(&hit.component) && (named.is_empty() || is_of_machine)
                }
            }
        };
        let places = reach::places(self.history, finding, reach).into_iter().map(Some).chain([None]);
        let mut near: Vec<_> = places.filter_map(|place| self.of_place.get(&place)).flatten().copied().collect();
        near.sort_unstable();
        near.dedup();
        near.into_iter().filter_map(|at| self.link(at, Tie::Node, window).filter(|_| can_explain(&at))).collect()
    }
}
