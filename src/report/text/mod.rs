//! Text for a terminal.

mod cluster;
mod finding;
mod lanes;
mod problem;
mod report;
pub(crate) mod screen;
mod why;

pub(crate) use cluster::cluster;
pub(crate) use lanes::timeline;
pub(crate) use report::{Detail, report};
pub(crate) use screen::{is_control, padded, printable, printable_line, shortened, width_of};
pub(crate) use why::why;
