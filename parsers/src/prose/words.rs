//! Small shapes that several kinds of text share.

/// A UUID or a prefix of one.
pub fn is_id(word: &str) -> bool {
    (2..=36).contains(&word.len())
        && word
            .bytes()
            .enumerate()
            .all(|(at, byte)| if matches!(at, 8 | 13 | 18 | 23) { byte == b'-' } else { byte.is_ascii_hexdigit() })
}

pub fn is_fence(text: &str) -> bool {
    text.starts_with("```") || text.starts_with("~~~")
}

/// A line that stands for lines left out, such as `...` or `<snip>`.
pub fn is_elision(text: &str) -> bool {
    if text.len() > 60 || text.contains(['=', '{', '}', '"']) {
        return false;
    }
    let core = text.trim_matches(['[', ']', '(', ')', '<', '>', '*', '#', '/', '-', ' ']);
    core.starts_with("..")
        || core.starts_with(". . .")
        || core.starts_with('…')
        || ["snip", "snipped", "redacted", "omitted", "truncated"].iter().any(|word| core.eq_ignore_ascii_case(word))
}

pub fn indentation(text: &str) -> usize {
    text.len() - text.trim_start().len()
}

/// What stands between the first two double quotes, and what follows them.
pub fn quoted(text: &str) -> Option<(&str, &str)> {
    text.split_once('"')?.1.split_once('"')
}

/// The id that a `nomad` command with one of these subcommands ends in.
pub fn command_id<'a>(text: &'a str, subcommands: &[&str]) -> Option<&'a str> {
    let arguments = text.match_indices("nomad").find_map(|(at, name)| {
        let rest = text[at + name.len()..].trim_start_matches(".exe").strip_prefix(' ')?.trim_start();
        subcommands.iter().find_map(|subcommand| rest.strip_prefix(subcommand)?.strip_prefix(' '))
    })?;
    let arguments = arguments.split(['|', '`', ';', '>', '&', '#']).next()?;
    let last = arguments.split_whitespace().rfind(|word| *word != "2")?;
    Some(last.trim_matches(['"', '\'', ':'])).filter(|id| is_id(id))
}

/// Whether the text has a word with which programs say that something went wrong.
pub fn reports_failure(text: &str) -> bool {
    const WORDS: &[&str] = &[
        "already ",
        "bad ",
        "broken pipe",
        "can't",
        "cannot",
        "could not",
        "couldn't",
        "denied",
        "disabled",
        "error",
        "exceed",
        "exhausted",
        "exit status",
        "expired",
        "fail",
        "forbidden",
        "invalid",
        "killed",
        "mismatch",
        "missing",
        "no cluster leader",
        "no known",
        "no path to",
        "no route to",
        "no servers",
        "no space",
        "no such",
        "not ",
        "out of memory",
        "rate limit",
        "read-only",
        "refused",
        "rejected",
        "reset by peer",
        "sealed",
        "timed out",
        "timeout",
        "tls: ",
        "too many",
        "unable",
        "unauthorized",
        "unavailable",
        "unexpected",
        "unhealthy",
        "unknown",
        "unreachable",
        "unsupported",
        "x509",
    ];
    let text = crate::gather::clip(text, 2000).to_ascii_lowercase();
    WORDS.iter().any(|word| text.contains(word))
}

/// Whether the next line is one that an error's own words announce: an item of its list, or a part of Vault's reply.
pub fn is_announced(error: &str, next: &str) -> bool {
    let is_listed = next.starts_with("* ") && (error.contains("occurred:") || error.contains("rrors:"));
    is_listed
        || error.contains("making API request")
            && ["URL: ", "Code: ", "Namespace: "].iter().any(|key| next.starts_with(key))
}
