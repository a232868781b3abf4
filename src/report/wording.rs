//! The sentences that every report for people shares, as plain text. Each format makes them inert in its own way.

use std::collections::BTreeMap;

use crate::model::{
    Allocation, Coverage, DeploymentState, Evidence, Finding, Incident, Outcome, Report, Settings, SettingsBlock,
    Severity, Stderr, Timestamp, Upstream, UpstreamStatus, Verdict,
};
use crate::words::{count, list, short_id};

/// The job's id, with its namespace unless that is the default.
pub(crate) fn job_name(namespace: Option<&str>, job: &str) -> String {
    namespace
        .filter(|namespace| *namespace != "default")
        .map_or_else(|| job.into(), |namespace| format!("{namespace}/{job}"))
}

/// `job edge v0`.
pub(crate) fn job_label(namespace: Option<&str>, job: &str, version: Option<u64>) -> String {
    format!("job {}{}", job_name(namespace, job), version.map_or_else(String::new, |version| format!(" v{version}")))
}

/// `client-1 (Nomad 1.11.3)`, or the parts of that which are known.
pub(crate) fn node_label(name: Option<&str>, id: Option<&str>, version: Option<&str>) -> Option<String> {
    let node = name.map(String::from).or(id.map(|id| format!("node {}", short_id(id))));
    match (node, version) {
        (Some(node), Some(version)) => Some(format!("{node} (Nomad {version})")),
        (node, version) => node.or(version.map(|version| format!("Nomad {version}"))),
    }
}

pub(crate) fn subject(finding: &Finding) -> String {
    let parts = [
        finding.job.as_deref().map(|job| job_label(finding.namespace.as_deref(), job, finding.job_version)),
        finding.group.as_ref().map(|group| format!("group {group}")),
        finding.alloc_id.as_deref().map(|id| format!("alloc {}", short_id(id))),
        finding.deployment_id.as_deref().map(|id| format!("deployment {}", short_id(id))),
        node_label(finding.node_name.as_deref(), finding.node_id.as_deref(), finding.nomad_version.as_deref()),
        (finding.occurrences > 1).then(|| count(finding.occurrences, "time")),
        Some(finding.confidence.word().into()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

pub(crate) fn others(report: &Report, incident: &Incident) -> Option<String> {
    let others: Vec<_> = incident.findings[1..].iter().map(|at| &report.findings[*at]).collect();
    let first = others.first()?;
    let (noun, id): (_, fn(&Finding) -> Option<&str>) = match first {
        Finding { alloc_id: Some(_), .. } => ("more allocation", |finding| finding.alloc_id.as_deref().map(short_id)),
        Finding { deployment_id: Some(_), .. } => {
            ("more deployment", |finding| finding.deployment_id.as_deref().map(short_id))
        }
        Finding { job: Some(_), .. } => ("more job", |finding| finding.job.as_deref()),
        _ => ("more agent", |finding| finding.node_name.as_deref().or(finding.node_id.as_deref().map(short_id))),
    };
    Some(format!("{}: {}", count(others.len(), noun), list(others.iter().filter_map(|finding| id(finding)), 5)))
}

pub(crate) fn known(bug: &Upstream) -> String {
    format!("{}{}; {}", if bug.unique { "" } else { "consistent with " }, bug.url, fix_status(bug))
}

pub(crate) fn fix_status(bug: &Upstream) -> String {
    let fixed = list(&bug.fixed_in, 4);
    match (bug.status, fixed.is_empty()) {
        _ if bug.any_release => "it does not depend on Nomad's version".into(),
        (UpstreamStatus::Affected, true) => "this version is affected".into(),
        (UpstreamStatus::Affected, false) => format!("this version is affected, fixed in {fixed}"),
        (UpstreamStatus::FixedInThisVersion, _) => {
            format!("fixed in {fixed}, so on this version it may be a regression")
        }
        (UpstreamStatus::VersionUnknown, true) => "no fixed release is known".into(),
        (UpstreamStatus::VersionUnknown, false) => format!("fixed in {fixed}; the version here is unknown"),
    }
}

/// What keeps the gate from passing, for the reader who stops after one line. A finding matters more.
pub(crate) fn main_lack(report: &Report) -> Option<String> {
    let Verdict { unchecked_rules, outcome, .. } = &report.verdict;
    let lacks_spec = |row: &&Coverage| {
        unchecked_rules.contains(&row.rule) && row.needs.iter().any(|need| need.starts_with("the job spec"))
    };
    let (lacking, all) = (report.summary.allocations_without_job, report.summary.allocations);
    let (what, rules) = match report.coverage.iter().filter(lacks_spec).count() {
        _ if unchecked_rules.is_empty() || *outcome == Outcome::Fail => return None,
        0 => ("some evidence is missing".into(), unchecked_rules.len()),
        rules if lacking >= all => {
            (format!("the evidence has no job spec for its {}", count(all, "allocation")), rules)
        }
        rules => (format!("the evidence has no job spec for {lacking} of its {all} allocations"), rules),
    };
    Some(format!("{what}, so {} could not be checked. The end of this report says what to add.", count(rules, "rule")))
}

pub(crate) fn tally(report: &Report) -> String {
    let of = |severity: Severity| report.findings.iter().filter(|finding| finding.severity == severity).count();
    let counts = [
        (Severity::Critical, "critical finding"),
        (Severity::Error, "error"),
        (Severity::Warning, "warning"),
        (Severity::Info, "info finding"),
    ];
    let found: Vec<_> = counts
        .iter()
        .filter(|(severity, _)| of(*severity) > 0)
        .map(|(severity, noun)| count(of(*severity), noun))
        .collect();
    let allocations = count(report.summary.allocations, "allocation");
    match (found.is_empty(), report.unchecked_rules() > 0 || !report.is_complete()) {
        (true, _) if report.summary.allocations == 0 => "no finding in the evidence, which has no allocation".into(),
        (true, true) => format!("no finding in {allocations}, but some checks did not run"),
        (true, false) => format!("no finding in {allocations}"),
        (false, _) if report.summary.allocations == 0 => list(found, 4),
        (false, _) => format!("{}, {allocations} seen", list(found, 4)),
    }
}

pub(crate) fn location(evidence: &Evidence) -> String {
    match evidence.column {
        ..=200 => format!("{}:{}", evidence.path, evidence.line),
        column => format!("{}:{}:{column}", evidence.path, evidence.line),
    }
}

/// The rules that lack one thing, and the commands that capture it.
#[derive(Default)]
pub(crate) struct Lacking<'r> {
    pub rules: Vec<&'r str>,
    pub commands: Vec<&'r str>,
}

/// Rules that lack the same thing share an entry, so that the reader gets a short list of commands.
pub(crate) fn lacks(coverage: &[Coverage]) -> Vec<(&str, Lacking<'_>)> {
    let mut by_lack: BTreeMap<&str, Lacking<'_>> = BTreeMap::new();
    for rule in coverage {
        for (lack, command) in rule.needs.iter().map(|need| need.split_once(": ").unwrap_or((need, ""))) {
            let Lacking { rules, commands } = by_lack.entry(lack).or_default();
            rules.extend((!rules.contains(&&*rule.rule)).then_some(&*rule.rule));
            commands.extend((!commands.contains(&command) && !command.is_empty()).then_some(command));
        }
    }
    let mut by_lack = Vec::from_iter(by_lack);
    by_lack.sort_by_key(|(_, lacking)| std::cmp::Reverse(lacking.rules.len()));
    by_lack
}

/// `2024-06-11 07:14:02.118 to 07:14:09.004 UTC`.
pub(crate) fn stretch(from: Timestamp, to: Timestamp) -> String {
    let to_date = if from.date() == to.date() { String::new() } else { to.date() + " " };
    format!("{} {} to {to_date}{} {}", from.date(), from.time_of_day(), to.time_of_day(), to.zone())
}

/// An incident's start, and its end or that it goes on.
pub(crate) fn when(incident: &Incident) -> String {
    match (incident.start, incident.end) {
        (Some(start), _) if incident.ongoing => format!("since {start}, and not over at the end of the evidence"),
        (None, _) if incident.ongoing => "since an unknown time, and not over at the end of the evidence".into(),
        (Some(start), Some(end)) if start.to_string() != end.to_string() => stretch(start, end),
        (Some(start), _) => format!("at {start}"),
        (None, _) => "at an unknown time".into(),
    }
}

/// The lowest running count against the desired one; `None` where no count is desired, as for a node.
pub(crate) fn running(incident: &Incident) -> Option<String> {
    let desired = incident.desired?;
    Some(match incident.lowest_running {
        Some(lowest) if lowest < desired => format!("down to {lowest} of {desired} running"),
        Some(lowest) => format!("at least {lowest} running, {desired} desired"),
        None => format!("{desired} desired, lowest running count unknown"),
    })
}

/// Both of those on one line.
pub(crate) fn extent(incident: &Incident) -> String {
    running(incident).map_or_else(|| when(incident), |running| format!("{} · {running}", when(incident)))
}

pub(crate) fn client_restarted(alloc: &Allocation) -> String {
    match alloc.client_restarts.as_deref() {
        None => "unknown: no log of its client covers the allocation's life".into(),
        Some([]) => "no: its log shows no start during the allocation's life".into(),
        Some(restarts) => {
            let restarts = restarts.iter().map(|restart| {
                let time = restart.time.map_or_else(|| "an unknown time".into(), |time| time.to_string());
                restart.nomad_version.as_ref().map_or(time.clone(), |version| format!("{time} (Nomad {version})"))
            });
            format!("yes, at {}", list(restarts, 3))
        }
    }
}

pub(crate) fn settings_title(settings: &Settings) -> String {
    let job = job_label(settings.namespace.as_deref(), &settings.job, settings.job_version);
    let caution = if settings.job_version.is_none() { " (from a job file, which may not be what ran)" } else { "" };
    format!("{job}, group {}{caution}", settings.group)
}

/// What a block is called, indented under its task.
pub(crate) fn block_label(block: &SettingsBlock) -> String {
    match (&*block.kind, &block.task, &block.service) {
        ("task", Some(task), _) => format!("task {task}"),
        ("group", ..) => "group".into(),
        (kind, _, Some(service)) => format!("  {kind} {service}"),
        (kind, ..) => format!("  {kind}"),
    }
}

/// Finds a report's allocations by id.
pub(crate) struct Allocations<'r> {
    all: &'r [Allocation],
    positions: BTreeMap<Option<&'r str>, usize>,
}

impl<'r> Allocations<'r> {
    pub fn of(report: &'r Report) -> Self {
        let positions = report.allocations.iter().enumerate().map(|(at, alloc)| (alloc.id.as_deref(), at));
        Self { all: &report.allocations, positions: positions.collect() }
    }

    /// The positions of those that a finding concerns, its subject first.
    pub fn concerned(&self, finding: &'r Finding) -> impl Iterator<Item = usize> {
        // Events pasted without their allocation's id still make a timeline.
        let has_own = finding.alloc_id.is_some() || finding.evidence.iter().any(|step| step.event.is_some());
        let related = finding.related_alloc_ids.iter().map(|id| Some(id.as_str()));
        let ids = has_own.then_some(finding.alloc_id.as_deref()).into_iter().chain(related);
        ids.filter_map(|id| self.positions.get(&id).copied())
    }

    /// The one that best shows a finding.
    pub fn example(&self, finding: &'r Finding) -> Option<&'r Allocation> {
        self.concerned(finding).next().map(|at| &self.all[at])
    }

    pub fn stderr(&self, finding: &'r Finding) -> Option<&'r Stderr> {
        let tasks = self.example(finding)?.tasks.iter();
        tasks.filter(|task| finding.task.is_none() || task.name == finding.task).find_map(|task| task.stderr.as_ref())
    }
}

/// What is known of an allocation besides its events.
pub(crate) fn about(alloc: &Allocation) -> Vec<String> {
    let parts = [
        alloc.job.as_deref().map(|job| job_label(alloc.namespace.as_deref(), job, alloc.job_version)),
        alloc.group.as_ref().map(|group| format!("group {group}")),
        node_label(alloc.node_name.as_deref(), alloc.node_id.as_deref(), alloc.nomad_version.as_deref()),
        alloc.status.clone(),
        alloc.replaces.as_deref().map(|id| format!("replaces {}", short_id(id))),
        alloc.replaced_by.as_deref().map(|id| format!("replaced by {}", short_id(id))),
        alloc.evicted_by.as_deref().map_or_else(
            || alloc.stop_reason.clone(),
            |id| {
                let of_job = alloc.evicted_by_job.as_ref().map_or_else(String::new, |job| format!(" of job {job}"));
                Some(format!("evicted by {}{of_job}", short_id(id)))
            },
        ),
    ];
    parts.into_iter().flatten().collect()
}

/// The tally, and how it folds.
pub(crate) fn verdict(report: &Report) -> String {
    let is_folded = report.incidents.len() < report.findings.len();
    tally(report)
        + &if is_folded { format!(", in {}", count(report.incidents.len(), "incident")) } else { String::new() }
}

pub(crate) fn versions(report: &Report) -> String {
    match &report.summary.nomad_versions[..] {
        [] => "version unknown (the evidence does not name it)".into(),
        versions => list(versions, 8),
    }
}

pub(crate) fn what_was_read(report: &Report) -> String {
    let records = count(report.inputs.iter().map(|input| input.records).sum::<u64>(), "record");
    let span = report.summary.from.zip(report.summary.to).map(|(from, to)| format!(", {}", stretch(from, to)));
    format!("{}, {records}{}", count(report.inputs.len(), "file"), span.unwrap_or_default())
}

/// Why the verdict is not to be trusted in full.
pub(crate) fn cautions(report: &Report) -> Vec<String> {
    let notes = report.notes.iter().filter(|note| note.incomplete).map(|note| note.to_string());
    notes.chain(main_lack(report)).collect()
}

/// What one step of a proof shows.
pub(crate) fn step(step: &Evidence) -> String {
    let event = [step.task.as_deref(), step.event.as_deref()].into_iter().flatten().collect::<Vec<_>>().join(" ");
    [event, step.note.clone()].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}

/// A deployment's counts, and why it ended badly.
pub(crate) fn progress(state: &DeploymentState) -> String {
    let mut what = format!("{} placed, {} of {} healthy", state.placed, state.healthy, state.desired);
    what.extend((state.unhealthy > 0).then(|| format!(", {} unhealthy", state.unhealthy)));
    what.extend((state.canaries > 0).then_some(if state.promoted { ", promoted" } else { ", not promoted" }));
    what.extend(matches!(&*state.status, "failed" | "cancelled").then(|| format!(". {}", state.description)));
    what
}

/// Advice, and the command that it ends in.
pub(crate) fn split_command(advice: &str) -> (&str, Option<&str>) {
    let colon = [": nomad ", ": nforensics ", ": journalctl "].iter().filter_map(|start| advice.find(start)).min();
    colon.map_or((advice, None), |colon| (&advice[..colon], Some(&advice[colon + 2..])))
}
