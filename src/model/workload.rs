//! How long each job's steps took, and what became of its work. `diff` compares these.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The jobs that ran, measured and not judged. What happened before a recording began is left out.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Workload {
    /// How much of the run this report covers.
    pub scope: Scope,
    /// By namespace and id.
    pub jobs: Vec<JobWork>,
}

/// How much of a run a report covers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Scope {
    /// All the evidence.
    #[default]
    Whole,
    /// The jobs that `--job` or `--namespace` chose, each of them whole.
    Jobs,
    /// What another filter chose, or a bundle. No job is measured.
    Part,
}

/// One job, together with the periodic or dispatched jobs that it launched.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct JobWork {
    /// The job's namespace; `default` if it is unknown.
    pub namespace: String,
    /// The job's id.
    pub job: String,
    /// It launches other jobs.
    pub launcher: bool,
    /// `null` unless it is a batch or sysbatch job.
    pub work: Option<Work>,
    /// By measure and group.
    pub timings: Vec<Timing>,
}

/// What became of a batch job's work. An allocation and its replacements are one run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Work {
    /// Runs that ended by themselves, with no failure.
    pub finished: u64,
    /// Runs whose last allocation failed.
    pub failed: u64,
    /// Runs that a drain, a preemption or a lost node ended, and that nothing replaced.
    pub lost: u64,
    /// Runs that ended because the job was stopped or updated.
    pub stopped: u64,
    /// Runs that had not ended when the evidence ends.
    pub unfinished: u64,
    /// The longest time that a finished run took, in seconds.
    pub longest_finished: Option<f64>,
    /// The longest time that an unfinished run was watched, in seconds.
    pub longest_unfinished: Option<f64>,
}

/// How long one step of a job took, in seconds.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Timing {
    /// What was timed.
    pub measure: Measure,
    /// The task group; `null` for a deployment.
    pub group: Option<String>,
    /// How often it was timed.
    pub samples: usize,
    /// The median of the samples.
    pub median: f64,
    /// At least three quarters of the samples took no longer.
    pub upper_quartile: f64,
    /// For a drain: the most allocations of the group that one drain moved.
    pub moved: Option<usize>,
    /// For downtime: an outage still lasts when the evidence ends, so the true length is greater.
    pub ongoing: bool,
}

/// A step that is timed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Measure {
    /// From the placement of an allocation until its main tasks run. A wait for the one that it replaces is left out.
    TimeToStart,
    /// From the same moment until it is marked healthy.
    TimeToHealthy,
    /// From the request to stop an allocation until its last task exits.
    TimeToStop,
    /// From the start of a deployment until it succeeds.
    Deployment,
    /// From the start of a drain until the group has left the node.
    Drain,
    /// The sum of the group's outages.
    Downtime,
}

impl Measure {
    pub(crate) fn words(self) -> &'static str {
        match self {
            Self::TimeToStart => "time to start",
            Self::TimeToHealthy => "time to healthy",
            Self::TimeToStop => "time to stop",
            Self::Deployment => "deployment",
            Self::Drain => "drain",
            Self::Downtime => "downtime",
        }
    }
}
