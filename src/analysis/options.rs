use std::path::Path;
use std::sync::Arc;

use nforensics_parsers::time::{Anchor, MINUTE};
use nforensics_parsers::version::Version;
use wildmatch::WildMatch;

use crate::analysis::filter::Filter;
use crate::analysis::window::{self, Window};
use crate::catalog::Catalog;
use crate::config::{ALL_RULES, CatalogFile, Config, rule_or_cause};
use crate::diagnosis::Diagnosis;
use crate::error::Error;
use crate::evidence::{Assumed, ClockSettings, Input, ReadSettings};
use crate::gate::{Baseline, Gate};
use crate::model::{Confidence, Severity};
use crate::privacy::redact::Redaction;
use crate::rules::Thresholds;

/// How evidence is read, what is shown of it and what fails the gate. Each method matches the command-line option of
/// its name.
///
/// Filters choose what is shown; rules still see all the evidence.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    pub(crate) filter: Filter,
    pub(crate) gate: Gate,
    pub(crate) read: ReadSettings,
    pub(crate) catalog: Catalog,
    pub(crate) thresholds: Thresholds,
    pub(crate) threads: Option<usize>,
    /// The process ends after this one analysis, so freeing its memory would only cost time.
    pub(crate) ends_process: bool,
    pub(crate) parts: Parts,
    pub(crate) assumed: Assumed,
    pub(crate) since: Option<String>,
    pub(crate) until: Option<String>,
    /// If there are any, only the findings of these rules and causes are shown.
    pub(crate) only_rules: Vec<String>,
    pub(crate) only_problem: Option<usize>,
    pub(crate) redaction: Redaction,
    /// What the reader must know when the evidence is a bundle.
    pub(crate) bundle_note: Option<String>,
    pub(crate) uses_bundle_settings: bool,
}

/// How much of a report is built. Its timelines are most of its memory.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Parts {
    /// For the formats that show no timeline and no workload. A finding that quotes a task's output keeps its timelines.
    Brief,
    /// With the timelines that a finding concerns, or that a filter chose.
    #[default]
    All,
    EveryTimeline,
}

/// The options that had to be parsed.
pub(crate) struct Resolved {
    pub window: Window,
    pub clocks: ClockSettings,
    pub nomad_version: Option<Version>,
}

impl Options {
    /// Shows everything, on all cores, with the default limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Shows only allocations whose id starts with this.
    pub fn alloc(mut self, prefix: impl Into<String>) -> Self {
        self.filter.alloc = Some(prefix.into().to_lowercase());
        self
    }

    /// Shows only this job, and the jobs that it launches. `*` stands for any characters, and `?` for one. Adds to
    /// earlier calls.
    pub fn job(mut self, id: impl Into<String>) -> Self {
        self.filter.jobs.push(WildMatch::new(&id.into()));
        self
    }

    /// Shows only the problem of this id, with its findings.
    pub fn problem(self, id: usize) -> Self {
        Self { only_problem: Some(id), ..self }
    }

    /// Shows only the findings of this rule, or with this cause. Adds to earlier calls.
    pub fn rule(mut self, id: impl Into<String>) -> Self {
        self.only_rules.push(id.into());
        self
    }

    /// Shows only this namespace.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.filter.namespace = Some(namespace.into());
        self
    }

    /// Shows only the node with this name, or whose id starts with this.
    pub fn node(mut self, node: impl Into<String>) -> Self {
        self.filter.node = Some(node.into());
        self
    }

    /// Shows only what happened from this time on: RFC 3339, or a date. Without a zone it is in the
    /// [`timezone`](Self::timezone), or else in UTC. If the logs are not in UTC, one of the two must give the zone.
    ///
    /// A length such as `10m` is counted back from the end of the evidence. A time of day such as `14:08` is the last
    /// one in the evidence, on the clock that the report shows.
    pub fn since(self, time: impl Into<String>) -> Self {
        Self { since: Some(time.into()), ..self }
    }

    /// Shows only what happened up to this time, written as for [`since`](Self::since).
    pub fn until(self, time: impl Into<String>) -> Self {
        Self { until: Some(time.into()), ..self }
    }

    /// Works on this many threads. The result does not depend on it.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// The zone of times that are written without one: `Europe/Berlin`, `UTC` or `+02:00`.
    pub fn timezone(mut self, zone: impl Into<String>) -> Self {
        self.assumed.timezone = Some(zone.into());
        self
    }

    /// The year in which an input starts, if its times are written without one.
    pub fn year(mut self, year: i32) -> Self {
        self.assumed.year = Some(year);
        self
    }

    /// The release of agents whose own is not in the evidence.
    pub fn nomad_version(mut self, version: impl Into<String>) -> Self {
        self.assumed.nomad_version = Some(version.into());
        self
    }

    /// The longest record, in bytes.
    pub fn max_record(mut self, bytes: usize) -> Self {
        self.read.records.max_record = bytes;
        self
    }

    /// The deepest nesting of JSON or HCL.
    pub fn max_nesting(mut self, levels: usize) -> Self {
        self.read.records.max_nesting = levels;
        self
    }

    /// How many archives may enclose one another.
    pub fn max_archive_depth(mut self, levels: usize) -> Self {
        self.read.sources.max_archive_depth = levels;
        self
    }

    /// The size, in bytes, above which input that expands implausibly is refused.
    pub fn max_expanded(mut self, bytes: u64) -> Self {
        self.read.sources.max_expanded = bytes;
        self
    }

    /// The least severity that fails the gate, by default [`Severity::Warning`]. With `None`, no finding does.
    pub fn fail_on(mut self, least: impl Into<Option<Severity>>) -> Self {
        self.gate.fail_on = least.into();
        self
    }

    /// The least confidence that fails the gate, by default [`Confidence::Likely`]. Other findings are still reported.
    pub fn min_confidence(mut self, least: Confidence) -> Self {
        self.gate.min_confidence = least;
        self
    }

    /// Makes the verdict incomplete if this rule could not judge every subject. Takes an id or `all`, and adds to
    /// earlier calls.
    pub fn require(mut self, rule: impl Into<String>) -> Self {
        self.gate.required.push(rule.into());
        self
    }

    /// Lets the gate pass although this rule could not judge something that happened. Takes an id or `all`, and adds
    /// to earlier calls. With `all`, the gate also passes when nothing was judged.
    pub fn allow_unchecked(mut self, rule: impl Into<String>) -> Self {
        self.gate.allowed_unchecked.push(rule.into());
        self
    }

    /// Reads rules, severities, thresholds and suppressions from a file like `nforensics.toml`. Unlike the command
    /// line, the library looks for none by itself.
    ///
    /// # Errors
    ///
    /// If the file cannot be read or has a mistake.
    pub fn config(mut self, path: impl AsRef<Path>) -> Result<Self, Error> {
        self.gate.config = Arc::new(Config::read(path.as_ref(), &mut self.catalog)?);
        self.thresholds = self.gate.config.thresholds.clone();
        Ok(self)
    }

    /// Adds the causes in a catalogue file to the built-in ones. Call it before a [`config`](Self::config) that names
    /// one of them.
    ///
    /// # Errors
    ///
    /// If the file cannot be read or has a mistake.
    pub fn catalog(mut self, path: impl AsRef<Path>) -> Result<Self, Error> {
        self.catalog.add(CatalogFile::read(path.as_ref())?.rows);
        Ok(self)
    }

    /// Reads an earlier report in JSON. Only findings that are new since then fail the gate.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, is no report, or is of a later schema version.
    pub fn baseline(mut self, path: impl AsRef<Path>) -> Result<Self, Error> {
        self.gate.baseline = Some(Arc::new(Baseline::read(path.as_ref())?));
        Ok(self)
    }

    /// By how many percent, rounded up, a finding may occur more often than in the baseline. By default 50.
    pub fn baseline_tolerance(mut self, percent: u32) -> Self {
        self.gate.tolerance = percent;
        self
    }

    /// Uses the thresholds, severities and disabled rules that a bundle was made with. By default every rule runs.
    pub fn bundle_settings(self, is_used: bool) -> Self {
        Self { uses_bundle_settings: is_used, ..self }
    }

    pub(crate) fn ending_process(self) -> Self {
        Self { ends_process: true, ..self }
    }

    /// Placeholders are numbered as they are met, so a redacted report has all its parts in every format.
    pub(crate) fn is_brief(&self) -> bool {
        self.parts == Parts::Brief && !self.redaction.is_on()
    }

    pub(crate) fn shows_rule(&self, id: &str) -> bool {
        self.only_rules.is_empty() || self.only_rules.iter().any(|only| only == id)
    }

    pub(crate) fn shows_diagnosis(&self, of: &Diagnosis<'_>) -> bool {
        self.shows_rule(of.id) || of.causes.iter().any(|cause| self.shows_rule(&cause.hit.row.id))
    }

    pub(crate) fn is_filtered(&self) -> bool {
        self.filter.is_set()
            || self.since.is_some()
            || self.until.is_some()
            || !self.only_rules.is_empty()
            || self.only_problem.is_some()
    }

    pub(crate) fn resolve(&self) -> Result<Resolved, Error> {
        self.gate.validate(&self.catalog)?;
        self.validate_rules().map_err(|why| Error::InvalidOption(format!("--rule: {why}")))?;
        let clocks = self.assumed.clocks()?;
        let window = Window::parse(self.since.as_deref(), self.until.as_deref(), &clocks)?;
        Ok(Resolved { window, clocks, nomad_version: self.assumed.version()? })
    }

    /// A rule that is misspelt, off or hidden would pass by finding nothing.
    fn validate_rules(&self) -> Result<(), String> {
        for id in &self.only_rules {
            rule_or_cause(id, &self.catalog)?;
            if let Some(path) = self.gate.config.path.as_ref().filter(|_| !self.gate.is_on(id)) {
                return Err(format!("{path} turns {id} off"));
            }
        }
        let hidden = self.gate.required.iter().find(|id| *id != ALL_RULES && !self.shows_rule(id));
        hidden.map_or(Ok(()), |id| Err(format!("it hides {id}, which --require names. Add --rule {id}")))
    }

    /// A time without a zone may mean UTC or the clock of the logs. Where those differ, a guess can hide the fault.
    pub(crate) fn refuse_ambiguous_window(&self, inputs: &[Input]) -> Result<(), Error> {
        let is_zoneless = |text: &&str| window::dated(text).is_some_and(|time| time.anchor != Anchor::Utc);
        let zoneless = [("--since", &self.since), ("--until", &self.until)]
            .into_iter()
            .find_map(|(option, text)| Some((option, text.as_deref().filter(is_zoneless)?)));
        let in_other_zone = |input: &Input| {
            let minutes = input.tally.zone_hints.iter().map(|hint| hint.offset / MINUTE).find(|offset| *offset != 0)?;
            let sign = if minutes < 0 { '-' } else { '+' };
            Some((input.path.clone(), format!("{sign}{:02}:{:02}", minutes.abs() / 60, minutes.abs() % 60)))
        };
        match zoneless.filter(|_| self.assumed.timezone.is_none()).zip(inputs.iter().find_map(in_other_zone)) {
            None => Ok(()),
            Some(((option, text), (path, zone))) => Err(Error::InvalidOption(format!(
                "{option} {text} has no time zone, and the times in {path} are in {zone}\n\
                 add --timezone={zone} for the time as the log shows it, or --timezone=UTC"
            ))),
        }
    }
}
