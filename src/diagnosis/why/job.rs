//! Why a job does not run all that it should.

use std::collections::BTreeSet;

use nforensics_parsers::facts::{
    AllocShape, ClientStatus, DeploymentStatus, EvalSnapshot, JobKind, JobSpec, PlacementFailure, launcher_id,
};
use nforensics_parsers::time::{Nanos, SECOND};
use rustc_hash::{FxHashMap, FxHashSet};

use super::alloc::{self, is_running};
use super::stop::{deployment_name, scaled};
use super::{Answer, RECORDING, clock, precedes, quoting, timed};
use crate::history::{self, Alloc, Change, Changed, Deployment, History, Job, Seen, Task};
use crate::model::{Reason, Severity};
use crate::rules::scheduling::placement_blocked::obstacle::{Obstacle, obstacles, remedy};
use crate::rules::scheduling::placement_blocked::unplaced_now;
use crate::rules::shared::{
    EVALS, address, command, current_version, evals_of, has_status, has_work_ahead, is_stopped, is_triggered_by,
    kind_of, name_index, nanos_between, runs_on_every_node,
};
use crate::rules::tasks::progress::failure;
use crate::rules::{self, Finding, Need, Subject};
use crate::words::{count, list};

/// So many restarts are a loop.
const LOOP: usize = 3;
/// A loop is over once a run has lasted twice as long as the one before, and this much more.
const SETTLING: Nanos = 5 * SECOND;

pub(super) fn answer<'h>(history: &'h History<'h>, job: &'h Job<'h>) -> Answer<'h> {
    let scene = Scene::of(history, job);
    let answer = (scene.stopped().or_else(|| scene.launched()))
        .or_else(|| scene.scaled_to_zero())
        .or_else(|| scene.whole().map(|whole| scene.looping().unwrap_or(whole)))
        .or_else(|| scene.unplaced())
        .or_else(|| scene.by_allocs())
        .or_else(|| scene.plan_refused())
        .unwrap_or_else(|| scene.unexplained());
    Answer { job: Some(job), ..answer }
}

struct Scene<'h> {
    history: &'h History<'h>,
    job: &'h Job<'h>,
    kind: Option<JobKind>,
    spec: Option<Seen<'h, JobSpec>>,
    changes: Vec<Change<'h>>,
    /// `None` for a job that runs on every node.
    desired: Option<usize>,
    running: Vec<&'h Alloc<'h>>,
    /// The newest allocation of each place in which nothing runs, oldest first.
    vacated: Vec<&'h Alloc<'h>>,
    /// The servers' view is missing, so an allocation may run on a client whose log is missing too.
    has_only_logs: bool,
}

impl<'h> Scene<'h> {
    fn of(history: &'h History<'h>, job: &'h Job<'h>) -> Self {
        let kind = kind_of(history, job);
        let spec = current_version(job).or_else(|| job.files.last().copied().filter(|_| job.versions.is_empty()));
        let is_on_every_node = runs_on_every_node(kind);
        let counts = spec.filter(|_| !is_on_every_node).map(|spec| &spec.value.groups);
        let desired = counts.and_then(|groups| groups.iter().map(|group| Some(group.count? as usize)).sum());

        let created = job.states.last().and_then(|state| state.create_index);
        // A log's allocations have only the id of the job file that fits them.
        let allocs = history.allocs.iter().filter(|alloc| {
            alloc.job_id == Some(job.id)
                && alloc.namespace == job.namespace
                && alloc.create_index.is_none_or(|at| Some(at) > created)
        });
        // A client that has lost the servers logs on as before.
        let downs = history.node_changes().into_iter().filter(|change| change.what == Changed::NodeDown);
        let downs: FxHashMap<_, _> = downs.map(|down| (down.node_id, down.time)).collect();
        let is_cut_off = |alloc: &Alloc<'h>| {
            alloc.latest().is_none()
                && downs.get(&alloc.node_id).is_some_and(|down| precedes(alloc.last_time(), 0, *down))
        };
        let runs = |alloc: &Alloc<'h>| is_running(alloc) && !is_cut_off(alloc);
        let running: Vec<_> = allocs.clone().filter(|alloc| runs(alloc)).collect();
        let place = |alloc: &Alloc<'h>| (alloc.group, if is_on_every_node { alloc.node_id } else { alloc.name });
        let is_wanted = |alloc: &Alloc<'_>| {
            counts.zip(alloc.group).is_none_or(|(groups, name)| {
                let group = groups.iter().find(|group| &*group.name == name);
                group.is_some_and(|group| name_index(alloc).zip(group.count).is_none_or(|(at, count)| at < count))
            })
        };
        let mut newest: FxHashMap<_, _> =
            allocs.clone().enumerate().map(|(at, alloc)| (place(alloc), (at, alloc))).collect();
        running.iter().filter(|alloc| place(alloc).1.is_some()).for_each(|alloc| _ = newest.remove(&place(alloc)));
        let mut vacated: Vec<_> = newest.into_values().collect();
        vacated.sort_by_key(|(at, _)| *at);
        let vacated = vacated.into_iter().map(|(_, alloc)| alloc);
        let at = history.jobs.element_offset(job);
        Self {
            vacated: vacated.filter(|alloc| alloc.replaced_by.is_none() && !runs(alloc) && is_wanted(alloc)).collect(),
            has_only_logs: allocs.clone().all(|alloc| alloc.latest().is_none()),
            changes: at.map_or_else(Vec::new, |at| history.changes_of_job(at)),
            history,
            job,
            kind,
            spec,
            desired,
            running,
        }
    }

    /// `0 of 1 running`.
    fn tally(&self) -> String {
        let of = self.desired.map_or_else(String::new, |desired| format!(" of {desired}"));
        format!("{}{of} running", self.running.len())
    }

    fn stopped(&self) -> Option<Answer<'h>> {
        let stopped_version = self.spec.filter(|spec| history::is_stopped(spec));
        if !is_stopped(self.history, self.job) && stopped_version.is_none() {
            return None;
        }
        let stop = self.changes.iter().rfind(|change| change.what == Changed::JobStop);
        let time = stop.and_then(|stop| stop.time);
        let answer = Answer::new(
            Reason::JobStop,
            time,
            format!("Not running, because the job was stopped{}", timed("at", time)),
        );
        Some(match stop {
            Some(stop) => answer.step("asked", time, "nomad job stop", stop.source),
            None => answer.line("job", "it is stopped", self.job.states.last().map(|state| state.source)),
        })
    }

    /// A periodic or parameterized job runs nothing itself.
    fn launched(&self) -> Option<Answer<'h>> {
        let (job, spec) = (self.job, self.job.newest_spec());
        let state = job.states.last();
        let launches = state.is_some_and(|it| it.launcher) || spec.is_some_and(|it| it.periodic || it.parameterized);
        if !launches || launcher_id(job.id) != job.id {
            return None;
        }
        let is_child = |other: &&Job<'_>| {
            other.id != job.id && launcher_id(other.id) == job.id && other.namespace == job.namespace
        };
        let created = |child: &&'h Job<'h>| (child.states.last().and_then(|state| state.create_index), child.id);
        let Some(child) = self.history.jobs.iter().filter(is_child).max_by_key(created) else {
            let answer =
                Answer::new(Reason::Unknown, None, "Cannot tell: the evidence has no job that it launched".into());
            let source = state.map(|state| state.source).or(spec.map(|spec| spec.source));
            return Some(
                answer.line("job", "it is periodic or parameterized, and runs nothing itself", source).need(RECORDING),
            );
        };
        let of_child = answer(self.history, child);
        Some(Answer { summary: format!("Launched {} last. {}", child.id, of_child.summary), ..of_child })
    }

    fn scaled_to_zero(&self) -> Option<Answer<'h>> {
        let spec = self.spec.filter(|spec| self.desired == Some(0) && spec.stored.is_some());
        let last = self
            .changes
            .last()
            .filter(|_| self.running.is_empty() && self.vacated.iter().all(|it| it.stop_order().is_some()));
        if let Some(change) = last.filter(|_| spec.is_some() || self.spec.is_none())
            && let Changed::Scale { group, from, to: 0, message } = change.what
        {
            let summary =
                format!("0 of 0 running: {}{}{}", scaled(group, from, 0), timed("at", change.time), quoting(message));
            return Some(Answer::new(Reason::JobScale, change.time, summary).step(
                "asked",
                change.time,
                "the count changed",
                change.source,
            ));
        }
        let spec = spec?;
        Some(Answer::new(Reason::JobScale, None, "0 of 0 running: the job's count is 0".into()).line(
            "job",
            "every group has count = 0",
            spec.source,
        ))
    }

    fn whole(&self) -> Option<Answer<'h>> {
        let newest = self.running.last()?;
        let is_whole = match self.desired {
            Some(desired) => self.running.len() + self.done().count() >= desired,
            None => {
                self.vacated.iter().all(|alloc| self.is_meant_to_end(alloc))
                    && unplaced_now(self.history, self.job).is_none()
            }
        };
        is_whole.then(|| {
            let answer = Answer::new(Reason::Running, None, self.tally()).likely_if(self.has_only_logs);
            let source = newest.latest().map(|latest| latest.source);
            let source = source.or_else(|| Some(newest.tasks.iter().find_map(|task| task.events.last())?.sources[0]));
            let answer = answer.line("status", list(self.running.iter().map(|alloc| alloc.short_id()), 4), source);
            let answer = self.failed_deployment().into_iter().fold(answer, |answer, deployment| {
                answer.line("but", format!("{} failed", deployment_name(deployment)), deployment.latest().source)
            });
            unplaced_now(self.history, self.job).into_iter().fold(answer, |answer, (failures, _)| {
                answer.line("but", "further allocations of it find no node", failures.source)
            })
        })
    }

    /// An allocation that keeps failing may be up at the very moment that the evidence ends.
    fn looping(&self) -> Option<Answer<'h>> {
        let loops = |alloc: &Alloc<'h>, task: &Task<'h>| {
            let mut runs = task.runs().rev();
            let (now, before) = (runs.next()?, runs.next()?);
            let lasted = nanos_between(before.start.and_then(|start| start.time), before.end()?.time).unwrap_or(0);
            let is_up_for = nanos_between(now.start?.time, self.history.alloc_observed_until(alloc)).unwrap_or(0);
            (task.stated_restarts().max(now.number) >= LOOP && is_up_for <= 2 * lasted + SETTLING).then_some(())
        };
        let mut allocs = self.running.iter().rev().copied();
        let alloc = allocs.find(|alloc| alloc.tasks.iter().any(|task| loops(alloc, task).is_some()))?;
        let own = alloc::answer(self.history, alloc);
        let summary = format!("{} for the moment, but {}", self.tally(), story(alloc, &own));
        matches!(own.reason, Reason::TaskFailed | Reason::CheckRestart).then_some(Answer { summary, ..own })
    }

    /// The places of a batch job whose work is done.
    fn done(&self) -> impl Iterator<Item = &'h Alloc<'h>> {
        let is_batch = self.kind.is_some_and(JobKind::runs_to_completion);
        let ended = self
            .vacated
            .iter()
            .copied()
            .filter(move |alloc| is_batch && alloc.client_status().is_none_or(|it| it == ClientStatus::Complete));
        ended.filter(|alloc| {
            alloc.stop_order().is_none() && (alloc.latest().is_some() || alloc::completed(alloc).is_some())
        })
    }

    /// With no count to go by, only a failure or a wait leaves the job short.
    fn is_meant_to_end(&self, alloc: &Alloc<'_>) -> bool {
        match alloc.client_status() {
            Some(status) => !matches!(status, ClientStatus::Failed | ClientStatus::Pending) || alloc.was_lost(),
            None => alloc.tasks.iter().all(|task| failure(task).is_none()),
        }
    }

    fn failed_deployment(&self) -> Option<&'h Deployment<'h>> {
        let last = &self.history.deployments[*self.job.deployments.last()?];
        (last.status() == DeploymentStatus::Failed).then_some(last)
    }

    fn unplaced(&self) -> Option<Answer<'h>> {
        let (failures, since) = unplaced_now(self.history, self.job)?;
        let of_groups =
            failures.value.iter().flat_map(|failure| obstacles(failure).into_iter().map(move |it| (failure, it)));
        let all: Vec<_> = of_groups.map(|(failure, obstacle)| (failure, obstacle, self.in_words(obstacle))).collect();
        let said = Vec::from_iter(all.iter().map(|(.., words)| &**words).take(4)).join("; ");
        let summary = format!("{}{}, because no node fits: {said}", self.tally(), timed("since", since));
        let cited = failures.value.iter().map(|failure| failures.at(&failure.cite));
        let finding = Finding::new(Severity::Error, Subject::job(self.job), "").record(failures.time, cited, "");
        let failure = rules::named("placement-blocked").map(|rule| (rule, finding));
        let mut answer = Answer { failure, ..Answer::new(Reason::NoPlacement, since, summary) };
        for (failure, obstacle, words) in all {
            let group = if failures.value.len() > 1 { format!("group {}: ", failure.group) } else { String::new() };
            let seen = self.on_nodes(failure, obstacle).map_or_else(String::new, |seen| format!("; {seen}"));
            answer = answer.line("because", format!("{group}{words}{seen}"), failures.at(&failure.cite));
        }
        if let Some(&alloc) = self.vacated.last() {
            answer = answer.line("before", story(alloc, &alloc::answer(self.history, alloc)), None);
        }
        Some(answer.line("do", remedy(&obstacles(failures.value.first()?)), None))
    }

    fn in_words(&self, obstacle: Obstacle<'_>) -> String {
        match (obstacle, self.job.newest_spec().map(|spec| &spec.value.datacenters)) {
            (Obstacle::NoneEligible, Some(wanted)) if wanted.iter().any(|name| name != "*") => {
                format!("no node in datacenter {} and the job's node pool is ready and eligible", list(wanted, 4))
            }
            _ => obstacle.why(),
        }
    }

    /// What the nodes themselves show of an obstacle.
    fn on_nodes(&self, failure: &PlacementFailure, obstacle: Obstacle<'_>) -> Option<String> {
        let nodes = &self.history.nodes;
        match obstacle {
            Obstacle::NoneEligible => {
                let known: BTreeSet<_> =
                    nodes.iter().filter_map(|node| node.latest().value.state.datacenter.as_deref()).collect();
                let wanted = &self.job.newest_spec()?.value.datacenters;
                let is_elsewhere =
                    !known.is_empty() && wanted.iter().all(|name| !name.contains('*') && !known.contains(&**name));
                is_elsewhere.then(|| format!("the nodes in the evidence are in {}", list(known, 4)))
            }
            Obstacle::Filter(constraint, _) => {
                let key = constraint.strip_prefix("${meta.")?.split_once('}')?.0;
                let metas = nodes.iter().map(|node| {
                    node.revisions.iter().rev().map(|it| &it.value.state.meta).find(|meta| meta.iter().next().is_some())
                });
                let metas: Vec<_> = metas.collect::<Option<_>>()?;
                let is_unset = metas.iter().all(|meta| meta.iter().all(|(known, _)| known != key));
                (is_unset && metas.len() >= failure.nodes_evaluated?.max(1) as usize)
                    .then(|| format!("no node has meta.{key}"))
            }
            _ => None,
        }
    }

    fn by_allocs(&self) -> Option<Answer<'h>> {
        let done: Vec<_> = self.done().collect();
        let are_done: FxHashSet<_> = done.iter().map(|alloc| address(alloc)).collect();
        let Some(&alloc) = self.vacated.iter().rfind(|alloc| !are_done.contains(&address(alloc))) else {
            let last = done.last().filter(|_| self.running.is_empty())?;
            let answer = alloc::answer(self.history, last);
            let summary =
                format!("Completed{}: {} ended well", timed("at", answer.time), count(done.len(), "allocation"));
            return Some(
                Answer { reason: Reason::Completed, summary, ..answer }.likely_if(self.desired > Some(done.len())),
            );
        };
        let own = alloc::answer(self.history, alloc);
        let story = story(alloc, &own);
        let has_ended = alloc.client_status().is_some_and(ClientStatus::is_terminal) || alloc.stop_order().is_some();
        if self.has_only_logs && own.reason != Reason::TemplateWaiting {
            let summary = "Cannot tell from logs alone what the job runs now".into();
            let answer = Answer { reason: Reason::Unknown, summary, needs: vec![RECORDING], ..own };
            return Some(answer.line("last", story, None));
        }
        if alloc.client_status() == Some(ClientStatus::Failed)
            && let Some((reason, why, source)) = self.without_replacement(alloc)
        {
            let summary = format!("{}{}, because {why}", self.tally(), timed("since", own.time));
            let mut answer = Answer { reason, summary, ..own };
            answer.lines.insert(0, super::Line { label: "before", text: story, source: None });
            return Some(source.into_iter().fold(answer, |answer, (text, source)| answer.line("then", text, source)));
        }
        // What ended it is why the job is short only if the scheduler had no reason to fill its place.
        let answer = Answer { summary: format!("{}: {story}", self.tally()), ..own };
        let is_short_of_it =
            !matches!(answer.reason, Reason::JobUpdate | Reason::JobStop | Reason::Running | Reason::Completed);
        is_short_of_it.then(|| answer.likely_if(has_ended))
    }

    /// The reason, a clause, and a further line.
    fn without_replacement(&self, alloc: &'h Alloc<'h>) -> Option<(Reason, String, Option<Proof<'h>>)> {
        let (history, job, id) = (self.history, self.job, alloc.short_id());
        let followup =
            alloc.revisions.iter().rev().find_map(|revision| history.eval(revision.state.followup_eval.as_deref()?));
        let timers = followup.map(|eval| eval.latest()).into_iter().chain(evals_of(history, job).rev());
        let mut timers =
            timers.filter(|eval| has_status(eval, "pending") && !is_triggered_by(eval, "max-disconnect-timeout"));
        if let Some((eval, until)) = timers.find_map(|eval| Some((eval, eval.wait_until?))) {
            let why = format!("allocation {id} failed and its replacement waits until {}", clock(until));
            let skip = format!("to skip the delay: {}", command("job eval -force-reschedule", job.namespace, job.id));
            return Some((Reason::RescheduleWaiting, why, Some((skip, eval.source))));
        }
        let given_up =
            |why: &str, proof| Some((Reason::NotRescheduled, format!("allocation {id} failed and {why}"), proof));
        if runs_on_every_node(self.kind) {
            return given_up("Nomad does not reschedule a job that runs on every node", None);
        }
        let used = alloc.revisions.iter().map(|revision| revision.state.reschedules).max().unwrap_or(0);
        let policy =
            alloc.spec().and_then(|spec| spec.group.reschedule).filter(|policy| policy.unlimited == Some(false));
        match policy.and_then(|policy| policy.attempts) {
            Some(0) => return given_up("the job turns rescheduling off", None),
            Some(attempts) if used >= attempts && !has_work_ahead(history, job) => {
                return given_up(&format!("the job has used its {}", count(attempts, "reschedule attempt")), None);
            }
            _ => {}
        }
        if let Some(deployment) = self.failed_deployment().filter(|it| alloc.deployment_id.is_none_or(|id| id == it.id))
        {
            let why = format!(
                "{} failed, and Nomad replaces no allocation of a failed deployment",
                deployment_name(deployment)
            );
            let ending = deployment.latest();
            return Some((Reason::DeploymentFailed, why, Some((ending.description.to_string(), ending.source))));
        }
        if has_work_ahead(history, job) {
            return None;
        }
        let dead = job.states.last().filter(|state| state.status.as_deref() == Some("dead"));
        let dead = dead.map(|state| ("the job is dead, and no evaluation waits".to_owned(), state.source));
        // A deployment that is under way asks for the replacement itself, and later.
        let is_deploying = job.deployments.last().is_some_and(|at| !history.deployments[*at].status().is_terminal());
        let has_placed = |eval: &Seen<'h, EvalSnapshot>| {
            history.allocs_at(&job.allocs).any(|it| it.create_index >= eval.create_index)
        };
        let passed_over = evals_of(history, job).next_back().filter(|eval| {
            let is_later = precedes(alloc.end_time(), 0, eval.created)
                && alloc.revisions.iter().any(|it| it.shape == AllocShape::Stub || it.source.is_streamed());
            is_later && has_status(eval, "complete") && !has_placed(eval) && !is_deploying
        });
        let passed_over = passed_over.map(|eval| ("a later evaluation placed nothing".to_owned(), eval.source));
        given_up("Nomad made no replacement", Some(dead.or(passed_over)?))
    }

    /// The scheduler found a node, and the leader refused its plan each time.
    fn plan_refused(&self) -> Option<Answer<'h>> {
        let eval =
            evals_of(self.history, self.job).next_back().filter(|eval| is_triggered_by(eval, "max-plan-attempts"))?;
        let summary = format!("{}, because the servers refuse each plan to place it", self.tally());
        let answer = Answer::new(Reason::NoPlacement, eval.created, summary);
        (!has_status(&eval, "complete") && !has_status(&eval, "canceled"))
            .then(|| answer.line("status", "an evaluation for max-plan-attempts", eval.source).need(Need::ServerLog))
    }

    fn unexplained(&self) -> Answer<'h> {
        let summary = match self.running.len() {
            0 => "Cannot tell: the evidence does not show what the job runs now".into(),
            _ => format!("{} in the evidence, which does not show the others", self.tally()),
        };
        let answer = Answer::new(Reason::Unknown, None, summary).need(Need::Allocs).need(EVALS);
        let pending = evals_of(self.history, self.job).rfind(|eval| has_status(eval, "pending"));
        let answer = pending.into_iter().fold(answer, |answer, eval| {
            answer.line("status", "an evaluation still waits for the scheduler", eval.source).need(Need::ServerLog)
        });
        let status = self.job.states.last().and_then(|state| Some((state.value.status.as_deref()?, state.source)));
        status
            .into_iter()
            .fold(answer, |answer, (status, source)| answer.line("job", format!("its status is {status}"), source))
    }
}

/// An allocation's own answer, as a clause.
fn story(alloc: &Alloc<'_>, own: &Answer<'_>) -> String {
    let (first, rest) = own.summary.split_at_checked(1).unwrap_or_default();
    let verb = match own.summary.split(' ').next() {
        Some("Waiting" | "Running" | "Not") => " is",
        Some("Lost") => " was",
        Some("Cannot") => ":",
        _ => "",
    };
    format!("allocation {}{verb} {}{rest}", alloc.short_id(), first.to_lowercase())
}

type Proof<'h> = (String, history::Source<'h>);
