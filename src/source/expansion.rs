//! Refuses compressed input that expands beyond anything a real capture does.

use std::cell::Cell;
use std::io::{self, Read};

use super::readers::{Inspect, counted};

/// The ratio allowed to gzip and zip. Real logs reach about 14:1.
pub(super) const DEFLATE_RATIO: u64 = 100;
/// The ratio allowed to the stronger formats.
pub(super) const STRONG_RATIO: u64 = 1000;

/// How a refusal ends.
pub(super) const REMEDY: &str = "raise the limit with --max-expanded";

/// The account of one root. All its decoders draw on it, so neither nesting nor many members multiply the limit.
pub(super) struct Expansion {
    limit: u64,
    /// What may still be decoded at any ratio.
    allowance: Cell<u64>,
    stored: Cell<u64>,
    decoded: Cell<u64>,
    highest_ratio: Cell<u64>,
}

impl Expansion {
    pub(super) fn new(limit: u64) -> Self {
        Self { limit, allowance: limit.into(), stored: 0.into(), decoded: 0.into(), highest_ratio: 0.into() }
    }

    /// Counts the bytes of the root itself.
    pub(super) fn root(&self, source: impl Read) -> impl Read {
        counted(source, &self.stored)
    }

    /// Guards the output of one decoder, which has taken in `taken` bytes so far.
    pub(super) fn guard(&self, decoder: impl Read, ratio: u64, taken: &Cell<u64>) -> impl Read {
        self.highest_ratio.set(self.highest_ratio.get().max(ratio));
        let mut produced = 0;
        let mut refused = None;
        Inspect(decoder, move |result: io::Result<usize>| {
            let count = result?;
            produced += count as u64;
            self.decoded.set(self.decoded.get() + count as u64);
            refused = refused.or_else(|| self.passed_ratio(produced, taken.get(), ratio));
            refused.map_or(Ok(count), |ratio| Err(self.refusal(ratio)))
        })
    }

    fn passed_ratio(&self, produced: u64, taken: u64, ratio: u64) -> Option<u64> {
        let passes = |output: u64, input: u64, ratio: u64| {
            (output > self.allowance.get() && output > input.saturating_mul(ratio)).then_some(ratio)
        };
        let passed = passes(produced, taken, ratio)
            .or_else(|| passes(self.decoded.get(), self.stored.get(), self.highest_ratio.get()))?;
        // Later members get a fresh but ever smaller allowance: sound ones are read, and the total stays bounded.
        self.allowance.set(self.allowance.get() / 4);
        self.decoded.set(0);
        Some(passed)
    }

    fn refusal(&self, ratio: u64) -> io::Error {
        let limit = match self.limit {
            bytes if bytes > 0 && bytes.is_multiple_of(1 << 30) => format!("{} GiB", bytes >> 30),
            bytes if bytes > 0 && bytes.is_multiple_of(1 << 20) => format!("{} MiB", bytes >> 20),
            bytes => format!("{bytes} bytes"),
        };
        io::Error::other(format!("the input expands past the limit of {limit} at more than {ratio}:1; {REMEDY}"))
    }
}
