//! A line of input with its wrappers peeled off.

use crate::time::Time;

#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    /// Counted from 1.
    pub number: u64,
    /// The line as it stands in the input, less its line ending.
    pub written: &'a str,
    /// What is left of it, indentation included: a slice of `written`, or a copy if a wrapper had to be decoded.
    pub text: &'a str,
    /// The time on its wrapper.
    pub outer_time: Option<Time>,
    /// The host or container that its wrapper names.
    pub host: Option<&'a str>,
}

impl<'a> Line<'a> {
    /// A line that had no wrapper.
    pub fn bare(number: u64, text: &'a str) -> Self {
        Self { number, written: text, text, outer_time: None, host: None }
    }
}

/// Where `part` begins in `whole`, if it is a slice of it.
pub fn offset_in(whole: &str, part: &str) -> Option<usize> {
    let offset = part.as_ptr().addr().checked_sub(whole.as_ptr().addr())?;
    (offset + part.len() <= whole.len()).then_some(offset)
}
