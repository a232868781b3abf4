//! The gate in words, which every format for people shares.

use std::collections::BTreeMap;

use nforensics_parsers::gather::clip;

use super::wording;
use super::wording::Lacking;
use crate::model::{Finding, Gone, Incident, Report, Suppression, Verdict};
use crate::words::{count, list};

/// How many of a baseline's findings that went away are listed.
const GONE_SHOWN: usize = 20;

/// Why an incident's findings count or not, where there is more to say than their severity.
pub(crate) fn of_incident(report: &Report, incident: &Incident) -> Option<String> {
    let mut reasons = BTreeMap::<_, usize>::new();
    for finding in incident.findings.iter().map(|at| &report.findings[*at]) {
        if let Some(reason) = &finding.standing_reason {
            *reasons.entry((finding.standing, reason)).or_default() += 1;
        }
    }
    let all = incident.findings.len();
    let worded =
        reasons.into_iter().map(
            |((_, reason), number)| {
                if number == all { reason.clone() } else { format!("{reason} ({number} of {all})") }
            },
        );
    Some(worded.collect::<Vec<_>>().join("; ")).filter(|words| !words.is_empty())
}

/// What the configuration and the baseline did, as a label and a text for each line.
pub(crate) fn remarks(verdict: &Verdict) -> Vec<(&'static str, String)> {
    let config = verdict.config.iter().map(|path| match &verdict.disabled_rules[..] {
        [] => ("config", path.clone()),
        rules => ("config", format!("{path}, which turns off {}", list(rules, usize::MAX))),
    });
    let baseline = (verdict.baseline.iter())
        .map(|path| ("baseline", format!("{path}, which covers {}", count(verdict.baselined, "finding"))));
    let more = verdict.gone.len().checked_sub(GONE_SHOWN).filter(|more| *more > 0);
    config
        .chain(verdict.suppressions.iter().map(suppression))
        .chain(baseline)
        .chain(verdict.gone.iter().take(GONE_SHOWN).map(gone))
        .chain(more.map(|more| ("gone", format!("{more} more; --format json lists them"))))
        .collect()
}

fn named(parts: &[(&str, &Option<String>)]) -> String {
    let named = parts.iter().filter_map(|(kind, name)| Some(format!("{kind} {}", name.as_ref()?)));
    named.collect::<Vec<_>>().join(", ")
}

fn suppression(entry: &Suppression) -> (&'static str, String) {
    let Suppression { rule, job, namespace, node, upstream, reason, .. } = entry;
    let of = named(&[("rule", rule), ("namespace", namespace), ("job", job), ("node", node), ("bug", upstream)]);
    let until = entry.expires.as_ref().map_or_else(String::new, |day| format!(" until {day}"));
    match (entry.expired, entry.findings) {
        (true, _) => ("expired", format!("the suppression of {of} held{until}: {reason}")),
        (false, 0) => ("unused", format!("the suppression of {of} matches no finding")),
        (false, findings) => ("suppressed", format!("{} of {of}{until}: {reason}", count(findings, "finding"))),
    }
}

fn gone(gone: &Gone) -> (&'static str, String) {
    let namespace = gone.namespace.clone().filter(|namespace| namespace != "default");
    let of = named(&[("namespace", &namespace), ("job", &gone.job), ("group", &gone.group), ("task", &gone.task)]);
    let what = format!("{}[{}]{}{of}", gone.severity.word(), gone.rule, if of.is_empty() { "" } else { " of " });
    if gone.confirmed {
        ("gone", what)
    } else {
        ("not seen", format!("{what}; it may still exist, because some checks did not run"))
    }
}

/// What a verdict rests on besides the findings: gaps, what to capture for the rules that hold it up, and the remarks.
pub(crate) fn grounds(report: &Report) -> Vec<String> {
    let verdict = &report.verdict;
    let gaps = report.notes.iter().filter(|note| note.incomplete).map(|note| format!("incomplete: {note}"));
    let remarks = remarks(verdict).into_iter().map(|(label, remark)| format!("{label}: {remark}"));
    gaps.chain(required_lacks(report)).chain(remarks).collect()
}

/// For each lack that keeps the gate from passing: the rules, and how to capture it.
pub(crate) fn required_lacks(report: &Report) -> Vec<String> {
    let required = report.coverage.iter().filter(|row| report.verdict.unchecked_rules.contains(&row.rule));
    let required: Vec<_> = required.cloned().collect();
    let describe = |(lack, Lacking { rules, commands }): (&str, Lacking<'_>)| {
        let commands = commands.iter().take(3).enumerate();
        let commands = commands.map(|(at, command)| format!("{} {command}", if at == 0 { ":" } else { ";" }));
        format!("to check {}, add {lack}{}", list(rules, usize::MAX), commands.collect::<String>())
    };
    wording::lacks(&required).into_iter().map(describe).collect()
}

/// A finding as plain lines, for a CI system to show. The proof is last, since it is what a limit may cut.
pub(crate) fn details(finding: &Finding, standing: Option<&str>) -> Vec<String> {
    let mut lines = vec![format!("{}: {}", finding.severity.word(), finding.message), wording::subject(finding)];
    lines.extend(standing.map(|standing| format!("gate: {standing}")));
    lines.push(finding.impact.clone());
    lines.extend(finding.upstream.iter().map(|bug| format!("known: {}", wording::known(bug))));
    lines.extend(super::causes::plain_lines(finding));
    for step in finding.evidence.chunk_by(|a, b| a.step == b.step).map(|sightings| &sightings[0]) {
        lines.push(format!("{}: {}", wording::location(step), step.note));
        lines.push(format!("  | {}", step.excerpt));
    }
    lines
}

/// As many whole lines as fit in about so many bytes, and a count of the rest.
pub(crate) fn within(mut lines: impl Iterator<Item = String>, most: usize) -> String {
    let mut text = clip(&lines.next().unwrap_or_default(), most).to_owned();
    while let Some(line) = lines.next() {
        if text.len() + line.len() >= most {
            return format!("{text}\n({} left out; --format json has all)", count(1 + lines.count(), "line"));
        }
        text.extend(["\n", &line]);
    }
    text
}
