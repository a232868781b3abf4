//! Undoes the wrapping of long lines. A terminal breaks a line anywhere, at one width. An editor or a mail client breaks
//! it between words, and drops the space.

use super::fields::starts_with_field;

/// No one wraps narrower than this.
const NARROWEST: usize = 56;

/// What the wrapped lines of a block of text have shown so far.
#[derive(Clone, Copy, Default)]
pub struct Wrapping {
    widest: usize,
    narrowest_broken: Option<usize>,
    breaks: usize,
}

impl Wrapping {
    /// Notes a line of this width that was broken, and the line after it.
    pub fn see(&mut self, width: usize, next: &str, next_width: usize) {
        // One long word may stand out over the edge.
        let next_width = if next.trim().contains(' ') { next_width } else { 0 };
        self.widest = if self.is_by_words() && width > self.widest { self.widest } else { self.widest.max(width) };
        self.widest = self.widest.max(next_width);
        self.narrowest_broken = Some(self.narrowest_broken.map_or(width, |known| known.min(width)));
        self.breaks += 1;
    }

    /// A terminal's lines differ only by the spaces that were trimmed off their ends.
    fn is_by_words(self) -> bool {
        self.narrowest_broken.is_some_and(|narrowest| narrowest + 2 < self.widest)
    }

    fn is_edge(self, width: usize) -> bool {
        !self.is_by_words() && self.breaks >= 2 && width == self.widest
    }

    /// Whether the lines before show that a line of this width was broken.
    pub fn must_have_broken(self, width: usize, next: &str, next_width: usize) -> bool {
        let is_full = width <= self.widest && width + 1 + first_word(next) > self.widest;
        width == next_width || self.is_edge(width) || self.is_by_words() && self.breaks >= 2 && is_full
    }

    /// What stood between a broken line and the next.
    pub fn joint(self, before: &str, width: usize, next: &str) -> &'static str {
        let (last, first) = (before.rsplit(' ').next().unwrap_or(""), next.split(' ').next().unwrap_or(""));
        let is_in_id = |text: &str| text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
        let ends_field = last.ends_with([':', '"']) && !last.ends_with("=\"")
            || last.split_once('=').is_some_and(|(_, value)| !value.is_empty() && !value.contains(['?', '"']));
        let splits_id = last.split_once("_id=").is_some_and(|(_, id)| id.len() < 36 && is_in_id(id)) && is_in_id(first);
        let has_space = if last.is_empty() || first.is_empty() || first.starts_with(['=', '_']) && first.len() > 1 {
            false
        } else if ends_field && starts_with_field(next) {
            true
        } else if splits_id || self.is_edge(width) || last.len() > 1 && last.ends_with('-') {
            false
        } else {
            self.is_by_words() || width < self.widest || look_like_two_words(last, first)
        };
        if has_space { " " } else { "" }
    }
}

/// Whether a line of this width can have been broken before `next`, in a record whose widest line is given.
pub fn may_have_broken(width: usize, next: &str, widest: usize) -> bool {
    // A prefix may have been taken off the first line by hand.
    const SLACK: usize = 8;
    let needed = width + 1 + first_word(next);
    needed > NARROWEST && needed + SLACK > widest
}

fn first_word(text: &str) -> usize {
    text.split_whitespace().next().map_or(0, |word| word.chars().count())
}

/// For a single break, whose width says nothing.
fn look_like_two_words(last: &str, first: &str) -> bool {
    const COMMON: &str = "and by cannot could error failed for from is not of task the to was with";
    let is_common = |word: &str| COMMON.split(' ').any(|common| common == word);
    last.ends_with([',', ';'])
        || last.ends_with(':') && !first.starts_with(|c: char| c == '/' || c.is_ascii_digit())
        || last.ends_with(char::is_lowercase) && first.starts_with(char::is_uppercase)
        || is_common(last)
        || is_common(first)
}
