//! Why the servers stopped an allocation. Nomad's own description only narrows it down.

use nforensics_parsers::facts::{AllocSnapshot, ClientStatus, DeploymentStatus, DesiredStatus, KnownEvent, Role};
use nforensics_parsers::time::{MINUTE, SECOND, Time};

use super::{Answer, RECORDING, migration, node_of, precedes, quoting, timed};
use crate::history::{Alloc, Change, Changed, Deployment, Event, History, Job, Seen, Task};
use crate::model::Reason;
use crate::rules::Need;
use crate::rules::shared::{EVALS, NODES, UPDATED, gist, name_index, near, replacement_of, stop_record, was_drained};
use crate::rules::tasks::progress::{TIME_LIMIT, before};
use crate::words::{list, short_id};

/// The first sign on the client that Nomad ends the allocation, other than because one of its tasks has ended.
pub(super) fn first_request<'h>(alloc: &'h Alloc<'h>) -> Option<(&'h Task<'h>, &'h Event<'h>)> {
    use KnownEvent::*;
    let follows_a_task = |task: &Task<'_>| [SiblingTaskFailed, LeaderTaskDead].iter().any(|kind| task.has(*kind));
    let of_task = |task: &'h Task<'h>| {
        let run = task.last_run().filter(|run| run.restarting.is_none())?;
        let kill = run.find(Killing).filter(|kill| !kill.fails_task())?;
        let earlier = before(&run, kill);
        let had_ended = earlier.iter().any(|it| it.is(Terminated) || it.is(MainTasksDead) || it.fails_task());
        let is_main = task.role.is_none_or(|role| role == Role::Main)
            || !alloc.tasks.iter().any(|it| it.has(Terminated) && it.role == Some(Role::Main));
        (!had_ended && is_main && !follows_a_task(task)).then_some((task, kill))
    };
    alloc.tasks.iter().filter_map(of_task).min_by_key(|(_, kill)| kill.place)
}

/// The time of the very write that stopped it, which only a stream shows.
pub(super) fn exact_time(alloc: &Alloc<'_>) -> Option<Time> {
    alloc.stop_order().filter(|order| order.source.is_streamed())?.time
}

/// An allocation that was told to stop.
pub(super) struct Stop<'h> {
    pub history: &'h History<'h>,
    pub alloc: &'h Alloc<'h>,
    pub job: Option<&'h Job<'h>>,
    /// The servers' order. A log does not show it.
    pub order: Option<Seen<'h, AllocSnapshot>>,
    request: Option<(&'h Task<'h>, &'h Event<'h>)>,
    pub time: Option<Time>,
    /// The order was written no later than at this Raft index.
    index: Option<u64>,
}

pub(super) fn by_loss<'h>(history: &'h History<'h>, alloc: &'h Alloc<'h>) -> Option<Answer<'h>> {
    let (node, stop) = (node_of(alloc), Stop::of(history, alloc));
    let downs = || stop.node_changes().into_iter().filter(|change| change.what == Changed::NodeDown);
    let (answer, time) = if let Some(loss) = history.loss_of(alloc) {
        let answer = Answer::because(Reason::NodeDown, "Lost", loss.time, format!("{node} went down"));
        (answer.line("status", "the servers marked it as lost", loss.source), loss.time)
    } else if alloc.client_status() == Some(ClientStatus::Unknown) && stop.order.is_none() {
        let marked = alloc
            .revisions
            .iter()
            .rev()
            .take_while(|it| it.state.client_status == Some(ClientStatus::Unknown))
            .last()?;
        let summary = format!("Not known to run{}, because {node} is disconnected", timed("since", marked.time));
        (Answer::new(Reason::NodeDown, marked.time, summary).line("status", "unknown", marked.source), marked.time)
    } else {
        // In logs alone: its node missed a heartbeat, and nothing shows that it went on after that.
        let is_in_life = |down: &Change<'_>| precedes(alloc.first_time(), 0, down.time);
        let down = alloc
            .latest()
            .is_none()
            .then(downs)?
            .rfind(|down| is_in_life(down) && !precedes(stop.time, 0, down.time))?;
        let events = || alloc.tasks.iter().flat_map(|task| &task.events);
        let went_on = events()
            .any(|it| it.is(KnownEvent::Reconnected) || it.is(KnownEvent::Started) && precedes(down.time, 0, it.time));
        let had_ended = alloc.tasks.iter().all(|task| {
            task.last_run().is_none_or(|run| {
                precedes(
                    run.end().or(run.events.last().filter(|it| it.fails_task())).and_then(|end| end.time),
                    0,
                    down.time,
                )
            })
        });
        if went_on || had_ended || precedes(down.time, 10 * MINUTE, stop.time) {
            return None;
        }
        let answer = Answer::because(Reason::NodeDown, "Lost", down.time, format!("{node} went down"));
        (answer.likely_if(true).need(Need::AllocJson(alloc)), down.time)
    };
    let down = downs().rfind(|down| !precedes(time, SECOND, down.time));
    Some(down.into_iter().fold(answer, |answer, it| answer.step("node", it.time, "it missed its heartbeat", it.source)))
}

pub(super) fn by_servers<'h>(history: &'h History<'h>, alloc: &'h Alloc<'h>) -> Option<Answer<'h>> {
    let stop = Stop::of(history, alloc);
    let was_removed = alloc.job_was_removed && !alloc.client_status().is_some_and(ClientStatus::is_terminal);
    if stop.order.is_none() && stop.request.is_none() && !was_removed {
        return None;
    }
    // A row of a table has no description.
    let described = alloc.first_with(|state| state.desired_description.is_some()).filter(|_| stop.order.is_some());
    let description = described.and_then(|it| it.value.state.desired_description.as_deref()).unwrap_or_default();
    let answer = (stop.preempted().or_else(|| stop.at_time_limit(description)))
        .or_else(|| match description {
            UPDATED => Some(stop.updated()),
            _ if description.contains("client reconnect") => Some(stop.reconnected()),
            _ if was_drained(alloc) || description.contains("node is tainted") => migration::settle(&stop),
            _ if stop.order.is_none() => (migration::settle(&stop)
                .or_else(|| stop.job_stopped().filter(|_| was_removed)))
            .or_else(|| stop.by_its_client()),
            _ => stop.not_needed(),
        })
        .unwrap_or_else(|| {
            let summary = format!("Stopped{}, but the evidence does not say why", timed("at", stop.time));
            let answer = Answer::new(Reason::Unknown, stop.time, summary);
            match stop.job {
                _ if stop.order.is_none() => answer.need(RECORDING),
                _ if was_drained(alloc) => answer.need(EVALS).need(NODES),
                Some(job) => answer.need(EVALS).need(Need::Job(job.namespace, job.id)),
                None => answer.need(RECORDING),
            }
        });
    let answer = described.into_iter().fold(answer, |answer, seen| {
        let source = seen.value.desired_cite.as_ref().map_or(seen.source, |cite| seen.at(cite));
        answer.line("status", format!("Nomad says \"{}\"", gist(description)), source)
    });
    Some(stop.request.into_iter().fold(answer, |answer, (task, event)| answer.events(task, [event])))
}

impl<'h> Stop<'h> {
    fn of(history: &'h History<'h>, alloc: &'h Alloc<'h>) -> Self {
        let (order, request) = (stop_record(alloc), first_request(alloc));
        // A shutdown delay comes before the kill.
        let delays =
            alloc.tasks.iter().filter_map(|task| task.last_run()?.find(KnownEvent::WaitingForShutdownDelay)?.time);
        let on_client = request.and_then(|(_, kill)| delays.chain(kill.time).min());
        let time = exact_time(alloc).or(on_client).or_else(|| order?.time);
        let job = alloc.job.map(|at| &history.jobs[at]);
        // Old releases stop it again with each later stop of its job, but its replacement keeps its own index.
        let is_successor = |other: &&Alloc<'_>| {
            other.name == alloc.name
                && other.create_index > alloc.create_index
                && near(other.first_time(), time, 2 * SECOND)
        };
        let next = replacement_of(history, alloc).or_else(|| history.allocs_at(&job?.allocs).find(is_successor));
        let next = next.filter(|_| order.is_some() && exact_time(alloc).is_none() && !alloc.was_disconnected());
        let stopped =
            alloc.revisions.iter().filter(|it| it.state.desired_status.is_some_and(|it| it != DesiredStatus::Run));
        let indexes = stopped.filter_map(|it| it.state.plan_index.or(it.index));
        let index = indexes.chain(next.and_then(|next| next.create_index)).min();
        Self { history, alloc, job, order, request, time, index }
    }

    pub fn because(&self, reason: Reason, cause: impl AsRef<str>) -> Answer<'h> {
        Answer::because(reason, "Stopped", self.time, cause)
    }

    /// Whether something happened while the allocation lived. A snapshot's index can be that of a later write, so the
    /// time must fit too.
    pub fn lived_to_see(&self, index: Option<u64>, time: Option<Time>) -> bool {
        let alloc = self.alloc;
        let time = time.or_else(|| self.history.time_at_index(index?));
        let is_after_start = match index.zip(alloc.create_index) {
            Some((index, created)) => index > created,
            None => !precedes(time, 0, alloc.created.or(alloc.first_time())),
        };
        let by_index = index.zip(self.index).map(|(index, stop)| index <= stop);
        let by_time =
            time.zip(self.time).and_then(|(time, stop)| time.since(stop)).map(|gap| gap.at_least <= SECOND / 2);
        is_after_start && by_index.into_iter().chain(by_time).reduce(|a, b| a && b) == Some(true)
    }

    pub fn node_changes(&self) -> Vec<Change<'h>> {
        let mut changes = self.history.node_changes();
        changes.retain(|change| change.node_id.is_some() && change.node_id == self.alloc.node_id);
        changes
    }

    fn preempted(&self) -> Option<Answer<'h>> {
        let by = self.alloc.evicted_by;
        if by.is_none() && self.order?.state.desired_status != Some(DesiredStatus::Evict) {
            return None;
        }
        let other = by.and_then(|id| self.history.alloc(id));
        let by_id = || by.map_or_else(|| "another job".into(), |id| format!("allocation {}", short_id(id)));
        let who = other.and_then(|other| other.job_id).map_or_else(by_id, |job| format!("job {job}"));
        let answer = self.because(Reason::Preempted, format!("{who} preempted it on {}", node_of(self.alloc)));
        Some(other.into_iter().fold(answer, |answer, other| {
            let text = format!("allocation {}, which has a higher priority", other.short_id());
            answer.line("by", text, other.latest().map(|seen| seen.source))
        }))
    }

    fn at_time_limit(&self, description: &str) -> Option<Answer<'h>> {
        (description.contains(TIME_LIMIT) || self.request?.1.message.contains(TIME_LIMIT))
            .then(|| self.because(Reason::Completed, "it reached its max_run_duration"))
    }

    /// The servers still want it, and its group lets a client stop it that has lost them.
    fn by_its_client(&self) -> Option<Answer<'h>> {
        let latest = self.alloc.latest().filter(|latest| latest.state.client_status == Some(ClientStatus::Complete))?;
        let spec = self.alloc.spec().filter(|spec| spec.group.stop_on_client_after.value > Some(0))?;
        let cause = format!("{} lost the servers for longer than stop_on_client_after", node_of(self.alloc));
        let setting = spec.group.stop_on_client_after.cite.as_ref().map(|cite| spec.job.at(cite));
        let answer = self.because(Reason::NodeDown, cause).likely_if(true).line("job", "it sets that limit", setting);
        Some(answer.line("status", "the servers did not stop it", latest.source))
    }

    fn reconnected(&self) -> Answer<'h> {
        let cause = "a node had been disconnected, and Nomad kept only one of the two copies when it came back";
        self.because(Reason::NodeDown, cause)
    }

    /// The changes of its job that it did not take up in place, oldest first.
    fn job_changes(&self) -> Vec<Change<'h>> {
        let Some((at, job)) = self.alloc.job.zip(self.job) else { return Vec::new() };
        let created = self.alloc.revisions.iter().find_map(|revision| revision.state.job_create_index);
        let own = self.alloc.job_version.and_then(|version| job.version(version, created)?.stored);
        let own = own.filter(|own| self.alloc.create_index.is_none_or(|placed| own.create_index < placed));
        let mut changes = self.history.changes_of_job(at);
        changes.retain(|change| {
            let is_taken_up = matches!(change.what, Changed::JobVersion { version, .. } if Some(version) <= self.alloc.job_version)
                || change.index.zip(own).is_some_and(|(index, own)| index <= own.spec_index);
            !is_taken_up && self.lived_to_see(change.index, change.time)
        });
        changes
    }

    /// A stop, a scaling, a failed canary and a promoted one all read `not needed due to job update`.
    fn not_needed(&self) -> Option<Answer<'h>> {
        let (alloc, changes) = (self.alloc, self.job_changes());
        let concerns_it = |change: &&Change<'h>| match change.what {
            Changed::Scale { group, from, to, .. } => {
                let is_too_many = from.is_none_or(|from| to < from) || name_index(alloc) >= Some(to);
                Some(group) == alloc.group && is_too_many
            }
            _ => true,
        };
        let is_twin = || {
            let original = alloc.replaces.and_then(|id| self.history.alloc(id));
            alloc.was_disconnected() || original.is_some_and(Alloc::was_disconnected)
        };
        let last = changes.iter().rfind(concerns_it);
        let is_known =
            |change: &&Change<'h>| !matches!(&change.what, Changed::JobVersion { fields, .. } if fields.is_empty());
        (self.failed_canary().or_else(|| self.job_stopped()))
            .or_else(|| last.filter(is_known).and_then(|change| self.changed(change)))
            .or_else(|| self.by_trigger(last))
            .or_else(|| is_twin().then(|| self.reconnected().likely_if(true)))
            .or_else(|| self.by_job_status())
    }

    fn job_stopped(&self) -> Option<Answer<'h>> {
        let stop = match self.order.is_some() || self.request.is_some() {
            true => self.job_changes().into_iter().find(|change| change.what == Changed::JobStop),
            // A purge deletes it without a word.
            false => self
                .history
                .changes_of_job(self.alloc.job?)
                .into_iter()
                .find(|change| change.what == Changed::JobStop && change.index > self.alloc.last_index()),
        }?;
        let answer = Answer::because(Reason::JobStop, "Stopped", self.time.or(stop.time), "its job was stopped");
        Some(answer.step("asked", stop.time, "nomad job stop", stop.source))
    }

    fn changed(&self, change: &Change<'h>) -> Option<Answer<'h>> {
        let answer = match &change.what {
            Changed::Scale { group, from, to, message } => {
                self.because(Reason::JobScale, scaled(group, *from, *to) + &quoting(*message))
            }
            Changed::JobVersion { version, fields, reverts_to } => {
                if let Some(deployment) = self.reverted_by(*version) {
                    return Some(self.deployment_failed(deployment, " and was reverted"));
                }
                let mut fields = self.job?.short_fields(fields);
                // What a task runs matters most, and a long list is cut.
                fields.sort_by_key(|field| !field.contains("Config.") && !field.contains("Env."));
                let what = match reverts_to {
                    Some(old) => format!("v{version} reverted the job to v{old}"),
                    None if fields.is_empty() => format!("v{version} of the job replaced it"),
                    None => format!("v{version} of the job changed {}", list(fields, 6)),
                };
                self.because(Reason::JobUpdate, what)
            }
            _ => return None,
        };
        let what = if answer.reason == Reason::JobScale { "the count changed" } else { "the version was submitted" };
        Some(answer.step("asked", change.time, what, change.source))
    }

    /// Where the job's versions are missing, the last evaluation that a user caused tells the kind of change.
    fn by_trigger(&self, version: Option<&Change<'h>>) -> Option<Answer<'h>> {
        let job = self.job?;
        let evals = ["job-scaling", "job-register"].into_iter().flat_map(|it| self.history.evals_triggered_by(job, it));
        let evals = evals.filter(|eval| self.lived_to_see(eval.create_index, eval.created));
        let is_newer =
            |other: &Alloc<'_>| other.job_version > self.alloc.job_version && self.alloc.job_version.is_some();
        // A canary takes the name of the allocation that it is to replace.
        let successor = self.history.allocs_at(&job.allocs).find(|other| {
            other.name.is_some()
                && other.name == self.alloc.name
                && is_newer(other)
                && self.lived_to_see(other.create_index, other.created)
        });
        match (evals.max_by_key(|eval| eval.create_index), successor) {
            (Some(eval), _) if eval.triggered_by.as_deref() == Some("job-scaling") => {
                let answer = self.because(Reason::JobScale, "its job was scaled down");
                Some(answer.step("asked", eval.created, "an evaluation for job-scaling", eval.source))
            }
            (Some(_), _) if let Some(version) = version => {
                self.changed(version).map(|answer| answer.likely_if(successor.is_none()))
            }
            (_, Some(successor)) => Some(self.updated_to(successor.job_version)),
            _ => None,
        }
    }

    /// CLI text shows that the job is stopped, and not since when. What outlives a scaling gets a newer version.
    fn by_job_status(&self) -> Option<Answer<'h>> {
        let (job, version) = (self.job?, self.alloc.job_version?);
        self.time?;
        let state = job.states.last().filter(|state| state.stop == Some(true) && job.evals.is_empty())?;
        let outlived_it = |other: &Alloc<'_>| {
            other.job_version > Some(version)
                || precedes(self.time, 2 * SECOND, first_request(other).and_then(|(_, kill)| kill.time))
        };
        let is_last = self.alloc.replaced_by.is_none()
            && !self.history.allocs_at(&job.allocs).any(outlived_it)
            && state.version.is_none_or(|newest| newest == version + 1);
        let answer = self.because(Reason::JobStop, "its job was stopped").likely_if(true);
        is_last.then(|| answer.line("job", "it is stopped", state.source).need(EVALS))
    }

    fn updated(&self) -> Answer<'h> {
        let next = replacement_of(self.history, self.alloc);
        let placed_as = next.and_then(|next| next.revisions.iter().filter_map(|it| it.state.job_version).min());
        let could_place_it = |change: &Change<'_>| matches!(change.what, Changed::JobVersion { version, .. } if placed_as.is_none_or(|placed| version <= placed));
        let last = self.job_changes().into_iter().rfind(could_place_it);
        last.and_then(|change| self.changed(&change)).unwrap_or_else(|| self.updated_to(placed_as))
    }

    /// The version itself is not in the evidence.
    fn updated_to(&self, version: Option<u64>) -> Answer<'h> {
        if let Some(deployment) =
            version.or(self.alloc.job_version.map(|own| own + 1)).and_then(|it| self.reverted_by(it))
        {
            return self.deployment_failed(deployment, " and was reverted");
        }
        let name = version.map_or_else(|| "a new version".into(), |version| format!("v{version}"));
        let answer = self.because(Reason::JobUpdate, format!("{name} of the job replaced it"));
        self.job.into_iter().fold(answer, |answer, job| answer.need(Need::Job(job.namespace, job.id)))
    }

    fn failed_deployments(&self) -> impl Iterator<Item = &'h Deployment<'h>> {
        let all = self.job.into_iter().flat_map(|job| &job.deployments).map(|at| &self.history.deployments[*at]);
        all.filter(|deployment| deployment.status() == DeploymentStatus::Failed)
    }

    /// The failed deployment for which Nomad itself submitted that version.
    fn reverted_by(&self, version: u64) -> Option<&'h Deployment<'h>> {
        self.failed_deployments()
            .filter(|deployment| {
                let is_of_its_life =
                    deployment.latest().index.is_none_or(|ended| Some(ended) > self.alloc.create_index);
                deployment.job_version.map(|failed| failed + 1) == Some(version)
                    && deployment.latest().description.contains("- rolling back")
                    && is_of_its_life
            })
            .last()
    }

    fn failed_canary(&self) -> Option<Answer<'h>> {
        let alloc = self.alloc;
        let deployment = self.failed_deployments().find(|deployment| Some(deployment.id) == alloc.deployment_id)?;
        let ending = deployment.ending()?;
        let group = ending.value.groups.iter().find(|group| Some(&*group.name) == alloc.group)?;
        let was_in_time = ending.index.is_none() || self.lived_to_see(ending.index, ending.time);
        (group.desired_canaries > 0 && !group.promoted && was_in_time)
            .then(|| self.deployment_failed(deployment, ", and it was a canary"))
    }

    fn deployment_failed(&self, deployment: &Deployment<'h>, and: &str) -> Answer<'h> {
        let cause = format!("{} failed{and}", deployment_name(deployment));
        let ending = deployment.ending().unwrap_or_else(|| deployment.latest());
        self.because(Reason::DeploymentFailed, cause).step("before", ending.time, &*ending.description, ending.source)
    }
}

pub(super) fn deployment_name(deployment: &Deployment<'_>) -> String {
    let by_id = || format!("deployment {}", deployment.short_id());
    deployment.job_version.map_or_else(by_id, |version| format!("the deployment of v{version}"))
}

pub(super) fn scaled(group: &str, from: Option<u32>, to: u32) -> String {
    format!("group {group} was scaled{} to {to}", from.map_or_else(String::new, |from| format!(" from {from}")))
}
