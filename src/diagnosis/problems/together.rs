//! Jobs that ran well, and then began to exit alike within seconds. They need something that the evidence lacks.

use nforensics_parsers::time::SECOND;

use super::forest::Item;
use super::places::MANY_JOBS;
use super::span::{Span, bursts};
use super::streaks::{Failure, Streak, count_jobs};
use super::{Blame, Links, Scene};

pub(super) fn link<'h>(scene: &Scene<'_, 'h>, links: &mut Links<'h>) {
    let streaks = &scene.runs.streaks;
    let ran_well = |streak: &Streak<'h>| {
        let Failure { alloc, was_up, .. } = streak.first();
        *was_up || streak.may_be_older() && alloc.verdicts.iter().any(|verdict| verdict.healthy)
    };
    let sudden = streaks.iter().enumerate().filter(|(at, streak)| {
        scene.is_unexplained_exit(links, *at) && streak.work.job().is_some() && ran_well(streak)
    });
    let beginnings = sudden.filter_map(|(at, streak)| Some((streak.way, streak.likely_start()?, at)));
    for group in bursts(beginnings.map(|(way, time, at)| (way, Some(Span::at(time)), (time, at))).collect(), 5 * SECOND)
    {
        // In a large cluster some job is always beginning to fail.
        let opening = Span::at(group[0].0).widened(0, 30 * SECOND);
        let jobs = count_jobs(group.iter().map(|(_, at)| &streaks[*at]));
        if jobs >= MANY_JOBS && group.iter().all(|(time, _)| opening.holds(*time)) {
            let suspect = links.suspect(Blame::Outside);
            group.into_iter().for_each(|(_, at)| _ = links.forest.link(Item::Streak(at), suspect, None));
        }
    }
}
