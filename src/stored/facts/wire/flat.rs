//! The facts that share or pack their parts in memory, laid out flat as they are stored.

use std::num::NonZero;

use nforensics_parsers::facts::{self, AllocShape, AllocState, Channel, EventKind, Placement, TaskState, Text};
use nforensics_parsers::time::{Nanos, Time};

use super::{Loaded, Loader, Wire, facts as stored, values};

pub(super) struct Cite {
    pub line: u64,
    pub column: u32,
    pub excerpt: Text,
}

impl Wire<facts::Cite> for values::Cite {
    fn store(cite: &facts::Cite) -> Self {
        Wire::store(&Cite { line: cite.line, column: cite.column(), excerpt: cite.excerpt() })
    }

    fn load(self, loader: &mut Loader<'_>) -> Loaded<facts::Cite> {
        Wire::load(self, loader).map(|Cite { line, column, excerpt }| facts::Cite::new(line, column, excerpt))
    }
}

pub(super) struct TaskEvent {
    pub alloc: Option<Text>,
    pub task: Option<Text>,
    pub kind: EventKind,
    pub message: Text,
    pub channel: Channel,
    pub details: EventDetails,
}

pub(super) struct EventDetails {
    pub exit_code: Option<i64>,
    pub signal: Option<u8>,
    pub oom_killed: Option<bool>,
    pub fails_task: Option<bool>,
    pub duration: Option<Nanos>,
    pub restart_reason: Option<Text>,
    pub reported: Option<Nanos>,
}

impl Wire<facts::TaskEvent> for stored::TaskEvent {
    fn store(event: &facts::TaskEvent) -> Self {
        let facts::TaskEvent { alloc, task, kind, message, channel, details, reported } = event.clone();
        let facts::EventDetails { exit_code, signal, oom_killed, fails_task, duration, restart_reason } =
            (*details).clone();
        let reported = reported.map(NonZero::get);
        let details = EventDetails { exit_code, signal, oom_killed, fails_task, duration, restart_reason, reported };
        Wire::store(&TaskEvent { alloc, task, kind, message, channel, details })
    }

    fn load(self, loader: &mut Loader<'_>) -> Loaded<facts::TaskEvent> {
        let TaskEvent { alloc, task, kind, message, channel, details } = Wire::load(self, loader)?;
        let EventDetails { exit_code, signal, oom_killed, fails_task, duration, restart_reason, reported } = details;
        let details =
            loader.details(facts::EventDetails { exit_code, signal, oom_killed, fails_task, duration, restart_reason });
        Ok(facts::TaskEvent { alloc, task, kind, message, channel, details, reported: reported.and_then(NonZero::new) })
    }
}

pub(super) struct AllocSnapshot {
    pub id: Text,
    pub shape: AllocShape,
    pub namespace: Option<Text>,
    pub job: Option<Text>,
    pub group: Option<Text>,
    pub name: Option<Text>,
    pub node_id: Option<Text>,
    pub node_name: Option<Text>,
    pub create_index: Option<u64>,
    pub created: Option<Time>,
    pub index: Option<u64>,
    pub unchanged_until: Option<(u64, Option<Time>)>,
    pub state: AllocState,
    pub health_cite: Option<facts::Cite>,
    pub desired_cite: Option<facts::Cite>,
    pub tasks: Vec<TaskState>,
}

impl Wire<facts::AllocSnapshot> for stored::AllocSnapshot {
    fn store(snapshot: &facts::AllocSnapshot) -> Self {
        let facts::AllocSnapshot {
            id,
            shape,
            placement,
            index,
            unchanged_until,
            state,
            health_cite,
            desired_cite,
            tasks,
        } = snapshot.clone();
        let Placement { namespace, job, group, name, node_id, node_name, create_index, created } = (*placement).clone();
        Wire::store(&AllocSnapshot {
            id,
            shape,
            namespace,
            job,
            group,
            name,
            node_id,
            node_name,
            create_index,
            created,
            index,
            unchanged_until,
            state,
            health_cite,
            desired_cite,
            tasks: tasks.into(),
        })
    }

    fn load(self, loader: &mut Loader<'_>) -> Loaded<facts::AllocSnapshot> {
        let flat: AllocSnapshot = Wire::load(self, loader)?;
        let AllocSnapshot { namespace, job, group, name, node_id, node_name, create_index, created, .. } = flat;
        let AllocSnapshot { id, shape, index, unchanged_until, state, health_cite, desired_cite, tasks, .. } = flat;
        let placement =
            loader.placement(&id, Placement { namespace, job, group, name, node_id, node_name, create_index, created });
        let tasks = tasks.into();
        Ok(facts::AllocSnapshot {
            id,
            shape,
            placement,
            index,
            unchanged_until,
            state,
            health_cite,
            desired_cite,
            tasks,
        })
    }
}
