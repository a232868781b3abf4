//! Instants and durations. The only module that knows chrono.

use chrono::{DateTime, Datelike, NaiveDate, SecondsFormat};

/// Nanoseconds: since the Unix epoch for an instant, otherwise a duration.
pub type Nanos = i64;

pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1_000 * MILLISECOND;
pub const MINUTE: Nanos = 60 * SECOND;
pub const HOUR: Nanos = 60 * MINUTE;
pub const DAY: Nanos = 24 * HOUR;

/// The year that a time written without one is held in. A leap year, so that every date exists.
pub const PLACEHOLDER_YEAR: i32 = 1972;

/// Instants and durations stay below this (the year 2096), so that a sum or difference of two cannot overflow.
pub const LARGEST: Nanos = 4_000_000_000 * SECOND;

/// How finely a time was written. The true instant lies at most one step later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Precision {
    Nanos,
    Millis,
    Seconds,
}

impl Precision {
    pub fn step(self) -> Nanos {
        match self {
            Self::Nanos => 1,
            Self::Millis => MILLISECOND,
            Self::Seconds => SECOND,
        }
    }
}

/// What is missing before a time can be compared with those of other sources.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Anchor {
    Utc,
    /// A wall-clock reading, held as if it were UTC.
    NoZone,
    /// A wall-clock reading with neither year nor zone, held in [`PLACEHOLDER_YEAR`].
    NoYear,
}

/// Packed, since nearly every fact holds several. So `nanos` can be copied and set, and not borrowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(Rust, packed(2))]
pub struct Time {
    pub nanos: Nanos,
    pub precision: Precision,
    pub anchor: Anchor,
}

/// The time between two instants, with the doubt that their precision leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    /// The difference as written.
    pub nanos: Nanos,
    pub at_least: Nanos,
    pub at_most: Nanos,
    pub precision: Precision,
}

impl Time {
    /// An exact instant; `None` for Go's zero value and for anything implausible.
    pub fn from_unix_nanos(nanos: Nanos) -> Option<Self> {
        (1..LARGEST).contains(&nanos).then_some(Self { nanos, precision: Precision::Nanos, anchor: Anchor::Utc })
    }

    /// A wall-clock reading with no zone.
    pub fn civil(year: i32, month: u32, day: u32, [hour, minute, second]: [u32; 3]) -> Option<Self> {
        let seconds =
            NaiveDate::from_ymd_opt(year, month, day)?.and_hms_opt(hour, minute, second)?.and_utc().timestamp();
        let nanos = seconds.checked_mul(SECOND).filter(|nanos| (0..LARGEST).contains(nanos))?;
        Some(Self { nanos, precision: Precision::Seconds, anchor: Anchor::NoZone })
    }

    /// This wall-clock reading as an instant, given its zone's offset east of UTC.
    pub fn at_offset(self, offset: Nanos) -> Self {
        Self { nanos: self.nanos - offset, anchor: Anchor::Utc, ..self }
    }

    /// The same date and time of day in another year.
    pub fn in_year(self, year: i32) -> Option<Self> {
        let nanos = DateTime::from_timestamp_nanos(self.nanos).with_year(year)?.timestamp_nanos_opt()?;
        (0..LARGEST).contains(&nanos).then_some(Self { nanos, ..self })
    }

    pub fn year(self) -> i32 {
        DateTime::from_timestamp_nanos(self.nanos).year()
    }

    pub fn plus(self, duration: Nanos) -> Self {
        Self { nanos: self.nanos.saturating_add(duration).clamp(-LARGEST, LARGEST), ..self }
    }

    /// The time from `earlier` to this one; `None` when the two cannot be compared.
    pub fn since(self, earlier: Self) -> Option<Gap> {
        let nanos = self.nanos - earlier.nanos;
        (self.anchor == earlier.anchor).then(|| Gap {
            nanos,
            at_least: nanos - (earlier.precision.step() - 1),
            at_most: nanos + (self.precision.step() - 1),
            precision: self.precision.max(earlier.precision),
        })
    }

    /// True only when the precision of both leaves no doubt.
    pub fn surely_before(self, other: Self) -> bool {
        other.since(self).is_some_and(|gap| gap.at_least > 0)
    }

    /// RFC 3339, to the millisecond unless only seconds are known. A time that lacks its zone gets the
    /// offset `-00:00`, which that standard keeps for "unknown".
    pub fn rfc3339(self) -> String {
        let digits = if self.precision == Precision::Seconds { SecondsFormat::Secs } else { SecondsFormat::Millis };
        let text = DateTime::from_timestamp_nanos(self.nanos).to_rfc3339_opts(digits, true);
        if self.anchor == Anchor::Utc { text } else { text.replace('Z', "-00:00") }
    }
}

/// A time at the start of a text.
#[derive(Clone, Copy, Debug)]
pub struct Written {
    pub time: Time,
    /// The offset east of UTC, if one was written.
    pub offset: Option<Nanos>,
    /// How many bytes it took.
    pub len: usize,
}

/// Reads timestamps. Consecutive log lines mostly share their minute, so the last one is remembered.
#[derive(Default)]
pub struct TimeReader {
    minute: ([u8; 16], Option<Nanos>),
    midnight: ([u8; 10], Option<Nanos>),
    yearless: (String, u32, Option<Time>),
}

impl TimeReader {
    /// Reads `2024-06-11T09:14:02.118+0200` and its kin: `/` in the date, a space for the `T`, and any fraction
    /// or zone, or none.
    #[inline(always)]
    pub fn leading(&mut self, text: &str) -> Option<Written> {
        let bytes = text.as_bytes();
        let (minute, [b':', rest @ ..]) = bytes.split_first_chunk()? else { return None };
        let second = two_digits(rest).filter(|second| *second <= 60)?;
        let minute = if *minute == self.minute.0 { self.minute.1 } else { self.new_minute(minute) }?;
        let (fraction, precision, fraction_len) = fraction(&bytes[19..]);
        let time = Time { nanos: minute + second * SECOND + fraction, precision, anchor: Anchor::NoZone };
        let len = 19 + fraction_len;
        Some(match zone(&bytes[len..]) {
            Some((offset, zone_len)) => {
                Written { time: time.at_offset(offset), offset: Some(offset), len: len + zone_len }
            }
            None => Written { time, offset: None, len },
        })
    }

    fn new_minute(&mut self, text: &[u8; 16]) -> Option<Nanos> {
        let (date, [b'T' | b' ', _, _, b':', _, _]) = text.split_first_chunk()? else { return None };
        let hour = two_digits(&text[11..]).filter(|hour| *hour <= 23)?;
        let minute = two_digits(&text[14..]).filter(|minute| *minute <= 59)?;
        if *date != self.midnight.0 {
            if !matches!((date[4], date[7]), (b'-', b'-') | (b'/', b'/')) {
                return None;
            }
            let year = two_digits(date)? * 100 + two_digits(&date[2..])?;
            let (month, day) = (two_digits(&date[5..])?, two_digits(&date[8..])?);
            self.midnight = (*date, Time::civil(year as i32, month as u32, day as u32, [0; 3]).map(|time| time.nanos));
        }
        self.minute = (*text, self.midnight.1.map(|midnight| midnight + hour * HOUR + minute * MINUTE));
        self.minute.1
    }

    /// A time as syslog writes it, held in [`PLACEHOLDER_YEAR`].
    #[inline]
    pub(crate) fn without_year(&mut self, month: &str, day: u32, [hour, minute, second]: [u32; 3]) -> Option<Time> {
        if (month, day) != (&*self.yearless.0, self.yearless.1) {
            let midnight = month_number(month).and_then(|month| Time::civil(PLACEHOLDER_YEAR, month, day, [0; 3]));
            self.yearless = (month.into(), day, midnight);
        }
        let midnight = self.yearless.2.filter(|_| hour < 24 && minute < 60 && second < 60)?;
        let nanos = midnight.nanos + Nanos::from((hour * 60 + minute) * 60 + second) * SECOND;
        Some(Time { nanos, anchor: Anchor::NoYear, ..midnight })
    }
}

#[inline]
fn two_digits(bytes: &[u8]) -> Option<i64> {
    match *bytes {
        [tens @ b'0'..=b'9', ones @ b'0'..=b'9', ..] => Some(i64::from((tens - b'0') * 10 + (ones - b'0'))),
        _ => None,
    }
}

/// A leading `.123`: its value, its precision and its length.
#[inline(always)]
pub fn fraction(bytes: &[u8]) -> (Nanos, Precision, usize) {
    let [b'.', rest @ ..] = bytes else { return (0, Precision::Seconds, 0) };
    if let (Some(hundredths), [_, _, last @ b'0'..=b'9', b'Z' | b'+' | b'-', ..]) = (two_digits(rest), rest) {
        return ((hundredths * 10 + Nanos::from(last - b'0')) * MILLISECOND, Precision::Millis, 4);
    }
    let eight = rest.first_chunk().and_then(crate::simd::eight_digits);
    let (mut nanos, mut unit, mut count) = eight.map_or((0, SECOND, 0), |eight| (eight as Nanos * 10, 10, 8));
    for digit in rest[count..].iter().take_while(|byte| byte.is_ascii_digit()) {
        unit /= 10;
        nanos += Nanos::from(digit - b'0') * unit;
        count += 1;
    }
    match count {
        0 => (0, Precision::Seconds, 0),
        1..=6 => (nanos, Precision::Millis, count + 1),
        _ => (nanos, Precision::Nanos, count + 1),
    }
}

/// A leading `Z`, `+02:00`, `+0200` or Go's ` +0200`: the offset east of UTC and its length.
#[inline(always)]
pub fn zone(bytes: &[u8]) -> Option<(Nanos, usize)> {
    let (sign, digits, lead) = match bytes {
        [b'Z', ..] => return Some((0, 1)),
        [sign @ (b'+' | b'-'), digits @ ..] => (sign, digits, 1),
        [b' ', sign @ (b'+' | b'-'), digits @ ..] => (sign, digits, 2),
        _ => return None,
    };
    let minutes_at = if digits.get(2) == Some(&b':') { 3 } else { 2 };
    let (hours, minutes) = (two_digits(digits)?, two_digits(digits.get(minutes_at..)?)?);
    let offset = hours * HOUR + minutes * MINUTE;
    (hours <= 14 && minutes < 60).then_some((if *sign == b'-' { -offset } else { offset }, lead + minutes_at + 2))
}

/// Reads a text that is one timestamp and nothing else.
pub fn parse_time(text: &str) -> Option<Time> {
    TimeReader::default().leading(text).filter(|written| written.len == text.len()).map(|written| written.time)
}

/// Reads a Unix time in seconds, milliseconds, microseconds or nanoseconds, told apart by its length.
pub fn parse_epoch(digits: &str) -> Option<Time> {
    let (unit, precision) = match digits.len() {
        10 => (SECOND, Precision::Seconds),
        13 => (MILLISECOND, Precision::Millis),
        16 => (1_000, Precision::Millis),
        19 => (1, Precision::Nanos),
        _ => return None,
    };
    Some(Time { precision, ..Time::from_unix_nanos(digits.parse::<Nanos>().ok()?.checked_mul(unit)?)? })
}

/// Reads a time as a log store writes it.
pub(crate) fn parse_stored_time(text: &str) -> Option<Time> {
    let in_utc = || parse_time(text.strip_suffix(" UTC")?).map(|time| time.at_offset(0));
    parse_time(text).or_else(in_utc).or_else(|| parse_epoch(text.split('.').next()?))
}

/// The number of an English month, from its name or the first three letters of it.
pub fn month_number(name: &str) -> Option<u32> {
    name.parse::<chrono::Month>().ok().map(|month| month.number_from_month())
}

/// Reads a Go duration such as `1m30s` or `33.013µs`.
pub fn parse_duration(text: &str) -> Option<Nanos> {
    if text == "0" {
        return Some(0);
    }
    checked_duration(text.parse::<jiff::SignedDuration>().ok()?.as_nanos().try_into().ok()?)
}

/// A duration from JSON, if it is plausible.
pub fn checked_duration(nanos: Nanos) -> Option<Nanos> {
    (0..LARGEST).contains(&nanos).then_some(nanos)
}

/// A duration for people: `7 ms`, `2.9s`, `6s`, `1m30s`, `2h5m`.
pub fn format_duration(duration: Nanos) -> String {
    let tenths = (duration.saturating_abs().saturating_add(50 * MILLISECOND)) / (100 * MILLISECOND);
    let seconds = (tenths + 5) / 10;
    let sign = if duration < 0 { "-" } else { "" };
    match duration.saturating_abs() {
        0 => "0s".into(),
        nanos if nanos < MILLISECOND => "under 1 ms".into(),
        nanos if nanos < SECOND => format!("{sign}{} ms", nanos / MILLISECOND),
        _ if tenths < 595 && tenths % 10 == 0 => format!("{sign}{}s", tenths / 10),
        _ if tenths < 595 => format!("{sign}{}.{}s", tenths / 10, tenths % 10),
        _ if seconds < 3600 && seconds % 60 == 0 => format!("{sign}{}m", seconds / 60),
        _ if seconds < 3600 => format!("{sign}{}m{}s", seconds / 60, seconds % 60),
        _ if seconds % 3600 < 60 => format!("{sign}{}h", seconds / 3600),
        _ => format!("{sign}{}h{}m", seconds / 3600, seconds % 3600 / 60),
    }
}

impl std::fmt::Display for Gap {
    /// Says no more than is known: whole seconds give "about 3s".
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.precision {
            Precision::Seconds if self.nanos.abs() < SECOND => f.write_str("under 1s"),
            Precision::Seconds => write!(f, "about {}", format_duration((self.nanos + SECOND / 2) / SECOND * SECOND)),
            _ if self.nanos.abs() < MILLISECOND => f.write_str("under 1 ms"),
            _ => f.write_str(&format_duration(self.nanos)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_offset_gives_the_same_instant() {
        for text in [
            "2024-06-11T07:14:02.118Z",
            "2024-06-11T09:14:02.118+0200",
            "2024-06-11T12:44:02.118+05:30",
            "2024-06-11 03:14:02.118 -0400",
        ] {
            assert_eq!(parse_time(text).unwrap().rfc3339(), "2024-06-11T07:14:02.118Z", "{text}");
        }
    }

    #[test]
    fn go_zero_time_and_impossible_dates_are_no_time() {
        for text in ["0001-01-01T00:00:00Z", "2024-02-30T00:00:00Z", "2024-06-11T24:00:00Z", "9999-01-01T00:00:00Z"] {
            assert_eq!(parse_time(text), None, "{text}");
        }
    }

    #[test]
    fn whole_seconds_cannot_order_instants_within_one_second() {
        let (table, log) =
            (parse_time("2024-06-11T07:14:02Z").unwrap(), parse_time("2024-06-11T07:14:02.900Z").unwrap());
        assert!(!table.surely_before(log) && !log.surely_before(table));
        assert!(table.surely_before(log.plus(100 * MILLISECOND)));
        assert_eq!(parse_time("2024/06/11 07:14:02").unwrap().since(table), None);
    }

    #[test]
    fn durations() {
        assert_eq!(parse_duration("1m30s"), Some(90 * SECOND));
        assert_eq!(
            [parse_duration("0"), parse_duration("1.5h"), parse_duration("1h0m0s")],
            [0, 90 * MINUTE, HOUR].map(Some)
        );
        assert_eq!(parse_duration("33.013µs"), Some(33_013));
        assert_eq!(parse_duration("9.628130502s"), Some(9_628_130_502));
        assert_eq!(
            [
                parse_duration(""),
                parse_duration("5"),
                parse_duration("s"),
                parse_duration("9999999999h"),
                parse_duration("-5s")
            ],
            [None; 5]
        );
        let shown = [7 * MILLISECOND, 2_940 * MILLISECOND, 6 * SECOND, 59_990 * MILLISECOND, 90 * SECOND, 125 * MINUTE]
            .map(format_duration);
        assert_eq!(shown, ["7 ms", "2.9s", "6s", "1m", "1m30s", "2h5m"]);
    }
}
