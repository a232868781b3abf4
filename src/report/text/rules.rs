//! The list of rules, and one rule's page.

use comfy_table::{ColumnConstraint, ContentArrangement, Table, presets};
use nforensics_parsers::time::format_duration;

use super::screen::{BOLD, PLAIN, Screen};
use crate::rules::{self, Limit, Rule};
use crate::upstream;
use crate::words::list;

pub(crate) fn rule_list(width: usize) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_width(width.try_into().unwrap_or(u16::MAX));
    table.set_header(["Rule", "Fires when"]).add_rows(rules::ALL.iter().map(|rule| [rule.id, rule.summary]));
    table
        .set_constraints([ColumnConstraint::ContentWidth])
        .column_iter_mut()
        .for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt() + "\n\n`nforensics explain RULE` prints a rule's page.\n"
}

pub(crate) fn rule_page(rule: &Rule, width: usize) -> String {
    let mut screen = Screen::new(width.min(100));
    screen.paragraph((BOLD, &format!("{}: ", rule.id)), 2, (PLAIN, rule.summary));
    let thresholds = rule.thresholds.iter().map(|threshold| {
        let default = match threshold.default {
            Limit::Count(count) => count.to_string(),
            Limit::Duration(duration) => format_duration(duration),
        };
        format!("{} = {default}: {}.", threshold.name, threshold.meaning)
    });
    let bugs = upstream::all().iter().filter(|bug| bug.rule == rule.id).map(|bug| {
        let fixed = if bug.fixed.is_empty() {
            String::new()
        } else {
            format!(" Fixed in {}.", list(bug.fixed.iter().map(ToString::to_string), 4))
        };
        format!("{}.{fixed} {}", bug.summary, bug.url())
    });
    let page = &rule.page;
    let sections: [(&str, bool, Vec<String>); 7] = [
        ("What it is", false, vec![page.what.into()]),
        ("Why it matters", false, vec![page.why.into()]),
        ("Evidence it needs", false, vec![page.evidence.into()]),
        ("Look-alikes that stay quiet", true, page.look_alikes.iter().map(ToString::to_string).collect()),
        ("What to do", false, vec![page.action.into()]),
        ("Thresholds", true, thresholds.collect()),
        ("Known bugs", true, bugs.collect()),
    ];
    for (heading, is_list, paragraphs) in sections.iter().filter(|(.., paragraphs)| !paragraphs.is_empty()) {
        screen.gap();
        screen.line(&[(BOLD, heading)]);
        let lead = if *is_list { "  - " } else { "  " };
        paragraphs.iter().for_each(|text| screen.paragraph((PLAIN, lead), lead.len(), (PLAIN, text)));
    }
    screen.finish()
}
