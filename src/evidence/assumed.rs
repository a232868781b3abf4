//! What the user says of evidence that lacks its zone, year or release.

use jiff::tz::{Offset, TimeZone};
use nforensics_parsers::time::{Nanos, SECOND, Time, zone};
use nforensics_parsers::version::Version;

use crate::error::Error;

/// As the user wrote it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Assumed {
    pub timezone: Option<String>,
    pub year: Option<i32>,
    pub nomad_version: Option<String>,
}

impl Assumed {
    pub fn clocks(&self) -> Result<ClockSettings, Error> {
        if let Some(year) = self.year.filter(|year| !(2000..=2090).contains(year)) {
            return Err(Error::expected("--year", &year.to_string(), "a year such as 2024"));
        }
        let zone = self.timezone.as_deref().map(|name| {
            time_zone(name)
                .ok_or_else(|| Error::expected("--timezone", name, "a zone such as Europe/Berlin, UTC or +02:00"))
        });
        Ok(ClockSettings { zone: zone.transpose()?, year: self.year })
    }

    pub fn version(&self) -> Result<Option<Version>, Error> {
        let parse = |text| {
            Version::parse(text).ok_or_else(|| Error::expected("--nomad-version", text, "a version such as 1.6.3"))
        };
        self.nomad_version.as_deref().map(parse).transpose()
    }
}

/// What the user said of times that lack it.
#[derive(Clone, Debug, Default)]
pub(crate) struct ClockSettings {
    pub zone: Option<TimeZone>,
    /// The year of an input's first line.
    pub year: Option<i32>,
}

impl ClockSettings {
    /// A wall-clock reading as an instant in the user's zone.
    pub fn in_zone(&self, time: Time) -> Option<Time> {
        let reading = TimeZone::UTC.to_datetime(jiff::Timestamp::from_nanosecond(time.nanos.into()).ok()?);
        let instant = self.zone.as_ref()?.to_timestamp(reading).ok()?;
        Some(time.at_offset(time.nanos - Nanos::try_from(instant.as_nanosecond()).ok()?))
    }
}

fn time_zone(name: &str) -> Option<TimeZone> {
    match zone(name.as_bytes()).filter(|(_, len)| *len == name.len()) {
        Some((offset, _)) => Offset::from_seconds((offset / SECOND) as i32).ok().map(TimeZone::fixed),
        None => TimeZone::get(name).ok(),
    }
}
