use std::path::{Path, PathBuf};

use clap::ValueEnum;

use super::evidence::EvidenceArgs;
use super::gate::GateArgs;
use super::output::{self, Output};
use super::page::PageArgs;
use super::redact::RedactArgs;
use super::{Exit, Failure};
use crate::model::{Outcome, Report};
use crate::report::{github, html, json, jsonl, junit, markdown, short, standing, text};

/// Say what broke and why, with the lines that prove it
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  nforensics analyze logs/ jobs/
  journalctl -u nomad | nforensics analyze - web.nomad
  nforensics analyze nomad-debug-*.tar.gz --job web --format json -o report.json
  nforensics analyze evidence --require all --baseline known.json --report junit=nomad.xml

Exit codes: 0 pass, 1 a finding fails the gate, 2 bad usage or no evidence, 3 evidence is missing")]
pub(super) struct Args {
    /// The form of the report
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write the report to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also write the report in this form to this file; may be repeated
    #[arg(long, value_name = "FORMAT=FILE", value_parser = further_report)]
    report: Vec<(Format, PathBuf)>,
    /// Show the proofs of every problem in the text report
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    page: PageArgs,
    #[command(flatten)]
    gate: GateArgs,
    /// Show only the findings of this rule or cause. Repeat it, or use commas
    #[arg(long, value_name = "RULE", value_delimiter = ',', help_heading = "Filters")]
    rule: Vec<String>,
    /// Show only the problem of this number, with all its proofs
    #[arg(long, value_name = "N", help_heading = "Filters")]
    problem: Option<usize>,
    #[command(flatten)]
    evidence: EvidenceArgs,
    #[command(flatten)]
    redact: RedactArgs,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Format {
    #[default]
    Text,
    Short,
    Json,
    Jsonl,
    Markdown,
    Html,
    Junit,
    Github,
    #[value(skip)]
    Baseline,
}

impl Format {
    /// It shows no timeline, no workload, and only the first unexplained messages.
    fn is_brief(self) -> bool {
        !matches!(self, Self::Json | Self::Jsonl | Self::Markdown | Self::Html)
    }
}

pub(super) fn run(args: &Args) -> Result<Exit, Failure> {
    let outputs = outputs(args)?;
    let options = args.redact.apply(args.evidence.options(), outputs.iter().map(|(_, output)| output));
    let options = args.rule.iter().fold(options, crate::analysis::Options::rule);
    let options = args.problem.into_iter().fold(options, crate::analysis::Options::problem);
    let mut options = args.gate.apply(options.ending_process())?;
    if outputs.iter().all(|(format, _)| format.is_brief()) {
        options.parts = crate::analysis::Parts::Brief;
    }
    let report = crate::analysis::analyze(&args.evidence.paths, &options)?;
    if !outputs.iter().any(|(format, output)| matches!(format, Format::Text | Format::Short) && output.is_terminal()) {
        output::warn_if_incomplete(&report.notes);
        if report.verdict.outcome == Outcome::Incomplete {
            standing::required_lacks(&report).iter().for_each(|lack| output::tell("warning", &text::printable(lack)));
        }
    }
    // One file that cannot be written costs none of the others.
    let page = args.page.markdown(&options);
    let detail = if args.verbose || args.problem.is_some() { text::Detail::Proofs } else { text::Detail::Summary };
    let written = outputs.iter().map(|(format, output)| write(&report, *format, (detail, &page), output));
    let failures: Vec<_> = written.filter_map(Result::err).map(|failure| failure.to_string()).collect();
    if !failures.is_empty() {
        return Err(failures.join("\n").into());
    }
    let outcome = report.verdict.outcome;
    // The process is about to end, which frees it at no cost.
    std::mem::forget(report);
    Ok(outcome.into())
}

fn write(
    report: &Report,
    format: Format,
    (detail, page): (text::Detail, &markdown::MarkdownOptions),
    output: &Output,
) -> Result<(), Failure> {
    match format {
        Format::Text => output.write_styled(&text::report(report, detail, output.width())),
        Format::Short => output.write(|out| short::write(report, out)),
        Format::Json => output.write(|out| json::write(report, out)),
        Format::Jsonl => output.write(|out| jsonl::report(report, out)),
        Format::Markdown => output.write(|out| out.write_all(markdown::report(report, page).as_bytes())),
        Format::Html => output.write(|out| out.write_all(html::report(report, &Default::default()).as_bytes())),
        Format::Junit => output.write(|out| junit::write(report, out)),
        Format::Github => output.write(|out| github::write(report, out)),
        Format::Baseline => output.write(|out| {
            serde_json::to_writer_pretty(&mut *out, &crate::diff::baseline_of(report))?;
            writeln!(out)
        }),
    }
}

/// Where each form goes, checked before the evidence is read.
fn outputs(args: &Args) -> Result<Vec<(Format, Output)>, Failure> {
    let inputs: Vec<_> = args.evidence.paths.iter().cloned().chain(args.gate.files()).collect();
    let further = args.report.iter().map(|(format, path)| (*format, &**path));
    let further = further.chain(args.gate.write_baseline.as_deref().map(|path| (Format::Baseline, path)));
    let mut outputs: Vec<(Format, Output)> = Vec::new();
    for (format, path) in [(args.format, args.output.as_deref().unwrap_or(Path::new("-")))].into_iter().chain(further) {
        let output = Output::new(Some(path), &inputs)?;
        if outputs.iter().any(|(_, other)| other.is_same_as(&output)) {
            return Err(format!("{}: two reports would be written there", output.name()).into());
        }
        outputs.push((format, output));
    }
    Ok(outputs)
}

fn further_report(text: &str) -> Result<(Format, PathBuf), String> {
    let parts = text.split_once('=').filter(|(_, path)| !path.is_empty());
    let (name, path) = parts.ok_or("expected a format and a file, such as json=report.json")?;
    let format = Format::from_str(name, false).map_err(|_| {
        let known = Format::value_variants().iter().filter_map(Format::to_possible_value);
        let known = crate::words::list(known.map(|value| value.get_name().to_owned()), usize::MAX);
        format!("no format is called {name:?}; there are {known}")
    })?;
    Ok((format, path.into()))
}
