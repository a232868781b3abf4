//! One self-contained HTML file. The templates give all that reads with scripts off; the script only adds the timeline.

mod chart;
mod clock;
pub(crate) mod frame;
mod incident_cards;
pub(crate) mod markup;
mod phases;
mod picture;
mod problem_cards;

use askama::Template;

use self::clock::Clock;
use self::frame::Frame;
use super::causes::{self, Leftovers};
use super::{problems, standing, wording};
use crate::model::{Coverage, Report, Stderr};
use crate::words;

const STYLE: &str = concat!(include_str!("style/problems.css"), include_str!("style/picture.css"));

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
    include_str!("script/print.js"),
    include_str!("script/details.js"),
    include_str!("script/navigate.js"),
    include_str!("script/input.js"),
    include_str!("script/main.js"),
);

/// So many jobs that were not affected are in sight, and so many more are folded.
const JOBS_NAMED: usize = 8;
const JOBS_LISTED: usize = 5000;
const CHOSEN_SHOWN: usize = 20;
const ROWS_SHOWN: usize = 200;

#[derive(Clone, Debug, Default)]
pub(crate) struct HtmlOptions {
    /// For `timeline`, which has no gate. Its page has the timeline above the problems.
    pub omits_gate: bool,
}

#[derive(Template)]
#[template(path = "html/templates/report.html")]
struct Page<'r> {
    frame: Frame,
    report: &'r Report,
    options: &'r HtmlOptions,
    clock: Clock,
    problem_cards: Vec<String>,
    incident_cards: Vec<String>,
}

pub(crate) fn report(report: &Report, options: &HtmlOptions) -> String {
    let render = || {
        let (frame, clock) = (Frame::new(STYLE, SCRIPT), Clock::of(report));
        let (problem_cards, incident_cards) = (problem_cards::of(report, &clock)?, incident_cards::of(report, &clock)?);
        Page { frame, report, options, clock, problem_cards, incident_cards }.render()
    };
    render().expect("no value in the templates fails to display")
}

impl Page<'_> {
    fn title(&self) -> String {
        problems::opening(self.report).unwrap_or_else(|| wording::verdict(self.report))
    }

    /// The only problem is one incident with nothing to draw, so its card would repeat that incident's.
    fn lone_incident(&self) -> Option<usize> {
        let [problem] = &self.report.problems[..] else { return None };
        let has_more = problem.effects.len() > 1
            || problem.effects.iter().any(|effect| !effect.outages.is_empty() || !effect.remarks.is_empty())
            || !problem.changes.is_empty()
            || !problem.compared.is_empty()
            || problem.undecided.is_some();
        if let ([only], false) = (&problem.incidents[..], has_more) { Some(*only) } else { None }
    }

    fn checked(&self) -> Vec<&Coverage> {
        self.report.coverage.iter().filter(|rule| rule.checked > 0).collect()
    }

    fn task_logs(&self) -> impl Iterator<Item = &Stderr> {
        let tasks = self.report.allocations.iter().flat_map(|alloc| &alloc.tasks);
        tasks.filter_map(|task| task.stderr.as_ref()).filter(|log| !log.lines.is_empty()).take(CHOSEN_SHOWN)
    }
}
