//! Text that was encoded for the way: base64, the frames of Nomad's streaming API, and the line ends of old Macs.

use std::io::{self, Cursor, Read};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use base64::read::DecoderReader;
use serde::Deserialize;

/// How much of a stream shows how it is encoded.
pub(super) const HEAD: usize = 4096;

/// The start of what a stream holds, if it is base64 and nothing else.
pub(super) fn start_of_base64(head: &[u8]) -> Option<Vec<u8>> {
    // The tools that write it break their lines at 60 columns or more.
    let is_wide = head.iter().take_while(|byte| !byte.is_ascii_whitespace()).count() >= 60;
    let letters = || head.iter().copied().filter(|byte| !matches!(byte, b'\r' | b'\n')).collect::<Vec<_>>();
    let letters = is_wide.then(letters)?;
    STANDARD.decode(&letters[..letters.len() / 4 * 4]).ok()
}

/// Ids and hashes are valid base64 too, but hold no words.
pub(super) fn is_text(bytes: &[u8]) -> bool {
    let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    valid.len() + 4 > bytes.len() && valid.contains([' ', '"'])
}

pub(super) fn from_base64(source: impl Read) -> impl Read {
    DecoderReader::new(Edited(source, |bytes: &mut [u8]| without_line_ends(bytes)), &STANDARD)
}

fn without_line_ends(bytes: &mut [u8]) -> usize {
    let mut kept = 0;
    for at in 0..bytes.len() {
        bytes[kept] = bytes[at];
        kept += usize::from(!bytes[at].is_ascii_whitespace());
    }
    kept
}

/// Whether lines end in a carriage return alone.
pub(super) fn has_bare_returns(head: &[u8]) -> bool {
    let text = head.trim_ascii_end();
    text.contains(&b'\r') && !text.contains(&b'\n')
}

pub(super) fn with_line_feeds(source: impl Read) -> impl Read {
    Edited(source, |bytes: &mut [u8]| {
        bytes.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        bytes.len()
    })
}

/// Has a function edit each read in place, and say how much of it is left.
struct Edited<R, F>(R, F);

impl<R: Read, F: FnMut(&mut [u8]) -> usize> Read for Edited<R, F> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.0.read(out)?;
            let kept = (self.1)(&mut out[..count]);
            if kept > 0 || count == 0 {
                return Ok(kept);
            }
        }
    }
}

/// Whether it is a saved reply of `/v1/agent/monitor`: `{"Data":"BASE64"}` again and again, with `{}` while it is idle.
pub(super) fn is_framed(head: &[u8]) -> bool {
    let start = head.iter().position(|byte| !matches!(byte, b'{' | b'}') && !byte.is_ascii_whitespace());
    let Some(rest) = start.filter(|start| *start > 0).and_then(|start| head[start..].strip_prefix(b"\"Data\":")) else {
        return false;
    };
    let data = rest.split(|byte| *byte == b'"').nth(1).unwrap_or(b"");
    STANDARD.decode(&data[..data.len() / 4 * 4]).is_ok_and(|start| is_text(&start))
}

pub(super) fn from_frames(source: impl Read) -> impl Read {
    #[derive(Deserialize)]
    struct Frame {
        #[serde(rename = "Data", default)]
        data: String,
    }
    let frames = serde_json::Deserializer::from_reader(source).into_iter::<Frame>();
    // A stream is stopped by hand, so its last frame may be torn.
    let whole = frames.take_while(|frame| !frame.as_ref().is_err_and(serde_json::Error::is_eof));
    let data = whole.map(|frame| STANDARD.decode(frame?.data).map_err(io::Error::other));
    Joined(data, Cursor::default())
}

struct Joined<I>(I, Cursor<Vec<u8>>);

impl<I: Iterator<Item = io::Result<Vec<u8>>>> Read for Joined<I> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.1.position() == self.1.get_ref().len() as u64 {
            let Some(next) = self.0.next() else { break };
            self.1 = Cursor::new(next?);
        }
        self.1.read(out)
    }
}
