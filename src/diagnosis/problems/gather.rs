//! Turns each tree of links into a problem.

use std::collections::BTreeMap;

use nforensics_parsers::time::{SECOND, Time};

use super::forest::{Forest, Item, Via};
use super::{Blame, Links, Problem, Problems, Scene, versions};

impl<'h> Scene<'_, 'h> {
    pub(super) fn gather(&self, links: &Links<'h>) -> Problems<'h> {
        let forest = &links.forest;
        let mut of_top: BTreeMap<Item, Problem<'h>> = BTreeMap::new();
        for at in self.alarms() {
            let top = forest.top(Item::Finding(at));
            let problem = of_top.entry(top).or_insert_with(|| Problem {
                blame: match top {
                    Item::Finding(at) => Blame::Finding(at),
                    Item::Streak(at) => Blame::Task(at, versions::suspicion(self, links, at)),
                    Item::Outage(at) => Blame::Outage(at),
                    Item::Suspect(at) => links.suspects[at].clone(),
                },
                findings: Vec::new(),
                streaks: Vec::new(),
                outages: Vec::new(),
                handed_on: Vec::new(),
                taken_over: Vec::new(),
                roots: Vec::new(),
                reached: BTreeMap::new(),
                is_inferred: false,
            });
            problem.findings.push(at);
            let vias: Vec<_> = forest.above(Item::Finding(at)).filter_map(|(_, via)| via).collect();
            problem.roots.extend(vias.is_empty().then_some(at));
            problem.is_inferred |= vias.iter().any(|via| !via.is_close());
            let needed =
                vias.iter().find_map(|via| if let Via::Dependency(on, of) = via { Some((*on, *of)) } else { None });
            if let Some((job, needed)) = self.job_of_finding(at).zip(needed) {
                problem.reached.entry(job).or_insert(needed);
            }
        }
        for (at, streak) in self.runs.streaks.iter().enumerate() {
            let Some(problem) = of_top.get_mut(&forest.top(Item::Streak(at))) else { continue };
            problem.streaks.push(at);
            if let Some((job, (_, Some(Via::Dependency(on, of))))) =
                streak.work.job().zip(forest.above(Item::Streak(at)).next())
            {
                problem.reached.insert(job, (on, of));
            }
        }
        self.share_outages(forest, &mut of_top);
        let edges = (0..self.found.len()).map(|at| nearest_cause(links, at)).collect();
        Problems { all: of_top.into_values().collect(), edges }
    }

    /// An outage belongs to the problem that began it, and to each that began to fail in it.
    fn share_outages(&self, forest: &Forest, of_top: &mut BTreeMap<Item, Problem<'h>>) {
        for (at, outage) in self.outages.iter().enumerate() {
            let began = forest.top(Item::Outage(at));
            let Some(problem) = of_top.get_mut(&began) else { continue };
            problem.outages.push(at);
            // Each problem's first and last failure in it.
            let mut shares = BTreeMap::<_, (Time, Time)>::new();
            for (time, streak) in self.runs.failures_in(self.history, outage) {
                let share = shares.entry(forest.top(Item::Streak(streak))).or_insert((time, time));
                *share = (share.0.min(self.runs.streaks[streak].first().time), share.1.max(time));
            }
            let own_last = shares.remove(&began).map(|(_, last)| last);
            let mut is_handed_on = false;
            for (top, (first, _)) in shares.into_iter().filter(|(_, (first, _))| outage.start.surely_before(*first)) {
                let Some(other) = of_top.get_mut(&top) else { continue };
                other.outages.push(at);
                other.taken_over.push(at);
                is_handed_on |= own_last.is_none_or(|last| last <= first.plus(5 * SECOND));
            }
            of_top.entry(began).and_modify(|problem| problem.handed_on.extend(is_handed_on.then_some(at)));
        }
    }
}

/// The first finding above this one that is its cause, and no other sign of the same fault.
fn nearest_cause(links: &Links<'_>, finding: usize) -> Option<(usize, Via)> {
    let mut first_via = None;
    links.forest.above(Item::Finding(finding)).find_map(|(item, via)| {
        first_via = first_via.or(via);
        let cause = match item {
            Item::Finding(at) => Some(at),
            Item::Streak(at) => links.findings_of_streak.get(&at).map(|findings| findings[0]),
            Item::Outage(_) | Item::Suspect(_) => None,
        };
        cause.filter(|cause| *cause != finding).zip(first_via)
    })
}
