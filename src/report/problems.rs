//! Problems in words, which every format for people shares.

use std::collections::{BTreeMap, BTreeSet};

use nforensics_parsers::time::MILLISECOND;

use super::wording::{job_name, location};
use crate::model::{Change, Confidence, Effect, Outage, Problem, Report, RootCause, Standing, Timestamp};
use crate::words::{count, list, rounded_duration};

/// More jobs of one problem, and more changes, are only counted.
const EFFECTS_SHOWN: usize = 8;
const CHANGES_SHOWN: usize = 5;
const UNAFFECTED_SHOWN: usize = 8;
const OUTAGES_SHOWN: usize = 3;
/// A shorter outage is only the moment between two allocations.
const MOMENT_MS: i64 = 2000;

/// `2 problems. 1 is still going on.`
pub(crate) fn opening(report: &Report) -> Option<String> {
    let (all, ongoing) = (report.problems.len(), report.problems.iter().filter(|problem| problem.ongoing).count());
    let state = match (all, ongoing) {
        (0, _) => return None,
        (_, 0) => String::new(),
        (1, _) => " It is still going on.".into(),
        _ if all == ongoing => format!(" {} are still going on.", if all == 2 { "Both" } else { "All" }),
        (_, 1) => " 1 is still going on.".into(),
        _ => format!(" {ongoing} are still going on."),
    };
    Some(format!("{}.{state}", count(all, "problem")))
}

pub(crate) fn unaffected(report: &Report) -> Option<String> {
    let is_worth_saying = !report.problems.is_empty() && !report.unaffected_jobs.is_empty();
    is_worth_saying.then(|| list(&report.unaffected_jobs, UNAFFECTED_SHOWN))
}

/// In whole seconds, with the date only if the evidence spans several days.
fn clock(report: &Report, time: Timestamp) -> String {
    let is_one_day =
        [report.summary.from, report.summary.to].into_iter().flatten().all(|end| end.date() == time.date());
    format!("{}{}", if is_one_day { String::new() } else { time.date() + " " }, time.second_of_day())
}

/// Its time and how sure it is. Only a recovery shows that a problem is over.
pub(crate) fn when(report: &Report, problem: &Problem) -> String {
    let has_recovered = problem.effects.iter().any(|effect| !effect.outages.is_empty());
    let time = match [problem.start, problem.end].map(|time| time.map(|time| clock(report, time))) {
        [Some(start), _] if problem.ongoing => format!("since {start}"),
        [Some(start), Some(end)] if has_recovered => format!("began {start}, over at {end}"),
        [Some(start), Some(end)] if start != end => format!("began {start}, last seen at {end}"),
        [Some(start), _] => format!("at {start}"),
        [None, _] => "time unknown".into(),
    };
    format!("{time} · {} · {}", problem.severity.word(), problem.confidence.word())
}

pub(crate) fn duration(milliseconds: i64) -> String {
    rounded_duration(milliseconds.saturating_mul(MILLISECOND))
}

/// The outages in which fewest allocations ran.
fn worst<'r>(report: &'r Report, effect: &Effect) -> Vec<&'r Outage> {
    let outages = effect.outages.iter().map(|at| &report.outages[*at]);
    // A moment between two allocations would hide a shortage that lasted.
    let longest = outages.clone().map(|outage| outage.duration_ms).max().unwrap_or(0);
    let lowest = outages
        .clone()
        .filter(|outage| outage.duration_ms >= longest.min(MOMENT_MS))
        .min_by_key(|outage| outage.lowest_running);
    let is_alike = |outage: &&Outage| {
        lowest.is_some_and(|it| (it.lowest_running, &it.group) == (outage.lowest_running, &outage.group))
    };
    outages.filter(is_alike).collect()
}

/// `0 of 2 for 27s`. Empty if no outage is known.
fn toll(outages: &[&Outage]) -> String {
    let Some(last) = outages.last() else { return String::new() };
    let time = duration(outages.iter().map(|outage| outage.duration_ms).sum());
    let more = match outages.len() {
        1 if last.end.is_none() => " so far",
        1 => "",
        _ => " in all",
    };
    format!("{} of {} for {time}{more}", last.lowest_running, last.desired)
}

/// A line for each of the longest times in which a job was down, and that no finding reports.
pub(crate) fn other_outages(report: &Report) -> Vec<String> {
    let told: BTreeSet<_> =
        report.problems.iter().flat_map(|problem| &problem.effects).flat_map(|effect| &effect.outages).collect();
    let others = report.outages.iter().enumerate().filter(|(at, _)| !told.contains(at)).map(|(_, outage)| outage);
    let mut down: Vec<_> =
        others.filter(|outage| outage.lowest_running == 0 && outage.duration_ms >= MOMENT_MS).collect();
    down.sort_by_key(|outage| std::cmp::Reverse(outage.duration_ms));
    let line = |outage: &&Outage| {
        let job = job_name(outage.namespace.as_deref(), &outage.job);
        format!("job {job} ran {}, from {}. No finding reports that.", toll(&[outage]), clock(report, outage.start))
    };
    down.iter().take(OUTAGES_SHOWN).map(line).collect()
}

/// One job of a problem.
pub(crate) struct Row<'r> {
    /// How many jobs lie between it and the cause.
    pub depth: usize,
    pub job: String,
    pub toll: String,
    pub how: String,
    pub remarks: &'r [String],
}

/// The first jobs, and a line that counts the rest.
pub(crate) fn rows<'r>(
    report: &'r Report,
    problem: &'r Problem,
    most: Option<usize>,
) -> (Vec<Row<'r>>, Option<String>) {
    let mut rows: Vec<Row<'_>> = Vec::new();
    for effect in problem.effects.iter().take(most.unwrap_or(EFFECTS_SHOWN)) {
        let outages = worst(report, effect);
        let is_link_inferred = effect.through.is_some() && effect.confidence == Confidence::Likely;
        rows.push(Row {
            depth: effect.through.map_or(0, |at| rows[at].depth + 1),
            job: job_name(effect.namespace.as_deref(), &effect.job),
            toll: toll(&outages),
            how: format!("{}{}", effect.how, if is_link_inferred { " (likely)" } else { "" }),
            remarks: &effect.remarks,
        });
    }
    let more = problem.effects.len() - rows.len();
    (rows, (more > 0).then(|| format!("and {}", count(more, "more job"))))
}

pub(crate) fn hurt_many_jobs(problem: &Problem) -> bool {
    problem.effects.len() > EFFECTS_SHOWN
}

/// Whether the jobs say more than the headline does.
pub(crate) fn has_telling_effects(problem: &Problem) -> bool {
    match &problem.effects[..] {
        [] => false,
        [only] => !only.outages.is_empty() || !only.remarks.is_empty() || !problem.headline.contains(&only.job),
        _ => true,
    }
}

/// The cause, less what the headline has said, and its place in the evidence.
pub(crate) fn cause(report: &Report, problem: &Problem) -> Option<(String, String)> {
    let cause = problem.cause.as_ref()?;
    let is_new = |text: &&String| !problem.headline.to_lowercase().contains(&text.to_lowercase());
    let quote = Some(&cause.quote).filter(is_new).map(|quote| format!("\"{quote}\""));
    let parts: Vec<_> = Some(&cause.summary).filter(is_new).cloned().into_iter().chain(quote).collect();
    let first = || problem.findings.first().and_then(|at| report.findings[*at].evidence.first());
    let text = if parts.is_empty() { cause.id.clone() } else { format!("{} ({})", parts.join(": "), cause.id) };
    Some((text, cause.evidence.first().or_else(first).map(location).unwrap_or_default()))
}

/// The changes of what is blamed: those up to its start, and those after. Any change is of interest while nothing is blamed.
fn changes(report: &Report, problem: &Problem) -> [Option<String>; 2] {
    let is_of_cause = |change: &&Change| {
        let is_of_interest =
            |cause: &RootCause| change.job == cause.job || cause.job.is_none() && change.kind == "job-scale";
        change.job.is_none() || problem.cause.as_ref().is_none_or(is_of_interest)
    };
    let is_the_fault = |change: &&Change| {
        change.kind == "node-down"
            && change.time.zip(problem.start).is_some_and(|(a, b)| a.0.plus(2000 * MILLISECOND) >= b.0)
    };
    let all = problem
        .changes
        .iter()
        .map(|at| &report.changes[*at])
        .filter(is_of_cause)
        .filter(|change| !is_the_fault(change));
    let (before, after): (Vec<_>, Vec<_>) = all.partition(|change| change.time <= problem.start);
    let is_named = |subject: &&String| {
        problem.cause.iter().flat_map(|cause| [&cause.job, &cause.node_name]).flatten().any(|name| name == *subject)
    };
    let told = |changes: &[&Change]| {
        let worded = changes.iter().map(|change| {
            let subject = change.job.as_ref().or(change.node_name.as_ref()).filter(|subject| !is_named(subject));
            let parts = [change.time.map(|time| clock(report, time)), subject.cloned(), Some(change.summary.clone())];
            parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
        });
        Some(worded.collect::<Vec<_>>().join(" · ")).filter(|text| !text.is_empty())
    };
    [told(&before[before.len().saturating_sub(CHANGES_SHOWN)..]), told(&after[..after.len().min(CHANGES_SHOWN)])]
}

/// What was compared and changed, as a label and a text for each line.
pub(crate) fn grounds(report: &Report, problem: &Problem) -> Vec<(&'static str, String)> {
    let [before, after] = changes(report, problem);
    let compared = Some(problem.compared.join(" ")).filter(|text| !text.is_empty());
    let lines = [("compared", compared), ("unsure", problem.undecided.clone()), ("before", before), ("then", after)];
    lines.into_iter().filter_map(|(label, text)| Some((label, text?))).collect()
}

/// The known bugs that it matches, and why its findings do not fail the gate or are new.
pub(crate) fn notes(report: &Report, problem: &Problem) -> Vec<(&'static str, String)> {
    let findings = || problem.findings.iter().map(|at| &report.findings[*at]);
    let bugs = BTreeMap::from_iter(findings().flat_map(|finding| &finding.upstream).map(|bug| (&bug.id, bug)));
    let is_excused = findings().all(|finding| finding.standing != Standing::Failing);
    let reason = findings()
        .filter(|it| is_excused || it.standing == Standing::Failing)
        .find_map(|it| it.standing_reason.clone());
    let bugs = bugs.into_values().take(2).map(|bug| ("known", super::wording::known(bug)));
    bugs.chain(reason.map(|reason| ("gate", reason))).collect()
}

/// Every problem as plain lines, for a CI system to show.
pub(crate) fn plain_lines(report: &Report) -> Vec<String> {
    let mut lines = Vec::from_iter(opening(report));
    for problem in &report.problems {
        lines.push(format!("{}. {} ({})", problem.id, problem.headline, when(report, problem)));
        lines.extend(problem.undecided.as_ref().map(|undecided| format!("   unsure: {undecided}")));
        lines.push(format!("   do: {}", problem.action));
    }
    lines.extend(unaffected(report).map(|jobs| format!("Not affected: {jobs}")));
    lines
}
