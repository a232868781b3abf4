//! The problems: what broke first, what that took down, and what to do.

use super::screen::{BOLD, DIM, PLAIN, Screen, padded, shortened, style_of, width_of};
use crate::model::{Problem, Report};
use crate::report::problems::{self, Row};
use crate::words::count;

/// The width of `   compared  `.
const LABEL: usize = 13;
/// Problems that start below this line get one line each, so that the summary fits a screen.
const LAST_WHOLE_LINE: usize = 20;
const LISTED: usize = 10;

/// The summary of all of them.
pub(super) fn summary(screen: &mut Screen, report: &Report) {
    let mut rest = report.problems.iter().peekable();
    while let Some(problem) = rest.next_if(|problem| problem.id <= 2 || screen.height() < LAST_WHOLE_LINE) {
        headline(screen, report, problem);
        account(screen, report, problem, None);
        advice(screen, report, problem);
    }
    screen.gap();
    for problem in rest.by_ref().take(LISTED) {
        let lead = lead(problem);
        let headline = shortened(&problem.headline, screen.room().saturating_sub(lead.len()));
        screen.line(&[(style_of(problem.severity), &lead), (BOLD, &headline)]);
    }
    if let more @ 1.. = rest.count() {
        screen.line(&[(DIM, &format!("and {}", count(more, "more problem")))]);
    }
}

fn lead(problem: &Problem) -> String {
    format!("{}. {}", problem.id, if problem.ongoing { "STILL GOING: " } else { "" })
}

pub(super) fn headline(screen: &mut Screen, report: &Report, problem: &Problem) {
    screen.gap();
    screen.paragraph((style_of(problem.severity), &lead(problem)), 3, (BOLD, &problem.headline));
    screen.paragraph((PLAIN, "   "), 3, (DIM, &problems::when(report, problem)));
}

/// The jobs, the cause, and the grounds for the blame.
pub(super) fn account(screen: &mut Screen, report: &Report, problem: &Problem, most_jobs: Option<usize>) {
    if problems::has_telling_effects(problem) {
        effects(screen, report, problem, most_jobs);
    }
    if let Some((cause, place)) = problems::cause(report, problem) {
        screen.labelled_place(&padded("   cause", LABEL), &cause, &place);
    }
    problems::grounds(report, problem).iter().for_each(|(label, text)| labelled(screen, label, text));
}

pub(super) fn advice(screen: &mut Screen, report: &Report, problem: &Problem) {
    labelled(screen, "do", &problem.action);
    problems::notes(report, problem).iter().for_each(|(label, text)| labelled(screen, label, text));
}

fn labelled(screen: &mut Screen, label: &str, text: &str) {
    screen.instruction((BOLD, &padded(&format!("   {label}"), LABEL)), text);
}

fn effects(screen: &mut Screen, report: &Report, problem: &Problem, most: Option<usize>) {
    let (rows, more) = problems::rows(report, problem, most);
    // Whether another job hangs on the same branch further down.
    let goes_on = |at: usize, depth: usize| {
        rows[at + 1..].iter().find(|row| row.depth <= depth).is_some_and(|row| row.depth == depth)
    };
    let stem = |at: usize, depths: std::ops::Range<usize>| -> String {
        depths.map(|depth| if goes_on(at, depth) { "│ " } else { "  " }).collect()
    };
    let name = |(at, row): (usize, &Row<'_>)| match row.depth {
        0 => row.job.clone(),
        depth => format!("{}{} {}", stem(at, 1..depth), if goes_on(at, depth) { '├' } else { '└' }, row.job),
    };
    let names: Vec<_> = rows.iter().enumerate().map(name).collect();
    let name_width = names.iter().map(|name| width_of(name)).max().unwrap_or(0).min(screen.room() / 3);
    let toll_width = rows.iter().map(|row| row.toll.len()).max().unwrap_or(0);
    for (at, (row, name)) in rows.iter().zip(&names).enumerate() {
        let toll = if toll_width > 0 { padded(&row.toll, toll_width + 2) } else { String::new() };
        let lead = format!("   {name}{}  {toll}", " ".repeat(name_width.saturating_sub(width_of(name))));
        screen.paragraph((PLAIN, &lead), width_of(&lead).min(screen.room() / 2), (PLAIN, &row.how));
        let lead = format!("   {}  ", stem(at, 1..row.depth + 1));
        row.remarks.iter().for_each(|remark| screen.paragraph((PLAIN, &lead), width_of(&lead), (DIM, remark)));
    }
    more.into_iter().for_each(|more| screen.line(&[(DIM, &format!("   {more}; --problem {} lists them", problem.id))]));
}
