//! JSON output.

use std::io::{self, Write};

use serde::Serialize;

/// Writes a value, indented, and a newline.
pub(crate) fn write(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    let mut out = io::BufWriter::with_capacity(64 << 10, Inert(out));
    serde_json::to_writer_pretty(&mut out, value)?;
    out.write_all(b"\n")?;
    out.flush()
}

/// Escapes what JSON allows as it is, but a terminal or a CI system would obey: control characters and `##`. serde_json
/// writes them whole, and they occur only inside strings.
pub(super) struct Inert<W>(pub W);

impl<W: Write> Write for Inert<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.is_ascii() && memchr::memchr2(0x7f, b'#', bytes).is_none() {
            return self.0.write_all(bytes).map(|()| bytes.len());
        }
        let is_control = |c: char| c > '~' && super::text::is_control(c);
        for part in String::from_utf8_lossy(bytes).replace("##", "#\\u0023").split_inclusive(is_control) {
            match part.chars().next_back().filter(|last| is_control(*last)) {
                Some(last) => write!(self.0, "{}\\u{:04x}", &part[..part.len() - last.len_utf8()], u32::from(last))?,
                None => self.0.write_all(part.as_bytes())?,
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
