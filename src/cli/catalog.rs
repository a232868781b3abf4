use std::path::PathBuf;

use super::output::Output;
use super::{Exit, Failure};
use crate::analysis::{Options, samples};
use crate::error::Error;
use crate::words::count;

#[derive(clap::Args)]
pub(super) struct CatalogArgs {
    /// Add your own causes from this file to the built-in ones; may be repeated
    #[arg(long = "catalog", value_name = "FILE", help_heading = "Reading")]
    pub catalogs: Vec<PathBuf>,
}

impl CatalogArgs {
    pub fn apply(&self, options: Options) -> Result<Options, Error> {
        self.catalogs.iter().try_fold(options, Options::catalog)
    }
}

/// Work with your own catalogue of causes
#[derive(clap::Args)]
#[command(after_help = "Example:\n  nforensics catalog check ops/causes.toml")]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Test each row of a catalogue against its own samples and near misses
    #[command(after_help = "\
Example:
  nforensics catalog check ops/causes.toml

Exit codes: 0 every row is right, 2 a mistake, with its file and line")]
    Check {
        /// The catalogue files. They are tested together, as `--catalog` would use them
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
}

pub(super) fn run(Args { command: Command::Check { files } }: &Args) -> Result<Exit, Failure> {
    let rows = samples::check(files)?;
    Output::standard().write(|out| writeln!(out, "{} checked, no mistake found", count(rows, "row")))?;
    Ok(Exit::Clean)
}
