//! nforensics

mod source;
