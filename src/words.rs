//! Small pieces of English that findings and reports share.

use nforensics_parsers::time::{Nanos, SECOND, format_duration};

/// In whole seconds, but for less than one.
pub(crate) fn rounded_duration(length: Nanos) -> String {
    format_duration(if length < SECOND { length } else { length.saturating_add(SECOND / 2) / SECOND * SECOND })
}

/// `1 restart`, `2 restarts`.
pub(crate) fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `a`, `a and b`, `a, b and c`, or past `most` of them, `a, b and 7 more`.
pub(crate) fn list<T: AsRef<str>>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items: Vec<String> = items.into_iter().map(|item| item.as_ref().to_owned()).collect();
    if items.len() > most {
        let more = items.split_off(most).len();
        items.push(format!("{more} more"));
    }
    match items.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}

pub(crate) fn capitalized(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// The start of an id, as Nomad's CLI shows and takes it.
pub(crate) fn short_id(id: &str) -> &str {
    nforensics_parsers::gather::clip(id, 8)
}

/// A word for a command that the reader may paste into a shell.
pub(crate) fn shell_word(word: &str) -> String {
    // No shell can pass on a zero byte.
    shlex::try_quote(&word.replace('\0', "")).unwrap_or_default().into_owned()
}

/// `; did you mean "x"?`, or nothing if no known word is close.
pub(crate) fn suggestion<'k>(word: &str, known: impl Iterator<Item = &'k str>) -> String {
    let likeness =
        known.map(|known| (strsim::jaro_winkler(word, known), known)).filter(|(likeness, _)| *likeness > 0.75);
    likeness
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or_else(String::new, |(_, known)| format!("; did you mean {known:?}?"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_and_shell_words() {
        assert_eq!(
            [list(["a"], 3), list(["a", "b", "c"], 3), list(["a", "b", "c", "d"], 2)],
            ["a", "a, b and c", "a, b and 2 more"]
        );
        assert_eq!([shell_word("web-1"), shell_word("it's; rm")], ["web-1", r#""it's; rm""#]);
    }
}
