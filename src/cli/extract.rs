use std::path::PathBuf;

use super::evidence::EvidenceArgs;
use super::output::{self, Output};
use super::{Exit, Failure};
use crate::analysis;
use crate::evidence::Input;
use crate::ingest::Ingested;
use crate::stored::facts;

/// Reduce evidence to a small facts file, which `analyze`, `timeline` and `bundle` can read
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  nforensics extract /var/log/nomad -o client-1.facts
  journalctl -u nomad | nforensics extract - -o client-1.facts
  nforensics analyze *.facts jobs/

Exit codes:
  0  The file was written.
  2  Bad usage, or no evidence.
  3  The file was written, but an input could not be read.")]
#[command(mut_args = |arg| {
    let has_no_effect = arg.get_help_heading() == Some("Filters") || arg.get_id() == "bundle_settings";
    arg.hide(has_no_effect)
})]
pub(super) struct Args {
    /// The facts file to write; `-` is standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The name that reports show before each path. Give "" for none [default: this machine's host name]
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    #[command(flatten)]
    evidence: EvidenceArgs,
}

pub(super) fn run(args: &Args) -> Result<Exit, Failure> {
    let (paths, options) = (&args.evidence.paths, args.evidence.options());
    let output = Output::for_facts(&args.output, paths)?;
    if output.is_terminal() {
        return Err("a facts file cannot be shown on a terminal. Give -o a file name, or use a pipe.".into());
    }
    options.resolve()?;
    if options.is_filtered() {
        output::tell("warning", "`extract` ignores filters. Give them to the command that reads the facts file.");
    }
    let host = match &args.host {
        Some(host) => host.clone(),
        None => {
            let host = hostname::get()
                .map_err(|error| format!("cannot read the host name ({error}). Give it with --host."))?;
            host.to_string_lossy().into_owned()
        }
    };
    // A job file alone is worth keeping: what the cluster did may be in another facts file.
    let is_nomads = |input: &Input| input.tally.records() > 0 || !input.observations.is_empty();
    let Ingested { mut evidence, bundles, named } =
        analysis::on_threads(&options, || analysis::read(paths, &options, is_nomads))?;
    // Only its manifest tells what was cut away from what never happened.
    if let Some((bundle, _)) = bundles.first() {
        return Err(
            format!("{bundle}: this is a bundle, and `extract` does not read bundles. Send it as it is.").into()
        );
    }
    // The reader of the facts file must not pass on what was lost here.
    let in_vain = analysis::build::unused_inputs::named_in_vain(&named, &evidence.inputs, &evidence.failures);
    evidence.failures.extend(in_vain);
    output.write(|out| facts::write(&evidence, &host, &options.assumed, out))?;
    for failure in &evidence.failures {
        output::tell("warning", &format!("{}: {}", failure.path, failure.cause));
    }
    Ok(if evidence.failures.is_empty() { Exit::Clean } else { Exit::Incomplete })
}
