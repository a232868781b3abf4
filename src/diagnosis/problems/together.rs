//! Jobs that ran well, and then began to exit alike within seconds. They need something that the evidence lacks.

use std::collections::BTreeSet;

use nforensics_parsers::time::SECOND;

use super::forest::Item;
use super::places::MANY_JOBS;
use super::span::{Span, bursts};
use super::streaks::Way;
use super::{Blame, Links, Scene};

pub(super) fn link<'h>(scene: &Scene<'_, 'h>, links: &mut Links<'h>) {
    let streaks = &scene.runs.streaks;
    let sudden = streaks.iter().enumerate().filter(|(at, streak)| {
        links.forest.is_top(Item::Streak(*at))
            && matches!(streak.way, Way::Exit(_))
            && streak.work.job().is_some()
            && streak.first().was_up
            && !streak.may_be_older()
            && scene.own_cause(links, *at).is_none()
    });
    let beginnings = sudden.map(|(at, streak)| (streak.way, Some(Span::at(streak.first().time)), at));
    for group in bursts(beginnings.collect(), 5 * SECOND) {
        // In a large cluster some job is always beginning to fail.
        let opening = Span::at(streaks[group[0]].first().time).widened(0, 30 * SECOND);
        let jobs = BTreeSet::from_iter(group.iter().map(|at| streaks[*at].work.owner()));
        if jobs.len() >= MANY_JOBS && group.iter().all(|at| opening.holds(streaks[*at].first().time)) {
            let suspect = links.suspect(Blame::Outside);
            group.into_iter().for_each(|at| _ = links.forest.link(Item::Streak(at), suspect, None));
        }
    }
}
