//! A deploy script's requests to promote a deployment, and the refusals that it got.

use super::words::{command_id, is_id};
use crate::facts::{DeployStep, Refusal};
use crate::gather::{Format, Gather};
use crate::line::Line;
use crate::time::TimeReader;

/// How many lines after a request its reply may come. `curl -v` puts its headers between them.
const REPLY_WITHIN: u64 = 30;
/// Longer lines are neither a script's own words nor a reply.
const LONGEST: usize = 1000;

#[derive(Default)]
pub struct ScriptReader {
    /// The line of the request that has had no reply yet.
    request: Option<u64>,
}

impl ScriptReader {
    pub fn line(&mut self, line: &Line<'_>, out: &mut Gather) -> bool {
        let text = line.text.trim();
        if text.len() > LONGEST
            || !["romot", "ROMOT", " healthy alloc", "terminal"].iter().any(|cue| text.contains(cue))
        {
            return false;
        }
        let stamp = TimeReader::default().leading(text.trim_start_matches('['));
        let requested = self.request.is_some_and(|at| line.number.saturating_sub(at) <= REPLY_WITHIN);
        let step = if let Some(reason) = refusal(text, requested) {
            DeployStep::PromoteRefused { deployment: None, reason }
        } else if let Some(id) = requested_id(text) {
            self.request = Some(line.number);
            DeployStep::PromoteRequested { deployment: out.text(id) }
        } else {
            if text.starts_with("Error promoting deployment") {
                self.request = Some(line.number);
            }
            return false;
        };
        out.tally.count(Format::DeployLog, 1);
        out.observe(line, stamp.map(|stamp| stamp.time), step.into());
        true
    }
}

fn requested_id(text: &str) -> Option<&str> {
    if let Some((_, rest)) = text.split_once("/v1/deployment/promote/") {
        return rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').next().filter(|id| is_id(id));
    }
    command_id(text, &["deployment promote"]).or_else(|| announced_id(text))
}

/// A script's own short line, such as `Promoting deployment: ID`.
fn announced_id(text: &str) -> Option<&str> {
    let words: Vec<_> = text.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric())).collect();
    let (id, before) = words.split_last()?;
    let verb = before.iter().position(|word| word.eq_ignore_ascii_case("promoting"))?;
    let denied = before[..verb].iter().any(|word| {
        ["not", "error", "failed", "skip", "skipping", "without", "before", "after", "when", "while"]
            .iter()
            .any(|denial| word.eq_ignore_ascii_case(denial))
    });
    (words.len() <= 10 && before.len() - verb <= 4 && !denied && id.len() >= 8 && is_id(id)).then_some(id)
}

/// The refusal, if the line is a reply and does not merely quote one.
fn refusal(text: &str, requested: bool) -> Option<Refusal> {
    let text = text.strip_prefix('`').and_then(|text| text.strip_suffix('`')).unwrap_or(text);
    let answers_promote = requested || text.contains("Error promoting deployment");
    let reason = if answers_promote { Refusal::in_reply_to_promote(text) } else { Refusal::find(text) }?;
    let (lead, tail) = match reason {
        Refusal::TooFewHealthy { .. } => {
            (text.split_once("Task group ")?.0, text.rsplit_once(" healthy allocations")?.1)
        }
        Refusal::Terminal => text.split_once("can't promote terminal deployment").or_else(|| {
            let (before, _) = text.split_once("eployment \"")?;
            Some((before.strip_suffix(['D', 'd'])?, ""))
        })?,
    };
    // A reply has no line ending, so curl's status code or the next prompt can follow it directly.
    let runs_on = requested && tail.starts_with(|c: char| c.is_alphanumeric() || c == '[');
    let ends_there = runs_on || !tail.contains(char::is_alphabetic) && !tail.contains(['?', '#', '`', '*']);
    (ends_there && is_reply_lead(lead, if requested { 6 } else { 3 })).then_some(reason)
}

/// Whether the text before a message is only a chain of short labels, as in `reply: rpc error: `.
fn is_reply_lead(lead: &str, longest_label: usize) -> bool {
    let lead = lead.trim_end();
    let is_source = lead.starts_with('#') || lead.contains(['`', '"', '\'', '=', '$']);
    let is_label = |label: &str| {
        let mut words = label.split_whitespace().filter(|word| word.starts_with(char::is_alphabetic));
        let is_other_speech = words.clone().any(|word| {
            ["if", "grep", "echo", "case", "title", "subject", "re", "issue", "bug", "i", "we", "example", "expected"]
                .iter()
                .any(|other| word.eq_ignore_ascii_case(other))
        });
        !is_other_speech && words.nth(longest_label).is_none()
    };
    let introduces = lead.ends_with([':', '(', '*', ']']) || !lead.contains(char::is_lowercase);
    !is_source && introduces && lead.split([':', '(']).all(is_label)
}
