//! What cutting would otherwise lose: the options, the selection, and what each input covered. The names here are
//! the file's, and a promise: old bundles keep opening.

use std::collections::BTreeMap;
use std::io::{self, Read};

use nforensics_parsers::facts::Level;
use nforensics_parsers::gather::{Flaw, Format, Occurrences};
use nforensics_parsers::time::{Anchor, PLACEHOLDER_YEAR, Time, parse_time};
use serde::{Deserialize, Serialize};

use super::settings::{Choice, Settings};
use super::slice::Member;
use crate::Options;
use crate::analysis::Case;
use crate::ingest::{Cut, Evidence, Input};
use crate::redact::{Mode, Redactor};
use crate::source::Failure;
use crate::words::list;

pub(super) const FILE_NAME: &str = "manifest.json";
/// The first key, by which a manifest is known. Its value is the format's version.
pub(crate) const SIGNATURE: &str = "nforensics_bundle";
const VERSION: u64 = 1;
const LARGEST: u64 = 256 << 20;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Manifest {
    nforensics_bundle: u64,
    made_by: String,
    redaction: Mode,
    options: Settings,
    selection: Choice,
    /// The last that any of the evidence showed of the servers, and their last write.
    servers_observed_until: Option<String>,
    servers_last_write: Option<String>,
    inputs: Vec<Coverage>,
    /// The paths of the inputs that could not be read, with the cause.
    unreadable: Vec<(String, String)>,
}

/// What an input held before it was cut.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Coverage {
    member: String,
    records: BTreeMap<String, u64>,
    from: Option<String>,
    to: Option<String>,
    level: Option<String>,
    client_log: bool,
    server_log: bool,
    /// How often each occurred, and on which line of the original first.
    flaws: BTreeMap<String, (u64, u64)>,
    idle_heartbeats: u32,
    observed_until: Option<String>,
}

fn written(time: Option<Time>) -> Option<String> {
    time.map(Time::rfc3339)
}

fn time(text: Option<&str>) -> Option<Time> {
    let time = parse_time(text?.trim_end_matches("-00:00"))?;
    Some(if time.year() == PLACEHOLDER_YEAR { Time { anchor: Anchor::NoYear, ..time } } else { time })
}

impl Manifest {
    pub(super) fn of(case: &Case<'_>, members: &[Member<'_>], redactor: &mut Redactor) -> Self {
        let history = case.history;
        let coverage = |(input, member): &Member<'_>| {
            let tally = &input.tally;
            Coverage {
                member: member.clone(),
                records: tally.formats().map(|format| (format.word().into(), tally.records_of(format))).collect(),
                from: written(tally.span.map(|(from, _)| from)),
                to: written(tally.span.map(|(_, to)| to)),
                level: tally.level.map(|level| level.word().into()),
                client_log: tally.has_client_log,
                server_log: tally.has_server_log,
                flaws: tally.flaws.iter().map(|(flaw, at)| (flaw.word().into(), (at.count, at.first_line))).collect(),
                idle_heartbeats: tally.idle_heartbeats,
                observed_until: written(history.input_observed_until(input)),
            }
        };
        Self {
            nforensics_bundle: VERSION,
            made_by: concat!("nforensics ", env!("CARGO_PKG_VERSION")).into(),
            redaction: case.options.redaction.mode,
            options: Settings::of(case.options),
            selection: Choice::of(case, redactor),
            servers_observed_until: written(history.servers_observed_until()),
            servers_last_write: written(history.time_at_index(u64::MAX)),
            inputs: members.iter().map(coverage).collect(),
            unreadable: Vec::from_iter(
                case.failures.iter().map(|failure| (redactor.path(&failure.path), redactor.text(&failure.cause))),
            ),
        }
    }

    /// The error says why its bundle cannot be used.
    pub fn read(stream: &mut dyn Read) -> Result<Self, String> {
        let damaged = |error: &dyn std::error::Error| format!("the bundle's manifest is damaged: {error}");
        let text = io::read_to_string(stream.take(LARGEST)).map_err(|error| damaged(&error))?;
        let whole: serde_json::Value = serde_json::from_str(&text).map_err(|error| damaged(&error))?;
        match whole[SIGNATURE].as_u64() {
            Some(version) if version > VERSION => Err(format!(
                "the bundle has format version {version}, and this nforensics reads up to version {VERSION}; \
                 use a newer release"
            )),
            _ => serde_json::from_value(whole).map_err(|error| damaged(&error)),
        }
    }

    fn restore(&self, folder: &str, evidence: &mut Evidence) {
        let (servers_until, last_write) =
            (time(self.servers_observed_until.as_deref()), time(self.servers_last_write.as_deref()));
        for coverage in &self.inputs {
            let path = format!("{folder}{}", coverage.member);
            match evidence.inputs.binary_search_by(|input| input.path.cmp(&path)) {
                Ok(at) => {
                    let observed_until = time(coverage.observed_until.as_deref());
                    evidence.inputs[at].cut = Some(Cut { observed_until, servers_until, last_write });
                    coverage.restore(&mut evidence.inputs[at]);
                }
                Err(_) => evidence
                    .failures
                    .push(Failure { path, cause: "the bundle's manifest lists it, but it is missing".into() }),
            }
        }
        let unreadable = self
            .unreadable
            .iter()
            .map(|(path, cause)| Failure { path: path.clone(), cause: format!("when the bundle was made: {cause}") });
        evidence.failures.extend(unreadable);
    }
}

impl Coverage {
    fn restore(&self, input: &mut Input) {
        let tally = &mut input.tally;
        for (format, all) in self.records.iter().filter_map(|(word, all)| Some((Format::parse(word)?, *all))) {
            // Flaws are weighed against the number of records; without any, the slice's own number is the true one.
            let least = if self.flaws.is_empty() { 1 } else { all.min(1 << 48) };
            tally.count(format, least.saturating_sub(tally.records_of(format)));
        }
        [&self.from, &self.to].into_iter().filter_map(|end| time(end.as_deref())).for_each(|end| tally.cover(end));
        self.level.as_deref().and_then(Level::parse).into_iter().for_each(|level| tally.saw_level(level));
        tally.has_client_log |= self.client_log;
        tally.has_server_log |= self.server_log;
        tally.idle_heartbeats = self.idle_heartbeats;
        for (word, (count, first_line)) in &self.flaws {
            // A flaw of a later release must still keep absence from proving anything.
            let flaw = Flaw::parse(word).unwrap_or(Flaw::Filtered);
            tally.flaws.insert(flaw, Occurrences { count: (*count).min(1 << 48), first_line: *first_line });
        }
    }
}

/// The path of a manifest, and what came of reading it.
pub(crate) type Found = (String, Result<Manifest, String>);

/// Gives the members of each bundle their coverage back. The inputs are sorted.
pub(crate) fn restore_all(manifests: Vec<Found>, evidence: &mut Evidence) {
    for (path, manifest) in manifests {
        let folder = &path[..path.rfind(['/', '\\', '!']).map_or(0, |end| end + 1)];
        match manifest {
            Ok(manifest) => {
                manifest.restore(folder, evidence);
                let name = folder.trim_end_matches(['/', '\\', '!']);
                evidence.bundles.push((if name.is_empty() { "." } else { name }.into(), manifest));
            }
            // Without their coverage, its records could show faults that are only cuts.
            Err(cause) => {
                let records = format!("{folder}{}", super::archive::EVIDENCE);
                evidence.inputs.retain(|input| !input.path.starts_with(&records));
                evidence.failures.push(Failure { path, cause });
            }
        }
    }
}

/// The user's options, completed by those of a bundle that is all the evidence. Beside other evidence they would
/// misread or hide it.
pub(crate) fn options_for(evidence: &Evidence, given: &Options) -> Options {
    let mut options = given.clone();
    let Some((_, first)) = evidence.bundles.first() else { return options };
    let is_alone = evidence.inputs.iter().all(|input| input.cut.is_some() || input.tally.records() == 0);
    let agree = |same: fn(&Manifest, &Manifest) -> bool| {
        is_alone && evidence.bundles.iter().all(|(_, other)| same(first, other))
    };
    let names = list(evidence.bundles.iter().map(|(name, _)| name), 3);
    let mut note = format!("{names} is a slice of larger evidence, and says nothing of other subjects");
    if agree(|a, b| a.options == b.options) {
        first.options.complete(&mut options);
    } else if evidence.bundles.iter().any(|(_, manifest)| manifest.options != Settings::default()) {
        note += "; beside other evidence, the options in its manifest are not applied";
    }
    if agree(|a, b| a.selection == b.selection) && first.selection.complete(&mut options) {
        note += &format!("; shown is what it was cut for ({}), unless you give a filter", first.selection.flags());
    }
    options.bundle_note = Some(note);
    options
}
