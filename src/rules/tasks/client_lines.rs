//! Warnings and errors in a client's log, by the allocation and task that they name.

use nforensics_parsers::facts::{AgentFact, Notice};
use nforensics_parsers::time::Time;
use rustc_hash::FxHashMap;

use super::subjects::TaskCase;
use crate::history::{Alloc, History, Seen};
use crate::rules::shared::between;
use crate::rules::{Finding, Subject};
use crate::words::short_id;

pub(super) type Line<'h> = Seen<'h, Notice>;

pub(super) struct ClientLines<'h> {
    /// In time order.
    of_alloc: FxHashMap<&'h str, Vec<Line<'h>>>,
    /// Those that name no task or allocation which the history knows.
    pub strays: Vec<Line<'h>>,
}

impl<'h> ClientLines<'h> {
    /// The lines whose message starts in one of these ways.
    pub fn starting(history: &'h History<'h>, starts: &[&str]) -> Self {
        Self::matching(history, |line| starts.iter().any(|start| line.message.starts_with(start)))
    }

    pub fn matching(history: &'h History<'h>, is_wanted: impl Fn(&Notice) -> bool) -> Self {
        let mut lines = Self { of_alloc: FxHashMap::default(), strays: Vec::new() };
        for line in history.notices.iter().filter(|line| is_wanted(line)) {
            // An operation that a stop or a shutdown cut short has not failed.
            if error_of(line).contains("context canceled") {
                continue;
            }
            let has_task =
                |alloc: &&Alloc<'_>| task_of(line).map_or(!alloc.tasks.is_empty(), |task| alloc.task(task).is_some());
            match alloc_of(history, line).filter(has_task).and_then(|alloc| alloc.id) {
                Some(id) => lines.of_alloc.entry(id).or_default().push(*line),
                None => lines.strays.push(*line),
            }
        }
        lines
    }

    pub fn of_alloc(&self, alloc: &Alloc<'_>) -> &[Line<'h>] {
        alloc.id.and_then(|id| self.of_alloc.get(id)).map_or(&[], Vec::as_slice)
    }

    /// The lines that name this task, or only its allocation.
    pub fn of_task(&self, case: TaskCase<'h>) -> impl DoubleEndedIterator<Item = Line<'h>> + Clone {
        let names_it = move |line: &Line<'_>| task_of(line).is_none_or(|task| Some(task) == case.task.name);
        self.of_alloc(case.alloc).iter().copied().filter(names_it)
    }
}

fn alloc_of<'h>(history: &'h History<'h>, line: &Line<'h>) -> Option<&'h Alloc<'h>> {
    history.alloc(line.value.field("alloc_id")?)
}

pub(super) fn task_of<'h>(line: &Line<'h>) -> Option<&'h str> {
    line.value.field("task").or_else(|| line.value.field("task_name"))
}

pub(super) fn error_of<'h>(line: &Line<'h>) -> &'h str {
    line.value.field("error").unwrap_or(&line.value.message)
}

/// What a line is about: its allocation if that is known, or else the client that wrote it.
pub(super) fn subject_of<'h>(history: &'h History<'h>, line: &Line<'h>) -> Subject<'h> {
    let of_agent = || {
        let agent = line.agent.and_then(|at| history.agents.get(at.get()));
        let node_id = agent.and_then(|agent| agent.node_id);
        let node_name = node_id.and_then(|id| history.node(id)?.name).or(agent.map(|agent| agent.name));
        Subject { node_id, node_name, ..Subject::default() }
    };
    Subject { task: task_of(line), ..alloc_of(history, line).map_or_else(of_agent, Subject::alloc) }
}

/// The same in words. The history may not know the allocation that the line names.
pub(super) fn title_of(subject: &Subject<'_>, line: &Line<'_>) -> String {
    let id = line.field("alloc_id").filter(|_| subject.alloc.is_none()).map(short_id);
    match (subject.task, id) {
        (Some(task), Some(id)) => format!("task {task} of allocation {id}"),
        (Some(task), None) => format!("task {task}"),
        (None, Some(id)) => format!("allocation {id}"),
        (None, None) => "the allocation".into(),
    }
}

/// Dates a finding by a line, and cites the line.
pub(super) fn citing<'h>(finding: Finding<'h>, history: &History<'_>, line: &Line<'h>) -> Finding<'h> {
    finding.on_client(history, line.time).cite_line(*line)
}

/// The last time up to `time` that an allocation's client started or was asked to stop.
pub(super) fn last_start_or_stop<'h>(case: TaskCase<'h>, time: Time) -> Option<Seen<'h, AgentFact>> {
    let facts = &case.history.agents[case.alloc.agent?].facts;
    let is_turn =
        |fact: &&Seen<'_, AgentFact>| matches!(fact.value, AgentFact::ClientStarted { .. } | AgentFact::Stopping);
    let had_come = |fact: &&Seen<'_, AgentFact>| between(fact.time, Some(time)).is_some_and(|gap| gap.at_most >= 0);
    facts.iter().filter(is_turn).rfind(had_come).copied()
}
