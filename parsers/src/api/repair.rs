//! Mends JSON that was edited by hand. Every byte keeps its offset, so citations hold.

/// Blanks what was redacted or elided (`***`, `...`), drops the commas left over, and closes a record that was cut off
/// after its last complete part.
pub fn repair(text: &str) -> String {
    let mut bytes = text.as_bytes().to_vec();
    let mut last_closer = None;
    // The last byte that is neither blank nor blanked.
    let mut last: Option<usize> = None;
    let mut at = 0;
    while let Some(&byte) = bytes.get(at) {
        let previous = last.map(|last| bytes[last]);
        let mut end = at + 1;
        match byte {
            b' ' | b'\t' | b'\r' | b'\n' => {}
            b'"' => end = string_end(&bytes, end).unwrap_or(bytes.len()),
            b'}' | b']' => {
                if let Some(comma) = last.filter(|_| previous == Some(b',')) {
                    bytes[comma] = b' ';
                }
                last_closer = Some(end);
            }
            b',' if matches!(previous, Some(b'{' | b'[' | b',')) => bytes[at] = b' ',
            b'{' | b'[' | b',' | b':' => {}
            _ => {
                end = at
                    + bytes[at..].iter().position(|byte| b" \t\r\n\",:{}[]".contains(byte)).unwrap_or(bytes.len() - at);
                let word = &mut bytes[at..end];
                if serde_json::from_slice::<serde::de::IgnoredAny>(word).is_err() {
                    word.fill(b' ');
                    if let Some(value) = word.first_chunk_mut().filter(|_| previous == Some(b':')) {
                        *value = *b"null";
                    } else if let Some(value) = word.first_chunk_mut().filter(|_| previous == Some(b':')) {
                        *value = *b"\"\"";
                    }
                }
            }
        }
        if !bytes[at].is_ascii_whitespace() {
            last = Some(at);
        }
        at = end;
    }
    if let Some(end) = last_closer {
        bytes.truncate(end);
        let open = open_brackets(&bytes);
        bytes.extend(open.iter().rev());
    }
    String::from_utf8(bytes).unwrap_or_default()
}

/// The offset after the quote that closes a string whose text starts at `from`.
pub(super) fn string_end(bytes: &[u8], mut from: usize) -> Option<usize> {
    loop {
        let at = from + memchr::memchr2(b'"', b'\\', bytes.get(from..)?)?;
        if bytes[at] == b'"' {
            return Some(at + 1);
        }
        from = at + 2;
    }
}

/// The bracket that closes each one still open, outermost first.
fn open_brackets(bytes: &[u8]) -> Vec<u8> {
    let (mut closers, mut at) = (Vec::new(), 0);
    while let Some(&byte) = bytes.get(at) {
        at += 1;
        match byte {
            b'"' => at = string_end(bytes, at).unwrap_or(bytes.len()),
            b'{' => closers.push(b'}'),
            b'[' => closers.push(b']'),
            b'}' | b']' => drop(closers.pop()),
            _ => {}
        }
    }
    closers
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    #[test]
    fn redactions_elisions_and_a_torn_end() {
        for (text, mended) in [
            (r#"{"Env": { ***GONE*** }, "Token": <hidden>, "A": 1}"#, json!({"Env": {}, "Token": null, "A": 1})),
            (r#"{"A": [1, ..., 2, ...], ... "B": "x..."}"#, json!({"A": [1, 2], "B": "x..."})),
            (r#"{"A": [{"B": 1}, {"B": 2, "C"#, json!({"A": [{"B": 1}]})),
        ] {
            assert_eq!(serde_json::from_str::<Value>(&repair(text)).unwrap(), mended, "{text}");
        }
    }
}
