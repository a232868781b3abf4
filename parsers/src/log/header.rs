//! The head of a text record: time, level, optional source location, logger.

use super::{Body, Record, Writer, json, writer};
use crate::facts::Level;
use crate::line::Line;
use crate::neighbours::hashicorp;
use crate::simd::find_either;
use crate::time::TimeReader;

/// A leading `[LEVEL]`, and what follows it.
#[inline(always)]
pub fn level(text: &str) -> Option<(Level, &str)> {
    let (level, len) = match text.as_bytes() {
        [b'[', b'T', b'R', b'A', b'C', b'E', b']', ..] => (Level::Trace, 7),
        [b'[', b'D', b'E', b'B', b'U', b'G', b']', ..] => (Level::Debug, 7),
        [b'[', b'I', b'N', b'F', b'O', b']', ..] => (Level::Info, 6),
        [b'[', b'I', b'N', b'F', b'O', b' ', b']', ..] => (Level::Info, 7),
        [b'[', b'W', b'A', b'R', b'N', b']', ..] => (Level::Warn, 6),
        [b'[', b'W', b'A', b'R', b'N', b' ', b']', ..] => (Level::Warn, 7),
        [b'[', b'E', b'R', b'R', b'O', b'R', b']', ..] => (Level::Error, 7),
        [b'[', b'E', b'R', b'R', b']', ..] => (Level::Error, 5),
        _ => return None,
    };
    Some((level, text[len..].trim_ascii_start()))
}

/// Whether the text starts like `2024-06-11` or `2018/05/02`.
pub fn has_date(text: &str) -> bool {
    matches!(text.as_bytes(), [b'1' | b'2', _, _, _, b'-' | b'/', b'0' | b'1', _, b'-' | b'/', b'0'..=b'3', ..])
}

/// A record as the agent wrote it. This is the path that nearly every line of a large log takes.
#[inline(always)]
pub fn timed<'a>(text: &'a str, times: &mut TimeReader) -> Option<Record<'a>> {
    let text = text.trim_ascii_start().trim_end();
    if text.starts_with("{\"@") {
        return json::record(text, times);
    }
    let written = times.leading(text)?;
    let (level, rest) = level(text[written.len..].strip_prefix(' ')?)?;
    let is_behind_no_break_space = rest.starts_with('\u{a0}');
    let (logger, rest) = logger(rest).unwrap_or(("", rest));
    // Old releases of Levant log in the same way.
    // A no-break space has to be made a plain one first.
    if rest.starts_with("levant/") || is_behind_no_break_space {
        return None;
    }
    let body = if text.as_bytes()[4] == b'/' { Body::Prose(rest) } else { Body::Text(rest) };
    Some(Record {
        time: Some(written.time),
        stamp: &text[..written.len],
        offset: written.offset,
        level: Some(level),
        logger,
        body,
    })
}

pub fn is_bare_record(written: &str, times: &mut TimeReader) -> bool {
    !written.contains('\x1b') && timed(written, times).is_some()
}

/// `logger: `, after the `dir/file.go:123: ` of `log_include_location` if that is there.
#[inline(always)]
fn logger(text: &str) -> Option<(&str, &str)> {
    let end = find_either(text.as_bytes(), b':', b' ')?;
    let (name, rest) = (&text[..end], text[end..].strip_prefix(':')?);
    if name.ends_with(".go") {
        let rest = rest.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix(": ")?;
        let (name, rest) = rest.split_once(": ").filter(|(name, _)| !name.contains(' '))?;
        return Some((name, rest));
    }
    Some((name, rest.strip_prefix(' ')?)).filter(|_| !name.starts_with("levant/"))
}

/// A record in a line that was not left as the agent wrote it: behind an unknown prefix, or without its time.
pub fn find<'a>(line: &Line<'a>, times: &mut TimeReader) -> Option<Record<'a>> {
    let text = line.text.trim();
    if let Some(record) = timed(text, times) {
        return Some(record);
    }
    // What JSON and CLI tables quote is not a record of its own.
    if text.starts_with(['"', '{']) || text.starts_with("[{") {
        return None;
    }
    let text = text.trim_matches('`').trim();
    let searched = crate::gather::clip(text, 400);
    let searched = searched.find("{\"").map_or(searched, |json| &searched[..json]);
    if text[searched.len()..].starts_with("{\"@") {
        return json::record(&text[searched.len()..], times);
    }
    let mut levels = memchr::memchr_iter(b'[', searched.as_bytes()).filter_map(|at| Some((at, level(&text[at..])?)));
    let (prefix, level, rest) = match levels.next() {
        Some((at, (level, rest))) => {
            let mut dates =
                (at.saturating_sub(40)..at).filter_map(|start| text.get(start..)).filter(|rest| has_date(rest));
            if let Some(record) = dates.find_map(|rest| timed(rest, times)) {
                return Some(record).filter(|record| writer(record.logger) != Writer::Unknown || !has_date(text));
            }
            (&text[..at], Some(level), rest)
        }
        None => {
            let (prefix, rest) = text.split_at(searched.find("client.alloc_runner").unwrap_or(0));
            (prefix, None, rest)
        }
    };
    // systemd names Nomad's unit as a logger would be named.
    let (logger, rest) = logger(rest).filter(|(logger, _)| !logger.ends_with(".service"))?;
    // Without a header, only the shape of the line tells "client: ..." from a sentence.
    let carried = line.host.is_some() || level.is_some();
    let is_record = match writer(logger) {
        Writer::Unknown => {
            carried && logger.starts_with("agent") || level.is_some() && hashicorp::program_of(logger, "").is_some()
        }
        _ => {
            carried
                || logger.contains('.') && !logger.ends_with(".com") && rest.contains('=')
                || rest.contains(": ") && rest.contains('=')
        }
    };
    let is_prose = !rest.contains("alloc_id=") && (rest.contains("for alloc") || rest.starts_with("Request "));
    let body = if is_prose { Body::Prose(rest) } else { Body::Text(rest) };
    // A time in front of a reformatted line is a log store's, but it is all there is.
    let time = times.leading(prefix).map(|written| written.time);
    is_record.then_some(Record { time, stamp: "", offset: None, level, logger, body })
}
