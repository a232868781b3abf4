//! Completes the times that were written without a zone or a year.
//! Nothing is guessed: a time that cannot be completed stays as it is, and is compared only with its like.

use nforensics_parsers::facts::{EventKind, Fact, Observation};
use nforensics_parsers::gather::ZoneHint;
use nforensics_parsers::offset_between;
use nforensics_parsers::time::{Anchor, DAY, MINUTE, SECOND, Time};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::evidence::{ClockSettings, Input};

pub(crate) fn settle(inputs: &mut [Input], settings: &ClockSettings) {
    let settle_alone = |input: &mut Input| {
        let hints = std::mem::take(&mut input.tally.zone_hints);
        // Most inputs need neither step, which all threads can find out together.
        let is_unsettled = |seen: &Observation| is_incomplete(seen) || may_be_syslog_copy(seen);
        let needs_settling = input.observations.parts().par_iter().any(|part| part.iter().any(is_unsettled));
        if needs_settling || input.tally.span.is_some_and(|(first, _)| first.anchor != Anchor::Utc) {
            input.had_no_zone = input.observations.iter().any(|line| !line.time_is_outer && is_incomplete(line));
            complete_times(input, settings, &hints);
            drop_syslog_copies(input);
        }
        needs_settling && has_incomplete_time(input)
    };
    if inputs.par_iter_mut().map(settle_alone).reduce(|| false, |one, other| one || other) {
        let hints: Vec<_> = {
            let anchored = anchored_events(inputs);
            inputs.iter().map(|input| hint_from_shared_events(input, &anchored)).collect()
        };
        for (input, hint) in inputs.iter_mut().zip(hints) {
            if let Some(hint) = hint {
                complete_times(input, settings, &[ZoneHint { outer: false, ..hint }, ZoneHint { outer: true, ..hint }]);
            }
        }
    }
}

pub(crate) fn has_incomplete_time(input: &Input) -> bool {
    input.observations.iter().any(is_incomplete)
}

fn is_incomplete(observation: &Observation) -> bool {
    observation.time.is_some_and(|time| time.anchor != Anchor::Utc)
}

fn may_be_syslog_copy(observation: &Observation) -> bool {
    observation.time_is_outer || observation.time.is_none() && observation.host.is_some()
}

fn complete_times(input: &mut Input, settings: &ClockSettings, hints: &[ZoneHint]) {
    // What `extract` was told of its own host outranks what is said of all.
    let own = input.origin.as_ref().map(|origin| origin.clocks.clone()).unwrap_or_default();
    let settings = ClockSettings { zone: own.zone.or_else(|| settings.zone.clone()), year: own.year.or(settings.year) };
    let (own_hints, outer_hints) = hints.split_at(hints.partition_point(|hint| !hint.outer));
    let mut first_dateless = None;
    let mut complete = |time: Time, is_outer: bool, line: u64| {
        if time.anchor == Anchor::Utc {
            return time;
        }
        let hint = nearest(if is_outer { outer_hints } else { own_hints }, line);
        let dated = match (time.anchor, settings.year) {
            (Anchor::NoYear, Some(year)) => {
                let after_new_year = time.nanos < *first_dateless.get_or_insert(time.nanos) - 183 * DAY;
                time.in_year(year + i32::from(after_new_year))
            }
            (Anchor::NoYear, None) => {
                hint.or_else(|| nearest(own_hints, line)).and_then(|hint| near(time, hint.instant))
            }
            _ => Some(time),
        };
        let Some(dated) = dated.map(|dated| Time { anchor: Anchor::NoZone, ..dated }) else { return time };
        settings.in_zone(dated).or(hint.map(|hint| dated.at_offset(hint.offset))).unwrap_or(dated)
    };
    for observation in input.observations.parts_mut().flatten() {
        observation.time =
            observation.time.map(|time| complete(time, observation.time_is_outer, observation.cite.line));
    }
    input.tally.span = input.tally.span.map(|(first, last)| {
        let is_outer = first.anchor == Anchor::NoYear;
        (complete(first, is_outer, 0), complete(last, is_outer, u64::MAX))
    });
}

/// The last hint at or before a line, or else the first.
fn nearest(hints: &[ZoneHint], line: u64) -> Option<&ZoneHint> {
    hints.get(hints.partition_point(|hint| hint.line <= line).saturating_sub(1))
}

/// A time without a year, in the year that brings it closest to `instant`.
fn near(time: Time, instant: Time) -> Option<Time> {
    (-1..=1)
        .filter_map(|years| time.in_year(instant.year() + years))
        .min_by_key(|dated| (dated.nanos - instant.nanos).abs())
}

/// With `enable_syslog` under systemd, each record is there twice: as written, and with its time and level cut off.
fn drop_syslog_copies(input: &mut Input) {
    fn likeness(observation: &Observation) -> Option<u64> {
        use std::hash::BuildHasher;
        let hash = rustc_hash::FxBuildHasher;
        let of_fact = match &observation.fact {
            Fact::TaskEvent(event) => hash.hash_one(event),
            Fact::Mark(mark) => hash.hash_one(mark),
            Fact::Notice(notice) => hash.hash_one((&notice.logger, &notice.message, &notice.fields)),
            Fact::Agent(fact) => hash.hash_one(fact),
            Fact::Deploy(step) => hash.hash_one(step),
            Fact::Action(action) => hash.hash_one(action),
            _ => return None,
        };
        Some(hash.hash_one((of_fact, &observation.host)))
    }
    if !input.observations.iter().any(may_be_syslog_copy) {
        return;
    }
    let mut originals: FxHashMap<u64, std::collections::VecDeque<Time>> = FxHashMap::default();
    for observation in input.observations.iter().filter(|observation| !may_be_syslog_copy(observation)) {
        if let (Some(likeness), Some(time)) = (likeness(observation), observation.time) {
            originals.entry(likeness).or_default().push_back(time);
        }
    }
    input.observations.retain(|observation| {
        let Some(times) = likeness(observation)
            .filter(|_| may_be_syslog_copy(observation))
            .and_then(|likeness| originals.get_mut(&likeness))
        else {
            return true;
        };
        let lag = |original: &Time| observation.time.and_then(|copy| copy.since(*original)).map_or(0, |gap| gap.nanos);
        while times.front().is_some_and(|original| lag(original) > MINUTE) {
            times.pop_front();
        }
        times.pop_front_if(|original| lag(original) > -MINUTE).is_none()
    });
}

type EventKey<'a> = (&'a str, &'a str, &'a EventKind);

/// Eight characters are what every form of an id has.
fn event_key(observation: &Observation) -> Option<EventKey<'_>> {
    let Fact::TaskEvent(event) = &observation.fact else { return None };
    Some((event.alloc.as_ref()?.get(..8)?, event.task.as_deref()?, &event.kind))
}

fn anchored_events(inputs: &[Input]) -> FxHashMap<EventKey<'_>, Vec<Time>> {
    let mut events: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for observation in inputs.iter().flat_map(|input| &input.observations) {
        if let (Some(key), Some(time)) =
            (event_key(observation), observation.time.filter(|time| time.anchor == Anchor::Utc))
        {
            events.entry(key).or_default().push(time);
        }
    }
    events
}

/// The zone and date of an input, if events of it are known with a full time from elsewhere and all point to the same.
fn hint_from_shared_events(input: &Input, anchored: &FxHashMap<EventKey<'_>, Vec<Time>>) -> Option<ZoneHint> {
    let incomplete =
        input.observations.iter().filter_map(|observation| Some((event_key(observation)?, observation.time?)));
    let shared = incomplete
        .filter(|(_, time)| time.anchor != Anchor::Utc)
        .filter_map(|(key, time)| Some((time, anchored.get(&key)?)));
    let mut hints = shared.take(200).flat_map(|(reading, instants)| {
        instants.iter().filter_map(move |instant| {
            let offset = offset_between(reading, *instant)?;
            let dated = if reading.anchor == Anchor::NoYear { near(reading, *instant)? } else { reading };
            ((dated.nanos - offset - instant.nanos).abs() <= 2 * SECOND).then_some(ZoneHint {
                outer: false,
                line: 0,
                instant: *instant,
                offset,
            })
        })
    });
    let first = hints.next()?;
    hints.all(|hint| hint.offset == first.offset).then_some(first)
}
