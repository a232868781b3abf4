//! The log lines that name a chosen job, or its evaluations, deployments and allocations. No rule may need them, and
//! yet they show a maintainer what Nomad decided.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use nforensics_parsers::facts::{Fact, launcher_id};
use nforensics_parsers::gather::Format;
use regex::{Captures, Regex};
use rustc_hash::FxHashMap;

use super::selection::Selection;
use crate::analysis::Case;
use crate::ingest::{Chunk, Chunks};
use crate::privacy::pattern;
use crate::source::{self, Root};

/// A name after the words that introduce it: in quotes, which may be escaped, or bare.
fn named_after(lead: &str) -> Regex {
    pattern(&format!(r#"(?:{lead})(?:\\*"([^"\\<][^"\\]*)|([^\s"\\,&?)<>\]{{}}]+))"#))
}

static JOB: LazyLock<Regex> = LazyLock::new(|| {
    named_after(
        r#"(?-u:\b)(?:[a-z]+_)?job(?:_id|_name)?(?:=|\\*": ?)|JobID(?:: ?|\\*": ?)|ns: [^,\s]*, id: |"job":\{"ID":|/v1/job/|/v1/jobs\?\S*?prefix=|nomad/jobs/"#,
    )
});
/// `job "web"` in a sentence, and an allocation's name as the value of a field.
static JOB_IN_PASSING: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?-u:\b)[Jj]ob \\*["']([^"'\\]+)|["=]([^\s"\\=\[]+)\.[^\s".\[]+\[[0-9]+\]"#));
static NAMESPACE: LazyLock<Regex> =
    LazyLock::new(|| named_after(r#"(?-u:\b)namespace(?:=|\\*": ?)|Namespace: |<ns: "#));
static OTHER_NAME: LazyLock<Regex> =
    LazyLock::new(|| named_after(r#"(?-u:\b)(?:task_group|group|task|task_name)(?:=|\\*": ?)|Desired Changes for "#));
/// The scheduler counts its decisions under keys that start with the group's name.
static COUNTED_GROUP: LazyLock<Regex> = LazyLock::new(|| pattern(r#"([^\s"=]+)_ignore(?:=|\\*":)"#));
static NODE: LazyLock<Regex> = LazyLock::new(|| named_after(r#"(?-u:\b)node_name(?:=|\\*": ?)"#));
static WARNING: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\[(?:WARN|ERR)|@level\\*": ?\\*"(?:warn|error)"#));
static ID: LazyLock<Regex> = LazyLock::new(|| pattern(r"[0-9a-f]{8,}(?:(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})?"));
static OWN_ID: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?:eval|deployment)(?:_id|_created|_updated)?[\\"=: ]+([0-9a-f-]{36})"#));

fn value<'t>(found: &Captures<'t>) -> Option<regex::Match<'t>> {
    found.iter().skip(1).flatten().next()
}

fn values<'t>(of: &'static Regex, text: &'t str) -> impl Iterator<Item = &'t str> {
    of.captures_iter(text).filter_map(|found| value(&found)).map(|value| value.as_str())
}

fn is_name(value: &str) -> bool {
    value.starts_with(char::is_alphanumeric) && !matches!(value, "true" | "false" | "null")
}

fn jobs_in(text: &str) -> impl Iterator<Item = &str> {
    values(&JOB, text).chain(values(&JOB_IN_PASSING, text)).filter(|job| is_name(job))
}

/// A job's id without what a URL, a variable's path or a launch adds to it.
fn stem(job: &str) -> &str {
    ["/", "%2F", "@"].iter().fold(job, |job, end| job.split(end).next().unwrap_or(job))
}

pub(super) struct Mentions<'s> {
    chosen: &'s Selection<'s>,
    /// By their first eight characters.
    ids: FxHashMap<String, BTreeSet<String>>,
    /// The chosen jobs whose ids are no plain words, so that they need no introduction.
    unmistakable: Option<AhoCorasick>,
    /// The paths of the logs that have such a line.
    pub logs: BTreeSet<String>,
    /// What such a line or a warning gives as a name. No fact may hold it, so redaction would not know it.
    pub names: BTreeSet<String>,
    pub hosts: BTreeSet<String>,
}

impl<'s> Mentions<'s> {
    pub fn find(case: &Case<'_>, roots: &[Root], chosen: &'s Selection<'s>) -> Self {
        let history = case.history;
        let jobs = history.jobs.iter().filter(|job| chosen.has_job(job.id, job.namespace)).map(|job| job.id);
        let jobs = jobs.map(launcher_id).filter(|id| id.contains(['-', '_']) && id.contains(char::is_alphabetic));
        let mut mentions = Self {
            chosen,
            ids: FxHashMap::default(),
            unmistakable: AhoCorasick::new(BTreeSet::from_iter(jobs)).ok(),
            logs: BTreeSet::new(),
            names: BTreeSet::new(),
            hosts: BTreeSet::new(),
        };
        let facts = history.inputs.iter().flat_map(|input| &input.observations).map(|seen| &seen.fact);
        let ids = facts.filter(|fact| chosen.has_subject_of(fact) == Some(true)).filter_map(|fact| match fact {
            Fact::Eval(eval) => Some(&*eval.id),
            Fact::Deployment(deployment) => Some(&*deployment.id),
            _ => None,
        });
        let allocs = history.allocs.iter().filter_map(|alloc| alloc.id).filter(|id| chosen.has_alloc(id));
        ids.chain(allocs).for_each(|id| mentions.add_id(id));
        mentions.read_logs(case, roots);
        mentions
    }

    /// Only a log may tell which evaluations are a job's, and another server's log may name them by id alone.
    fn read_logs(&mut self, case: &Case<'_>, roots: &[Root]) {
        let logs = case.history.inputs.iter().filter(|input| {
            input.origin.is_none()
                && [Format::AgentLog, Format::NeighbourLog].iter().any(|of| input.tally.records_of(*of) > 0)
        });
        let (logs, settings) = (BTreeSet::from_iter(logs.map(|input| &*input.path)), case.options.read);
        let holds_any =
            |root: &&Root| logs.range(&*root.path..).next().is_some_and(|path| path.starts_with(&root.path));
        for root in roots.iter().filter(holds_any) {
            source::open(root, settings.sources, &mut |path, stream| {
                if !logs.contains(path) {
                    return Ok(());
                }
                for chunk in Chunks::new(stream, settings.chunk_bytes) {
                    if let Chunk::Lines { bytes, .. } = chunk {
                        String::from_utf8_lossy(&bytes).lines().for_each(|line| self.learn(path, line));
                    }
                }
                Ok(())
            });
        }
    }

    fn learn(&mut self, path: &str, line: &str) {
        let jobs = Vec::from_iter(jobs_in(line));
        if !jobs.is_empty() && jobs.iter().all(|job| self.is_chosen(job, line)) {
            values(&OWN_ID, line).for_each(|id| self.add_id(id));
        }
        if self.are_in(line) {
            self.logs.insert(path.into());
        } else if !WARNING.is_match(line) {
            return;
        }
        let others = [&*NAMESPACE, &OTHER_NAME, &COUNTED_GROUP].into_iter().flat_map(|of| values(of, line));
        let names = values(&JOB, line).map(stem).chain(others).map(|name| name.trim_start_matches("group-"));
        let names = names.filter(|name| is_name(name) && *name != "total");
        self.names.extend(names.map(String::from));
        self.hosts.extend(values(&NODE, line).map(String::from));
    }

    fn add_id(&mut self, id: &str) {
        if let Some(start) = id.get(..8) {
            self.ids.entry(start.into()).or_default().insert(id.into());
        }
    }

    fn is_chosen(&self, job: &str, line: &str) -> bool {
        let namespace = values(&NAMESPACE, line).next().filter(|name| !matches!(*name, "*" | "%2A"));
        [job, launcher_id(job), stem(job)].iter().any(|id| self.chosen.has_job(id, namespace))
    }

    pub fn are_in(&self, line: &str) -> bool {
        self.has_id_in(line) || jobs_in(line).any(|job| self.is_chosen(job, line)) || self.has_bare_job_in(line)
    }

    /// Either the line or the evidence may have only the start of an id.
    fn has_id_in(&self, line: &str) -> bool {
        ID.find_iter(line).map(|id| id.as_str()).any(|id| {
            self.ids
                .get(&id[..8])
                .into_iter()
                .flatten()
                .any(|known| known.starts_with(id) || id.starts_with(&**known) && id.len() == 36)
        })
    }

    /// As a word of its own. As the value of a field it may be a task or a service of another job.
    fn has_bare_job_in(&self, line: &str) -> bool {
        self.unmistakable.iter().flat_map(|jobs| jobs.find_overlapping_iter(line)).any(|found| {
            let (before, after) = (&line[..found.start()], &line[found.end()..]);
            before.ends_with([' ', '[', '('])
                && (after.is_empty() || after.starts_with([' ', ']', ')', ',', ':']))
                && self.is_chosen(&line[found.range()], line)
        })
    }
}

/// The line, less the names of the jobs that the bundle does not hold.
pub(super) fn without_other_jobs(line: &str, selection: &Selection<'_>) -> String {
    // The job of a chosen allocation is then unknown, and may be any.
    if !selection.has_any_job() {
        return line.into();
    }
    let is_other = |job: &&str| is_name(job) && ![*job, stem(job)].iter().any(|id| selection.has_job(id, None));
    let hide = |found: &Captures<'_>| {
        let around = value(found).map(|job| job.as_str()).filter(is_other).and_then(|job| found[0].rsplit_once(job));
        around.map_or_else(|| found[0].to_owned(), |(lead, rest)| format!("{lead}other-job{rest}"))
    };
    JOB_IN_PASSING.replace_all(&JOB.replace_all(line, hide), hide).into_owned()
}
