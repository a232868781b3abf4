use std::path::PathBuf;

use clap::ValueEnum;

use super::evidence::EvidenceArgs;
use super::output::{self, Output};
use super::{Exit, Failure};
use crate::report::{json, text};

/// Show what happened to every allocation, findings or not
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  nforensics timeline logs/ --alloc 9012b467
  nforensics timeline events.ndjson --job web --since 2024-06-11T09:00:00Z")]
pub(super) struct Args {
    /// The form of the timelines
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write them to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    evidence: EvidenceArgs,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

pub(super) fn run(args: &Args) -> Result<Exit, Failure> {
    let output = Output::new(args.output.as_deref(), &args.evidence.paths)?;
    let timeline = crate::timeline(&args.evidence.paths, &args.evidence.options())?;
    if !(args.format == Format::Text && output.is_terminal()) {
        output::warn_if_incomplete(&timeline.notes);
    }
    match args.format {
        Format::Text => output.write_styled(&text::timeline(&timeline, output.width())),
        Format::Json => output.write(|out| json::write(&timeline, out)),
    }?;
    Ok(if timeline.is_complete() { Exit::Clean } else { Exit::Incomplete })
}
