use std::path::PathBuf;

use nforensics_parsers::time::format_duration;

use super::evidence::{EvidenceArgs, size};
use super::gate::ConfigArgs;
use super::output::{self, Output};
use super::page::PageArgs;
use super::redact::RedactArgs;
use super::{Exit, Failure};
use crate::analysis::Options;
use crate::bundle::{self, Lines, Refusal};
use crate::report::{html, markdown};
use crate::words::{count, list};

/// Make a zip for a ticket: a bug report, the records that prove it, and the log lines that name its jobs
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  nforensics bundle evidence/ -o ticket.zip
  nforensics bundle evidence/ --rule shutdown-delay-skipped -o ticket.zip
  nforensics bundle logs/ api/ --alloc 9012b467 --redact=off -o internal.zip

Host, job and task names are replaced with placeholders. Some private text can remain.
Read a bundle before you publish it.

Exit codes:
  0  The bundle was written.
  2  Bad usage, no evidence, no finding and no filter, or the copied records give other findings.
  3  The filters match nothing, or the bundle was written from incomplete input.")]
pub(super) struct Args {
    /// The zip file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Keep only the findings of this rule or cause. Repeat it, or separate rules with commas
    #[arg(long, value_name = "RULE", value_delimiter = ',', help_heading = "Filters")]
    rule: Vec<String>,
    /// The size that the ticket system takes. A larger bundle keeps fewer log lines
    #[arg(long, value_name = "SIZE", value_parser = size, default_value_t = 25_000_000)]
    max_size: u64,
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
    let output = Output::for_bundle(
        &args.output,
        &Vec::from_iter(args.evidence.paths.iter().cloned().chain(args.config.files())),
    )?;
    if output.is_terminal() {
        return Err("a zip file cannot be shown on a terminal. Give -o a file name.".into());
    }
    let options = args.config.apply(args.redact.apply_to_bundle(args.evidence.options()))?;
    let options = args.rule.iter().fold(options, Options::rule);
    let bundle = match bundle::make(&args.evidence.paths, &args.output, args.max_size, &options) {
        Err(refusal @ Refusal::NothingChosen(_)) => {
            output::tell("error", &refusal.to_string());
            return Ok(Exit::Incomplete);
        }
        made => made?,
    };
    let (report, page, cut) = (&bundle.report, args.page.markdown(&options), what_was_cut(bundle.lines));
    let reports = [
        ("report.md", markdown::ticket::report(report, &bundle.ticket, cut.as_deref(), &page)),
        ("analysis.md", markdown::report(report, &page)),
        ("report.html", html::report(report, &Default::default())),
    ];
    output.write(|out| bundle.write(&reports, out))?;
    output::warn_if_incomplete(&report.notes);
    cut.inspect(|cut| output::tell("warning", &format!("{cut} To keep more, raise --max-size or add --since.")));
    if bundle.has_other_jobs && options.is_filtered() {
        output::tell("note", "the bundle also holds jobs that you did not choose, because the proof needs them.");
    }
    if bundle.size()? > args.max_size {
        output::tell("warning", "the bundle is larger than --max-size. Choose less with --rule, --job or --alloc.");
    }
    if !bundle.causes_left_out.is_empty() {
        let causes = list(&bundle.causes_left_out, 3);
        output::tell(
            "warning",
            &format!("only a task's standard error shows {causes}. To include it, add --task-logs."),
        );
    }
    let (findings, inputs) = (count(report.findings.len(), "finding"), count(report.inputs.len(), "input"));
    output::tell("wrote", &format!("{}, with {findings} from {inputs}. Read it before you publish it.", output.name()));
    Ok(if report.is_complete() { Exit::Clean } else { Exit::Incomplete })
}

fn what_was_cut(lines: Lines) -> Option<String> {
    let kept = match lines {
        Lines::All => return None,
        Lines::Near(time) => format!("within {} of the fault", format_duration(time)),
        Lines::None => "where a rule needs them".into(),
    };
    Some(format!("For size, the log lines that name the job are kept only {kept}."))
}
