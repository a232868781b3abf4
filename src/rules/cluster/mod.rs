//! Rules on nodes, servers and stored state.

use super::Rule;

pub(super) static RULES: &[&Rule] = &[];
