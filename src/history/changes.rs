//! What people and machines changed in the cluster, each change once.

mod allocs;
mod jobs;
mod nodes;

use std::collections::BTreeSet;

use nforensics_parsers::facts::{Action, Request};
use nforensics_parsers::time::{Anchor, Nanos, SECOND, Time};
use nforensics_parsers::version::Version;
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::jobs::is_stopped;
use super::{History, Seen, Source};

/// How far apart two sources may put one change. Some have only whole seconds.
const SAME_CHANGE: Nanos = 2 * SECOND;

#[derive(Clone, Debug)]
pub(crate) struct Change<'a> {
    /// On a server's clock, but for the start of a client and for the restart or signal of a task.
    pub time: Option<Time>,
    /// The Raft index of a job's change.
    pub index: Option<u64>,
    /// A position among the history's jobs.
    pub job: Option<usize>,
    pub node_id: Option<&'a str>,
    /// The node's name, or else that of an agent's log.
    pub node_name: Option<&'a str>,
    pub what: Changed<'a>,
    pub source: Source<'a>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Changed<'a> {
    /// `fields` is empty if the version before is not known. A version that only stops or scales is not listed as one.
    JobVersion {
        version: u64,
        fields: Vec<String>,
        reverts_to: Option<u64>,
    },
    JobStop,
    Scale {
        group: &'a str,
        from: Option<u32>,
        to: u32,
        message: Option<&'a str>,
    },
    Drain {
        message: Option<&'a str>,
        accessor: Option<&'a str>,
    },
    /// Only a log shows it, and not whether it began or cancelled a drain.
    DrainRequest,
    DrainDone,
    DrainCancelled,
    Eligibility(bool),
    NodeJoined,
    /// It missed its heartbeat, and is down or disconnected.
    NodeDown,
    NodeReady,
    NodeMeta {
        keys: Vec<(&'a str, Edit)>,
    },
    AgentRestart {
        from: Option<Version>,
        to: Option<Version>,
    },
    Variable {
        namespace: Option<&'a str>,
        path: &'a str,
        deleted: bool,
    },
    /// An evaluation does not name the allocation.
    AllocStop {
        alloc: Option<&'a str>,
    },
    AllocRestart {
        alloc: &'a str,
    },
    AllocSignal {
        alloc: &'a str,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Edit {
    Added,
    Changed,
    Removed,
}

impl<'a> Changed<'a> {
    /// The stable word of reports.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::JobVersion { .. } => "job-version",
            Self::JobStop => "job-stop",
            Self::Scale { .. } => "job-scale",
            Self::Drain { .. } => "node-drain",
            Self::DrainRequest => "node-drain-request",
            Self::DrainDone => "node-drain-done",
            Self::DrainCancelled => "node-drain-cancelled",
            Self::Eligibility(true) => "node-eligible",
            Self::Eligibility(false) => "node-ineligible",
            Self::NodeJoined => "node-joined",
            Self::NodeDown => "node-down",
            Self::NodeReady => "node-ready",
            Self::NodeMeta { .. } => "node-meta",
            Self::AgentRestart { .. } => "agent-restart",
            Self::Variable { .. } => "variable",
            Self::AllocStop { .. } => "alloc-stop",
            Self::AllocRestart { .. } => "alloc-restart",
            Self::AllocSignal { .. } => "alloc-signal",
        }
    }

    /// What tells it from others of its kind on one job or node.
    fn object(&self) -> &'a str {
        match self {
            Self::Variable { path, .. } => path,
            Self::AllocRestart { alloc } | Self::AllocSignal { alloc } => alloc,
            _ => "",
        }
    }
}

impl<'a> Change<'a> {
    fn new(time: Option<Time>, what: Changed<'a>, source: Source<'a>) -> Self {
        Self { time, index: None, job: None, node_id: None, node_name: None, what, source }
    }

    fn likeness(&self) -> Likeness<'a> {
        (self.what.kind(), self.job, self.node_id.or(self.node_name), self.what.object())
    }
}

type Likeness<'a> = (&'static str, Option<usize>, Option<&'a str>, &'a str);

/// The sources that say most are entered first, and the others fill the gaps.
#[derive(Default)]
struct Ledger<'a> {
    changes: Vec<Change<'a>>,
    times: FxHashMap<Likeness<'a>, BTreeSet<Option<(Anchor, Nanos)>>>,
}

impl<'a> Ledger<'a> {
    fn add(&mut self, change: Change<'a>) {
        self.times.entry(change.likeness()).or_default().insert(change.time.map(|time| (time.anchor, time.nanos)));
        self.changes.push(change);
    }

    fn has(&self, change: &Change<'a>) -> bool {
        self.has_since(change, change.time)
    }

    /// Whether there is a like change from `since` to this one's time.
    fn has_since(&self, change: &Change<'a>, since: Option<Time>) -> bool {
        self.times.get(&change.likeness()).is_some_and(|times| {
            change.time.is_none_or(|Time { anchor, nanos, .. }| {
                let from = since.map(|since| (anchor, since.nanos.min(nanos) - SAME_CHANGE));
                times.range(from..=Some((anchor, nanos + SAME_CHANGE))).next().is_some()
            })
        })
    }

    fn in_time_order(mut self) -> Vec<Change<'a>> {
        self.changes.sort_by_key(|change| change.time.map(|time| (time.anchor, time.nanos)));
        self.changes
    }

    fn add_if_new(&mut self, change: Change<'a>) {
        if !self.has(&change) {
            self.add(change);
        }
    }
}

impl<'a> History<'a> {
    /// Oldest first. Those with no time come before the others.
    pub fn changes(&self) -> Vec<Change<'a>> {
        let mut ledger = Ledger::default();
        self.add_job_changes(&mut ledger);
        self.add_node_changes(&mut ledger);
        self.add_alloc_changes(&mut ledger);
        self.add_variable_changes(&mut ledger);
        ledger.in_time_order()
    }

    /// The logged requests that did not fail, oldest first.
    pub fn requests(&self) -> impl Iterator<Item = Seen<'a, Request>> {
        let mut failures = FxHashSet::default();
        self.actions.iter().filter_map(move |action| {
            let Action::Requested { request, failed } = action.value else { return None };
            if *failed {
                failures.insert(request);
            }
            (!failed && !failures.remove(request)).then(|| action.part(request, action.source.cite))
        })
    }

    /// The writes of variables alone, oldest first.
    pub fn variable_changes(&self) -> Vec<Change<'a>> {
        let mut ledger = Ledger::default();
        self.add_variable_changes(&mut ledger);
        ledger.in_time_order()
    }

    fn add_variable_changes(&self, ledger: &mut Ledger<'a>) {
        for action in &self.actions {
            if let Action::VariableWritten { namespace, path, index, deleted } = action.value {
                let what = Changed::Variable { namespace: namespace.as_deref(), path, deleted: *deleted };
                ledger.add(Change::new(action.time.or_else(|| self.time_at_index((*index)?)), what, action.source));
            }
        }
        for request in self.requests() {
            if let Request::WriteVariable { namespace, path, deleted } = request.value {
                let what = Changed::Variable { namespace: namespace.as_deref(), path, deleted: *deleted };
                ledger.add_if_new(Change::new(request.time, what, request.source));
            }
        }
    }
}
