//! Reads one input, whatever mix of forms it holds.
//!
//! [`Reader`] can read everything, a line at a time. [`Scanner`] is a shortcut that may run on many chunks at once: it
//! reads the records that stand by themselves, and leaves the other lines to the reader. Where an input is cut into
//! chunks changes nothing.

mod carried;
mod direction;
mod lines;
mod pending;
mod reader;
mod records;
mod reduce;
mod scan;
mod segments;
mod sequence;
pub(crate) mod sink;

pub use reader::Reader;
pub use scan::{Scanned, Scanner};
pub use segments::Segments;
pub(crate) use sequence::Sequence;

use crate::Limits;
pub use crate::api::SeenByAll;
use crate::facts::Observation;
use crate::gather::Tally;

/// Everything that one input says, in the order in which it was written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Contents {
    pub observations: Segments<Observation>,
    pub tally: Tally,
    /// The first line that looked like Nomad's and was not understood.
    pub first_misread: Option<crate::facts::Cite>,
}

/// Reads an input that is all in memory.
pub fn read_all(bytes: &[u8], limits: Limits) -> Contents {
    let mut reader = Reader::new(limits);
    reader.absorb(Scanner::default().scan(bytes.to_vec(), 1, limits));
    reader.finish()
}

/// A line less its ending, and less the zeros that truncating a log in place leaves.
#[inline]
pub(crate) fn without_ending(line: &str) -> &str {
    match line.as_bytes() {
        [0, ..] | [.., b'\r' | 0] | [0xEF, ..] => {
            line.trim_end_matches(['\r', '\0']).trim_start_matches(['\0', '\u{feff}'])
        }
        _ => line,
    }
}
