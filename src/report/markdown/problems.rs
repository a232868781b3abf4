//! The summary that opens the report.

use std::fmt::Write;

use super::inert::{code, prose};
use crate::model::{Problem, Report};
use crate::report::problems;
use crate::report::wording::split_command;

pub(super) fn problem(report: &Report, problem: &Problem) -> String {
    let state = if problem.ongoing { "Still going: " } else { "" };
    let mut text = format!("**Problem {}. {state}{}**\n\n", problem.id, prose(&problem.headline));
    _ = writeln!(text, "- **When:** {}", problems::when(report, problem));
    if problems::has_telling_effects(problem) {
        let (rows, more) = problems::rows(report, problem, None);
        text.push_str("- **Jobs:**\n");
        for row in rows {
            let toll = if row.toll.is_empty() { row.toll } else { row.toll + ", " };
            let remarks: String = row.remarks.iter().map(|remark| format!(" {}", prose(remark))).collect();
            _ = writeln!(
                text,
                "{}- {}: {toll}{}.{remarks}",
                "  ".repeat(row.depth + 1),
                code(&row.job),
                prose(&row.how)
            );
        }
        more.into_iter().for_each(|more| _ = writeln!(text, "  - {more}"));
    }
    if let Some((cause, place)) = problems::cause(report, problem) {
        _ = writeln!(text, "- **Cause:** {} {}", prose(&cause), code(&place));
    }
    for (label, said) in problems::grounds(report, problem) {
        _ = writeln!(text, "- **{}:** {}", crate::words::capitalized(label), prose(&said));
    }
    let (action, command) = split_command(&problem.action);
    let command = command.map_or_else(String::new, |command| format!(": {}", code(command)));
    format!("{text}- **Do:** {}{command}\n\n", prose(action))
}
