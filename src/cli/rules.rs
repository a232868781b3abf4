use std::path::PathBuf;

use clap::ValueEnum;
use nforensics_parsers::version::Version;

use super::evidence::ReadingArgs;
use super::gate::ConfigArgs;
use super::output::{self, Output};
use super::pages::{lists, markdown, on_screen, search};
use super::redact::RedactArgs;
use super::{Exit, Failure};
use crate::analysis::{self, Options};
use crate::catalog::{Catalog, bugs};
use crate::report::{json, upgrade};
use crate::rules;
use crate::words::suggestion;

/// List the rules, the known causes, or the known bugs of a Nomad version or an upgrade
#[derive(clap::Args)]
#[command(mut_arg("task_logs", |arg| arg.hide(true)), after_help = "\
Examples:
  nforensics rules --causes
  nforensics rules --nomad-version 1.6.3
  nforensics rules --nomad-version 1.7.7 --to 1.11.3
  nforensics rules --to 1.11.3 evidence")]
pub(super) struct ListArgs {
    /// Evidence or job files. The bugs that were seen, or that these jobs could meet, come first
    #[arg(value_name = "PATH", requires = "to")]
    paths: Vec<PathBuf>,
    /// List the known causes
    #[arg(long, conflicts_with_all = ["nomad_version", "to"])]
    causes: bool,
    /// List the known bugs of this version, such as 1.6.3 or 1.8.12+ent
    #[arg(long, value_name = "VERSION", value_parser = version)]
    nomad_version: Option<Version>,
    /// List the known bugs that a move to this version fixes and brings. It starts from --nomad-version, or else from
    /// the oldest version in the evidence
    #[arg(long, value_name = "VERSION")]
    to: Option<String>,
    /// The form of that list [default: text]
    #[arg(long, value_enum, requires = "to")]
    format: Option<Format>,
    #[command(flatten)]
    config: ConfigArgs,
    #[command(flatten)]
    reading: ReadingArgs,
    #[command(flatten)]
    redact: RedactArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

fn version(text: &str) -> Result<Version, &'static str> {
    Version::parse(text).ok_or("expected a release such as 1.6.3")
}

/// Explain a rule, a cause, a known bug, a symptom or an error text
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  nforensics explain shutdown-delay-skipped
  nforensics explain 7320
  nforensics explain stuck in pending
  nforensics explain 'x509: certificate has expired or is not yet valid'")]
pub(super) struct ExplainArgs {
    /// An id from `nforensics rules`, the number of a Nomad bug, or words to search for
    #[arg(value_name = "WHAT", required = true)]
    words: Vec<String>,
    #[command(flatten)]
    config: ConfigArgs,
}

/// The built-in causes, and the user's own.
fn catalog(config: &ConfigArgs) -> Result<Catalog, Failure> {
    Ok(config.apply(Options::new())?.catalog)
}

pub(super) fn list(args: &ListArgs) -> Result<Exit, Failure> {
    let output = Output::standard();
    if let Some(to) = &args.to {
        return list_upgrade(args, to, &output);
    }
    output.write_styled(&match args.nomad_version {
        Some(version) => lists::bug_list(version, output.width()),
        None if args.causes => lists::cause_list(&catalog(&args.config)?, output.width()),
        None => lists::rule_list(&catalog(&args.config)?, output.width()),
    })?;
    Ok(Exit::Clean)
}

fn list_upgrade(args: &ListArgs, to: &str, output: &Output) -> Result<Exit, Failure> {
    let options = args
        .nomad_version
        .iter()
        .map(Version::to_string)
        .fold(args.reading.options(&args.paths), Options::nomad_version);
    let options = args.config.apply(args.redact.apply(options, [output].into_iter()))?;
    let list = analysis::upgrade(to, &args.paths, &options)?;
    match args.format.unwrap_or(Format::Text) {
        Format::Text => output.write_styled(&upgrade::text(&list, output.width()))?,
        Format::Json => {
            output::warn_if_incomplete(&list.notes);
            output.write(|out| json::write(&list, out))?;
        }
    }
    Ok(if list.notes.iter().any(|note| note.incomplete) { Exit::Incomplete } else { Exit::Clean })
}

pub(super) fn explain(args: &ExplainArgs) -> Result<Exit, Failure> {
    let (output, what) = (Output::standard(), args.words.join(" "));
    let page = |markdown: String| on_screen(&markdown, output.width());
    let text = match (rules::named(&what), bugs::referred_to(&what)) {
        (Some(rule), _) => page(markdown::of_rule(rule)),
        (_, Some(bugs)) if !bugs.is_empty() => page(Vec::from_iter(bugs.into_iter().map(markdown::of_bug)).join("\n")),
        (_, bugs) => cause_or_symptom(&what, bugs.is_some(), &catalog(&args.config)?, output.width())?,
    };
    output.write_styled(&text)?;
    Ok(Exit::Clean)
}

/// For words that name no rule and no known bug.
fn cause_or_symptom(what: &str, is_like_bug: bool, catalog: &Catalog, width: usize) -> Result<String, String> {
    if let Some(cause) = catalog.get(what).or_else(|| catalog.search(what).first().copied()) {
        return Ok(on_screen(&markdown::of_cause(cause), width));
    }
    if is_like_bug {
        let hint = "`nforensics rules --nomad-version VERSION` lists those of a version";
        return Err(format!("no known bug is called {what:?}; {hint}"));
    }
    let is_like_id = what.contains('-') && !what.contains(' ');
    let typo = suggestion(what, rules::ALL.iter().map(|rule| rule.id).chain(catalog.rows().map(|row| &*row.id)));
    if is_like_id && !typo.is_empty() {
        return Err(format!("no rule is called {what:?}{typo}"));
    }
    let found = search::by_symptom(what, catalog);
    if found.is_empty() {
        return Err(format!("no rule or cause fits {what:?}; `nforensics rules` lists them"));
    }
    Ok(lists::matches(&found, width))
}
