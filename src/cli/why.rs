use std::path::PathBuf;

use clap::{Arg, ValueEnum};

use super::evidence::EvidenceArgs;
use super::output::{self, Output};
use super::redact::RedactArgs;
use super::{Exit, Failure};
use crate::report::{json, text};

/// Say why an allocation stopped or restarted, or why a job is not running
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  nforensics why 628dd20a evidence
  nforensics why web evidence --namespace shop")]
#[command(mut_args = without_filters)]
pub(super) struct Args {
    /// A job's id, or an allocation's id or the start of it
    subject: String,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write the answer to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    evidence: EvidenceArgs,
    #[command(flatten)]
    redact: RedactArgs,
    #[command(flatten)]
    catalog: super::catalog::CatalogArgs,
}

/// The subject takes their place.
fn without_filters(arg: Arg) -> Arg {
    match arg.get_id().as_str() {
        "namespace" => arg.help("Look for the subject only in this namespace"),
        _ if arg.get_help_heading() == Some("Filters") => arg.hide(true).conflicts_with("subject"),
        _ => arg,
    }
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

pub(super) fn run(args: &Args) -> Result<Exit, Failure> {
    let output = Output::new(args.output.as_deref(), &[&args.evidence.paths[..], &args.catalog.catalogs].concat())?;
    let options = args.catalog.apply(args.redact.apply(args.evidence.options(), [&output].into_iter()))?;
    let why = crate::analysis::why(&args.subject, &args.evidence.paths, &options.ending_process())?;
    if !(args.format == Format::Text && output.is_terminal()) {
        output::warn_if_incomplete(&why.notes);
    }
    match args.format {
        Format::Text => output.write_styled(&text::why(&why, output.width()))?,
        Format::Json => output.write(|out| json::write(&why, out))?,
    }
    Ok(if why.is_complete() { Exit::Clean } else { Exit::Incomplete })
}
