//! The result of `analyze`. These names are the JSON's, and a promise: add to them, never rename or remove.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Allocation, Cause, Change, Delay, Deployment, Link, Notice, Outage, Problem, Settings, Standing, Timestamp,
    Unexplained, Verdict, Workload,
};

/// What the rules found, what they could not check, and the timelines concerned.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Report {
    /// The version of this format: 1.
    pub schema_version: u32,
    /// Whether the evidence passes the gate, and why.
    pub verdict: Verdict,
    /// One for each independent root cause. The one that did most harm is first.
    pub problems: Vec<Problem>,
    /// The ids of the jobs that ran and that no problem hurt, sorted.
    pub unaffected_jobs: Vec<String>,
    /// Oldest first.
    pub outages: Vec<Outage>,
    /// The changes that the problems refer to, oldest first.
    pub changes: Vec<Change>,
    /// Each job's timings and work, which `diff` compares.
    pub workload: Workload,
    /// Worst first, then oldest first.
    pub findings: Vec<Finding>,
    /// The findings grouped for people, worst first.
    pub incidents: Vec<Incident>,
    /// Which incident led to which.
    pub links: Vec<Link>,
    /// The warnings and errors that nothing explains: errors first, then the most frequent.
    pub unexplained: Vec<Unexplained>,
    /// One entry for each rule that is on.
    pub coverage: Vec<Coverage>,
    /// The restarts that could not be held against a `shutdown_delay`, because the job is missing.
    pub unjudged_restarts: Vec<Restart>,
    /// A filter chose what to look at, so its timelines and notices are here even with no finding.
    pub filtered: bool,
    /// The timelines of the allocations that the findings concern, and of those that a filter chose.
    pub allocations: Vec<Allocation>,
    /// The deployments that those findings and allocations concern.
    pub deployments: Vec<Deployment>,
    /// The settings that findings and allocations refer to by position.
    pub settings: Vec<Settings>,
    /// The warnings and errors logged around what a filter chose, oldest first.
    pub notices: Vec<Notice>,
    /// What the evidence holds as a whole.
    pub summary: Summary,
    /// What the reader should know about the evidence.
    pub notes: Vec<Note>,
    /// Each file or archive member that was read, by path.
    pub inputs: Vec<Input>,
}

impl Report {
    /// False if an input could not be read or a filter matched nothing, so that having no finding means little.
    /// See [`coverage`](Self::coverage) for what single rules lacked.
    pub fn is_complete(&self) -> bool {
        !self.notes.iter().any(|note| note.incomplete)
    }

    pub(crate) fn unchecked_rules(&self) -> usize {
        self.coverage.iter().filter(|rule| rule.not_checked > 0 && !rule.recorded).count()
    }
}

/// How bad a finding is. Ordered, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// Context only.
    Info,
    /// Degraded or risky.
    Warning,
    /// Work failed or is stuck.
    Error,
    /// An invariant is broken, or an agent died.
    Critical,
}

impl Severity {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Error => "error",
            Self::Critical => "critical",
        }
    }
}

/// How sure a finding is. Ordered, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Confidence {
    /// A step is inferred; the message says which.
    Likely,
    /// The cited records establish it.
    Proven,
}

impl Confidence {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Likely => "likely",
            Self::Proven => "proven",
        }
    }
}

/// One anomaly of one allocation, task, deployment, job or node. A part of the subject that is unknown or does not
/// apply is `null`.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Finding {
    /// The rule's id.
    pub rule: String,
    /// How bad it is.
    pub severity: Severity,
    /// How sure it is.
    pub confidence: Confidence,
    /// Whether it fails the gate, or else why not.
    pub standing: Standing,
    /// The same for people, where there is more to say than its severity: a suppression's reason, or what makes it new.
    pub standing_reason: Option<String>,
    /// The job's namespace.
    pub namespace: Option<String>,
    /// The job's id.
    pub job: Option<String>,
    /// The job's version.
    pub job_version: Option<u64>,
    /// The task group.
    pub group: Option<String>,
    /// The allocation's id, or a prefix if that is all that is known.
    pub alloc_id: Option<String>,
    /// The task's name.
    pub task: Option<String>,
    /// The deployment's id or a prefix of it.
    pub deployment_id: Option<String>,
    /// The node's id or a prefix of it.
    pub node_id: Option<String>,
    /// The node's or agent's name.
    pub node_name: Option<String>,
    /// The release of the agent concerned, at that time.
    pub nomad_version: Option<String>,
    /// When it happened or began.
    pub time: Option<Timestamp>,
    /// When it ended or last happened, if that is another time.
    pub until: Option<Timestamp>,
    /// It still held when the evidence ends.
    pub ongoing: bool,
    /// How often it happened to this subject. The evidence is that of one occasion.
    pub occurrences: usize,
    /// What happened, and for a likely finding, what was inferred.
    pub message: String,
    /// What happened, alone.
    pub headline: String,
    /// The steps that were inferred.
    pub inferred: Vec<String>,
    /// Why it matters.
    pub impact: String,
    /// What to do.
    pub advice: String,
    /// If its job version may be at fault: the paths of the fields which that version changed, as `group/task/Field`.
    pub changed_fields: Vec<String>,
    /// The wait that should have happened and did not.
    pub skipped_delay: Option<Delay>,
    /// The position of the settings in force, in the report's list.
    pub settings: Option<usize>,
    /// Other allocations that it concerns.
    pub related_alloc_ids: Vec<String>,
    /// A stable hash of rule, namespace, job, group, task and cause. Not unique.
    pub fingerprint: String,
    /// The id of the incident that it belongs to.
    pub incident: usize,
    /// The id of the problem that it belongs to; `null` at severity `info`.
    pub problem: Option<usize>,
    /// The records that prove it. Never empty.
    pub evidence: Vec<Evidence>,
    /// What has to change, the most likely first. At most three.
    pub causes: Vec<Cause>,
    /// The known bugs that it matches.
    pub upstream: Vec<Upstream>,
}

/// A place in an input.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Evidence {
    /// As it was given; `archive!member` inside an archive.
    pub path: String,
    /// Counted from 1.
    pub line: u64,
    /// In bytes, counted from 1.
    pub column: u32,
    /// As written, at most 500 characters, and stopping short of any secret.
    pub excerpt: String,
    /// What it shows.
    pub note: String,
    /// In a finding: the number of the step of the proof. Several inputs can show one step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<usize>,
    /// In a finding: when it happened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Timestamp>,
    /// In a finding: the task whose event it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// In a finding: the type of that event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<String>,
}

/// A known bug that a finding matches.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Upstream {
    /// The issue or pull request.
    pub url: String,
    /// The same, as `hashicorp/nomad#7320`.
    pub id: String,
    /// The bug in one line.
    pub summary: String,
    /// The first release with the fix, in each series that got it.
    pub fixed_in: Vec<String>,
    /// Whether the agent concerned had the fix.
    pub status: UpstreamStatus,
    /// It does not depend on Nomad's release.
    pub any_release: bool,
    /// Nothing else is known to leave this trace. Otherwise the finding is only consistent with the bug.
    pub unique: bool,
    /// What helps until the fix is installed.
    pub workaround: String,
}

/// Whether a release has the fix for a bug.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum UpstreamStatus {
    /// It lacks the fix.
    Affected,
    /// It has the fix, so this may be a regression.
    FixedInThisVersion,
    /// The evidence does not name the release.
    VersionUnknown,
}

/// Like findings (same rule, job, task, cause and problem) as one entry.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Incident {
    /// Counted from 1, in the order of the report.
    pub id: usize,
    /// The worst among its findings.
    pub severity: Severity,
    /// The positions of its findings in the report's list, the best example first.
    pub findings: Vec<usize>,
    /// The id of the incident that this one is a consequence of.
    pub caused_by: Option<usize>,
    /// When its first finding began.
    pub start: Option<Timestamp>,
    /// When its last finding ended; `null` if it goes on.
    pub end: Option<Timestamp>,
    /// It still held when the evidence ends.
    pub ongoing: bool,
    /// The fewest allocations of the group that had all their main tasks running meanwhile; `null` if the evidence leaves
    /// that open.
    pub lowest_running: Option<u64>,
    /// The group's `count`; `null` if unknown, and for batch and system jobs.
    pub desired: Option<u64>,
}

/// How many subjects a rule could judge.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Coverage {
    /// The rule's id.
    pub rule: String,
    /// The fault that it looks for.
    #[serde(skip)]
    pub(crate) summary: &'static str,
    /// Subjects found or clear.
    pub checked: u64,
    /// Subjects for which it cannot tell. At least 1 if the evidence would not even show its subjects.
    pub not_checked: u64,
    /// Those among them to which something happened. Any of these keeps the gate from passing.
    pub unjudged: u64,
    /// A complete recording by `collect` holds all that the rule needs for its time, so nothing is held against it.
    pub recorded: bool,
    /// What is missing, a colon, and the command that captures it.
    pub needs: Vec<String>,
}

/// One restart of a task.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Restart {
    /// The allocation's id.
    pub alloc_id: Option<String>,
    /// The task's name.
    pub task: Option<String>,
    /// When it was requested, or else when the process was gone.
    pub time: Option<Timestamp>,
    /// Why, in a few words.
    pub cause: String,
    /// It was asked for, as opposed to following an exit.
    pub requested: bool,
    /// From the request to the exit, if the evidence shows both.
    pub request_to_exit_ms: Option<i64>,
    /// The same for people, to the precision that is known.
    pub request_to_exit: Option<String>,
    /// The record of the request, or else of the restart.
    pub evidence: Evidence,
}

/// What the evidence holds.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Summary {
    /// How many allocations are shown.
    pub allocations: usize,
    /// How many of those ran under settings that are not in the evidence.
    pub allocations_without_job: usize,
    /// Every Nomad release that it names, oldest first.
    pub nomad_versions: Vec<String>,
    /// Its earliest time.
    pub from: Option<Timestamp>,
    /// Its latest time.
    pub to: Option<Timestamp>,
}

/// Something to know about the evidence as a whole or one input.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Note {
    /// A stable word for its kind, such as `unreadable` or `no-time-zone`.
    pub kind: String,
    /// What it is and what to do.
    pub message: String,
    /// The paths of the inputs that it holds for; none if it is about the evidence as a whole.
    pub inputs: Vec<String>,
    /// It makes the verdict incomplete.
    pub incomplete: bool,
}

impl std::fmt::Display for Note {
    /// The inputs, then the message.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if !self.inputs.is_empty() {
            write!(f, "{}: ", crate::words::list(&self.inputs, 3))?;
        }
        f.write_str(&self.message)
    }
}

/// A file or an archive's member.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Input {
    /// As it was given; `archive!member` inside an archive.
    pub path: String,
    /// The kinds of record in it.
    pub formats: Vec<String>,
    /// How many records were read.
    pub records: u64,
    /// How many lines or records were not Nomad's, or damaged.
    pub skipped: u64,
}
