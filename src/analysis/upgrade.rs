//! Holds the known bugs against two releases, and against a cluster's jobs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use nforensics_parsers::facts::{JobSpec, launcher_id};
use nforensics_parsers::version::Version;

use super::{Case, Options, build, on_threads, read, with_evidence};
use crate::catalog::bugs::{self, Bug, features};
use crate::error::Error;
use crate::model::{BugChange, BugFate, Exposure, JobId, Note, SCHEMA_VERSION, Upgrade, UpstreamStatus};
use crate::words::list;

const NO_RELEASE: &str = "the release that runs now is not known; give it with --nomad-version";

/// Lists the known bugs that a move to the release `to` fixes and brings. It starts from
/// [`nomad_version`](Options::nomad_version), or else from the oldest release in the evidence. `paths` may be empty,
/// or only job files.
///
/// # Errors
///
/// As for [`analyze`](super::analyze), and if either release is not known.
pub fn upgrade(
    to: &str,
    paths: impl IntoIterator<Item = impl AsRef<Path>>,
    options: &Options,
) -> Result<Upgrade, Error> {
    let to = Version::parse(to).ok_or_else(|| Error::expected("--to", to, "a release such as 1.6.3"))?;
    let paths: Vec<PathBuf> = paths.into_iter().map(|path| path.as_ref().into()).collect();
    let given = options.resolve()?.nomad_version;
    let no_release = || Error::InvalidOption(NO_RELEASE.into());
    if paths.is_empty() {
        return Ok(between(given.ok_or_else(no_release)?, to, None));
    }
    let of_case = |case: &Case<'_>| {
        let releases = case.history.versions();
        let from = given.or(releases.first().copied()).ok_or_else(no_release)?;
        let cluster = Cluster::of(case);
        let mut upgrade = between(from, to, Some(&cluster));
        upgrade.notes = cluster.notes;
        if releases.iter().any(|release| *release != from) {
            let releases = list(releases.iter().map(Version::to_string), 4);
            let message = format!("the evidence shows Nomad {releases}, and this list starts from {from}");
            upgrade.notes.push(Note { kind: "other-release".into(), message, inputs: Vec::new(), incomplete: false });
        }
        case.redacted(upgrade)
    };
    on_threads(options, || with_evidence(read(&paths, options, |input| input.tally.records() > 0)?, options, of_case))?
}

fn between(from: Version, to: Version, cluster: Option<&Cluster<'_>>) -> Upgrade {
    let change = |bug: &Bug| {
        let exposure = cluster.map(|cluster| cluster.exposure(bug));
        let is_seen = matches!(exposure, Some((Exposure::Seen, _)));
        let (change, affected) = match (bug.is_in(from), bug.is_in(to)) {
            (true, false) => (BugFate::Fixed, from),
            (false, true) => (BugFate::Brought, to),
            (true, true) if is_seen => (BugFate::Stays, to),
            _ => return None,
        };
        let (exposure, jobs) = exposure.unzip();
        Some(BugChange {
            id: bug.id(),
            url: bug.url(),
            summary: bug.summary.clone(),
            rule: bug.rule.clone(),
            change,
            certain: is_seen || !bug.since.is_empty(),
            fixed_in: bug.fix_after(affected).map(|fix| fix.to_string()),
            needs: bug.needs.iter().map(|feature| feature.words().into()).collect(),
            exposure,
            jobs: jobs.unwrap_or_default(),
            workaround: bug.workaround.clone(),
        })
    };
    let mut changes = Vec::from_iter(bugs::all().iter().filter_map(|bug| Some((bug.number, change(bug)?))));
    changes.sort_by_key(|(number, bug)| (bug.exposure, bug.change, *number));
    // A bug that shows under two rules has two entries.
    let mut listed = BTreeSet::new();
    let bugs = changes.into_iter().map(|(_, bug)| bug).filter(|bug| listed.insert(bug.id.clone())).collect();
    let downgrade = (to.number, to.stage) < (from.number, from.stage);
    Upgrade {
        schema_version: SCHEMA_VERSION,
        from: from.to_string(),
        to: to.to_string(),
        downgrade,
        bugs,
        notes: Vec::new(),
    }
}

struct Cluster<'h> {
    /// `None` for a job whose settings are not in the evidence.
    specs: BTreeMap<JobId, Option<&'h JobSpec>>,
    /// Some allocation is of an unknown job, or no job is known at all.
    lacks_jobs: bool,
    /// By the id of the bug.
    seen: BTreeMap<String, BTreeSet<JobId>>,
    notes: Vec<Note>,
}

fn job_id(namespace: Option<&str>, id: &str) -> JobId {
    JobId { namespace: namespace.unwrap_or("default").into(), job: launcher_id(id).into() }
}

impl<'h> Cluster<'h> {
    fn of(case: &Case<'h>) -> Self {
        let mut specs = BTreeMap::new();
        // A launcher sorts before the jobs that it launched.
        for job in &case.history.jobs {
            let spec: &mut Option<_> = specs.entry(job_id(job.namespace, job.id)).or_default();
            *spec = spec.or(job.newest_spec().map(|spec| spec.value));
        }
        let report = build::report(case, case.examine());
        let mut seen = BTreeMap::<_, BTreeSet<_>>::new();
        for finding in &report.findings {
            for bug in finding.upstream.iter().filter(|bug| bug.status != UpstreamStatus::FixedInThisVersion) {
                let job = finding.job.as_deref().map(|id| job_id(finding.namespace.as_deref(), id));
                seen.entry(bug.id.clone()).or_default().extend(job);
            }
        }
        let lacks_jobs = specs.is_empty() || case.history.allocs.iter().any(|alloc| alloc.job_id.is_none());
        let notes = report.notes.into_iter().filter(|note| note.kind == "unreadable").collect();
        Self { specs, lacks_jobs, seen, notes }
    }

    fn exposure(&self, bug: &Bug) -> (Exposure, Vec<JobId>) {
        if let Some(jobs) = self.seen.get(&bug.id()) {
            return (Exposure::Seen, jobs.iter().cloned().collect());
        }
        if bug.needs.is_empty() {
            return (Exposure::Any, Vec::new());
        }
        let (mut jobs, mut is_unknown) = (Vec::new(), self.lacks_jobs || !self.notes.is_empty());
        for (job, spec) in &self.specs {
            let is_used = spec.and_then(|spec| features::are_used_by(&bug.needs, spec));
            jobs.extend((is_used == Some(true)).then(|| job.clone()));
            is_unknown |= is_used.is_none();
        }
        match (jobs.is_empty(), is_unknown) {
            (false, _) => (Exposure::Used, jobs),
            (true, true) => (Exposure::Unknown, jobs),
            (true, false) => (Exposure::Unused, jobs),
        }
    }
}
