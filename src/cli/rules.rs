use super::output::Output;
use super::{Exit, Failure};
use crate::report::text;
use crate::rules;

/// List the rules
#[derive(clap::Args)]
#[command(after_help = "Example:\n  nforensics rules | grep deploy")]
pub(super) struct ListArgs {}

/// Print a rule's page
#[derive(clap::Args)]
#[command(after_help = "Example:\n  nforensics explain shutdown-delay-skipped")]
pub(super) struct ExplainArgs {
    /// A rule's id, as `nforensics rules` lists them
    rule: String,
}

pub(super) fn list(_: &ListArgs) -> Result<Exit, Failure> {
    let output = Output::standard();
    output.write_styled(&text::rule_list(output.width()))?;
    Ok(Exit::Clean)
}

pub(super) fn explain(args: &ExplainArgs) -> Result<Exit, Failure> {
    let rule = rules::lookup(&args.rule)?;
    let output = Output::standard();
    output.write_styled(&text::rule_page(rule, output.width()))?;
    Ok(Exit::Clean)
}
