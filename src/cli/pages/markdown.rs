//! The page of a rule, a cause or a bug, as Markdown.

use nforensics_parsers::time::format_duration;
use nforensics_parsers::version::Version;

use crate::catalog::Row;
use crate::catalog::bugs::{self, Bug};
use crate::rules::{Limit, Rule};
use crate::words::list;

/// Nothing if there is no text.
fn section(heading: &str, text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("\n## {heading}\n\n{}\n", text.trim_end()) }
}

fn bullets(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    items.into_iter().map(|item| format!("- {}\n", item.as_ref())).collect()
}

pub(crate) fn of_rule(rule: &Rule) -> String {
    let thresholds = rule.thresholds.iter().map(|threshold| {
        let default = match threshold.default {
            Limit::Count(count) => count.to_string(),
            Limit::Duration(duration) => format_duration(duration),
        };
        format!("`{}` = {default}: {}.", threshold.name, threshold.meaning)
    });
    let bugs = bugs::all().iter().filter(|bug| bug.rule == rule.id);
    let bugs = bugs.map(|bug| format!("{}. {} {}", bug.summary, releases(bug), bug.url()));
    [rule.page.0.into(), section("Thresholds", &bullets(thresholds)), section("Known bugs", &bullets(bugs))].concat()
}

pub(crate) fn of_cause(row: &Row) -> String {
    let grade = [
        Some(
            row.severity.map_or("This line is harmless.".into(), |severity| format!("Severity: {}.", severity.word())),
        ),
        row.component.map(|component| format!("Component: {component}.")),
        (row.lasting > 0).then(|| format!("It counts when it goes on for {}.", format_duration(row.lasting))),
    ];
    let texts = row.entries.iter().map(|entry| entry.get_ref()).map(|entry| {
        let texts = list(entry.all.iter().map(|text| format!("`{text}`")), usize::MAX);
        texts + &entry.program.as_ref().map_or_else(String::new, |program| format!(", from {program}"))
    });
    [
        format!("# {}\n\n{}.\n\n{}\n", row.id, row.summary, Vec::from_iter(grade.into_iter().flatten()).join(" ")),
        section("Why it matters", &row.why),
        section("What to do", &row.action),
        section("Text that shows it", &bullets(texts)),
        section("What can lead to it", &bullets(&row.caused_by)),
        section("Read more", &bullets(&row.links)),
    ]
    .concat()
}

pub(crate) fn of_bug(bug: &Bug) -> String {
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
    [
        format!("# {}\n\n{}.\n", bug.id(), bug.summary),
        section("Releases", &(releases(bug) + editions.unwrap_or(""))),
        section("How it shows", &trace),
        section("Workaround", &bug.workaround),
        section("Upstream", &bug.url()),
    ]
    .concat()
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
