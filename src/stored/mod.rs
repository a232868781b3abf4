//! The formats that users keep: facts files and a bundle's manifest. Each has wire types of its own.

pub(crate) mod facts;
pub(crate) mod manifest;
