//! The arguments that choose what is replaced with stand-ins.

use regex::Regex;

use crate::analysis::Options;
use crate::privacy::redact::{Mode, Redaction};

#[derive(clap::Args)]
pub(super) struct RedactArgs {
    /// Replace private names with stand-ins; alone it means `hosts`, which is also the default of `bundle`
    #[arg(long, value_enum, value_name = "WHAT", num_args = 0..=1, require_equals = true, default_missing_value = "hosts", help_heading = "Redaction")]
    redact: Option<Mode>,
    /// Also replace what this regular expression matches; may be repeated, and implies --redact
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true, help_heading = "Redaction")]
    redact_pattern: Vec<Regex>,
}

impl RedactArgs {
    pub fn apply(&self, options: Options) -> Options {
        self.apply_or(options, Mode::Off)
    }

    pub fn apply_or(&self, mut options: Options, default: Mode) -> Options {
        let implied = if self.redact_pattern.is_empty() { default } else { Mode::Hosts };
        options.redaction = Redaction { mode: self.redact.unwrap_or(implied), patterns: self.redact_pattern.clone() };
        options
    }
}
