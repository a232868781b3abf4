//! What rules of several areas need.

mod allocs;
mod answers;
mod bursts;
mod citing;
mod jobs;
mod phrases;
mod quotes;
mod times;

pub(crate) use allocs::*;
pub(crate) use answers::*;
pub(crate) use bursts::*;
pub(crate) use jobs::*;
pub(crate) use phrases::*;
pub(crate) use quotes::*;
pub(crate) use times::*;
