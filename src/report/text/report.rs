//! The report as a whole: how far it can be trusted, the problems, and what was not checked.

use super::screen::{BOLD, DIM, GOOD, PLAIN, Screen, padded, style_of, width_of};
use super::{finding, problem};
use crate::model::{Incident, Outcome, Report, Restart, Severity, Verdict};
use crate::report::causes::{Leftovers, Teller, first_place, origin};
use crate::report::wording::{Allocations, Lacking, lacks, location, main_lack, tally};
use crate::report::{problems, standing};
use crate::words::{count, list, short_id};

/// How many unjudged restarts are listed.
const RESTARTS_SHOWN: usize = 30;
const OTHER_LACKS_SHOWN: usize = 2;
const UNEXPLAINED_SHOWN: usize = 10;
const UNEXPLAINED_IN_SUMMARY: usize = 3;

/// How much the report says of each problem.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Detail {
    Summary,
    Proofs,
}

pub(crate) fn report(report: &Report, detail: Detail, width: usize) -> String {
    let mut screen = Screen::new(width);
    screen.notes(report.notes.iter().filter(|note| note.incomplete));
    if let Some(lack) = main_lack(report) {
        screen.paragraph((style_of(Severity::Warning), "incomplete: "), 2, (PLAIN, &lack));
    }
    problems::opening(report).into_iter().for_each(|opening| screen.line(&[(BOLD, &opening)]));
    let is_summary = detail == Detail::Summary && needs_summing_up(report);
    if is_summary {
        problem::summary(&mut screen, report);
    } else {
        proofs(&mut screen, report, detail);
    }
    screen.gap();
    problems::other_outages(report).iter().for_each(|outage| screen.paragraph((BOLD, "outage: "), 2, (PLAIN, outage)));
    if let Some(jobs) = problems::unaffected(report) {
        screen.paragraph((BOLD, "Not affected: "), 2, (PLAIN, &jobs));
    }
    if is_summary {
        screen.line(&[(BOLD, "Proofs: "), (PLAIN, "add --problem 1, or --verbose for all")]);
    }
    unexplained(&mut screen, report, if is_summary { UNEXPLAINED_IN_SUMMARY } else { UNEXPLAINED_SHOWN });
    if !is_summary {
        restarts(&mut screen, &report.unjudged_restarts);
    }
    screen.gap();
    not_checked(&mut screen, report);
    screen.notes(report.notes.iter().filter(|note| !note.incomplete));
    for (label, remark) in standing::remarks(&report.verdict) {
        screen.paragraph((BOLD, &format!("{label}: ")), 2, (PLAIN, &remark));
    }
    screen.gap();
    screen.footer(&tally(report), &report.summary, &report.inputs);
    verdict(&mut screen, &report.verdict);
    screen.finish()
}

/// One finding is shown whole. So is one incident, unless its findings hurt more jobs than fit a screen.
fn needs_summing_up(report: &Report) -> bool {
    let mut alarms = report.incidents.iter().filter(|incident| incident.severity > Severity::Info);
    match (alarms.next(), alarms.next()) {
        (Some(only), None) => only.findings.len() > 1 && report.problems.iter().any(problems::hurt_many_jobs),
        (_, second) => second.is_some(),
    }
}

/// Each problem with its incidents, and then the findings that are only context.
fn proofs(screen: &mut Screen, report: &Report, detail: Detail) {
    let (allocations, mut teller) = (Allocations::of(report), Teller::default());
    let mut show = |screen: &mut Screen, incident: &Incident| {
        screen.margin = if incident.caused_by.is_some() { 2 } else { 0 };
        finding::incident(screen, report, &allocations, incident, &teller.causes(report, incident));
        screen.margin = 0;
    };
    for problem in &report.problems {
        let incidents = || problem.incidents.iter().map(|id| &report.incidents[id - 1]);
        let repeats_finding = report.problems.len() == 1
            && incidents().all(|incident| report.findings[incident.findings[0]].headline == problem.headline)
            && problems::grounds(report, problem).is_empty();
        if !repeats_finding {
            problem::headline(screen, report, problem);
            problem::account(screen, report, problem, (detail == Detail::Proofs).then_some(usize::MAX));
            problem::advice(screen, report, problem);
        }
        incidents().for_each(|incident| show(screen, incident));
    }
    let context = report.incidents.iter().filter(|incident| incident.severity == Severity::Info);
    context.for_each(|incident| show(screen, incident));
}

fn verdict(screen: &mut Screen, verdict: &Verdict) {
    let style = match verdict.outcome {
        Outcome::Pass => GOOD.bold(),
        Outcome::Fail => style_of(Severity::Error),
        Outcome::Incomplete => style_of(Severity::Warning),
    };
    screen.paragraph((style, &format!("gate {}: ", verdict.outcome.word())), 2, (PLAIN, &verdict.reason));
}

fn unexplained(screen: &mut Screen, report: &Report, most: usize) {
    let Some(leftovers) = Leftovers::of(report, most) else { return };
    screen.gap();
    screen.paragraph((BOLD, "unexplained: "), 2, (PLAIN, &leftovers.introduction()));
    for group in leftovers.shown {
        screen.paragraph((PLAIN, "  "), 4, (DIM, &origin(group)));
        screen.located(4, &group.template, &first_place(group));
    }
    leftovers.rest().iter().for_each(|rest| screen.line(&[(PLAIN, "  "), (DIM, rest)]));
}

fn restarts(screen: &mut Screen, restarts: &[Restart]) {
    if restarts.is_empty() {
        return;
    }
    screen.gap();
    screen.paragraph(
        (BOLD, "restarts: "),
        2,
        (PLAIN, "the job spec is missing. Compare each time from request to exit with the task's shutdown_delay."),
    );
    // A requested restart is one that a delay applies to, so those are never crowded out by crashes.
    let mut shown: Vec<_> = restarts.iter().enumerate().collect();
    shown.sort_by_key(|(_, restart)| !restart.requested);
    shown.truncate(RESTARTS_SHOWN);
    shown.sort_by_key(|(at, _)| *at);
    let widest = shown.iter().map(|(_, restart)| restart.task.as_deref().map_or(0, width_of)).max().unwrap_or(0);
    let task_width = widest.min(screen.room().saturating_sub(70).max(12));
    for (_, restart) in &shown {
        let time = restart.time.map_or_else(|| "(no time)".into(), |time| time.time_of_day());
        let lead = format!(
            "  {}  {}  {}  ",
            padded(&time, 12),
            padded(restart.alloc_id.as_deref().map_or("?", short_id), 8),
            format_args!("{:task_width$}", restart.task.as_deref().unwrap_or("?"))
        );
        let what = match (&restart.request_to_exit, restart.requested) {
            (Some(gap), _) => format!("{}, exited {gap} later", restart.cause),
            (None, true) => "restarted; the log does not show the request".into(),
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

/// What keeps the gate from passing comes first. A long rest would bury the answer, and one recording supplies it all.
fn not_checked(screen: &mut Screen, report: &Report) {
    let lacking = report.coverage.iter().filter(|row| row.not_checked > 0).cloned();
    let (mut listed, mut rest): (Vec<_>, Vec<_>) =
        lacking.partition(|row| report.verdict.unchecked_rules.contains(&row.rule));
    if lacks(&rest).len() <= OTHER_LACKS_SHOWN {
        listed.append(&mut rest);
    }
    for (lack, Lacking { rules, commands }) in lacks(&listed) {
        screen.paragraph((BOLD, "not checked: "), 2, (PLAIN, &format!("{}. Missing: {lack}", list(rules, 4))));
        commands.iter().take(3).for_each(|command| screen.line(&[(DIM, "    add: "), (PLAIN, command)]));
    }
    if !rest.is_empty() {
        let rules = count(rest.len(), if listed.is_empty() { "rule" } else { "more rule" });
        let text = format!("{rules}. They need other kinds of evidence; --format json lists them");
        screen.paragraph((BOLD, "not checked: "), 2, (PLAIN, &text));
        screen.line(&[(DIM, "    add: "), (PLAIN, "nforensics collect -o evidence --duration 2m")]);
    }
}
