//! The lists of rules, causes and known bugs.

use comfy_table::{ColumnConstraint, ContentArrangement, Table, presets};
use nforensics_parsers::version::Version;

use crate::catalog::Catalog;
use crate::catalog::bugs;
use crate::report::text::printable;
use crate::report::text::screen::{PLAIN, Screen};
use crate::rules;
use crate::words::count;

const EXPLAIN: &str = "`nforensics explain ID` prints a page. It also takes a symptom or an error text.";

/// A table in which only the last column wraps.
fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>, width: usize) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_width(width.try_into().unwrap_or(u16::MAX));
    table.set_header(header).add_rows(rows.map(|row| row.map(|cell| printable(&cell).into_owned())));
    table
        .set_constraints(vec![ColumnConstraint::ContentWidth; N - 1])
        .column_iter_mut()
        .for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

pub(crate) fn rule_list(catalog: &Catalog, width: usize) -> String {
    let rows = rules::ALL.iter().map(|rule| [rule.id.into(), rule.page.summary().into()]);
    let causes = count(catalog.rows().filter(|row| row.severity.is_some()).count(), "known cause");
    let table = table(["Rule", "Fires when"], rows, width);
    format!("{table}\n\n`nforensics rules --causes` lists {causes}.\n{EXPLAIN}\n")
}

pub(crate) fn cause_list(catalog: &Catalog, width: usize) -> String {
    let causes = catalog.rows().filter(|row| row.severity.is_some());
    let rows = causes.map(|row| {
        [
            row.component.map_or_else(|| "any".into(), |component| component.to_string()),
            row.id.clone(),
            row.summary.clone(),
        ]
    });
    let mut rows = Vec::from_iter(rows);
    rows.sort();
    format!("{}\n\n{EXPLAIN}\n", table(["Component", "Cause", "What is wrong"], rows.into_iter(), width))
}

/// What a search found, as ids with their summaries.
pub(crate) fn matches(found: &[[&str; 2]], width: usize) -> String {
    let table = table(["Rule or cause", "What is wrong"], found.iter().map(|row| row.map(String::from)), width);
    format!("{table}\n\n`nforensics explain ID` prints a page.\n")
}

/// The bugs that a release lacks the fix for, each with the nearest release that has it.
pub(crate) fn bug_list(version: Version, width: usize) -> String {
    let mut bugs: Vec<_> = bugs::all().iter().filter(|bug| bug.is_in(version)).collect();
    bugs.sort_by_key(|bug| bug.number);
    bugs.dedup_by_key(|bug| bug.number);
    let rows = bugs.iter().map(|bug| {
        let fix = bug.fix_after(version);
        let mark = if bug.since.is_empty() { "?" } else { "" };
        let fix = fix.map_or_else(|| "no fix".into(), |fix| fix.to_string());
        [format!("{}{mark}", bug.number), fix, format!("{} ({})", bug.summary, bug.rule)]
    });
    let mut screen = Screen::new(width);
    let legend = format!(
        "Nomad {version} lacks the fix for {} that nforensics knows. A ? marks one whose first release is not known, so \
         it may be newer than {version}. `nforensics explain NUMBER` prints a bug's page.",
        count(bugs.len(), "bug")
    );
    screen.paragraph((PLAIN, ""), 0, (PLAIN, &legend));
    format!("{}\n\n{}", table(["Bug", "Fixed in", "What goes wrong (rule)"], rows, width), screen.finish())
}
