//! The arguments that shape Markdown and HTML.

use super::evidence::size;
use crate::report::html::HtmlOptions;
use crate::report::markdown::{DEFAULT_MAX_BYTES, LEAST_MAX_BYTES, MarkdownOptions};

#[derive(clap::Args)]
pub(super) struct PageArgs {
    /// The most bytes of Markdown; whole incidents are left out to fit
    #[arg(long, value_name = "SIZE", value_parser = max_bytes, default_value_t = DEFAULT_MAX_BYTES)]
    max_bytes: usize,
    /// Put the end of each failed task's standard error into Markdown and HTML
    #[arg(long)]
    task_logs: bool,
}

impl PageArgs {
    pub fn markdown(&self) -> MarkdownOptions {
        MarkdownOptions { max_bytes: self.max_bytes, task_logs: self.task_logs }
    }

    pub fn html(&self) -> HtmlOptions {
        HtmlOptions { task_logs: self.task_logs, omits_gate: false }
    }
}

fn max_bytes(text: &str) -> Result<usize, String> {
    let bytes = usize::try_from(size(text)?).unwrap_or(usize::MAX);
    if bytes < LEAST_MAX_BYTES { Err(format!("a report needs at least {LEAST_MAX_BYTES} bytes")) } else { Ok(bytes) }
}
