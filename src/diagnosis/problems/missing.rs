//! Data that templates wait for. It is no fault of a job if the job had it before, or if other jobs lack it too.

use nforensics_parsers::facts::{KnownEvent, Needed};
use nforensics_parsers::template_reads;

use super::forest::Item;
use super::span::bursts;
use super::streaks::{LULL, Streak, Way, count_jobs};
use super::{Blame, Links, Scene};

pub(super) fn link<'h>(scene: &Scene<'_, 'h>, links: &mut Links<'h>) {
    let streaks = &scene.runs.streaks;
    let waits = (0..streaks.len()).filter(|at| links.forest.is_top(Item::Streak(*at))).filter_map(|at| {
        let (kind, name) = awaited(&streaks[at])?;
        Some((streaks[at].work.data(kind, name), Some(streaks[at].span()), (kind, name, at)))
    });
    for group in bursts(waits.collect(), LULL) {
        let (kind, name, _) = group[0];
        let waiting = || group.iter().map(|(.., at)| &streaks[*at]);
        let had_it = |streak: &Streak<'h>| {
            let mut earlier = scene.runs.peers(streak).filter(|sound| sound.span.start < streak.first().time);
            earlier.any(|sound| sound.alloc.spec().is_some_and(|spec| spec.states_need(kind, name)))
        };
        if count_jobs(waiting()) > 1 || waiting().any(had_it) {
            let suspect = links.suspect(Blame::Missing(kind, name));
            group.iter().for_each(|(.., at)| _ = links.forest.link(Item::Streak(*at), suspect, None));
        }
    }
}

/// The variable, key or secret that a streak waits for.
fn awaited<'h>(streak: &Streak<'h>) -> Option<(Needed, &'h str)> {
    let is_waiting = streak.way == Way::Rule("template-blocked");
    let task = streak.first().alloc.tasks.iter().find(|task| is_waiting && task.name == streak.task)?;
    let report = task.events_of(KnownEvent::Template).next_back()?;
    template_reads::in_message(report.message).find(|(kind, _)| kind.is_path())
}
