//! What rules of several areas need.

mod allocs;
mod bursts;
mod citing;
mod quotes;
mod times;

pub(crate) use allocs::*;
pub(crate) use bursts::*;
pub(crate) use quotes::*;
pub(crate) use times::*;
