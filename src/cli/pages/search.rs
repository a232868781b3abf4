//! Finds rules by symptom, and causes by the words of their summary.

use std::cmp::Reverse;

use crate::catalog::Catalog;
use crate::rules;

const MOST: usize = 8;
/// Words that tell no symptom from another.
const FILLERS: &str =
    "a an and are at be but by do does for from has have i in is it its my of on or that the to was why with";

/// Crude, but enough to join "hang", "hangs" and "hanging", or "deploy" and "deployment".
fn stems(text: &str) -> Vec<String> {
    let text = text.to_lowercase();
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let words = words.filter(|word| !FILLERS.split(' ').any(|filler| filler == *word));
    let stem = |word: &str| {
        let bare = ["ing", "ed", "es", "s", "e"].iter().find_map(|ending| word.strip_suffix(ending));
        bare.filter(|bare| bare.len() > 2).unwrap_or(word).chars().take(5).collect()
    };
    words.map(stem).collect()
}

/// The id and summary of the rules and causes that have most of the words in one line. Rules come first.
pub(crate) fn by_symptom<'c>(query: &str, catalog: &'c Catalog) -> Vec<[&'c str; 2]> {
    let wanted = stems(query);
    let shared = |line: &str| {
        let own = stems(line);
        wanted.iter().filter(|stem| own.contains(stem)).count()
    };
    let of_rules = rules::ALL.iter().map(|rule| {
        let lines = rule.page.symptoms().chain([rule.id, rule.page.summary()]);
        (lines.map(shared).max().unwrap_or(0), [rule.id, rule.page.summary()])
    });
    let causes = catalog.rows().filter(|row| row.severity.is_some());
    let of_causes = causes.map(|row| (shared(&row.id).max(shared(&row.summary)), [&*row.id, &*row.summary]));
    let mut found = Vec::from_iter(of_rules.chain(of_causes).filter(|(shared, _)| 2 * shared > wanted.len()));
    found.sort_by_key(|(shared, _)| Reverse(*shared));
    found.into_iter().take(MOST).map(|(_, entry)| entry).collect()
}
