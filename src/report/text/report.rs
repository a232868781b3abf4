//! The report as a whole: how far it can be trusted, the incidents, and what was not checked.

use std::collections::BTreeMap;

use super::finding;
use super::screen::{BOLD, DIM, GOOD, PLAIN, Screen, location, padded, style_of, width_of};
use crate::report::{Coverage, Outcome, Report, Restart, Severity, Verdict, standing};
use crate::words::{count, list, short_id};

/// How many unjudged restarts are listed.
const RESTARTS_SHOWN: usize = 30;

pub(crate) fn report(report: &Report, width: usize) -> String {
    let mut screen = Screen::new(width);
    screen.notes(report.notes.iter().filter(|note| note.incomplete));
    if let Some(lack) = main_lack(report) {
        screen.paragraph((style_of(Severity::Warning), "incomplete: "), 2, (PLAIN, &lack));
    }
    for incident in &report.incidents {
        screen.margin = if incident.caused_by.is_some() { 2 } else { 0 };
        finding::incident(&mut screen, report, incident);
    }
    screen.margin = 0;
    restarts(&mut screen, &report.unjudged_restarts);
    screen.gap();
    not_checked(&mut screen, &report.coverage);
    screen.notes(report.notes.iter().filter(|note| !note.incomplete));
    for (label, remark) in standing::remarks(&report.verdict) {
        screen.paragraph((BOLD, &format!("{label}: ")), 2, (PLAIN, &remark));
    }
    screen.gap();
    screen.footer(&tally(report), &report.summary, &report.inputs);
    verdict(&mut screen, &report.verdict);
    screen.finish()
}

fn verdict(screen: &mut Screen, verdict: &Verdict) {
    let style = match verdict.outcome {
        Outcome::Pass => GOOD.bold(),
        Outcome::Fail => style_of(Severity::Error),
        Outcome::Incomplete => style_of(Severity::Warning),
    };
    screen.paragraph((style, &format!("gate {}: ", verdict.outcome.word())), 2, (PLAIN, &verdict.reason));
}

fn unchecked_rules(report: &Report) -> usize {
    report.coverage.iter().filter(|rule| rule.not_checked > 0).count()
}

/// What leaves most unjudged, for the reader who stops after one line.
fn main_lack(report: &Report) -> Option<String> {
    let (summary, unchecked) = (&report.summary, unchecked_rules(report));
    let so = format!("so {} could not be fully checked. What to add is listed at the end.", count(unchecked, "rule"));
    match (summary.allocations_without_job, summary.allocations) {
        _ if unchecked == 0 => None,
        (0, 0) => Some(format!("the evidence shows no allocation, {so}")),
        (0, _) => None,
        (lacking, all) if lacking == all => {
            Some(format!("the evidence has no job spec for its {}, {so}", count(all, "allocation")))
        }
        (lacking, all) => Some(format!("the evidence has no job spec for {lacking} of its {all} allocations, {so}")),
    }
}

fn tally(report: &Report) -> String {
    let of = |severity: Severity| report.findings.iter().filter(|finding| finding.severity == severity).count();
    let counts = [
        (Severity::Critical, "critical finding"),
        (Severity::Error, "error"),
        (Severity::Warning, "warning"),
        (Severity::Info, "remark"),
    ];
    let found: Vec<_> = counts
        .iter()
        .filter(|(severity, _)| of(*severity) > 0)
        .map(|(severity, noun)| count(of(*severity), noun))
        .collect();
    let allocations = count(report.summary.allocations, "allocation");
    match (found.is_empty(), unchecked_rules(report) > 0 || !report.is_complete()) {
        (true, true) => format!("no finding in what could be checked of {allocations}"),
        (true, false) => format!("no finding in {allocations}"),
        (false, _) if report.summary.allocations == 0 => list(found, 4),
        (false, _) => format!("{} among {allocations}", list(found, 4)),
    }
}

fn restarts(screen: &mut Screen, restarts: &[Restart]) {
    if restarts.is_empty() {
        return;
    }
    screen.gap();
    screen.paragraph(
        (BOLD, "restarts: "),
        2,
        (PLAIN, "without the job, compare each time from request to exit with the task's shutdown_delay yourself"),
    );
    // A requested restart is one that a delay applies to, so those are never crowded out by crashes.
    let mut shown: Vec<_> = restarts.iter().enumerate().collect();
    shown.sort_by_key(|(_, restart)| !restart.requested);
    shown.truncate(RESTARTS_SHOWN);
    shown.sort_by_key(|(at, _)| *at);
    let task_width =
        shown.iter().map(|(_, restart)| restart.task.as_deref().map_or(0, width_of)).max().unwrap_or(0).min(40);
    for (_, restart) in &shown {
        let time = restart.time.map_or_else(|| "(no time)".into(), |time| time.time_of_day());
        let lead = format!(
            "  {}  {}  {}  ",
            padded(&time, 12),
            padded(restart.alloc_id.as_deref().map_or("?", short_id), 8),
            padded(restart.task.as_deref().unwrap_or("?"), task_width)
        );
        let what = match (&restart.request_to_exit, restart.requested) {
            (Some(gap), _) => format!("{}, gone {gap} later", restart.cause),
            (None, true) => format!("{}, which is not logged", restart.cause),
            (None, false) => restart.cause.clone(),
        };
        let place = location(&restart.evidence);
        if width_of(&lead) + width_of(&what) + 2 + width_of(&place) <= screen.room() {
            screen.line(&[(PLAIN, &lead), (PLAIN, &what), (PLAIN, "  "), (DIM, &place)]);
        } else {
            screen.paragraph((PLAIN, &lead), 16, (PLAIN, &what));
        }
    }
    if restarts.len() > shown.len() {
        screen.line(&[(DIM, &format!("  and {} more; --format json lists them all", restarts.len() - shown.len()))]);
    }
}

/// Rules that lack the same thing share an entry, so that the reader gets a short list of commands.
fn not_checked(screen: &mut Screen, coverage: &[Coverage]) {
    let mut by_lack: BTreeMap<&str, (Vec<&str>, Vec<&str>)> = BTreeMap::new();
    for rule in coverage {
        for (lack, command) in rule.needs.iter().map(|need| need.split_once(": ").unwrap_or((need, ""))) {
            let (rules, commands) = by_lack.entry(lack).or_default();
            rules.extend((!rules.contains(&&*rule.rule)).then_some(&*rule.rule));
            commands.extend((!commands.contains(&command) && !command.is_empty()).then_some(command));
        }
    }
    let mut by_lack = Vec::from_iter(by_lack);
    by_lack.sort_by_key(|(_, (rules, _))| std::cmp::Reverse(rules.len()));
    for (lack, (rules, commands)) in by_lack {
        screen.paragraph((BOLD, "not checked: "), 2, (PLAIN, &format!("{}, for want of {lack}", list(rules, 6))));
        commands.iter().take(3).for_each(|command| screen.line(&[(DIM, "    add: "), (PLAIN, command)]));
    }
}
