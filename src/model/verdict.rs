//! The gate's part of a report. These names are the JSON's, and a promise: add to them, never rename or remove.

use schemars::JsonSchema;
use serde::Serialize;

use super::Severity;

/// Whether the evidence passes the gate, and why.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Verdict {
    /// What the exit code says.
    pub outcome: Outcome,
    /// Why, in one sentence.
    pub reason: String,
    /// How many findings fail the gate.
    pub failing: usize,
    /// How many findings a suppression covers.
    pub suppressed: usize,
    /// How many findings the baseline covers.
    pub baselined: usize,
    /// The rules that keep the gate from passing, because they could not judge something that happened or are required
    /// and lacked evidence. Their `coverage` says what to capture.
    pub unchecked_rules: Vec<String>,
    /// The configuration file that was used.
    pub config: Option<String>,
    /// The rules that it turns off.
    pub disabled_rules: Vec<String>,
    /// Each of its suppressions, also those that cover nothing.
    pub suppressions: Vec<Suppression>,
    /// The baseline file that was used.
    pub baseline: Option<String>,
    /// What the baseline has and this report does not.
    pub gone: Vec<Gone>,
}

/// The gate's answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    /// No finding fails the gate. Exit code 0.
    Pass,
    /// At least one does. Exit code 1.
    Fail,
    /// None does, but evidence is missing or something happened that a rule could not judge. Exit code 3.
    #[default]
    Incomplete,
}

impl Outcome {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Incomplete => "incomplete",
        }
    }
}

/// Whether a finding fails the gate, or else why not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Standing {
    /// It fails the gate.
    #[default]
    Failing,
    /// It is less severe than `--fail-on`.
    BelowSeverity,
    /// It is less sure than `--min-confidence`.
    BelowConfidence,
    /// The baseline has it.
    Baselined,
    /// The configuration suppresses it.
    Suppressed,
    /// It happened before `collect` began to record.
    BeforeRecording,
}

/// An entry of the configuration that excuses findings.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Suppression {
    /// The rule that it applies to.
    pub rule: Option<String>,
    /// The pattern of the jobs that it applies to.
    pub job: Option<String>,
    /// The pattern of the namespaces that it applies to.
    pub namespace: Option<String>,
    /// The pattern of the names, or the id, of the nodes that it applies to.
    pub node: Option<String>,
    /// The known bug that it applies to, as `hashicorp/nomad#7320`.
    pub upstream: Option<String>,
    /// Why, in its author's words.
    pub reason: String,
    /// The last day on which it holds, in UTC.
    pub expires: Option<String>,
    /// That day has passed, so it excuses nothing.
    pub expired: bool,
    /// How many findings it matches.
    pub findings: usize,
}

/// The findings of a baseline that share a fingerprint which no longer occurs.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Gone {
    /// The rule's id.
    pub rule: String,
    /// The worst among them.
    pub severity: Severity,
    /// The job's namespace.
    pub namespace: Option<String>,
    /// The job's id.
    pub job: Option<String>,
    /// The task group.
    pub group: Option<String>,
    /// The task's name.
    pub task: Option<String>,
    /// What they share.
    pub fingerprint: String,
    /// False if it may still exist: the rule is off or lacked evidence, or a filter is set.
    pub confirmed: bool,
}
