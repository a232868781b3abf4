//! Tells a change of pace from jitter.

use std::collections::BTreeMap;

use nforensics_parsers::time::{Nanos, SECOND, format_duration};

use super::{Side, Terms};
use crate::model::{Jitter, JobWork, Measure, Timing, TimingDiff, Trend};

/// The median of fewer samples moves with one slow sample.
const ENOUGH_SAMPLES: usize = 3;
const MARGIN_FOR_FEW: f64 = 1.25;
/// How many seconds a drain waits for each replacement, unless its `migrate` block says otherwise.
const DEFAULT_MIN_HEALTHY: f64 = 10.0;

impl Jitter {
    /// Takes the faster run's median and upper quartile, and the slower run's median. Against the quartile, a median
    /// that only tips from a job's fast allocations to its slow ones is no change.
    pub(super) fn is_passed(&self, measure: Measure, samples: usize, [median, quartile, slower]: [f64; 3]) -> bool {
        let margin = if samples < ENOUGH_SAMPLES { MARGIN_FOR_FEW } else { 1.0 };
        slower >= median * self.ratio * margin && slower - quartile > self.floors[&measure] * margin
    }
}

pub(super) fn duration(seconds: f64) -> String {
    format_duration((seconds * SECOND as f64).round() as Nanos)
}

pub(super) fn compare(old: &Side, new: &Side, terms: &Terms<'_>) -> Vec<TimingDiff> {
    let old_has_less_evidence = !new.formats().is_subset(&old.formats());
    let Some((old, new)) = old.jobs().zip(new.jobs()) else { return Vec::new() };
    let drains = |job: &&JobWork| job.timings.iter().any(|timing| timing.measure == Measure::Drain);
    let runs = Runs { old_has_less_evidence, only_old_drains: old.values().any(drains) && !new.values().any(drains) };
    let shared = old.iter().filter_map(|(key, before)| Some([*before, *new.get(key)?]));
    let mut rows = Vec::from_iter(shared.flat_map(|job| of_job(job, &runs, terms)));
    rows.sort_by_key(|row| (row.change, !row.counts));
    rows
}

/// What decides whether a timing that one run lacks is a gap.
struct Runs {
    old_has_less_evidence: bool,
    only_old_drains: bool,
}

fn of_job(job: [&JobWork; 2], runs: &Runs, terms: &Terms<'_>) -> Vec<TimingDiff> {
    let mut pairs = BTreeMap::<_, [Option<&Timing>; 2]>::new();
    for (at, run) in job.iter().enumerate() {
        run.timings
            .iter()
            .for_each(|timing| pairs.entry((&timing.group, timing.measure)).or_default()[at] = Some(timing));
    }
    let is_excused = (terms.excuses_job)(&job[0].namespace, &job[0].job);
    let row = |(&(group, measure), &[old, new]): (&(&Option<String>, Measure), &[Option<&Timing>; 2])| {
        let drained = pairs.get(&(group, Measure::Drain)).copied().unwrap_or_default();
        let [moved_before, moved_now] = drained.map(|timing| timing.and_then(|timing| timing.moved).unwrap_or(0));
        let (mut change, mut remark) = trend(old, new, terms.jitter);
        // The scheduler decides by chance how much of a job is on the node that is drained.
        let is_chance = match (measure, change) {
            (Measure::Drain | Measure::Downtime, Trend::Worse) if moved_now > moved_before => {
                let length = |measure| Some(pairs.get(&(group, measure))?[1]?.upper_quartile);
                let one_move = length(Measure::TimeToHealthy).unwrap_or(0.0).max(DEFAULT_MIN_HEALTHY)
                    + length(Measure::TimeToStop).unwrap_or(0.0);
                let due = old.map_or(0.0, |old| old.upper_quartile) + (moved_now - moved_before) as f64 * one_move;
                !new.is_some_and(|new| terms.jitter.is_passed(measure, 1, [due, due, new.median]))
            }
            (Measure::Drain | Measure::Downtime, Trend::Better) => moved_now < moved_before,
            (Measure::Drain | Measure::TimeToStop, Trend::NotChecked) => {
                moved_now != moved_before && !runs.only_old_drains
            }
            _ => false,
        };
        if is_chance {
            change = Trend::NotChecked;
            remark = Some(format!("a drain moved {moved_before} of its allocations in OLD, and {moved_now} in NEW"));
        }
        // A step that the old run never got to, or that its release lacks, cannot have become slower.
        let is_added = old.is_none() && !runs.old_has_less_evidence;
        TimingDiff {
            namespace: job[0].namespace.clone(),
            job: job[0].job.clone(),
            group: group.clone(),
            measure,
            old: old.map(|timing| timing.median),
            new: new.map(|timing| timing.median),
            old_samples: old.map_or(0, |timing| timing.samples),
            new_samples: new.map_or(0, |timing| timing.samples),
            change,
            remark,
            counts: !is_excused && !is_chance && !is_added,
        }
    };
    pairs.iter().map(row).collect()
}

fn trend(old: Option<&Timing>, new: Option<&Timing>, jitter: &Jitter) -> (Trend, Option<String>) {
    let Some((old, new)) = old.zip(new) else { return (Trend::NotChecked, None) };
    let (measure, samples) = (old.measure, old.samples.min(new.samples));
    let is_slower = |slow: &Timing, fast: &Timing| {
        jitter.is_passed(measure, samples, [fast.median, fast.upper_quartile, slow.median])
    };
    // A job's first deployment starts everything at once, and would hide that its updates are slower.
    let [was, is] = [old.upper_quartile, new.upper_quartile];
    let has_slower_updates = measure == Measure::Deployment && jitter.is_passed(measure, 1, [was, was, is]);
    let is_open = match (old.ongoing, new.ongoing) {
        (true, true) => is_slower(new, old) || is_slower(old, new),
        (true, false) => is_slower(new, old),
        (false, true) => !is_slower(new, old),
        (false, false) => false,
    };
    if is_open {
        (Trend::NotChecked, Some("an outage still lasts when the evidence ends".into()))
    } else if has_slower_updates && old.samples < new.samples.min(ENOUGH_SAMPLES) {
        (Trend::NotChecked, Some("OLD has fewer that succeeded, so the slow one may be one that it lacks".into()))
    } else if is_slower(new, old) {
        (Trend::Worse, None)
    } else if has_slower_updates {
        (Trend::Worse, Some(format!("the slow ones took {} in OLD, and {} in NEW", duration(was), duration(is))))
    } else if is_slower(old, new) {
        (Trend::Better, None)
    } else {
        (Trend::Same, None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(measure: Measure, samples: usize, [old, new]: [[f64; 2]; 2]) -> Trend {
        let timing = |[median, upper_quartile]: [f64; 2]| Timing {
            measure,
            group: None,
            samples,
            median,
            upper_quartile,
            moved: None,
            ongoing: false,
        };
        trend(Some(&timing(old)), Some(&timing(new)), &Jitter::default()).0
    }

    #[test]
    fn a_change_passes_the_ratio_and_the_floor() {
        let stop = |samples, old, new| change(Measure::TimeToStop, samples, [[old; 2], [new; 2]]);
        assert_eq!(
            [stop(3, 1.0, 4.0), stop(1, 1.0, 4.0), stop(3, 4.0, 1.0)],
            [Trend::Worse, Trend::Worse, Trend::Better]
        );
        assert_eq!([stop(3, 0.1, 1.9), stop(3, 60.0, 80.0)], [Trend::Same; 2]);
        assert_eq!([stop(3, 10.0, 17.0), stop(2, 10.0, 17.0)], [Trend::Worse, Trend::Same]);
    }

    #[test]
    fn a_median_that_tips_is_no_change_but_a_slower_update_is() {
        assert_eq!(change(Measure::TimeToStop, 5, [[1.0, 9.0], [9.0, 9.0]]), Trend::Same);
        assert_eq!(change(Measure::Deployment, 2, [[6.0, 6.0], [10.0, 14.0]]), Trend::Worse);
    }
}
