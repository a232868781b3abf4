//! What a problem is blamed on, and what to do about it, in words.

use std::collections::BTreeSet;

use super::super::{causes, evidence, owned};
use super::effects::fails;
use super::{Telling, job_arguments};
use crate::diagnosis::Explanation;
use crate::diagnosis::problems::{self, BLOCKED, Blame, EXIT_UNHANDLED, JobName, NODE_DOWN, Streak, Suspicion, Way};
use crate::history::Source;
use crate::model::{Component, Evidence, RootCause, Timestamp};
use crate::words::{count, list, shell_word, short_id};

pub(super) const WENT_DOWN: &str = "went down";
const STARTS_TOO_LATE: &str = "The event stream starts too late to show how this began. The fault may be that of a node \
    or of another job. To tell, add the API's replies: nforensics collect -o evidence";

#[derive(Default)]
pub(super) struct Verdict {
    /// The headline, before the jobs that it hurt.
    pub what: String,
    pub cause: Option<RootCause>,
    pub compared: Vec<String>,
    pub undecided: Option<String>,
    pub action: String,
    pub is_proven: bool,
}

impl Verdict {
    /// Blames nothing, and says what would tell.
    fn left_open(self, undecided: String) -> Self {
        Self { cause: None, undecided: Some(undecided), is_proven: false, ..self }
    }
}

/// A node's name, or else the start of its id.
pub(super) fn node_label(id: Option<&str>, name: Option<&str>) -> String {
    name.map_or_else(|| format!("node {}", id.map_or("?", short_id)), Into::into)
}

pub(super) fn root_cause(id: &str, component: Component, summary: impl Into<String>) -> RootCause {
    RootCause {
        id: id.into(),
        component,
        node_id: None,
        node_name: None,
        namespace: None,
        job: None,
        job_version: None,
        summary: summary.into(),
        quote: String::new(),
        evidence: Vec::new(),
    }
}

pub(super) fn of_job(cause: RootCause, job: Option<JobName<'_>>) -> RootCause {
    RootCause { namespace: owned(job.and_then(|job| job.0)), job: owned(job.map(|job| job.1)), ..cause }
}

pub(super) fn cited(cause: RootCause, source: &Source<'_>) -> RootCause {
    RootCause { evidence: vec![evidence(source, "")], ..cause }
}

/// `job web v3`, or `task web` if that is all that is known.
pub(super) fn work_label(streak: &Streak<'_>) -> String {
    match (streak.work.job(), streak.version) {
        (Some((_, id)), Some(version)) => format!("job {id} v{version}"),
        (Some((_, id)), None) => format!("job {id}"),
        (None, _) => format!("task {}", streak.task.unwrap_or("?")),
    }
}

pub(super) fn logs_command(streak: &Streak<'_>) -> String {
    format!(
        "nomad alloc logs -stderr {} {}",
        streak.first().alloc.short_id(),
        shell_word(streak.task.unwrap_or("TASK"))
    )
}

impl<'t, 'h> Telling<'t, 'h> {
    pub(super) fn verdict(self) -> Verdict {
        match &self.problem.blame {
            Blame::Finding(at) => self.of_finding(*at),
            Blame::Task(at, suspicion) => self.of_task(&self.scene.runs.streaks[*at], *suspicion),
            Blame::Place(contrast) => self.of_place(contrast),
            Blame::Data(data) => self.of_data(*data),
            Blame::DataOrJobs(kind, name) => self.of_data_or_jobs(*kind, name),
            Blame::Missing(kind, name) => self.of_missing(*kind, name),
            Blame::Withdrawal(at, service) => self.of_withdrawal(*at, service),
            Blame::Ineligible(changes) => self.of_ineligible(changes),
            Blame::Outside => self.of_outside(),
            Blame::Change(at) => self.of_change(*at),
            Blame::Preemption(job) => self.of_preemption(*job),
            Blame::Outage(at) => {
                let job = self.scene.job(self.scene.outages[*at].job);
                Verdict {
                    what: format!("job {} had too few allocations", job.1),
                    undecided: Some(format!("The evidence does not show why job {} was down.", job.1)),
                    action: format!(
                        "find out what stopped its allocations: nomad job status -all-allocs {}",
                        job_arguments(job)
                    ),
                    ..Verdict::default()
                }
            }
        }
    }

    /// The cause that says most, among those of the findings that show the root cause.
    pub(super) fn best_cause(self) -> Option<&'t Explanation<'h>> {
        let causes = self.problem.roots.iter().filter_map(|at| self.scene.found[*at].0.causes.first());
        causes.min_by_key(|cause| (cause.is_only_exit(), std::cmp::Reverse(cause.hit.precision()), cause.record.time))
    }

    pub(super) fn quoting(self, root: RootCause, explanation: Option<&Explanation<'h>>) -> RootCause {
        let Some(cause) = explanation.map(|explanation| causes::cause(self.case, explanation)) else { return root };
        RootCause { quote: cause.quote, evidence: cause.evidence, ..root }
    }

    pub(super) fn of_cause(self, cause: &Explanation<'h>) -> RootCause {
        self.quoting(root_cause(&cause.hit.row.id, cause.hit.component, cause.hit.summary()), Some(cause))
    }

    fn of_finding(self, at: usize) -> Verdict {
        let Self { scene, problem, .. } = self;
        let found @ (of, finding) = &scene.found[at];
        let roots = || problem.roots.iter().map(|at| &scene.found[*at]);
        // A node is named once, although one finding may know only its id.
        let mut nodes: Vec<_> = roots().filter_map(problems::node_blamed).collect();
        nodes.sort_by_key(|(id, name)| (id.or(*name), name.is_none()));
        nodes.dedup_by_key(|(id, name)| id.or(*name));
        let labels = || BTreeSet::from_iter(nodes.iter().map(|(id, name)| node_label(*id, *name)));
        let jobs: BTreeSet<_> = problem.roots.iter().filter_map(|at| scene.job_of_finding(*at)).collect();
        // Any node that goes down may log that its heartbeats are late.
        let explanation = of
            .causes
            .first()
            .filter(|cause| of.id != NODE_DOWN || cause.hit.row.lasting == 0 || cause.hit.component != Component::Node);
        let cause = explanation.map(|cause| self.of_cause(cause)).or_else(|| {
            let mut steps = finding.steps.iter();
            let step = steps.find(|step| step.time.is_some() && step.time == finding.time).or(finding.steps.first())?;
            let proof = Evidence { time: step.time.map(Timestamp), ..evidence(&step.sources[0], "") };
            let summary = match (of.id, finding.ongoing) {
                (NODE_DOWN, true) => "The servers still get no heartbeat".into(),
                (NODE_DOWN, false) => "The servers got no heartbeat".into(),
                _ => super::masked(&finding.message),
            };
            let cause = root_cause(of.id, problems::component_of(found)?, summary);
            Some(RootCause { evidence: vec![proof], ..cause })
        });
        let node = if let [node] = nodes[..] { node } else { (None, None) };
        let is_of_job = |cause: &RootCause| {
            jobs.len() == 1
                && problems::is_of_one_job(found)
                && cause.component != Component::Nomad
                && !cause.id.ends_with("-exhausted")
        };
        let cause = cause.map(|cause| {
            let job = jobs.first().copied().filter(|_| is_of_job(&cause));
            RootCause { node_id: owned(node.0), node_name: owned(node.1), ..of_job(cause, job) }
        });
        let what = match explanation {
            _ if of.id == NODE_DOWN && nodes.len() > 3 => format!("{} {WENT_DOWN}", count(nodes.len(), "node")),
            _ if of.id == NODE_DOWN => format!("{} {WENT_DOWN}", list(labels(), 3)),
            None if of.id == "client-restart-disruption" && problem.roots.len() > 1 && !nodes.is_empty() => {
                format!("tasks were disrupted when the agent restarted on {}", list(labels(), 3))
            }
            None if of.id == EXIT_UNHANDLED && problem.roots.len() > 1 && !nodes.is_empty() => {
                format!("Nomad does not restart the tasks that exited on {}", list(labels(), 3))
            }
            Some(cause) if !nodes.is_empty() && (of.row.is_some() || !jobs.is_empty()) => {
                format!("{}, on {}", cause.hit.summary(), list(labels(), 3))
            }
            Some(cause) if jobs.len() > 1 => cause.hit.summary(),
            _ => finding.message.clone(),
        };
        let is_own = |cause: &&Explanation<'h>| of.id != BLOCKED || cause.hit.component != Component::Scheduler;
        let own = Verdict {
            what,
            cause,
            action: explanation.filter(is_own).map_or_else(|| finding.advice.clone(), |cause| cause.hit.action()),
            is_proven: finding.doubts.is_empty() && explanation.filter(is_own).is_none_or(|cause| cause.is_proven),
            ..Verdict::default()
        };
        if let Some(server) = self.server_start().map(|at| &scene.changes[at]) {
            let server = node_label(server.node_id, server.node_name);
            let compared = vec![format!("The errors ended when the agent of {server} started again.")];
            let action =
                format!("find out why {server} was down: read the end of its log, and the service manager's log");
            return Verdict { compared, action, ..own };
        }
        // A storm of restarts follows whatever changed its templates.
        let storm = finding.subject.alloc.zip(finding.time).filter(|_| of.id == problems::STORM);
        match storm.is_some_and(|(alloc, time)| scene.history.stream_starts_too_late(alloc, time)) {
            true => own.left_open(STARTS_TOO_LATE.into()),
            false => own,
        }
    }

    fn of_task(self, streak: &Streak<'h>, suspicion: Suspicion) -> Verdict {
        let scene = self.scene;
        let roots = self.problem.roots.iter().map(|at| &scene.found[*at]);
        let lead = roots.min_by_key(|(_, finding)| (finding.subject.alloc.is_none(), finding.time));
        let (best, job, alloc) = (self.best_cause(), streak.work.job(), streak.first().alloc);
        let component =
            lead.and_then(problems::component_of).or(matches!(streak.way, Way::Exit(_)).then_some(Component::App));
        let of_cause = |cause: &Explanation<'h>| match cause.is_only_exit() {
            true => RootCause { summary: super::capitalized(&fails(streak)), ..self.of_cause(cause) },
            false => self.of_cause(cause),
        };
        let cause = best.map(of_cause).or_else(|| {
            let id = lead.map_or("task-failed", |(of, _)| of.id);
            Some(cited(root_cause(id, component?, super::capitalized(&fails(streak))), &streak.first().source))
        });
        let action = match (best, lead) {
            (Some(cause), _) if !cause.is_only_exit() => cause.hit.action(),
            (_, Some((_, finding))) if !matches!(streak.way, Way::Exit(_)) => finding.advice.clone(),
            _ => format!("read why the task exits: {}", logs_command(streak)),
        };
        let node = node_label(
            alloc.node_id,
            alloc.node_name.or(streak.nodes.first().copied().filter(|_| alloc.node_id.is_none())),
        );
        let alone =
            format!("It failed only on {node}, so that node may be at fault instead. To tell, run it on another node.");
        let own = Verdict {
            what: lead.map_or_else(
                || format!("{}: {}", work_label(streak), fails(streak)),
                |(_, finding)| finding.message.clone(),
            ),
            cause: cause.map(|cause| of_job(cause, job)),
            action,
            is_proven: lead.is_some_and(|(_, finding)| finding.doubts.is_empty())
                && best.is_some_and(|cause| cause.is_proven),
            ..Verdict::default()
        };
        match suspicion {
            Suspicion::Version { is_alone } => {
                let variable = scene.untried_variable(streak).filter(|_| best.is_none_or(|it| it.is_only_exit()));
                let variable = variable.map(|name| {
                    format!("Variable {name} changed too, and may be at fault instead. To tell, start an allocation of the old version.")
                });
                Verdict { undecided: variable.or(is_alone.then_some(alone)), ..self.of_version(streak, own) }
            }
            // Only one node is known, so there is no other to try.
            Suspicion::Job { is_alone } => {
                Verdict { undecided: (is_alone && self.knows_other_nodes()).then_some(alone), ..own }
            }
            Suspicion::JobOrNode => Verdict {
                cause: None,
                compared: vec![format!("{} runs well on another node.", super::capitalized(&work_label(streak)))],
                undecided: Some(format!(
                    "Only allocation {} on {node} failed, so the fault may be its own or that node's. To tell, run the job on that node again.",
                    alloc.short_id()
                )),
                is_proven: false,
                ..own
            },
            Suspicion::ChangeOrNode => Verdict {
                what: format!("{} fails on {node}", work_label(streak)),
                cause: None,
                compared: vec![
                    "It ran well before, but only on other nodes. Nothing else ran well on this one.".into(),
                ],
                undecided: Some(format!(
                    "The fault may be the job's or that of {node}. To tell, run this version on another node."
                )),
                is_proven: false,
                ..own
            },
            Suspicion::Unchanged => Verdict {
                compared: vec![format!(
                    "v{} changed no setting of this step, so it is probably fine.",
                    streak.version.unwrap_or(0)
                )],
                ..own
            },
            Suspicion::JobOrShared { streak } => {
                let undecided = format!(
                    "It began to fail together with {}, so both may need something that is down. To tell, add the job files and the event stream.",
                    work_label(&scene.runs.streaks[streak])
                );
                own.left_open(undecided)
            }
            Suspicion::JobOrProvider { job } => {
                let needed = scene.job(job);
                let undecided = format!(
                    "It needs job {}, and the evidence does not show that this ran. To tell: nomad job status -all-allocs {}",
                    needed.1,
                    job_arguments(needed)
                );
                own.left_open(undecided)
            }
            Suspicion::JobOrService { dependency } => {
                let name = scene.dependencies[dependency].name;
                let undecided = format!(
                    "It needs service {name}, and no job in the evidence registers that. To tell: nomad service info {}",
                    job_arguments((job.and_then(|job| job.0), name))
                );
                own.left_open(undecided)
            }
            Suspicion::Unseen { is_named } => {
                let cause = own.cause.filter(|_| is_named).map(|cause| of_job(cause, None));
                Verdict { cause, undecided: Some(STARTS_TOO_LATE.into()), is_proven: false, ..own }
            }
            Suspicion::JobOrOther { finding } => own.left_open(self.may_follow_node(finding)),
        }
    }

    pub(super) fn may_follow_node(self, finding: usize) -> String {
        let down = &self.scene.found[finding].1.subject;
        format!(
            "It began when {} went down, so the task may need a service that ran there. To tell, add the job files.",
            node_label(down.node_id, down.node_name)
        )
    }

    fn knows_other_nodes(self) -> bool {
        let history = self.scene.history;
        history.nodes.len() > 1 || history.agents.iter().filter(|agent| agent.is_client()).nth(1).is_some()
    }

    fn of_version(self, streak: &Streak<'h>, own: Verdict) -> Verdict {
        let (scene, version) = (self.scene, streak.version.unwrap_or(0));
        let versions = scene.runs.peers(streak).filter_map(|sound| sound.alloc.job_version);
        let good = versions.clone().filter(|old| *old < version).max();
        let failed = match (streak.allocs, streak.nodes.len()) {
            (1, _) | (_, 0) => {
                format!("{} of v{version} failed, and none ran well", count(streak.allocs, "allocation"))
            }
            (allocs, nodes) => {
                format!("{allocs} allocations of v{version} failed, on {}, and none ran well", count(nodes, "node"))
            }
        };
        let is_replaced = versions.into_iter().any(|later| later > version);
        let cause = own.cause.unwrap_or_else(|| {
            let cause = root_cause("bad-version", Component::Job, super::capitalized(&fails(streak)));
            cited(of_job(cause, streak.work.job()), &streak.first().source)
        });
        // How a program ends is only in its own output, so the id does not rest on that.
        let id = if cause.component == Component::App { "bad-version".into() } else { cause.id.clone() };
        let revert = streak.work.job().zip(good).filter(|_| !is_replaced && self.extent().ongoing);
        let action = match revert {
            Some((job, good)) => {
                let is_named = self.best_cause().is_some_and(|cause| !cause.is_only_exit());
                let is_vague = own.action.contains(if is_named { "nomad job revert" } else { "nomad " });
                let first = if is_vague { "Fix the new version" } else { &own.action };
                format!(
                    "{}. To go back to v{good}: nomad job revert {} {good}",
                    first.trim_end_matches('.'),
                    job_arguments(job)
                )
            }
            None => own.action,
        };
        Verdict {
            what: format!("{} is probably broken: {}", work_label(streak), fails(streak)),
            cause: Some(RootCause { id, job_version: Some(version), ..cause }),
            compared: vec![failed + &good.map_or_else(|| ".".into(), |good| format!(". v{good} ran well."))],
            action,
            ..Verdict::default()
        }
    }
}
