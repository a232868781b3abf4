//! The ways in which the CLI and the web UI write a time.

use nom::bytes::complete::{tag, take_while_m_n};
use nom::character::complete::{alpha1, one_of, space1, u32 as number};
use nom::combinator::opt;
use nom::{IResult, Parser};

use crate::time::{DAY, HOUR, MINUTE, Nanos, SECOND, Time, TimeReader, month_number, parse_duration, zone};

#[derive(Clone, Copy)]
pub struct Stamp<'a> {
    pub time: Time,
    /// An abbreviation such as `CST`, which does not settle the offset.
    pub zone: &'a str,
    pub is_web_ui: bool,
    pub rest: &'a str,
}

/// The time that the text starts with.
pub fn leading(text: &str) -> Option<Stamp<'_>> {
    if let Some(written) = TimeReader::default().leading(text) {
        return Some(Stamp { time: written.time, zone: "", is_web_ui: false, rest: &text[written.len..] });
    }
    let is_web_ui = !text.starts_with(|c: char| c.is_ascii_digit());
    let (rest, (year, month, day)) = if is_web_ui { web_date(text) } else { old_date(text) }.ok()?;
    let (rest, (_, hour, _, minute, _, second)) = clock(rest).ok()?;
    let year = i32::try_from(if year < 100 { year + 2000 } else { year }).ok()?;
    let time = Time::civil(year, month?, day, [hour, minute, second])?;
    let (time, zone, rest) = with_zone(time, rest);
    Some(Stamp { time, zone, is_web_ui, rest })
}

/// The time that a script or the monitor put in front of a line, if any, and the rest of the line.
pub fn after_time(text: &str) -> (Option<Time>, &str) {
    match leading(text.strip_prefix('[').unwrap_or(text)) {
        Some(stamp) => (Some(stamp.time), stamp.rest.trim_start_matches([']', ':', ' ', '\t'])),
        None => (None, text),
    }
}

/// A text that is one time and nothing else.
pub fn whole(text: &str) -> Option<Time> {
    leading(text).filter(|stamp| stamp.rest.is_empty()).map(|stamp| stamp.time)
}

type Date = (u32, Option<u32>, u32);

/// `05/02/17`, month first.
fn old_date(text: &str) -> IResult<&str, Date> {
    (number, tag("/"), number, tag("/"), number).map(|(month, _, day, _, year)| (year, Some(month), day)).parse(text)
}

/// `Jun 11, '24`.
fn web_date(text: &str) -> IResult<&str, Date> {
    (take_while_m_n(3, 3, char::is_alphabetic), tag(" "), number, tag(", "), opt(one_of("'’‘")), number)
        .map(|(month, _, day, _, _, year)| (year, month_number(month), day))
        .parse(text)
}

fn clock(text: &str) -> IResult<&str, (&str, u32, &str, u32, &str, u32)> {
    (space1, number, tag(":"), number, tag(":"), number).parse(text)
}

fn with_zone(time: Time, rest: &str) -> (Time, &str, &str) {
    if let Some((offset, len)) = zone(rest.as_bytes()) {
        return (time.at_offset(offset), "", &rest[len..]);
    }
    let Some(word) = rest.strip_prefix(' ').and_then(|rest| rest.split([' ', '\t', '|']).next()) else {
        return (time, "", rest);
    };
    let after = &rest[1 + word.len()..];
    match word.parse::<i8>() {
        Ok(hours @ -14..=14) if word.starts_with(['+', '-']) => (time.at_offset(Nanos::from(hours) * HOUR), "", after),
        _ if matches!(word, "UTC" | "GMT") => (time.at_offset(0), "", after),
        _ if (2..=5).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_uppercase()) => (time, word, after),
        _ => (time, "", rest),
    }
}

/// Roughly how long `2h5m ago`, `4 minutes` or `a few seconds ago` is. Good only for ordering.
pub fn age(cell: &str) -> Option<Nanos> {
    let span = cell.strip_suffix(" ago").unwrap_or(cell);
    if let Some((amount, unit)) = span.rsplit_once(' ') {
        let amount = if matches!(amount, "a" | "an" | "a few") { 1 } else { amount.parse::<u16>().ok()? };
        let unit = match unit.trim_end_matches('s') {
            "m" | "millisecond" => 0,
            "second" => SECOND,
            "minute" => MINUTE,
            "hour" => HOUR,
            "day" => DAY,
            "month" => 30 * DAY,
            _ => return None,
        };
        return Some(unit.saturating_mul(amount.into()));
    }
    let days: IResult<_, _> = (nom::character::complete::u16, alpha1).parse(span);
    match days {
        Ok((rest, (days, "d"))) => Some((Nanos::from(days) * DAY).saturating_add(parse_duration(rest).unwrap_or(0))),
        _ => parse_duration(span).filter(|_| span != "0"),
    }
}
