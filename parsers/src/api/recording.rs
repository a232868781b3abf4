//! The lines of `recording.ndjson`.

use serde::Deserialize;

use super::Reading;
use super::lenient::{Int, Str};
use crate::facts::{Fact, Level, RecordingEntry, RecordingStep};

pub(super) const MARKER: &str = "nforensics_collect";
const KNOWN_VERSION: i64 = 1;

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Entry<'a> {
    nforensics_collect: Int,
    kind: Str<'a>,
    time: Str<'a>,
    recording: Str<'a>,
    streams: bool,
    log: Str<'a>,
    name: Str<'a>,
    node_id: Str<'a>,
    server: bool,
    level: Str<'a>,
    message: Str<'a>,
}

impl<'a> Reading<'_, 'a> {
    pub(super) fn recording_entry(&mut self, entry: Entry<'a>) {
        let step = match (entry.nforensics_collect.0, &*entry.kind) {
            (Some(KNOWN_VERSION), "start") => RecordingStep::Began { streams: entry.streams },
            (Some(KNOWN_VERSION), "agent") => RecordingStep::Agent {
                log: self.out.text(&entry.log),
                name: self.out.text(&entry.name),
                node_id: self.text(&entry.node_id),
                is_server: entry.server,
                level: Level::parse(&entry.level),
            },
            (Some(KNOWN_VERSION), kind @ ("gap" | "denial")) => {
                RecordingStep::Missed { denied: kind == "denial", message: self.out.text(&entry.message) }
            }
            (Some(KNOWN_VERSION), "end") => RecordingStep::Ended,
            // It may tell of a gap.
            _ => RecordingStep::Missed {
                denied: false,
                message: self.out.text("a newer nforensics made this recording; analyze it with that release"),
            },
        };
        let (cite, recording) = (self.cite(&entry.kind), self.out.text(&entry.recording));
        self.out.observe_at(cite, entry.time.time(), Fact::Recording(Box::new(RecordingEntry { recording, step })));
    }
}
