//! Fills in a bundle's manifest.

use std::collections::{BTreeMap, BTreeSet};

use nforensics_parsers::facts::launcher_id;
use nforensics_parsers::time::{Time, format_duration};
use serde_json::Value;

use super::slice::Member;
use crate::analysis::{Case, Options};
use crate::diagnosis::Found;
use crate::evidence::Part;
use crate::privacy::redact::Redactor;
use crate::rules::{Limit, Subject};
use crate::stored::manifest::{Choice, Coverage, Manifest, Settings, VERSION};

pub(super) fn of(case: &Case<'_>, members: &[Member<'_>], chosen: &[&Found<'_>], redactor: &mut Redactor) -> Manifest {
    let history = case.history;
    let coverage = |(input, member, replies): &Member<'_>| {
        let tally = &input.tally;
        let parts = [Part::Rest].into_iter().chain(replies.iter().copied()).filter(|_| input.has_several_parts());
        Coverage {
            member: member.clone(),
            records: tally.formats().map(|format| (format.word().into(), tally.records_of(format))).collect(),
            from: written(tally.span.map(|(from, _)| from)),
            to: written(tally.span.map(|(_, to)| to)),
            level: tally.level.map(|level| level.word().into()),
            client_log: tally.has_client_log,
            server_log: tally.has_server_log,
            flaws: tally.flaws.iter().map(|(flaw, at)| (flaw.word().into(), (at.count, at.first_line))).collect(),
            idle_heartbeats: tally.idle_heartbeats,
            breaks: history.breaks_in(input).iter().map(|gap| (gap.began.rfc3339(), gap.next_index)).collect(),
            observed_until: written(history.input_observed_until(input)),
            parts_observed_until: parts.map(|part| written(history.part_observed_until(input, part))).collect(),
        }
    };
    let is_needed = |id: &String| chosen.iter().flat_map(|(of, _)| &of.causes).any(|cause| cause.hit.row.id == *id);
    Manifest {
        nforensics_bundle: VERSION,
        made_by: concat!("nforensics ", env!("CARGO_PKG_VERSION")).into(),
        redaction: case.options.redaction.mode,
        options: settings(case.options),
        selection: choice(case, redactor),
        own_causes: case.options.catalog.own().iter().map(|row| row.id.clone()).filter(is_needed).collect(),
        servers_observed_until: written(history.servers_observed_until()),
        servers_last_write: written(history.time_at_index(u64::MAX)),
        inputs: members.iter().map(coverage).collect(),
        unreadable: Vec::from_iter(
            case.failures.iter().map(|failure| (redactor.path(&failure.path), redactor.text(&failure.cause))),
        ),
    }
}

fn written(time: Option<Time>) -> Option<String> {
    time.map(Time::rfc3339)
}

fn settings(options: &Options) -> Settings {
    let (config, mut thresholds) = (&options.gate.config, BTreeMap::<_, BTreeMap<_, _>>::new());
    for ((rule, name), limit) in &options.thresholds {
        let value = match limit {
            Limit::Count(count) => Value::from(*count),
            Limit::Duration(duration) => format_duration(*duration).into(),
        };
        thresholds.entry(rule.to_string()).or_default().insert(name.to_string(), value);
    }
    Settings {
        timezone: options.assumed.timezone.clone(),
        year: options.assumed.year,
        nomad_version: options.assumed.nomad_version.clone(),
        thresholds,
        severities: config.severities.iter().map(|(rule, severity)| (rule.to_string(), *severity)).collect(),
        disabled_rules: config.disabled.iter().map(ToString::to_string).collect(),
    }
}

fn choice(case: &Case<'_>, redactor: &mut Redactor) -> Choice {
    let filter = case.filter;
    let is_id = |node: &str| node.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    // A pattern would not fit the placeholders, so the jobs that it chose are listed.
    let allocs = case.history.allocs.iter().filter(|alloc| filter.shows_alloc(alloc)).map(Subject::alloc);
    let named = case.history.jobs.iter().map(Subject::job).chain(allocs).filter(|subject| filter.names(subject));
    let named = named.filter_map(|subject| subject.job).filter(|_| !filter.jobs.is_empty());
    let jobs =
        BTreeSet::from_iter(named.map(|id| if filter.names_job(launcher_id(id)) { launcher_id(id) } else { id }));
    let mut jobs = Vec::from_iter(jobs.iter().map(|job| redactor.name(job)));
    Choice {
        rules: case.options.only_rules.clone(),
        alloc: filter.alloc.as_deref().map(|alloc| redactor.text(alloc)),
        job: if jobs.len() == 1 { jobs.pop() } else { None },
        jobs,
        namespace: filter.namespace.as_deref().map(|namespace| redactor.name(namespace)),
        node: filter.node.as_deref().map(|node| if is_id(node) { redactor.text(node) } else { redactor.host(node) }),
        since: filter.since.map(Time::rfc3339),
        until: filter.until.map(Time::rfc3339),
    }
}
