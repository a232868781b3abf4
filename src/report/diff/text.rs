use super::{MOST_ALIKE, headline, jitter, paths, sections};
use crate::model::{Diff, Outcome, Severity, Trend};
use crate::report::text::screen::{BOLD, DIM, GOOD, PLAIN, Screen, style_of};
use crate::report::text::{padded, width_of};

pub(crate) fn text(diff: &Diff, width: usize) -> String {
    let mut screen = Screen::new(width);
    let [bad, open] = [Severity::Error, Severity::Warning].map(style_of);
    let style = match diff.outcome {
        Outcome::Fail => bad,
        Outcome::Incomplete => open,
        Outcome::Pass => GOOD,
    };
    screen.paragraph((PLAIN, ""), 2, (style, &headline(diff)));
    screen.paragraph((PLAIN, "  "), 2, (PLAIN, &diff.reason));
    paths(diff).iter().for_each(|paths| screen.paragraph((PLAIN, "  "), 2, (DIM, paths)));
    diff.gaps.iter().for_each(|gap| screen.paragraph((open, "  gap: "), 7, (PLAIN, gap)));

    let sections = sections(diff, MOST_ALIKE);
    let rows = || sections.iter().flat_map(|section| &section.rows);
    let word_width = rows().map(|row| row.word().len()).max().unwrap_or(0);
    // A longer name is never cut, and so starts the text beside it.
    let fits = |width: &usize| *width <= screen.width / 4;
    let name_width = rows().map(|row| width_of(&row.subject)).filter(fits).max().unwrap_or(0);
    for section in &sections {
        screen.gap();
        screen.line(&[(BOLD, section.title)]);
        for row in &section.rows {
            let style = match row.change {
                Trend::New | Trend::Worse => bad,
                Trend::NotChecked => open,
                Trend::Gone | Trend::Better => GOOD,
                Trend::Same => DIM,
            };
            let (name, detail) = if width_of(&row.subject) <= name_width {
                (&*row.subject, row.detail.clone())
            } else {
                ("", format!("{}: {}", row.subject, row.detail))
            };
            let lead = format!("  {:word_width$}  {}  ", row.word(), padded(name, name_width));
            screen.paragraph((style, &lead), width_of(&lead), (PLAIN, &detail));
        }
    }
    screen.gap();
    screen.paragraph((BOLD, "jitter: "), 2, (PLAIN, &jitter(diff)));
    screen.finish()
}
