//! The command line: one file for each subcommand.

mod analyze;
mod bundle;
mod catalog;
mod collect;
mod diff;
mod evidence;
mod extract;
mod gate;
mod gather;
mod manuals;
mod output;
mod page;
mod pages;
mod progress;
mod redact;
mod rules;
mod timeline;
mod why;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::model::Outcome;

/// Rebuilds what HashiCorp Nomad did to each allocation, and flags known anomalies with the lines that prove them.
#[derive(Parser)]
#[command(name = "nforensics", version, max_term_width = 110)]
#[command(after_help = "\
Examples:
  nforensics analyze logs/ jobs/                   # what went wrong
  nforensics why web evidence                      # why a job or an allocation is not running
  nforensics timeline logs/ --alloc 9012b467       # what happened to one allocation
  nforensics collect -o evidence -- ./tests.sh     # record a cluster during tests,
  nforensics analyze evidence --require all        # and fail the build if it misbehaved

Colour is used only on a terminal, and never if NO_COLOR is set.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Analyze(analyze::Args),
    Why(why::Args),
    Timeline(timeline::Args),
    Diff(diff::Args),
    Bundle(bundle::Args),
    /// Record a live cluster, for as long as a command runs
    Collect(collect::CollectArgs),
    Extract(extract::Args),
    Gather(gather::Args),
    Rules(rules::ListArgs),
    Explain(rules::ExplainArgs),
    Catalog(catalog::Args),
    Completions(manuals::CompletionsArgs),
    Man(manuals::ManArgs),
}

/// The exit codes, which scripts rely on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Clean = 0,
    Findings = 1,
    Unusable = 2,
    Incomplete = 3,
}

impl From<Outcome> for Exit {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Pass => Self::Clean,
            Outcome::Fail => Self::Findings,
            Outcome::Incomplete => Self::Incomplete,
        }
    }
}

/// Why a command gave no result, for people.
type Failure = Box<dyn std::error::Error>;

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Analyze(args) => analyze::run(&args),
        Command::Why(args) => why::run(&args),
        Command::Timeline(args) => timeline::run(&args),
        Command::Diff(args) => diff::run(&args),
        Command::Bundle(args) => bundle::run(&args),
        Command::Collect(args) => return collect::run(args),
        Command::Extract(args) => extract::run(&args),
        Command::Gather(args) => gather::run(args),
        Command::Rules(args) => rules::list(&args),
        Command::Explain(args) => rules::explain(&args),
        Command::Catalog(args) => catalog::run(&args),
        Command::Completions(args) => manuals::completions(&args),
        Command::Man(args) => manuals::man(&args),
    };
    let exit = outcome.unwrap_or_else(|failure| {
        output::tell("error", &failure.to_string());
        Exit::Unusable
    });
    progress::clear();
    ExitCode::from(exit as u8)
}
