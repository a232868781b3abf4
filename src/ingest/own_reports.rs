//! Keeps our own reports from being read as evidence. They quote it, cut short and out of its order.

use std::io::{BufRead, Cursor, Read};

use memchr::memmem;

use crate::model::{END_MARKER, MARKER};
use crate::source::Lookahead;

/// How far into a file a pasted report is looked for. A ticket is shorter.
const TICKET_BYTES: usize = 256 << 10;

/// How the terminal's text can start, apart from a finding.
const TEXT_OPENINGS: [&str; 5] = ["incomplete: ", "not checked: ", "restarts: without", "no finding in ", "note: "];
/// How it ends.
const TEXT_VERDICTS: [&str; 3] = ["\ngate pass: ", "\ngate fail: ", "\ngate incomplete: "];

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
        let verdict = TEXT_VERDICTS.iter().filter_map(|verdict| memmem::find(head, verdict.as_bytes())).min();
        let end = verdict.map_or(0, |at| memchr::memchr(b'\n', &head[at + 1..]).map_or(head.len(), |len| at + 1 + len));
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
    let findings = ["critical[", "error[", "warning[", "info["];
    findings.iter().chain(&TEXT_OPENINGS).any(|opening| head.starts_with(opening.as_bytes()))
}
