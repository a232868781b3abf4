//! The journal that `nforensics collect` keeps beside what it records.

use super::{Level, Text};

/// The observation's time is on the cluster's clock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordingEntry {
    /// The same in every entry of one recording.
    pub recording: Text,
    pub step: RecordingStep,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RecordingStep {
    /// Without `streams` it is a lone snapshot.
    Began {
        streams: bool,
    },
    /// The log of an agent is recorded in `log`, a path from the journal's folder.
    Agent {
        log: Text,
        name: Text,
        node_id: Option<Text>,
        is_server: bool,
        level: Option<Level>,
    },
    /// A gap, or something that the token was denied.
    Missed {
        denied: bool,
        message: Text,
    },
    Ended,
}
