use std::fmt::Write;

use super::{MOST_ALIKE, headline, jitter, paths, sections};
use crate::model::{Diff, END_MARKER, MARKER};
use crate::report::markdown::inert::{code, prose};

pub(crate) fn markdown(diff: &Diff) -> String {
    let mut page = format!("{MARKER}\n## {}\n\nWhy: {}.\n\n", prose(&headline(diff)), prose(&diff.reason));
    page.extend(paths(diff).map(|paths| prose(&paths) + "\n\n"));
    page.extend(diff.gaps.iter().map(|gap| format!("**Gap:** {}.\n\n", prose(gap))));
    for section in sections(diff, MOST_ALIKE) {
        _ = writeln!(page, "### {}\n", section.title);
        for row in &section.rows {
            _ = writeln!(page, "- **{}** {}: {}", row.word(), code(&row.subject), prose(&row.detail));
        }
        page.push('\n');
    }
    format!("{page}{}\n\n{END_MARKER}\n", prose(&jitter(diff)))
}
