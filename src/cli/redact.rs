//! The arguments that choose what private text an output has.

use regex::Regex;

use super::output::Output;
use crate::analysis::Options;
use crate::privacy::redact::{Mode, Redaction};

#[derive(clap::Args)]
pub(super) struct RedactArgs {
    /// Replace private names with placeholders. Alone it means `hosts` [default: off; for `bundle`, names]
    #[arg(long, value_enum, value_name = "WHAT", num_args = 0..=1, require_equals = true, default_missing_value = "hosts", help_heading = "Privacy")]
    redact: Option<Mode>,
    /// Also replace what this regular expression matches. You can repeat it. It turns on --redact
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true, help_heading = "Privacy")]
    redact_pattern: Vec<Regex>,
    /// Include the last lines that a failed task wrote to standard error. Without this, only a terminal gets them
    #[arg(long, help_heading = "Privacy")]
    task_logs: bool,
}

impl RedactArgs {
    /// For a result that goes to these outputs.
    pub fn apply<'o>(&self, options: Options, mut outputs: impl Iterator<Item = &'o Output>) -> Options {
        let default = if self.redact_pattern.is_empty() { Mode::Off } else { Mode::Hosts };
        self.with(options, default, outputs.all(Output::is_terminal))
    }

    pub fn apply_to_bundle(&self, options: Options) -> Options {
        self.with(options, Mode::Names, false)
    }

    fn with(&self, mut options: Options, default: Mode, is_on_terminal: bool) -> Options {
        options.redaction = Redaction {
            mode: self.redact.unwrap_or(default),
            patterns: self.redact_pattern.clone(),
            hides_task_logs: !self.task_logs && !is_on_terminal,
        };
        options
    }
}
