//! What the output being read is about. Its later sections add to it, so it is held until the output ends.

use crate::facts::{
    AllocShape, AllocSnapshot, Cite, DeploymentSnapshot, EvalSnapshot, Fact, JobState, NodeSnapshot, Observation,
    PlacementFailure, Role, TaskPhase, TaskState, Text,
};
use crate::gather::Gather;
use crate::line::Line;
use crate::prose::words::quoted;

#[derive(Default)]
pub struct Subject {
    /// At most one of each kind: a job's status holds its latest deployment.
    held: Vec<Observation>,
    /// The allocation that the command above asked for.
    pub asked_for: Option<Text>,
    /// The task whose section is being read.
    pub task: Option<TaskState>,
    /// The tasks whose sections are over.
    tasks: Vec<TaskState>,
    had_events: bool,
}

macro_rules! held {
    ($($name:ident: $variant:ident($kind:ty)),+) => {
        $(pub fn $name(&mut self) -> Option<&mut $kind> {
            self.held.iter_mut().find_map(|held| match &mut held.fact {
                Fact::$variant(found) => Some(&mut **found),
                _ => None,
            })
        })+
    };
}

impl Subject {
    held!(
        alloc: Alloc(AllocSnapshot),
        job: JobState(JobState),
        deployment: Deployment(DeploymentSnapshot),
        eval: Eval(EvalSnapshot),
        node: Node(NodeSnapshot)
    );

    /// Whether any output was read; a command alone is none.
    pub fn has_output(&self) -> bool {
        !self.held.is_empty() || self.task.is_some() || !self.tasks.is_empty() || self.had_events
    }

    pub fn begin(&mut self, observation: Observation, out: &mut Gather) {
        let is_latest_deployment = matches!(&observation.fact, Fact::Deployment(found) if found.job_version.is_none())
            && self.job().is_some()
            && self.deployment().is_none();
        if !is_latest_deployment {
            self.close(out);
        }
        self.held.push(observation);
    }

    pub fn alloc_id(&mut self) -> Option<Text> {
        self.alloc().map(|alloc| alloc.id.clone()).or_else(|| self.asked_for.clone())
    }

    pub fn placement_failures(&mut self) -> Option<&mut Vec<PlacementFailure>> {
        self.held.iter_mut().find_map(|held| match &mut held.fact {
            Fact::JobState(job) => Some(&mut job.placement_failures),
            Fact::Eval(eval) => Some(&mut eval.placement_failures),
            _ => None,
        })
    }

    pub fn begin_task(&mut self, task: TaskState, out: &mut Gather) {
        /// More than a group has.
        const MOST_TASKS: usize = 1000;
        self.end_task();
        // An allocation shows each task once, so a second sight is of another, unnamed one.
        if self.tasks.len() >= MOST_TASKS || self.tasks.iter().any(|known| known.name == task.name) {
            self.close(out);
        }
        self.task = Some(task);
    }

    /// A further table under no task's heading is tied to the allocation by nothing but its place.
    pub fn begin_events(&mut self, out: &mut Gather) {
        if self.had_events && self.task.is_none() {
            self.close(out);
        }
        self.had_events = true;
    }

    pub fn end_task(&mut self) {
        self.tasks.extend(self.task.take());
    }

    pub fn close(&mut self, out: &mut Gather) {
        self.end_task();
        self.had_events = false;
        let (tasks, asked_for) = (std::mem::take(&mut self.tasks).into_boxed_slice(), self.asked_for.take());
        if let Some(alloc) = self.alloc() {
            alloc.tasks = tasks;
        } else if let (Some(id), Some(cite)) = (asked_for, tasks.first().map(|task| task.cite.clone())) {
            // Without its header the text shows no more of the allocation itself than a row would.
            let alloc = AllocSnapshot { id, shape: AllocShape::Row, tasks, ..AllocSnapshot::default() };
            out.observe_at(cite, None, Fact::Alloc(Box::new(alloc)));
        }
        out.observations.append(&mut self.held);
    }
}

pub fn task_state(line: &Line<'_>, name: &str, phase: Option<TaskPhase>, role: Option<Role>) -> TaskState {
    TaskState {
        name: name.into(),
        cite: Cite::of_line(line),
        phase,
        role,
        failed: None,
        restarts: None,
        started_at: None,
        finished_at: None,
        last_restart: None,
    }
}

/// `Task "cart" (prestart sidecar) is "running"`.
pub fn task_heading(line: &Line<'_>, text: &str) -> Option<TaskState> {
    let (name, rest) = quoted(text.strip_prefix("Task ").filter(|rest| rest.starts_with('"'))?)?;
    let (label, phase) = rest.strip_suffix('"')?.split_once(" is \"")?;
    let role = match label.trim() {
        "" => Some(Role::Main),
        label => role_of_label(label.strip_prefix('(')?.strip_suffix(')')?),
    };
    Some(task_state(line, name, TaskPhase::parse(phase), role))
}

pub fn role_of_label(label: &str) -> Option<Role> {
    let hook = label.strip_suffix(" sidecar");
    Role::parse(label).or_else(|| Role::from_lifecycle(hook?, true))
}
