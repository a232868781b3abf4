//! Secrets that are told by the name before them: `password=x`, `"api_key": "x"`, `token: x`, `--token x`.
//!
//! Go joins errors with a colon too. What follows `failed to renew token: ` is the cause, and must stay.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use nforensics_parsers::secrets::{NAME_SIGNS, Named, named};

use super::MASK;

/// Words that start an error or are one, and that nobody has as a password.
const ERROR_WORDS: &str = "access authentication bad can't cannot canceled cancelled connection context could denied \
    dial empty eof error exists expired failed flag forbidden get illegal incorrect input/output invalid is missing must \
    no not open operation option or permission post put read read-only refused required revoked the timeout too unable \
    unauthenticated unauthorized unavailable unexpected unknown unset";

pub(super) fn find(text: &str) -> impl Iterator<Item = Range<usize>> {
    static SIGNS: LazyLock<AhoCorasick> = LazyLock::new(|| {
        AhoCorasick::builder().ascii_case_insensitive(true).build(NAME_SIGNS).expect("the signs are few and short")
    });
    let is_outside_name = |c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-';
    let mut done = 0;
    SIGNS.find_iter(text).filter_map(move |sign| {
        if sign.start() < done {
            return None;
        }
        let start = text[..sign.start()].trim_end_matches(|c| !is_outside_name(c)).len();
        let end = text[sign.end()..].find(is_outside_name).map_or(text.len(), |length| sign.end() + length);
        let value = value_after(text, start..end);
        done = value.as_ref().map_or(end, |value| value.end);
        value
    })
}

/// What stands between a name and its value.
#[derive(Clone, Copy, PartialEq)]
enum Joint {
    /// `name=`, `name = `, `name => ` or `"name":`. Only a value can follow.
    Assignment,
    /// `name:value`, as Go prints maps and structs.
    Colon,
    /// `name: ` or `-name `. More of a sentence can follow.
    Space,
}

fn value_after(text: &str, name: Range<usize>) -> Option<Range<usize>> {
    let (before, name, after) = (&text[..name.start], &text[name.clone()], &text[name.end..]);
    let (joint, rest) = joint(name, after.strip_prefix(" ID").unwrap_or(after))?;
    let kind = named(name)?;
    let is_file = before.rsplit([' ', '"', '=']).next().is_some_and(|word| word.contains('/'));
    // `open /secrets/vault_token: no such file`, `token-service:8080`.
    if joint != Joint::Assignment && (is_file && joint == Joint::Space || kind == Named::InPassing) {
        return None;
    }
    let start = text.len() - rest.len();
    if let Some(value) = quoted(rest) {
        return Some(start + value.start..start + value.end);
    }
    let in_query = before.ends_with(['?', '&']) || before.ends_with("\\") && name.starts_with("u0026");
    let word = bare(rest, in_query);
    let is_secret = match joint {
        _ if says_nothing(word) => false,
        Joint::Assignment => true,
        // The tag of an image, or a port.
        Joint::Colon => !before.ends_with(['/', '`']) && !word.starts_with("//") && !word.ends_with(':'),
        Joint::Space => !continues_the_sentence(word, &rest[word.len()..], kind),
    };
    is_secret.then_some(start..start + word.len())
}

/// The joint, and the text from the value on.
fn joint<'t>(name: &str, after: &'t str) -> Option<(Joint, &'t str)> {
    let past_quote = after.trim_start_matches('\\').strip_prefix(['"', '\'']);
    let past_name = past_quote.unwrap_or(after);
    let sign = past_name.trim_start_matches(' ');
    if let Some(rest) = sign.strip_prefix("=>").or(sign.strip_prefix('=')) {
        // `token= next=field` has an empty value.
        let is_spaced = sign.len() < past_name.len() || past_quote.is_some();
        return Some((Joint::Assignment, if is_spaced { rest.trim_start_matches(' ') } else { rest }));
    }
    match (past_name.strip_prefix(':'), past_quote) {
        (Some(rest), Some(_)) if quoted(rest.trim_start()).is_some() => Some((Joint::Assignment, rest.trim_start())),
        // `task "vault-token": failed to start`.
        (Some(rest), Some(_)) if rest.starts_with(' ') => None,
        (Some(rest), _) if rest.starts_with(' ') => Some((Joint::Space, rest.trim_start_matches(' '))),
        (Some(rest), _) => Some((Joint::Colon, rest)),
        (None, None) if name.starts_with('-') => Some((Joint::Space, after.strip_prefix(' ')?)),
        (None, _) => None,
    }
}

/// The inside of the quotes that the text starts with, however often they were escaped.
fn quoted(text: &str) -> Option<Range<usize>> {
    let escapes = text.len() - text.trim_start_matches('\\').len();
    let quote = text[escapes..].chars().next().filter(|c| matches!(c, '"' | '\''))?;
    let (start, inside) = (escapes + 1, &text[escapes + 1..]);
    // The quote closes the message that the name ends.
    if inside.is_empty() || inside.starts_with([' ', ',', '}']) {
        return Some(start..start);
    }
    let escapes_before = |at: usize| at - inside[..at].trim_end_matches('\\').len();
    let close = inside.match_indices(quote).map(|(at, _)| at).find(|at| escapes_before(*at) <= escapes);
    let length = close.map(|at| at - escapes_before(at)).or(inside.find('\n')).unwrap_or(inside.len());
    Some(start..start + length)
}

/// The value that the text starts with, less the punctuation after it.
fn bare(text: &str, in_query: bool) -> &str {
    let ends_it = |(at, c): &(usize, char)| match c {
        '\\' => in_query || text[at + 1..].starts_with(['\\', '"', 'n']),
        '&' => in_query,
        _ => c.is_whitespace() || *c == '"',
    };
    let word = &text[..text.char_indices().find(ends_it).map_or(text.len(), |(at, _)| at)];
    if word.starts_with(MASK) { MASK } else { word.trim_end_matches([',', ';', '.', ')', ']', '}', '\'', '`']) }
}

/// No value, a switch, or the name of a variable that holds the value.
fn says_nothing(word: &str) -> bool {
    matches!(word, "true" | "false" | "null" | "nil" | "{" | "[" | "=")
        || word.starts_with('<') && word.ends_with('>')
        || word.starts_with("${")
        || word.starts_with("{{")
        || word.strip_prefix('$').is_some_and(|name| name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_'))
}

fn continues_the_sentence(word: &str, rest: &str, kind: Named) -> bool {
    let is_error = |word: &str| ERROR_WORDS.split_whitespace().any(|known| known.eq_ignore_ascii_case(word));
    // A colon also parts a log line's message from its fields: `failed to derive Vault token: alloc_id=…`.
    let is_field = word.split_once('=').is_some_and(|(key, value)| {
        let is_key = key.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
        let has_value = !value.trim_matches('=').is_empty() || rest.starts_with(['"', '\\']);
        is_key && (is_error(key) || has_value && (kind == Named::AsErrorsDo || key.contains('_')))
    });
    let wraps_an_error = word.ends_with(':') && rest.starts_with(' ');
    if is_error(word) || is_field || wraps_an_error || word.len() < 4 {
        return true;
    }
    let next = rest.trim_start_matches([',', ';']).strip_prefix(' ').and_then(|rest| rest.split(' ').next());
    let has_more_words = next.is_some_and(|next| !next.is_empty() && !next.contains('='));
    let is_ordinary = word.len() <= 16
        && (word.bytes().skip(1).all(|byte| byte.is_ascii_lowercase() || b"-'_".contains(&byte))
            || word.bytes().all(|byte| byte.is_ascii_uppercase()));
    let is_place = word.contains("://")
        || word.contains('(')
        || word.contains('/') && !word.contains(|c: char| c.is_ascii_uppercase() || c == '+' || c == '=');
    kind == Named::AsErrorsDo && (is_ordinary && has_more_words || is_place)
}
