//! One module for each output format. They see only the public result types.

mod causes;
mod cluster;
pub(crate) mod diff;
pub(crate) mod github;
pub(crate) mod html;
pub(crate) mod json;
pub(crate) mod jsonl;
pub(crate) mod junit;
pub(crate) mod markdown;
pub(crate) mod problems;
pub(crate) mod short;
pub(crate) mod standing;
pub(crate) mod text;
pub(crate) mod upgrade;
pub(crate) mod wording;
