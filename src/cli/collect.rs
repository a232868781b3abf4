//! `nforensics collect`: records a live cluster.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use nforensics_parsers::time::parse_duration;

use crate::collect::{Settings, collect};
use crate::words::shell_word;

const EXAMPLES: &str = "\
Examples:
  nforensics collect -o evidence -- ./integration-tests.sh
  nforensics collect -o evidence --duration 10m --task-logs
  nforensics collect -o evidence                  # one snapshot

It reads the same variables as the Nomad CLI: NOMAD_ADDR, NOMAD_TOKEN, NOMAD_REGION, NOMAD_HTTP_AUTH, NOMAD_CACERT,
NOMAD_CAPATH, NOMAD_CLIENT_CERT, NOMAD_CLIENT_KEY, NOMAD_TLS_SERVER_NAME and NOMAD_SKIP_VERIFY.

Secrets of a known shape are masked before they are written. Only you can read the files.

Exit codes: 0 all was recorded, 2 nothing could be recorded, 3 a part is missing.
If you give a command and the recording starts, collect exits with the code of that command.";

#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub(crate) struct CollectArgs {
    /// The folder to record to
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Stop recording after this long, such as 90s or 10m
    #[arg(long, value_name = "D", value_parser = duration)]
    duration: Option<Duration>,
    /// Record only this namespace. NOMAD_NAMESPACE is ignored [default: all]
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    namespace: Option<String>,
    /// Save the last 16 KiB of standard error of each task that fails
    #[arg(long)]
    task_logs: bool,
    /// Record agent log lines of this level and above
    #[arg(long, value_name = "LEVEL", default_value = "debug", value_parser = ["trace", "debug", "info"], ignore_case = true)]
    log_level: String,
    /// Record the logs of at most this many agents. Use 0 for none
    #[arg(long, value_name = "N", default_value_t = 50)]
    max_agents: usize,
    /// A command to run. The recording stops when it ends
    #[arg(last = true)]
    command: Vec<OsString>,
}

pub(super) fn duration(text: &str) -> Result<Duration, &'static str> {
    let nanos = parse_duration(text).and_then(|nanos| u64::try_from(nanos).ok()).filter(|nanos| *nanos > 0);
    nanos.map(Duration::from_nanos).ok_or("expected a duration above zero, such as 90s, 10m or 1h30m")
}

pub(crate) fn run(args: CollectArgs) -> ExitCode {
    let settings = Settings {
        folder: args.output,
        namespace: args.namespace,
        duration: args.duration,
        command: args.command,
        log_level: args.log_level.to_uppercase(),
        max_agents: args.max_agents,
        task_logs: args.task_logs,
    };
    let outcome = match collect(&settings, &say) {
        Ok(outcome) => outcome,
        Err(error) => {
            say(&format!("error: {error}"));
            return ExitCode::from(2);
        }
    };
    let what = if settings.streams() { "the recording" } else { "the snapshot" };
    let state = if outcome.shortfalls == 0 { "complete" } else { "incomplete (see the messages above)" };
    say(&format!("{what} is {state}. Next: nforensics analyze {}", shell_word(&settings.folder.to_string_lossy())));
    match outcome.exit_code {
        Some(code) => u8::try_from(code).map_or(ExitCode::FAILURE, ExitCode::from),
        None if outcome.shortfalls > 0 => ExitCode::from(3),
        None => ExitCode::SUCCESS,
    }
}

/// The command shares standard error, so each message is one write and says whose it is.
pub(super) fn say(message: &str) {
    let printable = message.replace(char::is_control, "\u{fffd}");
    io::stderr().write_all(format!("nforensics: {printable}\n").as_bytes()).ok();
}
