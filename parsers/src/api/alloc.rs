//! Allocations, their list entries, and the task states inside them.

use std::hash::BuildHasher;
use std::num::NonZero;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::job::Lifecycle;
use super::lenient::{Int, Members, Raw, Str, Written, or_default};
use super::seen::Key;
use super::{Reading, quick};
use crate::facts::{
    AllocShape, AllocSnapshot, AllocState, Channel, ClientStatus, DesiredStatus, EventDetails, EventKind, Fact,
    KnownEvent, Placement, Role, TaskEvent, TaskPhase, TaskState, Text, Transition,
};
use crate::time::Nanos;

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
pub(super) struct Allocation<'a> {
    #[serde(rename = "ID")]
    id: Str<'a>,
    namespace: Str<'a>,
    name: Str<'a>,
    #[serde(rename = "JobID")]
    job_id: Str<'a>,
    job: Option<Raw<'a>>,
    job_version: Int,
    task_group: Str<'a>,
    #[serde(rename = "NodeID")]
    node_id: Str<'a>,
    node_name: Str<'a>,
    #[serde(rename = "EvalID")]
    eval_id: Str<'a>,
    #[serde(rename = "FollowupEvalID")]
    followup_eval_id: Str<'a>,
    client_status: Str<'a>,
    client_description: Str<'a>,
    desired_status: Str<'a>,
    desired_description: Str<'a>,
    #[serde(deserialize_with = "or_default")]
    desired_transition: DesiredTransition,
    #[serde(rename = "DeploymentID")]
    deployment_id: Str<'a>,
    deployment_status: Option<Raw<'a>>,
    previous_allocation: Str<'a>,
    next_allocation: Str<'a>,
    #[serde(deserialize_with = "or_default")]
    reschedule_tracker: RescheduleTracker,
    #[serde(deserialize_with = "or_default")]
    alloc_states: Vec<StateChange<'a>>,
    #[serde(deserialize_with = "or_default")]
    allocated_resources: AllocatedResources<'a>,
    task_states: Members<'a, Option<StoredTask<'a>>>,
    create_index: Int,
    modify_index: Int,
    alloc_modify_index: Int,
    create_time: Int,
    modify_time: Int,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct DesiredTransition {
    migrate: Option<bool>,
    reschedule: Option<bool>,
    force_reschedule: Option<bool>,
    no_shutdown_delay: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct Health<'a> {
    healthy: Option<bool>,
    timestamp: Str<'a>,
    canary: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct RescheduleTracker {
    events: Option<Vec<IgnoredAny>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct StateChange<'a> {
    value: Str<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct AllocatedResources<'a> {
    task_lifecycles: Members<'a, Option<Lifecycle<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
pub(super) struct StoredTask<'a> {
    state: Str<'a>,
    failed: Option<bool>,
    restarts: Int,
    started_at: Str<'a>,
    finished_at: Str<'a>,
    last_restart: Str<'a>,
    #[serde(deserialize_with = "or_default")]
    events: Vec<Written<'a, EventHead<'a>>>,
}

/// What tells whether an event is new. Most have been read before, and the rest of those is passed over.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct EventHead<'a> {
    #[serde(rename = "Type")]
    kind: Str<'a>,
    time: Int,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
pub(super) struct StoredEvent<'a> {
    #[serde(rename = "Type")]
    kind: Str<'a>,
    time: Int,
    display_message: Str<'a>,
    message: Str<'a>,

    details: Option<Raw<'a>>,
    fails_task: Option<bool>,
    exit_code: Int,
    signal: Int,
    start_delay: Int,
    kill_timeout: Int,
    restart_reason: Str<'a>,
}

/// An entry of `nomad operator client-state`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", bound(deserialize = "'de: 'a"))]
pub(super) struct ClientState<'a> {
    alloc: Allocation<'a>,
    #[serde(default)]
    deploy_status: Option<Raw<'a>>,
    tasks: Members<'a, ClientTask<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct ClientTask<'a> {
    remote_state: Option<StoredTask<'a>>,
}

/// The signals that have the same number on every Unix.
fn signal_number(name: &str) -> Option<u8> {
    let known = [("SIGHUP", 1), ("SIGINT", 2), ("SIGQUIT", 3), ("SIGKILL", 9), ("SIGTERM", 15)];
    known.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, number)| *number)
}

impl<'a> Reading<'_, 'a> {
    pub(super) fn allocation(&mut self, mut alloc: Allocation<'a>) {
        let id = self.text(&alloc.id);
        let modified = alloc.modify_time.time();
        let mut tasks = Vec::with_capacity(alloc.task_states.0.len());
        for (name, task) in std::mem::take(&mut alloc.task_states).sorted().0 {
            let Some(task) = task else { continue };
            let role = alloc
                .allocated_resources
                .task_lifecycles
                .get(&name)
                .and_then(|lifecycle| Lifecycle::role(lifecycle.as_ref()));
            let state = self.task_state(&name, &task, role);
            self.task_events(id.as_ref(), Some(&state.name), &task.events, modified.map(|time| time.nanos));
            tasks.push(state);
        }
        let Some(id) = id.filter(|_| !self.document.truncated) else { return };
        let job = alloc.job.and_then(|job| self.embedded_job(job));
        let health: Health<'a> =
            alloc.deployment_status.and_then(|status| quick::from_str(status.get()).ok()).unwrap_or_default();
        let health_cite = alloc.deployment_status.filter(|_| health.healthy.is_some()).map(|status| {
            let whole = self.document.on_one_line(status.get()) || health.timestamp.is_empty();
            self.cite(if whole { status.get() } else { &health.timestamp })
        });
        let desired_status = DesiredStatus::parse(&alloc.desired_status);
        let transition = &alloc.desired_transition;
        let state = AllocState {
            client_status: ClientStatus::parse(&alloc.client_status),
            client_description: self.text(&alloc.client_description),
            desired_status,
            desired_description: self.text(&alloc.desired_description),
            job_version: job.map(|job| job.version).or(alloc.job_version.get()),
            job_create_index: job.map(|job| job.create_index),
            plan_index: alloc.alloc_modify_index.index(),
            eval_id: self.text(&alloc.eval_id),
            deployment_id: self.text(&alloc.deployment_id),
            healthy: health.healthy,
            health_time: health.timestamp.time().filter(|_| health.healthy.is_some()),
            canary: health.canary == Some(true),
            transition: Transition {
                migrate: transition.migrate == Some(true),
                reschedule: transition.reschedule == Some(true),
                force_reschedule: transition.force_reschedule == Some(true),
                no_shutdown_delay: transition.no_shutdown_delay == Some(true),
            },
            previous: self.text(&alloc.previous_allocation),
            next: self.text(&alloc.next_allocation),
            followup_eval: self.text(&alloc.followup_eval_id),
            reschedules: alloc.reschedule_tracker.events.as_ref().map_or(0, |events| events.len() as u32),
            was_disconnected: alloc.alloc_states.iter().any(|change| &*change.value == "unknown"),
        };
        let snapshot = AllocSnapshot {
            placement: self.placement(&id, &alloc),
            id,
            shape: match (alloc.job_version.0, alloc.alloc_modify_index.0) {
                (Some(_), _) => AllocShape::Stub,
                (None, Some(_)) => AllocShape::Full,
                // Someone picked fields out of it.
                (None, None) => AllocShape::Row,
            },
            index: alloc.modify_index.index(),
            unchanged_until: None,
            state,
            health_cite,
            desired_cite: desired_status
                .filter(|status| *status != DesiredStatus::Run)
                .map(|_| self.cite(&alloc.desired_status)),
            tasks: tasks.into(),
        };
        let cite = self.cite(alloc.client_status.set().unwrap_or(&alloc.id));
        self.out.observe_at(cite, modified, Fact::Alloc(Box::new(snapshot)));
    }

    fn placement(&mut self, id: &Text, alloc: &Allocation<'a>) -> Arc<Placement> {
        let written =
            [&alloc.namespace, &alloc.job_id, &alloc.task_group, &alloc.name, &alloc.node_id, &alloc.node_name];
        let (create_index, created) = (alloc.create_index.index(), alloc.create_time.time());
        let is_same = |known: &Placement| {
            let names = [&known.namespace, &known.job, &known.group, &known.name, &known.node_id, &known.node_name];
            (known.create_index, known.created) == (create_index, created)
                && names.map(Option::as_deref) == written.map(Str::set)
        };
        self.out.placement(id, is_same).unwrap_or_else(|| {
            let [namespace, job, group, name, node_id, node_name] = written.map(|text| self.text(text));
            self.out.keep_placement(
                id,
                Placement { namespace, job, group, name, node_id, node_name, create_index, created },
            )
        })
    }

    /// The client's copy of the allocation is the server's last word; its own task states and health are newer.
    pub(super) fn client_state(&mut self, state: ClientState<'a>) {
        let task_states = Members(state.tasks.0.into_iter().map(|(name, task)| (name, task.remote_state)).collect());
        let deployment_status = state.deploy_status.or(state.alloc.deployment_status);
        self.allocation(Allocation {
            task_states,
            deployment_status,
            modify_time: Int(None),
            client_status: Str::default(),
            ..state.alloc
        });
    }

    pub(super) fn unnamed_task(&mut self, task: StoredTask<'a>) {
        self.task_events(None, None, &task.events, None);
    }

    pub(super) fn unnamed_event(&mut self, event: StoredEvent<'a>) {
        if !event.kind.is_empty() {
            self.task_event(None, None, &event, None);
        }
    }

    fn task_state(&mut self, name: &str, task: &StoredTask<'a>, role: Option<Role>) -> TaskState {
        TaskState {
            name: self.out.text(name),
            cite: self.cite(task.state.set().unwrap_or(name)),
            phase: TaskPhase::parse(&task.state),
            role,
            failed: Some(task.failed == Some(true)),
            restarts: task.restarts.get(),
            started_at: task.started_at.time(),
            finished_at: task.finished_at.time(),
            last_restart: task.last_restart.time(),
        }
    }

    /// Observes those that are new.
    fn task_events(
        &mut self,
        alloc: Option<&Text>,
        task: Option<&Text>,
        events: &[Written<'a, EventHead<'a>>],
        reported: Option<Nanos>,
    ) {
        let (owner, line) = (FxBuildHasher.hash_one((alloc, task)), self.first_line());
        for Written(EventHead { kind, time }, text) in events.iter().filter(|event| !event.0.kind.is_empty()) {
            // A copy of another length may be damaged, which must show whether or not a sound one came before.
            let key = Key::of((owner, &**kind, text.get().len()), time.time().map_or(0, |time| time.nanos));
            if self.seen.has(key, line) {
                continue;
            }
            let read = self.read_skimmed(*text, |reading, text| {
                quick::from_str(text).map(|event| reading.task_event(alloc, task, &event, reported))
            });
            if read.is_some() {
                self.seen.add(key, line);
            } else {
                let head = StoredEvent { kind: kind.clone(), time: *time, ..StoredEvent::default() };
                self.task_event(alloc, task, &head, reported);
            }
        }
    }

    fn task_event(
        &mut self,
        alloc: Option<&Text>,
        task: Option<&Text>,
        event: &StoredEvent<'a>,
        reported: Option<Nanos>,
    ) {
        let kind = EventKind::parse(&event.kind);
        let message = event.display_message.set().unwrap_or(&event.message);
        let mut details = EventDetails { fails_task: event.fails_task, ..EventDetails::from_message(&kind, message) };
        let stated = || -> Members<'_, Str<'_>> {
            event.details.and_then(|details| quick::from_str(details.get()).ok()).unwrap_or_default()
        };
        if kind == KnownEvent::Terminated {
            details.exit_code = event.exit_code.0.or(details.exit_code);
            details.signal = event.signal.get().filter(|signal| *signal != 0).or(details.signal);
            details.oom_killed = stated().get("oom_killed").and_then(|flag| flag.parse().ok()).or(details.oom_killed);
        } else if kind == KnownEvent::Signaling {
            details.signal = stated().get("signal").and_then(|name| signal_number(name));
        } else if kind == KnownEvent::Restarting {
            details.duration = event.start_delay.duration().or(details.duration);
            details.restart_reason = event.start_delay.0.map(|_| self.out.text(&event.restart_reason));
        } else if kind == KnownEvent::Killing {
            details.duration = event.kill_timeout.duration().filter(|timeout| *timeout > 0).or(details.duration);
        }
        let (cite, time) = (self.document.cite_event(&event.kind), event.time.time());
        let event = TaskEvent {
            alloc: alloc.cloned(),
            task: task.cloned(),
            kind,
            message: self.out.text(message),
            channel: Channel::Stored,
            details: self.out.details(details),
            reported: reported.and_then(NonZero::new),
        };
        self.out.observe_at(cite, time, Fact::TaskEvent(Box::new(event)));
    }
}
