//! Rules on tasks that fail, hang or outlive their allocation.

use super::Rule;

pub(super) static RULES: &[&Rule] = &[];
