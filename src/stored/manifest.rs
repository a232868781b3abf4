//! What cutting would otherwise lose: the options, the selection, and what each input covered. The names here are
//! the file's, and a promise: old bundles keep opening.

use std::collections::BTreeMap;
use std::io::{self, Read};

use nforensics_parsers::facts::Level;
use nforensics_parsers::gather::{Break, Flaw, Format, Occurrences};
use nforensics_parsers::time::{Anchor, PLACEHOLDER_YEAR, Time, parse_time};
use serde::{Deserialize, Serialize};

use serde_json::Value;

use crate::evidence::{Cut, Evidence, Failure, Input};
use crate::model::Severity;
use crate::privacy::redact::Mode;

/// The folder of the records. Later copies of a path go into `evidence-2` and so on.
pub(crate) const EVIDENCE: &str = "evidence";
pub(crate) const FILE_NAME: &str = "manifest.json";
/// The first key, by which a manifest is known. Its value is the format's version.
pub(crate) const SIGNATURE: &str = "nforensics_bundle";
pub(crate) const VERSION: u64 = 1;
const LARGEST: u64 = 256 << 20;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Manifest {
    pub nforensics_bundle: u64,
    pub made_by: String,
    pub redaction: Mode,
    pub options: Settings,
    pub selection: Choice,
    /// The ids of the user's own causes that its findings rest on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub own_causes: Vec<String>,
    /// The last that any of the evidence showed of the servers, and their last write.
    pub servers_observed_until: Option<String>,
    pub servers_last_write: Option<String>,
    pub inputs: Vec<Coverage>,
    /// The paths of the inputs that could not be read, with the cause.
    pub unreadable: Vec<(String, String)>,
}

/// What an input held before it was cut.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Coverage {
    pub member: String,
    pub records: BTreeMap<String, u64>,
    pub from: Option<String>,
    pub to: Option<String>,
    pub level: Option<String>,
    pub client_log: bool,
    pub server_log: bool,
    /// How often each occurred, and on which line of the original first.
    pub flaws: BTreeMap<String, (u64, u64)>,
    pub idle_heartbeats: u32,
    pub observed_until: Option<String>,
    /// For an input that joins several API replies: first for what is in none of them, then for each in the slice.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parts_observed_until: Vec<Option<String>>,
    /// For an input that joins several event streams: when one ended, and the Raft index at which the next begins.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub breaks: Vec<(String, u64)>,
}

/// The options that bear on what is found. Suppressions only excuse, and name jobs, so they stay behind.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Settings {
    pub timezone: Option<String>,
    pub year: Option<i32>,
    pub nomad_version: Option<String>,
    /// By rule and name.
    pub thresholds: BTreeMap<String, BTreeMap<String, Value>>,
    pub severities: BTreeMap<String, Severity>,
    pub disabled_rules: Vec<String>,
}

impl Settings {
    /// What differs from the defaults and can hide a finding, in words.
    pub fn changes_to_rules(&self) -> Option<String> {
        let disabled = self.disabled_rules.iter().map(|rule| format!("{rule} is off"));
        let severities = self.severities.iter().map(|(rule, to)| format!("{rule} has severity {}", to.word()));
        let thresholds = self
            .thresholds
            .iter()
            .flat_map(|(rule, values)| values.iter().map(move |(name, value)| format!("{rule} has {name} = {value}")));
        Some(Vec::from_iter(disabled.chain(severities).chain(thresholds)).join(", ")).filter(|all| !all.is_empty())
    }
}

/// What the bundle was cut for, in the names that its records have.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Choice {
    pub rules: Vec<String>,
    pub alloc: Option<String>,
    pub job: Option<String>,
    /// In place of `job`, if there are several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub jobs: Vec<String>,
    pub namespace: Option<String>,
    pub node: Option<String>,
    pub since: Option<String>,
    pub until: Option<String>,
}

impl Choice {
    pub fn flags(&self) -> String {
        let filters = [
            ("alloc", &self.alloc),
            ("job", &self.job),
            ("namespace", &self.namespace),
            ("node", &self.node),
            ("since", &self.since),
            ("until", &self.until),
        ];
        let filters = filters.into_iter().filter_map(|(flag, value)| Some((flag, value.as_ref()?)));
        let all =
            self.rules.iter().map(|rule| ("rule", rule)).chain(self.jobs.iter().map(|job| ("job", job))).chain(filters);
        Vec::from_iter(all.map(|(flag, value)| format!("--{flag} {value}"))).join(" ")
    }
}

fn time(text: Option<&str>) -> Option<Time> {
    let time = parse_time(text?.trim_end_matches("-00:00"))?;
    Some(if time.year() == PLACEHOLDER_YEAR { Time { anchor: Anchor::NoYear, ..time } } else { time })
}

impl Manifest {
    /// The error says why its bundle cannot be used.
    pub fn read(stream: &mut dyn Read) -> Result<Self, String> {
        let damaged = |error: &dyn std::error::Error| format!("the bundle's manifest is damaged: {error}");
        let text = io::read_to_string(stream.take(LARGEST)).map_err(|error| damaged(&error))?;
        let whole: serde_json::Value = serde_json::from_str(&text).map_err(|error| damaged(&error))?;
        match whole[SIGNATURE].as_u64() {
            Some(version) if version > VERSION => Err(format!(
                "the bundle has format version {version}, and this nforensics reads up to version {VERSION}. \
                 Install a newer nforensics"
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
                    let parts_until = coverage.parts_observed_until.iter().map(|end| time(end.as_deref())).collect();
                    evidence.inputs[at].cut = Some(Cut { observed_until, parts_until, servers_until, last_write });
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
        let restored =
            |(began, next_index): &(String, u64)| Some(Break { began: time(Some(began))?, next_index: *next_index });
        tally.breaks = self.breaks.iter().filter_map(restored).collect();
        for (word, (count, first_line)) in &self.flaws {
            // A flaw of a later release must still keep absence from proving anything.
            let flaw = Flaw::parse(word).unwrap_or(Flaw::Filtered);
            tally.flaws.insert(flaw, Occurrences { count: (*count).min(1 << 48), first_line: *first_line });
        }
    }
}

/// The path of a manifest, and what came of reading it.
pub(crate) type Found = (String, Result<Manifest, String>);

/// Gives the members of each bundle their coverage back, and names the bundles. The inputs are sorted.
pub(crate) fn restore_all(manifests: Vec<Found>, evidence: &mut Evidence) -> Vec<(String, Manifest)> {
    let mut bundles = Vec::new();
    for (path, manifest) in manifests {
        let folder = &path[..path.rfind(['/', '\\', '!']).map_or(0, |end| end + 1)];
        match manifest {
            Ok(manifest) => {
                manifest.restore(folder, evidence);
                let name = folder.trim_end_matches(['/', '\\', '!']);
                bundles.push((if name.is_empty() { "." } else { name }.into(), manifest));
            }
            // Without their coverage, its records could show faults that are only cuts.
            Err(cause) => {
                let records = format!("{folder}{EVIDENCE}");
                evidence.inputs.retain(|input| !input.path.starts_with(&records));
                evidence.failures.push(Failure { path, cause });
            }
        }
    }
    bundles
}
