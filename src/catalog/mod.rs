//! What is known to go wrong, as data.

pub(crate) mod bugs;
