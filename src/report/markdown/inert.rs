//! Keeps text from the inputs from acting as markup. GitHub and GitLab find mentions and references after they have undone
//! backslash escapes, so only code is safe from them.

use crate::report::text::{printable, printable_line, shortened};

/// The most columns of one sentence or line, so that no single message can use up the budget.
const WIDEST: usize = 1000;

fn backticks(at_least: usize, text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(at_least.max(longest_run + 1))
}

/// A code span.
pub(crate) fn code(text: &str) -> String {
    let text = shortened(text, WIDEST);
    let (fence, space) = (backticks(1, &text), if text.contains('`') || text.is_empty() { " " } else { "" });
    format!("{fence}{space}{text}{space}{fence}")
}

/// A fenced block, and the empty line after it.
pub(super) fn block<T: AsRef<str>>(lines: impl IntoIterator<Item = T>) -> String {
    let line = |line: T| shortened(&printable_line(line.as_ref()), WIDEST).trim_end().to_owned() + "\n";
    let text: String = lines.into_iter().map(line).collect();
    let fence = backticks(3, &text);
    format!("{fence}text\n{text}{fence}\n\n")
}

/// Whether a word means nothing to Markdown, nor to what a forge adds: mentions, references, links, emoji, commands.
fn is_plain(word: &str) -> bool {
    let core =
        word.trim_start_matches(['(', '"', '\'']).trim_end_matches([')', '"', '\'', '.', ',', ':', ';', '%', '?']);
    let lower = core.to_ascii_lowercase();
    let is_time = core.chars().all(|c| c.is_ascii_digit() || ":.".contains(c));
    let is_harmless =
        |c: char| !c.is_ascii() || c.is_ascii_alphanumeric() || "-_./',=".contains(c) || c == ':' && is_time;
    core.chars().all(is_harmless)
        && !core.starts_with(['/', ':'])
        && (!core.contains('_')
            || core
                .split('_')
                .all(|part| part.starts_with(char::is_alphanumeric) && part.ends_with(char::is_alphanumeric)))
        && !["www.", "gh-", "gl-"].iter().any(|start| lower.contains(start))
}

/// A sentence, with each run of words that could act set as code. It must not begin a line.
pub(crate) fn prose(text: &str) -> String {
    let text = shortened(&printable(text), WIDEST);
    let words: Vec<_> = text.split_whitespace().map(|word| (is_plain(word), word)).collect();
    let run = |run: &[(bool, &str)]| {
        let joined = run.iter().map(|(_, word)| *word).collect::<Vec<_>>().join(" ");
        if run[0].0 { joined } else { code(&joined) }
    };
    words.chunk_by(|a, b| a.0 == b.0).map(run).collect::<Vec<_>>().join(" ")
}

/// Like [`prose`], but what the text puts between backticks becomes one code span.
pub(super) fn with_code(text: &str) -> String {
    let text = shortened(text, WIDEST);
    let parts: Vec<_> = text.split('`').collect();
    let is_in_pairs = parts.len() % 2 == 1 && parts.iter().skip(1).step_by(2).all(|code| !code.trim().is_empty());
    if !is_in_pairs {
        return prose(&text);
    }
    let mut markdown = String::new();
    for (at, part) in parts.iter().enumerate().filter(|(_, part)| !part.is_empty()) {
        let inert = if at % 2 == 1 { code(part) } else { prose(part) };
        let is_punctuation = at % 2 == 0 && !part.starts_with(' ') && !inert.starts_with('`');
        // Spans that touch would run into one another.
        markdown.extend((!markdown.is_empty() && !is_punctuation && !inert.is_empty()).then_some(" "));
        markdown += &inert;
    }
    markdown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_words_stay_prose_and_the_rest_becomes_code() {
        let plain = "web-1 (Nomad 1.11.3) kept its 6s shutdown_delay at 11:39:02.952 · \"ok\".";
        assert_eq!(prose(plain), plain);
        assert_eq!(prose("ask @bob #12 now"), "ask `@bob #12` now");
        assert_eq!(prose("a `b`\n<i>"), "a `` `b` <i> ``");
        for word in [
            "_a_",
            "*a*",
            "a|b",
            ":tada:",
            ":100:",
            "www.example.com",
            "http://x",
            "GH-1",
            "!1",
            "~a",
            "$a$",
            "&lt;",
            "a\\",
        ] {
            assert_eq!(prose(word), format!("`{word}`"));
        }
    }

    #[test]
    fn commands_between_backticks_stay_whole() {
        let advice = "Run `nomad acl token self`, or `vault status`.";
        assert_eq!(with_code(advice), advice);
        assert_eq!(with_code("`a``b`@bob"), "`a` `b` `@bob`");
        assert_eq!(with_code("a ` @bob"), "a `` ` @bob ``");
    }

    #[test]
    fn no_line_can_close_a_block() {
        assert_eq!(block(["````", "a\nb"]), "`````text\n````\na b\n`````\n\n");
    }
}
