//! Tells a zone from two readings of one moment, of which one lacks it.

use crate::time::{Anchor, DAY, MINUTE, Nanos, SECOND, Time};

/// The zone of a wall-clock reading that was taken at about `instant`.
pub fn offset_between(reading: Time, instant: Time) -> Option<Nanos> {
    Zones::default().offset_between(reading, instant)
}

/// Finds the zones of many readings. Consecutive ones share their dates, so the calendar is seldom asked.
#[derive(Default)]
pub(crate) struct Zones {
    /// The days of the last reading without a year and of its instant.
    days: Option<(i64, i64)>,
    /// What moves that reading into the instant's year, the next and the one before.
    shifts: [Option<Nanos>; 3],
}

impl Zones {
    pub fn offset_between(&mut self, reading: Time, instant: Time) -> Option<Nanos> {
        const QUARTER: Nanos = 15 * MINUTE;
        let offset = |shift: Nanos| {
            let difference = reading.nanos + shift - instant.nanos;
            let offset = (difference + QUARTER / 2).div_euclid(QUARTER) * QUARTER;
            (offset.abs() <= 56 * QUARTER && (difference - offset).abs() <= 120 * SECOND).then_some(offset)
        };
        match reading.anchor {
            Anchor::Utc => None,
            Anchor::NoZone => offset(0),
            Anchor::NoYear => self.shifts(reading, instant).iter().find_map(|shift| offset((*shift)?)),
        }
    }

    fn shifts(&mut self, reading: Time, instant: Time) -> &[Option<Nanos>; 3] {
        let days = Some((reading.nanos.div_euclid(DAY), instant.nanos.div_euclid(DAY)));
        if days != self.days {
            let shift = |years| Some(reading.in_year(instant.year() + years)?.nanos - reading.nanos);
            (self.days, self.shifts) = (days, [0, 1, -1].map(shift));
        }
        &self.shifts
    }
}
