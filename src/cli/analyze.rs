use std::path::PathBuf;

use clap::ValueEnum;

use super::evidence::EvidenceArgs;
use super::output::{self, Output};
use super::{Exit, Failure};
use crate::report::{Report, Severity, json, text};

/// Find anomalies, with the lines that prove them
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  nforensics analyze logs/ jobs/
  journalctl -u nomad | nforensics analyze - web.nomad
  nforensics analyze nomad-debug-*.tar.gz --job web --format json -o report.json

Exit codes: 0 no finding, 1 a finding at or above --fail-on, 2 bad usage or no evidence, 3 no finding but incomplete")]
pub(super) struct Args {
    /// The form of the report
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write the report to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The least severity that makes the exit code 1
    #[arg(long, value_enum, default_value_t, value_name = "SEVERITY")]
    fail_on: FailOn,
    #[command(flatten)]
    evidence: EvidenceArgs,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum FailOn {
    Info,
    #[default]
    Warning,
    Error,
    Critical,
    Never,
}

pub(super) fn run(args: &Args) -> Result<Exit, Failure> {
    let output = Output::new(args.output.as_deref(), &args.evidence.paths)?;
    let report = crate::analyze(&args.evidence.paths, &args.evidence.options())?;
    if !(args.format == Format::Text && output.is_terminal()) {
        output::warn_if_incomplete(&report.notes);
    }
    match args.format {
        Format::Text => output.write_styled(&text::report(&report, output.width())),
        Format::Json => output.write(|out| json::write(&report, out)),
    }?;
    Ok(verdict(&report, args.fail_on))
}

fn verdict(report: &Report, fail_on: FailOn) -> Exit {
    let least = match fail_on {
        FailOn::Info => Some(Severity::Info),
        FailOn::Warning => Some(Severity::Warning),
        FailOn::Error => Some(Severity::Error),
        FailOn::Critical => Some(Severity::Critical),
        FailOn::Never => None,
    };
    if least.is_some_and(|least| report.findings.iter().any(|finding| finding.severity >= least)) {
        Exit::Findings
    } else if report.is_complete() {
        Exit::Clean
    } else {
        Exit::Incomplete
    }
}
