//! New allocations that fail alike and read the same data. The data may have changed with no restart to show it.

use nforensics_parsers::facts::Needed;
use nforensics_parsers::time::MINUTE;

use super::forest::Item;
use super::span::bursts;
use super::streaks::{Streak, count_jobs};
use super::{Blame, Links, Scene};
use crate::history::Changed;

pub(super) fn link<'h>(scene: &Scene<'_, 'h>, links: &mut Links<'h>) {
    let streaks = &scene.runs.streaks;
    let is_open = |links: &Links<'h>, at: usize| {
        let streak = &streaks[at];
        scene.is_unexplained_exit(links, at) && !streak.first().was_up && scene.runs.was_well(streak)
    };
    let reads = (0..streaks.len()).filter(|at| is_open(links, *at)).flat_map(|at| {
        let streak = &streaks[at];
        let needs = streak.first().alloc.spec().into_iter().flat_map(|spec| spec.needs());
        needs.filter(|need| need.kind.is_path()).map(move |need| {
            ((streak.work.data(need.kind, &need.name), streak.way), Some(streak.span()), (need.kind, &*need.name, at))
        })
    });
    let mut groups = bursts(reads.collect(), 5 * MINUTE);
    groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
    for mut group in groups {
        group.retain(|(.., at)| is_open(links, *at));
        let readers = || group.iter().map(|(.., at)| &streaks[*at]);
        if count_jobs(readers()) < 2 {
            continue;
        }
        let (kind, name, _) = group[0];
        let verdicts: Option<Vec<_>> = readers().map(|streak| is_untried(scene, streak, kind, name)).collect();
        let suspect = match verdicts {
            None => links.suspect(Blame::DataOrJobs(kind, name)),
            Some(all) if all.iter().all(|is_untried| *is_untried) => links.suspect(Blame::Data(Some((kind, name)))),
            Some(_) => continue,
        };
        group.iter().for_each(|(.., at)| _ = links.forest.link(Item::Streak(*at), suspect, None));
    }
}

/// Whether nothing of the streak's work has started well since the data was written. `None` if no write is known.
fn is_untried<'h>(scene: &Scene<'_, 'h>, streak: &Streak<'h>, kind: Needed, name: &str) -> Option<bool> {
    let (own, _) = streak.work.job().filter(|_| kind == Needed::Variable)?;
    let writes = scene.changes.iter().filter(|change| {
        matches!(change.what, Changed::Variable { namespace, path, .. }
            if path == name && namespace.zip(own).is_none_or(|(a, b)| a == b))
    });
    let written = writes.filter_map(|change| change.time).filter(|time| *time <= streak.first().time).max()?;
    Some(scene.runs.peers(streak).all(|sound| sound.span.start < written))
}

impl<'h> Scene<'_, 'h> {
    /// A variable that the streak's tasks read, and with whose present value none of them has run well.
    pub fn untried_variable(&self, streak: &Streak<'h>) -> Option<&'h str> {
        let mut needs = streak.first().alloc.spec()?.needs();
        needs.find(|need| is_untried(self, streak, need.kind, &need.name) == Some(true)).map(|need| &*need.name)
    }
}
