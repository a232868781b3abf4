//! The gaps that a sound update or a drain leaves in a service. Nomad counts a task as running before it is ready.

use nforensics_parsers::time::SECOND;
use rustc_hash::FxHashMap;

use super::Scene;
use super::downs::SKEW;
use super::span::Span;
use super::streaks::{JobName, job_of};
use crate::history::{Alloc, Changed};

/// From the stop of a job's last ready allocation until the next was healthy, with the change that stopped it.
pub(super) fn of_jobs<'h>(
    scene: &Scene<'_, 'h>,
    is_wanted: impl Fn(JobName<'h>) -> bool,
) -> Vec<(JobName<'h>, Span, usize)> {
    let mut ready = FxHashMap::<_, Vec<_>>::default();
    for sound in &scene.runs.sound {
        let Some(job) = job_of(scene.history, sound.alloc).filter(|job| is_wanted(*job)) else { continue };
        let healthy = sound.alloc.verdicts.iter().find(|verdict| verdict.healthy).and_then(|verdict| verdict.time);
        let start = healthy.or(sound.alloc.first_time()).unwrap_or(sound.span.start);
        let end = sound.span.end.filter(|_| sound.alloc.stop_order().is_some());
        ready.entry(job).or_default().push((Span { start, end }, sound.alloc));
    }
    let mut gaps = Vec::new();
    for (job, mut spans) in ready {
        spans.sort_by_key(|(span, _)| span.start);
        let (mut covered, mut last) = spans[0];
        for (span, alloc) in spans {
            let Some(end) = covered.end else { break };
            if end.plus(SECOND).surely_before(span.start) {
                let gap = Span { start: end, end: Some(span.start) };
                gaps.extend(scene.drain_of(last).or_else(|| update_of(scene, job, last, gap)).map(|at| (job, gap, at)));
            }
            if span.end.is_none_or(|own| own > end) {
                (covered, last) = (span, alloc);
            }
        }
    }
    gaps.sort_by_key(|(job, gap, _)| (*job, gap.start));
    gaps
}

fn update_of<'h>(scene: &Scene<'_, 'h>, job: JobName<'h>, stopped: &Alloc<'h>, gap: Span) -> Option<usize> {
    scene.changes_of_job(job).iter().copied().rfind(|at| {
        let change = &scene.changes[*at];
        matches!(change.what, Changed::JobVersion { version, .. } if stopped.job_version.is_some_and(|old| old < version))
            && change.time.is_some_and(|time| time <= gap.start.plus(SKEW))
    })
}
