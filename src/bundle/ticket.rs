//! Gathers the parts of a bug report from a finished slice.

use std::collections::{BTreeSet, BinaryHeap};
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::sync::LazyLock;

use nforensics_parsers::gather::{Format, clip};
use nforensics_parsers::time::Nanos;
use regex::Regex;
use serde_json::Value;

use super::moments::{Moments, time_in};
use super::steps;
use crate::analysis::Case;
use crate::model::{Quote, Quotes, Report, Ticket};
use crate::privacy::pattern;

/// More than any ticket has room for.
const MOST_QUOTES: usize = 2000;
const LONGEST_QUOTE: usize = 4000;
const BLOCKS: [&str; 4] = ["RestartPolicy", "ReschedulePolicy", "Update", "Migrate"];

/// Keeps the quotes of the lowest rank.
#[derive(Default)]
pub(super) struct Best {
    quotes: BinaryHeap<(Nanos, Quote)>,
    total: usize,
}

impl Best {
    pub fn offer(&mut self, rank: Nanos, path: &str, text: &str) {
        self.quotes
            .push((rank, Quote { path: path.into(), position: self.total, text: clip(text, LONGEST_QUOTE).into() }));
        self.total += 1;
        if self.quotes.len() > MOST_QUOTES {
            self.quotes.pop();
        }
    }

    pub fn finish(self) -> Quotes {
        Quotes { lines: self.quotes.into_sorted_vec().into_iter().map(|(_, quote)| quote).collect(), total: self.total }
    }
}

pub(super) fn of(slice: &Case<'_>, report: &Report, moments: &Moments, zip: &File) -> io::Result<Ticket> {
    let mut zip = zip::ZipArchive::new(zip)?;
    let (mut systems, [mut files, mut stored, mut servers, mut clients]) = (BTreeSet::new(), <[Best; 4]>::default());
    let jobs = slice.history.jobs.iter().filter(|job| slice.filter.names_job(job.id));
    let specs = jobs.filter_map(|job| job.newest_spec());
    let specs = BTreeSet::from_iter(specs.map(|spec| (&*spec.source.input.path, spec.source.cite.line)));
    // A slice of a facts file holds no lines.
    for input in slice.history.inputs.iter().filter(|input| input.origin.is_none()) {
        let (path, has) = (&*input.path, |format| input.tally.records_of(format) > 0);
        let log = if input.tally.has_server_log { &mut servers } else { &mut clients };
        let (mut in_job_file, mut rank) = (false, None);
        for (number, line) in (1..).zip(BufReader::new(zip.by_name(path)?).lines()) {
            let line = line?;
            systems.extend(system_in(&line));
            if specs.contains(&(path, number)) {
                stored_blocks(&line).iter().for_each(|block| stored.offer(0, path, block));
            }
            in_job_file |= has(Format::JobFile) && line.starts_with("job ");
            if in_job_file {
                files.offer(0, path, &line);
                in_job_file = line != "}";
            } else if has(Format::AgentLog) || has(Format::NeighbourLog) {
                rank = rank_of(&line, moments).or(rank);
                log.offer(rank.unwrap_or(Nanos::MAX), path, &line);
            }
        }
    }
    Ok(Ticket {
        systems: systems.into_iter().collect(),
        steps: steps::of(slice, report, moments),
        job: if files.total > 0 { files } else { stored }.finish(),
        server_logs: servers.finish(),
        client_logs: clients.finish(),
    })
}

/// `None` for a line that goes with the one before it. A request that only reads tells least.
fn rank_of(line: &str, moments: &Moments) -> Option<Nanos> {
    let distance = moments.distance(time_in(line)?).unwrap_or(0);
    Some(if line.contains("GET") && line.contains("request complete") { Nanos::MAX } else { distance })
}

/// From the attributes of a node.
fn system_in(line: &str) -> Option<String> {
    static ATTRIBUTE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#""(cpu\.arch|kernel\.name|kernel\.version|os\.name|os\.version)":"([^"]*)""#));
    let found =
        BTreeSet::from_iter(ATTRIBUTE.captures_iter(line).map(|found| format!("{} = {}", &found[1], &found[2])));
    (!found.is_empty()).then(|| Vec::from_iter(found).join(", "))
}

/// The blocks that say what Nomad must do after a failure, an update or a drain, from a line of JSON.
fn stored_blocks(line: &str) -> Vec<String> {
    fn job_in(value: &Value) -> Option<&Value> {
        match value {
            Value::Object(_) if value["TaskGroups"].is_array() => Some(value),
            Value::Object(fields) => fields.values().find_map(job_in),
            Value::Array(items) => items.iter().find_map(job_in),
            _ => None,
        }
    }
    fn blocks(kind: &str, of: &Value, depth: usize, lines: &mut Vec<String>) {
        let indent = "  ".repeat(depth);
        lines.push(format!("{indent}{kind} {}", of["Name"]));
        lines.extend(BLOCKS.iter().filter(|key| of[key].is_object()).map(|key| format!("{indent}  {key} {}", of[key])));
        for (kind, key) in [("group", "TaskGroups"), ("task", "Tasks")] {
            of[key].as_array().into_iter().flatten().for_each(|inner| blocks(kind, inner, depth + 1, lines));
        }
    }
    let (record, mut lines) = (serde_json::from_str(line.trim_end_matches(',')).unwrap_or_default(), Vec::new());
    job_in(&record).inspect(|job| blocks("job", job, 0, &mut lines));
    lines
}
