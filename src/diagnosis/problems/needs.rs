//! Links a job's trouble to what it needs: a service whose job was down, or data that changed.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use nforensics_parsers::facts::Needed;
use nforensics_parsers::time::{MINUTE, Nanos, Time};
use rustc_hash::FxHashMap;

use super::downs::{self, Down, SETTLING, SKEW, UNNOTICED};
use super::forest::{Item, Via};
use super::span::{Span, bursts};
use super::streaks::{Data, JobName, Streak, Way, Work};
use super::{Blame, Links, Scene, versions};
use crate::history::{Alloc, Changed, Dependency};
use crate::model::Component;

/// How long after a variable's change a task can first meet it.
const FRESH: Nanos = 5 * MINUTE;
/// A task that runs this long without a service does not fail for want of it.
const PATIENCE: Nanos = 5 * MINUTE;
pub(crate) const STORM: &str = "template-restart-storm";

struct Needs<'n, 's, 'h> {
    scene: &'n Scene<'s, 'h>,
    of_job: FxHashMap<JobName<'h>, Vec<usize>>,
    downs: FxHashMap<JobName<'h>, Vec<Down>>,
    withdrawn: Vec<Vec<Down>>,
}

pub(super) fn link<'h>(scene: &Scene<'_, 'h>, links: &mut Links<'h>) {
    let mut of_job = FxHashMap::<_, Vec<_>>::default();
    scene
        .dependencies
        .iter()
        .enumerate()
        .for_each(|(at, needed)| of_job.entry(scene.job(needed.job)).or_default().push(at));
    let needs =
        Needs { scene, of_job, downs: downs::of_jobs(scene, links), withdrawn: downs::of_services(scene, links) };
    let mut open: Vec<_> = (0..scene.runs.streaks.len()).filter(|at| can_follow(scene, links, *at)).collect();
    open.sort_by_key(|at| scene.runs.streaks[*at].first().time);
    for at in open.iter().copied() {
        let streak = &scene.runs.streaks[at];
        let is_hit_by_any = streak.follows_template() || streak.may_be_older();
        let fits = |down: &Down| {
            (down.is_whole || is_hit_by_any) && ends_with(streak, down.span) && !did_without(streak, down.span)
        };
        needs.link_to_provider(links, Item::Streak(at), streak.work, streak.first().alloc, streak.first().time, fits);
    }
    open.retain(|at| links.forest.is_top(Item::Streak(*at)));
    let changed = needs.link_to_data(links, &open);
    for at in scene.alarms().filter(|at| scene.found[*at].0.id == STORM) {
        needs.link_storm(links, at, &changed);
    }
}

/// A missing image or too little memory is the job's own fault, whatever else is down.
fn can_follow<'h>(scene: &Scene<'_, 'h>, links: &Links<'h>, at: usize) -> bool {
    use Component::*;
    let is_apt = match scene.own_cause(links, at) {
        Some(cause) if cause.record.kind == "Terminated" => cause.hit.component == App,
        Some(cause) => matches!(cause.hit.component, App | Template | Consul | Network | Volume),
        None => !matches!(scene.runs.streaks[at].way, Way::OutOfMemory | Way::Start(_)),
    };
    is_apt && links.forest.is_top(Item::Streak(at))
}

/// A task that fails again in a run that began after its service was back has another fault.
fn ends_with(streak: &Streak<'_>, down: Span) -> bool {
    let settled = down.widened(UNNOTICED, SETTLING).end;
    let mut starts = streak.failures.iter().map(|failure| failure.time.plus(-failure.ran_for));
    settled.is_none_or(|settled| !starts.any(|start| settled.surely_before(start)))
}

/// Whether the run that failed first had started while the service was down, and ran long.
fn did_without(streak: &Streak<'_>, down: Span) -> bool {
    let first = streak.first();
    first.ran_for >= PATIENCE && down.holds(first.time.plus(-first.ran_for))
}

impl<'n, 'h> Needs<'n, '_, 'h> {
    fn of(&self, work: Work<'h>) -> impl Iterator<Item = (usize, &'n Dependency<'h>)> + Clone {
        let (job, group) = if let Work::Group(job, group) = work { (Some(job), group) } else { (None, None) };
        let scene = self.scene;
        let all =
            job.and_then(|job| self.of_job.get(&job)).into_iter().flatten().map(|at| (*at, &scene.dependencies[*at]));
        all.filter(move |(_, needed)| group.is_none_or(|group| needed.group == group))
    }

    /// Of several services that were down, the one that went last is the nearest cause.
    fn link_to_provider(
        &self,
        links: &mut Links<'h>,
        item: Item,
        work: Work<'h>,
        alloc: &Alloc<'h>,
        time: Time,
        fits: impl Fn(&Down) -> bool,
    ) -> bool {
        let needed = self.of(work).filter(|(_, needed)| needed.concerns(alloc));
        let providers = needed.flat_map(|(at, needed)| needed.providers.iter().map(move |job| (at, *job)));
        let downs = providers.flat_map(|(at, job)| {
            self.downs[&self.scene.job(job)].iter().chain(&self.withdrawn[at]).map(move |down| (at, job, down))
        });
        let mut downs: Vec<_> =
            downs.filter(|(.., down)| down.span.widened(0, SETTLING).holds(time) && fits(down)).collect();
        downs.sort_by_key(|(.., down)| Reverse((down.is_whole, down.span.start)));
        downs.into_iter().any(|(at, job, down)| links.forest.link(item, down.item, Via::Dependency(at, job)))
    }

    fn data_of(&self, work: Work<'h>) -> impl Iterator<Item = Data<'h>> {
        let read = self
            .of(work)
            .filter(|(_, needed)| !matches!(needed.kind, Needed::Volume | Needed::CsiVolume | Needed::Upstream));
        read.map(move |(_, needed)| work.data(needed.kind, needed.name))
    }

    /// Blames the data whose change a streak follows, and says when each had its effect.
    fn link_to_data(&self, links: &mut Links<'h>, open: &[usize]) -> Vec<(Data<'h>, Span, Item)> {
        let streaks = &self.scene.runs.streaks;
        let mut written = FxHashMap::<_, Vec<_>>::default();
        for change in &self.scene.changes {
            if let (Changed::Variable { namespace, path, .. }, Some(time)) = (&change.what, change.time) {
                written.entry(*path).or_default().push((*namespace, Span::at(time).widened(SKEW, FRESH)));
            }
        }
        let was_written = |(namespace, kind, name): &Data<'h>, time: Time| {
            let is_it =
                |(of, span): &(Option<&str>, Span)| of.zip(*namespace).is_none_or(|(a, b)| a == b) && span.holds(time);
            *kind == Needed::Variable && written.get(name).is_some_and(|writes| writes.iter().any(is_it))
        };
        let restarted = open.iter().filter(|at| streaks[**at].follows_template());
        let waves =
            bursts(restarted.map(|at| ((), Some(Span::at(streaks[*at].first().time)), *at)).collect(), UNNOTICED);
        let mut blamed = Vec::new();
        for wave in waves {
            let mut readers = BTreeMap::<_, BTreeSet<_>>::new();
            for work in wave.iter().map(|at| streaks[*at].work) {
                self.data_of(work).for_each(|data| _ = readers.entry(data).or_default().insert(work.owner()));
            }
            blamed.extend(wave.into_iter().map(|at| {
                let weight = |data: &Data<'h>| (was_written(data, streaks[at].first().time), readers[data].len());
                let most = self.data_of(streaks[at].work).map(|data| weight(&data)).max();
                let mut likeliest = self.data_of(streaks[at].work).filter(|data| Some(weight(data)) == most);
                // A service's addresses change for a reason of their own, which is not known here.
                (likeliest.next().filter(|(_, kind, _)| kind.is_path() && likeliest.next().is_none()), at)
            }));
        }
        // Without a restart, only a task that starts after the change meets it.
        let is_unchanged =
            |at: &usize| !streaks[*at].follows_template() && !versions::is_new(self.scene, &streaks[*at]);
        let others: Vec<_> = open.iter().copied().filter(|at| !streaks[*at].follows_template()).collect();
        for at in others.iter().copied().filter(|at| is_unchanged(at) && self.scene.runs.was_well(&streaks[*at])) {
            let data = self.data_of(streaks[at].work).find(|data| was_written(data, streaks[at].first().time));
            blamed.extend(data.map(|data| (Some(data), at)));
        }
        let mut changed = Vec::new();
        for group in
            bursts(blamed.into_iter().map(|(data, at)| (data, Some(streaks[at].span()), (data, at))).collect(), MINUTE)
        {
            let data = group[0].0;
            let suspect = links.suspect(Blame::Data(data.map(|(_, kind, name)| (kind, name))));
            group.iter().for_each(|(_, at)| _ = links.forest.link(Item::Streak(*at), suspect, None));
            let span = group.iter().map(|(_, at)| streaks[*at].span()).reduce(Span::joined);
            changed.extend(data.zip(span).map(|(data, span)| (data, span.widened(SETTLING, SETTLING), suspect)));
        }
        for (at, streak) in others.into_iter().map(|at| (at, &streaks[at])) {
            let fits = |(data, span, _): &&(Data<'h>, Span, Item)| {
                span.holds(streak.first().time)
                    && ends_with(streak, *span)
                    && self.data_of(streak.work).any(|own| own == *data)
            };
            changed
                .iter()
                .find(fits)
                .into_iter()
                .for_each(|(.., suspect)| _ = links.forest.link(Item::Streak(at), *suspect, None));
        }
        changed
    }

    /// A storm of restarts belongs to whatever changed its templates.
    fn link_storm(&self, links: &mut Links<'h>, at: usize, changed: &[(Data<'h>, Span, Item)]) {
        let (finding, item) = (&self.scene.found[at].1, Item::Finding(at));
        let (Some(alloc), Some(span)) = (finding.subject.alloc, self.scene.span(at)) else { return };
        let work = Work::Group(self.scene.job_of_finding(at).unwrap_or_default(), alloc.group);
        let crash = self.scene.runs.streak_of(alloc, finding.subject.task, span.start);
        let crash = crash.filter(|(time, at)| {
            span.widened(0, SETTLING).holds(*time) && self.scene.runs.streaks[*at].follows_template()
        });
        let data = changed
            .iter()
            .find(|(data, changed, _)| changed.meets(span, MINUTE) && self.data_of(work).any(|own| own == *data));
        _ = crash.is_some_and(|(_, streak)| links.forest.link(item, Item::Streak(streak), None))
            || self.link_to_provider(links, item, work, alloc, span.start, |down| !down.is_handover())
            || data.is_some_and(|(.., suspect)| links.forest.link(item, *suspect, None));
    }
}
