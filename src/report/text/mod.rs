//! Text for a terminal.

mod finding;
mod lanes;
mod report;
pub(crate) mod screen;

pub(crate) use lanes::timeline;
pub(crate) use report::report;
pub(crate) use screen::{is_control, padded, printable, printable_line, shortened, width_of};
