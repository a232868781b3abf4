//! The lines of `recording.ndjson`: what the recording covers and what it missed. Readers rely on these names.

use serde::Serialize;

pub(super) const FILE: &str = "recording.ndjson";
/// The value of the key that marks each line. It changes only if older readers would misread the line.
const VERSION: u32 = 1;

/// The part of a recording that a gap or a denial concerns.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Source {
    Events,
    Logs,
    Snapshot,
    TaskLogs,
    /// All of it.
    Recording,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub(super) enum Entry<'a> {
    /// The first line. A recording with no `End` was cut short.
    Start {
        collector: &'a str,
        namespace: &'a str,
        streams: bool,
    },
    /// From now on this agent's log goes to `log`.
    Agent {
        log: &'a str,
        name: &'a str,
        node_id: Option<&'a str>,
        server: bool,
        version: Option<&'a str>,
        level: &'a str,
    },
    Gap {
        source: Source,
        message: &'a str,
    },
    Denial {
        source: Source,
        message: &'a str,
        capability: &'a str,
        policy: &'a str,
    },
    End,
}

#[derive(Serialize)]
pub(super) struct Line<'a> {
    nforensics_collect: u32,
    #[serde(flatten)]
    entry: Entry<'a>,
    /// On the cluster's clock.
    time: String,
    /// Tells the lines of one recording from those of another.
    recording: &'a str,
}

impl<'a> Line<'a> {
    pub(super) fn new(recording: &'a str, time: String, entry: Entry<'a>) -> Self {
        Self { nforensics_collect: VERSION, entry, time, recording }
    }
}
