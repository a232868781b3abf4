//! One root cause, and what it took down.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Component, Confidence, Evidence, Severity, Timestamp};

/// One root cause with all that follows from it. Every finding above `info` is in exactly one.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Problem {
    /// Counted from 1, in the order of the report.
    pub id: usize,
    /// What broke, and what that took down.
    pub headline: String,
    /// The worst among its findings.
    pub severity: Severity,
    /// `likely` if the blame or a link is inferred.
    pub confidence: Confidence,
    /// When it began.
    pub start: Option<Timestamp>,
    /// When the last job recovered; `null` if it goes on.
    pub end: Option<Timestamp>,
    /// It still held when the evidence ends.
    pub ongoing: bool,
    /// What is to blame; `null` if the evidence does not show it.
    pub cause: Option<RootCause>,
    /// The ids of the jobs that it hurt, sorted.
    pub jobs: Vec<String>,
    /// How it hurt each job. A job follows the one that it depends on.
    pub effects: Vec<Effect>,
    /// What was compared to place the blame, one sentence each.
    pub compared: Vec<String>,
    /// The explanations that the evidence cannot separate, and the test that would.
    pub undecided: Option<String>,
    /// The positions, in the report's list, of the changes just before it and during it. Oldest first.
    pub changes: Vec<usize>,
    /// What to do.
    pub action: String,
    /// The positions of its findings in the report's list.
    pub findings: Vec<usize>,
    /// The ids of its incidents, each cause before its consequences.
    pub incidents: Vec<usize>,
}

/// What is to blame for a problem.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct RootCause {
    /// The id of a rule, of a cause in the catalogue, or of a comparison such as `bad-node`.
    pub id: String,
    /// What has to change.
    pub component: Component,
    /// Set if one node is to blame.
    pub node_id: Option<String>,
    /// That node's name.
    pub node_name: Option<String>,
    /// The namespace of `job`.
    pub namespace: Option<String>,
    /// Set if one job, or its new version, is to blame.
    pub job: Option<String>,
    /// Set if one version of that job is to blame.
    pub job_version: Option<u64>,
    /// The cause in one line.
    pub summary: String,
    /// The decisive words, as the evidence has them. Empty if there are none.
    pub quote: String,
    /// The records that show it.
    pub evidence: Vec<Evidence>,
}

/// What a problem did to one job.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Effect {
    /// The job's namespace.
    pub namespace: Option<String>,
    /// The job's id. A dispatched or periodic job counts as its parent.
    pub job: String,
    /// The position, among the problem's effects, of the job through which it was hurt; `null` if it was hurt directly.
    pub through: Option<usize>,
    /// How the problem reached it.
    pub how: String,
    /// How sure that link is.
    pub confidence: Confidence,
    /// What else happened to it, such as a sound deployment that failed. One sentence each.
    pub remarks: Vec<String>,
    /// The positions of its outages in the report's list.
    pub outages: Vec<usize>,
    /// The positions of its findings in the report's list.
    pub findings: Vec<usize>,
}

/// One incident led to another.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Link {
    /// The id of the earlier incident.
    pub cause: usize,
    /// The id of the incident that followed.
    pub effect: usize,
    /// What they share: `allocation`, `deployment`, `job`, `node`, `dependency` or `cluster`.
    pub via: String,
    /// From the start of the cause to the start of the effect, if the two times can be compared.
    pub lag_ms: Option<i64>,
    /// `proven` if they share an allocation or a deployment, and their order is known.
    pub confidence: Confidence,
}
