//! nforensics

mod collect;
mod scrub;
mod source;
