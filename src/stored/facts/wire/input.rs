//! The stored form of what an input holds apart from its facts.

use std::collections::BTreeMap;

use nforensics_parsers::gather::{self, Flaw, Format, RecordCounts};
use serde::{Deserialize, Serialize};

use super::shapes::record;
use super::values::*;
use super::{Kinds, Loaded, Loader, Shape, Wire};
use crate::evidence;

#[derive(Serialize, Deserialize)]
pub(crate) struct Input {
    path: String,
    tally: Tally,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    first_misread: Option<Cite>,
}

impl Shape for Input {
    fn kinds(kinds: &mut Kinds) {
        Tally::kinds(kinds);
        kinds.extend(gather::Tally::FORMATS.map(|format| format!("Format.{}", format.word())));
    }
}

/// Its observations and its origin are records of their own, and a task's output is never stored.
impl Wire<evidence::Input> for Input {
    fn store(input: &evidence::Input) -> Self {
        let evidence::Input {
            path: _,
            tally,
            first_misread,
            observations: _,
            origin: _,
            task_log: _,
            cut: _,
            had_no_zone: _,
        } = input;
        Self { path: input.path_on_host().into(), tally: Wire::store(tally), first_misread: Wire::store(first_misread) }
    }

    fn load(self, loader: &mut Loader<'_>) -> Loaded<evidence::Input> {
        let (tally, first_misread) = (self.tally.load(loader)?, self.first_misread.load(loader)?);
        Ok(evidence::Input { path: self.path, tally, first_misread, ..evidence::Input::default() })
    }
}

record!(Tally = gather::Tally {
    records: Records,
    skipped: Count,
    unattributed: Count,
    flaws: Flaws,
    level: Option<Word>,
    has_client_log: bool,
    has_server_log: bool,
    span: Option<(Time, Time)>,
    zone_hints: Vec<ZoneHint>,
    idle_heartbeats: u32,
    empty_list: bool,
    replies: Vec<Reply>,
    breaks: Vec<Break>,
});

record!(Break = gather::Break { began: Time, next_index: Count });

record!(Reply = gather::Reply { line: Count, column: Count, last_line: Count, is_list: bool });

record!(Occurrences = gather::Occurrences { count: Count, first_line: Count });

record!(ZoneHint = gather::ZoneHint { outer: bool, line: Count, instant: Time, offset: Offset });

/// How many records there are of each format.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Records(Vec<(Word, Count)>);

impl Shape for Records {}

impl Wire<RecordCounts> for Records {
    fn store(counts: &RecordCounts) -> Self {
        let counts = gather::Tally::FORMATS.map(|format| (format, counts[format as usize]));
        Self(counts.iter().filter(|(_, count)| *count > 0).map(Wire::store).collect())
    }

    fn load(self, loader: &mut Loader<'_>) -> Loaded<RecordCounts> {
        let listed: Vec<(Format, u64)> = self.0.load(loader)?;
        let mut counts = RecordCounts::default();
        listed.into_iter().for_each(|(format, count)| counts[format as usize] = count);
        Ok(counts)
    }
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Flaws(Vec<(Word, Occurrences)>);

impl Shape for Flaws {}

impl Wire<BTreeMap<Flaw, gather::Occurrences>> for Flaws {
    fn store(flaws: &BTreeMap<Flaw, gather::Occurrences>) -> Self {
        Self(flaws.iter().map(|(flaw, found)| (Wire::store(flaw), Wire::store(found))).collect())
    }

    fn load(self, loader: &mut Loader<'_>) -> Loaded<BTreeMap<Flaw, gather::Occurrences>> {
        self.0.into_iter().map(|flaw| flaw.load(loader)).collect()
    }
}
