//! A rule's page: Markdown with a title, a summary of one line, and sections. `explain` and the docs are made from it.

pub(crate) struct Page(pub &'static str);

impl Page {
    /// When the rule fires, without the full stop.
    pub fn summary(&self) -> &'static str {
        self.0.lines().nth(2).unwrap_or_default().trim_end_matches('.')
    }

    /// What an operator would see or say.
    pub fn symptoms(&self) -> impl Iterator<Item = &'static str> {
        self.section("Symptoms").unwrap_or_default().lines().filter_map(|line| line.strip_prefix("- "))
    }

    pub(super) fn section(&self, heading: &str) -> Option<&'static str> {
        let mut sections = self.0.split("\n## ").filter_map(|section| section.split_once('\n'));
        sections.find(|(title, _)| *title == heading).map(|(_, text)| text.trim())
    }
}
