//! The lists of rules and of known bugs, and the page of each.

#[cfg(test)]
mod manual;

use comfy_table::{ColumnConstraint, ContentArrangement, Table, presets};
use nforensics_parsers::time::format_duration;
use nforensics_parsers::version::Version;

use crate::catalog::bugs::{self, Bug};
use crate::model::UpstreamStatus;
use crate::report::text::screen::{BOLD, PLAIN, Screen};
use crate::rules::{self, Limit, Rule};
use crate::words::{count, list};

/// A heading, whether what follows is a list, and its paragraphs or items.
type Section = (&'static str, bool, Vec<String>);

/// A table in which only the last column wraps.
fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>, width: usize) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_width(width.try_into().unwrap_or(u16::MAX));
    table.set_header(header).add_rows(rows);
    table
        .set_constraints(vec![ColumnConstraint::ContentWidth; N - 1])
        .column_iter_mut()
        .for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

pub(crate) fn rule_list(width: usize) -> String {
    let rows = rules::ALL.iter().map(|rule| [rule.id.into(), rule.page.summary().into()]);
    table(["Rule", "Fires when"], rows, width) + "\n\n`nforensics explain RULE` prints a rule's page.\n"
}

/// The bugs that a release lacks the fix for, each with the nearest release that has it.
pub(crate) fn bug_list(version: Version, width: usize) -> String {
    let is_in_release = |bug: &&Bug| !bug.any_release && bug.status_in(Some(version)) == Some(UpstreamStatus::Affected);
    let mut bugs: Vec<_> = bugs::all().iter().filter(is_in_release).collect();
    bugs.sort_by_key(|bug| bug.number);
    bugs.dedup_by_key(|bug| bug.number);
    let rows = bugs.iter().map(|bug| {
        let fix = bug.fixes_for(version).into_iter().find(|fix| *fix > version);
        let mark = if bug.since.is_empty() { "?" } else { "" };
        let fix = fix.map_or_else(|| "no fix".into(), |fix| fix.to_string());
        [format!("{}{mark}", bug.number), fix, format!("{} ({})", bug.summary, bug.rule)]
    });
    let mut screen = Screen::new(width);
    let legend = format!(
        "Nomad {version} lacks the fix for {} that nforensics knows. A ? marks one whose first release is not known, so \
         it may be younger than {version}. `nforensics explain NUMBER` prints a bug's page.",
        count(bugs.len(), "bug")
    );
    screen.paragraph((PLAIN, ""), 0, (PLAIN, &legend));
    format!("{}\n\n{}", table(["Bug", "Fixed in", "What goes wrong (rule)"], rows, width), screen.finish())
}

fn page(screen: &mut Screen, name: &str, summary: &str, sections: &[Section]) {
    screen.paragraph((BOLD, &format!("{name}: ")), 2, (PLAIN, summary));
    for (heading, is_list, paragraphs) in sections.iter().filter(|(.., paragraphs)| !paragraphs.is_empty()) {
        screen.gap();
        screen.line(&[(BOLD, heading)]);
        let lead = if *is_list { "  - " } else { "  " };
        paragraphs.iter().for_each(|text| screen.paragraph((PLAIN, lead), lead.len(), (PLAIN, text)));
    }
}

/// A rule's page, less its bugs.
fn rule_sections(rule: &Rule) -> Vec<Section> {
    let thresholds = rule.thresholds.iter().map(|threshold| {
        let default = match threshold.default {
            Limit::Count(count) => count.to_string(),
            Limit::Duration(duration) => format_duration(duration),
        };
        format!("`{}` = {default}: {}.", threshold.name, threshold.meaning)
    });
    let sections = rule.page.sections().map(|(heading, text)| (heading, false, vec![text.into()]));
    sections.chain([("Thresholds", true, thresholds.collect())]).collect()
}

pub(crate) fn rule_page(rule: &Rule, width: usize) -> String {
    let bugs = bugs::all().iter().filter(|bug| bug.rule == rule.id);
    let bugs = bugs.map(|bug| format!("{}. {} {}", bug.summary, releases(bug), bug.url()));
    let mut sections = rule_sections(rule);
    sections.push(("Known bugs", true, bugs.collect()));
    let mut screen = Screen::new(width.min(100));
    page(&mut screen, rule.id, rule.page.summary(), &sections);
    screen.finish()
}

/// Which releases have a bug, in whole sentences.
fn releases(bug: &Bug) -> String {
    let named = |releases: &[Version]| list(releases.iter().map(ToString::to_string), releases.len());
    let since = if bug.since.is_empty() { String::new() } else { format!("Since {}. ", named(&bug.since)) };
    match &bug.fixed[..] {
        _ if bug.any_release => "Any release of Nomad.".into(),
        [] => format!("{since}No release has a fix."),
        fixed => format!("{since}Fixed in {}.", named(fixed)),
    }
}

pub(crate) fn bug_pages(bugs: &[&Bug], width: usize) -> String {
    let mut screen = Screen::new(width.min(100));
    for bug in bugs {
        let equal = bug.when.iter().map(|(sign, value)| format!("`{sign}` is \"{value}\""));
        let holding = bug.contains.iter().map(|(sign, part)| format!("`{sign}` contains \"{part}\""));
        let signs = list(equal.chain(holding), usize::MAX);
        let trace = format!(
            "A finding of `{}`{}{signs}. {}",
            bug.rule,
            if signs.is_empty() { "" } else { " where " },
            if bug.unique { "Nothing else is known to leave this trace." } else { "Other causes can look the same." }
        );
        let editions = bug.fixed.iter().any(|fix| fix.enterprise).then_some(" Releases with +ent are Enterprise only.");
        let sections = [
            ("Releases", false, vec![releases(bug) + editions.unwrap_or("")]),
            ("How it shows", false, vec![trace]),
            ("Workaround", false, vec![bug.workaround.clone()]),
            ("Upstream", false, vec![bug.url()]),
        ];
        screen.gap();
        page(&mut screen, &bug.id(), &bug.summary, &sections);
    }
    screen.finish()
}
