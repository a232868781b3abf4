//! The result of `diff`. These names are the JSON's, and a promise: add to them, never rename or remove.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::{Measure, Outcome, Severity, Work};

/// Two runs of one workload, compared. Each list has what got worse first.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Diff {
    /// The version of this format: 1.
    pub schema_version: u32,
    /// `fail` if the new run is worse. Otherwise `incomplete` if there are `gaps`, and `pass` if there are none.
    pub outcome: Outcome,
    /// Something got worse. False is no all-clear: read `outcome`.
    pub worse: bool,
    /// Why, in one sentence.
    pub reason: String,
    /// The earlier run.
    pub old: DiffSide,
    /// The later run.
    pub new: DiffSide,
    /// What could not be compared, and may hide something worse.
    pub gaps: Vec<String>,
    /// The findings of either run.
    pub findings: Vec<FindingDiff>,
    /// What became of each batch job's work, and the jobs that only one run has.
    pub outcomes: Vec<OutcomeDiff>,
    /// The timings of the jobs that both runs have.
    pub timings: Vec<TimingDiff>,
    /// How jitter was told from change.
    pub jitter: Jitter,
}

/// One of the two runs.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct DiffSide {
    /// As it was given; `null` if it is redacted.
    pub path: Option<String>,
    /// Its Nomad release, or several with commas between them, oldest first.
    pub nomad: Option<String>,
}

/// How the new run differs from the old one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Trend {
    /// Only the new run has this finding.
    New,
    /// It is more severe, more frequent or slower, or less work finished.
    Worse,
    /// One of the runs does not show it.
    NotChecked,
    /// Only the old run has this finding.
    Gone,
    /// The reverse of `worse`.
    Better,
    /// It differs by no more than chance does.
    Same,
}

impl Trend {
    pub(crate) fn is_bad(self) -> bool {
        matches!(self, Self::New | Self::Worse)
    }
}

/// The findings that share a fingerprint, in both runs.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct FindingDiff {
    /// The rule's id.
    pub rule: String,
    /// The worst in the new run, or else in the old one.
    pub severity: Severity,
    /// The job's namespace.
    pub namespace: Option<String>,
    /// The job's id, or that of the job that launched it.
    pub job: Option<String>,
    /// The task group.
    pub group: Option<String>,
    /// The task's name.
    pub task: Option<String>,
    /// For a finding of no job: the node or agent of the one that is shown.
    pub node_name: Option<String>,
    /// How it changed.
    pub change: Trend,
    /// How often it happened in the old run.
    pub old: u64,
    /// How often it happened in the new run.
    pub new: u64,
    /// What happened; `null` if it is redacted, or a baseline is all there is.
    pub headline: Option<String>,
    /// What else to know about the change.
    pub remark: Option<String>,
    /// False if it is suppressed or too mild, and so has no part in the verdict.
    pub counts: bool,
}

/// What became of one job's work, in both runs.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct OutcomeDiff {
    /// The job's namespace.
    pub namespace: String,
    /// The job's id, or that of the job that launched it.
    pub job: String,
    /// `null` if the old run has no such batch job.
    pub old: Option<Work>,
    /// `null` if the new run has no such batch job.
    pub new: Option<Work>,
    /// How it changed.
    pub change: Trend,
    /// The same for people.
    pub summary: String,
    /// False if it has no part in the verdict.
    pub counts: bool,
}

/// One timing of one job, in both runs.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct TimingDiff {
    /// The job's namespace.
    pub namespace: String,
    /// The job's id, or that of the job that launched it.
    pub job: String,
    /// The task group; `null` for a deployment.
    pub group: Option<String>,
    /// What was timed.
    pub measure: Measure,
    /// The median in the old run, in seconds.
    pub old: Option<f64>,
    /// The median in the new run, in seconds.
    pub new: Option<f64>,
    /// How often it was timed in the old run.
    pub old_samples: usize,
    /// How often it was timed in the new run.
    pub new_samples: usize,
    /// How it changed.
    pub change: Trend,
    /// What else to know about the change.
    pub remark: Option<String>,
    /// False if it has no part in the verdict.
    pub counts: bool,
}

/// A timing has changed only if it passes both the ratio and its floor. With fewer than 3 samples in a run, both are a
/// quarter higher.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Jitter {
    /// The slower median is at least this many times the faster one.
    pub ratio: f64,
    /// The slower median is at least this many seconds above the faster run's upper quartile.
    pub floors: BTreeMap<Measure, f64>,
}

impl Default for Jitter {
    /// A restart delay varies by a quarter. Nomad's polling and batching add about a second to a step, and a loaded
    /// machine about two to a start. A stop has none of these.
    fn default() -> Self {
        let floors = [
            (Measure::TimeToStart, 3.0),
            (Measure::TimeToHealthy, 3.0),
            (Measure::TimeToStop, 2.0),
            (Measure::Deployment, 3.0),
            (Measure::Drain, 3.0),
            (Measure::Downtime, 3.0),
        ];
        Self { ratio: 1.5, floors: floors.into() }
    }
}
