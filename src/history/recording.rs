//! What `collect` recorded, and what it says that it missed.

use std::collections::BTreeMap;

use nforensics_parsers::facts::{Fact, Level, RecordingEntry, RecordingStep};
use nforensics_parsers::gather::Flaw;
use nforensics_parsers::time::Time;

use super::{Agent, History, Seen};
use crate::evidence::Input;

/// The files that every recording of streams has, if only empty.
const STREAM_FILES: [&str; 2] = ["events.ndjson", "api/end/allocations.json"];

pub(crate) struct Recording<'a> {
    /// The file that holds its entries.
    pub journal: &'a Input,
    pub began: Option<Time>,
    /// `None` if it was cut short.
    pub ended: Option<Time>,
    /// It followed the cluster, as opposed to taking one snapshot.
    pub streams: bool,
    /// Each gap and denial: whether it is a denial, and its message.
    pub missed: Vec<(bool, &'a str)>,
    /// The files that it wrote and that are not among the inputs.
    pub absent: Vec<&'a str>,
    steps: Vec<&'a RecordingStep>,
    /// The inputs in its folder, by their path from there.
    files: BTreeMap<&'a str, &'a Input>,
}

/// What a recording says of an agent's log.
#[derive(Clone, Copy)]
pub(super) struct Monitored {
    pub is_server: bool,
    pub level: Option<Level>,
    /// The end of the recording, if it missed nothing.
    pub whole_until: Option<Time>,
}

impl<'a> Recording<'a> {
    /// One for each journal, in the order of the inputs. A copy of a recording is another.
    pub(super) fn all(entries: &[Seen<'a, RecordingEntry>], inputs: &'a [Input]) -> Vec<Self> {
        let together = |a: &Seen<'a, RecordingEntry>, b: &Seen<'a, RecordingEntry>| {
            std::ptr::eq(a.source.input, b.source.input) && a.value.recording == b.value.recording
        };
        entries.chunk_by(together).map(|entries| Self::build(entries, inputs)).collect()
    }

    fn build(entries: &[Seen<'a, RecordingEntry>], inputs: &'a [Input]) -> Self {
        let journal = entries[0].source.input;
        let folder = journal.path.trim_end_matches(|c| !matches!(c, '/' | '\\' | '!'));
        let files = inputs.iter().filter_map(|input| Some((input.path.strip_prefix(folder)?, input))).collect();
        let steps = entries.iter().map(|entry| &entry.value.step).collect();
        let (missed, absent) = Default::default();
        let mut recording = Self { journal, began: None, ended: None, streams: false, missed, absent, steps, files };
        let mut written = Vec::new();
        for entry in entries {
            match &entry.value.step {
                RecordingStep::Began { streams } => (recording.began, recording.streams) = (entry.time, *streams),
                RecordingStep::Agent { log, .. } => written.push(&**log),
                RecordingStep::Missed { denied, message } => recording.missed.push((*denied, message)),
                RecordingStep::Ended => recording.ended = entry.time,
            }
        }
        written.extend(STREAM_FILES.iter().filter(|_| recording.streams));
        written.retain(|file| recording.file(file).is_none());
        recording.missed.dedup();
        Self { absent: written, ..recording }
    }

    fn file(&self, name: &str) -> Option<&'a Input> {
        let spellings = [name.to_owned(), name.replace('/', "\\"), format!("{name}.gz")];
        spellings.iter().find_map(|name| self.files.get(name.as_str()).copied())
    }

    /// It ran to its end, missed nothing, and is all there.
    pub fn is_whole(&self) -> bool {
        let is_damaged = self.journal.tally.flaws.contains_key(&Flaw::Damaged);
        self.began.and(self.ended).is_some() && self.missed.is_empty() && self.absent.is_empty() && !is_damaged
    }

    /// Its stream and snapshots, each with the time up to which it shows the servers' objects as they were.
    pub(super) fn horizons(&self) -> impl Iterator<Item = (&'a Input, Time)> {
        let until = if self.streams { self.ended } else { self.began }.filter(|_| self.is_whole());
        let own =
            self.files.iter().filter(|(name, _)| ["events.", "api/", "api\\"].iter().any(|s| name.starts_with(s)));
        own.filter_map(move |(_, input)| Some((*input, until?)))
    }

    /// Says whose each log is. One that stayed empty still shows that its agent was quiet.
    pub(super) fn name_agents(&self, agents: &mut Vec<Agent<'a>>) {
        for step in self.steps.iter().copied() {
            let RecordingStep::Agent { log, name, node_id, is_server, level } = step else { continue };
            let Some(log) = self.file(log) else { continue };
            let known = agents.iter().position(|agent| agent.inputs.iter().any(|input| std::ptr::eq(*input, log)));
            let at = known.unwrap_or(agents.len());
            agents.extend(known.is_none().then(|| Agent { inputs: vec![log], ..Agent::default() }));
            let whole_until = self.ended.filter(|_| self.is_whole());
            let agent = &mut agents[at];
            (agent.name, agent.node_id) = (name, node_id.as_deref().or(agent.node_id));
            agent.monitored = Some(Monitored { is_server: *is_server, level: *level, whole_until });
        }
    }

    /// The level down to which it has every agent's log, if it followed the cluster and is whole.
    fn covers(&self) -> Option<Level> {
        let levels = self.steps.iter().filter_map(|step| match step {
            RecordingStep::Agent { level, .. } => *level,
            _ => None,
        });
        levels.max().filter(|_| self.streams && self.is_whole())
    }
}

impl History<'_> {
    /// When the first recording began to follow the cluster.
    pub fn recording_began(&self) -> Option<Time> {
        self.recordings.iter().filter(|recording| recording.streams).filter_map(|recording| recording.began).min()
    }

    /// The log level of the recordings, if they are whole and are all the evidence there is, job files aside.
    pub fn fully_recorded_at(&self) -> Option<Level> {
        let is_recorded = |input: &Input| {
            let in_folder = |recording: &Recording<'_>| recording.files.values().any(|file| std::ptr::eq(*file, input));
            input.observations.iter().all(|observation| matches!(observation.fact, Fact::JobSpec(_)))
                || input.origin.as_ref().is_none_or(|origin| origin.lacks.is_empty())
                    && self.recordings.iter().any(in_folder)
        };
        let level = self.recordings.iter().map(Recording::covers).collect::<Option<Vec<_>>>()?.into_iter().max()?;
        self.inputs.iter().all(is_recorded).then_some(level)
    }
}
