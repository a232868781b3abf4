use std::path::PathBuf;

use super::evidence::EvidenceArgs;
use super::gate::ConfigArgs;
use super::output::{self, Output};
use super::page::PageArgs;
use super::redact::RedactArgs;
use super::{Exit, Failure};
use crate::bundle::{self, Refusal};
use crate::privacy::redact::Mode;
use crate::report::{html, markdown};
use crate::rules;
use crate::words::count;

/// Pack the reports and the records that reproduce them into a zip for a ticket
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  nforensics bundle evidence/ -o ticket.zip
  nforensics bundle evidence/ --rule shutdown-delay-skipped --redact=names -o public.zip
  nforensics bundle logs/ api/ --alloc 9012b467 -o ticket.zip

Redaction cannot catch everything. Read a bundle before you publish it.

Exit codes: 0 written, 2 bad usage, no evidence or not reproducible, 3 nothing matched, or written from incomplete input")]
pub(super) struct Args {
    /// The zip file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Keep only the findings of this rule. Repeat it, or separate rules with commas
    #[arg(long, value_name = "RULE", value_delimiter = ',', help_heading = "Filters")]
    rule: Vec<String>,
    #[command(flatten)]
    page: PageArgs,
    #[command(flatten)]
    evidence: EvidenceArgs,
    #[command(flatten)]
    redact: RedactArgs,
    #[command(flatten)]
    config: ConfigArgs,
}

pub(super) fn run(args: &Args) -> Result<Exit, Failure> {
    let output = Output::new(Some(&args.output), &args.evidence.paths)?;
    if output.is_terminal() {
        return Err("a zip file is not written to a terminal; name a file with -o".into());
    }
    let mut options = args.config.apply(args.redact.apply_or(args.evidence.options(), Mode::Hosts))?;
    for id in &args.rule {
        options.only_rules.push(rules::lookup(id).map_err(|why| format!("--rule: {why}"))?.id.into());
    }
    let (of_markdown, of_html) = (args.page.markdown(), args.page.html());
    let bundle = match bundle::make(&args.evidence.paths, &args.output, &options, of_markdown.task_logs) {
        Err(refusal @ Refusal::NothingChosen(_)) => {
            output::tell("error", &refusal.to_string());
            return Ok(Exit::Incomplete);
        }
        made => made?,
    };
    let report = &bundle.report;
    let reports =
        [("report.md", markdown::report(report, &of_markdown)), ("report.html", html::report(report, &of_html))];
    output.write(|out| bundle.write(&reports, out))?;
    output::warn_if_incomplete(&report.notes);
    if bundle.holds_everything {
        output::tell(
            "warning",
            "there is no finding, so the bundle holds every subject; narrow it with --alloc, --job or --since",
        );
    }
    let (findings, inputs) = (count(report.findings.len(), "finding"), count(report.inputs.len(), "input"));
    output::tell(
        "wrote",
        &format!("{}, with {findings} reproduced from {inputs}; read it before you publish it", output.name()),
    );
    Ok(if report.is_complete() { Exit::Clean } else { Exit::Incomplete })
}
