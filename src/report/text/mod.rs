//! Text for a terminal.

mod finding;
mod lanes;
mod report;
mod rules;
mod screen;

pub(crate) use lanes::timeline;
pub(crate) use report::report;
pub(crate) use rules::{bug_list, bug_pages, rule_list, rule_page};
pub(crate) use screen::{is_control, padded, printable, shortened, width_of};
