//! One self-contained HTML file. The findings are rendered here, so that they read with scripts off.

mod findings;
mod markup;

use self::markup::text;
use super::{MARKER, Report, wording};

#[derive(Clone, Debug, Default)]
pub(crate) struct HtmlOptions {
    /// Include the end of a failed task's standard error, which can hold anything.
    pub task_logs: bool,
}

pub(crate) fn report(report: &Report, options: &HtmlOptions) -> String {
    let verdict = text(&wording::verdict(report));
    let cautions: String = wording::cautions(report)
        .iter()
        .take(20)
        .map(|caution| format!("<p>Incomplete: {}</p>", text(caution)))
        .collect();
    format!(
        "<!DOCTYPE html>{MARKER}\n<meta charset=\"utf-8\"><title>{verdict}</title><h1>{verdict}</h1>{cautions}{}{}{}",
        findings::incidents(report, options),
        findings::chosen(report),
        findings::limits(report),
    )
}
