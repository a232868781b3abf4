mod spells;

use nforensics_parsers::facts::{ClientStatus, DeploymentStatus, EvalSnapshot, JobKind, PlacementFailure, Text};
use nforensics_parsers::time::{MINUTE, Nanos, format_duration};
use rustc_hash::FxHashSet;

use super::standing::{
    EVALS, evals_of, group_sets, has_status, is_stopped, is_triggered_by, job_arguments, judge_jobs, kind_of,
    was_drained,
};
use super::waiting::Watch;
use crate::history::{Alloc, Deployment, History, Job, Seen};
use crate::model::Severity;
use crate::rules::shared::is_live;
use crate::rules::{Answer, Finding, Limit, Outcomes, Page, Rule, Subject, Threshold};
use crate::words::{count, list};
use nforensics_parsers::facts::launcher_id;
use spells::{Spell, failure_of};

static WAIT: Threshold = Threshold {
    name: "wait",
    default: Limit::Duration(MINUTE),
    meaning: "How long allocations may wait for a node before it is an error, or a warning once it is over",
};

pub(super) static RULE: Rule = Rule {
    id: "placement-blocked",
    page: Page(include_str!("page.md")),
    thresholds: &[&WAIT],
    caused_by: &["node-heartbeat-missed"],
    check,
};

struct Scene<'h> {
    history: &'h History<'h>,
    watch: Watch<'h>,
    wait: Nanos,
    /// The jobs, or their launchers, that have had an allocation.
    served: FxHashSet<(Option<&'h str>, &'h str)>,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let served =
        history.jobs.iter().filter(|job| !job.allocs.is_empty()).map(|job| (job.namespace, launcher_id(job.id)));
    let scene = Scene { history, watch: Watch::new(history), wait: out.duration(&WAIT), served: served.collect() };
    judge_jobs(history, out, EVALS, |job| vec![scene.judge(job)]);
}

impl<'h> Scene<'h> {
    fn judge(&self, job: &'h Job<'h>) -> Answer<'h> {
        let history = self.history;
        let is_system = matches!(kind_of(history, job), Some(JobKind::System | JobKind::Sysbatch));
        let is_real =
            |failures: &[PlacementFailure]| failures.iter().any(|failure| !is_system || !failure.exhausted.is_empty());
        let stopped = is_stopped(history, job);
        let spells = spells::of_job(history, job);
        let mut real = spells.iter().rev().filter(|spell| is_real(&spell.failure.placement_failures));
        if let Some(finding) = real.find_map(|spell| self.judge_spell(job, spell, stopped)) {
            return Ok(Some(finding));
        }
        let state = job.states.last();
        let has_dated_evals = evals_of(history, job).any(|eval| eval.latest().index.is_some());
        // `nomad job status` prints its section only while an evaluation is blocked, but on some releases that can be
        // one of a job with a longer id.
        if let Some(state) = state
            .filter(|state| is_real(&state.placement_failures) && !has_dated_evals && !stopped && !has_none_queued(job))
        {
            return Ok(Some(self.describe(job, *state, &state.value.placement_failures, Severity::Warning, "")));
        }
        let last_failure = evals_of(history, job).next_back().and_then(failure_of);
        if let Some(failure) = last_failure.filter(|failure| is_real(&failure.placement_failures) && !stopped)
            && spells.is_empty()
            && !self.was_placed_later(job, failure)
        {
            let finding = self.describe(job, failure, &failure.value.placement_failures, Severity::Warning, "");
            return Ok(Some(finding.doubt("the evidence does not show whether they were placed later")));
        }
        if let Some(finding) = is_system.then(|| self.spurious_failure(job)).flatten() {
            return Ok(Some(finding));
        }
        let is_unexplained =
            |eval: &Seen<'h, EvalSnapshot>| has_status(eval, "blocked") && is_triggered_by(eval, "queued-allocs");
        let lacks_reason = spells.is_empty() && evals_of(history, job).any(|eval| is_unexplained(&eval.latest()));
        let is_shown = has_dated_evals || has_none_queued(job) || state.is_some_and(|state| state.launcher);
        if stopped || is_shown && !lacks_reason { Ok(None) } else { Err(EVALS) }
    }

    fn judge_spell(&self, job: &'h Job<'h>, spell: &Spell<'h>, stopped: bool) -> Option<Finding<'h>> {
        let failures = &spell.failure.value.placement_failures;
        let describe = |severity, length: &str| self.describe(job, spell.failure, failures, severity, length);
        let finding = match spell.end {
            Some(end) => {
                let length = end.time?.since(spell.since?).filter(|length| length.at_least >= self.wait)?;
                describe(Severity::Warning, &format!(" for {}", format_duration(length.nanos)))
                    .lasting_until(end.time)
                    .impact("The wait is over, but the job ran short for that long.")
                    .record(end.time, [end.source], "the wait ends")
            }
            None if stopped => return None,
            None => {
                let finding = match self.watch.at_least(self.wait, spell.since, &spell.blocked.revisions) {
                    Ok(wait) => describe(Severity::Error, &format!(" for {} so far", format_duration(wait.length)))
                        .doubt(wait.doubt),
                    Err(_) => describe(Severity::Warning, ""),
                };
                let blocked = spell.blocked.latest();
                finding.record(blocked.time, [blocked.source], "the evaluation waits for the cluster to change")
            }
        };
        let subject = Subject { deployment_id: self.held_up(job, spell).map(|held| held.id), ..finding.subject };
        Some(Finding { subject, ..finding }.on_servers(self.history, spell.since))
    }

    /// The deployment that could not place its allocations during a spell.
    fn held_up(&self, job: &Job<'_>, spell: &Spell<'h>) -> Option<&'h Deployment<'h>> {
        let ended = spell.end.and_then(|end| end.index).unwrap_or(u64::MAX);
        let mut deployments = job.deployments.iter().rev().map(|at| &self.history.deployments[*at]);
        deployments.find(|deployment| deployment.create_index <= Some(ended)).filter(|deployment| {
            let latest = deployment.latest();
            let had_ended = latest.status.is_terminal() && latest.index < spell.blocked.latest().create_index;
            let outlasted_it = spell.end.is_some() && !(latest.status.is_terminal() && latest.index <= Some(ended));
            latest.status != DeploymentStatus::Successful && !had_ended && !outlasted_it
        })
    }

    fn was_placed_later(&self, job: &Job<'_>, failure: Seen<'h, EvalSnapshot>) -> bool {
        let is_later = |alloc: &Alloc<'_>| match alloc.create_index.zip(failure.index) {
            Some((created, failed)) => created > failed,
            None => alloc.latest().is_some(),
        };
        has_none_queued(job) || self.history.allocs_at(&job.allocs).any(is_later)
    }

    fn describe<T>(
        &self,
        job: &'h Job<'h>,
        record: Seen<'h, T>,
        failures: &'h [PlacementFailure],
        severity: Severity,
        length: &str,
    ) -> Finding<'h> {
        let groups = list(failures.iter().map(|failure| &*failure.group), 3);
        let queued = |failure: &PlacementFailure| {
            let queued = job.states.last()?.queued.iter().find(|(group, _)| *group == failure.group);
            queued.map(|(_, waiting)| *waiting).filter(|waiting| *waiting > 0)
        };
        let unplaced: u64 =
            failures.iter().map(|failure| u64::from(failure.unplaced.or_else(|| queued(failure)).unwrap_or(1))).sum();
        let (why, remedy) = failures.first().map(obstacle).unwrap_or_default();
        let is_queue = job.kind().is_some_and(JobKind::runs_to_completion)
            && failures.iter().all(|failure| !failure.exhausted.is_empty())
            && self.served.contains(&(job.namespace, launcher_id(job.id)));
        let is_silent = |failure: &PlacementFailure| {
            failure.nodes_evaluated > Some(0) && failure.filtered.is_empty() && failure.exhausted.is_empty()
        };
        let has_static_port = |failure: &PlacementFailure| {
            job.newest_spec().is_some_and(|spec| group_sets(&spec, &failure.group, ".ReservedPorts["))
        };
        let awaits_successor = |alloc: &&Alloc<'_>| {
            alloc.replaced_by.is_none()
                && (was_drained(alloc)
                    || matches!(alloc.client_status(), Some(ClientStatus::Failed | ClientStatus::Lost)))
                && failures.iter().any(|failure| alloc.group == Some(&failure.group))
        };
        let (group, noun) = if let [only] = failures { (Some(&*only.group), "group") } else { (None, "groups") };
        let message = format!("{} of {noun} {groups} found no node{length}: {why}", count(unplaced, "allocation"));
        let finding = Finding::new(
            if is_queue { Severity::Info } else { severity },
            Subject { group, ..Subject::job(job) },
            message,
        )
        .on_servers(self.history, record.time)
        .lasting_until(None)
        .impact(if is_queue {
            "Other allocations of this batch work have had their turn, so it may be queueing as intended."
        } else {
            "The job runs short until a node fits. Nomad keeps waiting, and logs nothing."
        })
        .advice(format!("{remedy}; see what waits: nomad job status {}", job_arguments(job.namespace, job.id)))
        .cause(why)
        .sign(
            "static_port_without_reason",
            failures.iter().any(|failure| is_silent(failure) && has_static_port(failure)),
        )
        .concerning(self.history.allocs_at(&job.allocs).filter(awaits_successor));
        failures.iter().take(5).fold(finding, |finding, failure| {
            finding.record(
                record.time,
                [record.at(&failure.cite)],
                format!("{}: {}", failure.group, obstacle(failure).0),
            )
        })
    }

    /// A system job that was submitted again and reported a failure, although it runs wherever it may.
    fn spurious_failure(&self, job: &'h Job<'h>) -> Option<Finding<'h>> {
        let mut submissions =
            evals_of(self.history, job).filter(|eval| is_triggered_by(&eval.latest(), "job-register"));
        let eval = failure_of(submissions.next_back()?)?;
        let failure = eval.value.placement_failures.first().filter(|failure| !failure.filtered.is_empty())?;
        let running = self.history.allocs_at(&job.allocs).find(|alloc| {
            alloc.group == Some(&failure.group) && is_live(alloc) && alloc.create_index < eval.create_index
        })?;
        let message = "a submission reported a failed placement, although the group runs on the nodes that it may use";
        let finding = Finding::new(Severity::Info, Subject { group: running.group, ..Subject::job(job) }, message)
            .on_servers(self.history, eval.time)
            .impact("Nothing is missing, but `nomad job run` exits with 2, which can fail a pipeline.")
            .advice("ignore the report, or upgrade the servers")
            .sign("system_job_runs", true)
            .record(eval.time, [eval.at(&failure.cite)], obstacle(failure).0)
            .record(
                None,
                running.latest().map(|latest| latest.source),
                format!("{} keeps running", running.short_id()),
            );
        Some(finding)
    }
}

fn has_none_queued(job: &Job<'_>) -> bool {
    job.states
        .last()
        .is_some_and(|state| !state.queued.is_empty() && state.queued.iter().all(|(_, waiting)| *waiting == 0))
}

/// What ruled out most nodes, and what helps. A node that ran out of something had passed every constraint.
fn obstacle(failure: &PlacementFailure) -> (String, &'static str) {
    let most = |reasons: &[(Text, u32)]| reasons.iter().max_by_key(|(_, nodes)| *nodes).cloned();
    match (most(&failure.exhausted), most(&failure.filtered)) {
        (Some((quota, 0)), _) => (format!("a limit is reached ({quota})"), "raise the quota, or ask for less"),
        (Some((port, nodes)), _) if port.contains("port collision") => (
            format!("a port is taken on {} ({port})", count(nodes, "node")),
            "free the port, add a node or use a dynamic port",
        ),
        (Some((resource, nodes)), _) => {
            (format!("not enough {resource} on {}", count(nodes, "node")), "ask for less, or add capacity")
        }
        (None, Some((constraint, nodes))) => (
            format!("a constraint rules out {} ({constraint})", count(nodes, "node")),
            "relax the constraint, or add a node that meets it",
        ),
        _ if failure.nodes_evaluated == Some(0) => (
            "no node of its datacenters and pool is ready and eligible".into(),
            "check the job's datacenters and node pool, and add a node or make one eligible",
        ),
        _ => ("Nomad gives no reason".into(), "look for a static port that another job holds"),
    }
}
