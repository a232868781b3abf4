//! Lines that fit a width. Everything written here is made printable first, so no input can steer the terminal.

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::LazyLock;

use anstyle::{AnsiColor, Style};
use regex::Regex;
use textwrap::core::display_width;

use crate::model::{Note, Severity, Summary};
use crate::words::{count, list};

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();

pub(crate) fn style_of(severity: Severity) -> Style {
    match severity {
        Severity::Critical | Severity::Error => AnsiColor::Red.on_default().bold(),
        Severity::Warning => AnsiColor::Yellow.on_default().bold(),
        Severity::Info => AnsiColor::Cyan.on_default().bold(),
    }
}

/// Control characters, and those that reorder or break the text around them.
pub(crate) fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}')
}

/// The text on one line, with control characters spelled out and no command for a CI system in it.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    // GitHub, Azure and TeamCity obey `##[`, `##vso[` and `##teamcity[` anywhere in a line.
    static COMMAND: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"##([A-Za-z]*\[)").expect("the pattern is a valid constant"));
    let text = if text.contains("##") { COMMAND.replace_all(text, "## $1") } else { text.into() };
    if !text.contains(is_control) {
        return text;
    }
    let spelled = text.chars().map(|c| match c {
        '\n' | '\t' => " ".into(),
        _ if is_control(c) => c.escape_unicode().to_string(),
        _ => c.to_string(),
    });
    spelled.collect::<String>().into()
}

/// The same for text that starts a line. GitHub obeys `::` there, also after spaces.
pub(crate) fn printable_line(text: &str) -> Cow<'_, str> {
    let text = printable(text);
    if text.trim_start().starts_with("::") { text.replacen("::", "> ::", 1).into() } else { text }
}

/// The start of a text that fits a width.
pub(crate) fn shortened(text: &str, width: usize) -> String {
    let text = printable(text);
    if display_width(&text) <= width {
        return text.into_owned();
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += display_width(c.encode_utf8(&mut [0; 4]));
        used < width
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

pub(crate) fn padded(text: &str, width: usize) -> String {
    let text = shortened(text, width);
    let padding = width.saturating_sub(display_width(&text));
    text + &" ".repeat(padding)
}

pub(crate) fn width_of(text: &str) -> usize {
    display_width(&printable(text))
}

pub(crate) struct Screen {
    text: String,
    pub width: usize,
    /// Put before every line.
    pub margin: usize,
}

impl Screen {
    pub fn new(width: usize) -> Self {
        Self { text: String::new(), width: width.max(40), margin: 0 }
    }

    pub fn finish(self) -> String {
        self.text
    }

    /// The width that is left beside the margin.
    pub fn room(&self) -> usize {
        self.width.saturating_sub(self.margin).max(30)
    }

    pub fn height(&self) -> usize {
        self.text.lines().count()
    }

    /// An empty line, unless there is one already.
    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    pub fn line(&mut self, parts: &[(Style, &str)]) {
        self.text.extend(std::iter::repeat_n(' ', self.margin));
        let mut is_blank = true;
        for (style, part) in parts.iter().filter(|(_, part)| !part.is_empty()) {
            let part = if is_blank { printable_line(part) } else { printable(part) };
            is_blank &= part.trim().is_empty();
            _ = write!(self.text, "{style}{part}{style:#}");
        }
        self.text.truncate(self.text.trim_end_matches(' ').len());
        self.text.push('\n');
    }

    /// Wraps `text` behind `lead`, with further lines indented by `indent`. Words stay whole, so paths can be clicked.
    pub fn paragraph(&mut self, lead: (Style, &str), indent: usize, (style, text): (Style, &str)) {
        let (first, others) = (" ".repeat(width_of(lead.1)), " ".repeat(indent));
        let options = textwrap::Options::new(self.room()).initial_indent(&first).subsequent_indent(&others);
        let options = options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
        for (number, line) in textwrap::wrap(&printable(text), options).iter().enumerate() {
            let lead = if number == 0 { lead } else { (PLAIN, &*others) };
            self.line(&[lead, (style, line.trim_start())]);
        }
    }

    /// An indented text with its place in the input: beside it if both fit, or else below.
    pub fn located(&mut self, indent: usize, text: &str, place: &str) {
        self.labelled_place(&" ".repeat(indent), text, place);
    }

    pub fn labelled_place(&mut self, label: &str, text: &str, place: &str) {
        let (lead, indent) = ((if label.trim().is_empty() { PLAIN } else { BOLD }, label), width_of(label));
        if indent + width_of(text) + 2 + width_of(place) <= self.room() {
            return self.line(&[lead, (PLAIN, text), (PLAIN, "  "), (DIM, place)]);
        }
        self.paragraph(lead, indent, (PLAIN, text));
        self.line(&[(PLAIN, &" ".repeat(indent)), (DIM, place)]);
    }

    /// Like a paragraph, but a command at its end is never broken, so that it can be copied.
    pub fn instruction(&mut self, lead: (Style, &str), text: &str) {
        let indent = width_of(lead.1);
        let command = [": nomad ", ": nforensics ", ": journalctl "].iter().filter_map(|start| text.find(start)).min();
        match command.filter(|_| indent + width_of(text) > self.room()) {
            Some(colon) => {
                self.paragraph(lead, indent, (PLAIN, &text[..=colon]));
                self.line(&[(PLAIN, &" ".repeat(indent + 2)), (PLAIN, &text[colon + 2..])]);
            }
            None => self.paragraph(lead, indent, (PLAIN, text)),
        }
    }

    /// The notes, with only the first few of each kind.
    pub fn notes<'n>(&mut self, notes: impl Iterator<Item = &'n Note>) {
        const OF_A_KIND: usize = 3;
        let mut notes: Vec<_> = notes.collect();
        notes.sort_by_key(|note| (!note.incomplete, &note.kind));
        for alike in notes.chunk_by(|a, b| a.kind == b.kind) {
            let lead =
                if alike[0].incomplete { (style_of(Severity::Warning), "incomplete: ") } else { (BOLD, "note: ") };
            alike.iter().take(OF_A_KIND).for_each(|note| self.paragraph(lead, 2, (PLAIN, &note.to_string())));
            if alike.len() > OF_A_KIND {
                self.paragraph(
                    lead,
                    2,
                    (PLAIN, &format!("{} more like that; --format json lists them", alike.len() - OF_A_KIND)),
                );
            }
        }
    }

    /// The closing line: a tally, then what was read.
    pub fn footer(&mut self, tally: &str, summary: &Summary, inputs: &[crate::model::Input]) {
        let mut parts =
            vec![count(inputs.len(), "file"), count(inputs.iter().map(|input| input.records).sum::<u64>(), "record")];
        if let Some((from, to)) = summary.from.zip(summary.to) {
            let to_date = if from.date() == to.date() { String::new() } else { to.date() + " " };
            parts.push(format!(
                "{} {} to {to_date}{} {}",
                from.date(),
                from.second_of_day(),
                to.second_of_day(),
                to.zone()
            ));
        }
        if !summary.nomad_versions.is_empty() {
            parts.push(format!("Nomad {}", list(&summary.nomad_versions, 4)));
        }
        let read = parts.join(", ");
        if width_of(tally) + 3 + width_of(&read) <= self.room() {
            return self.line(&[(BOLD, tally), (PLAIN, " · "), (PLAIN, &read)]);
        }
        self.paragraph((PLAIN, ""), 2, (BOLD, tally));
        self.paragraph((PLAIN, ""), 2, (PLAIN, &read));
    }
}
