//! A rule's page: Markdown with a title, a summary of one line, and sections. `explain` and the docs are made from it.

pub(crate) struct Page(pub &'static str);

impl Page {
    /// When the rule fires, without the full stop.
    pub fn summary(&self) -> &'static str {
        self.0.lines().nth(2).unwrap_or_default().trim_end_matches('.')
    }

    /// Each heading with its text.
    pub fn sections(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let sections = self.0.split("\n## ").skip(1).filter_map(|section| section.split_once('\n'));
        sections.map(|(heading, text)| (heading, text.trim_matches('\n')))
    }
}
