//! What an operator or a tool did, where a record of its own says so.

use super::Text;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Scaled(Scaling),
    /// From a variable's metadata. The observation has no time for a deletion.
    VariableWritten {
        namespace: Option<Text>,
        path: Text,
        index: Option<u64>,
        deleted: bool,
    },
    /// From an agent's log. A request that fails is logged twice: as failed, and then as complete.
    Requested {
        request: Request,
        failed: bool,
    },
}

/// A scaling event that set a group's count. The observation cites its message.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scaling {
    pub namespace: Option<Text>,
    pub job: Text,
    pub group: Text,
    pub from: Option<u32>,
    pub to: u32,
    pub message: Option<Text>,
    /// A little after the index of the job version that it made.
    pub index: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Request {
    StopAlloc(Text),
    RestartAlloc(Text),
    SignalAlloc(Text),
    /// Starts, changes or cancels the drain of that node: the log does not say which.
    Drain(Text),
    WriteVariable {
        namespace: Option<Text>,
        path: Text,
        deleted: bool,
    },
}

impl Request {
    pub fn alloc(&self) -> Option<&str> {
        match self {
            Self::StopAlloc(id) | Self::RestartAlloc(id) | Self::SignalAlloc(id) => Some(id),
            Self::Drain(_) | Self::WriteVariable { .. } => None,
        }
    }
}
