//! What a problem did to each job.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use nforensics_parsers::facts::Needed;
use nforensics_parsers::time::{Nanos, SECOND, format_duration};

use super::super::{masked, outages, owned};
use super::Telling;
use super::extent::live_run;
use crate::diagnosis::problems::{BLOCKED, Blame, JobName, NODE_DOWN, Streak, Way, job_of};
use crate::history::{Alloc, Clock, Outage};
use crate::model::{Confidence, Effect, Severity};

/// The parts of a problem that concern one job, as positions in the scene.
#[derive(Default)]
pub(super) struct Toll {
    findings: Vec<usize>,
    streaks: Vec<usize>,
    pub outages: Vec<usize>,
    /// How its allocations were taken from their node.
    displaced: Option<&'static str>,
}

pub(super) type Hurt<'h> = BTreeMap<JobName<'h>, Toll>;

/// `task web exits with code 1`.
pub(super) fn fails(streak: &Streak<'_>) -> String {
    let how = match streak.way {
        Way::Exit(Some(code)) if code != 0 => &format!("exits with code {code}"),
        Way::Exit(_) => "crashes",
        Way::OutOfMemory => "runs out of memory",
        Way::Start(_) => "cannot start",
        Way::Check => "fails its check",
        Way::Unhealthy => return "its allocations do not get healthy".into(),
        Way::Rule("template-blocked") => "waits for its template",
        Way::Rule("alloc-stuck-pending") => return "its allocations stay pending".into(),
        Way::Rule(_) => "fails",
    };
    streak.task.map_or_else(|| format!("a task {how}"), |task| format!("task {task} {how}"))
}

fn displacement(alloc: &Alloc<'_>) -> Option<&'static str> {
    match alloc {
        _ if alloc.was_lost() => Some("lost with the node"),
        _ if alloc.was_disconnected() => Some("cut off with the node"),
        _ if alloc.evicted_by.is_some() => Some("evicted"),
        _ => alloc.first_with(|state| state.transition.migrate).map(|_| "moved off the node"),
    }
}

impl<'h> Telling<'_, 'h> {
    pub(super) fn hurt_jobs(self) -> Hurt<'h> {
        let Self { scene, problem, .. } = self;
        let mut hurt = Hurt::new();
        for at in &problem.findings {
            let job = scene.job_of_finding(*at);
            job.into_iter().for_each(|job| hurt.entry(job).or_default().findings.push(*at));
            for alloc in &scene.found[*at].1.allocs {
                if let Some(own) = job_of(scene.history, alloc).filter(|own| job.is_none_or(|job| job == *own)) {
                    let toll = hurt.entry(own).or_default();
                    toll.displaced = toll.displaced.or(displacement(alloc));
                }
            }
        }
        for at in &problem.streaks {
            scene.runs.streaks[*at]
                .work
                .job()
                .into_iter()
                .for_each(|job| hurt.entry(job).or_default().streaks.push(*at));
        }
        for at in &problem.outages {
            let (outage, toll) = (&scene.outages[*at], hurt.entry(scene.job(scene.outages[*at].job)).or_default());
            toll.outages.push(*at);
            toll.displaced = toll.displaced.or_else(|| scene.history.allocs_at(&outage.allocs).find_map(displacement));
        }
        // A job that was stopped on purpose is the cause, and was not hurt.
        let stopped = self.acting_job();
        for provider in
            problem.reached.values().map(|(_, provider)| scene.job(*provider)).filter(|job| Some(*job) != stopped)
        {
            hurt.entry(provider).or_default();
        }
        hurt
    }

    /// A moment between two allocations is no downtime to speak of.
    pub(super) fn was_down(self, toll: &Toll) -> bool {
        let outages = toll.outages.iter().map(|at| &self.scene.outages[*at]).filter(|outage| outage.lowest == 0);
        outages.map(Outage::length).sum::<Nanos>() >= 2 * SECOND
    }

    /// The wait that took most of the time to recover, as `; then 22s in prestart task restore`.
    fn main_wait(self, toll: &Toll) -> String {
        let longest = toll.outages.iter().map(|at| &self.scene.outages[*at]).max_by_key(|outage| outage.length());
        let main = longest.and_then(|outage| {
            outage.recovery.iter().find(|(_, length)| *length >= (5 * SECOND).max(outage.length() / 2))
        });
        main.map_or_else(String::new, |(wait, length)| {
            format!("; then {} {}", format_duration(length / SECOND * SECOND), outages::words(*wait))
        })
    }

    /// The shortest of the last runs, if every task in a crash loop has outlived its run before by far.
    fn hopeful_run(self, toll: &Toll) -> Option<Nanos> {
        let findings = toll.findings.iter().map(|at| &self.scene.found[*at]);
        let lengths = findings.filter(|(of, finding)| of.id == "crash-loop" && finding.ongoing).map(|(_, finding)| {
            let (before, last) = live_run(finding)?;
            let failed_after = before.end()?.time?.since(before.start?.time?)?.nanos;
            let watched = self.scene.history.alloc_watched(finding.subject.alloc?, last.start?.time?, Clock::Client)?;
            Some(watched.gap.nanos).filter(|length| *length > SECOND + 2 * failed_after)
        });
        lengths.collect::<Option<Vec<_>>>()?.into_iter().min()
    }

    /// Each job follows the one through which it was hurt. Among equals, those that were down come first.
    pub(super) fn effects(self, hurt: &Hurt<'h>) -> Vec<Effect> {
        let Self { scene, problem, .. } = self;
        let provider =
            |job| problem.reached.get(job).map(|(_, provider)| scene.job(*provider)).filter(|it| hurt.contains_key(it));
        let lowest =
            |toll: &Toll| toll.outages.iter().map(|at| (scene.outages[*at].lowest, scene.outages[*at].start)).min();
        let mut jobs: Vec<_> = hurt.keys().collect();
        jobs.sort_by_key(|job| {
            Reverse((provider(job).is_some(), lowest(&hurt[job]).is_none(), lowest(&hurt[job]), **job))
        });
        let mut dependents = BTreeMap::<_, Vec<_>>::new();
        jobs.iter().for_each(|job| dependents.entry(provider(job)).or_default().push(*job));
        // Two jobs can need each other, so every job is a start, and those that were hurt directly are the first.
        let mut pending: Vec<_> = jobs.into_iter().map(|job| (job, None)).collect();
        let (mut effects, mut left) = (Vec::new(), hurt.iter().collect::<BTreeMap<_, _>>());
        while let Some((job, through)) = pending.pop() {
            let Some(toll) = left.remove(job) else { continue };
            pending.extend(dependents.get(&Some(*job)).into_iter().flatten().map(|job| (*job, Some(effects.len()))));
            effects.push(Effect { through, ..self.effect(*job, toll) });
        }
        effects
    }

    fn effect(self, job: JobName<'h>, toll: &Toll) -> Effect {
        let Self { scene, problem, .. } = self;
        let needed = problem.reached.get(&job).map(|(at, _)| &scene.dependencies[*at]);
        let streak = toll.streaks.iter().map(|at| &scene.runs.streaks[*at]).min_by_key(|streak| streak.first().time);
        let has = |rule: &str| toll.findings.iter().map(|at| &scene.found[*at]).find(|(of, _)| of.id == rule);
        let how = match (needed, toll.displaced, streak, toll.findings.first()) {
            (Some(needed), ..) => match needed.kind {
                Needed::Upstream => format!("its upstream is {}", needed.name),
                Needed::CsiVolume | Needed::Volume => format!("it uses {} {}", needed.kind.word(), needed.name),
                kind => format!("its template reads {} {}", kind.word(), needed.name),
            },
            (_, Some(displaced), None, _) if has(BLOCKED).is_some() => {
                format!("{displaced}, and no node fits")
            }
            (_, Some(displaced), None, _) => format!("{displaced}{}", self.main_wait(toll)),
            (_, _, Some(streak), _) => fails(streak),
            _ if has(BLOCKED).is_some() => "no node fits".into(),
            (.., Some(at)) => {
                let message = &scene.found[*at].1.message;
                masked(message.strip_prefix(&format!("job {}: ", job.1)).unwrap_or(message))
            }
            _ if problem.roots.iter().any(|at| scene.found[*at].0.id == NODE_DOWN) => "it ran on that node".into(),
            _ if matches!(problem.blame, Blame::Change(_)) && toll.outages.is_empty() => "moved off the node".into(),
            _ => "it had too few allocations".into(),
        };
        let is_inferred =
            needed.is_some() || self.clears_jobs() || toll.findings.is_empty() && toll.displaced.is_none();
        // At a lesser severity, the deployment succeeded in the end.
        let failed = has("deployment-failed").filter(|(_, finding)| finding.severity >= Severity::Error);
        let failed = failed.and_then(|(_, finding)| finding.subject.job_version);
        let remark = failed.map(|version| {
            let reverted = if has("auto-revert-loop").is_some() { " and was reverted" } else { "" };
            let streaks = || toll.streaks.iter().map(|at| &scene.runs.streaks[*at]);
            let is_alike = |old: &&Streak<'h>| old.version < Some(version) && streaks().any(|new| (new.version, new.way) == (Some(version), old.way));
            match streaks().find(is_alike).and_then(|old| old.version) {
                Some(old) => format!("The deployment of v{version} failed{reverted}. v{old} failed in the same way, so v{version} is probably fine."),
                None if needed.is_some() || self.clears_jobs() => format!("The deployment of v{version} failed{reverted}, but v{version} is probably fine."),
                None => format!("The deployment of v{version} failed{reverted}."),
            }
        });
        let open =
            toll.outages.iter().map(|at| &scene.outages[*at]).find(|outage| outage.end.is_none() && outage.lowest > 0);
        let still_short = open
            .filter(|_| self.was_down(toll))
            .map(|open| format!("Only {} of {} run at the end of the evidence.", open.lowest, open.desired));
        // Other blames say themselves why no node fits.
        let follows_node = matches!(problem.blame, Blame::Finding(at) if scene.found[at].0.id == NODE_DOWN);
        let obstacle = has(BLOCKED).filter(|_| follows_node).and_then(|(of, _)| of.causes.first());
        let obstacle = obstacle.map(|cause| format!("{}.", cause.hit.summary()));
        let handed_on = toll.outages.iter().any(|at| problem.handed_on.contains(at));
        let handed_on = handed_on.then(|| "It stayed down for another reason.".into());
        let may_be_over = self.hopeful_run(toll).filter(|_| needed.is_none()).map(|length| {
            format!(
                "At the end of the evidence it runs again, for {}. That is too short to tell.",
                format_duration(length)
            )
        });
        let may_be_older = streak.filter(|streak| needed.is_none() && streak.may_be_older());
        let may_be_older =
            may_be_older.map(|_| "It may have begun sooner: Nomad keeps only the last events of a task.".into());
        Effect {
            namespace: owned(job.0),
            job: job.1.into(),
            through: None,
            how,
            confidence: if is_inferred { Confidence::Likely } else { Confidence::Proven },
            remarks: [remark, still_short, obstacle, handed_on, may_be_older, may_be_over]
                .into_iter()
                .flatten()
                .collect(),
            outages: toll.outages.clone(),
            findings: toll.findings.clone(),
        }
    }
}
