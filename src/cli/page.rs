//! The arguments that shape Markdown.

use super::evidence::size;
use crate::analysis::Options;
use crate::privacy::redact::Mode;
use crate::report::markdown::{DEFAULT_MAX_BYTES, LEAST_MAX_BYTES, MarkdownOptions};

#[derive(clap::Args)]
pub(super) struct PageArgs {
    /// The largest size of a Markdown report. Incidents that do not fit are left out
    #[arg(long, value_name = "SIZE", value_parser = max_bytes, default_value_t = DEFAULT_MAX_BYTES)]
    max_bytes: usize,
}

impl PageArgs {
    pub fn markdown(&self, options: &Options) -> MarkdownOptions {
        let redaction = match options.redaction.mode {
            Mode::Off => {
                "None. This report has real host names, addresses and job names. To hide them, add `--redact=names`."
            }
            Mode::Hosts => "Hosts and addresses only. Job and task names are real. To hide them, add `--redact=names`.",
            Mode::Names => "Hosts, addresses and names are replaced with placeholders.",
        };
        MarkdownOptions { max_bytes: self.max_bytes, redaction }
    }
}

fn max_bytes(text: &str) -> Result<usize, String> {
    let bytes = usize::try_from(size(text)?).unwrap_or(usize::MAX);
    if bytes < LEAST_MAX_BYTES { Err(format!("a report needs at least {LEAST_MAX_BYTES} bytes")) } else { Ok(bytes) }
}
