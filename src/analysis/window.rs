//! `--since` and `--until`. What they leave open is taken from the evidence, and never from the wall clock.

use jiff::{Span, SpanRelativeTo};
use nforensics_parsers::gather::Tally;
use nforensics_parsers::time::{Anchor, DAY, PLACEHOLDER_YEAR, Precision, SECOND, Time, checked_duration, parse_time};

use crate::error::Error;
use crate::evidence::ClockSettings;
use crate::history::History;
use crate::model::Timestamp;

#[derive(Clone, Copy)]
enum Bound {
    Instant(Time),
    /// A date and time on the clock that the report shows.
    AsShown(Time),
    /// On that clock too, unless it has a zone. Its date means nothing.
    TimeOfDay(Time),
    BeforeEnd(i64),
}

#[derive(Clone, Copy)]
pub(crate) struct Window {
    since: Option<Bound>,
    until: Option<Bound>,
}

impl Window {
    pub fn parse(since: Option<&str>, until: Option<&str>, clocks: &ClockSettings) -> Result<Self, Error> {
        const EXPECTED: &str = "a time such as 10m, 14:08, 2024-06-11 or 2024-06-11T09:14:02Z";
        let parse = |option, text| Bound::parse(text, clocks).ok_or_else(|| Error::expected(option, text, EXPECTED));
        Ok(Self {
            since: since.map(|text| parse("--since", text)).transpose()?,
            until: until.map(|text| parse("--until", text)).transpose()?,
        })
    }

    /// Its two ends in this evidence.
    pub fn ends(self, history: &History<'_>) -> Result<(Option<Time>, Option<Time>), Error> {
        if self.since.is_none() && self.until.is_none() {
            return Ok((None, None));
        }
        let span = span(history);
        let until = self.until.map(|until| until.within(span)).transpose()?;
        let (since, until) = match (self.since, self.until) {
            (Some(since @ Bound::TimeOfDay(_)), Some(Bound::Instant(_) | Bound::AsShown(_) | Bound::BeforeEnd(_))) => {
                let before_until = span.zip(until).map(|((from, to), until)| (from, to.min(until)));
                (Some(since.within(before_until)?), until)
            }
            (Some(since), Some(Bound::TimeOfDay(_))) => {
                let since = since.within(span)?;
                let next =
                    |until: Time| Time { nanos: since.nanos + (until.nanos - since.nanos).rem_euclid(DAY), ..until };
                (Some(since), until.map(next))
            }
            (since, _) => (since.map(|since| since.within(span)).transpose()?, until),
        };
        match since.zip(until).filter(|(since, until)| until.surely_before(*since)) {
            Some((since, until)) => Err(Error::InvalidOption(format!(
                "--since ({}) is later than --until ({})",
                Timestamp(since),
                Timestamp(until)
            ))),
            None => Ok((since, until)),
        }
    }
}

impl Bound {
    fn parse(text: &str, clocks: &ClockSettings) -> Option<Self> {
        // This is how JSON reports and manifests write a time whose zone is unknown.
        if let Some(reading) = text.strip_suffix("-00:00").and_then(dated) {
            return Some(Self::AsShown(reading));
        }
        if let Some(time) = dated(text) {
            let instant = if time.anchor == Anchor::Utc { Some(time) } else { clocks.in_zone(time) };
            return Some(instant.map_or(Self::AsShown(time), Self::Instant));
        }
        if let Some(colon) = text.find(':') {
            return dated(&format!("2000-01-01T{}{text}", if colon == 1 { "0" } else { "" })).map(Self::TimeOfDay);
        }
        let length = text.parse::<Span>().ok()?.abs().to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
        checked_duration(length.as_nanos().try_into().ok()?).map(Self::BeforeEnd)
    }

    fn within(self, span: Option<(Time, Time)>) -> Result<Time, Error> {
        let refuse = |why: &str| Err(Error::InvalidOption(format!("--since and --until cannot be counted: {why}")));
        match (self, span) {
            (Self::Instant(time), _) => Ok(time),
            (Self::AsShown(time), None) => Ok(time.at_offset(0)),
            (_, None) => refuse("the evidence has no times"),
            // Such evidence runs over New Year, so its latest date is not its end.
            (_, Some((from, to))) if to.anchor == Anchor::NoYear && to.nanos - from.nanos > 183 * DAY => {
                refuse("the evidence has no year, so its end is unknown. Add --year")
            }
            (Self::AsShown(time), Some((_, to))) => {
                let without_year = time.in_year(PLACEHOLDER_YEAR).filter(|_| to.anchor == Anchor::NoYear);
                Ok(Time { anchor: to.anchor, ..without_year.unwrap_or(time) })
            }
            (Self::TimeOfDay(time), Some((_, to))) if time.anchor == Anchor::Utc && to.anchor != Anchor::Utc => {
                refuse("the evidence has no time zone. Give the time without one, or add --timezone")
            }
            (Self::TimeOfDay(time), Some((from, to))) => {
                let last = to.nanos - (to.nanos - time.nanos).rem_euclid(DAY);
                // Evidence that never reaches this time of day gets the nearer day.
                let nanos = if from.nanos - last > last + DAY - to.nanos { last + DAY } else { last };
                Ok(Time { nanos, anchor: to.anchor, ..time })
            }
            (Self::BeforeEnd(length), Some((_, to))) => {
                let nanos = (to.nanos - length).max(0);
                Ok(Time { nanos: nanos - nanos % SECOND, precision: Precision::Seconds, ..to })
            }
        }
    }
}

/// A time that begins with its date. Seconds, or the whole time of day, may be left out.
pub(super) fn dated(text: &str) -> Option<Time> {
    let zone_at = text.rfind(['Z', '+', '-']).filter(|at| *at > "2024-06-11".len()).unwrap_or(text.len());
    let (local, zone) = text.split_at(zone_at);
    ["", ":00", "T00:00:00"].iter().find_map(|rest| parse_time(&format!("{local}{rest}{zone}")))
}

/// The first and last time of the evidence, on the best known of its clocks.
pub(crate) fn span(history: &History<'_>) -> Option<(Time, Time)> {
    let of_logs = history.inputs.iter().filter_map(|input| input.tally.span).flat_map(<[Time; 2]>::from);
    let of_allocs = history.allocs.iter().flat_map(|alloc| [alloc.first_time(), alloc.last_time()]);
    let of_tools = history.levant_runs.iter().flat_map(|run| &run.steps).map(|step| step.time);
    let mut all = Tally::default();
    of_logs
        .chain(of_allocs.chain(of_tools).chain([history.time_at_index(u64::MAX)]).flatten())
        .for_each(|time| all.cover(time));
    all.span
}
