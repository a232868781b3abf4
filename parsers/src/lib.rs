//! Bytes to facts. This crate is internal to `nforensics`, which pins it exactly: nothing here is a stable API.
//!
//! It knows nothing of files, threads or rules. A reader yields what it understood together with what went wrong,
//! and never fails as a whole.

mod api;
#[doc(hidden)]
pub mod exercise;
pub mod facts;
pub mod gather;
pub mod line;
mod log;
mod neighbours;
pub mod passages;
pub mod prose;
pub mod read;
pub mod secrets;
mod simd;
pub mod template;
pub mod template_reads;
pub mod time;
pub mod version;
mod wrap;
mod zone;

pub use log::NOTABLE_MESSAGES;
pub use zone::offset_between;

/// Bounds on a single record, so that damaged input cannot exhaust memory or the stack.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The longest record, in bytes.
    pub max_record: usize,
    /// The deepest nesting of JSON or HCL.
    pub max_nesting: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_record: 64 << 20, max_nesting: 128 }
    }
}
