//! One card for each problem.

use askama::Template;

use super::chart::Chart;
use super::clock::Clock;
use super::{ROWS_SHOWN, markup};
use crate::model::{Change, Component, Finding, Outage, Problem, Report};
use crate::report::{problems, wording};
use crate::words;

const MOST_BYTES: usize = 2_000_000;

/// More jobs, and more incidents, are folded.
const JOBS_OPEN: usize = 12;
const INCIDENTS_OPEN: usize = 4;

#[derive(Template)]
#[template(path = "html/templates/problem.html")]
struct Card<'r> {
    report: &'r Report,
    clock: &'r Clock,
    problem: &'r Problem,
    chart: Chart<'r>,
}

/// The cards of as many problems as fit.
pub(super) fn of(report: &Report, clock: &Clock) -> askama::Result<Vec<String>> {
    let (mut cards, mut bytes) = (Vec::new(), 0);
    for problem in &report.problems {
        bytes += cards.push_mut(Card { report, clock, problem, chart: Chart::of(report, problem) }.render()?).len();
        if bytes > MOST_BYTES {
            break;
        }
    }
    Ok(cards)
}

impl Card<'_> {
    /// The root of the tree.
    fn blamed(&self) -> String {
        let Some(cause) = &self.problem.cause else { return "Cause not known".into() };
        let job = cause.job.as_ref().map(|job| wording::job_label(cause.namespace.as_deref(), job, cause.job_version));
        let node = wording::node_label(cause.node_name.as_deref(), cause.node_id.as_deref(), None);
        let part =
            if cause.component == Component::Nomad { "Nomad itself".into() } else { cause.component.to_string() };
        format!("Cause: {}", job.or(node).unwrap_or(part))
    }

    /// The example of each of its incidents.
    fn examples(&self) -> Vec<&Finding> {
        let incidents = self.problem.incidents.iter().take(ROWS_SHOWN).map(|id| &self.report.incidents[id - 1]);
        incidents.map(|incident| &self.report.findings[incident.findings[0]]).collect()
    }
}

fn subject(change: &Change) -> String {
    let job = change.job.as_ref().map(|job| wording::job_name(change.namespace.as_deref(), job));
    job.or_else(|| wording::node_label(change.node_name.as_deref(), change.node_id.as_deref(), None))
        .unwrap_or_default()
}

/// `db: 0 of 1 running for 24s; 22s in prestart task restore`.
fn tip(outage: &Outage) -> String {
    let phases =
        outage.recovery.iter().map(|phase| format!("; {} {}", problems::duration(phase.duration_ms), phase.what));
    let (length, phases) = (problems::duration(outage.duration_ms), String::from_iter(phases));
    format!("{}: {} of {} running for {length}{phases}", outage.group, outage.lowest_running, outage.desired)
}
