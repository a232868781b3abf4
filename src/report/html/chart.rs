//! The picture of a problem: its cause, the jobs that it took down and the changes around it, on one time axis. A place
//! on the axis is a percentage, so the picture fits any width with no script.

use nforensics_parsers::time::{MILLISECOND, Nanos, SECOND, Time};

use crate::model::{Change, Effect, Outage, Problem, Report, Timestamp};
use crate::report::problems::{self, Row};

const JOBS_DRAWN: usize = 200;
const CHANGES_DRAWN: usize = 8;
const MARKS_OF_A_JOB: usize = 100;
/// A job further from the cause is indented no more.
const DEEPEST: usize = 6;

/// The times of so many parts of the axis fit a phone.
const MOST_STEPS: Nanos = 5;
const STEP_SECONDS: [Nanos; 18] =
    [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400];

pub(super) struct Chart<'r> {
    /// `None` if nothing has a time.
    pub axis: Option<Axis>,
    /// From the problem's start to its end.
    pub whole: Option<Stretch>,
    pub jobs: Vec<Job<'r>>,
    pub more_jobs: Option<String>,
    pub changes: Vec<(&'r Change, Option<f32>)>,
}

pub(super) struct Job<'r> {
    pub row: Row<'r>,
    /// The class of each piece of the tree's lines, from the left.
    pub lines: Vec<&'static str>,
    /// The id of its first incident.
    pub incident: Option<usize>,
    pub outages: Vec<(&'r Outage, Stretch)>,
    /// Where its findings began.
    pub findings: Vec<f32>,
}

pub(super) struct Stretch {
    pub x: f32,
    pub width: f32,
    pub goes_on: bool,
}

/// It begins and ends at round times.
pub(super) struct Axis {
    from: Time,
    step: Nanos,
    steps: Nanos,
}

impl Axis {
    fn over(from: Time, to: Nanos) -> Self {
        let with_step = |step: Nanos| {
            let from = from.plus(-from.nanos.rem_euclid(step));
            Self { from, step, steps: to.saturating_sub(from.nanos) / step + 1 }
        };
        let days = (1..=16).map(|doublings| 86_400 << doublings);
        let mut axes = STEP_SECONDS.into_iter().chain(days).map(|seconds| with_step(seconds * SECOND));
        axes.find(|axis| axis.steps <= MOST_STEPS).unwrap_or(Self { from, step: Nanos::MAX, steps: 1 })
    }

    /// The start of each step.
    pub fn ticks(&self) -> Vec<Timestamp> {
        (0..self.steps).map(|at| Timestamp(self.from.plus(at * self.step))).collect()
    }

    /// `None` for a time that is on another kind of clock, or off the axis.
    fn place(&self, time: Timestamp) -> Option<f32> {
        let steps = time.0.nanos.saturating_sub(self.from.nanos) as f64 / self.step as f64;
        let x = ((steps / self.steps as f64 * 10_000.0).round() / 100.0) as f32;
        (time.0.anchor == self.from.anchor && (0.0..=100.0).contains(&x)).then_some(x)
    }

    fn stretch(&self, from: Timestamp, to: Option<Timestamp>, goes_on: bool) -> Option<Stretch> {
        let x = self.place(from)?;
        // What is very short can still be seen.
        Some(Stretch { x, width: (to.and_then(|to| self.place(to)).unwrap_or(x) - x).max(0.5), goes_on })
    }
}

fn last_seen(outage: &Outage) -> Timestamp {
    outage.end.unwrap_or(Timestamp(outage.start.0.plus(outage.duration_ms.saturating_mul(MILLISECOND))))
}

impl<'r> Chart<'r> {
    pub fn of(report: &'r Report, problem: &'r Problem) -> Self {
        let (rows, more_jobs) = problems::rows(report, problem, Some(JOBS_DRAWN));
        let effects = &problem.effects[..rows.len()];
        let outages = |effect: &'r Effect| effect.outages.iter().take(MARKS_OF_A_JOB).map(|at| &report.outages[*at]);
        let findings = |effect: &'r Effect| effect.findings.iter().take(MARKS_OF_A_JOB).map(|at| &report.findings[*at]);
        let end = if problem.ongoing { report.summary.to } else { problem.end };
        let of_outages = effects.iter().flat_map(outages).flat_map(|outage| [outage.start, last_seen(outage)]);
        let times: Vec<_> = problem.start.into_iter().chain(of_outages).chain(problem.start.and(end)).collect();
        let changes = nearest_changes(report, problem);
        let axis = axis(&times, &changes);

        let place = |time: Option<Timestamp>| axis.as_ref()?.place(time?);
        let bar = |outage: &'r Outage| {
            Some((outage, axis.as_ref()?.stretch(outage.start, Some(last_seen(outage)), outage.end.is_none())?))
        };
        let job = |((row, effect), lines): ((Row<'r>, &'r Effect), _)| Job {
            row,
            lines,
            incident: findings(effect).map(|finding| finding.incident).min(),
            outages: outages(effect).filter_map(bar).collect(),
            findings: findings(effect).filter_map(|finding| place(finding.time)).collect(),
        };
        let lines = tree_lines(&rows);
        Self {
            whole: axis.as_ref().zip(problem.start).and_then(|(axis, start)| axis.stretch(start, end, problem.ongoing)),
            jobs: rows.into_iter().zip(effects).zip(lines).map(job).collect(),
            more_jobs,
            changes: changes.into_iter().map(|change| (change, place(change.time))).collect(),
            axis,
        }
    }
}

/// Those nearest to the problem's start, oldest first.
fn nearest_changes<'r>(report: &'r Report, problem: &Problem) -> Vec<&'r Change> {
    let all = Vec::from_iter(problem.changes.iter().map(|at| &report.changes[*at]));
    let before = all.iter().filter(|change| change.time <= problem.start).count();
    let first = before.saturating_sub(CHANGES_DRAWN - 2).min(all.len().saturating_sub(CHANGES_DRAWN));
    all.into_iter().skip(first).take(CHANGES_DRAWN).collect()
}

/// On the clock of the first time. A change that is far away would squeeze the outages, so it stays off the axis.
fn axis(times: &[Timestamp], changes: &[&Change]) -> Option<Axis> {
    let anchor = times.first()?.0.anchor;
    let times = times.iter().map(|time| time.0).filter(|time| time.anchor == anchor);
    let (from, to) = (times.clone().min_by_key(|time| time.nanos)?, times.map(|time| time.nanos).max()?);
    let reach = to.saturating_sub(from.nanos).max(30 * SECOND);
    let near = from.nanos.saturating_sub(reach)..=to.saturating_add(reach);
    let changes = changes.iter().filter_map(|change| change.time).map(|time| time.0);
    let changes =
        changes.filter(|time| time.anchor == anchor).map(|time| time.nanos).filter(|time| near.contains(time));
    let (first, last) = changes.fold((from.nanos, to), |(first, last), time| (first.min(time), last.max(time)));
    Some(Axis::over(from.plus(first - from.nanos), last))
}

/// Rows are in the order of a walk down the tree, so going upwards shows which branches go on below.
fn tree_lines(rows: &[Row<'_>]) -> Vec<Vec<&'static str>> {
    let mut goes_on = [false; DEEPEST + 1];
    let of_row = |row: &Row<'_>| {
        let depth = row.depth.min(DEEPEST);
        let above = goes_on[..depth].iter().map(|goes_on| if *goes_on { "pass" } else { "none" });
        let lines = above.chain([if goes_on[depth] { "pass turn" } else { "turn" }]).collect();
        goes_on[depth..].fill(false);
        goes_on[depth] = true;
        lines
    };
    let mut lines: Vec<_> = rows.iter().rev().map(of_row).collect();
    lines.reverse();
    lines
}
