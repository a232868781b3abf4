use std::path::PathBuf;

use clap::ValueEnum;

use super::evidence::EvidenceArgs;
use super::output::{self, Output};
use super::redact::RedactArgs;
use super::{Exit, Failure};
use crate::analysis::Options;
use crate::report::html::{self, HtmlOptions};
use crate::report::{json, jsonl, markdown, text};

/// Show what happened to every allocation, with or without a finding
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  nforensics timeline logs/ --alloc 9012b467
  nforensics timeline evidence --cluster --format markdown
  nforensics timeline events.ndjson --job web --since 2024-06-11T09:00:00Z")]
pub(super) struct Args {
    /// Show one list by time instead: changes, node events, first failures, outages and recoveries
    #[arg(long)]
    cluster: bool,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write the timelines to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    evidence: EvidenceArgs,
    #[command(flatten)]
    redact: RedactArgs,
    #[command(flatten)]
    catalog: super::catalog::CatalogArgs,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Jsonl,
    /// Not with --cluster
    Html,
    /// Only with --cluster
    Markdown,
}

pub(super) fn run(args: &Args) -> Result<Exit, Failure> {
    let output = Output::new(args.output.as_deref(), &[&args.evidence.paths[..], &args.catalog.catalogs].concat())?;
    let options = args.catalog.apply(args.redact.apply(args.evidence.options(), [&output].into_iter()))?;
    if args.cluster {
        return cluster(args, options, &output);
    }
    let render: fn(&crate::model::Timeline, &Output) -> Result<(), Failure> = match args.format {
        Format::Text => |timeline, output| output.write_styled(&text::timeline(timeline, output.width())),
        Format::Json => |timeline, output| output.write(|out| json::write(timeline, out)),
        Format::Jsonl => |timeline, output| output.write(|out| jsonl::timeline(timeline, out)),
        Format::Html => return picture(args, options, &output),
        Format::Markdown => return Err(String::from("--format markdown needs --cluster").into()),
    };
    let timeline = crate::analysis::timeline(&args.evidence.paths, &options.ending_process())?;
    if !(args.format == Format::Text && output.is_terminal()) {
        output::warn_if_incomplete(&timeline.notes);
    }
    render(&timeline, &output)?;
    Ok(if timeline.is_complete() { Exit::Clean } else { Exit::Incomplete })
}

fn cluster(args: &Args, options: Options, output: &Output) -> Result<Exit, Failure> {
    let render: fn(&crate::model::ClusterTimeline, &Output) -> Result<(), Failure> = match args.format {
        Format::Text => |timeline, output| output.write_styled(&text::cluster(timeline, output.width())),
        Format::Markdown => {
            |timeline, output| output.write(|out| out.write_all(markdown::cluster(timeline).as_bytes()))
        }
        Format::Json => |timeline, output| output.write(|out| json::write(timeline, out)),
        Format::Jsonl => |timeline, output| output.write(|out| jsonl::cluster(timeline, out)),
        Format::Html => {
            return Err(String::from("--cluster has no HTML form. Use: nforensics analyze --format html").into());
        }
    };
    let timeline = crate::analysis::cluster_timeline(&args.evidence.paths, &options.ending_process())?;
    if !(args.format == Format::Text && output.is_terminal()) {
        output::warn_if_incomplete(&timeline.notes);
    }
    render(&timeline, output)?;
    Ok(if timeline.is_complete() { Exit::Clean } else { Exit::Incomplete })
}

/// The same page as that of `analyze`, findings marked, but with every allocation.
fn picture(args: &Args, mut options: Options, output: &Output) -> Result<Exit, Failure> {
    options.parts = crate::analysis::Parts::EveryTimeline;
    let report = crate::analysis::analyze(&args.evidence.paths, &options)?;
    output::warn_if_incomplete(&report.notes);
    let page = html::report(&report, &HtmlOptions { omits_gate: true });
    output.write(|out| out.write_all(page.as_bytes()))?;
    Ok(if report.is_complete() { Exit::Clean } else { Exit::Incomplete })
}
