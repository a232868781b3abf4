//! What stays the same each time that a message is logged: its words, less ids, addresses, times and numbers.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::facts::Notice;

/// The fields in which a line says what went wrong.
const ERROR_KEYS: [&str; 6] = ["error", "err", "reason", "stderr", "OUTPUT", "output"];

/// A number of up to three digits after one of these is a status or an exit code, which tells errors apart.
const CODE_WORDS: [&str; 7] = ["code", "status", "signal", "error", "exit", "errno", "http"];

impl Notice {
    /// The values of the fields that say what went wrong.
    pub fn errors(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().filter(|(key, _)| ERROR_KEYS.contains(&&**key)).map(|(_, value)| &**value)
    }

    /// What its template is made of: its logger, message and errors.
    fn parts(&self) -> impl Iterator<Item = &str> {
        [&*self.logger, &*self.message].into_iter().chain(self.errors()).filter(|part| !part.is_empty())
    }

    /// Those parts as one text.
    pub fn words(&self) -> String {
        Vec::from_iter(self.parts()).join(": ")
    }
}

/// Equal for lines whose [`words`](Notice::words) have one template.
pub fn hash(notice: &Notice) -> u64 {
    hash_of(notice.parts())
}

/// Equal for lines that also agree in their other fields, as far as a template keeps them.
pub fn hash_with_fields(notice: &Notice) -> u64 {
    hash_of([&*notice.logger, &*notice.message].into_iter().chain(notice.fields.iter().map(|(_, value)| &**value)))
}

fn hash_of<'t>(texts: impl Iterator<Item = &'t str>) -> u64 {
    let mut template = String::with_capacity(256);
    for text in texts {
        pieces(text, &mut |piece| template.push_str(piece));
        template.push('\n');
    }
    FxBuildHasher.hash_one(template)
}

/// The text on one line, with `<id>`, `<addr>`, `<time>` and `<n>` for the parts that vary.
pub fn of(text: &str) -> String {
    let mut template = String::new();
    pieces(text, &mut |piece| template.push_str(piece));
    template
}

/// It has no digit, and its words are parted by single spaces. Without an early exit, this is compiled to SIMD.
fn is_its_own_template(text: &str) -> bool {
    let bytes = text.as_bytes();
    let has_odd_byte = bytes.iter().fold(false, |found, byte| found | byte.is_ascii_digit() | (*byte < b' '));
    !has_odd_byte && text.trim_ascii().len() == text.len() && !text.contains("  ")
}

fn pieces(text: &str, take: &mut impl FnMut(&str)) {
    if is_its_own_template(text) {
        return take(text);
    }
    let is_in_value = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | ':' | '-' | '_' | '+' | 'µ');
    let (mut previous, mut follows_number) = ("", false);
    for (at, word) in text.split_ascii_whitespace().enumerate() {
        let is_number = word.bytes().all(|byte| byte.is_ascii_digit());
        // A dump of bytes has any length.
        if is_number && follows_number {
            continue;
        }
        take(if at == 0 { "" } else { " " });
        let mut rest = word;
        while let Some(digit) = rest.bytes().position(|byte| byte.is_ascii_digit()) {
            let start = rest[..digit].trim_end_matches(is_in_value).len();
            let end = rest[digit..].find(|c| !is_in_value(c)).map_or(rest.len(), |end| digit + end);
            let value = rest[start..end].trim_end_matches(['.', ':', '-']);
            let lead = if start == 0 { previous } else { &rest[..start] };
            take(&rest[..start]);
            take(blanked(value, lead));
            rest = &rest[start + value.len()..];
        }
        take(rest);
        (previous, follows_number) = (word, is_number);
    }
}

/// `value` has a digit, and `lead` comes just before it.
fn blanked<'v>(value: &'v str, lead: &str) -> &'v str {
    let count = |wanted: u8| value.bytes().filter(|byte| *byte == wanted).count();
    let is_hex = value.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    let name = value.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_short = value.len() - name.len() <= 3;
    let is_code = || {
        let word = lead.trim_end_matches([':', '=']);
        lead.ends_with('(') || CODE_WORDS.iter().any(|known| word.eq_ignore_ascii_case(known))
    };
    match value.as_bytes()[0] {
        _ if name.is_empty() && is_short && is_code() => value,
        _ if name.is_empty() && value.len() != 8 => "<n>",
        // Such as x509, sha256 and ipv4.
        _ if is_short && !is_hex && name.bytes().all(|byte| byte.is_ascii_alphabetic()) => value,
        _ if is_hex && value.len() >= 7 && count(b'-') != 2 => "<id>",
        b'0'..=b'9' if count(b'.') >= 3 => "<addr>",
        b'0'..=b'9' if count(b':') >= 2 || count(b'-') == 2 => "<time>",
        b'0'..=b'9' | b'-' | b'+' => "<n>",
        _ if count(b':') > 0 => "<addr>",
        _ => "<id>",
    }
}

#[cfg(test)]
mod tests {
    use super::of;

    #[test]
    fn what_varies_is_blanked_and_codes_stay() {
        for (text, expected) in [
            ("failed to frob 4c9d20e1-77aa-3b10-52fe-0d6a91c3e8b2", "failed to frob <id>"),
            ("alloc 4c9d20e1 and 12345678.", "alloc <id> and <id>."),
            ("read tcp 10.0.0.1:5198->10.0.0.2:4647: reset", "read tcp <addr>-><addr>: reset"),
            ("x509: 2025-02-04T08:30:11Z is after 2025-02-03", "x509: <time> is after <time>"),
            ("retry attempt 7 after \"250ms\"", "retry attempt <n> after \"<n>\""),
            ("Code: 503. Errors:\n\n* sealed", "Code: 503. Errors: * sealed"),
            ("API error (404): exit status 127, code=500", "API error (404): exit status 127, code=500"),
            ("GET https://vault:8200/v1/kv on worker-3", "GET https://<addr>/v1/kv on <id>"),
            (" no  digit\there ", "no digit here"),
            ("meta [255 139 162 105 7] é1", "meta [<n> <n> <n>] é<n>"),
        ] {
            assert_eq!(of(text), expected);
        }
    }
}
