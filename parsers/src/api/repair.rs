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
            b'"' => end = string_end(&bytes, end),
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
                if is_placeholder(word) {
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

/// The offset after a string whose text starts at `from`.
fn string_end(bytes: &[u8], from: usize) -> usize {
    super::skim::closing_quote(bytes, from).map_or(bytes.len(), |(quote, _)| quote + 1)
}

/// What people put in place of text that they took out. Any other stray word is damage, and stays.
fn is_placeholder(word: &[u8]) -> bool {
    let word = String::from_utf8_lossy(word).to_lowercase();
    word.contains(['*', '<', '>', '…']) || ["..", "redacted", "xxx", "snip"].iter().any(|mark| word.contains(mark))
}

/// The bracket that closes each one still open, outermost first.
fn open_brackets(bytes: &[u8]) -> Vec<u8> {
    let (mut closers, mut at) = (Vec::new(), 0);
    while let Some(&byte) = bytes.get(at) {
        at += 1;
        match byte {
            b'"' => at = string_end(bytes, at),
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
