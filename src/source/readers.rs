//! Small adapters that the layers share.

use std::cell::Cell;
use std::io::{self, BufRead, ErrorKind, Read};

const FIRST_CHUNK: usize = 1024;
const LARGEST_CHUNK: usize = 128 * 1024;

/// A reader that can look ahead. Once the bytes it looked at are taken, `read` goes straight to the source.
///
/// Its buffer grows with use, so a small file never pays for a large one.
pub(crate) struct Lookahead<'a> {
    source: &'a mut dyn Read,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    ended: bool,
    /// Held back until the bytes before it have been taken.
    error: Option<io::Error>,
}

impl<'a> Lookahead<'a> {
    pub(crate) fn new(source: &'a mut dyn Read) -> Self {
        Self { source, buffer: Vec::new(), start: 0, end: 0, ended: false, error: None }
    }

    /// At least `wanted` of the coming bytes, unless the source ends or fails before that.
    pub(crate) fn peek(&mut self, wanted: usize) -> &[u8] {
        while self.end - self.start < wanted && !self.ended {
            let was_full = self.end == self.buffer.len();
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
            let size = if was_full { self.buffer.len() * 4 } else { self.buffer.len() };
            self.buffer.resize(size.clamp(FIRST_CHUNK, LARGEST_CHUNK.max(wanted).max(self.buffer.len())), 0);
            match self.source.read(&mut self.buffer[self.end..]) {
                Ok(0) => self.ended = true,
                Ok(count) => self.end += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => (self.ended, self.error) = (true, Some(error)),
            }
        }
        &self.buffer[self.start..self.end]
    }

    /// Passes over the padding that tapes and block devices leave after a stream.
    pub(super) fn skip_zeros(&mut self) {
        loop {
            let zeros = self.peek(1).iter().take_while(|byte| **byte == 0).count();
            if zeros == 0 {
                return;
            }
            self.consume(zeros);
        }
    }

    /// Why `peek` fell short: the source's own error, or else `truncated`.
    pub(super) fn shortfall(&mut self, truncated: &'static str) -> io::Error {
        self.error.take().unwrap_or_else(|| io::Error::other(truncated))
    }
}

impl Read for Lookahead<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.start == self.end && !self.ended && out.len() >= FIRST_CHUNK {
            return self.source.read(out);
        }
        let count = self.fill_buf()?.read(out)?;
        self.consume(count);
        Ok(count)
    }
}

impl BufRead for Lookahead<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.peek(1).is_empty()
            && let Some(error) = self.error.take()
        {
            return Err(error);
        }
        Ok(&self.buffer[self.start..self.end])
    }

    fn consume(&mut self, count: usize) {
        self.start = (self.start + count).min(self.end);
    }
}

/// Fails if the source ends before the size that was promised.
pub(super) struct AtLeast<R> {
    source: R,
    missing: u64,
    cause: &'static str,
}

impl<R> AtLeast<R> {
    pub(super) fn new(source: R, size: u64, cause: &'static str) -> Self {
        Self { source, missing: size, cause }
    }
}

impl<R: Read> Read for AtLeast<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(out)?;
        if count == 0 && self.missing > 0 && !out.is_empty() {
            return Err(io::Error::other(self.cause));
        }
        self.missing = self.missing.saturating_sub(count as u64);
        Ok(count)
    }
}

/// Shows every result of a read to a function, which may turn it into an error.
pub(super) struct Inspect<R, F>(pub(super) R, pub(super) F);

impl<R: Read, F: FnMut(io::Result<usize>) -> io::Result<usize>> Read for Inspect<R, F> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        (self.1)(self.0.read(out))
    }
}

/// Adds the bytes that pass to `total`.
pub(crate) fn counted(source: impl Read, total: &Cell<u64>) -> impl Read {
    Inspect(source, |result: io::Result<usize>| result.inspect(|count| total.set(total.get() + *count as u64)))
}
