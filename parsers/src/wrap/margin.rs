//! Prefixes that no line shows to be one: the marks of a diff or a comment, line numbers, and the names and clocks that
//! pdsh, Vagrant and CI systems put in front. Such a margin is learnt from a line with which a command's output opens.

use std::sync::LazyLock;

use regex::Regex;

const WIDEST: usize = 160;

/// Where the output of a `nomad` command opens in a text.
pub fn opening_of_output(text: &str) -> Option<usize> {
    static OPENING: LazyLock<Regex> = LazyLock::new(|| {
        let openings = [
            r"\bID  +(?:= [[:graph:]]|Node ID|Eval ID|Job ID|Node Pool|Type|DC|Priority)",
            r#"\bTask "[^"]+"(?: \([a-z ]+\))? is ""#,
            r"\bRecent Events:",
            r"\bTime  +Type  +Description",
            r"==> (?:[[:graph:]]+: )?Monitoring ",
        ];
        Regex::new(&openings.join("|").replace(r"\b", r"(?-u:\b)")).expect("the pattern is a valid constant")
    });
    OPENING.find(text).map(|opening| opening.start())
}

#[derive(Default)]
pub struct Margin(String);

impl Margin {
    /// The line less the margin, for as long as each line has it.
    pub fn strip<'a>(&mut self, text: &'a str) -> &'a str {
        if text.trim().is_empty() {
            return text;
        }
        self.behind(text).unwrap_or_else(|| {
            self.0 = Self::shown_by(text).unwrap_or("").into();
            &text[self.0.len()..]
        })
    }

    pub fn forget(&mut self) {
        self.0.clear();
    }

    /// Its numbers may differ, and a line with nothing after it may have lost its last blanks.
    fn behind<'a>(&self, text: &'a str) -> Option<&'a str> {
        let is_numeric = |byte: u8| byte.is_ascii_digit() || byte == b' ';
        let is_alike = |(one, other): (u8, u8)| one == other || is_numeric(one) && is_numeric(other);
        let fits = !self.0.is_empty() && text.len() >= self.0.trim_end().len();
        (fits && self.0.bytes().zip(text.bytes()).all(is_alike)).then(|| text.get(self.0.len()..).unwrap_or(""))
    }

    fn shown_by(text: &str) -> Option<&str> {
        let margin = &text[..opening_of_output(crate::gather::clip(text, WIDEST + 80)).filter(|at| *at <= WIDEST)?];
        // `Node ID  = ` has no margin, and neither has a sentence, a table's cell or a JSON string.
        let last_word = margin.trim_end_matches(' ').rsplit(' ').next()?;
        let is_text = last_word.bytes().all(|byte| byte.is_ascii_alphabetic()) || margin.contains(['"', '{', '`']);
        (!is_text && !margin.trim().trim_matches('|').is_empty()).then_some(margin)
    }
}
