//! Decides whether a report passes. It marks findings and never removes one.

mod baseline;
mod suppression;
mod verdict;

use std::sync::Arc;

pub(crate) use baseline::Baseline;

use crate::catalog::Catalog;
use crate::config::{ALL_RULES, Config, rule_or_cause};
use crate::error::Error;
use crate::model::{Confidence, Coverage, Finding, Report, Severity, Standing};

#[derive(Clone, Debug)]
pub(crate) struct Gate {
    /// With `None`, no finding fails.
    pub fail_on: Option<Severity>,
    pub min_confidence: Confidence,
    pub required: Vec<String>,
    pub allowed_unchecked: Vec<String>,
    pub config: Arc<Config>,
    pub baseline: Option<Arc<Baseline>>,
    /// By how many percent a count may exceed the baseline's.
    pub tolerance: u32,
}

impl Default for Gate {
    fn default() -> Self {
        Self {
            fail_on: Some(Severity::Warning),
            min_confidence: Confidence::Likely,
            required: Vec::new(),
            allowed_unchecked: Vec::new(),
            config: Arc::default(),
            baseline: None,
            tolerance: 50,
        }
    }
}

impl Gate {
    /// A misspelt or disabled rule would satisfy `--require` by never being checked.
    pub fn validate(&self, catalog: &Catalog) -> Result<(), Error> {
        let invalid = |why| Error::InvalidOption(format!("--require: {why}"));
        for id in self.required.iter().filter(|id| *id != ALL_RULES) {
            rule_or_cause(id, catalog).map_err(invalid)?;
            if let Some(path) = self.config.path.as_ref().filter(|_| self.config.disabled.contains(id)) {
                return Err(invalid(format!("{path} turns {id} off")));
            }
        }
        for id in self.allowed_unchecked.iter().filter(|id| *id != ALL_RULES) {
            rule_or_cause(id, catalog).map_err(|why| Error::InvalidOption(format!("--allow-unchecked: {why}")))?;
        }
        Ok(())
    }

    /// Whether `--allow-unchecked` or the configuration lists this very word.
    pub fn allows(&self, word: &str) -> bool {
        self.allowed_unchecked.iter().chain(&self.config.allow_unchecked).any(|id| id == word)
    }

    fn requires(&self, word: &str) -> bool {
        self.required.iter().any(|id| id == word)
    }

    /// Whether the gate may pass although nothing at all was judged.
    pub fn may_pass_blind(&self) -> bool {
        self.allows(ALL_RULES) && !self.requires(ALL_RULES)
    }

    /// Whether what a rule lacked keeps the gate from passing. A rule's name outranks `all`, and a tie is required.
    fn is_held_up_by(&self, row: &Coverage) -> bool {
        let said_of = |word: &str| (self.requires(word) || self.allows(word)).then(|| self.requires(word));
        let lacked = match said_of(&row.rule).or_else(|| said_of(ALL_RULES)) {
            Some(true) => row.not_checked,
            Some(false) => 0,
            None => row.unjudged,
        };
        lacked > 0 && !row.recorded
    }

    /// Whether a rule or a cause may give findings.
    pub fn is_on(&self, id: &str) -> bool {
        !self.config.disabled.contains(id)
    }

    /// For a bundle. These severities name jobs and nodes, so its manifest cannot carry them.
    pub fn without_severities_by_subject(&self) -> Self {
        let config = Config { severities_by_subject: Vec::new(), ..Config::clone(&self.config) };
        Self { config: Arc::new(config), ..self.clone() }
    }

    /// Sets the standing of each finding, and the verdict.
    pub fn judge(&self, report: &mut Report, is_filtered: bool) {
        let suppressions = suppression::apply(&self.config.suppressions, &mut report.findings);
        for finding in failing(&mut report.findings) {
            if let Some((standing, reason)) = self.why_it_does_not_count(finding) {
                (finding.standing, finding.standing_reason) = (standing, Some(reason.into()));
            }
        }
        let grown = self
            .baseline
            .as_ref()
            .map(|baseline| baseline.cover(failing(&mut report.findings).collect(), self.tolerance));
        failing(&mut report.findings)
            .filter(|finding| self.fail_on.is_none_or(|least| finding.severity < least))
            .for_each(|finding| finding.standing = Standing::BelowSeverity);
        report.verdict = verdict::of(self, report, suppressions, grown.unwrap_or_default(), is_filtered);
    }

    /// What excuses a finding by itself. Those that count go on to the baseline and to `--fail-on`.
    fn why_it_does_not_count(&self, finding: &Finding) -> Option<(Standing, &'static str)> {
        if finding.confidence < self.min_confidence {
            return Some((Standing::BelowConfidence, "not counted: it is not proven"));
        }
        None
    }
}

/// The findings that nothing has excused so far.
fn failing(findings: &mut [Finding]) -> impl Iterator<Item = &mut Finding> {
    findings.iter_mut().filter(|finding| finding.standing == Standing::Failing)
}
