//! Nomad's errors, made fit for a sentence. An error is a chain of wrappers, joined by colons, with its cause at the end.

use nforensics_parsers::gather::clip;
use nforensics_parsers::template;

const JOINT: &str = ": ";

/// What is kept of the first wrappers of a long error, and of its last parts.
const HEAD: usize = 80;
const TAIL: usize = 200;
pub(crate) const LONG_ERROR: usize = HEAD + TAIL;

/// A longer cause is a dump, and no sentence.
const LONGEST_CAUSE: usize = 1_000;

/// An error on one line. A long one loses wrappers from its middle, and keeps its cause.
pub(crate) fn gist(error: &str) -> String {
    let line = error.split_whitespace().collect::<Vec<_>>().join(" ");
    let line = line.replace("rpc error: code = Unknown desc = ", "").replace("1 error occurred: * ", "");
    let line = line.trim_end_matches('.');
    let word_before = |at: usize| line[..at].rfind(' ').map_or(0, |space| space + 1);
    // A label with a capital, as in `Expected: 4 Got: 5`, is part of a sentence and ends no wrapper.
    let is_label = |at: &usize| line[word_before(*at)..].starts_with(|c: char| c.is_ascii_uppercase());
    let joints = || line.match_indices(JOINT).map(|(at, _)| at).filter(|at| !is_label(at));
    let head_end = joints().take_while(|at| *at <= HEAD).last().or_else(|| clip(line, HEAD).rfind(' ')).unwrap_or(0);
    let tail_joint = joints().find(|at| line.len() - at <= TAIL).or_else(|| joints().last()).unwrap_or(0);
    // The word before the colon stays, since a secret is masked by the name in front of it.
    let tail_start = word_before(tail_joint);
    let short = match line.len() > LONG_ERROR && tail_start > head_end + JOINT.len() {
        true => format!("{} … {}", &line[..head_end], &line[tail_start..]),
        false => line.into(),
    };
    let kept = clip(&short, HEAD + LONGEST_CAUSE);
    format!("{}{}", kept.trim_start(), if kept.len() < short.len() { "…" } else { "" })
}

/// The first words of an error's cause, without the ids, paths and addresses that differ each time. Status codes stay.
pub(crate) fn kind_of_error(error: &str) -> String {
    let is_stable = |word: &&str| !word.contains(['<', '/']);
    let words_of = |part: &str| part.split(' ').filter(is_stable).take(8).collect::<Vec<_>>().join(" ");
    // Container runtimes end every error with this word.
    let mut parts = template::of(&gist(error)).rsplit(JOINT).map(words_of).collect::<Vec<_>>().into_iter();
    parts.find(|words| !words.is_empty() && words != "unknown").unwrap_or_default()
}

/// The first line of a message, short enough for a headline.
pub(crate) fn first_line(message: &str) -> &str {
    clip(message.lines().next().unwrap_or(""), 120).trim_end()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_error_loses_wrappers_and_never_its_cause() {
        let wrappers = "could not do one more step of the work: ".repeat(12);
        let labelled = format!("sums did not match. Expected: {0} Got: {0}", "a".repeat(128));
        for cause in ["no such device".into(), "a very long cause, ".repeat(20) + "to its end", labelled] {
            let short = gist(&format!("setup failed: {wrappers}{cause}"));
            assert!(short.starts_with("setup failed: ") && short.contains(" … ") && short.ends_with(&cause), "{short}");
            assert!(short.len() < cause.len() + HEAD + TAIL);
        }
        assert_eq!(gist("a: b:\n c."), "a: b: c");
        assert_eq!(gist(&"é".repeat(200)), "é".repeat(200));
    }

    #[test]
    fn the_name_of_a_secret_is_not_cut_from_its_value() {
        let short = gist(&format!("failed: {} password: {}", "so ".repeat(90), "x".repeat(150)));
        assert!(short.starts_with("failed … password: x"), "{short}");
    }

    #[test]
    fn the_kind_of_an_error_is_the_same_whatever_wraps_it() {
        for (error, kind) in [
            ("hook failed: dial tcp 10.0.0.7:8200: connect: connection refused", "connection refused"),
            ("connection refused", "connection refused"),
            ("runc create failed: exec \"/bin/app\": permission denied: unknown", "permission denied"),
            ("failed to download artifact: bad response code: 403", "403"),
            ("file /alloc/4c9d20e1/app not found", "file not found"),
        ] {
            assert_eq!(kind_of_error(error), kind);
        }
    }
}
