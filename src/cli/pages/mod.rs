//! What `rules` and `explain` print: the lists of rules, causes and bugs, and the page of each.

pub(super) mod lists;
#[cfg(test)]
mod manual;
pub(super) mod markdown;
pub(super) mod search;

use crate::report::text::screen::{BOLD, PLAIN, Screen};

/// Longer lines are hard to read.
const WIDEST: usize = 100;

/// A page's Markdown for a terminal. Pages have only headings, paragraphs, flat lists and fenced code.
pub(super) fn on_screen(markdown: &str, width: usize) -> String {
    let mut screen = Screen::new(width.min(WIDEST));
    for (at, part) in markdown.split("```").enumerate() {
        if at % 2 == 0 {
            part.split("\n\n").map(str::trim).filter(|text| !text.is_empty()).for_each(|text| block(&mut screen, text));
        } else {
            // The first line names the language.
            part.lines().skip(1).for_each(|line| screen.line(&[(PLAIN, "    "), (PLAIN, line)]));
            screen.gap();
        }
    }
    format!("{}\n", screen.finish().trim_end())
}

fn block(screen: &mut Screen, text: &str) {
    let joined = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    if text.starts_with('#') {
        return screen.line(&[(BOLD, text.trim_start_matches(['#', ' ']))]);
    }
    match text.strip_prefix("- ") {
        Some(list) => list.split("\n- ").for_each(|item| screen.paragraph((PLAIN, "  - "), 4, (PLAIN, &joined(item)))),
        None => screen.paragraph((PLAIN, "  "), 2, (PLAIN, &joined(text))),
    }
    screen.gap();
}
