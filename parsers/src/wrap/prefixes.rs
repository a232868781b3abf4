//! Wrappers that only put something in front of the line.

use nom::bytes::complete::{tag, take_while_m_n};
use nom::character::complete::space1;
use nom::{IResult, Parser};

use super::Peeled;
use crate::gather::clip;
use crate::neighbours::Tag;
use crate::simd;
use crate::time::{Precision, Time, TimeReader, fraction};

/// The line less one prefix, if it has one.
pub(super) fn strip<'a>(text: &'a str, found: &mut Peeled<'a>, times: &mut TimeReader) -> Option<&'a str> {
    match text.as_bytes().first()? {
        b'>' => Some(text[1..].strip_prefix(' ').unwrap_or(&text[1..])),
        b' ' => text.trim_start_matches(' ').strip_prefix("> ").or_else(|| {
            let indented = text.trim_start_matches(' ');
            indented.starts_with(char::is_alphabetic).then(|| syslog(indented, found, times)).flatten()
        }),
        b'{' | b'"' | b'\t' => None,
        b'[' => bracketed(text, found, times).or_else(|| known_program(text, found)),
        b'0'..=b'9' => timestamped(text, found, times).or_else(|| grep(text, found)),
        _ => syslog(text, found, times)
            .or_else(|| compose(text, found))
            .or_else(|| grep(text, found))
            .or_else(|| job_and_step(text, times))
            .or_else(|| known_program(text, found)),
    }
}

/// `Jun 11 07:14:02 host program[pid]: `, with the month in any language.
fn syslog<'a>(text: &'a str, found: &mut Peeled<'a>, times: &mut TimeReader) -> Option<&'a str> {
    let (rest, (month, day, clock)) = usual_syslog_time(text).or_else(|| syslog_time(text).ok())?;
    let (nanos, precision, fraction_len) = fraction(rest.as_bytes());
    let rest = host_and_program(&rest[fraction_len..], found)?;
    let time = times.without_year(month, day, clock);
    found.outer_time = time.map(|time| Time { precision, ..time.plus(nanos) }).or(found.outer_time);
    Some(rest)
}

/// The month, the day and the clock.
type SyslogTime<'a> = (&'a str, u32, [u32; 3]);

/// [`syslog_time`] for the fixed columns of an English journal, which may have millions of lines.
fn usual_syslog_time(text: &str) -> Option<(&str, SyslogTime<'_>)> {
    let head @ [_, _, _, b' ', _, _, b' ', _, _, b':', _, _, b':', _, _] = text.as_bytes().first_chunk()? else {
        return None;
    };
    let digit = |at: usize| char::from(head[at]).to_digit(10);
    let number = |at: usize| Some(digit(at)? * 10 + digit(at + 1)?);
    let (day, clock) = (if head[4] == b' ' { digit(5) } else { number(4) }?, [number(7)?, number(10)?, number(13)?]);
    head[..3].iter().all(u8::is_ascii_alphabetic).then(|| (&text[head.len()..], (&text[..3], day, clock)))
}

fn syslog_time(input: &str) -> IResult<&str, SyslogTime<'_>> {
    let number = || take_while_m_n(1, 2, |c: char| c.is_ascii_digit()).map_res(str::parse::<u32>);
    let month = take_while_m_n(2, 9, |c: char| c.is_alphanumeric() || c == '.');
    (month, space1, number(), tag(" "), number(), tag(":"), number(), tag(":"), number())
        .map(|(month, _, day, _, hour, _, minute, _, second)| (month, day, [hour, minute, second]))
        .parse(input)
}

/// ` host program[pid]: `, or with `journalctl --no-hostname` the program alone.
fn host_and_program<'a>(text: &'a str, found: &mut Peeled<'a>) -> Option<&'a str> {
    let up_to = |text: &'a str, end: u8| text.split_at(simd::find(text.as_bytes(), end).unwrap_or(text.len()));
    let (host, rest) = up_to(text.strip_prefix(' ')?, b' ');
    if host.ends_with("]:") || host == "kernel:" {
        found.tag = Tag::of(up_to(host.trim_end_matches(':'), b'[').0);
        return Some(rest.strip_prefix(' ').unwrap_or(rest));
    }
    let (program, rest) = up_to(rest.strip_prefix(' ')?, b' ');
    let program = program.strip_suffix(':').filter(|_| host.starts_with(char::is_alphanumeric))?;
    found.tag = Tag::of(up_to(program, b'[').0);
    found.host = Some(host.into());
    Some(rest.strip_prefix(' ').unwrap_or(rest))
}

/// `consul[77]: ` or `kernel: `, behind a journal's prefix of any other form or of none.
fn known_program<'a>(text: &'a str, found: &mut Peeled<'a>) -> Option<&'a str> {
    let head = &text[..clip(text, 100).find(": ")?];
    let (before, program) = head.rsplit_once(' ').unwrap_or(("", head));
    let name = match program.strip_suffix(']').and_then(|program| program.split_once('[')) {
        Some((name, pid)) => pid.bytes().all(|byte| byte.is_ascii_digit()).then_some(name),
        None => (program == "kernel" && (before.is_empty() || before.contains(char::is_numeric))).then_some(program),
    };
    let is_quoted = before.contains(['"', '{', ',', ';']) || crate::log::level(before).is_some();
    found.tag = name.map(Tag::of).filter(|tag| *tag != Tag::Unknown && !is_quoted)?;
    Some(&text[head.len() + ": ".len()..])
}

/// `job⇥step⇥` before the time of a line, from `gh run view --log`.
fn job_and_step<'a>(text: &'a str, times: &mut TimeReader) -> Option<&'a str> {
    let rest = text.split_once('\t')?.1.split_once('\t')?.1.trim_start_matches('\u{feff}');
    let written = times.leading(rest).filter(|written| written.time.precision == Precision::Nanos)?;
    matches!(rest.as_bytes()[written.len..], [] | [b' ', ..]).then_some(rest)
}

/// A full timestamp in front: RFC 3339 syslog, Kubernetes, `docker logs -t`, a CI log, a log store.
fn timestamped<'a>(text: &'a str, found: &mut Peeled<'a>, times: &mut TimeReader) -> Option<&'a str> {
    let written = times.leading(text)?;
    let rest = &text[written.len..];
    if rest.starts_with(" [") && crate::log::level(&rest[1..]).is_some() {
        return None;
    }
    let container_record = rest.strip_prefix(" stdout ").or_else(|| rest.strip_prefix(" stderr "));
    let rest = if let Some(record) = container_record.filter(|record| record.starts_with(['F', 'P'])) {
        found.partial = record.starts_with('P');
        record.get(2..).unwrap_or("")
    } else if let [b' ', b'0'..=b'9', b'0'..=b'9', b'O' | b'E', after @ ..] = rest.as_bytes()
        && matches!(after, [] | [b' ' | b'+', ..])
    {
        // GitLab numbers its streams, and marks standard output and error.
        rest.get(5..).unwrap_or("")
    } else if let Some(rest) = host_and_program(rest, found) {
        rest
    } else if written.time.precision != Precision::Seconds {
        // Nomad's own tables and Levant write whole seconds.
        if rest.is_empty() { rest } else { rest.strip_prefix([' ', '\t'])? }
    } else {
        return None;
    };
    found.outer_time = Some(written.time);
    Some(rest)
}

/// `[2024-06-11T07:14:02.118Z] ` from Jenkins, or `[pod/nomad-0/nomad] ` from kubectl.
fn bracketed<'a>(text: &'a str, found: &mut Peeled<'a>, times: &mut TimeReader) -> Option<&'a str> {
    let inside = &text[1..];
    if let Some(pod) = inside.strip_prefix("pod/") {
        let (name, rest) = pod.split_once("] ")?;
        found.host = Some(name.into());
        return Some(rest);
    }
    let written = times.leading(inside)?;
    let rest = inside[written.len..].strip_prefix(']')?;
    found.outer_time = Some(written.time);
    Some(rest.strip_prefix(' ').unwrap_or(rest))
}

/// `nomad-1  | `
fn compose<'a>(text: &'a str, found: &mut Peeled<'a>) -> Option<&'a str> {
    let (service, rest) = text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c))?);
    let rest = rest.strip_prefix(' ')?.trim_start_matches(' ').strip_prefix('|')?;
    // A pasted table has further cells, and headings in capitals.
    if !service.starts_with(|c: char| c.is_ascii_lowercase()) || rest.trim_end().ends_with(" |") {
        return None;
    }
    found.tag = if service.contains("nomad") { Tag::Unknown } else { Tag::of(service) };
    found.host = Some(service.into());
    Some(rest.strip_prefix(' ').unwrap_or(rest))
}

/// `path:12:` before a match, `path-12-` before a line of context, or `12:` or `path:` alone.
fn grep<'a>(text: &'a str, found: &mut Peeled<'a>) -> Option<&'a str> {
    let is_path =
        |path: &str| path.contains(['.', '/']) && path.contains(char::is_alphabetic) && !path.contains([':', '=', '"']);
    let after_number = |text: &'a str, mark: char| {
        let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
        rest.strip_prefix(mark).filter(|_| rest.len() < text.len())
    };
    let opens_line = |rest: &&str| rest.starts_with("  ") || rest.starts_with(['{', '=']) || crate::log::has_date(rest);
    let head = clip(text, 256).split(' ').next()?;
    let with_path = head.split_once(':').filter(|(path, _)| is_path(path)).and_then(|(path, _)| {
        let rest = &text[path.len() + 1..];
        // A date does not end in a colon, so digits and a colon are a line number.
        after_number(rest, ':').or(Some(rest).filter(opens_line)).map(|rest| (path, rest))
    });
    let as_context = || {
        head.match_indices('-').find_map(|(at, _)| {
            let rest = after_number(&text[at + 1..], '-').filter(|rest| is_path(&text[..at]) && opens_line(rest))?;
            Some((&text[..at], rest))
        })
    };
    let numbered =
        || after_number(text, ':').or_else(|| after_number(text, '-')).filter(opens_line).map(|rest| ("", rest));
    let (path, rest) = as_context().or(with_path).or_else(numbered)?;
    found.filtered = true;
    if !path.is_empty() {
        // One search often spans the logs of several agents.
        found.host = Some(path.into());
    }
    Some(rest)
}
