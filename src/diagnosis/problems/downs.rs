//! When the services that jobs need were not there.

use std::collections::BTreeSet;

use nforensics_parsers::time::{MINUTE, Nanos, SECOND};
use rustc_hash::FxHashMap;

use super::forest::Item;
use super::span::{Span, bursts};
use super::streaks::JobName;
use super::{Blame, Links, Scene, handovers, machines};
use crate::history::{Changed, Dependency};

/// Clocks differ a little.
pub(super) const SKEW: Nanos = 2 * SECOND;
/// A dead node's services fail before its heartbeat is missed.
pub(super) const UNNOTICED: Nanos = 30 * SECOND;
/// How long templates and restarts take to follow a service that is back.
pub(super) const SETTLING: Nanos = 20 * SECOND;

/// A stretch in which a job did not serve as it should.
#[derive(Clone, Copy)]
pub(super) struct Down {
    pub span: Span,
    /// No allocation ran, as far as is known.
    pub is_whole: bool,
    pub item: Item,
}

impl Down {
    /// A sound update or a drain left this gap.
    pub fn is_handover(&self) -> bool {
        !self.is_whole && matches!(self.item, Item::Suspect(_))
    }
}

/// Of the jobs that provide something.
pub(super) fn of_jobs<'h>(scene: &Scene<'_, 'h>, links: &mut Links<'h>) -> FxHashMap<JobName<'h>, Vec<Down>> {
    let history = scene.history;
    let providers: BTreeSet<_> = scene.dependencies.iter().flat_map(|needed| &needed.providers).copied().collect();
    let mut downs: FxHashMap<_, Vec<Down>> = providers.iter().map(|job| (scene.job(*job), Vec::new())).collect();
    for (at, outage) in scene.outages.iter().enumerate() {
        let is_silent = history.allocs_at(&outage.allocs).any(|alloc| alloc.was_lost() || alloc.was_disconnected());
        let span = Span { start: outage.start, end: outage.end }.widened(if is_silent { UNNOTICED } else { SKEW }, 0);
        let down = Down { span, is_whole: outage.lowest == 0, item: Item::Outage(at) };
        downs.get_mut(&scene.job(outage.job)).into_iter().for_each(|downs| downs.push(down));
    }
    for job in providers.iter().map(|job| scene.job(*job)) {
        let changes = scene.changes_of_job(job);
        for (position, at) in changes.iter().enumerate() {
            let change = &scene.changes[*at];
            let (Changed::JobStop | Changed::Scale { to: 0, .. }, Some(start)) = (&change.what, change.time) else {
                continue;
            };
            let mut later = changes[position + 1..].iter().map(|at| &scene.changes[*at]);
            let back =
                later.find(|change| matches!(change.what, Changed::JobVersion { .. } | Changed::Scale { to: 1.., .. }));
            let span = Span { start, end: back.and_then(|change| change.time) }.widened(SKEW, SETTLING);
            downs.entry(job).or_default().push(Down { span, is_whole: true, item: links.suspect_change(*at) });
        }
    }
    // Less evidence gives no outages. It still shows that a provider failed, or that its node went down.
    for (at, streak) in scene.runs.streaks.iter().enumerate() {
        let span = streak.span().widened(SKEW, MINUTE);
        let span = Span { end: streak.recovery(history).or(span.end), ..span };
        let down = Down { span, is_whole: false, item: Item::Streak(at) };
        streak.work.job().and_then(|job| downs.get_mut(&job)).into_iter().for_each(|downs| downs.push(down));
    }
    for (node, span, at) in machines::downs(scene) {
        let lost = scene.runs.sound_on(node).map(|sound| sound.alloc).filter(|alloc| {
            alloc.revisions.is_empty()
                && alloc.tasks.iter().filter_map(|task| task.last_run()).any(|run| run.exit.is_none())
        });
        let down = Down { span: span.widened(UNNOTICED, MINUTE), is_whole: false, item: Item::Finding(at) };
        for job in lost.filter_map(|alloc| super::job_of(history, alloc)) {
            downs.get_mut(&job).into_iter().for_each(|downs| downs.push(down));
        }
        for alloc in &scene.found[at].1.allocs {
            let wait = machines::wait_for_replacement(history, alloc);
            if let Some((wait, downs)) = wait.zip(super::job_of(history, alloc).and_then(|job| downs.get_mut(&job))) {
                let is_whole = alloc.spec().is_some_and(|spec| spec.group.count == Some(1));
                downs.push(Down { span: wait.widened(UNNOTICED, 0), is_whole, ..down });
            }
        }
    }
    // A gap that a failure or an outage explains is theirs.
    for (job, gap, change) in handovers::of_jobs(scene, |job| downs.contains_key(&job)) {
        let downs = downs.entry(job).or_default();
        let is_brief = |down: &Down| matches!(down.item, Item::Outage(at) if scene.outages[at].length() < SKEW);
        if downs.iter().all(|down| is_brief(down) || down.is_handover() || !down.span.meets(gap, 0)) {
            downs.push(Down { span: gap.widened(SKEW, 0), is_whole: false, item: links.suspect_change(change) });
        }
    }
    // One outage is told in several spans if the count changes, and a dependent job sees them as one.
    for spans in downs.values_mut() {
        let whole =
            spans.iter().enumerate().filter(|(_, down)| down.is_whole).map(|(at, down)| ((), Some(down.span), at));
        for group in bursts(whole.collect(), SETTLING) {
            let end = group.iter().map(|at| spans[*at].span).reduce(Span::joined).and_then(|span| span.end);
            group.iter().for_each(|at| spans[*at].span.end = end);
        }
    }
    downs
}

/// By the position of a dependency: while its provider ran a version that does not register the service.
pub(super) fn of_services<'h>(scene: &Scene<'_, 'h>, links: &mut Links<'h>) -> Vec<Vec<Down>> {
    let mut known = FxHashMap::<_, Vec<Down>>::default();
    let of_service = |needed: &Dependency<'h>, links: &mut Links<'h>| {
        let submission = |version| scene.submission(scene.job(needed.providers[0]), version);
        let down = |(from, until): (u64, Option<u64>)| {
            let change = submission(from)?;
            let end = until.and_then(submission).and_then(|back| scene.changes[back].time);
            let span = Span { start: scene.changes[change].time?, end }.widened(SKEW, SETTLING);
            Some(Down { span, is_whole: true, item: links.suspect(Blame::Withdrawal(change, needed.name)) })
        };
        scene.history.withdrawals(needed).into_iter().filter_map(down).collect()
    };
    let all = scene.dependencies.iter();
    all.map(|it| known.entry((it.kind, it.name, &it.providers)).or_insert_with(|| of_service(it, links)).clone())
        .collect()
}
