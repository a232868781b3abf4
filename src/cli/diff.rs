use std::path::PathBuf;

use clap::ValueEnum;

use super::evidence::ReadingArgs;
use super::gate::ConfigArgs;
use super::output::{self, Output};
use super::redact::RedactArgs;
use super::{Exit, Failure};
use crate::analysis::{self, Options};
use crate::report::{diff, json};

/// Compare two runs of one workload, such as before and after a Nomad upgrade
#[derive(clap::Args)]
#[command(mut_arg("task_logs", |arg| arg.hide(true)), after_help = "\
Examples:
  nforensics diff before/ after/
  nforensics diff last-release.json evidence --format markdown -o diff.md

Exit codes: 0 NEW is no worse, 1 NEW is worse, 2 bad usage or no evidence, 3 it cannot be judged")]
pub(super) struct Args {
    /// The earlier run: a folder, file or archive of evidence, or a report saved with `analyze --format json`
    old: PathBuf,
    /// The later run, in any of those forms
    new: PathBuf,
    /// The form of the comparison
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write the comparison to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Compare only this job. `*` stands for any characters. May be repeated
    #[arg(long, value_name = "ID", help_heading = "Filters")]
    job: Vec<String>,
    /// Compare only this namespace
    #[arg(long, value_name = "NAME", help_heading = "Filters")]
    namespace: Option<String>,
    #[command(flatten)]
    config: ConfigArgs,
    #[command(flatten)]
    reading: ReadingArgs,
    #[command(flatten)]
    redact: RedactArgs,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Markdown,
    Html,
}

pub(super) fn run(args: &Args) -> Result<Exit, Failure> {
    let paths = [args.old.clone(), args.new.clone()];
    let output =
        Output::new(args.output.as_deref(), &Vec::from_iter(paths.iter().cloned().chain(args.config.files())))?;
    let options = args.job.iter().fold(args.reading.options(&paths), Options::job);
    let options = args.namespace.iter().fold(options, Options::namespace);
    let options = args.config.apply(args.redact.apply(options, [&output].into_iter()))?;
    let result = analysis::diff(&args.old, &args.new, &options)?;
    if !matches!(args.format, Format::Text) || args.output.is_some() {
        result.gaps.iter().for_each(|gap| output::tell("warning", gap));
    }
    match args.format {
        Format::Text => output.write_styled(&diff::text(&result, output.width())),
        Format::Json => output.write(|out| json::write(&result, out)),
        Format::Markdown => output.write(|out| out.write_all(diff::markdown(&result).as_bytes())),
        Format::Html => output.write(|out| out.write_all(diff::html(&result).as_bytes())),
    }?;
    Ok(result.outcome.into())
}
