//! Nomad's errors, made fit for a sentence.

use nforensics_parsers::gather::clip;

const LONGEST_QUOTE: usize = 280;

/// An error of Nomad's on one line, without the wrapping of its remote calls.
pub(crate) fn gist(error: &str) -> String {
    let line = error.split_whitespace().collect::<Vec<_>>().join(" ");
    let line = line.replace("rpc error: code = Unknown desc = ", "").replace("1 error occurred: * ", "");
    let short = clip(&line, LONGEST_QUOTE);
    if short.len() < line.len() { format!("{short}…") } else { line.trim_end_matches('.').into() }
}

/// An error without the ids, addresses and numbers that differ each time that it occurs.
pub(crate) fn kind_of_error(error: &str) -> String {
    gist(error).split(' ').filter(|word| !word.contains(|c: char| c.is_ascii_digit())).collect::<Vec<_>>().join(" ")
}

/// The first line of a message, short enough for a headline.
pub(crate) fn first_line(message: &str) -> &str {
    clip(message.lines().next().unwrap_or(""), 120).trim_end()
}
