//! Chooses what is shown.

use nforensics_parsers::time::Time;
use wildmatch::WildMatch;

use crate::history::{Alloc, Deployment, History, Job};
use crate::rules::{Finding, Need, Subject};
use nforensics_parsers::facts::launcher_id;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Filter {
    pub alloc: Option<String>,
    /// Any one of them must match.
    pub jobs: Vec<WildMatch>,
    pub namespace: Option<String>,
    pub node: Option<String>,
    pub since: Option<Time>,
    pub until: Option<Time>,
}

/// Either may be the shorter one, since the evidence can hold only a prefix too.
fn same_id(id: Option<&str>, wanted: &str) -> bool {
    id.is_some_and(|id| id.starts_with(wanted) || wanted.starts_with(id))
}

/// A periodic or dispatched job also goes by the id of the job that launched it.
fn is_job(pattern: &WildMatch, id: &str) -> bool {
    pattern.matches(id) || pattern.matches(launcher_id(id))
}

impl Filter {
    pub fn is_set(&self) -> bool {
        *self != Self::default()
    }

    /// Whether it points at something to look at. A namespace alone only says where.
    pub fn chooses_subjects(&self) -> bool {
        Self { namespace: None, ..self.clone() }.is_set()
    }

    /// Whether it chooses allocations, jobs or nodes, and not only a time or a namespace.
    pub fn names_subjects(&self) -> bool {
        self.alloc.is_some() || !self.jobs.is_empty() || self.node.is_some()
    }

    /// Whether `--job` lets this job through.
    pub fn names_job(&self, id: &str) -> bool {
        self.jobs.is_empty() || self.jobs.iter().any(|pattern| is_job(pattern, id))
    }

    pub fn names(&self, subject: &Subject<'_>) -> bool {
        self.alloc.as_deref().is_none_or(|prefix| same_id(subject.alloc.and_then(|alloc| alloc.id), prefix))
            && subject.job.map_or(self.jobs.is_empty(), |id| self.names_job(id))
            // A node or a server belongs to every namespace, and so does a subject whose own is unknown.
            && self.namespace.as_deref().zip(subject.namespace).is_none_or(|(wanted, own)| own == wanted)
            && self.node.as_deref().is_none_or(|node| subject.node_name == Some(node) || same_id(subject.node_id, node))
    }

    /// What is undated or on another clock is shown, since it may lie within the window.
    pub fn overlaps(&self, from: Option<Time>, to: Option<Time>) -> bool {
        !self.since.zip(to).is_some_and(|(since, to)| to.surely_before(since))
            && !self.until.zip(from).is_some_and(|(until, from)| until.surely_before(from))
    }

    pub fn shows_time(&self, time: Option<Time>) -> bool {
        self.overlaps(time, time)
    }

    pub fn shows_finding(&self, finding: &Finding<'_>) -> bool {
        let is_named =
            self.names(&finding.subject) || finding.allocs.iter().any(|alloc| self.names(&Subject::alloc(alloc)));
        let to = if finding.ongoing { None } else { finding.until.or(finding.time) };
        is_named && (self.overlaps(finding.time, to) || finding.also_at.iter().any(|time| self.shows_time(*time)))
    }

    /// Whether the subject that lacked this is one that the user asked about.
    pub fn shows_need(&self, history: &History<'_>, need: &Need<'_>) -> bool {
        let allocs_of = |job: &Job<'_>| history.allocs_at(&job.allocs).any(|alloc| self.shows_alloc(alloc));
        match *need {
            Need::Spec(alloc) | Need::AllocJson(alloc) | Need::ClientVersion(alloc) => self.may_show_alloc(alloc),
            Need::Job(namespace, id) => {
                history.job(namespace, id).is_none_or(|job| self.names(&Subject::job(job)) || allocs_of(job))
            }
            _ => true,
        }
    }

    /// An allocation of an unknown job may be one of the job that the user asked about.
    fn may_show_alloc(&self, alloc: &Alloc<'_>) -> bool {
        self.shows_alloc(alloc)
            || alloc.job_id.is_none() && Self { jobs: Vec::new(), ..self.clone() }.shows_alloc(alloc)
    }

    pub fn shows_alloc(&self, alloc: &Alloc<'_>) -> bool {
        self.names(&Subject::alloc(alloc)) && self.overlaps(alloc.first_time(), alloc.end_time())
    }

    pub fn shows_deployment(&self, history: &History<'_>, deployment: &Deployment<'_>) -> bool {
        let ended = deployment.ending().and_then(|ending| history.time_of_revision(&ending));
        let is_named = self.names(&Subject::deployment(deployment))
            || history.allocs_at(&deployment.allocs).any(|alloc| self.names(&Subject::alloc(alloc)));
        is_named && self.overlaps(history.time_of_revision(&deployment.revisions[0]), ended)
    }

    /// The patterns of `--job` that fit no job. One that fits must not excuse another that is misspelt.
    pub fn unmatched_jobs(&self, history: &History<'_>) -> Vec<String> {
        let of_allocs = history.allocs.iter().filter_map(|alloc| Some((alloc.job_id?, alloc.namespace)));
        let jobs = history.jobs.iter().map(|job| (job.id, job.namespace)).chain(of_allocs);
        let jobs =
            jobs.filter(|(_, own)| self.namespace.as_deref().zip(*own).is_none_or(|(wanted, own)| own == wanted));
        let unmatched = self.jobs.iter().filter(|pattern| !jobs.clone().any(|(id, _)| is_job(pattern, id)));
        unmatched.map(ToString::to_string).collect()
    }

    /// Whether anything in the evidence passes. If not, a clean result would mean nothing.
    pub fn matches_anything(&self, history: &History<'_>) -> bool {
        let (from, to) = super::window::span(history).unzip();
        let subjects = (history.allocs.iter().map(Subject::alloc))
            .chain(history.jobs.iter().map(Subject::job))
            .chain(history.nodes.iter().map(Subject::node))
            .chain([Subject::default()]);
        // A misspelt namespace must not pass because the nodes are in every one.
        let is_in_namespace = |subject: &Subject<'_>| {
            self.namespace.as_deref().is_none_or(|wanted| subject.namespace.unwrap_or("default") == wanted)
        };
        self.overlaps(from, to) && subjects.into_iter().any(|subject| self.names(&subject) && is_in_namespace(&subject))
    }
}
