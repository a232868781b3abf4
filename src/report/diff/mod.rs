//! A comparison of two runs, for people. It is worded once, and each format lays the words out.

mod html;
mod markdown;
mod text;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use html::html;
pub(crate) use markdown::markdown;
use nforensics_parsers::time::{Nanos, SECOND, format_duration};
pub(crate) use text::text;

use super::wording::job_name;
use crate::model::{Diff, DiffSide, FindingDiff, Measure, Outcome, TimingDiff, Trend};
use crate::words::count;

/// How many rows of one section and trend a text or a comment shows.
const MOST_ALIKE: usize = 20;

struct Section {
    title: &'static str,
    rows: Vec<Row>,
}

struct Row {
    change: Trend,
    subject: String,
    detail: String,
}

impl Row {
    fn new(change: Trend, counts: bool, subject: String, parts: impl IntoIterator<Item = Option<String>>) -> Self {
        let excused = (!counts && change.is_bad()).then(|| "not counted: it is suppressed or too mild".into());
        Self { change, subject, detail: Vec::from_iter(parts.into_iter().chain([excused]).flatten()).join(" · ") }
    }

    fn word(&self) -> &'static str {
        match self.change {
            Trend::New => "new",
            Trend::Worse => "worse",
            Trend::NotChecked => "not checked",
            Trend::Gone => "gone",
            Trend::Better => "better",
            Trend::Same => "same",
        }
    }
}

fn headline(diff: &Diff) -> String {
    let verdict = match diff.outcome {
        Outcome::Fail => "NEW is worse",
        Outcome::Pass => "NEW is no worse",
        Outcome::Incomplete => "NEW cannot be judged",
    };
    let [old, new] = [&diff.old, &diff.new].map(|side| side.nomad.as_deref().unwrap_or("unknown"));
    format!("{verdict}: Nomad {old} → {new}")
}

fn paths(diff: &Diff) -> Option<String> {
    let [old, new] = [&diff.old, &diff.new].map(|side: &DiffSide| side.path.as_ref());
    Some(format!("OLD is {} and NEW is {}", old?, new?))
}

fn sections(diff: &Diff, most_alike: usize) -> Vec<Section> {
    let outcomes = diff.outcomes.iter().map(|row| {
        Row::new(row.change, row.counts, job_name(Some(&row.namespace), &row.job), [Some(row.summary.clone())])
    });
    let all = [
        ("Findings", diff.findings.iter().map(finding).collect()),
        ("Outcomes", outcomes.collect()),
        ("Timings", timings(&diff.timings)),
    ];
    let section =
        |(title, rows): (_, Vec<_>)| (!rows.is_empty()).then(|| Section { title, rows: capped(rows, most_alike) });
    all.into_iter().filter_map(section).collect()
}

fn capped(rows: Vec<Row>, most: usize) -> Vec<Row> {
    let mut by_trend = BTreeMap::<_, Vec<_>>::new();
    rows.into_iter().for_each(|row| by_trend.entry(row.change).or_default().push(row));
    for (change, rows) in by_trend.iter_mut().filter(|(_, rows)| rows.len() > most) {
        let subject = format!("{} more", rows.split_off(most).len());
        rows.push(Row { change: *change, subject, detail: "--format json lists them".into() });
    }
    by_trend.into_values().flatten().collect()
}

fn finding(row: &FindingDiff) -> Row {
    let job = row.job.as_ref().map(|job| job_name(row.namespace.as_deref(), job));
    let subject = job.or(row.node_name.clone()).unwrap_or("cluster".into());
    let task = row.task.as_ref().map(|task| format!("task {task}"));
    let rule = format!("{}[{}]", row.severity.word(), row.rule);
    let what = row.headline.clone().filter(|_| row.change != Trend::Same).or(task);
    let times = (row.old.min(row.new) > 0 && row.old != row.new).then(|| format!("{} → {} times", row.old, row.new));
    let what = what.map_or(rule.clone(), |what| format!("{rule}: {what}"));
    Row::new(row.change, row.counts, subject, [Some(what), times, row.remark.clone()])
}

/// Those that stayed the same share one row for each job.
fn timings(timings: &[TimingDiff]) -> Vec<Row> {
    let job = |row: &TimingDiff| job_name(Some(&row.namespace), &row.job);
    let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
    timings.iter().for_each(|row| groups.entry(job(row)).or_default().extend(&row.group));
    let lengths = |row: &TimingDiff| {
        let group = row.group.as_ref().filter(|_| groups[&job(row)].len() > 1);
        let group = group.map_or_else(String::new, |group| format!(" of group {group}"));
        let [old, new] = [row.old, row.new].map(|seconds| seconds.map_or("none".into(), duration));
        format!("{}{group} {old}→{new}", row.measure.words())
    };
    let changed = timings.iter().filter(|row| row.change != Trend::Same).map(|row| {
        let samples = match (row.old_samples, row.new_samples) {
            (old, new) if old.min(new) == 0 || row.measure == Measure::Downtime => None,
            (old, new) if old == new => Some(format!("{} in each run", count(old, "sample"))),
            (old, new) => Some(format!("{old} and {new} samples")),
        };
        Row::new(row.change, row.counts, job(row), [Some(lengths(row)), samples, row.remark.clone()])
    });
    let mut same = BTreeMap::<_, Vec<_>>::new();
    for row in timings.iter().filter(|row| row.change == Trend::Same) {
        let has_no_downtime = row.measure == Measure::Downtime && [row.old, row.new] == [Some(0.0); 2];
        same.entry(job(row)).or_default().extend((!has_no_downtime).then(|| lengths(row)));
    }
    let same = same.into_iter().filter(|(_, all)| !all.is_empty());
    changed.chain(same.map(|(job, all)| Row::new(Trend::Same, true, job, all.into_iter().map(Some)))).collect()
}

/// One word, so that a line never breaks inside a pair of them.
fn duration(seconds: f64) -> String {
    if seconds < 0.95 {
        format!("{seconds:.1}s")
    } else {
        format_duration((seconds.max(1.0) * SECOND as f64).round() as Nanos)
    }
}

/// The closing sentence.
fn jitter(diff: &Diff) -> String {
    let floor = |pick: fn(f64, f64) -> f64| duration(diff.jitter.floors.values().copied().reduce(pick).unwrap_or(0.0));
    let (least, most) = (floor(f64::min), floor(f64::max));
    let floors = if least == most { least } else { format!("{least} to {most}") };
    format!(
        "A timing has changed if it differs by a ratio of {} and by {floors}. [diff] in nforensics.toml sets both.",
        diff.jitter.ratio
    )
}
