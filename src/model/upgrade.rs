//! The result of `rules --to`. These names are the JSON's, and a promise: add to them, never rename or remove.

use schemars::JsonSchema;
use serde::Serialize;

use super::Note;

/// The known bugs that a move from one Nomad release to another fixes and brings.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Upgrade {
    /// The version of this format: 1.
    pub schema_version: u32,
    /// The release that runs now.
    pub from: String,
    /// The release to move to.
    pub to: String,
    /// It is an older one.
    pub downgrade: bool,
    /// By `exposure`, then by `change`.
    pub bugs: Vec<BugChange>,
    /// What the reader should know about the evidence.
    pub notes: Vec<Note>,
}

/// What the move does to one bug.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct BugChange {
    /// As `hashicorp/nomad#7320`.
    pub id: String,
    /// The issue or pull request.
    pub url: String,
    /// The bug in one line.
    pub summary: String,
    /// The rule or cause that finds it.
    pub rule: String,
    /// Whether the move fixes it or brings it.
    pub change: BugFate,
    /// False if its first release is not known, so that the release without the fix may be older than the bug.
    pub certain: bool,
    /// The nearest release with the fix, after the one that has the bug.
    pub fixed_in: Option<String>,
    /// What a job must all use to meet it.
    pub needs: Vec<String>,
    /// How near it is to this cluster; `null` without evidence.
    pub exposure: Option<Exposure>,
    /// The jobs in which it was seen, or else those that use what it needs.
    pub jobs: Vec<JobId>,
    /// What helps until the fix is installed.
    pub workaround: String,
}

/// What a move between releases does to a bug.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum BugFate {
    /// Only the release to move to has it.
    Brought,
    /// Only the release that runs now has it.
    Fixed,
    /// Both have it. It is listed only if it was seen.
    Stays,
}

/// How near a bug is to a cluster. Ordered, nearest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Exposure {
    /// A finding in the evidence fits it.
    Seen,
    /// A job uses all that it needs.
    Used,
    /// No feature of a job is known that it needs.
    Any,
    /// The evidence does not show enough of every job.
    Unknown,
    /// No job in the evidence uses all that it needs.
    Unused,
}

/// A job, or one that launches others.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct JobId {
    /// Its namespace; `default` if it is unknown.
    pub namespace: String,
    /// Its id.
    pub job: String,
}
