//! The times that a bundle is about. When there is too much to keep, what is nearest to them stays.

use std::sync::LazyLock;

use nforensics_parsers::time::{Nanos, Time, TimeReader};
use regex::Regex;

use crate::analysis::{Case, window};
use crate::diagnosis::Found;
use crate::privacy::pattern;

/// Sorted.
pub(super) struct Moments(Vec<Time>);

impl Moments {
    /// Those of the findings. With no finding, the end of what was chosen.
    pub fn of(case: &Case<'_>, chosen: &[&Found<'_>]) -> Self {
        let mut times = Vec::from_iter(chosen.iter().flat_map(|(_, finding)| [finding.time, finding.until]).flatten());
        if times.is_empty() {
            let allocs = case.history.allocs.iter().filter(|alloc| case.filter.shows_alloc(alloc));
            times.extend(allocs.filter_map(|alloc| alloc.last_time()));
            times.extend(case.filter.until.or(window::span(case.history).map(|(_, to)| to)));
        }
        times.sort();
        Self(times)
    }

    /// To the nearest; `None` if they are on another clock.
    pub fn distance(&self, time: Time) -> Option<Nanos> {
        let next = self.0.partition_point(|moment| *moment < time);
        let around = self.0.iter().skip(next.saturating_sub(1)).take(2);
        around.filter_map(|moment| Some(moment.since(time)?.nanos.abs())).min()
    }
}

/// The first time that a line gives with its date.
pub(super) fn time_in(line: &str) -> Option<Time> {
    static DATE: LazyLock<Regex> = LazyLock::new(|| pattern("20[0-9]{2}[-/][0-9]{2}[-/]"));
    Some(TimeReader::default().leading(&line[DATE.find(line)?.start()..])?.time)
}
