//! Cuts a stream into chunks of whole lines.

use std::io::{self, Read};

/// A line longer than this is handed on in pieces. Fixed, so that the size of chunks changes no result.
const LONG_LINE: usize = 4 << 20;

/// The size of a first read, so that a small file does not pay for a large buffer.
const FIRST_READ: usize = 32 << 10;

pub(crate) enum Chunk {
    Lines { bytes: Vec<u8>, first_line: u64 },
    Piece { bytes: Vec<u8>, line: u64, is_last: bool },
}

pub(crate) struct Chunks<'a> {
    stream: &'a mut dyn Read,
    size: usize,
    /// Read, and not yet handed on.
    rest: Vec<u8>,
    line: u64,
    in_long_line: bool,
    ended: bool,
    error: Option<io::Error>,
    spare: Vec<Vec<u8>>,
}

impl<'a> Chunks<'a> {
    pub fn new(stream: &'a mut dyn Read, size: usize) -> Self {
        Self {
            stream,
            size: size.clamp(1, LONG_LINE),
            rest: Vec::new(),
            line: 1,
            in_long_line: false,
            ended: false,
            error: None,
            spare: Vec::new(),
        }
    }

    pub fn is_exhausted(&self) -> bool {
        self.ended && self.rest.is_empty() && !self.in_long_line
    }

    /// Takes back a buffer, whose memory is then neither allocated nor cleared again.
    pub fn recycle(&mut self, buffer: Vec<u8>) {
        self.spare.push(buffer);
    }

    /// How the stream ended.
    pub fn finish(self) -> io::Result<()> {
        self.error.map_or(Ok(()), Err)
    }

    /// Reads until `buffer` holds `goal` bytes or the stream ends, and returns how many it holds.
    fn fill(&mut self, buffer: &mut Vec<u8>, mut filled: usize, goal: usize) -> usize {
        while filled < goal && !self.ended {
            if buffer.len() <= filled {
                buffer.resize((filled * 4).max(FIRST_READ).max(buffer.capacity()).min(goal), 0);
            }
            let end = buffer.len().min(goal);
            match self.stream.read(&mut buffer[filled..end]) {
                Ok(count) => (filled, self.ended) = (filled + count, count == 0),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => (self.error, self.ended) = (Some(error), true),
            }
        }
        filled
    }

    fn cut(&mut self, mut buffer: Vec<u8>, at: usize, filled: usize) -> Vec<u8> {
        self.rest.extend_from_slice(&buffer[at..filled]);
        buffer.truncate(at);
        buffer
    }
}

impl Iterator for Chunks<'_> {
    type Item = Chunk;

    fn next(&mut self) -> Option<Chunk> {
        if self.is_exhausted() {
            return None;
        }
        let mut buffer = self.spare.pop().unwrap_or_default();
        let mut filled = self.rest.len();
        buffer.resize(buffer.len().max(filled), 0);
        buffer[..filled].copy_from_slice(&self.rest);
        self.rest.clear();
        let line = self.line;
        while !self.in_long_line {
            filled = self.fill(&mut buffer, filled, (filled * 2).clamp(self.size, LONG_LINE));
            let end = if self.ended {
                Some(filled)
            } else {
                memchr::memrchr(b'\n', &buffer[..filled]).map(|newline| newline + 1)
            };
            if let Some(end) = end {
                self.line += bytecount::count(&buffer[..end], b'\n') as u64;
                return Some(Chunk::Lines { bytes: self.cut(buffer, end, filled), first_line: line });
            }
            self.in_long_line = filled >= LONG_LINE;
        }
        filled = self.fill(&mut buffer, filled, LONG_LINE);
        let newline = memchr::memchr(b'\n', &buffer[..filled]);
        let is_last = newline.is_some() || self.ended;
        // A piece must not end inside a character.
        let last_character =
            || (filled.saturating_sub(4)..filled).rfind(|at| buffer[*at] & 0xC0 != 0x80).unwrap_or(filled);
        let end = newline.map_or_else(|| if is_last { filled } else { last_character() }, |newline| newline + 1);
        (self.in_long_line, self.line) = (!is_last, line + u64::from(is_last));
        Some(Chunk::Piece { bytes: self.cut(buffer, end, filled), line, is_last })
    }
}
