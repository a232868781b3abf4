//! One self-contained HTML file. The templates give all that reads with scripts off; the script only adds the timeline.

pub(crate) mod frame;
mod incidents;
pub(crate) mod markup;
mod phases;
mod picture;

use askama::Template;
use askama::filters::Safe;

use self::frame::Frame;
use super::causes::{self, Leftovers};
use super::{standing, wording};
use crate::model::{Report, Stderr, Timestamp};
use crate::words;

const STYLE: &str = include_str!("style/picture.css");

/// The files share one scope, in this order.
const SCRIPT: &str = concat!(
    include_str!("script/data.js"),
    include_str!("script/clock.js"),
    include_str!("script/rows.js"),
    include_str!("script/view.js"),
    include_str!("script/pen.js"),
    include_str!("script/draw-lanes.js"),
    include_str!("script/draw-findings.js"),
    include_str!("script/draw.js"),
    include_str!("script/details.js"),
    include_str!("script/navigate.js"),
    include_str!("script/input.js"),
    include_str!("script/main.js"),
);

const CAUTIONS_SHOWN: usize = 20;
const CHOSEN_SHOWN: usize = 20;
const ROWS_SHOWN: usize = 200;

#[derive(Clone, Debug, Default)]
pub(crate) struct HtmlOptions {
    /// For a command that has no gate.
    pub omits_gate: bool,
}

#[derive(Template)]
#[template(path = "html/templates/report.html")]
struct Page<'r> {
    frame: Frame,
    report: &'r Report,
    options: &'r HtmlOptions,
    clock: Clock,
    cards: Vec<String>,
}

pub(crate) fn report(report: &Report, options: &HtmlOptions) -> String {
    let (frame, clock) = (Frame::new(STYLE, SCRIPT), Clock::of(report));
    let page = incidents::cards(report).and_then(|cards| Page { frame, report, options, clock, cards }.render());
    page.expect("no value in the templates fails to display")
}

impl Page<'_> {
    fn task_logs(&self) -> impl Iterator<Item = &Stderr> {
        let tasks = self.report.allocations.iter().flat_map(|alloc| &alloc.tasks);
        tasks.filter_map(|task| task.stderr.as_ref()).filter(|log| !log.lines.is_empty()).take(CHOSEN_SHOWN)
    }
}

/// Writes short times, which the script can put into the reader's zone.
#[derive(Clone, Copy)]
struct Clock {
    spans_days: bool,
}

impl Clock {
    fn of(report: &Report) -> Self {
        Self { spans_days: report.summary.from.map(Timestamp::date) != report.summary.to.map(Timestamp::date) }
    }

    fn time(self, time: &Timestamp) -> Safe<String> {
        let shown = if self.spans_days { time.date() + " " } else { String::new() } + &time.time_of_day();
        Safe(match time.unix_nanos() {
            Some(_) => format!("<time datetime=\"{}\">{shown}</time>", time.0.rfc3339()),
            None => shown,
        })
    }
}
