use super::output::Output;
use super::{Exit, Failure};
use crate::report::text;
use crate::{rules, words};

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
    let unknown = || {
        format!(
            "no rule is called {:?}{}",
            args.rule,
            words::suggestion(&args.rule, rules::ALL.iter().map(|rule| rule.id))
        )
    };
    let rule = rules::named(&args.rule).ok_or_else(unknown)?;
    let output = Output::standard();
    output.write_styled(&text::rule_page(rule, output.width()))?;
    Ok(Exit::Clean)
}
