//! nforensics
