use std::path::PathBuf;
use std::time::Duration;

use super::collect::{duration, say};
use super::{Exit, Failure};
use crate::collect::fleet::{Order, gather};
use crate::words::{count, shell_word};

/// Download the facts file of every client that runs the extract job
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  nomad job run -detach docs/fleet/extract.nomad.hcl
  nforensics gather -o fleet
  nomad job stop -purge nforensics-extract
  nforensics analyze fleet

The cluster is found as for `collect`. The token needs node:read, read-job and read-fs.

Exit codes: 0 every client delivered, 2 bad usage or no such job, 3 a client did not deliver")]
pub(super) struct Args {
    /// A new folder for the facts files
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// The job that extracts
    #[arg(long, value_name = "ID", default_value = "nforensics-extract")]
    job: String,
    /// The job's namespace [default: NOMAD_NAMESPACE, or else default]
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
    /// Stop waiting for clients after this long
    #[arg(long, value_name = "D", default_value = "10m", value_parser = duration)]
    timeout: Duration,
}

pub(super) fn run(args: Args) -> Result<Exit, Failure> {
    let of_environment = || std::env::var("NOMAD_NAMESPACE").ok().filter(|name| !["", "*"].contains(&name.as_str()));
    let namespace = args.namespace.or_else(of_environment).unwrap_or_else(|| "default".into());
    let order = Order { folder: args.output, job: args.job, namespace, timeout: args.timeout };
    let gathered = gather(&order, &say)?;
    for client in &gathered.undelivered {
        say(&format!("warning: {} {}", client.path, client.cause));
    }
    let clients = count(gathered.delivered + gathered.undelivered.len(), "client");
    say(&format!("{} of {clients} delivered", gathered.delivered));
    say(&format!(
        "next: nomad job stop -purge -namespace={} {}; nforensics analyze {}",
        shell_word(&order.namespace),
        shell_word(&order.job),
        shell_word(&order.folder.to_string_lossy())
    ));
    Ok(if gathered.undelivered.is_empty() { Exit::Clean } else { Exit::Incomplete })
}
