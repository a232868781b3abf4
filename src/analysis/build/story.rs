//! The problems with the findings, outages and changes that they refer to, as far as the filters show them.

use nforensics_parsers::time::MILLISECOND;
use rayon::prelude::*;

use super::problems::{self, Told};
use super::{extent, findings, outages};
use crate::analysis::Case;
use crate::diagnosis::problems::{Problems, Scene};
use crate::diagnosis::{Found, incidents};
use crate::model::{Change, Finding, Incident, Link, Outage, Problem};

pub(super) struct Story {
    pub problems: Vec<Problem>,
    pub unaffected_jobs: Vec<String>,
    pub outages: Vec<Outage>,
    pub changes: Vec<Change>,
    pub findings: Vec<Finding>,
    pub incidents: Vec<Incident>,
    pub links: Vec<Link>,
}

/// The new position of each item that is kept.
fn renumbered(is_kept: &[bool]) -> Vec<Option<usize>> {
    let mut next = 0..;
    is_kept.iter().map(|is_kept| is_kept.then(|| next.next()).flatten()).collect()
}

fn renumber(positions: &mut Vec<usize>, new: &[Option<usize>]) {
    *positions = positions.iter().filter_map(|at| new[*at]).collect();
}

/// Leaves in `found` what is shown, in the report's order. Blame is placed before that, so a filter changes no cause.
pub(super) fn story<'h>(case: &Case<'h>, found: &mut Vec<Found<'h>>) -> Story {
    found.sort_by_key(|(_, finding)| {
        (std::cmp::Reverse(finding.severity), finding.time.map(|time| time.nanos / MILLISECOND))
    });
    let all_outages = case.history.outages();
    let mut shows_finding: Vec<_> = found
        .iter()
        .map(|(of, finding)| case.options.shows_diagnosis(of) && case.filter.shows_finding(finding))
        .collect();
    let scene = Scene::new(case.history, found, &all_outages);
    let Problems { all, edges } = scene.problems();
    let Told { mut problems, changes, unaffected_jobs, corrections } =
        problems::tell(case, &scene, &all, &shows_finding);

    let shows_any = case.options.only_problem.is_none();
    let mut shows_outage: Vec<_> =
        all_outages.iter().map(|outage| shows_any && outages::is_shown(case, outage)).collect();
    let mut problem_of = vec![None; found.len()];
    for problem in &problems {
        problem.findings.iter().for_each(|at| problem_of[*at] = Some(problem.id));
        problem.effects.iter().flat_map(|effect| &effect.outages).for_each(|at| shows_outage[*at] = true);
    }
    shows_finding.iter_mut().zip(&problem_of).for_each(|(shows, problem)| *shows &= shows_any || problem.is_some());
    let (finding_at, outage_at) = (renumbered(&shows_finding), renumbered(&shows_outage));
    for problem in &mut problems {
        renumber(&mut problem.findings, &finding_at);
        for effect in &mut problem.effects {
            renumber(&mut effect.findings, &finding_at);
            renumber(&mut effect.outages, &outage_at);
        }
    }
    let edges = edges.into_iter().zip(&shows_finding).filter(|(_, shows)| **shows);
    let edges: Vec<_> = edges.map(|(edge, _)| edge.and_then(|(cause, via)| Some((finding_at[cause]?, via)))).collect();
    let mut shows = shows_finding.iter();
    found.retain(|_| shows.next() == Some(&true));

    let mut findings: Vec<_> = found.par_iter().map(|(of, finding)| findings::finding(case, of, finding)).collect();
    for (at, correction) in corrections {
        finding_at[at].into_iter().for_each(|at| correction.apply(&mut findings[at]));
    }
    for problem in &problems {
        problem.findings.iter().for_each(|at| findings[*at].problem = Some(problem.id));
    }
    let (mut incidents, links) = incidents::fold(found, &edges, &mut findings);
    extent::measure(case.history, found, &mut incidents);
    for problem in &mut problems {
        problem.incidents = problem.findings.iter().map(|at| findings[*at].incident).collect();
        problem.incidents.sort_unstable();
        problem.incidents.dedup();
    }
    let outages = all_outages.iter().zip(shows_outage).filter(|(_, shows)| *shows);
    let outages = outages.map(|(outage, _)| outages::outage(case, outage)).collect();
    Story { problems, unaffected_jobs, outages, changes, findings, incidents, links }
}
