//! Writes short times in a way that lets the script put them into the reader's zone.

use std::sync::LazyLock;

use askama::filters::Safe;
use regex::{Captures, Regex};
use rustc_hash::FxHashMap;

use super::markup::with_code;
use crate::model::{Report, Timestamp};

pub(super) struct Clock {
    spans_days: bool,
    /// The times that the sentences of problems can name, by their words.
    named: FxHashMap<String, Timestamp>,
}

fn marked(time: &Timestamp, words: &str) -> Safe<String> {
    Safe(match time.unix_nanos() {
        Some(_) => format!("<time datetime=\"{}\">{words}</time>", time.0.rfc3339()),
        None => words.into(),
    })
}

impl Clock {
    pub fn of(report: &Report) -> Self {
        let spans_days = report.summary.from.map(Timestamp::date) != report.summary.to.map(Timestamp::date);
        let of_outages = report.outages.iter().flat_map(|outage| [Some(outage.start), outage.end]);
        let of_problems = report.problems.iter().flat_map(|problem| [problem.start, problem.end]);
        let times = report.changes.iter().map(|change| change.time).chain(of_outages).chain(of_problems).flatten();
        let spellings = |time: Timestamp| {
            let second = time.second_of_day();
            [(format!("{} {second}", time.date()), time), (second, time)]
        };
        Self { spans_days, named: times.flat_map(spellings).collect() }
    }

    fn dated(&self, time: &Timestamp, of_day: &str) -> Safe<String> {
        marked(time, &if self.spans_days { format!("{} {of_day}", time.date()) } else { of_day.into() })
    }

    pub fn exact(&self, time: &Timestamp) -> Safe<String> {
        self.dated(time, &time.time_of_day())
    }

    pub fn second(&self, time: &Timestamp) -> Safe<String> {
        self.dated(time, &time.second_of_day())
    }

    pub fn zone(&self, time: &Timestamp) -> Safe<String> {
        marked(time, time.zone())
    }

    /// A sentence about a problem. A time that the report does not know may be part of a quote, and stays as it is.
    pub fn sentence(&self, words: &str) -> Safe<String> {
        static TIME: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?-u)(\d{4}-\d\d-\d\d[ T])?\d\d:\d\d:\d\d(\.\d+)?( UTC)?")
                .expect("the pattern is a valid constant")
        });
        let mark = |found: &Captures<'_>| {
            self.named.get(&found[0]).map_or_else(|| found[0].to_owned(), |time| marked(time, &found[0]).0)
        };
        Safe(TIME.replace_all(&with_code(words).0, mark).into())
    }
}
