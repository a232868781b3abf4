//! Keeps our own reports from being read as evidence. They quote it, cut short and out of its order.

use std::io::{BufRead, Cursor, Read};
use std::sync::LazyLock;

use memchr::memmem;
use regex::bytes::Regex;

use crate::model::{END_MARKER, MARKER};
use crate::source::Lookahead;

/// How far into a file a pasted report is looked for. A ticket is shorter.
const TICKET_BYTES: usize = 256 << 10;

/// How the terminal's text can start.
const TEXT_OPENINGS: [&str; 23] = [
    "outage: ",
    "Cluster timeline",
    "critical[",
    "error[",
    "warning[",
    "info[",
    "incomplete: ",
    "unexplained: ",
    "not checked: ",
    "restarts: ",
    "no finding in ",
    "note: ",
    "config: ",
    "baseline: ",
    "nothing ",
    "alloc ",
    "deployment ",
    "unnamed allocation",
    "0 allocations",
    "NEW is ",
    "NEW cannot be judged",
    "The upgrade from Nomad ",
    "The downgrade from Nomad ",
];
/// Only that text has these: the labels under a finding, the head of a timeline's lanes, and the kinds in
/// the cluster's timeline.
const TEXT_SIGNS: [&str; 5] = ["  change   ", "  FAIL     ", "  do       ", "  cause    ", "                ┌ "];

/// A line of `--format short`, of a kind that the terminal's text does not start with.
static SHORT_LINE: LazyLock<Regex> = LazyLock::new(|| {
    let line = r"(?m)^(?:problem [0-9]+|gate (?:pass|fail|incomplete)|.+:[0-9]+: (?:critical|error|warning|info)\[[a-z][a-z0-9-]+\]): ";
    Regex::new(line).expect("the pattern is a valid constant")
});

/// The sentence that opens the answer of `why`, or the count of problems.
static ANSWER_OPENING: LazyLock<Regex> = LazyLock::new(|| {
    let opening = r"^(?:Stopped|Restarted|Failed|Lost|Completed|Waiting|Running|Launched|Not|Cannot tell|[0-9]+ (?:of [0-9]+ )?running|[0-9]+ problems?)[ ,:.]";
    Regex::new(opening).expect("the pattern is a valid constant")
});

/// The stream with blanks for any report that was pasted into it; `None` if it is nothing but a report.
pub(crate) fn without_reports<'a>(stream: &'a mut Lookahead<'_>) -> Option<impl Read + 'a> {
    let head = stream.peek(TICKET_BYTES);
    let head = &head[..head.len().min(TICKET_BYTES)];
    if is_report(&String::from_utf8_lossy(&head[..head.len().min(400)])) {
        return None;
    }
    let mut blanked = Vec::new();
    while let Some(start) = memmem::find(&head[blanked.len()..], MARKER.as_bytes()).map(|at| at + blanked.len()) {
        let Some(len) = memmem::find(&head[start..], END_MARKER.as_bytes()) else {
            // Cut short, or too long to be a paste.
            if head[..start].trim_ascii().is_empty() {
                return None;
            }
            break;
        };
        blanked.extend(&head[blanked.len()..start]);
        blanked.extend(blanks(&head[start..start + len + END_MARKER.len()]));
    }
    if blanked.is_empty() && opens_like_text(head.trim_ascii_start()) {
        let end = end_of_text(head).unwrap_or(0);
        // Too long to be a paste.
        if end == 0 && head.len() == TICKET_BYTES && is_laid_out_like_text(&head[head.len() * 3 / 4..]) {
            return None;
        }
        blanked.extend(blanks(&head[..end]));
    }
    let is_all = head.len() < TICKET_BYTES && head[blanked.len()..].trim_ascii().is_empty();
    if is_all && !blanked.is_empty() && blanked.trim_ascii().is_empty() {
        return None;
    }
    stream.consume(blanked.len());
    Some(Cursor::new(blanked).chain(stream))
}

/// Lines and columns stay where they are.
fn blanks(text: &[u8]) -> impl Iterator<Item = u8> {
    text.iter().map(|byte| if *byte == b'\n' { b'\n' } else { b' ' })
}

/// Whether a JSON object opens with this key.
pub(super) fn opens_with_key(head: &[u8], key: &str) -> bool {
    let members = head.trim_ascii_start().strip_prefix(b"{").map(<[u8]>::trim_ascii_start);
    members.is_some_and(|members| members.starts_with(format!("\"{key}\"").as_bytes()))
}

fn is_report(head: &str) -> bool {
    let head = head.trim_start();
    let first_line = head.lines().next().unwrap_or("");
    let is_annotation = ["::error ", "::warning ", "::notice "].iter().any(|command| head.starts_with(command));
    opens_with_key(head.as_bytes(), "schema_version")
        || head.starts_with("<!DOCTYPE html>") && head.contains(MARKER)
        || head.starts_with("<?xml") && head.contains("<testsuites") && head.contains("name=\"nforensics")
        || is_annotation && first_line.contains("nforensics")
}

fn opens_like_text(head: &[u8]) -> bool {
    TEXT_OPENINGS.iter().any(|opening| head.starts_with(opening.as_bytes()))
        || ANSWER_OPENING.is_match(head)
        || SHORT_LINE.find(&head[..head.len().min(4096)]).is_some_and(|line| line.start() == 0)
}

fn is_laid_out_like_text(part: &[u8]) -> bool {
    TEXT_SIGNS.iter().any(|sign| memmem::find(part, sign.as_bytes()).is_some()) || SHORT_LINE.is_match(part)
}

/// The end of a report's verdict, or else of the closing line of another command. Each may be wrapped.
fn end_of_text(head: &[u8]) -> Option<usize> {
    static ENDS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
        [
            "gate (?:pass|fail|incomplete): ",
            r"[0-9]+ (?:allocation|event)s?(?: · |\r?\n)[0-9]+ files?, [0-9]+ records?",
            "why: [a-z-]+ · ",
            "jitter: A timing ",
            "These are only the bugs ",
        ]
        .map(|start| Regex::new(&format!(r"(?m)^{start}.*(?:\n  [^ \n].*)*")).expect("the pattern is a valid constant"))
    });
    ENDS.iter().find_map(|end| end.find(head)).map(|found| found.end())
}
