use nforensics_parsers::version::Version;

use super::output::Output;
use super::pages;
use super::{Exit, Failure};
use crate::catalog::bugs;
use crate::rules;

/// List the rules, or the known bugs of a Nomad release
#[derive(clap::Args)]
#[command(after_help = "Example:\n  nforensics rules --nomad-version 1.6.3")]
pub(super) struct ListArgs {
    /// List the known bugs of this release, such as 1.6.3 or 1.8.12+ent
    #[arg(long, value_name = "VERSION", value_parser = version)]
    nomad_version: Option<Version>,
}

fn version(text: &str) -> Result<Version, &'static str> {
    Version::parse(text).ok_or("expected a release such as 1.6.3")
}

/// Print the page of a rule or of a known bug
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  nforensics explain shutdown-delay-skipped\n  nforensics explain 7320")]
pub(super) struct ExplainArgs {
    /// A rule's id, as `nforensics rules` lists them, or the number of an upstream bug
    #[arg(value_name = "RULE|BUG")]
    name: String,
}

pub(super) fn list(args: &ListArgs) -> Result<Exit, Failure> {
    let output = Output::standard();
    output.write_styled(&match args.nomad_version {
        Some(version) => pages::bug_list(version, output.width()),
        None => pages::rule_list(output.width()),
    })?;
    Ok(Exit::Clean)
}

pub(super) fn explain(args: &ExplainArgs) -> Result<Exit, Failure> {
    let output = Output::standard();
    let page = match bugs::referred_to(&args.name) {
        Some(bugs) if bugs.is_empty() => {
            let hint = "`nforensics rules --nomad-version VERSION` lists those of a release";
            return Err(format!("no known bug is called {:?}; {hint}", args.name).into());
        }
        Some(bugs) => pages::bug_pages(&bugs, output.width()),
        None => pages::rule_page(rules::lookup(&args.name)?, output.width()),
    };
    output.write_styled(&page)?;
    Ok(Exit::Clean)
}
